"""95% intervals for the percentiles of weighted sizes, and for their differences.

The share of the weight below a size is A / (A + B), where A and B are the sums of the weights below and above
it. Each sum is taken as a gamma variable with its own mean and variance. That gives limits for the share at
every size, and a percentile's interval is where those limits cross its level. With equal weights these are
the exact beta limits of the order statistics.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

TAIL = 0.025  # the chance of missing on each side
# Sizes at which the limits are worked out: more are slower, and change nothing that is printed.
MOST_KNOTS = 150
# Beyond each end of the sample stands part of a texel that was not seen. By volume a few large texels hold
# most of the weight, and a sample that happens to lack them would otherwise look both fine and certain.
# The parts (below, above) for the low limit and for the high one, set by simulation: more above the high
# limit makes it wider where texels are few.
UNSEEN = np.array([[0.6, 0.5], [0.5, 0.85]])
# A part is spread over places that so many of the unseen texels exceed, each standing for such a share.
UNSEEN_BEYOND = np.array([0.75, 0.375, 0.19, 0.09, 0.045, 0.011])
UNSEEN_SHARES = np.array([0.5, 0.25, 0.125, 0.0625, 0.03125, 0.03125])
# Pictures that agree by luck narrow an interval to no less than this share of what counting alone gives.
# At 1, intervals from three or four alike pictures would hold the truth 98-99% of the time.
LEAST_WIDTH = 2 / 3


@dataclass(frozen=True)
class Estimate:
    """Values with their 95% limits; NaN where there are none."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    freedom: np.ndarray | float = np.inf  # the degrees of freedom behind the limits

    def minus(self, other: "Estimate") -> "Estimate":
        """The difference of independent estimates: Welch's interval, worked out for each side apart."""
        sides = []
        for own, others in ((self.low, other.high), (self.high, other.low)):
            first = ((own - self.value) / student(self.freedom)) ** 2
            second = ((others - other.value) / student(other.freedom)) ** 2
            with np.errstate(divide="ignore", invalid="ignore"):
                freedom = (first + second) ** 2 / (first**2 / self.freedom + second**2 / other.freedom)
            sides.append(student(np.where(freedom > 0, freedom, np.inf)) * np.sqrt(first + second))
        value = self.value - other.value
        return Estimate(value, value - sides[0], value + sides[1])


def student(freedom: np.ndarray | float) -> np.ndarray:
    """The standard errors in half a 95% interval."""
    return special.stdtrit(np.minimum(freedom, 1e9), 1 - TAIL)


def counting_limits(sizes: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(2, P) limits of the sizes that have these `shares` of the weight below them.

    The texels are independent, sorted by size, and at least two.
    """
    logs, weights = log_sizes(sizes), weights / weights.mean()
    spread = logs.var()
    power = np.mean((logs - logs.mean()) * np.log(weights)) / spread if spread > 1e-12 else 0.0
    power = np.clip(power, 0, 3)  # of size, with which the weight grows
    below, above = -_beyond(-logs[::-1])[::-1], _beyond(logs)
    logs = np.concatenate([logs[0] + below, logs, logs[-1] + above])
    weights = np.concatenate(
        [weights[0] * np.exp(power * below), weights, weights[-1] * np.exp(power * above)]
    )
    turns = np.linspace(0, np.pi, MOST_KNOTS)  # the knots crowd towards the ends, where single texels matter
    knots = np.unique(((len(logs) - 1) * (1 - np.cos(turns)) / 2).round().astype(int))
    limits = []
    for (under, over), chance in zip(UNSEEN, (1 - TAIL, TAIL), strict=True):
        counts = np.concatenate([under * UNSEEN_SHARES[::-1], np.ones(len(sizes)), over * UNSEEN_SHARES])
        moments = counts * np.stack([weights, weights**2])
        mean_a, variance_a = (moments.cumsum(1) - moments / 2)[:, knots]
        mean_b, variance_b = (moments[:, ::-1].cumsum(1)[:, ::-1] - moments / 2)[:, knots]
        beta = special.betaincinv(mean_a**2 / variance_a, mean_b**2 / variance_b, chance)
        a, b = beta * variance_a / mean_a, (1 - beta) * variance_b / mean_b
        limits.append(np.interp(shares, np.maximum.accumulate(a / (a + b)), logs[knots]))
    return np.exp(limits)


def with_disagreement(counted: Estimate, left_out: np.ndarray, weights: np.ndarray) -> Estimate:
    """The limits of K pooled pictures, from their (K,) weights and the (K, P) values without each in turn.

    This is the jackknife in log size, with Student's t. It sees the counting error too, but few pictures
    show that poorly, so the limits of `counted` set a least width.
    """
    value, low, high = log_sizes(np.stack([counted.value, counted.low, counted.high]))
    # Unequal pictures count as fewer. Their counting errors add as their weights, and their own offsets as
    # the squares of those; the power lies between.
    parts = (weights / weights.sum()) ** 1.5
    freedom = max(1.0, parts.sum() ** 2 / np.sum(parts**2) - 1)
    half = student(freedom) * np.sqrt((1 - weights / weights.sum()) @ (log_sizes(left_out) - value) ** 2)
    floor = max(LEAST_WIDTH, student(np.inf) / student(freedom))
    down, up = (np.maximum(half, floor * side) for side in (value - low, high - value))
    return Estimate(counted.value, counted.value * np.exp(-down), counted.value * np.exp(up), freedom)


def log_sizes(sizes: np.ndarray) -> np.ndarray:
    """Logarithms that stay finite for the minor axis of a line, which is 0."""
    positive = sizes[sizes > 0]
    return np.log(sizes.clip(positive.min() if positive.size else np.finfo(float).tiny))


def _beyond(logs: np.ndarray) -> np.ndarray:
    """How far past the last of these rising values the unseen ones lie, if the top few go on as a normal."""
    count = len(logs)
    top = min(count, max(8, round(3 * count**0.5)))
    slope = logs[-top:].std() / special.ndtri((np.arange(top) + 0.5) / count).std()
    return slope * (special.ndtri(1 / (count + 1)) - special.ndtri(UNSEEN_BEYOND / (count + 1)))
