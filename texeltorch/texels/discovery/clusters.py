"""Clusters of like, disjoint proposals, judged by their roots alone. They prune the pairs worth matching."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from texeltorch.texels.discovery.proposals import SPOKES, Proposals

EXEMPLARS = 200  # proposals that every other is compared with; bounds the pairs
EXEMPLARS_AT_ONCE = 20  # more leave the cache
MEMBERS = 40  # per cluster; bounds the vote of small, numerous parts
CLUSTERS = 5  # that go on to subtree matching
KIN = 120  # instances of the chosen cluster, once it is widened
PART_SLACK = 0.5  # nats of wholeness under its texel's within which a part could pass for a texel

# Beliefs are odds, scaled so that a clean texel has about 0.2 and the best of chance patches 0.01.
FLAWLESS = 6.0  # the wholeness of belief 1
CHANCE = 0.02  # a belief counts by half here; higher favours crisp parts, lower favours sloppy clumps
FAIR = 0.04  # the belief of a fair texel in a dense pile
SIZE_BONUS = 0.2  # exponent on area beyond 1: chance makes fewer large patches than small ones
PATTERN = 3.1  # nats per unit of correlation between two insides

# Differences that members tolerate, in logs, and for colour in Lab / 100; then those that kin do.
ELONGATION, CONTRAST = 0.3, 0.4
SIZE, COLOUR = 0.96, 0.12
KIN_SIZE, KIN_COLOUR = 2.0, 0.3


@dataclass(frozen=True)
class Mode:
    """A cluster of like, disjoint proposals: a mode of the similarities, and one guess at the texel."""

    members: Tensor  # (M,) proposals, surest first; at least three
    belief: Tensor  # (M,) how whole and how like the others each is
    area: Tensor  # (M,) px
    saving: float  # over calling the members background

    @property
    def diameter(self) -> float:
        """The equivalent diameter of the surest members, in px."""
        return 2 * math.sqrt(float(self.area[:12].median()) / math.pi)


def saving_of(belief: Tensor, area: Tensor) -> Tensor:
    """The members' area, weighed by belief, less the two greatest terms: a pair does not yet repeat."""
    terms = belief * belief / (belief + CHANCE) * area * (area / 1000) ** SIZE_BONUS
    return terms.sum(-1) - terms.topk(2).values.sum(-1)


def clusters(
    proposals: Proposals, diameter: float | None = None, examples: Tensor | None = None
) -> list[Mode]:
    """The unlike clusters that save most; with a hint, those of that `diameter` or round those `examples`."""
    area = proposals.area
    if len(area) < 3:
        return []
    weight = (proposals.wholeness - FLAWLESS).exp()
    if diameter is not None:
        # With the size given, covering more of the picture is no merit, and being whole counts twice.
        weight = (
            weight * weight / (2 * FAIR) * (-3 * (area / (math.pi * diameter**2 / 4)).log().square()).exp()
        )
    exemplars = (
        (weight * area.sqrt()).topk(min(EXEMPLARS, len(area))).indices if examples is None else examples
    )
    near, alike = _likeness(proposals, exemplars, SIZE if examples is None else SIZE / 2, COLOUR)
    others = (weight * near * alike).scatter(
        1, exemplars[:, None], 0
    )  # its likeness to itself is no evidence
    merit = others.scatter(1, exemplars[:, None], others.amax(1, keepdim=True))
    beliefs, members = _disjoint(proposals, merit, MEMBERS)
    savings, modes = saving_of(beliefs, area[members]), []
    for _ in range(CLUSTERS):
        best = savings.argmax()
        chosen = members[best, beliefs[best] > 0]
        if savings[best] <= 0 or len(chosen) < 3:
            break
        modes.append(Mode(chosen, beliefs[best, : len(chosen)], area[chosen], float(savings[best])))
        savings = savings * (near[best, exemplars] < 0.15)
    return modes


def kin_of(proposals: Proposals, mode: Mode, any_size: bool) -> tuple[Tensor, Tensor]:
    """The mode widened to other colours and sizes: disjoint proposals, and their beliefs, 1 being sure."""
    core, wholeness = mode.members[:8], proposals.wholeness

    def likeness_to(some: Tensor) -> Tensor:
        near, alike = _likeness(proposals, some, KIN_SIZE if any_size else SIZE / 2, KIN_COLOUR)
        return (near * alike).scatter(1, some[:, None], 0).topk(min(3, len(some) - 1), 0).values.mean(0)

    # A small one may be a part of one that was missed, if the core's own parts look like whole things too.
    likeness, ratio = likeness_to(core), proposals.area / proposals.area[core, None]
    within = (proposals.shares[core] > 0.9) & (ratio > 0.1) & (ratio < 0.6)
    best = wholeness.masked_fill(~within, -math.inf).max(1)
    parts = best.indices[best.values > wholeness[core] - PART_SLACK].unique()
    if len(parts) >= 3:
        likeness = likeness * (likeness > likeness_to(parts)).index_fill(0, core, True)

    # The odd-coloured one: as whole as the core and of its very form, whatever it looks like inside.
    form = torch.stack([proposals.area.log() / 0.4, proposals.ellipses.elongation.log() / 0.2], 1)
    twin = ((form - form[core].median(0).values).norm(dim=1) < 1) & (
        wholeness > wholeness[core].median() - 0.5
    )
    belief = (wholeness - FLAWLESS).exp() * likeness.maximum(0.7 * likeness[core].median() * twin)
    belief = belief / (belief[core].median() * FAIR).sqrt()

    merit = belief * proposals.area**0.25  # of a whole and its part, the whole
    merit[core[:4]] *= 10
    merits, members = _disjoint(proposals, merit[None], KIN)
    members = members[merits > 0]
    belief, order = belief[members].sort(descending=True, stable=True)
    return members[order], belief


def _likeness(proposals: Proposals, exemplars: Tensor, size: float, colour: float) -> tuple[Tensor, Tensor]:
    """(E, N) likeness in size, shape and colour, and (E, N) that of the pattern inside, at its best turn."""
    mean = proposals.inside.mean((2, 3))
    pattern = proposals.inside - mean[..., None, None]
    contrast = pattern.square().sum(1).mean((1, 2)).sqrt() + 0.02
    form = [
        proposals.area.log() / size,
        proposals.ellipses.elongation.log() / ELONGATION,
        contrast.log() / CONTRAST,
    ]
    looks = torch.cat([torch.stack(form, 1), mean * mean.new_tensor([0.6, 1, 1]) / colour], 1)
    near = (1 + torch.cdist(looks[exemplars], looks).square() / 6) ** -3
    spectra = torch.fft.rfft(pattern / contrast[:, None, None, None], norm="forward").flatten(1, 2)[..., :12]
    spectra = spectra.permute(2, 1, 0).contiguous()  # (frequency, colour and ring, N)
    chunks = (spectra[:, :, exemplars].mH / pattern.shape[2]).split(EXEMPLARS_AT_ONCE, 1)
    turned = (torch.fft.irfft((some @ spectra).permute(1, 2, 0), SPOKES, norm="forward") for some in chunks)
    correlation = torch.cat([each.amax(2) for each in turned])
    return near, (PATTERN * (correlation - 0.7)).exp()


def _disjoint(proposals: Proposals, merit: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each row of `merit` (E, N), the best disjoint proposals' merits (0 = none left) and numbers."""
    picks = []
    for _ in range(count):
        picks.append(merit.max(1))
        merit = proposals.apart.index_select(0, picks[-1].indices).mul_(merit)
    return torch.stack([pick.values for pick in picks], 1), torch.stack([pick.indices for pick in picks], 1)
