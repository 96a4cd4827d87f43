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
    pixels: NDArray  # (H * W,) flat pixel indices, cell by cell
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
        return plane.ravel()[self.pixels[self.area.cumsum() - 1]]


def build_mosaic(partition: NDArray, fill_planes: NDArray, seam_planes: NDArray) -> Mosaic:
    """Sum (F, H, W) planes over the parts of a partition, and (G, H, W) planes along their borders."""
    height, width = partition.shape
    pixels = np.argsort(partition.ravel() * partition.size + np.arange(partition.size))
    starts = np.flatnonzero(np.diff(partition.ravel()[pixels], prepend=-1))
    count, area = len(starts), np.diff(starts, append=partition.size)
    flat = np.empty(partition.size, np.int64)
    flat[pixels] = np.repeat(np.arange(count), area)
    cell = flat.reshape(height, width)

    rows, columns = (x.astype(np.float64) for x in np.divmod(pixels, width))
    powers = (rows, columns, rows * rows, columns * columns, rows * columns)
    moments = np.stack([np.add.reduceat(power, starts) for power in powers], 1)
    fill = np.stack([np.bincount(flat, plane.ravel()) for plane in fill_planes], 1)
    along = NORMALS @ np.stack([rows, columns]).astype(np.float32)
    reach = np.maximum.reduceat(along, starts, axis=1).T.copy() + 0.5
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
    return Mosaic(cell, pixels, area, moments, fill, reach, frame, ends, length, seam, graph)
