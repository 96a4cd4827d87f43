"""D-values under each definition."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from skimage import draw

from texeltorch.errors import TexeltorchError
from texeltorch.images.picture import Picture
from texeltorch.measurement.options import MeasureSettings
from texeltorch.measurement.sizes import Distribution, distribution
from texeltorch.texels.result import Texels


def squares():
    """Five squares 4 px wide, one 10, one 20, and one 30 on the border."""
    labels = np.zeros((40, 260), int)
    for i, side in enumerate([4, 4, 4, 4, 4, 10, 20]):
        labels[5 : 5 + side, 5 + 30 * i : 5 + 30 * i + side] = i + 1
    labels[:30, 220:250] = 8
    return Texels.from_labels(labels, labels)


def test_equal_weights_give_numpys_percentiles():
    sizes = np.random.default_rng(0).lognormal(size=37)
    found = Distribution(sizes, np.ones(37)).size_at(np.arange(101))
    np.testing.assert_allclose(found, np.percentile(sizes, np.arange(101), method="hazen"))


def test_weighting_shifts_a_lognormal_median_as_hatch_and_choate_give():
    sizes = np.random.default_rng(0).lognormal(2, 0.3, 200_000)
    for power in (0, 2, 3):
        median = Distribution(sizes, sizes**power).size_at(50)
        assert median == pytest.approx(np.exp(2 + power * 0.3**2), rel=0.005)


def test_the_definition_is_applied_and_named():
    texels, disc = squares(), 2 / np.sqrt(np.pi)
    plain = texels.summary()
    assert (plain["count"], plain["count_sized"], plain["D50"]) == (8, 7, pytest.approx(4 * disc))
    assert texels.summary(size="minor_axis")["D50"] == pytest.approx(4 * np.sqrt(15 / 12))
    # Of 580 px, the middles of the two large squares' weights lie at 130 and 380; of 9,320, at 820 and 5,320.
    assert texels.summary(weighting="area", edge_correction=False)["D50"] == pytest.approx(
        (10 + 10 * 160 / 250) * disc
    )
    assert texels.summary(weighting="volume", edge_correction=False)["D50"] == pytest.approx(
        (10 + 10 * 3840 / 4500) * disc
    )
    other = texels.summary(include_border=True, weighting="volume", pixel_size=0.5, unit="mm")
    assert other["D90"] == pytest.approx(15 * disc)
    assert (other["unit"], other["weighting"], other["measure"]) == ("mm", "volume", "equivalent_diameter")


def test_a_texels_weight_is_one_over_the_share_of_its_places_that_touch_no_border():
    weights = []
    for top, left in np.ndindex(7, 8):  # every place of a 3x5 box in a 9x12 frame
        labels = np.zeros((9, 12), int)
        labels[top : top + 3, left : left + 5] = 2
        weights.append(Texels.from_labels(labels, labels).table.edge_weight[0])
    assert np.count_nonzero(weights) == 5 * 6 and sum(weights) == pytest.approx(9 * 12)


@pytest.fixture(scope="module")
def bed():
    """Log-normal discs of median width 20 that do not touch, as labels, and their true widths."""
    rng, labels, widths = np.random.default_rng(0), np.zeros((2600, 2600), np.int32), []
    for width in np.sort(rng.lognormal(np.log(20), 0.45, 4500))[::-1]:
        while True:
            disc = draw.disk(rng.uniform(0, 2600, 2), width / 2)
            disc = disc[0] % 2600, disc[1] % 2600
            if not labels[disc].any():
                break
        widths.append(width)
        labels[disc] = len(widths) + 1
    return labels, widths


@pytest.mark.parametrize("field", ["frame", "roi", "round"])
def test_fields_six_texels_wide_give_the_true_sizes(bed, field):
    labels, widths = bed
    valid = {
        "roi": np.pad(np.ones((120, 120), bool), 5),
        "round": np.hypot(*np.ogrid[-64.5:65, -64.5:65]) < 64,
    }.get(field)
    side = 120 if valid is None else 130
    picture = Picture(np.zeros((side, side, 1)), valid)
    corners = np.mgrid[0 : 2600 - side : 120, 0 : 2600 - side : 120].reshape(2, -1).T
    table = pd.concat(
        Texels.from_labels(picture, labels[y : y + side, x : x + side]).table for y, x in corners
    )
    truth = np.percentile(widths, (50, 84))
    assert distribution(table, MeasureSettings()).size_at((50, 84)) == pytest.approx(truth, rel=0.03)
    assert (
        distribution(table, MeasureSettings(edge_correction=False)).size_at((50, 84)) < 0.95 * truth
    ).all()


def test_completed_outlines_size_the_hidden_parts_too():
    with pytest.raises(TexeltorchError, match="outline=visible"):
        squares().summary(outline="completed")
    box = np.array([[0, 0], [0, 30], [6, 30], [6, 0]])
    pairs = np.array([[2, 7], [2, 3]])
    texels = replace(
        squares(), full_area=np.full(8, 25 * np.pi), outlines=np.stack([box] * 8), covered_by=pairs
    )
    assert texels.summary(outline="completed")["D50"] == pytest.approx(10)
    assert texels.summary(outline="completed", size="minor_axis")["D50"] == pytest.approx(24 / np.sqrt(12))
    table = texels.measure(pixel_size=2, unit="um")
    assert table.full_area[0] == pytest.approx(100 * np.pi)
    assert table.covered_by.tolist()[:3] == ["", "3 7", ""]
