"""Outline or measure a folder of pictures, writing each as it finishes and doing only what is missing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from texeltorch import storage
from texeltorch.cli.console import counted, log, progress, quiet
from texeltorch.cli.folders import METRICS
from texeltorch.cli.ledger import Ledger, stamp
from texeltorch.cli.schema import TexelRun, part, values
from texeltorch.cli.workers import in_parallel
from texeltorch.devices import pick_device, pictures_at_once
from texeltorch.errors import TexeltorchError
from texeltorch.evaluation.scores import score
from texeltorch.files import PARTIAL
from texeltorch.images.files import read_labels
from texeltorch.images.find import PictureFile
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports import outputs
from texeltorch.reports.options import ExportSettings
from texeltorch.settings import ExtractSettings
from texeltorch.texels.model import TexelModel
from texeltorch.texels.result import Texels

SCORE_TABLE = "scores.csv"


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
        for name in (*outputs.RUN_FILES, METRICS, SCORE_TABLE):  # they must not outlive what they sum up
            (self.folder / name).unlink(missing_ok=True)
        missing = [picture for picture in pictures if not self._is_done(picture)]
        if len(missing) < len(pictures):
            log.info("%s of %s already done", len(pictures) - len(missing), counted(len(pictures), "picture"))
        for picture in missing:
            self._forget(picture.name)
        if len(missing) > 1:
            log.info("If this is stopped, resume with: %s", resume)
        device = pick_device(self.config.device)
        size = pictures_at_once(device)
        groups = [missing[start : start + size] for start in range(0, len(missing), size)]
        attempts = chain.from_iterable(in_parallel(self._attempt, groups, self.config.workers, device))
        return {file: error for file, error in sorted(progress(attempts, len(missing), "picture")) if error}

    def keep_only(self, pictures: Sequence[PictureFile]) -> None:
        """Remove the results of pictures that have since been taken away, and what a kill left half done."""
        for path in self.folder.rglob(f"{PARTIAL}*"):
            path.unlink()
        for name in Ledger(self.folder).names() - {picture.name for picture in pictures}:
            self._forget(name)

    def scores(self, pictures: Sequence[PictureFile]) -> pd.DataFrame:
        """A row for each of `pictures` that is done and has truth."""
        entries = ((picture.file, Ledger(self.folder).read(picture.name)) for picture in pictures)
        return pd.DataFrame(
            {"file": file, **entry["scores"]} for file, entry in entries if entry.get("scores")
        )

    def _attempt(self, pictures: Sequence[PictureFile]) -> list[tuple[str, str]]:
        """Each picture's file, and why it failed or else ""."""
        try:
            with quiet():
                stamps = [*map(self._stamp, pictures)]  # first, so that the next run sees a change meanwhile
                for picture, made_from, texels in zip(pictures, stamps, self._texels(pictures), strict=True):
                    self._write(picture, made_from, texels)
        except Exception as error:  # even a full disk, a lack of memory, or our fault: others may yet finish
            if len(pictures) > 1:
                return [outcome for picture in pictures for outcome in self._attempt([picture])]
            file, is_named = pictures[0].file, isinstance(error, TexeltorchError)
            return [(file, str(error) if is_named else f"{file}: {type(error).__name__}: {error}")]
        return [(picture.file, "") for picture in pictures]

    def _write(self, picture: PictureFile, made_from: str, texels: Texels) -> None:
        scores = None
        if picture.truth and self.model:
            truth = read_labels(picture.truth, texels.labels.shape, picture.settings)
            scores = score(
                truth if texels.picture.valid is None else truth * texels.picture.valid, texels.labels
            )
        measure, exports = part(self.config, MeasureSettings), part(self.config, ExportSettings)
        outputs.write_picture(self.folder, picture.name, texels, measure, exports)
        Ledger(self.folder).write(picture.name, file=picture.file, stamp=made_from, scores=scores)

    def _texels(self, files: Sequence[PictureFile]) -> Iterator[Texels]:
        if self.model is None:
            return map(self._corrected, files)
        model = load_model(self.model, self.config.device)
        return model.extract_many(files, **values(self.config, ExtractSettings))

    def _corrected(self, file: PictureFile) -> Texels:
        config, picture = self.config, file.read()
        labels = read_labels(self._label_image(file), picture.shape, file.settings)
        if config.images is None:  # the file is the label image, whose numbers are no intensities
            picture = replace(picture, pixels=(labels > 0).astype(np.uint8)[..., None] * 255, valid=None)
        return Texels.from_labels(picture.masked(config.roi, config.exclude), labels)

    def _label_image(self, picture: PictureFile) -> Path:
        assert self.labels is not None
        return picture.path if self.config.images is None else picture.labels_in(self.labels)

    def _stamp(self, picture: PictureFile) -> str:
        calibration = Path(self.config.pixel_size) if isinstance(self.config.pixel_size, str) else None
        return stamp([picture.path, picture.truth, self.model or self._label_image(picture), calibration])

    def _files(self, name: str) -> list[Path]:
        return outputs.picture_paths(self.folder, name, part(self.config, ExportSettings))

    def _is_done(self, picture: PictureFile) -> bool:
        entry = Ledger(self.folder).read(picture.name)
        if entry.get("file") != picture.file or not all(path.exists() for path in self._files(picture.name)):
            return False
        try:
            return entry["stamp"] == self._stamp(picture)
        except (TexeltorchError, OSError):  # the attempt will name it
            return False

    def _forget(self, name: str) -> None:
        Ledger(self.folder).erase(name)
        for path in self._files(name):
            path.unlink(missing_ok=True)
