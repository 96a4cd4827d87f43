import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from texeltorch import TexeltorchError
from texeltorch.evaluation.protocol import Results
from texeltorch.evaluation.scores import SCORES, compare, over_pictures, score


def strip(*runs):
    """A label image of one row, from (label, length) pairs."""
    return np.concatenate([np.full(length, label) for label, length in runs])[None]


def by_the_papers_words(truth, found):
    """Sets of pixels, XOR against intersection, one pair at a time."""
    true, detected = (
        [set(np.flatnonzero(x == label)) for label in np.unique(x[x > 0])] for x in (truth, found)
    )
    least = 0.2 * np.median([len(texel) for texel in true])
    errors, excused, taken = [], 0, set()
    for texel in true:
        right = [i for i, other in enumerate(detected) if len(texel ^ other) <= len(texel & other)]
        if right and right[0] not in taken:
            taken.add(right[0])
            other = detected[right[0]]
            if len(texel) >= least:
                errors.append(len(texel ^ other) / len(texel | other))
            else:
                excused += 1
    if not errors:
        return [0, 0, 0, math.nan]
    recall = len(errors) / sum(len(texel) >= least for texel in true)
    precision = len(errors) / (len(detected) - excused)
    return [recall, precision, 2 / (1 / recall + 1 / precision), np.mean(errors)]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 12)), max_size=9))
def test_scores_follow_the_papers_words(runs):
    runs = [(1, 1, 1), *runs]
    truth, found = strip(*((t * 300, n) for t, _, n in runs)), strip(*((f, n) for _, f, n in runs))
    scores = score(truth, found)
    np.testing.assert_allclose([scores[name] for name in SCORES], by_the_papers_words(truth, found))


def test_a_case_worked_by_hand():
    truth = strip((1, 16), (2, 16), (3, 16), (4, 2), (0, 14))
    found = strip((7, 12), (0, 4), (8, 16), (0, 16), (9, 2), (0, 6), (5, 4), (6, 4))
    expected = dict(
        recall=2 / 3, precision=2 / 4, f=4 / 7, error=1 / 8, count_error=1 / 4, diameter_error=0.5
    )
    assert score(truth, found) == pytest.approx(expected)


def test_exact_halves_count_once():
    scores = score(strip((1, 8)), strip((1, 4), (2, 4)))
    assert (scores["recall"], scores["precision"]) == (1, 0.5)


def test_with_nothing_to_find_only_nothing_is_right():
    assert score(strip((0, 4)), strip((0, 4)))["f"] == 1
    assert score(strip((0, 4)), strip((1, 4)))["f"] == 0
    assert score(strip((1, 4)), strip((0, 4)))["f"] == 0


def test_a_subset_scores_as_if_the_others_were_erased():
    truth, found = strip((1, 9), (2, 9), (0, 9)), strip((1, 8), (2, 10), (3, 9))
    kept = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 0]], bool)
    for subset, (_, row) in zip(kept, compare(truth, found).scores(kept).iterrows(), strict=True):
        np.testing.assert_allclose(row[SCORES], by_the_papers_words(truth, found * subset[found - 1]))


def test_labels_of_another_size_are_refused():
    with pytest.raises(TexeltorchError, match=r"\(1, 3\)"):
        score(strip((1, 3)), strip((1, 4)))


def test_a_picture_without_a_hit_lowers_f_and_has_no_error():
    truth = strip((1, 4))
    means = over_pictures(pd.DataFrame([score(truth, strip((1, 3), (0, 1))), score(truth, strip((0, 4)))]))
    assert (means["f"], means["error"]) == (0.5, 0.25)


def test_textures_weigh_the_same_however_many_pictures_they_have():
    textures = ["a", "a", "a", "b"]
    pictures = pd.DataFrame({"texture": textures, **dict.fromkeys(SCORES, [0.8, 0.8, 0.8, 0.4])})
    pictures = pictures.assign(count_error=[0.1, 0.2, 0.3, 0.9], diameter_error=0.0)
    at = {0.0: [0.8, 0.8, 0.8, 0.4], 2.0: [0.6, 0.6, 0.6, 0.8], 9.0: [1.0, 1.0, 1.0, 0.0]}
    curves = pd.concat(
        pd.DataFrame({"texture": textures, "threshold": t, "found": f, **dict.fromkeys(SCORES, f)})
        for t, f in at.items()
    )
    results = Results.join([Results(pictures, curves)])
    metrics = results.metrics()
    assert (metrics["f"], metrics["sd"]["f"]) == pytest.approx((0.6, 0.08**0.5))
    assert (metrics["best"]["threshold"], metrics["best"]["f"]) == pytest.approx((2.0, 0.7))
    assert metrics["count_error"] == pytest.approx(0.25)
    assert results.precision_recall().loc[9.0, ["recall", "precision"]].tolist() == [0.5, 1.0]
