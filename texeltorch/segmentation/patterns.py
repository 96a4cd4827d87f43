"""How a region's colours are laid out within it, in a few numbers that turning and mirroring leave alone."""

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.segmentation.masks import Masks, unravelled
from texeltorch.segmentation.regions import Regions
from texeltorch.segmentation.segmenters import Features

PATTERNS = ("two ends", "two sides", "rind", "core", "line", "waist")
SAMPLES = 96  # pixels of each region
FAINT = 0.03  # contrast under which a pattern counts as partly absent


def patterns_of(rgb: Tensor, regions: Regions, nodes: Tensor, masks: Masks) -> Features:
    """The correlation, from 0 to 1, of each region's colours with each of PATTERNS in its ellipse's frame."""
    pixels, (major, minor, angle) = masks.sample(SAMPLES), (values[nodes, None] for values in regions.axes)
    place = torch.stack(unravelled(pixels, rgb.shape[2]))
    down, across = place - regions.centroid[nodes].T[..., None]
    u, v = (
        (across * angle.cos() + down * angle.sin()) / major,
        (down * angle.cos() - across * angle.sin()) / minor,
    )
    radial = u * u + v * v
    shapes = torch.stack(
        [u, v, radial, *((-2 * squared).exp() for squared in (radial, 2 * v * v, 2 * u * u))], 1
    )
    shapes = F.normalize(shapes - shapes.mean(2, keepdim=True), dim=2)
    colours = torch.stack([plane.take(pixels) for plane in rgb], 1)
    colours = colours - colours.mean(2, keepdim=True)
    strength = (shapes @ colours.mT).norm(dim=2) / (
        colours.flatten(1).norm(dim=1, keepdim=True) + FAINT * SAMPLES**0.5
    )
    return dict(zip(PATTERNS, strength.T, strict=True))
