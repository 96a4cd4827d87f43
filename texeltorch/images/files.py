"""Read one picture or label image from a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import numpy as np

from texeltorch.errors import TexeltorchError
from texeltorch.images.options import ReadSettings
from texeltorch.images.picture import Picture

TIFF_SUFFIXES = (".tif", ".tiff")
SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp", ".gif", *TIFF_SUFFIXES)
# A label image with one number is a mask if that is 1 or at least this; else it holds a single texel.
LEAST_MASK_WHITE = 100


def read_picture(path: str | Path, settings: ReadSettings | None = None, name: str | None = None) -> Picture:
    """The upright picture in a file, in the file's own values."""
    path = Path(path)
    settings = settings or ReadSettings()
    with _decoder(path) as decoder:
        picture = decoder.decode(path, settings).picture(name or path.name, Path(os.path.abspath(path)))
    return picture.searching(settings.channels)


def read_labels(
    path: str | Path, shape: tuple[int, int] | None = None, settings: ReadSettings | None = None
) -> np.ndarray:
    """A label image as (H, W) integers with the file's own numbers, 0 = none; it must have `shape`."""
    path = Path(path)
    with _decoder(path) as decoder:
        raster = decoder.decode(path, settings or ReadSettings(), keep_indices=True)
    pixels = raster.upright(raster.pixels)
    labels = (
        pixels[..., 0] if raster.valid is None else np.where(raster.upright(raster.valid), pixels[..., 0], 0)
    )
    if pixels.shape[2] > 1 and (pixels[..., :3] != pixels[..., :1]).any():
        raise TexeltorchError(f"{path} has several channels; save labels as one 16- or 32-bit channel")
    if labels.min() < 0 or (labels.dtype.kind == "f" and (labels % 1 != 0).any()):
        raise TexeltorchError(f"{path} is no label image: labels are whole numbers, with 0 for none")
    if shape is not None and labels.shape != tuple(shape):
        height, width = labels.shape
        raise TexeltorchError(f"{path} is {width}x{height} pixels, but its picture is {shape[1]}x{shape[0]}")
    return split_if_mask(np.ascontiguousarray(labels, np.int32 if labels.max() < 2**31 else np.int64))


def split_if_mask(labels: np.ndarray) -> np.ndarray:
    """A black-and-white mask as a label for each connected piece; any other label image as it is."""
    white = int(labels.max())
    if 1 < white < LEAST_MASK_WHITE or np.count_nonzero(labels == white) < np.count_nonzero(labels):
        return labels
    from scipy import ndimage

    pieces, count = ndimage.label(labels, np.ones((3, 3)))
    return pieces if count > 1 or white in (255, 65535) else labels


def out_of_reach(path: Path) -> str | None:
    """Why a file cannot be had for now, as when its drive is away; None if it is there or was removed."""
    place = next((place for place in (path, *path.parents) if os.path.lexists(place)), None)
    if place is None:
        return f"the drive {path.anchor} is away"
    if not os.path.exists(place):
        return f"the link {place} leads nowhere; delete it if its files are gone for good"
    if not os.access(place, os.R_OK):
        return f"{place} may not be read"
    if place != path and os.path.isdir(place) and not os.listdir(place):
        return f"{place} is empty, as when a drive is away; delete it if its files are gone for good"
    return None


def count_planes(path: Path) -> int:
    """How many pictures `plane=each` takes from a file."""
    with _decoder(path) as decoder:
        return decoder.count_planes(path)


@contextmanager
def _decoder(path: Path) -> Iterator[ModuleType]:
    """The module that decodes `path`; whatever its library raises becomes one line that names the file."""
    if not os.path.isfile(path):
        if reason := os.path.lexists(path) and out_of_reach(path):
            raise TexeltorchError(f"{path.name} cannot be reached: {reason}")
        raise TexeltorchError(f"{path} is a folder, not a file" if path.is_dir() else f"{path}: no such file")
    if path.suffix.lower() in TIFF_SUFFIXES:
        from texeltorch.images import tiff as decoder
    else:
        from texeltorch.images import photo as decoder  # type: ignore[no-redef]
    try:
        yield decoder
    except TexeltorchError:
        raise
    except Exception as error:  # each codec has errors of its own for a damaged file
        cause = " ".join(str(error).split()) or type(error).__name__
        raise TexeltorchError(f"{path} is damaged, cut short or no picture ({cause})") from error
