"""The model of a training run: learned from the readable pictures, or kept from the run being resumed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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
from texeltorch.images.picture import Picture
from texeltorch.settings import LearnSettings
from texeltorch.texels.learning import learn

MOST_UNREADABLE = 20  # past this many, the fault is the folder's and not a file's
MODEL_STAMP = "0.1.0"  # in place of the version, so that an upgrade never replaces a run's model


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
        taught = [*map(Path, sample["paths"])]
        if any(map(out_of_reach, taught)) or sample["stamp"] == stamp([path, *taught], MODEL_STAMP):
            log.info("Keeping the model in %s", shown(path))
            return
    candidates = [_Candidate(**vars(picture), opened=[]) for picture in pictures]
    while True:
        try:
            model = learn(candidates, **values(config, LearnSettings))
            break
        except _Unreadable as error:
            unreadable = error.args[1]
            is_needed = len(candidates) == 1 or (config.examples and unreadable is candidates[0])
            if is_needed or len(pictures) - len(candidates) == MOST_UNREADABLE:
                raise TexeltorchError(error.args[0]) from None
            candidates.remove(unreadable)  # it is named with the failures, when its turn comes
    model.save(path)
    paths = [candidate.path for candidate in candidates if candidate.opened]
    folders.write_json(record, {"paths": [*map(str, paths)], "stamp": stamp([path, *paths], MODEL_STAMP)})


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
