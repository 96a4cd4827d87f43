"""Diagonal Gaussians: sufficient statistics, log-likelihoods as matrix products, and the M-step.

Sums of squares are held in float32, so the data should be of roughly unit scale and near the origin.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Statistics:
    """The sufficient statistics of G groups of points. A conjugate prior is a group of imagined points."""

    count: Tensor  # (G,)
    total: Tensor  # (G, D): the sum of the points
    squares: Tensor  # (G, D): the sum of their squares

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.count + other.count, self.total + other.total, self.squares + other.squares)

    def __getitem__(self, groups: Tensor | slice) -> "Statistics":
        return Statistics(self.count[groups], self.total[groups], self.squares[groups])

    @staticmethod
    def of_points(points: Tensor) -> "Statistics":
        """Each of the points (N, D) as a group of its own."""
        return Statistics(points.new_ones(len(points)), points, points.square())

    @property
    def mean(self) -> Tensor:
        """(G, D); 0 for an empty group."""
        return self.total / self.count.clamp(min=torch.finfo(self.count.dtype).tiny)[:, None]

    @property
    def scatter(self) -> Tensor:
        """(G, D): the sum of squared distances from the mean."""
        return (self.squares - self.total * self.mean).clamp(min=0)

    def followed_by(self, other: "Statistics") -> "Statistics":
        """These groups, and then the other's."""
        pairs = (self.count, other.count), (self.total, other.total), (self.squares, other.squares)
        return Statistics(*(torch.cat(pair) for pair in pairs))

    def weighted(self, weights: Tensor) -> "Statistics":
        """Pool into H groups by soft memberships (G, H)."""
        return Statistics(self.count @ weights, weights.T @ self.total, weights.T @ self.squares)

    def grouped(self, labels: Tensor, groups: int) -> "Statistics":
        """Pool by hard labels (G,) in 0 .. groups - 1."""
        fields = (self.count, self.total, self.squares)
        return Statistics(*(f.new_zeros(groups, *f.shape[1:]).index_add_(0, labels, f) for f in fields))


@dataclass(frozen=True)
class Gaussians:
    """G Gaussians with diagonal covariances."""

    mean: Tensor  # (G, D)
    variance: Tensor  # (G, D)

    @staticmethod
    def fit(statistics: Statistics, floor: float) -> "Gaussians":
        """The likeliest Gaussians with no variance under `floor`; the MAP ones for `statistics + prior`."""
        count = statistics.count.clamp(min=torch.finfo(statistics.count.dtype).tiny)
        return Gaussians(statistics.mean, (statistics.scatter / count[:, None]).clamp(min=floor))

    @staticmethod
    def unit(like: Tensor) -> "Gaussians":
        """The one standard Gaussian, for points `like` these (N, D)."""
        return Gaussians(torch.zeros_like(like[:1]), torch.ones_like(like[:1]))

    def as_prior(self, strength: float) -> Statistics:
        """The conjugate (normal-inverse-gamma) prior worth `strength` points from each Gaussian."""
        count = torch.full_like(self.mean[:, 0], strength)
        return Statistics(count, strength * self.mean, strength * (self.variance + self.mean.square()))

    def log_density(self, points: Tensor) -> Tensor:
        """(..., G): log N(y; mean, variance) of each of the points (..., D) under each Gaussian."""
        flat = Statistics.of_points(points.reshape(-1, points.shape[-1]))
        return self.log_likelihood(flat).view(*points.shape[:-1], len(self.mean))

    def log_likelihood(self, statistics: Statistics) -> Tensor:
        """(N, G): the summed log-density of each of N groups of points under each Gaussian.

        For a prior's imagined points, this is the log-prior of the parameters, up to a constant.
        """
        pull = self.mean / self.variance
        constant = -0.5 * (self.mean * pull + (2 * math.pi * self.variance).log()).sum(1)
        result = (statistics.total @ pull.T).addmm_(statistics.squares, (-0.5 / self.variance).T)
        return result.addcmul_(statistics.count[:, None], constant)
