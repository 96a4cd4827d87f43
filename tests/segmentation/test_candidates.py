"""Candidates of many zooms: their overlaps and their selection, against their masks at full size."""

import pytest
import torch

from texeltorch.detection.scoring import Scorer
from texeltorch.detection.selection import SHARED, SWALLOWED, precedence, select
from texeltorch.discovery.survey import Survey
from texeltorch.images.render import render
from texeltorch.network.unet import Network
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.views.pyramid import Pyramid


@pytest.fixture(scope="module")
def pile():
    """The candidates, and the pixels (N, N) that each two share."""
    pyramid = Pyramid(render("pills", 3, shape=(120, 150)).picture.masked([7, 4, 150, 120]))
    segmenter = Segmenter(Network.prior(torch.device("cpu")))
    candidates = Survey.of(pyramid, (60, 75), segmenter, Scorer.shipped(True)).candidates
    whole = slice(0, 120), slice(0, 150)
    masks = torch.stack(
        [candidates.paint(one[None], whole, (120, 150)).flatten() for one in torch.arange(len(candidates))]
    )
    return candidates, masks.float() @ masks.float().T


def test_overlaps_across_zooms_are_those_of_the_masks(pile):
    candidates, shared = pile
    pairs, area = candidates.overlaps, shared.diagonal()
    assert len(candidates.zoom.unique()) > 2 and (candidates.area / area).median() == pytest.approx(
        1, abs=0.02
    )
    true = shared / area[:, None]
    assert (pairs.share - true[pairs.one, pairs.other]).abs().quantile(0.95) < 0.15
    listed = torch.eye(len(area), dtype=torch.bool).index_put_((pairs.one, pairs.other), torch.tensor(True))
    assert torch.equal(listed, listed.T) and listed[true > 0.7].float().mean() > 0.99


def test_selection_is_the_greedy_one(pile):
    candidates, shared = pile
    pairs, scores = candidates.overlaps, torch.randn(len(shared), generator=torch.Generator().manual_seed(1))
    share = torch.zeros_like(shared).index_put_((pairs.one, pairs.other), pairs.share)
    expected = []
    order = precedence(candidates, scores).argsort(descending=True)
    for one in order[scores[order] > -0.5].tolist():
        if share[one, expected].sum() <= SHARED and not (share[expected, one] > SWALLOWED).any():
            expected.append(one)
    assert select(candidates, scores, -0.5).tolist() == expected and len(expected) > 10
