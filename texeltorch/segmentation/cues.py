"""Pixel-level evidence: colour, edges, and the shadows between texels."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from kornia.color import rgb_to_lab
from torch import Tensor

SMOOTHING = 0.8  # px; more ignores noise and fine grain, less keeps thin gaps between texels
STRONG_SHARE = 0.02  # share of the pixels that count as a picture's strong edges
SPARSE_SHARE = 0.001  # the same for texels that cover a hundredth of the picture
NOISE_RATIO = 1.0  # rare coarse structure over typical fine structure: white noise gives about a half

Units = tuple[float, float]  # a picture's strong edge and its strong valley


@dataclass(frozen=True)
class Cues:
    """Edges and valleys are in units of the picture's strong ones, so that contrast does not matter."""

    lab: Tensor  # (3, H, W) Lab / 100
    edge: Tensor  # (H, W) length of the colour gradient
    valley: Tensor  # (H, W) how much darker a pixel is than its surroundings
    units: Units


def measure_cues(rgb: Tensor, units: Units | None = None) -> Cues:
    """The cues of (3, H, W) sRGB in [0, 1]. The tiles of one picture share their `units`."""
    lab = rgb_to_lab(rgb) / 100
    smooth = blur(lab, SMOOTHING)
    down, across = torch.gradient(smooth, dim=(1, 2))
    edge = (down.square() + across.square()).sum(0).sqrt()
    valley = (blur(lab[:1], 3 * SMOOTHING)[0] - smooth[0]).clamp(min=0)
    units = units or (float(strong(edge)), float(strong(valley)))
    return Cues(lab, edge / units[0], valley / units[1], units)


def is_featureless(rgb: Tensor, valid: Tensor) -> bool:
    """Whether the `valid` pixels are flat, or have no more coarse structure than their noise accounts for."""
    fine = blur(rgb, 2 * SMOOTHING)
    inner = valid if valid.all() else blur((~valid)[None].float(), 4 * SMOOTHING)[0] < 1e-3
    inner = F.pad(inner[4:-4, 4:-4], (4, 4, 4, 4))
    if not inner.any():
        return True
    noise, structure = (
        band.square().sum(0).sqrt()[inner] for band in (rgb - fine, fine - blur(fine, 3 * SMOOTHING))
    )
    return bool(quantile(structure, 1 - SPARSE_SHARE) < NOISE_RATIO * quantile(noise, 0.5) + 0.01)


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


def quantile(plane: Tensor, share: float) -> Tensor:
    """A quantile of a plane, from a bounded sample of its pixels."""
    sample = plane.flatten()[:: plane.numel() // 40_000 * 2 + 1]
    return sample.kthvalue(max(1, round(share * len(sample)))).values


def strong(plane: Tensor) -> Tensor:
    """The level of a plane's strong responses, be they common or rare."""
    return torch.maximum(quantile(plane, 1 - STRONG_SHARE), 0.4 * quantile(plane, 1 - SPARSE_SHARE)) + 1e-6


def basins(relief: Tensor) -> Tensor:
    """(H, W) watershed by steepest descent: each pixel gets the flat index of the minimum it drains to."""
    _, downhill = F.max_pool2d(-relief[None], 3, 1, 1, return_indices=True)
    target = downhill.flatten()
    for _ in range(7):  # pointer doubling: follows a slope for 128 px
        target = target.index_select(0, target)
    return target.view(relief.shape)
