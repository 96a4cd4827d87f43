"""Self-training: the texels that are found become pseudo-labels for the network and the scorer."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.detection.inspection import Findings, inspect
from texeltorch.detection.reading import zooms_of
from texeltorch.detection.scoring import Scorer, candidate_features
from texeltorch.devices import own_numerics, pick_device
from texeltorch.discovery.adaptation import adapted
from texeltorch.discovery.hints import levels_of
from texeltorch.discovery.levels import SURE, Level
from texeltorch.discovery.start import settled, supervised, unaided
from texeltorch.discovery.supervision import Outlines
from texeltorch.discovery.survey import Survey, density_of, has_texels
from texeltorch.errors import TexeltorchError
from texeltorch.images.annotations import Annotations
from texeltorch.images.picture import Picture
from texeltorch.network.examples import Examples
from texeltorch.network.tuning import blended, tune
from texeltorch.network.unet import Network
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.settings import LearnSettings

log = logging.getLogger("texeltorch")

OVERCONFIDENCE = 0.4  # nats by which the pseudo-labels score too well; less drifts to fragments
STEPS = (25, 45)  # of tuning in each round, after which the texels are found anew
# The prior's part in the tuned weights: after outlines or hints, and after pseudo-labels alone. More forgets
# fewer of the texels that those missed, and keeps more of the prior's faults.
PRIOR_SHARES = 0.3, 0.55
# `discover` reads none of these, so a sweep calls it once.
UNION_SETTINGS = ("K", "Lambda", "costs", "parts", "kinds")

Progress = Callable[[float], object]  # is told the share that is done; what it raises ends the learning


@dataclass(frozen=True)
class Discovery:
    """The texels of the training pictures, and what found them."""

    surveys: list[Survey]  # each with some texels
    segmenter: Segmenter
    scorer: Scorer
    widest: float  # px that no candidate may pass
    levels: list[Level]
    losses: list[float]
    usual: Findings  # of the first of these pictures, and of how the learning went


@own_numerics()
def discover(
    pictures: Sequence[Picture],
    settings: LearnSettings,
    annotations: Annotations | None = None,
    progress: Progress | None = None,
) -> Discovery:
    """Discover the texel of the pictures, or take it from their annotations, and tune the prior to it."""
    progress, losses = progress or (lambda done: None), list[Tensor]()
    log.info("Learning from the labels" if annotations else "Looking for what repeats")
    progress(0.0)
    prior = Network.prior(pick_device(settings.device)) if settings.refine else None
    network, segmenter = prior and Network.of(prior.state_dict()), Segmenter(prior and prior.frozen())
    scorer = Scorer.shipped(settings.refine)
    if annotations:
        start = supervised(pictures, annotations, settings, segmenter, scorer)
    else:
        start = unaided(pictures, settings, segmenter, scorer)
    surveys, widest = start.surveys, start.surveys[0].widest
    share = PRIOR_SHARES[start.is_familiar and not start.outlines and widest == math.inf]
    for number, steps in enumerate([sum(STEPS)] if surveys[0].is_labelled else STEPS):
        density = density_of(surveys).without_embedding() if has_texels(surveys) else None
        if network and prior:
            log.info("Tuning the network: %d steps", steps)
            for loss in tune(
                network, _examples(surveys, start.outlines, segmenter), steps, [settings.seed, number]
            ):
                losses.append(loss)
                progress(len(losses) / (sum(STEPS) + 1))
            tuned = Segmenter(blended(network, prior, share).frozen())
            again = [one.again(tuned, scorer, density if widest < math.inf else None) for one in surveys]
        elif widest == math.inf:
            again = [one.rescored(scorer, density) for one in surveys]
        else:
            break  # without a network to tune, parts would only drift from those that the hint chose
        again = settled(again, scorer, start.is_familiar, OVERCONFIDENCE if widest == math.inf else SURE)
        surveys = again if has_texels(again) else surveys
    if not has_texels(surveys):
        raise TexeltorchError("no outline could be learned; are the labels or boxes round whole things?")
    if widest == math.inf:
        scorer = adapted(scorer, [one for one in surveys if len(one.texels) or one.is_labelled])
    surveys = [one for one in surveys if len(one.texels)]
    levels = levels_of(
        start.surveys if start.is_familiar and has_texels(start.surveys) else surveys, start.first
    )
    usual = _findings(surveys[0], scorer, segmenter.network) | _history(start.surveys, surveys)
    segmenter = Segmenter(network and prior and blended(network, prior, share), prior)
    return Discovery(surveys, segmenter, scorer, widest, levels, [*map(float, losses)], usual)


def _examples(surveys: list[Survey], outlines: list[Outlines], segmenter: Segmenter) -> list[Examples]:
    """The pseudo-labels of the surveys, and the outlines that lie beyond those."""
    surveys = [one for one in surveys if not one.is_labelled]
    examples = [each for one in surveys for each in one.examples()]
    for own in outlines:
        covered = [grid for one in surveys if one.outlines is own for grid in one.candidates.grids]
        examples += own.examples(zooms_of(own.pyramid, segmenter), covered)
    return examples


def _findings(survey: Survey, scorer: Scorer, prior: Network | None) -> Findings:
    features = candidate_features(survey.candidates, survey.density())
    scores = scorer.weigh(features, survey.widest < math.inf)
    return inspect(survey.pyramid, prior, survey.candidates, features, scores)


def _history(before: list[Survey], after: list[Survey]) -> Findings:
    """What self-training cannot flatter: how sure the first texels were, and how far the last drifted."""
    (evidence, area), (_, later) = (
        [
            torch.cat([getattr(one.candidates, name)[one.texels] for one in surveys])
            for name in ("evidence", "area")
        ]
        for surveys in (before, after)
    )
    return {
        "learning from labels": float(before[0].is_labelled),
        "learning from some outlines": float(before[0].outlines is not None),
        "learning: first evidence": float(evidence.clamp(max=3).mean()),
        "learning: first count": math.log1p(min(len(area), 50)),
        "learning: change in count": math.log((len(later) + 1) / (len(area) + 1)),
        "learning: change in size": float(later.log().mean() - area.log().mean()),
    }
