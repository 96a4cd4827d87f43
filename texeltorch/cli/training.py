"""The model of a training run: learned from the readable pictures, or kept from the run being resumed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from PIL import Image

from texeltorch.cli import folders
from texeltorch.cli.console import log, shown
from texeltorch.cli.ledger import stamp
from texeltorch.cli.schema import TrainTexels, values
from texeltorch.errors import TexeltorchError
from texeltorch.files import RUN_MARK, replacing
from texeltorch.images import builtin
from texeltorch.images.files import out_of_reach
from texeltorch.images.find import PictureFile
from texeltorch.images.options import ReadSettings
from texeltorch.images.picture import Picture
from texeltorch.images.read import as_pictures
from texeltorch.settings import LearnSettings
from texeltorch.texels.learning import model_of
from texeltorch.texels.teaching import UNION_SETTINGS, Taught, teach

MOST_UNREADABLE = 20  # past this many, the fault is the folder's and not a file's
MODEL_STAMP = "0.1.0"  # in place of the version, so that an upgrade never replaces a run's model

# Hydra gives the runs of a sweep no way to pass anything on, so the last one's teaching waits here.
_last_taught: dict[str, tuple[Taught, list[int]]] = {}


def write_example(name: str, folder: Path) -> Path:
    """Save a built-in texture's views, with their truth, as a folder that any command can take."""
    for number, view in enumerate(builtin.texture(name), 1):
        stem = f"{name}-rendered-{number}" if name in builtin.RENDERED else name
        files = {f"{stem}.png": view.picture.pixels.squeeze()}
        if view.labels is not None:
            files[f"{stem}.labels.png"] = view.labels.astype("uint16")
        for file, pixels in files.items():
            with replacing(folder / "pictures" / file) as partial:
                Image.fromarray(pixels).save(partial)
    return folder / "pictures"


def provide_model(config: TrainTexels, pictures: Sequence[PictureFile], path: Path) -> None:
    """Learn a model and save it at `path`, unless the one there may still be from these same pictures."""
    record = path.parent / RUN_MARK / "learned.json"
    if path.exists() and record.exists():
        sample = json.loads(record.read_text())
        paths = [*map(Path, sample["paths"])]
        if any(map(out_of_reach, paths)) or sample["stamp"] == stamp([path, *paths], MODEL_STAMP):
            log.info("Keeping the model in %s", shown(path))
            return
    settings = LearnSettings(**values(config, LearnSettings))
    unshared = {name: value for name, value in vars(settings).items() if name not in UNION_SETTINGS}
    # Each run of a sweep has its own copy of a built-in texture.
    key = repr([unshared, values(config, ReadSettings), config.texture or pictures])
    is_sweep = HydraConfig.initialized() and HydraConfig.get().mode == RunMode.MULTIRUN
    shared = _last_taught if is_sweep else {}
    if key not in shared:
        shared.clear()
        shared[key] = _teach(pictures, settings)
    taught, opened = shared[key]
    model_of(taught, settings).save(path)
    paths = [pictures[index].path for index in opened]
    folders.write_json(record, {"paths": [*map(str, paths)], "stamp": stamp([path, *paths], MODEL_STAMP)})


def _teach(pictures: Sequence[PictureFile], settings: LearnSettings) -> tuple[Taught, list[int]]:
    """What the readable pictures teach, and which of them were opened for it."""
    everyone = [_Candidate(**vars(picture), opened=[]) for picture in pictures]
    candidates = list(everyone)
    while True:
        try:
            taught = teach(as_pictures(candidates), settings)
            return taught, [index for index, one in enumerate(everyone) if one.opened and one in candidates]
        except _Unreadable as error:
            unreadable = error.args[1]
            is_needed = len(candidates) == 1 or (settings.examples and unreadable is candidates[0])
            if is_needed or len(pictures) - len(candidates) == MOST_UNREADABLE:
                raise TexeltorchError(error.args[0]) from None
            candidates.remove(unreadable)  # it is named with the failures, when its turn comes


class _Unreadable(Exception):
    """The message, and the candidate that could not be read."""


@dataclass(frozen=True)
class _Candidate(PictureFile):
    """A picture that learning may sample, which tells whether it did."""

    opened: list[bool]

    def read(self) -> Picture:
        self.opened.append(True)
        try:
            return super().read()
        except TexeltorchError as error:
            raise _Unreadable(str(error), self) from None
