import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import geom, norm

from tests.texels.views import part_means, views
from tests.trees.reference import arrays_of, em_statistics, enumerate_states, random_parent
from texeltorch.texels import generative
from texeltorch.texels.generative import Observations, initialise, run_em
from texeltorch.trees.forest import Forest
from texeltorch.trees.gaussians import Gaussians, Statistics


def grouped_views(seed, members):
    """Trees in which each node stands for several regions, and those regions (members, nodes, D)."""
    trees = views(part_means(seed, 5), 12, seed, noise=0.7)
    regions = trees.properties.flatten(0, 1).double()
    regions = regions + torch.randn(members, *regions.shape, generator=torch.Generator().manual_seed(seed))
    groups = Statistics(
        torch.full((regions.shape[1],), members).double(), regions.sum(0), regions.square().sum(0)
    )
    return Observations.of(trees.forest(), groups), regions


@pytest.mark.parametrize(("K", "members"), [(1, 1), (2, 3), (4, 1), (6, 5)])
def test_em_never_lowers_its_objective(K, members, monkeypatch):
    monkeypatch.setattr(generative, "TOLERANCE", -np.inf)
    seen, _ = grouped_views(K, members)
    _, objective = run_em(initialise(seen, K, seed=0), seen, 40)
    assert len(objective) == 40 and np.diff(objective).min() > -1e-8
    assert K == 1 or objective[-1] > objective[0] + 1


def test_likelihood_is_equation_2_summed_over_states():
    parent = [-1, 0, 0, 1, 1]
    seen, regions = grouped_views(0, members=3)
    model, regions = initialise(seen, 3, seed=0), regions[:, :5]
    groups = Statistics(torch.full((5,), 3.0).double(), regions.sum(0), regions.square().sum(0))
    found = model.infer(Observations.of(Forest.from_parent(torch.tensor(parent)), groups))

    emission = norm.logpdf(regions[:, :, None], model.emission.mean, model.emission.variance.sqrt()).sum(
        (0, 3)
    )
    log_node = geom.logpmf(np.array([2, 2, 0, 0, 0])[:, None] + 1, 1 - model.branching.numpy())
    log_edge = emission.reshape(5, 3, 3) + model.transition.log().numpy()
    expected = enumerate_states(parent, model.root.log().numpy(), log_node, log_edge)[0]
    assert found.log_likelihood.item() == pytest.approx(expected)


def test_an_em_step_equals_the_per_node_one():
    random = np.random.default_rng(0)
    parent, points = random_parent(random, 60), random.normal(size=(60, 4))
    seen = Observations.of(
        Forest.from_parent(torch.tensor(parent)), Statistics.of_points(torch.tensor(points))
    )
    model = initialise(seen, 3, seed=0)
    stepped, objective = run_em(model, seen, 1)
    log_likelihood, count, total, squares = em_statistics(parent, points, *arrays_of(model))

    strength, centre, spread = (
        generative.GAUSSIAN_PRIOR,
        model.pooled.mean.numpy(),
        model.pooled.variance.numpy(),
    )
    mean = (total + strength * centre) / (count[:, :, None] + strength)
    variance = (squares + strength * (spread + centre**2)) / (count[:, :, None] + strength) - mean**2
    edges = count + generative.COUNT_PRIOR
    assert objective[0] - model.log_prior().item() == pytest.approx(log_likelihood)
    for found, expected in zip(
        arrays_of(stepped)[1:4], [edges / edges.sum(1)[:, None], mean, variance], strict=True
    ):
        np.testing.assert_allclose(found, expected)


def test_density_of_a_region_integrates_to_one():
    points = torch.randn(40, 1, generator=torch.Generator().manual_seed(0))
    seen = Observations.of(Forest.from_parent(torch.arange(40) // 2 - 1), Statistics.of_points(points))
    grid = torch.linspace(-15, 15, 3001)[:, None]
    assert initialise(seen, 3, 0).log_density(grid).exp().sum().item() * 0.01 == pytest.approx(1, abs=1e-3)


def test_em_recovers_the_parameters_of_sampled_trees():
    random = np.random.default_rng(0)
    root, branching = np.array([0.8, 0.2]), np.array([0.58, 0.3])
    transition = np.array([[0.4, 0.6], [0.25, 0.75]])
    mean = np.array([[[-2.0, 1], [2, 1]], [[-2, -1], [2, -1]]])
    spread = np.array([[0.5, 0.7], [0.4, 0.6]])
    state = list(random.choice(2, 2500, p=root))
    parent, points = [-1] * len(state), [np.zeros(2)] * len(state)
    for node, above in enumerate(state):  # the list grows as it is read
        for own in random.choice(2, random.geometric(1 - branching[above]) - 1, p=transition[above]):
            state.append(own)
            parent.append(node)
            points.append(random.normal(mean[above, own], spread[above, own]))
    regions = Statistics.of_points(torch.tensor(np.array(points), dtype=torch.float32))
    seen = Observations.of(Forest.from_parent(torch.tensor(parent)), regions)
    model, _ = run_em(initialise(seen, 2, seed=0), seen, 100)

    order = list(min(itertools.permutations(range(2)), key=lambda o: model.emission.mean[o[0], 0]))
    pairs = np.ix_(order, order)
    np.testing.assert_allclose(model.root[order], root, atol=0.03)
    np.testing.assert_allclose(model.branching[order], branching, atol=0.03)
    np.testing.assert_allclose(model.transition.numpy()[pairs], transition, atol=0.03)
    np.testing.assert_allclose(model.emission.mean.view(2, 2, 2).numpy()[pairs], mean, atol=0.06)
    np.testing.assert_allclose(
        model.emission.variance.sqrt().mean(1).view(2, 2).numpy()[pairs], spread, atol=0.05
    )


def test_samples_follow_the_parameters():
    trees = views(part_means(0, 5), 30, seed=0)
    model = replace(generative.fit_generative(trees, 2, seed=0), branching=torch.tensor([0.4, 0.2]))
    drawn = model.sample(4000, seed=0)
    assert (drawn.parent[:, 1:] == 0).sum(1).float().mean() == pytest.approx(
        float(model.root @ (model.branching / (1 - model.branching))), rel=0.1
    )
    weight = (model.root * model.branching / (1 - model.branching))[:, None] * model.transition
    expected = weight.flatten() @ model.emission.mean / weight.sum()
    np.testing.assert_allclose(drawn.properties[drawn.parent == 0].mean(0), expected, atol=0.08)


@pytest.mark.parametrize("term", ["root", "transition", "branching", "emission"])
def test_each_term_counts_for_its_own_trees_and_against_others(term):
    """Two models differ in one term alone. The likelihood ratio sides with the one that drew the trees."""
    mean = torch.tensor([[-2.0], [-0.7], [0.7], [2.0]])
    one = generative.Generative(
        root=torch.tensor([0.9, 0.1]),
        transition=torch.tensor([[0.9, 0.1], [0.8, 0.2]]),
        emission=Gaussians(mean, torch.full((4, 1), 0.1)),
        branching=torch.tensor([0.5, 0.3]),
        share=torch.full((2, 2), 0.25),
        pooled=Gaussians.unit(mean),
    )
    changed = replace(one.emission, mean=mean + 0.4) if term == "emission" else getattr(one, term).flip(-1)
    other = replace(one, **{term: changed})
    own, foreign = (model.sample(500, seed=0) for model in (one, other))
    assert (one.log_likelihood(own) - other.log_likelihood(own)).mean() > 0.1
    assert (one.log_likelihood(foreign) - other.log_likelihood(foreign)).mean() < -0.1


def test_a_batch_of_subtrees_is_scored_as_enumeration_scores_each():
    trees = views(part_means(0, 5), 6, seed=0, visible=0.5)
    model, share = generative.fit_generative(trees, 2, seed=0), generative.STRAY_SHARE
    for index, found in enumerate(model.log_likelihood(trees)):
        present = trees.present[index]
        parent = np.append((present.cumsum(0) - 1), -1)[trees.parent[index, present]]
        y = trees.properties[index, present].numpy()[:, None]
        own = norm.logpdf(y, model.emission.mean, model.emission.variance.sqrt()).sum(2)
        emission = np.logaddexp(own + np.log(1 - share), norm.logpdf(y).sum(2) + np.log(share))
        children = np.bincount(parent[1:], minlength=len(parent))[:, None]
        log_node = geom.logpmf(children + 1, 1 - model.branching.numpy())
        log_edge = emission.reshape(-1, 2, 2) + model.transition.log().numpy()
        expected = enumerate_states(parent.tolist(), model.root.log().numpy(), log_node, log_edge)[0]
        assert found.item() == pytest.approx(expected, abs=0.02)
