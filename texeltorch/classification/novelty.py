"""Whether a picture is like the class that it was given, by a limit that the training pictures set.

Novelty has two measures, both Mahalanobis distances between pictures' `moments`. The plain distance from the
class finds far-off pictures, even with few to learn from. The relative one (Ren et al., 2021) divides that by
the distance from all classes, which forgives blur and noise, and so can be held to a limit that tells a
similar material apart. It is raised by how far a regression from the moments misses the class's label.
"""

import math
from dataclasses import dataclass

import torch
from scipy.special import stdtrit
from torch import Tensor
from torch.nn.functional import one_hot, pad

from texeltorch.classification.readout import ridge
from texeltorch.classification.scale_space import FLAT, LUMA
from texeltorch.images.picture import Picture

RIDGE = 0.01  # against the training set's unit variance: less trusts the directions of its variation more
LABEL_POWER = 0.5  # of the regression's error: 0 lets in pictures that are far from every class alike
# The share of known pictures that a limit may refuse, were novelty normal. A small set cannot resolve so
# little, and would refuse nothing: it may refuse a part of one of its own pictures, up to a ceiling.
FALSE_ALARMS, PART_OF_A_PICTURE, MOST_FALSE_ALARMS = 0.0008, 0.25, 0.01
PLAIN_MARGIN = 0.5  # added to the limit of the plain log-distance, whose tail is heavier than normal
SAMPLED_PIXELS = 20_000  # in whole rows, for `structure`: more tells fainter texture from noise
LAGS = range(1, 9)  # px: a fine weave has no correlation at some of them
NOISE_CORRELATION = 0.03  # that white noise may have after compression, besides four standard errors


def structure(picture: Picture) -> float:
    """The autocorrelation along rows, over the most that white noise has: under 1 for it or a blank."""
    rows = slice(None, None, max(1, math.prod(picture.shape) // SAMPLED_PIXELS))
    grey = (picture.rgb((rows, slice(None)), stretch=False) @ LUMA).ravel()
    grey -= grey.mean()
    correlation = max(abs(grey[lag:] @ grey[:-lag]) for lag in LAGS) / (grey @ grey + len(grey) * FLAT**2)
    return float(correlation) / (NOISE_CORRELATION + 4 / math.sqrt(len(grey)))


@dataclass(frozen=True)
class Detector:
    """The span of each class's moments, and the novelty past which a picture is not of that class."""

    centre: Tensor  # (D,)
    spread: float
    bases: list[Tensor]  # (rank, E) for each of the C classes, then for all together
    weight: Tensor  # (E, C) of the regression
    limit: Tensor  # (C, 2) plain and relative

    def is_novel(self, moments: Tensor, labels: Tensor) -> Tensor:
        """(B,): whether each picture's `moments` (B, D) are unlike its class in `labels` (B,)."""
        rows = _rows(moments - self.centre, self.spread)
        explained = torch.stack([(rows @ basis.T).square().sum(1) for basis in self.bases], 1)
        distance = (rows.square().sum(1, keepdim=True) - explained).clamp(min=0) + RIDGE
        error = rows @ self.weight - one_hot(labels, len(self.limit))
        own = distance.gather(1, labels[:, None])[:, 0]
        return (_novelty(own, distance[:, -1], error) > self.limit[labels]).any(1)


def learn_detector(moments: Tensor, labels: Tensor) -> Detector:
    """From the `moments` (N * V, D) of N pictures under V viewpoints; each picture is left out in turn."""
    device, viewpoints, centre = moments.device, len(moments) // len(labels), moments.mean(0)
    spread = float(_rows(moments - centre, 1)[:, :-1].square().sum(1).mean().sqrt().clamp(min=1e-3))
    rows = _rows(moments - centre, spread).cpu().double()
    targets = one_hot(labels).double().repeat_interleave(viewpoints, 0)
    own, bases = torch.empty_like(rows[:, 0]), []
    for members in [*targets.T.bool(), slice(None)]:
        fit = ridge(rows[members] @ rows[members].T, targets[members], viewpoints, RIDGE)
        basis = torch.linalg.solve_triangular(fit.cholesky, rows[members], upper=False)
        bases.append(torch.linalg.qr(basis, mode="r").R.float().to(device))  # the same lengths, in <= E rows
        if isinstance(members, Tensor):
            own[members] = fit.held_out_variance
    plain, relative = _novelty(own, fit.held_out_variance, fit.held_out - targets).T.unflatten(
        1, (-1, viewpoints)
    )
    limit = torch.stack([limits(plain, labels) + PLAIN_MARGIN, limits(relative, labels)], 1)
    return Detector(centre, spread, bases, (rows.T @ fit.dual).float().to(device), limit.float().to(device))


def limits(novelty: Tensor, labels: Tensor) -> Tensor:
    """(C,): the top of each class's prediction interval, from held-out `novelty` (N, V).

    Student's t widens it when pictures are few. A class of one picture shows no variation, and has no limit.
    """
    count = torch.bincount(labels)
    mean = torch.bincount(labels, novelty.mean(1)) / count
    freedom = max(1, len(labels) - len(count))
    variance = (novelty - mean[labels, None])[count[labels] > 1].square().mean(1).sum() / freedom
    alarms = min(max(FALSE_ALARMS, PART_OF_A_PICTURE / len(labels)), MOST_FALSE_ALARMS)
    limit = mean + float(stdtrit(freedom, 1 - alarms)) * (variance * (1 + 1 / count)).sqrt()
    return limit.masked_fill(count == 1, torch.inf)


def _rows(moments: Tensor, spread: float) -> Tensor:
    """(B, E): one triangle of the symmetric log-covariance, the mean, and a constant."""
    side = math.isqrt(moments.shape[1])
    row, column = torch.triu_indices(side, side, device=moments.device)
    return pad(torch.cat([moments[:, row * side + column], moments[:, -side:]], 1) / spread, (0, 1), value=1)


def _novelty(from_class: Tensor, from_all: Tensor, error: Tensor) -> Tensor:
    relative = from_class / from_all * (error.norm(dim=1) + RIDGE) ** LABEL_POWER
    return torch.stack([from_class, relative], 1).log()
