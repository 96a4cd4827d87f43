"""Sizes as sedimentologists give them."""

from collections.abc import Callable

import numpy as np

from texeltorch.images.units import METRES


def phi(sizes: np.ndarray, unit: str) -> np.ndarray:
    """Krumbein's scale: minus the base-2 logarithm of the size in mm; NaN for a size of 0."""
    return -np.log2(np.where(sizes > 0, sizes, np.nan) * (METRES[unit] / METRES["mm"]))


def folk_and_ward(size_at: Callable[[np.ndarray], np.ndarray], unit: str) -> dict[str, float]:
    """Folk and Ward's graphic mean, sorting and skewness, from the size at each percent finer.

    Their percentiles count from the coarse end, so a tail of fines gives a skewness above 0.
    """
    p5, p16, p50, p84, p95 = phi(size_at(100 - np.array([5, 16, 50, 84, 95])), unit)
    with np.errstate(invalid="ignore", divide="ignore"):  # texels all of one size have no skewness
        skewness = (p16 + p84 - 2 * p50) / (2 * (p84 - p16)) + (p5 + p95 - 2 * p50) / (2 * (p95 - p5))
    return {
        "phi_mean": (p16 + p50 + p84) / 3,
        "phi_sorting": (p84 - p16) / 4 + (p95 - p5) / 6.6,
        "phi_skewness": skewness,
    }
