"""Trees of any sizes, packed level by level with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor


@dataclass(frozen=True)
class Forest:
    """The N nodes of T trees, sorted by depth, so that a level is a slice and root t is node t.

    Everything that takes a forest wants its per-node values in this order: see `pack`.
    """

    parent: Tensor  # (N,) int64, a packed position; -1 at the roots
    tree: Tensor  # (N,) int64, which tree the node is in
    source: Tensor  # (N,) int64, where the node stood in the arrays that the forest was built from
    starts: tuple[int, ...]  # where each level begins, then N

    @property
    def tree_count(self) -> int:
        """T, the number of roots."""
        return self.starts[1]

    @property
    def levels(self) -> list[slice]:
        """The levels below the roots, from the top down."""
        return [slice(start, stop) for start, stop in pairwise(self.starts[1:])]

    def pack(self, values: Tensor) -> Tensor:
        """Per-node values, from the order of the source into that of the forest."""
        return values.index_select(0, self.source)

    def child_counts(self) -> Tensor:
        """(N,) int64: each node's number of children."""
        parents = self.parent[self.tree_count :]
        return torch.zeros_like(self.parent).index_add_(0, parents, torch.ones_like(parents))

    @staticmethod
    def from_parent(parent: Tensor, present: Tensor | None = None) -> "Forest":
        """From one parent array (N,) in any order. A root has parent -1, or is its own parent as in Higra.

        Trees are numbered in the order of their roots. Nodes outside `present` (N,) are left out.
        """
        nodes = torch.arange(len(parent), device=parent.device)
        top = torch.where(parent < 0, nodes, parent)
        depth = (top != nodes).long()
        for _ in range(len(parent).bit_length()):  # each round doubles how far up `top` points
            further = depth.index_select(0, top)
            if not further.any():
                break
            depth, top = depth + further, top.index_select(0, top)

        source = nodes if present is None else nodes[present]
        depth, order = depth[source].sort(stable=True)
        source = source[order]
        position = torch.empty_like(nodes)
        position[source] = nodes[: len(source)]
        return Forest(
            parent=torch.where(depth > 0, position[parent[source]], -1),
            tree=position[top[source]],
            source=source,
            starts=(0, *accumulate(torch.bincount(depth, minlength=1).tolist())),
        )

    @staticmethod
    def from_parents(parents: Sequence[Tensor]) -> "Forest":
        """From one parent array for each tree; the source order is that of their concatenation."""
        parent = torch.cat(list(parents)).long()
        sizes = torch.tensor([len(one) for one in parents], device=parent.device)
        first = (sizes.cumsum(0) - sizes).repeat_interleave(sizes, output_size=len(parent))
        return Forest.from_parent(torch.where(parent < 0, -1, parent + first))
