"""The segmentation tree that the network's planes give."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.refinement.network import Network
from texeltorch.segmentation.cues import Cues, basins, blur, resize
from texeltorch.segmentation.hierarchies import ADDED_FILL, ADDED_SEAM, mosaic_of, nested_tree
from texeltorch.segmentation.regions import Regions, describe_regions
from texeltorch.tune import T

INSIDE, DEPTH = ADDED_FILL, ADDED_FILL + 1  # columns of Regions.fill
WALL, SADDLE = ADDED_SEAM, ADDED_SEAM + 1  # columns of Regions.outline and Regions.join


def refined_regions(network: Network, rgb: Tensor, valid: Tensor, cues: Cues) -> Regions:
    """A tree for each of ZOOMS: low down it follows the colours, higher up the basins of the network's planes."""
    height, width = valid.shape
    readings = []
    for zoom in (1.0, T("z2",0.55)):
        planes = network.predict(resize(rgb, (round(height * zoom), round(width * zoom))))
        readings.append(_read(*resize(planes, (height, width)), valid))
    partitions, fills, seams = zip(*readings, strict=True)
    mosaic = mosaic_of(cues, partitions, sum(fills, ()), sum(seams, ()))
    trees = []
    for number, basin in enumerate(partitions):
        fill = [*range(ADDED_FILL), INSIDE + 2 * number, DEPTH + 2 * number]
        seam = [*range(ADDED_SEAM), WALL + 2 * number, SADDLE + 2 * number]
        own = replace(mosaic, fill=mosaic.fill[:, fill], seam=mosaic.seam[:, seam])
        group = own.value_per_cell(basin.cpu().numpy())
        between = np.where(group[own.ends].all(0), own.seam[:, WALL] + T('sad',1.0) * own.seam[:, SADDLE], 1e3)
        trees.append((own, nested_tree(own, group, between)))
    return describe_regions(trees, rgb.device)


def _read(inside: Tensor, outline: Tensor, depth: Tensor, valid: Tensor) -> tuple[Tensor, tuple[Tensor, ...], tuple[Tensor, ...]]:
    """The basins (0 = background), the fill planes and the seam planes."""
    foreground = (inside > 0.5) & valid
    relief = blur((T('ro',1.0) * outline - depth)[None], 0.7)[0]
    basin = (basins(torch.where(foreground, relief, 2)) + 1) * foreground
    wall = torch.maximum(outline, 1 - inside)
    return basin, (inside, depth), (wall, 1 - depth)
