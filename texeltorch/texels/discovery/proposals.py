"""The regions and outlines of a picture that look like whole things, before any texel is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from texeltorch.segmentation.cues import Cues, blur
from texeltorch.segmentation.hierarchies import LOG_EDGE, VALLEY, segment
from texeltorch.segmentation.outlines import EdgePyramid, Ellipses, Outlines, apart, circle, sample
from texeltorch.segmentation.regions import Regions

SMALLEST_AREA = 25  # px
LARGEST_SHARE = 0.25  # of the picture
PER_OCTAVE = 80  # regions kept per doubling of area; more find fainter levels and cost time as the square
RINGS = (0.15, 0.35, 0.52, 0.67, 0.8, 0.92)  # of the radius: where the inside is sampled
SPOKES = 32

# Nats of wholeness per unit of each cue. A fitted outline is smooth by construction, so its form is no
# evidence, and its support counts for more than a region's.
CONVEXITY, ELLIPTICITY, OUTLINE_EDGE, OUTLINE_VALLEY = 0.56, 0.45, 0.48, 0.3
REGION_SUPPORT, OUTLINE_SUPPORT, WEAKEST_SUPPORT, OUTLINE_HANDICAP = 1.44, 5.34, 0.62, 0.46


@dataclass(frozen=True)
class Proposals:
    """N proposals: R regions of the trees, then the outlines."""

    cues: Cues
    valid: Tensor  # (H, W) bool
    pyramid: EdgePyramid
    regions: Regions
    nodes: Tensor  # (R,)
    node_wholeness: Tensor  # (R,)
    outlines: Outlines  # (N - R,)

    @cached_property
    def ellipses(self) -> Ellipses:
        """(N,)"""
        both = vars(_ellipses_of(self.regions, self.nodes)), vars(Ellipses.of_curves(self.outlines.points))
        return Ellipses(*(torch.cat([both[0][name], both[1][name]]) for name in both[0]))

    @cached_property
    def area(self) -> Tensor:
        """(N,) px."""
        return torch.cat([self.regions.area[self.nodes], self.outlines.area])

    @cached_property
    def wholeness(self) -> Tensor:
        """(N,) log-odds, up to a constant, of a whole thing against a chance patch."""
        drawn = OUTLINE_SUPPORT * self.outlines.support + WEAKEST_SUPPORT * self.outlines.weakest
        within = self.ellipses.place(0.7 * circle(SPOKES, self.nodes.device))
        unseen = sample((~self.valid).float()[None], within)[0].amax(1) > 0
        return torch.cat([self.node_wholeness, drawn - OUTLINE_HANDICAP]).masked_fill(unseen, -math.inf)

    @cached_property
    def inside(self) -> Tensor:
        """(N, 3, rings, SPOKES) Lab, with each ellipse stretched to a circle."""
        lab = self.cues.lab
        disc = lab.new_tensor(RINGS)[:, None] * circle(SPOKES, lab.device)
        points = self.ellipses.place(disc.flatten()).unflatten(1, disc.shape)
        inside = lab.new_zeros(len(points), 3, *disc.shape)
        octaves = (self.ellipses.minor / 9).log2().round().clamp(0, 3)
        for octave in octaves.unique().tolist():  # a wider ellipse is sampled more sparsely, so blurred more
            at = octaves == octave
            inside[at] = sample(blur(lab, 0.7 * 2**octave), points[at]).transpose(0, 1)
        return inside

    @cached_property
    def shares(self) -> Tensor:
        """(N, N): the share of proposal j that lies in proposal i, judged by their ellipses."""
        return self.ellipses.shares()

    @cached_property
    def apart(self) -> Tensor:
        """(N, N): 1 where two proposals hardly overlap, else 0."""
        return apart(self.shares)

    def extended(self, more: Sequence[Outlines]) -> "Proposals":
        """These proposals, then some more outlines."""
        return replace(self, outlines=Outlines.concatenate([self.outlines, *more])) if more else self

    def paint(self, index: Tensor) -> Tensor:
        """(H, W) labels 1, 2, ... of the given proposals; the earlier keeps what two share."""
        is_region = index < len(self.nodes)
        numbers = torch.arange(1, len(index) + 1, device=index.device)
        none = numbers.new_full((1,), len(index) + 1)
        first = torch.cat([none, numbers[is_region]])[self.regions.paint(self.nodes[index[is_region]])]
        drawn = self.outlines.paint(index[~is_region] - len(self.nodes), self.regions.shape)
        return torch.minimum(first, torch.cat([none, numbers[~is_region]])[drawn]) % none


def propose(cues: Cues, valid: Tensor) -> Proposals:
    """Segment a picture, and keep the most whole-looking regions and outlines of every size."""
    regions, pyramid = segment(cues), EdgePyramid(cues.lab)
    form = (
        CONVEXITY * regions.convexity
        + ELLIPTICITY * regions.ellipticity
        + OUTLINE_EDGE * regions.outline[:, LOG_EDGE]
        + OUTLINE_VALLEY * (regions.outline[:, VALLEY] + 0.05).log()
    )
    nodes = _best_of_each_size(regions, form)
    fitted = pyramid.fit(_ellipses_of(regions, nodes))
    wholeness = form[nodes] + REGION_SUPPORT * fitted.support + WEAKEST_SUPPORT * fitted.weakest
    outlines = pyramid.search(range(min(1, pyramid.depth - 1), pyramid.depth))  # the trees hold smaller ones
    return Proposals(cues, valid, pyramid, regions, nodes, wholeness, outlines)


def _ellipses_of(regions: Regions, nodes: Tensor) -> Ellipses:
    major, minor, angle = (axis[nodes] for axis in regions.axes)
    rows, columns = regions.centroid[nodes].unbind(1)
    return Ellipses(torch.complex(columns, rows), 2 * major, 2 * minor, angle)


def _best_of_each_size(regions: Regions, merit: Tensor) -> Tensor:
    """The best regions of each octave of area that the frame hardly cuts, less their near copies."""
    sized = (regions.area > SMALLEST_AREA) & (regions.area < LARGEST_SHARE * math.prod(regions.shape))
    nodes = torch.nonzero(sized & (regions.cut < 0.15))[:, 0]
    nodes = nodes[merit[nodes].argsort(descending=True, stable=True)]
    octaves, kept = regions.area[nodes].log2().long(), [nodes[:0]]
    for octave in octaves.unique():
        best = nodes[octaves == octave][: 10 * PER_OCTAVE]
        area, centroid = regions.area[best], regions.centroid[best]
        apart = torch.cdist(centroid, centroid) / area.sqrt() + (area.log()[:, None] - area.log()).abs() / 2
        kept.append(best[~(apart < 0.25).tril(-1).any(1)][:PER_OCTAVE])
    return torch.cat(kept)
