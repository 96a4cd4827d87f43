"""The level-skipping recursion of tree matching (Zhang's constrained mapping), for a batch of pairs.

With g the gains, T[u, v] the best matching of the subtrees at u and v, and F[u, v] that of the forests below
them, c running over u's children and d over v's:

    F[u, v] = max(best one-to-one assignment of T[c, d], max F[c, v], max F[u, d])
    T[u, v] = max(g[u, v] + F[u, v], max T[c, v], max T[u, d])

A cell needs only cells whose two heights have a smaller sum, so all cells of one sum are filled together.
Gains are (B, n, m), never negative, and 0 at roots and padding; a pair whose gain is 0 is passed through
unmatched, which skips a level on both sides at once. Parent arrays are (B, n) or (1, n).
"""

from dataclasses import dataclass
from functools import cache
from itertools import permutations

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

# Children of a node. Wider families are split under unmatchable dummies; the assignment costs WIDTH!.
WIDTH = 4


@dataclass(frozen=True)
class _Side:
    """One side's trees, with dummies after the real nodes and then a blank node that fills empty places."""

    children: Tensor  # (WIDTH, B * size) int32: numbers within the tree
    height: Tensor  # (B, size) int16; 0 at leaves
    tallest: int

    @property
    def size(self) -> int:
        return self.height.shape[1]

    def below(self, nodes: Tensor) -> Tensor:
        """(WIDTH, P): the children of some nodes (P,) of the flattened batch."""
        return self.children.gather(1, nodes.long().expand(WIDTH, -1))


@dataclass(frozen=True)
class _Tables:
    """The recursion's tables, each (B, first.size, second.size)."""

    first: _Side
    second: _Side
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


def _narrow(parent: Tensor, batch: int) -> _Side:
    """Lay each family out as a heap, dummies first, so that no node has more than WIDTH children."""
    trees, real = parent.shape
    nodes = torch.arange(real, device=parent.device)
    owner = parent.clamp(min=0)
    born = (parent[:, None, :] == nodes[:, None]).cumsum(2, dtype=torch.int16)
    rank = born.gather(1, owner[:, None, :])[:, 0] - 1
    needed = (born[:, :, -1].long() - 2).clamp(min=0) // (WIDTH - 1)
    stop = needed.cumsum(1)
    start = stop - needed

    dummies = torch.arange(int(stop[:, -1].max()), device=parent.device).repeat(trees, 1)
    dummy_owner = torch.searchsorted(stop, dummies, right=True).clamp(max=real - 1)
    place = torch.cat([needed.gather(1, owner) + rank, dummies - start.gather(1, dummy_owner)], 1)
    owner = torch.cat([owner, dummy_owner], 1)
    holder = torch.where(place < WIDTH, owner, real + start.gather(1, owner) + place // WIDTH - 1)
    placed = torch.cat([parent >= 0, dummies < stop[:, -1:]], 1)

    blank = place.shape[1]
    child = torch.where(placed, torch.arange(blank, device=parent.device), blank)
    children = parent.new_full((trees, (blank + 1) * WIDTH), blank)
    children.scatter_(1, torch.where(placed, holder * WIDTH + place % WIDTH, blank * WIDTH), child)

    # Each round doubles how far up `jump` points, and how far down a node has looked.
    jump = pad(torch.where(placed, holder, blank), (0, 1), value=blank)
    height = torch.zeros_like(jump)
    for doubling in range(blank.bit_length()):
        height = height.scatter_reduce(1, jump, height + 2**doubling, "amax")
        jump = jump.gather(1, jump)
    height[:, blank] = 0
    children = (
        children.int().view(trees, -1, WIDTH).permute(2, 0, 1).expand(-1, batch, -1).flatten(1).contiguous()
    )
    return _Side(children, height.short().expand(batch, -1), int(height.max()))


def _by_level(items: Tensor, level: Tensor) -> list[Tensor]:
    """The items of each level that has any, lowest first."""
    groups = items.index_select(0, level.argsort(stable=True)).split(torch.bincount(level).tolist())
    return [group for group in groups if len(group)]


def _spread_upward(table: Tensor, side: _Side) -> Tensor:
    """Replace each row of a contiguous table (B, size, m) by the largest of its subtree's rows."""
    rows = table.view(-1, table.shape[2])
    inner = side.height.flatten().nonzero()[:, 0]
    for nodes in _by_level(inner, side.height.flatten()[inner]):
        below = rows.index_select(0, (side.below(nodes) + (nodes - nodes % side.size)).flatten())
        below = below.view(WIDTH, len(nodes), rows.shape[1]).amax(0)
        rows.index_copy_(0, nodes, below.clamp_(min=rows.index_select(0, nodes)))
    return table


def _neighbours(tables: _Tables, cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For flat cells [u, v] (P,), the flat cells [c, d] (16, P), [c, v] (4, P) and [u, d] (4, P)."""
    size, other_size = tables.first.size, tables.second.size
    row = cells.div(other_size, rounding_mode="trunc")
    pair, v = row.div(size, rounding_mode="trunc"), cells - row * other_size
    c = tables.first.below(row)
    d = tables.second.below(pair * other_size + v)
    child_rows = (c + pair * size) * other_size
    return (child_rows[:, None] + d).flatten(0, 1), child_rows + v, d + (cells - v)


def _read(table: Tensor, cells: Tensor) -> Tensor:
    return table.reshape(-1).index_select(0, cells.view(-1)).view(cells.shape)


def _fill(gain: Tensor, parent: Tensor, other_parent: Tensor) -> _Tables:
    batch, size, other_size = gain.shape
    first, second = _narrow(parent, batch), _narrow(other_parent, batch)
    gain = pad(gain, (0, second.size - other_size, 0, first.size - size))
    # Where u or v is a leaf, F is 0 and T is the best single pair. That leaves the pairs of inner nodes.
    subtree = _spread_upward(
        _spread_upward(gain.mT.clone(memory_format=torch.contiguous_format), second).mT.contiguous(), first
    )
    tables = _Tables(first, second, gain, subtree, torch.zeros_like(gain))

    height, other_height = first.height[:, :, None], second.height[:, None, :]
    inner = (height > 0) & (other_height > 0) & subtree.bool()
    cells = inner.flatten().nonzero()[:, 0].int()
    waves = _read(height + (other_height - 1), cells)
    assignments = _orders(gain.device)[1].to(gain.dtype)
    for wave in _by_level(cells, waves):
        crossed, *skips = _neighbours(tables, wave)
        skipped = torch.cat(skips)
        forest = (assignments @ _read(subtree, crossed)).amax(0)
        forest = torch.maximum(forest, _read(tables.forest, skipped).amax(0))
        best = torch.maximum(forest + _read(gain, wave), _read(subtree, skipped).amax(0))
        tables.forest.view(-1).scatter_(0, wave.long(), forest)
        subtree.view(-1).scatter_(0, wave.long(), best)
    return tables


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
        crossed, *skips = _neighbours(tables, cells)
        skipped = torch.cat(skips)
        gain, forest = _read(tables.gain, cells), _read(tables.forest, cells)
        by_subtree = _read(tables.subtree, skipped)
        enters = ~in_forest & (gain + forest >= by_subtree.amax(0))
        partner = torch.where(enters & (gain > 0), column, partner)
        in_forest |= enters

        by_skip, skip = torch.where(in_forest, _read(tables.forest, skipped), by_subtree).max(0)
        by_order, order = (assignments.to(gain.dtype) @ _read(tables.subtree, crossed)).max(0)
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
