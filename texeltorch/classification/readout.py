"""The default rule: a linear read-out of how a picture's regions and their parents fill the primitives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from texeltorch.classification.primitives import Dictionary, region_weights
from texeltorch.classification.regions import Regions
from texeltorch.trees.belief import NEGLIGIBLE

# Divides the emissions' logarithms: more shares a region among more primitives, steadier but blunter.
TEMPERATURE = 2.0
# Added to a primitive's share of the picture, in average shares: more mutes primitives that are hardly used.
SHARE_FLOOR = 0.3
COVARIANCE_FLOOR = 0.02  # of an average direction's variance
# Of the four blocks of `statistics`, each first scaled to unit variance over the training set.
BLOCK_WEIGHTS = (0.15, 1.0, 0.3, 0.6)
RIDGE = 0.003  # against the training set's unit variance: more is smoother, and fits less closely
# The factors from scores to log-odds among which cross-validation chooses.
SHARPNESS = torch.logspace(math.log10(2), 2, 60)


@dataclass(frozen=True)
class Readout:
    """Log-odds of the C classes, linear in a picture's statistics."""

    weight: Tensor  # (D, C)
    bias: Tensor  # (C,)

    def log_odds(self, dictionary: Dictionary, pictures: Sequence[Regions]) -> Tensor:
        """(B, C), up to a constant for each picture."""
        rows = torch.stack([torch.cat(statistics(dictionary, picture)) for picture in pictures])
        return torch.addmm(self.bias, rows, self.weight)


def statistics(dictionary: Dictionary, regions: Regions) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Four flat blocks that sum up a picture, whatever its size.

    For each primitive: its share of the regions; how they differ from its mean (a Fisher vector); and how
    their parents differ from them. Last, the mean and the log-covariance of all the regions.
    """
    points, primitives = dictionary.standardise(regions), dictionary.primitives
    weights, parent = region_weights(regions.scale).to(points.device), regions.parent.to(points.device)
    member = primitives.log_density(points)
    member = member.sub_(member.amax(1, keepdim=True)).div_(TEMPERATURE).clamp_(min=NEGLIGIBLE / 2).exp_()
    member *= weights[:, None] / member.sum(1, keepdim=True)
    to_parent = (points.index_select(0, parent.clamp(min=0)) - points) * (parent >= 0)[:, None]
    share = member.sum(0)[:, None]
    total, total_to_parent = (member.T @ torch.cat([points, to_parent], 1)).chunk(2, 1)
    trust = (share + SHARE_FLOOR / len(share)).rsqrt()
    residual = (total - share * primitives.mean) * primitives.variance.rsqrt()

    mean = weights @ points
    centred = points - mean
    variance, directions = torch.linalg.eigh(((centred.T * weights) @ centred).cpu())  # MPS has no eigh
    log_covariance = (directions * (variance.clamp(min=0) + COVARIANCE_FLOOR).log()) @ directions.T
    spread = torch.cat([log_covariance.flatten().to(mean.device), 2 * mean])
    return _tempered(share), _tempered(residual * trust), _tempered(total_to_parent * trust), spread


def _tempered(block: Tensor) -> Tensor:
    """Signed square roots at unit length, so that no single primitive decides."""
    return normalize((block.sign() * block.abs().sqrt()).flatten(), dim=0)


def learn_readout(dictionary: Dictionary, pictures: Sequence[Sequence[Regions]], labels: Tensor) -> Readout:
    """Ridge regression on to the `labels` (N,) of `pictures`, each of which is given in V views."""
    device, views = dictionary.centre.device, len(pictures[0])
    sizes = [len(block) for block in statistics(dictionary, pictures[0][0])]
    rows = torch.empty(len(pictures) * views, sum(sizes), device=device)
    for row, view in zip(rows, (view for picture in pictures for view in picture), strict=True):
        torch.cat(statistics(dictionary, view), out=row)
    centre = rows.mean(0)
    rows -= centre
    gain = torch.empty_like(centre)
    for block, factor, share in zip(rows.split(sizes, 1), gain.split(sizes), BLOCK_WEIGHTS, strict=True):
        variance = torch.linalg.vector_norm(block, dim=1).square().mean().clamp(min=1e-6)
        factor.copy_((share / sum(BLOCK_WEIGHTS) / variance).sqrt())
    rows *= gain

    targets = one_hot(labels).double()
    dual, held_out = ridge((rows @ rows.T).cpu().double() + 1, targets.repeat_interleave(views, 0), views)
    dual = (dual * _sharpness(held_out[::views], labels)).float().to(device)
    weight = gain[:, None] * (rows.T @ dual)
    return Readout(weight, dual.sum(0) - centre @ weight)


def ridge(gram: Tensor, targets: Tensor, group: int) -> tuple[Tensor, Tensor]:
    """Kernel ridge regression: its coefficients, and each row's prediction were its `group` rows left out."""
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram.diagonal_scatter(gram.diagonal() + RIDGE)))
    dual = inverse @ targets
    own = (
        inverse.unflatten(0, (-1, group)).unflatten(2, (-1, group)).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
    )
    return dual, targets - torch.linalg.solve(own, dual.unflatten(0, (-1, group))).flatten(0, 1)


def _sharpness(held_out: Tensor, labels: Tensor) -> float:
    """The factor that makes held-out scores (N, C) the best log-odds.

    One imagined mistake is spread over the pictures, so that a faultless run does not claim certainty.
    """
    losses = [
        torch.nn.functional.cross_entropy(factor * held_out, labels, label_smoothing=1 / (len(labels) + 1))
        for factor in SHARPNESS
    ]
    return float(SHARPNESS[torch.stack(losses).argmin()])
