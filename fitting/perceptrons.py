"""Fitting one step of the scorer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.segmentation.segmenters import Features
from texeltorch.texels.scoring import Perceptron, table_of

BATCH, RATE, DECAY = 1024, 0.006, 0.1
NOISE = 0.15  # deviations added to each feature; keeps the fit from telling the scenes apart


class Rows(NamedTuple):
    """Regions of one scene."""

    features: Features
    target: Tensor  # (N,) from 0 to 1
    weight: float  # of each


def fit_perceptron(scenes: Sequence[Rows], hidden: Sequence[int], steps: int) -> Perceptron:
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
    weights, biases = (
        list[Tensor](layer.weight for layer in layers),
        list[Tensor](layer.bias for layer in layers),
    )
    perceptron = Perceptron(names, mean, deviation, weights, biases)
    optimiser = torch.optim.AdamW(weights + biases, RATE, weight_decay=DECAY, fused=True)
    schedule, losses = (
        torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=steps, pct_start=0.05),
        [],
    )
    noise = NOISE * deviation * torch.randn(8 * BATCH, len(names))
    for _ in range(steps):
        batch = torch.searchsorted(ends, torch.rand(BATCH, dtype=torch.float64) * ends[-1])
        loss = F.binary_cross_entropy_with_logits(
            perceptron.of_table(table[batch] + noise[torch.randint(len(noise), (BATCH,))]), target[batch]
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.detach())
    print(
        f"{len(table)} regions, {len(names)} features: loss {torch.stack(losses[-200:]).mean():.4f}",
        flush=True,
    )
    return Perceptron(names, mean, deviation, [w.detach() for w in weights], [b.detach() for b in biases])
