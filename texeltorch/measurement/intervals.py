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
# At 1, intervals from a few alike pictures would hold the truth well over 97% of the time.
LEAST_WIDTH = 0.6
SOFTNESS = 0.5  # in standard deviations of log size; a softer edge is steadier, and blinder to unlike sorting
# Two pictures alone would allow any offset between pictures. It is taken to be no larger than the spread of
# all their texels, with this much added in quadrature, in log size.
MOST_OFFSET = 0.2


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
    for (under, over), probability in zip(UNSEEN, (1 - TAIL, TAIL), strict=True):
        counts = np.concatenate([under * UNSEEN_SHARES[::-1], np.ones(len(sizes)), over * UNSEEN_SHARES])
        moments = counts * np.stack([weights, weights**2])
        mean_a, variance_a = (moments.cumsum(1) - moments / 2)[:, knots]
        mean_b, variance_b = (moments[:, ::-1].cumsum(1)[:, ::-1] - moments / 2)[:, knots]
        beta = special.betaincinv(mean_a**2 / variance_a, mean_b**2 / variance_b, probability)
        a, b = beta * variance_a / mean_a, (1 - beta) * variance_b / mean_b
        limits.append(np.interp(shares, np.maximum.accumulate(a / (a + b)), logs[knots]))
    return np.exp(limits)


def disagreement(
    sizes: np.ndarray, weights: np.ndarray, pictures: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, float]:
    """(P,) what the texels' grouping into `pictures` adds to the squared half width, in log size, of the
    percentiles that lie at `places`; and the degrees of freedom at the middle one.

    The share below each place is taken with a soft edge, which makes it steady. Its variance from picture to
    picture, with Student's t, takes the place of its variance from texel to texel.
    """
    logs, weights = log_sizes(sizes), weights / weights.sum()
    parts = np.bincount(pictures, weights)
    freedom = max(1.0, 1 / np.sum(parts**2) - 1)  # unequal pictures count as fewer
    spread = max(np.sqrt(weights @ (logs - weights @ logs) ** 2), 1e-9)
    added = []
    for place in log_sizes(places):
        below = special.expit((place - logs) / (SOFTNESS * spread))
        slope = weights @ (below * (1 - below)) / (SOFTNESS * spread)
        pulls = weights * (below - weights @ below) / slope
        between = np.sum(np.bincount(pictures, pulls) ** 2 / (1 - parts).clip(1e-12))
        added.append(student(freedom) ** 2 * between - student(np.inf) ** 2 * np.sum(pulls**2))
    most = student(np.inf) ** 2 * (spread**2 + MOST_OFFSET**2) * np.sum(parts**2)
    if (middle := added[len(added) // 2]) > most:  # the limits are then fewer standard errors away
        errors = max(student(1e6), student(freedom) * np.sqrt(most / middle))
        freedom = float(special.stdtridf(1 - TAIL, errors))
    return np.minimum(added, most), freedom


def widened(counted: Estimate, added: np.ndarray, freedom: float) -> Estimate:
    """The limits from counting, with the pictures' `disagreement`."""
    value, low, high = log_sizes(np.stack([counted.value, counted.low, counted.high]))
    down, up = (
        np.sqrt(np.maximum(side**2 + added, (LEAST_WIDTH * side) ** 2))
        for side in (value - low, high - value)
    )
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
