"""A texel's subtree of parts, with the region properties of ICCV 2007, section 2."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.segmentation.masks import unravelled
from texeltorch.segmentation.parts import find_parts
from texeltorch.segmentation.shape import SLICES, Axes, axes, slice_harmonics, slice_of
from texeltorch.trees.subtrees import Subtrees, ancestry, nearest_ancestor
from texeltorch.views.pyramid import View

WORKING_DIAMETER = 35.0  # px to which the median texel is shrunk for its parts and its template
LEAST_DIAMETER = 5.0  # px under which no texel is shrunk
MOST_PARTS = 12  # of a subtree, the most contrasting; matching costs time in proportion
# A part is gloss or shadow if its squared contrast, and that times its area, are both under this share of the
# greatest in its texel.
FAINT = 0.2
BLACK = 0.16  # shade scales Lab / 100 about this much below a lightness of 0
LAB = ("lightness", "green-red", "blue-yellow")
# The columns of y. They are scaled so that a difference of 1 is a plain one in each.
PROPERTIES = (
    *(f"{name} against parent" for name in LAB),  # (1)
    *(f"shape harmonic {order}" for order in (2, 3, 4)),  # (5)
    *(f"{name} against root" for name in LAB),
    "log width over parent's",  # (2)
    "displacement",  # (3)
    "area dispersion",  # (4)
    "tilt",  # (6)
    "log width over root's",
    "distance from root's centre",
    "distance along root's axis",
    "distance to nearest sibling",
    "distance to farthest sibling",
)

CHROMATIC = [column for column, name in enumerate(PROPERTIES) if name.startswith(LAB[1:])]
# Those that stay the same when a level is skipped or a sibling is hidden. Parts are matched by them.
INTRINSIC = [column for column, name in enumerate(PROPERTIES) if "root" in name or "shape" in name]


@dataclass(frozen=True)
class Parts:
    """The subtrees of B texels, and the region of each of their n nodes."""

    trees: Subtrees
    area: Tensor  # (B, n) px, with that of the node's descendants
    centroid: Tensor  # (B, n, 2) row, column
    axes: Axes  # of (B, n)
    colour: Tensor  # (B, n, 3) Lab / 100; a part's is without its descendants
    image: Tensor  # (H, W) n x texel + the innermost node that holds the pixel, or -1


def working_zoom(area: Tensor) -> float:
    """The scale at which the parts and the hidden outlines of texels of these areas are found."""
    diameter = 2 * (area / math.pi).sqrt()
    return min(1.0, max(WORKING_DIAMETER / float(diameter.median()), LEAST_DIAMETER / float(diameter.min())))


def parts_of(view: View, labels: Tensor, wanted: Tensor) -> Parts:
    """The parts of the texels `wanted` (B,) among `labels` (H, W). One without pixels is a lone root."""
    number = torch.zeros(int(max(labels.max(), wanted.max())) + 1, dtype=torch.long)
    labels = number.index_put_((wanted,), torch.arange(1, len(wanted) + 1))[labels]
    pixel, lab, part = find_parts(view.rgb, labels)
    texel = labels.take(pixel) - 1
    place = torch.stack(unravelled(pixel, labels.shape[1])).double()
    values = torch.cat([torch.ones_like(place[:1]), place, place.square(), place.prod(0, True), lab])
    whole = _sums(values, texel, len(wanted))

    # Each texel keeps its most contrasting parts, the largest first, so that a parent precedes its children.
    inside = part.nonzero()[:, 0]
    found, part = part[inside].unique(return_inverse=True)
    own = _sums(values[:, inside], part, len(found))
    owner = torch.zeros_like(found).scatter_(0, part, texel[inside])
    contrast = (own[:, 6:] / own[:, :1] - (whole[:, 6:] / whole[:, :1])[owner]).square().sum(1)
    strength = torch.stack([contrast, contrast * own[:, 0]])
    strongest = strength.new_zeros(2, len(wanted)).scatter_reduce_(1, owner.expand(2, -1), strength, "amax")
    kept = (strength > FAINT * strongest[:, owner]).any(0)
    kept &= _rank(strength[1] * kept, owner) < MOST_PARTS
    slot = (1 + _rank(own[:, 0] * kept, owner)) * kept
    width = int(slot.max()) + 1 if len(slot) else 1
    sums = whole.new_zeros(len(wanted), width, len(values)).index_put_((owner, slot), own)
    sums[:, 0] = whole
    node = (width * texel).index_add_(0, inside, slot[part])

    present = (sums[..., 0] > 0).index_fill_(1, torch.tensor(0), True)
    colour = (sums[..., 6:] / sums[..., :1].clamp(min=1)).float()
    parent = _nesting(sums[..., :6], present)
    sums[:, 1:, :6] += ancestry(parent)[:, 1:].double() @ sums[..., :6]
    area, centroid, spread = _moments(sums[..., :6])
    offset = place[:, inside].float() - centroid.flatten(0, 1)[node[inside]].T
    slices = (node[inside] * SLICES + slice_of(*offset)).bincount(minlength=area.numel() * SLICES)
    slices = slices.view(*area.shape, SLICES)
    shape = slice_harmonics(slices / slices.sum(2, keepdim=True).clamp(min=1), range(2, 5))
    properties = _properties(parent, area, centroid, spread, colour, shape) * (parent >= 0)[..., None]
    image = torch.full_like(labels, -1).put_(pixel, node)
    return Parts(Subtrees(parent, present, properties), area, centroid, axes(*spread), colour, image)


def _sums(values: Tensor, group: Tensor, count: int) -> Tensor:
    return torch.stack([group.bincount(row, count).double() for row in values], 1)


def _rank(values: Tensor, group: Tensor) -> Tensor:
    """Each value's place within its group, from 0 for the largest."""
    order = values.argsort(descending=True, stable=True)
    groups, within = group[order].sort(stable=True)
    place = torch.arange(len(group)) - torch.searchsorted(groups, groups)
    return torch.empty_like(group).index_put_((order[within],), place)


def _moments(sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Area, centroid (..., 2), and the row variance, column variance and covariance (3, ...)."""
    area = sums[..., 0].clamp(min=1)
    centroid, second = (sums[..., 1:] / area[..., None]).split([2, 3], -1)
    spread = second - torch.cat([centroid.square(), centroid.prod(-1, True)], -1)
    return area.float(), centroid.float(), spread.float().movedim(-1, 0)


def _in_frame(offset: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """Offsets (..., 2) along and across the axes of regions, in their standard deviations."""
    (major, minor, angle), (down, right) = axes(*spread), offset.unbind(-1)
    return (right * angle.cos() + down * angle.sin()) / major, (
        down * angle.cos() - right * angle.sin()
    ) / minor


def _nesting(sums: Tensor, present: Tensor) -> Tensor:
    """(B, n) each part's parent: the smallest larger part that holds it, by their ellipses; or the root."""
    _, centroid, spread = _moments(sums)
    above = torch.hypot(*_in_frame(centroid[:, None] - centroid[:, :, None], spread[..., None])) < 1.4
    above &= (spread[0] + spread[1])[:, None] < (spread[0] + spread[1])[..., None]
    above[:, 0] = True
    return nearest_ancestor(above.triu(1) & present[:, None])


def _properties(
    parent: Tensor, area: Tensor, centroid: Tensor, spread: Tensor, colour: Tensor, shape: Tensor
) -> Tensor:
    """(B, n, D) PROPERTIES. None changes with turn, mirror or size."""
    over, nodes = (torch.arange(len(parent))[:, None], parent.clamp(min=0)), torch.arange(parent.shape[1])
    major, minor, angle = axes(*spread)
    ratio, children = area / area[over], (parent[:, None] == nodes[:, None]).float()
    total, squares = (children @ torch.stack([ratio, ratio.square()], 2)).unbind(2)
    oriented = 1 - minor / major  # a round region has no axis to tilt
    along, across = _in_frame(centroid - centroid[:, :1], spread[:, :, :1])
    # In the part's own widths, these distances do not change when something hides the texel's edge.
    apart = ((centroid[:, None] - centroid[:, :, None]).norm(dim=3) / area[..., None].sqrt()).log1p()
    others = (parent[:, None] == parent[:, :, None]) & (nodes != nodes[:, None])
    farthest = (apart * others).amax(2)
    single = [
        ratio.log() / 2,
        3 * (centroid - centroid[over]).norm(dim=2) / area[over].sqrt(),
        3 * (squares - total.square() / children.sum(2).clamp(min=1)).clamp(min=0).sqrt(),
        2 * (2 * (angle - angle[over])).cos() * (oriented * oriented[over]).sqrt(),
        (area / area[:, :1]).log() / 2,  # a level may be skipped, so a part is also placed within the root
        torch.hypot(along, across),
        2 * along.abs() * oriented[:, :1],
        2 * torch.where(others, apart, farthest[..., None]).amin(2),
        2 * farthest,
    ]
    contrasts = 6 * (colour - colour[over]), 6 * (colour - colour[:, :1])
    return torch.cat([contrasts[0], 3 * shape, contrasts[1], torch.stack(single, 2)], 2)
