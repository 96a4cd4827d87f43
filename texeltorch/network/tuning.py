"""Tuning the prior to one texture, by self-training on its examples."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from texeltorch.network.examples import Examples
from texeltorch.network.pasting import patches_of
from texeltorch.network.training import targets_of, train
from texeltorch.network.unet import Network

BATCH = 4  # patches per step
RATE = 0.01  # more fits the examples more closely, and forgets more of the prior
BEST_WIDTH, WIDTH_SPREAD = 27.0, 0.5  # px, and its log: the texels that a zoom is there for
CAMERA = 0.2  # deviation of the changes of contrast and brightness; more carries better to other pictures


def suitability(widths: Tensor) -> Tensor:
    """From 0 to 1: how well a zoom suits texels that it shows so wide."""
    return (-(((widths / BEST_WIDTH).log() / WIDTH_SPREAD) ** 2) / 2).exp()


def tune(
    network: Network, examples: Sequence[Examples], steps: int, seed: int | Sequence[int]
) -> Iterator[Tensor]:
    """Train the network in place, and yield the loss at each step."""
    random = np.random.default_rng(seed)
    weights = [one.weight * suitability(one.widths) for one in examples]
    shares = np.sqrt([float(weight.sum()) for weight in weights])
    patches = []
    for one, weight, count in zip(
        examples, weights, random.multinomial(steps, shares / shares.sum()).tolist(), strict=True
    ):
        if count:
            rgb, labels, known = patches_of(one, weight, count, random)
            labels = (labels + (int(labels.max()) + 1) * torch.arange(count)[:, None, None]) * (labels > 0)
            targets = targets_of(labels)
            patches.append(
                torch.cat(
                    [
                        one.view.exposure.near(rgb).standardise(rgb),
                        targets,
                        known[:, None] | (targets[:, 1:2] > 0),
                    ],
                    1,
                )
            )
    batches = (batch.to(network.device) for batch in _batches(torch.cat(patches), random))
    return train(network, batches, steps, RATE)


def blended(tuned: Network, prior: Network, share: float) -> Network:
    """A network that is `share` the prior, and keeps more of what the training picture lacks, such as
    cards and lettering (Wortsman and others, *Robust fine-tuning of zero-shot models*)."""
    weights, start = tuned.state_dict(), prior.state_dict()
    return Network.of(
        {name: w.lerp(start[name], share) if w.is_floating_point() else w for name, w in weights.items()}
    )


def _batches(patches: Tensor, random: np.random.Generator) -> Iterator[Tensor]:
    """Each patch under another light and noise, and a few in grey."""

    def normal(*shape: int) -> Tensor:
        return torch.from_numpy(random.standard_normal((BATCH, *shape), np.float32))

    while True:
        batch = patches[random.integers(len(patches), size=BATCH).tolist()]
        rgb = batch[:, :3]
        rgb.lerp_(rgb.mean(1, keepdim=True), (normal(1, 1, 1) > 1.5).float())
        rgb.mul_((CAMERA * (normal(1, 1, 1) + normal(3, 1, 1) / 3)).exp()).add_(
            CAMERA * (normal(1, 1, 1) + normal(3, 1, 1) / 3)
        )
        rgb.addcmul_(normal(1, 1, 1) * (CAMERA / 3), normal(1, *rgb.shape[2:]))
        yield batch
