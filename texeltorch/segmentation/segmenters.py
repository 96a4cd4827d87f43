"""The two ways from a view to trees of regions with named features: with the network, and without."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import higra as hg
import numpy as np
import torch
from torch import Tensor

from texeltorch.network.unet import Network
from texeltorch.segmentation.cues import basins, measure_cues
from texeltorch.segmentation.hierarchies import (
    ADDED_FILL,
    ADDED_SEAM,
    BUSY,
    COLOUR,
    COLOUR_SQUARED,
    FLAT,
    LOG_EDGE,
    VALLEY,
    WEIGHTLESS,
    mosaic_of,
    weightless_regions,
)
from texeltorch.segmentation.regions import Regions, describe_regions
from texeltorch.views.filters import blur
from texeltorch.views.pyramid import View

WIDTHS = (4.5, 130.0)  # px of a view, as equivalent diameters; other sizes are left to other zooms
OUTLINE_WEIGHT = 2.0  # against depth; more follows edges more closely and makes more basins
# What a region looks like, wherever and however large it is. A texel's `Density` is over these.
LOOKS = ("elongation", "convexity", "ellipticity", "lightness", "green-red", "blue-yellow", "contrast")
Features = dict[str, Tensor]


class Segmentation(NamedTuple):
    """The regions of one view, and the N of them that could be texels."""

    regions: Regions
    nodes: Tensor  # (N,)
    features: Features  # each (N,)
    embedding: Tensor | None  # (C, h, w) the network's features, at a quarter of the view's size


@dataclass(frozen=True)
class Segmenter:
    """Without a network, several hierarchies of edges and colours take the place of its one."""

    network: Network | None
    prior: Network | None = None  # what a tuned network started from

    @property
    def zoom_step(self) -> float:
        """Between the zooms at which a picture is read. Hierarchies span more sizes than the network."""
        return 2.0 if self.network is None else math.sqrt(2)

    @property
    def finest_zoom(self) -> float:
        return 1.0 if self.network is None else math.sqrt(2)

    def __call__(self, view: View) -> Segmentation:
        if self.network is None:
            regions, embedding = weightless_regions(view), None
        else:
            planes, embedding = self.network.predict(self.network.input_of(view.rgb, view.exposure))
            regions = _network_regions(view, planes.sigmoid_())
        width = 2 * (regions.area / math.pi).sqrt()
        is_inside = regions.fill[:, ADDED_FILL] > 0.5
        nodes = ((width > WIDTHS[0]) & (width < WIDTHS[1]) & is_inside).nonzero()[:, 0]
        fills, seams = (
            (("inside", "outline", "depth", "doubt"), ("wall", "saddle")) if self.network else WEIGHTLESS
        )
        return Segmentation(regions, nodes, _features(regions, nodes, fills, seams), embedding)


def _network_regions(view: View, planes: Tensor) -> Regions:
    """The basins of the planes, joined by average linkage. The background is one cell, and joins last."""
    inside, outline, depth = planes * view.valid
    foreground = inside > 0.5
    relief = blur((OUTLINE_WEIGHT * outline - depth)[None], 0.7)[0]
    cells = (basins(torch.where(foreground, relief, 2)) + 1) * foreground
    doubt = inside * (1 - inside) + outline * (1 - outline)
    wall, saddle = torch.maximum(outline, 1 - inside), 1 - depth
    mosaic = mosaic_of(measure_cues(view), cells, [inside, outline, depth, doubt], [wall, saddle])
    between = np.where(
        mosaic.value_per_cell(foreground.numpy())[mosaic.ends].all(0), mosaic.seam[:, ADDED_SEAM:].sum(1), 1e3
    )
    tree = hg.binary_partition_tree_average_linkage(mosaic.graph, between, mosaic.length.astype(float))[0]
    return describe_regions(mosaic, [tree])


def _features(regions: Regions, nodes: Tensor, fills: tuple[str, ...], seams: tuple[str, ...]) -> Features:
    fill, area, parent = regions.fill[nodes], regions.area[nodes], regions.parent[nodes]
    colour = fill[:, COLOUR]
    contrast = (fill[:, COLOUR_SQUARED] - colour.square().sum(1)).clamp(min=0).sqrt()
    largest_child = torch.zeros_like(regions.area).scatter_reduce_(0, regions.parent, regions.area, "amax")
    looks = [
        (regions.axes.major / regions.axes.minor)[nodes].log(),
        regions.convexity[nodes],
        regions.ellipticity[nodes],
        *colour.T,
        (contrast + 0.02).log(),
    ]
    features = dict(zip(LOOKS, looks, strict=True)) | {
        "width": (4 * area / math.pi).log() / 2,
        "thickness": (area / regions.perimeter[nodes]).log(),
        "cut by the frame": regions.cut[nodes],
        "edges within": (fill[:, BUSY] + FLAT).log(),
        "share of its parent": (area / regions.area[parent]).log().clamp(min=-3),
        "share of its larger child": largest_child[nodes] / area,
        "colour against its parent": ((colour - regions.fill[parent, COLOUR]).norm(dim=1) + 0.02).log(),
    }
    features |= {name: fill[:, ADDED_FILL + column] for column, name in enumerate(fills)}
    columns = {"edge": LOG_EDGE, "valley": VALLEY} | {name: ADDED_SEAM + n for n, name in enumerate(seams)}
    for place, means in (
        ("outline", regions.outline[nodes]),
        ("join", regions.join[nodes]),
        ("parent's join", regions.join[parent]),
    ):
        features |= {f"{name} on its {place}": means[:, column] for name, column in columns.items()}
    return features
