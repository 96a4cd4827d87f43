"""Noisy, partial views of a known tree of parts."""

import torch

from texeltorch.trees.subtrees import Subtrees

WHOLE = [-1, 0, 0, 0, 1, 1, 2, 2, 4, 3]


def part_means(seed=0, dimensions=16):
    """Each part's properties; the last two dimensions are constant."""
    means = torch.randn(len(WHOLE), dimensions, generator=torch.Generator().manual_seed(seed))
    means[:, -2:] = torch.tensor([0.0, 1.0])
    return means


def views(means, count, seed, visible=0.65, noise=0.25, strays=0):
    """Each part is seen with the chance `visible`; `strays` leaves of clutter hang from the root."""
    generator = torch.Generator().manual_seed(1000 + seed)
    parent = torch.tensor(WHOLE + [0] * strays).repeat(count, 1)
    jitter = torch.randn(count, len(WHOLE) + strays, means.shape[1], generator=generator)
    properties = torch.cat([means + noise * jitter[:, : len(WHOLE)], jitter[:, len(WHOLE) :]], 1)
    properties[:, :, -2:] = means[0, -2:]
    whole = Subtrees(parent, torch.ones_like(parent, dtype=torch.bool), properties)
    return whole.keep(torch.rand(parent.shape, generator=generator) < visible)
