"""Bounded views of pictures: windows, magnifications and montages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.images.picture import Picture, Window
from texeltorch.segmentation.cues import blur, is_featureless

BLANK_PIXELS = 130_000  # that tell whether a picture is blank
SMALLEST_SIDE = 16  # px; a thinner view is stretched to this


@dataclass(frozen=True)
class View:
    """A window of a picture at some magnification."""

    rgb: Tensor  # (3, h, w)
    valid: Tensor  # (h, w) bool
    grey: bool = False  # whether the picture has no colour to go by

    @property
    def shape(self) -> tuple[int, int]:
        return self.valid.shape[0], self.valid.shape[1]


def scaled_shape(window: Window, zoom: float) -> tuple[int, int]:
    """The size of a window at `zoom`."""
    rows, columns = (max(SMALLEST_SIDE, round((span.stop - span.start) * zoom)) for span in window)
    return rows, columns


def view_of(picture: Picture, window: Window, size: tuple[int, int], device: torch.device) -> View:
    """A window of the picture, resampled to `size`."""
    rgb = torch.from_numpy(picture.rgb(window, size)).to(device).permute(2, 0, 1).contiguous()
    if picture.valid is None:
        return View(rgb, torch.ones_like(rgb[0], dtype=torch.bool), picture.is_grey)
    rows, columns = (
        span.start + ((np.arange(count) + 0.5) * (span.stop - span.start) / count).astype(int)
        for span, count in zip(window, size, strict=True)
    )
    return View(rgb, torch.from_numpy(picture.valid[rows[:, None], columns]).to(device), picture.is_grey)


def montage(
    pictures: Sequence[Picture], windows: Sequence[Window], zoom: float, device: torch.device
) -> View:
    """The windows side by side. No texel is taken across a join, which counts as invalid."""
    views = [view_of(p, w, scaled_shape(w, zoom), device) for p, w in zip(pictures, windows, strict=True)]
    height = max(len(view.valid) for view in views)
    margins = [(4 * (number > 0), 0, 0, height - len(view.valid)) for number, view in enumerate(views)]
    return View(
        torch.cat([F.pad(v.rgb, m, mode="replicate") for v, m in zip(views, margins, strict=True)], 2),
        torch.cat([F.pad(v.valid, m) for v, m in zip(views, margins, strict=True)], 1),
    )


def whole_of(picture: Picture) -> Window:
    """The window that is all of the picture."""
    return slice(0, picture.shape[0]), slice(0, picture.shape[1])


def extent(picture: Picture) -> Window:
    """The smallest window round the valid pixels; the whole picture if there are none."""
    if picture.valid is None or not picture.valid.any():
        return whole_of(picture)
    rows, columns = (np.flatnonzero(picture.valid.any(axis)) for axis in (1, 0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def area_of(window: Window) -> int:
    """The pixels in a window."""
    return math.prod(span.stop - span.start for span in window)


def window_of(picture: Picture, pixels: float, around: tuple[float, float] | None = None) -> Window:
    """A window of about `pixels`, centred on the point `around`, or else where there is most to see."""
    whole = extent(picture)
    if area_of(whole) <= 1.02 * pixels:
        return whole
    height, width = (span.stop - span.start for span in whole)
    rows = min(height, max(math.sqrt(pixels), pixels / width))
    size = round(rows), min(width, round(pixels / rows))
    if around is None:
        zoom = min(1.0, math.sqrt(250_000 / area_of(whole)))
        thumbnail = view_of(picture, whole, scaled_shape(whole, zoom), torch.device("cpu"))
        detail = (thumbnail.rgb - blur(thumbnail.rgb, 2)).abs().sum(0) * thumbnail.valid
        coarse = F.adaptive_avg_pool2d(detail[None], 64)
        box = [max(1, round(64 * part / full)) for part, full in zip(size, (height, width), strict=True)]
        totals = F.avg_pool2d(coarse, box, 1)[0]
        row, column = divmod(int(totals.argmax()), totals.shape[1])
        around = (
            whole[0].start + row * height / 64 + size[0] / 2,
            whole[1].start + column * width / 64 + size[1] / 2,
        )
    top, left = (
        min(max(round(centre - length / 2), span.start), span.stop - length)
        for centre, length, span in zip(around, size, whole, strict=True)
    )
    return slice(top, top + size[0]), slice(left, left + size[1])


def is_blank(picture: Picture, zoom: float) -> bool:
    """Whether the busiest part of a picture is flat or mere noise at `zoom`."""
    zoom = min(zoom, 1.0)  # enlarged noise would pass for structure
    window = window_of(picture, BLANK_PIXELS / zoom**2)
    view = view_of(picture, window, scaled_shape(window, zoom), torch.device("cpu"))
    return is_featureless(view.rgb, view.valid)
