"""Choosing the level (ICCV 2007, section 3): part or whole, texel or clump, by description length.

A candidate's score is a log-odds: the nats by which calling it a texel shortens the description. A level is
a population of candidates of one size and look. It saves what its members save, but two of them are spent on
describing it; so what occurs once or twice saves nothing. A whole also saves what its parts would have, as
far as those occur in such wholes: fully if they never occur elsewhere, and hardly at all if it is a chance
clump of things that mostly lie alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from texeltorch.detection.density import coordinates
from texeltorch.detection.scoring import NESTED, TWIN
from texeltorch.detection.selection import select
from texeltorch.segmentation.candidates import Candidates
from texeltorch.trees.kmeans import kmeans, nearest_centre

MOST_LEVELS = 8  # populations told apart
LEVEL_MEMBERS = 8  # that each has on average, at least
POWER = 3  # of the share of a level that lies within wholes; more asks that fewer parts lie alone
SPENT = 2  # members that describe a level's distribution
DUST = 8.0, 2.0  # px and nats: a level of narrower members that each save less is dust, beside any other
SURE = -0.5  # nats from which a candidate is a member; lower gives more pseudo-labels, and more false ones


@dataclass(frozen=True)
class Level:
    """One thing that repeats in the training picture, with the hints that select it."""

    diameter: float  # px
    count: int
    example: list[int]  # x0, y0, x1, y1 of one instance
    thumbnail: Tensor  # (h, w, 3) uint8, with instances outlined


def choose(pictures: Sequence[Candidates], scores: Sequence[Tensor]) -> list[Tensor]:
    """The texels of each picture, disjoint and the surest first. All are empty if nothing repeats."""
    members = [distinct(candidates, own, SURE) for candidates, own in zip(pictures, scores, strict=True)]
    places = [coordinates(candidates) for candidates in pictures]
    points = torch.cat([place[member] for place, member in zip(places, members, strict=True)])
    if len(points) <= SPENT:
        return [torch.zeros(0, dtype=torch.long) for _ in pictures]
    centres, _ = kmeans(points, min(MOST_LEVELS, 1 + len(points) // LEVEL_MEMBERS), seed=0)
    levels = [nearest_centre(place, centres) for place in places]
    texels, tallies = zip(
        *map(partial(_compete, len(centres)), pictures, scores, members, levels), strict=True
    )
    count, width, saved, saved_by_wholes = torch.stack(tallies).unbind(1)
    # A level that mostly lies within wholes is one of parts, even where its whole was missed.
    pays = (count.sum(0) > SPENT) & (saved.sum(0) > saved_by_wholes.sum(0))
    is_dust = (width.sum(0) < DUST[0] * count.sum(0)) & (saved.sum(0) < DUST[1] * count.sum(0))
    pays &= ~(is_dust & (pays & ~is_dust).any())
    return [
        own[pays[level[own]] & ~odd]
        for own, level, odd in zip(texels, levels, _odd_ones(saved * pays), strict=True)
    ]


def _compete(
    levels: int, candidates: Candidates, scores: Tensor, member: Tensor, level: Tensor
) -> tuple[Tensor, Tensor]:
    """The disjoint candidates of one picture that save most. And (4, levels): how many of them each level
    has, their total width, the nats that they save, and those of its members that became parts of others."""

    def by_level(values: Tensor) -> Tensor:
        return torch.zeros(levels).index_add_(0, level, values)

    def within(wholes: Tensor) -> Tensor:
        return torch.zeros_like(scores).index_fill_(0, part[wholes[whole]], 1)

    pairs, nats = candidates.overlaps, (scores - SURE).clamp(min=0)
    nested = (pairs.iou < TWIN) & (pairs.share > NESTED) & member[pairs.one]
    part, whole = pairs.one[nested], pairs.other[nested]
    nested_share = by_level(nats * within(nats > 0)) / (by_level(nats * member) + 1e-6)
    gain = nats.index_add(0, whole, nested_share[level[part]] ** POWER * nats[part]) * (nats > 0)
    texels = select(candidates, gain, 0)
    taken = torch.zeros_like(member).index_fill_(0, texels, True)
    summed = taken.float(), candidates.diameter * taken, nats * taken, nats * within(taken)
    tally = torch.stack([*map(by_level, summed)])
    return texels[scores[texels].argsort(descending=True, stable=True)], tally


def distinct(candidates: Candidates, scores: Tensor, floor: float) -> Tensor:
    """(N,) bool: above `floor`, and the best reading of its thing."""
    pairs, rank = candidates.overlaps, scores.argsort(stable=True).argsort()
    beaten = pairs.one[(pairs.iou > TWIN) & (rank[pairs.other] > rank[pairs.one])]
    return (scores > floor).index_fill_(0, beaten, False)


def _odd_ones(nats: Tensor) -> Tensor:
    """(P,) bool from what each level saves in each picture (P, L): those that mostly hold what no other
    picture does, while most of the others agree."""
    shares = nats / (nats.sum(1, keepdim=True) + 1e-6)
    agreement = torch.minimum(shares, shares.sum(0) - shares).sum(1)
    return agreement < agreement.median() / 4
