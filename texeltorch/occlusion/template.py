"""The complete texel: the registered shape and appearance of its least hidden instances.

Positions are (row, column). The template's frame has its origin at the texel's centroid, the long axis
along the columns, and the texel's equivalent radius as the unit of length.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.errors import TexeltorchError
from texeltorch.occlusion.contacts import OUTLINE_POINTS, UNSEEN, Contacts, find_contacts, scene_of

MAP_SIZE = 72  # px, side of the template's maps
SEARCH_SIZE = 24  # px, side of the patches that registration compares; its time grows as the square
SEARCH_ANGLES = 72  # turns that registration tries, each also mirrored
MOST_INSTANCES = 32  # more add time and little sharpness
FEWEST_INSTANCES = 5  # kept even if doubtful; fewer understate how much instances vary
# Doubt that an instance is whole is its mean dent, in radii, plus what these signs count for.
CONTACT_DOUBT = 0.02  # an outline that is all against neighbours
FRAME_DOUBT = 0.3  # an outline that is all on the picture's edge
SIZE_DOUBT = 0.1  # each unit of log radius short of the larger instances
DOUBT_ALLOWED = 0.01  # beyond the best few; more averages more instances, and admits dents
MARGIN = 1.3  # half-side of the maps over the reach of a typical instance
APPEARANCE_WEIGHT = 0.03  # worth of the colours' variance against a wrong pixel of shape, in registration
LEAST_SIZE_SPREAD = 0.15  # log radius; less trusts more that other pictures have this one's sizes
LEAST_STRETCH_SPREAD = 0.03  # log stretch; lets a fit absorb a slight tilt of the camera
MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True)
class Template:
    """The mean unhidden texel, and how much instances vary about it."""

    outline: Tensor  # (P, 2) evenly spaced vertices
    distance: Tensor  # (G, G) signed distance from the outline, negative inside
    appearance: Tensor  # (3, G, G) mean colour
    extent: Tensor  # () the maps span -extent..extent, from their first pixel's centre to their last's
    filled: Tensor  # () share of the outline's inside that is texel, not hole
    radius: Tensor  # () px, median equivalent radius of the instances
    size_spread: Tensor  # () deviation of the log radius, among the texels of its kind
    stretch_spread: Tensor  # (2,) deviation of the log stretch along the axes, and along the diagonals
    roughness: Tensor  # () deviation of an instance's outline from the stretched template, in radii


def turns(count: int, device: torch.device) -> Tensor:
    """(2 count, 2, 2): evenly spaced rotations, then the same after a mirror."""
    angle = torch.arange(count, device=device) * (2 * math.pi / count)
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], -1).view(-1, 2, 2)
    return torch.cat([rotation, rotation * torch.tensor([-1.0, 1.0], device=device)])


def square_grid(size: int, device: torch.device) -> Tensor:
    """(size², 2) points that span -1..1."""
    steps = torch.linspace(-1, 1, size, device=device)
    return torch.cartesian_prod(steps, steps)


def sample(maps: Tensor, points: Tensor) -> Tensor:
    """Bilinear values (C, ...) of maps (C, H, W) at points (..., 2) that span -1..1; zero outside."""
    values = F.grid_sample(maps[None], points.flip(-1).reshape(1, 1, -1, 2), align_corners=True)
    return values.view(len(maps), *points.shape[:-1])


def learn_template(
    rgb: Tensor, labels: Tensor, sure: Tensor, valid: Tensor | None = None, peers: Tensor | None = None
) -> Template:
    """Register the instances `sure` (surest first) of `labels` (H, W) in `rgb` (3, H, W), and average them.

    Moments fix each instance's place, size and stretch. Its turn and mirror are searched for, against the
    mean of the others, on shape and colour together, so that colour tells a capsule's two ends apart.
    An instance that the frame or the edge of `valid` (H, W) cuts is used only for want of better.
    The spread of sizes is that of the labels `peers`, by default all.
    """
    sure = torch.as_tensor(sure, device=labels.device)
    sure = sure[(sure > 0) & torch.isin(sure, labels.unique())]
    if not len(sure):
        raise TexeltorchError("a template needs at least one texel to learn from")
    contacts = find_contacts(scene_of(labels, valid), int(labels.max()))
    sure, weight = _most_whole(contacts, sure)
    centre, moments, radius, reach = _moments(labels, sure)
    extent = MARGIN * (reach / radius).median()

    def cut(frames: Tensor, size: int) -> Tensor:
        return _cut(rgb, labels, sure, centre, frames * extent, size)

    axes = torch.linalg.eigh(moments.cpu()).eigenvectors.to(labels.device)
    frames = axes * radius[:, None, None]
    frames = frames @ _best_turns(cut(frames, 2 * SEARCH_SIZE))
    frames, stretch = _even_out_stretch(frames, moments, weight)
    patches = cut(frames, MAP_SIZE)
    masks, mean = patches[:, 0], torch.tensordot(weight, patches, 1)
    outline, distance, filled = _trace(mean[0])
    unit = (distance < 0).float().mean().mul(4 / math.pi).sqrt()  # the traced shape's radius, in extents
    perimeter = (outline - outline.roll(1, 0)).norm(dim=-1).sum()
    mean_offset = 4 * (masks - (distance < 0).float()).abs().mean((1, 2)) / perimeter
    return Template(
        outline=outline / unit,
        distance=distance / unit,
        appearance=mean[1:] / mean[0].clamp(min=1e-6),
        extent=1 / unit,
        filled=filled,
        radius=radius.median(),
        size_spread=_deviation(
            contacts.radius[contacts.area > 0 if peers is None else peers - 1].log()
        ).clamp(min=LEAST_SIZE_SPREAD),
        stretch_spread=_deviation(stretch).clamp(min=LEAST_STRETCH_SPREAD),
        roughness=mean_offset.median() / unit,
    )


def _most_whole(contacts: Contacts, sure: Tensor) -> tuple[Tensor, Tensor]:
    """Those of `sure` with least sign of being hidden, and their weights in the mean, which sum to 1.

    Registration would align bites, and keep them. A straight edge on top leaves no dent, so touching a
    neighbour and being small are signs too.
    """
    dent = contacts.dent(contacts.radius).clamp(min=0)[contacts.pair] + CONTACT_DOUBT * (contacts.across > 0)
    size = contacts.radius[sure - 1].log()
    shortfall = (size.quantile(0.7) - size).clamp(0, 0.3)
    doubt = (
        torch.where(contacts.across == UNSEEN, FRAME_DOUBT, dent).mean(1)[sure - 1] + SIZE_DOUBT * shortfall
    )
    least = doubt.sort().values[:FEWEST_INSTANCES]
    kept = (doubt <= least[-1] + DOUBT_ALLOWED).nonzero()[:MOST_INSTANCES, 0]
    return sure[kept], (-doubt[kept].clamp(min=least[:2][-1]) / DOUBT_ALLOWED).softmax(0)


def _deviation(values: Tensor) -> Tensor:
    """A standard deviation along the first axis that a few wrong instances do not move."""
    return MAD_TO_DEVIATION * (values - values.median(0).values).abs().median(0).values


def _moments(labels: Tensor, sure: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each instance's centroid (K, 2), covariance (K, 2, 2), equivalent radius and farthest reach, in px."""
    inside = torch.isin(labels, sure)
    pixels = inside.nonzero().float()
    member = (labels[inside] == sure[:, None]).float()
    area = member.sum(1)
    centre = member @ pixels / area[:, None]
    offset = pixels - member.T @ centre
    products = member @ (offset[:, :, None] * offset[:, None]).flatten(1) / area[:, None]
    moments = products.view(-1, 2, 2) + torch.eye(2, device=labels.device) / 12
    return centre, moments, (area / math.pi).sqrt(), (member * offset.norm(dim=1)).amax(1) + 1


def _cut(rgb: Tensor, labels: Tensor, sure: Tensor, centre: Tensor, frames: Tensor, size: int) -> Tensor:
    """(K, 4, size, size): each instance's soft mask and masked colours; `frames` map -1..1 to pixels."""
    points = square_grid(size, rgb.device) @ frames.mT + centre[:, None]
    last = torch.tensor(labels.shape, device=rgb.device) - 1
    masks = torch.zeros_like(points[..., 0])
    for step in (square_grid(2, rgb.device) + 1) / 2:
        corner = points.floor() + step
        row, column = corner.long().clamp(min=0).minimum(last).unbind(-1)
        hit = (labels[row, column] == sure[:, None]) & ((corner >= 0) & (corner <= last)).all(-1)
        masks += hit * (1 - (points - corner).abs()).prod(-1)
    colours = sample(rgb, 2 * points / last.clamp(min=1) - 1).transpose(0, 1)
    return torch.cat([masks[:, None], colours * masks[:, None]], 1).unflatten(-1, (size, size))


def _best_turns(patches: Tensor) -> Tensor:
    """(K, 2, 2): the turn or mirror of each patch that makes them all most alike."""
    masks, colours = patches[:, :1], patches[:, 1:]
    colours = colours - masks * colours.sum((2, 3), keepdim=True) / masks.sum((2, 3), keepdim=True).clamp(1)
    variance = colours.square().sum() / masks.sum().clamp(min=1)
    features = torch.cat([masks, colours * (APPEARANCE_WEIGHT / (variance + 1e-3)).sqrt()], 1)
    options = turns(SEARCH_ANGLES, patches.device)
    points = square_grid(SEARCH_SIZE, patches.device)
    points = points[points.norm(dim=-1) <= 1]
    turned = sample(F.avg_pool2d(features, 3, 1, 1).flatten(0, 1), points @ options.mT)
    turned = turned.unflatten(0, (-1, 4)).transpose(1, 2).flatten(2)  # (K, turns, features)
    energy = torch.linalg.vector_norm(turned, dim=-1).square()
    to_each = energy[..., None] - 2 * (turned @ turned[:, 0].T) + energy[:, 0]
    medoid = to_each.amin(1).sum(0).argmin()
    choice = to_each[:, :, medoid].argmin(1)
    instance = torch.arange(len(patches), device=patches.device)
    for _ in range(3):
        mean = turned[instance, choice].mean(0)
        choice = (energy - 2 * (turned @ mean)).argmin(1)
    return options[choice]


def _even_out_stretch(frames: Tensor, moments: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Frames in which every instance has the mean elongation, and the log stretches (K, 2) taken out."""
    inverse = frames.mT / frames.square().sum((1, 2), keepdim=True)
    local = inverse @ moments @ inverse.mT
    skew = torch.stack([local[:, 0, 0] - local[:, 1, 1], 2 * local[:, 0, 1]], -1)
    skew = skew / (local[:, 0, 0] + local[:, 1, 1])[:, None]
    stretch = F.normalize(skew, dim=-1) * skew.norm(dim=-1, keepdim=True).clamp(max=0.999).atanh() / 2
    typical = weight @ stretch
    change = _stretch_matrix(stretch) @ _stretch_matrix(-typical[None])
    return frames @ change, stretch - typical


def _stretch_matrix(stretch: Tensor) -> Tensor:
    """(K, 2, 2): the area-keeping maps exp([[a, b], [b, -a]]) of log stretches (K, 2)."""
    amount = stretch.norm(dim=-1)[:, None, None]
    along, across = F.normalize(stretch, dim=-1).unbind(-1)
    direction = torch.stack([along, across, across, -along], -1).view(-1, 2, 2)
    return amount.cosh() * torch.eye(2, device=stretch.device) + amount.sinh() * direction


def _trace(share: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The outline, signed distance and filled share of what most instances cover, on a map of -1..1."""
    from scipy.ndimage import binary_fill_holes
    from skimage.measure import find_contours

    padded = np.pad(share.cpu().numpy(), 1)
    level = padded.max() / 2
    lines = [(line - 1) * (2 / (len(share) - 1)) - 1 for line in find_contours(padded, level)]
    line = max(lines, key=len)
    along = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
    steps = np.linspace(0, along[-1], OUTLINE_POINTS, endpoint=False)
    outline = share.new_tensor(np.stack([np.interp(steps, along, axis) for axis in line.T], -1))
    edges = share.new_tensor(np.concatenate([*lines, *((part[1:] + part[:-1]) / 2 for part in lines)]))
    distance = torch.cdist(square_grid(len(share), share.device), edges).amin(1).view_as(share)
    inside = share > float(level)
    return (
        outline,
        torch.where(inside, -distance, distance),
        inside.sum() / int(binary_fill_holes(padded > level).sum()),
    )
