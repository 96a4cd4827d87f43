"""Learning a drawn texture as a user would, and trying the model on pictures whose truth is known."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fitting.readings import ASSEMBLED, RADII
from fitting.scenes import clutter
from fitting.scenes.draws import Draws, blur
from fitting.scenes.scene import HARD, draw_scene
from texeltorch.detection.scoring import Scorer
from texeltorch.detection.verdict import compared
from texeltorch.discovery.self_training import discover
from texeltorch.errors import TexeltorchError
from texeltorch.evaluation.scores import compare
from texeltorch.images.annotations import annotations_of
from texeltorch.images.picture import Picture
from texeltorch.models.learning import assembled
from texeltorch.segmentation.segmenters import Features
from texeltorch.settings import ExtractSettings, LearnSettings

HEIGHT, WIDTH = 240, 300  # px of each half of a scene; one teaches, and the other tests


class Trial(NamedTuple):
    """One picture under one model, with its N possible texels that do not lie on slivers."""

    belongs: bool  # whether it shows the learned texture, or nothing
    findings: Features
    texels: Features  # each (N,)
    right: Tensor  # (N,) 0 or 1
    to_find: int

    def f_measure(self, scorer: Scorer) -> float:
        """With the texels that this scorer's last step takes."""
        right = self.right[scorer.final(self.texels) > 0]
        return float(2 * right.sum() / (len(right) + self.to_find)) if len(right) + self.to_find else 1.0


def trials(seed: int, number: int, refine: bool, device: str) -> list[Trial]:
    """Of texture `number` of the series `seed`; none if nothing is learned. A few learn from labels."""
    cv2.setNumThreads(1)
    draws = Draws(seed, number, 3)
    forced = draws.pick(HARD | ASSEMBLED | {("empty",): 10, ("collage", "piled"): 22})
    scene = draw_scene(seed, number, (HEIGHT, 2 * WIDTH), RADII, forced)
    (pixels, test), (labels, truth) = (np.split(whole, 2, 1) for whole in (scene.pixels, scene.texels))
    teacher = draws.pick({"none": 85, "some": 6, "all": 9}) if labels.any() else "none"
    if teacher == "some":
        labels = labels * np.isin(labels, draws.permutation(np.unique(labels))[:10])
    settings = LearnSettings(refine=refine, partial=teacher == "some", device=device)
    try:
        annotations = annotations_of(None if teacher == "none" else labels, [pixels])
        model = assembled(discover([Picture(pixels)], settings, annotations), settings)
    except TexeltorchError:
        return []
    # The first trial is of the training picture, as learning itself saw it.
    results = [Trial(bool(scene.texels.any()), compared(model.usual, model.usual), {}, torch.zeros(0), 0)]
    for belongs, picture, true_labels in _tests(
        draws, (pixels, test), np.split(scene.texels, 2, 1), (seed, number), forced
    ):
        scored, painted, _, features = model.judged(
            Picture(np.ascontiguousarray(picture)), 0, ExtractSettings()
        )
        match = compare(true_labels, painted.labels.numpy())
        kept = torch.from_numpy(match.label[~match.on_sliver].astype(np.int64)) - 1
        right = torch.from_numpy(match.iou[~match.on_sliver] > 0).float()
        texels = {name: values[kept] for name, values in features.items()}
        results.append(Trial(belongs, compared(scored.findings, model.usual), texels, right, match.to_find))
    return results


def _tests(
    draws: Draws,
    halves: Sequence[NDArray],
    truths: Sequence[NDArray],
    name: tuple[int, int],
    forced: tuple[str, ...],
) -> Iterator[tuple[bool, NDArray, NDArray]]:
    """The training picture, its texture on two other days, its empty field, and three that do not belong."""
    yield True, halves[0], truths[0]
    if not (truth := truths[1]).any():
        return
    for change in (0.4, 1.3):
        yield True, *_retaken(draws, pixels := halves[1], truth, change)
    empty = draw_scene(*name, (HEIGHT, 2 * WIDTH), RADII, (*forced, "empty", *["faint"] * draws.chance(0.3)))
    if is_recognisable(truths[0], empty.pixels[:, WIDTH:]):
        yield True, empty.pixels[:, WIDTH:], empty.texels[:, WIDTH:]
    for stray in draws.choice(["other", "other", "inverted", "page"], 3, replace=False):
        other = draw_scene(name[0] + 500, draws.whole(0, 10**6), (HEIGHT, WIDTH), RADII)
        if stray == "page":
            times = draws.pick({1: 1, 2: 1, 3: 1})
            page = np.tile(clutter.page(draws, (HEIGHT // times, WIDTH // times)), (times, times, 1))
            other.pixels[:] = (255 * page).clip(0, 255)
        if (pixels == pixels[..., :1]).all():
            other.pixels[:] = other.pixels.mean(2, keepdims=True)
        if stray != "other" or other.texels.any():
            yield False, 255 - pixels if stray == "inverted" else other.pixels, 0 * truth


def is_recognisable(training_labels: NDArray, empty: NDArray) -> bool:
    """A busy field can be known as empty only if the training picture showed enough of its background."""
    return bool((training_labels == 0).mean() > 0.5 or empty.std((0, 1)).mean() < 12)


def _retaken(draws: Draws, pixels: NDArray, truth: NDArray, change: float) -> tuple[NDArray, NDArray]:
    """Under another magnification, focus, exposure and white balance."""
    zoom = float(np.clip(draws.lognormal(0, 0.3 * change * draws.chance(0.6)), 0.5, 1.8))
    size = round(WIDTH * zoom), round(HEIGHT * zoom)
    image = blur(
        cv2.resize(pixels / np.float32(255), size, interpolation=cv2.INTER_AREA),
        0.3 + change * draws.random() ** 3,
    )
    cast = 0.12 * draws.normals(3) * (pixels != pixels[..., :1]).any()
    image = (image.clip(0) ** np.exp(change * (0.3 * draws.normal() + cast))) * np.exp(
        change * (0.2 * draws.normal() - cast / 2)
    )
    truth = cv2.resize(np.ascontiguousarray(truth), size, interpolation=cv2.INTER_NEAREST_EXACT)
    return (255 * image.clip(0, 1)).round().astype(np.uint8)[:HEIGHT, :WIDTH], truth[:HEIGHT, :WIDTH]
