"""A tree-union under construction, and the length of the description that it gives (ICCV 2007, Eq. 5-7).

Every candidate is described, merged or not, so that lengths can be compared along a run. A union node's
mean is described by Omega and its members by their distances from it; any other region by Omega alone.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from texeltorch.texels.generative import VARIANCE_FLOOR, Generative, Observations
from texeltorch.texels.similarity import WITHIN_SHARE, node_cost
from texeltorch.trees.forest import Forest
from texeltorch.trees.gaussians import Statistics
from texeltorch.trees.grafting import can_move, graft, prune
from texeltorch.trees.subtrees import Subtrees

# Imagined members behind a node's variance, and behind that of all nodes, to which it is drawn.
# More steadies the variances of rare nodes; fewer lets each node have its own.
VARIANCE_PRIOR = 8.0
# A node that at least this share of the members have is part of the texel, whatever it saves.
COMMON_SHARE = 0.25


@dataclass(frozen=True)
class Merger:
    """M candidates, and the union of m nodes into which some of them have been merged."""

    members: Subtrees
    parent: Tensor  # (m,) int64: the union's structure
    assignment: Tensor  # (M, n) int64: each region's union node, or -1
    offered: Tensor  # (M,) bool: the member has had its turn to add nodes
    guess: Tensor  # (D,): the variance among counterparts, as it seemed before any were matched

    @staticmethod
    def start(members: Subtrees) -> "Merger":
        """A lone root, with nothing merged."""
        nowhere = torch.full_like(members.parent, -1)
        return Merger(
            members,
            nowhere[0, :1],
            nowhere,
            torch.zeros_like(members.present[:, 0]),
            _neighbour_variance(members),
        )

    @property
    def merged(self) -> Tensor:
        """(M,) bool."""
        return self.assignment[:, 0] == 0

    @cached_property
    def regions(self) -> Statistics:
        """(M * n,) groups of one region each."""
        properties = torch.where(self.members.present[:, :, None], self.members.properties, 0)
        return Statistics.of_points(properties.flatten(0, 1))

    @cached_property
    def nodes(self) -> Statistics:
        """(m,) groups: each union node's members."""
        return self.regions.grouped(self.assignment.flatten() + 1, len(self.parent) + 1)[1:]

    def admit(self, newcomers: Tensor, assignment: Tensor) -> "Merger":
        """Merge more members; `assignment` (M, n) matches all candidates to the union."""
        merged = self.merged.index_fill(0, newcomers, True)
        return replace(self, assignment=torch.where(merged[:, None], assignment, -1))

    def grafted(self) -> "Merger":
        """Add the unmatched regions of the member that has most, among those yet to have a turn.

        One member at a time, because two would each add their own copy of a part that the union lacks.
        """
        unmatched = (self.members.parts & (self.assignment < 0)).sum(1)
        donor = int(torch.where(self.merged & ~self.offered, unmatched, -1).argmax())
        parent, number, own = graft(self.parent, self.members.parent[donor], self.assignment[donor])
        grown = replace(self._renumbered(parent, number), offered=self.offered.clone())
        grown.assignment[donor], grown.offered[donor] = own, True
        return grown

    def fused(self, model: Generative, Lambda: float) -> "Merger":
        """Move one node's members to another, if any such move shortens the description; else `self`.

        Greedy growth can make two nodes of one part, which then share out its members for good. Members
        whose ancestry forbids the move leave the union, and their loss is counted against it.
        """
        nodes = self.nodes
        free = can_move(self.parent, self.members.parent, self.assignment)
        moving = self._by_node(free.flatten(0, 1).to(nodes.count.dtype))
        moving[0] = moving[:, 0] = moving[:, nodes.count == 0] = 0
        source, target = (2 * moving.fill_diagonal_(0) > nodes.count[:, None]).nonzero().T
        if not len(source):
            return self
        joint = nodes[source] + nodes[target]
        alone, gain = self._alone(model, Lambda), self._gains(model, Lambda)
        together = alone[source] + alone[target] - self._node_cost(joint, model, Lambda)
        staying = (moving[source, target] + nodes.count[target]) / joint.count
        advantage = torch.minimum(together, together * staying) - gain[source].clamp(min=0) - gain[target]
        best = advantage.argmax()
        if advantage[best] <= 0:
            return self
        moved = torch.where(free[:, :, target[best]], target[best], -1)
        return replace(self, assignment=torch.where(self.assignment == source[best], moved, self.assignment))

    def pruned(self, model: Generative, Lambda: float, most: int, finished: bool) -> "Merger":
        """Keep the `most` nodes that save most; once `finished`, drop the rare ones that save nothing."""
        count, gain = self.nodes.count, self._gains(model, Lambda)
        gain = torch.where(count >= COMMON_SHARE * count[0], gain.clamp(min=0), gain)
        gain[0] = math.inf
        kept = (count > 0) & (gain >= (0 if finished else -math.inf))
        rank = torch.where(kept, gain, -math.inf).argsort(descending=True, stable=True).argsort()
        return self._renumbered(*prune(self.parent, kept & (rank < most)))

    def variance(self, model: Generative) -> Tensor:
        """(m, D): the variance among each node's members."""
        return self._within(self.nodes, model)

    def observations(self) -> Observations:
        """What EM fits: the union with its members' statistics, and the regions that are outside it."""
        return self._observed(self.nodes)

    def description_length(self, model: Generative, Lambda: float) -> dict[str, float]:
        """The terms of Eq. 7, in nats, with that for the members given the union."""
        seen = self._observed(Statistics.of_points(self.nodes.mean))
        variances = self.nodes.total.shape[1]
        return {
            "model": -float(model.infer(seen).log_likelihood.sum()),
            "members": float(self._members_cost(self.nodes, model)[1:].sum()),
            "size": len(seen.children) * node_cost(Lambda),
            "parameters": 0.5 * (model.free_parameters + variances) * math.log(len(self.members)),
        }

    def _renumbered(self, parent: Tensor, number: Tensor) -> "Merger":
        assignment = torch.where(self.assignment >= 0, number[self.assignment], -1)
        return replace(self, parent=parent, assignment=assignment)

    @cached_property
    def _forest(self) -> Forest:
        """Each member's regions outside the union, as a tree under its root, and then the union."""
        outside = self.members.keep(self.assignment < 0)
        present = outside.present & (~self.merged | outside.parts.any(1))[:, None]
        first = torch.arange(len(outside), device=self.parent.device)[:, None] * present.shape[1]
        parent = torch.where(outside.parts, outside.parent + first, -1).flatten()
        union = torch.where(self.parent >= 0, self.parent + len(parent), -1)
        return Forest.from_parent(
            torch.cat([parent, union]), torch.cat([present.flatten(), self.nodes.count > 0])
        )

    def _observed(self, nodes: Statistics) -> Observations:
        return Observations.of(self._forest, self.regions.followed_by(nodes))

    def _by_node(self, values: Tensor) -> Tensor:
        """Sum the regions' values (M * n, ...) over each union node's members."""
        sums = values.new_zeros(len(self.parent) + 1, *values.shape[1:])
        return sums.index_add_(0, self.assignment.flatten() + 1, values)[1:]

    def _alone(self, model: Generative, Lambda: float) -> Tensor:
        """(m,): nats to describe each node's members if they were outside the union."""
        return self._by_node(node_cost(Lambda) - model.log_density(self.regions.total))

    def _gains(self, model: Generative, Lambda: float) -> Tensor:
        """(m,): nats by which each node shortens the description."""
        return self._alone(model, Lambda) - self._node_cost(self.nodes, model, Lambda)

    def _node_cost(self, groups: Statistics, model: Generative, Lambda: float) -> Tensor:
        """Nats to describe each group of regions as one union node."""
        return node_cost(Lambda) - model.log_density(groups.mean) + self._members_cost(groups, model)

    def _members_cost(self, groups: Statistics, model: Generative) -> Tensor:
        """Nats to say which members each group's regions belong to, and how they differ from its mean."""
        count, within, members = groups.count.clamp(min=1), self._within(groups, model), self.nodes.count[0]
        freedom, absent = (count - 1)[:, None], (members - count).clamp(min=0)
        residuals = freedom * (2 * math.pi * within).log() + groups.scatter / within
        estimates = count.log()[:, None] + (freedom / VARIANCE_PRIOR).log1p()  # of the mean and the variance
        which = (count + absent + 2).lgamma() - (count + 1).lgamma() - (absent + 1).lgamma()
        return 0.5 * (residuals + estimates).sum(1) + which

    def _within(self, groups: Statistics, model: Generative) -> Tensor:
        """The variance within each group of regions, drawn to that within all the union's parts."""
        scatter, freedom = self._spread
        guess = self.guess.clamp(min=WITHIN_SHARE * model.pooled.variance)
        shared = (VARIANCE_PRIOR * guess + scatter) / (VARIANCE_PRIOR + freedom)
        weight = VARIANCE_PRIOR + (groups.count[:, None] - 1).clamp(min=0)
        own = (VARIANCE_PRIOR * shared + groups.scatter) / weight
        return own.clamp(min=VARIANCE_FLOOR)

    @cached_property
    def _spread(self) -> tuple[Tensor, Tensor]:
        """The scatter within all the union's parts (D,), and its degrees of freedom."""
        parts = self.nodes[1:]
        return parts.scatter.sum(0), (parts.count - 1).clamp(min=0).sum()


def _neighbour_variance(members: Subtrees) -> Tensor:
    """(D,): half the squared difference of each part from its nearest in each other member, or 0.

    Only the nearer half of such pairs count, as the rest may lack a counterpart. A fixed share of the overall
    variance would be too tight for anything to match wherever the parts are all much alike.
    """
    owner, parts = members.parts.nonzero()[:, 0], members.properties[members.parts]
    distance = torch.cdist(parts[None], members.properties.flatten(0, 1)[None])[0]
    others = members.parts & (owner[:, None] != torch.arange(len(members), device=owner.device))[:, :, None]
    distance, nearest = torch.where(others, distance.view(others.shape), math.inf).min(2)
    paired = distance.isfinite()
    if not paired.any():
        return parts.new_zeros(parts.shape[1])
    part, other = (distance <= distance[paired].median()).nonzero().T
    return (parts[part] - members.properties[other, nearest[part, other]]).square().mean(0) / 2
