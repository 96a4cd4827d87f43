"""The regions that could be texels, from every zoom and tile of a picture, and how they overlap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from texeltorch.images.picture import Window
from texeltorch.segmentation.masks import Masks, unravelled
from texeltorch.segmentation.patterns import patterns_of
from texeltorch.segmentation.segmenters import Features, Segmentation
from texeltorch.views.enlarging import resize_labels
from texeltorch.views.pyramid import View
from texeltorch.views.windows import shape_of

PROBES = 24  # pixels of a region by which its overlaps are measured; more are truer and slower
PAIRS_AT_ONCE = 1 << 16  # bounds the memory
ROWS = ("box", "area", "evidence", "embedding")  # the plain tensors of `Candidates`


class Grid(NamedTuple):
    """Where a view lay in its picture."""

    window: Window
    shape: tuple[int, int]
    zoom: float


class Overlaps(NamedTuple):
    """M ordered pairs of candidates that share pixels; each pair comes in both orders."""

    one: Tensor  # (M,)
    other: Tensor  # (M,)
    share: Tensor  # (M,) of the one that lies in the other
    other_share: Tensor  # (M,) of the other that lies in the one

    @property
    def iou(self) -> Tensor:
        return 1 / (1 / self.share + 1 / self.other_share - 1)


@dataclass(frozen=True)
class Candidates:
    """N regions. Lengths are in the picture's pixels."""

    grids: list[Grid]
    grid: Tensor  # (N,) the view that each was found in
    masks: Masks
    box: Tensor  # (N, 4) top, left, bottom, right
    area: Tensor  # (N,)
    evidence: Tensor  # (N,) log-odds of being a thing, by its own features alone
    features: Features  # each (N,)
    embedding: Tensor  # (N, C) of unit length; C is 0 without a network

    def __len__(self) -> int:
        return len(self.area)

    def __getitem__(self, index: Tensor) -> "Candidates":
        rows = {name: getattr(self, name)[index] for name in ("grid", "masks", *ROWS)}
        return replace(self, features={name: row[index] for name, row in self.features.items()}, **rows)

    @staticmethod
    def of(view: View, zoom: float, found: Segmentation, chosen: Tensor, evidence: Tensor) -> "Candidates":
        """The nodes at the positions `chosen` of one view's segmentation."""
        regions, nodes = found.regions, found.nodes[chosen]
        step = torch.tensor(shape_of(view.window)) / torch.tensor(view.shape)
        corner = torch.tensor([span.start for span in view.window])
        pooled = (
            step.new_zeros(len(nodes), 0)
            if found.embedding is None
            else regions.pool(nodes, found.embedding, 4)
        )
        return Candidates(
            grids=[Grid(view.window, view.shape, zoom)],
            grid=torch.zeros_like(nodes),
            masks=(masks := regions.masks(nodes)),
            box=regions.box[nodes] * step.repeat(2) + corner.repeat(2),
            area=regions.area[nodes] * step.prod(),
            evidence=evidence[chosen],
            features={name: values[chosen] for name, values in found.features.items()}
            | patterns_of(view.rgb, regions, nodes, masks),
            embedding=F.normalize(pooled, dim=1),
        )

    @staticmethod
    def concatenate(batches: Sequence["Candidates"]) -> "Candidates":
        """Those of several views of one picture."""
        before = np.cumsum([0, *(len(one.grids) for one in batches)])
        return Candidates(
            grids=[grid for one in batches for grid in one.grids],
            grid=torch.cat([one.grid + int(count) for one, count in zip(batches, before, strict=False)]),
            masks=Masks.concatenate([one.masks for one in batches]),
            features={
                name: torch.cat([one.features[name] for one in batches]) for name in batches[0].features
            },
            **{name: torch.cat([getattr(one, name) for one in batches]) for name in ROWS},
        )

    @cached_property
    def diameter(self) -> Tensor:
        """(N,) that of the disc of equal area."""
        return 2 * (self.area / math.pi).sqrt()

    @cached_property
    def centre(self) -> Tensor:
        """(N, 2) of the box."""
        return (self.box[:, :2] + self.box[:, 2:]) / 2

    @cached_property
    def zoom(self) -> Tensor:
        """(N,) at which each was found."""
        return torch.tensor([grid.zoom for grid in self.grids])[self.grid]

    @cached_property
    def finest_zoom(self) -> Tensor:
        """(N,) at which the place of each was read."""
        finest, centre = self.zoom, self.centre
        for zoom in {grid.zoom for grid in self.grids}:
            spans = torch.tensor(
                [
                    [(span.start, span.stop) for span in grid.window]
                    for grid in self.grids
                    if grid.zoom == zoom
                ]
            )
            within = ((centre > spans[..., 0].amin(0)) & (centre < spans[..., 1].amax(0))).all(1)
            finest = finest.maximum(zoom * within)
        return finest

    def _frames(self, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each (n, 2, 1): where the view of each of these starts, its size, and the size of its pixels."""
        corner, size, span = torch.tensor(
            [([side.start for side in window], shape, shape_of(window)) for window, shape, _ in self.grids]
        )[self.grid[index], :, :, None].unbind(1)
        return corner, size, span / size

    def probes(self, count: int, index: Tensor | None = None) -> Tensor:
        """(n, 2, count) points spread evenly over each of these candidates, or of all."""
        pixels = (self.masks if index is None else self.masks[index]).sample(count)
        corner, size, step = self._frames(torch.arange(len(self)) if index is None else index)
        return (torch.stack(unravelled(pixels, size[:, 1]), 1) + 0.5) * step + corner

    def hold(self, index: Tensor, points: Tensor) -> Tensor:
        """(n, P) whether each of these candidates holds each of its points (n, 2, P)."""
        corner, size, step = self._frames(index)
        row, column = ((points - corner) / step).floor_().unbind(1)
        in_view = (row >= 0) & (column >= 0) & (column < size[:, 1])  # no run lies below the last row
        return self.masks.hold(index[:, None], row.long() * size[:, 1] + column.long()) & in_view

    def best_match(self, labels: np.ndarray) -> tuple[Tensor, Tensor]:
        """For each, the label of the picture's label image that it overlaps most, and their IoU."""
        truth = torch.from_numpy(labels)
        seen = truth[*self.probes(4 * PROBES).long().unbind(1)].long()
        label = seen.mode(1).values
        area = truth.flatten().bincount()[label]
        shared = torch.minimum((seen == label[:, None]).float().mean(1) * self.area, area)
        return label, (label > 0) * shared / (self.area + area - shared)

    @cached_property
    def overlaps(self) -> Overlaps:
        """The pairs in which the smaller has its centre in the larger's box, and some of its probes in it."""
        centre, half = self.centre, (self.box[:, 2:] - self.box[:, :2]) / 2
        near = KDTree(centre.numpy()).query_ball_point(
            centre.numpy(), half.amax(1).numpy(), p=np.inf, return_sorted=False
        )
        larger = torch.repeat_interleave(torch.tensor([len(one) for one in near], dtype=torch.long))
        smaller = torch.from_numpy(np.fromiter(chain.from_iterable(near), np.int64))
        rank = self.area.argsort(stable=True).argsort()
        kept = (rank[smaller] < rank[larger]) & (
            (centre[smaller] - centre[larger]).abs() <= half[larger]
        ).all(1)
        smaller, larger = smaller[kept], larger[kept]

        probes, chunks = self.probes(PROBES), (one.split(PAIRS_AT_ONCE) for one in (smaller, larger))
        share = torch.cat(
            [
                self.hold(outer, probes.index_select(0, inner)).float().mean(1)
                for inner, outer in zip(*chunks, strict=True)
            ]
        )
        smaller, larger, share = smaller[share > 0], larger[share > 0], share[share > 0]
        back = share * self.area[smaller] / self.area[larger]
        return Overlaps(
            *(
                torch.cat(pair)
                for pair in ((smaller, larger), (larger, smaller), (share, back), (back, share))
            )
        )

    def paint(self, index: Tensor, window: Window, shape: tuple[int, int], smooth: bool = True) -> Tensor:
        """int32 labels 1, 2, ... of the given candidates in a window, resampled to `shape`, with `smooth`
        outlines or more quickly. The earlier keeps a pixel that two share."""
        labels, grids = torch.zeros(shape, dtype=torch.int32), self.grid[index]
        for number in grids.unique().tolist():
            grid, own = self.grids[number], (grids == number).nonzero()[:, 0]
            target, source = [], []
            for span, limit, length, side in zip(grid.window, window, shape, grid.shape, strict=True):
                scale, step = length / (limit.stop - limit.start), (span.stop - span.start) / side
                # Whole pixels of the view, so that only the part that the window shows is resampled.
                first = max(0, math.floor((limit.start - span.start) / step))
                last = min(side, math.ceil((limit.stop - span.start) / step))
                source.append(slice(first, last))
                target.append(
                    [round((span.start + end * step - limit.start) * scale) for end in (first, last)]
                )
            (top, bottom), (left, right) = target
            if min(bottom, shape[0]) <= max(top, 0) or min(right, shape[1]) <= max(left, 0):
                continue
            drawn = F.pad(own + 1, (1, 0)).int()[self.masks[index[own]].paint(grid.shape)[tuple(source)]]
            there = labels[max(top, 0) : bottom, max(left, 0) : right]
            size = bottom - top, right - left
            new = (
                resize_labels(drawn, size)
                if smooth
                else F.interpolate(drawn[None, None].float(), size, mode="nearest-exact")[0, 0].int()
            )
            new = new[max(-top, 0) :, max(-left, 0) :][: there.shape[0], : there.shape[1]]
            torch.where((there == 0) | ((new > 0) & (new < there)), new, there, out=there)
        return labels
