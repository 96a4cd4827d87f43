"""Ancestry-preserving matching of many pairs of trees at once (ICCV 2007, Eq. 1).

A matching pairs nodes one to one so that u lies above u' exactly when u's partner lies above that of u'.
Finding the best one is NP-hard, so two searches that fail on different trees are run and the better kept:
a recursion that is exact while siblings stay grouped alike, and a greedy one that ignores grouping.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.trees.recursion import recursive_assignment, recursive_score
from texeltorch.trees.subtrees import relations

# Node pairs handled at once: memory and cache misses against the number of passes.
PAIRS_AT_ONCE = 2**20
# Nodes. Against a larger tree, the greedy search offers each node only its SHORTLIST best partners, which
# makes it quadratic, not cubic; a node whose favourites all conflict then stays unmatched.
SMALL_TREE = 48
SHORTLIST = 8
# Greedy steps between looks at whether any pair is left: wasted steps against waits for the device.
STEPS_PER_LOOK = 16
# Scores within this ratio differ only by the order in which float32 summed them.
ROUNDING = 1 + 1e-6

# Gains (B, n, m) and the two sides' parents, (B or 1, n) and (B or 1, m).
Pairs = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Matching:
    """The best matching found for each of B pairs of trees."""

    score: Tensor  # (B,): the summed gain of the matched pairs, the roots' included
    assignment: Tensor  # (B, n) int64: each node's partner in the second tree, or -1


def match_score(gain: Tensor, parent: Tensor, other_parent: Tensor) -> Tensor:
    """(B,): the score of `match_trees`, without the work of tracing the assignment."""
    scores = [gain.new_zeros(0)]
    for chunk in _chunks(gain, parent, other_parent):
        score, _ = _greedy(*chunk)
        pairs, doubtful = _improvable(score, *chunk)
        if len(pairs):
            score[pairs] = torch.maximum(score[pairs], recursive_score(*doubtful))
        scores.append(score)
    return gain[:, 0, 0] + torch.cat(scores)


def match_trees(gain: Tensor, parent: Tensor, other_parent: Tensor) -> Matching:
    """Match B pairs of trees, root to root, for the largest sum of float32 `gain` (B, n, m).

    `parent` is (B, n), or (n,) if all pairs share the tree, and `other_parent` (B, m) or (m,), laid out as
    in `Subtrees`. Gains at padding are not read. Put the smaller trees first: that is faster.
    """
    assignments = [gain.new_zeros(0, gain.shape[1], dtype=torch.long)]
    for chunk in _chunks(gain, parent, other_parent):
        score, assignment = _greedy(*chunk)
        pairs, doubtful = _improvable(score, *chunk)
        if len(pairs):
            better, traced = recursive_assignment(*doubtful, to_beat=score[pairs] * ROUNDING)
            assignment[pairs[better]] = traced
        assignments.append(assignment)
    assignment = torch.cat(assignments)
    assignment[:, 0] = 0
    earned = gain.gather(2, assignment.clamp(min=0)[:, :, None])[:, :, 0]
    return Matching(torch.where(assignment >= 0, earned, 0).sum(1), assignment)


def _chunks(gain: Tensor, parent: Tensor, other_parent: Tensor) -> Iterator[Pairs]:
    """Slices of the batch with 2-D parent arrays, and no gain at roots, padding or pairs that lose."""
    step = max(1, PAIRS_AT_ONCE // (gain.shape[1] * gain.shape[2]))
    for start in range(0, len(gain), step):
        rows = slice(start, start + step)
        first, second = (one[rows] if one.dim() == 2 else one[None] for one in (parent, other_parent))
        # As bits, losses are negative and even a NaN at the padding can be clamped.
        most, other_most = ((one >= 0).int() * torch.iinfo(torch.int32).max for one in (first, second))
        bits = gain[rows].view(torch.int32).clamp(min=0).clamp_(max=most[:, :, None])
        yield bits.clamp_(max=other_most[:, None]).view(gain.dtype), first, second


def _improvable(score: Tensor, gain: Tensor, parent: Tensor, other_parent: Tensor) -> tuple[Tensor, Pairs]:
    """The pairs of trees whose `score` is not proved best, as it is when each node has its favourite."""
    bound = torch.minimum(gain.amax(1).sum(1), gain.amax(2).sum(1))
    pairs = (bound > score * ROUNDING).nonzero()[:, 0]
    first, second = (one if len(one) == 1 else one[pairs] for one in (parent, other_parent))
    return pairs, (gain[pairs], first, second)


def _shortlist(gain: Tensor) -> Tensor:
    """(B, SHORTLIST, n): each node's best partners, five times as fast as `topk` finds them.

    The partner's number replaces a gain's last bits, so a plain maximum over the bits tells whose it is.
    """
    partners = torch.arange(gain.shape[2], dtype=torch.int32, device=gain.device)
    last_bits = 2 ** gain.shape[2].bit_length() - 1
    keys, best = (gain.view(torch.int32) & ~last_bits).bitwise_or_(partners), []
    for _ in range(SHORTLIST):
        best.append(keys.amax(2).long() & last_bits)
        keys.scatter_(2, best[-1][:, :, None], torch.iinfo(torch.int32).min)
    return torch.stack(best, 1)


def _greedy(gain: Tensor, parent: Tensor, other_parent: Tensor) -> tuple[Tensor, Tensor]:
    """Take the largest gain, strike out the pairs that conflict with it, and repeat."""
    batch, size, other_size = gain.shape
    relation, other_relation = (relations(one).expand(batch, -1, -1) for one in (parent, other_parent))
    pairs = torch.arange(batch, device=gain.device)
    if other_size > SMALL_TREE:
        offered = _shortlist(gain)
        left = gain.mT.gather(1, offered)
    else:
        offered, left = None, gain.mT.clone(memory_format=torch.contiguous_format)
    allowed, nothing, choices = torch.empty_like(left), left.new_zeros(()), []
    for step in range(1, max(2, min(size, other_size))):
        if step % STEPS_PER_LOOK == 0 and not left.any():
            break
        node = left.amax(1).argmax(1)
        best, partner = left[pairs, :, node].max(1)
        if offered is None:
            relatives = other_relation[pairs, partner][:, :, None]
        else:
            partner = offered[pairs, partner, node]
            relatives = other_relation[pairs, partner].gather(1, offered.flatten(1)).view_as(offered)
        left *= torch.eq(relation[pairs, node][:, None], relatives, out=allowed)
        left[pairs, :, node] = nothing
        choices.append((best, node, partner))
    best, node, partner = (torch.stack(column, 1) for column in zip(*choices, strict=True))
    assignment = node.new_full((batch, size), -1)
    return best.sum(1), assignment.scatter_reduce_(1, node, torch.where(best > 0, partner, -1), "amax")
