"""Shape and holes, on figures whose geometry is known."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy import ndimage, special

from texeltorch.images.picture import Picture
from texeltorch.images.render import render
from texeltorch.measurement import runs
from texeltorch.texels.result import Texels


def measured(mask):
    return Texels.from_labels(mask, mask * 2).table.iloc[0]


def turned(angle, side=160):
    y, x = np.indices((side, side)) - side / 2 + 0.3
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def test_a_disc_is_circular_from_10_to_120_pixels():
    rng = np.random.default_rng(0)
    for width in [*np.linspace(10, 14, 30), *range(15, 121, 5)]:
        y, x = np.indices((int(width) + 4,) * 2) - width / 2 - rng.uniform(1, 2, (2, 1, 1))
        row = measured(np.hypot(y, x) < width / 2)
        assert row.circularity == pytest.approx(1, abs=0.05)
        assert row.feret_diameter_min == pytest.approx(width, abs=1)


@pytest.mark.parametrize("angle", [0, 0.2, 0.5, np.pi / 4])
def test_an_ellipse_and_a_square_have_their_own_shapes_at_any_angle(angle):
    u, v = turned(angle)
    ellipse, square = measured(np.hypot(u / 60, v / 20) < 1), measured(np.maximum(abs(u), abs(v)) < 40)
    perimeter = 4 * 60 * special.ellipe(1 - (20 / 60) ** 2)
    assert ellipse.circularity == pytest.approx(4 * np.pi**2 * 60 * 20 / perimeter**2, abs=0.02)
    assert square.circularity == pytest.approx(np.pi / 4, abs=0.04)
    assert (ellipse.aspect_ratio, square.aspect_ratio) == pytest.approx((3, 1), rel=0.01)
    assert (ellipse.feret_diameter_min, square.feret_diameter_min) == pytest.approx((40, 80), abs=1)


def test_the_least_feret_diameter_is_shapelys_least_width():
    view = render("blossoms", 0, shape=(100, 140))
    texels = Texels.from_labels(view.picture, view.labels)
    diamond = np.array([(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])
    points = [np.argwhere(texels.labels == i + 1)[:, None] + diamond for i in range(len(texels))]
    widths = [shapely.minimum_width(shapely.multipoints(own.reshape(-1, 2))).length for own in points]
    np.testing.assert_allclose(
        texels.measure(pixel_size=2, unit="um").feret_diameter_min, 2 * np.array(widths)
    )


def washers(inside=None):
    """Four rings of unlike brightness on a sloping ground, two of them touching, and a solid disc."""
    y, x = np.indices((120, 200))
    ground = 40.0 + 0.15 * x
    scene, discs, rings = ground.copy(), np.zeros(y.shape, int), np.zeros(y.shape, int)
    for label, (row, column, hole) in enumerate(
        [(30, 30, 10), (30, 70, 10), (85, 50, 16), (50, 160, 4), (90, 120, 0)], 1
    ):
        distance = np.hypot(y - row, x - column)
        discs[distance < 20] = label
        rings[(hole <= distance) & (distance < 20)] = label
    scene[rings > 0] = 120 + 25 * rings[rings > 0]
    if inside is not None:
        scene[discs != rings] = inside
    return ndimage.gaussian_filter(scene, 0.8) + np.random.default_rng(0).normal(0, 5, y.shape), discs, rings


@pytest.mark.parametrize("strip", [runs.STRIP_PIXELS, 3000])
@pytest.mark.parametrize("is_filled", [True, False])
def test_holes_are_measured_alike_whether_the_labels_have_them_or_not(is_filled, strip, monkeypatch):
    monkeypatch.setattr(runs, "STRIP_PIXELS", strip)
    scene, discs, rings = washers()
    whole, solid = (np.bincount(labels.ravel())[1:] for labels in (discs, rings))
    texels = Texels.from_labels(scene, discs if is_filled else rings)
    for holes, area in (("outlined", whole if is_filled else solid), ("open", solid), ("filled", whole)):
        table = texels.measure(holes=holes, pixel_size=2, unit="mm")
        np.testing.assert_allclose(table.area / 4, area, rtol=0.03)
        np.testing.assert_allclose(table.hole_area / 4, whole - solid, atol=12)
        np.testing.assert_allclose(table.circularity, 1, atol=0.02)
    np.testing.assert_allclose(texels.measure(holes="open").axis_minor_length, 40, atol=0.3)
    assert np.mean(texels.filtered(holes="open").labels != rings) < 0.002


def test_an_open_hole_leaves_the_completed_area_too():
    scene, discs, rings = washers()
    whole, solid = (np.bincount(labels.ravel())[1:] for labels in (discs, rings))
    texels = replace(
        Texels.from_labels(scene, discs), full_area=whole + 100.0, visible_fraction=whole / (whole + 100)
    )
    table = texels.measure(holes="open")
    np.testing.assert_allclose(table.full_area, solid + 100, rtol=0.03)
    np.testing.assert_allclose(table.visible_fraction, table.area / table.full_area)


def test_a_middle_of_another_colour_and_a_buttons_dark_dots_are_no_holes():
    scene, discs, _ = washers(inside=-40)
    assert not Texels.from_labels(scene, discs).table.hole_area.any()
    view = render("buttons", 0, shape=(100, 140))
    assert Texels.from_labels(view.picture, view.labels).table.hole_area.sum() < 5


def test_a_hole_holds_neither_another_texel_nor_an_invalid_pixel():
    labels, valid = np.zeros((14, 14), int), np.ones((14, 14), bool)
    labels[1:13, 1:13], labels[3:11, 3:11], labels[5:7, 5:7], valid[9, 9] = 1, 0, 2, False
    texels = Texels.from_labels(Picture(np.zeros((14, 14, 1)), valid), labels)
    assert texels.table.hole_area.tolist() == [64 - 4 - 1, 0]
    assert texels.measure(holes="filled").area.tolist() == [144 - 4 - 1, 4]
