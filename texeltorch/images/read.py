"""Turn whatever a caller has (paths, arrays, tensors, lists of them) into pictures."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from texeltorch.errors import TexeltorchError
from texeltorch.images.files import read_picture
from texeltorch.images.find import PictureFile, find_pictures
from texeltorch.images.options import ReadSettings
from texeltorch.images.picture import Picture
from texeltorch.images.raster import Raster

# An array's first or last axis up to this long is channels; a longer one is a stack.
MOST_ARRAY_CHANNELS = 8


def as_picture(source: Any, settings: ReadSettings | None = None) -> Picture:
    """A path, a Pillow image, or an array or tensor shaped (H, W), (H, W, C) or (C, H, W), as a picture."""
    if isinstance(source, Picture):
        return source
    if isinstance(source, PictureFile):
        return source.read()
    if isinstance(source, str | os.PathLike):
        return read_picture(os.path.expanduser(source), settings)
    if hasattr(source, "getexif"):
        from texeltorch.images.photo import from_pillow

        return from_pillow(source).picture("picture")
    if hasattr(source, "detach"):  # a tensor, known without importing torch
        source = source.detach().cpu()
        source = (source.float() if source.is_floating_point() and source.itemsize < 4 else source).numpy()
    if not hasattr(source, "__array__"):
        raise TexeltorchError(f"a picture is a path, an array or a tensor, not a {type(source).__name__}")
    pixels = _channels_last(np.asarray(source))
    return Raster(pixels, _has_alpha(pixels)).picture("picture")


def as_pictures(sources: Any, settings: ReadSettings | None = None) -> Sequence[Picture]:
    """Like `as_picture`, and for lists, folders and globs too. A file is decoded each time it is indexed."""
    if isinstance(sources, _LazyPictures):
        return sources
    items = list(sources) if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return _LazyPictures(find_pictures(items, settings))
    found = [
        find_pictures(item, settings) if isinstance(item, str | os.PathLike) else [item] for item in items
    ]
    return _LazyPictures([item for group in found for item in group])


@dataclass(frozen=True)
class _LazyPictures(Sequence[Picture]):
    sources: Sequence[Any]

    def __len__(self) -> int:
        return len(self.sources)

    def __iter__(self) -> Iterator[Picture]:
        return map(as_picture, self.sources)  # the inherited one takes any IndexError for the end

    @overload
    def __getitem__(self, index: int) -> Picture: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Picture]: ...
    def __getitem__(self, index: int | slice) -> Picture | Sequence[Picture]:
        return (
            _LazyPictures(self.sources[index])
            if isinstance(index, slice)
            else as_picture(self.sources[index])
        )


def _channels_last(array: np.ndarray) -> np.ndarray:
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 2:
        return array[..., None]
    if array.ndim == 3 and min(array.shape[0], array.shape[2]) <= MOST_ARRAY_CHANNELS:
        return array if array.shape[2] <= max(array.shape[0], 3) else np.moveaxis(array, 0, 2)
    raise TexeltorchError(
        f"an array of shape {array.shape} is not (H, W), (H, W, C) or (C, H, W); "
        "if it is a stack along axis 0, pick one plane with array[i], or pass list(array) to learn from each"
    )


def _has_alpha(pixels: np.ndarray) -> bool:
    """An array does not say: a fourth channel is alpha if most of it that is not clear is fully opaque."""
    if pixels.shape[2] != 4 or pixels.dtype.kind not in "uif":
        return False
    last = pixels[..., 3]
    opaque = np.isin(last, (1, 255, 65535)) & (last == last.max())
    return bool(2 * np.count_nonzero(opaque) > np.count_nonzero(last))
