"""A learned texel, and its use on pictures of any size and magnification."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch

from texeltorch.devices import pick_device, pictures_at_once
from texeltorch.images.picture import Picture
from texeltorch.images.read import as_picture, as_pictures
from texeltorch.refinement.network import Network
from texeltorch.segmentation.cues import Units
from texeltorch.settings import ExtractSettings, LearnSettings
from texeltorch.storage import from_state, save_model, to_state
from texeltorch.texels.discovery.levels import Level
from texeltorch.texels.enlarging import to_full_size
from texeltorch.texels.extraction import Extraction, extract, generic_view, refined_views
from texeltorch.texels.magnification import Fit
from texeltorch.texels.occlusion.completion import complete
from texeltorch.texels.occlusion.template import Template
from texeltorch.texels.reading import Reader
from texeltorch.texels.result import Texels
from texeltorch.texels.scenes import View, is_blank
from texeltorch.texels.scoring import Scorer
from texeltorch.texels.tiles import Found, find_in_tiles
from texeltorch.texels.union import TreeUnion

BATCH_PIXELS = 4_000_000  # of the pictures held at once; a larger one fills a GPU by itself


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
        return next(self._outline([as_picture(image)], threshold, ExtractSettings(**options)))

    def extract_many(self, images: Any, threshold: float = 0.0, **options: Any) -> Iterator[Texels]:
        """`extract` for each picture of a list, folder or glob, in order. A GPU takes them in batches."""
        return self._outline(as_pictures(images), threshold, ExtractSettings(**options))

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

    def _outline(
        self, pictures: Sequence[Picture], threshold: float, settings: ExtractSettings
    ) -> Iterator[Texels]:
        device = self.device if settings.device == "auto" else pick_device(settings.device)
        if device.type != self.device.type or device.index not in (None, self.device.index or 0):
            yield from self.from_state(to_state(self), device)._outline(pictures, threshold, settings)
            return
        zoom, extract_views = self.zoom / (settings.scale or 1), partial(self._extract, threshold)
        masked = (picture.masked(settings.roi, settings.exclude) for picture in pictures)
        for batch in _batches(masked, pictures_at_once(self.device)):
            readers = [
                None if is_blank(one, zoom) else Reader(one, self.device, extract_views) for one in batch
            ]
            Reader.read_ahead([reader for reader in readers if reader], zoom)
            for picture, reader in zip(batch, readers, strict=True):
                yield _texels(picture, self._read(reader, settings.scale))

    def _read(self, reader: Reader | None, scale: float | None) -> Found:
        """The texels at the working scale; none without a `reader`."""
        if reader is None:
            nothing = torch.zeros((2, 2), dtype=torch.int64, device=self.device)
            empty = Found(nothing, self.scorer.mean[:0], complete(self.template, nothing))
            return find_in_tiles(lambda _: empty, (2, 2), 1)
        scale = scale or reader.scale(self.zoom, self.fit)
        return reader.read(self.zoom / scale, self.template, self.longest)

    def _extract(self, threshold: float, views: Sequence[View], units: Units | None) -> list[Extraction]:
        if self.grey:
            views = [replace(view, rgb=view.rgb.mean(0).expand_as(view.rgb)) for view in views]
        if self.network is None:
            regions = [generic_view(view, self.fit.diameter, units) for view in views]
        else:
            regions = refined_views(views, self.network, units)
        return extract(views, regions, self.scorer, threshold)


def _batches(pictures: Iterable[Picture], most: int) -> Iterator[list[Picture]]:
    """Runs of at most `most` pictures, which end early once they hold BATCH_PIXELS."""
    batch: list[Picture] = []
    for picture in pictures:
        batch.append(picture)
        if len(batch) == most or sum(math.prod(one.shape) for one in batch) > BATCH_PIXELS:
            yield batch
            batch = []
    if batch:
        yield batch


def _texels(picture: Picture, found: Found) -> Texels:
    found = to_full_size(found, picture.shape, picture.valid)
    whole = {name: field.numpy() for name, field in vars(found.completion).items()}
    return Texels(picture, found.labels.numpy(), found.scores.numpy(), **whole)
