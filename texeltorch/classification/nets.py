"""The paper's rule: a tree-structured belief net for each training picture (ICPR 2006, section 3).

A picture's trees hang from one root, the picture itself, which has the extra label K. So the last row of a
net's table is the paper's prior on the roots of the segmentation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from texeltorch.classification.medoids import medoids, symmetric_divergence
from texeltorch.classification.primitives import Dictionary
from texeltorch.classification.regions import RegionForest
from texeltorch.trees.belief import expected_counts, score_models
from texeltorch.trees.forest import Forest

KEPT_LABELS = 3  # the likeliest primitives that each region may take; the cost grows with the square
EM_ITERATIONS = 3  # the emissions all but decide the labels, so the tables hardly move after these
# The Dirichlet prior of a table, in imagined edges for each row: more trusts the picture's own edges less.
PRIOR_EDGES = 100.0
PRIOR_LABELS = 100.0  # imagined regions, spread as in the whole training set, added to a picture's own
PICTURES_AT_ONCE = 8  # memory against the number of passes
IMPOSSIBLE = -1e4  # a log-emission; belief propagation wants them finite


@dataclass(frozen=True)
class BeliefNets:
    """M nets, which share the dictionary's emissions."""

    transition: Tensor  # (K + 1, K + 1, M): P(x_i | x_j) of Eq. 1 at [j, i]; models last, to be gathered
    edges: Tensor  # (M, K + 1): how many edges of the net's own picture have each parent label
    label: Tensor  # (M,) the class of each net
    objective: list[float]  # log-likelihood plus log-prior per region, before each EM step

    def log_likelihood(self, dictionary: Dictionary, pictures: Sequence[RegionForest]) -> Tensor:
        """(B, M): Eq. 3 summed over the labels X, up to a constant for each picture."""
        trees = _observe(dictionary, [[picture] for picture in pictures])
        tables = self.transition.permute(2, 0, 1)
        return score_models(trees.forest, trees.log_emission, _certain_root(tables), tables, KEPT_LABELS)

    def log_odds(self, dictionary: Dictionary, pictures: Sequence[RegionForest]) -> Tensor:
        """(B, C): each class's best net, so that the largest is the class of Eq. 4."""
        scores = self.log_likelihood(dictionary, pictures)
        best = scores.new_full((len(scores), int(self.label.max()) + 1), -torch.inf)
        return best.scatter_reduce_(1, self.label.expand_as(scores), scores, "amax")

    def reduced(self, per_class: int | None) -> "BeliefNets":
        """The K-medoids of the nets' parent-child distributions, `per_class` on average; None keeps all."""
        if per_class is None or (count := per_class * (int(self.label.max()) + 1)) >= len(self.label):
            return self
        joints = (self.transition.permute(2, 0, 1) * (self.edges + 1)[:, :, None]).flatten(1)
        distance = symmetric_divergence(joints / joints.sum(1, keepdim=True))
        kept = medoids(distance.cpu(), self.label.cpu(), count).to(self.label.device)
        return BeliefNets(
            self.transition[:, :, kept].contiguous(), self.edges[kept], self.label[kept], self.objective
        )


class _Trees(NamedTuple):
    forest: Forest
    log_emission: Tensor  # (N, K + 1), in the forest's order


def learn_nets(
    dictionary: Dictionary, pictures: Sequence[Sequence[RegionForest]], labels: Tensor
) -> BeliefNets:
    """A net for each of `pictures`, from its trees under all viewpoints."""
    batches = [pictures[at : at + PICTURES_AT_ONCE] for at in range(0, len(pictures), PICTURES_AT_ONCE)]
    tables = torch.cat([_likeliest_pairs(_observe(dictionary, batch)) for batch in batches])
    pooled = tables.sum(0) + 1 / len(tables[0])
    objective = tables.new_zeros(EM_ITERATIONS)
    edges = tables.sum(2)
    for batch, counts in zip(batches, tables.split(PICTURES_AT_ONCE), strict=True):
        learned, trace = _fit(_observe(dictionary, batch), counts, pooled)
        counts.copy_(learned)
        objective += trace
    per_region = (objective / edges.sum()).tolist()
    return BeliefNets(tables.permute(1, 2, 0).contiguous(), edges, labels.to(tables.device), per_region)


def _fit(trees: _Trees, counts: Tensor, pooled: Tensor) -> tuple[Tensor, Tensor]:
    """EM for each tree's table, from the `counts` (B, K + 1, K + 1) of its likeliest labels.

    A picture has far fewer edges than its table has entries. The prior's mean is therefore the `pooled` table
    of all pictures, leaning towards the labels that this picture uses.
    """
    usual = pooled.sum(0) / pooled.sum()
    prior = pooled * ((counts.sum(1) + PRIOR_LABELS * usual) / usual)[:, None, :]
    prior *= PRIOR_EDGES / prior.sum(2, keepdim=True)
    root, trace = _certain_root(prior), []
    for _ in range(EM_ITERATIONS):
        table = _normalised(counts + prior)
        expected = expected_counts(trees.forest, trees.log_emission, root, table, KEPT_LABELS)
        trace.append(expected.log_likelihood.sum() + (prior * (table * PRIOR_EDGES / prior).log()).sum())
        counts = expected.pair
    return _normalised(counts + prior), torch.stack(trace)


def _observe(dictionary: Dictionary, pictures: Sequence[Sequence[RegionForest]]) -> _Trees:
    """One tree for each picture, with the emissions of Eq. 2 scaled so that each region's largest is 1."""
    parents, points = [], []
    for augmented in pictures:
        own, first = [torch.tensor([-1])], 1
        points.append(dictionary.centre.new_zeros(1, len(dictionary.centre)))
        for tree in augmented:
            own.append(torch.where(tree.parent < 0, 0, tree.parent + first))
            points.append(dictionary.standardise(tree))
            first += len(tree.parent)
        parents.append(torch.cat(own).to(dictionary.centre.device))
    forest = Forest.from_parents(parents)
    log_emission = dictionary.primitives.log_density(forest.pack(torch.cat(points)))
    log_emission = pad(log_emission.sub_(log_emission.amax(1, keepdim=True)), (0, 1), value=IMPOSSIBLE)
    log_emission[: len(pictures), :-1] = IMPOSSIBLE
    log_emission[: len(pictures), -1] = 0
    return _Trees(forest, log_emission)


def _likeliest_pairs(trees: _Trees) -> Tensor:
    """(B, K + 1, K + 1): each tree's edges, counted by the likeliest labels of their two ends."""
    forest, states = trees.forest, trees.log_emission.shape[1]
    best, below = trees.log_emission.max(1).indices, slice(forest.tree_count, None)
    entry = (forest.tree[below] * states + best[forest.parent[below]]) * states + best[below]
    return torch.bincount(entry, minlength=forest.tree_count * states**2).view(-1, states, states).float()


def _certain_root(tables: Tensor) -> Tensor:
    """A flat root prior: the root's emission already fixes its label."""
    return torch.ones_like(tables[:, 0])


def _normalised(counts: Tensor) -> Tensor:
    return counts / counts.sum(2, keepdim=True)
