"""Outline or measure a folder of pictures, writing each as it finishes and doing only what is missing."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from texeltorch import storage
from texeltorch.cli.console import counted, log, progress, quiet, shown
from texeltorch.cli.found import found_path, read_found, write_found
from texeltorch.cli.ledger import Ledger, stamp
from texeltorch.cli.schema import MEASURING_SETTINGS, TexelRun, part, values
from texeltorch.cli.workers import in_parallel
from texeltorch.devices import pick_device
from texeltorch.errors import TexeltorchError
from texeltorch.evaluation.scores import score
from texeltorch.files import PARTIAL, keep
from texeltorch.images.annotations import Annotation, kinds_path
from texeltorch.images.files import out_of_reach, read_labels
from texeltorch.images.find import PictureFile
from texeltorch.images.picture import Picture
from texeltorch.measurement.options import MeasureSettings
from texeltorch.models.model import TexelModel
from texeltorch.reports import outputs
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.parts import read_part
from texeltorch.settings import ExtractSettings
from texeltorch.texels.result import Texels


def load_model(path: Path, device: str) -> TexelModel:
    """The texel model at `path`, read once in each process."""
    return _load_model(path, device, stamp([path]))


@lru_cache(maxsize=1)
def _load_model(path: Path, device: str, contents: str) -> TexelModel:
    model = storage.load(path, device)
    if not isinstance(model, TexelModel):
        raise TexeltorchError(f"{path} is a texture classifier: add task=classify")
    return model


@dataclass(frozen=True)
class Batch:
    """The work on each picture of a run. It is small, because every worker gets a copy."""

    config: TexelRun
    folder: Path
    model: Path | None  # to find the texels with, or else...
    labels: Path | None = None  # ...the folder of label images that holds them
    kind_names: tuple[str, ...] = ()  # in all of those label images

    def complete(self, pictures: Sequence[PictureFile], resume: str) -> dict[str, str]:
        """Do those of `pictures` that are not done, and return the message for each file that failed."""
        failures = {
            picture.file: f"{picture.file} cannot be reached: {reason}"
            for picture in pictures
            if (reason := out_of_reach(picture.path))
        }
        device, missing = self._missing([picture for picture in pictures if picture.file not in failures])
        if done := len(pictures) - len(failures) - len(missing):
            log.info("%s of %s already done", done, counted(len(pictures), "picture"))
        if len(missing) > 1:
            log.info("If this is stopped, resume with: %s", resume)
        attempt = partial(self._attempt, device)
        attempts = in_parallel(attempt, missing, self.config.workers, pick_device(self.config.device))
        failures |= {file: error for file, error in progress(attempts, len(missing), "picture") if error}
        return dict(sorted(failures.items()))

    def take_stock(self, found: Sequence[PictureFile]) -> list[PictureFile]:
        """`found`, and earlier pictures that are out of reach. The results of removed ones go to kept/."""
        for path in self.folder.rglob(f"{PARTIAL}*"):  # what a kill left half written
            path.unlink()
        ledger, names, away = Ledger(self.folder), {picture.name for picture in found}, []
        root = found[0].path.parents[found[0].file.count("/")]
        for entry in ledger.entries():
            name, path = entry["name"], root / re.sub(r"#\d+$", "", entry["file"])
            if name in names:
                continue
            if out_of_reach(path):
                away.append(PictureFile(path, entry["file"], name, found[0].settings))
                continue
            log.info("%s is no longer among the pictures, so it leaves the tables", entry["file"])
            every = ExportSettings(rois=True, geojson=True)
            part_file, *results = outputs.picture_paths(self.folder, name, every, True, True)
            for result in results:
                keep(result)
            ledger.erase(name)
            part_file.unlink(missing_ok=True)
            found_path(self.folder, name).unlink(missing_ok=True)
        if not away:
            return list(found)
        known = {place for picture in away for place in (picture.path, *picture.path.parents)}
        pictures = [picture for picture in found if picture.path not in known] + away
        return sorted(pictures, key=lambda picture: (picture.path, picture.name))

    def standing(self, pictures: Sequence[PictureFile], failures: dict[str, str]) -> list[PictureFile]:
        """Those that enter the tables: the done ones, and any out of reach that were done in the same way."""
        entries = [(picture, Ledger(self.folder).read(picture.name)) for picture in pictures]
        ways = {_way(entry) for picture, entry in entries if picture.file not in failures}
        return [
            picture
            for picture, entry in entries
            if picture.file not in failures
            or (
                out_of_reach(picture.path)
                and _way(entry) in ways
                and outputs.part_path(self.folder, picture.name).exists()
            )
        ]

    def mention_edits(self, pictures: Sequence[PictureFile]) -> None:
        """Say so if label images have been corrected in place, as the tables do not follow them."""
        paths = (outputs.labels_path(self.folder, picture.name) for picture in pictures)
        if edited := [path for path in paths if outputs.is_corrected(path)]:
            log.info(
                "Kept your changes to %s, such as %s; to measure them, evaluate with labels=%s",
                counted(len(edited), "label image"),
                shown(edited[0]),
                shown(self.folder / "labels"),
            )

    def misfits(self, pictures: Sequence[PictureFile]) -> dict[str, str]:
        """The message for each of `pictures`, which are done, whose verdict is `failed`."""
        parts = ((one.file, read_part(outputs.part_path(self.folder, one.name))) for one in pictures)
        return {file: part.failure for file, part in parts if part.failure}

    def scores(self, pictures: Sequence[PictureFile]) -> pd.DataFrame:
        """A row for each of `pictures` that is done and has truth."""
        entries = ((picture.file, Ledger(self.folder).read(picture.name)) for picture in pictures)
        return pd.DataFrame(
            {"file": file, **entry["scores"]} for file, entry in entries if entry.get("scores")
        )

    def _attempt(self, device: str, picture: PictureFile) -> tuple[str, str]:
        """The picture's file, and why it failed or else ""."""
        try:
            with quiet():
                self._do(picture, device)
        except Exception as error:  # even a full disk, a lack of memory, or our fault: others may yet finish
            file, is_named = picture.file, isinstance(error, TexeltorchError)
            return file, str(error) if is_named else f"{file}: {type(error).__name__}: {error}"
        return picture.file, ""

    def _do(self, picture: PictureFile, device: str) -> None:
        """Find its texels, unless `device` has, and write their measurements."""
        ledger, measured = Ledger(self.folder), self._measuring
        entry = {"file": picture.file, **self._stamps(picture)}  # first, so that the next run sees a change
        texels, found = (
            self._texels(picture, device) if self.model else (self._corrected(picture), {"device": ""})
        )
        truth = (
            read_labels(picture.truth, texels.labels.shape, picture.settings)
            if picture.truth and self.model
            else None
        )
        ledger.write(picture.name, **entry, **found)  # not yet measured, while old and new files are mixed
        measure, exports = part(self.config, MeasureSettings), part(self.config, ExportSettings)
        kept, valid = (
            outputs.write_picture(self.folder, picture.name, texels, measure, exports),
            texels.picture.valid,
        )
        scores = None if truth is None else score(truth if valid is None else truth * valid, kept.labels)
        ledger.write(
            picture.name,
            **entry,
            **found,
            measured=measured,
            is_turned=texels.picture.is_turned,
            has_kinds=bool(kept.kind_titles),
            scores=scores,
        )

    def _texels(self, file: PictureFile, device: str) -> tuple[Texels, dict[str, Any]]:
        """All that score above `_least_score`, and for the ledger, how those that are saved were found."""
        assert self.model is not None
        path, least = found_path(self.folder, file.name), self._least_score
        if (
            self._found_on(file) == device
            and (saved := read_found(path, self._searched(file.read()))) is not None
        ):
            if self.config.parts_csv:
                saved = replace(saved, find_parts=load_model(self.model, self.config.device).find_parts)
            texels = saved if saved.least_score == least else saved.only(saved.scores >= least)
            return replace(texels, least_score=least), {"device": device, "least_score": saved.least_score}
        model = load_model(self.model, self.config.device)
        texels = replace(
            model.extract(file, threshold=least, **values(self.config, ExtractSettings)), least_score=least
        )
        Ledger(self.folder).write(file.name, file=file.file)  # what it said of the saved ones no longer holds
        write_found(path, texels)
        return texels, {"device": self._device, "least_score": least}

    def _corrected(self, file: PictureFile) -> Texels:
        """The texels of a label image. One that its run wrote gets back its scores and hidden parts, and
        unless it has been corrected, its verdict."""
        assert self.labels is not None
        picture, path = file.read(), self._label_image(file)
        annotation = Annotation.read(path, picture.shape, file.settings)
        if self.config.images is None:  # the file is the label image, whose numbers are no intensities
            mask = (annotation.labels > 0).astype(np.uint8)[..., None] * 255
            picture = replace(picture, pixels=mask, valid=None, searched=None)
        texels = Texels.from_labels(self._searched(picture), annotation, self.kind_names)
        if (saved := read_found(found_path(self.labels.parent, file.name), texels.picture)) is not None:
            saved = saved.only(np.isin(saved.numbers, texels.numbers))
            if outputs.is_corrected(path):
                saved = replace(saved, expected_f=math.nan, verdict="", reason="", misses=None)
            if np.array_equal(saved.labels, texels.labels):
                has_kinds = texels.kind_names or saved.kind_titles
                return replace(saved, kind=texels.kind, kind_names=texels.kind_names) if has_kinds else saved
        return texels

    def _searched(self, picture: Picture) -> Picture:
        return picture.masked(self.config.roi, self.config.exclude)

    def _label_image(self, picture: PictureFile) -> Path:
        assert self.labels is not None
        return picture.path if self.config.images is None else picture.labels_in(self.labels)

    @property
    def _device(self) -> str:
        """The kind of device that decides the results; none does with label images."""
        return pick_device(self.config.device).type if self.model else ""

    @property
    def _least_score(self) -> float:
        """A threshold above the model's own is a filter; one below it needs a wider search."""
        return min(self.config.threshold or 0.0, 0.0)

    @property
    def _measuring(self) -> str:
        """A digest of how texels are measured and exported."""
        calibration = Path(self.config.pixel_size) if isinstance(self.config.pixel_size, str) else None
        return stamp([calibration]) + json.dumps([getattr(self.config, name) for name in MEASURING_SETTINGS])

    def _stamps(self, picture: PictureFile) -> dict[str, str]:
        """What a picture's texels are found from: its own files, and the model."""
        labels = [] if self.model else [path := self._label_image(picture), kinds_path(path)]
        method = stamp([self.model]) + json.dumps(self.kind_names)
        return {"stamp": stamp([picture.path, picture.truth, *labels]), "method": method}

    def _missing(self, pictures: Sequence[PictureFile]) -> tuple[str, list[PictureFile]]:
        """The device whose texels count, and the pictures that are not done.

        A CPU and a GPU round differently, so another device's texels stay only if none is missing.
        """
        devices = [self._found_on(picture) for picture in pictures]
        here = devices[0] if len({*devices}) == 1 and devices[0] is not None else self._device
        if others := sum(device not in (None, here) for device in devices):
            log.info(
                "Doing %s again on %s, so that one device gives all results", counted(others, "picture"), here
            )
        pairs = zip(pictures, devices, strict=True)
        return here, [
            picture for picture, device in pairs if device != here or not self._is_measured(picture)
        ]

    def _found_on(self, picture: PictureFile) -> str | None:
        """The device that found its texels, if they are up to date."""
        entry = Ledger(self.folder).read(picture.name)
        if entry.get("file") != picture.file or entry.get("least_score", 0) > self._least_score:
            return None
        try:
            return entry["device"] if self._stamps(picture).items() <= entry.items() else None
        except (TexeltorchError, OSError):  # the attempt will name it
            return None

    def _is_measured(self, picture: PictureFile) -> bool:
        """Whether its files are whole, and made with this run's settings."""
        entry, exports = Ledger(self.folder).read(picture.name), part(self.config, ExportSettings)
        optional = (entry.get(name, False) for name in ("is_turned", "has_kinds"))
        paths = outputs.picture_paths(self.folder, picture.name, exports, *optional)
        return entry.get("measured") == self._measuring and all(path.exists() for path in paths)


def _way(entry: dict[str, Any]) -> tuple[Any, ...]:
    """How a picture's results were made, less what is its own."""
    return entry.get("method"), entry.get("device"), entry.get("measured")
