"""A learned texel, and its use on pictures of any size and magnification."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from texeltorch.devices import pick_device
from texeltorch.images.picture import Picture, Window
from texeltorch.images.read import as_picture
from texeltorch.refinement.network import Network
from texeltorch.segmentation.cues import is_featureless, measure_cues
from texeltorch.settings import ExtractSettings, LearnSettings
from texeltorch.storage import from_state, save_model, to_state
from texeltorch.texels.completion import complete
from texeltorch.texels.enlarging import to_full_size
from texeltorch.texels.extraction import Extraction, diameter_of, extract, segment_view
from texeltorch.texels.levels import Level
from texeltorch.texels.result import Texels
from texeltorch.texels.scenes import View, scaled_shape, view_of, window_of
from texeltorch.texels.scoring import Scorer
from texeltorch.texels.template import Template
from texeltorch.texels.tiles import Found, find_in_tiles
from texeltorch.texels.union import TreeUnion


@dataclass(frozen=True, eq=False, repr=False)
class TexelModel:
    """What `texeltorch.learn` returns."""

    settings: LearnSettings
    zoom: float  # working pixels per pixel of the training picture
    diameter: float  # of the median texel, in the training picture's pixels
    longest: float  # length of the longest texel, in working pixels
    grey: bool
    scorer: Scorer
    weights: dict[str, torch.Tensor] | None  # the network's; None with refine=False
    template: Template
    levels: list[Level]  # the chosen one, then the runners-up
    curves: dict[str, list[float]]

    @property
    def union(self) -> TreeUnion:
        """The tree-union."""
        return self.scorer.union

    @property
    def device(self) -> torch.device:
        """Where the model's tensors are."""
        return self.scorer.mean.device

    def extract(self, image: Any, threshold: float = 0.0, **options: Any) -> Texels:
        """Outline and measure every texel of a picture: a path, array or tensor.

        Scores are log-odds, so a `threshold` below 0 also gives the doubtful ones. The options are the
        fields of `texeltorch.settings.ExtractSettings`.
        """
        settings = ExtractSettings(**options)
        picture = as_picture(image).masked(settings.roi, settings.exclude)
        zoom = self.zoom / (settings.scale or 1.0)
        shape = scaled_shape((slice(0, picture.shape[0]), slice(0, picture.shape[1])), zoom)

        def find(tile: Window) -> Found:
            view = self._view(picture, shape, tile)
            found = self._extract(view, picture.is_grey, threshold)
            return Found(found.labels, found.scores, complete(self.template, found.labels, view.valid))

        found = to_full_size(find_in_tiles(find, shape, self.longest), picture.shape, picture.valid)
        whole = found.completion
        fields = (found.labels, found.scores, whole.full_area, whole.visible_fraction, whole.outlines, whole.covered_by)
        return Texels(picture, *(field.numpy() for field in fields))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `texeltorch.load` reads on any device."""
        save_model(path, "texels", to_state(self))

    @classmethod
    def from_state(cls, state: dict[str, Any], device: torch.device) -> "TexelModel":
        """The model that `save` wrote."""
        return from_state(cls, state, device)

    @cached_property
    def network(self) -> Network | None:
        if self.weights is None:
            return None
        with torch.device("meta"):
            network = Network()
        network.load_state_dict(self.weights, assign=True)
        return network

    def _view(self, picture: Picture, shape: tuple[int, int], tile: Window) -> View:
        rows, columns = (
            slice(round(span.start * full / small), round(span.stop * full / small))
            for span, full, small in zip(tile, picture.shape, shape, strict=True)
        )
        view = view_of(picture, (rows, columns), scaled_shape(tile, 1), self.device)
        return View(view.rgb.mean(0).expand_as(view.rgb), view.valid) if self.grey else view

    def _extract(self, view: View, grey: bool, threshold: float) -> Extraction:
        regions = segment_view(view, self.network, self.diameter * self.zoom)
        return extract(regions, view.valid, self.scorer, math.inf if is_featureless(view.rgb) else threshold, grey)
