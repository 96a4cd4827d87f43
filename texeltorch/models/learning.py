"""Learning a texel model from pictures: discover the texels, tune the network to them, model each kind."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from texeltorch.detection.verdict import MANY, NOTHING, Assessor, compared
from texeltorch.devices import own_numerics, pick_device
from texeltorch.discovery.hints import anchors
from texeltorch.discovery.kinds import Sample
from texeltorch.discovery.self_training import Discovery, Progress, discover
from texeltorch.discovery.survey import Survey, density_of
from texeltorch.errors import NothingRepeatsError, TexeltorchError
from texeltorch.images.annotations import annotations_of, kind_names_of
from texeltorch.images.options import ReadSettings
from texeltorch.images.read import as_pictures
from texeltorch.models.instances import Instances, clutter_of
from texeltorch.models.model import TexelModel
from texeltorch.options import split_options
from texeltorch.segmentation.properties import INTRINSIC
from texeltorch.settings import AUTO, LearnSettings
from texeltorch.texels.generative import fit_generative
from texeltorch.texels.kind import CHROMA, Kind, classify, compressed
from texeltorch.texels.similarity import pair_similarity
from texeltorch.texels.union import MOST_MEMBERS, TreeUnion, grow_union
from texeltorch.trees.subtrees import Subtrees

log = logging.getLogger("texeltorch")

LEAST_DEVIATION = 0.7  # of compressed scores: one picture's members agree better than two's
PLAIN_SHARE = 0.25  # of a kind's texels must have parts, or else those are taken for noise
PRIOR_TEXELS = 3.0  # imagined ones of unit variance in the distribution of each kind's root
PLOTTED_MEMBERS = 24  # whose similarities in pairs are kept for the histogram

Curves = dict[str, list[float]]


def learn(images: Any, labels: Any = None, progress: Progress | None = None, **options: Any) -> TexelModel:
    """Learn the texel of a picture (a path, array or tensor), or of a list, folder or glob of them.

    `labels` is a folder of label images, or else an array, path, `Annotation` or None for each picture.
    The options are the fields of `texeltorch.settings.LearnSettings`, and of `ReadSettings`.
    """
    settings, reading = split_options("learn", options, LearnSettings, ReadSettings)
    pictures = as_pictures(images, reading)
    return model_of(
        discover(pictures, settings, annotations_of(labels, pictures.sources), progress), settings
    )


@own_numerics()
def model_of(discovery: Discovery, settings: LearnSettings) -> TexelModel:
    """The model, unless it was learned unaided from things that do not repeat, as in a portrait."""
    survey = discovery.surveys[0]
    repeats = Assessor.shipped(settings.refine).repeats(compared(discovery.usual, discovery.usual)).sigmoid()
    if repeats < NOTHING and len(survey.texels) < MANY and not (settings.has_hint or survey.outlines):
        raise NothingRepeatsError(f"nothing repeats in {survey.pyramid.picture.name}: no texel to learn")
    return assembled(discovery, settings)


@own_numerics()
def assembled(discovery: Discovery, settings: LearnSettings) -> TexelModel:
    """The density and the kinds of the texels that were found."""
    log.info("Sorting the texels into kinds, and uniting each")
    surveys = discovery.surveys
    kinds, ignored, curves = learn_kinds(surveys, settings, pick_device(settings.device))
    density, network, prior = density_of(surveys), discovery.segmenter.network, discovery.segmenter.prior
    return TexelModel(
        settings=settings,
        diameter=2 * float(kinds[0].template.radius) if ignored else density.diameter(0.5),
        widest=discovery.widest,
        weights=network.weights() if network else None,
        prior=prior.weights() if prior else None,
        standardised=True,
        density=density.colourless() if all(one.pyramid.picture.is_grey for one in surveys) else density,
        kinds=kinds,
        ignored=ignored,
        scorer=discovery.scorer,
        assessor=Assessor.shipped(settings.refine),
        usual=discovery.usual,
        levels=discovery.levels,
        curves=curves | ({"refine/loss": discovery.losses} if discovery.losses else {}),
    )


def learn_kinds(
    surveys: Sequence[Survey], settings: LearnSettings, device: torch.device
) -> tuple[list[Kind], list[Kind], Curves]:
    """The kinds to outline and those to ignore, the commonest first; and the first one's curves."""
    boxed = [_boxed(surveys[0], boxes) for boxes in (settings.examples, settings.not_examples)]
    instances = Instances.of(surveys, torch.cat(boxed), settings.seed)
    examples, refused = (instances.at(texels) for texels in boxed)
    groups, names, gains = _groups(instances, examples, refused, settings)
    kinds, curves = _fitted(surveys, instances, groups, settings, device)

    trees = instances.trees if settings.parts and any(kind.background for kind in kinds) else None
    which, scores = classify(kinds, instances.roots, trees)
    for number, group in enumerate(groups):
        which[group] = number
    for number, kind in enumerate(kinds):
        own = which == number
        score, weight = compressed(scores[own]), instances.weight[own]
        deviation = ((score - score.nanmean()).square().nanmean() + LEAST_DEVIATION**2).sqrt()
        usual = torch.stack([score.nanmean(), deviation, instances.area[own].log().median() / 2])
        share = float(weight.sum() / instances.weight.sum())
        kinds[number] = replace(
            kind, name=names[number] * (names[number] != str(number + 1)), share=share, usual=usual
        )
    wanted, ignored = list[int](), list[int]()
    for number in sorted(range(len(kinds)), key=lambda number: 0 if any(names) else -kinds[number].share):
        is_wanted = number not in which[refused] and (not len(examples) or number in which[examples])
        (wanted if is_wanted else ignored).append(number)
    if not wanted:
        raise TexeltorchError("not_examples rule out every kind of texel; take a box away, or add examples")
    first = curves[wanted[0]] | {"kinds/gain": gains}
    return [kinds[number] for number in wanted], [kinds[number] for number in ignored], first


def _boxed(survey: Survey, boxes: list[list[int]] | None) -> Tensor:
    """The positions in the survey's texels of those that the boxes hold."""
    if not boxes:
        return survey.texels[:0]
    held = anchors(survey, LearnSettings(examples=boxes), survey.texels)
    return torch.isin(survey.texels, held).nonzero()[:, 0]


def _groups(
    instances: Instances, examples: Tensor, refused: Tensor, settings: LearnSettings
) -> tuple[list[Tensor], list[str], list[float]]:
    """Each kind's members, the most whole first; its name; and the nats that 1, 2, ... kinds save."""
    given, wholeness = {at: name for at, name in enumerate(instances.names) if name}, instances.wholeness
    if given:
        titles = [name or str(number) for number, name in enumerate(kind_names_of([given]), 1)]
        names = [name for name in titles if name in given.values()]
        groups = [torch.tensor([own == name for own in instances.names]).nonzero()[:, 0] for name in names]
        return [instances.most_whole(group) for group in groups], names, []
    parent = instances.trees.parent[:, : None if settings.parts else 1]
    sample, count = Sample(instances.roots, instances.spectra, parent), settings.kinds
    among = torch.cat([instances.most_whole(torch.arange(len(wholeness))), examples, refused]).unique()
    groups, gains = sample.sorted(among, None if count == AUTO else int(count))
    if count != AUTO and len(groups) < int(count):
        raise TexeltorchError(f"kinds={count}: there are only {len(among)} whole texels to sort")
    # A user who takes one texel and refuses another knows of a difference that did not pay.
    refuses_all = all(torch.isin(group, refused).any() for group in groups)
    for number, group in enumerate(groups[:] if count == AUTO else []):
        kept, apart = (texels[torch.isin(texels, group)] for texels in (examples, refused))
        if len(apart) and (len(kept) or refuses_all):
            if all(map(len, sides := sample.parted(group, apart, kept))):
                groups[number] = sides[0]
                groups.append(sides[1])
    groups = [group[wholeness[group].argsort(descending=True, stable=True)] for group in groups]
    return groups, [""] * len(groups), gains


def _fitted(
    surveys: Sequence[Survey],
    instances: Instances,
    groups: list[Tensor],
    settings: LearnSettings,
    device: torch.device,
) -> tuple[list[Kind], list[Curves]]:
    """A nameless kind for each group, all with equal shares; and the curves of each one's union."""
    is_plain = [bool(instances.trees.parts[group].any(1).float().mean() < PLAIN_SHARE) for group in groups]
    clutter = None if all(is_plain) else clutter_of(surveys[0])
    background = None if clutter is None else fit_generative(clutter.to(device), settings.K, settings.seed)
    views = None if all(is_plain) else instances.partial_views(settings.seed)
    kinds, curves = [], []
    for group, plain in zip(groups, is_plain, strict=True):
        members = group[: MOST_MEMBERS // min(2, len(groups))]
        trees = instances.trees[members]
        trees = (trees.keep(~trees.present) if plain else trees).trimmed().to(device)
        hidden = None if plain or views is None else views[members].to(device)
        union, growth = grow_union(
            trees, settings.K, settings.Lambda, settings.costs, settings.seed, INTRINSIC, hidden
        )
        curves.append({"histogram/similarity": _similarities(trees, union)} | growth)

        mean, unit = instances.roots[group].mean(0), torch.eye(instances.roots.shape[1])
        offset = instances.roots[group] - mean
        if all(one.pyramid.picture.is_grey for one in surveys):
            mean[CHROMA] = torch.nan
        kinds.append(
            Kind(
                name="",
                share=1.0,
                root_mean=mean,
                root_covariance=(offset.T @ offset + PRIOR_TEXELS * unit) / (len(group) + PRIOR_TEXELS)
                + unit / 2,
                union=union,
                background=None if plain else background,
                usual=torch.full((3,), torch.nan),
                template=instances.template(group, device),
                portraits=instances.portraits(members, union),
            )
        )
    return kinds, curves


def _similarities(trees: Subtrees, union: TreeUnion) -> list[float]:
    count, pooled = min(len(trees), PLOTTED_MEMBERS), union.generative.pooled
    one, other = torch.triu_indices(count, count, 1, device=trees.parent.device)
    return pair_similarity(
        trees[one], trees[other], pooled.variance[0], pooled.mean[0], union.Lambda
    ).tolist()
