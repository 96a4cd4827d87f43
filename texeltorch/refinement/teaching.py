"""One lesson: piles pasted from the surest texels, and the picture itself where it is sure."""

from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.refinement.ground import fill_ground, shrink
from texeltorch.refinement.network import Network
from texeltorch.refinement.piles import Chance, paste_piles, random_patches
from texeltorch.refinement.training import targets_of, train

GAP = 3  # px round a trusted texel within which a pile's gaps are taught as background
STEPS_PER_PILE = 3  # fewer is more varied and spends more of the time on pasting


@dataclass(frozen=True)
class Lesson:
    """What is known of a picture so far."""

    rgb: Tensor  # (3, H, W)
    sprites: Tensor  # (H, W) labels 1..n of the surest, least hidden texels
    texels: Tensor  # (H, W) labels of all that are trusted
    ground: Tensor  # (H, W) bool: what seems to be background
    pile: bool  # whether that is only the gaps of a pile, which may hold more texels


def teach(network: Network, lesson: Lesson, steps: int, last: bool, chance: Chance) -> list[float]:
    """Train for `steps`, and return the loss at each."""
    core = shrink(lesson.ground, 1)
    backdrop = fill_ground(
        lesson.rgb, core if core.float().mean() > 0.01 else lesson.ground, lesson.pile, chance
    )
    count = steps // STEPS_PER_PILE
    piles, labels = paste_piles(lesson.rgb, lesson.sprites, backdrop, count, chance)
    pasted = torch.cat([piles, targets_of(labels), torch.ones_like(piles)], 1)

    targets = targets_of(lesson.texels[None])[0]
    inside = targets[0].bool()
    known = inside | (lesson.ground & ~shrink(~inside, GAP) if lesson.pile else lesson.ground)
    weights = torch.stack([known, known | targets[1].bool(), known])
    seen = random_patches(torch.cat([lesson.rgb, targets, weights]), count // (2 if last else 4), chance)
    return train(network, torch.cat([pasted, seen]), steps, last, chance)
