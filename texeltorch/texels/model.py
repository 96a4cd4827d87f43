"""A learned texel, and its use on pictures of any size and magnification."""

import os
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch

from texeltorch.devices import pick_device
from texeltorch.images.read import as_picture
from texeltorch.refinement.network import Network
from texeltorch.segmentation.cues import Units
from texeltorch.settings import ExtractSettings, LearnSettings
from texeltorch.storage import from_state, save_model, to_state
from texeltorch.texels.discovery.levels import Level
from texeltorch.texels.enlarging import to_full_size
from texeltorch.texels.extraction import Extraction, extract, generic_view, refined_view
from texeltorch.texels.magnification import Fit
from texeltorch.texels.occlusion.completion import complete
from texeltorch.texels.occlusion.template import Template
from texeltorch.texels.reading import Reader
from texeltorch.texels.result import Texels
from texeltorch.texels.scenes import View, is_blank
from texeltorch.texels.scoring import Scorer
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
    fit: Fit  # to the training picture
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
        if settings.device != "auto" and (device := pick_device(settings.device)).type != self.device.type:
            return self.from_state(to_state(self), device).extract(image, threshold, **options)
        picture = as_picture(image).masked(settings.roi, settings.exclude)
        if is_blank(picture, self.zoom / (settings.scale or 1)):
            nothing = torch.zeros((2, 2), dtype=torch.int64, device=self.device)
            empty = Found(nothing, self.scorer.mean[:0], complete(self.template, nothing))
            found = find_in_tiles(lambda _: empty, (2, 2), 1)
        else:
            reader = Reader(picture, self.device, partial(self._extract, picture.is_grey, threshold))
            scale = settings.scale or reader.scale(self.zoom, self.fit)
            found = reader.read(self.zoom / scale, self.template, self.longest)
        found = to_full_size(found, picture.shape, picture.valid)
        whole = found.completion
        fields = (
            found.labels,
            found.scores,
            whole.full_area,
            whole.visible_fraction,
            whole.outlines,
            whole.covered_by,
        )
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
        """The network that segments this texture; None with refine=False."""
        return None if self.weights is None else Network.of(self.weights)

    def _extract(self, grey: bool, threshold: float, view: View, units: Units | None) -> Extraction:
        if self.grey:
            view = View(view.rgb.mean(0).expand_as(view.rgb), view.valid)
        if self.network is None:
            regions = generic_view(view, self.fit.diameter, units)
        else:
            regions = refined_view(view, self.network, units)
        return extract(regions, view.valid, self.scorer, threshold, grey)
