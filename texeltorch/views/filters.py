"""Blurring and resampling planes."""

import math

import torch.nn.functional as F
from torch import Tensor


def blur(planes: Tensor, sigma: float) -> Tensor:
    """Gaussian blur of (C, H, W) planes, as sums of shifted copies: faster than a thin convolution."""
    reach = math.ceil(2.5 * sigma)
    bell = [math.exp(-((shift / sigma) ** 2) / 2) for shift in range(-reach, reach + 1)]
    weights = [height / sum(bell) for height in bell]
    result = F.pad(planes[None], (reach,) * 4, mode="replicate")[0]
    for axis in (1, 2):
        source, length = result, planes.shape[axis]
        result = source.narrow(axis, 0, length) * weights[0]
        for shift, weight in enumerate(weights[1:], 1):
            result.add_(source.narrow(axis, shift, length), alpha=weight)
    return result


def resize(planes: Tensor, size: tuple[int, int]) -> Tensor:
    """(..., H, W) planes at another size, antialiased."""
    flat = planes.reshape(1, -1, *planes.shape[-2:])
    return F.interpolate(flat, size, mode="bilinear", antialias=True).view(*planes.shape[:-2], *size)
