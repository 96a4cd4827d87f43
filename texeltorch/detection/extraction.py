"""Extraction (ICCV 2007, section 6): read a picture at every zoom that the density calls for, score all the
candidates, and keep the best disjoint ones."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from texeltorch.detection.density import SIZE_UNIT, Density
from texeltorch.detection.inspection import FLOOR, Findings, inspect
from texeltorch.detection.reading import MARGIN, read, zoom_for, zooms_of
from texeltorch.detection.scoring import Scorer, candidate_features
from texeltorch.detection.selection import select
from texeltorch.images.picture import Window
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.segmenters import WIDTHS, Features, Segmenter
from texeltorch.views.pyramid import Pyramid
from texeltorch.views.windows import tiles, widened

BLOCK = 1650  # px of the finest view, the side of what is scored at once; bounds the memory
TELLING_TEXELS = 100  # in a block, from which its magnification is taken for the whole picture
MOST_SCALE = 4.0  # a magnification is sought up to this many times the learned one, and down to its inverse
# Nats for each texel, and once for all, by which another magnification must fit better than the learned one.
RESCALING_COST = 0.3, 10.0


class Scored(NamedTuple):
    """A picture's candidates under a density."""

    candidates: Candidates
    scores: Tensor  # (N,) by `Scorer.candidate`
    scale: float  # the texels' width here over their learned width
    findings: Findings


class Block(NamedTuple):
    """The same for a part of a picture, with the features that were weighed."""

    candidates: Candidates
    scores: Tensor
    scale: float
    features: Features

    @property
    def texel_count(self) -> int:
        """Of a thinned block."""
        return int((self.scores > 0).sum())


def score_picture(
    pyramid: Pyramid,
    segmenter: Segmenter,
    scorer: Scorer,
    density: Density,
    scale: float | None,
    widest: float,
    floor: float,
) -> Scored:
    """A large picture is scored in blocks, and keeps only the candidates that `select` takes from `floor`."""
    density = density.colourless() if pyramid.picture.is_grey else density
    cores = [*tiles(pyramid.whole, BLOCK * (scale or 1) / zoom_for(density.diameter))]

    def score(core: Window, scale: float | None) -> Block:
        block = _score_block(pyramid, core, segmenter, scorer, density, scale, widest)
        return _thinned(block, core, floor) if cores[1:] else block

    blocks = []
    for core in cores:
        blocks.append(score(core, scale))
        scale = blocks[-1].scale if blocks[-1].texel_count >= TELLING_TEXELS else scale
    # Left to itself, an empty block would take its dust for texels at another magnification.
    scale = scale or max(blocks, key=lambda one: one.texel_count).scale
    blocks = [
        one if one.scale == scale else score(core, scale) for one, core in zip(blocks, cores, strict=True)
    ]
    candidates, scores, features = _joined(blocks)
    findings = inspect(pyramid, segmenter.prior, candidates, features, scores)
    return Scored(candidates, scores, scale, findings)


def _score_block(
    pyramid: Pyramid,
    core: Window,
    segmenter: Segmenter,
    scorer: Scorer,
    density: Density,
    scale: float | None,
    widest: float,
) -> Block:
    """Finer zooms are added for as long as the texels found are too small for the finest so far."""
    learned, readings = zoom_for(density.diameter), list[Candidates]()
    needed, coarsest = learned / (scale or 1), WIDTHS[0] / (density.diameter(1) * (scale or 1))
    zooms = zooms_of(pyramid, segmenter, needed)
    zooms = [zoom for zoom in zooms if zoom > coarsest] or zooms[:1]
    while True:
        while zooms and (not readings or readings[-1].grids[0].zoom < 0.999 * needed):
            window = widened(core, MARGIN / (zoom := zooms.pop()), pyramid.whole)
            readings.append(read(pyramid, zoom, segmenter, scorer.region, widest * (scale or 1), window))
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
        features = candidate_features(candidates, density.scaled(scale))
        scores = scorer.weigh(features, widest < math.inf)
    return Block(candidates, scores, scale, features)


def _thinned(block: Block, core: Window, floor: float) -> Block:
    """Only what extraction or inspection would select. Both blocks keep a texel on a seam, and one wins."""
    candidates, scores, scale, features = block
    kept = torch.cat([select(candidates, scores, least) for least in {floor, FLOOR}]).unique()
    start, stop = torch.tensor([(span.start, span.stop) for span in core]).T
    centre, slack = candidates.centre[kept], candidates.diameter[kept, None] / 4
    kept = kept[((centre > start - slack) & (centre < stop + slack)).all(1)]
    return Block(candidates[kept], scores[kept], scale, {name: row[kept] for name, row in features.items()})


def _joined(blocks: list[Block]) -> tuple[Candidates, Tensor, Features]:
    if not blocks[1:]:  # which keeps the overlaps that are known
        return blocks[0].candidates, blocks[0].scores, blocks[0].features
    return (
        Candidates.concatenate([one.candidates for one in blocks]),
        torch.cat([one.scores for one in blocks]),
        {name: torch.cat([one.features[name] for one in blocks]) for name in blocks[0].features},
    )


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
