"""Windows of a picture: the whole, tiles, and the busiest part."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np

from texeltorch.images.picture import Picture, Window


def shape_of(window: Window) -> tuple[int, int]:
    """Height and width."""
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def extent(picture: Picture) -> Window:
    """The smallest window round the valid pixels; the whole picture if there are none."""
    if picture.valid is None or not picture.valid.any():
        return slice(0, picture.shape[0]), slice(0, picture.shape[1])
    rows, columns = (np.flatnonzero(picture.valid.any(axis)) for axis in (1, 0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def tiles(whole: Window, side: float) -> Iterator[Window]:
    """Equal, nearly square windows of at most about `side` squared pixels that make up `whole`."""
    shape = shape_of(whole)
    across = max(1, round(min(shape) / side))
    along = math.ceil(math.prod(shape) / (across * side**2))
    rows, columns = (
        [slice(*ends) for ends in pairwise(span.start + length * part // count for part in range(count + 1))]
        for span, length, count in zip(
            whole, shape, (across, along)[:: 1 if shape[0] < shape[1] else -1], strict=True
        )
    )
    return product(rows, columns)


def widened(window: Window, margin: float, whole: Window) -> Window:
    """The window with a margin, as far as that lies in `whole`."""
    rows, columns = (
        slice(
            max(math.floor(span.start - margin), limit.start), min(math.ceil(span.stop + margin), limit.stop)
        )
        for span, limit in zip(window, whole, strict=True)
    )
    return rows, columns


def around(centre: Sequence[float], pixels: float, whole: Window) -> Window:
    """A nearly square window of about `pixels` within `whole`, round the (row, column) `centre`."""
    height, width = shape_of(whole)
    tall = min(height, max(math.sqrt(pixels), pixels / width))
    size = math.ceil(tall), min(width, math.ceil(pixels / tall))
    top, left = (
        min(max(round(at - length / 2), span.start), span.stop - length)
        for at, length, span in zip(centre, size, whole, strict=True)
    )
    return slice(top, top + size[0]), slice(left, left + size[1])
