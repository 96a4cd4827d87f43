"""Fitting one step of the scorer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.detection.scoring import Perceptron, table_of
from texeltorch.segmentation.segmenters import Features

BATCH, RATE, DECAY = 1024, 0.006, 0.1
NOISE = 0.15  # deviations added to each feature; keeps the fit from telling the scenes apart


class Rows(NamedTuple):
    """Regions of one scene."""

    features: Features
    target: Tensor  # (N,) from 0 to 1
    weight: float  # of each


def fit_perceptron(
    scenes: Sequence[Rows], hidden: Sequence[int], steps: int, noise: float = NOISE
) -> Perceptron:
    """Logistic loss, by AdamW."""
    names = list(dict.fromkeys(name for rows in scenes for name in rows.features))
    table = torch.cat([table_of(rows.features, names) for rows in scenes])
    target = torch.cat([rows.target for rows in scenes])
    ends = torch.cat([torch.full_like(rows.target, rows.weight) for rows in scenes]).double().cumsum(0)
    sample = table[:: len(table) // 100_000 + 1]
    mean = sample.nanmean(0).nan_to_num()
    deviation = (sample - mean).square().nanmean(0).sqrt().nan_to_num() + 1e-3
    sizes = [2 * len(names), *hidden, 1]
    layers = [torch.nn.Linear(*pair) for pair in zip(sizes, sizes[1:], strict=False)]
    start = Perceptron(
        names, mean, deviation, [one.weight.data for one in layers], [one.bias.data for one in layers]
    )
    jitter = noise * deviation * torch.randn(8 * BATCH, len(names))

    def batch(step: int) -> tuple[Tensor, Tensor, float]:
        rows = torch.searchsorted(ends, torch.rand(BATCH, dtype=torch.float64) * ends[-1])
        rate = RATE * min(20 * (step + 1) / steps, 1 - step / steps)
        return table[rows] + jitter[torch.randint(len(jitter), (BATCH,))], target[rows], rate

    perceptron = start.trained(map(batch, range(steps)), DECAY)
    loss = F.binary_cross_entropy_with_logits(
        perceptron.of_table(sample), target[:: len(table) // 100_000 + 1]
    )
    print(f"{len(table)} regions, {len(names)} features: loss {loss:.4f}", flush=True)
    return perceptron
