"""The best set of candidates that do not overlap (ICCV 2007, section 6)."""

import math

import numpy as np
import torch
from torch import Tensor

from texeltorch.segmentation.candidates import Candidates

SHARED = 0.3  # of its area, a texel may lose to better ones; zooms disagree about an outline
DETAIL, FINE_ENOUGH = 1.5, 45.0  # nats for each e-fold of a candidate's width in its view, up to so many px
SWALLOWED = 0.6  # of a better texel's area, within a worse candidate, rules that out


def precedence(candidates: Candidates, scores: Tensor) -> Tensor:
    """(N,) the order of selection. Of two readings of one thing, the finer has the truer outline."""
    return scores + DETAIL * (candidates.diameter * candidates.zoom).clamp(max=FINE_ENOUGH).log()


def select(candidates: Candidates, scores: Tensor, threshold: float) -> Tensor:
    """Those above `threshold`, best first: each in turn is taken unless better ones cover it or lie in it."""
    pairs, above = candidates.overlaps, scores > threshold
    live = (above[pairs.one] & above[pairs.other]).nonzero()[:, 0]
    live = live[pairs.one[live].argsort(stable=True)]
    first = torch.searchsorted(pairs.one[live], torch.arange(len(scores) + 1)).tolist()
    other, loss = pairs.other[live].numpy(), (pairs.other_share + (pairs.share > SWALLOWED))[live].numpy()
    lost, taken = np.zeros(len(scores), np.float32), []
    for index in (
        precedence(candidates, scores)
        .masked_fill(~above, -math.inf)
        .argsort(descending=True, stable=True)[: int(above.sum())]
        .tolist()
    ):
        if lost[index] <= SHARED:
            taken.append(index)
            rivals = slice(first[index], first[index + 1])
            lost[other[rivals]] += loss[rivals]
    return torch.tensor(taken, dtype=torch.long)
