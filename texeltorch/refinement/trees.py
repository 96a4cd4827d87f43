"""The segmentation tree that the network's planes give."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from texeltorch.refinement.network import Network
from texeltorch.segmentation.cues import Cues, basins, blur, resize
from texeltorch.segmentation.hierarchies import ADDED_FILL, ADDED_SEAM, mosaic_of, nested_tree
from texeltorch.segmentation.regions import Regions, describe_regions

# The network reads a picture at these multiples of the working scale; the second is for large texels.
ZOOMS = (1.0, 0.55)
OUTLINE_WEIGHT = 2.0  # against depth; more follows edges more closely and makes more basins

# A wall is an outline or the background; a saddle is how shallow a texel is there.
INSIDE = ADDED_FILL  # column of Regions.fill
WALL, SADDLE = ADDED_SEAM, ADDED_SEAM + 1  # columns of Regions.outline and Regions.join


def planes_of(network: Network, rgb: Tensor) -> Tensor:
    """(B, ZOOMS, PLANES, H, W): what the network makes of pictures (B, 3, H, W) at each zoom."""
    height, width = rgb.shape[2:]
    zoomed = (resize(rgb, (round(height * zoom), round(width * zoom))) for zoom in ZOOMS)
    return torch.stack([resize(network.predict(pictures), (height, width)) for pictures in zoomed], 1)


def refined_regions(planes: Tensor, valid: Tensor, cues: Cues) -> Regions:
    """A tree for each zoom of a picture's `planes`: low down it follows the colours, then the basins."""
    partitions, fills, seams = zip(*(_read(own, valid) for own in planes), strict=True)
    mosaic = mosaic_of(cues, partitions, fills, sum(seams, ()))
    trees = []
    for number, basin in enumerate(partitions):
        fill = [*range(ADDED_FILL), INSIDE + number]
        seam = [*range(ADDED_SEAM), WALL + 2 * number, SADDLE + 2 * number]
        own = replace(mosaic, fill=mosaic.fill[:, fill], seam=mosaic.seam[:, seam])
        group = own.value_per_cell(basin.cpu().numpy())
        between = np.where(group[own.ends].all(0), own.seam[:, WALL] + own.seam[:, SADDLE], 1e3)
        trees.append((own, nested_tree(own, group, between)))
    return describe_regions(trees, planes.device)


def is_refined(regions: Regions) -> bool:
    """Whether the regions are a network's, and so have its properties too."""
    return regions.fill.shape[1] > INSIDE


def _read(planes: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, ...]]:
    """The basins (0 = background), the fill plane and the seam planes."""
    inside, outline, depth = planes
    inside, depth = inside * valid, depth * valid
    foreground = inside > 0.5
    relief = blur((OUTLINE_WEIGHT * outline - depth)[None], 0.7)[0]
    basin = (basins(torch.where(foreground, relief, 2)) + 1) * foreground
    wall = torch.maximum(outline, 1 - inside)
    return basin, inside, (wall, 1 - depth)
