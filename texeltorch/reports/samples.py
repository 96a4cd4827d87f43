"""Pictures pooled into samples, and the tables that describe and compare those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from texeltorch.measurement.filters import FILTERS, REMOVED
from texeltorch.measurement.intervals import Estimate
from texeltorch.measurement.options import MeasureSettings
from texeltorch.measurement.sizes import Distribution, definition
from texeltorch.reports.parts import Part

PERCENTS = np.arange(101)
POOLED = "(pooled)"  # the name of all pictures together
SIZE_TABLES = ("summary", "samples", "percent_finer", "sample_curves", "differences")

Kinds = dict[tuple[int, str], list[Part]]  # for a number and a title, the pictures as if they had no other


@dataclass(frozen=True, eq=False)
class Pool:
    """Pictures that are measured in one unit, taken together."""

    name: str
    unit: str
    parts: list[Part]

    @cached_property
    def together(self) -> Distribution:
        """All their texels."""
        return Distribution.pooled([part.sized for part in self.parts])

    @cached_property
    def curve(self) -> Estimate:
        """The size at each of PERCENTS."""
        return self.together.estimate(PERCENTS)

    def row(self, measure: MeasureSettings) -> dict[str, Any]:
        """Its row in samples.csv."""
        rows = [part.facts.summary for part in self.parts]
        return {
            "sample": self.name,
            "pictures": len(rows),
            **{name: sum(row[name] for row in rows) for name in ("count", "count_sized")},
            **self.together.statistics(self.unit, measure.sieves),
            "smallest_findable": float(np.max([row["smallest_findable"] for row in rows])),
            "unit": self.unit,
            **definition(measure),
            **{name: rows[0][name] for name in FILTERS},
            **{name: sum(row[name] for row in rows) for name in REMOVED},
        }


def pools_of(parts: Sequence[Part], by_sample: bool, name: str = POOLED) -> list[Pool]:
    """A pool for each unit, or for each sample in each unit; in the order of their first pictures."""
    groups: dict[tuple[str, str], list[Part]] = {}
    for part in parts:
        row = part.facts.summary
        groups.setdefault((row["sample"] if by_sample else name, row["unit"]), []).append(part)
    return [Pool(*key, own) for key, own in groups.items()]


def kinds_of(parts: Sequence[Part]) -> Kinds:
    """Part the pictures by kind."""
    kinds: Kinds = {}
    for part in parts:
        for kind, own in part.by_kind().items():
            kinds.setdefault(kind, []).append(own)
    return kinds


def size_tables(parts: Sequence[Part], measure: MeasureSettings) -> dict[str, pd.DataFrame]:
    """Those of SIZE_TABLES that these pictures call for. A failed picture has only its own rows."""
    pooled = [part for part in parts if not part.failure]
    samples = pools_of(pooled, by_sample=True)
    pictures = [Pool(part.facts.summary["file"], part.facts.summary["unit"], [part]) for part in parts]
    tables = {
        "summary": pd.DataFrame([part.facts.summary for part in parts] or {"file": []}),
        "samples": pd.DataFrame([one.row(measure) for one in samples] or {"sample": []}),
        "percent_finer": curve_table("file", with_sizes(pools_of(pooled, False) + pictures), measure),
    }
    if len(drawn := with_sizes(samples)) > 1:
        tables |= {"sample_curves": curve_table("sample", drawn, measure), "differences": differences(drawn)}
    return tables


def with_sizes(pools: Sequence[Pool]) -> list[Pool]:
    """Those that have a sized texel."""
    return [pool for pool in pools if len(pool.together.sizes)]


def curve_table(column: str, pools: Sequence[Pool], measure: MeasureSettings) -> pd.DataFrame:
    """The percent-finer curves with their limits, each under its pool's name in `column`."""
    return pd.DataFrame(
        {
            column: [pool.name for pool in pools for _ in PERCENTS],
            "percent_finer": np.tile(PERCENTS, len(pools)),
            "size": np.ravel([pool.curve.value for pool in pools]),
            "unit": [pool.unit for pool in pools for _ in PERCENTS],
            **definition(measure),
            "size_low": np.ravel([pool.curve.low for pool in pools]),
            "size_high": np.ravel([pool.curve.high for pool in pools]),
        }
    )


def differences(samples: Sequence[Pool]) -> pd.DataFrame:
    """For each pair of samples in one unit, the first's D50 less the second's, with its limits."""
    names, units = (np.array([getattr(one, key) for one in samples], object) for key in ("name", "unit"))
    curves = [one.curve for one in samples]
    medians = np.reshape([(c.value[50], c.low[50], c.high[50], c.freedom) for c in curves], (-1, 4))
    first, second = np.nonzero(np.triu(units[:, None] == units, 1))
    found = Estimate(*medians[first].T).minus(Estimate(*medians[second].T))
    return pd.DataFrame(
        {
            "sample": names[first],
            "other_sample": names[second],
            "D50_difference": found.value,
            "D50_difference_low": found.low,
            "D50_difference_high": found.high,
            "unit": units[first],
        }
    )
