"""Every tree algorithm works on its input's device."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from tests.texels.views import part_means, views
from tests.trees.test_matching import draw_pairs
from texeltorch.settings import Costs
from texeltorch.texels.similarity import pair_similarity
from texeltorch.texels.union import grow_union
from texeltorch.trees.belief import expected_counts, score_models
from texeltorch.trees.forest import Forest
from texeltorch.trees.matching import match_trees
from texeltorch.trees.recursion import recursive_assignment


def inputs(device):
    tables = torch.rand(12, 16, 16, generator=torch.Generator().manual_seed(0)).softmax(2)
    pairs = [[one.to(device) for one in draw_pairs(0, 20, size, size)[1]] for size in (10, 70)]
    return views(part_means(), 12, seed=0).to(device), tables.to(device), pairs


def results(trees, tables, pairs):
    forest = trees.forest()
    emission = forest.pack(trees.properties.flatten(0, 1))[:, :14]
    models = tables[:, 0, :14], tables[:, :14, :14]
    union, _ = grow_union(trees, 3, 0.01, Costs.mdl, seed=0)
    return [
        Forest.from_parents([union.parent, union.parent]).parent,
        score_models(forest, emission, *models),
        score_models(forest, emission, *models, keep=3),
        expected_counts(forest, emission, *models, keep=3).pair,
        pair_similarity(trees[:6], trees[6:], trees.properties.var((0, 1))),
        union.mean,
        union.match(trees).score,
        *(match_trees(*pair).assignment for pair in pairs),
    ]


def test_no_tensor_is_made_on_the_default_device():
    given = inputs("cpu")
    with torch.device("meta"):
        found = results(*given)
    torch.testing.assert_close(found, results(*given))


class Waits(TorchFunctionMode):
    """Counts the calls that make the host wait for a GPU."""

    NAMES = {"item", "tolist", "cpu", "numpy", "nonzero", "unique", "bincount", "repeat_interleave", "tensor"}
    NAMES |= {"new_tensor", "__bool__", "__int__", "__float__", "__index__"}
    count = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        index = tree_leaves(arguments[1]) if function.__name__ in ("__getitem__", "__setitem__") else []
        self.count += function.__name__ in self.NAMES or any(
            getattr(i, "dtype", 0) == torch.bool for i in index
        )
        return function(*arguments, **(keywords or {}))


def test_no_level_loop_waits_for_the_device():
    def waits(depth):
        parent, tables = torch.arange(-1, depth), torch.full((1, 4, 4), 0.25)
        forest, emission = Forest.from_parent(parent), torch.zeros(depth + 1, 4)
        gain = torch.eye(depth + 1).index_fill(0, torch.tensor(0), 0)[None]
        with Waits() as seen:
            score_models(forest, emission, tables[:, 0], tables)
            expected_counts(forest, emission, tables[:, 0], tables, keep=3)
            recursive_assignment(gain, parent[None], parent[None], torch.zeros(1))
        return seen.count

    waits(3)  # fills the caches
    assert 0 < waits(3) == waits(40)


@pytest.mark.cuda
def test_cuda_equals_cpu():
    found = results(*inputs("cuda"))
    assert all(one.is_cuda for one in found)
    torch.testing.assert_close([one.cpu() for one in found], results(*inputs("cpu")), atol=0.05, rtol=1e-3)
