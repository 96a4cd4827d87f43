"""A picture in its file's own values, and the one way to see it as colours in [0, 1]."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image

from texeltorch.errors import TexeltorchError

Window = tuple[slice, slice]

# Share of pixels clipped at each end by the stretch: more ignores more hot pixels, but clips sparser texels.
CLIPPED_SHARE = 2e-4
# Pixels sampled for the levels: more are steadier and slower.
LEVEL_SAMPLE = 1_000_000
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

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @cached_property
    def is_grey(self) -> bool:
        """Whether there is one channel, or only copies of one."""
        return all(np.array_equal(channel, self._sample[:, 0]) for channel in self._sample.T[1:])

    @cached_property
    def levels(self) -> tuple[float, float]:
        """The values stretched to 0 and 1: one pair for all channels, unmoved by a few hot pixels."""
        sample = self._sample
        rank = int(CLIPPED_SHARE * len(sample))
        low = float(np.partition(np.minimum.reduce(list(sample.T)), rank)[rank])
        high = float(np.partition(np.maximum.reduce(list(sample.T)), -1 - rank)[-1 - rank])
        if low == high:
            low, high = float(sample.min()), float(sample.max())
        return (low, high) if low < high else (low, low + max(1.0, abs(low)))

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
        self, window: Window | None = None, size: tuple[int, int] | None = None, stretch: bool = True
    ) -> np.ndarray:
        """The (rows, columns) `window` as (h, w, 3) float32 in [0, 1], antialiased to `size` = (h, w).

        With `stretch`, the whole picture's `levels` become 0 and 1, so that every bit depth gives the same
        array; without, it is what a viewer shows. Invalid pixels take the median colour.
        """
        window = window or (slice(None), slice(None))
        pixels = self.pixels[window]
        valid = None if self.valid is None else self.valid[window]
        levels = self.levels if stretch else self._full_range
        height, width = pixels.shape[:2]
        if size is None or tuple(size) == (height, width):
            planes = self._planes(pixels, valid, levels)
        else:
            step = max(1, STRIP_PIXELS // width)
            narrow = np.empty((pixels.shape[2], height, size[1]), np.float32)
            for top in range(0, height, step):
                rows = slice(top, top + step)
                strip = self._planes(pixels[rows], None if valid is None else valid[rows], levels)
                narrow[:, rows] = _resized(strip, strip.shape[1], size[1])
            planes = _resized(narrow, *size)
        return _three_colours(planes)

    @cached_property
    def _sample(self) -> np.ndarray:
        """(n, C) valid pixels on a regular grid; one black pixel if there are none."""
        count = math.prod(self.shape) if self.valid is None else np.count_nonzero(self.valid)
        step = max(1, math.ceil(math.sqrt(count / LEVEL_SAMPLE)))
        grid = self.pixels[::step, ::step]
        sample = grid.reshape(-1, grid.shape[2]) if self.valid is None else grid[self.valid[::step, ::step]]
        return sample if len(sample) else np.zeros((1, grid.shape[2]), grid.dtype)

    @cached_property
    def _median(self) -> np.ndarray:
        return np.quantile(self._sample, 0.5, axis=0, method="lower")

    @property
    def _full_range(self) -> tuple[float, float]:
        """Black and white of the least usual bit depth that holds the picture, or else its levels."""
        if self.pixels.dtype == np.uint8:
            return 0.0, 255.0
        low, high = self.levels
        whites = [white for white in FULL_SCALES if white >= high]
        return (0.0, whites[0]) if whites and low >= 0 else (low, high)

    def _planes(
        self, pixels: np.ndarray, valid: np.ndarray | None, levels: tuple[float, float]
    ) -> np.ndarray:
        """(C, h, w) float32 with `levels` mapped to 0 and 1."""
        low, high = levels
        planes = np.moveaxis(pixels, 2, 0).astype(np.result_type(pixels.dtype, np.float32), order="C")
        if valid is not None:
            np.copyto(planes, self._median[:, None, None], where=~valid)
        planes -= low
        planes /= high - low
        return planes.clip(0, 1, out=planes).astype(np.float32, copy=False)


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
