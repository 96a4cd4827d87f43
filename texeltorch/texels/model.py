"""A learned texel, and its use on pictures of any size and magnification."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from texeltorch.devices import pick_device
from texeltorch.errors import TexeltorchError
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
from texeltorch.texels.magnification import Fit, estimate_scale
from texeltorch.texels.result import Texels
from texeltorch.texels.scenes import View, is_blank, scaled_shape, view_of, window_of
from texeltorch.texels.scoring import Scorer
from texeltorch.texels.template import Template
from texeltorch.texels.tiles import Found, find_in_tiles
from texeltorch.texels.union import TreeUnion

PROBE_PIXELS = 410_000  # working pixels from which a picture's scale is judged
MOST_WORKING_PIXELS = 1_000_000_000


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
        reader = Reader(self, picture, threshold)
        if is_blank(picture, self.zoom / (settings.scale or 1)):
            nothing = torch.zeros((2, 2), dtype=torch.int64)
            found = Found(nothing, torch.zeros(0), complete(self.template, nothing))
        else:
            found = reader.read_all(self.zoom / (settings.scale or reader.estimate_scale()))
        found = to_full_size(found, picture.shape, picture.valid)
        whole = found.completion
        fields = (found.labels, found.scores, whole.full_area, whole.visible_fraction, whole.outlines, whole.covered_by)
        return Texels(picture, *(field.cpu().numpy() for field in fields))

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
        return network.to(memory_format=torch.channels_last)


class Reader:
    """One picture as one model sees it, window by window. No window is read twice."""

    def __init__(self, model: TexelModel, picture: Picture, threshold: float) -> None:
        self.model, self.picture, self.threshold = model, picture, threshold
        self.probes: dict[tuple[int, ...], tuple[View, Extraction]] = {}

    def estimate_scale(self) -> float:
        """The width of this picture's texels over that of the learned ones; 1 unless they fit badly."""
        learned, zoom = self.model.fit, self.model.zoom
        if self._probe(window_of(self.picture, PROBE_PIXELS / zoom**2), zoom).resembles(learned):
            return 1.0
        window = window_of(self.picture, PROBE_PIXELS / 3 / zoom**2)
        return estimate_scale(lambda scale: self._probe(window, zoom / scale), learned)

    def read_all(self, zoom: float) -> Found:
        """Every texel of the picture at `zoom`, in the pixels of that size."""
        height, width = self.picture.shape
        shape = scaled_shape((slice(0, height), slice(0, width)), zoom)
        if math.prod(shape) > MOST_WORKING_PIXELS:
            raise TexeltorchError(f"{self.picture.name} would have to be enlarged to {shape[1]}x{shape[0]} pixels: cut it up, or check scale=")
        units = None
        if math.prod(shape) > PROBE_PIXELS:  # an empty tile must not take its noise for strong edges
            window = window_of(self.picture, PROBE_PIXELS / zoom**2)
            units = measure_cues(self._view(window, scaled_shape(window, zoom)).rgb).units

        def find(tile: Window) -> Found:
            rows, columns = (
                slice(round(span.start * full / small), round(span.stop * full / small))
                for span, full, small in zip(tile, self.picture.shape, shape, strict=True)
            )
            view, found = self._read((rows, columns), scaled_shape(tile, 1), units)
            return Found(found.labels, found.scores, complete(self.model.template, found.labels, view.valid))

        return find_in_tiles(find, shape, self.model.longest)

    def _probe(self, window: Window, zoom: float) -> Fit:
        size = scaled_shape(window, zoom)
        _, found = self.probes[_key(window, size)] = self._read(window, size, None)
        return Fit.of(found)

    def _read(self, window: Window, size: tuple[int, int], units: tuple[float, float] | None) -> tuple[View, Extraction]:
        if known := self.probes.get(_key(window, size)):
            return known
        model, view = self.model, self._view(window, size)
        regions = segment_view(view, model.network, model.diameter * model.zoom, units)
        return view, extract(regions, view.valid, model.scorer, self.threshold, self.picture.is_grey)

    def _view(self, window: Window, size: tuple[int, int]) -> View:
        view = view_of(self.picture, window, size, self.model.device)
        return View(view.rgb.mean(0).expand_as(view.rgb), view.valid) if self.model.grey else view


def _key(window: Window, size: tuple[int, int]) -> tuple[int, ...]:
    return window[0].start, window[0].stop, window[1].start, window[1].stop, *size
