"""Extraction (ICCV 2007, section 6): segment a view, score every subtree, keep the best disjoint ones."""

from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.memo import remembered
from texeltorch.refinement.network import Network
from texeltorch.refinement.trees import refined_regions
from texeltorch.segmentation.cues import Units, measure_cues
from texeltorch.segmentation.hierarchies import segment
from texeltorch.segmentation.outlines import EdgePyramid, Ellipses, level_of
from texeltorch.segmentation.regions import Regions
from texeltorch.texels.scenes import View
from texeltorch.texels.scoring import Scorer
from texeltorch.texels.selection import select


@dataclass(frozen=True)
class Extraction:
    """The texels of one view."""

    regions: Regions
    nodes: Tensor  # (N,) best first
    scores: Tensor  # (N,)
    labels: Tensor  # (H, W) 1..N


def refined_view(view: View, network: Network, units: Units | None = None) -> Regions:
    """The network's trees."""
    return refined_regions(network, view.rgb, view.valid, measure_cues(view.rgb, units))


def generic_view(view: View, diameter: float, units: Units | None = None) -> Regions:
    """The generic trees, and one of the outlines that can be fitted at about `diameter` px."""
    return _generic_view(view, int(level_of(torch.tensor(diameter / 2, device="cpu"))), units)


@remembered
def _generic_view(view: View, level: int, units: Units | None) -> Regions:
    cues = measure_cues(view.rgb, units)
    pyramid = EdgePyramid(cues.lab)
    outlines = pyramid.search([min(level, pyramid.depth - 1)])
    shares = Ellipses.of_curves(outlines.points).shares()
    free = ~(torch.maximum(shares, shares.T) > 0.25).tril(-1).any(1)
    return segment(cues, [outlines.paint(free.nonzero()[:, 0], view.shape)])


def extract(
    regions: Regions, valid: Tensor, scorer: Scorer, threshold: float = 0.0, grey: bool = False
) -> Extraction:
    """The disjoint subtrees that score above `threshold` and lie mostly on valid pixels."""
    nodes, scores = scorer.score(regions, threshold, grey)
    chosen = select(regions, nodes, scores)
    labels = regions.paint(nodes[chosen]) * valid
    kept = labels.flatten().bincount(minlength=len(chosen) + 1)[1:] > regions.area[nodes[chosen]] / 2
    return Extraction(
        regions, nodes[chosen[kept]], scores[chosen[kept]], keep_labels(labels, kept.nonzero()[:, 0])
    )


def keep_labels(labels: Tensor, index: Tensor) -> Tensor:
    """The label image in which `index[i] + 1` becomes i + 1, and every other label 0."""
    table = labels.new_zeros(int(labels.max()) + 1)
    table[index + 1] = torch.arange(1, len(index) + 1, device=labels.device)
    return table[labels]
