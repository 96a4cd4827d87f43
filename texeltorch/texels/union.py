"""The tree-union (ICCV 2007, section 5): its edit costs (Eq. 8-9), and its growth by MDL (Algorithm 1)."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from texeltorch.settings import Costs
from texeltorch.texels.description import Merger
from texeltorch.texels.generative import EM_STEPS, Generative, Observations, initialise, run_em
from texeltorch.texels.similarity import node_cost
from texeltorch.trees.gaussians import Gaussians
from texeltorch.trees.matching import Matching, match_trees
from texeltorch.trees.subtrees import Subtrees

# Subtrees that the union is learned from. More steady its statistics and cost time in proportion.
MOST_MEMBERS = 48
# Nodes of the union. More hold rarer parts; matching costs time in proportion.
MOST_NODES = 32
# Each round merges this share of the number already merged, and at least one. Lower is nearer the paper's
# one at a time, and slower.
BATCH_SHARE = 0.4
# EM steps after each round, which start from the last round's parameters.
EM_STEPS_PER_ROUND = 2
# The chance that a texel shows a part of its kind at all. Lower forgives more hidden and faint ones.
SHOWN = 0.85


@dataclass(frozen=True)
class TreeUnion:
    """The texel model: a tree of m nodes, each standing for counterpart regions of several texels."""

    parent: Tensor  # (m,) int64; node 0 is the root, and a parent comes before its children
    count: Tensor  # (m,) float: the members that have this node; count[0] is the number of members
    mean: Tensor  # (m, D)
    variance: Tensor  # (m, D): among the node's members
    generative: Generative
    Lambda: float
    costs: Costs

    def __len__(self) -> int:
        return len(self.parent)

    def match(self, candidates: Subtrees) -> Matching:
        """Each node's union node, and the similarity S of Eq. 1 of the candidate's parts to the union's."""
        gain = self.gains(candidates.properties)
        gain[:, 0, 0] = 0  # the roots always meet, and the scorer judges them
        return match_trees(gain, candidates.parent, self.parent)

    def log_likelihood(self, candidates: Subtrees) -> Tensor:
        """(B,): log p(subtree | Omega) by belief propagation, plus what the union saves on that description.

        A matched part is described as its node's next member instead, and each node says if it is matched.
        """
        likelihood = self.generative.log_likelihood(candidates)
        if len(self) == 1:
            return likelihood
        node, chance = self.match(candidates).assignment, SHOWN * self.count / (self.count[0] + 1)
        saving = (self._savings(candidates.properties) + chance.logit()).gather(
            2, node.clamp(min=0)[..., None]
        )
        return likelihood + saving[..., 0].where(node > 0, 0).sum(1) + (-chance[1:]).log1p().sum()

    def gains(self, properties: Tensor) -> Tensor:
        """(B, n, m) for regions (B, n, D): r_i + r_i' - m_ii', by Eq. 9 or step 2 of Algorithm 1."""
        if self.costs == Costs.heuristic:
            return 2 * torch.minimum(properties.norm(dim=2, keepdim=True), self.mean.norm(dim=1))
        return self._savings(properties) + node_cost(self.Lambda)

    def _savings(self, properties: Tensor) -> Tensor:
        return (
            self._next_member().log_density(properties) - self.generative.log_density(properties)[..., None]
        )

    def _next_member(self) -> Gaussians:
        """p(y | a node's members), if the true means of nodes scatter as widely as all regions allow."""
        pooled, count = self.generative.pooled, self.count[:, None]
        within = self.variance.clamp(max=pooled.variance)
        between = pooled.variance - within
        weight = between / (count * between + within)  # of each member in the node's expected mean
        return Gaussians(pooled.mean + count * weight * (self.mean - pooled.mean), within * (1 + weight))


def grow_union(
    members: Subtrees, K: int, Lambda: float, costs: Costs, seed: int
) -> tuple[TreeUnion, dict[str, list[float]]]:
    """Algorithm 1 on one or more texel candidates, of which it takes a seeded sample of MOST_MEMBERS.

    The curves are "mdl/total", its terms, "union/nodes" and "union/members" after each round of merging,
    "em/growth" at each EM step on the way, and "em/objective" at each step on the members after that.
    """
    order = torch.randperm(len(members), generator=torch.Generator().manual_seed(seed), device="cpu")
    merger = Merger.start(members[order[:MOST_MEMBERS].to(members.parent.device)])
    members, seen = merger.members, merger.observations()
    curves: dict[str, list[float]] = defaultdict(list)
    model, curves["em/growth"] = run_em(initialise(seen, K, seed), seen, EM_STEPS)

    def union(trust: float = 1.0) -> TreeUnion:
        nodes, variance = merger.nodes, merger.variance(model)
        return TreeUnion(
            merger.parent, nodes.count, nodes.mean, variance, model.blurred(trust), Lambda, costs
        )

    def settle(curve: str, steps: int) -> Generative:
        fitted, objective = run_em(model, merger.observations(), steps)
        terms = merger.description_length(fitted, Lambda)
        curves[curve] += objective
        for name, nats in {"total": sum(terms.values()), **terms}.items():
            curves[f"mdl/{name}"].append(nats)
        curves["union/nodes"].append(float(len(merger.parent)))
        curves["union/members"].append(float(merger.merged.sum()))
        return fitted

    merged = 0
    while merged < len(members):
        batch = max(1, int(BATCH_SHARE * merged)) if members.parts.any() else len(members)
        batch = min(batch, len(members) - merged)
        # Step 6. Earlier members are matched afresh too, so that they can join nodes that came after them.
        # Omega has seen every candidate, so it would outbid a young node: trust it only as the union fills.
        found = union(trust=merged / len(members)).match(members)
        best = torch.where(merger.merged, -math.inf, found.score).argsort(descending=True, stable=True)[
            :batch
        ]
        merger = merger.admit(best, found.assignment).fused(model, Lambda)
        merger = merger.pruned(model, Lambda, MOST_NODES, finished=False).grafted()
        model = settle("em/growth", EM_STEPS_PER_ROUND)  # step 7; step 8 is `union()`
        merged += batch

    for _ in range(2):  # the second time, the members of dropped nodes may join those that are left
        merger = replace(merger, assignment=union().match(members).assignment)
        while (fused := merger.fused(model, Lambda)) is not merger:  # each pass empties a node
            merger = fused
        merger = merger.pruned(model, Lambda, MOST_NODES, finished=True)
    model = settle("em/growth", EM_STEPS_PER_ROUND)
    # The union is one tree, and says little of how often a member's root or part has children.
    model, curves["em/objective"] = run_em(model, Observations.of_trees(members), EM_STEPS)
    return union(), dict(curves)
