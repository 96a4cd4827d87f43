"""Learning a texel model from pictures: discover the texel, tune the network to it, unite its instances."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from texeltorch.devices import own_numerics, pick_device
from texeltorch.images.annotations import annotations_of
from texeltorch.images.options import ReadSettings
from texeltorch.images.read import as_pictures
from texeltorch.options import split_options
from texeltorch.segmentation.properties import subtrees_of
from texeltorch.settings import LearnSettings
from texeltorch.texels.discovery import Survey, law_of
from texeltorch.texels.finishing import working_zoom
from texeltorch.texels.model import TexelModel
from texeltorch.texels.occlusion.template import MOST_INSTANCES, Template, learn_template
from texeltorch.texels.similarity import pair_similarity
from texeltorch.texels.teaching import Progress, Taught, teach
from texeltorch.texels.union import MOST_MEMBERS, TreeUnion, grow_union
from texeltorch.trees.subtrees import Subtrees
from texeltorch.views.pyramid import View

log = logging.getLogger("texeltorch")

LEAST_DEVIATION = 0.7  # of the similarity's square root: one picture's members agree better than two's


def learn(images: Any, labels: Any = None, progress: Progress | None = None, **options: Any) -> TexelModel:
    """Learn the texel of a picture (a path, array or tensor), or of a list, folder or glob of them.

    `labels` is a folder of label images, or else an array, path, `Annotation` or None for each picture.
    The options are the fields of `texeltorch.settings.LearnSettings`, and of `ReadSettings`.
    """
    settings, reading = split_options("learn", options, LearnSettings, ReadSettings)
    pictures = as_pictures(images, reading)
    return model_of(teach(pictures, settings, annotations_of(labels, pictures.sources), progress), settings)


@own_numerics()
def model_of(taught: Taught, settings: LearnSettings) -> TexelModel:
    """The law, the union and the template of the texels that were found."""
    log.info("Uniting the instances")
    surveys, device = taught.surveys, pick_device(settings.device)
    union, members, curves = unite(surveys, settings, device)
    law, network, prior = law_of(surveys), taught.segmenter.network, taught.segmenter.prior
    return TexelModel(
        settings=settings,
        diameter=law.diameter(0.5),
        widest=taught.widest,
        weights=network.weights() if network else None,
        prior=prior.weights() if prior else None,
        standardised=True,
        law=law.colourless() if all(one.pyramid.picture.is_grey for one in surveys) else law,
        union=union,
        members=members,
        template=_template(max(surveys, key=lambda one: float(one.wholeness.sum())), device),
        scorer=taught.scorer,
        levels=taught.levels,
        curves=curves | ({"refine/loss": taught.losses} if taught.losses else {}),
    )


def _at_working_scale(survey: Survey) -> tuple[View, Tensor, Tensor]:
    """The window where most texels were found, its label image, and its labels, the most whole first."""
    candidates, texels = survey.candidates, survey.texels
    size = candidates.area[texels].log()
    rank = survey.wholeness.log() + candidates.features["convexity"][texels] + size.clamp(max=size.median())
    best = rank.argsort(descending=True, stable=True)
    window = candidates.grids[int(candidates.grid[texels[best[:MOST_MEMBERS]]].mode().values)].window
    view = survey.pyramid.view(working_zoom(candidates.area[texels[best[:MOST_MEMBERS]]]), window)
    labels = candidates.paint(texels, window, view.shape).long() * view.valid
    return view, labels, best[torch.isin(best + 1, labels)] + 1


def unite(
    surveys: Sequence[Survey], settings: LearnSettings, device: torch.device
) -> tuple[TreeUnion, Tensor, dict[str, list[float]]]:
    """The union of the most whole texels, what `TexelModel.members` holds, and the curves of its learning."""
    batches = []
    for view, labels, best in map(_at_working_scale, surveys):
        batches.append(
            subtrees_of(view, labels, best[: max(4, min(len(best) * 2 // 3, MOST_MEMBERS // len(surveys)))])[
                0
            ]
        )
    trees = Subtrees.concatenate(batches).to(device)
    union, curves = grow_union(trees, settings.K, settings.Lambda, settings.costs, settings.seed)
    similarity = union.similarity(trees).clamp(min=0).sqrt().cpu()
    width = torch.cat([one.candidates.area[one.texels] for one in surveys]).log().median() / 2
    members = torch.stack(
        [similarity.mean(), (similarity.var(correction=0) + LEAST_DEVIATION**2).sqrt(), width]
    )
    one, other = torch.triu_indices(len(trees), len(trees), 1, device=device)
    pooled = union.generative.pooled
    pairs = pair_similarity(trees[one], trees[other], pooled.variance[0], pooled.mean[0], settings.Lambda)
    return union, members, {"histogram/similarity": pairs.tolist()} | curves


def _template(survey: Survey, device: torch.device) -> Template:
    view, labels, best = _at_working_scale(survey)
    template = learn_template(
        view.rgb.to(device), labels.to(device), best[:MOST_INSTANCES], view.valid.to(device)
    )
    return replace(
        template, radius=template.radius * (view.window[1].stop - view.window[1].start) / view.shape[1]
    )
