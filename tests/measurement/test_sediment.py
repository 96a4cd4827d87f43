"""Grid counts, phi statistics and sieves, on beds whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from texeltorch.images.render import render
from texeltorch.measurement.sizes import Distribution
from texeltorch.texels.result import Texels

QUANTILES = (np.arange(20_000) + 0.5) / 20_000


def bed(phis):
    return Distribution(2.0**-phis, np.ones(len(phis)))


def test_grid_weighting_gives_what_a_wolman_count_of_the_pile_gives():
    view = render("pebbles", 0)
    texels = Texels.from_labels(view.picture, view.labels)
    texels = replace(texels, full_area=view.full_area[texels.numbers - 1])
    under_nodes = texels.labels[::3, ::3]
    picked = texels.table.full_equivalent_diameter.to_numpy()[under_nodes[under_nodes > 0] - 1]
    sieves = [8, 16, 24, 32, 48]
    found = texels.summary(weighting="grid", outline="completed", include_border=True, sieves=sieves)
    counted = [100 * np.mean(picked <= sieve) for sieve in sieves]
    assert [found[f"passing_{sieve}"] for sieve in sieves] == pytest.approx(counted, abs=0.6)


def test_a_normal_bed_has_its_own_mean_and_deviation_in_any_length():
    sand = bed(stats.norm.ppf(QUANTILES, 2, 0.7))  # a quarter of a millimetre
    for unit, factor in (("mm", 1), ("um", 1000), ("in", 1 / 25.4)):
        found = Distribution(sand.sizes * factor, sand.weights).statistics(unit, None)
        assert (found["phi_mean"], found["phi_sorting"], found["phi_skewness"]) == pytest.approx(
            (2, 0.7, 0), abs=0.005
        )
    assert "phi_mean" not in sand.statistics("px", None)


def test_a_tail_of_fines_skews_above_zero():
    # An exponential's percentiles 5, 16, 50, 84 and 95 are 0.0513, 0.1744, 0.6931, 1.8326 and 2.9957.
    found = bed(stats.expon.ppf(QUANTILES)).statistics("mm", None)
    assert (found["phi_mean"], found["phi_sorting"], found["phi_skewness"]) == pytest.approx(
        (2.7001 / 3, 1.6582 / 4 + 2.9444 / 6.6, 0.6208 / 3.3164 + 1.6608 / 5.8888), abs=0.001
    )


def test_sieves_pass_the_share_of_the_volume_that_a_lognormal_gives():
    sizes = stats.lognorm.ppf(QUANTILES, 0.3, scale=4)
    found = Distribution(sizes, sizes**3).statistics("mm", [0.5, 4, 5.6, 64])
    expected = 100 * stats.lognorm.cdf([0.5, 4, 5.6, 64], 0.3, scale=4 * np.exp(3 * 0.3**2))
    assert [found[f"passing_{sieve}"] for sieve in (0.5, 4, 5.6, 64)] == pytest.approx(expected, abs=0.1)


def test_each_texel_has_its_phi():
    labels = np.pad(np.ones((10, 10), int), 2)
    table = Texels.from_labels(labels, labels).measure(pixel_size=0.08 * np.sqrt(np.pi) / 2, unit="cm")
    assert table.phi[0] == pytest.approx(-3)  # 8 mm
