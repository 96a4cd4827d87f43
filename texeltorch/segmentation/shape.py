"""Shape descriptions shared by both papers: axes from moments, and the pie-slice histogram."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

SLICES = 40  # Z in ICCV 2007 section 2, L in ICPR 2006 section 2


class Axes(NamedTuple):
    """The ellipse that has a region's second moments."""

    major: Tensor  # (...) standard deviation along the long axis
    minor: Tensor  # (...)
    angle: Tensor  # (...) radians from the column axis towards the row axis, modulo pi


def axes(row_variance: Tensor, column_variance: Tensor, covariance: Tensor) -> Axes:
    """Principal axes from the central moments of pixel centres; a pixel's own extent is added."""
    mean = (row_variance + column_variance) / 2 + 1 / 12
    half_difference = (column_variance - row_variance) / 2
    spread = torch.hypot(half_difference, covariance)
    return Axes(
        (mean + spread).clamp(min=1 / 12).sqrt(),
        (mean - spread).clamp(min=1 / 12).sqrt(),
        torch.atan2(covariance, half_difference) / 2,
    )


def slice_of(rows: Tensor, columns: Tensor) -> Tensor:
    """The pie slice in which each offset from a centroid lies."""
    return (torch.atan2(rows, columns) * (SLICES / math.tau)).round().long() % SLICES


def slice_histogram(rows: Tensor, columns: Tensor, weights: Tensor | None = None) -> Tensor:
    """The share of a region in each pie slice, (N, SLICES), from (N, P) offsets to its centroid."""
    weights = torch.ones_like(rows) if weights is None else weights
    counts = rows.new_zeros(len(rows), SLICES).scatter_add_(1, slice_of(rows, columns), weights)
    return counts / counts.sum(1, keepdim=True).clamp(min=1e-12)


def slice_harmonics(histogram: Tensor, orders: range) -> Tensor:
    """Fourier magnitudes of a slice histogram, which turning and mirroring leave alone."""
    slices = torch.arange(SLICES, device=histogram.device)
    phase = slices[:, None] * histogram.new_tensor(list(orders)) * (math.tau / SLICES)
    return torch.hypot(histogram @ phase.cos(), histogram @ phase.sin())
