"""The belief nets, their reduction and the read-out, against enumeration and refitting."""

import itertools

import numpy as np
import pytest
import torch
from scipy.stats import entropy, norm

from texeltorch.classification.medoids import medoids, symmetric_divergence
from texeltorch.classification.nets import BeliefNets, learn_nets
from texeltorch.classification.primitives import Dictionary
from texeltorch.classification.readout import RIDGE, ridge
from texeltorch.classification.regions import RegionForest
from texeltorch.trees.gaussians import Gaussians

MEANS = torch.tensor([[-3.0], [0.0], [3.0]])
DICTIONARY = Dictionary(torch.zeros(1), torch.eye(1), Gaussians(MEANS, torch.ones(3, 1)))


def regions(values, parent):
    return RegionForest(
        torch.as_tensor(values)[:, None], torch.as_tensor(parent), torch.zeros(len(parent)), True, 9
    )


def test_the_posterior_of_each_net_is_the_sum_over_all_labellings():
    tables = torch.rand(4, 4, 5, generator=torch.Generator().manual_seed(0)) + 0.05
    tables[:, 3] = 1e-9
    tables /= tables.sum(1, keepdim=True)
    nets = BeliefNets(tables, torch.ones(5, 4), torch.tensor([0, 1, 1, 0, 2]), [])
    pictures = [([-1.0, 2, 0.5, 1, -2], [-1, 0, 0, 2, -1]), ([1.5, -1], [-1, 0])]
    batch = [regions(*picture) for picture in pictures]
    found = nets.log_likelihood(DICTIONARY, batch).softmax(1)
    for (values, parent), posterior, best in zip(
        pictures, found, nets.log_odds(DICTIONARY, batch), strict=True
    ):
        joint = np.zeros(5)
        for labels in itertools.product(range(3), repeat=len(values)):
            above = [3 if node < 0 else labels[node] for node in parent]
            joint += (
                tables[above, list(labels)].prod(0).numpy() * norm.pdf(values, MEANS[list(labels), 0]).prod()
            )
        assert posterior.numpy() == pytest.approx(joint / joint.sum(), rel=1e-3)
        by_class = np.array([joint[[0, 3]].max(), joint[[1, 2]].max(), joint[4]])
        assert best.softmax(0).numpy() == pytest.approx(by_class / by_class.sum(), rel=1e-3)


def test_em_rises_and_recovers_each_pictures_table():
    generator = torch.Generator().manual_seed(0)
    truths, pairs = [0.85 * torch.eye(3).roll(shift, 1) + 0.05 for shift in (0, 1)], 9000
    pictures = []
    for truth in truths:
        roots = torch.randint(3, (pairs,), generator=generator)
        labels = torch.cat([roots, torch.multinomial(truth[roots], 1, generator=generator)[:, 0]])
        values = MEANS[labels, 0] + torch.randn(2 * pairs, generator=generator)
        pictures.append([regions(values, [-1] * pairs + list(range(pairs)))])
    nets = learn_nets(DICTIONARY, pictures, torch.tensor([0, 1]))
    assert (np.diff(nets.objective) > 0).all()
    for model, truth in enumerate(truths):  # counting the likeliest labels alone is 0.2 off
        assert (nets.transition[:3, :3, model] - truth).abs().max() < 0.07


def test_divergence_is_kl_both_ways():
    laws = torch.rand(4, 9, generator=torch.Generator().manual_seed(0)).softmax(1)
    expected = [[entropy(p, q) + entropy(q, p) for q in laws] for p in laws]
    assert symmetric_divergence(laws).numpy() == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize(("count", "expected"), [(2, [4, 10]), (4, [1, 4, 7, 10])])
def test_medoids_go_to_the_class_that_varies_and_leave_none_without(count, expected):
    points = torch.tensor([0, 1, 2, 20, 21, 22, 40, 41, 42, 20.9, 21, 21.1])
    labels = torch.tensor([0] * 9 + [1] * 3)
    assert medoids((points[:, None] - points).abs(), labels, count).tolist() == expected


def test_identical_models_still_give_distinct_medoids():
    assert len(set(medoids(torch.zeros(6, 6), torch.tensor([0, 0, 0, 1, 1, 1]), 4).tolist())) == 4


def test_held_out_predictions_are_those_of_refitting():
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(12, 20)), rng.normal(size=(12, 3))
    fit = ridge(torch.tensor(rows @ rows.T), torch.tensor(targets), 3, RIDGE)
    for group in range(4):
        rest = np.arange(12) // 3 != group
        inverse = np.linalg.inv(rows[rest].T @ rows[rest] + RIDGE * np.eye(20))
        assert fit.held_out.numpy()[~rest] == pytest.approx(
            rows[~rest] @ inverse @ rows[rest].T @ targets[rest]
        )
        variance = RIDGE * (1 + np.diag(rows[~rest] @ inverse @ rows[~rest].T))
        assert fit.held_out_variance.numpy()[~rest] == pytest.approx(variance)
