"""Slow, obvious versions of the tree algorithms, and random trees to try them on."""

import itertools

import numpy as np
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
