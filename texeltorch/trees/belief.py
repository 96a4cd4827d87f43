"""Exact sum-product belief propagation on a forest (ICCV 2007, Algorithm 2; ICPR 2006, section 3).

One upward recursion serves both papers. They differ only in how an edge turns a child's belief into a
message: the texel model has a K x K potential for each edge, the classifier one table for each model.
Per-node tensors are in the forest's packed order, and a table's entry [j, k] is for parent state j and
child state k. Log-potentials must be finite and tables positive.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.trees.forest import Forest

# Nats. A state this far below a node's best one counts as exactly this far: far under float32's
# rounding, while smaller numbers would turn denormal, which is slow.
NEGLIGIBLE = -60.0
# Entries of the tensors that `score_models` holds at once: memory against the number of passes.
ENTRIES_AT_ONCE = 2**24
# Nodes transposed at once: twice as fast as all together, as long as they fit the cache.
NODES_IN_CACHE = 4096


@dataclass(frozen=True)
class Posterior:
    """What the observations say of the hidden states."""

    log_likelihood: Tensor  # (T,)
    node: Tensor  # (N, K): P(x_i | all observations)
    pair: Tensor  # (N, K, K): P(x_parent, x_i | all observations); 0 at the roots


@dataclass(frozen=True)
class ExpectedCounts:
    """The E-step's result for trees that each have a table of their own."""

    log_likelihood: Tensor  # (T,)
    root: Tensor  # (T, K): the posterior of the root's label
    pair: Tensor  # (T, K, K): the expected number of edges with each (parent, child) pair of labels


def _upward(
    forest: Forest, log_belief: Tensor, log_root: Tensor, send: Callable[[slice, Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Gather evidence at the roots; return log-likelihoods (T, ...) and the roots' posteriors (T, K, ...).

    `log_belief` (N, K, ...) starts as each node's own evidence and is overwritten. `send` maps a level's
    log-beliefs, scaled so that each node's largest is 0, to its log-messages. The scales are summed apart,
    which keeps float32 accurate on trees of any size.
    """
    roots = slice(0, forest.tree_count)
    log_scale = torch.zeros_like(log_belief[:, 0])
    for level in reversed(forest.levels):
        log_scale[level] = log_belief[level].amax(1)
        message = send(level, log_belief[level] - log_scale[level, None])
        parent = forest.parent[level].view(-1, *[1] * (message.dim() - 1))
        log_belief.scatter_add_(0, parent.expand_as(message), message)
    joint = log_belief[roots] + log_root
    return joint.logsumexp(1).index_add_(0, forest.tree, log_scale), joint.softmax(1)


def _nodes_last(values: Tensor) -> Tensor:
    """A copy (..., N) of (N, ...), in which sums over a few states run along long rows."""
    blocks = [block.T for block in values.flatten(1).split(NODES_IN_CACHE)]
    return torch.cat(blocks, 1).unflatten(0, values.shape[1:])


def posterior(forest: Forest, log_root: Tensor, log_node: Tensor, log_edge: Tensor) -> Posterior:
    """Marginals and log-likelihoods, with a potential for each edge.

    `log_root` is (K,) or (T, K), `log_node` (N, K), and `log_edge` (N, K, K) belongs to the edge above each
    node (the roots' rows are not read).
    """
    pair, node = _nodes_last(log_edge), _nodes_last(log_node)

    def send(level: slice, log_belief: Tensor) -> Tensor:
        joint = pair[:, :, level].add_(log_belief.T)
        peak = joint.amax(1, keepdim=True)
        total = joint.sub_(peak).clamp_(min=NEGLIGIBLE).exp_().sum(1, keepdim=True)
        joint.div_(total)  # left in `pair`: P(x_i | x_parent, the observations from i down)
        return total.log_().add_(peak)[:, 0].T

    log_likelihood, node.T[: forest.tree_count] = _upward(forest, node.T, log_root, send)
    pair[:, :, : forest.tree_count] = 0
    for level in forest.levels:
        above = node.gather(1, forest.parent[level].expand(len(node), -1))
        node[:, level] = pair[:, :, level].mul_(above[:, None]).sum(0)
    return Posterior(log_likelihood, node.T, pair.permute(2, 0, 1))


def score_models(
    forest: Forest, log_emission: Tensor, root: Tensor, transition: Tensor, keep: int | None = None
) -> Tensor:
    """(T, M): log p(tree t | model m), summed over labels (ICPR 2006, Eq. 3), by the upward pass alone.

    The M models, `root` (M, K) and `transition` (M, K, K), share `log_emission` (N, K). With `keep`, the sum
    runs over each node's likeliest few labels: a lower bound that costs keep^2 for each edge, not K^2.
    It is fastest if the tables are stored with the models last: `tables_kkm.permute(2, 0, 1)`.
    """
    labels = None
    if keep is not None and keep < log_emission.shape[1]:
        log_emission, labels = log_emission.topk(keep)
    step = max(1, ENTRIES_AT_ONCE // max(1, log_emission.numel()))
    chunks = zip(root.split(step), transition.split(step), strict=True)
    return torch.cat([_score_chunk(forest, log_emission, labels, *chunk) for chunk in chunks], 1)


def _score_chunk(
    forest: Forest, log_emission: Tensor, labels: Tensor | None, root: Tensor, transition: Tensor
) -> Tensor:
    models, states = root.shape
    if labels is None:
        log_root = root.T.log()

        def product(level: slice, belief: Tensor) -> Tensor:
            return torch.einsum("mjk,nkm->njm", transition, belief)
    else:
        log_root = root.T[labels[: forest.tree_count]].log()
        entries = _table_entries(forest, labels, states)
        table = transition.flatten(1).T.contiguous()

        def product(level: slice, belief: Tensor) -> Tensor:
            rows = table.index_select(0, entries[level].flatten()).view(*entries[level].shape, models)
            return rows.mul_(belief[:, None]).sum(2)

    def send(level: slice, log_belief: Tensor) -> Tensor:
        return product(level, log_belief.clamp_(min=NEGLIGIBLE).exp_()).log_()

    return _upward(forest, log_emission[:, :, None].repeat(1, 1, models), log_root, send)[0]


def expected_counts(
    forest: Forest, log_emission: Tensor, root: Tensor, transition: Tensor, keep: int
) -> ExpectedCounts:
    """The E-step for T trees, each under its own `root` (T, K) and `transition` (T, K, K).

    Each node keeps its `keep` likeliest labels by `log_emission` (N, K); `keep` = K is exact. The choice
    does not depend on the tables, so EM never lowers the objective over the kept labels.
    """
    trees, states = root.shape
    log_emission, labels = log_emission.topk(min(keep, states))
    entries = _table_entries(forest, labels, states) + forest.tree[:, None, None] * states**2
    log_root = root.gather(1, labels[:trees]).log()
    found = posterior(forest, log_root, log_emission, transition.flatten()[entries].log())
    pair = transition.new_zeros(transition.numel()).index_add_(0, entries.flatten(), found.pair.flatten())
    at_root = torch.zeros_like(root).scatter_(1, labels[:trees], found.node[:trees])
    return ExpectedCounts(found.log_likelihood, at_root, pair.view(transition.shape))


def _table_entries(forest: Forest, labels: Tensor, states: int) -> Tensor:
    """(N, keep, keep): where each edge's kept pairs of labels lie in a flattened K x K table."""
    return labels[forest.parent][:, :, None] * states + labels[:, None, :]
