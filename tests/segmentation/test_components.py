"""The thresholded trees, against Higra's full component trees."""

import higra as hg
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from texeltorch.segmentation.components import components


def higra_regions(steps, least_area):
    """Each region of {steps >= 1, 2, 3}, as (step, its pixels), from the max-tree."""
    tree, level = hg.component_tree_max_tree(hg.get_4_adjacency_graph(steps.shape), steps)
    found = set()
    for node in range(tree.num_leaves(), tree.num_vertices()):
        pixels = frozenset(leaf for leaf in range(tree.num_leaves()) if node in tree.ancestors(leaf))
        below = 0 if node == tree.root() else max(0, level[tree.parent(node)])
        found |= {(step, pixels) for step in range(below + 1, level[node] + 1) if len(pixels) >= least_area}
    return found


@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(1, 7), st.integers(1, 3))
def test_regions_are_those_of_the_max_and_min_trees_and_nest(seed, height, width, least_area):
    steps = np.random.default_rng(seed).integers(-3, 4, (height, width))
    thresholds = np.array([0.5, 1.5, 2.5])
    forest = components(steps, thresholds, -thresholds, least_area)
    pixels = [frozenset(forest.pixels[a:b]) for a, b in zip(forest.start, forest.start[1:], strict=False)]

    dark = {(-step, own) for step, own in higra_regions(-steps, least_area)}
    assert set(zip(forest.step, pixels, strict=True)) == higra_regions(steps, least_area) | dark
    for node, parent in enumerate(forest.parent):
        assert (parent < 0) == (abs(forest.step[node]) == 1)
        if parent >= 0:
            assert parent < node and pixels[node] <= pixels[parent]
            assert forest.step[parent] == forest.step[node] - np.sign(forest.step[node])
