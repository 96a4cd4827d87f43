"""From the chosen candidates to texels: their labels, their parts, and their hidden outlines."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from texeltorch.images.picture import Window
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.properties import subtrees_of
from texeltorch.segmentation.segmenters import Features
from texeltorch.texels.occlusion.completion import Completion, complete
from texeltorch.texels.occlusion.template import Template
from texeltorch.texels.reading import TILE
from texeltorch.texels.union import TreeUnion
from texeltorch.views.pyramid import Pyramid, sampled, scaled_shape
from texeltorch.views.windows import shape_of, tiles, widened

WORKING_DIAMETER = 35.0  # px to which the median texel is shrunk for its parts and its template
LEAST_DIAMETER = 5.0  # px under which no texel is shrunk
STRIP = 1 << 20  # px renumbered at once; bounds the memory


@dataclass(frozen=True)
class Painted:
    """N disjoint texels of a picture."""

    pyramid: Pyramid
    labels: Tensor  # (H, W) int32, 1..N, at the picture's own size
    box: Tensor  # (N, 4) top, left, bottom, right
    area: Tensor  # (N,) px

    @staticmethod
    def of(pyramid: Pyramid, candidates: Candidates, chosen: Tensor) -> "Painted":
        height, width = pyramid.picture.shape
        labels = candidates.paint(chosen, (slice(0, height), slice(0, width)), (height, width))
        if pyramid.picture.valid is not None:
            labels *= torch.from_numpy(pyramid.picture.valid)
        area = labels.flatten().bincount(minlength=len(chosen) + 1)[1:].float()
        return Painted(pyramid, labels, candidates.box[chosen], area)

    def keep(self, index: Tensor) -> "Painted":
        """Only these texels, numbered in this order. The labels are changed in place."""
        number = _numbering(index + 1, len(self.area))
        for strip in self.labels.view(-1).split(STRIP):
            strip.copy_(number[strip])
        return replace(self, box=self.box[index], area=self.area[index])

    def patches(self) -> Iterator["Patch"]:
        """Windows at the working scale, such that each texel is whole in the one that owns it."""
        if not self.area.any():
            return
        zoom, centre = (
            working_zoom(self.area[self.area > 0]),
            ((self.box[:, :2] + self.box[:, 2:]) / 2).long(),
        )
        for rows, columns in tiles(self.pyramid.whole, TILE / zoom):
            here = (centre >= torch.tensor([rows.start, columns.start])) & (
                centre < torch.tensor([rows.stop, columns.stop])
            )
            if len(own := here.all(1).nonzero()[:, 0]):
                (top, left), (bottom, right) = (
                    self.box[own, :2].amin(0).tolist(),
                    self.box[own, 2:].amax(0).tolist(),
                )
                window = widened(
                    (slice(top, bottom), slice(left, right)), WORKING_DIAMETER / zoom, self.pyramid.whole
                )
                labels = torch.from_numpy(
                    sampled(self.labels.numpy(), window, scaled_shape(window, zoom))
                ).long()
                seen = (
                    labels.flatten()
                    .bincount(minlength=len(self.area) + 1)
                    .index_fill_(0, own + 1, 1)[1:]
                    .nonzero()[:, 0]
                )
                number = _numbering(seen + 1, len(self.area))
                yield Patch(window, zoom, number[labels], seen, number[own + 1])


class Patch(NamedTuple):
    """A window of a picture's texels, which are numbered 1..n there."""

    window: Window
    zoom: float
    labels: Tensor  # (h, w)
    texel: Tensor  # (n,) which of the picture's each one is
    own: Tensor  # the labels of those that this patch answers for


def working_zoom(area: Tensor) -> float:
    """The scale at which the parts and the hidden outlines of texels of these areas are found."""
    diameter = 2 * (area / math.pi).sqrt()
    return min(1.0, max(WORKING_DIAMETER / float(diameter.median()), LEAST_DIAMETER / float(diameter.min())))


def _numbering(labels: Tensor, count: int) -> Tensor:
    """The table that turns `labels` into 1, 2, ..., and the rest of 0..count into 0."""
    return torch.zeros(count + 1, dtype=torch.long).index_put_((labels,), torch.arange(1, len(labels) + 1))


def similarities(painted: Painted, union: TreeUnion) -> Tensor:
    """(N,) the square root of S (Eq. 1) between each texel and the union; NaN for a mere sliver."""
    roots = torch.full_like(painted.area, math.nan)
    for patch in painted.patches():
        trees, present = subtrees_of(painted.pyramid.view(patch.zoom, patch.window), patch.labels, patch.own)
        roots[patch.texel[patch.own[present] - 1]] = (
            union.similarity(trees.to(union.parent.device)).clamp(min=0).sqrt().cpu()
        )
    return roots


def texel_features(
    candidates: Candidates,
    chosen: Tensor,
    scores: Tensor,
    painted: Painted,
    similarity: Tensor,
    usual: Tensor,
) -> Features:
    """All that `Scorer.texel` weighs. `usual` is `TexelModel.members`, at this picture's scale."""
    return {
        "score": scores[chosen],
        "share kept": (painted.area / candidates.area[chosen]).clamp(max=1),
        "width": painted.area.clamp(min=1).log() / 2 - usual[2],
        "cut by the frame": candidates.features["cut by the frame"][chosen],
        "similarity to the union": (similarity - usual[0]) / usual[1],
        "usual similarity": (usual[0] / usual[1]).expand(len(chosen)),
    }


def completed(painted: Painted, template: Template, radius: float) -> Completion:
    """The whole form of every texel, in the picture's pixels. `radius` is the template's there."""
    fraction, pairs = torch.ones_like(painted.area), [torch.zeros(0, 2, dtype=torch.long)]
    # A sliver that the working scale loses keeps the template's outline, at its own place and size.
    centre = (painted.box[:, None, :2] + painted.box[:, None, 2:] - 1) / 2
    outlines = centre + template.outline.cpu() * (painted.area[:, None, None] / math.pi).sqrt()
    for window, zoom, labels, texel, own in painted.patches():
        device, valid = (
            template.outline.device,
            painted.pyramid.validity(window, (labels.shape[0], labels.shape[1])),
        )
        whole = complete(
            replace(template, radius=torch.full_like(template.radius, radius * zoom)),
            labels.to(device),
            valid.to(device),
        )
        own = own[labels.flatten().bincount(minlength=len(texel) + 1)[own] > 0] - 1
        step = torch.tensor(shape_of(window)) / torch.tensor(labels.shape)
        fraction[texel[own]] = whole.visible_fraction.cpu()[own]
        outlines[texel[own]] = (
            (whole.outlines.cpu()[own] + 0.5) * step - 0.5 + torch.tensor([span.start for span in window])
        )
        under_over = whole.covered_by.cpu().long() - 1
        pairs.append(texel[under_over[torch.isin(under_over[:, 0], own)]] + 1)
    order, key = torch.cat(pairs), torch.tensor([len(fraction) + 1, 1])
    disputed = torch.isin(order @ key, order.flip(1) @ key)  # by two patches
    return Completion(painted.area / fraction, fraction, outlines, order[~disputed])
