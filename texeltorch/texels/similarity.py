"""The similarity of two subtrees (ICCV 2007, section 3, Eq. 1), before any model has been learned."""

import math

import torch
from torch import Tensor

from texeltorch.settings import LearnSettings
from texeltorch.texels.generative import VARIANCE_FLOOR
from texeltorch.trees.matching import match_score
from texeltorch.trees.subtrees import Subtrees

# The variance among counterparts as a share of that among all regions, until it can be estimated.
# Lower tells parts apart more sharply; higher forgives more noise.
WITHIN_SHARE = 0.2


def node_cost(Lambda: float) -> float:
    """Nats to describe where one more node hangs (Eq. 7), which matching it saves."""
    return Lambda + math.log(4)


def pair_similarity(
    a: Subtrees,
    b: Subtrees,
    variance: Tensor,
    mean: Tensor | None = None,
    Lambda: float = LearnSettings.Lambda,
) -> Tensor:
    """(B,): the nats saved by describing the parts of a[i] and b[i] together; 0 if none are alike.

    Omega is one Gaussian, of `variance` (D,) about `mean` (D,), by default 0. Counterparts y and y' scatter
    about a shared draw from it, and gain log p(y' | y) - log p(y' | Omega), which is symmetric in the two.
    """
    scale = variance.clamp(min=VARIANCE_FLOOR).rsqrt()
    first, second = ((one.properties if mean is None else one.properties - mean) * scale for one in (a, b))
    correlation = 1 - WITHIN_SHARE
    residual = 1 - correlation**2  # the variance of y' given y
    varying = (variance > VARIANCE_FLOOR).to(scale.dtype)  # agreeing on a constant is no evidence
    first, second = first * varying, second * varying

    lengths = first.square().sum(2)[:, :, None] + second.square().sum(2)[:, None, :]
    gain = torch.baddbmm(lengths, first, second.mT, beta=-(correlation**2) / 2, alpha=correlation) / residual
    gain += node_cost(Lambda) - 0.5 * math.log(residual) * varying.sum()
    gain[:, 0, 0] = 0
    return match_score(gain, a.parent, b.parent)
