"""How often the intervals hold the truth, on log-normal sizes whose weighted percentiles are known."""

import numpy as np
import pytest
from scipy import stats

from texeltorch.measurement.intervals import Estimate
from texeltorch.measurement.sizes import D_VALUES, Distribution

SPREAD = 0.3  # of the log size within a picture


def sample(rng, pictures, texels, power, disagreement=0.0, median=1.0):
    centres = rng.normal(np.log(median), disagreement, pictures)
    sizes = [rng.lognormal(centre, SPREAD, texels) for centre in centres]
    return Distribution.pooled([Distribution(own, own**power) for own in sizes])


def truth(power, disagreement=0.0):
    """By Hatch and Choate's equation."""
    variance = SPREAD**2 + disagreement**2
    return np.exp(power * variance + np.sqrt(variance) * stats.norm.ppf(np.divide(D_VALUES, 100)))


def share_held(estimates, true):
    return np.mean([(one.low <= true) & (true <= one.high) for one in estimates], axis=0)


@pytest.mark.parametrize("power", [0, 2, 3], ids=["number", "area", "volume"])
def test_each_d_value_of_one_picture_is_held_93_to_97_times_in_100(power):
    rng = np.random.default_rng(0)
    held = share_held([sample(rng, 1, 150, power).estimate(D_VALUES) for _ in range(2000)], truth(power))
    assert held == pytest.approx([0.95] * 5, abs=0.02)


@pytest.mark.parametrize("disagreement", [0, 0.1])
def test_pictures_that_disagree_widen_the_interval_enough_and_so_do_differences(disagreement):
    rng = np.random.default_rng(0)
    first, second = (
        [sample(rng, 5, 100, 0, disagreement, median).estimate([50]) for _ in range(1000)]
        for median in (1, 1.2)
    )
    assert share_held(first, 1) == pytest.approx(0.95, abs=0.02)
    assert share_held(map(Estimate.minus, second, first), 0.2) == pytest.approx(0.95, abs=0.02)


def test_three_unlike_pictures_give_limits_that_rise_with_the_percent_and_stay_near_the_sizes():
    rng = np.random.default_rng(0)
    sizes = [rng.lognormal(centre, 0.5, count) for centre, count in ((0.6, 15), (0.2, 25), (0, 70))]
    found = Distribution.pooled([Distribution(own, np.ones(len(own))) for own in sizes]).estimate(D_VALUES)
    assert (np.diff([found.low, found.high]) > 0).all() and (found.high < 3 * found.value).all()


def test_equal_weights_give_the_order_statistics_of_scipys_exact_test():
    sizes = np.arange(1.0, 201)  # each is its own rank
    found = Distribution(sizes, np.ones(200)).estimate(D_VALUES)
    for percent, low, high in zip(D_VALUES, found.low, found.high, strict=True):
        exact = stats.quantile_test(sizes, p=percent / 100).confidence_interval()  # whole ranks, so wider
        assert exact.low <= low <= exact.low + 1.5 and exact.high - 1.5 <= high <= exact.high + 0.5


def test_a_difference_has_welchs_interval():
    rng = np.random.default_rng(0)
    groups = rng.normal(5, 1, 4), rng.normal(3, 3, 9)
    first, second = (
        Estimate(one.mean(), *stats.ttest_1samp(one, 0).confidence_interval(), len(one) - 1) for one in groups
    )
    found = first.minus(second)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_ind(*groups, equal_var=False).confidence_interval()
    )


@pytest.mark.filterwarnings("error")
def test_few_equal_or_repeated_texels_claim_no_false_certainty():
    assert np.isnan(Distribution(np.arange(1.0, 5), np.ones(4)).estimate([50]).low).all()
    same = Distribution(np.full(9, 3.0), np.ones(9)).estimate([50])
    assert (same.low[0], same.high[0], same.minus(same).high[0]) == pytest.approx((3, 3, 0))
    assert np.isfinite(Distribution(np.arange(6.0), np.ones(6)).estimate([10]).low).all()
    one = sample(np.random.default_rng(0), 1, 100, 0)
    alone, twice = one.estimate([50]), Distribution.pooled([one, one]).estimate([50])
    assert twice.high - twice.low > (alone.high - alone.low) / 3
