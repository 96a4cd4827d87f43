"""A user's outlines, as examples for the network and as the candidates that are texels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from texeltorch.images.annotations import Annotation
from texeltorch.images.picture import Window
from texeltorch.measurement.runs import renumber
from texeltorch.network.examples import Examples
from texeltorch.network.tuning import suitability
from texeltorch.segmentation.candidates import Candidates, Grid
from texeltorch.views.enlarging import resize_labels
from texeltorch.views.pyramid import Pyramid, View, sampled
from texeltorch.views.windows import around, shape_of, widened

MATCH = 0.6  # IoU from which a candidate is the thing that a user outlined
CLASH = 0.2  # of a pseudo-label within the outlines, from which it gives way to them
WINDOWS, WINDOW_PIXELS = 3, 160_000  # that give examples at each zoom of a picture, and the size of each


@dataclass(frozen=True)
class Outlines:
    """The N things that a user outlined in one picture."""

    pyramid: Pyramid
    labels: np.ndarray  # (H, W) 1..N; 0 = none
    names: tuple[str, ...]  # of each one's kind, or ""
    is_partial: bool  # whether 0 means unknown

    @staticmethod
    def of(pyramid: Pyramid, annotation: Annotation, is_partial: bool) -> "Outlines":
        labels, numbers = renumber(annotation.labels)
        return Outlines(pyramid, labels, tuple(annotation.kinds.get(int(n), "") for n in numbers), is_partial)

    @cached_property
    def area(self) -> Tensor:
        """(N,) px."""
        return torch.from_numpy(self.labels).flatten().bincount()[1:].float()

    @property
    def diameter(self) -> Tensor:
        """(N,) that of the disc of equal area."""
        return 2 * (self.area / math.pi).sqrt()

    @cached_property
    def box(self) -> Tensor:
        """(N, 2, 2) the start and the stop, along the rows and the columns."""
        spans = [[(span.start, span.stop) for span in box] for box in ndimage.find_objects(self.labels)]
        return torch.tensor(spans, dtype=torch.float32).view(-1, 2, 2)

    @property
    def middle(self) -> Sequence[float]:
        """The (row, column) of the outline that lies most among the others."""
        if not len(centre := self.box.mean(2)):
            return self.pyramid.busiest()
        return centre[(centre - centre.median(0).values).norm(dim=1).argmin()].tolist()

    def matches(self, candidates: Candidates) -> tuple[Tensor, Tensor]:
        """The candidates that are outlined things, one for each; and the position (from 0) of that thing."""
        label, iou = candidates.best_match(self.labels)
        order = iou.argsort(descending=True, stable=True)[: int((iou > MATCH).sum())]
        best = order[torch.from_numpy(np.sort(np.unique(label[order].numpy(), return_index=True)[1]))]
        return best, label[best] - 1

    def overlap(self, candidates: Candidates) -> Tensor:
        """(N,) each candidate's IoU with the outlined thing that it lies on; NaN where that is unknown."""
        label, iou = candidates.best_match(self.labels)
        return iou.masked_fill((label == 0) & self.is_partial, math.nan)

    def examples(self, zooms: list[float], covered: list[Grid]) -> list[Examples]:
        """At each zoom, a few windows round the outlines that it suits and that are not `covered` yet."""
        examples, centre = [], self.box.mean(2)
        suits = torch.stack([suitability(self.diameter * zoom) for zoom in zooms])
        for zoom, wanted in zip(zooms, suits > suits.amax(0) / 5, strict=True):
            for window in (grid.window for grid in covered if grid.zoom == zoom):
                wanted &= ~self._within(window)
            for _ in range(WINDOWS):
                if wanted.any():
                    first = int(wanted.nonzero()[int(wanted.sum()) // 2])
                    window = around(centre[first].tolist(), WINDOW_PIXELS / zoom**2, self.pyramid.whole)
                    wanted &= ~self._within(window)
                    wanted[first] = False
                    examples.append(self._on(self.pyramid.view(zoom, window)))
        return examples

    def over(self, found: Examples) -> Examples:
        """Pseudo-labels with the outlines in their place, which together weigh as much as all the rest."""
        own, count = self._on(found.view), len(self.names)
        area = found.labels.flatten().bincount(minlength=len(found.weight) + 1)
        clashes = found.labels[own.labels > 0].bincount(minlength=len(area)) > CLASH * area
        clashes[0] = False
        labels = torch.where(
            own.known, own.labels, (found.labels + count) * ~clashes[found.labels] * (found.labels > 0)
        )
        weight = found.weight * ~clashes[1:]
        weight = torch.cat(
            [own.weight, weight * (own.weight.sum() / weight.sum().clamp(min=1e-6)).clamp(max=1)]
        )
        return Examples(found.view, labels, own.known | (found.known & ~clashes[found.labels]), weight)

    def _within(self, window: Window) -> Tensor:
        low, high = torch.tensor([(span.start, span.stop) for span in window]).T
        return ((self.box[..., 0] >= low) & (self.box[..., 1] <= high)).all(1)

    def _on(self, view: View) -> Examples:
        if view.shape > shape_of(view.window):
            labels = resize_labels(torch.from_numpy(self.labels[view.window]), view.shape).long()
        else:
            labels = torch.from_numpy(sampled(self.labels, view.window, view.shape)).long()
        is_whole = self._within(widened(view.window, -1, view.window))
        known = view.valid & ((labels > 0) | (not self.is_partial))
        return Examples(view, labels, known, torch.where(is_whole, 1, 1e-3))
