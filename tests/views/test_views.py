"""Windows against counting, and enlargement against shapes drawn at full size."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2lab

from texeltorch.images.picture import Picture
from texeltorch.views import enlarging, pyramid
from texeltorch.views.colour import lab_of
from texeltorch.views.enlarging import resize_labels
from texeltorch.views.exposure import BLOCK, NEIGHBOURHOOD, Exposure
from texeltorch.views.filters import blur
from texeltorch.views.pyramid import Pyramid
from texeltorch.views.windows import around, shape_of, tiles

SIDES = st.integers(1, 400)


@given(SIDES, SIDES, st.integers(20, 300))
def test_tiles_hold_every_pixel_once(height, width, side):
    times = np.zeros((height + 5, width + 3), int)
    for tile in tiles(np.s_[5 : height + 5, 3 : width + 3], side):
        times[tile] += 1
        assert np.prod(shape_of(tile)) <= 1.2 * side**2 + height + width
    assert (times[5:, 3:] == 1).all() and times.sum() == height * width


@given(SIDES, SIDES, st.floats(0, 1), st.integers(100, 200_000))
def test_a_window_has_the_pixels_asked_for_and_holds_its_centre(height, width, place, pixels):
    centre = place * (height - 1), place * (width - 1)
    window = around(centre, pixels, np.s_[0:height, 0:width])
    assert min(pixels, height * width) <= np.prod(shape_of(window)) <= pixels + height + width
    for span, at, side in zip(window, centre, (height, width), strict=True):
        assert 0 <= span.start <= at < span.stop <= side


def test_views_show_the_same_from_the_overview_and_from_the_picture(monkeypatch):
    rows, columns = np.indices((200, 300))
    picture = Picture(np.dstack([np.sin(rows / 15), np.cos(columns / 20), rows / 200]))
    direct = Pyramid(picture).view(0.2).rgb
    monkeypatch.setattr(pyramid, "OVERVIEW_PIXELS", 15_000)
    assert (Pyramid(picture).view(0.2).rgb - direct).abs().max() < 0.02
    assert torch.equal(Pyramid(picture).view(1).rgb, torch.from_numpy(picture.rgb()).permute(2, 0, 1))


def discs(shape):
    """Two overlapping discs and a lone one, in a picture whose sides are 100 and 120 units."""
    rows, columns = (np.indices(shape) + 0.5) * np.divide((100, 120), shape)[:, None, None]
    labels = np.zeros(shape, np.int32)
    for label, (row, column, radius) in enumerate([(40.3, 35.2, 17), (52.6, 55.1, 15), (75.2, 95.7, 12)], 1):
        labels[np.hypot(rows - row, columns - column) < radius] = label
    return torch.from_numpy(labels)


@pytest.mark.parametrize("zoom", [0.5, 0.83, 1, 1.3, 2, 3.7, 10])
def test_resized_labels_match_those_drawn_at_that_size(zoom, monkeypatch):
    shape = round(100 * zoom), round(120 * zoom)
    small, truth = discs((100, 120)), discs(shape)
    resized = resize_labels(small, shape)
    assert (resized != truth).sum() < 0.025 * (truth > 0).sum()
    assert resized.flatten().bincount() / truth.flatten().bincount() == pytest.approx(1, abs=0.03)
    if zoom > 2:
        blocky = torch.nn.functional.interpolate(small[None, None].float(), shape, mode="nearest-exact")
        assert (resized != truth).sum() < 0.6 * (blocky != truth).sum()
    monkeypatch.setattr(enlarging, "STRIP_PIXELS", 1000)
    assert torch.equal(resize_labels(small, shape), resized)


def test_lab_is_that_of_scikit_image():
    rgb = np.random.default_rng(0).random((3, 40, 50), np.float32) ** 3
    rgb[:, 0, :2] = 0, 1
    assert lab_of(torch.from_numpy(rgb)).numpy() == pytest.approx(
        rgb2lab(rgb, channel_axis=0) / 100, abs=1e-5
    )


@given(SIDES, SIDES)
def test_the_local_mean_is_a_blur_of_block_means(height, width):
    rgb = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(0))
    blocks = F.adaptive_avg_pool2d(rgb[1], (height // BLOCK + 1, width // BLOCK + 1))
    expected = F.interpolate(blur(blocks, NEIGHBOURHOOD / BLOCK)[None], (height, width), mode="bilinear")[0]
    torch.testing.assert_close(Exposure.of(rgb[0].flatten(1)).near(rgb).median[1], expected)
