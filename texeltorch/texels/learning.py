"""Learning a texel model: discover, unite, and let the union and the network teach each other."""

import logging
import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from texeltorch.devices import pick_device
from texeltorch.errors import NothingRepeatsError
from texeltorch.images.picture import Picture
from texeltorch.images.read import as_pictures
from texeltorch.refinement.ground import guess_ground, shrink
from texeltorch.refinement.network import Network
from texeltorch.refinement.piles import Chance
from texeltorch.refinement.teaching import Lesson, teach
from texeltorch.segmentation.cues import is_featureless, measure_cues
from texeltorch.segmentation.regions import Regions
from texeltorch.settings import LearnSettings
from texeltorch.texels.enlarging import resize_labels
from texeltorch.texels.extraction import Extraction, diameter_of, extract, keep_labels, segment_view
from texeltorch.texels.levels import Seeds, find_seeds
from texeltorch.texels.magnification import Fit
from texeltorch.texels.model import TexelModel
from texeltorch.texels.scenes import View, is_blank, montage, scaled_shape, view_of, window_of
from texeltorch.texels.scoring import Scorer, learn_scorer
from texeltorch.texels.template import learn_template
from texeltorch.tune import T

log = logging.getLogger("texeltorch")

SAMPLED_PICTURES = 3  # learned from; each costs about a sixth more time
TRIED_PICTURES = 12  # looked at to find that many that are not blank
TEACHING_PIXELS = 350_000  # per picture, at most
DEBUG = {}

def learn(images: Any, **options: Any) -> TexelModel:
    """Learn the texel of a picture (a path, array or tensor), or of a list, folder or glob of them.

    The options are the fields of `texeltorch.settings.LearnSettings`.
    """
    settings = LearnSettings(**options)
    device = pick_device(settings.device)
    pictures = _sample(images, settings)
    log.info("Looking for what repeats")
    seeds = DEBUG.get("seeds") or find_seeds(pictures, settings, device)
    DEBUG["seeds_out"] = seeds
    area = seeds.labels.flatten().bincount(minlength=len(seeds.belief) + 1)[1:].float()
    sure = torch.nonzero((seeds.belief >= seeds.belief[:4].min().clamp(max=T("bel",0.4))) & (area > 0))[:, 0]
    diameter = 2 * math.sqrt(float((area[sure].sqrt() @ area[sure].log() / area[sure].sqrt().sum()).exp()) / math.pi) / seeds.zoom
    room = math.sqrt(TEACHING_PIXELS * len(pictures) / seeds.labels.numel())
    zoom = min(max(1.0, T("dmin",0) / diameter), T("d",32) / diameter, room * seeds.zoom)
    view = montage(pictures, seeds.windows, zoom, device)
    labels = resize_labels(seeds.labels, (view.valid.shape[0], view.valid.shape[1])).long()
    first = keep_labels(labels, sure[torch.isin(sure + 1, labels)])
    curves: dict[str, list[float]] = {"histogram/similarity": seeds.similarities.tolist()}

    network = None
    if settings.refine:
        likely = (labels > 0) & (labels <= (seeds.belief > T("bex",0.12)).sum())
        network, curves["refine/loss"], first = _refine(view, first, likely, settings)
    log.info("Uniting the instances")
    regions = segment_view(view, network, diameter * zoom)
    scorer, found, union_curves = _unite(regions, view, first, settings)
    DEBUG["final"] = (view, found, first)
    return TexelModel(
        settings=settings,
        zoom=zoom,
        diameter=diameter_of(regions.area[found.nodes]) / zoom,
        longest=4 * float(regions.axes.major[found.nodes].max()),
        fit=Fit.of(found),
        grey=all(picture.is_grey for picture in pictures),
        scorer=scorer,
        weights=None if network is None else dict(network.state_dict()),
        template=learn_template(view.rgb, found.labels, _surest(found)[:32] + 1),
        levels=seeds.levels,
        curves=curves | union_curves,
    )


def _sample(images: Any, settings: LearnSettings) -> list[Picture]:
    """A few pictures, spread over the list, that are not blank. The first is always tried first."""
    pictures = as_pictures(images)
    spread = [len(pictures) * step // TRIED_PICTURES for step in (0, 4, 8, 2, 6, 10, 1, 5, 9, 3, 7, 11)]
    chosen = []
    for index in dict.fromkeys(spread):
        picture = pictures[index].masked(settings.roi, settings.exclude)
        if not is_blank(picture, 1.0) or not is_blank(picture, math.sqrt(100_000 / math.prod(picture.shape))):
            chosen.append(picture)
        if len(chosen) == SAMPLED_PICTURES:
            break
    if not chosen:
        raise NothingRepeatsError(f"nothing repeats in {pictures[0].name}: it is blank, or only noise")
    return chosen


def _unite(
    regions: Regions, view: View, labels: Tensor, settings: LearnSettings
) -> tuple[Scorer, Extraction, dict[str, list[float]]]:
    """Learn the union of the labelled texels, then again of all that it finds, the partly hidden ones too."""
    nodes, overlap = regions.counterparts(labels, int(labels.max()))
    members = nodes[overlap >= overlap.median().clamp(max=0.7)].unique()
    DEBUG.setdefault('units',[]).append((regions,members))
    for _ in range(int(T('its',1))):
        scorer, curves = learn_scorer(regions, members, settings)
        found = extract(regions, view.valid, scorer)
        members = found.nodes
        if len(members) < 2:
            raise NothingRepeatsError("nothing repeats: no texel to learn")
    return scorer, found, curves


def _surest(found: Extraction) -> Tensor:
    """Positions in `found`, surest and least hidden first."""
    regions, nodes = found.regions, found.nodes
    size = regions.area[nodes].log()
    merit = found.scores + T("qc",1.5) * regions.convexity[nodes] + T("qa",1.0) * size.clamp(max=size.median())
    return (merit - 10 * (regions.cut[nodes] > 0)).argsort(descending=True, stable=True)


def _refine(view: View, labels: Tensor, likely: Tensor, settings: LearnSettings) -> tuple[Network, list[float], Tensor]:
    chance = Chance(settings.seed, view.rgb.device)
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        network = Network().to(view.rgb.device, memory_format=torch.channels_last)
    ground = guess_ground(measure_cues(view.rgb).lab, likely) & view.valid
    DEBUG['open'] = float((shrink(~likely, 10) & shrink(ground, 2)).float().mean())
    doubtful = DEBUG['open'] < T('open',0.1)
    lesson = Lesson(view.rgb, labels * (labels <= T("n1",32)), labels, ground, doubtful)
    log.info("Teaching the network: round 1")
    DEBUG["l1"] = lesson
    losses = teach(network, lesson, int(T("st1",120)), not T("st2",220), chance)
    if not T("st2",220):
        DEBUG["l2"] = lesson
        return network, losses, labels

    log.info("Teaching the network: round 2")
    _, found, _ = _unite(segment_view(view, network, 0), view, labels, settings)
    DEBUG["mid"] = found
    order = _surest(found)
    least = labels.flatten().bincount()[1:].float().quantile(0.25)
    order = order[(found.regions.area[found.nodes[order]] < T('least2',0.7) * least).int().argsort(stable=True)]
    sized = int((found.regions.area[found.nodes] >= T('least2',0.7) * least).sum())
    sprites = keep_labels(found.labels, order[: max(4, min(int(T("n2",48)), int(sized * T("n2s",0.5))))])
    trusted = keep_labels(found.labels, torch.nonzero(found.scores > T("trust",2.0))[:, 0])
    ground = (network.predict(view.rgb)[0] < 0.2) & ~likely & view.valid
    lesson = Lesson(view.rgb, sprites, trusted, ground if ground.float().mean() > 0.01 else lesson.ground, doubtful)
    DEBUG["l2"] = lesson
    losses += teach(network, lesson, int(T("st2",220)), True, chance)
    return network, losses, keep_labels(found.labels, order[: min(48, max(4, sized))])
