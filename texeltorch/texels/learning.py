"""Learning a texel model from pictures: discover the texel, refine its segmentation, unite its instances."""

import logging
import math
from typing import Any

import torch
from torch import Tensor

from texeltorch.devices import pick_device
from texeltorch.errors import NothingRepeatsError
from texeltorch.images.picture import Picture
from texeltorch.images.read import as_pictures
from texeltorch.settings import LearnSettings
from texeltorch.texels.bootstrap import refine, surest, unite
from texeltorch.texels.discovery.levels import Seeds, find_seeds
from texeltorch.texels.enlarging import resize_labels
from texeltorch.texels.extraction import generic_view, keep_labels, refined_views
from texeltorch.texels.magnification import Fit
from texeltorch.texels.model import TexelModel
from texeltorch.texels.occlusion.template import learn_template
from texeltorch.texels.scenes import View, is_blank, montage

log = logging.getLogger("texeltorch")

SAMPLED_PICTURES = 3  # learned from; each more costs about a fifth more time
# Where in a list of pictures to look for some that are not blank.
TRIED_TWELFTHS = (0, 4, 8, 2, 6, 10, 1, 5, 9, 3, 7, 11)
WORKING_DIAMETER = 35.0  # px to which larger texels are shrunk; more is truer, and slower as its square
TEACHING_PIXELS = 350_000  # per picture, at most
SURE, LIKELY = 0.4, 0.08  # the beliefs from which a first instance teaches, and is kept out of the background


def learn(images: Any, **options: Any) -> TexelModel:
    """Learn the texel of a picture (a path, array or tensor), or of a list, folder or glob of them.

    The options are the fields of `texeltorch.settings.LearnSettings`.
    """
    settings = LearnSettings(**options)
    device = pick_device(settings.device)
    pictures = _sample(images, settings)
    log.info("Looking for what repeats")
    seeds = find_seeds(pictures, settings, device)
    zoom, diameter, view, labels, likely = _at_working_scale(pictures, seeds)
    curves: dict[str, list[float]] = {"histogram/similarity": seeds.similarities.tolist()}
    network = None
    if settings.refine:
        network, labels, curves["refine/loss"] = refine(view, labels, likely, settings)
    log.info("Uniting the instances")
    regions = generic_view(view, diameter) if network is None else refined_views([view], network)[0]
    scorer, found, union_curves = unite(regions, view, labels, settings)
    return TexelModel(
        settings=settings,
        zoom=zoom,
        diameter=2 * math.sqrt(float(regions.area[found.nodes].median()) / math.pi) / zoom,
        longest=4 * float(regions.axes.major[found.nodes].max()),
        grey=all(picture.is_grey for picture in pictures),
        fit=Fit.of(found),
        scorer=scorer,
        weights=None if network is None else dict(network.state_dict()),
        template=learn_template(view.rgb, found.labels, surest(found)[:32] + 1, view.valid),
        levels=seeds.levels,
        curves=curves | union_curves,
    )


def _sample(images: Any, settings: LearnSettings) -> list[Picture]:
    """A few pictures, spread over the list, that are not blank either in detail or as a whole."""
    pictures, chosen = as_pictures(images), []
    for index in dict.fromkeys(len(pictures) * twelfth // 12 for twelfth in TRIED_TWELFTHS):
        picture = pictures[index].masked(settings.roi, settings.exclude)
        if not (is_blank(picture, 1.0) and is_blank(picture, 300 / math.sqrt(math.prod(picture.shape)))):
            chosen.append(picture)
        if len(chosen) == SAMPLED_PICTURES:
            break
    if not chosen:
        raise NothingRepeatsError(f"nothing repeats in {pictures[0].name}: it is blank, or only noise")
    return chosen


def _at_working_scale(pictures: list[Picture], seeds: Seeds) -> tuple[float, float, View, Tensor, Tensor]:
    """The zoom; and there the texel's diameter, the view, the sure ones' labels, the likely ones' mask."""
    area = seeds.labels.flatten().bincount(minlength=len(seeds.belief) + 1)[1:].float()
    sure = torch.nonzero((seeds.belief >= seeds.belief[:4].min().clamp(max=SURE)) & (area > 0))[:, 0]
    width = 2 * (area[sure] / math.pi).sqrt() / seeds.zoom
    diameter = math.exp(float(width @ width.log() / width.sum()))
    room = seeds.zoom * math.sqrt(TEACHING_PIXELS * len(pictures) / seeds.labels.numel())
    zoom = min(1.0, WORKING_DIAMETER / diameter, room)
    view = montage(pictures, seeds.windows, zoom, area.device)
    labels = resize_labels(seeds.labels.cpu(), view.shape).to(area.device).long()
    likely = (labels > 0) & (labels <= (seeds.belief > LIKELY).sum().clamp(min=len(sure)))
    return zoom, diameter * zoom, view, keep_labels(labels, sure[torch.isin(sure + 1, labels)]), likely
