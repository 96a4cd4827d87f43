"""One model on the pictures that users bring."""

import io

import numpy as np
import pytest
from PIL import Image
from skimage.color import rgb2gray

import texeltorch
from texeltorch.detection import extraction, reading
from texeltorch.evaluation.scores import score
from texeltorch.images.render import render
from texeltorch.models import finishing
from texeltorch.segmentation.segmenters import WIDTHS

VIEW = render("kiwi", 1, diameter=40)
PIXELS = VIEW.picture.pixels
RNG = np.random.default_rng(0)


def f(model, image, truth=VIEW.labels, **options):
    return score(truth, model.extract(image, **options).labels)["f"]


@pytest.mark.parametrize(
    "form", [PIXELS.astype(np.uint16) * 16, PIXELS / 255 - 3], ids=["12-bit", "negative"]
)
def test_every_depth_gives_the_same_texels(kiwi, form):
    assert f(kiwi, form, kiwi.extract(PIXELS).labels) == 1


@pytest.mark.parametrize(
    "image",
    [rgb2gray(PIXELS), PIXELS // 8, PIXELS * np.linspace(0.3, 1, 320)[:, None]],
    ids=["grey", "dim", "uneven"],
)
def test_other_light(kiwi, image):
    assert f(kiwi, image) > 0.9


@pytest.mark.parametrize("scale", [0.5, 2])
def test_other_magnifications_are_estimated_or_given(kiwi, scale):
    view = render("kiwi", 2, shape=(int(240 * scale), int(320 * scale)), diameter=40 * scale)
    assert f(kiwi, view.picture, view.labels) > 0.9
    assert f(kiwi, view.picture, view.labels, scale=scale) > 0.9


@pytest.mark.parametrize("learned", [0.73, 0.8, 0.9, 1.0])
def test_the_finest_zoom_is_in_reach_wherever_the_zooms_start(kiwi, monkeypatch, learned):
    zoom_for = reading.zoom_for
    factor = learned / zoom_for(kiwi.density.diameter)
    monkeypatch.setattr(extraction, "zoom_for", lambda quantile: factor * zoom_for(quantile))
    texels = kiwi.extract(render("kiwi", 2, shape=(120, 160), diameter=12).picture)
    assert WIDTHS[0] / texels.smallest_findable > 1.28


def as_jpeg(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "jpeg", quality=75)
    return Image.open(file)


@pytest.mark.parametrize(
    "image",
    [
        np.zeros((100, 130), np.uint8),
        np.zeros((1, 1)),
        RNG.random((240, 320, 3)),
        RNG.normal(100, 1, (240, 320)).astype(np.uint8),
        RNG.normal(np.linspace(60, 200, 320), 4, (240, 320)),
        as_jpeg(RNG.normal(120, 10, (240, 320, 3))),
    ],
    ids=["blank", "one pixel", "strong noise", "faint noise", "ramp", "jpeg noise"],
)
def test_no_texels_in_blank_or_noise(kiwi, plain_kiwi, image):
    for model in (kiwi, plain_kiwi):
        texels = model.extract(image)
        assert not texels.labels.any() and texels.table.empty


def test_boxes_keep_texels_out(kiwi):
    labels = kiwi.extract(PIXELS, roi=[0, 0, 250, 240], exclude=[[0, 0, 80, 100]]).labels
    truth = VIEW.labels.copy()
    truth[:, 250:] = truth[:100, :80] = 0
    assert not labels[:, 250:].any() and not labels[:100, :80].any()
    assert score(truth, labels)["f"] > 0.9


def test_cut_outs_on_a_transparent_ground_can_be_learned():
    image = Image.fromarray(np.dstack([PIXELS, np.uint8(255) * (VIEW.labels > 0)]))
    labels = texeltorch.learn(image).extract(image).labels
    assert score(VIEW.labels, labels)["f"] > 0.9 and not labels[VIEW.labels == 0].any()


def test_tiles_lose_and_double_nothing(kiwi, monkeypatch):
    view = render("kiwi", 3, shape=(330, 700), diameter=40)
    whole = kiwi.extract(view.picture)
    for module in (reading, finishing):
        monkeypatch.setattr(module, "TILE", 150)
    tiled = kiwi.extract(view.picture)
    assert score(whole.labels, tiled.labels)["f"] > 0.97 and score(view.labels, tiled.labels)["f"] > 0.96
    assert np.median(tiled.full_area) == pytest.approx(np.median(whole.full_area), rel=0.03)
    assert len(tiled.covered_by) == pytest.approx(len(whole.covered_by), rel=0.15)
    top = tiled.visible_fraction == 1
    assert (
        np.abs(tiled.outlines.mean(1) - tiled.table[["centroid-0", "centroid-1"]].to_numpy())[top].max() < 3
    )


@pytest.mark.parametrize("scale", [1, 1.6])
def test_blocks_lose_and_double_nothing_and_share_one_magnification(kiwi, monkeypatch, scale):
    view = render("kiwi", 3, shape=(330, 700), diameter=40 * scale)
    bare = render("kiwi", 4, shape=(330, 700), diameter=11, cover=0.002).picture.pixels  # but for some dust
    pixels, truth = np.hstack([bare, view.picture.pixels]), np.hstack([0 * view.labels, view.labels])
    monkeypatch.setattr(extraction, "BLOCK", 200)
    labels = kiwi.extract(pixels).labels
    assert score(truth, labels)["f"] > 0.95 and not labels[:, :690].any()


def test_sparse_texels_beside_a_coin_and_a_scale_bar():
    def scene(seed):
        view = render("pills", seed, shape=(420, 560), diameter=20, cover=0.009)
        pixels, (row, column) = view.picture.pixels.copy(), np.ogrid[:420, :560]
        coin = (row - 70) ** 2 + (column - 480) ** 2 < 45**2
        pixels[coin], pixels[395:403, 30:150] = (200, 160, 70), 255
        foreign = coin | (pixels == 255).all(2)
        return pixels, view.labels * ~foreign, foreign

    model = texeltorch.learn(scene(0)[0])
    pixels, truth, foreign = scene(1)
    labels = model.extract(pixels).labels
    assert score(truth, labels)["f"] > 0.9 and (labels[foreign] > 0).mean() < 0.02


def test_a_large_photo_is_learned_at_a_working_scale():
    view = render("buttons", 0, shape=(300, 400), diameter=30)
    pixels = Image.fromarray(view.picture.pixels).resize((2400, 1800), Image.Resampling.BICUBIC)
    model = texeltorch.learn(pixels)
    assert model.diameter == pytest.approx(180, rel=0.2)
    assert f(model, pixels, view.labels.repeat(6, 0).repeat(6, 1)) > 0.9


def test_extract_many_gives_each_picture_its_own_result(kiwi):
    pictures = [PIXELS[:150], 0 * PIXELS[:50], rgb2gray(PIXELS)[:, :150]]
    for picture, texels in zip(pictures, kiwi.extract_many(iter(pictures)), strict=True):
        assert np.array_equal(texels.labels, kiwi.extract(picture).labels)
