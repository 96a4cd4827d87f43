"""The subtree under a region, reduced to its salient parts, with the properties of ICCV 2007, section 2."""

import higra as hg
import numpy as np
import torch
from torch import Tensor

from texeltorch.segmentation.cues import measure_cues
from texeltorch.segmentation.hierarchies import COLOUR, EDGE, fine_cells, mosaic_of
from texeltorch.segmentation.regions import Regions, describe_regions
from texeltorch.segmentation.shape import slice_harmonics, slice_histogram
from texeltorch.trees.subtrees import Subtrees, nearest_ancestor
from texeltorch.views.pyramid import View

PARTS = 7  # per subtree; more describe finer structure, and matching costs time in proportion
PART_SHARES = (0.01, 0.75)  # of the root's area: smaller is noise, larger is the root again
FAINTEST_PART = 4e-5  # share of the root's area x squared contrast, in Lab / 100; fainter is shading
LOOKED_AT = 384  # descendants of a root, evenly spaced, among which its parts are chosen
SHAPE_SAMPLES = 64  # pixels per region for the slice histogram


def subtrees_of(view: View, labels: Tensor, wanted: Tensor) -> tuple[Subtrees, Tensor]:
    """The subtrees of the texels `wanted` (N,) among `labels` (H, W), and which of those have one (N,).

    Each texel is segmented on its own, by the dynamics of its edges' watershed.
    """
    labels = labels * torch.isin(labels, wanted)
    cues = measure_cues(view)
    mosaic = mosaic_of(cues, fine_cells(cues, labels) * (labels > 0))
    owner = mosaic.value_per_cell(labels.numpy())
    edge = np.where(np.diff(owner[mosaic.ends], axis=0)[0], 1e6, mosaic.seam[:, EDGE])
    tree, dynamics = hg.watershed_hierarchy_by_dynamics(mosaic.graph, edge, canonize_tree=False)
    weights = np.where(edge == 1e6, 1e9, dynamics[tree.lowest_common_ancestor(*mosaic.ends)] + edge / 100)
    regions = describe_regions(mosaic, [hg.bpt_canonical(mosaic.graph, weights)[0]])

    # A texel's root is its largest region: the others are parts, or lesser pieces that do not touch it.
    along = torch.from_numpy(owner)[regions.leaves]
    changes, first = along.diff(prepend=along[:1]).ne(0).cumsum(0), regions.run[:, 0]
    own = along[first] * (changes[first] == changes[regions.run[:, 1] - 1])
    rank = regions.area.long() * len(own) + torch.arange(len(own))
    best = torch.full((int(wanted.max()) + 1,), -1).scatter_reduce_(0, own, rank, "amax")[wanted]
    return subtrees(regions, best[best >= 0] % len(own)), best >= 0


def subtrees(regions: Regions, roots: Tensor) -> Subtrees:
    """Each root with its most contrasting descendants. No property changes with turn, mirror or size."""
    node, present = _salient_nodes(regions, roots)
    last = node + regions.descendants[node]
    above = (node[:, :, None] < node[:, None]) & (node[:, None] <= last[:, :, None])
    parent = nearest_ancestor(above & present[:, :, None] & present[:, None])
    over = node.gather(1, parent.clamp(min=0))
    root = node[:, :1]

    area, colour, centroid = regions.area, regions.fill[:, COLOUR], regions.centroid
    major, minor, angle = regions.axes
    ratio = area[node] / area[over]
    siblings = (parent[:, None] == torch.arange(PARTS + 1)[:, None]).float()
    children = siblings.sum(2).clamp(min=1)
    dispersion = (siblings * ratio[:, None] ** 2).sum(2) - (siblings * ratio[:, None]).sum(2) ** 2 / children
    oriented = 1 - minor / major  # a round region has no axis to tilt
    tilt = (2 * (angle[node] - angle[over])).cos() * (oriented[node] * oriented[over]).sqrt()
    distinct, which = node.unique(return_inverse=True)
    pixels = regions.masks(distinct).sample(SHAPE_SAMPLES)
    rows, columns = pixels // regions.shape[1], pixels % regions.shape[1]
    histogram = slice_histogram(rows - centroid[distinct, :1], columns - centroid[distinct, 1:])
    offset = centroid[node] - centroid[root]
    along = offset[..., 1] * angle[root].cos() + offset[..., 0] * angle[root].sin()
    across = offset[..., 0] * angle[root].cos() - offset[..., 1] * angle[root].sin()
    single = [
        ratio.log() / 2,  # (2) area ratio
        3 * (centroid[node] - centroid[over]).norm(dim=2) / area[over].sqrt(),  # (3) displacement
        3 * dispersion.clamp(min=0).sqrt(),  # (4) area dispersion
        2 * tilt,  # (6)
        # A level may be skipped on either side, so a part is also placed within the root.
        (area[node] / area[root]).log() / 2,
        torch.hypot(along / major[root], across / minor[root]),
        2 * (along / major[root]).abs() * oriented[root],
    ]
    properties = [
        6 * (colour[node] - colour[over]),  # (1) contrast, in Lab
        3 * slice_harmonics(histogram, range(2, 5))[which],  # (5) shape
        6 * (colour[node] - colour[root]),
        torch.stack(single, 2),
    ]
    return Subtrees(parent, present, torch.cat(properties, 2) * present[..., None])


def _salient_nodes(regions: Regions, roots: Tensor) -> tuple[Tensor, Tensor]:
    """(B, 1 + PARTS) regions in preorder, the root again at padding, and which are not padding."""
    colour, area = regions.fill[:, COLOUR], regions.area
    salience = area * (colour - colour[regions.parent]).square().sum(1)
    count = regions.descendants[roots, None]
    steps = torch.arange(LOOKED_AT)
    below = roots[:, None] + torch.minimum(1 + steps * count.clamp(min=LOOKED_AT) // LOOKED_AT, count)
    share = area[below] / area[roots, None]
    eligible = (steps < count) & (share > PART_SHARES[0]) & (share < PART_SHARES[1])
    best = (salience[below] * eligible / area[roots, None]).topk(PARTS)
    absent = len(area)
    parts = torch.where(best.values > FAINTEST_PART, below.gather(1, best.indices), absent).sort().values
    node = torch.cat([roots[:, None], parts], 1)
    return torch.where(node < absent, node, roots[:, None]), node < absent
