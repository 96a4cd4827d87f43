"""The one door into learning: outlines on a view. Discovery and hints both make them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.views.pyramid import View


@dataclass(frozen=True)
class Examples:
    """Pseudo-labels on one window of a picture, at one zoom."""

    view: View
    labels: Tensor  # (h, w) int64: 0, or 1..N, the surest first
    known: Tensor  # (h, w) bool: where 0 means background, and not that nobody knows
    weight: Tensor  # (N,) from 0 to 1: how sure it is that each is a whole texel, well outlined

    @property
    def widths(self) -> Tensor:
        """(N,) equivalent diameters in the view's pixels; 0 for a texel that lies outside it."""
        return 2 * (self.labels.flatten().bincount(minlength=len(self.weight) + 1)[1:] / torch.pi).sqrt()
