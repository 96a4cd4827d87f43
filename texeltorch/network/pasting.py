"""Training patches, with examples pasted over them in piles.

After Ghiasi and others, *Simple Copy-Paste is a Strong Data Augmentation Method for Instance Segmentation*.
A pasted outline is exact, even where the picture's own overlaps are not understood yet.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from texeltorch.network.examples import Examples
from texeltorch.views.filters import blur

PATCH = 96  # px, the side of a training patch
PASTED_SHARE = 0.7  # of the patches
MOST_COVER = 1.5  # the pasted texels' area over the patch's
VARIETY = 0.1  # deviation of the log size and log brightness of a pasted texel
SHADOW = 0.6  # the darkest that one casts


def patches_of(
    examples: Examples, weight: Tensor, count: int, random: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Colours (count, 3, PATCH, PATCH), labels, and where those are known. Texels are pasted, and most
    patches placed, in proportion to their `weight` (N,)."""
    short = (0, max(0, PATCH - examples.labels.shape[1]), 0, max(0, PATCH - examples.labels.shape[0]))
    rgb = F.pad(examples.view.rgb, short, mode="replicate")
    labels, known = F.pad(examples.labels, short), F.pad(examples.known, short)
    boxes = ndimage.find_objects(labels.numpy(), len(weight))
    chances = (weight.double() / weight.double().sum()).numpy()
    sprites: dict[int, Tensor] = {}
    patches = []
    for texel in random.choice(len(weight), count, p=chances):
        near = (
            [span.start for span in boxes[texel]] if random.random() < 0.6 else random.integers(labels.shape)
        )
        corner = np.clip(near - random.integers(PATCH, size=2), 0, np.subtract(labels.shape, PATCH))
        window = slice(corner[0], corner[0] + PATCH), slice(corner[1], corner[1] + PATCH)
        patch = rgb[:, *window].clone(), labels[window].clone()
        room = (random.random() < PASTED_SHARE) * random.uniform(0, MOST_COVER) * PATCH**2
        darkness, number = SHADOW * random.random(), len(weight)
        while room > 0:
            if (pasted := int(random.choice(len(weight), p=chances))) not in sprites:
                sprites[pasted] = _cut_out(rgb, labels, pasted + 1, boxes[pasted])
            room -= float(sprites[pasted][0, 3].sum()) + 4 * PATCH
            _paste(sprites[pasted], number := number + 1, *patch, darkness, random)
        patches.append((*patch, known[window] | (patch[1] > 0)))
    colours, numbers, sure = map(torch.stack, zip(*patches, strict=True))
    return colours, numbers, sure


def _cut_out(rgb: Tensor, labels: Tensor, label: int, box: tuple[slice, slice]) -> Tensor:
    """(1, 5, s, s) round a texel, with room to turn: its colours, its mask, and its shadow."""
    pixels = (labels[box] == label).nonzero() + torch.tensor([span.start for span in box])
    centre = torch.tensor([(span.start + span.stop) // 2 for span in box])
    reach = int((pixels - centre).float().norm(dim=1).max()) + 6
    steps = torch.arange(-reach, reach + 1)
    rows, columns = ((steps + at).clamp(0, side - 1) for at, side in zip(centre, labels.shape, strict=True))
    mask = torch.zeros(1, len(steps), len(steps))
    mask[0, *(pixels - centre + reach).T] = 1
    return torch.cat([rgb[:, rows[:, None], columns], blur(mask, 0.6), blur(mask, 2)])[None]


def _paste(
    sprite: Tensor, label: int, rgb: Tensor, labels: Tensor, darkness: float, random: np.random.Generator
) -> None:
    """Lay a sprite on a patch, in place: anywhere, turned, perhaps mirrored, and a little changed."""
    angle, (size, gain) = random.uniform(0, math.tau), np.exp(VARIETY * random.standard_normal(2))
    half, centre = sprite.shape[-1] / 2 * size, random.uniform(0, PATCH, 2)
    window = tuple(slice(max(0, int(at - half)), min(PATCH, int(at + half) + 1)) for at in centre)
    down, across = (
        (np.arange(span.start, span.stop) - at) / half for span, at in zip(window, centre, strict=True)
    )
    points = (across + 1j * random.choice([-1, 1]) * down[:, None]) * np.exp(1j * angle)
    grid = torch.view_as_real(torch.from_numpy(points.astype(np.complex64)))
    warped = F.grid_sample(sprite, grid[None], align_corners=False)[0]
    rgb[:, *window].mul_(1 - darkness * warped[4]).lerp_(
        warped[:3] * gain, (1.5 * warped[3] - 0.2).clamp(0, 1)
    )
    labels[window][warped[3] > 0.5] = label
