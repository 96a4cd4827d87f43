"""Overlays line up with their picture."""

import numpy as np
import pytest

from texeltorch.images.picture import Picture
from texeltorch.reports.overlay import overlay


@pytest.mark.parametrize("shrink", [1, 4])
def test_colour_lies_exactly_on_the_texel(shrink):
    labels = np.zeros((80, 120), np.int32)
    labels[16:40, 60:100] = 70_000
    drawn = overlay(Picture(np.full((80, 120, 1), 200, np.uint8)), labels, 120 // shrink)
    assert np.array_equal(np.ptp(drawn, axis=2) > 0, labels[::shrink, ::shrink] > 0)
    assert (drawn[0, 0] == 200).all()


def test_a_dim_picture_is_stretched_and_an_excluded_part_shows_dimmed():
    pixels = np.tile(np.array([[[100], [140]]], np.uint16), (10, 5, 1))
    drawn = overlay(Picture(pixels).masked(exclude=[[0, 0, 10, 2]]), np.zeros((10, 10), np.int32))
    assert drawn[5, :2, 0].tolist() == [0, 255] and drawn[0, :2, 0].tolist() == [0, 102]
