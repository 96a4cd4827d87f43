"""Runs side by side: Table 1 and Figure 6 of ICCV 2007, and scores against a swept setting."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from texeltorch.files import replacing

ROWS = {"recall": "Recall", "precision": "Precision", "f": "F", "error": "Segmentation error"}


def score_table(runs: Mapping[str, Mapping[str, Any]]) -> str:
    """Table 1 in Markdown, from each run's metrics.json: mean ± sd over textures, in percent."""

    def cell(metrics: Mapping[str, Any], name: str) -> str:
        figures = (metrics[name], metrics["sd"][name])
        return " ± ".join(f"{100 * figure:.1f}" for figure in figures if figure is not None)

    rows = [["%", *runs]]
    for name, label in ROWS.items():
        rows.append([label, *(cell(metrics, name) for metrics in runs.values())])
    for name, label in ROWS.items():
        rows.append([f"{label} at best F", *(cell(metrics["best"], name) for metrics in runs.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in rows)


def draw_precision_recall(curves: Mapping[str, pd.DataFrame], path: Path) -> np.ndarray:
    """Figure 6, from a table of recall and precision by threshold for each run; also as (H, W, 3)."""
    figure = Figure(figsize=(5.5, 5), dpi=130, layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        (line,) = axes.plot(curve["recall"], curve["precision"], label=name)
        axes.plot(*curve.loc[0.0, ["recall", "precision"]], "o", color=line.get_color())
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set_title("Mean over textures; a dot is the model's own threshold", fontsize="medium")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    return save_figure(figure, path)


def draw_sweep(runs: pd.DataFrame, setting: str, figures: Mapping[str, str], path: Path) -> np.ndarray:
    """Plot the columns `figures` (name: label) of `runs` against `setting`; also as (H, W, 3)."""
    figure = Figure(figsize=(4.8 * len(figures), 3.8), dpi=130, layout="constrained")
    panels = figure.subplots(1, len(figures), squeeze=False)[0]
    for axes, (name, label) in zip(panels, figures.items(), strict=True):
        means = runs.groupby(setting)[name].mean()
        axes.plot(runs[setting], runs[name], "o", color="C0", alpha=0.4, label="one run")
        axes.plot(means, color="C0", label="mean")
        axes.set(xlabel=setting, ylabel=label, xticks=means.index)
        axes.grid(alpha=0.3)
    panels[0].legend()
    return save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> np.ndarray:
    """Write `figure` as a PNG, and return it as (H, W, 3) uint8 for TensorBoard."""
    canvas = FigureCanvasAgg(figure)
    with replacing(path) as partial:
        canvas.print_png(partial)
    return np.asarray(canvas.buffer_rgba())[..., :3]
