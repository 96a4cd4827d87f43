"""How good a picture's result is likely to be, and why. It is fitted by `python -m fitting.verdict`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from texeltorch.detection.inspection import APPEARANCE, COMPLETENESS, SIGNED, Findings
from texeltorch.detection.scoring import Perceptron, table_of
from texeltorch.segmentation.segmenters import Features
from texeltorch.storage import from_state

SHIPPED = Path(__file__).with_name("assessors.pt")
NOTHING = 0.25  # the probability that anything repeats, under which nothing is learned
MANY = 25  # texels from which a picture is learned all the same, and left to its verdict
GOOD, FAILED = 0.75, 0.3  # the expected F from which a result is good, and under which it has failed
# The prior's `inside` under which texels are spurious, if it is also so much less than in training.
SPURIOUS, DROP = 0.6, 0.3
NOISE = 1.15, -1.4  # logs, over the spread: the most extremes and the least detail that noise has


class Verdict(NamedTuple):
    expected_f: float
    verdict: str
    reason: str


@dataclass(frozen=True)
class Assessor:
    """Log-odds from a picture's `compared` findings."""

    repeats: Perceptron  # that anything repeats in a training picture
    belongs: Perceptron  # that the picture shows the learned texture, or an empty field
    f_measure: Perceptron  # its F-measure if so
    right: Perceptron  # that a texel is right, from its score and that F

    @staticmethod
    def shipped(refine: bool) -> "Assessor":
        """For the network's trees, or for the weightless ones."""
        return from_state(
            Assessor, torch.load(SHIPPED, weights_only=True)["network" if refine else "weightless"], "cpu"
        )

    def verdict(self, features: Features, count: int, least_f: float = 0.0) -> Verdict:
        belongs, f = (float(step(features).sigmoid()) for step in (self.belongs, self.f_measure))
        belongs, f = 1.0 if not count and _is_noise(features) else belongs, max(f, least_f)
        if (expected := belongs * f) >= GOOD:
            return Verdict(
                expected, "good", "the outlines fit the learned texel" if count else "the field is empty"
            )
        if belongs < max(f, 0.5):
            reason = "it looks unlike the pictures that the model learned from"
        else:
            reason = (
                "many things seem to be left out"
                if not count or self._lacks_texels(features)
                else "many outlines are uncertain"
            )
        return Verdict(expected, "failed" if expected < FAILED else "doubtful", reason)

    def probabilities(self, features: Features, scores: Tensor) -> Tensor:
        """(N,) that each texel is a true one, rightly outlined."""
        return (
            self.right(texel_features(scores, self.f_measure(features))).sigmoid()
            * self.belongs(features).sigmoid()
        )

    def _lacks_texels(self, features: Features) -> bool:
        """Whether the findings on what was left out lower the expected F more than all the others do."""
        step = self.f_measure
        mended = torch.tensor([name.split(": ")[-1] in COMPLETENESS for name in step.names])
        return bool(
            step.of_table(
                step.mean.where(torch.stack([mended, ~mended]), table_of(features, step.names))
            ).argmax()
            == 0
        )


def _is_noise(features: Features) -> bool:
    """Reading stretches a dim, empty field into loud noise, of any brightness. Unlike lettering it has no
    outliers, and unlike a material it is mostly fine detail."""
    spread, extremes, detail = (features[f"background {what}"] for what in ("spread", "extremes", "detail"))
    return bool(extremes - spread < NOISE[0] and detail - spread > NOISE[1])


def are_spurious(findings: Findings, usual: Findings) -> bool:
    """Whether the prior, which saw the training picture's texels, sees nothing where these were found."""
    return findings.get("vouched", 1) < min(SPURIOUS, usual.get("vouched", 0) - DROP)


def compared(findings: Findings, usual: Findings) -> Features:
    """The findings, how far they are from the `usual` ones of the training picture, and how learning went."""
    features = {"spurious": float(are_spurious(findings, usual))} | findings
    for name, value in usual.items():
        if name.startswith("learning"):
            features[name] = value
        else:
            features[f"change: {name}"] = findings.get(name, math.nan) - value
            if name in APPEARANCE:
                features[f"distance: {name}"] = abs(features[f"change: {name}"])
            if name in SIGNED:
                features[f"sign: {name}"] = math.tanh(100 * findings.get(name, math.nan) * value)
    return dict(zip(features, torch.tensor([[*features.values()]]).T, strict=True))


def texel_features(scores: Tensor, f_measure: Tensor) -> Features:
    """All that `Assessor.right` weighs."""
    return {"score": scores, "F": f_measure.expand_as(scores)}
