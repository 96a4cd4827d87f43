"""Read one picture or label image from a file."""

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


def read_picture(path: str | Path, settings: ReadSettings | None = None, name: str | None = None) -> Picture:
    """The upright picture in a file, in the file's own values."""
    path = Path(path)
    with _decoder(path) as decoder:
        return decoder.decode(path, settings or ReadSettings()).picture(name or path.name)


def read_labels(
    path: str | Path, shape: tuple[int, int] | None = None, settings: ReadSettings | None = None
) -> np.ndarray:
    """A label image as (H, W) integers with the file's own numbers, 0 = none; it must have `shape`."""
    path = Path(path)
    with _decoder(path) as decoder:
        pixels = decoder.decode(path, settings or ReadSettings(), keep_indices=True).upright()
    labels = pixels[..., 0]
    if pixels.shape[2] > 1 and (pixels[..., :3] != pixels[..., :1]).any():
        raise TexeltorchError(f"{path} has several channels; save labels as one 16- or 32-bit channel")
    if labels.min() < 0 or (labels.dtype.kind == "f" and (labels % 1 != 0).any()):
        raise TexeltorchError(f"{path} is no label image: labels are whole numbers, with 0 for none")
    if shape is not None and labels.shape != tuple(shape):
        height, width = labels.shape
        raise TexeltorchError(f"{path} is {width}x{height} pixels, but its picture is {shape[1]}x{shape[0]}")
    return np.ascontiguousarray(labels, np.int32 if labels.max() < 2**31 else np.int64)


def count_planes(path: Path) -> int:
    """How many pictures `plane=each` takes from a file."""
    with _decoder(path) as decoder:
        return decoder.count_planes(path)


@contextmanager
def _decoder(path: Path) -> Iterator[ModuleType]:
    """The module that decodes `path`; whatever its library raises becomes one line that names the file."""
    if not path.is_file():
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
