"""From the chosen candidates to texels: their labels, their parts, and their hidden outlines."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import find_objects
from torch import Tensor

from texeltorch.detection.extraction import Scored
from texeltorch.detection.reading import TILE
from texeltorch.detection.scoring import UNION, Scorer
from texeltorch.images.picture import Picture, Window
from texeltorch.occlusion.completion import Completion, complete
from texeltorch.occlusion.template import Template
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.properties import CHROMATIC, WORKING_DIAMETER, parts_of, working_zoom
from texeltorch.segmentation.segmenters import Features
from texeltorch.texels.kind import CHROMA, Kind, classify, compressed, roots_of
from texeltorch.trees.subtrees import Subtrees
from texeltorch.views.pyramid import Pyramid, sampled, scaled_shape
from texeltorch.views.windows import shape_of, tiles, widened

STRIP = 1 << 20  # px renumbered at once; bounds the memory
# Nats from which parts are not consulted: of a score from 0, and of the best kind's root over the next's.
# The union moves a score by 0.2 at most, and was not seen to overrule a root that led by more than 5.
SURE_TEXEL, SURE_KIND = 0.5, 12.0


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

    @staticmethod
    def from_labels(picture: Picture, labels: np.ndarray) -> "Painted":
        """From a label image 1..N."""
        image = torch.tensor(labels, dtype=torch.int32)
        boxes = [
            (0,) * 4 if at is None else (at[0].start, at[1].start, at[0].stop, at[1].stop)
            for at in find_objects(labels)
        ]
        return Painted(
            Pyramid(picture), image, torch.tensor(boxes).float(), image.flatten().bincount()[1:].float()
        )

    def keep(self, index: Tensor) -> "Painted":
        """Only these texels, numbered in this order. The labels are changed in place."""
        number = _numbering(index + 1, len(self.area))
        for strip in self.labels.view(-1).split(STRIP):
            strip.copy_(number[strip])
        return replace(self, box=self.box[index], area=self.area[index])

    def patches(self, wanted: Tensor | None = None) -> Iterator["Patch"]:
        """Windows at the working scale, such that each texel, or each `wanted`, is whole in its own."""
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
            own = here.all(1).nonzero()[:, 0]
            if len(own := own if wanted is None else own[torch.isin(own, wanted)]):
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


def _numbering(labels: Tensor, count: int) -> Tensor:
    """The table that turns `labels` into 1, 2, ..., and the rest of 0..count into 0."""
    return torch.zeros(count + 1, dtype=torch.long).index_put_((labels,), torch.arange(1, len(labels) + 1))


def subtrees_of(painted: Painted, wanted: Tensor) -> Subtrees:
    """Those of the texels `wanted` (n,), which have pixels."""
    batches, texels = [], []
    for patch in painted.patches(wanted):
        view = painted.pyramid.view(patch.zoom, patch.window)
        batches.append(parts_of(view, patch.labels, patch.own).trees)
        texels.append(patch.texel[patch.own - 1])
    place = torch.zeros(len(painted.area), dtype=torch.long)
    place[torch.cat(texels)] = torch.arange(len(wanted))
    return Subtrees.concatenate(batches)[place[wanted]]


def judge(
    kinds: Sequence[Kind], scorer: Scorer, scored: Scored, chosen: Tensor, painted: Painted, parts: bool
) -> tuple[Tensor, Features]:
    """The kind (N,) of each chosen candidate, from 0, and all that `Scorer.final` weighs.

    Subtrees are matched only where they can tip the balance, between texel and none or between two kinds.
    """
    candidates, scores, scale, _ = scored
    roots, usual = roots_of(candidates, chosen, scale), torch.stack([one.usual.cpu() for one in kinds])
    is_grey, was_grey = painted.pyramid.picture.is_grey, bool(kinds[0].root_mean[CHROMA].isnan().any())
    if is_grey:
        roots[:, CHROMA] = math.nan
    by_roots = torch.stack([one.log_root(roots) for one in kinds])
    (best, kind), evidence = by_roots.max(0), torch.full_like(painted.area, math.nan)

    def features() -> Features:
        mean, deviation, width = usual[kind].T
        return {
            "score": scores[chosen],
            "share kept": (painted.area / candidates.area[chosen]).clamp(max=1),
            "width": painted.area.clamp(min=1).log() / 2 - width - math.log(scale),
            "cut by the frame": candidates.features["cut by the frame"][chosen],
            UNION: (compressed(evidence) - mean) / deviation,
        }

    # Parts that were learned in colour cannot be known in grey, and the other way their colours are dropped.
    if parts and any(one.background for one in kinds) and was_grey >= is_grey:
        is_open = (scorer.final(features()).abs() < SURE_TEXEL) | ((by_roots > best - SURE_KIND).sum(0) > 1)
        if len(doubtful := (is_open & (painted.area > 0)).nonzero()[:, 0]):
            trees = subtrees_of(painted, doubtful)
            if was_grey:
                trees.properties[..., CHROMATIC] = 0
            kind[doubtful], evidence[doubtful] = classify(kinds, roots[doubtful], trees)
    return kind, features()


def completed(painted: Painted, templates: Sequence[Template], kind: Tensor, scale: float) -> Completion:
    """The whole form of every texel, in the picture's pixels. `kind` (N,) is each one's template."""
    fraction, pairs = torch.ones_like(painted.area), [torch.zeros(0, 2, dtype=torch.long)]
    # A sliver that the working scale loses keeps the template's outline, at its own place and size.
    centre = (painted.box[:, None, :2] + painted.box[:, None, 2:] - 1) / 2
    shapes = torch.stack([template.outline for template in templates])
    outlines = centre + shapes.cpu()[kind] * (painted.area[:, None, None] / math.pi).sqrt()
    for window, zoom, labels, texel, own in painted.patches():
        valid = painted.pyramid.validity(window, (labels.shape[0], labels.shape[1]))
        scaled = [replace(template, radius=template.radius * scale * zoom) for template in templates]
        whole = complete(scaled, *(one.to(shapes.device) for one in (labels, valid, kind[texel])))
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
