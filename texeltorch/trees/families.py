"""Trees with a fixed number of places for children, so that every family has the same shape."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

# Children of a node. Wider families are split under unmatchable dummies; the assignment costs WIDTH!.
WIDTH = 4


@dataclass(frozen=True)
class Families:
    """B trees, with dummies after the real nodes and then a blank node that fills empty places."""

    parent: Tensor  # (B, size)
    children: Tensor  # (B, WIDTH, size)
    ancestors: list[Tensor]  # each (B, size): 1, 2, 4, ... generations up; itself if that passes the root
    height: Tensor  # (B, size); 0 at leaves
    tallest: int

    @property
    def size(self) -> int:
        return self.height.shape[1]

    @property
    def forks(self) -> Tensor:
        """(B, size) bool: the nodes that have more than one child."""
        return self.children[:, 1] < self.size - 1

    def below(self, pair: Tensor, node: Tensor) -> Tensor:
        """(WIDTH, P): the children of one node (P,) in each of some trees (P,)."""
        return self.children.transpose(0, 1)[:, pair, node]


def narrow(parent: Tensor, batch: int) -> Families:
    """Lay out each family of `parent` (B or 1, n) as a heap of WIDTH children, dummies first."""
    trees, real = parent.shape
    nodes = torch.arange(real, device=parent.device)
    owner = parent.clamp(min=0)
    family = torch.zeros_like(parent).scatter_add_(1, owner, (parent >= 0).long())
    eldest = family.cumsum(1) - family
    order = torch.where(parent < 0, real, parent).argsort(stable=True)
    rank = torch.empty_like(order).scatter_(1, order, nodes.expand_as(order)) - eldest.gather(1, owner)
    needed = (family - 2).clamp(min=0) // (WIDTH - 1)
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
    jump = above = pad(torch.where(placed, holder, blank), (0, 1), value=blank)
    height, itself, ancestors = torch.zeros_like(jump), torch.arange(blank + 1, device=parent.device), []
    for doubling in range(blank.bit_length()):
        height = height.scatter_reduce(1, jump, height + 2**doubling, "amax")
        ancestors.append(torch.where(jump == blank, itself, jump).expand(batch, -1))
        jump = jump.gather(1, jump)
    height[:, blank] = 0
    tallest = int(height.max())
    children = children.view(trees, -1, WIDTH).mT.expand(batch, -1, -1)
    rounds = ancestors[: tallest.bit_length()]
    return Families(above.expand(batch, -1), children, rounds, height.expand(batch, -1), tallest)
