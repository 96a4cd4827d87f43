import numpy as np
import pytest
import torch

from tests.trees import reference
from texeltorch.trees import matching
from texeltorch.trees.matching import match_score, match_trees
from texeltorch.trees.recursion import recursive_score


def draw_pairs(seed, count, size, other_size, widest=None):
    """Pairs of trees of mixed sizes: as lists, and padded, with tempting gains at the padding."""
    random = np.random.default_rng(seed)
    gain = np.full((count, size, other_size), 99, np.float32)
    parent, other_parent = np.full((count, size), -1), np.full((count, other_size), -1)
    cases = []
    for index in range(count):
        n, m = (max(random.integers(1, most + 1, 2)) for most in (size, other_size))
        parent[index, :n] = reference.random_parent(random, n, widest)
        other_parent[index, :m] = reference.random_parent(random, m, widest)
        gain[index, :n, :m] = random.normal(size=(n, m)) - random.random()
        cases.append((gain[index, :n, :m], parent[index, :n].tolist(), other_parent[index, :m].tolist()))
    return cases, tuple(torch.from_numpy(array) for array in (gain, parent, other_parent))


@pytest.mark.parametrize(("size", "other_size"), [(1, 1), (1, 5), (5, 1), (2, 2), (8, 8), (12, 32), (30, 9)])
def test_score_is_the_better_of_the_two_searches(size, other_size):
    cases, batch = draw_pairs(size, 80, size, other_size, widest=4)
    expected = [max(reference.recursive_match(*case), reference.greedy_match(*case)) for case in cases]
    np.testing.assert_allclose(match_score(*batch), expected, atol=1e-4)
    np.testing.assert_allclose(match_trees(*batch).score, expected, atol=1e-4)


def test_score_is_near_exhaustive_search_and_never_above():
    cases, batch = draw_pairs(0, 300, 7, 8)
    best = np.array([reference.exhaustive_match(*case) for case in cases])
    found, roots = match_score(*batch).numpy(), batch[0][:, 0, 0].numpy()
    assert (found <= best + 1e-4).all()
    assert (found >= best - 1e-4).mean() > 0.9
    assert (found - roots).sum() > 0.99 * (best - roots).sum()


@pytest.mark.parametrize(("size", "other_size", "count"), [(9, 30, 200), (90, 120, 6)])
@pytest.mark.parametrize("tied", [False, True])
def test_assignment_preserves_ancestry_and_earns_the_score(size, other_size, count, tied):
    cases, (gain, *parents) = draw_pairs(1, count, size, other_size)
    gain = gain.round() if tied else gain
    found = match_trees(gain, *parents)
    torch.testing.assert_close(found.score, match_score(gain, *parents))
    for (_, parent, other_parent), assignment in zip(cases, found.assignment.tolist(), strict=True):
        above, other_above = reference.ancestors(parent), reference.ancestors(other_parent)
        pairs = [(u, v) for u, v in enumerate(assignment) if v >= 0]
        assert pairs[0] == (0, 0)
        assert all(u < len(parent) and v < len(other_parent) for u, v in pairs)
        assert all(reference.compatible(above, other_above, p, pairs[:i]) for i, p in enumerate(pairs))


@pytest.mark.parametrize(
    ("parent", "other_parent", "partners"),
    [
        ([-1, 0, 1, 1], [-1, 0, 0], [0, -1, 2, 1]),  # a skipped level
        ([-1, 0, 0, 1, 1, 2, 2], [-1, 0, 0, 1, 1, 2, 2], [0, -1, -1, 3, 5, 4, 6]),  # regrouped children
        ([-1] + [0] * 22, [-1] + [0] * 22, [0, *range(22, 0, -1)]),  # a wide family
        (list(range(-1, 299)), list(range(-1, 299)), list(range(300))),  # a long chain
    ],
)
def test_known_counterparts_are_found(parent, other_parent, partners):
    gain = 2.0 * (torch.tensor(partners)[:, None] == torch.arange(len(other_parent))) - 1
    found = match_trees(gain[None], torch.tensor(parent), torch.tensor(other_parent))
    assert found.assignment[0].tolist() == partners


def test_recursion_reaches_into_a_wide_family():
    """One tempting pair puts a leaf over the whole family, and so misleads the greedy search."""
    parent = torch.tensor([-1, 0] + [1] * 18)
    gain = torch.eye(20)
    gain[1, 5] = 3
    assert match_trees(gain[None], parent, parent).assignment[0].tolist() == list(range(20))


def test_batched_equals_one_at_a_time(monkeypatch):
    cases, batch = draw_pairs(2, 40, 10, 20)
    together = match_trees(*batch)
    for index, (gain, parent, other_parent) in enumerate(cases):
        alone = match_trees(torch.tensor(gain)[None], torch.tensor(parent), torch.tensor(other_parent))
        assert alone.assignment[0].tolist() == together.assignment[index, : len(parent)].tolist()
    monkeypatch.setattr(matching, "PAIRS_AT_ONCE", 1500)
    assert torch.equal(match_trees(*batch).assignment, together.assignment)


def test_a_shared_tree_equals_its_copies():
    _, (gain, parent, other_parent) = draw_pairs(3, 40, 10, 20)
    shared = match_trees(gain, parent, other_parent[0])
    assert torch.equal(shared.assignment, match_trees(gain, parent, other_parent[[0] * 40]).assignment)
    shared = match_trees(gain, parent[0], other_parent)
    assert torch.equal(shared.assignment, match_trees(gain, parent[[0] * 40], other_parent).assignment)


def test_an_empty_batch_has_no_scores():
    _, batch = draw_pairs(0, 0, 4, 5)
    assert match_score(*batch).shape == (0,)
    assert match_trees(*batch).assignment.shape == (0, 4)


def test_recursion_equals_its_loop_on_tall_and_bushy_trees():
    for widest in (1, 2, 4):
        cases, (gain, parent, other_parent) = draw_pairs(widest, 4, 40, 70, widest)
        gain = gain.clamp(min=0) * (parent >= 0)[:, :, None] * (other_parent >= 0)[:, None]
        expected = [reference.recursive_match(*case) - case[0][0, 0] for case in cases]
        np.testing.assert_allclose(recursive_score(gain, parent, other_parent), expected, atol=1e-4)


def test_the_shortlist_holds_the_best_partners_once_each():
    gain = torch.randn(3, 20, 128, generator=torch.Generator().manual_seed(0)).sub(1.5).clamp(min=0)
    offered = matching._shortlist(gain).mT
    assert (offered.sort().values.diff() > 0).all()
    torch.testing.assert_close(gain.gather(2, offered), gain.topk(matching.SHORTLIST).values)
