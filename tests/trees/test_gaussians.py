import numpy as np
import torch
from scipy.stats import norm

from texeltorch.trees.gaussians import Gaussians, Statistics
from texeltorch.trees.kmeans import kmeans


def draw(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_densities_of_points_and_of_groups_equal_scipy():
    points, gaussians = draw(30, 5), Gaussians(draw(3, 5, seed=1), draw(3, 5, seed=2).exp())
    expected = norm.logpdf(points[:, None], gaussians.mean, gaussians.variance.sqrt()).sum(2)
    np.testing.assert_allclose(gaussians.log_density(points), expected, rtol=1e-5)
    groups = Statistics.of_points(points).grouped(torch.arange(30) // 10, 3)
    np.testing.assert_allclose(gaussians.log_likelihood(groups), expected.reshape(3, 10, 3).sum(1), rtol=1e-5)


def test_weighted_fit_equals_numpy():
    points, weights = draw(50, 3), draw(50, 1, seed=1).exp()
    fitted = Gaussians.fit(Statistics.of_points(points).weighted(weights), floor=1e-6)
    np.testing.assert_allclose(fitted.mean[0], np.average(points, 0, weights[:, 0]), atol=1e-5)
    covariance = np.cov(points.T, aweights=weights[:, 0], ddof=0)
    np.testing.assert_allclose(fitted.variance[0], covariance.diagonal(), rtol=1e-4)


def test_an_empty_group_takes_the_prior_and_a_constant_the_floor():
    groups = Statistics.of_points(torch.ones(4, 1)).grouped(torch.zeros(4, dtype=torch.long), 2)
    assert Gaussians.fit(groups, floor=0.25).variance.tolist() == [[0.25], [0.25]]
    fitted = Gaussians.fit(groups + Gaussians(torch.tensor([[3.0]]), torch.tensor([[2.0]])).as_prior(4), 0.25)
    assert (fitted.mean.tolist(), fitted.variance.tolist()) == ([[2.0], [3.0]], [[2.0], [2.0]])


def test_kmeans_finds_separate_clusters_of_unequal_sizes():
    truth = torch.arange(6).repeat_interleave(torch.tensor([200, 5, 50, 5, 20, 100]))
    means = 10 * draw(6, 8)
    centres, labels = kmeans(means[truth] + 0.1 * draw(len(truth), 8, seed=1), 6, seed=0)
    torch.testing.assert_close(centres[labels], means[truth], atol=0.2, rtol=0)


def test_kmeans_follows_its_seed():
    points = draw(200, 3)
    assert torch.equal(kmeans(points, 8, seed=1)[0], kmeans(points, 8, seed=1)[0])
    assert not torch.equal(kmeans(points, 8, seed=1)[0], kmeans(points, 8, seed=2)[0])


def test_kmeans_with_fewer_points_than_clusters_fits_them_all():
    points = draw(2, 3).repeat(2, 1)
    centres, labels = kmeans(points, 5, seed=0)
    assert centres.isfinite().all()
    torch.testing.assert_close(centres[labels], points)
