"""Reduction of the belief nets to the most representative ones by K-medoids (ICPR 2006, section 3)."""

import torch
from torch import Tensor

MOST_ROUNDS = 50  # the medoids settle in a few


def symmetric_divergence(joints: Tensor) -> Tensor:
    """(M, M): KL(p || q) + KL(q || p) between the positive distributions in the rows of `joints`."""
    cross = joints @ joints.log().T
    own = cross.diagonal()
    return (own[:, None] + own - cross - cross.T).clamp(min=0).fill_diagonal_(0)


def medoids(distance: Tensor, labels: Tensor, count: int) -> Tensor:
    """The indices of `count` medoids, at least as many as there are classes in `labels` (M,).

    A model is represented only by one of its own class, so every class keeps one, and the rest go to the
    classes that vary most. The start is greedy; then each medoid moves to the middle of its cluster.
    """
    distance = distance.masked_fill(labels[:, None] != labels, torch.inf)
    chosen = _middles(distance, labels)
    nearest = distance[chosen].amin(0)
    while len(chosen) < count:
        gain = (nearest - distance).clamp(min=0).sum(1).index_fill_(0, chosen, -1)
        chosen = torch.cat([chosen, gain.argmax()[None]])
        nearest = torch.minimum(nearest, distance[chosen[-1]])
    for _ in range(MOST_ROUNDS):
        cluster = distance[chosen].argmin(0)
        cluster[chosen] = torch.arange(count)  # twins of a medoid may be medoids too
        chosen, previous = _middles(distance, cluster), chosen
        if torch.equal(chosen, previous):
            break
    return chosen.sort().values


def _middles(distance: Tensor, cluster: Tensor) -> Tensor:
    """For each cluster, the member with the least summed distance to the others."""
    cost = distance.masked_fill(cluster[:, None] != cluster, 0).sum(1)
    is_member = torch.arange(int(cluster.max()) + 1)[:, None] == cluster
    return torch.where(is_member, cost, torch.inf).argmin(1)
