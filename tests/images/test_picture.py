"""The stretch, windows, resampling and boxes."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data, draw

from texeltorch.errors import TexeltorchError
from texeltorch.images import picture as module
from texeltorch.images.picture import Picture


def test_the_stretch_keeps_sparse_texels_and_ignores_hot_pixels():
    pixels = np.random.default_rng(0).integers(100, 110, (240, 320, 1), np.uint16)
    pixels[50:59, 50:59, 0] = np.linspace(400, 440, 81).reshape(9, 9)  # 0.1% of the picture
    pixels[200, 10:15] = 65_535
    low, high = Picture(pixels).intensity_range
    assert low == 100 and 430 <= high <= 440


def dim(scene):
    """A 16-bit picture that stays below 500."""
    rng = np.random.default_rng(0)
    return (100 + scene / scene.max() * 350 + rng.normal(0, 4, scene.shape)).astype(np.uint16)


def spots(count, radius=6, shape=(300, 400)):
    scene = np.zeros(shape)
    for centre in np.random.default_rng(1).uniform(20, np.subtract(shape, 60), (count, 2)):
        scene[draw.disk(centre, radius)] = 1
    return ndimage.gaussian_filter(scene, 1)


@pytest.mark.parametrize("scene", [spots(40), data.gravel()[:300, :400] * 1.0], ids=["nuclei", "gravel"])
@pytest.mark.parametrize("blemish", ["speck", "blurred speck", "bar", "bar and speck"])
@pytest.mark.parametrize("is_negative", [False, True])
def test_a_speck_or_a_scale_bar_does_not_set_the_levels(scene, blemish, is_negative):
    clean, mark = dim(scene), np.zeros(scene.shape)
    if "speck" in blemish:
        mark[270:276, 30:36] = 30_000
    if "bar" in blemish:
        mark[280:290, 280:380] = mark[262:274, 300:360:3] = 4095
    marked = np.maximum(clean, ndimage.gaussian_filter(mark, 2 * ("blurred" in blemish)).astype(np.uint16))
    found, expected = (
        Picture((~a if is_negative else a)[..., None]).intensity_range for a in (marked, clean)
    )
    assert found == pytest.approx(expected, abs=15)


@pytest.mark.parametrize("ground", ["noise", "blurred noise", "uneven light"])
@pytest.mark.parametrize(("count", "radius"), [(1, 6), (3, 4), (8, 2.5)])
def test_sparse_texels_are_not_clipped_flat(ground, count, radius):
    noise = np.random.default_rng(0).normal(0, 8, (300, 400))
    grounds = {"blurred noise": ndimage.gaussian_filter(noise, 1), "uneven light": noise + np.arange(400) / 2}
    pixels = (200 + grounds.get(ground, noise) + 5000 * spots(count, radius)).astype(np.uint16)
    assert Picture(pixels[..., None]).intensity_range[1] > 0.75 * pixels.max()


def test_many_bright_texels_on_a_dim_texture_set_the_levels():
    pixels = dim(data.gravel()[:300, :400] * 1.0) + (5000 * spots(10, 3)).astype(np.uint16)
    assert Picture(pixels[..., None]).intensity_range[1] > 4000


@pytest.mark.parametrize("name", ["coins", "gravel", "cell", "astronaut", "hubble_deep_field"])
def test_an_ordinary_picture_loses_one_pixel_in_5000_at_each_end(name):
    pixels = np.atleast_3d(getattr(data, name)())
    rank = pixels[..., 0].size // 5000
    expected = np.sort(pixels.min(axis=2), None)[rank], np.sort(pixels.max(axis=2), None)[-1 - rank]
    assert Picture(pixels).intensity_range == expected


def test_a_window_has_the_whole_pictures_levels():
    picture = Picture(np.arange(1200.0).reshape(30, 40, 1))
    assert np.array_equal(picture.rgb(np.s_[5:9, 20:]), picture.rgb()[5:9, 20:])


def test_resampling_by_strips_equals_resampling_at_once(monkeypatch):
    monkeypatch.setattr(module, "STRIP_PIXELS", 700)
    pixels = np.random.default_rng(0).random((90, 100), np.float32)
    expected = Image.fromarray(pixels).resize((23, 17), Image.Resampling.BILINEAR)
    found = Picture(pixels[..., None]).rgb(size=(17, 23), stretch=False)
    np.testing.assert_allclose(found[..., 1], expected, atol=1e-6)


def test_a_small_view_makes_no_full_size_float_copy():
    picture = Picture(np.zeros((4000, 4000, 1), np.uint8))
    tracemalloc.start()
    picture.rgb(size=(100, 100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < picture.pixels.size


def test_boxes_are_x_then_y_and_keep_a_ruler_out_of_the_levels():
    pixels = np.tile(np.arange(30, dtype=np.uint8)[:, None], (20, 1, 1))
    pixels[2:4, 10:20] = 255
    picture = Picture(pixels).masked(roi=[5, 0, 99, 10], exclude=[[10, 2, 20, 4]])
    assert picture.valid.sum() == 25 * 10 - 20 and picture.valid[9, 29] and not picture.valid[3, 19]
    assert picture.intensity_range == (5, 29)


@pytest.mark.parametrize(
    "boxes", [{"roi": [5, 5, 2, 9]}, {"roi": [1, 2, 3]}, {"roi": [50, 50, 60, 60]}, {"exclude": [1, 2, 3, 4]}]
)
def test_a_wrong_box_names_its_option(boxes):
    with pytest.raises(TexeltorchError, match=next(iter(boxes))):
        Picture(np.zeros((20, 30, 1))).masked(**boxes)
