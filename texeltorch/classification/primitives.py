"""The universal dictionary of texture primitives (ICPR 2006, section 2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.classification.regions import COLOUR_FEATURES, RegionForest
from texeltorch.trees.gaussians import Gaussians, Statistics
from texeltorch.trees.kmeans import kmeans

SAMPLED_REGIONS = 30_000  # that k-means sees: more is steadier and slower
KMEANS_ITERATIONS = 10
# Each scale's weight against the next finer one: nearer 1 follows a zoom better, but coarse scales have few
# regions, and so are noisy.
SCALE_WEIGHT = 0.8
# Added to a feature's standard deviation, in its own unit, so that one which hardly varies is not blown up.
LEAST_SPREAD = 0.01
# 0 leaves standardised features correlated, so that some facts count many times; 1 decorrelates them
# wholly, and gives noise the weight of signal.
WHITENING = 0.5
WHITENING_FLOOR = 0.05  # of a standardised feature's variance
PRIOR_REGIONS = 5.0  # imagined regions of the average within-cluster spread in each primitive
VARIANCE_FLOOR = 0.02  # of an average direction's variance, added to each primitive's and each picture's


@dataclass(frozen=True)
class Dictionary:
    """K primitives, each the mean and variance of a cluster of regions, in standardised coordinates."""

    centre: Tensor  # (F,); F leaves out the colour features in a dictionary for grey pictures
    projection: Tensor  # (F, F)
    primitives: Gaussians  # pi_k; their `log_density` is the emission of Eq. 2

    def standardise(self, tree: RegionForest) -> Tensor:
        """(N, F) on the dictionary's device."""
        features = tree.features.to(self.centre.device).float()
        return (features[:, : len(self.centre)] - self.centre) @ self.projection

    def moments(self, tree: RegionForest) -> Tensor:
        """(F * F + F,): the matrix logarithm of the regions' covariance, and their mean."""
        points, weights = self.standardise(tree), region_weights(tree.scale).to(self.centre.device)
        mean = weights @ points
        centred = points - mean
        variance, directions = torch.linalg.eigh(((centred.T * weights) @ centred).cpu())  # quicker there
        log_covariance = (directions * (variance.clamp(min=0) + VARIANCE_FLOOR).log()) @ directions.T
        return torch.cat([log_covariance.flatten().to(mean.device), 2 * mean])


def region_weights(scale: Tensor) -> Tensor:
    """(N,), summing to 1: a scale's weight does not depend on how many regions share it."""
    weights = SCALE_WEIGHT**scale / torch.bincount(scale)[scale]
    return weights / weights.sum()


def learn_dictionary(
    pictures: Sequence[RegionForest], size: int, use_colour: bool, seed: int, device: torch.device
) -> Dictionary:
    """Cluster a sample of the regions of all classes by k-means."""
    generator = torch.Generator().manual_seed(seed)
    each = -(-SAMPLED_REGIONS // len(pictures))
    drawn = [torch.multinomial(region_weights(p.scale), each, True, generator=generator) for p in pictures]
    vectors = torch.cat([p.features[rows] for p, rows in zip(pictures, drawn, strict=True)]).float()
    vectors = vectors if use_colour else vectors[:, :-COLOUR_FEATURES]

    centre, spread = vectors.mean(0), vectors.std(0) + LEAST_SPREAD
    variance, directions = torch.linalg.eigh(((vectors - centre) / spread).T.cov())
    projection = directions / spread[:, None] * (variance + WHITENING_FLOOR) ** (-WHITENING / 2)
    points = (vectors - centre) @ projection
    gain = 1 / points.square().mean().sqrt().clamp(min=LEAST_SPREAD)
    points = (points * gain).to(device)

    centres, labels = kmeans(points, size, seed, KMEANS_ITERATIONS)
    clusters = Statistics.of_points(points).grouped(labels, size)
    typical = Gaussians(centres, (clusters.scatter.sum(0) / len(points)).expand_as(centres))
    fitted = Gaussians.fit(clusters + typical.as_prior(PRIOR_REGIONS), floor=0)
    primitives = Gaussians(fitted.mean, fitted.variance + VARIANCE_FLOOR)
    return Dictionary(centre.to(device), (projection * gain).to(device), primitives)
