import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.texels.views import WHOLE, part_means, views
from texeltorch.settings import Costs
from texeltorch.storage import from_state, to_state
from texeltorch.texels.union import MOST_MEMBERS, MOST_NODES, TreeUnion, grow_union
from texeltorch.trees.subtrees import Subtrees, ancestry

MEANS = part_means()


def grow(members, K=4, costs=Costs.mdl, seed=0):
    return grow_union(members, K, 0.01, costs, seed)


@pytest.fixture(scope="module")
def union():
    return grow(views(MEANS, 40, seed=0))[0]


@pytest.mark.parametrize("seed", range(4))
def test_union_of_partial_views_is_the_whole(seed):
    means = part_means(seed)
    members = views(means, 60, seed)
    members = members[~members.present.all(1)][:40]
    union, _ = grow(members, seed=seed)
    node = torch.cdist(means, union.mean).argmin(1)
    assert len(union) == len(WHOLE)
    assert torch.equal(ancestry(union.parent)[node][:, node], ancestry(torch.tensor(WHOLE)))
    seen = members.present[:, :, None]
    torch.testing.assert_close(
        union.mean[node], (members.properties * seen).sum(0) / seen.sum(0), atol=0.05, rtol=0
    )
    torch.testing.assert_close(union.count[node], members.present.sum(0).float(), atol=2, rtol=0)
    assert union.variance[1:, :-2].mean().item() == pytest.approx(0.25**2, rel=0.2)


def test_clutter_is_dropped_and_the_description_shortens():
    union, curves = grow(views(MEANS, 70, seed=1, strays=4))
    assert union.count[0] == MOST_MEMBERS
    assert len(WHOLE) <= len(union) <= len(WHOLE) + 3 < max(curves["union/nodes"])
    assert torch.cdist(MEANS, union.mean).amin(1).max() < 0.5
    terms = [curves[f"mdl/{term}"] for term in ("model", "members", "size", "parameters")]
    np.testing.assert_allclose(np.sum(terms, 0), curves["mdl/total"])
    assert curves["mdl/total"][-1] < 1.01 * min(curves["mdl/total"]) < 0.75 * curves["mdl/total"][0]
    assert np.diff(curves["em/objective"]).min() > -0.01


def stars(parts, noise, seed=0):
    """Forty roots, each with a leaf of each of these parts."""
    jitter = torch.randn(40, len(parts) + 1, 16, generator=torch.Generator().manual_seed(seed))
    parent = torch.tensor([[-1] + [0] * len(parts)]).repeat(40, 1)
    return Subtrees(parent, torch.ones_like(parent).bool(), MEANS[[0, *parts]] + noise * jitter)


@pytest.mark.parametrize("K", [2, 4])
@pytest.mark.parametrize("noise", [0.1, 0.5])
@pytest.mark.parametrize("parts", [[1, 2], [1, 2, 3], [1, 1, 2, 2]])
def test_few_or_identical_parts_each_get_a_node(parts, noise, K):
    """Here Omega alone describes the parts almost as well as the union does."""
    union, _ = grow(stars(parts, noise), K)
    assert sorted(torch.cdist(union.mean[1:], MEANS).argmin(1).tolist()) == parts
    assert union.count.min() >= 30


@pytest.mark.parametrize("noise", [0.1, 0.5])
@pytest.mark.parametrize("repeats", [1, 3])
def test_with_one_kind_of_part_omega_tells_it_from_others(repeats, noise):
    union, _ = grow(stars([1] * repeats, noise))
    assert set(torch.cdist(union.mean[1:], MEANS).argmin(1).tolist()) == {1}
    true, other = (stars([part] * repeats, noise, seed=1) for part in (1, 2))
    assert log_density(union, true).min() > log_density(union, other).max()
    assert union.log_likelihood(true).mean() > union.log_likelihood(other).mean()


def log_density(union, trees):
    return (union.generative.log_density(trees.properties) * trees.parts).sum(1)


def test_union_stays_small_on_wide_members():
    properties = torch.randn(1, 50, 16, generator=torch.Generator().manual_seed(0)).repeat(3, 1, 1)
    parent = torch.tensor([[-1] + [0] * 49]).repeat(3, 1)
    assert len(grow(Subtrees(parent, torch.ones(3, 50, dtype=torch.bool), properties))[0]) == MOST_NODES


def test_other_parts_score_lower(union):
    true, other = (views(part_means(kind), 50, seed=5, visible=0.8) for kind in (0, 1))
    assert union.log_likelihood(true).min() > union.log_likelihood(other).max()
    assert log_density(union, true).sum() > log_density(union, other).sum()


def test_gain_falls_as_a_part_moves_away_and_goes_negative(union):
    for direction in torch.cat([torch.eye(16), -torch.eye(16)]):
        properties = union.mean[1] + torch.tensor([0, 2, 4, 10, 100])[:, None] * direction
        gain = union.gains(properties[None])[0]
        assert gain[0, 1] > 0 > gain[-1].max()
        assert gain[0, 1] > gain[2, 1] > gain[3, 1] > gain[4, 1]


def test_match_reports_each_node(union):
    candidates = views(MEANS, 20, seed=6)
    found = union.match(candidates)
    assert (found.assignment[:, 0] == 0).all() and (found.assignment[~candidates.present] == -1).all()
    earned = union.gains(candidates.properties).gather(2, found.assignment.clamp(min=0)[:, :, None])[:, :, 0]
    assert (earned[found.assignment > 0] > 0).all()
    torch.testing.assert_close((earned * (found.assignment > 0)).sum(1), found.score)
    alone = torch.cat([union.match(candidates[[index]]).score for index in range(20)])
    torch.testing.assert_close(alone, found.score, atol=1e-2, rtol=0)
    assert union.match(candidates[:0]).score.shape == (0,)


def test_heuristic_costs_compare_norms_alone():
    union, _ = grow(views(MEANS, 10, seed=0), costs=Costs.heuristic)
    properties = torch.stack([MEANS[1], -MEANS[1]])
    saliency, other = properties.norm(dim=1)[:, None], union.mean.norm(dim=1)
    torch.testing.assert_close(union.gains(properties[None])[0], saliency + other - (saliency - other).abs())


@pytest.mark.parametrize("costs", Costs)
@pytest.mark.parametrize(("count", "width"), [(1, 1), (5, 1), (5, 10)])
def test_lone_roots_give_a_lone_root(count, width, costs):
    trees = views(MEANS, count, seed=0, visible=0)
    roots = Subtrees(trees.parent[:, :width], trees.present[:, :width], trees.properties[:, :width])
    union, curves = grow(roots, costs=costs)
    found = union.match(views(MEANS, 3, seed=1))
    assert (union.count.tolist(), found.score.tolist()) == ([count], [0, 0, 0])
    assert log_density(union, views(MEANS, 3, seed=1)).isfinite().all()
    assert all(math.isfinite(value) for curve in curves.values() for value in curve)


def test_one_member_is_its_own_union():
    union, _ = grow(views(MEANS, 1, seed=0, visible=1))
    assert len(union) == len(WHOLE)
    assert (union.match(views(MEANS, 1, seed=1, visible=1)).assignment >= 0).all()


def test_padding_is_never_read_and_the_seed_fixes_the_result(union):
    members = views(MEANS, 40, seed=0)
    members = replace(
        members, properties=torch.where(members.present[..., None], members.properties, math.nan)
    )
    again, _ = grow(members)
    assert torch.equal(again.mean, union.mean) and again.match(members).score.isfinite().all()


def test_saved_equals_loaded(union):
    candidates, loaded = views(MEANS, 5, seed=2), from_state(TreeUnion, to_state(union), torch.device("cpu"))
    assert torch.equal(loaded.match(candidates).score, union.match(candidates).score)
