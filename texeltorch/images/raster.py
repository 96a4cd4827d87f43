"""What every decoder hands back, and the rules that they share."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from texeltorch.errors import TexeltorchError
from texeltorch.images.options import EACH_PLANE, PLANES_AS_CHANNELS, ReadSettings
from texeltorch.images.picture import Picture

# An unnamed last axis is channels if it is up to the first length, or up to the second and far the shortest.
FEW_CHANNELS, MANY_CHANNELS = 8, 64
# Pixels: past this length, a picture must be at least a thousandth as wide. Thinner ones hold no texels,
# and their margins take far more memory than they do.
LONGEST_THIN_SIDE = 65_536
# The size limit counts pixels of up to this many channels; more channels count as more pixels.
CHANNELS_PER_PIXEL = 4
EXIF_ORIENTATION = 274
# EXIF orientation -> (swap the axes first, step along rows, step along columns)
TURNS = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}

log = logging.getLogger("texeltorch")


@dataclass(frozen=True, eq=False)
class Raster:
    """One decoded plane, as it is stored."""

    pixels: np.ndarray  # (H, W, C)
    has_alpha: bool = False  # in the last channel
    orientation: int = 1  # the EXIF code
    calibration: tuple[float, str] | None = None  # a pixel's width and its unit
    dpi: float | None = None
    valid: np.ndarray | None = None  # (H, W) bool: False where the file says that there is no picture
    channel_names: tuple[str, ...] = ()
    geo_tags: tuple[tuple[Any, ...], ...] = ()

    def upright(self, stored: np.ndarray) -> np.ndarray:
        """`pixels` or `valid`, turned as a viewer shows them."""
        swap, rows, columns = TURNS.get(self.orientation, (0, 1, 1))
        return (stored.swapaxes(0, 1) if swap else stored)[::rows, ::columns]

    def picture(self, name: str, path: Path | None = None) -> Picture:
        """Upright, with transparent and non-finite pixels marked invalid."""
        pixels = self.upright(self.pixels)
        if pixels.dtype.kind not in "buif" or pixels.size == 0:
            raise TexeltorchError(f"{name}: {pixels.shape} values of type {pixels.dtype} are no picture")
        if pixels.dtype == bool:
            pixels = pixels.astype(np.uint8)
        masks = [] if self.valid is None else [self.upright(self.valid)]
        if self.has_alpha:
            pixels, alpha = pixels[..., :-1], pixels[..., -1]
            masks.append(alpha > np.nanmax(alpha) / 2)
        if pixels.dtype.kind == "f":
            masks.append(np.isfinite(pixels).all(axis=2))
        valid = None if all(mask.all() for mask in masks) else np.logical_and.reduce(masks)
        pixel_size, unit = self.calibration or (None, "px")
        pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
        names = self.channel_names if len(self.channel_names) == pixels.shape[2] else ()
        is_turned = self.orientation in TURNS
        geo_tags = () if is_turned else self.geo_tags  # they place the pixels as stored
        return Picture(
            pixels, valid, name, pixel_size, unit, self.dpi, path, names, None, is_turned, geo_tags
        )


def is_channels_last(shape: tuple[int, ...]) -> bool:
    """Whether three unnamed axes are (H, W, C) and not (C, H, W) or a stack."""
    most = np.clip(min(shape[:2]) // 4, FEW_CHANNELS, MANY_CHANNELS)
    return bool(shape[2] <= min(most, max(shape[0], 3)))


def check_size(name: str, height: int, width: int, channels: int, settings: ReadSettings) -> None:
    """Refuse a picture past the size limit; called on the header, before any decoding."""
    if max(height, width) > max(LONGEST_THIN_SIDE, 1000 * min(height, width)):
        raise TexeltorchError(
            f"{name}: {width}x{height} pixels is too thin; "
            f"past {LONGEST_THIN_SIDE:,} px, a picture must be at least a thousandth as wide as long"
        )
    megapixels = height * width * max(1, channels / CHANNELS_PER_PIXEL) / 1e6
    if megapixels > settings.max_megapixels:
        raise TexeltorchError(
            f"{name}: {width}x{height} pixels in {channels} channel(s) count as {megapixels:.4g} megapixels, "
            f"past the limit of {settings.max_megapixels:g}; raise max_megapixels= if memory allows"
        )


def chosen_planes(name: str, count: int, axis: str, settings: ReadSettings) -> list[int]:
    """Which of a file's `count` planes, stacked along `axis`, make the picture."""
    if count == 1 or settings.plane == PLANES_AS_CHANNELS:
        return list(range(count))
    if settings.plane == EACH_PLANE:
        raise TexeltorchError(f"plane=each makes {count} pictures of {name}: use extract_many, or a number")
    if not isinstance(settings.plane, int):
        raise TexeltorchError(
            f"{name} is a stack of {count} planes along {axis}: "
            f"pick one with plane=0 to plane={count - 1}, or take each with plane=each"
        )
    if settings.plane >= count:
        raise TexeltorchError(f"plane={settings.plane}: {name} has only planes 0 to {count - 1} along {axis}")
    return [settings.plane]
