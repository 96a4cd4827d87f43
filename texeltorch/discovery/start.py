"""The first texels: from a user's labels, from hints, or unaided."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from texeltorch.detection.scoring import Scorer
from texeltorch.discovery.adaptation import adapted
from texeltorch.discovery.hints import hinted
from texeltorch.discovery.levels import SURE
from texeltorch.discovery.supervision import Outlines
from texeltorch.discovery.survey import Survey, decided, density_of, has_texels
from texeltorch.discovery.wholes import repeating_wholes
from texeltorch.errors import NothingRepeatsError, TexeltorchError
from texeltorch.images.annotations import Annotations
from texeltorch.images.picture import Picture
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.settings import LearnSettings
from texeltorch.views.pyramid import Pyramid

SAMPLED_PICTURES = 3  # that are surveyed; each more costs about a third more time
FEW = 12  # first texels, under which a picture is surveyed twice
MOST_LABELLED = 32  # pictures that the network is tuned on; tuning draws too few patches to gain from more
# Where in a list of pictures to look for some in which a thing repeats.
TRIED_TWELFTHS = (0, 4, 8, 2, 6, 10, 1, 5, 9, 3, 7, 11)


class Start(NamedTuple):
    surveys: list[Survey]
    outlines: list[Outlines]  # those of the surveys, and of any further labelled pictures
    first: Picture | None  # on which boxes would be given, if it was read
    is_familiar: bool  # whether the prior takes the outlined things for texels by itself


def unaided(
    pictures: Sequence[Picture], settings: LearnSettings, segmenter: Segmenter, scorer: Scorer
) -> Start:
    """From the pictures alone, and any hint."""
    surveys, first = _sample(pictures, settings, segmenter, scorer)
    surveys = hinted(surveys, settings, segmenter, scorer) if settings.has_hint else surveys
    if not (surveys := [one for one in surveys if len(one.texels) or one.outlines]):
        raise NothingRepeatsError(f"nothing repeats in {first.name}: no texel to learn")
    if not settings.has_hint and len(wholes := repeating_wholes(surveys[0])):
        surveys[0] = replace(surveys[0], outlines=(outlines := surveys[0].traced(wholes)))
        return Start(_given(surveys), [outlines], first, False)
    return _start(surveys, [one.outlines for one in surveys if one.outlines], first, scorer)


def supervised(
    pictures: Sequence[Picture],
    annotations: Annotations,
    settings: LearnSettings,
    segmenter: Segmenter,
    scorer: Scorer,
) -> Start:
    """From up to MOST_LABELLED labelled pictures, spread over the list. The richest are surveyed."""
    has_boxes, outlines = bool(settings.examples or settings.not_examples), []
    if has_boxes and 0 not in annotations:
        raise TexeltorchError(
            "boxes lie on the first picture, so with labels= that picture must have labels too"
        )
    for index in list(annotations)[:: (len(annotations) - 1) // MOST_LABELLED + 1]:
        picture = pictures[index].masked(settings.roi, settings.exclude)
        outlines.append(Outlines.of(Pyramid(picture), annotations[index](picture), settings.partial))
    if not any(one.names for one in outlines):
        raise TexeltorchError("labels: there is no outline to learn from")
    outlines[has_boxes:] = sorted(outlines[has_boxes:], key=lambda one: -len(one.names))
    surveys = [
        replace(Survey.of(one.pyramid, one.middle, segmenter, scorer), outlines=one)
        for one in outlines[:SAMPLED_PICTURES]
    ]
    return _start(surveys, outlines, None, scorer)


def settled(surveys: list[Survey], scorer: Scorer, is_familiar: bool, floor: float) -> list[Survey]:
    """With the texels that the scores call for, and that agree with any outlines."""
    if not any(one.outlines for one in surveys):
        return decided(surveys, floor)
    given = _given(surveys)
    if not has_texels(given) or any(one.is_labelled for one in surveys):
        return given
    scorer = adapted(scorer, given, unclaimed=1)
    return decided(
        [
            one.rescored(scorer, None if is_familiar else density_of(given).scaled(math.nan))
            for one in surveys
        ],
        floor,
    )


def _start(surveys: list[Survey], outlines: list[Outlines], first: Picture | None, scorer: Scorer) -> Start:
    given = [(one.scores[own.matches(one.candidates)[0]], own) for one in surveys if (own := one.outlines)]
    if 2 * sum(int((scores > SURE).sum()) for scores, _ in given) < sum(len(own.names) for _, own in given):
        return Start(_given(surveys), outlines, first, False)
    surveys = settled(surveys, scorer, True, 0) if outlines else surveys
    if surveys[0].widest == math.inf and not surveys[0].is_labelled:
        density = density_of(surveys).scaled(math.nan)  # the surest vouch for look-alikes of any size
        again = decided([one.rescored(scorer, density) for one in surveys])
        surveys = again if has_texels(again) else surveys
    return Start(surveys, outlines, first, True)


def _given(surveys: list[Survey]) -> list[Survey]:
    """With no texels but the outlined ones."""
    return [replace(one, texels=one.texels[:0]).outlined() for one in surveys]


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
        survey = _surveyed(pyramid, centre, segmenter, scorer)
        if (index == 0 and settings.has_hint) or len(survey.texels):
            surveys.append(survey)
        if len(surveys) == SAMPLED_PICTURES:
            break
    return decided(surveys) if surveys else [], first


def _surveyed(pyramid: Pyramid, centre: Sequence[float], segmenter: Segmenter, scorer: Scorer) -> Survey:
    """Few texels are a poor start, so the network then gets a second look at another exposure."""
    (survey,) = decided([Survey.of(pyramid, centre, segmenter, scorer)])
    if segmenter.network and 0 < len(survey.texels) < FEW:
        (second,) = decided([Survey.of(pyramid.evenly_exposed(), centre, segmenter, scorer)])
        if len(second.texels) > len(survey.texels):
            return replace(second, pyramid=pyramid)
    return survey
