"""Train the prior on drawn scenes, and write it into the package.

python -m fitting.prior [--scenes N] [--steps N] [--seed N] [--out FILE]

The options size the first phase. A short second one, on harder scenes, follows it.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import torch
from torch import Tensor

from fitting.scenes.draws import Draws
from fitting.scenes.scene import HARD, draw_scene
from texeltorch.network.training import targets_of, train
from texeltorch.network.unet import PRIOR, Network
from texeltorch.views.exposure import Exposure

WIDTHS = (32, 64, 96, 96)
SIDE, PATCH, BATCH = 160, 128, 6  # px of a scene and of a patch; patches in a step
RADII = (3.8, 42.0)  # px; other sizes are read at other zooms
RATES = (0.01, 0.002)  # on the plain scenes, then on the hard ones
HARD_SCENES, HARD_STEPS = 5000, 6000
REPORTED = 1000  # steps between checkpoints


def draw(count: int, seed: int, hard: bool = False) -> Tensor:
    """(count, 6, SIDE, SIDE) uint8: colours and targets."""
    scenes = torch.empty(count, 6, SIDE, SIDE, dtype=torch.uint8)
    for number in range(count):
        scene = draw_scene(
            seed, number, (SIDE, SIDE), RADII, Draws(seed, number, 2).pick(HARD) if hard else ()
        )
        scenes[number, :3] = torch.from_numpy(scene.pixels).permute(2, 0, 1)
        scenes[number, 3:] = (255 * targets_of(torch.from_numpy(scene.things)[None])[0]).round()
    return scenes


def batches(scenes: Tensor) -> Iterator[Tensor]:
    """Patches, each under another camera."""

    def normal(spread: float, channels: int = 1) -> Tensor:
        return spread * torch.randn(BATCH, channels, 1, 1)

    noise = torch.randn(64, 3, PATCH, PATCH)
    while True:
        top, left = torch.randint(SIDE - PATCH + 1, (2,)).tolist()
        batch = scenes[torch.randint(len(scenes), (BATCH,)), :, top : top + PATCH, left : left + PATCH] / 255
        rgb = ((batch[:, torch.randperm(3)] + 0.01).log() * normal(0.25).exp()).exp()
        grain = noise[torch.randint(len(noise), (BATCH,)), : 3 if torch.rand(()) < 0.3 else 1]
        rgb += grain * (0.008 * normal(0.9).exp()).clamp(max=0.06)
        own = Exposure.of(rgb[..., ::4, ::4].flatten(2))
        # A patch is a small part of a picture, whose median and spread are not the patch's own.
        shift = normal(0.5) * normal(0.6).exp() + normal(0.15, 3) * (own.median.std(1, keepdim=True) > 0.005)
        other = Exposure(own.median + shift * own.spread, own.spread * normal(0.45).exp())
        yield torch.cat([other.standardise(rgb), batch[:, 3:], torch.ones_like(batch[:, :1])], 1)


def fit(scenes: Tensor, steps: int, seed: int, out: Path, resume: bool = False) -> None:
    """Train from random weights, or go on more gently from those in `out`."""
    torch.manual_seed(seed)
    weights = torch.load(out, weights_only=True) if resume else Network(WIDTHS).state_dict()
    network, total = Network.of(weights).train(), 0.0
    for step, loss in enumerate(train(network, batches(scenes), steps, RATES[resume]), 1):
        total += float(loss)
        if step % REPORTED == 0 or step == steps:
            print(
                f"step {step}: loss {total / REPORTED:.4f}, {time.process_time() / 60:.1f} CPU minutes",
                flush=True,
            )
            torch.save(network.weights(), out)
            total = 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scenes", type=int, default=32_000)
    parser.add_argument("--steps", type=int, default=60_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=PRIOR)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    fit(draw(arguments.scenes, arguments.seed), arguments.steps, arguments.seed, arguments.out)
    seed = arguments.seed + 1
    fit(draw(HARD_SCENES, seed, hard=True), HARD_STEPS, seed, arguments.out, resume=True)


if __name__ == "__main__":
    main()
