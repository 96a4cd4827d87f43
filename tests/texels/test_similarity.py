import math
from dataclasses import replace

import pytest
import torch
from scipy.stats import norm

from tests.texels.views import part_means, views
from texeltorch.texels.similarity import WITHIN_SHARE, pair_similarity
from texeltorch.trees.subtrees import Subtrees


def one_part(values):
    """A root with one child of each row's properties."""
    count = len(values)
    parent = torch.tensor([[-1, 0]]).repeat(count, 1)
    return Subtrees(parent, torch.ones(count, 2, dtype=torch.bool), torch.stack([9 + values, values], 1))


def test_gain_is_the_log_ratio_of_densities_plus_the_saved_node():
    a, b = torch.tensor([[1.0, 3.0]]), torch.tensor([[1.4, 2.5]])
    mean, variance, shared = torch.tensor([0.5, 1.0]), torch.tensor([0.5, 2.0]), 1 - WITHIN_SHARE
    given = norm.logpdf(b, mean + shared * (a - mean), (variance * (1 - shared**2)).sqrt())
    expected = (given - norm.logpdf(b, mean, variance.sqrt())).sum() + 0.02 + math.log(4)
    assert pair_similarity(one_part(a), one_part(b), variance, mean, 0.02).item() == pytest.approx(expected)


def test_similarity_falls_as_a_pair_moves_apart_until_it_is_not_matched():
    offset = torch.linspace(0, 1, 11)[:, None] * torch.ones(8)
    similarity = pair_similarity(one_part(0.5 + offset), one_part(0.5 - offset), torch.ones(8))
    assert (similarity[:5].diff() < 0).all()
    assert similarity[-3:].tolist() == [0, 0, 0]


def test_views_of_one_thing_are_more_alike_than_views_of_two():
    a, b, other = (views(part_means(kind), 30, seed, visible=0.8) for seed, kind in enumerate([0, 0, 1]))
    variance, mean = a.properties.var((0, 1)), a.properties.mean((0, 1))
    alike = pair_similarity(a, b, variance, mean)
    assert alike.min() > pair_similarity(a, other, variance, mean).max()
    torch.testing.assert_close(pair_similarity(b, a, variance, mean), alike)
    varying = (replace(one, properties=one.properties[:, :, :-2]) for one in (a, b))
    torch.testing.assert_close(pair_similarity(*varying, variance[:-2], mean[:-2]), alike)
