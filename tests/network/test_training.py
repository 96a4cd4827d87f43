"""Targets against geometry, pasted patches against their own colours, and tuning against its examples."""

import numpy as np
import pytest
import torch

from texeltorch.images.picture import Picture
from texeltorch.network.examples import Examples
from texeltorch.network.pasting import patches_of
from texeltorch.network.training import _orthogonalise, targets_of
from texeltorch.network.tuning import tune
from texeltorch.network.unet import PRIOR, Network
from texeltorch.views.pyramid import Pyramid

ROW, COLUMN = torch.arange(120)[:, None], torch.arange(160)
RADIUS = torch.hypot(ROW % 40 - 20.0, COLUMN % 40 - 20.0)
DISCS = (1 + ROW // 40 * 4 + COLUMN // 40) * (RADIUS < 13)
RED = DISCS % 2 == 1


def examples(known):
    """Red and blue discs on green, of which the red ones are labelled."""
    rgb = torch.stack([RED, DISCS == 0, (DISCS > 0) & ~RED], 2).float()
    return Examples(Pyramid(Picture(rgb.numpy())).view(1), (DISCS + 1) // 2 * RED, known, torch.ones(6))


def test_depth_falls_from_the_middle_of_each_disc_to_its_outline():
    inside, outline, depth = targets_of(DISCS[None])[0]
    assert torch.equal(inside.bool(), DISCS > 0) and (RADIUS[outline > 0] - 13).abs().max() <= 1
    assert (depth - (1 - RADIUS / 13).clamp(min=0)).abs().max() < 0.08


def test_pasted_labels_lie_on_the_pasted_colours():
    rgb, labels, known = patches_of(examples((DISCS == 0) | RED), torch.ones(6), 20, np.random.default_rng(0))
    colour = rgb.argmax(1)
    assert (labels > 6).float().mean() > 0.15 and ((colour == 0) != (labels > 0)).float().mean() < 0.02
    assert known[labels > 0].all() and known[colour == 2].float().mean() < 0.1


@pytest.mark.parametrize("blue_is_known", [True, False])
def test_tuning_unlearns_only_what_is_known_to_be_background(blue_is_known):
    network, taught = Network.prior(torch.device("cpu")), examples((DISCS == 0) | RED | blue_is_known)
    list(tune(network, [taught], 24, 0))
    inside = network.predict(network.input_of(taught.view.rgb, taught.view.exposure))[0][0].sigmoid()
    assert inside[RED].mean() > 0.9 and inside[DISCS == 0].mean() < 0.1
    assert (inside[(DISCS > 0) & ~RED].mean() < 0.3) == blue_is_known


def test_a_frozen_network_predicts_the_same():
    view, prior = examples(RED).view, Network.prior(torch.device("cpu"))
    one, other = (
        n.predict(n.input_of(view.rgb, view.exposure))[0].sigmoid() for n in (prior, prior.frozen())
    )
    assert (one - other).abs().mean() < 0.005 and one.std() > 0.1


def test_the_prior_is_small():
    assert PRIOR.stat().st_size < 3_000_000


def test_muon_keeps_an_update_s_directions_and_evens_out_their_lengths():
    generator = torch.Generator().manual_seed(0)
    updates = [torch.randn(16, *shape, generator=generator) for shape in ((8, 3, 3), (40, 1, 1))]
    updates = [one * torch.logspace(0, -1, 16)[:, None, None, None] for one in updates]
    updates = [(one / one.norm()).contiguous(memory_format=torch.channels_last) for one in updates]
    before = [torch.linalg.svd(one.flatten(1), full_matrices=False) for one in updates]
    _orthogonalise(updates)
    for one, (left, _, right) in zip(updates, before, strict=True):
        lengths = left.T @ one.flatten(1) @ right.T
        assert (lengths.diag() - 1).abs().max() < 0.35
        assert (lengths - lengths.diag().diag()).abs().max() < 1e-3
