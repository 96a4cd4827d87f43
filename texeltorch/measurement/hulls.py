"""Convex area and Feret diameters of all labels at once, on scikit-image's hulls.

As there, a pixel is the diamond through the midpoints of its four edges. Coordinates here are doubled, so
that those points are integers and every comparison is exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from texeltorch.measurement.runs import Runs, extremes

LABELS_AT_ONCE = 2048  # bounds the memory


@dataclass(frozen=True)
class Chain:
    """One side of each label's hull, sorted by label and then from top to bottom."""

    index: np.ndarray
    y: np.ndarray
    x: np.ndarray


def convex_measures(runs: Runs, count: int) -> np.ndarray:
    """(3, count) pixels in each label's hull, the greatest distance across those, and its least width."""
    measures = np.zeros((3, count))
    for first in range(0, count, LABELS_AT_ONCE):
        last = min(count, first + LABELS_AT_ONCE)
        own = slice(*runs.index.searchsorted([first, last]))
        if own.start < own.stop:
            some = Runs(runs.index[own] - first, runs.row[own], runs.start[own], runs.stop[own])
            measures[:, first:last] = _measures(some, last - first)
    return measures


def _measures(runs: Runs, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    left, right = _sides(runs)
    filled = _fill(left, right, runs, count)
    area = np.bincount(filled.index, filled.stop - filled.start, count)
    height = extremes(np.maximum, left.index, left.y, count) - extremes(np.minimum, left.index, left.y, count)
    narrowest = np.minimum.reduce([height, _narrowest(left, right, count), _narrowest(right, left, count)])
    return area, _widest(*_sides(filled), count) / 2, narrowest / 2


def _sides(runs: Runs) -> tuple[Chain, Chain]:
    mirrored = _left_side(runs.index, runs.row, 1 - runs.stop)
    return _left_side(runs.index, runs.row, runs.start), replace(mirrored, x=-mirrored.x)


def _left_side(index: np.ndarray, row: np.ndarray, column: np.ndarray) -> Chain:
    """Start from the leftmost point at each height, and drop every point that is no corner until all are."""
    span = 2 * row.max() + 3
    key, x = _least(index * span + 2 * row, 2 * column)
    key, x = _least((key[:, None] + (0, 1, 2)).ravel(), (x[:, None] - (0, 1, 0)).ravel())
    index, y = np.divmod(key, span)
    while True:
        dy, dx = np.diff(y), np.diff(x)
        inner = (index[:-2] == index[2:]) & (dx[:-1] * dy[1:] >= dx[1:] * dy[:-1])
        if not inner.any():
            return Chain(index, y - 1, x)
        corners = np.flatnonzero(np.concatenate([[True], ~inner, [True]]))
        index, y, x = index[corners], y[corners], x[corners]


def _least(key: np.ndarray, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    firsts = np.flatnonzero(np.diff(key, prepend=-1))
    return key[firsts], np.minimum.reduceat(value, firsts)


def _fill(left: Chain, right: Chain, runs: Runs, count: int) -> Runs:
    """The pixels whose centres lie in or on the hulls."""
    top = extremes(np.minimum, runs.index, runs.row, count)
    height = extremes(np.maximum, runs.index, runs.row + 1, count) - top
    index = np.repeat(np.arange(count), height)
    row = np.arange(len(index)) + (top + height - np.cumsum(height))[index]
    span = 2 * row.max() + 3

    def column(chain: Chain) -> np.ndarray:
        # Rounding keeps a centre that lies exactly on the hull inside it.
        return (np.interp(index * span + 2 * row, chain.index * span + chain.y, chain.x) / 2).round(8)

    start, stop = np.ceil(column(left)).astype(np.int64), np.floor(column(right)).astype(np.int64) + 1
    some = start < stop
    return Runs(index[some], row[some], start[some], stop[some])


def _widest(left: Chain, right: Chain, count: int) -> np.ndarray:
    """A hull's two farthest points lie on opposite sides, so each left corner meets each right one."""
    widest = np.zeros(len(left.index), np.int64)
    for corner, other in _pairs(left, right):
        squared = (left.y[corner] - right.y[other]) ** 2 + (left.x[corner] - right.x[other]) ** 2
        widest[corner] = np.maximum(widest[corner], squared)
    return np.sqrt(extremes(np.maximum, left.index, widest, count))


def _narrowest(side: Chain, opposite: Chain, count: int) -> np.ndarray:
    """The least width of each hull when it lies on one of the edges of `side`."""
    edges = np.flatnonzero(np.diff(side.index) == 0)
    starts, dy, dx = (
        Chain(side.index[edges], side.y[edges], side.x[edges]),
        *np.diff([side.y, side.x])[:, edges],
    )
    reach = np.zeros(len(edges), np.int64)
    for edge, other in _pairs(starts, opposite):
        cross = dy[edge] * (opposite.x[other] - starts.x[edge]) - dx[edge] * (
            opposite.y[other] - starts.y[edge]
        )
        reach[edge] = np.maximum(reach[edge], np.abs(cross))
    return extremes(np.minimum, starts.index, reach / np.hypot(dy, dx), count)


def _pairs(first: Chain, second: Chain) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Positions in the two chains, in rounds, until each point has met all of its own label's in `second`."""
    corner = np.arange(len(first.index))
    other = np.searchsorted(second.index, first.index)
    end = np.searchsorted(second.index, first.index, side="right")
    while len(corner):
        yield corner, other
        more = other + 1 < end[corner]
        corner, other = corner[more], other[more] + 1
