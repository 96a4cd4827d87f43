"""A picture in its file's own values, and the one way to see it as colours in [0, 1]."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from texeltorch.errors import TexeltorchError
from texeltorch.images.intensities import find_range

Window = tuple[slice, slice]

# Pixels sampled for the intensity range: more are steadier and slower.
RANGE_SAMPLE = 1_000_000
# Pixels turned to float at a time while resampling: bounds the memory.
STRIP_PIXELS = 1_000_000
# The values that mean white in float, 8-bit, 12-bit and 16-bit pictures.
FULL_SCALES = (1.0, 255.0, 4095.0, 65535.0)


@dataclass(frozen=True, eq=False)
class Picture:
    """One upright picture."""

    pixels: np.ndarray  # (H, W, C) in the file's own type and values, without alpha
    valid: np.ndarray | None = None  # (H, W) bool: False where transparent, NaN or kept out; None = all
    name: str = "picture"  # as the tables' `file` column shows it
    pixel_size: float | None = None  # a pixel's width in `unit`
    unit: str = "px"
    dpi: float | None = None  # the file's stated density, used only on request
    path: Path | None = None  # of its file
    channel_names: tuple[str, ...] = ()  # (C,), if the file has any
    searched: tuple[int, ...] | None = None  # the channels that `rgb` shows; None = all
    is_turned: bool = False  # whether its file holds it otherwise than upright
    geo_tags: tuple[tuple[Any, ...], ...] = ()  # a GeoTIFF's georeferencing, as tifffile's `extratags`

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @cached_property
    def is_grey(self) -> bool:
        """Whether one channel is searched, or only copies of one."""
        return all(np.array_equal(channel, self._sample[:, 0]) for channel in self._sample.T[1:])

    @cached_property
    def intensity_range(self) -> tuple[float, float]:
        """The values stretched to 0 and 1: one pair for all channels, unmoved by a speck or a scale bar."""
        return find_range(*self._grid)

    def searching(self, channels: Sequence[int | str] | None) -> "Picture":
        """The picture, with only these channels showing in `rgb`. All stay in `pixels`, to be measured."""
        if channels is None:
            return self
        count = self.pixels.shape[2]
        names = self.channel_names or (("red", "green", "blue") if count == 3 else ())
        folded, numbers = [name.casefold() for name in names], []
        for channel in channels:
            if isinstance(channel, str) and folded.count(channel.casefold()) == 1:
                numbers.append(folded.index(channel.casefold()))
            elif isinstance(channel, int) and channel < count:
                numbers.append(channel)
            else:
                known = ", ".join(f"{i} {names[i] if names else ''}".strip() for i in range(count))
                raise TexeltorchError(
                    f"channels: {channel} is not one channel of {self.name}; it has {known}"
                )
        return replace(self, searched=tuple(dict.fromkeys(numbers)))

    def masked(
        self, roi: Sequence[int] | None = None, exclude: Sequence[Sequence[int]] | None = None
    ) -> "Picture":
        """The picture, valid only inside `roi` and outside the `exclude` boxes; each is [x0, y0, x1, y1]."""
        if roi is None and not exclude:
            return self
        valid = np.full(self.shape, roi is None)
        if roi is not None:
            valid[_box_window("roi", roi)] = True
            if not valid.any():
                height, width = self.shape
                raise TexeltorchError(f"roi={list(roi)} lies outside {self.name} ({width}x{height} pixels)")
        for box in exclude or ():
            valid[_box_window("exclude", box)] = False
        if self.valid is not None:
            valid &= self.valid
        return replace(self, valid=valid)

    def rgb(
        self,
        window: Window | None = None,
        size: tuple[int, int] | None = None,
        stretch: bool = True,
        fill: bool = True,
    ) -> np.ndarray:
        """The (rows, columns) `window` as (h, w, 3) float32 in [0, 1], antialiased to `size` = (h, w).

        With `stretch`, the `intensity_range` becomes 0 to 1, so that every bit depth gives the same
        array; without, it is what a viewer shows. With `fill`, invalid pixels take the median colour.
        """
        window = window or (slice(None), slice(None))
        pixels = self.pixels[window]
        valid = self.valid[window] if fill and self.valid is not None else None
        limits = self.intensity_range if stretch else self._full_range
        height, width = pixels.shape[:2]
        if size is None or tuple(size) == (height, width):
            planes = self._planes(pixels, valid, limits)
        else:
            step = max(1, STRIP_PIXELS // width)
            narrow = np.empty((self._sample.shape[1], height, size[1]), np.float32)
            for top in range(0, height, step):
                rows = slice(top, top + step)
                strip = self._planes(pixels[rows], None if valid is None else valid[rows], limits)
                narrow[:, rows] = _resized(strip, strip.shape[1], size[1])
            planes = _resized(narrow, *size)
        return _three_colours(planes)

    def shown(self, pixels: np.ndarray) -> np.ndarray:
        """The searched channels of some of its pixels."""
        return pixels if self.searched is None else pixels[..., list(self.searched)]

    @property
    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        """(h, w, C) searched pixels on a regular grid, and (h, w) the valid ones; black if none is valid."""
        count = math.prod(self.shape) if self.valid is None else np.count_nonzero(self.valid)
        step = max(1, math.ceil(math.sqrt(count / RANGE_SAMPLE)))
        pixels = self.pixels[::step, ::step]
        valid = np.ones(pixels.shape[:2], bool) if self.valid is None else self.valid[::step, ::step]
        if not valid.any():
            return self.shown(np.zeros_like(pixels[:1, :1])), np.ones((1, 1), bool)
        window = bounding_window(valid)
        return self.shown(pixels[window]), valid[window]

    @cached_property
    def _sample(self) -> np.ndarray:
        """(n, C) the grid's valid pixels."""
        pixels, valid = self._grid
        return pixels.reshape(-1, pixels.shape[2]) if self.valid is None else pixels[valid]

    @cached_property
    def _median(self) -> np.ndarray:
        return np.quantile(self._sample, 0.5, axis=0, method="lower")

    @property
    def _full_range(self) -> tuple[float, float]:
        """Black and white of the least usual bit depth that holds the picture, or else its own range."""
        if self.pixels.dtype == np.uint8:
            return 0.0, 255.0
        low, high = self.intensity_range
        whites = [white for white in FULL_SCALES if white >= high]
        return (0.0, whites[0]) if whites and low >= 0 else (low, high)

    def _planes(
        self, pixels: np.ndarray, valid: np.ndarray | None, limits: tuple[float, float]
    ) -> np.ndarray:
        """(C, h, w) float32 with `limits` mapped to 0 and 1."""
        low, high = limits
        planes = np.moveaxis(self.shown(pixels), 2, 0).astype(
            np.result_type(pixels.dtype, np.float32), order="C"
        )
        if valid is not None:
            np.copyto(planes, self._median[:, None, None], where=~valid)
        elif self.valid is not None:
            np.nan_to_num(planes, copy=False, nan=low).clip(low, high, out=planes)
        planes -= low
        planes /= high - low
        return planes.clip(0, 1, out=planes).astype(np.float32, copy=False)


def bounding_window(mask: np.ndarray) -> Window:
    """The least window that holds all of an (H, W) mask, which must not be empty."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _box_window(option: str, box: Sequence[int]) -> Window:
    if np.shape(box) != (4,) or box[0] >= box[2] or box[1] >= box[3]:
        form = "[x0,y0,x1,y1]" if option == "roi" else "[[x0,y0,x1,y1],...]"
        raise TexeltorchError(f"{option}: {box} is no box; write {option}={form} with x0 < x1 and y0 < y1")
    x0, y0, x1, y1 = (max(0, round(edge)) for edge in box)
    return slice(y0, y1), slice(x0, x1)


def _resized(planes: np.ndarray, height: int, width: int) -> np.ndarray:
    """Pillow's bilinear filter widens as it shrinks, so it antialiases."""
    size = (int(width), int(height))
    images = (Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in planes)
    return np.stack([np.asarray(image) for image in images])


def _three_colours(planes: np.ndarray) -> np.ndarray:
    """(C, h, w) to (h, w, 3): grey repeated, two channels as magenta and green, more as a wheel of hues."""
    count = len(planes)
    if count <= 3:
        return np.stack([planes[channel % count] for channel in range(3)], axis=-1)
    turns = np.arange(count)[:, None] / count - np.arange(3) / 3
    mix = np.cos(2 * np.pi * turns).clip(0)
    return np.tensordot(planes, (mix / mix.sum(0)).astype(np.float32), axes=(0, 0)).clip(0, 1)
