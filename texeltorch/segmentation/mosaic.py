"""The finest segmentation of a picture, whose cells are the leaves of all its trees."""

from dataclasses import dataclass

import higra as hg
import numpy as np
from numpy.typing import NDArray

DIRECTIONS = 16  # sides of the polygon that stands for a convex hull; more is truer and slower
_ANGLES = np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS
NORMALS = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], 1).astype(np.float32)  # (DIRECTIONS, row/column)


@dataclass(frozen=True)
class Mosaic:
    """S cells and the E seams between them, with the sums from which region properties follow."""

    cell: NDArray  # (H, W) the cell of each pixel
    runs: NDArray  # (R, 2) flat starts and stops of the cells' stretches along the rows, cell by cell
    first_run: NDArray  # (S + 1,) where each cell's runs begin
    area: NDArray  # (S,)
    moments: NDArray  # (S, 5) sums of row, column, row^2, column^2, row * column
    fill: NDArray  # (S, F) sums of the fill planes
    reach: NDArray  # (S, DIRECTIONS) the farthest pixel along each of NORMALS
    frame: NDArray  # (S,) length along the picture's border
    ends: NDArray  # (2, E) the cells on the two sides of each seam
    length: NDArray  # (E,)
    seam: NDArray  # (E, G) means of the seam planes
    graph: hg.UndirectedGraph

    def mean_per_cell(self, plane: NDArray) -> NDArray:
        """(S,) means of an (H, W) plane."""
        return np.bincount(self.cell.ravel(), plane.ravel()) / self.area

    def value_per_cell(self, plane: NDArray) -> NDArray:
        """(S,) values of an (H, W) plane that is constant within each cell."""
        return plane.ravel()[self.runs[self.first_run[:-1], 0]]


def build_mosaic(partition: NDArray, fill_planes: NDArray, seam_planes: NDArray) -> Mosaic:
    """Sum (F, H, W) planes over the parts of a partition, and (G, H, W) planes along their borders."""
    height, width = partition.shape
    start = np.flatnonzero(np.diff(partition, axis=1, prepend=partition[:, :1] - 1))
    length = np.diff(start, append=partition.size)
    _, owner, runs_each = np.unique(partition.ravel()[start], return_inverse=True, return_counts=True)
    count, flat, order = len(runs_each), np.repeat(owner, length), np.argsort(owner, kind="stable")
    cell, first_run = flat.reshape(height, width), np.r_[0, runs_each.cumsum()]
    along_runs = np.add.reduceat(fill_planes.reshape(len(fill_planes), -1), start, axis=1)[:, order]
    start, length = start[order], length[order]

    row, left = np.divmod(start, width)
    middle = left + (length - 1) / 2
    means = row, middle, row * row, middle * middle + (length * length - 1) / 12, row * middle
    sums = np.add.reduceat(
        np.vstack([length, np.multiply(means, length), along_runs]), first_run[:-1], axis=1
    ).T
    area, moments, fill = sums[:, 0].astype(np.int64), sums[:, 1:6], sums[:, 6:]
    support = np.c_[NORMALS, abs(NORMALS[:, 1])] @ np.array([row, middle, (length - 1) / 2], np.float32)
    reach = np.maximum.reduceat(support, first_run[:-1], axis=1).T.copy() + 0.5
    runs = np.stack([start, start + length], 1)
    frame = np.bincount(np.concatenate([cell[0], cell[-1], cell[:, 0], cell[:, -1]]), minlength=count)

    above = np.flatnonzero(cell[:-1] != cell[1:])
    left = np.flatnonzero(np.diff(cell, axis=1, append=cell[:, -1:]) != 0)
    here, there = np.concatenate([above, left]), np.concatenate([above + width, left + 1])
    pair = np.minimum(flat[here], flat[there]) * count + np.maximum(flat[here], flat[there])
    pairs, which, length = np.unique(pair, return_inverse=True, return_counts=True)
    planes = seam_planes.reshape(len(seam_planes), -1)
    seam = np.stack([np.bincount(which, np.maximum(p[here], p[there])) / length for p in planes], 1)
    ends = np.stack(np.divmod(pairs, count))
    graph = hg.UndirectedGraph(count)
    graph.add_edges(*ends)
    return Mosaic(cell, runs, first_run, area, moments, fill, reach, frame, ends, length, seam, graph)
