"""Drawn scenes as the package reads them, with the truth about each candidate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fitting.perceptrons import Rows
from fitting.scenes.draws import Draws
from fitting.scenes.scene import HARD, Scene, draw_scene
from fitting.scenes.vessels import in_a_vessel
from texeltorch.detection.density import COLOUR, LOOK_UNITS, PATTERN, Density
from texeltorch.detection.reading import read, zooms_of
from texeltorch.detection.scoring import Perceptron
from texeltorch.images.picture import Picture
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.views.pyramid import Pyramid

SHAPES = ((224, 288), (176, 208), (224, 288), (320, 384))
RADII = (3.5, 46.0)  # px
# The prior has seen none of these, and often takes their parts for things.
ASSEMBLED: dict[tuple[str, ...], float] = {("bold", "seams"): 11, ("bold", "seams", "loose"): 6, ("rows",): 2}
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
        forced = Draws(seed, number, 2).pick(HARD | ASSEMBLED)
        scene = draw_scene(seed, number, SHAPES[number % len(SHAPES)], RADII, forced)
        scene = in_a_vessel(scene, Draws(seed, number, 1)) if number % 9 == 0 else scene
        yield scene, Pyramid(Picture(scene.pixels))


def some(features: dict[str, Tensor], target: Tensor) -> Rows:
    """A sample of a scene's regions. A crowded scene weighs more than a sparse one, but not in proportion."""
    rows = torch.randperm(len(target))[:ROWS]
    weight = math.sqrt(len(target)) / (len(rows) + 10)
    return Rows({name: values[rows] for name, values in features.items()}, target[rows], weight)


def readings(segmenter: Segmenter, region: Perceptron, seed: int, count: int) -> Iterator[Reading]:
    for scene, pyramid in scenes(seed, count):
        zooms = zooms_of(pyramid, segmenter)
        area = torch.from_numpy(scene.texels).flatten().bincount()[1:]
        width = 2 * math.sqrt(float(area[area > 0].float().quantile(0.25)) / math.pi) if area.any() else 0
        if torch.rand(()) < 0.5:  # as at extraction, where the finest zooms are left out for large texels
            zooms = [zoom for zoom in zooms if zoom * width < 30] or zooms[-1:]
        if len(
            candidates := Candidates.concatenate([read(pyramid, zoom, segmenter, region) for zoom in zooms])
        ):
            yield Reading(pyramid, candidates, *candidates.best_match(scene.texels))


def learned_density(reading: Reading) -> Density | None:
    """As if learned on another picture: the surer true texels and a few false ones, in another light."""
    probability = reading.candidates.evidence.sigmoid()
    known = (torch.rand(int(reading.label.max()) + 1) < 0.3 + torch.rand(()))[reading.label]
    right = (reading.iou > 0.65) & known
    if len(reading.label[right].unique()) < 2:
        return None
    twins = torch.zeros(int(reading.label.max()) + 1).index_add_(0, reading.label, probability * right)[
        reading.label
    ]
    weight = torch.where(
        right,
        probability ** (1 + 2 * torch.rand(())) / twins,
        (reading.iou < 0.5) * probability**3 * torch.rand(()) / 3,
    )
    density, change = Density.of(reading.candidates, weight), (0.8 * torch.randn(())).exp()
    looks, embedding = density.looks.clone(), density.embedding
    looks[:, COLOUR] += 0.5 * change * torch.randn(4) * torch.tensor(LOOK_UNITS[COLOUR])
    embedding = embedding + 0.01 * change * torch.randn(embedding.shape[1])
    density = replace(density, looks=looks, embedding=embedding)
    if (
        draw := torch.rand(())
    ) < 0.25:  # as between two rounds of tuning, or as migrated from format version 1
        density = density.without_embedding()
        density.looks[:, PATTERN] *= 1 if draw < 0.17 else math.nan
    density = density.colourless() if torch.rand(()) < 0.1 else density
    return density.scaled(math.exp(0.12 * torch.randn(())) if torch.rand(()) < 0.7 else math.nan)
