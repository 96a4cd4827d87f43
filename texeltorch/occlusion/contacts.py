"""Points on the visible outline of every texel, and what lies across the outline at each."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.segmentation.masks import unravelled

OUTLINE_POINTS = 64  # on each outline; fewer are quicker, and miss short contacts and fine lobes
WIDEST_GAP = 2  # px of unlabelled seam across which two texels still count as in contact
HULL_DIRECTIONS = 32  # in which the corners of a convex hull are sought
UNSEEN = -1  # in place of a label: beyond the frame, or an invalid pixel


@dataclass(frozen=True)
class Contacts:
    """The visible outlines of N texels, at S points each."""

    area: Tensor  # (N,) px
    centre: Tensor  # (N, 2) centroid as (row, column)
    points: Tensor  # (N, S, 2) px from the centroid, in order of bearing
    outward: Tensor  # (N, S, 2) the one-pixel step that leaves the texel at each point
    across: Tensor  # (N, S) the neighbour's label, 0 for background, or UNSEEN
    pairs: Tensor  # (M, 2) sorted (label, label across), a row for each side that has a point
    pair: Tensor  # (N, S) each point's row of `pairs`
    opposite: Tensor  # (M,) the row of the same contact seen from the other side, or M if there is none

    @property
    def radius(self) -> Tensor:
        """(N,) px, the equivalent radius of what is visible."""
        return (self.area.clamp(min=1) / math.pi).sqrt()

    def total(self, values: Tensor) -> Tensor:
        """(M,) sums of per-point values (N, S) along each contact."""
        return values.new_zeros(len(self.pairs)).index_add_(0, self.pair.flatten(), values.flatten())

    def mean(self, values: Tensor) -> Tensor:
        """(M,) means of per-point values (N, S) along each contact."""
        return self.total(values) / self.total(torch.ones_like(values))

    def other_side(self, values: Tensor) -> Tensor:
        """(M,) per-contact values as the neighbour has them; zero where there is no neighbour."""
        return F.pad(values, (0, 1))[self.opposite]

    @property
    def shared(self) -> Tensor:
        """(M,) which contacts are with another texel."""
        return self.opposite < len(self.pairs)

    def dent(self, unit: Tensor) -> Tensor:
        """(M,) how much more a texel is dented along each contact than its neighbour, in `unit` (N,) px."""
        depth = self.mean(self._depth_in_hull() / unit[:, None])
        return self.shared * (depth - self.other_side(depth))

    def _depth_in_hull(self) -> Tensor:
        """(N, S) px, how deep each point lies inside its texel's convex hull."""
        angle = torch.arange(HULL_DIRECTIONS, device=self.area.device) * (2 * math.pi / HULL_DIRECTIONS)
        reach = self.points @ torch.stack([angle.cos(), angle.sin()])
        corners = self.points.gather(1, reach.max(1).indices[..., None].expand(-1, -1, 2))
        down, right = (corners.roll(-1, 1) - corners).unbind(-1)
        reach = self.points @ F.normalize(torch.stack([right, -down], 1), dim=1)
        depth = reach.amax(1, keepdim=True) - reach
        return depth.masked_fill(((down == 0) & (right == 0))[:, None], math.inf).amin(2).nan_to_num(posinf=0)


def scene_of(labels: Tensor, valid: Tensor | None) -> Tensor:
    """(H, W) labels, with UNSEEN at the unlabelled pixels that are not `valid`."""
    return labels.long() if valid is None else torch.where(valid | (labels > 0), labels.long(), UNSEEN)


def find_contacts(scene: Tensor, count: int) -> Contacts:
    """Sample the outlines of the texels 1..count in `scene` (H, W), which holds labels, 0 and UNSEEN."""
    device, border = scene.device, WIDEST_GAP + 1
    padded = F.pad(scene, (border,) * 4, value=UNSEEN)
    width, flat = padded.shape[1], padded.flatten()
    pixel = (flat > 0).nonzero()[:, 0]
    texel = flat.take(pixel) - 1
    place = torch.stack(unravelled(pixel, width), -1) - border
    area = torch.bincount(texel, minlength=count)
    centre = place.new_zeros(count, 2).index_add_(0, texel, place) / area.clamp(min=1)[:, None]

    # An outline is made of the sides of pixels; take evenly spaced ones, in order of bearing.
    steps = torch.tensor([[-1, 0], [1, 0], [0, -1], [0, 1]], device=device)
    strides = steps[:, 0] * width + steps[:, 1]
    differs = torch.stack([flat != flat.roll(-stride) for stride in strides.tolist()], 1)
    edge, side = differs.index_select(0, pixel).nonzero().unbind(1)
    owner = texel[edge]
    offset = place.index_select(0, edge) + steps[side] / 2 - centre.index_select(0, owner)
    bearing = ((torch.atan2(*offset.T.contiguous()) + math.pi) * 1024).long()
    order = (owner * 8192 + bearing).argsort(stable=True)
    length = torch.bincount(owner, minlength=count)[:, None]
    rank = length.cumsum(0) - length + length * torch.arange(OUTLINE_POINTS, device=device) // OUTLINE_POINTS
    chosen = order[rank.clamp(max=len(order) - 1)]

    label = torch.arange(1, count + 1, device=device)[:, None]
    start, stride = pixel[edge[chosen]], strides[side[chosen]]
    across = torch.zeros_like(chosen)
    for gap in range(border, 0, -1):
        found = flat[start + gap * stride]
        across = torch.where((found != 0) & (found != label) & (length > 0), found, across)

    base = count + 2
    keys, pair = (label * base + across - UNSEEN).unique(return_inverse=True)
    pairs = torch.stack([keys // base, keys % base + UNSEEN], -1)
    reverse = pairs[:, 1] * base + pairs[:, 0] - UNSEEN
    row = torch.searchsorted(keys, reverse).clamp(max=len(keys) - 1)
    opposite = torch.where(keys[row] == reverse, row, len(keys))
    return Contacts(area.float(), centre, offset[chosen], steps[side[chosen]], across, pairs, pair, opposite)
