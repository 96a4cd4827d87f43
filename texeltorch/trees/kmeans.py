"""Seeded k-means, started by k-means++ (Arthur and Vassilvitskii, *The Advantages of Careful Seeding*)."""

import torch
from torch import Tensor


def nearest_centre(points: Tensor, centres: Tensor) -> Tensor:
    """(N,): which of the centres (K, D) is nearest to each of the points (N, D)."""
    return torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2).min(1).indices


def kmeans(points: Tensor, clusters: int, seed: int, iterations: int = 20) -> tuple[Tensor, Tensor]:
    """Centres (clusters, D) and labels (N,) of the points (N, D), N >= 1.

    With fewer distinct points than clusters, some centres repeat and have no points.
    """
    centres = _spread_centres(points, clusters, seed)
    labels = nearest_centre(points, centres)
    ones = points.new_ones(len(points), 1)
    for _ in range(iterations):
        count = points.new_zeros(clusters, 1).index_add_(0, labels, ones)
        total = torch.zeros_like(centres).index_add_(0, labels, points)
        centres = torch.where(count > 0, total / count, centres)
        labels, previous = nearest_centre(points, centres), labels
        if torch.equal(labels, previous):
            break
    return centres, labels


def _spread_centres(points: Tensor, clusters: int, seed: int) -> Tensor:
    """Draw each centre with a probability in proportion to its squared distance from the earlier ones."""
    generator = torch.Generator().manual_seed(seed)  # on the CPU, so that all devices draw alike
    draws = torch.rand(clusters, 1, generator=generator, device="cpu").to(points)
    norms = points.square().sum(1)
    weights = torch.ones_like(norms)
    centres: list[Tensor] = []
    for draw in draws:
        reach = weights.cumsum(0)
        centre = points[torch.searchsorted(reach, draw * reach[-1]).clamp(max=len(points) - 1)][0]
        distance = torch.addmv(norms + centre.square().sum(), points, centre, alpha=-2).clamp(min=0)
        weights = torch.minimum(weights, distance) if centres else distance
        centres.append(centre)
    return torch.stack(centres)
