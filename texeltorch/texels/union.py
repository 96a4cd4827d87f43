"""The tree-union (ICCV 2007, section 5): its edit costs (Eq. 8-9), and its growth by MDL (Algorithm 1)."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from texeltorch.settings import Costs
from texeltorch.texels.description import Merger
from texeltorch.texels.generative import EM_STEPS, Generative, Observations, initialise, restarted, run_em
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
# Variance added to a finished union's nodes. The members are whole, and other texels may not be.
LEEWAY = 0.05
# The probability that a texel shows a part of its kind at all, and that of each part that is no node.
SHOWN, UNMATCHED = 0.85, 0.1


@dataclass(frozen=True)
class TreeUnion:
    """The texel model: a tree of m nodes, each standing for counterpart regions of several texels."""

    parent: Tensor  # (m,) int64; node 0 is the root, and a parent comes before its children
    count: Tensor  # (m,) float: the members that have this node; count[0] is the number of members
    columns: list[int]  # the C properties by which parts are matched
    mean: Tensor  # (m, C)
    variance: Tensor  # (m, C): among the node's members
    generative: Generative  # over all the properties
    Lambda: float
    costs: Costs

    def __len__(self) -> int:
        return len(self.parent)

    def match(self, candidates: Subtrees, against: Generative | None = None) -> Matching:
        """Each node's union node, and the similarity S of Eq. 1 of the candidate's parts to the union's."""
        gain = self.gains(candidates.properties[..., self.columns], against)
        gain[:, 0, 0] = 0  # the roots always meet, and the scorer judges them
        return match_trees(gain, candidates.parent, self.parent)

    def gains(self, properties: Tensor, against: Generative | None = None) -> Tensor:
        """(B, n, m) for regions (B, n, C): r_i + r_i' - m_ii', by Eq. 9 or step 2 of Algorithm 1.

        While the union grows, an unmatched region is described by the Omega `against`. Afterwards it is by a
        unit Gaussian, as a fitted Omega describes a true part as well as its node does.
        """
        if self.costs == Costs.heuristic:
            return 2 * torch.minimum(properties.norm(dim=2, keepdim=True), self.mean.norm(dim=1))
        pooled, count = against.pooled if against else Gaussians.unit(self.mean), self.count[:, None]
        # A node's next member, if the true means of nodes scatter as widely as all regions allow.
        within = (self.variance + (0 if against else LEEWAY)).clamp(max=pooled.variance)
        between = pooled.variance - within
        weight = between / (count * between + within)  # of each member in the node's expected mean
        member = Gaussians(pooled.mean + count * weight * (self.mean - pooled.mean), within * (1 + weight))
        alone = against.log_density(properties)[..., None] if against else pooled.log_density(properties)
        return member.log_density(properties) - alone + node_cost(self.Lambda)

    def log_likelihood(self, candidates: Subtrees) -> Tensor:
        """(B,): log p(subtree | Omega) by belief propagation, plus log P(the nodes that it has)."""
        likelihood = self.generative.log_likelihood(candidates)
        node = self.match(candidates).assignment if len(self) > 1 else torch.zeros_like(candidates.parent)
        probability = SHOWN * self.count / (self.count[0] + 1)
        present = torch.where(node > 0, probability.logit()[node], math.log(UNMATCHED)) * candidates.parts
        return likelihood + present.sum(1) + (-probability[1:]).log1p().sum()


def grow_union(
    members: Subtrees,
    K: int,
    Lambda: float,
    costs: Costs,
    seed: int,
    columns: Sequence[int] | None = None,
    views: Subtrees | None = None,
) -> tuple[TreeUnion, dict[str, list[float]]]:
    """Algorithm 1 on one or more texel candidates, of which it takes a seeded sample of MOST_MEMBERS.

    Parts are matched by some `columns`, by default all. Omega is then fitted to all the properties of the
    members, and of further `views` of them.

    The curves are "mdl/total", its terms, "union/nodes" and "union/members" after each round of merging,
    "em/growth" at each EM step on the way, and "em/objective" at each step of the last fit.
    """
    order = torch.randperm(len(members), generator=torch.Generator().manual_seed(seed), device="cpu")
    whole = members[order[:MOST_MEMBERS].to(members.parent.device)]
    columns = list(columns or range(whole.properties.shape[2]))
    merger = Merger.start(replace(whole, properties=whole.properties[..., columns]))
    seen = merger.observations()
    curves: dict[str, list[float]] = defaultdict(list)
    model, curves["em/growth"] = run_em(initialise(seen, K, seed), seen, EM_STEPS)

    def union() -> TreeUnion:
        nodes, variance = merger.nodes, merger.variance(model)
        return TreeUnion(merger.parent, nodes.count, columns, nodes.mean, variance, model, Lambda, costs)

    def settle() -> Generative:
        fitted, objective = run_em(model, merger.observations(), EM_STEPS_PER_ROUND)
        terms = merger.description_length(fitted, Lambda)
        curves["em/growth"] += objective
        for name, nats in {"total": sum(terms.values()), **terms}.items():
            curves[f"mdl/{name}"].append(nats)
        curves["union/nodes"].append(float(len(merger.parent)))
        curves["union/members"].append(float(merger.merged.sum()))
        return fitted

    merged = 0
    while merged < len(whole):
        batch = min(
            max(1, int(BATCH_SHARE * merged)) if whole.parts.any() else len(whole), len(whole) - merged
        )
        # Step 6. Earlier members are matched afresh too, so that they can join nodes that came after them.
        # Omega has seen every candidate, so it would outbid a young node: trust it only as the union fills.
        found = union().match(whole, against=model.blurred(merged / len(whole)))
        waiting = found.score.masked_fill(merger.merged, -math.inf)
        merger = merger.admit(waiting.argsort(descending=True, stable=True)[:batch], found.assignment)
        merger = merger.fused(model, Lambda).pruned(model, Lambda, MOST_NODES, finished=False).grafted()
        model = settle()  # step 7; step 8 is `union()`
        merged += batch

    # The second time, the members of dropped nodes may join those that are left.
    for against in (model.blurred(1), None):
        merger = replace(merger, assignment=union().match(whole, against).assignment)
        while (fused := merger.fused(model, Lambda)) is not merger:  # each pass empties a node
            merger = fused
        merger = merger.pruned(model, Lambda, MOST_NODES, finished=True)
    model = settle()

    # The union is one tree, and says little of how often a member's root or part has children.
    trees = whole if views is None else Subtrees.concatenate([whole, views])
    states = model.infer(Observations.of_trees(replace(trees, properties=trees.properties[..., columns])))
    seen = Observations.of_trees(trees)
    omega, curves["em/objective"] = run_em(restarted(seen, states.node, states.pair), seen, EM_STEPS)
    return replace(union(), generative=omega), dict(curves)
