"""Reading a picture at many zooms, tile by tile, into one set of candidates."""

import math
from collections.abc import Callable
from typing import SupportsFloat

import numpy as np
import torch
from torch import Tensor

from texeltorch.images.picture import Window
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.segmenters import WIDTHS, Features, Segmentation, Segmenter
from texeltorch.views.pyramid import Pyramid
from texeltorch.views.windows import shape_of, tiles, widened

TILE = 900  # px of a view; larger tiles waste less on margins and take more memory
MARGIN = WIDTHS[1] / 2  # px round a tile; a longer thing that a tile cuts is whole at a coarser zoom
COARSEST_SIDE = 76  # px; the picture is shrunk until its shorter side would be less than this
MOST_AREA = 0.25  # of the picture; anything larger is a dish or a tray
MOST_COVER = 5.0  # times that a view's candidates may cover it; the work on their overlaps is its square
HOPELESS = -3.5  # log-odds under which a region is no candidate; lower finds a little more, slowly
NEAR_COPY = 0.85  # of a region that has this share of its parent, and the parent, only the better is kept
PLACE = 0.35  # in widths, and in log area: regions that agree so closely in place and size are copies
# Quantiles of the texels' diameters, and the px that each must have at the finest zoom. More is truer, and
# slower as its square.
LEAST_WIDTHS = {0.1: 19.5, 0.5: 24.0}

Judge = Callable[[Features], Tensor]


def zooms_of(pyramid: Pyramid, segmenter: Segmenter, through: float = math.inf) -> list[float]:
    """Every zoom at which the picture can be read, the finest first. For the network the coarser ones start
    at `through`, as the next finer could cost twice as much. Hierarchies, and texels so small that the
    picture must be enlarged, need the sharper view."""
    step, finest = segmenter.zoom_step, segmenter.finest_zoom

    def down_from(first: float) -> list[float]:
        steps = math.log(max(1.0, first * min(pyramid.shape) / COARSEST_SIDE), step)
        return [first / step**number for number in range(1 + int(steps))]

    through = through if segmenter.network and through < 1 else finest
    finer = [zoom for zoom in down_from(finest) if zoom > through * step**0.5]
    return finer + down_from(through) * (not finer or through * min(pyramid.shape) >= COARSEST_SIDE)


def zoom_for(quantile: Callable[[float], SupportsFloat], widths: dict[float, float] = LEAST_WIDTHS) -> float:
    """The least that shows texels well, from the quantiles of their diameters."""
    return max(width / float(quantile(share)) for share, width in widths.items())


def read(
    pyramid: Pyramid,
    zoom: float,
    segmenter: Segmenter,
    judge: Judge,
    widest: float = math.inf,
    window: Window | None = None,
) -> Candidates:
    """The candidates that a window, or the whole picture, shows at one zoom, up to a diameter of `widest`."""
    window, batches = window or pyramid.whole, []
    is_small = math.prod(shape_of(window)) * zoom**2 <= (TILE + 2 * MARGIN) ** 2
    for core in [window] if is_small else tiles(window, TILE / zoom):
        view = pyramid.view(zoom, widened(core, MARGIN / zoom, window))
        found = segmenter(view)
        evidence = judge(found.features)
        kept = (evidence > HOPELESS) & _best_of_near_copies(found, evidence)
        kept &= (
            found.regions.area[found.nodes]
            < min(MOST_AREA * math.prod(pyramid.shape), math.pi * widest**2 / 4) * zoom**2
        )
        # A tile supplies what its own edges do not cut and what has its centre in the core, or very near it.
        box = found.regions.box[found.nodes]
        for axis, (span, own, whole) in enumerate(zip(view.window, core, pyramid.whole, strict=True)):
            low, high = box[:, axis], box[:, axis + 2]
            kept &= ((low > 0.5) | (span.start == whole.start)) & (
                (high < view.shape[axis] - 0.5) | (span.stop == whole.stop)
            )
            centre = (low + high) / 2 + span.start * zoom
            kept &= (centre > own.start * zoom - 2) & (centre < own.stop * zoom + 2)
        best, copies = _best_of_each_place(found, evidence, kept.nonzero()[:, 0])
        few = found.regions.area[found.nodes[best]].cumsum(0) < MOST_COVER * math.prod(view.shape)
        batch = Candidates.of(view, zoom, found, best[few], evidence)
        batch.features["copies"] = copies[few].log()
        batches.append(batch)
    return Candidates.concatenate(batches)


def _best_of_near_copies(found: Segmentation, evidence: Tensor) -> Tensor:
    regions, nodes = found.regions, found.nodes
    parent = regions.parent[nodes]
    own = torch.full_like(regions.area, -math.inf).index_put_((nodes,), evidence)
    near = regions.area[nodes] > NEAR_COPY * regions.area[parent]
    below = torch.full_like(own, -math.inf).scatter_reduce_(0, parent[near], evidence[near], "amax")
    return (evidence >= below[nodes]) & ~(near & (own[parent] > evidence))


def _best_of_each_place(found: Segmentation, evidence: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
    """The best of each set of copies, best first, and how many each stands for. Trees often agree."""
    among = among[evidence[among].argsort(descending=True, stable=True)]
    size = (found.regions.area[found.nodes[among]].log() / PLACE).round()
    place = (found.regions.centroid[found.nodes[among]] / (PLACE * (size[:, None] * PLACE / 2).exp())).long()
    _, first, copies = np.unique(
        ((size.long() << 40) + (place[:, 0] << 20) + place[:, 1]).numpy(),
        return_index=True,
        return_counts=True,
    )
    return among[torch.from_numpy(np.sort(first))], torch.from_numpy(copies[first.argsort()]).float()
