"""Bright and dark regions, nested by saliency: the max-tree and min-tree of a quantised picture."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage


class Components(NamedTuple):
    """A forest of regions, parents before children."""

    parent: np.ndarray  # (N,) -1 at a root
    step: np.ndarray  # (N,) the threshold that cuts the region out: 1, 2, ... if bright, -1, -2, ... if dark
    start: np.ndarray  # (N + 1,) region i owns pixels[start[i] : start[i + 1]]
    pixels: np.ndarray  # flat indices into the picture, in reading order within a region


def components(relief: np.ndarray, bright: np.ndarray, dark: np.ndarray, least_area: int) -> Components:
    """The 4-connected regions of (H, W) `relief` above each `bright` and below each `dark` threshold.

    `bright` rises and `dark` falls, so each region lies inside one region of the threshold before. With few
    thresholds, labelling them all in one call is ten times as fast as building the full trees.
    """
    height, width = relief.shape
    steps = np.r_[1 : len(bright) + 1, -1 : -len(dark) - 1 : -1]
    sheets = np.zeros((len(steps), height + 1, width), bool)  # an empty row keeps the sheets apart
    np.greater(relief, bright[:, None, None], out=sheets[: len(bright), :height])
    np.less(relief, dark[:, None, None], out=sheets[len(bright) :, :height])
    labels, count = ndimage.label(sheets.reshape(-1, width))
    labels, sheet_size = labels.ravel(), sheets[0].size

    inside = np.flatnonzero(sheets)
    owner = labels[inside].astype(np.min_scalar_type(count))  # NumPy sorts short integers in linear time
    area = np.bincount(owner, minlength=count + 1)
    kept = area >= least_area
    inside = inside[np.argsort(owner, kind="stable")][np.repeat(kept, area)]
    start = np.r_[0, area[kept].cumsum()]

    first = inside[start[:-1]]
    step = steps[first // sheet_size]
    parent = np.where(np.abs(step) > 1, (kept.cumsum() - 1)[labels[first - sheet_size]], -1)
    return Components(parent, step, start, inside - np.repeat(first - first % sheet_size, area[kept]))
