"""The best set of candidates that do not overlap."""

import torch
from torch import Tensor

from texeltorch.segmentation.regions import Regions

SHARED = 0.2  # of its area, a texel may lose to better ones; trees disagree about the odd cell


def select(regions: Regions, nodes: Tensor, scores: Tensor) -> Tensor:
    """Positions in `nodes`, best first, as if each in turn were taken unless better ones cover it.

    A round decides every candidate none of whose cells a better undecided one also claims.
    """
    order = scores.argsort(descending=True, stable=True)
    owner, cells = regions.members(nodes[order])
    area, size = regions.area[nodes[order]], regions.cell_area.float()
    taken = torch.zeros_like(size, dtype=torch.bool)
    accepted = torch.zeros_like(order, dtype=torch.bool)
    while len(owner):
        best = torch.zeros_like(regions.cell_area).scatter_reduce(0, cells, owner, "amin", include_self=False)
        rivalled = torch.zeros_like(area).index_add_(
            0, owner, size[cells] * (taken[cells] | (best[cells] != owner))
        )
        wins = (rivalled <= SHARED * area)[owner]
        accepted[owner[wins]] = True
        taken[cells[wins]] = True
        lost = torch.zeros_like(area).index_add_(0, owner, size[cells] * taken[cells])
        undecided = (lost <= SHARED * area)[owner]
        owner, cells = owner[undecided], cells[undecided]
    return order[accepted]
