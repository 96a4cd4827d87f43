"""The plot of a run's size distribution."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from texeltorch.files import replacing
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports.samples import PERCENTS, Pool
from texeltorch.reports.tables import one_line

# Pictures' own curves drawn behind the pooled one: more only blacken the plot.
MOST_CURVES = 100
# Sizes whose 1st and 99th percentiles are further apart than this factor get a logarithmic axis.
LOG_AXIS_RANGE = 8
INK = "#1f6f8b"
# One for each sample, then again with the next line style. The first seven suit colour-blind readers.
COLOURS = (INK, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#7b52ab")
LINES = ("-", "--", ":")
MOST_SAMPLES = len(COLOURS) * len(LINES)
LONGEST_NAME = 32  # characters in the legend


def plot_sizes(
    path: Path, pools: list[Pool], samples: list[Pool], kinds: dict[Pool, str], measure: MeasureSettings
) -> None:
    """Histograms beside percent-finer curves: a row for each unit, and one for its `kinds`, in their colours.

    Every pool has sized texels.
    """
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    rows = [(pool, "samples", [one for one in samples if one.unit == pool.unit]) for pool in pools]
    rows += [
        (pool, "kinds", own) for pool in pools if len(own := [k for k in kinds if k.unit == pool.unit]) > 1
    ]
    figure = Figure(figsize=(10, 3.8 * len(rows)), dpi=110, layout="constrained")
    for (pool, noun, own), (bars, curves) in zip(
        rows, figure.subplots(len(rows), 2, squeeze=False), strict=True
    ):
        sizes = pool.together.sizes
        low, high = np.percentile(sizes, (1, 99))
        is_wide = sizes.min() > 0 and high > LOG_AXIS_RANGE * low
        count = int(np.clip(np.sqrt(len(sizes) / len(own)), 8, 50))
        span = 0.98 * sizes.min(), 1.02 * sizes.max(), count + 1
        bins = np.geomspace(*span) if is_wide else np.linspace(*span)
        if len(own) > 1:
            colours = {one: kinds.get(one, colour) for one, colour in colours_of(own).items()}
            _compare(bars, curves, colours, bins)
            shown = f"the first {len(colours)} of " * (len(colours) < len(own))
            curves.set_title(f"{shown}{len(own)} {noun}, with 95% bands")
            bars.set(xlim=bins[[0, -1]], ylim=0)
        else:
            _show_one(bars, curves, pool, bins)
        bars.set(ylabel=f"% by {measure.weighting}", title=f"{len(sizes):,} texels")
        curves.set(ylabel=f"% finer by {measure.weighting}", ylim=(0, 100))
        curves.grid(alpha=0.3)
        for axes in (bars, curves):
            size = measure.size.replace("_", " ")
            axes.set_xlabel(f"{size} of the {measure.outline} outline ({pool.unit})", parse_math=False)
            axes.spines[["top", "right"]].set_visible(False)
            if is_wide:
                axes.set_xscale("log")
                axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
                axes.xaxis.set_major_formatter("{x:g}")
        curves.set_xlim(bars.get_xlim())  # a band from few texels may reach far past them all
    with replacing(path) as partial, without_glyph_warnings():
        figure.savefig(partial)


@contextmanager
def without_glyph_warnings() -> Iterator[None]:
    """A user's name may have letters that the font lacks. The report gives each name beside its colour."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def add_legend(axes: Any, handles: list[Any], names: list[str]) -> None:
    """Beside the axes, with a user's names, in which no _ or $ means anything."""
    style = {"fontsize": "small" if len(names) <= 12 else "x-small", "labelspacing": 0.3, "frameon": False}
    legend = axes.legend(handles, ["name"] * len(names), loc="upper left", bbox_to_anchor=(1, 1), **style)
    for text, name in zip(legend.get_texts(), map(one_line, names), strict=True):
        half = LONGEST_NAME // 2
        text.set(
            text=name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[-half:]}", parse_math=False
        )


def colours_of(samples: list[Pool]) -> dict[Pool, str]:
    """The colour of each sample that the plot shows, if it is given these."""
    units = {sample.unit for sample in samples}
    rows = ([sample for sample in samples if sample.unit == unit][:MOST_SAMPLES] for unit in units)
    return {sample: COLOURS[i % len(COLOURS)] for row in rows for i, sample in enumerate(row)}


def _show_one(bars: Any, curves: Any, pool: Pool, bins: np.ndarray) -> None:
    bars.stairs(_histogram(pool, bins), bins, fill=True, color=COLOURS[0])
    drawn = {"pooled, with 95% band": _curve(curves, pool, COLOURS[0], LINES[0])}
    if len(parts := [part for part in pool.parts if len(part.sized.sizes)]) > 1:
        shown = parts[:: -(-len(parts) // MOST_CURVES)]
        own = np.stack([part.sized.size_at(PERCENTS) for part in shown], axis=1)
        drawn["single pictures"] = curves.plot(own, PERCENTS, color="0.75", linewidth=0.7, zorder=0.5)[0]
    curves.legend(drawn.values(), drawn, frameon=False, loc="lower right")
    curves.set_title("   ".join(f"D{percent} {pool.curve.value[percent]:.4g}" for percent in (10, 50, 90)))


def _compare(bars: Any, curves: Any, colours: dict[Pool, str], bins: np.ndarray) -> None:
    drawn = []
    for number, (sample, colour) in enumerate(colours.items()):
        line = LINES[number // len(COLOURS)]
        bars.plot(
            (bins[:-1] + bins[1:]) / 2, _histogram(sample, bins), color=colour, linestyle=line, marker="."
        )
        drawn.append(_curve(curves, sample, colour, line))
    add_legend(curves, drawn, [pool.name for pool in colours])


def _histogram(pool: Pool, bins: np.ndarray) -> np.ndarray:
    sized = pool.together
    return np.histogram(sized.sizes, bins, weights=100 * sized.weights / sized.weights.sum())[0]


def _curve(axes: Any, pool: Pool, colour: str, line: str) -> tuple[Any, Any]:
    band = axes.fill_betweenx(PERCENTS, pool.curve.low, pool.curve.high, color=colour, alpha=0.2, linewidth=0)
    return band, axes.plot(pool.curve.value, PERCENTS, color=colour, linestyle=line, linewidth=2)[0]
