"""Slow, obvious versions of the tree algorithms, and random trees to try them on."""

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp


def random_parent(random, size, widest=None):
    """A parent array in which each node hangs from a random earlier one with room for a child."""
    parent, room = [-1], [0]
    for node in range(1, size):
        above = room[random.integers(len(room))]
        parent.append(above)
        room.append(node)
        if parent.count(above) == widest:
            room.remove(above)
    return parent


def enumerate_states(parent, log_root, log_node, log_edge):
    """Log-likelihood, node marginals and pair marginals, by summing over every joint state."""
    size, states = log_node.shape
    joint = np.array(list(itertools.product(range(states), repeat=size)))
    score = log_root[joint[:, 0]] + log_node[np.arange(size), joint].sum(1)
    for child in range(1, size):
        score = score + log_edge[child, joint[:, parent[child]], joint[:, child]]
    total = logsumexp(score)
    node, pair = np.zeros((size, states)), np.zeros((size, states, states))
    for child in range(size):
        np.add.at(node[child], joint[:, child], np.exp(score - total))
        if child:
            np.add.at(pair[child], (joint[:, parent[child]], joint[:, child]), np.exp(score - total))
    return total, node, pair


def propagate(parent, log_root, log_node, log_edge):
    """The same three results by sum-product, one node at a time."""
    belief, message = log_node.copy(), np.zeros_like(log_node)
    for child in range(len(parent) - 1, 0, -1):
        message[child] = np.logaddexp.reduce(log_edge[child] + belief[child], axis=1)
        belief[parent[child]] += message[child]
    total = np.logaddexp.reduce(belief[0] + log_root)
    node, pair = np.zeros_like(log_node), np.zeros_like(log_edge)
    node[0] = np.exp(belief[0] + log_root - total)
    for child in range(1, len(parent)):
        given_parent = np.exp(log_edge[child] + belief[child] - message[child][:, None])
        pair[child] = node[parent[child]][:, None] * given_parent
        node[child] = pair[child].sum(0)
    return total, node, pair


def ancestors(parent):
    """Each node's set of strict ancestors."""
    above = []
    for node in parent:
        above.append(set() if node < 0 else above[node] | {node})
    return above


def compatible(above, other_above, pair, taken):
    """Whether a pair of nodes can join the pairs already taken."""
    u, v = pair
    return all(
        u != x
        and v != y
        and (x in above[u]) == (y in other_above[v])
        and (u in above[x]) == (v in other_above[y])
        for x, y in taken
    )


def exhaustive_match(gain, parent, other_parent):
    """The best score of all ancestry-preserving matchings that pair the roots."""
    above, other_above = ancestors(parent), ancestors(other_parent)

    def search(u, taken):
        if u == len(parent):
            return 0.0
        best = search(u + 1, taken)
        for v in range(1, len(other_parent)):
            if gain[u, v] > 0 and compatible(above, other_above, (u, v), taken):
                best = max(best, gain[u, v] + search(u + 1, [*taken, (u, v)]))
        return best

    return gain[0, 0] + search(1, [])


def greedy_match(gain, parent, other_parent):
    """The score of taking pairs in falling order of gain, each if it conflicts with none before."""
    above, other_above = ancestors(parent), ancestors(other_parent)
    pairs = [(u, v) for u in range(1, len(parent)) for v in range(1, len(other_parent)) if gain[u, v] > 0]
    taken = []
    for pair in sorted(pairs, key=lambda pair: -gain[pair]):
        if compatible(above, other_above, pair, taken):
            taken.append(pair)
    return gain[0, 0] + sum(gain[pair] for pair in taken)


def recursive_match(gain, parent, other_parent):
    """The score of the level-skipping recursion, one pair of nodes at a time, with no limit on children."""
    below, other_below = (
        [[child for child, above in enumerate(tree) if above == node] for node in range(len(tree))]
        for tree in (parent, other_parent)
    )
    subtree, forest = np.zeros((2, len(parent), len(other_parent)))
    for u in reversed(range(len(parent))):
        for v in reversed(range(len(other_parent))):
            skips = [(c, v) for c in below[u]] + [(u, d) for d in other_below[v]]
            if below[u] and other_below[v]:
                block = subtree[np.ix_(below[u], other_below[v])]
                assigned = block[linear_sum_assignment(block, maximize=True)].sum()
                forest[u, v] = max(assigned, *(forest[cell] for cell in skips))
            subtree[u, v] = max([max(gain[u, v], 0) + forest[u, v], *(subtree[cell] for cell in skips)])
    return gain[0, 0] + forest[0, 0]


def em_statistics(parent, points, root, transition, mean, variance, branching):
    """One tree's log-likelihood and, for each pair of states, the sums that the M-step of Eq. 4 divides.

    `mean` and `variance` are (K, K, D). The sums are the posterior's count, total and squares of `points`.
    """
    size, states = len(parent), len(root)
    log_node, log_edge = np.zeros((size, states)), np.zeros((size, states, states))
    constant = np.log(transition) - 0.5 * np.log(2 * np.pi * variance).sum(2)
    children = np.bincount(parent[1:], minlength=size)
    for node in range(size):
        log_node[node] = np.log(1 - branching) + children[node] * np.log(branching)
        log_edge[node] = constant - 0.5 * ((points[node] - mean) ** 2 / variance).sum(2)
    log_likelihood, _, pair = propagate(parent, np.log(root), log_node, log_edge)
    count, total, squares = np.zeros_like(transition), np.zeros_like(mean), np.zeros_like(mean)
    for node in range(1, size):
        count += pair[node]
        total += pair[node][:, :, None] * points[node]
        squares += pair[node][:, :, None] * points[node] ** 2
    return log_likelihood, count, total, squares


def arrays_of(model):
    """A `Generative`'s parameters, as `em_statistics` takes them."""
    states = len(model.root)
    mean, variance = (one.view(states, states, -1) for one in (model.emission.mean, model.emission.variance))
    return [
        one.cpu().double().numpy() for one in (model.root, model.transition, mean, variance, model.branching)
    ]
