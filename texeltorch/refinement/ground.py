"""The background that texels are pasted on."""

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.refinement.piles import Chance
from texeltorch.segmentation.cues import blur, quantile, resize
from texeltorch.trees.kmeans import kmeans, nearest_centre

PALETTE = 32  # looks that the pixels are sorted into
RARE = 0.25  # a look is background if its share within the texels is under this much of its share overall
OPEN_GROUND = 0.1  # share of a picture; with less background clear of the texels, it is a pile
LEAST_GROUND = 0.02  # share of the picture taken for background even where texels seem to cover it all


def guess_ground(lab: Tensor, texels: Tensor) -> Tensor:
    """(H, W) bool: the pixels outside the mask `texels` whose look is rare within it."""
    looks = torch.cat([lab, blur(lab, 2) / 2]).flatten(1).T * lab.new_tensor([0.6, 1, 1] * 2)
    centres, _ = kmeans(looks[:: len(looks) // 4000 * 2 + 1], PALETTE, 0, 8)
    look = nearest_centre(looks, centres).view(texels.shape)
    within, overall = (
        (x.bincount(minlength=PALETTE) + 0.5) / max(len(x), 1)
        for x in (look[shrink(texels, 1)], look.flatten())
    )
    ratio = blur((within / overall)[look].clamp(max=1)[None], 1)[0] + 2 * texels
    return ratio <= quantile(ratio, LEAST_GROUND).clamp(min=RARE)


def is_pile(texels: Tensor, ground: Tensor) -> bool:
    """Whether the background is only gaps, where more texels may lie in the shade."""
    return bool((shrink(~texels, 10) & shrink(ground, 2)).float().mean() < OPEN_GROUND)


def shrink(mask: Tensor, pixels: int) -> Tensor:
    """Erode an (H, W) mask."""
    side = 2 * pixels + 1
    return (
        F.max_pool2d(
            F.max_pool2d((~mask)[None].float(), (side, 1), 1, (pixels, 0)), (1, side), 1, (0, pixels)
        )[0]
        == 0
    )


def fill_ground(rgb: Tensor, ground: Tensor, pile: bool, chance: Chance) -> Tensor:
    """The (3, H, W) picture with all but `ground` painted over: nearby colour, and grain from elsewhere."""
    known = ground[None].float()
    height, width = ground.shape
    smooth = (rgb * known).sum((1, 2), keepdim=True) / known.sum().clamp(min=1)
    for step in (16, 4):
        coarse = blur(resize(torch.cat([rgb * known, known]), (height // step + 1, width // step + 1)), 1)
        spread = resize(coarse, (height, width))
        smooth = (spread[:3] + 0.02 * smooth) / (spread[3:] + 0.02)
    # The gaps of a pile give only their finest grain, lest a shaded texel's outline be taught as background.
    grain = ((rgb - blur(rgb, 1.5)).clamp(-0.04, 0.04) if pile else rgb - smooth) * known
    for shift in (chance.uniform(5, 2) * rgb.new_tensor([height, width])).long().tolist():
        grain = grain + (1 - known) * grain.roll(shift, (1, 2))
        known = torch.maximum(known, known.roll(shift, (1, 2)))
    return smooth + grain
