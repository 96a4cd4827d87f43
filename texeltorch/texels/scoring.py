"""The one scorer: how well a candidate subtree fits the tree-union, root and parts, in log-odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from texeltorch.refinement.trees import INSIDE, SADDLE, WALL, is_refined
from texeltorch.segmentation.hierarchies import COLOUR, COLOUR_SQUARED, LOG_EDGE, VALLEY
from texeltorch.segmentation.properties import subtrees
from texeltorch.segmentation.regions import Regions
from texeltorch.settings import LearnSettings
from texeltorch.texels.union import TreeUnion, grow_union
from texeltorch.trees.subtrees import Subtrees


class Property(NamedTuple):
    """How a property counts. A candidate z deviations from the members pays cost x log(1 + z^2 / 2) nats."""

    least_deviation: float  # members of one picture agree better than those of two
    generic: tuple[float, float]  # the cost below and above the members, on the generic trees
    refined: tuple[float, float]  # on the network's, which has judged the colours already
    of_the_whole: bool = False  # whether the frame changes it when it cuts a texel


PROPERTIES = {
    "area": Property(0.25, (0.55, 1.4), (0.35, 2.5), True),  # hiding makes smaller; only clumps are larger
    "elongation": Property(0.12, (0.55, 0.15), (0.9, 0.25), True),
    "lightness": Property(0.06, (0.25, 0.45), (0.15, 0.1)),
    "green-red": Property(0.04, (0.4, 0.4), (0.05, 0.05)),
    "blue-yellow": Property(0.04, (0.4, 0.4), (0.05, 0.05)),
    "contrast": Property(0.2, (0.9, 0.1), (0.25, 0.6)),
    "convexity": Property(0.25, (0.1, 0.0), (0.3, 0.0)),
    "ellipticity": Property(0.35, (0.4, 0.0), (0.2, 0.0), True),
    "edge": Property(0.2, (0.7, 0.0), (0.2, 0.0)),
    "valley": Property(0.25, (0.1, 0.0), (0.6, 0.0)),
    "parts": Property(0.7, (0.4, 0.0), (0.65, 0.0), True),  # the root of the similarity S to the union
}
CHROMA, FORM, PARTS = slice(3, 5), slice(6, 8), 10  # columns
GENERIC_OFFSET, REFINED_OFFSET = 3.1, -12.4  # nats; higher finds more, and more that is false
FRAME_PARDON = 0.5  # share of the costs `of_the_whole` that a texel cut by the frame is spared
CUT = 0.05  # share of its outline on the frame from which a texel counts as cut
SMALLEST = 12  # px at the working scale
# Log-odds of a root under which its parts, which can only lower them, count as unmatched.
LEAST_MATCHED = -2.0


@dataclass(frozen=True)
class Scorer:
    """The union's parts are Gaussians; its root is Student's t, so that no one odd property is a veto."""

    union: TreeUnion
    mean: Tensor  # (P,) of the members' PROPERTIES
    deviation: Tensor  # (P,)
    with_parts: bool

    def score(
        self, views: Sequence[Regions], threshold: float, grey: Sequence[bool]
    ) -> list[tuple[Tensor, Tensor]]:
        """Each view's regions above `threshold`, and their scores. A `grey` view says nothing of hue."""
        nodes = [_candidates(regions) for regions in views]
        properties = list(map(_root_properties, views, nodes))
        for own, is_grey in zip(properties, grey, strict=True):
            if is_grey:
                own[:, CHROMA] = self.mean[CHROMA]
            own[:, PARTS] = self.mean[PARTS]
        scores = list(map(self._log_odds, views, nodes, properties))
        if self.with_parts:
            hopeful = [own > max(threshold, LEAST_MATCHED) for own in scores]
            trees = [subtrees(one, own[at]) for one, own, at in zip(views, nodes, hopeful, strict=True)]
            fits = _parts_fit(self.union, Subtrees.concatenate(trees)).split([*map(len, trees)])
            for own, at, fit in zip(properties, hopeful, fits, strict=True):
                own[:, PARTS] = 0
                own[at, PARTS] = fit
            scores = list(map(self._log_odds, views, nodes, properties))
        return [(at[own > threshold], own[own > threshold]) for at, own in zip(nodes, scores, strict=True)]

    def _log_odds(self, regions: Regions, nodes: Tensor, properties: Tensor) -> Tensor:
        table, refined, cut = PROPERTIES.values(), is_refined(regions), regions.cut[nodes] > CUT
        below, above = properties.new_tensor([row.refined if refined else row.generic for row in table]).T
        pardon = cut[:, None] * properties.new_tensor([FRAME_PARDON * row.of_the_whole for row in table])
        z = (properties - self.mean) / self.deviation
        cost = (torch.log1p(z * z / 2) * torch.where(z < 0, below, above) * (1 - pardon)).sum(1)

        return _evidence(regions, nodes, (properties - self.mean)[:, FORM].mean(1)) - cost


def _evidence(regions: Regions, nodes: Tensor, rounder: Tensor) -> Tensor:
    """Nats for each region being a thing at all. `rounder` is its form's lead over the members'."""
    size = regions.area[nodes].log().clamp(max=6) - 6  # chance makes small regions more often
    outline, join, cut = regions.outline[nodes], regions.join[nodes], regions.cut[nodes] > CUT
    if not is_refined(regions):
        closure = 0.3 * (outline[:, LOG_EDGE] - join[:, LOG_EDGE])
        return closure + 0.6 * rounder + 0.7 * size - 0.25 * cut + GENERIC_OFFSET
    parting = (regions.join[regions.parent[nodes], WALL].clamp(max=0.5) + 0.02).log()  # from its other half
    closure = 6.7 * outline[:, WALL] + 12 * outline[:, SADDLE] + 1.1 * parting - 2.3 * join[:, WALL]
    return closure + 3 * regions.fill[nodes, INSIDE] + 0.7 * (rounder + size) - 0.2 * cut + REFINED_OFFSET


def learn_scorer(
    regions: Regions, members: Tensor, settings: LearnSettings
) -> tuple[Scorer, dict[str, list[float]]]:
    """The union of the subtrees at `members`, and the curves of its learning."""
    trees = subtrees(regions, members)
    union, curves = grow_union(trees, settings.K, settings.Lambda, settings.costs, settings.seed)
    properties = _root_properties(regions, members)
    properties[:, PARTS] = _parts_fit(union, trees)
    low, middle, high = properties.quantile(properties.new_tensor([0.16, 0.5, 0.84]), dim=0)
    least = properties.new_tensor([row.least_deviation for row in PROPERTIES.values()])
    return Scorer(union, middle, torch.hypot((high - low) / 2, least), settings.parts), curves


def _candidates(regions: Regions) -> Tensor:
    """The regions worth scoring."""
    worth = (regions.area >= SMALLEST) & (regions.cut < 0.7)
    if is_refined(regions):
        worth &= (regions.outline[:, WALL] > 0.25) & (regions.fill[:, INSIDE] > 0.3)
        parting = regions.join[regions.parent]
        worth &= (parting[:, SADDLE] > 0.4) & (parting[:, WALL] > 0.05)
    return worth.nonzero()[:, 0]


def _parts_fit(union: TreeUnion, trees: Subtrees) -> Tensor:
    return union.similarity(trees).clamp(min=0).sqrt()


def _root_properties(regions: Regions, nodes: Tensor) -> Tensor:
    """(N, P) in the order of PROPERTIES; zero for the parts, which only matching gives."""
    fill, area = regions.fill[nodes], regions.area[nodes]
    contrast = (fill[:, COLOUR_SQUARED] - fill[:, COLOUR].square().sum(1)).clamp(min=0).sqrt()
    columns = [
        area.log(),
        (regions.axes.major / regions.axes.minor)[nodes].log(),
        *fill[:, COLOUR].T,
        (contrast + 0.02).log(),
        regions.convexity[nodes],
        regions.ellipticity[nodes],
        regions.outline[nodes, LOG_EDGE],
        (regions.outline[nodes, VALLEY] + 0.05).log(),
        torch.zeros_like(area),
    ]
    return torch.stack(columns, 1)
