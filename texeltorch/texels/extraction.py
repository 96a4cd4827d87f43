"""Extraction (ICCV 2007, section 6): read a picture at every zoom that the law calls for, score all the
candidates, and keep the best disjoint ones."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from texeltorch.network.unet import Network
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.texels.law import SIZE_UNIT, Law
from texeltorch.texels.reading import read, zooms_of
from texeltorch.texels.scoring import Scorer
from texeltorch.texels.selection import select
from texeltorch.views.pyramid import Pyramid
from texeltorch.views.windows import around

# Quantiles of the texels' diameters, and the px that each must have at the finest zoom. More is truer, and
# slower as its square.
LEAST_WIDTHS = {0.1: 16.0, 0.5: 27.0}
LEAST_VOUCHING = 0.6  # under which a picture is empty; see `_vouching`
MOST_SCALE = 4.0  # a magnification is sought up to this many times the learned one, and down to its inverse
# Nats for each texel, and once for all, by which another magnification must fit better than the learned one.
RESCALING_COST = 0.3, 10.0


class Scored(NamedTuple):
    """A picture's candidates under a law."""

    candidates: Candidates
    scores: Tensor  # (N,) by `Scorer.candidate`
    scale: float  # the texels' width here over their learned width


def score_picture(
    pyramid: Pyramid, segmenter: Segmenter, scorer: Scorer, law: Law, scale: float | None, widest: float
) -> Scored:
    """Finer zooms are added for as long as the texels found are too small for the finest so far."""
    law = law.colourless() if pyramid.picture.is_grey else law
    zooms, levels = zooms_of(pyramid, segmenter), list[Candidates]()
    learned = max(width / law.diameter(share) for share, width in LEAST_WIDTHS.items())
    needed = learned / (scale or 1)
    while True:
        while zooms and (not levels or levels[-1].grids[0].zoom < needed):
            levels.append(read(pyramid, zooms.pop(), segmenter, scorer.region, widest * (scale or 1)))
        candidates, finest = Candidates.concatenate(levels), levels[-1].grids[0].zoom
        scores = scorer.scores(candidates, law.scaled(scale or math.nan), widest < math.inf)
        diameters = candidates.diameter[select(candidates, scores, 0)]
        if len(diameters):
            needed = max(width / float(diameters.quantile(share)) for share, width in LEAST_WIDTHS.items())
        elif scale is None:
            needed = min(learned * MOST_SCALE, finest * segmenter.zoom_step)
        if not zooms or needed < finest * segmenter.zoom_step**0.75:
            break
    if scale is None:
        scale = _magnification(diameters, law)
        scores = scorer.scores(candidates, law.scaled(scale), widest < math.inf)
    if (
        segmenter.prior
        and len(scores)
        and _vouching(pyramid, segmenter.prior, candidates, scores) < LEAST_VOUCHING
    ):
        scores = torch.full_like(scores, -math.inf)
    return Scored(candidates, scores, scale)


def _vouching(pyramid: Pyramid, prior: Network, candidates: Candidates, scores: Tensor) -> float:
    """How far the prior alone takes the best texels for things; 0 to 1.

    A tuned network finds its texel's likeness even in noise or on a page of text. The prior has seen those.
    """
    best = select(candidates, scores, min(0.0, float(scores.max()) - 1))
    vouching = 0.0
    for width in (20, 36, 11):  # px; a second look is taken only if the first one leaves doubt
        if vouching < 0.85:
            zoom = min(2, width / float(candidates.diameter[best].median()))
            view = pyramid.view(
                zoom, around(candidates.centre[best[0]].tolist(), 100_000 / zoom**2, pyramid.whole)
            )
            inside = prior.predict(prior.input_of(view.rgb, view.exposure))[0][0].sigmoid().flatten()
            labels = candidates.paint(best, view.window, view.shape).flatten()
            mean = labels.bincount(inside, len(best) + 1) / labels.bincount(minlength=len(best) + 1)
            vouching = max(vouching, float(mean[1:].nanquantile(0.75)))
    return vouching


def _magnification(diameters: Tensor, law: Law) -> float:
    """The scale at which the law best fits the texels that were found regardless of size."""
    if not len(diameters):
        return 1.0
    shifts = torch.linspace(-1, 1, 29) * math.log(MOST_SCALE)
    sizes = diameters.sort().values[:: len(diameters) // 200 + 1].log()
    kernel = (-(((sizes[:, None] - law.size - shifts[:, None, None]) / SIZE_UNIT) ** 2) / 2).exp()
    weight = law.weight * law.size.exp()  # by width, so that a few specks or slivers have little say
    nats = (kernel @ weight / weight.sum() + 0.02).log() @ sizes.softmax(0) - (
        RESCALING_COST[0] + RESCALING_COST[1] / len(diameters)
    ) * (shifts.abs() > 1e-3)
    return math.exp(shifts[nats.argmax()])
