"""The Miles-Lantuéjoul correction (as in ISO 13322-1) for the texels that the frame cuts.

A large texel has fewer places in which it lies wholly inside. Weighting each uncut one by the inverse of
its share of such places gives every size its true frequency.
"""

import math
from collections.abc import Mapping

import numpy as np

from texeltorch.images.picture import RANGE_SAMPLE, Picture, bounding_window

# The least chance of missing the invalid parts. It is a disc's, and a rod may fit where no disc does.
LEAST_CHANCE = 0.05


def edge_weights(picture: Picture, regions: Mapping[str, np.ndarray]) -> np.ndarray:
    """(N,) one over each texel's chance of touching no border, from `region_properties`; 0 if it does."""
    inside = ~regions["touches_border"]
    weights = np.zeros(len(inside))
    if not inside.any():
        return weights
    height, width = ((regions[f"bbox-{axis + 2}"] - regions[f"bbox-{axis}"])[inside] for axis in (0, 1))
    valid = None if picture.valid is None else picture.valid[bounding_window(picture.valid)]
    rows, columns = picture.shape if valid is None else valid.shape
    # Of the frame's rows, a box h high can start in all but h + 1 without touching the first or the last.
    probability = (rows - height - 1).clip(1) * (columns - width - 1).clip(1) / (rows * columns)
    if valid is not None and not valid.all():
        probability *= _probability_of_missing(~valid, (height + width) / 4)
    weights[inside] = 1 / probability
    return weights


def _probability_of_missing(invalid: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """(N,) the share of a disc's places in the frame that keep it off `invalid`, over a point's share."""
    from scipy import ndimage

    step = math.ceil(math.sqrt(invalid.size / RANGE_SAMPLE))
    patches = ndimage.binary_opening(invalid[::step, ::step], np.ones((2, 2)))  # a dead pixel cuts nothing
    if not patches.any() or patches.all():
        return np.ones(len(radius))
    down, across = (np.minimum(np.arange(n) + 1, n - np.arange(n)) for n in patches.shape)
    to_frame = np.minimum.outer(down, across)
    to_either = np.minimum(to_frame, ndimage.distance_transform_edt(~patches))
    in_frame, clear = (
        patches.size - np.searchsorted(np.sort(distance, axis=None), radius / step + 1, side="right")
        for distance in (to_frame, to_either)
    )
    return (clear / in_frame.clip(1) / (1 - patches.mean())).clip(LEAST_CHANCE, 1)
