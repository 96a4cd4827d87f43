"""The model of a training run: learned from the readable pictures, or kept from the run being resumed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from texeltorch.cli import folders
from texeltorch.cli.console import listed, log, shown
from texeltorch.cli.ledger import stamp
from texeltorch.cli.schema import TrainTexels, values
from texeltorch.discovery.self_training import UNION_SETTINGS, Discovery, discover
from texeltorch.errors import TexeltorchError
from texeltorch.files import RUN_MARK, replacing
from texeltorch.images import builtin
from texeltorch.images.annotations import annotations_of, kinds_path
from texeltorch.images.files import out_of_reach
from texeltorch.images.find import PictureFile
from texeltorch.images.options import ReadSettings
from texeltorch.images.picture import Picture
from texeltorch.images.read import as_pictures
from texeltorch.models.learning import model_of
from texeltorch.settings import LearnSettings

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


def provide_model(
    config: TrainTexels, pictures: Sequence[PictureFile], path: Path, shared: dict[str, Any] | None
) -> None:
    """Learn a model and save it at `path`, unless the one there may still be from these pictures and labels.

    `shared` holds the last discovery of a sweep.
    """
    record, labelled = path.parent / RUN_MARK / "learned.json", label_images(config.labels, pictures)
    labels = {file: stamp([image, kinds_path(image)], MODEL_STAMP) for file, image in labelled.items()}
    if path.exists() and record.exists():
        sample = json.loads(record.read_text())
        paths = [*map(Path, sample["paths"])]
        is_same = sample["stamp"] == stamp([path, *paths], MODEL_STAMP) and sample.get("labels", {}) == labels
        if is_same or any(map(out_of_reach, paths)):
            log.info("Keeping the model in %s", shown(path))
            return
    if labels:
        log.info("Pictures with your labels, which are not scored: %s", listed([*labels]))
    settings = LearnSettings(**values(config, LearnSettings))
    unshared = {name: value for name, value in vars(settings).items() if name not in UNION_SETTINGS}
    # Each run of a sweep has its own copy of a built-in texture.
    key = repr([unshared, values(config, ReadSettings), config.texture or pictures, labels])
    shared = {} if shared is None else shared
    if key not in shared:
        shared.clear()
        shared[key] = _discover(pictures, settings, config.labels)
    discovery, opened = shared[key]
    model_of(discovery, settings).save(path)
    paths = [pictures[index].path for index in opened]
    sample = {"paths": [*map(str, paths)], "stamp": stamp([path, *paths], MODEL_STAMP), "labels": labels}
    folders.write_json(record, sample)


def label_images(folder: str | None, pictures: Sequence[PictureFile]) -> dict[str, Path]:
    """The label image in `folder` for the file of each picture that has one."""
    if folder is not None and not Path(folder).is_dir():
        raise TexeltorchError(f"labels={shown(folder)}: no such folder")
    return {one.file: image for one in pictures if folder and (image := one.labels_if_in(folder))}


def _discover(
    pictures: Sequence[PictureFile], settings: LearnSettings, labels: str | None
) -> tuple[Discovery, list[int]]:
    """The discovery from the readable pictures, and which of them were opened for it."""
    everyone = [_Candidate(**vars(picture), opened=[]) for picture in pictures]
    candidates = list(everyone)
    while True:
        try:
            discovery = discover(as_pictures(candidates), settings, annotations_of(labels, candidates))
            return discovery, [
                index for index, one in enumerate(everyone) if one.opened and one in candidates
            ]
        except _Unreadable as error:
            unreadable = error.args[1]
            has_boxes = (settings.examples or settings.not_examples) and unreadable is candidates[0]
            is_needed = (
                len(candidates) == 1 or has_boxes or [*label_images(labels, candidates)] == [unreadable.file]
            )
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
