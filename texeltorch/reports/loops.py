"""The outlines of labels along their pixels' edges."""

from collections.abc import Iterator

import numpy as np

from texeltorch.measurement.runs import Runs


def label_loops(runs: Runs, shape: tuple[int, ...], count: int) -> Iterator[list[np.ndarray]]:
    """Each label's closed outlines, as (n, 2) corners (x, y).

    A corner is a grid point at which an odd number of the label's runs end. Along each grid line a label's
    corners pair up, first with second and so on, as the ends of its edges.
    """
    grid = (count, shape[0] + 1, shape[1] + 1)
    ends = [
        (runs.index * grid[1] + runs.row + down) * grid[2] + x
        for down in (0, 1)
        for x in (runs.start, runs.stop)
    ]
    points, times = np.unique(np.concatenate(ends), return_counts=True)
    index, rest = np.divmod(points[times % 2 == 1], grid[1] * grid[2])
    y, x = np.divmod(rest, grid[2])
    corners = np.stack([x, y], axis=1)
    by_column = np.lexsort((y, x, index))
    vertical = np.empty_like(by_column)
    vertical[by_column] = by_column[np.arange(len(by_column)) ^ 1]
    bounds = np.searchsorted(index, np.arange(count + 1))
    for first, stop in zip(bounds[:-1], bounds[1:], strict=True):
        yield [corners[first:stop][loop] for loop in _cycles((vertical[first:stop] - first).tolist())]


def _cycles(vertical: list[int]) -> Iterator[list[int]]:
    """Walk from corner to corner, by turns to the horizontal partner (i ^ 1) and to the vertical one."""
    seen: set[int] = set()
    for corner in range(0, len(vertical), 2):
        loop = []
        while corner not in seen:
            loop += [corner, corner ^ 1]
            seen.update(loop[-2:])
            corner = vertical[corner ^ 1]
        if loop:
            yield loop
