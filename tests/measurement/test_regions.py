"""The table against scikit-image and against shapes of known size."""

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.measure import regionprops_table

from texeltorch.images.files import read_labels
from texeltorch.images.picture import Picture
from texeltorch.images.render import render
from texeltorch.measurement import hulls, runs
from texeltorch.measurement.regions import polygon_axes
from texeltorch.texels.result import Texels

PROPERTIES = (
    "label centroid bbox area perimeter equivalent_diameter_area axis_major_length axis_minor_length "
    "feret_diameter_max orientation solidity intensity_mean"
).split()


def assert_matches_scikit_image(pixels, labels, pixel_size=1.0):
    table = Texels.from_labels(pixels, labels).measure(pixel_size=pixel_size, unit="mm")
    expected = regionprops_table(labels, pixels, PROPERTIES, spacing=(pixel_size, pixel_size))
    for name, values in expected.items():
        found = table[name].to_numpy()
        if name == "orientation":  # an axis is the same after half a turn, and a round shape has none
            has_axis = expected["axis_major_length"] - expected["axis_minor_length"] > 1e-5
            found, values = np.exp(2j * found[has_axis]), np.exp(2j * values[has_axis])
        np.testing.assert_allclose(found, values, atol=1e-4 if "minor" in name else 1e-6, err_msg=name)


@pytest.mark.parametrize("kind", ["blossoms", "pills", "pebbles"])
def test_piles_measure_as_in_scikit_image(kind, monkeypatch):
    monkeypatch.setattr(runs, "STRIP_PIXELS", 1000)
    monkeypatch.setattr(hulls, "LABELS_AT_ONCE", 5)
    view = render(kind, 0, shape=(120, 160))
    assert_matches_scikit_image(view.picture.pixels, view.labels, pixel_size=0.25)


@settings(max_examples=60)
@given(
    arrays(np.int32, st.tuples(st.integers(1, 9), st.integers(1, 9)), elements=st.sampled_from([0, 0, 2, 7]))
)
def test_specks_holes_and_split_labels_measure_as_in_scikit_image(labels):
    assert_matches_scikit_image(np.arange(labels.size, dtype=float).reshape(labels.shape), labels)


def test_intensities_are_the_files_own_values():
    pixels = np.full((6, 6), -3.5, np.float32)
    pixels[0, 0] = np.nan
    table = Texels.from_labels(pixels, np.ones((6, 6), int)).table
    assert (table.area[0], table.intensity_mean[0]) == (35, -3.5)


def test_the_frame_and_a_box_cut_texels_but_a_dead_pixel_does_not():
    labels = np.zeros((20, 40), int)
    labels[0:5, 2:6], labels[8:13, 2:7], labels[8:13, 12:17], labels[8:13, 28:34] = 1, 2, 3, 4
    valid = np.ones(labels.shape, bool)
    valid[10, 14] = False
    picture = Picture(np.zeros((20, 40, 1)), valid).masked(exclude=[[30, 0, 40, 20]])
    texels = Texels.from_labels(picture, labels)
    assert texels.table.touches_border.tolist() == [True, False, False, True]
    assert texels.summary()["area_fraction"] == pytest.approx((20 + 25 + 24 + 10) / (20 * 30 - 1))


def test_a_users_numbers_are_kept():
    labels = np.array([[0, 4_000_000_000, 4_000_000_000], [70_000, 0, 3]], np.uint32)
    texels = Texels.from_labels(np.zeros((2, 3)), labels)
    assert texels.labels.tolist() == [[0, 3, 3], [2, 0, 1]]
    assert texels.table.label.tolist() == [3, 70_000, 4_000_000_000]
    assert texels.table.area.tolist() == [1, 1, 2]


@pytest.mark.parametrize("white", [True, 1, 128, 255, 65_535])
def test_a_black_and_white_mask_is_split_into_its_pieces(tmp_path, white):
    mask = np.array([[1, 0, 0, 1], [0, 1, 0, 1], [1, 0, 0, 0]], bool) * white
    assert Texels.from_labels(mask, mask).table.area.tolist() == [3, 2]
    tifffile.imwrite(tmp_path / "a.tif", mask.astype(np.float32))
    assert np.bincount(read_labels(tmp_path / "a.tif").ravel()).tolist() == [7, 3, 2]


def test_a_texel_in_two_pieces_stays_one_when_a_box_leaves_no_other():
    labels = np.array([[1, 0, 1, 0, 2]])
    picture = Picture(np.zeros((1, 5, 1))).masked(roi=[0, 0, 4, 1])
    assert Texels.from_labels(picture, labels).table.area.tolist() == [2]


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_reusing_an_array_leaves_the_results_alone(wrap):
    frame = np.full((6, 6), 7.0)
    texels = Texels.from_labels(wrap(frame), np.ones((6, 6), int))
    frame[:] = 0
    assert texels.table.intensity_mean[0] == 7


def test_labels_can_be_measured_on_one_plane_of_a_stack():
    stack = np.arange(20.0)[:, None, None] * np.ones((12, 14))
    assert Texels.from_labels(stack, np.ones((12, 14), int), plane=3).table.intensity_mean[0] == 3


def test_no_texels_give_an_empty_table_with_every_column():
    full = Texels.from_labels(np.zeros((4, 4)), np.ones((4, 4), int))
    empty = Texels.from_labels(np.zeros((4, 4)), np.zeros((4, 4), int))
    assert len(empty) == len(empty.table) == empty.summary()["count"] == 0
    assert list(empty.table.columns) == list(full.table.columns)
    assert np.isnan(empty.summary()["D50"])


@pytest.mark.parametrize("direction", [1, -1])
def test_a_completed_ellipse_has_its_own_axes(direction):
    angle = np.linspace(0, 2 * np.pi, 400, endpoint=False)[::direction]
    points = (15 * np.cos(angle) + 4j * np.sin(angle)) * np.exp(0.7j) + (9000 + 300j)
    major, minor = polygon_axes(np.stack([points.real, points.imag], axis=1)[None])
    assert (major[0], minor[0]) == pytest.approx((30, 8), rel=1e-3)
