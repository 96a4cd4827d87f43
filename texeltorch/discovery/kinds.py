"""How many kinds of texel there are, and which is which, by the length of their description.

A group of texels is described by a Gaussian. Split in two, it is described by each texel's side and by two
Gaussians of one covariance. With J the squared Mahalanobis distance between their means, n texels in shares
p and q save (n / 2) log(1 + p q J) nats, and pay n H(p) for naming the sides. A spread of size or shade,
however wide, saves less than it pays. It takes a gap.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from texeltorch.settings import MOST_KINDS

MEAN_COST = 1.7  # nats for a second mean, for each e-fold of the texels
SPECTRUM_AXES = 3  # principal axes of the ring spectra that are described
MARKED_SHARE = 0.8  # of a group that must have parts, for its markings to count; a bean may lie face down
# Where each side has subtrees of one form, those already name the sides. The naming cost falls by up to this
# much, as the share of texels that have their side's form rises through this range.
FORM_REBATE, FORM_SHARES = 0.7, (0.7, 0.9)
PATIENCE = 2  # splits that are tried after the last that paid
STEPS = 4  # of moving each texel to the nearer side


class Terms(NamedTuple):
    """What a split must meet."""

    naming_cost: float  # nats for each nat of H(p); no real spread is Gaussian, so 1 cuts up any large sample
    margin: float  # nats more that each kind costs, so that chance seldom makes one
    least_texels: int  # on either side
    least_share: float


BY_ROOTS = Terms(1.15, 2.8, 3, 0.06)
BY_MARKINGS = Terms(1.7, 6.0, 5, 0.22)  # stricter, as a hidden or ill-outlined texel seems marked otherwise
ON_DEMAND = Terms(1.0, 1.5, 1, 0.0)  # when a user asks for more kinds than those allow


class Split(NamedTuple):
    gain: float  # nats
    sides: tuple[Tensor, ...]


@dataclass(frozen=True)
class Sample:
    """N texels. Their properties are in units that two of one kind often differ by."""

    roots: Tensor  # (N, R)
    spectra: Tensor  # (N, D) by `ring_spectra`
    parent: Tensor  # (N, n) of their subtrees

    def sorted(self, among: Tensor, count: int | None) -> tuple[list[Tensor], list[float]]:
        """The members of each kind, and the nats that 1, 2, ... kinds save. None chooses the `count`."""
        sortings, gains, splits = [[among]], [0.0], [self._best_split(among, count)]
        while len(sortings) < (count or min(MOST_KINDS, gains.index(max(gains)) + 1 + PATIENCE)):
            best = max(range(len(splits)), key=lambda number: splits[number].gain)
            gain, sides = splits.pop(best)
            if not sides:
                break
            sortings.append([*sortings[-1][:best], *sortings[-1][best + 1 :], *sides])
            gains.append(gains[-1] + gain)
            splits += [self._best_split(side, count) for side in sides]
        return sortings[-1 if count else gains.index(max(gains))], gains

    def parted(self, group: Tensor, apart: Tensor, kept: Tensor) -> tuple[Tensor, ...]:
        """A group in two: the texels that are like `kept`, if any are given, and those like `apart`."""
        points = self._points(group, self._is_marked(group))
        is_apart, is_kept = torch.isin(group, apart), torch.isin(group, kept)
        side = is_apart
        for _ in range(STEPS):
            rest = is_kept if side is is_apart and len(kept) else ~side
            near, far = ((points - points[one].mean(0)).norm(dim=1) for one in (side, rest))
            side = (near < far) & ~is_kept | is_apart
        return group[~side], group[side]

    def _is_marked(self, group: Tensor) -> bool:
        return bool((self.parent[group] >= 0).any(1).float().mean() >= MARKED_SHARE)

    def _points(self, group: Tensor, with_markings: bool) -> Tensor:
        roots, spectra = (one[group].double() - one[group].mean(0) for one in (self.roots, self.spectra))
        if not with_markings:
            return roots
        return torch.cat([roots, spectra[:, :1], _principal(spectra[:, 1:], SPECTRUM_AXES)], 1)

    def _best_split(self, group: Tensor, count: int | None) -> Split:
        splits = [_split(group, self._points(group, False), BY_ROOTS)]
        if self._is_marked(group) or count and (self.parent[group] >= 0).any():
            counts = torch.stack([(self.parent[group] >= least).sum(1) for least in (0, 1)], 1)
            form = one_hot(counts.unique(dim=0, return_inverse=True)[1])  # so many parts, so many nested
            splits.append(_split(group, self._points(group, True), BY_MARKINGS, form.double()))
        best = max(splits, key=lambda split: split.gain)
        return _split(group, self._points(group, False), ON_DEMAND) if count and not best.sides else best


def _principal(points: Tensor, count: int) -> Tensor:
    return points @ torch.linalg.eigh(points.T @ points).eigenvectors[:, -count:]


def _split(group: Tensor, points: Tensor, terms: Terms, form: Tensor | None = None) -> Split:
    """Cut the centred `points` along each property and principal axis, and improve each cut by Fisher's rule.

    A side's covariance counts for half whatever its size, so that a few scattered strays make no kind.
    `form` (N, F) marks the form of each subtree, and gives further cuts.
    """
    count, best = len(points), Split(-math.inf, ())
    least = max(terms.least_texels, round(terms.least_share * count))
    if count < 2 * least:
        return best
    along, order = torch.cat([points, _principal(points, 3)], 1).T.sort(stable=True)
    below = torch.arange(least, count - least + 1)
    cut = below[(along.cumsum(1)[:, below - 1].square() / (below * (count - below))).argmax(1)]  # Otsu's
    side = order.argsort() < cut[:, None]
    side = side if form is None else torch.cat([side, form.T[form.sum(0) >= least] > 0])
    for _ in range(STEPS):
        members = torch.stack([side, ~side]).double()
        size = members.sum(2)
        mean = members @ points / size.clamp(min=1)[..., None]
        offset = (points - mean[:, :, None]) * members[..., None]
        within = (offset.mT @ offset / (size - 1).clamp(min=1)[..., None, None]).mean(0)
        normal = torch.linalg.solve(within + torch.eye(points.shape[1]), mean[0] - mean[1])
        distance = (normal * (mean[0] - mean[1])).sum(1)
        gain = count / 2 * (size.prod(0) / count**2 * distance).log1p()
        gain -= MEAN_COST * math.log(count) + terms.margin
        naming = torch.full_like(gain, terms.naming_cost)
        if form is not None:
            agreeing, usual = (members @ form).max(2)
            share = (agreeing / size.clamp(min=1)).amin(0) * (usual[0] != usual[1])
            naming -= FORM_REBATE * ((share - FORM_SHARES[0]) / (FORM_SHARES[1] - FORM_SHARES[0])).clamp(0, 1)
        gain += naming * size.xlogy(size / count).sum(0)
        nats, which = gain.masked_fill(size.amin(0) < least, -math.inf).max(0)
        if nats > best.gain:
            best = Split(float(nats), (group[side[which]], group[~side[which]]))
        side = normal @ points.T > (normal * mean.mean(0)).sum(1, keepdim=True)
    return best
