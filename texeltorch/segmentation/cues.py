"""Pixel-level evidence: colour, edges, and the shadows between texels."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.views.colour import lab_of
from texeltorch.views.filters import blur
from texeltorch.views.pyramid import View

SMOOTHING = 0.8  # px; more ignores noise and fine grain, less keeps thin gaps between texels


@dataclass(frozen=True)
class Cues:
    """Edges and valleys are in units of the picture's spread of colours, so that contrast does not matter."""

    lab: Tensor  # (3, H, W) Lab / 100
    edge: Tensor  # (H, W) length of the colour gradient
    valley: Tensor  # (H, W) how much darker a pixel is than its surroundings


def measure_cues(view: View) -> Cues:
    """The cues of a view."""
    lab, unit = lab_of(view.rgb), float(view.exposure.spread)
    smooth = blur(lab, SMOOTHING)
    down, across = torch.gradient(smooth, dim=(1, 2))
    edge = (down.square() + across.square()).sum(0).sqrt()
    valley = (blur(lab[:1], 3 * SMOOTHING)[0] - smooth[0]).clamp(min=0)
    return Cues(lab, edge / unit, valley / unit)


def basins(relief: Tensor) -> Tensor:
    """(H, W) watershed by steepest descent: each pixel gets the flat index of the minimum it drains to."""
    _, downhill = F.max_pool2d(-relief[None], 3, 1, 1, return_indices=True)
    target = downhill.flatten()
    for _ in range(7):  # pointer doubling: follows a slope for 128 px
        target = target.index_select(0, target)
    return target.view(relief.shape)
