"""Learn texture classes from named pictures, and name new ones (ICPR 2006)."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from texeltorch import storage
from texeltorch.classification.nets import PICTURES_AT_ONCE, BeliefNets, learn_nets
from texeltorch.classification.novelty import Detector, learn_detector, structure
from texeltorch.classification.primitives import Dictionary, learn_dictionary
from texeltorch.classification.readout import Readout, learn_readout
from texeltorch.classification.regions import RegionForest, region_forest, working_pixels
from texeltorch.classification.settings import ClassifySettings, Rule
from texeltorch.classification.viewpoints import AUGMENTATIONS, seen_from
from texeltorch.devices import pick_device
from texeltorch.errors import TexeltorchError
from texeltorch.images.options import EACH_PLANE, ReadSettings
from texeltorch.images.read import as_picture, as_pictures
from texeltorch.options import split_options

# Learning holds every tree and solves a system of this size: about 6 GB. A set of more than a quarter as
# many pictures is learned with fewer augmentations.
MOST_TREES = 10_000
PICTURES_PER_NOTICE = 100
# A training picture with less `structure` shows that the user has a class for blanks or for noise.
FAINT_STRUCTURE = 1.5

Name = str | int

log = logging.getLogger("texeltorch")


class Prediction(NamedTuple):
    """What a classifier says of some pictures."""

    probabilities: np.ndarray  # (pictures, C), given that each is of one of the classes
    labels: np.ndarray  # (pictures,) the likeliest column, or C for a picture like none of the classes


@dataclass(frozen=True)
class TextureModel:
    """A dictionary, the one rule that was learned on it, and what it rejects."""

    dictionary: Dictionary
    readout: Readout | None = None
    nets: BeliefNets | None = None
    detector: Detector | None = None

    def classify(self, trees: Sequence[RegionForest]) -> tuple[Tensor, Tensor]:
        """Probabilities (B, C), and whether each picture (B,) is unlike its likeliest class."""
        moments = torch.stack([self.dictionary.moments(tree) for tree in trees])
        if self.nets:
            log_odds = self.nets.log_odds(self.dictionary, trees)
        else:
            assert self.readout
            log_odds = self.readout.log_odds(self.dictionary, trees, moments)
        novel = self.detector.is_novel(moments, log_odds.argmax(1)) if self.detector else torch.tensor(False)
        return log_odds.cpu().double().softmax(1), novel.cpu()


@dataclass(frozen=True)
class Classifier:
    """Names textures. Made by `learn_classes` or `texeltorch.load`."""

    classes: list[Name]  # sorted; the columns of `predict_proba`
    settings: ClassifySettings
    grey: TextureModel | None  # ignores colour: for grey pictures, and for all if no training picture had any
    colour: TextureModel | None
    rejects_noise: bool = False  # and blanks

    def predict(self, images: Any, **reading: Any) -> list[Name | None]:
        """The class of each picture, or None if it is like none of them.

        Give a list of paths, arrays or tensors, or one, or a folder. The keywords are `ReadSettings`.
        """
        return self.names(self._read("predict", images, reading).labels)

    def predict_proba(self, images: Any, **reading: Any) -> np.ndarray:
        """(pictures, classes): probabilities in the order of `classes`, supposing that one of them holds."""
        return self._read("predict_proba", images, reading).probabilities

    def _read(self, call: str, images: Any, options: dict[str, Any]) -> Prediction:
        (reading,) = split_options(call, options, ReadSettings)
        return self.classify(read_trees(source, 1, reading)[0] for source in _sources(images, reading))

    def classify(self, trees: Iterable[RegionForest]) -> Prediction:
        """For pictures that are already segmented; a few are held at a time."""
        count, waiting = len(self.classes), iter(trees)
        found = [Prediction(np.empty((0, count)), np.empty(0, int))]
        while batch := list(islice(waiting, PICTURES_AT_ONCE)):
            probabilities = torch.empty(len(batch), count, dtype=torch.float64)
            rejected = torch.tensor([self.rejects_noise and tree.structure < 1 for tree in batch])
            for is_grey in {tree.is_grey for tree in batch}:
                model = self.grey if is_grey else self.colour or self.grey
                assert model is not None
                own = [row for row, tree in enumerate(batch) if tree.is_grey == is_grey]
                probabilities[own], novel = model.classify([batch[row] for row in own])
                rejected[own] |= novel
            labels = probabilities.argmax(1).masked_fill(rejected, count)
            found.append(Prediction(probabilities.numpy(), labels.numpy()))
        return Prediction(*map(np.concatenate, zip(*found, strict=True)))

    def names(self, labels: np.ndarray) -> list[Name | None]:
        """The classes that a prediction's `labels` stand for."""
        return [self.classes[label] if label < len(self.classes) else None for label in labels]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `texeltorch.load`."""
        storage.save_model(path, "classes", storage.to_state(self))

    @classmethod
    def from_state(cls, state: dict[str, Any], device: torch.device) -> "Classifier":
        """Undo `save`. A file of format 1 holds nothing to reject by."""
        return storage.from_state(cls, state | {"settings": {"reject": False} | state["settings"]}, device)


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
    return fit(training_trees(sources, reading), names, chosen)


def fit(
    pictures: Sequence[Sequence[RegionForest]],
    names: Sequence[Name],
    settings: ClassifySettings,
    for_grey: bool = True,
) -> Classifier:
    """`learn_classes` from the result of `training_trees`.

    Without `for_grey`, colour pictures are learned in half the time, but grey ones cannot be classified.
    """
    classes, device = sorted(set(names)), pick_device(settings.device)
    labels = torch.tensor([classes.index(name) for name in names])
    trees = [tree for picture in pictures for tree in picture]

    def model(use_colour: bool) -> TextureModel:
        dictionary = learn_dictionary(trees, settings.primitives, use_colour, settings.seed, device)
        moments = torch.stack([dictionary.moments(tree) for tree in trees])
        detector = learn_detector(moments, labels) if settings.reject else None
        if settings.rule is Rule.paper:
            nets = learn_nets(dictionary, pictures, labels).reduced(settings.models_per_class)
            return TextureModel(dictionary, None, nets, detector)
        return TextureModel(dictionary, learn_readout(dictionary, trees, moments, labels), None, detector)

    has_colour = not all(tree.is_grey for tree in trees)
    grey = model(False) if for_grey or not has_colour else None
    rejects_noise = settings.reject and all(picture[0].structure > FAINT_STRUCTURE for picture in pictures)
    return Classifier(classes, settings, grey, model(True) if has_colour else None, rejects_noise)


def check_classes(names: Sequence[Name]) -> None:
    """Refuse a set with nothing to tell apart."""
    if len(set(names)) < 2:
        found = f"every picture is of the class {names[0]}" if names else "there are no pictures"
        raise TexeltorchError(f"{found}; classification needs at least two classes")


def read_trees(source: Any, viewpoints: int, reading: ReadSettings | None = None) -> list[RegionForest]:
    """The tree of a picture as it is, then those of its augmentations."""
    picture = as_picture(source, reading)
    pixels, strength = working_pixels(picture), structure(picture)
    return [region_forest(seen_from(pixels, each), strength) for each in AUGMENTATIONS[:viewpoints]]


def training_trees(sources: Sequence[Any], reading: ReadSettings | None = None) -> list[list[RegionForest]]:
    """`read_trees` of each picture, with as many augmentations as the memory allows."""
    if len(sources) > MOST_TREES:
        raise TexeltorchError(f"{len(sources):,} training pictures are too many; the most is {MOST_TREES:,}")
    pictures = []
    for index, source in enumerate(sources):
        if index % PICTURES_PER_NOTICE == 0:
            log.info("Segmenting picture %d of %d", index + 1, len(sources))
        pictures.append(read_trees(source, MOST_TREES // len(sources), reading))
        if pictures[-1][0].structure <= FAINT_STRUCTURE:
            name = as_picture(source, reading).name
            log.warning("%s is close to a blank or to noise, so such pictures may be given a class", name)
    return pictures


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
