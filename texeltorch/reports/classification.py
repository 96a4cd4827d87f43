"""The pictures of a classification run: the confusion matrix, and a panel of Figure 4 of ICPR 2006."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from texeltorch.reports.comparisons import save_figure

MOST_NUMBERED = 30  # classes; past this, a cell is too small for its count
LONGEST_NAME = 30  # characters of a class's name on an axis
AXIS_LABELS = {
    "primitives": "Texture primitives",
    "models_per_class": "Models per class, on average",
    "train_per_class": "Training pictures per class",
}


def draw_confusion(counts: np.ndarray, classes: Sequence[str | int], title: str, path: Path) -> np.ndarray:
    """Draw (C, C + 1) `counts` at [true, predicted or none], shaded within each row; also as (H, W, 3)."""
    side = min(16, 3.5 + 0.32 * len(classes))
    figure = Figure(figsize=(side, side), dpi=110, layout="constrained")
    axes = figure.subplots()
    share = counts / counts.sum(1, keepdims=True).clip(min=1)
    axes.imshow(np.sqrt(share), cmap="Blues", vmin=0, vmax=1)  # the root keeps a rare mistake visible
    names = [str(name).encode(errors="replace").decode()[:LONGEST_NAME] for name in classes]
    style: dict[str, Any] = {"parse_math": False, "fontsize": min(10, 700 / len(classes))}
    axes.set_xticks(
        range(len(names) + 1), [*names, "(none)"], rotation=45, ha="right", rotation_mode="anchor", **style
    )
    axes.set_yticks(range(len(names)), names, **style)
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.set_title(title, fontsize="medium")
    if len(classes) <= MOST_NUMBERED:
        for row, column in np.argwhere(counts):
            ink = "white" if share[row, column] > 0.35 else "black"
            axes.text(
                int(column), int(row), counts[row, column], ha="center", va="center", color=ink, fontsize=8
            )
    return save_figure(figure, path)


def draw_accuracy(curves: dict[str, pd.DataFrame], setting: str, path: Path) -> np.ndarray:
    """Plot each table's `accuracy` and `sd` (in %) against its index, the `setting`; also as (H, W, 3)."""
    figure = Figure(figsize=(5.2, 3.9), dpi=130, layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.errorbar(curve.index, curve["accuracy"], curve["sd"], marker="o", capsize=3, label=name)
    axes.set(xlabel=AXIS_LABELS.get(setting, setting), ylabel="Accuracy (%), mean ± sd over splits")
    axes.set_ylim(top=min(axes.get_ylim()[1], 100.5))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return save_figure(figure, path)
