"""What `diameter=` and `examples=` select, and the hints that a run offers."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from skimage.segmentation import find_boundaries
from torch import Tensor

from texeltorch.detection.density import SIZE_UNIT, Density, coordinates
from texeltorch.detection.scoring import ABSENT, NESTED, Scorer
from texeltorch.detection.selection import select
from texeltorch.discovery.levels import LEVEL_MEMBERS, SPENT, SURE, Level
from texeltorch.discovery.survey import Survey, decided, density_of, has_texels
from texeltorch.errors import TexeltorchError
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.settings import LearnSettings
from texeltorch.trees.kmeans import kmeans

SLACK = 1.4  # a texel this many times wider or narrower than `diameter` still answers to it
LEAST_FILL = 0.45  # IoU of a candidate's box with a user's, from which it can be what was meant
PART_BONUS = 1.5  # nats for each unit of a part's convexity; more prefers markings to small things nearby
GROUPS = 3  # looks told apart among the candidates of a hinted size
LEVELS = 4  # shown to the user
THUMBNAIL = 240  # px, the longest side


def hinted(
    surveys: list[Survey], settings: LearnSettings, segmenter: Segmenter, scorer: Scorer
) -> list[Survey]:
    """The surveys under the hints.

    Boxes round whole things become outlines on the first picture. A diameter, or boxes round parts of the
    things that were found, limit the search to that size.
    """
    first = surveys[0]
    if settings.examples and len(found := anchors(first, settings, first.texels)) == len(settings.examples):
        return [replace(first, outlines=first.traced(found)), *surveys[1:]]
    if (
        settings.diameter
        and not settings.examples
        and has_texels(surveys)
        and _is_usual(settings.diameter, surveys)
    ):
        return surveys  # the hint names the level that was chosen anyway

    # The network does not outline what it takes for parts, so the weightless hierarchies are asked too.
    rivals = [(one, segmenter, scorer) for one in (surveys[:1] if settings.examples else surveys)]
    if segmenter.network:
        plain = Segmenter(None), Scorer.shipped(False)
        rivals += [(Survey.of(one.pyramid, one.centre, *plain), *plain) for one, *_ in rivals]
    best, segmenter, scorer = max(rivals, key=lambda rival: _expected_hits(rival[0], settings))
    if not len(found := anchors(best, settings)):
        if settings.examples:
            raise TexeltorchError(
                "examples: no box holds a texel; each is [x0,y0,x1,y1], tight round one texel"
            )
        return []
    if settings.examples and not _are_parts(best.candidates, found, first):
        return [replace(first, outlines=best.traced(found)), *surveys[1:]]
    density = Density.joined(
        [Density.of(best.candidates, torch.zeros_like(best.scores).index_fill_(0, found, 1))]
    )
    diameter = settings.diameter or density.diameter(0.5)
    is_less = any(
        len(one.texels) and one.candidates.diameter[one.texels].median() > diameter for one in surveys
    )
    narrowest, widest = diameter / SLACK**2, diameter * (SLACK if is_less else SLACK**3)
    surveys = [Survey.of(one.pyramid, one.centre, segmenter, scorer, density, widest) for one in surveys]
    return decided([_near(one, narrowest) for one in surveys])


def _are_parts(candidates: Candidates, index: Tensor, survey: Survey) -> bool:
    """Whether most of these candidates lie within much larger texels of the survey."""
    holds = survey.candidates.hold(
        survey.texels, candidates.centre[index].T.expand(len(survey.texels), -1, -1)
    )
    is_larger = survey.candidates.diameter[survey.texels, None] > SLACK * candidates.diameter[index]
    return bool((holds & is_larger).any(0).float().mean() > 0.5)


def _is_usual(diameter: float, surveys: Sequence[Survey]) -> bool:
    """Whether a diameter is within the common range of the texels."""
    density = density_of(surveys)
    return density.diameter(0.15) / 1.2 < diameter < density.diameter(0.85) * 1.2


def _near(survey: Survey, narrowest: float) -> Survey:
    """Rule out the small candidates. The user vouches for the level, so the best few of the rest are sure."""
    scores = survey.scores.masked_fill(survey.candidates.diameter < narrowest, ABSENT)
    best = scores[select(survey.candidates, scores, ABSENT)[: 2 * SPENT + 1]]
    return replace(survey, scores=scores + (SURE + 1 - best[-1]).clamp(0, 3) if len(best) else scores)


def anchors(survey: Survey, settings: LearnSettings, among: Tensor | None = None) -> Tensor:
    """The candidates, or those `among` some, that the hints point at. Boxes are on this survey's picture."""
    candidates, evidence = survey.candidates, survey.candidates.evidence + _as_parts(survey.candidates)
    if among is not None:
        evidence = torch.full_like(evidence, -math.inf).index_put_((among,), evidence[among])
    if not len(evidence) or not settings.examples:
        diameter = settings.diameter or math.nan
        misfit = ((candidates.diameter / diameter).log() / SIZE_UNIT).square().nan_to_num() / 2
        return _of_diameter(candidates, evidence - misfit, diameter)
    own, boxes = candidates.box, torch.tensor(settings.examples, dtype=torch.float32)[:, None, [1, 0, 3, 2]]
    both = (
        (torch.minimum(own[:, 2:], boxes[..., 2:]) - torch.maximum(own[:, :2], boxes[..., :2]))
        .clamp(min=0)
        .prod(2)
    )
    fill = both / (sum((box[..., 2:] - box[..., :2]).prod(-1) for box in (own, boxes)) - both)
    best = torch.where(fill > LEAST_FILL, 8 * fill.log() + evidence, -math.inf).max(1)
    return best.indices[best.values.isfinite()]


def _as_parts(candidates: Candidates) -> Tensor:
    """(N,) nats to add to the evidence, which was fitted on whole things. It holds the compact parts of a
    sure thing for less than the shadows between such things."""
    pairs = candidates.overlaps
    held = (pairs.share > NESTED) & (pairs.other_share < SLACK**-4) & (candidates.evidence[pairs.other] > 0)
    is_part = torch.zeros_like(candidates.evidence).index_fill_(0, pairs.one[held], 1)
    return is_part * PART_BONUS * candidates.features["convexity"]


def _expected_hits(survey: Survey, settings: LearnSettings) -> float:
    """About how many true things the hints point at."""
    return float(survey.candidates.evidence[anchors(survey, settings)].sigmoid().sum())


def _of_diameter(candidates: Candidates, evidence: Tensor, diameter: float) -> Tensor:
    """Disjoint candidates of about this size, the likeliest first: the group of them that saves most.

    A member saves its evidence over the usual, and the nats by which its group fits it better than all do.
    """
    scores = torch.where((candidates.diameter / diameter).log().abs() < math.log(SLACK), evidence, -math.inf)
    found = select(candidates, scores, -math.inf)
    if len(found) <= SPENT:
        return found[:0]
    found = found[scores[found] > scores[found[SPENT]] - 2]
    place = coordinates(candidates)[found]
    centres, group = kmeans(place, min(GROUPS, 1 + len(found) // LEVEL_MEMBERS), seed=0)
    misfit = (place - centres[group]).square().sum(1)
    gain = scores[found] - scores[found].median() + ((place - place.mean(0)).square().sum(1) - misfit) / 2
    best = found[group == torch.zeros(len(centres)).index_add_(0, group, gain).argmax()]
    return best if len(best) > SPENT else found


def levels_of(surveys: Sequence[Survey], first: object) -> list[Level]:
    """The chosen level, and the likeliest of other sizes. Only in the `first` picture can boxes be given."""
    survey = next(one for one in surveys if len(one.texels))
    candidates, diameter = survey.candidates, float(survey.candidates.diameter[survey.texels].median())
    others = [
        _of_diameter(candidates, candidates.evidence, diameter * SLACK ** (2 * step))
        for step in (-3, -2, -1, 1, 2, 3)
    ]
    others = sorted(
        (one for one in others if len(one)),
        key=lambda one: -float(candidates.evidence[one[: SPENT + 1]].mean()),
    )
    others = [
        one
        for one in others
        if candidates.evidence[one[SPENT]] > -2
        and not _is_usual(round(float(candidates.diameter[one].median())), surveys)
    ]
    return [
        _level(replace(survey, texels=texels), survey.pyramid.picture is first)
        for texels in [survey.texels, *others][:LEVELS]
    ]


def _level(survey: Survey, with_box: bool) -> Level:
    candidates, texels = survey.candidates, survey.texels
    diameters = candidates.diameter[texels]
    place = coordinates(candidates)[texels]
    oddness = (place - place.median(0).values).square().sum(1)
    typical = texels[((survey.wholeness + 1e-9).log() / 4 - oddness).argmax()]
    height, width = survey.pyramid.picture.shape
    box = (
        candidates.box[typical, [1, 0, 3, 2]]
        .round()
        .long()
        .clamp(min=0)
        .minimum(torch.tensor([width, height] * 2))
    )
    window = candidates.grids[int(candidates.grid[typical])].window
    view = survey.pyramid.view(THUMBNAIL / max(span.stop - span.start for span in window), window)
    thumbnail = (view.rgb.permute(1, 2, 0) * 255).byte()
    outlines = find_boundaries(candidates.paint(texels, window, view.shape).numpy(), mode="inner")
    thumbnail[torch.from_numpy(outlines)] = torch.tensor([255, 0, 255], dtype=torch.uint8)
    return Level(float(diameters.median()), len(texels), box.tolist() if with_box else [], thumbnail)
