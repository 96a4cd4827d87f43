"""Outline or measure a folder of pictures, writing each as it finishes and doing only what is missing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from texeltorch import storage
from texeltorch.cli.console import counted, log, progress, quiet, shown
from texeltorch.cli.ledger import Ledger, stamp
from texeltorch.cli.schema import TexelRun, part, values
from texeltorch.cli.workers import in_parallel
from texeltorch.devices import pick_device
from texeltorch.errors import TexeltorchError
from texeltorch.evaluation.scores import score
from texeltorch.files import PARTIAL, is_edited, keep
from texeltorch.images.files import out_of_reach, read_labels
from texeltorch.images.find import PictureFile
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports import outputs
from texeltorch.reports.options import ExportSettings
from texeltorch.settings import ExtractSettings
from texeltorch.texels.model import TexelModel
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

    def complete(self, pictures: Sequence[PictureFile], resume: str) -> dict[str, str]:
        """Do those of `pictures` that are not done, and return the message for each file that failed."""
        failures = {
            picture.file: f"{picture.file} cannot be reached: {reason}"
            for picture in pictures
            if (reason := out_of_reach(picture.path))
        }
        missing = self._missing([picture for picture in pictures if picture.file not in failures])
        if done := len(pictures) - len(failures) - len(missing):
            log.info("%s of %s already done", done, counted(len(pictures), "picture"))
        if len(missing) > 1:
            log.info("If this is stopped, resume with: %s", resume)
        attempts = in_parallel(self._attempt, missing, self.config.workers, pick_device(self.config.device))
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
            part_file, *results = outputs.picture_paths(self.folder, name, ExportSettings(rois=True), True)
            for result in results:
                keep(result)
            ledger.erase(name)
            part_file.unlink(missing_ok=True)
        if not away:
            return list(found)
        known = {place for picture in away for place in (picture.path, *picture.path.parents)}
        pictures = [picture for picture in found if picture.path not in known] + away
        return sorted(pictures, key=lambda picture: (picture.path, picture.name))

    def standing(self, pictures: Sequence[PictureFile], failures: dict[str, str]) -> list[PictureFile]:
        """Those that enter the tables: the done ones, and any out of reach that were done in the same way."""
        entries = [(picture, Ledger(self.folder).read(picture.name)) for picture in pictures]
        ways = {(e.get("method"), e.get("device")) for picture, e in entries if picture.file not in failures}
        return [
            picture
            for picture, entry in entries
            if picture.file not in failures
            or (
                out_of_reach(picture.path)
                and (entry.get("method"), entry.get("device")) in ways
                and outputs.part_path(self.folder, picture.name).exists()
            )
        ]

    def mention_edits(self, pictures: Sequence[PictureFile]) -> None:
        """Say so if label images have been corrected in place, as the tables do not follow them."""
        paths = (outputs.labels_path(self.folder, picture.name) for picture in pictures)
        if edited := [path for path in paths if is_edited(path)]:
            log.info(
                "Kept your changes to %s, such as %s; to measure them, evaluate with labels=%s",
                counted(len(edited), "label image"),
                shown(edited[0]),
                shown(self.folder / "labels"),
            )

    def scores(self, pictures: Sequence[PictureFile]) -> pd.DataFrame:
        """A row for each of `pictures` that is done and has truth."""
        entries = ((picture.file, Ledger(self.folder).read(picture.name)) for picture in pictures)
        return pd.DataFrame(
            {"file": file, **entry["scores"]} for file, entry in entries if entry.get("scores")
        )

    def _attempt(self, picture: PictureFile) -> tuple[str, str]:
        """The picture's file, and why it failed or else ""."""
        try:
            with quiet():
                made_from = self._stamps(picture)  # first, so that the next run sees a change meanwhile
                self._write(picture, made_from, self._texels(picture))
        except Exception as error:  # even a full disk, a lack of memory, or our fault: others may yet finish
            file, is_named = picture.file, isinstance(error, TexeltorchError)
            return file, str(error) if is_named else f"{file}: {type(error).__name__}: {error}"
        return picture.file, ""

    def _write(self, picture: PictureFile, made_from: dict[str, str], texels: Texels) -> None:
        scores = None
        if picture.truth and self.model:
            truth = read_labels(picture.truth, texels.labels.shape, picture.settings)
            scores = score(
                truth if texels.picture.valid is None else truth * texels.picture.valid, texels.labels
            )
        measure, exports = part(self.config, MeasureSettings), part(self.config, ExportSettings)
        ledger, is_turned = Ledger(self.folder), texels.picture.is_turned
        ledger.write(picture.name, file=picture.file)  # unfinished while old and new files are mixed
        outputs.write_picture(self.folder, picture.name, texels, measure, exports)
        facts = {"device": self._device, "is_turned": is_turned, "scores": scores}
        ledger.write(picture.name, file=picture.file, **made_from, **facts)

    def _texels(self, file: PictureFile) -> Texels:
        if self.model is None:
            return self._corrected(file)
        model = load_model(self.model, self.config.device)
        return model.extract(file, **values(self.config, ExtractSettings))

    def _corrected(self, file: PictureFile) -> Texels:
        config, picture = self.config, file.read()
        labels = read_labels(self._label_image(file), picture.shape, file.settings)
        if config.images is None:  # the file is the label image, whose numbers are no intensities
            picture = replace(
                picture, pixels=(labels > 0).astype(np.uint8)[..., None] * 255, valid=None, searched=None
            )
        return Texels.from_labels(picture.masked(config.roi, config.exclude), labels)

    def _label_image(self, picture: PictureFile) -> Path:
        assert self.labels is not None
        return picture.path if self.config.images is None else picture.labels_in(self.labels)

    @property
    def _device(self) -> str:
        """The kind of device that decides the results; none does with label images."""
        return pick_device(self.config.device).type if self.model else ""

    def _stamps(self, picture: PictureFile) -> dict[str, str]:
        """What a picture's results are made from: its own files, and those that all pictures share."""
        calibration = Path(self.config.pixel_size) if isinstance(self.config.pixel_size, str) else None
        own = [picture.path, picture.truth, None if self.model else self._label_image(picture)]
        return {"stamp": stamp(own), "method": stamp([self.model, calibration])}

    def _missing(self, pictures: Sequence[PictureFile]) -> list[PictureFile]:
        """A CPU and a GPU round differently, so another device's results stay only if none is missing."""
        devices = [self._done_on(picture) for picture in pictures]
        if None not in devices and len({*devices}) == 1:
            return []
        here = self._device
        if others := sum(device not in (None, here) for device in devices):
            log.info(
                "Doing %s again on %s, so that one device gives all results", counted(others, "picture"), here
            )
        return [picture for picture, device in zip(pictures, devices, strict=True) if device != here]

    def _done_on(self, picture: PictureFile) -> str | None:
        """The device that gave its results, if they are whole and up to date."""
        entry, exports = Ledger(self.folder).read(picture.name), part(self.config, ExportSettings)
        paths = outputs.picture_paths(self.folder, picture.name, exports, entry.get("is_turned", False))
        if entry.get("file") != picture.file or not all(path.exists() for path in paths):
            return None
        try:
            return entry["device"] if self._stamps(picture).items() <= entry.items() else None
        except (TexeltorchError, OSError):  # the attempt will name it
            return None
