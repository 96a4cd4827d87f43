"""Close copies tell a whole from a chance clump."""

import numpy as np
import pytest
import torch

from texeltorch.detection.scoring import Scorer
from texeltorch.discovery.survey import Survey, decided
from texeltorch.discovery.wholes import repeating_wholes
from texeltorch.images.render import render
from texeltorch.network.unet import Network
from texeltorch.segmentation.copies import misfits
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.views.pyramid import Pyramid


def surveyed(view):
    pyramid, segmenter = Pyramid(view.picture), Segmenter(Network.prior(torch.device("cpu")))
    (survey,) = decided([Survey.of(pyramid, pyramid.busiest(), segmenter, Scorer.shipped(True))])
    return survey, *survey.candidates.best_match(view.labels.astype(np.int32))


def test_blossoms_are_wholes_of_their_petals():
    survey, _, iou = surveyed(render("blossoms", 0))
    wholes = repeating_wholes(survey)
    assert len(wholes) >= 4 and (iou[wholes] > 0.6).float().mean() > 0.7


@pytest.mark.parametrize("kind", ["kiwi", "pebbles", "buttons"])
def test_touching_things_make_no_whole(kind):
    assert not len(repeating_wholes(surveyed(render(kind, 0))[0]))


@pytest.mark.parametrize(("kind", "diameter"), [("kiwi", 16), ("kiwi", 28), ("mixture", 16)])
def test_overlapping_pairs_in_a_crowd_make_no_whole(kind, diameter):
    assert not len(repeating_wholes(surveyed(render(kind, 300, diameter=diameter))[0]))


def test_turned_copies_fit_and_scraps_do_not():
    survey, _, iou = surveyed(render("pills", 0, cover=0.3))
    misfit = misfits(survey.pyramid, survey.candidates, torch.arange(len(iou)))
    assert misfit[iou > 0.9].quantile(0.3) < 0.3 < 0.5 < misfit[iou < 0.4].median()
