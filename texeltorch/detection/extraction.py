"""Extraction (ICCV 2007, section 6): read a picture at every zoom that the density calls for, score all the
candidates, and keep the best disjoint ones."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from texeltorch.detection.density import SIZE_UNIT, Density
from texeltorch.detection.inspection import Findings, inspect
from texeltorch.detection.reading import read, zoom_for, zooms_of
from texeltorch.detection.scoring import Scorer, candidate_features
from texeltorch.detection.selection import select
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.views.pyramid import Pyramid

MOST_SCALE = 4.0  # a magnification is sought up to this many times the learned one, and down to its inverse
# Nats for each texel, and once for all, by which another magnification must fit better than the learned one.
RESCALING_COST = 0.3, 10.0


class Scored(NamedTuple):
    """A picture's candidates under a density."""

    candidates: Candidates
    scores: Tensor  # (N,) by `Scorer.candidate`
    scale: float  # the texels' width here over their learned width
    findings: Findings


def score_picture(
    pyramid: Pyramid,
    segmenter: Segmenter,
    scorer: Scorer,
    density: Density,
    scale: float | None,
    widest: float,
    usual: Findings,
) -> Scored:
    """Finer zooms are added for as long as the texels found are too small for the finest so far."""
    density = density.colourless() if pyramid.picture.is_grey else density
    learned = zoom_for(density.diameter)
    needed = learned / (scale or 1)
    zooms, readings = zooms_of(pyramid, segmenter, needed), list[Candidates]()
    while True:
        while zooms and (not readings or readings[-1].grids[0].zoom < 0.999 * needed):
            readings.append(read(pyramid, zooms.pop(), segmenter, scorer.region, widest * (scale or 1)))
        candidates, finest = Candidates.concatenate(readings), readings[-1].grids[0].zoom
        features = candidate_features(candidates, density.scaled(scale or math.nan))
        scores = scorer.weigh(features, widest < math.inf)
        diameters = candidates.diameter[select(candidates, scores, 0)]
        if len(diameters):
            needed = zoom_for(diameters.quantile)
        elif scale is None:
            needed = min(learned * MOST_SCALE, finest * segmenter.zoom_step)
        if not zooms or needed < finest * segmenter.zoom_step**0.75:
            break
    if scale is None:
        scale = _magnification(diameters, density)
        scores = scorer.weigh(
            features := candidate_features(candidates, density.scaled(scale)), widest < math.inf
        )
    findings = inspect(pyramid, segmenter.prior, candidates, features, scores, usual)
    return Scored(candidates, scores, scale, findings)


def _magnification(diameters: Tensor, density: Density) -> float:
    """The scale at which the density best fits the texels that were found regardless of size."""
    if not len(diameters):
        return 1.0
    shifts = torch.linspace(-1, 1, 29) * math.log(MOST_SCALE)
    sizes = diameters.sort().values[:: len(diameters) // 200 + 1].log()
    apart = ((sizes[:, None] - density.size) / SIZE_UNIT - shifts[:, None, None] / SIZE_UNIT).square_()
    kernel = apart.clamp_(max=50).mul_(-0.5).exp_()  # an exponential that underflows is slow
    weight = density.weight * density.size.exp()  # by width, so that a few specks or slivers have little say
    nats = (kernel @ weight / weight.sum() + 0.02).log() @ sizes.softmax(0) - (
        RESCALING_COST[0] + RESCALING_COST[1] / len(diameters)
    ) * (shifts.abs() > 1e-3)
    return math.exp(shifts[nats.argmax()])
