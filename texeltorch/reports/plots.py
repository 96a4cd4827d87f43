"""The plot of a run's size distribution."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from texeltorch.files import replacing
from texeltorch.measurement.options import MeasureSettings
from texeltorch.measurement.sizes import Distribution

PERCENTS = np.arange(101)
# Pictures' own curves drawn behind the pooled one: more only blacken the plot.
MOST_CURVES = 100
# Sizes whose 1st and 99th percentiles are further apart than this factor get a logarithmic axis.
LOG_AXIS_RANGE = 8
INK = "#1f6f8b"


@dataclass(frozen=True)
class Pool:
    """The pictures measured in one unit."""

    unit: str
    pictures: list[Distribution]

    @property
    def together(self) -> Distribution:
        """All their texels."""
        sizes, weights = zip(*((each.sizes, each.weights) for each in self.pictures), strict=True)
        return Distribution(np.concatenate(sizes), np.concatenate(weights))


def plot_sizes(path: Path, pools: list[Pool], measure: MeasureSettings) -> None:
    """A histogram beside the percent-finer curves, in a row for each unit; every pool has texels."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(10, 3.6 * len(pools)), dpi=110, layout="constrained")
    for pool, (bars, curves) in zip(pools, figure.subplots(len(pools), 2, squeeze=False), strict=True):
        sized = pool.together
        sizes, share = sized.sizes, 100 * sized.weights / sized.weights.sum()
        low, high = np.percentile(sizes, (1, 99))
        is_wide = sizes.min() > 0 and high > LOG_AXIS_RANGE * low
        spacing = np.geomspace if is_wide else np.linspace
        bins = spacing(0.98 * sizes.min(), 1.02 * sizes.max(), int(np.clip(np.sqrt(len(sizes)), 8, 50)) + 1)
        bars.stairs(np.histogram(sizes, bins, weights=share)[0], bins, fill=True, color=INK)
        bars.set(ylabel=f"% by {measure.weighting}", title=f"{len(sizes):,} texels")
        if len(pool.pictures) > 1:
            shown = pool.pictures[:: -(-len(pool.pictures) // MOST_CURVES)]
            own = np.stack([each.size_at(PERCENTS) for each in shown], axis=1)
            curves.plot(own, PERCENTS, color="0.75", linewidth=0.7)[0].set_label("single pictures")
        curves.plot(sized.size_at(PERCENTS), PERCENTS, color=INK, linewidth=2, label="pooled")
        curves.legend(frameon=False, loc="lower right")
        curves.grid(alpha=0.3)
        title = "   ".join(f"D{percent} {float(sized.size_at(percent)):.4g}" for percent in (10, 50, 90))
        curves.set(ylabel=f"% finer by {measure.weighting}", ylim=(0, 100), title=title)
        for axes in (bars, curves):
            size = measure.size.replace("_", " ")
            axes.set_xlabel(f"{size} of the {measure.outline} outline ({pool.unit})", parse_math=False)
            axes.spines[["top", "right"]].set_visible(False)
            if is_wide:
                axes.set_xscale("log")
                axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
                axes.xaxis.set_major_formatter("{x:g}")
    with replacing(path) as partial:
        figure.savefig(partial)
