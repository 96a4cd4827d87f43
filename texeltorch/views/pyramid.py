"""A picture at every magnification."""

import math
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.images.picture import Picture, Window
from texeltorch.views.exposure import Exposure
from texeltorch.views.filters import blur, resize
from texeltorch.views.windows import extent, shape_of

OVERVIEW_PIXELS = 1_000_000  # of the copy from which coarse views are made, and which is quicker to read
SMALLEST_SIDE = 8  # px; a thinner view is stretched to this


@dataclass(frozen=True)
class View:
    """A window of a picture at some magnification, on the CPU."""

    rgb: Tensor  # (3, h, w)
    valid: Tensor  # (h, w) bool
    exposure: Exposure  # of the whole picture
    window: Window

    @property
    def shape(self) -> tuple[int, int]:
        return self.valid.shape[0], self.valid.shape[1]


class Pyramid:
    """Makes views of the valid part of one picture."""

    def __init__(self, picture: Picture) -> None:
        self.picture, self.whole = picture, extent(picture)
        self.shape = shape_of(self.whole)
        size = scaled_shape(self.whole, min(1, math.sqrt(OVERVIEW_PIXELS / math.prod(self.shape))))
        self._overview, self._valid = self._read(self.whole, size), self.validity(self.whole, size)
        seen = (self._valid if self._valid.any() else ~self._valid).flatten().nonzero()[:, 0]
        self.exposure = Exposure.of(self._overview.flatten(1)[:, seen[:: len(seen) // 40_000 * 2 + 1]])

    def view(self, zoom: float, window: Window | None = None) -> View:
        """The window, or the whole, with `zoom` of its own pixels to each of the picture's."""
        window = window or self.whole
        size = scaled_shape(window, zoom)
        is_coarse = window == self.whole and (size <= self._valid.shape or self._valid.shape == self.shape)
        rgb = resize(self._overview, size) if is_coarse else self._read(window, size)
        return View(rgb, self.validity(window, size), self.exposure, window)

    def evenly_exposed(self) -> "Pyramid":
        """The same picture, of whose views no part is given more contrast than another."""
        other = copy(self)
        other.exposure = replace(self.exposure, share=1.0)
        return other

    def busiest(self) -> tuple[float, float]:
        """The (row, column) round which there is most detail."""
        detail = (self._overview - blur(self._overview, 2)).abs().sum(0) * self._valid
        coarse = blur(F.pad(F.adaptive_avg_pool2d(detail[None], 32), (1, 1, 1, 1)), 4)[0, 1:-1, 1:-1]
        row, column = (
            span.start + (at + 0.5) * length / 32
            for span, at, length in zip(self.whole, divmod(int(coarse.argmax()), 32), self.shape, strict=True)
        )
        return row, column

    def _read(self, window: Window, size: tuple[int, int]) -> Tensor:
        return torch.from_numpy(self.picture.rgb(window, size)).permute(2, 0, 1).contiguous()

    def validity(self, window: Window, size: tuple[int, int]) -> Tensor:
        if self.picture.valid is None:
            return torch.ones(size, dtype=torch.bool)
        return torch.from_numpy(sampled(self.picture.valid, window, size))


def scaled_shape(window: Window, zoom: float) -> tuple[int, int]:
    """The size of a window at `zoom`."""
    rows, columns = (max(SMALLEST_SIDE, round(length * zoom)) for length in shape_of(window))
    return rows, columns


def sampled(plane: np.ndarray, window: Window, size: tuple[int, int]) -> np.ndarray:
    """A window of a mask or a label image at another size, by the nearest pixel."""
    rows, columns = (
        span.start + ((np.arange(count) + 0.5) * (span.stop - span.start) / count).astype(int)
        for span, count in zip(window, size, strict=True)
    )
    return plane[:, window[1]][rows].take(columns - window[1].start, 1)
