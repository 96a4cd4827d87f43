"""The default rule: a linear read-out of how a picture's regions and their parents fill the primitives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from texeltorch.classification.primitives import Dictionary, region_weights
from texeltorch.classification.regions import RegionForest
from texeltorch.trees.belief import NEGLIGIBLE

# Divides the emissions' logarithms: more shares a region among more primitives, steadier but blunter.
TEMPERATURE = 2.0
# Added to a primitive's share of the picture, in average shares: more mutes primitives that are hardly used.
SHARE_FLOOR = 0.3
# Of the three blocks of `statistics` and the `moments`, each scaled to unit variance over the training set.
BLOCK_WEIGHTS = (0.15, 1.0, 0.3, 0.6)
RIDGE = 0.003  # against the training set's unit variance: more is smoother, and fits less closely
# The factors from scores to log-odds among which cross-validation chooses.
INVERSE_TEMPERATURES = torch.logspace(math.log10(2), 2, 60)


@dataclass(frozen=True)
class Readout:
    """Log-odds of the C classes, linear in a picture's statistics."""

    weight: Tensor  # (D, C)
    bias: Tensor  # (C,)

    def log_odds(self, dictionary: Dictionary, trees: Sequence[RegionForest], moments: Tensor) -> Tensor:
        """(B, C), up to a constant for each picture."""
        rows = torch.stack([torch.cat(statistics(dictionary, tree)) for tree in trees])
        return torch.addmm(self.bias, torch.cat([rows, moments], 1), self.weight)


def statistics(dictionary: Dictionary, tree: RegionForest) -> list[Tensor]:
    """Three flat blocks that sum up a picture of any size: a Fisher vector (Perronnin et al., 2010).

    For each primitive: its share of the regions, how they differ from its mean, and how their parents differ
    from them. Each block has signed square roots and unit length, so that no single primitive decides.
    """
    points, primitives = dictionary.standardise(tree), dictionary.primitives
    weights, parent = region_weights(tree.scale).to(points.device), tree.parent.to(points.device)
    posterior = primitives.log_density(points)
    posterior.sub_(posterior.amax(1, keepdim=True)).div_(TEMPERATURE).clamp_(min=NEGLIGIBLE / 2).exp_()
    posterior *= weights[:, None] / posterior.sum(1, keepdim=True)
    to_parent = (points.index_select(0, parent.clamp(min=0)) - points) * (parent >= 0)[:, None]
    share = posterior.sum(0)[:, None]
    total, total_to_parent = (posterior.T @ torch.cat([points, to_parent], 1)).chunk(2, 1)
    residual = (total - share * primitives.mean) * primitives.variance.rsqrt()
    gain = (share + SHARE_FLOOR / len(share)).rsqrt()
    blocks = share, residual * gain, total_to_parent * gain
    return [normalize((block.sign() * block.abs().sqrt()).flatten(), dim=0) for block in blocks]


def learn_readout(
    dictionary: Dictionary, trees: Sequence[RegionForest], moments: Tensor, labels: Tensor
) -> Readout:
    """Ridge regression on to the `labels` (N,) of pictures, from their N * V `trees`, picture by picture."""
    device, viewpoints = dictionary.centre.device, len(trees) // len(labels)
    sizes = [*map(len, statistics(dictionary, trees[0])), moments.shape[1]]
    rows = torch.empty(len(trees), sum(sizes), device=device)
    for row, tree, last in zip(rows, trees, moments, strict=True):
        torch.cat([*statistics(dictionary, tree), last], out=row)
    centre = rows.mean(0)
    rows -= centre
    gain = torch.empty_like(centre)
    for block, factor, share in zip(rows.split(sizes, 1), gain.split(sizes), BLOCK_WEIGHTS, strict=True):
        variance = torch.linalg.vector_norm(block, dim=1).square().mean().clamp(min=1e-6)
        factor.copy_((share / sum(BLOCK_WEIGHTS) / variance).sqrt())
    rows *= gain

    targets = one_hot(labels).double().repeat_interleave(viewpoints, 0)
    fit = ridge((rows @ rows.T).cpu().double() + 1, targets, viewpoints, RIDGE)
    # Temperature scaling. One imagined mistake keeps a faultless run from claiming certainty.
    scores, smoothing = fit.held_out[::viewpoints], 1 / (len(labels) + 1)
    best = min(
        INVERSE_TEMPERATURES, key=lambda t: cross_entropy(t * scores, labels, label_smoothing=smoothing)
    )
    dual = (best * fit.dual).float().to(device)
    weight = gain[:, None] * (rows.T @ dual)
    return Readout(weight, dual.sum(0) - centre @ weight)


class RidgeFit(NamedTuple):
    """Kernel ridge regression, which is also the posterior of a Gaussian process."""

    dual: Tensor  # (N, C) coefficients
    cholesky: Tensor  # (N, N) of the regularised Gram matrix
    held_out: Tensor  # (N, C) each row's prediction, were its group left out
    held_out_variance: Tensor  # (N,) of that: the row's squared distance from the span of the other groups


def ridge(gram: Tensor, targets: Tensor, group: int, penalty: float) -> RidgeFit:
    """Fit once, and leave out each run of `group` rows in closed form."""
    cholesky = torch.linalg.cholesky(gram.diagonal_scatter(gram.diagonal() + penalty))
    inverse = torch.cholesky_inverse(cholesky)
    dual, blocks = inverse @ targets, inverse.unflatten(0, (-1, group)).unflatten(2, (-1, group))
    covariance = torch.linalg.inv(blocks.diagonal(dim1=0, dim2=2).permute(2, 0, 1))
    error = (covariance @ dual.unflatten(0, (-1, group))).flatten(0, 1)
    return RidgeFit(dual, cholesky, targets - error, covariance.diagonal(dim1=1, dim2=2).flatten())
