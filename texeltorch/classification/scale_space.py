"""A picture at a series of scales: the regions of each scale, and the mean of each feature map over them."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from texeltorch.segmentation.components import Components, components

SCALE_STEP = 0.63  # between one scale and the next: finer steps follow a zoom better, and cost more
LEAST_SIDE = 24  # px of the coarsest scale
# A scale is cut to a central window of this many pixels. Time is in proportion; less is noisier.
WINDOW_PIXELS = 80 * 80
SIGMAS = (0.7, 1.7, 3.7)  # px at each scale; the band-pass that is segmented is the first minus the last
QUANTILES = (0.42, 0.24, 0.1)  # of the band-pass, from each end: the thresholds, one for each depth of tree
LEAST_AREA = 5  # px: smaller regions have no shape, and are many
FLAT = 1e-4  # of full brightness: less variation is rounding, not texture
LEAST_CONTRAST = 1e-3  # of full brightness: features are relative to the contrast, or to this if it is more
SHAPE_SAMPLES = 28  # a larger region's slice histogram is drawn from so many of its pixels
# For brightness, then the two chromas, which have little fine detail and take the quicker filter.
FILTERS = (Image.Resampling.BICUBIC, Image.Resampling.BILINEAR, Image.Resampling.BILINEAR)
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Added to the brightness that divides the chroma: less cancels shading better, but amplifies noise in shadow.
CHROMA_FLOOR = 0.1

_JET = "gradient laplacian laplacian_size ridge gradient_cos gradient_sin ridge_cos ridge_sin".split()
GREY_MAPS = (
    *("row", "column", "row_row", "column_column", "row_column", "brightness", "grey", "grey_grey"),
    *("band", "band_band", "detail", "detail_size", "surround", "surround_gradient"),
    *(f"{sigma}_{name}" for sigma in ("fine", "coarse") for name in _JET),
)
COLOUR_MAPS = ("red", "yellow", "red_red", "yellow_yellow", "red_yellow", "grey_red", "grey_yellow")


class Scale(NamedTuple):
    """The regions of one scale."""

    parent: np.ndarray  # (N,) -1 at a root
    step: np.ndarray  # (N,) 1, 2, 3 for ever brighter regions, negative for dark ones
    area: np.ndarray  # (N,) px at this scale
    means: np.ndarray  # (N, maps) GREY_MAPS, then COLOUR_MAPS if the picture has colour
    points: np.ndarray  # (N, SHAPE_SAMPLES, 2) row and column of evenly chosen pixels; first `area` are real
    contrast: np.ndarray  # (N,) the spread of the whole scale's band-pass, repeated


def scales(pixels: np.ndarray) -> list[Scale]:
    """Segment (H, W, 1) grey or (H, W, 3) RGB `pixels` at every scale, finest first."""
    planes = pixels.transpose(2, 0, 1)
    if len(planes) == 3:  # brightness, and two chromas relative to it, which shading changes little
        (red, green, blue), grey = planes, pixels @ LUMA
        lit = grey + CHROMA_FLOOR
        planes = np.stack([grey, (red - green) / lit, ((red + green) / 2 - blue) / lit])
    return [_scale(window) for window in _windows(planes)]


def _windows(planes: np.ndarray) -> Iterator[list[np.ndarray]]:
    _, height, width = planes.shape
    images = [Image.fromarray(np.ascontiguousarray(plane)) for plane in planes]
    zoom = 1.0
    while zoom == 1 or zoom * min(height, width) >= LEAST_SIDE:
        rows = min(int(height * zoom), max(LEAST_SIDE, round(math.sqrt(WINDOW_PIXELS * height / width))))
        columns = min(int(width * zoom), round(WINDOW_PIXELS / rows))
        top, left = max(0, (height - rows / zoom) // 2), max(0, (width - columns / zoom) // 2)
        box = (left, top, min(width, left + columns / zoom), min(height, top + rows / zoom))
        yield [np.asarray(images[i].resize((columns, rows), FILTERS[i], box)) for i in range(len(images))]
        zoom *= SCALE_STEP


def _scale(planes: list[np.ndarray]) -> Scale:
    grey = planes[0] - planes[0].mean()  # centred, or float32 would lose a faint texture's variance
    height, width = grey.shape
    fine, coarse, surround = map(_normalised_convolution, [grey] * 3, SIGMAS, (1, 2, 0))
    band, detail, fine_jet = fine[1:-1, 1:-1] - surround, grey - fine[1:-1, 1:-1], _jet(fine, 1)
    forest, contrast = _extremal_regions(band)

    row = np.arange(height, dtype=np.float32)[:, None] - height // 2
    column = np.arange(width, dtype=np.float32) - width // 2
    maps = [row, column, row * row, column * column, row * column, planes[0]]
    maps += [grey, grey * grey, band, band * band, detail, np.abs(detail), surround]
    maps += [_normalised_convolution(fine_jet[0], SIGMAS[2], 0), *fine_jet, *_jet(coarse, 2)]
    if len(planes) > 1:
        red, yellow = planes[1:]
        maps += [red, yellow, red * red, yellow * yellow, red * yellow, grey * red, grey * yellow]
    table = np.empty((len(maps), grey.size | 16), np.float32)[:, : grey.size]  # a 2^n stride is slow to turn
    for line, values in zip(table, maps, strict=True):
        line.reshape(grey.shape)[:] = values

    area, start = np.diff(forest.start), forest.start[:-1]
    pixels, by_pixel, offsets = map(torch.from_numpy, (forest.pixels, table.T.copy(), start))
    sums = torch.nn.functional.embedding_bag(pixels, by_pixel, offsets, mode="sum").numpy()
    stride = (area / SHAPE_SAMPLES).clip(min=1)[:, None]
    chosen = start[:, None] + (stride * (np.arange(SHAPE_SAMPLES) + 0.5)).astype(int)
    points = table[:2].take(forest.pixels.take(chosen, mode="clip"), axis=1).transpose(1, 2, 0)
    means = sums / area[:, None].astype(np.float32)
    return Scale(forest.parent, forest.step, area, means, points, np.full(len(area), contrast, np.float32))


def _extremal_regions(band: np.ndarray) -> tuple[Components, float]:
    """The regions, and the gap between the outermost thresholds. A flat picture is one region, of step 0."""
    ranked = np.sort(band[np.abs(band) > FLAT])  # so that a black border does not move the thresholds
    if len(ranked):
        ranks = (np.array(QUANTILES) * len(ranked)).astype(int)
        bright, dark = ranked[-1 - ranks].clip(min=FLAT), ranked[ranks].clip(max=-FLAT)
        forest = components(band, bright, dark, LEAST_AREA)
        if len(forest.parent):
            return forest, max(float(bright[-1] - dark[-1]), LEAST_CONTRAST)
    whole = Components(np.array([-1]), np.array([0]), np.array([0, band.size]), np.arange(band.size))
    return whole, LEAST_CONTRAST


def _normalised_convolution(plane: np.ndarray, sigma: float, margin: int) -> np.ndarray:
    """Gaussian means of real pixels only, out to `margin` pixels past each edge.

    Unlike `views.filters.blur` it pads nothing, which matters in a small window: much of it is near an edge.
    """
    return _gaussian(plane.shape[0], sigma, margin) @ plane @ _gaussian(plane.shape[1], sigma, margin).T


@lru_cache(maxsize=512)
def _gaussian(length: int, sigma: float, margin: int) -> np.ndarray:
    distance = (np.arange(-margin, length + margin)[:, None] - np.arange(length)).astype(np.float32)
    weights = np.exp(-0.5 * np.square(distance / sigma).clip(max=40))  # the clip keeps out slow denormals
    return weights / weights.sum(1, keepdims=True)


def _jet(padded: np.ndarray, reach: int) -> list[np.ndarray]:
    """First and second differences over `reach` pixels, as `_JET` names them; angles are doubled."""
    spans = slice(None, -2 * reach), slice(reach, -reach), slice(2 * reach, None)
    (nw, north, ne), (west, centre, east), (sw, south, se) = ([padded[r, c] for c in spans] for r in spans)
    dx, dy, beside, stacked = east - west, south - north, west + east, north + south
    dx_squared, dy_squared = dx * dx, dy * dy
    gradient = np.sqrt(dx_squared + dy_squared) + np.float32(1e-7)
    gradient_cos, gradient_sin = (dx_squared - dy_squared) / gradient, 2 * dx * dy / gradient
    laplacian = beside + stacked - 4 * centre
    ridge_cos, ridge_sin = beside - stacked, (se + nw - sw - ne) / 2
    ridge = np.sqrt(ridge_cos * ridge_cos + ridge_sin * ridge_sin)  # the gap between the principal curvatures
    return [gradient, laplacian, np.abs(laplacian), ridge, gradient_cos, gradient_sin, ridge_cos, ridge_sin]
