"""A kernel density over the size, the looks and the embedding of a texel's root region."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.patterns import PATTERNS
from texeltorch.segmentation.segmenters import LOOKS, Features

MOST_EXEMPLARS = 192  # more describe rarer texels, and cost time in proportion
# The kernel's widths: a difference that two instances of one thing often show.
SIZE_UNIT = 0.2  # of the log diameter
LOOK_UNITS = (0.25, 0.35, 0.5, 0.08, 0.04, 0.04, 0.3) + (0.15,) * len(PATTERNS)  # of LOOKS, then of those
EMBEDDING_UNIT = 0.2  # between features of unit length
SHAPE, COLOUR, CHROMA, PATTERN = slice(0, 3), slice(3, 7), slice(4, 6), slice(7, None)  # columns of those
ROWS_AT_ONCE = 4096  # bounds the memory


@dataclass(frozen=True)
class Density:
    """M weighted exemplars. NaN stands for what is not known of them."""

    weight: Tensor  # (M,) how many texels each stands for
    size: Tensor  # (M,) log diameter in px
    looks: Tensor  # (M, len(LOOK_UNITS))
    embedding: Tensor  # (M, C); C may be 0
    centre: Tensor  # (M, 2) where it lies, if that is in the picture being judged
    index: Tensor  # (M,) and which candidate it is there

    @staticmethod
    def of(candidates: Candidates, weight: Tensor) -> "Density":
        """From the candidates of one picture, each with its weight (N,), which may be 0."""
        return _every(candidates, weight).thinned()

    @staticmethod
    def joined(densities: list["Density"]) -> "Density":
        """One density for use on other pictures."""
        density = Density(
            *map(torch.cat, zip(*(vars(one).values() for one in densities), strict=True))
        ).thinned()
        return replace(density, centre=density.centre * math.nan)

    def thinned(self) -> "Density":
        """At most MOST_EXEMPLARS, by systematic sampling along the sizes. Large texels are few, so they are
        sampled more densely, and weigh less."""
        order = self.size.argsort(stable=True)
        order = order[self.weight[order] > 0]
        if len(order) <= MOST_EXEMPLARS:
            return Density(*(field[order] for field in vars(self).values()))
        ends = (self.weight * self.size.exp())[order].double().cumsum(0)
        step = float(ends[-1]) / MOST_EXEMPLARS
        drawn, times = torch.searchsorted(ends, (torch.arange(MOST_EXEMPLARS) + 0.5) * step).unique(
            return_counts=True
        )
        density = Density(*(field[order[drawn]] for field in vars(self).values()))
        return replace(density, weight=times * step / density.size.exp())

    def scaled(self, scale: float) -> "Density":
        """The density of texels `scale` times as wide; NaN for any width."""
        return replace(self, size=self.size + math.log(scale))

    def colourless(self) -> "Density":
        """The density as a grey picture can be judged by it."""
        looks = self.looks.clone()
        looks[:, CHROMA] = math.nan
        return replace(self, looks=looks)

    def without_embedding(self) -> "Density":
        """The density as another network's candidates can be judged by it."""
        return replace(self, embedding=self.embedding[:, :0])

    def diameter(self, share: float) -> float:
        """A quantile of the diameters, by number."""
        size, order = self.size.sort()
        ends = self.weight[order].cumsum(0)
        return math.exp(size[torch.searchsorted(ends, share * ends[-1]).clamp(max=len(size) - 1)])

    def likeness(self, candidates: Candidates, shared: Features | None = None) -> Features:
        """How like the exemplars each candidate is, and how like each other they are. In their own picture,
        a candidate is not compared with those that it overlaps, and the `shared` features of its look-alikes
        are summed up too."""
        everyone, total = _every(candidates, candidates.area), self.weight.sum() + 1e-6
        chunks = zip(*(field.split(ROWS_AT_ONCE) for field in vars(everyone).values()), strict=True)
        rows = [
            self._densities(chunk, self._apart(chunk), shared or {})
            for chunk in (Density(*one) for one in chunks)
        ]
        features = {name: torch.cat([row[name] for row in rows]) for name in rows[0]}
        for name, own in self._densities(self, ~torch.eye(len(self.size), dtype=torch.bool), {}).items():
            if name.startswith("likeness"):
                features[f"usual {name}"] = (own @ self.weight / total).expand(len(candidates))
        return features | {"exemplars": total.log1p().expand(len(candidates))}

    def _apart(self, others: "Density") -> Tensor:
        reach = torch.maximum(others.size[:, None], self.size.nan_to_num()).exp() / 2
        return ~(_squared(others.centre, self.centre) < reach.square())

    def _densities(self, others: "Density", compared: Tensor, shared: Features) -> Features:
        """Log densities under a Student kernel, for each group of properties and for all together."""
        units, larger = torch.tensor(LOOK_UNITS), (others.size[:, None] - self.size) / SIZE_UNIT
        mine, theirs = (
            (self.looks / units).nan_to_num(),
            (others.looks / units).nan_to_num() * self.looks[:1].isfinite().all(0),
        )
        squared = {
            name: _squared(theirs[:, at], mine[:, at])
            for name, at in (("shape", SHAPE), ("colour", COLOUR), ("pattern", PATTERN))
            if not self.looks[:, at].isnan().all() or not len(self.looks)
        }
        if self.embedding.shape[1] == others.embedding.shape[1] > 0:
            squared["embedding"] = _squared(others.embedding, self.embedding) / EMBEDDING_UNIT**2
        squared["looks"] = torch.stack([*squared.values()]).mean(0)
        squared["size"] = larger.square()
        squared["all"] = squared["looks"] + squared["size"].nan_to_num() / 3
        weight, total, features = self.weight * compared, self.weight.sum() + 1e-6, {}
        for name, distance in squared.items():
            kernel = (1 + distance).pow_(-2).mul_(weight)
            features[f"likeness of {name}"] = (kernel.sum(1) / total + 1e-4).log()
        alike, area = kernel.sum(1) + 0.01, self.weight * (2 * self.size).exp()
        for name, values in shared.items():
            mean = kernel @ values[self.index] / alike
            features[f"{name} among look-alikes"] = mean
            features[f"spread of {name} among look-alikes"] = (
                (kernel @ values[self.index].square() / alike - mean.square()).abs().sqrt()
            )
        return features | {
            "look-alikes": alike.log(),
            "rank by size": larger.sigmoid() @ self.weight / total,
            "rank by area": larger.sigmoid() @ area / (area.sum() + 1e-6),
        }


def _every(candidates: Candidates, weight: Tensor) -> Density:
    looks = torch.stack([candidates.features[name] for name in LOOKS + PATTERNS], 1)
    return Density(
        weight,
        candidates.diameter.log(),
        looks,
        candidates.embedding,
        candidates.centre,
        torch.arange(len(weight)),
    )


def _squared(a: Tensor, b: Tensor) -> Tensor:
    return torch.addmm(a.square().sum(1, keepdim=True) + b.square().sum(1), a, b.T, alpha=-2).clamp_(min=0)


def coordinates(candidates: Candidates) -> Tensor:
    """(N, 1 + len(LOOK_UNITS)) sizes and looks, in the kernel's widths."""
    every = _every(candidates, candidates.area)
    return torch.cat([every.size[:, None] / SIZE_UNIT, every.looks / torch.tensor(LOOK_UNITS) / 2], 1)
