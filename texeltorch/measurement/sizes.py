"""Size distributions: percent-finer curves, D-values and a picture's summary row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from texeltorch.errors import TexeltorchError
from texeltorch.measurement.options import MeasureSettings, Outline, Size, Weighting

D_VALUES = (10, 16, 50, 84, 90)
SIZE_COLUMNS = {
    (Size.equivalent_diameter, Outline.visible): "equivalent_diameter_area",
    (Size.equivalent_diameter, Outline.completed): "full_equivalent_diameter",
    (Size.minor_axis, Outline.visible): "axis_minor_length",
    (Size.minor_axis, Outline.completed): "full_axis_minor_length",
}
# A texel weighs its area to this power; its volume is that of the sphere with its area.
AREA_POWER = {Weighting.number: 0.0, Weighting.area: 1.0, Weighting.volume: 1.5}


@dataclass(frozen=True)
class Distribution:
    """The texels that enter the size statistics."""

    sizes: np.ndarray  # (n,)
    weights: np.ndarray  # (n,)

    def size_at(self, percent: ArrayLike) -> np.ndarray:
        """The size below which `percent` of the weight lies; NaN if there are no texels.

        Each texel stands at the middle of its own weight, with straight lines between: Hazen's percentile.
        """
        if len(self.sizes) == 0:
            return np.full(np.shape(percent), np.nan)
        order = np.lexsort((self.weights, self.sizes))
        weights = self.weights[order]
        finer = 100 * (np.cumsum(weights) - weights / 2) / weights.sum()
        return np.interp(np.asarray(percent, float), finer, self.sizes[order])

    def d_values(self) -> dict[str, float]:
        """D10, D16, D50, D84 and D90."""
        return {f"D{p}": float(size) for p, size in zip(D_VALUES, self.size_at(D_VALUES), strict=True)}


def distribution(table: pd.DataFrame, settings: MeasureSettings) -> Distribution:
    """The sizes and weights in a texel table, as the settings define them."""
    area = table["area" if settings.outline == Outline.visible else "full_area"].to_numpy(float)
    if np.isnan(area).any():
        raise TexeltorchError("outline=completed: a label image shows no hidden parts; use outline=visible")
    sizes = table[SIZE_COLUMNS[settings.size, settings.outline]].to_numpy(float)
    kept = (settings.include_border | ~table["touches_border"].to_numpy(bool)) & np.isfinite(sizes)
    weights = area ** AREA_POWER[settings.weighting]
    if _corrects_edges(settings):
        weights *= table["edge_weight"].to_numpy(float)
    return Distribution(sizes[kept], weights[kept])


def definition(settings: MeasureSettings) -> dict[str, Any]:
    """The columns that say which size statistics a table holds."""
    return {
        "measure": settings.size.value,
        "weighting": settings.weighting.value,
        "outline": settings.outline.value,
        "include_border": settings.include_border,
        "edge_correction": _corrects_edges(settings),
    }


def _corrects_edges(settings: MeasureSettings) -> bool:
    return settings.edge_correction and not settings.include_border
