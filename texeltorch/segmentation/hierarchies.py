"""Complementary segmentation trees over one mosaic. No single tree holds every texel as a node."""

from collections.abc import Sequence

import higra as hg
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu
from torch import Tensor

from texeltorch.segmentation.cues import Cues, basins, measure_cues
from texeltorch.segmentation.mosaic import Mosaic, build_mosaic
from texeltorch.segmentation.regions import Regions, describe_regions
from texeltorch.trees.kmeans import kmeans
from texeltorch.views.filters import blur
from texeltorch.views.pyramid import View

FLAT = 0.03  # edges weaker than this, in the cues' unit, make no cell
FLAT_CELL = 7  # px, the side of the cells that flat areas are cut into
SURROUNDINGS = 4.0  # px, against whose edges a faint one can still stand out
DOMINANT_COLOURS = 3  # each gives one tree; more find more and cost time in proportion
PINHOLE = 40  # px; a smaller patch of a dominant colour is a highlight or a seed, not a gap between texels

# The columns of Regions.fill and Regions.outline. Planes that a caller adds come after them.
COLOUR, COLOUR_SQUARED, BUSY, ADDED_FILL = slice(0, 3), 3, 4, 5
EDGE, LOG_EDGE, VALLEY, ADDED_SEAM = 0, 1, 2, 3
WEIGHTLESS = (
    ("valid", "valleys within", "coarse edges within"),
    ("relative edge", "relative valley", "coarse edge"),
)


def weightless_regions(view: View) -> Regions:
    """The regions of trees that follow edges, shadows and colours, with the planes that WEIGHTLESS names."""
    cues = measure_cues(view)
    around_edge, around_valley = blur(torch.stack([cues.edge, cues.valley]), SURROUNDINGS) + FLAT
    coarse = (
        torch.stack(torch.gradient(blur(cues.lab, SURROUNDINGS / 2), dim=(1, 2))).square().sum((0, 1)).sqrt()
    )
    seam = [
        (cues.edge / around_edge).clamp(max=1.5),
        (cues.valley / around_valley).clamp(max=1.5),
        (coarse / view.exposure.spread[0] + FLAT).log(),
    ]
    mosaic = mosaic_of(cues, fine_cells(cues, view.valid.long()), [view.valid, cues.valley, seam[2]], seam)
    return describe_regions(mosaic, _weightless_trees(mosaic))


def fine_cells(cues: Cues, labels: Tensor) -> Tensor:
    """The watershed of the edges, cut along the borders of the labels."""
    rows, columns = ((torch.arange(n) % FLAT_CELL - FLAT_CELL // 2) ** 2 for n in cues.edge.shape)
    return basins(cues.edge.clamp(min=FLAT) + 1e-4 * (rows[:, None] + columns)) + labels * labels.numel()


def mosaic_of(cues: Cues, cells: Tensor, fill: Sequence[Tensor] = (), seam: Sequence[Tensor] = ()) -> Mosaic:
    """The sums of the cues, and of any further planes, over a partition."""
    if cells.min() == cells.max():  # Higra crashes on a graph without edges
        cells = torch.arange(cells.numel()).view_as(cells).clamp(max=1)
    fill_planes = torch.stack([*cues.lab, cues.lab.square().sum(0), cues.edge, *fill])
    seam_planes = torch.stack([cues.edge, (cues.edge + FLAT).log(), cues.valley, *seam])
    return build_mosaic(cells.numpy(), fill_planes.numpy(), seam_planes.numpy())


def _weightless_trees(mosaic: Mosaic) -> list[hg.Tree]:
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
