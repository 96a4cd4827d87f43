"""Which texels a run's filters remove."""

import math
from collections.abc import Mapping

import numpy as np

from texeltorch.errors import TexeltorchError
from texeltorch.measurement.options import MeasureSettings
from texeltorch.measurement.sizes import sizes_of

FILTERS = ("min_size", "max_size", "threshold")
REMOVED = ("removed_by_reference", "removed_by_threshold", "removed_by_min_size", "removed_by_max_size")


def named_filters(settings: MeasureSettings, least_score: float) -> dict[str, float]:
    """The summary's columns that name the filters; NaN for one that is off."""
    limits = {name: getattr(settings, name) for name in FILTERS}
    unset = {"threshold": float(least_score)}
    return {name: unset.get(name, math.nan) if limit is None else limit for name, limit in limits.items()}


def apply_filters(
    table: Mapping[str, np.ndarray], on_reference: np.ndarray, settings: MeasureSettings
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """(N,) whether each texel stays, and the kinds of those that each filter removed and none before it."""
    none = np.zeros(len(on_reference), bool)
    if settings.threshold is not None and np.isnan(table["score"]).any():
        raise TexeltorchError("threshold: a label image of your own has no scores; leave threshold out")
    failing = (
        on_reference,
        none if settings.threshold is None else table["score"] < settings.threshold,
        none if settings.min_size is None else sizes_of(table, settings) < settings.min_size,
        none if settings.max_size is None else sizes_of(table, settings) > settings.max_size,
    )
    stays, removed = ~none, {}
    for name, fails in zip(REMOVED, failing, strict=True):
        removed[name] = table["kind"][stays & fails]
        stays &= ~fails
    return stays, removed
