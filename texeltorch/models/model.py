"""A learned texel, and its use on pictures of any size and magnification."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from texeltorch.detection.density import Density
from texeltorch.detection.extraction import Scored, score_picture
from texeltorch.detection.inspection import Findings
from texeltorch.detection.scoring import Scorer
from texeltorch.detection.selection import select
from texeltorch.detection.verdict import Assessor, are_spurious, compared
from texeltorch.devices import own_numerics, pick_device
from texeltorch.discovery.levels import Level
from texeltorch.display import Displayed
from texeltorch.images.options import ReadSettings
from texeltorch.images.picture import Picture
from texeltorch.images.read import as_picture, as_pictures
from texeltorch.models.finishing import Painted, completed, judge
from texeltorch.models.parts import match_parts
from texeltorch.network.unet import Network
from texeltorch.options import split_options
from texeltorch.segmentation.segmenters import WIDTHS, Features, Segmenter
from texeltorch.settings import ExtractSettings, LearnSettings
from texeltorch.storage import from_state, save_model, to_state
from texeltorch.texels.kind import Kind
from texeltorch.texels.result import Texels
from texeltorch.views.pyramid import Pyramid

SECOND_CHANCE = 1.5  # nats under the threshold from which the scorer's last step can still raise a candidate
LIKELY_MISS = 0.25  # the probability from which a candidate that was not taken is shown to the user
ON_THE_CPU = ("density", "scorer", "assessor", "levels")  # they meet only the candidates, which are there


@dataclass(frozen=True, eq=False, repr=False)
class TexelModel(Displayed):
    """What `texeltorch.learn` returns."""

    settings: LearnSettings
    diameter: float  # of the median texel, in the training picture's pixels
    widest: float  # px; finite if a hint chose the parts of some larger thing
    weights: dict[str, Tensor] | None  # the tuned network's; None with refine=False
    prior: dict[str, Tensor] | None  # the weights that it started from, which give a second opinion
    standardised: bool  # whether the network takes standardised colours
    density: Density
    kinds: list[Kind]  # the commonest first
    ignored: list[Kind]  # those that `examples` or `not_examples` ruled out
    scorer: Scorer
    assessor: Assessor
    usual: Findings  # of the training picture
    levels: list[Level]  # the chosen one, then the runners-up
    curves: dict[str, list[float]]

    @property
    def device(self) -> torch.device:
        """Where the network, the unions and the templates are."""
        return self.kinds[0].union.parent.device

    def extract(self, image: Any, threshold: float = 0.0, **options: Any) -> Texels:
        """Outline and measure every texel of a picture: a path, array or tensor.

        Scores are log-odds, so a `threshold` below 0 also gives the doubtful ones. The options are the
        fields of `texeltorch.settings.ExtractSettings` and `texeltorch.images.options.ReadSettings`.
        """
        settings, reading = split_options("extract", options, ExtractSettings, ReadSettings)
        return self._on(settings.device)._outline(as_picture(image, reading), threshold, settings)

    def extract_many(self, images: Any, threshold: float = 0.0, **options: Any) -> Iterator[Texels]:
        """`extract` for each picture of a list, folder or glob, in order."""
        settings, reading = split_options("extract_many", options, ExtractSettings, ReadSettings)
        model = self._on(settings.device)
        return (model._outline(picture, threshold, settings) for picture in as_pictures(images, reading))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `texeltorch.load` reads on any device."""
        save_model(path, "texels", to_state(self))

    @classmethod
    def from_state(cls, state: dict[str, Any], device: torch.device) -> "TexelModel":
        """The model that `save` wrote."""
        there, here = from_state(cls, state, device), from_state(cls, state, "cpu")
        return cls(*(getattr(here if f.name in ON_THE_CPU else there, f.name) for f in fields(cls)))

    @cached_property
    def segmenter(self) -> Segmenter:
        """What cuts this texture into regions."""
        network = None if self.weights is None else Network.of(self.weights, self.standardised).frozen()
        return Segmenter(network, None if self.prior is None else Network.of(self.prior).frozen())

    def _on(self, name: str) -> "TexelModel":
        device = self.device if name == "auto" else pick_device(name)
        is_there = device.type == self.device.type and device.index in (None, self.device.index or 0)
        return self if is_there else self.from_state(to_state(self), device)

    @property
    def find_parts(self) -> Callable[..., Any]:
        """What `Texels.find_parts` holds."""
        return partial(match_parts, [one.union for one in self.kinds])

    @own_numerics()
    def judged(
        self, picture: Picture, threshold: float, settings: ExtractSettings
    ) -> tuple[Scored, Painted, Tensor, Features]:
        """The disjoint candidates that may be texels, with their kinds and all that `Scorer.final` weighs."""
        pyramid = Pyramid(picture.masked(settings.roi, settings.exclude))
        floor = min(0, threshold) - SECOND_CHANCE
        scored = score_picture(
            pyramid, self.segmenter, self.scorer, self.density, settings.scale, self.widest, floor
        )
        floor = math.inf if are_spurious(scored.findings, self.usual) else floor
        chosen = select(scored.candidates, scored.scores, floor)
        painted = Painted.of(pyramid, scored.candidates, chosen)
        kinds = [*self.kinds, *self.ignored]
        return scored, painted, *judge(kinds, self.scorer, scored, chosen, painted, self.settings.parts)

    @own_numerics()
    def _outline(self, picture: Picture, threshold: float, settings: ExtractSettings) -> Texels:
        scored, painted, kind, features = self.judged(picture, threshold, settings)
        # The last step and the assessor were fitted on whole things, and would reject a hint's parts.
        are_parts, findings = self.widest < math.inf, compared(scored.findings, self.usual)
        scores = features["score"] if are_parts else self.scorer.final(features)
        probability, is_wanted = self.assessor.probabilities(findings, scores), kind < len(self.kinds)
        misses = painted.box[(scores <= threshold) & (probability > LIKELY_MISS) & is_wanted][:, [1, 0, 3, 2]]
        best = scores.argsort(descending=True, stable=True)
        best = best[((scores > threshold) & (painted.area > 0))[best]]
        # Texels of ignored kinds hide others too, so they leave only once all are completed.
        painted = painted.keep(best)
        whole = completed(
            painted, [one.template for one in [*self.kinds, *self.ignored]], kind[best], scored.scale
        )
        texels = Texels(
            painted.pyramid.picture,
            painted.labels.numpy(),
            scores[best].numpy(),
            **{name: field.numpy() for name, field in vars(whole).items()},
            smallest_findable=WIDTHS[0] / max(grid.zoom for grid in scored.candidates.grids),
            least_score=threshold,
            kind=kind[best].numpy() + 1,
            kind_names=tuple(one.name for one in self.kinds),
            probability=probability[best].numpy(),
            **self.assessor.verdict(findings, len(best), 0.5 * are_parts)._asdict(),
            misses=misses.numpy(),
            find_parts=self.find_parts,
        )
        return replace(texels.only(is_wanted[best].numpy()), own_numbers=None)
