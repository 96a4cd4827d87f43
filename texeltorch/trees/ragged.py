"""Lists of lists of unequal lengths, held flat."""

import torch
from torch import Tensor


def ranges(start: Tensor, stop: Tensor) -> tuple[Tensor, Tensor]:
    """Every whole number of N ranges, in order: the range that it is from, and the number."""
    length = stop - start
    owner = torch.repeat_interleave(length)
    return owner, torch.arange(len(owner), device=owner.device) + (stop - length.cumsum(0))[owner]
