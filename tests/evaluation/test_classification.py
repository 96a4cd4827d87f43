"""The splits and the scores of the classification protocol."""

import numpy as np
import pytest

from texeltorch.classification.settings import ClassifySettings, ProtocolSettings
from texeltorch.evaluation.classification import Scores, confusion, halvings, trials


def test_halves_are_disjoint_by_class_and_differ_between_splits():
    labels = np.repeat([0, 1], [9, 20])
    splits = list(halvings([9, 20], ProtocolSettings(), seed=0))
    fewer = halvings([9, 20], ProtocolSettings(train_per_class=5), seed=0)
    assert len({frozenset(train) for train, _ in splits}) == 5
    for (train, test), (few, same_test) in zip(splits, fewer, strict=True):
        assert sorted([*train, *test]) == list(range(29))
        assert np.bincount(labels[train]).tolist() == [4, 10]
        assert np.bincount(labels[few]).tolist() == [4, 5] and set(few) < set(train)
        assert (test == same_test).all()


def test_scores_by_hand():
    truth = np.array([0, 0, 0, 1])
    first, second = confusion(truth, np.array([0, 1, 2, 1]), 2), confusion(truth, truth, 2)
    assert first.tolist() == [[1, 1, 1], [0, 1, 0]]
    metrics = Scores(["a", "b"], np.stack([first, second])).metrics()
    assert metrics["accuracy"] == 0.75 and metrics["accuracy_sd"] == pytest.approx(0.5 / 2**0.5)
    assert metrics["rejected"] == 1 / 8
    assert metrics["classes"] == {"a": 4 / 6, "b": 1} and metrics["balanced_accuracy"] == pytest.approx(5 / 6)


def test_classes_of_the_same_noise_score_by_chance():
    """The read-out fits its training pictures exactly, so a leak of the test half would score 100%."""
    noise = list(np.random.default_rng(0).random((48, 24, 24)))
    classes = {name: noise[index::4] for index, name in enumerate("abcd")}
    (trial,) = trials(classes, ClassifySettings(primitives=10), ProtocolSettings(splits=1))
    assert len(trial.truth) == 24 and (trial.prediction.labels == trial.truth).sum() <= 12
    assert trial.prediction.probabilities.max(1).mean() < 0.6  # and it knows that it is guessing
