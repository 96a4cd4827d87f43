"""The regions and outlines of a picture that look like whole things, before any texel is known."""

import math
from dataclasses import astuple, dataclass

import torch
from torch import Tensor

from texeltorch.segmentation.cues import Cues, blur
from texeltorch.segmentation.hierarchies import LOG_EDGE, VALLEY, segment
from texeltorch.segmentation.outlines import EdgePyramid, Ellipses, Outlines, circle, sample
from texeltorch.segmentation.regions import Regions
from texeltorch.tune import T

AREAS = (25, 1 / 4)  # a texel has at least this many pixels, and at most this share of the picture
PER_OCTAVE = 80  # regions kept per doubling of area; more find fainter levels and cost time as the square
RINGS = (0.15, 0.35, 0.52, 0.67, 0.8, 0.92)  # of the radius: where the inside is sampled
SPOKES = 32


@dataclass(frozen=True)
class Proposals:
    """N proposals: some regions of the trees, then the fitted outlines."""

    regions: Regions
    nodes: Tensor  # (R,) the regions among them
    outlines: Outlines  # the other N - R
    ellipses: Ellipses  # (N,)
    area: Tensor  # (N,)
    wholeness: Tensor  # (N,) log-odds, up to a constant, of a whole thing against a chance patch
    inside: Tensor  # (N, 3, rings, SPOKES) Lab, with the ellipse stretched to a circle
    shares: Tensor  # (N, N) the share of j that lies in i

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
        T("sol",0.56) * regions.convexity
        + T("ell",0.45) * regions.ellipticity
        + T("ole",0.48) * regions.outline[:, LOG_EDGE]
        + T("ov",0.3) * (regions.outline[:, VALLEY] + 0.05).log()
    )
    nodes = _best_of_each_size(regions, form)
    major, minor, angle = (axis[nodes] for axis in regions.axes)
    own = Ellipses(torch.view_as_complex(regions.centroid[nodes].flip(1)), 2 * major, 2 * minor, angle)
    fitted, outlines = pyramid.fit(own), pyramid.search(list(range(min(int(T("l0",1)), pyramid.depth - 1), pyramid.depth)))
    drawn = Ellipses.of_curves(outlines.points)
    ellipses = Ellipses(*map(torch.cat, zip(astuple(own), astuple(drawn), strict=True)))
    # An outline is smooth by construction, so its form is no evidence and its support must count for more.
    wholeness = torch.cat(
        [
            form[nodes] + T("su",1.44) * fitted.support + T("wk",0.62) * fitted.weakest,
            T("cs",5.34) * outlines.support + T("wk",0.62) * outlines.weakest - T("c0",0.46),
        ]
    )
    rim = ellipses.place(1.15 * circle(SPOKES, nodes.device))
    wholeness[sample((~valid).float()[None], rim)[0].amax(1) > 0] = -math.inf
    area = torch.cat([regions.area[nodes], drawn.area])
    inside = _insides(cues.lab, ellipses)
    return Proposals(regions, nodes, outlines, ellipses, area, wholeness, inside, ellipses.shares())


def _best_of_each_size(regions: Regions, merit: Tensor) -> Tensor:
    """The best regions of each octave of area that the frame hardly cuts, less their near copies."""
    pixels = math.prod(regions.shape)
    nodes = torch.nonzero((regions.area > AREAS[0]) & (regions.area < AREAS[1] * pixels) & (regions.cut < 0.15))[:, 0]
    nodes = nodes[merit[nodes].argsort(descending=True, stable=True)]
    octaves, kept = regions.area[nodes].log2().long(), [nodes[:0]]
    for octave in octaves.unique():
        best = nodes[octaves == octave][: 10 * PER_OCTAVE]
        area, centroid = regions.area[best], regions.centroid[best]
        apart = torch.cdist(centroid, centroid) / area.sqrt() + (area.log()[:, None] - area.log()).abs() / 2
        kept.append(best[~(apart < 0.25).tril(-1).any(1)][:PER_OCTAVE])
    return torch.cat(kept)


def _insides(lab: Tensor, ellipses: Ellipses) -> Tensor:
    disc = lab.new_tensor(RINGS)[:, None] * circle(SPOKES, lab.device)
    points = ellipses.place(disc.flatten()).unflatten(1, disc.shape)
    inside = lab.new_zeros(len(points), 3, *disc.shape)
    octaves = (ellipses.minor / 9).log2().round().clamp(0, 3)
    for octave in octaves.unique().tolist():  # wider ellipses are sampled more sparsely, so blurred more
        inside[octaves == octave] = sample(blur(lab, 0.7 * 2**octave), points[octaves == octave]).transpose(0, 1)
    return inside
