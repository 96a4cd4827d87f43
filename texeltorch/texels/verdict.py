"""How good a picture's result is likely to be, and why."""

import math
from typing import NamedTuple

import torch

from texeltorch.segmentation.segmenters import Features
from texeltorch.texels.inspection import LIKENESS, LOOKS, Findings
from texeltorch.texels.scoring import Perceptron

GOOD, FAILED = 0.8, 0.3  # the expected F from which a result is good, and under which it has failed
CHANGED = "change in "
# A reason, and the findings that speak of it. All others speak of UNSURE.
REASONS = {
    "it looks unlike the pictures that the model learned from": (
        *LOOKS,
        *(f"likeness of {what}" for what in LIKENESS),
        *("brightness", "redness", "blueness", "spread", "skew", "detail", "texels against the picture"),
    ),
    "many things seem to be left out": (
        *("count", "cover", "rejected", "rejected area"),
        *("things outside", "centres outside", "small things outside"),
    ),
}
UNSURE = "many outlines are uncertain"


class Verdict(NamedTuple):
    expected_f: float
    verdict: str
    reason: str


def compared(findings: Findings, usual: Findings) -> Features:
    """All that `Scorer.picture` weighs: the findings, and how far they are from the training picture's."""
    changes = {CHANGED + name: value - usual[name] for name, value in findings.items() if name in usual}
    sizes = {
        f"{CHANGED}{CHANGED}{name}": abs(changes[CHANGED + name])
        for name in REASONS[next(iter(REASONS))]
        if CHANGED + name in changes and not name.startswith("likeness")
    }
    history = {name: value for name, value in usual.items() if name.startswith("learning")}
    return {name: torch.tensor([value]) for name, value in (findings | changes | sizes | history).items()}


def verdict_of(step: Perceptron, features: Features, count: int) -> Verdict:
    """The reason is the group of findings that would raise the expected F most, if it were as usual."""
    expected = float(step(features).sigmoid())
    if expected >= GOOD:
        return Verdict(
            expected, "good", "the outlines fit the learned texel" if count else "the field is empty"
        )
    about = [
        next((reason for reason, own in REASONS.items() if name.replace(CHANGED, "") in own), UNSURE)
        for name in step.names
    ]
    table, reasons = (
        torch.tensor([float(features.get(name, math.nan)) for name in step.names]),
        [*REASONS, UNSURE],
    )
    mended = torch.tensor([[own == reason for own in about] for reason in reasons]) & ~table.isnan()
    reason = reasons[int(step.of_table(step.mean.where(mended, table)).argmax())]
    return Verdict(expected, "failed" if expected < FAILED else "doubtful", reason)
