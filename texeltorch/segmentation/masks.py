"""The pixels of many regions, which may overlap, as run lengths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.trees.ragged import ranges

SPAN = 1 << 32  # more than a view has pixels
GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Masks:
    """N regions. A pixel is its flat index in the view that its region was found in."""

    bounds: Tensor  # (R, 2) sorted: SPAN x the region's number + the start and the stop of a run
    count: int

    @staticmethod
    def of_runs(owner: Tensor, runs: Tensor, count: int) -> "Masks":
        """From runs (R, 2) in any order, and the region (R,) of each. Runs that meet are joined."""
        bounds = (owner[:, None] * SPAN + runs).flatten()
        values, times = torch.from_numpy(np.sort(bounds.numpy())).unique_consecutive(return_counts=True)
        return Masks(values[times == 1].view(-1, 2), count)

    @staticmethod
    def concatenate(batches: Sequence["Masks"]) -> "Masks":
        """All of them, numbered on."""
        before = [0, *accumulate(batch.count for batch in batches)]
        return Masks(
            torch.cat([one.bounds + SPAN * n for one, n in zip(batches, before, strict=False)]), before[-1]
        )

    def __getitem__(self, index: Tensor) -> "Masks":
        first, last = torch.searchsorted(self.bounds.flatten(), torch.stack([index, index + 1]) * SPAN) // 2
        owner, run = ranges(first, last)
        return Masks(self.bounds[run] % SPAN + owner[:, None] * SPAN, len(index))

    def sample(self, count: int) -> Tensor:
        """(N, count) pixels spread evenly over each region."""
        before = F.pad((self.bounds[:, 1] - self.bounds[:, 0]).cumsum(0), (1, 0))
        limits = before[torch.searchsorted(self.bounds.flatten(), torch.arange(self.count + 1) * SPAN) // 2]
        steps = torch.arange(count)  # offsets within the strata must not keep in step with the rows
        position = (
            limits[:-1, None] + ((steps + (steps * GOLDEN + 0.5) % 1) / count * limits.diff()[:, None]).long()
        )
        run = _rank(before, position) - 1
        return (self.bounds[:, 0] % SPAN - before[:-1]).take(run) + position

    def hold(self, region: Tensor, pixel: Tensor) -> Tensor:
        """Whether each region holds each pixel; the two broadcast."""
        return (_rank(self.bounds.flatten(), region * SPAN + pixel) & 1).bool()

    def paint(self, shape: tuple[int, int]) -> Tensor:
        """(H, W) labels 1..N of regions of one view; the earlier keeps a pixel that two share."""
        run, pixel = ranges(*(self.bounds % SPAN).unbind(1))
        labels, label = pixel.new_zeros(math.prod(shape)), (self.bounds[:, 0] // SPAN + 1).take(run)
        return labels.scatter_reduce_(0, pixel, label, "amin", include_self=False).view(shape)


def unravelled(pixel: Tensor, width: Tensor | int) -> tuple[Tensor, Tensor]:
    """The row and column of flat indices. Whole numbers are slow to divide."""
    row = ((pixel.double() + 0.5) / width).long()
    return row, pixel - row * width


def _rank(ordered: Tensor, values: Tensor) -> Tensor:
    """How many of the `ordered` are at most each value. NumPy's search gains from values that mostly rise."""
    return torch.from_numpy(ordered.numpy().searchsorted(values.numpy(), "right"))
