"""A result says whether it can be trusted."""

import contextlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data

import texeltorch
from texeltorch.evaluation.scores import compare, score
from texeltorch.images.render import render

VIEW = render("kiwi", 1, diameter=40)


def page():
    sheet = Image.new("RGB", (320, 240), "white")
    lines = "\n".join(f"Sample {n}: dried, sieved and weighed" for n in range(10))
    ImageDraw.Draw(sheet).multiline_text((8, 8), lines, "black", ImageFont.load_default(17))
    return sheet


def clouds():
    noise = np.random.default_rng(0).normal(size=(5, 240, 320))
    return sum(ndimage.gaussian_filter(plane, 2**n) * 4**n for n, plane in enumerate(noise))


def test_a_right_result_is_good_and_its_probabilities_are_borne_out(kiwi):
    texels = kiwi.extract(VIEW.picture)
    assert texels.verdict == "good"
    assert texels.expected_f == pytest.approx(score(VIEW.labels, texels.labels)["f"], abs=0.08)
    assert texels.probability.mean() == pytest.approx(
        (compare(VIEW.labels, texels.labels).iou > 0).mean(), abs=0.08
    )


@pytest.mark.parametrize("model", ["kiwi", "plain_kiwi"])
@pytest.mark.parametrize(
    "picture",
    [page(), 255 - VIEW.picture.pixels, render("pebbles", 1).picture],
    ids=["text", "inverted", "pebbles"],
)
def test_a_picture_that_the_model_does_not_fit_has_failed(model, picture, request):
    texels = request.getfixturevalue(model).extract(picture)
    assert texels.verdict == "failed" and (texels.probability < 0.5).all()
    assert "unlike" in texels.reason or (len(texels) == 0 and "left out" in texels.reason)


def test_an_empty_field_is_good(kiwi):
    ground = np.median(VIEW.picture.pixels[VIEW.labels == 0], 0) + np.random.default_rng(0).normal(
        0, 2, (240, 320, 3)
    )
    texels = kiwi.extract(ground.clip(0, 255).astype(np.uint8))
    assert (len(texels), texels.verdict, texels.reason) == (0, "good", "the field is empty")


def test_another_exposure_and_magnification_are_still_good(kiwi):
    assert (
        kiwi.extract((0.75 * render("kiwi", 2, diameter=55).picture.pixels).astype(np.uint8)).verdict
        == "good"
    )


def test_a_spoilt_picture_is_expected_to_be_worse(kiwi):
    spoilt = ndimage.gaussian_filter(VIEW.picture.pixels, (6, 6, 0))
    assert kiwi.extract(spoilt).expected_f < kiwi.extract(VIEW.picture).expected_f - 0.1


def test_a_scene_in_which_only_grass_repeats_is_refused_or_fails():
    with contextlib.suppress(texeltorch.NothingRepeatsError):
        assert texeltorch.learn(data.camera()).extract(data.camera()).verdict == "failed"


@pytest.mark.parametrize("picture", [clouds(), data.astronaut()], ids=["clouds", "portrait"])
def test_clouds_and_portraits_teach_nothing(picture):
    with pytest.raises(texeltorch.NothingRepeatsError):
        texeltorch.learn(picture)
