import numpy as np
import pytest
import torch

from tests.trees.reference import enumerate_states, propagate, random_parent
from texeltorch.trees import belief
from texeltorch.trees.forest import Forest

SIZES = [1, 6, 2, 5, 7, 1, 4]


def tensor(array):
    return torch.as_tensor(np.asarray(array), dtype=torch.float32)


def draw_forest(random, sizes):
    parents = [random_parent(random, size) for size in sizes]
    spans = [slice(stop - size, stop) for size, stop in zip(sizes, np.cumsum(sizes), strict=True)]
    return parents, spans, Forest.from_parents([torch.tensor(parent) for parent in parents])


def check_posterior(truth, sizes, states, spread, seed):
    random = np.random.default_rng(seed)
    parents, spans, forest = draw_forest(random, sizes)
    log_root = random.normal(size=states)
    log_node = random.normal(size=(sum(sizes), states)) * spread
    log_edge = random.normal(size=(sum(sizes), states, states)) * spread
    found = belief.posterior(
        forest, tensor(log_root), forest.pack(tensor(log_node)), forest.pack(tensor(log_edge))
    )
    position = forest.source.argsort()
    for tree, (parent, span) in enumerate(zip(parents, spans, strict=True)):
        total, node, pair = truth(parent, log_root, log_node[span], log_edge[span])
        assert found.log_likelihood[tree].item() == pytest.approx(total, rel=1e-5, abs=1e-4)
        np.testing.assert_allclose(found.node[position[span]], node, atol=1e-4)
        np.testing.assert_allclose(found.pair[position[span]], pair, atol=1e-4)


@pytest.mark.parametrize("spread", [1, 200])  # at 200 nats, plain products would underflow
@pytest.mark.parametrize("states", [1, 2, 3])
def test_posterior_equals_enumeration(states, spread):
    check_posterior(enumerate_states, SIZES, states, spread, seed=states)


def test_lone_roots_have_a_posterior():
    check_posterior(enumerate_states, [1, 1], 3, 1, seed=0)


def test_large_trees_equal_the_per_node_recursion():
    check_posterior(propagate, [2000, 3, 300], 4, 5, seed=0)


def shared_table_case(keep, models):
    """Emissions, tables, and the emissions as the truth should see them: labels not kept are impossible."""
    random = np.random.default_rng(keep or 0)
    parents, spans, forest = draw_forest(random, SIZES)
    emission = random.normal(size=(sum(SIZES), 4)) * 3
    kept = np.where((-emission).argsort(1).argsort(1) < (keep or 4), emission, -np.inf)
    root, table = random.dirichlet(np.ones(4), models), random.dirichlet(np.ones(4), (models, 4))

    def truth(tree, model):
        log_edge = np.broadcast_to(np.log(table[model]), (SIZES[tree], 4, 4))
        return enumerate_states(parents[tree], np.log(root[model]), kept[spans[tree]], log_edge)

    return (forest, forest.pack(tensor(emission)), tensor(root), tensor(table), keep), truth


@pytest.mark.parametrize("entries", [belief.ENTRIES_AT_ONCE, 110])
@pytest.mark.parametrize("keep", [None, 1, 2, 9])
def test_model_scores_equal_enumeration(keep, entries, monkeypatch):
    monkeypatch.setattr(belief, "ENTRIES_AT_ONCE", entries)
    arguments, truth = shared_table_case(keep, models=3)
    expected = [[truth(tree, model)[0] for model in range(3)] for tree in range(len(SIZES))]
    np.testing.assert_allclose(belief.score_models(*arguments), expected, atol=1e-4)


@pytest.mark.parametrize("keep", [1, 2, 9])
def test_expected_counts_equal_enumeration(keep):
    arguments, truth = shared_table_case(keep, models=len(SIZES))
    counts = belief.expected_counts(*arguments)
    for tree in range(len(SIZES)):
        total, node, pair = truth(tree, tree)
        assert counts.log_likelihood[tree].item() == pytest.approx(total, abs=1e-4)
        np.testing.assert_allclose(counts.root[tree], node[0], atol=1e-5)
        np.testing.assert_allclose(counts.pair[tree], pair.sum(0), atol=1e-5)
