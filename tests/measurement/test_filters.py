"""Filters in Python."""

from dataclasses import replace

import numpy as np
import pytest

from texeltorch.errors import TexeltorchError
from texeltorch.texels.result import Texels


def squares():
    """Squares of sides 2, 4, 6, 8 and 10."""
    labels = np.zeros((14, 64), int)
    for i in range(5):
        labels[2 : 4 + 2 * i, 2 + 12 * i : 4 + 14 * i] = i + 1
    return Texels.from_labels(labels, labels)


def scored():
    pairs, scores = np.array([[2, 3], [2, 4], [5, 2]]), np.array([0.5, 3, 1, 4, 5])
    return replace(squares(), scores=scores, covered_by=pairs, least_score=0.0, smallest_findable=3.0)


def test_filters_work_in_the_runs_unit_and_each_removal_is_counted_once():
    settings = {"pixel_size": 0.5, "unit": "mm", "min_size": 2, "max_size": 5, "threshold": 2}
    table, summary = scored().measure(**settings), scored().summary(**settings)
    assert (table.label.tolist(), table.covered_by.tolist()) == ([2, 4], ["4", ""])
    assert np.bincount(scored().filtered(**settings).labels.ravel())[1:].tolist() == [16, 64]
    assert (summary["count"], summary["area_fraction"]) == (2, pytest.approx(80 / (14 * 64)))
    assert [summary[name] for name in ("threshold", "min_size", "max_size", "smallest_findable")] == [
        2,
        2,
        5,
        1.5,
    ]
    assert [summary[f"removed_by_{name}"] for name in ("threshold", "min_size", "max_size")] == [2, 0, 1]


def test_a_size_filter_follows_the_definition_of_size_and_may_leave_nothing():
    # The square of side 10 has an equivalent diameter of 11.28 and a minor axis of 11.49.
    assert [
        squares().summary(min_size=11.4, size=size)["count"] for size in ("equivalent_diameter", "minor_axis")
    ] == [0, 1]


def test_a_threshold_that_cannot_be_applied_is_refused():
    with pytest.raises(TexeltorchError, match="extract them again with threshold=-1"):
        scored().measure(threshold=-1)
    with pytest.raises(TexeltorchError, match="threshold.*no scores"):
        squares().summary(threshold=1)
