"""The texel's generative model (ICCV 2007, section 4) and its estimation by EM (section 5, Eq. 3-4)."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from texeltorch.trees.belief import Posterior, posterior
from texeltorch.trees.forest import Forest
from texeltorch.trees.gaussians import Gaussians, Statistics
from texeltorch.trees.kmeans import kmeans
from texeltorch.trees.subtrees import Subtrees

# Squared property units. Keeps a constant property finite; higher would blur fine real differences.
VARIANCE_FLOOR = 1e-3
BLUR = 0.1  # the same for the Omega that a growing union competes with; higher matches more freely
# Imagined regions of unit variance among all regions: they decide only when there are next to no real ones.
UNIT_PRIOR = 0.25
# Imagined average regions in each Gaussian: more keeps rare pairs of states broad, fewer lets them fit.
GAUSSIAN_PRIOR = 2.0
# Imagined sightings of each root state, each transition, and each state's child and last child.
COUNT_PRIOR = 0.5
# The share of regions that no state explains, and their variance as a multiple of that of all regions.
# This broad tail is what makes a far-off region cheaper to describe alone than as a union node's member.
STRAY_SHARE = 0.05
STRAY_SPREAD = 2.0
# EM stops when a step changes the objective by less than this share of it.
TOLERANCE = 1e-4
EM_STEPS = 15  # at most
MOST_DRAWN = 32  # nodes of a sampled tree


@dataclass(frozen=True)
class Observations:
    """Trees whose nodes each stand for a group of regions that share one hidden state."""

    forest: Forest
    regions: Statistics  # (N,) groups of y_ij, in the forest's order; empty at the roots, which have no j
    children: Tensor  # (N,) float: N_i

    @staticmethod
    def of(forest: Forest, regions: Statistics) -> "Observations":
        """From the groups in the order that the forest was built from."""
        regions, part = regions[forest.source], (forest.parent >= 0).to(regions.count.dtype)
        regions = Statistics(
            regions.count * part, regions.total * part[:, None], regions.squares * part[:, None]
        )
        return Observations(forest, regions, forest.child_counts().to(part.dtype))

    @staticmethod
    def of_trees(trees: Subtrees) -> "Observations":
        """Each region by itself."""
        return Observations.of(trees.forest(), Statistics.of_points(trees.properties.flatten(0, 1)))


@dataclass(frozen=True)
class Generative:
    """The parameters Omega of Eq. 2. Pairs of states are [parent x_j, child x_i]."""

    root: Tensor  # (K,): P(x_1)
    transition: Tensor  # (K, K): P(x_i | x_j)
    emission: Gaussians  # K * K of them: mu and Sigma of each pair of states
    branching: Tensor  # (K,): q = exp(-lambda), in P(N | x) = (1 - q) q^N
    share: Tensor  # (K, K): the share of regions that each pair of states explains
    pooled: Gaussians  # one, of all regions: the centre of the prior

    @property
    def free_parameters(self) -> int:
        """|Omega| of Eq. 5, counted in scalars."""
        states = len(self.root)
        return (states - 1) + states * (states - 1) + 2 * self.emission.mean.numel() + states

    def log_density(self, properties: Tensor) -> Tensor:
        """(...,): log p(y | Omega) of regions (..., D), summed over hidden states; -L_i of Eq. 6."""
        stray = Gaussians(self.pooled.mean, STRAY_SPREAD * self.pooled.variance)
        explained = self.emission.log_density(properties) + ((1 - STRAY_SHARE) * self.share).flatten().log()
        return explained.logsumexp(-1).logaddexp(
            stray.log_density(properties)[..., 0] + math.log(STRAY_SHARE)
        )

    def blurred(self, trust: float) -> "Generative":
        """Omega with its Gaussians drawn to the one of Algorithm 1, step 1: all the way at `trust` 0.

        None is tighter than BLUR, or else four like holes would be as cheap outside a union as within it.
        """
        blend = self.emission.as_prior(trust) + self.pooled.as_prior(1 - trust)
        return replace(self, emission=Gaussians.fit(blend, BLUR))

    def infer(self, seen: Observations, strays: bool = False) -> Posterior:
        """The E-step: the hidden states' posteriors, and Eq. 2 summed over them.

        With `strays`, each region may instead come from a unit Gaussian, which is the same for every Omega.
        Then no odd region can decide alone between two of them.
        """
        log_node = torch.addr((1 - self.branching).log()[:, None], self.branching.log(), seen.children).T
        log_edge = self.emission.log_likelihood(seen.regions)
        if strays:
            stray = Gaussians.unit(self.pooled.mean).log_likelihood(seen.regions) + math.log(STRAY_SHARE)
            log_edge = stray.logaddexp(log_edge + math.log1p(-STRAY_SHARE))
        log_edge = log_edge.unflatten(1, self.transition.shape).add_(self.transition.log())
        return posterior(seen.forest, self.root.log(), log_node, log_edge)

    def log_likelihood(self, trees: Subtrees) -> Tensor:
        """(B,): log p(tree | Omega), by belief propagation."""
        return self.infer(Observations.of_trees(trees), strays=True).log_likelihood

    def states(self, trees: Subtrees) -> Tensor:
        """(B, n, K): the posterior of each node's hidden state; 0 at padding."""
        seen, found = Observations.of_trees(trees), self.root.new_zeros(trees.parent.numel(), len(self.root))
        found[seen.forest.source] = self.infer(seen, strays=True).node
        return found.unflatten(0, trees.parent.shape)

    def sample(self, count: int, seed: int) -> Subtrees:
        """Trees drawn from Eq. 2, on the CPU. One that would pass MOST_DRAWN nodes stops there."""
        generator, transition = torch.Generator().manual_seed(seed), self.transition.cpu()
        parent, nodes = torch.full((count, MOST_DRAWN), -1), torch.arange(MOST_DRAWN)
        state, size = torch.zeros_like(parent), torch.ones(count, 1, dtype=torch.long)
        state[:, 0] = self.root.cpu().multinomial(count, True, generator=generator)
        for node in range(MOST_DRAWN):
            draw = 1 - torch.rand(count, 1, generator=generator)
            children = (draw.log() / self.branching.cpu()[state[:, node, None]].log()).long() * (node < size)
            born = (nodes >= size) & (nodes < size + children)
            drawn = transition[state[:, node]].multinomial(MOST_DRAWN, True, generator=generator)
            parent, state, size = parent.masked_fill(born, node), drawn.where(born, state), size + children
        pair = state.gather(1, parent.clamp(min=0)) * len(transition) + state
        y = torch.normal(
            self.emission.mean.cpu()[pair], self.emission.variance.cpu()[pair].sqrt(), generator=generator
        )
        return Subtrees(parent, nodes < size, y * (parent >= 0)[..., None]).trimmed()

    def log_prior(self) -> Tensor:
        """log p(Omega), up to a constant."""
        probabilities = torch.cat([self.root, self.transition.flatten(), self.branching, 1 - self.branching])
        gaussians = self.emission.log_likelihood(self.pooled.as_prior(GAUSSIAN_PRIOR))
        return COUNT_PRIOR * probabilities.log().sum() + gaussians.sum()


def initialise(seen: Observations, K: int, seed: int) -> Generative:
    """Step 1 of Algorithm 1, with states told apart by k-means++: equal states are a fixed point of EM."""
    regions, roots = seen.regions, seen.forest.tree_count
    node = regions.count.new_full((len(regions.count), K), 1 / K)
    if len(node) > roots:
        node[roots:] = one_hot(kmeans(regions.mean[roots:], K, seed)[1], K)
    pair = node[seen.forest.parent][:, :, None] * node[:, None, :]
    pair[:roots] = 0
    return restarted(seen, node, pair)


def restarted(seen: Observations, node: Tensor, pair: Tensor) -> Generative:
    """The M-step for new observations, whose own Gaussian is the centre of the prior."""
    everything = seen.regions.weighted(torch.ones_like(seen.regions.count)[:, None])
    prior = Gaussians.unit(everything.total).as_prior(UNIT_PRIOR)
    return maximise(seen, node, pair, Gaussians.fit(everything + prior, VARIANCE_FLOOR))


def fit_generative(trees: Subtrees, K: int, seed: int) -> Generative:
    """Omega for trees that have no union."""
    seen = Observations.of_trees(trees)
    return run_em(initialise(seen, K, seed), seen, EM_STEPS)[0]


def maximise(seen: Observations, node: Tensor, pair: Tensor, pooled: Gaussians) -> Generative:
    """The M-step (Eq. 4) from the posteriors `node` (N, K) and `pair` (N, K, K), under the priors."""
    root = node[: seen.forest.tree_count].sum(0) + COUNT_PRIOR
    edges = pair.sum(0) + COUNT_PRIOR
    regions = seen.regions.weighted(pair.flatten(1)) + pooled.as_prior(GAUSSIAN_PRIOR)
    children, parents = seen.children @ node + COUNT_PRIOR, node.sum(0) + COUNT_PRIOR
    return Generative(
        root=root / root.sum(),
        transition=edges / edges.sum(1, keepdim=True),
        emission=Gaussians.fit(regions, VARIANCE_FLOOR),
        branching=children / (children + parents),
        share=(regions.count / regions.count.sum()).view_as(edges),
        pooled=pooled,
    )


def run_em(model: Generative, seen: Observations, steps: int) -> tuple[Generative, list[float]]:
    """At most `steps` EM steps: the new model, and log-likelihood plus log-prior before each step."""
    objective: list[float] = []
    for _ in range(steps):
        found = model.infer(seen)
        objective.append(float(found.log_likelihood.sum() + model.log_prior()))
        model = maximise(seen, found.node, found.pair, model.pooled)
        if len(objective) > 1 and objective[-1] - objective[-2] <= TOLERANCE * abs(objective[-2]):
            break
    return model, objective
