"""A picture at a ladder of scales: the regions of each scale, and the pixel cues averaged over them."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from texeltorch.segmentation.components import Components, components

SCALE_STEP = 0.63  # between one scale and the next: finer steps follow a zoom better, and cost more
LEAST_SIDE = 24  # px: the ladder ends here
# A scale is cut to a central window of this many pixels, or of this share of the picture if that is more.
# Fine scales have regions to spare, so this saves a third of the time; less makes the statistics noisy.
WINDOW_PIXELS = 120 * 120
WINDOW_SHARE = 0.35
BLURS = (0.7, 1.7, 3.7)  # px at each scale; the regions are those of the first blur minus the last
# The share of the relief above each bright (and below each dark) threshold; one tree level each.
COVERS = (0.42, 0.24, 0.1)
LEAST_AREA = 5  # px: smaller regions have no shape, and are many
FLAT = 1e-4  # of full brightness: a smaller relief is rounding, not texture
LEAST_CONTRAST = 1e-3  # of full brightness: features are relative to the contrast, or to this if it is more
SHAPE_SAMPLES = 28  # a larger region's slice histogram is drawn from so many of its pixels
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Added to the brightness that divides the chroma: less cancels shading better, but amplifies noise in shadow.
CHROMA_FLOOR = 0.1

_JET = ("slope", "bend", "bend_size", "ridge", "slope_cos", "slope_sin", "ridge_cos", "ridge_sin")
GREY_CUES = (
    *("row", "column", "row_row", "column_column", "row_column", "brightness"),
    *("grey", "grey_grey", "relief", "relief_relief", "detail", "detail_size", "surround", "surround_slope"),
    *(f"fine_{name}" for name in _JET),
    *(f"coarse_{name}" for name in _JET),
)
COLOUR_CUES = ("red", "yellow", "red_red", "yellow_yellow", "red_yellow", "grey_red", "grey_yellow")


class Scale(NamedTuple):
    """The regions of one scale."""

    parent: np.ndarray  # (N,) -1 at a root
    step: np.ndarray  # (N,) 1, 2, 3 for ever brighter regions, negative for dark ones
    area: np.ndarray  # (N,) px at this scale
    means: np.ndarray  # (N, cues) GREY_CUES, then COLOUR_CUES if the picture has colour
    points: np.ndarray  # (N, SHAPE_SAMPLES, 2) row and column of evenly chosen pixels; first `area` are real
    contrast: np.ndarray  # (N,) the whole scale's spread of relief, repeated


def scales(pixels: np.ndarray) -> list[Scale]:
    """Segment (H, W, 1) grey or (H, W, 3) RGB `pixels` at every scale, finest first."""
    planes = pixels.transpose(2, 0, 1) if pixels.shape[2] == 1 else _opponent(pixels)
    return [_segment(scaled) for scaled in _pyramid(planes)]


def _opponent(rgb: np.ndarray) -> np.ndarray:
    """Brightness, and two chromas relative to it, which shading changes little."""
    red, green, blue = rgb.transpose(2, 0, 1)
    grey = rgb @ LUMA
    lit = grey + CHROMA_FLOOR
    return np.stack([grey, (red - green) / lit, ((red + green) / 2 - blue) / lit])


def _pyramid(planes: np.ndarray) -> Iterator[list[np.ndarray]]:
    _, height, width = planes.shape
    images = [Image.fromarray(np.ascontiguousarray(plane)) for plane in planes]
    window_pixels = max(WINDOW_PIXELS, WINDOW_SHARE * height * width)
    zoom = 1.0
    while zoom == 1 or zoom * min(height, width) >= LEAST_SIDE:
        rows = min(int(height * zoom), max(LEAST_SIDE, round(math.sqrt(window_pixels * height / width))))
        columns = min(int(width * zoom), round(window_pixels / rows))
        top, left = max(0, (height - rows / zoom) // 2), max(0, (width - columns / zoom) // 2)
        box = (left, top, min(width, left + columns / zoom), min(height, top + rows / zoom))
        yield [np.asarray(image.resize((columns, rows), Image.Resampling.BICUBIC, box)) for image in images]
        zoom *= SCALE_STEP


def _segment(planes: list[np.ndarray]) -> Scale:
    grey = planes[0] - planes[0].mean()  # centred, or float32 would lose a faint texture's variance
    height, width = grey.shape
    fine, coarse, surround = _blur(grey, BLURS[0], 1), _blur(grey, BLURS[1], 2), _blur(grey, BLURS[2])
    relief = fine[1:-1, 1:-1] - surround
    forest, contrast = _regions(relief)

    row = np.arange(height, dtype=np.float32)[:, None] - height // 2
    column = np.arange(width, dtype=np.float32) - width // 2
    detail = grey - fine[1:-1, 1:-1]
    fine_jet = _jet(fine, 1)
    cues = [row, column, row * row, column * column, row * column, planes[0]]
    cues += [grey, grey * grey, relief, relief * relief, detail, np.abs(detail), surround]
    cues += [_blur(fine_jet[0], BLURS[2]), *fine_jet, *_jet(coarse, 2)]
    if len(planes) > 1:
        red, yellow = planes[1:]
        cues += [red, yellow, red * red, yellow * yellow, red * yellow, grey * red, grey * yellow]
    table = np.empty((len(cues), grey.size | 16), np.float32)[:, : grey.size]  # a 2^n stride is slow to turn
    for line, cue in zip(table, cues, strict=True):
        line.reshape(grey.shape)[:] = cue
    by_pixel = torch.from_numpy(table.T.copy())

    pixels, start = torch.from_numpy(forest.pixels), torch.from_numpy(forest.start[:-1])
    area = np.diff(forest.start)
    sums = torch.nn.functional.embedding_bag(pixels, by_pixel, start, mode="sum").numpy()
    stride = (area / SHAPE_SAMPLES).clip(min=1)[:, None]
    chosen = forest.start[:-1, None] + (stride * (np.arange(SHAPE_SAMPLES) + 0.5)).astype(int)
    points = table[:2].take(forest.pixels.take(chosen, mode="clip"), axis=1).transpose(1, 2, 0)
    means = sums / area[:, None].astype(np.float32)
    return Scale(forest.parent, forest.step, area, means, points, np.full(len(area), contrast, np.float32))


def _regions(relief: np.ndarray) -> tuple[Components, float]:
    """The regions, and the gap between the outermost thresholds. A flat picture is one region, of step 0."""
    ranked = np.sort(relief[np.abs(relief) > FLAT])  # so that a black border does not move the thresholds
    if len(ranked):
        ranks = (np.array(COVERS) * len(ranked)).astype(int)
        bright, dark = ranked[-1 - ranks].clip(min=FLAT), ranked[ranks].clip(max=-FLAT)
        forest = components(relief, bright, dark, LEAST_AREA)
        if len(forest.parent):
            return forest, max(float(bright[-1] - dark[-1]), LEAST_CONTRAST)
    whole = Components(np.array([-1]), np.array([0]), np.array([0, relief.size]), np.arange(relief.size))
    return whole, LEAST_CONTRAST


def _blur(plane: np.ndarray, sigma: float, margin: int = 0) -> np.ndarray:
    """A Gaussian blur that reaches `margin` pixels past each edge."""
    return _gaussian(plane.shape[0], sigma, margin) @ plane @ _gaussian(plane.shape[1], sigma, margin).T


@lru_cache(maxsize=512)
def _gaussian(length: int, sigma: float, margin: int) -> np.ndarray:
    distance = np.arange(-margin, length + margin, dtype=np.float32)[:, None] - np.arange(
        length, dtype=np.float32
    )
    weights = np.exp(-0.5 * np.square(distance / sigma).clip(max=40))  # the clip keeps out slow denormals
    return weights / weights.sum(1, keepdims=True)


def _jet(padded: np.ndarray, reach: int) -> list[np.ndarray]:
    """First and second differences over `reach` pixels, as `_JET` names them; directions are doubled."""
    before, centre, after = slice(None, -2 * reach), slice(reach, -reach), slice(2 * reach, None)
    left, right, up, down = (
        padded[centre, before],
        padded[centre, after],
        padded[before, centre],
        padded[after, centre],
    )
    across, along = right - left, down - up
    across_squared, along_squared = across * across, along * along
    slope = np.sqrt(across_squared + along_squared) + np.float32(1e-7)
    beside, stacked = left + right, up + down
    bend = beside + stacked - 4 * padded[centre, centre]
    ridge_cos = beside - stacked
    ridge_sin = (
        padded[after, after] + padded[before, before] - padded[after, before] - padded[before, after]
    ) / 2
    ridge = np.sqrt(ridge_cos * ridge_cos + ridge_sin * ridge_sin)
    slope_cos, slope_sin = (across_squared - along_squared) / slope, 2 * across * along / slope
    return [slope, bend, np.abs(bend), ridge, slope_cos, slope_sin, ridge_cos, ridge_sin]
