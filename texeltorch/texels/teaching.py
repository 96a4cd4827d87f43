"""Self-training: the texels that are found teach the network and the law, which then find them better."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from torch import Tensor

from texeltorch.devices import own_numerics, pick_device
from texeltorch.errors import NothingRepeatsError, TexeltorchError
from texeltorch.images.annotations import Annotations
from texeltorch.images.picture import Picture
from texeltorch.network.tuning import blended, tune
from texeltorch.network.unet import Network
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.settings import LearnSettings
from texeltorch.texels.adaptation import adapted
from texeltorch.texels.discovery import Survey, decided, law_of
from texeltorch.texels.hints import hinted, levels_of
from texeltorch.texels.levels import SURE, Level
from texeltorch.texels.reading import zooms_of
from texeltorch.texels.scoring import Scorer
from texeltorch.texels.supervision import Outlines
from texeltorch.views.pyramid import Pyramid

log = logging.getLogger("texeltorch")

MOST_LABELLED = 32  # pictures that teach; tuning draws too few patches to gain from more
SAMPLED_PICTURES = 3  # learned from; each more costs about a fifth more time
# Where in a list of pictures to look for some in which a thing repeats.
TRIED_TWELFTHS = (0, 4, 8, 2, 6, 10, 1, 5, 9, 3, 7, 11)
OVERCONFIDENCE = 0.4  # nats by which what has been taught scores too well; less drifts to fragments
STEPS = (50, 110)  # of tuning in each round, after which the texels are found anew
# `teach` reads none of these, so a sweep teaches once.
UNION_SETTINGS = ("K", "Lambda", "costs", "parts", "kinds", "not_examples")

Progress = Callable[[float], object]  # is told the share that is done; what it raises ends the learning


@dataclass(frozen=True)
class Taught:
    """The texels of the training pictures, and what found them."""

    surveys: list[Survey]  # each with some texels
    segmenter: Segmenter
    scorer: Scorer
    widest: float  # px that no candidate may pass
    levels: list[Level]
    losses: list[float]


@own_numerics()
def teach(
    pictures: Sequence[Picture],
    settings: LearnSettings,
    annotations: Annotations | None = None,
    progress: Progress | None = None,
) -> Taught:
    """Discover the texel of the pictures, or take it from their annotations, and tune the prior to it."""
    prior = Network.prior(pick_device(settings.device)) if settings.refine else None
    segmenter, scorer = Segmenter(prior and prior.frozen()), Scorer.shipped(settings.refine)
    progress, losses, widest = progress or (lambda share: None), list[Tensor](), math.inf
    log.info("Learning from the labels" if annotations else "Looking for what repeats")
    progress(0.0)
    if annotations:
        outlines = _outlines(pictures, annotations, settings)
        surveys, is_familiar = _labelled(outlines[:SAMPLED_PICTURES], segmenter, scorer)
        first = None
    else:
        surveys, first, widest = _discovered(pictures, settings, segmenter, scorer)
        outlines, is_familiar = [], widest == math.inf
    levels = levels_of(surveys, first) if first else []
    network, is_complete = prior and Network.of(prior.state_dict()), bool(outlines) and not settings.partial
    for number, steps in enumerate([sum(STEPS)] if is_complete else STEPS):
        law = law_of(surveys).without_embedding() if any(len(one.texels) for one in surveys) else None
        if network and prior:
            log.info("Tuning the network: %d steps", steps)
            examples = [] if is_complete else [each for one in surveys for each in one.examples()]
            for own, survey in zip_longest(outlines, [] if is_complete else surveys[: len(outlines)]):
                examples += own.examples(
                    zooms_of(own.pyramid, segmenter), survey.candidates.grids if survey else []
                )
            for loss in tune(network, examples, steps, [settings.seed, number]):
                losses.append(loss)
                progress(len(losses) / (sum(STEPS) + 1))
            segmenter = Segmenter(blended(network, prior).frozen())
            again = [one.again(segmenter, scorer, law if settings.has_hint else None) for one in surveys]
        else:
            again = [one.rescored(scorer, law) for one in surveys] if law else surveys
        if outlines:
            surveys = _guided(again, scorer)
        else:
            surveys = _renewed(surveys, again, OVERCONFIDENCE if widest == math.inf else SURE)
    if not any(len(one.texels) for one in surveys):
        raise TexeltorchError(
            "labels: no outline could be learned; are they round whole things of this picture?"
        )
    scorer = scorer if widest < math.inf else adapted(scorer, surveys, is_complete)
    surveys = [one for one in surveys if len(one.texels)]
    if network and prior:
        segmenter = Segmenter(blended(network, prior), prior if is_familiar else None)
    return Taught(
        surveys, segmenter, scorer, widest, levels or levels_of(surveys, None)[:1], [*map(float, losses)]
    )


def _outlines(
    pictures: Sequence[Picture], annotations: Annotations, settings: LearnSettings
) -> list[Outlines]:
    """Those of up to MOST_LABELLED pictures, spread over the list; the richest first."""
    outlines = []
    for index in list(annotations)[:: (len(annotations) - 1) // MOST_LABELLED + 1]:
        picture = pictures[index].masked(settings.roi, settings.exclude)
        outlines.append(Outlines.of(Pyramid(picture), annotations[index](picture), settings.partial))
    if not any(one.names for one in outlines):
        raise TexeltorchError("labels: there is no outline to learn from")
    return sorted(outlines, key=lambda one: -len(one.names))


def _labelled(outlines: list[Outlines], segmenter: Segmenter, scorer: Scorer) -> tuple[list[Survey], bool]:
    """Surveys of labelled pictures, and whether the prior sees the outlined things much as the user does."""
    surveys = [
        replace(Survey.of(one.pyramid, one.middle, segmenter, scorer), outlines=one) for one in outlines
    ]
    seen = sum(
        int((one.scores[own.matches(one.candidates)[0]] > SURE).sum())
        for one, own in zip(surveys, outlines, strict=True)
    )
    is_familiar = seen > sum(len(one.names) for one in outlines) / 2
    return _guided(surveys, scorer) if is_familiar else [one.outlined() for one in surveys], is_familiar


def _guided(surveys: list[Survey], scorer: Scorer) -> list[Survey]:
    """The outlined texels, and where the outlines are partial, their like."""
    surveys = [one.outlined() for one in surveys]
    if not any(len(one.texels) and one.outlines and one.outlines.is_partial for one in surveys):
        return surveys
    law = law_of(surveys).scaled(math.nan)
    scorer = adapted(scorer, surveys, are_true=False, unclaimed=1)
    return decided([one.rescored(scorer, law) for one in surveys], OVERCONFIDENCE)


def _discovered(
    pictures: Sequence[Picture], settings: LearnSettings, segmenter: Segmenter, scorer: Scorer
) -> tuple[list[Survey], Picture, float]:
    """Surveys with their first texels, the first picture, and the diameter that a hint lets none pass."""
    surveys, first = _sample(pictures, settings, segmenter, scorer)
    surveys, widest = (
        hinted(surveys, settings, segmenter, scorer) if settings.has_hint else (surveys, math.inf)
    )
    if not (surveys := [one for one in surveys if len(one.texels)]):
        raise NothingRepeatsError(f"nothing repeats in {first.name}: no texel to learn")
    if not settings.has_hint:  # the surest texels vouch for their look-alikes of any size
        law = law_of(surveys).scaled(math.nan)
        surveys = _renewed(surveys, [one.rescored(scorer, law) for one in surveys], 0)
    return surveys, first, widest


def _renewed(before: list[Survey], again: list[Survey], floor: float) -> list[Survey]:
    """The texels by the new scores, or as before if none is left."""
    return [one for one in decided(again, floor) if len(one.texels)] or before


def _sample(
    pictures: Sequence[Picture], settings: LearnSettings, segmenter: Segmenter, scorer: Scorer
) -> tuple[list[Survey], Picture]:
    """A few pictures, spread over the list, with the texels that they agree on; and the list's first."""
    surveys = list[Survey]()
    for index in dict.fromkeys(len(pictures) * twelfth // 12 for twelfth in TRIED_TWELFTHS):
        pyramid = Pyramid(pictures[index].masked(settings.roi, settings.exclude))
        centre = pyramid.busiest()
        if index == 0:
            first = pyramid.picture
            if settings.examples:
                x0, y0, x1, y1 = settings.examples[0]
                centre = (y0 + y1) / 2, (x0 + x1) / 2
        survey = Survey.of(pyramid, centre, segmenter, scorer)
        if (index == 0 and settings.has_hint) or len(decided([survey])[0].texels):
            surveys.append(survey)
        if len(surveys) == SAMPLED_PICTURES:
            break
    return decided(surveys) if surveys else [], first
