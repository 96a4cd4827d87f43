"""Fit the scorer on drawn scenes, for the prior's trees and for the weightless ones.

python -m fitting.scorer [network] [weightless] [--scenes N] [--seed N] [--out FILE]
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import torch
from torch import Tensor

from fitting.perceptrons import Rows, fit_perceptron
from fitting.scenes.draws import Draws
from fitting.scenes.scene import Scene, draw_scene
from fitting.scenes.vessels import in_a_vessel
from fitting.truth import best_match
from texeltorch.images.picture import Picture
from texeltorch.network.unet import Network
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.settings import LearnSettings
from texeltorch.storage import to_state
from texeltorch.texels.discovery import Survey
from texeltorch.texels.finishing import Painted, similarities, texel_features
from texeltorch.texels.law import COLOUR, LOOK_UNITS, PATTERN, Law
from texeltorch.texels.learning import unite
from texeltorch.texels.model import SECOND_CHANCE
from texeltorch.texels.reading import read, zooms_of
from texeltorch.texels.scoring import SHIPPED, Perceptron, Scorer, candidate_features
from texeltorch.texels.selection import select
from texeltorch.views.pyramid import Pyramid, sampled

SHAPES = ((224, 288), (176, 208), (224, 288), (320, 384))
RADII = (3.5, 46.0)  # px
SCENES = {"network": 1800, "weightless": 900}
ROWS = 400  # of a scene and step, at most


@dataclass(frozen=True)
class Reading:
    """A scene's candidates, and how well each matches a true texel."""

    pyramid: Pyramid
    candidates: Candidates
    label: Tensor  # (N,)
    iou: Tensor  # (N,)


def scenes(seed: int, count: int) -> Iterator[tuple[Scene, Pyramid]]:
    for number in range(count):
        scene = draw_scene(seed, number, SHAPES[number % len(SHAPES)], RADII, hard=True)
        scene = in_a_vessel(scene, Draws(seed, number, 1)) if number % 9 == 0 else scene
        yield scene, Pyramid(Picture(scene.pixels))


def quality(iou: Tensor) -> Tensor:
    """The target of the steps that rank candidates: 0 for a half of a thing, and 1 for a true outline."""
    return ((iou - 0.5) / 0.38).clamp(0, 1).pow(0.7)


def some(features: dict[str, Tensor], target: Tensor) -> Rows:
    """A sample of a scene's regions. A crowded scene weighs more than a sparse one, but not in proportion."""
    rows = torch.randperm(len(target))[:ROWS]
    weight = math.sqrt(len(target)) / (len(rows) + 10)
    return Rows({name: values[rows] for name, values in features.items()}, target[rows], weight)


def fit_region(segmenter: Segmenter, seed: int, count: int) -> Perceptron:
    rows = []
    for scene, pyramid in scenes(seed, count):
        for zoom in zooms_of(pyramid, segmenter):
            view = pyramid.view(zoom)
            regions, nodes, features, _ = segmenter(view)
            at = torch.randperm(len(nodes))[: 4 * ROWS]
            truth = sampled(scene.things, view.window, view.shape)
            _, iou = best_match(regions.masks(nodes[at]), regions.area[nodes[at]], truth)
            rows.append(
                Rows(
                    {name: values[at] for name, values in features.items()},
                    quality(iou),
                    (len(at) + 100) ** -0.5,
                )
            )
    return fit_perceptron(rows, (64, 32), 8000)


def readings(segmenter: Segmenter, region: Perceptron, seed: int, count: int) -> Iterator[Reading]:
    for scene, pyramid in scenes(seed, count):
        zooms, levels, matches = zooms_of(pyramid, segmenter), [], []
        area = torch.from_numpy(scene.texels).flatten().bincount()[1:]
        width = 2 * math.sqrt(float(area[area > 0].float().quantile(0.25)) / math.pi) if area.any() else 0
        if torch.rand(()) < 0.5:  # as at extraction, where the finest zooms are left out for large texels
            zooms = [zoom for zoom in zooms if zoom * width < 30] or zooms[-1:]
        for zoom in zooms:
            levels.append(level := read(pyramid, zoom, segmenter, region))
            (grid,) = level.grids
            matches.append(
                best_match(level.masks, level.area * zoom**2, sampled(scene.texels, grid.window, grid.shape))
            )
        if len(candidates := Candidates.concatenate(levels)):
            yield Reading(pyramid, candidates, *map(torch.cat, zip(*matches, strict=True)))


def taught_law(reading: Reading) -> Law | None:
    """As if learned on another picture: the surer true texels and a few false ones, in another light."""
    chance = reading.candidates.evidence.sigmoid()
    known = (torch.rand(int(reading.label.max()) + 1) < 0.3 + torch.rand(()))[reading.label]
    right = (reading.iou > 0.65) & known
    if len(reading.label[right].unique()) < 2:
        return None
    twins = torch.zeros(int(reading.label.max()) + 1).index_add_(0, reading.label, chance * right)[
        reading.label
    ]
    weight = torch.where(
        right,
        chance ** (1 + 2 * torch.rand(())) / twins,
        (reading.iou < 0.5) * chance**3 * torch.rand(()) / 3,
    )
    law, change = Law.of(reading.candidates, weight), (0.8 * torch.randn(())).exp()
    looks, embedding = law.looks.clone(), law.embedding
    looks[:, COLOUR] += 0.5 * change * torch.randn(4) * torch.tensor(LOOK_UNITS[COLOUR])
    embedding = embedding + 0.01 * change * torch.randn(embedding.shape[1])
    law = replace(law, looks=looks, embedding=embedding)
    if (
        draw := torch.rand(())
    ) < 0.25:  # as between two rounds of tuning, or as migrated from format version 1
        law = law.without_embedding()
        law.looks[:, PATTERN] *= 1 if draw < 0.17 else math.nan
    law = law.colourless() if torch.rand(()) < 0.1 else law
    return law.scaled(math.exp(0.12 * torch.randn(())) if torch.rand(()) < 0.7 else math.nan)


def fit_candidate(read: list[Reading]) -> Perceptron:
    rows, last = [], None
    for reading in read:
        law = taught_law(reading)
        # A picture without texels is judged by the law of some other scene.
        for one in (None, law) if law or reading.iou.any() else (None, last and Law.joined([last])):
            rows.append(some(candidate_features(reading.candidates, one), quality(reading.iou)))
        last = law or last
    return fit_perceptron(rows, (64, 32), 8000)


def fit_texel(read: list[Reading], candidate: Perceptron) -> Perceptron:
    """The union is of half of a scene's true texels, and the others are judged by it."""
    rows = []
    for reading in read:
        if (law := taught_law(reading)) is None:
            continue
        candidates = reading.candidates
        scores = candidate(candidate_features(candidates, law))
        chosen = select(candidates, scores, -2 * SECOND_CHANCE)
        is_member = (reading.iou[chosen] > 0.7) & (scores[chosen] > 0) & (torch.rand(len(chosen)) < 0.5)
        if is_member.sum() < 4:
            continue
        survey = Survey(reading.pyramid, (0, 0), math.inf, candidates, scores, chosen[is_member])
        union, members, _ = unite([survey], LearnSettings(), torch.device("cpu"))
        painted = Painted.of(reading.pyramid, candidates, chosen)
        right = (reading.iou[chosen] >= 0.5).float()
        judged = ~is_member & (painted.area > 0)
        judged &= (right == 1) & (scores[chosen] > 0) & (reading.iou[chosen] > 0.7) | (
            torch.rand(len(chosen)) < 0.5
        )
        for similarity in (
            similarities(painted, union),
            painted.area * math.nan,
        ):  # the second is parts=false
            features = texel_features(candidates, chosen, scores, painted, similarity, members)
            rows.append(some({name: values[judged] for name, values in features.items()}, right[judged]))
    return fit_perceptron(rows, (12,), 2000)


def fit(refine: bool, count: int, seed: int, with_unions: int = 300) -> Scorer:
    """Each step is fitted to what the steps before it leave. The prior has seen none of these scenes."""
    torch.manual_seed(seed)
    segmenter = Segmenter(Network.prior(torch.device("cpu")) if refine else None)
    region = fit_region(segmenter, 1000 + seed, count // 8 + 1)
    read = list(readings(segmenter, region, 2000 + seed, count))
    candidate = fit_candidate(read)
    return Scorer(region, candidate, fit_texel(read[:with_unions], candidate))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trees", nargs="*", default=list(SCENES))
    parser.add_argument("--scenes", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    for trees in arguments.trees:
        scorer = fit(trees == "network", arguments.scenes or SCENES[trees], arguments.seed)
        others = torch.load(arguments.out, weights_only=True) if arguments.out.exists() else {}
        torch.save(others | {trees: to_state(scorer)}, arguments.out)


if __name__ == "__main__":
    main()
