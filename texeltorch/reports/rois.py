"""ImageJ ROI zips. Outlines follow the pixels' edges, so filling them gives back the masks exactly."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from texeltorch.errors import TexeltorchError
from texeltorch.measurement.runs import find_runs
from texeltorch.texels.result import Texels

LONGEST_SIDE = 60_535  # pixels: the largest coordinate that ImageJ reads from a ROI file
MOVE_TO, LINE_TO, CLOSE = 0, 1, 4  # the steps of a composite ROI's path


def write_rois(path: Path, texels: Texels) -> None:
    """A ROI for each texel, named by its label: a polygon, or a composite if it has holes or pieces."""
    if max(texels.labels.shape) > LONGEST_SIDE:
        raise TexeltorchError(f"{texels.picture.name}: ImageJ ROIs end at {LONGEST_SIDE} px; use rois=false")
    outlines = zip(texels.numbers.tolist(), _loops(texels.labels, len(texels)), strict=True)
    roiwrite(path, (_roi(f"{number:05d}", loops) for number, loops in outlines), mode="w")


def _loops(labels: np.ndarray, count: int) -> Iterator[list[np.ndarray]]:
    """Each label's closed outlines, as (n, 2) corners (x, y).

    A corner is a grid point at which an odd number of the label's runs end. Along each grid line a label's
    corners pair up, first with second and so on, as the ends of its edges.
    """
    runs = find_runs(labels)
    grid = (count, labels.shape[0] + 1, labels.shape[1] + 1)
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


def _roi(name: str, loops: list[np.ndarray]) -> ImagejRoi:
    points = np.concatenate(loops)
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    roi = ImagejRoi(name=name, left=left, top=top, right=right, bottom=bottom)
    if len(loops) == 1:
        roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(points)
        roi.integer_coordinates = (points - (left, top)).astype(np.int32)
        return roi
    steps = []
    for loop in loops:
        moves = np.where(np.arange(len(loop)) == 0, MOVE_TO, LINE_TO)
        steps += [np.column_stack([moves, loop]).ravel(), np.array([CLOSE])]
    roi.multi_coordinates = np.concatenate(steps).astype(np.float32)
    roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
    return roi
