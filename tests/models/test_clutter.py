"""Pictures of the kinds that go wrong: rims, grids, cards, shadows, dim things, long things and two sizes.

They are drawn here, by other means than the scenes that the prior was trained on.
"""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data

import texeltorch
from texeltorch.evaluation.scores import score
from texeltorch.images.render import render

SHAPE = (256, 320)
ROW, COLUMN = np.indices(SHAPE)


def scatter(seed, *groups, within=None):
    """Labels of things that do not touch, from groups of (count, radius, straight length)."""
    random, labels = np.random.default_rng(seed), np.zeros(SHAPE, np.int32)
    free = (
        (np.minimum(ROW, 255 - ROW) > 2) & (np.minimum(COLUMN, 319 - COLUMN) > 2)
        if within is None
        else within
    )
    for count, radius, length in groups:
        goal = labels.max() + count
        while labels.max() < goal:
            place = (COLUMN - random.uniform(0, 320) + 1j * (ROW - random.uniform(0, 256))) * np.exp(
                7j * random.random()
            )
            distance = np.hypot((abs(place.real) - length / 2).clip(0), place.imag) - radius * random.uniform(
                0.9, 1.1
            )
            if free[distance < 0].all():
                labels[distance < 0], free = labels.max() + 1, free & (distance > 2)
    return labels


def taken(plane, noise=0.015):
    return ndimage.gaussian_filter(plane, 0.8) + np.random.default_rng(0).normal(0, noise, plane.shape)


def found(image):
    return texeltorch.learn(image).extract(image).labels


def card(shape, lines):
    sheet = Image.new("RGB", shape[::-1], (235, 232, 222))
    ImageDraw.Draw(sheet).multiline_text((6, 4), lines, (20, 20, 30), ImageFont.load_default(shape[0] // 6))
    return np.array(sheet)


def test_colonies_and_not_the_rim_of_their_dish():
    radius = np.hypot(ROW - 128, COLUMN - 160)
    labels = scatter(0, (30, 5, 0), within=radius < 105)
    plane = np.where(radius < 122, 0.5, 0.15) + 0.2 * (labels > 0) + 0.3 * (abs(abs(radius - 118) - 3) < 1)
    assert score(labels, found(taken(plane)))["f"] > 0.97


def test_cells_and_not_the_grid_of_their_chamber():
    labels = scatter(1, (20, 5, 0))
    grid = (
        (ROW % 64 == 9)
        | (COLUMN % 64 == 9)
        | ((ROW > 170) & (ROW % 16 == 9))
        | ((COLUMN > 220) & (COLUMN % 16 == 9))
    )
    walls = ndimage.binary_dilation(labels > 0)  # living cells in bright field: bright, with a dark edge
    assert (
        score(labels, found(taken(np.select([labels > 0, walls], [0.85, 0.4], 0.55 + 0.35 * grid))))["f"]
        > 0.94
    )


def test_nothing_on_a_scale_card():
    view, sheet = render("pebbles", 0, shape=SHAPE), card((70, 130), "SCALE  cm")
    sheet[30:60, 5:125][(ROW[:30, :120] // 15 + COLUMN[:30, :120] // 15) % 2 == 0] = 15
    pixels, truth = view.picture.pixels.copy(), view.labels.copy()
    pixels[160:230, 20:150], truth[160:230, 20:150] = sheet, 0
    labels = found(pixels)
    assert score(truth, labels)["f"] > 0.8 and (labels[163:227, 23:147] > 0).mean() < 0.01


def test_two_sizes_from_8_px_to_a_third_of_the_frame():
    labels = scatter(2, (4, 40, 0), (50, 4.3, 0))
    result = found(taken(0.1 + 0.5 * (labels > 0)))
    assert score(labels * (labels <= 4), result)["recall"] == 1 and score(labels, result)["f"] > 0.97


def test_long_rods_among_short_ones_are_whole():
    labels = scatter(3, (6, 5, 100), (22, 5, 16))
    assert score(labels, found(taken(0.6 - 0.25 * (labels > 0))))["f"] > 0.97


def test_a_shadow_is_no_part_of_its_stone():
    labels = scatter(4, (22, 11, 5))
    shadow = ndimage.gaussian_filter(np.roll(labels > 0, (4, 5), (0, 1)).astype(float), 1.5)
    rgb = np.where(labels[..., None] > 0, (0.45, 0.38, 0.22), 0.9 * (1 - 0.5 * shadow[..., None]))
    result = found(np.dstack([taken(plane) for plane in rgb.transpose(2, 0, 1)]))
    assert score(labels, result)["f"] > 0.97 and (result > 0).sum() == pytest.approx(
        (labels > 0).sum(), rel=0.1
    )


@pytest.fixture(scope="module")
def nuclei():
    """Labels, a picture in which half of them are dim, and its model."""
    labels = scatter(5, (36, 8, 4))
    plane = taken(0.05 + np.where(labels % 2, 0.7, 0.12) * (labels > 0), 0.008)
    return labels, plane, texeltorch.learn(plane)


def test_dim_nuclei_among_bright_ones(nuclei):
    labels, plane, model = nuclei
    assert score(labels, model.extract(plane).labels)["f"] > 0.97


@pytest.mark.parametrize("blemish", [np.s_[0:6, 0:6], np.s_[251:255, 10:110]], ids=["speck", "scale bar"])
def test_something_far_brighter_hides_no_nucleus(nuclei, blemish):
    labels, plane, model = nuclei
    plane = plane.copy()
    plane[blemish] = 12
    assert score(labels, model.extract(plane).labels)["f"] > 0.95


@pytest.mark.parametrize("quality", [40, 75, 90])
def test_an_empty_field_with_jpeg_blocks_is_empty(nuclei, quality):
    file = io.BytesIO()
    Image.fromarray((255 * taken(0.06 + COLUMN / 20_000, 0.008)).astype(np.uint8)).save(
        file, "jpeg", quality=quality
    )
    texels = nuclei[2].extract(Image.open(file))
    assert (len(texels), texels.verdict) == (0, "good")


def test_a_label_card_in_a_folder_is_neither_learned_nor_counted():
    label = card((240, 320), "BATCH 2071-C\nOryza sativa\nPlot 0088, row 6\nDried 36 h")
    views = [render("pebbles", seed, shape=(160, 200), cover=0.3) for seed in (1, 2)]
    model = texeltorch.learn([label, *(view.picture for view in views)])
    on_the_card = model.extract(label)
    assert len(on_the_card) == 0 or on_the_card.verdict == "failed"  # which no pooled figure includes
    assert score(views[1].labels, model.extract(views[1].picture).labels)["f"] > 0.9


def test_the_24_coins_of_a_real_photograph():
    """They lie in four rows of six, and are 35 to 65 px wide."""
    table = texeltorch.learn(data.coins()).extract(data.coins()).table
    assert np.histogram(table["centroid-0"], [0, 90, 160, 230, 303])[0].tolist() == [6, 6, 6, 6]
    assert table["equivalent_diameter_area"].between(33, 68).all() and table["solidity"].min() > 0.9


def test_the_stones_of_a_real_photograph_of_gravel():
    """It has no labels. But the gaps between stones are dark, and a turned copy must give the same stones."""
    photo = data.gravel()[:256, :320]
    model = texeltorch.learn(photo)
    labels = model.extract(photo).labels
    assert (
        labels.max() > 100
        and (labels > 0).mean() > 0.5
        and photo[labels > 0].mean() > photo[labels == 0].mean() + 25
    )
    assert score(labels, np.rot90(model.extract(np.rot90(photo)).labels, -1))["f"] > 0.8
