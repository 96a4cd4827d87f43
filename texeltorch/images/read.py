"""Turn whatever a caller has (paths, arrays, tensors, lists of them) into pictures."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np

from texeltorch.errors import TexeltorchError
from texeltorch.images import photo
from texeltorch.images.files import read_picture
from texeltorch.images.find import PictureFile, find_pictures
from texeltorch.images.options import EACH_PLANE, PLANES_AS_CHANNELS, ReadSettings
from texeltorch.images.picture import Picture
from texeltorch.images.raster import FEW_CHANNELS, Raster, check_size, chosen_planes, is_channels_last

UNNAMED = "picture"


def as_picture(source: Any, settings: ReadSettings | None = None) -> Picture:
    """A path, a Pillow image, or an array or tensor shaped (H, W), (H, W, C) or (C, H, W), as a picture.

    The picture has its own copy of the pixels, so the caller may reuse an array.
    """
    settings = settings or ReadSettings()
    if _is_path(source):
        return read_picture(os.path.expanduser(source), settings)
    if isinstance(source, Picture):
        picture = source
    elif isinstance(source, PictureFile):  # it was found under settings of its own
        picture = source.read()
    elif hasattr(source, "getexif"):
        picture = _from_pillow(source, settings).picture(UNNAMED)
    else:
        picture = _from_array(source, settings).picture(UNNAMED)
    return picture.searching(settings.channels)


def as_pictures(sources: Any, settings: ReadSettings | None = None) -> "Pictures":
    """Like `as_picture`, and for any iterable, folder or glob. A file is decoded each time it is indexed."""
    settings = settings or ReadSettings()
    if isinstance(sources, Pictures):
        return sources if settings.channels is None else Pictures(sources.sources, settings)
    is_one = _is_path(sources) or not isinstance(sources, Iterable) or getattr(sources, "ndim", 1) != 1
    items = []
    for item in [sources] if is_one else sources:
        if _is_path(item):
            items.append(item)
        elif settings.plane == EACH_PLANE and not isinstance(item, Picture | PictureFile):
            items += _each_plane(item, settings)
        else:  # a generator may fill one array again and again
            items.append(as_picture(item, settings) if isinstance(sources, Iterator) else item)
    if all(map(_is_path, items)):
        return Pictures(find_pictures(items, settings), settings)
    groups = [find_pictures(item, settings) if _is_path(item) else [item] for item in items]
    return Pictures([item for group in groups for item in group], settings)


@dataclass(frozen=True)
class Pictures(Sequence[Picture]):
    """Pictures that are read when they are asked for."""

    sources: Sequence[Any]
    settings: ReadSettings

    def __len__(self) -> int:
        return len(self.sources)

    def __iter__(self) -> Iterator[Picture]:
        return map(self.__getitem__, range(len(self)))  # the inherited one takes any IndexError for the end

    @overload
    def __getitem__(self, index: int) -> Picture: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Picture]: ...
    def __getitem__(self, index: int | slice) -> Picture | Sequence[Picture]:
        if isinstance(index, slice):
            return Pictures(self.sources[index], self.settings)
        return as_picture(self.sources[index], self.settings)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _each_plane(source: Any, settings: ReadSettings) -> list[Picture]:
    """The pictures of a stack that is in memory."""
    count = photo.count_frames(source) if hasattr(source, "getexif") else len(_stack(source, settings))
    planes = [as_picture(source, replace(settings, plane=plane)) for plane in range(count)]
    return [replace(one, name=f"{UNNAMED}#{i}") for i, one in enumerate(planes)] if count > 1 else planes


def _from_pillow(image: Any, settings: ReadSettings) -> Raster:
    if settings.plane is not None:
        return photo.read_frames(image, "the image", settings)
    check_size("the image", image.height, image.width, len(image.getbands()), settings)
    return photo.from_pillow(image)  # the frame that the caller has turned to


def _from_array(source: Any, settings: ReadSettings) -> Raster:
    stack = _stack(source, settings)
    chosen = chosen_planes(f"an array of shape {tuple(np.shape(source))}", len(stack), "axis 0", settings)
    height, width, channels = stack.shape[1:]
    check_size("the array", height, width, channels * len(chosen), settings)
    pixels = np.concatenate([stack[plane] for plane in chosen], axis=2)  # a copy, even of one plane
    return Raster(pixels, len(chosen) == 1 and _has_alpha(pixels))


def _stack(source: Any, settings: ReadSettings) -> np.ndarray:
    """(planes, H, W, C). A short first axis is channels, unless `plane` asks for planes."""
    if hasattr(source, "detach"):  # a tensor, known without importing torch
        source = source.detach().cpu()
        source = (source.float() if source.is_floating_point() and source.itemsize < 4 else source).numpy()
    if not hasattr(source, "__array__"):
        raise TexeltorchError(f"a picture is a path, an array or a tensor, not a {type(source).__name__}")
    array = np.asarray(source)
    if array.size and array.ndim == 2:
        return array[None, ..., None]
    if array.size and array.ndim in (3, 4):
        stack = array if array.ndim == 4 else array[None]
        if is_channels_last(stack.shape[1:]):
            return stack
        may_be_planes = len(stack) == 1 and settings.plane not in (None, PLANES_AS_CHANNELS)
        if stack.shape[1] <= FEW_CHANNELS and not may_be_planes:
            return np.moveaxis(stack, 1, 3)
        if len(stack) == 1:
            return stack[0, ..., None]
    raise TexeltorchError(
        f"an array of shape {array.shape} is not (H, W), (H, W, C), (C, H, W) or a stack of them"
    )


def _has_alpha(pixels: np.ndarray) -> bool:
    """An array does not say: a fourth channel is alpha if most of it that is not clear is fully opaque."""
    if pixels.shape[2] != 4 or pixels.dtype.kind not in "uif":
        return False
    last = pixels[..., 3]
    opaque = np.isin(last, (1, 255, 65535)) & (last == last.max())
    return bool(2 * np.count_nonzero(opaque) > np.count_nonzero(last))
