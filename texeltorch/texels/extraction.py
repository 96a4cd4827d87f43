"""Extraction (ICCV 2007, section 6): segment a view, score every subtree, keep the best disjoint ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.memo import remembered
from texeltorch.refinement.network import Network
from texeltorch.refinement.trees import planes_of, refined_regions
from texeltorch.segmentation.bars import bar_lengths
from texeltorch.segmentation.cues import Units, measure_cues
from texeltorch.segmentation.hierarchies import segment
from texeltorch.segmentation.outlines import EdgePyramid, Ellipses, apart, level_of
from texeltorch.segmentation.regions import Regions
from texeltorch.texels.scenes import View
from texeltorch.texels.scoring import Scorer
from texeltorch.texels.selection import select

BAR_LENGTHS = 1.5  # a rectangle this many times a texel's length is a scale bar, and not that texel itself


@dataclass(frozen=True)
class Extraction:
    """The texels of one view."""

    regions: Regions
    nodes: Tensor  # (N,) best first
    scores: Tensor  # (N,)
    labels: Tensor  # (H, W) 1..N


def refined_views(views: Sequence[View], network: Network, units: Units | None = None) -> list[Regions]:
    """The network's trees for each view. It reads those of one size as a batch."""
    planes: dict[int, Tensor] = {}
    for shape in {view.shape for view in views}:
        alike = [number for number, view in enumerate(views) if view.shape == shape]
        planes.update(zip(alike, planes_of(network, torch.stack([views[n].rgb for n in alike])), strict=True))
    return [
        refined_regions(planes[number], view.valid, measure_cues(view.rgb, units))
        for number, view in enumerate(views)
    ]


def generic_view(view: View, diameter: float, units: Units | None = None) -> Regions:
    """The generic trees, and one of the outlines that can be fitted at about `diameter` px."""
    return _generic_view(view, int(level_of(torch.tensor(diameter / 2, device="cpu"))), units)


@remembered
def _generic_view(view: View, level: int, units: Units | None) -> Regions:
    cues = measure_cues(view.rgb, units)
    pyramid = EdgePyramid(cues.lab)
    outlines = pyramid.search([min(level, pyramid.depth - 1)])
    free = ~(1 - apart(Ellipses.of_curves(outlines.points).shares())).tril(-1).any(1)
    return segment(cues, [outlines.paint(free.nonzero()[:, 0], view.shape)])


def extract(
    views: Sequence[View], regions: Sequence[Regions], scorer: Scorer, threshold: float = 0.0
) -> list[Extraction]:
    """In each view, the disjoint subtrees that score above `threshold` and lie mostly on valid pixels,
    not on a scale bar."""
    scored = scorer.score(regions, threshold, [view.grey for view in views])
    return [_chosen(view, own, *pair) for view, own, pair in zip(views, regions, scored, strict=True)]


def _chosen(view: View, regions: Regions, nodes: Tensor, scores: Tensor) -> Extraction:
    chosen = select(regions, nodes, scores)
    labels = regions.paint(nodes[chosen]) * view.valid
    length = F.pad(4 * regions.axes.major[nodes[chosen]], (1, 0))[labels]
    own = labels * (bar_lengths(view.rgb) < BAR_LENGTHS * length)
    kept = own.flatten().bincount(minlength=len(chosen) + 1)[1:] > regions.area[nodes[chosen]] / 2
    return Extraction(
        regions, nodes[chosen[kept]], scores[chosen[kept]], keep_labels(labels, kept.nonzero()[:, 0])
    )


def keep_labels(labels: Tensor, index: Tensor) -> Tensor:
    """The label image in which `index[i] + 1` becomes i + 1, and every other label 0."""
    table = labels.new_zeros(int(labels.max()) + 1)
    table[index + 1] = torch.arange(1, len(index) + 1, device=labels.device)
    return table[labels]
