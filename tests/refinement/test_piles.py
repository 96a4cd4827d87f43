"""The network's training data."""

import torch

from texeltorch.refinement.ground import guess_ground
from texeltorch.refinement.piles import Chance, paste_piles
from texeltorch.refinement.training import targets_of
from texeltorch.segmentation.cues import measure_cues


def discs():
    """Red discs on blue, with their labels."""
    row, column = torch.arange(80)[:, None], torch.arange(160)
    labels = sum(n * ((row - 40) ** 2 + (column - 40 * n) ** 2 < 14**2) for n in (1, 2, 3))
    red, blue = torch.tensor([[0.9, 0.1, 0.1], [0.1, 0.1, 0.9]])[..., None, None]
    return torch.where(labels > 0, red, blue), labels, blue.expand(3, 80, 160)


def test_labels_lie_where_the_texels_were_pasted():
    piles, labels = paste_piles(*discs(), 16, Chance(0, torch.device("cpu")))
    is_red = piles[:, 0] > 3 * piles[:, 2]
    assert 0.2 < (labels > 0).float().mean() < 0.9
    assert (is_red == (labels > 0)).float().mean() > 0.9


def test_targets_of_a_square():
    labels = torch.zeros(1, 11, 11, dtype=torch.long)
    labels[0, 2:9, 2:9] = 1
    inside, outline, depth = targets_of(labels)[0, :, 5]
    assert inside.tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0]
    assert outline.tolist() == [0, 1, 1, 0, 0, 0, 0, 0, 1, 1, 0]
    torch.testing.assert_close(depth, torch.tensor([0, 0, 1, 3, 5, 7, 5, 3, 1, 0, 0]) / 7)


def test_an_unlabelled_texel_is_not_taken_for_ground():
    rgb, labels, _ = discs()
    ground = guess_ground(measure_cues(rgb).lab, (labels == 1) | (labels == 2))
    assert ground[labels == 3].float().mean() < 0.1 and ground[labels == 0].float().mean() > 0.9
