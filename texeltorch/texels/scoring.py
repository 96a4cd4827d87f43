"""The one scorer: how well a candidate subtree fits the tree-union, root and parts, in log-odds."""

from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.refinement.trees import DEPTH, INSIDE, RIDGE, WALL
from texeltorch.segmentation.hierarchies import ADDED_FILL, COLOUR, COLOUR_SQUARED, LOG_EDGE, VALLEY
from texeltorch.segmentation.properties import subtrees
from texeltorch.segmentation.regions import Regions
from texeltorch.settings import LearnSettings
from texeltorch.texels.union import TreeUnion, grow_union
from texeltorch.tune import T

# For each property: the least deviation granted to it, then the nats that a log(1 + z^2 / 2) below and above
# the members' mean costs, on the generic trees and on the network's. A negative cost is a reward.
PROPERTIES = {
    "area": (0.25, 0.6, 1.2, 0.5, 0.8),
    "elongation": (0.12, 0.5, 0.5, 0.2, 0.3),
    "lightness": (0.06, 0.5, 0.5, 0.2, 0.2),
    "green-red": (0.04, 0.5, 0.5, 0.1, 0.1),
    "blue-yellow": (0.04, 0.5, 0.5, 0.1, 0.1),
    "contrast": (0.2, 0.3, 0.3, 0.1, 0.1),
    "convexity": (0.25, 0.6, -0.3, 0.4, -0.2),
    "ellipticity": (0.35, 0.3, -0.2, 0.2, -0.1),
    "edge": (0.2, 0.8, -0.3, 0.3, 0.0),
    "valley": (0.25, 0.3, 0.0, 0.0, 0.0),
    "inside": (0.06, 0.0, 0.0, 0.8, 0.0),
    "wall": (0.06, 0.0, 0.0, 1.5, -0.5),
    "ridge": (0.1, 0.0, 0.0, 0.0, 1.0),
    "depth": (0.04, 0.0, 0.0, 0.4, 0.0),
    "parts": (0.5, 0.5, -0.3, 0.2, -0.1),
}
NAMES = list(PROPERTIES)
PERFECT = (4.5, 5.5)  # log-odds of a candidate at the members' mean, on each kind of tree
OF_THE_WHOLE = [NAMES.index(name) for name in ("area", "elongation", "ellipticity", "parts")]
CHROMA = [NAMES.index("green-red"), NAMES.index("blue-yellow")]
FRAME_PARDON = 0.5  # share of those properties' costs that a texel cut by the frame is spared
SMALLEST = 12  # px at the working scale
MATCHED_BELOW = 2.0  # nats under the threshold from which parts cannot lift a root, which is then not matched


@dataclass(frozen=True)
class Scorer:
    """The union's parts are Gaussians; its root is Student's t, so that no one odd property is a veto."""

    union: TreeUnion
    mean: Tensor  # (P,) of the members' PROPERTIES
    deviation: Tensor  # (P,)
    with_parts: bool

    def score(self, regions: Regions, threshold: float, grey: bool = False) -> tuple[Tensor, Tensor]:
        """The regions that score above `threshold`, and their scores. A `grey` picture says nothing of hue."""
        nodes = torch.nonzero((regions.area >= SMALLEST) & (regions.cut < 0.7))[:, 0]
        properties = root_properties(regions, nodes)
        if grey:
            properties[:, CHROMA] = self.mean[CHROMA]
        properties[:, -1] = self.mean[-1]
        scores = self._log_odds(regions, nodes, properties)
        if self.with_parts:
            hopeful = scores > max(threshold, -MATCHED_BELOW) - MATCHED_BELOW
            properties[hopeful, -1] = _parts_fit(self.union, regions, nodes[hopeful])
            properties[~hopeful, -1] = 0
            scores = self._log_odds(regions, nodes, properties)
        return nodes[scores > threshold], scores[scores > threshold]

    def _log_odds(self, regions: Regions, nodes: Tensor, properties: Tensor) -> Tensor:
        refined = regions.fill.shape[1] > ADDED_FILL
        below, above = properties.new_tensor(list(PROPERTIES.values())).T[1:].view(2, 2, -1)[int(refined)]
        z = (properties - self.mean) / self.deviation
        cost = torch.log1p(z * z / 2) * torch.where(z < 0, below, above)
        cost[:, OF_THE_WHOLE] *= 1 - FRAME_PARDON * (regions.cut[nodes, None] > 0.05)
        return PERFECT[refined] - cost.sum(1)


def learn_scorer(regions: Regions, members: Tensor, settings: LearnSettings) -> tuple[Scorer, dict[str, list[float]]]:
    """The union of the subtrees at `members`, and the curves of its learning."""
    trees = subtrees(regions, members)
    union, curves = grow_union(trees, settings.K, settings.Lambda, settings.costs, settings.seed)
    properties = root_properties(regions, members)
    properties[:, -1] = _parts_fit(union, regions, members)
    return Scorer(union, *root_law(properties), settings.parts), curves


def root_law(properties: Tensor) -> tuple[Tensor, Tensor]:
    """A mean and a deviation that a few wrong members do not move."""
    low, middle, high = properties.quantile(properties.new_tensor([0.16, 0.5, 0.84]), dim=0)
    least = properties.new_tensor([row[0] for row in PROPERTIES.values()])
    mean, deviation = middle, torch.hypot((high - low) / 2, least)
    mean[10:14], deviation[10:14] = properties.new_tensor([1, 0.85, 0, 0.45]), least[10:14] * 2
    return mean, deviation


def _parts_fit(union: TreeUnion, regions: Regions, nodes: Tensor) -> Tensor:
    """The root of the similarity S (Eq. 1) of each subtree to the union."""
    if not len(nodes):
        return regions.area[:0]
    return union.match(subtrees(regions, nodes)).gain.clamp(min=0).sqrt()


def root_properties(regions: Regions, nodes: Tensor) -> Tensor:
    """(N, P) in the order of PROPERTIES; zero for the parts, and for the network's where there is none."""
    fill, outline, area = regions.fill[nodes], regions.outline[nodes], regions.area[nodes]
    contrast = (fill[:, COLOUR_SQUARED] - fill[:, COLOUR].square().sum(1)).clamp(min=0).sqrt()
    columns = [
        area.log(),
        (regions.axes.major / regions.axes.minor)[nodes].log(),
        *fill[:, COLOUR].T,
        (contrast + 0.02).log(),
        regions.convexity[nodes],
        regions.ellipticity[nodes],
        outline[:, LOG_EDGE],
        (outline[:, VALLEY] + 0.05).log(),
    ]
    if fill.shape[1] > ADDED_FILL:
        columns += [fill[:, INSIDE], outline[:, WALL], regions.inner[nodes, RIDGE] / area.sqrt(), fill[:, DEPTH]]
    return torch.stack(columns + [torch.zeros_like(area)] * (len(PROPERTIES) - len(columns)), 1)
