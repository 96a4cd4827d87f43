"""A user's label images, with the names of their kinds, matched to the pictures that they belong to."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from texeltorch.errors import TexeltorchError
from texeltorch.images.files import read_labels, split_if_mask
from texeltorch.images.find import PictureFile
from texeltorch.images.picture import Picture


@dataclass(frozen=True)
class Annotation:
    """The outlines in one picture, and what their kinds are called."""

    labels: np.ndarray  # (H, W) integers; 0 = none
    kinds: Mapping[int, str] = field(default_factory=dict)  # by label; any may be left out

    @staticmethod
    def read(path: str | os.PathLike[str], shape: tuple[int, int] | None = None) -> "Annotation":
        """From a label image, and the NAME.kinds.json beside it if there is one."""
        labels, names = read_labels(path := Path(path).expanduser(), shape), kinds_path(path)
        try:
            kinds = json.loads(names.read_bytes()).items() if names.exists() else []
            return Annotation(labels, {int(label): str(name) for label, name in kinds})
        except (AttributeError, OSError, ValueError) as error:
            raise TexeltorchError(f'{names} must name each label\'s kind, as in {{"1": "bean"}}') from error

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
    return {index: partial(_annotation, one) for index, one in enumerate(labels) if one is not None}


def _annotation(source: Any, picture: Picture) -> Annotation:
    if isinstance(source, str | os.PathLike):
        source = Annotation.read(source, picture.shape)
    return (source if isinstance(source, Annotation) else Annotation(source)).checked(picture)
