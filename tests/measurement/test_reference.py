"""The scale from a coin that is drawn on rendered piles."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from texeltorch.errors import TexeltorchError
from texeltorch.images.picture import Picture
from texeltorch.images.render import render
from texeltorch.measurement.reference import find_reference
from texeltorch.texels.result import Texels

pile = cache(lambda kind: render(kind, 0))


def with_coin(kind, width, seed=0, tilt=1.0, is_bimetal=False, zoom=1):
    """A scene with a coin that has relief, a raised rim and a shadow; its mask; and a point on it."""
    rng = np.random.default_rng(seed)
    scene = pile(kind).picture.pixels.repeat(zoom, 0).repeat(zoom, 1) / 255
    centre, radius = np.divide(scene.shape[:2], 2) + rng.uniform(-20, 20, 2), width / 2
    y, x = np.indices(scene.shape[:2]) - centre[:, None, None]
    distance = np.hypot((0.8 * x + 0.6 * y), (0.8 * y - 0.6 * x) / tilt) / radius
    cover = (0.5 + (1 - distance) * radius).clip(0, 1)
    shadow = ndimage.gaussian_filter(np.roll(cover, round(0.08 * radius), (0, 1)), 0.05 * radius)
    relief = ndimage.gaussian_filter(rng.normal(size=y.shape), radius / 15)
    metal = np.where((distance < 0.7)[..., None] & is_bimetal, (0.75, 0.6, 0.25), (0.68, 0.68, 0.7))
    light = (
        1
        + 0.08 * np.sign(relief) * (distance < 0.85)
        - 0.25 * (abs(distance - 0.9) < 0.03)
        - 0.1 * x / radius
    )
    scene = scene * (1 - 0.5 * shadow[..., None])
    scene += cover[..., None] * (metal * light[..., None] - scene)
    scene = ndimage.gaussian_filter(scene, (0.6, 0.6, 0)) + rng.normal(0, 0.012, scene.shape)
    angle = rng.uniform(0, 7)
    point = centre[::-1] + rng.uniform(0, 0.8) * radius * np.array([np.cos(angle), np.sin(angle)])
    return Picture((255 * scene.clip(0, 1)).astype(np.uint8)), distance < 1, point.tolist()


@pytest.mark.parametrize(
    ("kind", "width", "options"),
    [
        ("pebbles", 100, {}),
        ("pebbles", 90, {"is_bimetal": True}),
        ("pills", 70, {"tilt": 0.93}),
        ("buttons", 120, {}),
        ("blossoms", 64, {}),
        ("kiwi", 330, {"zoom": 2, "is_bimetal": True}),
    ],
)
def test_a_coin_gives_the_scale_to_one_percent(kind, width, options):
    picture, _, point = with_coin(kind, width, **options)
    assert find_reference(picture, point).diameter == pytest.approx(width, rel=0.01)


@pytest.mark.parametrize("found_as", ["nothing", "one texel", "two pieces", "a part kept out"])
def test_the_coin_is_never_counted(found_as):
    picture, coin, point = with_coin("pebbles", 80)
    labels = pile("pebbles").labels * ~coin
    grains = np.count_nonzero(np.unique(labels))
    pieces = {"one texel": 1, "two pieces": 2}.get(found_as, 0)
    if pieces:
        labels[coin] = 1000 + np.arange(coin.sum()) * pieces // coin.sum()
    if found_as == "a part kept out":
        picture = Picture(picture.pixels, ~coin)
    found = Texels.from_labels(picture, labels).summary(reference=point, reference_size=24.26, unit="mm")
    assert (found["pixel_size"], found["unit"]) == (pytest.approx(24.26 / 80, rel=0.01), "mm")
    assert (found["count"], found["removed_by_reference"]) == (grains, pieces)
    assert found["area_fraction"] == pytest.approx((labels > 0)[~coin].mean(), abs=0.002)


def test_a_point_on_nothing_round_is_refused():
    view = pile("pills")
    on_a_pill = np.argwhere(view.labels == view.labels.max()).mean(axis=0)[::-1]
    for picture in (view.picture, Picture(np.zeros((240, 320, 1)))):
        with pytest.raises(TexeltorchError, match="reference=.*no round object"):
            find_reference(picture, on_a_pill)
    with pytest.raises(TexeltorchError, match=r"reference=\[100,250\] lies outside"):
        find_reference(view.picture, [100, 250])
