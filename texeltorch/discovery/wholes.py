"""Wholes whose parts were taken for texels.

The texel is the largest subtree that matches others well (ICCV 2007, section 3). A chance clump has worse
copies than its members have. A true whole has copies as good, and also saves saying where each part lies.
"""

import math

import torch
from torch import Tensor

from texeltorch.detection.density import coordinates
from texeltorch.detection.scoring import NESTED, TWIN
from texeltorch.detection.selection import select
from texeltorch.discovery.levels import SURE, distinct
from texeltorch.discovery.survey import Survey
from texeltorch.segmentation.copies import misfits

COMPARED = 200  # wholes, and as many other candidates; the work is the square
DOUBTFUL = -2.5  # nats under which no candidate is a whole
LEAST_PART = 0.08  # of a whole's area; smaller things are markings, which do not compete with it
MOST_MISFIT = 0.55  # of a whole's copies; looser ones occur by chance
POSE = 0.1  # of log misfit, that a whole may lose for each part after the second
OTHER_KIND, LEAST_PEER = 1.0, 0.7  # nats, and width over the wholes', from which a texel stays beside them
CLUMP = 2.0  # times the misfit of their parts' best look-alikes, from which wholes are chance clumps
LEAST_WHOLES, LEAST_SHARE = 4, 0.03  # that make a level, and the share of the texels that they must hold


def repeating_wholes(survey: Survey) -> Tensor:
    """The disjoint candidates that are cheaper to describe than the things within them, and any other kinds
    of texel beside them; often none."""
    candidates, pairs, scores = survey.candidates, survey.candidates.overlaps, survey.scores
    held = distinct(candidates, scores, SURE)[pairs.other] & (pairs.iou < TWIN)
    held &= (pairs.other_share > NESTED) & (pairs.share > LEAST_PART)
    whole, part, share = pairs.one[held], pairs.other[held], pairs.share[held]
    count, cover = (whole.bincount(weights, len(scores)) for weights in (None, share))
    is_possible = (count > 1) & (cover > 0.5) & (candidates.features["cut by the frame"] < 0.05)
    order = candidates.evidence.argsort(descending=True, stable=True)
    wholes = order[(is_possible & (candidates.evidence.minimum(scores) > DOUBTFUL))[order]][:COMPARED]
    if len(wholes) < LEAST_WHOLES:
        return wholes[:0]
    compared = torch.cat([wholes, part[torch.isin(whole, wholes)], order[:COMPARED]]).unique()
    misfit = torch.ones_like(scores).index_put_((compared,), misfits(survey.pyramid, candidates, compared))
    cost = (misfit + 0.05).log()
    pays = (cost < whole.bincount(cost[part] * share, len(scores)) / cover + POSE * (count - 2)) & (
        misfit < MOST_MISFIT
    )
    rank = torch.full_like(scores, -math.inf).index_put_((wholes,), (count + scores / 2)[wholes])
    found = select(candidates, rank.masked_fill(~pays, -math.inf), -math.inf)
    if len(found) < LEAST_WHOLES or count[found].sum() <= LEAST_SHARE * len(survey.texels):
        return found[:0]
    # In a pile the members of a clump hide one another, so it is those that lie free that have close copies.
    place, texels, parts = coordinates(candidates), survey.texels, part[torch.isin(whole, found)]
    alike = texels[(torch.cdist(place[texels], place[parts]).amin(1) < 3) & torch.isin(texels, compared)]
    if len(alike) and cost[found].median() > cost[alike].quantile(0.1) + math.log(CLUMP):
        return found[:0]
    # Sure texels that are too large to be parts of these, and are like none of them, are of other kinds.
    others = texels[
        (scores[texels] > OTHER_KIND)
        & (candidates.diameter[texels] > LEAST_PEER * candidates.diameter[found].median())
        & (torch.cdist(place[texels], place[torch.cat([found, parts])]).amin(1) > 2)
    ]
    rank = torch.full_like(scores, -math.inf).index_fill_(0, others, 0).index_fill_(0, found, 100)
    return select(candidates, rank, -math.inf) if len(others) >= LEAST_WHOLES else found
