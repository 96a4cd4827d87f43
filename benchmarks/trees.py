"""Belief propagation, an EM step and subtree matching, against the per-node references in the tests.

The trees are random (each node hangs from an earlier one, at most four children each). Gains are independent
draws, a sixth of them positive: the hard case, in which the greedy search never proves its result the best.
"""

from collections.abc import Callable

import numpy as np
import torch

from benchmarks.timing import Cost, cost_of, median
from tests.trees import reference
from texeltorch.texels.generative import Observations, initialise, run_em
from texeltorch.trees.belief import posterior
from texeltorch.trees.forest import Forest
from texeltorch.trees.gaussians import Statistics
from texeltorch.trees.matching import match_score

STATES = 4
DIMENSIONS = 16
TREES, NODES, SAMPLE = 1000, 200, 10


def report(bench) -> None:
    """A row for each algorithm. The loops run on SAMPLE trees, and their time is scaled to all."""
    trees, nodes, device = TREES, NODES, bench.device
    random, generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
    parents = [reference.random_parent(random, nodes, widest=4) for _ in range(trees)]
    parent = torch.tensor(parents, device=device)
    points = torch.randn(trees, nodes, DIMENSIONS, generator=generator)
    log_node = torch.randn(trees, nodes, STATES, generator=generator)
    log_edge = torch.randn(trees, nodes, STATES, STATES, generator=generator)
    gain = torch.randn(trees, nodes, nodes, generator=generator).sub_(1)

    forest = Forest.from_parents(list(parent))
    potentials = [forest.pack(one.flatten(0, 1).to(device)) for one in (log_node, log_edge)]
    log_root, gains = torch.zeros(STATES, device=device), gain.to(device)
    seen = Observations.of(forest, Statistics.of_points(points.flatten(0, 1).to(device)))
    model = initialise(seen, STATES, seed=0)
    arrays = reference.arrays_of(model)

    def match_one(tree: int) -> float:
        pair = gain[tree].numpy(), parents[tree], parents[tree - 1]
        return max(reference.recursive_match(*pair), reference.greedy_match(*pair))

    cases: dict[str, tuple[Callable[[], torch.Tensor], Callable[[int], float]]] = {
        "Belief propagation": (
            lambda: posterior(forest, log_root, *potentials).log_likelihood,
            lambda tree: reference.propagate(
                parents[tree], np.zeros(STATES), log_node[tree].numpy(), log_edge[tree].numpy()
            )[0],
        ),
        "An EM step": (
            lambda: run_em(model, seen, 1)[0].root,
            lambda tree: reference.em_statistics(parents[tree], points[tree].numpy(), *arrays)[0],
        ),
        "Matching": (lambda: match_score(gains, parent, parent.roll(1, 0)), match_one),
    }
    for name, (batched, one) in cases.items():
        costs = [(cost_of(batched), cost_of(lambda one=one: [*map(one, range(SAMPLE))])) for _ in range(7)]
        fast, slow = map(median, zip(*costs, strict=True))
        slow = Cost(slow.cpu * trees / SAMPLE, slow.wall * trees / SAMPLE, slow.memory)
        bench.show(f"{name}, {trees:,} trees of {nodes} nodes", fast, slow, "The tests' per-node loop")

    sizes = random.integers(1, nodes + 1, trees)
    forest = Forest.from_parents([torch.tensor(reference.random_parent(random, size, 4)) for size in sizes])
    padded = trees * (1 + sum(int(forest.tree[level].bincount().max()) for level in forest.levels))
    print(
        f"\nReal entries, for trees of 1 to {nodes} nodes: {sizes.sum() / len(forest.parent):.0%} as packed, "
        f"{sizes.sum() / padded:.0%} if each level were padded\n"
    )
