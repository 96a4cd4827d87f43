"""Learn texture classes from named pictures, and name new ones (ICPR 2006)."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from texeltorch import storage
from texeltorch.classification.nets import PICTURES_AT_ONCE, BeliefNets, learn_nets
from texeltorch.classification.primitives import Dictionary, learn_dictionary
from texeltorch.classification.readout import Readout, learn_readout
from texeltorch.classification.regions import Regions, describe, working_pixels
from texeltorch.classification.settings import ClassifySettings, Rule
from texeltorch.classification.views import TRAINING_VIEWS, seen_from
from texeltorch.devices import pick_device
from texeltorch.errors import TexeltorchError
from texeltorch.images.options import EACH_PLANE, ReadSettings
from texeltorch.images.read import as_picture, as_pictures
from texeltorch.options import split_options

# Learning holds every view's regions and solves a system of this size: about 6 GB. A set of more than a
# quarter as many pictures is learned from fewer views of each.
MOST_VIEWS = 10_000
PICTURES_PER_NOTICE = 100

Name = str | int

log = logging.getLogger("texeltorch")


@dataclass(frozen=True)
class Judge:
    """A dictionary, and the one rule that was learned on it."""

    dictionary: Dictionary
    readout: Readout | None = None
    nets: BeliefNets | None = None

    def log_odds(self, pictures: Sequence[Regions]) -> Tensor:
        """(B, C), up to a constant for each picture."""
        rule = self.readout or self.nets
        assert rule is not None
        return rule.log_odds(self.dictionary, pictures)


@dataclass(frozen=True)
class Classifier:
    """Names textures. Made by `learn_classes` or `texeltorch.load`."""

    classes: list[Name]  # sorted; the columns of `predict_proba`
    settings: ClassifySettings
    grey: Judge | None  # ignores colour. Judges grey pictures, and all if no training picture had colour
    colour: Judge | None

    def predict(self, images: Any, **reading: Any) -> list[Name]:
        """The likeliest class of each picture: a list of paths, arrays or tensors, or one, or a folder.

        The keywords are the fields of `ReadSettings`.
        """
        return [self.classes[column] for column in self._predict("predict", images, reading).argmax(1)]

    def predict_proba(self, images: Any, **reading: Any) -> np.ndarray:
        """(pictures, classes): probabilities, with the columns in the order of `classes`."""
        return self._predict("predict_proba", images, reading)

    def _predict(self, call: str, images: Any, options: dict[str, Any]) -> np.ndarray:
        (reading,) = split_options(call, options, ReadSettings)
        return self.probabilities(segment(source, 1, reading)[0] for source in _sources(images, reading))

    def probabilities(self, pictures: Iterable[Regions]) -> np.ndarray:
        """`predict_proba` for pictures that are already segmented; a few are held at a time."""
        rows, waiting = [np.empty((0, len(self.classes)))], iter(pictures)
        while batch := list(islice(waiting, PICTURES_AT_ONCE)):
            log_odds = torch.empty(len(batch), len(self.classes), dtype=torch.float64)
            for is_grey in {picture.is_grey for picture in batch}:
                judge = self.grey if is_grey else self.colour or self.grey
                assert judge is not None
                own = [row for row, picture in enumerate(batch) if picture.is_grey == is_grey]
                log_odds[own] = judge.log_odds([batch[row] for row in own]).cpu().double()
            rows.append(log_odds.softmax(1).numpy())
        return np.concatenate(rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `texeltorch.load`."""
        storage.save_model(path, "classes", storage.to_state(self))

    @classmethod
    def from_state(cls, state: dict[str, Any], device: torch.device) -> "Classifier":
        """Undo `save`."""
        return storage.from_state(cls, state, device)


def learn_classes(images: Any, names: Iterable[Any], **settings: Any) -> Classifier:
    """Learn from `images` (paths, arrays or tensors) and the class name of each.

    The keywords are the fields of `ClassifySettings` and `ReadSettings`.
    """
    chosen, reading = split_options("learn_classes", settings, ClassifySettings, ReadSettings)
    pick_device(chosen.device)
    sources, names = _sources(images, reading), _names(names)
    if len(sources) != len(names):
        raise TexeltorchError(f"{len(sources)} pictures but {len(names)} names: give one name for each")
    check_classes(names)
    return fit(list(segment_all(sources, view_count(len(names)), reading)), names, chosen)


def fit(
    pictures: Sequence[Sequence[Regions]],
    names: Sequence[Name],
    settings: ClassifySettings,
    for_grey: bool = True,
) -> Classifier:
    """`learn_classes` for pictures that are already segmented, each in the same number of views.

    Without `for_grey`, colour pictures are learned in half the time, but grey ones cannot be judged.
    """
    classes, device = sorted(set(names)), pick_device(settings.device)
    labels = torch.tensor([classes.index(name) for name in names])

    def judge(use_colour: bool) -> Judge:
        views = [view for picture in pictures for view in picture]
        dictionary = learn_dictionary(views, settings.primitives, use_colour, settings.seed, device)
        if settings.rule is Rule.paper:
            return Judge(
                dictionary, nets=learn_nets(dictionary, pictures, labels).reduced(settings.models_per_class)
            )
        return Judge(dictionary, readout=learn_readout(dictionary, pictures, labels))

    has_colour = not all(picture[0].is_grey for picture in pictures)
    grey = judge(False) if for_grey or not has_colour else None
    return Classifier(classes, settings, grey, judge(True) if has_colour else None)


def check_classes(names: Sequence[Name]) -> None:
    """Refuse a set with nothing to tell apart."""
    if len(set(names)) < 2:
        found = f"every picture is of the class {names[0]}" if names else "there are no pictures"
        raise TexeltorchError(f"{found}; classification needs at least two classes")


def view_count(pictures: int) -> int:
    """From how many viewpoints each of so many training pictures is learned."""
    if pictures > MOST_VIEWS:
        raise TexeltorchError(f"{pictures:,} training pictures are too many; the most is {MOST_VIEWS:,}")
    return min(len(TRAINING_VIEWS), MOST_VIEWS // pictures)


def segment(source: Any, views: int, reading: ReadSettings | None = None) -> list[Regions]:
    """The regions of a picture as it is, then of its other training views."""
    picture = as_picture(source, reading)
    pixels = working_pixels(picture)
    if pixels.min(axis=0).min(axis=0).tolist() == pixels.max(axis=0).max(axis=0).tolist():
        log.warning("%s is blank: it has only its colour to go by", picture.name)
    return [describe(seen_from(pixels, viewpoint)) for viewpoint in TRAINING_VIEWS[:views]]


def segment_all(
    sources: Sequence[Any], views: int, reading: ReadSettings | None = None
) -> Iterator[list[Regions]]:
    """`segment` each, with notices of progress."""
    for index, source in enumerate(sources):
        if index % PICTURES_PER_NOTICE == 0:
            log.info("Segmenting picture %d of %d", index + 1, len(sources))
        yield segment(source, views, reading)


def _sources(images: Any, reading: ReadSettings) -> Sequence[Any]:
    """One item for each picture. A list keeps its order and its repeats, as its names must match."""
    if isinstance(images, str | os.PathLike):
        return as_pictures(images, reading)
    is_one = getattr(images, "ndim", None) in (2, 3) or not isinstance(images, Iterable)
    sources = [images] if is_one else images if isinstance(images, Sequence) else list(images)
    if reading.plane == EACH_PLANE:
        return [plane for source in sources for plane in as_pictures(source, reading)]
    return sources


def _names(names: Iterable[Any]) -> list[Name]:
    plain = [name.item() if hasattr(name, "item") else name for name in names]
    if isinstance(names, str) or not any(
        all(isinstance(name, kind) for name in plain) for kind in (str, int)
    ):
        raise TexeltorchError("names must be a list of strings or of whole numbers, one for each picture")
    return plain
