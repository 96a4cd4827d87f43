"""The one scorer. `python -m fitting.scorer` fits all its weights on drawn scenes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.detection.density import Density
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.patterns import PATTERNS
from texeltorch.segmentation.segmenters import Features
from texeltorch.storage import from_state

SHIPPED = Path(__file__).with_name("scorers.pt")
TWIN = 0.65  # IoU from which two candidates are readings of one thing
NESTED = 0.7  # share of a candidate within a larger one, from which it is a part of that
UNION = "similarity to the union"  # NaN for a kind without parts
ABSENT = -6.0  # the log-odds of a whole, part or twin that is not there


@dataclass(frozen=True)
class Perceptron:
    """Log-odds from named features. One that is absent or NaN counts as unknown."""

    names: list[str]
    mean: Tensor  # (D,)
    deviation: Tensor  # (D,)
    weights: list[Tensor]  # the first layer takes the D features, and whether each is unknown
    biases: list[Tensor]

    def __call__(self, features: Features) -> Tensor:
        return self.of_table(table_of(features, self.names))

    def of_table(self, table: Tensor) -> Tensor:
        """(N,) from (N, D) features."""
        x = torch.cat([((table - self.mean) / self.deviation).nan_to_num().clamp(-5, 5), table.isnan()], 1)
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            x = F.silu(F.linear(x, weight, bias))
        return F.linear(x, self.weights[-1], self.biases[-1])[:, 0]

    def trained(self, batches: Iterable[tuple[Tensor, Tensor, float]], decay: float = 0.0) -> "Perceptron":
        """After a step of AdamW on the logistic loss of each table, its targets, and a rate.

        It is written out here because the first use of `torch.optim` takes longer than all these steps.
        """
        flat = torch.cat([one.flatten() for one in self.weights + self.biases]).requires_grad_()
        mean, square = torch.zeros(2, len(flat))
        for step, (table, target, rate) in enumerate(batches, 1):
            with torch.enable_grad():
                loss = F.binary_cross_entropy_with_logits(self._with(flat).of_table(table), target)
            (gradient,) = torch.autograd.grad(loss, flat)
            mean.lerp_(gradient, 0.1 / (1 - 0.9**step))
            square.lerp_(gradient.square(), 0.001 / (1 - 0.999**step))
            flat.data.mul_(1 - rate * decay).addcdiv_(mean, square.sqrt() + 1e-8, value=-rate)
        return self._with(flat.detach())

    def _with(self, flat: Tensor) -> "Perceptron":
        old = self.weights + self.biases
        new = [
            part.view_as(one) for part, one in zip(flat.split([one.numel() for one in old]), old, strict=True)
        ]
        return replace(self, weights=new[: len(self.weights)], biases=new[len(self.weights) :])


def quality(iou: Tensor) -> Tensor:
    """The target of the steps that rank candidates: 0 for a half of a thing, and 1 for a true outline."""
    return ((iou - 0.48) / 0.36).clamp(0, 1).pow(0.7)


def table_of(features: Features, names: list[str]) -> Tensor:
    """(N, D), with NaN for the features that are absent."""
    unknown = torch.full_like(next(iter(features.values())), math.nan)
    return torch.stack([features.get(name, unknown) for name in names], 1)


@dataclass(frozen=True)
class Scorer:
    """Three steps, each of which knows more of fewer regions."""

    region: Perceptron  # is this region a thing? From its own features
    candidate: (
        Perceptron  # is it a texel, well outlined? Also from its place in the hierarchy, and the density
    )
    texel: Perceptron  # is this chosen candidate right? Also from what its neighbours leave of it
    union: float  # log-odds that the last step adds for each deviation of its subtree's likelihood ratio

    def final(self, features: Features) -> Tensor:
        """(N,) by the last step. The union's evidence is added, so that more of it never lowers a score."""
        return self.texel(features) + self.union * features[UNION].nan_to_num().clamp(-4, 2)

    def scores(self, candidates: Candidates, density: Density | None, parts: bool = False) -> Tensor:
        """(N,) by the second step."""
        return self.weigh(candidate_features(candidates, density), parts)

    def weigh(self, features: Features, parts: bool) -> Tensor:
        """It was fitted on whole things. If a hint has chosen `parts`, their looks must make up for that."""
        if not parts:
            return self.candidate(features)
        lead = features["likeness of looks"] - features["usual likeness of looks"].clamp(min=-2)
        return self.candidate(features).clamp(min=-1) + 3 * (lead + 0.6).clamp(max=0.6)

    @staticmethod
    def shipped(refine: bool) -> "Scorer":
        """For the network's trees, or for the weightless ones."""
        return from_state(
            Scorer, torch.load(SHIPPED, weights_only=True)["network" if refine else "weightless"], "cpu"
        )


def candidate_features(candidates: Candidates, density: Density | None) -> Features:
    """All that `Scorer.candidate` weighs.

    Before a `density` is learned, that of whatever seems a thing in the picture stands in, of any size.
    Then it also counts whether a candidate's look-alikes have the same context: whether they all have parts
    of one size in one place, or all lie within wholes.
    """
    evidence, pairs, zoom = candidates.evidence, candidates.overlaps, candidates.zoom.log2()
    one, other, iou = pairs.one, pairs.other, pairs.iou
    probability, growth = evidence.sigmoid(), (pairs.share / pairs.other_share).log()
    its_evidence, its_probability, finer = (
        evidence.take(other),
        probability.take(other),
        zoom[other] - zoom[one],
    )

    def best(values: Tensor, among: Tensor, otherwise: float) -> Tensor:
        values = values.masked_fill(~among, otherwise)
        return torch.full_like(evidence, otherwise).scatter_reduce_(0, one, values, "amax")

    def total(values: Tensor, among: Tensor) -> Tensor:
        return torch.zeros_like(evidence).index_add_(0, one, values * among)

    twin = iou > TWIN
    whole, part = ~twin & (pairs.share > NESTED), ~twin & (pairs.other_share > NESTED)
    twins = probability + total(its_probability, twin)
    once = (probability.square() / twins)[other]  # the probability of a thing, shared out among its twins
    offset = (candidates.centre[one] - candidates.centre[other]).norm(dim=1) / candidates.diameter[one]
    parts = total(once, part)
    context = {
        "evidence": evidence,
        "pattern": torch.stack([candidates.features[name] for name in PATTERNS]).amax(0),
        "wholes": total(once, whole),
        "area of wholes": total(once * growth, whole),
        "evidence of a whole": best(its_evidence, whole, ABSENT),
        "parts": parts.log1p(),
        "area of parts": total(once * pairs.share, part),
        "area of the likeliest part": best(its_probability * pairs.share, part, 0),
        "offset of parts": total(once * offset, part) / (parts + 0.05),
    }
    likeness = (
        density.likeness(candidates)
        if density
        else Density.of(candidates, probability.pow(3) / twins).likeness(candidates, context)
    )
    features = (
        candidates.features
        | context
        | likeness
        | {
            "finer zooms": (candidates.finest_zoom.log2() - zoom).clamp(max=1.5),
            "twin at a finer zoom": best(iou, finer > 0, 0),
            "twin at a coarser zoom": best(iou, finer < 0, 0),
            "twins": twins,
            "agreement of twins": total(its_probability * iou.pow(4), twin),
            "area against its twins": total(its_probability * growth, twin) / twins,
        }
    )
    relations = {
        "twin": twin,
        "whole": whole,
        "part": part,
        "large part": part & (growth > -1.5),
        "rival": ~(twin | whole | part),
    }
    plausibility = (likeness["likeness of all"] + F.logsigmoid(evidence)).take(other)
    for name, among in relations.items():
        features[f"evidence of a {name}"] = best(its_evidence, among, ABSENT)
        features[f"likeness of a {name}"] = best(plausibility, among, 2 * ABSENT)
    return features
