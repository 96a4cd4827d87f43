"""Self-training: the texels that are found teach the network and the law, which then find them better."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from texeltorch.devices import own_numerics, pick_device
from texeltorch.errors import NothingRepeatsError
from texeltorch.images.annotations import Annotations
from texeltorch.images.picture import Picture
from texeltorch.network.tuning import tune
from texeltorch.network.unet import Network
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.settings import LearnSettings
from texeltorch.texels.discovery import Survey, decided, law_of
from texeltorch.texels.hints import hinted, levels_of
from texeltorch.texels.levels import SURE, Level
from texeltorch.texels.scoring import Scorer
from texeltorch.views.pyramid import Pyramid

log = logging.getLogger("texeltorch")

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
    """Discover the texel of the pictures, and tune the prior to it."""
    device = pick_device(settings.device)
    network = Network.prior(device) if settings.refine else None
    segmenter, scorer = Segmenter(network), Scorer.shipped(settings.refine)
    log.info("Looking for what repeats")
    progress = progress or (lambda share: None)
    progress(0.0)
    surveys, first = _sample(pictures, settings, segmenter, scorer)
    surveys, widest = (
        hinted(surveys, settings, segmenter, scorer) if settings.has_hint else (surveys, math.inf)
    )
    if not (surveys := [one for one in surveys if len(one.texels)]):
        raise NothingRepeatsError(f"nothing repeats in {first.name}: no texel to learn")
    if network and widest == math.inf:  # or else a hint has chosen parts, which the prior would rule out
        segmenter = Segmenter(network, Network.prior(device))
    if not settings.has_hint:  # the surest texels vouch for their look-alikes of any size
        law = law_of(surveys).scaled(math.nan)
        surveys = _renewed(surveys, [one.rescored(scorer, law) for one in surveys], 0)
    levels, losses = levels_of(surveys, first), []
    for number, steps in enumerate(STEPS):
        progress((1 + number) / (1 + len(STEPS)))
        law = law_of(surveys).without_embedding()  # the network's features are about to change
        if network is None:
            again = [one.rescored(scorer, law) for one in surveys]
        else:
            log.info("Tuning the network: round %d of %d", number + 1, len(STEPS))
            examples = [each for one in surveys for each in one.examples()]
            losses += tune(network, examples, steps, [settings.seed, number])
            again = [
                Survey.of(
                    one.pyramid, one.centre, segmenter, scorer, law if settings.has_hint else None, widest
                )
                for one in surveys
            ]
        surveys = _renewed(surveys, again, OVERCONFIDENCE if widest == math.inf else SURE)
    return Taught(surveys, segmenter, scorer.less(OVERCONFIDENCE if network else 0), widest, levels, losses)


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
