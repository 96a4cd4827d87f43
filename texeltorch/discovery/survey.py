"""Discovery: from unlabelled pictures, and any hint, to the first texels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from texeltorch.detection.density import Density
from texeltorch.detection.reading import read, zoom_for, zooms_of
from texeltorch.detection.scoring import NESTED, TWIN, Scorer
from texeltorch.detection.selection import SHARED, select
from texeltorch.discovery.levels import SPENT, choose
from texeltorch.discovery.supervision import Outlines
from texeltorch.images.annotations import Annotation
from texeltorch.network.examples import Examples
from texeltorch.network.tuning import suitability
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.views.filters import blur
from texeltorch.views.pyramid import Pyramid, View
from texeltorch.views.windows import around, shape_of

LIKELY = -1.5  # nats from which a candidate is not labelled as background
DISPUTED = -2.0  # nats from which a whole keeps the texels within it from being pseudo-labels
TELLING = 2.0  # times commoner in the texels than elsewhere, from which a colour is left unlabelled
RIDGE = 0.4  # steps, in standardised brightness, of a pixel against its surroundings
SURVEY_PIXELS = 420_000  # read at each zoom; more see more small texels, and cost time in proportion
# As `LEAST_WIDTHS`. Self-training rounds this zoom up, which leaves room for smaller texels to join.
SURVEY_WIDTHS = {0.1: 16.0, 0.5: 27.0}


@dataclass(frozen=True)
class Survey:
    """What one picture shows: all of it at coarse zooms, and ever smaller windows at fine ones."""

    pyramid: Pyramid
    centre: Sequence[float]  # (row, column) of those windows
    widest: float  # px that no candidate passes
    candidates: Candidates
    scores: Tensor  # (N,)
    texels: Tensor  # the candidates taken for texels, the surest first
    names: tuple[str, ...] = ()  # if a user named kinds here: that of each texel, or ""
    outlines: Outlines | None = None  # what a user drew here

    @staticmethod
    def of(
        pyramid: Pyramid,
        centre: Sequence[float],
        segmenter: Segmenter,
        scorer: Scorer,
        density: Density | None = None,
        widest: float = math.inf,
        finest: float = math.inf,
    ) -> "Survey":
        """Read, and score by the `density` if there is one yet. Nothing is taken."""
        zooms = zooms_of(pyramid, segmenter)
        zooms = [zoom for zoom in zooms if zoom < finest * segmenter.zoom_step] or zooms[-1:]
        windows = [around(centre, SURVEY_PIXELS / zoom**2, pyramid.whole) for zoom in zooms]
        readings = [
            read(pyramid, zoom, segmenter, scorer.region, widest, window)
            for zoom, window in zip(zooms, windows, strict=True)
        ]
        candidates = Candidates.concatenate(readings)
        return Survey(
            pyramid,
            centre,
            widest,
            candidates,
            scorer.scores(candidates, density, widest < math.inf),
            candidates.grid[:0],
        )

    def again(self, segmenter: Segmenter, scorer: Scorer, density: Density | None) -> "Survey":
        """As another segmenter reads the picture, no more finely than its texels call for."""
        diameters = torch.cat(
            [
                self.candidates.diameter[self.texels],
                self.outlines.diameter if self.outlines else self.scores[:0],
            ]
        )
        finest = zoom_for(diameters.quantile, SURVEY_WIDTHS) if len(diameters) else math.inf
        survey = Survey.of(self.pyramid, self.centre, segmenter, scorer, density, self.widest, finest)
        return replace(survey, outlines=self.outlines)

    def traced(self, index: Tensor) -> Outlines:
        """These candidates, as if a user had outlined them and no others."""
        height, width = self.pyramid.picture.shape
        labels = self.candidates.paint(index, (slice(0, height), slice(0, width)), (height, width))
        return Outlines.of(self.pyramid, Annotation(labels.numpy()), is_partial=True)

    def outlined(self) -> "Survey":
        """With the user's outlines as texels, in place of any that they contradict."""
        if self.outlines is None:
            return self
        given, which = self.outlines.matches(self.candidates)
        rank = torch.full_like(self.scores, -math.inf)
        if self.outlines.is_partial:
            rank[self.texels] = self.scores[self.texels].masked_fill(
                self.outlines.overlap(self.candidates)[self.texels] >= 0, -math.inf
            )
        texels = (
            select(self.candidates, rank.index_fill_(0, given, 100), -math.inf)
            if self.outlines.is_partial
            else given
        )
        names = dict(zip(given.tolist(), (self.outlines.names[n] for n in which.tolist()), strict=True))
        return replace(
            self,
            texels=texels,
            scores=self.scores.index_put((given,), self.scores[given].clamp(min=2)),
            names=tuple(names.get(index, "") for index in texels.tolist()) * any(names.values()),
        )

    def overlap(self) -> Tensor:
        """(N,) each candidate's IoU with the texel that it lies on; NaN where that is unknown."""
        pairs, taken = self.candidates.overlaps, torch.zeros_like(self.scores).index_fill_(0, self.texels, 1)
        iou = taken.scatter_reduce(0, pairs.one, pairs.iou * taken[pairs.other], "amax")
        iou[taken.index_add(0, pairs.one, pairs.share * taken[pairs.other]) < SHARED] = math.nan
        given = self.outlines.overlap(self.candidates) if self.outlines else iou
        return given.where(~given.isnan(), iou)

    def rescored(self, scorer: Scorer, density: Density | None) -> "Survey":
        """The same candidates under another density."""
        return replace(self, scores=scorer.scores(self.candidates, density, self.widest < math.inf))

    @property
    def is_labelled(self) -> bool:
        """Whether a user has outlined all its texels."""
        return self.outlines is not None and not self.outlines.is_partial

    @property
    def wholeness(self) -> Tensor:
        """How fit each texel is to stand for all, from 0 to 1. One that the frame cuts hardly is."""
        cut = self.candidates.features["cut by the frame"][self.texels] > 0
        return self.scores[self.texels].sigmoid() ** 4 * torch.where(cut, 1e-3, 1)

    def density(self) -> Density:
        """That of the texels, as each zoom reads them. One that a small window showed stands for many."""
        candidates, pairs = self.candidates, self.candidates.overlaps
        pixels = torch.tensor([float(math.prod(shape_of(grid.window))) for grid in candidates.grids])
        weight = torch.zeros_like(self.scores).index_put_(
            (self.texels,), self.scores[self.texels].sigmoid() / pixels[candidates.grid[self.texels]]
        )
        weight *= len(self.texels) / weight.sum().clamp(min=1e-30)
        one, twin = pairs.one[pairs.iou > TWIN], pairs.other[pairs.iou > TWIN]
        weight /= 1 + one.bincount(minlength=len(weight))
        return Density.of(candidates, weight.index_add(0, twin, weight[one]))

    def examples(self) -> list[Examples]:
        """The texels as pseudo-labels at each zoom. Nothing is known where only a doubtful candidate lies,
        or where a texel may be part of a larger one: to train on such parts would breed ever smaller ones."""
        candidates, pairs, examples, given = self.candidates, self.candidates.overlaps, [], self.outlines
        disputes = (pairs.iou < TWIN) & (pairs.share > NESTED) & (self.scores[pairs.other] > DISPUTED)
        sure = ~torch.isin(self.texels, pairs.one[disputes])
        sure |= sure.sum() <= SPENT
        texels, doubtful = self.texels[sure], (self.scores > LIKELY).nonzero()[:, 0]
        diameters = torch.cat([candidates.diameter[texels], given.diameter if given else self.scores[:0]])
        suits = [float(suitability(diameters * grid.zoom).sum()) for grid in candidates.grids]
        for (window, shape, zoom), own in zip(candidates.grids, suits, strict=True):
            if own > min(0.1, max(suits) / 2):
                view, labels = self.pyramid.view(zoom, window), candidates.paint(texels, window, shape).long()
                known = (labels > 0) | (
                    (candidates.paint(doubtful, window, shape, smooth=False) == 0)
                    & ~_like_texels(view, labels > 0)
                )
                found = Examples(view, labels * view.valid, known & view.valid, self.wholeness[sure])
                examples.append(given.over(found) if given else found)
        return examples


def _like_texels(view: View, inside: Tensor) -> Tensor:
    """(h, w) bool: the pixels whose colour and local contrast are far commoner in the texels than elsewhere.
    Missed texels lie among them, and to label those as background would make sure that they are never found.
    """
    colour = blur(view.exposure.near(view.rgb).standardise(view.rgb), 1)
    colour = torch.stack([colour.mean(0), 2 * (colour[0] - colour[1]), 2 * (colour[2] - colour[1])])
    cell = ((colour * 2.5 + 8).clamp(0, 15).long() * torch.tensor([256, 16, 1])[:, None, None]).sum(0)
    cell += 16**3 * ((colour[0] - blur(colour[:1], 5)[0]) / RIDGE + 2.5).clamp(0, 4).long()
    within, outside = (
        cell[where].bincount(minlength=5 * 16**3) / (where.sum() + 1) for where in (inside, ~inside)
    )
    return (within > TELLING * outside)[cell]


def decided(surveys: Sequence[Survey], floor: float = 0.0) -> list[Survey]:
    """The surveys, with the texels of the levels that pay."""
    choices = choose([one.candidates for one in surveys], [one.scores - floor for one in surveys])
    return [replace(one, texels=texels).outlined() for one, texels in zip(surveys, choices, strict=True)]


def has_texels(surveys: Sequence[Survey]) -> bool:
    return any(len(one.texels) for one in surveys)


def density_of(surveys: Sequence[Survey]) -> Density:
    """One density for the texels of all the pictures."""
    return Density.joined([one.density() for one in surveys if len(one.texels)])
