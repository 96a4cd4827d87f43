"""Fit the scorer's first two steps on drawn scenes, for the prior's trees and for the weightless ones.

python -m fitting.scorer [network] [weightless] [--scenes N] [--seed N] [--out FILE]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import torch

from fitting.perceptrons import Rows, fit_perceptron
from fitting.readings import ROWS, Reading, learned_density, readings, scenes, some
from fitting.truth import best_match
from texeltorch.detection.density import Density
from texeltorch.detection.reading import zooms_of
from texeltorch.detection.scoring import SHIPPED, Perceptron, Scorer, candidate_features, quality
from texeltorch.network.unet import Network
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.storage import to_state
from texeltorch.views.pyramid import sampled

SCENES = {"network": 1800, "weightless": 900}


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


def fit_candidate(read: list[Reading]) -> Perceptron:
    rows, last = [], None
    for reading in read:
        density = learned_density(reading)
        # A picture without texels is judged by the density of some other scene.
        for one in (
            (None, density) if density or reading.iou.any() else (None, last and Density.joined([last]))
        ):
            rows.append(
                some(
                    candidate_features(reading.candidates, one),
                    quality(reading.iou),
                )
            )
        last = density or last
    return fit_perceptron(rows, (64, 32), 8000)


def fit(refine: bool, count: int, seed: int) -> Scorer:
    """Each step is fitted to what the steps before it leave. The prior has seen none of these scenes."""
    torch.manual_seed(seed)
    segmenter = Segmenter(Network.prior(torch.device("cpu")).frozen() if refine else None)
    region = fit_region(segmenter, 1000 + seed, count // 8 + 1)
    candidate = fit_candidate(list(readings(segmenter, region, 2000 + seed, count)))
    return replace(Scorer.shipped(refine), region=region, candidate=candidate)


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
