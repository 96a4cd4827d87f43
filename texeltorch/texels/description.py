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
from texeltorch.trees.gaussians import Gaussians, Statistics
from texeltorch.trees.grafting import graft, prune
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

    @staticmethod
    def start(members: Subtrees) -> "Merger":
        """A lone root, with nothing merged."""
        nowhere = torch.full_like(members.parent, -1)
        return Merger(members, nowhere[0, :1], nowhere, torch.zeros_like(members.present[:, 0]))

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

    def pruned(self, model: Generative, Lambda: float, most: int, finished: bool) -> "Merger":
        """Keep the `most` nodes that shorten the description most; if `finished`, no rare one that fails."""
        count = self.nodes.count
        alone = node_cost(Lambda) - model.log_density(self.members.properties).flatten()
        saving = count.new_zeros(len(count) + 1).index_add_(0, self.assignment.flatten() + 1, alone)[1:]
        saving += model.log_density(self.nodes.mean) - node_cost(Lambda) - self._members_cost(model)
        saving = torch.where(count >= COMMON_SHARE * count[0], saving.clamp(min=0), saving)
        saving[0] = math.inf
        kept = (count > 0) & (saving >= (0 if finished else -math.inf))
        rank = torch.where(kept, saving, -math.inf).argsort(descending=True, stable=True).argsort()
        return self._renumbered(*prune(self.parent, kept & (rank < most)))

    def predictive(self, model: Generative) -> Gaussians:
        """(m,) Gaussians: where each node's next member is expected, never more vaguely than any region."""
        variance = self._within(model) * (1 + 1 / self.nodes.count.clamp(min=1))[:, None]
        return Gaussians(self.nodes.mean, variance.clamp(max=model.pooled.variance))

    def observations(self) -> Observations:
        """What EM fits: the union with its members' statistics, and the regions that are outside it."""
        return self._observed(self.nodes)

    def description_length(self, model: Generative, Lambda: float) -> dict[str, float]:
        """The terms of Eq. 7, in nats, with that for the members given the union."""
        seen = self._observed(Statistics.of_points(self.nodes.mean))
        variances = self.nodes.total.shape[1]
        return {
            "model": -float(model.infer(seen).log_likelihood.sum()),
            "members": float(self._members_cost(model)[1:].sum()),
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

    def _within(self, model: Generative) -> Tensor:
        """(m, D): the variance among each node's members, drawn to that within all parts."""
        scatter, freedom = self.nodes.scatter, (self.nodes.count - 1).clamp(min=0)[:, None]
        guess = WITHIN_SHARE * model.pooled.variance
        shared = (VARIANCE_PRIOR * guess + scatter[1:].sum(0)) / (VARIANCE_PRIOR + freedom[1:].sum())
        return ((VARIANCE_PRIOR * shared + scatter) / (VARIANCE_PRIOR + freedom)).clamp(min=VARIANCE_FLOOR)

    def _members_cost(self, model: Generative) -> Tensor:
        """(m,): nats to say which members have each node, and how each differs from the node's mean."""
        count, within = self.nodes.count.clamp(min=1), self._within(model)
        freedom, members = (count - 1)[:, None], count[0]
        residuals = freedom * (2 * math.pi * within).log() + self.nodes.scatter / within
        estimates = count.log()[:, None] + (freedom / VARIANCE_PRIOR).log1p()  # of the mean and the variance
        which = (members + 2).lgamma() - (count + 1).lgamma() - (members - count + 1).lgamma()
        return 0.5 * (residuals + estimates).sum(1) + which
