"""A label image as runs of pixels. Whatever is measured on runs costs little memory at any picture size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

# Pixels handled at a time: bounds the memory.
STRIP_PIXELS = 1_000_000


@dataclass(frozen=True)
class Runs:
    """Stretches of one label along a row, sorted by label, row and column."""

    index: np.ndarray  # (R,) label - 1
    row: np.ndarray  # (R,)
    start: np.ndarray  # (R,) first column
    stop: np.ndarray  # (R,) one past the last column


def strips(shape: tuple[int, ...]) -> Iterator[slice]:
    """Ranges of rows that together cover a picture."""
    step = max(1, STRIP_PIXELS // shape[1])
    return (slice(top, min(top + step, shape[0])) for top in range(0, shape[0], step))


def run_starts(labels: np.ndarray) -> np.ndarray:
    """Flat positions at which a row or a new value begins."""
    begins = np.ones(labels.shape, bool)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=begins[:, 1:])
    return np.flatnonzero(begins)


def find_runs(labels: np.ndarray) -> Runs:
    """The runs of every label above 0."""
    found = []
    for rows in strips(labels.shape):
        strip = labels[rows]
        starts = run_starts(strip)
        row, start = np.divmod(starts, labels.shape[1])
        stop = start + np.diff(starts, append=strip.size)
        label = strip[row, start]
        found.append(np.stack([label - 1, row + rows.start, start, stop])[:, label > 0])
    columns = np.concatenate(found, axis=1)
    return Runs(*columns[:, np.argsort(columns[0], kind="stable")])


def renumber(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels of any numbers as int32 1..N in the same order, and the (N,) numbers that they had."""
    starts = run_starts(labels)
    values = np.append(0, labels.ravel()[starts].astype(np.int64))
    numbers, ranks = np.unique(values, return_inverse=True)
    compact = np.repeat(ranks[1:].astype(np.int32), np.diff(starts, append=labels.size))
    return compact.reshape(labels.shape), numbers[1:]


def boxes(runs: Runs, count: int) -> np.ndarray:
    """(4, count) each label's top, left, and one past its bottom and right."""
    edges = (
        (np.minimum, runs.row),
        (np.minimum, runs.start),
        (np.maximum, runs.row + 1),
        (np.maximum, runs.stop),
    )
    return np.stack([extremes(reduce, runs.index, edge, count) for reduce, edge in edges])


def extremes(reduce: np.ufunc, index: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count,) `np.minimum` or `np.maximum` of the values for each sorted index; 0 for an absent one."""
    firsts = np.flatnonzero(np.diff(index, prepend=-1))
    result = np.zeros(count, values.dtype)
    result[index[firsts]] = reduce.reduceat(values, firsts)
    return result
