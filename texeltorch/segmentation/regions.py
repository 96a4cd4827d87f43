"""The regions of a picture's segmentation trees, as parallel tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import higra as hg
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from texeltorch.segmentation.masks import Masks
from texeltorch.segmentation.mosaic import DIRECTIONS, NORMALS, Mosaic
from texeltorch.segmentation.shape import Axes, axes
from texeltorch.trees.ragged import ranges

SMALLEST_REGION = 8  # px; smaller regions have no shape to speak of


@dataclass(frozen=True)
class Regions:
    """The N regions of T trees over one mosaic, in preorder: a region's descendants follow it."""

    shape: tuple[int, int]  # (H, W)
    cell: Tensor  # (H, W) the mosaic
    cell_runs: Tensor  # (R, 2) as in `Mosaic`
    first_run: Tensor  # (S + 1,)
    leaves: Tensor  # (T * S,) each tree's cells, ordered so that every region is one run
    run: Tensor  # (N, 2) a region's start and stop in `leaves`
    parent: Tensor  # (N,) a tree's root is its own parent
    descendants: Tensor  # (N,) how many
    area: Tensor  # (N,)
    centroid: Tensor  # (N, 2) row, column
    axes: Axes  # of (N,)
    solidity: Tensor  # (N,) area / area of the convex hull
    box: Tensor  # (N, 4) top, left, bottom, right; a pixel spans whole numbers
    perimeter: Tensor  # (N,) in sides of pixels
    cut: Tensor  # (N,) share of the outline that is the picture's border
    fill: Tensor  # (N, F) means of the mosaic's fill planes
    outline: Tensor  # (N, G) means of its seam planes along the outline
    join: Tensor  # (N, G) their means along the seam at which the region's children meet

    @property
    def convexity(self) -> Tensor:
        """(N,) solidity on a log scale, where the last few percent count most; 3 at most."""
        return -(1.05 - self.solidity).log()

    @property
    def ellipticity(self) -> Tensor:
        """(N,) the same for area over that of the ellipse of inertia, which only an ellipse fills."""
        return -(1.02 - (self.area / (4 * math.pi * self.axes.major * self.axes.minor)).clamp(max=1)).log()

    def masks(self, index: Tensor) -> Masks:
        """The pixels of the given regions."""
        owner, place = ranges(*self.run[index].unbind(1))
        cells = self.leaves[place]
        member, run = ranges(self.first_run[cells], self.first_run[cells + 1])
        return Masks.of_runs(owner[member], self.cell_runs[run], len(index))

    def pool(self, index: Tensor, planes: Tensor, stride: int) -> Tensor:
        """(N, C) sums over the given regions of planes (C, h, w) that are `stride` times as coarse."""
        cells = self.cell[stride // 2 :: stride, stride // 2 :: stride]
        values = planes.permute(1, 2, 0)[: cells.shape[0], : cells.shape[1]].flatten(0, 1).float()
        sums = values.new_zeros(len(self.first_run) - 1, len(planes)).index_add_(0, cells.flatten(), values)
        owner, place = ranges(*self.run[index].unbind(1))
        return sums.new_zeros(len(index), len(planes)).index_add_(0, owner, sums[self.leaves[place]])


def describe_regions(mosaic: Mosaic, trees: Sequence[hg.Tree]) -> Regions:
    """Accumulate the mosaic's sums up each tree; no region's mask is ever made."""
    cells = len(mosaic.area)
    columns = [_accumulate(mosaic, tree) for tree in trees]
    offsets = np.cumsum([0] + [len(column[1]) for column in columns])
    for number, (_, start, parent, *_) in enumerate(columns):
        start += number * cells
        parent += offsets[number]
    leaves, start, parent, descendants, total, join, reach = map(np.concatenate, zip(*columns, strict=True))

    def tensor(array: NDArray) -> Tensor:
        return torch.from_numpy(array.astype(np.float32) if array.dtype.kind == "f" else array)

    area, frame = total[:, 1], total[:, 2]
    moments, fill, seams = np.split(total[:, 3:], [5, 5 + mosaic.fill.shape[1]], 1)
    row, column, row2, column2, both = (moments / area[:, None]).T
    centroid = tensor(np.stack([row, column], 1))
    support = tensor(reach) - centroid @ tensor(NORMALS).T
    return Regions(
        shape=(mosaic.cell.shape[0], mosaic.cell.shape[1]),
        cell=tensor(mosaic.cell),
        cell_runs=tensor(mosaic.runs),
        first_run=tensor(mosaic.first_run),
        leaves=tensor(leaves),
        run=tensor(np.stack([start, start + total[:, 0].astype(np.int64)], 1)),
        parent=tensor(parent),
        descendants=tensor(descendants),
        area=tensor(area),
        centroid=centroid,
        axes=axes(tensor(row2 - row**2), tensor(column2 - column**2), tensor(both - row * column)),
        solidity=(tensor(area) / _hull_area(support)).clamp(max=1),
        box=tensor(reach[:, np.array([3, 2, 1, 0]) * DIRECTIONS // 4] * [-1, -1, 1, 1] + 0.5),
        perimeter=tensor(seams[:, 0] + frame),
        cut=tensor(frame / (seams[:, 0] + frame)),
        fill=tensor(fill / area[:, None]),
        outline=tensor(seams[:, 1:] / seams[:, :1].clip(1)),
        join=tensor(join[:, 1:] / join[:, :1].clip(1)),
    )


def _accumulate(mosaic: Mosaic, tree: hg.Tree) -> tuple[NDArray, ...]:
    """A tree's leaf order, and its regions' start, parent, descendants, sums, join, reach."""
    cells, parents = len(mosaic.area), tree.parents()
    length = mosaic.length[:, None]
    along_seams = np.hstack([length, mosaic.seam * length])
    around = sum(_add_rows(side, along_seams, cells) for side in mosaic.ends)
    geometry = [np.ones(cells), mosaic.area, mosaic.frame, mosaic.moments]
    sums = np.column_stack([*geometry, mosaic.fill, around])
    own = np.zeros((len(parents), sums.shape[1]))
    own[:cells] = sums
    joins = tree.lowest_common_ancestor(*mosaic.ends)  # where each seam leaves the outline for the inside
    join = _add_rows(joins, along_seams, len(parents))
    own[:, -join.shape[1] :] -= 2 * join
    total = hg.accumulate_and_add_sequential(tree, own, sums, hg.Accumulators.sum)
    reach = hg.accumulate_sequential(tree, mosaic.reach, hg.Accumulators.max)

    size = total[:, 0].astype(np.int64)
    by_parent = np.argsort(parents[:-1], kind="stable")
    before = np.cumsum(size[by_parent]) - size[by_parent]
    first_child = np.diff(parents[by_parent], prepend=-1) > 0
    offset = np.zeros_like(size)
    offset[by_parent] = before - np.maximum.accumulate(before * first_child)
    start = hg.propagate_sequential_and_accumulate(tree, offset, hg.Accumulators.sum)
    leaves = np.empty(cells, np.int64)
    leaves[start[:cells]] = np.arange(cells)

    kept = np.flatnonzero((total[:, 1] >= SMALLEST_REGION) | (size == cells))
    kept = kept[np.argsort(start[kept] * (cells + 1) - size[kept])]
    position = np.zeros_like(size)
    position[kept] = np.arange(len(kept))
    descendants = np.searchsorted(start[kept], start[kept] + size[kept]) - np.arange(len(kept)) - 1
    tables = (table.take(kept, 0) for table in (total, join, reach))
    return leaves, start[kept], position[parents[kept]], descendants, *tables


def _add_rows(index: NDArray, rows: NDArray, count: int) -> NDArray:
    return np.stack([np.bincount(index, column, count) for column in rows.T], 1)


def _hull_area(support: Tensor) -> Tensor:
    """Area of the polygon whose sides lie at `support` along evenly spaced normals."""
    step = math.tau / DIRECTIONS
    same = torch.eye(DIRECTIONS)
    side = support @ ((same.roll(1, 1) + same.roll(-1, 1) - 2 * math.cos(step) * same) / math.sin(step))
    return side.mul_(support).sum(1).clamp(min=2) / 2
