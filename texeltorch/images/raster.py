"""What every decoder hands back, and the rules that they share."""

import logging
from dataclasses import dataclass

import numpy as np

from texeltorch.errors import TexeltorchError
from texeltorch.images.options import PLANES_AS_CHANNELS, ReadSettings
from texeltorch.images.picture import Picture

# An unnamed axis up to this long is taken for channels; a longer one for a stack.
MOST_UNNAMED_CHANNELS = 5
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

    def upright(self) -> np.ndarray:
        """The pixels turned as a viewer shows them."""
        swap, rows, columns = TURNS.get(self.orientation, (0, 1, 1))
        return (self.pixels.swapaxes(0, 1) if swap else self.pixels)[::rows, ::columns]

    def picture(self, name: str) -> Picture:
        """Upright, with transparent and non-finite pixels marked invalid."""
        pixels = self.upright()
        if pixels.dtype.kind not in "buif" or pixels.size == 0:
            raise TexeltorchError(f"{name}: {pixels.shape} values of type {pixels.dtype} are no picture")
        if pixels.dtype == bool:
            pixels = pixels.astype(np.uint8)
        valid = None
        if self.has_alpha:
            pixels, alpha = pixels[..., :-1], pixels[..., -1]
            valid = alpha > np.nanmax(alpha) / 2
        if pixels.dtype.kind == "f":
            finite = np.isfinite(pixels).all(axis=2)
            valid = finite if valid is None else valid & finite
        if valid is not None and valid.all():
            valid = None
        pixel_size, unit = self.calibration or (None, "px")
        pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
        return Picture(pixels, valid, name, pixel_size, unit, self.dpi)


def check_size(name: str, height: int, width: int, channels: int, settings: ReadSettings) -> None:
    """Refuse a picture past the size limit; called on the header, before any decoding."""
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
    if not isinstance(settings.plane, int):
        raise TexeltorchError(
            f"{name} is a stack of {count} planes along {axis}: "
            f"pick one with plane=0 to plane={count - 1}, or take each with plane=each"
        )
    if settings.plane >= count:
        raise TexeltorchError(f"plane={settings.plane}: {name} has only planes 0 to {count - 1} along {axis}")
    return [settings.plane]
