"""Decode PNG, JPEG, BMP, WebP and GIF with Pillow."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile

from texeltorch.images.options import ReadSettings
from texeltorch.images.raster import EXIF_ORIENTATION, Raster, check_size, chosen_planes

PLAIN_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F", "RGB", "RGBA")


def count_planes(path: Path) -> int:
    """The number of frames, from the header."""
    with _open(path) as image:
        return count_frames(image)


def decode(path: Path, settings: ReadSettings, keep_indices: bool = False) -> Raster:
    """One frame; `keep_indices` leaves a palette unexpanded, as a label image needs."""
    with _open(path) as image:
        is_deep_colour = image.format == "PNG" and image.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B")
        raster = read_frames(image, str(path), settings, keep_indices)
        if is_deep_colour:
            import imagecodecs  # Pillow drops the low eight bits

            pixels = imagecodecs.png_decode(path.read_bytes())
            return replace(raster, pixels=pixels, has_alpha=pixels.shape[2] in (2, 4))
        return raster


def read_frames(image: Image.Image, name: str, settings: ReadSettings, keep_indices: bool = False) -> Raster:
    """The frame that `settings` choose from an open image, or all its frames as channels."""
    frames = chosen_planes(name, count_frames(image), "time", settings)
    check_size(name, image.height, image.width, len(image.getbands()) * len(frames), settings)
    greys = []
    for frame in frames:
        image.seek(frame)
        if len(frames) == 1:
            return from_pillow(image, keep_indices)
        greys.append(np.asarray(image.convert("F")))
    return Raster(np.dstack(greys))


def from_pillow(image: Image.Image, keep_indices: bool = False) -> Raster:
    """The current frame of an open image."""
    plain = image if keep_indices else _plain(image)
    pixels = np.atleast_3d(np.asarray(plain))
    orientation = image.getexif().get(EXIF_ORIENTATION, 1)
    dpi = float(image.info.get("dpi", (0,))[0]) or None
    return Raster(pixels, plain.mode in ("LA", "RGBA"), orientation, dpi=dpi)


def _open(path: Path) -> ImageFile.ImageFile:
    """Read the header with Pillow's own size limit lifted, as ours is checked instead."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        return Image.open(path)
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def count_frames(image: Image.Image) -> int:
    """The extra frames of a phone's JPEG are previews and depth maps, not a series."""
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _plain(image: Image.Image) -> Image.Image:
    """Palettes, CMYK and transparent key colours, as grey or RGB with or without alpha."""
    if "transparency" in image.info and image.mode in ("L", "P", "RGB") or image.mode == "PA":
        return image.convert("LA" if image.mode == "L" else "RGBA")
    return image if image.mode in PLAIN_MODES else image.convert("RGB")
