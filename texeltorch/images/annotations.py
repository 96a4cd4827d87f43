"""A user's label images, with the names of their kinds, matched to the pictures that they belong to."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from texeltorch.errors import TexeltorchError
from texeltorch.images.files import read_labels, split_if_mask
from texeltorch.images.find import PictureFile
from texeltorch.images.options import ReadSettings
from texeltorch.images.picture import Picture
from texeltorch.settings import MOST_KINDS


@dataclass(frozen=True)
class Annotation:
    """The outlines in one picture, and what their kinds are called."""

    labels: np.ndarray  # (H, W) integers; 0 = none
    kinds: Mapping[int, str] = field(default_factory=dict)  # by label; any may be left out

    @staticmethod
    def read(
        path: str | os.PathLike[str],
        shape: tuple[int, int] | None = None,
        settings: ReadSettings | None = None,
    ) -> "Annotation":
        """From a label image, and the NAME.kinds.json beside it if there is one."""
        return Annotation(read_labels(path := Path(path).expanduser(), shape, settings), read_kinds(path))

    def kinds_of(self, numbers: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """(N,) the kind of each of these labels, from 1 in the order of `kind_names_of`; 0 if it has none."""
        kinds = {name or str(kind): kind for kind, name in enumerate(names, 1)}
        return np.array([kinds.get(str(self.kinds.get(number)), 0) for number in numbers.tolist()], int)

    def checked(self, picture: Picture) -> "Annotation":
        """The same with an array that fits the picture, a mask being split into its pieces."""
        labels = np.asarray(self.labels)
        if labels.shape != picture.shape:
            raise TexeltorchError(
                f"labels of shape {labels.shape} do not fit {picture.name}, {picture.shape}"
            )
        if labels.dtype.kind not in "bui" or labels.min() < 0:
            raise TexeltorchError(f"the labels of {picture.name} must be integers, with 0 for none")
        labels = split_if_mask(labels)
        return Annotation(labels if picture.valid is None else labels * picture.valid, self.kinds)


# For the position of each labelled picture in a list, what reads its annotation once it is opened.
Annotations = dict[int, Callable[[Picture], Annotation]]


def kinds_path(labels: Path) -> Path:
    """Where the kinds of NAME.png or NAME.labels.png are named."""
    return labels.with_name(labels.stem.removesuffix(".labels") + ".kinds.json")


def read_kinds(labels: Path) -> dict[int, str]:
    """The kind of each label that has one, from the file beside a label image."""
    path = kinds_path(labels)
    try:
        kinds = json.loads(path.read_bytes()).items() if path.exists() else []
        return {int(label): str(name) for label, name in kinds if name}
    except (AttributeError, OSError, ValueError) as error:
        raise TexeltorchError(f'{path} must name each label\'s kind, as in {{"1": "bean"}}') from error


def kind_names_of(pictures: Iterable[Mapping[int, str]]) -> tuple[str, ...]:
    """The names of kinds 1, 2 and on, the commonest first. One called "2" is kind 2, and has no name."""
    counts = Counter(str(name) for kinds in pictures for name in kinds.values())
    numbered = {kind for kind in range(1, MOST_KINDS + 1) if counts.pop(str(kind), 0)}
    names = sorted(counts, key=lambda name: (-counts[name], name))
    kinds = range(1, max([len(names) + len(numbered), *numbered]) + 1)
    return tuple("" if kind in numbered or not names else names.pop(0) for kind in kinds)


def annotations_of(labels: Any, sources: Sequence[Any]) -> Annotations:
    """From a folder, or from a label image, path, `Annotation` or None for each picture of `sources`."""
    if labels is None:
        return {}
    if isinstance(labels, str | os.PathLike) and (folder := Path(labels).expanduser()).is_dir():
        if not all(isinstance(source, PictureFile) for source in sources):
            raise TexeltorchError("labels: a folder is matched to pictures by name, so they must be files")
        labels = [source.labels_if_in(folder) for source in sources]
        if not any(labels):
            raise TexeltorchError(
                f"{folder} has no label image for any picture, such as {sources[0].name}.png"
            )
    is_one = isinstance(labels, str) or not isinstance(labels, Iterable) or getattr(labels, "ndim", 1) == 2
    labels = [labels] if is_one else list(labels)
    if len(labels) != len(sources):
        raise TexeltorchError(
            f"labels: {len(labels)} given for {len(sources)} pictures; give None for one that has no labels"
        )
    return {
        index: partial(_annotation, one, source.settings if isinstance(source, PictureFile) else None)
        for index, (one, source) in enumerate(zip(labels, sources, strict=True))
        if one is not None
    }


def _annotation(source: Any, settings: ReadSettings | None, picture: Picture) -> Annotation:
    if isinstance(source, str | os.PathLike):
        source = Annotation.read(source, picture.shape, settings)
    return (source if isinstance(source, Annotation) else Annotation(source)).checked(picture)
