"""Changing the shape of one tree while every ancestry among its old nodes stays as it was."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from texeltorch.trees.subtrees import ancestry, nearest_ancestor, relations


def prune(parent: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
    """Keep the nodes `kept` (m,) bool: the new parent array, and each old node's new number or -1."""
    return nearest_ancestor(ancestry(parent)[kept][:, kept]), torch.where(kept, kept.cumsum(0) - 1, -1)


def can_move(parent: Tensor, trees: Tensor, assignment: Tensor) -> Tensor:
    """(B, n, m) bool: a node of `trees` (B, n) could take that partner, the rest of `assignment` staying."""
    own = relations(trees)
    own = one_hot(own.long(), 4) * ((own < 3) & (assignment >= 0)[:, None, :])[..., None]
    differs = ~one_hot(relations(parent).T.long(), 4).bool().mT  # (m of the others, 4, m of the mover)
    return own.flatten(2).float() @ differs.float()[assignment].flatten(1, 2) == 0


def graft(parent: Tensor, donor: Tensor, assignment: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Add the unmatched nodes of the tree `donor` (n,), given its matching `assignment` (n,) into `parent`.

    A new node hangs from its nearest matched ancestor and adopts the branches that hold its matched
    descendants. If such a branch also holds a matched node that is not its descendant, the union would stop
    being a tree, and the node is left out.

    Returns the new parent array, each old node's new number (m,), and the donor's new assignment (n,).
    """
    size, matched = len(parent), assignment >= 0
    above, donor_above = ancestry(parent), ancestry(donor)
    reaches = above | torch.eye(size, dtype=torch.bool, device=parent.device)
    anchor = assignment[nearest_ancestor(donor_above & matched[:, None])]

    holds = (donor_above & matched).float() @ reaches[:, assignment].T.float() > 0
    adopts = (holds & above[anchor]).float() @ reaches.float() > 0
    conflicts = (adopts[:, assignment] & matched & ~donor_above).any(1)
    new = (~matched & (donor >= 0) & ~conflicts).nonzero()[:, 0]

    old_rows = torch.cat([above, reaches[:, anchor[new]]], 1)
    joined = torch.cat([old_rows, torch.cat([adopts[new], donor_above[new][:, new]], 1)])
    order = joined.sum(0).argsort(stable=True)  # by depth, so that parents come first
    number = order.argsort()
    assignment = torch.where(matched, number[assignment], -1).index_copy_(0, new, number[size:])
    return nearest_ancestor(joined[order][:, order]), number[:size], assignment
