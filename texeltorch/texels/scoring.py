"""The one scorer: how well a candidate subtree fits the tree-union, root and parts, in log-odds."""

import json, os
from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.refinement.trees import DEPTH, INSIDE, SADDLE, WALL
from texeltorch.segmentation.hierarchies import ADDED_FILL, COLOUR, COLOUR_SQUARED, LOG_EDGE, VALLEY
from texeltorch.segmentation.properties import subtrees
from texeltorch.segmentation.regions import Regions
from texeltorch.settings import LearnSettings
from texeltorch.texels.union import TreeUnion, grow_union
from texeltorch.tune import T

# The properties of a root, each with the least deviation that its law is granted.
PROPERTIES = {"area": 0.25, "elongation": 0.12, "lightness": 0.06, "green-red": 0.04, "blue-yellow": 0.04, "contrast": 0.2,
    "convexity": 0.25, "ellipticity": 0.35, "edge": 0.2, "valley": 0.25, "parts": 0.7}
NAMES = list(PROPERTIES)
OF_THE_WHOLE = [NAMES.index(name) for name in ("area", "elongation", "ellipticity", "parts")]
CHROMA = [NAMES.index("green-red"), NAMES.index("blue-yellow")]
FRAME_PARDON = 0.5  # share of those properties' costs that a texel cut by the frame is spared
SMALLEST = 12  # px at the working scale
MATCHED_BELOW = 2.0  # nats under the threshold from which parts cannot lift a root, which is then not matched
WEIGHTS = [json.load(open(os.path.dirname(__file__) + f"/w{i}.json")) for i in (0, 1)]


def terms(regions, nodes, x, mean, deviation):
    z = (x - mean) / deviation
    c = torch.log1p(z * z / 2)
    cut = regions.cut[nodes] > 0.05
    c[:, OF_THE_WHOLE] *= 1 - FRAME_PARDON * cut[:, None]
    o = {}
    for j, n in enumerate(NAMES):
        o[n + "-"], o[n + "+"] = c[:, j] * (z[:, j] < 0), c[:, j] * (z[:, j] > 0)
    o["hue"] = sum(o.pop(n + s) for n in ("green-red", "blue-yellow") for s in "-+")
    join, pj, ol, fill = regions.join[nodes], regions.join[regions.parent[nodes]], regions.outline[nodes], regions.fill[nodes]
    if fill.shape[1] > ADDED_FILL:
        o.update(inside=fill[:, INSIDE], wall=ol[:, WALL], os=ol[:, SADDLE], jw=join[:, WALL], pw=pj[:, WALL].clamp(max=0.5), depth=fill[:, DEPTH])
    o.update(je=join[:, LOG_EDGE] - ol[:, LOG_EDGE], pe=pj[:, LOG_EDGE] - ol[:, LOG_EDGE], area=regions.area[nodes].log().clamp(max=6), conv=x[:, 6] - mean[6], ell=x[:, 7] - mean[7], cut=cut.float(), one=z[:, 0] * 0 + 1)
    return o


def candidates(regions):
    ok = (regions.area >= SMALLEST) & (regions.cut < 0.7)
    if regions.fill.shape[1] > ADDED_FILL:
        ok &= (regions.outline[:, WALL] > 0.25) & (regions.fill[:, INSIDE] > 0.3) & (regions.join[regions.parent, SADDLE] > 0.4)
    return ok.nonzero()[:, 0]


@dataclass(frozen=True)
class Scorer:
    """The union's parts are Gaussians; its root is Student's t, so that no one odd property is a veto."""

    union: TreeUnion
    mean: Tensor  # (P,) of the members' PROPERTIES
    deviation: Tensor  # (P,)
    with_parts: bool

    def score(self, regions: Regions, threshold: float, grey: bool = False) -> tuple[Tensor, Tensor]:
        """The regions that score above `threshold`, and their scores. A `grey` picture says nothing of hue."""
        nodes = candidates(regions)
        properties = root_properties(regions, nodes)
        if grey:
            properties[:, CHROMA] = self.mean[CHROMA]
        properties[:, -1] = self.mean[-1]
        scores = self._log_odds(regions, nodes, properties)
        if self.with_parts:
            hopeful = scores > max(threshold, -MATCHED_BELOW)
            properties[hopeful, -1] = _parts_fit(self.union, regions, nodes[hopeful])
            properties[~hopeful, -1] = 0
            scores = self._log_odds(regions, nodes, properties)
        return nodes[scores > threshold], scores[scores > threshold]

    def _log_odds(self, regions: Regions, nodes: Tensor, properties: Tensor) -> Tensor:
        o = terms(regions, nodes, properties, self.mean, self.deviation)
        return sum(o[k] * w for k, w in WEIGHTS["wall" in o].items()) + T("bias", 0)


def learn_scorer(regions: Regions, members: Tensor, settings: LearnSettings) -> tuple[Scorer, dict[str, list[float]]]:
    """The union of the subtrees at `members`, and the curves of its learning."""
    trees = subtrees(regions, members)
    union, curves = grow_union(trees, settings.K, settings.Lambda, settings.costs, settings.seed)
    properties = root_properties(regions, members)
    properties[:, -1] = _parts_fit(union, regions, members)
    low, middle, high = properties.quantile(properties.new_tensor([0.16, 0.5, 0.84]), dim=0)
    deviation = torch.hypot((high - low) / 2, properties.new_tensor(list(PROPERTIES.values())))
    return Scorer(union, middle, deviation, settings.parts), curves


def _parts_fit(union: TreeUnion, regions: Regions, nodes: Tensor) -> Tensor:
    """The root of the similarity S (Eq. 1) of each subtree to the union."""
    if not len(nodes):
        return regions.area[:0]
    return union.match(subtrees(regions, nodes)).gain.clamp(min=0).sqrt()


def root_properties(regions: Regions, nodes: Tensor) -> Tensor:
    """(N, P) in the order of PROPERTIES; zero for the parts, which only matching gives."""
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
        torch.zeros_like(area),
    ]
    return torch.stack(columns, 1)
