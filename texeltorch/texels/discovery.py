"""Discovery: from unlabelled pictures, and any hint, to the first texels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from texeltorch.network.examples import Examples
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.segmenters import WIDTHS, Segmenter
from texeltorch.texels.law import Law
from texeltorch.texels.levels import SPENT, choose
from texeltorch.texels.reading import read, zooms_of
from texeltorch.texels.scoring import NESTED, TWIN, Scorer
from texeltorch.views.pyramid import Pyramid
from texeltorch.views.windows import around, shape_of

LIKELY = -1.5  # nats from which a candidate is not taught as background
DISPUTED = -2.0  # nats from which a whole keeps the texels within it from being taught
SURVEY_PIXELS = 420_000  # read at each zoom; more see more small texels, and cost time in proportion


@dataclass(frozen=True)
class Survey:
    """What one picture shows: all of it at coarse zooms, and ever smaller windows at fine ones."""

    pyramid: Pyramid
    centre: tuple[float, float]  # (row, column) of those windows
    widest: float  # px that no candidate passes
    candidates: Candidates
    scores: Tensor  # (N,)
    texels: Tensor  # the candidates taken for texels, the surest first
    names: tuple[str, ...] = ()  # if a user named kinds here: that of each texel, or ""

    @staticmethod
    def of(
        pyramid: Pyramid,
        centre: tuple[float, float],
        segmenter: Segmenter,
        scorer: Scorer,
        law: Law | None = None,
        widest: float = math.inf,
    ) -> "Survey":
        """Read, and score by the `law` if there is one yet. Nothing is taken."""
        zooms = zooms_of(pyramid, segmenter)
        windows = [around(centre, SURVEY_PIXELS / zoom**2, pyramid.whole) for zoom in zooms]
        levels = [
            read(pyramid, zoom, segmenter, scorer.region, widest, window)
            for zoom, window in zip(zooms, windows, strict=True)
        ]
        candidates = Candidates.concatenate(levels)
        return Survey(
            pyramid,
            centre,
            widest,
            candidates,
            scorer.scores(candidates, law, widest < math.inf),
            candidates.grid[:0],
        )

    def rescored(self, scorer: Scorer, law: Law) -> "Survey":
        """The same candidates under another law."""
        return replace(self, scores=scorer.scores(self.candidates, law, self.widest < math.inf))

    @property
    def wholeness(self) -> Tensor:
        """How fit each texel is to stand for all, from 0 to 1. One that the frame cuts hardly is."""
        cut = self.candidates.features["cut by the frame"][self.texels] > 0
        return self.scores[self.texels].sigmoid() ** 4 * torch.where(cut, 1e-3, 1)

    def law(self) -> Law:
        """The law of the texels, as each zoom reads them. One that a small window showed stands for many."""
        candidates, pairs = self.candidates, self.candidates.overlaps
        seen = torch.tensor([float(math.prod(shape_of(grid.window))) for grid in candidates.grids])[
            candidates.grid
        ]
        weight = torch.zeros_like(self.scores).index_put_(
            (self.texels,), self.scores[self.texels].sigmoid() / seen[self.texels]
        )
        weight *= len(self.texels) / weight.sum().clamp(min=1e-30)
        one, twin = pairs.one[pairs.iou > TWIN], pairs.other[pairs.iou > TWIN]
        weight /= 1 + one.bincount(minlength=len(weight))
        return Law.of(candidates, weight.index_add(0, twin, weight[one]))

    def examples(self) -> list[Examples]:
        """The texels as pseudo-labels at each zoom. Nothing is known where only a doubtful candidate lies,
        or where a texel may be part of a larger one: to teach such parts would breed ever smaller ones."""
        candidates, pairs, examples = self.candidates, self.candidates.overlaps, []
        disputed = pairs.one[
            (pairs.iou < TWIN) & (pairs.share > NESTED) & (self.scores[pairs.other] > DISPUTED)
        ]
        sure = ~torch.isin(self.texels, disputed)
        sure |= sure.sum() <= SPENT
        texels, doubtful = self.texels[sure], (self.scores > LIKELY).nonzero()[:, 0]
        for window, shape, zoom in candidates.grids:
            if (candidates.diameter[texels] * zoom > WIDTHS[0]).any():
                view, labels = self.pyramid.view(zoom, window), candidates.paint(texels, window, shape).long()
                known = (labels > 0) | (candidates.paint(doubtful, window, shape) == 0)
                examples.append(Examples(view, labels * view.valid, known & view.valid, self.wholeness[sure]))
        return examples


def decided(surveys: Sequence[Survey], floor: float = 0.0) -> list[Survey]:
    """The surveys, with the texels of the levels that pay."""
    choices = choose([one.candidates for one in surveys], [one.scores - floor for one in surveys])
    return [replace(one, texels=texels) for one, texels in zip(surveys, choices, strict=True)]


def law_of(surveys: Sequence[Survey]) -> Law:
    """One law for the texels of all the pictures."""
    return Law.joined([one.law() for one in surveys if len(one.texels)])
