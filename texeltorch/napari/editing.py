"""One picture's outlines: what a model found, with the user's fixes laid over it.

The fixes are read off the label image, so a click, a brush stroke and an undo all count alike. They refer to
pixels and not to the model's texels, so they fit over the result of any later model.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from texeltorch.errors import TexeltorchError
from texeltorch.files import replacing
from texeltorch.images.annotations import Annotation
from texeltorch.images.picture import Picture
from texeltorch.measurement.runs import renumber
from texeltorch.texels.result import Texels

Edit = tuple[tuple[np.ndarray, ...], int]  # the rows and columns of some pixels, and their new label
USUAL_DIAMETER = 40.0  # px, until the picture has a texel


@dataclass(frozen=True)
class Fixes:
    """All that the user has made in one picture."""

    labels: np.ndarray  # (H, W) as last seen
    fixed: np.ndarray  # (H, W) bool: where `labels` is the user's, background included
    kinds: dict[int, str] = field(default_factory=dict)  # by label
    boxes: dict[str, list[list[int]]] = field(default_factory=dict)  # `examples` and `not_examples`
    finished: bool = False  # then all of `labels` is the user's

    def write(self, path: Path) -> None:
        """Replace the file in one step."""
        rest = json.dumps([[*self.kinds.items()], self.boxes, self.finished])
        with replacing(path) as partial:
            np.savez_compressed(partial, labels=self.labels, fixed=self.fixed, rest=rest)

    @staticmethod
    def read(path: Path, picture: Picture) -> "Fixes":
        """Undo `write`. Without a file, there are none."""
        if not path.exists():
            return Fixes(np.zeros(picture.shape, np.int32), np.zeros(picture.shape, bool))
        try:
            with np.load(path) as saved:
                kinds, boxes, finished = json.loads(saved["rest"].item())
                fixes = Fixes(saved["labels"], saved["fixed"], dict(kinds), boxes, finished)
        except (OSError, ValueError, EOFError, KeyError, BadZipFile) as error:
            raise TexeltorchError(f"{path} is damaged; move it away to start this picture anew") from error
        if fixes.labels.shape != picture.shape:
            raise TexeltorchError(f"{picture.name} has changed size since {path} was made; move that away")
        return fixes


class Editor:
    """The tools return an `Edit` of `labels`, so that the viewer can make it and undo it."""

    def __init__(self, picture: Picture, found: Texels | None, fixes: Fixes) -> None:
        self.picture, self.found = picture, found
        self.named, self.boxes, self.finished = dict(fixes.kinds), dict(fixes.boxes), fixes.finished
        self.labels = _overlaid(found, fixes)
        self.candidates: np.ndarray | None = None  # (H, W) labels at a low threshold
        self._labels_before, self._fixed_before = self.labels.copy(), fixes.fixed
        self._last_label = int(self.labels.max())

    @property
    def fixes(self) -> Fixes:
        """A texel with a kind given or any pixel changed is the user's, both where it was and where it is."""
        before, now = self._labels_before, self.labels
        changed = before != now
        touched = np.setdiff1d(np.concatenate([before[changed], now[changed], [*self.named]]), 0)
        fixed = self._fixed_before | np.isin(before, touched) | np.isin(now, touched)
        kinds = {label: self.named[label] for label in np.intersect1d(now[fixed], [*self.named]).tolist()}
        return Fixes(now.copy(), fixed, kinds, dict(self.boxes), self.finished)

    def new_label(self) -> int:
        """One that was never used, as an undo could bring that back."""
        self._last_label = max(self._last_label, int(self.labels.max())) + 1
        return self._last_label

    def delete(self, label: int) -> Edit:
        return np.nonzero(self.labels == label), 0

    def merge(self, label: int, other: int) -> Edit:
        return np.nonzero(self.labels == other), label

    def set_kind(self, label: int, name: str) -> Edit:
        """The texel gets a new label with that kind, so that undoing the label undoes the kind."""
        self.named[new := self.new_label()] = name
        return np.nonzero(self.labels == label), new

    def add(self, point: tuple[int, int], use_model: bool = True) -> Edit:
        """The model's candidate at a free pixel, or else a watershed from there."""
        free = self.labels == 0 if self.picture.valid is None else (self.labels == 0) & self.picture.valid
        if use_model and self.candidates is not None and self.candidates[point]:
            candidate = self.candidates == self.candidates[point]
            if free[candidate].mean() > 0.5:
                return np.nonzero(candidate & free), self.new_label()
        return _flooded(self.picture, free, point, self.diameter), self.new_label()

    @property
    def diameter(self) -> float:
        """Of the median texel, in px."""
        areas = np.bincount(renumber(self.labels)[0].ravel())[1:]
        return max(2 * math.sqrt(np.median(areas) / math.pi), 4) if len(areas) else USUAL_DIAMETER

    @property
    def model_kinds(self) -> list[str]:
        """The name of each of the model's kinds, or its number."""
        names = () if self.found is None else self.found.kind_names or ("",)
        return [name or str(number) for number, name in enumerate(names, 1)]

    def kinds(self) -> dict[int, str]:
        """Each label's kind: the user's word, or else the model's."""
        return {label: self.named.get(label, name) for label, name in self.found_kinds().items()}

    def found_kinds(self) -> dict[int, str]:
        """For each label, the kind of most of what the model found there; "" if it found nothing."""
        compact, numbers = renumber(self.labels)
        names = ["", *self.model_kinds]
        votes = np.zeros((len(numbers) + 1, len(names)), int)
        if len(names) == 2:
            votes[:, 1] = 1
        elif self.found is not None:
            place = compact * len(names) + np.append(0, self.found.kinds)[self.found.labels]
            votes[:, 1:] = np.bincount(place.ravel(), minlength=votes.size).reshape(votes.shape)[:, 1:]
        best = zip(numbers.tolist(), votes[1:].argmax(1), strict=True)
        return {label: names[kind] for label, kind in best}

    def misses(self) -> list[np.ndarray]:
        """The boxes round likely misses that the user has not yet dealt with."""
        if self.found is None or self.found.misses is None or self.finished:
            return []
        fixed, boxes = self.fixes.fixed, self.found.misses.astype(int)
        return [box for box in boxes if not fixed[(box[1] + box[3]) // 2, (box[0] + box[2]) // 2]]

    def texels(self, own_names: Sequence[str] = ()) -> Texels:
        """What is shown, to be measured. The model's verdict stands until the picture is finished.

        `own_names` are the user's kinds in all pictures; they are numbered after the model's.
        """
        found = self.found
        names = () if found is None else found.kind_names or ("",)
        names += tuple(name for name in own_names if name not in self.model_kinds)
        if found is not None and not self.finished and not self.fixes.fixed.any():
            return replace(found, kind_names=names)
        texels = Texels.from_labels(self.picture, Annotation(self.labels, self.kinds()), names)
        if found is None or self.finished:
            return texels
        return replace(texels, verdict=found.verdict, reason=found.reason)


def _overlaid(found: Texels | None, fixes: Fixes) -> np.ndarray:
    """The user's pixels, and elsewhere the model's texels, less those that lie mostly on the user's."""
    if found is None or fixes.finished:
        return fixes.labels.astype(np.int32)
    numbers, own = np.append(0, found.numbers), fixes.labels[fixes.fixed]
    covered = np.bincount(found.labels[fixes.fixed], minlength=len(numbers))
    numbers[2 * covered > np.bincount(found.labels.ravel(), minlength=len(numbers))] = 0
    taken = np.isin(numbers, own) & (numbers > 0)
    numbers[taken] = max(numbers.max(), own.max(initial=0)) + 1 + np.arange(taken.sum())
    return np.where(fixes.fixed, fixes.labels, numbers[found.labels]).astype(np.int32)


def _flooded(
    picture: Picture, free: np.ndarray, point: tuple[int, int], diameter: float
) -> tuple[np.ndarray, ...]:
    """A watershed of the colour gradient between a disc at `point` and all that is taken or far away."""
    top, left = (max(0, at - math.ceil(diameter)) for at in point)
    window = np.s_[top : point[0] + math.ceil(diameter) + 1, left : point[1] + math.ceil(diameter) + 1]
    rows, columns = np.indices(free[window].shape) + np.array([top, left])[:, None, None]
    distance = np.hypot(rows - point[0], columns - point[1]) / diameter
    markers = np.select([~free[window] | (distance > 1), distance < 0.25], [2, 1])
    planes = np.moveaxis(picture.rgb(window), 2, 0)
    gradient = sum(ndimage.gaussian_gradient_magnitude(plane, 1) for plane in planes)
    inside = watershed(gradient, markers) == 1
    return rows[inside], columns[inside]
