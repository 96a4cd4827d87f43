"""A padded batch of small trees, the unit of matching."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Subtrees:
    """B trees padded to n nodes. Node 0 is the root, and a parent comes before its children."""

    parent: Tensor  # (B, n) int64; -1 at the root and at padding
    present: Tensor  # (B, n) bool; False at padding
    properties: Tensor  # (B, n, D) float32, each node's y
