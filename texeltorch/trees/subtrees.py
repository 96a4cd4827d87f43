"""A padded batch of small trees, the unit of matching."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from texeltorch.trees.forest import Forest


@dataclass(frozen=True)
class Subtrees:
    """B trees padded to n nodes. Node 0 is the root, and a parent comes before its children."""

    parent: Tensor  # (B, n) int64; -1 at the root and at padding
    present: Tensor  # (B, n) bool; False at padding
    properties: Tensor  # (B, n, D) float32, each node's y

    def __len__(self) -> int:
        return len(self.parent)

    def __getitem__(self, trees: Tensor | slice | list[int]) -> "Subtrees":
        """Some of the trees, by indices, a mask or a slice."""
        return Subtrees(self.parent[trees], self.present[trees], self.properties[trees])

    @property
    def parts(self) -> Tensor:
        """(B, n) bool: the nodes that are neither a root nor padding."""
        return self.parent >= 0

    def to(self, device: torch.device | str) -> "Subtrees":
        """The same trees on another device."""
        return Subtrees(self.parent.to(device), self.present.to(device), self.properties.to(device))

    def keep(self, nodes: Tensor) -> "Subtrees":
        """Turn all but the roots and `nodes` (B, n) into padding; orphans join their nearest ancestor."""
        present = self.present & (nodes | ~self.parts)
        above = ancestry(self.parent) & present[:, :, None] & present[:, None, :]
        return Subtrees(nearest_ancestor(above), present, self.properties)

    def trimmed(self) -> "Subtrees":
        """Without the last nodes, as far as they are padding in every tree."""
        width = 1 + int(
            (self.present.any(0) * torch.arange(self.parent.shape[1], device=self.parent.device)).max()
        )
        return Subtrees(self.parent[:, :width], self.present[:, :width], self.properties[:, :width])

    def forest(self) -> Forest:
        """The same trees, packed. The source order is that of `properties.flatten(0, 1)`."""
        first = torch.arange(len(self), device=self.parent.device)[:, None] * self.parent.shape[1]
        return Forest.from_parent(
            torch.where(self.parts, self.parent + first, -1).flatten(), self.present.flatten()
        )

    @staticmethod
    def concatenate(batches: Sequence["Subtrees"]) -> "Subtrees":
        """One batch, padded to the widest."""
        width = max(batch.parent.shape[1] for batch in batches)
        short = [(batch, width - batch.parent.shape[1]) for batch in batches]
        return Subtrees(
            torch.cat([pad(batch.parent, (0, extra), value=-1) for batch, extra in short]),
            torch.cat([pad(batch.present, (0, extra)) for batch, extra in short]),
            torch.cat([pad(batch.properties, (0, 0, 0, extra)) for batch, extra in short]),
        )


def ancestry(parent: Tensor) -> Tensor:
    """(..., n, n) bool from parent arrays (..., n): entry [u, v] says that u lies strictly above v."""
    size = parent.shape[-1]
    rows = parent.reshape(-1, size)
    nodes = torch.arange(size, device=parent.device)
    first = torch.arange(len(rows), device=parent.device)[:, None] * size
    ancestors = rows.new_zeros(rows.numel(), size, dtype=torch.uint8)
    ancestors.scatter_(1, rows.clamp(min=0).view(-1, 1), (rows >= 0).view(-1, 1).to(torch.uint8))
    jump = (torch.where(rows < 0, nodes, rows) + first).flatten()
    for _ in range(max(size - 2, 0).bit_length()):  # each round doubles the generations reached
        ancestors |= ancestors.index_select(0, jump)
        jump = jump.index_select(0, jump)
    return ancestors.view(torch.bool).view(*parent.shape, size).mT


def relations(parent: Tensor) -> Tensor:
    """(..., n, n) float: u lies apart from v (0), above it (1) or below it (2), or is v (3)."""
    below = ancestry(parent).mT.view(torch.uint8)
    relation = below.mT.contiguous().add_(below, alpha=2)
    relation.diagonal(0, -2, -1).fill_(3)
    return relation.float()


def nearest_ancestor(above: Tensor) -> Tensor:
    """The inverse of `ancestry`, for trees in which a parent comes before its children."""
    nodes = torch.arange(above.shape[-1], device=above.device)
    return torch.where(above, nodes[:, None], -1).amax(-2)
