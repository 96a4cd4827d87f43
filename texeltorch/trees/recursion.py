"""The level-skipping recursion of tree matching (Zhang's constrained mapping), for a batch of pairs.

With g the gains, T[u, v] the best matching of the subtrees at u and v, and F[u, v] that of the forests below
them, c running over u's children and d over v's:

    F[u, v] = max(best one-to-one assignment of T[c, d], max F[c, v], max F[u, d])
    T[u, v] = max(g[u, v] + F[u, v], max T[c, v], max T[u, d])

Rows u of one height are filled together, and the terms in d are then a maximum over the subtree at v.
Gains are (B, n, m) float32, never negative, and 0 at roots and padding; a pair whose gain is 0 is passed
through unmatched, which skips a level on both sides at once. Parent arrays are (B, n) or (1, n).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import permutations

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from texeltorch.trees.families import WIDTH, Families, narrow


@dataclass(frozen=True)
class _Tables:
    """The recursion's tables, each (B, first.size, second.size)."""

    first: Families
    second: Families
    gain: Tensor  # g
    subtree: Tensor  # T
    forest: Tensor  # F


def recursive_score(gain: Tensor, parent: Tensor, other_parent: Tensor) -> Tensor:
    """(B,): F at the two roots."""
    return _fill(gain, parent, other_parent).forest[:, 0, 0]


def recursive_assignment(
    gain: Tensor, parent: Tensor, other_parent: Tensor, to_beat: Tensor
) -> tuple[Tensor, Tensor]:
    """The pairs of trees (P,) that score above `to_beat` (B,), and their assignments (P, n)."""
    tables = _fill(gain, parent, other_parent)
    better = (tables.forest[:, 0, 0] > to_beat).nonzero()[:, 0]
    return better, _trace(tables, better)[:, : gain.shape[1]]


@cache
def _orders(device: torch.device) -> tuple[Tensor, Tensor]:
    """The permutations of WIDTH children, as lists (24, 4) and as flattened matrices (24, 16)."""
    orders = torch.tensor(list(permutations(range(WIDTH))), device=device)
    return orders, one_hot(orders).flatten(1).float()


def _lifted(rows: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """A copy of float32 `rows` in which those `columns` are at least those `values`.

    Floats that are not negative have the order of their bits, and integers scatter four times as fast.
    """
    bits = rows.view(torch.int32).scatter_reduce(1, columns, values.view(torch.int32), "amax")
    return bits.view(torch.float32)


def _over_subtrees(rows: Tensor, ancestors: Iterable[Tensor]) -> Tensor:
    """Replace each column of some rows (R, size) by the largest of its subtree's columns."""
    for ancestor in ancestors:
        rows = _lifted(rows, ancestor, rows)
    return rows


def _assigned(subtrees: Tensor, offspring: Tensor) -> Tensor:
    """(R, k): the best one-to-one assignment of rows (WIDTH, R, size) to columns (WIDTH, R, k)."""
    crossed = subtrees[:, None].expand(-1, WIDTH, -1, -1).gather(3, offspring.expand(WIDTH, -1, -1, -1))
    return (_orders(subtrees.device)[1] @ crossed.view(WIDTH**2, -1)).amax(0).view(offspring.shape[1:])


def _fill(gain: Tensor, parent: Tensor, other_parent: Tensor) -> _Tables:
    """Both equations, for the rows u of each height in turn. `among` is F and `best` is T."""
    batch, size, other_size = gain.shape
    first, second = narrow(parent, batch), narrow(other_parent, batch)
    gain = pad(gain, (0, second.size - other_size, 0, first.size - size))
    tables = _Tables(first, second, gain, torch.empty_like(gain), torch.zeros_like(gain))
    gain, subtree, forest = (table.flatten(0, 1) for table in (gain, tables.subtree, tables.forest))

    # Unless both u and v fork, the best assignment is the best single pair. So forks are listed first.
    forks = (~second.forks).to(torch.uint8).argsort(stable=True)[:, : int(second.forks.sum(1).max())]
    offspring = second.children.gather(2, forks[:, None].expand(-1, WIDTH, -1)).transpose(0, 1).contiguous()
    key = (2 * first.height + ~first.forks).flatten()
    counts = key.bincount(minlength=2 * first.tallest + 2).view(-1, 2).tolist()
    order = key.argsort(stable=True)
    pairs = order // first.size
    below = first.below(pairs, order % first.size) + pairs * first.size
    levels = zip(*(one.split([*map(sum, counts)], -1) for one in (order, pairs, below)), counts, strict=True)

    for height, (rows, pair, children, (forking, _)) in enumerate(levels):
        ancestors = [ancestor.index_select(0, pair) for ancestor in second.ancestors]
        best = gain.index_select(0, rows)
        if height:  # under a leaf, F is 0
            subtrees, forests = (
                table.index_select(0, children.flatten()).unflatten(0, (WIDTH, -1))
                for table in (subtree, forest)
            )
            skipped = subtrees.amax(0)
            among = _lifted(forests.amax(0), second.parent.index_select(0, pair), skipped)
            among[:, -1] = 0  # the blank is the root's parent
            assigned = _assigned(subtrees[:, :forking], offspring.index_select(1, pair[:forking]))
            assigned = _lifted(among[:forking], forks.index_select(0, pair[:forking]), assigned)
            among[:forking] = _over_subtrees(assigned, (one[:forking] for one in ancestors))
            forest.index_copy_(0, rows, among)
            best = torch.maximum(best.add_(among), skipped)
        subtree.index_copy_(0, rows, _over_subtrees(best, ancestors))
    return tables


def _neighbours(tables: _Tables, cells: Tensor) -> tuple[Tensor, Tensor]:
    """For flat cells [u, v] (P,), the flat cells [c, d] (16, P), and [c, v] then [u, d] (8, P)."""
    size, other_size = tables.first.size, tables.second.size
    row, v = cells // other_size, cells % other_size
    pair = row // size
    child_rows = (tables.first.below(pair, row % size) + pair * size) * other_size
    d = tables.second.below(pair, v)
    return (child_rows[:, None] + d).flatten(0, 1), torch.cat([child_rows + v, d + (cells - v)])


def _trace(tables: _Tables, pairs: Tensor) -> Tensor:
    """(P, first.size): walk down from the roots of some pairs of trees, redoing each cell's choice."""
    size, other_size = tables.first.size, tables.second.size
    orders, assignments = _orders(pairs.device)
    # The open cells lie in different rows, so a row holds its own: the column, and whether T or F is sought.
    rows = ((pairs[:, None] * size + torch.arange(size, device=pairs.device)) * other_size).flatten()
    column = torch.full_like(rows, other_size - 1)
    column[::size] = 0
    in_forest = column == 0
    partner = torch.full_like(rows, -1)
    local = torch.arange(len(rows), device=pairs.device)
    children = torch.arange(WIDTH, device=pairs.device)[:, None] * WIDTH

    for _ in range(tables.first.tallest + tables.second.tallest + 1 if len(pairs) else 0):
        cells = rows + column
        crossed, skipped = _neighbours(tables, cells)
        gain, forest = tables.gain.take(cells), tables.forest.take(cells)
        by_subtree = tables.subtree.take(skipped)
        enters = ~in_forest & (gain + forest >= by_subtree.amax(0))
        partner = torch.where(enters & (gain > 0), column, partner)
        in_forest |= enters

        by_skip, skip = torch.where(in_forest, tables.forest.take(skipped), by_subtree).max(0)
        by_order, order = (assignments @ tables.subtree.take(crossed)).max(0)
        branches = in_forest & (by_order >= by_skip)
        opened = torch.where(
            branches, crossed.gather(0, children + orders[order].T), skipped.gather(0, skip[None])
        )
        live = torch.where(branches, by_order, by_skip) > 0
        # Closed rows all write to row 0 of the first pair, with values that lose to any open cell's.
        target = torch.where(live, local + opened // other_size - rows // other_size, 0)
        state = torch.where(live, 2 * (opened % other_size) + (in_forest & ~branches), 2 * other_size - 2)
        state = torch.full_like(rows, 2 * other_size - 2).scatter_reduce_(
            0, target.flatten(), state.flatten(), "amin"
        )
        column, in_forest = state // 2, state % 2 == 1
    return partner.view(-1, size)
