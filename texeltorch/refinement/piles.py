"""Training pictures with exact labels, pasted together from a few cut-out texels."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.segmentation.cues import blur
from texeltorch.trees.ragged import ranges

PATCH = 96  # px, the side of a training patch
# More of any of these carries better to other pictures, and fits this one less closely. Most are standard
# deviations of a log.
ZOOM = 0.2  # between piles
MOST_SPREAD = 0.4  # of widths within a pile; the network reads a picture at two zooms for the rest
STRETCH = 0.08
GAIN, TINT = 0.12, 0.03  # of a texel's brightness, and of each of its channels
COVER = (0.25, 1.5)  # the texels' area over the pile's
SHAKE = 0.27  # lattice steps
HALO = 0.4  # share of the piles whose texels bring their own surroundings, such as a bubble's dark wall
BARRED = 0.25  # share of the piles with a scale bar
SHADOW = 0.7  # the darkest


class Chance:
    """Seeded random numbers, the same on every device."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.generator, self.device = torch.Generator().manual_seed(seed), device

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        return (low + (high - low) * torch.rand(shape, generator=self.generator, device="cpu")).to(
            self.device
        )

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device="cpu").to(self.device)

    def index(self, count: int, *shape: int) -> Tensor:
        return torch.randint(count, shape, generator=self.generator, device="cpu").to(self.device)


def cut_out(rgb: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """(N, 5, s, s) sprites round labels 1..N (colour, mask, halo), and (N,) their radii."""
    rows, columns = torch.nonzero(labels, as_tuple=True)
    owner, points = labels[rows, columns] - 1, torch.stack([rows, columns], 1)
    count = int(labels.max())
    centre = points.new_zeros(count, 2).index_add(0, owner, points) // owner.bincount()[:, None]
    distance = (points - centre[owner]).float().norm(dim=1)
    radius = distance.new_zeros(count).scatter_reduce(0, owner, distance, "amax") + 3
    steps = torch.arange(-int(radius.max()) - 1, int(radius.max()) + 2, device=rgb.device)
    down, across = (centre[:, axis, None] + steps for axis in (0, 1))
    down_in, across_in = down.clamp(0, labels.shape[0] - 1), across.clamp(0, labels.shape[1] - 1)
    window = down_in[:, :, None], across_in[:, None]
    mask = labels[window] == torch.arange(1, count + 1, device=rgb.device)[:, None, None]
    mask &= (down == down_in)[:, :, None] & (across == across_in)[:, None]
    soft = blur(mask.float(), 0.8)
    halo = (blur(soft, 1.5) * 4).clamp(max=1)
    return torch.cat([rgb[:, window[0], window[1]].transpose(0, 1), soft[:, None], halo[:, None]], 1), radius


def paste_piles(
    rgb: Tensor, labels: Tensor, ground: Tensor, count: int, chance: Chance
) -> tuple[Tensor, Tensor]:
    """(count, 3, PATCH, PATCH) piles of the labelled texels on patches of `ground`, and their labels."""
    sprites, radius = cut_out(rgb, labels)
    layout = _lay_out(labels.flatten().bincount()[1:].sqrt(), count, chance)
    texel, target, values = _warp(sprites, radius, layout)

    total = len(layout.pile)
    variety = (0.7 * chance.normal(count)).exp()[layout.pile]
    tint = (variety * (GAIN * chance.normal(total) + TINT * chance.normal(3, total))).exp()
    dusk = (0.4 * chance.normal(count)).clamp(0, 0.8)[layout.pile]  # in half the piles, the low ones are dark
    colour = values[:3] * (tint * (1 - dusk * torch.linspace(1, 0, total, device=rgb.device)))[:, texel]
    with_halo = (chance.uniform(count) < HALO)[layout.pile][texel]
    alpha = torch.where(with_halo, values[4], (2.5 * values[3] - 0.75).clamp(0, 1))

    def topmost(chosen: Tensor) -> Tensor:
        rows = torch.where(chosen, torch.arange(len(target), device=rgb.device), -1)
        return target.new_full((count * PATCH * PATCH,), -1).scatter_reduce(0, target, rows, "amax")

    # Some backgrounds are drawn towards the texels' colour, so that colour alone does not tell them apart.
    backdrop = random_patches(ground, count, chance)
    towards = rgb[:, labels > 0].mean(1)[:, None, None] - backdrop.mean((2, 3), keepdim=True)
    backdrop = backdrop + towards * (0.4 * chance.normal(count, 1, 1, 1)).clamp(-0.2, 0.9)
    solid, owner, rim = topmost(alpha > 0.95), topmost(values[3] > 0.5), topmost(alpha > 0.05)
    canvas = torch.where(solid < 0, backdrop.transpose(0, 1).flatten(1), colour[:, solid])
    canvas = canvas.lerp(colour[:, rim], torch.where(rim > solid, alpha[rim], 0))
    order = torch.where(owner < 0, 0, texel[owner] + 1).view(count, PATCH, PATCH)
    light = 1 - chance.uniform(count, 1, 1, low=-0.1, high=SHADOW).clamp(min=0) * _shadows(order, chance)
    bars, ink = _scale_bars(count, chance)
    return torch.where(bars, ink, canvas.view(3, *order.shape) * light).transpose(0, 1), order * ~bars


def _scale_bars(count: int, chance: Chance) -> tuple[Tensor, Tensor]:
    """A scale bar or ruler across some of the piles, to be taught as no texel: its mask, and its grey."""
    steps = torch.arange(PATCH, device=chance.device)
    row, column = chance.uniform(2, count, 1, 1, high=PATCH)
    shown, ruled, light = chance.uniform(3, count, 1, 1)
    height = chance.uniform(count, 1, 1, low=1.5, high=6) * (1 + 2 * (ruled < 0.4)) * (shown < BARRED)
    mask = ((steps[:, None] - row).abs() < height) & ((steps - column).abs() < 0.6 * PATCH)
    ticks = (ruled < 0.4) & (steps % (4 + 20 * ruled) < 1.2) & (steps[:, None] < row)
    return mask, ((light > 0.3) != ticks) * (1.05 - 0.25 * light)


class _Layout(NamedTuple):
    """T texels to paste; a later one lies over an earlier one."""

    pile: Tensor  # (T,)
    sprite: Tensor  # (T,)
    centre: Tensor  # (T, 2)
    size: Tensor  # (T,) over the sprite's own
    to_sprite: Tensor  # (T, 2, 2)


def _lay_out(width: Tensor, count: int, chance: Chance) -> _Layout:
    """Each pile has its own magnification and cover. Texels sit on a shaken lattice, so few are buried."""
    typical = (width @ width.log() / width.sum()).exp()
    spread = math.hypot(min(MOST_SPREAD, float(width.log().std(correction=0))), 0.1)
    zoom = (ZOOM * chance.normal(count)).exp()
    spacing = (typical * zoom / chance.uniform(count, low=COVER[0], high=COVER[1]).sqrt()).clamp(min=6)
    side = (PATCH / spacing).ceil().long() + 1
    pile, site = ranges(torch.zeros_like(side), side**2)
    lattice = torch.stack([site // side[pile], site % side[pile]], 1)
    lattice = lattice - (side[pile, None] - 1) / 2 + chance.uniform(count, 2, low=-0.5, high=0.5)[pile]
    centre = (lattice + SHAKE * chance.normal(len(pile), 2)) * spacing[pile, None] + PATCH / 2
    order = chance.uniform(len(pile)).argsort()
    pile, centre, total = pile[order], centre[order], len(pile)

    wanted = typical * zoom[pile] * ((chance.normal(total).clamp(max=1.8) - spread) * spread).exp()
    misfit = (wanted[:, None] / width).log()  # shrinking a sprite does less harm than blowing it up
    sprite = (chance.normal(total, len(width)) - torch.maximum(3 * misfit, -misfit)).argmax(1)
    size, turn = wanted / width[sprite], chance.uniform(total, high=math.tau)
    stretch = (STRETCH * chance.normal(total)).exp()
    rotation = torch.stack([turn.cos(), turn.sin(), -turn.sin(), turn.cos()], 1).view(total, 2, 2)
    scaling = torch.stack([stretch, chance.normal(total).sign() / stretch], 1) / size[:, None]
    return _Layout(pile, sprite, centre, size, scaling[..., None] * rotation)


def _warp(sprites: Tensor, radius: Tensor, layout: _Layout) -> tuple[Tensor, Tensor, Tensor]:
    """A row for each pixel of each texel, in order: its texel, its pixel of the piles, its (5,) values."""
    reach = 1.1 * (radius[layout.sprite] * layout.size)[:, None]
    low, high = ((layout.centre + side).clamp(0, PATCH).long() for side in (-reach, reach + 1))
    # Along a row of a texel's box, the place in its sprite advances by equal steps.
    texel, row = ranges(low[:, 0], high[:, 0])
    line, column = ranges(low[texel, 1], high[texel, 1])
    half, to_sprite = sprites.shape[-1] // 2, layout.to_sprite[texel]
    origin = torch.stack([row, torch.zeros_like(row)], 1) - layout.centre[texel]
    source = (to_sprite * origin[:, None]).sum(2).index_select(0, line)
    source.addcmul_(to_sprite[:, :, 1].index_select(0, line), column.float()[:, None]).clamp_(-half, half)
    source[:, 0] += (layout.sprite[texel] * sprites.shape[-1]).float().index_select(0, line)
    atlas = sprites.transpose(0, 1).flatten(1, 2)[None]
    down, across = ((source[:, axis] + half).mul_(2 / (atlas.shape[2 + axis] - 1)).sub_(1) for axis in (0, 1))
    grid = torch.view_as_real(torch.complex(across, down))
    halo = F.grid_sample(atlas[:, 4:], grid[None, None], align_corners=True)
    seen = halo.flatten().gt(0.05).nonzero()[:, 0]
    values = F.grid_sample(atlas, grid.index_select(0, seen)[None, None], align_corners=True)[0, :, 0]
    line = line[seen]
    return texel[line], ((layout.pile[texel] * PATCH + row) * PATCH)[line] + column[seen], values


def _shadows(depth: Tensor, chance: Chance) -> Tensor:
    """The share of each pixel's neighbourhood, shifted by the light, that lies above it."""
    offsets = [(row, column) for row in (-3, -1, 0, 1, 3) for column in (-3, -1, 0, 1, 3)]
    light = chance.normal(len(depth), 1, 2) * 1.2
    weights = (-(light.new_tensor(offsets) - light).square().sum(2) / 8).softmax(1)
    padded = F.pad(depth.float(), (3, 3, 3, 3), mode="replicate")
    level, shadow = depth.float(), torch.zeros_like(depth, dtype=torch.float32)
    for weight, (row, column) in zip(weights.T, offsets, strict=True):
        neighbour = padded[:, 3 + row : 3 + row + PATCH, 3 + column : 3 + column + PATCH]
        shadow.addcmul_((neighbour - level).clamp_(0, 1), weight[:, None, None])
    return shadow


def random_patches(planes: Tensor, count: int, chance: Chance) -> Tensor:
    """(count, C, PATCH, PATCH) windows of (C, H, W) planes, mirrored where these are too small."""
    steps = torch.arange(PATCH, device=planes.device)
    window = []
    for size in planes.shape[1:]:
        start = (chance.index(max(size - PATCH, 0) + PATCH // 2, count, 1) - PATCH // 4).clamp(
            0, max(size - PATCH, 0)
        )
        position = (start + steps) % (2 * size)
        window.append(torch.minimum(position, 2 * size - 1 - position))
    return planes[:, window[0][:, :, None], window[1][:, None]].transpose(0, 1)
