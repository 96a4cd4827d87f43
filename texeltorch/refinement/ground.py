"""The background that texels are pasted on."""

import torch
import torch.nn.functional as F
from kornia.color import rgb_to_lab
from torch import Tensor

from texeltorch.refinement.piles import Chance
from texeltorch.segmentation.cues import blur, quantile, resize
from texeltorch.trees.kmeans import kmeans, nearest_centre
from texeltorch.tune import T

PALETTE = 32  # looks that the pixels are sorted into
LEAST_GROUND = 0.02  # share of the picture taken for background even where texels seem to cover it all


def guess_ground(rgb: Tensor, texels: Tensor, excluded: Tensor) -> tuple[Tensor, Tensor]:
    """Two (H, W) masks: pixels outside `excluded` whose look is rare within the mask `texels`, and those
    whose look a texel might have in the shade."""
    looks = _looks(rgb)
    centres, _ = kmeans(looks.flatten(0, 1)[:: texels.numel() // 4000 * 2 + 1], PALETTE, 0, 8)
    look = nearest_centre(looks.flatten(0, 1), centres).view(texels.shape)
    cores = shrink(texels, 1)

    def commonness(sample: Tensor) -> Tensor:
        within, overall = ((x.bincount(minlength=PALETTE) + 0.5) / len(x) for x in (sample, look.flatten()))
        return blur((within / overall)[look].clamp(max=1)[None], 1)[0]

    ratio = commonness(look[cores]) + 2 * excluded
    shaded = torch.cat([nearest_centre(_looks(rgb * light)[cores], centres) for light in (0.25, 0.45, 0.7)])
    return ratio <= quantile(ratio, LEAST_GROUND).clamp(min=T("gr",0.25)), commonness(shaded) > T("gs",0.25)


def _looks(rgb: Tensor) -> Tensor:
    """(H, W, 6): each pixel's colour and that of its neighbourhood."""
    lab = rgb_to_lab(rgb) / rgb.new_tensor([160, 100, 100])[:, None, None]
    return torch.cat([lab, blur(lab, 2) / 2]).permute(1, 2, 0)


def shrink(mask: Tensor, pixels: int) -> Tensor:
    """Erode an (H, W) mask."""
    return F.max_pool2d((~mask)[None].float(), 2 * pixels + 1, 1, pixels)[0] == 0


def fill_ground(rgb: Tensor, ground: Tensor, doubtful: Tensor, chance: Chance) -> Tensor:
    """The (3, H, W) picture with all but `ground` painted over: nearby colour, and grain from elsewhere."""
    known = ground[None].float()
    height, width = ground.shape
    smooth = (rgb * known).sum((1, 2), keepdim=True) / known.sum().clamp(min=1)
    for step in (16, 4):
        coarse = blur(resize(torch.cat([rgb * known, known]), (height // step + 1, width // step + 1)), 1)
        spread = resize(coarse, (height, width))
        smooth = (spread[:3] + 0.02 * smooth) / (spread[3:] + 0.02)
    # What may be a shaded texel gives only its finest grain, lest its outline be taught as background.
    grain = torch.where(doubtful, (rgb - blur(rgb, 1.5)).clamp(-0.04, 0.04), rgb - smooth) * known
    for shift in (chance.uniform(5, 2) * rgb.new_tensor([height, width])).long().tolist():
        grain = grain + (1 - known) * grain.roll(shift, (1, 2))
        known = torch.maximum(known, known.roll(shift, (1, 2)))
    return smooth + grain
