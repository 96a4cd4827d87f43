"""Belief propagation, an EM step and subtree matching, against the per-node references in the tests.

The trees are random (each node hangs from an earlier one, at most four children each). Gains are independent
draws, a sixth of them positive: the hard case, in which the greedy search never proves its result the best.
"""

import time
from collections.abc import Callable

import numpy as np
import torch

from tests.trees import reference
from texeltorch.texels.generative import Observations, initialise, run_em
from texeltorch.trees.belief import posterior
from texeltorch.trees.forest import Forest
from texeltorch.trees.gaussians import Statistics
from texeltorch.trees.matching import match_score

STATES = 4
DIMENSIONS = 16


def seconds(work: Callable[[], object], device: str = "cpu", repeats: int = 3) -> float:
    """The least of a few runs: CPU time, or wall time on an accelerator. `work` must wait for its result."""
    clock = time.process_time if device == "cpu" else time.perf_counter
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def measure(
    trees: int = 1000, nodes: int = 200, sample: int = 10, device: str = "cpu"
) -> list[dict[str, str | float]]:
    """A row for each algorithm. The loops run on `sample` trees, and their time is scaled to all."""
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
        "belief propagation": (
            lambda: posterior(forest, log_root, *potentials).log_likelihood,
            lambda tree: reference.propagate(
                parents[tree], np.zeros(STATES), log_node[tree].numpy(), log_edge[tree].numpy()
            )[0],
        ),
        "EM step": (
            lambda: run_em(model, seen, 1)[0].root,
            lambda tree: reference.em_statistics(parents[tree], points[tree].numpy(), *arrays)[0],
        ),
        "matching": (lambda: match_score(gains, parent, parent.roll(1, 0)), match_one),
    }
    rows: list[dict[str, str | float]] = []
    for name, (batched, one) in cases.items():
        fast = seconds(lambda batched=batched: batched().cpu(), device)
        slow = seconds(lambda one=one: [one(tree) for tree in range(sample)]) * trees / sample
        rows.append({"algorithm": name, "seconds": fast, "loop seconds": slow, "times faster": slow / fast})
    return rows


def real_shares(trees: int = 1000, nodes: int = 200) -> dict[str, float]:
    """The share of real entries for trees of 1 to `nodes` nodes: as packed, and if each level were padded."""
    random = np.random.default_rng(0)
    sizes = random.integers(1, nodes + 1, trees)
    forest = Forest.from_parents([torch.tensor(reference.random_parent(random, size, 4)) for size in sizes])
    padded = trees * (1 + sum(int(forest.tree[level].bincount().max()) for level in forest.levels))
    return {"packed": sizes.sum() / len(forest.parent), "padded by level": sizes.sum() / padded}


def report(device: str) -> None:
    for row in measure(device=device):
        print(
            "{algorithm:20}{seconds:8.3f} s   loops {loop seconds:7.1f} s   {times faster:5.0f}x".format(
                **row
            )
        )
    print("real entries:", ", ".join(f"{share:.0%} {name}" for name, share in real_shares().items()))
