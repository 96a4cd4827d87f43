"""Complementary segmentation trees over one mosaic. No single tree holds every texel as a node."""

from collections.abc import Sequence

import higra as hg
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu
from torch import Tensor

from texeltorch.segmentation.cues import Cues, basins
from texeltorch.segmentation.mosaic import Mosaic, build_mosaic
from texeltorch.segmentation.regions import Regions, describe_regions
from texeltorch.trees.kmeans import kmeans

FLAT = 0.04  # edges weaker than this share of the strong ones make no cell
FLAT_CELL = 7  # px, the side of the cells that flat areas are cut into
DOMINANT_COLOURS = 3  # each gives one tree; more find more and cost time in proportion
PINHOLE = 40  # px; a smaller patch of a dominant colour is a highlight or a seed, not a gap between texels

# The columns of Regions.fill and Regions.outline. Planes that a caller adds come after them.
COLOUR, COLOUR_SQUARED, ADDED_FILL = slice(0, 3), 3, 4
EDGE, LOG_EDGE, VALLEY, ADDED_SEAM = 0, 1, 2, 3


def segment(cues: Cues, partitions: Sequence[Tensor] = (), generic: bool = True) -> Regions:
    """The regions of the `generic` trees, and of one tree for each (H, W) label image in `partitions`."""
    mosaic = mosaic_of(cues, partitions)
    trees = [
        nested_tree(mosaic, mosaic.value_per_cell(labels.cpu().numpy()), mosaic.seam[:, EDGE])
        for labels in partitions
    ]
    trees += _generic_trees(mosaic) if generic else []
    return describe_regions([(mosaic, tree) for tree in trees], cues.lab.device)


def mosaic_of(
    cues: Cues, partitions: Sequence[Tensor], fill: Sequence[Tensor] = (), seam: Sequence[Tensor] = ()
) -> Mosaic:
    """The watershed of the edges, cut along the borders of each partition."""
    rows, columns = (
        (torch.arange(n, device=cues.edge.device) % FLAT_CELL - FLAT_CELL // 2) ** 2 for n in cues.edge.shape
    )
    cells = basins(cues.edge.clamp(min=FLAT) + 1e-4 * (rows[:, None] + columns))
    for labels in partitions:
        cells = (cells * (labels.max() + 1) + labels).unique(return_inverse=True)[1]
    fill_planes = torch.stack([*cues.lab, cues.lab.square().sum(0), *fill])
    seam_planes = torch.stack([cues.edge, (cues.edge + 0.03).log(), cues.valley, *seam])
    return build_mosaic(cells.cpu().numpy(), fill_planes.cpu().numpy(), seam_planes.cpu().numpy())


def nested_tree(mosaic: Mosaic, group: NDArray, between: NDArray) -> hg.Tree:
    """A watershed of the edges within each group of cells, and above it the groups' average linkage by
    the seams' `between`. Every group is a node."""
    sides = np.sort(np.unique(group, return_inverse=True)[1][mosaic.ends], axis=0)
    across, groups = sides[0] != sides[1], int(sides.max()) + 1
    edge = np.where(across, 1e6, mosaic.seam[:, EDGE])
    lower, dynamics = hg.watershed_hierarchy_by_dynamics(mosaic.graph, edge, canonize_tree=False)
    weights = dynamics[lower.lowest_common_ancestor(*mosaic.ends)] + edge / 100 - 1e7
    if across.any():
        pairs, pair = np.unique(sides[0, across] * groups + sides[1, across], return_inverse=True)
        length = np.bincount(pair, mosaic.length[across])
        graph = hg.UndirectedGraph(groups)
        graph.add_edges(*np.divmod(pairs, groups))
        strength = np.bincount(pair, (between * mosaic.length)[across]) / length
        upper, height = hg.binary_partition_tree_average_linkage(graph, strength, length)
        weights[across] = height[upper.lowest_common_ancestor(*sides[:, across])]
    return hg.bpt_canonical(mosaic.graph, weights, return_altitudes=False, compute_mst=False)


def _generic_trees(mosaic: Mosaic) -> list[hg.Tree]:
    graph, area = mosaic.graph, mosaic.area.astype(float)
    edge, valley = mosaic.seam[:, EDGE], mosaic.seam[:, VALLEY]
    colour = mosaic.fill[:, COLOUR] / area[:, None]
    unshaded = colour / (colour[:, :1] + 0.2) * [0.3, 1, 1]
    pixels = torch.from_numpy(colour[mosaic.cell.ravel()[:: mosaic.cell.size // 4000 * 2 + 1]]).float()
    return [
        hg.watershed_hierarchy_by_volume(graph, edge + valley, area, canonize_tree=False)[0],
        hg.watershed_hierarchy_by_volume(graph, valley + edge / 10, area, canonize_tree=False)[0],
        hg.binary_partition_tree_average_linkage(graph, edge.copy(), mosaic.length.astype(float))[0],
        hg.binary_partition_tree_ward_linkage(graph, unshaded, area)[0],
        *(_neck_tree(mosaic, colour - centre) for centre in kmeans(pixels, DOMINANT_COLOURS, 0)[0].numpy()),
    ]


def _neck_tree(mosaic: Mosaic, difference: NDArray) -> hg.Tree:
    """Part what has one colour from what has not, and split both at their necks."""
    distance = np.linalg.norm(difference * [0.5, 1, 1], axis=1)
    unlike = (distance > threshold_otsu(distance[mosaic.cell.ravel()[::7]]))[mosaic.cell]
    patches, _ = ndimage.label(~unlike)
    unlike |= (np.bincount(patches.ravel()) < PINHOLE)[patches]
    border = np.diff(unlike, axis=0, prepend=unlike[:1]) | np.diff(unlike, axis=1, prepend=unlike[:, :1])
    width = mosaic.mean_per_cell(ndimage.distance_transform_edt(~border))[mosaic.ends].mean(0)
    side = mosaic.value_per_cell(unlike)[mosaic.ends]
    weights = np.where(side[0] != side[1], 3, -np.sqrt(width)) + 0.3 * mosaic.seam[:, EDGE]
    return hg.watershed_hierarchy_by_dynamics(mosaic.graph, weights, canonize_tree=False)[0]
