"""Size distributions: percent-finer curves, D-values with their intervals, and sediment statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texeltorch.errors import TexeltorchError
from texeltorch.images.units import METRES
from texeltorch.measurement.intervals import Estimate, counting_limits, disagreement, widened
from texeltorch.measurement.options import MeasureSettings, Outline, Size, Weighting
from texeltorch.measurement.sediment import folk_and_ward

D_VALUES = (10, 16, 50, 84, 90)
SIZE_COLUMNS = {
    (Size.equivalent_diameter, Outline.visible): "equivalent_diameter_area",
    (Size.equivalent_diameter, Outline.completed): "full_equivalent_diameter",
    (Size.minor_axis, Outline.visible): "axis_minor_length",
    (Size.minor_axis, Outline.completed): "full_axis_minor_length",
}
# A texel weighs its area to this power. Its volume is that of the sphere with its area, and the nodes of a
# grid fall on it as often as its visible area is large.
AREA_POWER = {Weighting.number: 0.0, Weighting.area: 1.0, Weighting.volume: 1.5, Weighting.grid: 1.0}
# Fewer sized texels than this get no interval: below it, even their whole range misses the median too often.
LEAST_FOR_INTERVAL = 5
COMPARED = (10, 30, 50, 70, 90)  # the percents at which the pictures of a sample are compared


@dataclass(frozen=True)
class Distribution:
    """The texels that enter the size statistics."""

    sizes: np.ndarray  # (n,)
    weights: np.ndarray  # (n,)
    pictures: np.ndarray | None = None  # (n,) from 0: the picture of each; None if all are of one

    @classmethod
    def pooled(cls, pictures: Sequence["Distribution"]) -> "Distribution":
        """The texels of one or more pictures together."""
        filled = [one for one in pictures if len(one.sizes)] or pictures[:1]
        return cls(
            np.concatenate([one.sizes for one in filled]),
            np.concatenate([one.weights for one in filled]),
            np.repeat(np.arange(len(filled)), [len(one.sizes) for one in filled])
            if len(filled) > 1
            else None,
        )

    def size_at(self, percent: ArrayLike) -> np.ndarray:
        """The size below which `percent` of the weight lies; NaN if there are no texels.

        Each texel stands at the middle of its own weight, with straight lines between: Hazen's percentile.
        """
        if len(self.sizes) == 0:
            return np.full(np.shape(percent), np.nan)
        weights = self.weights[self._order]
        finer = 100 * (np.cumsum(weights) - weights / 2) / weights.sum()
        return np.interp(np.asarray(percent, float), finer, self.sizes[self._order])

    def estimate(self, percents: ArrayLike) -> Estimate:
        """`size_at` (P,) percents, with 95% limits for the population that the texels were drawn from."""
        value, shares, order = self.size_at(percents), np.asarray(percents) / 100, self._order
        if len(order) < LEAST_FOR_INTERVAL:
            return Estimate(value, np.nan * value, np.nan * value)
        low, high = counting_limits(self.sizes[order], self.weights[order], shares)
        is_inner = np.where((0 < shares) & (shares < 1), 1, np.nan)  # no sample bounds the extremes
        counted = Estimate(value, np.minimum(low, value) * is_inner, np.maximum(high, value) * is_inner)
        if self.pictures is None:
            return counted
        added, freedom = disagreement(self.sizes, self.weights, self.pictures, self.size_at(COMPARED))
        return widened(counted, np.interp(100 * shares, COMPARED, added), freedom)

    def passing(self, sieve: float) -> float:
        """The percent of the weight in texels no larger than `sieve`."""
        return (
            float(100 * np.average(self.sizes <= sieve, weights=self.weights)) if len(self.sizes) else np.nan
        )

    def statistics(self, unit: str, sieves: Sequence[float] | None) -> dict[str, float]:
        """The columns of a summary: D-values and their limits, phi statistics, and percents passing."""
        found = self.estimate(D_VALUES)
        row = {f"D{percent}": size for percent, size in zip(D_VALUES, found.value, strict=True)}
        for percent, low, high in zip(D_VALUES, found.low, found.high, strict=True):
            row |= {f"D{percent}_low": low, f"D{percent}_high": high}
        if unit in METRES:
            row |= folk_and_ward(self.size_at, unit)
        row |= {f"passing_{sieve:.10g}": self.passing(sieve) for sieve in sieves or ()}
        return {name: float(value) for name, value in row.items()}

    @cached_property
    def _order(self) -> np.ndarray:
        return np.lexsort((self.weights, self.sizes))


def sizes_of(table: Mapping[str, Any], settings: MeasureSettings) -> np.ndarray:
    """(N,) the size of each texel in a table, as the settings define it."""
    if settings.outline == Outline.completed and np.isnan(table["full_area"]).any():
        raise TexeltorchError("outline=completed: a label image shows no hidden parts; use outline=visible")
    return np.asarray(table[SIZE_COLUMNS[settings.size, settings.outline]], float)


def distribution(table: Mapping[str, Any], settings: MeasureSettings) -> Distribution:
    """The sizes and weights in a texel table, as the settings define them."""
    sizes = sizes_of(table, settings)
    is_whole = settings.outline == Outline.completed and settings.weighting != Weighting.grid
    weights = np.asarray(table["full_area" if is_whole else "area"], float) ** AREA_POWER[settings.weighting]
    if _corrects_edges(settings):
        weights *= np.asarray(table["edge_weight"], float)
    kept = (settings.include_border | ~np.asarray(table["touches_border"], bool)) & np.isfinite(sizes)
    return Distribution(sizes[kept], weights[kept])


def definition(settings: MeasureSettings) -> dict[str, Any]:
    """The columns that say which size statistics a table holds."""
    return {
        "measure": settings.size.value,
        "weighting": settings.weighting.value,
        "outline": settings.outline.value,
        "include_border": settings.include_border,
        "edge_correction": _corrects_edges(settings),
        "holes": settings.holes.value,
    }


def _corrects_edges(settings: MeasureSettings) -> bool:
    return settings.edge_correction and not settings.include_border
