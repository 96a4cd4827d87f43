"""The union and the network teach each other: the one picks the surest texels, the other segments better."""

import logging

import torch
from torch import Tensor

from texeltorch.errors import NothingRepeatsError
from texeltorch.memo import remembered
from texeltorch.refinement.ground import guess_ground, is_pile
from texeltorch.refinement.network import Network
from texeltorch.refinement.piles import Chance
from texeltorch.refinement.teaching import Lesson, teach
from texeltorch.segmentation.cues import measure_cues
from texeltorch.segmentation.regions import Regions
from texeltorch.settings import LearnSettings
from texeltorch.texels.extraction import Extraction, extract, keep_labels, refined_views
from texeltorch.texels.scenes import View
from texeltorch.texels.scoring import Scorer, learn_scorer
from texeltorch.texels.union import MOST_MEMBERS

log = logging.getLogger("texeltorch")

STEPS = (120, 220)  # of training in the two rounds: two thirds of learning's time
SPRITES = (32, 48)  # texels cut out in each round, at most; more are more varied and less sure
TRUSTED = 3.0  # log-odds from which a found texel teaches where it lies
LEAST_SIZE = 0.7  # of the first texels' lower quartile: learning from smaller ones drifts to fragments


def unite(
    regions: Regions, view: View, labels: Tensor, settings: LearnSettings
) -> tuple[Scorer, Extraction, dict[str, list[float]]]:
    """Learn the union of the subtrees that are the labelled texels, and find the view's texels with it."""
    nodes, overlap = regions.counterparts(labels, int(labels.max()))
    members = nodes[overlap >= overlap.median().clamp(max=0.7)].unique()
    scorer, curves = learn_scorer(regions, members, settings)
    (found,) = extract([view], [regions], scorer)
    if len(found.nodes) < 2:
        raise NothingRepeatsError("nothing repeats in the picture: no texel to learn")
    return scorer, found, curves


def surest(found: Extraction) -> Tensor:
    """Positions in `found`, surest and least hidden first."""
    regions, nodes = found.regions, found.nodes
    size = regions.area[nodes].log()
    merit = found.scores + 1.5 * regions.convexity[nodes] + size.clamp(max=size.median())
    return (merit - 10 * (regions.cut[nodes] > 0)).argsort(descending=True, stable=True)


def refine(
    view: View, sure: Tensor, likely: Tensor, settings: LearnSettings
) -> tuple[Network, Tensor, list[float]]:
    """From the labels of some `sure` texels and the mask of the `likely` ones: the trained network, the
    labels of better texels to unite, and the loss at each step."""
    ground = guess_ground(measure_cues(view.rgb).lab, likely) & view.valid
    pile = is_pile(likely, ground)
    log.info("Teaching the network: round 1 of 2")
    first = Lesson(view.rgb, sure * (sure <= SPRITES[0]), sure, ground, pile)
    weights, losses = _first_round(first, settings.seed)
    network = Network.of(weights)

    log.info("Teaching the network: round 2 of 2")
    _, found, _ = unite(refined_views([view], network)[0], view, sure, settings)
    order = surest(found)
    least = LEAST_SIZE * sure.flatten().bincount()[1:].float().quantile(0.25)
    small = found.regions.area[found.nodes[order]] < least
    order = order[small.int().argsort(stable=True)][: max(4, int((~small).sum()))]
    sprites = keep_labels(found.labels, order[: min(SPRITES[1], max(4, len(order) // 2))])
    trusted = keep_labels(found.labels, torch.nonzero(found.scores > TRUSTED)[:, 0])
    outside = (network.predict(view.rgb[None])[0, 0] < 0.2) & ~likely & view.valid
    second = Lesson(view.rgb, sprites, trusted, outside if outside.float().mean() > 0.01 else ground, pile)
    losses = losses + teach(network, second, STEPS[1], True, Chance(settings.seed + 1, view.rgb.device))
    return network, keep_labels(found.labels, order[:MOST_MEMBERS]), losses


@remembered
def _first_round(lesson: Lesson, seed: int) -> tuple[dict[str, Tensor], list[float]]:
    """No setting of the union enters here, so a sweep over them trains this round once."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        network = Network.of(Network().to(lesson.rgb.device).state_dict())
    losses = teach(network, lesson, STEPS[0], False, Chance(seed, lesson.rgb.device))
    return dict(network.state_dict()), losses
