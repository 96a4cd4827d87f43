"""Padded batches, packed forests and grafting, against sets of ancestors."""

import numpy as np
import pytest
import torch

from tests.trees.reference import ancestors, compatible, random_parent
from texeltorch.trees.forest import Forest
from texeltorch.trees.grafting import can_move, graft, prune
from texeltorch.trees.matching import match_trees
from texeltorch.trees.subtrees import Subtrees, ancestry


def single(parent):
    size = len(parent)
    return Subtrees(torch.tensor([parent]), torch.ones(1, size, dtype=torch.bool), torch.ones(1, size, 2))


@pytest.mark.parametrize("size", range(1, 19))
def test_ancestry_reaches_the_end_of_a_chain(size):
    assert torch.equal(ancestry(torch.arange(size) - 1), torch.ones(size, size, dtype=torch.bool).triu(1))


def test_concatenation_pads_and_indexing_selects():
    trees = Subtrees.concatenate([single([-1]), single([-1, 0, 1])])
    assert trees.parent.tolist() == [[-1, -1, -1], [-1, 0, 1]]
    assert trees.present.tolist() == [[True, False, False], [True] * 3]
    assert trees[1:].parts.tolist() == [[False, True, True]]
    assert trees.properties.sum() == 8


def test_orphans_join_their_nearest_ancestor():
    parent, kept = [-1, 0, 1, 2, 0, 4], torch.tensor([True, True, False, True, False, True])
    assert single(parent).keep(kept[None]).parent.tolist() == [[-1, 0, -1, 1, -1, 0]]
    pruned, number = prune(torch.tensor(parent), kept)
    assert (pruned.tolist(), number.tolist()) == ([-1, 0, 1, 0], [0, 1, -1, 2, -1, 3])


def test_forest_takes_higra_order():
    forest = Forest.from_parents([torch.tensor([3, 3, 4, 4, 4]), torch.tensor([0]), torch.tensor([1, 1])])
    assert forest.source.tolist() == [4, 5, 7, 2, 3, 6, 0, 1]
    assert forest.parent.tolist() == [-1, -1, -1, 0, 0, 2, 4, 4]
    assert forest.tree.tolist() == [0, 1, 2, 0, 0, 2, 0, 0]
    assert forest.starts == (0, 3, 6, 8)
    assert forest.child_counts().tolist() == [2, 0, 1, 0, 2, 0, 0, 0]


def test_forest_holds_no_padding():
    forest = Subtrees.concatenate([single([-1]), single([-1, 0, 1])]).forest()
    assert (forest.source.tolist(), forest.parent.tolist()) == ([0, 3, 4, 5], [-1, -1, 1, 2])


def matched_pair(seed):
    random = np.random.default_rng(seed)
    parent, donor = torch.tensor(random_parent(random, 12)), torch.tensor(random_parent(random, 9))
    gain = torch.tensor(random.normal(size=(1, 9, 12)) - 1.2, dtype=torch.float32)
    return parent, donor, match_trees(gain, donor, parent).assignment[0]


def test_grafting_keeps_the_ancestries_of_both_trees():
    for seed in range(150):
        parent, donor, assignment = matched_pair(seed)
        grown, number, placed = graft(parent, donor, assignment)
        above, held = ancestry(grown), placed >= 0
        assert (grown < torch.arange(len(grown))).all() and (grown[1:] >= 0).all()
        assert torch.equal(above[number][:, number], ancestry(parent))
        assert torch.equal(above[placed[held]][:, placed[held]], ancestry(donor)[held][:, held])
        assert torch.equal(placed[assignment >= 0], number[assignment[assignment >= 0]])
        assert all(node in donor for node in (~held).nonzero()[:, 0])  # only inner nodes can conflict


def test_grafting_inserts_an_inner_node_unless_it_conflicts():
    donor = torch.tensor([-1, 0, 1, 1, 0])
    assert graft(torch.tensor([-1, 0, 0, 0]), donor, torch.tensor([0, -1, 1, 2, 3]))[0].tolist() == [
        -1,
        0,
        0,
        2,
        2,
    ]
    grouped_otherwise = torch.tensor([-1, 0, 0, 2, 2])
    assert graft(grouped_otherwise, donor, torch.tensor([0, -1, 1, 3, 4]))[2].tolist() == [0, -1, 1, 3, 4]


def test_a_node_can_move_where_its_ancestry_allows():
    for seed in range(20):
        parent, donor, assignment = matched_pair(seed)
        above, other_above = ancestors(donor.tolist()), ancestors(parent.tolist())
        pairs = [(u, v) for u, v in enumerate(assignment.tolist()) if v >= 0]
        expected = [
            [compatible(above, other_above, (u, v), [p for p in pairs if p[0] != u]) for v in range(12)]
            for u in range(9)
        ]
        assert can_move(parent, donor[None], assignment[None])[0].tolist() == expected
