"""Training pictures with exact labels, pasted together from a few cut-out texels."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.segmentation.cues import blur
from texeltorch.tune import T

PATCH = 96  # px, the side of a training patch


class Chance:
    """Seeded random numbers, the same on every device."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.generator, self.device = torch.Generator().manual_seed(seed), device

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        return (low + (high - low) * torch.rand(shape, generator=self.generator, device="cpu")).to(self.device)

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
    area = labels.flatten().bincount()[1:].float()
    # Sizes are drawn afresh about a typical one, for the network reads each picture at several zooms.
    width, weight = area.sqrt(), area ** T("aw",0.5)
    typical = (weight @ width.log() / weight.sum()).exp()
    spread = math.hypot(min(T("spm",0.4), T("sp",1.0) * float(width.log().std())), 0.1)
    zoom = (chance.normal(count) * T("zoom",0.17)).exp()
    cover = chance.uniform(count, low=T("c0",0.25), high=T("c1",1.5))
    spacing = (typical * zoom / cover.sqrt()).clamp(min=6)
    side = (PATCH / spacing).ceil().long() + 1
    pile = torch.repeat_interleave(side**2)
    slot = torch.arange(len(pile), device=rgb.device) - ((side**2).cumsum(0) - side**2)[pile]
    lattice = torch.stack([slot // side[pile], slot % side[pile]], 1) - (side[pile, None] - 1) / 2
    lattice = lattice + chance.normal(len(pile), 2) * T("shake",0.27) + chance.uniform(count, 2, low=-0.5, high=0.5)[pile]
    order = chance.uniform(len(pile)).argsort()  # from here on, a later texel lies over an earlier one
    pile, centre = pile[order], (lattice * spacing[pile, None] + PATCH / 2)[order]
    total = len(pile)
    wanted = typical * zoom[pile] * ((chance.normal(total).clamp(max=1.8) - spread * T("sh",1.0)) * spread).exp()
    misfit = (wanted[:, None] / width).log()  # shrinking a sprite does less harm than blowing it up
    which = (chance.normal(total, len(width)) - (misfit.clamp(min=0) * 3 - misfit.clamp(max=0) * T("mis",1.0))).argmax(1)
    size = wanted / width[which]
    turn = chance.uniform(total, high=math.tau)
    stretch = (chance.normal(total) * T("stretch",0.08)).exp()
    mirror = chance.normal(total).sign()
    to_sprite = torch.stack(
        [torch.stack([turn.cos(), turn.sin()], 1) * stretch[:, None],
         torch.stack([-turn.sin(), turn.cos()], 1) * (mirror / stretch)[:, None]], 1,
    ) / size[:, None, None]

    # One row for every pixel of every texel's bounding box.
    reach = (radius[which] * size * 1.1)[:, None]
    low, high = (centre - reach).clamp(0, PATCH).long(), (centre + reach + 1).clamp(0, PATCH).long()
    extent = high - low
    pixels = extent.prod(1)
    texel = torch.repeat_interleave(pixels)
    step = torch.arange(len(texel), device=rgb.device) - (pixels.cumsum(0) - pixels)[texel]
    width = extent[texel, 1]
    point = low[texel] + torch.stack([step // width, step % width], 1)
    source = (to_sprite[texel] * (point - centre[texel])[:, None]).sum(2)
    half = sprites.shape[-1] // 2
    source = source.clamp(-half, half) + half
    source[:, 0] += which[texel] * sprites.shape[-1]
    atlas = sprites.transpose(0, 1).flatten(1, 2)[None]
    grid = (source / (source.new_tensor(atlas.shape[2:]) - 1) * 2 - 1).flip(1)
    seen = F.grid_sample(atlas[:, 4:], grid[None, None], align_corners=True).flatten().gt(0.05).nonzero()[:, 0]
    texel, point = texel[seen], point[seen]
    values = F.grid_sample(atlas, grid[None, None, seen], align_corners=True)[0, :, 0]
    target = (pile[texel] * PATCH + point[:, 0]) * PATCH + point[:, 1]
    variety = (chance.normal(count) * T("var",0.7)).exp()[pile]
    tint = (variety * (chance.normal(total) * T("gain",0.12) + chance.normal(3, total) * T("tint",0.03))).exp()
    buried = torch.linspace(1, 0, total, device=rgb.device)
    tint = tint * (1 - buried * (chance.normal(count) * T('dark',0.4)).clamp(0, 0.8)[pile])
    colour = values[:3] * tint[:, texel]
    with_halo = (chance.uniform(count) < T("halo",0.4))[pile][texel]
    alpha = torch.where(with_halo, values[4], ((values[3] - 0.5) * 2.5 + 0.5).clamp(0, 1))

    def topmost(chosen: Tensor) -> Tensor:
        rows = torch.arange(len(target), device=rgb.device)
        empty = target.new_full((count * PATCH * PATCH,), -1)
        return empty.scatter_reduce(0, target, torch.where(chosen, rows, -1), "amax")

    shape = (count, PATCH, PATCH)
    solid, owner, rim = topmost(alpha > 0.95), topmost(values[3] > 0.5), topmost(alpha > 0.05)
    depth = torch.where(owner < 0, 0, texel[owner] + 1).view(shape)
    # Some backgrounds are drawn towards the texels' colour, so that colour alone does not tell them apart.
    backdrop = random_patches(ground, count, chance)
    towards = rgb[:, labels > 0].mean(1)[:, None, None] - backdrop.mean((2, 3), keepdim=True)
    backdrop = backdrop + towards * (chance.normal(count, 1, 1, 1) * T("bgs",0.4)).clamp(-0.2, 0.9)
    canvas = backdrop.transpose(0, 1).flatten(1)
    canvas = torch.where(solid < 0, canvas, colour[:, solid])
    canvas = canvas.lerp(colour[:, rim], torch.where(rim > solid, alpha[rim], 0))
    piles = canvas.view(3, *shape).transpose(0, 1)
    darkness = chance.uniform(count, 1, 1, low=T("s0",-0.1), high=T("s1",0.7)).clamp(min=0)
    return piles * (1 - darkness * _shadows(depth, chance))[:, None], depth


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
        start = (chance.index(max(size - PATCH, 0) + PATCH // 2, count, 1) - PATCH // 4).clamp(0, max(size - PATCH, 0))
        position = (start + steps) % (2 * size)
        window.append(torch.minimum(position, 2 * size - 1 - position))
    return planes[:, window[0][:, :, None], window[1][:, None]].transpose(0, 1)
