"""Region vectors: right values, and the same under a change of view."""

import numpy as np
import pytest
import torch

from texeltorch.classification.regions import COLOUR_FEATURES, MOST_PIXELS, region_forest, working_pixels
from texeltorch.classification.scale_space import COLOUR_MAPS, GREY_MAPS, LUMA, scales
from texeltorch.classification.viewpoints import Viewpoint, seen_from
from texeltorch.images.picture import Picture


def floats(picture):
    return np.atleast_3d(picture).astype(np.float32) / 255


def test_a_spot_has_its_place_and_colour():
    pixels = np.full((60, 60, 3), 0.1, np.float32)
    pixels[17:24, 37:44] = (0.9, 0.5, 0.1)
    finest = scales(pixels)[0]
    means = dict(zip(GREY_MAPS + COLOUR_MAPS, finest.means[finest.step == 3].T, strict=True))
    grey = LUMA @ (0.9, 0.5, 0.1)
    assert means["row"] + 30 == pytest.approx([20]) and means["column"] + 30 == pytest.approx([40])
    assert means["brightness"] == pytest.approx([grey], abs=1e-4)
    assert means["red"] == pytest.approx([0.4 / (grey + 0.1)], abs=1e-4)


@pytest.mark.parametrize("change", [np.rot90, np.fliplr])
def test_turning_and_mirroring_leave_the_vectors_alone(texture, change):
    pixels = floats(np.dstack([texture(kind, 0) for kind in ("spots", "streaks", "veins")]))
    first, second = region_forest(pixels), region_forest(change(pixels).copy())
    first, second = (regions.features[regions.scale == 0].float() for regions in (first, second))
    assert first.shape == second.shape
    twin = torch.cdist(first, second).argmin(1)
    # The slice histogram of a large region is drawn from a sample of pixels, so four features vary a little.
    error = ((first - second[twin]).abs().mean(0) / first.std(0).clamp(min=0.01)).sort().values
    assert error[-5] < 0.02 and error[-1] < 0.6


def test_a_grey_picture_has_the_vectors_of_its_colour_form_less_the_colour(texture):
    rgb = floats(texture("spots", 0, tint=(1, 0.6, 0.3)))
    colour, grey = region_forest(rgb).features, region_forest((rgb @ LUMA)[..., None]).features
    assert torch.equal(colour[:, :-COLOUR_FEATURES], grey[:, :-COLOUR_FEATURES])
    assert (colour != grey).any(0)[-COLOUR_FEATURES:].all()


@pytest.mark.parametrize("shape", [(16, 16), (16, 6000), (900, 17), (480, 640)])
def test_any_shape_and_any_view_of_it_gives_finite_vectors(shape):
    pixels = working_pixels(Picture(np.random.default_rng(0).integers(0, 256, (*shape, 1), np.uint8)))
    assert pixels.size <= 1.2 * MOST_PIXELS
    for viewpoint in (Viewpoint(), Viewpoint(45, 1.3, 45)):
        assert region_forest(seen_from(pixels, viewpoint)).features.isfinite().all()


def test_a_view_has_the_stated_geometry_and_no_made_up_pixel():
    rows, columns = np.mgrid[:80, :120].astype(np.float32) / 120
    ramps = np.dstack([columns, rows])
    seen = seen_from(ramps, Viewpoint(turn=30, zoom=1.5, tilt=60, tilt_axis=20))
    steps = 120 * np.stack([np.diff(seen, axis=1)[1:], np.diff(seen, axis=0)[:, 1:]], -1).reshape(-1, 2, 2)
    assert np.linalg.svd(steps.mean(0))[1] == pytest.approx([2 / 1.5, 1 / 1.5], rel=0.01)
    assert np.abs(steps - steps.mean(0)).max() < 0.5  # a padded pixel would break the ramp
