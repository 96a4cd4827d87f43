"""The one picture of what a run learned: the template, the tree-union, and the levels that competed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from texeltorch.files import replacing
from texeltorch.reports.plots import INK

if TYPE_CHECKING:
    from texeltorch.texels.levels import Level
    from texeltorch.texels.model import TexelModel
    from texeltorch.texels.occlusion.template import Template
    from texeltorch.texels.union import TreeUnion

MOST_LEVELS = 4  # side by side; more would be too small to judge


def draw_learned(model: "TexelModel", path: Path | str) -> np.ndarray:
    """Write the picture to `path`, and return it as (H, W, 3) uint8."""
    figure = Figure(figsize=(12, 7.4), dpi=100)
    _draw_template(figure.add_axes((0.02, 0.55, 0.26, 0.39)), model.template, model.diameter)
    _draw_union(figure.add_axes((0.32, 0.55, 0.66, 0.39)), model.union)
    for rank, level in enumerate(model.levels[:MOST_LEVELS]):
        width = 0.98 / MOST_LEVELS
        _draw_level(figure.add_axes((0.02 + rank * width, 0.11, width - 0.02, 0.32)), level, rank)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3].copy()
    with replacing(Path(path)) as partial:
        Image.fromarray(pixels).save(partial)
    return pixels


def hints(level: "Level") -> list[str]:
    """The settings that each select this level, as typed on the command line."""
    boxes = [f'"examples=[[{",".join(map(str, level.example))}]]"'] if level.example else []
    return [f"diameter={level.diameter:.0f}", *boxes]


def tree_layout(parent: Sequence[int]) -> np.ndarray:
    """(m, 2) places (across, depth): leaves one apart, a node centred over its leaves. Parents come first."""
    leaves = [0] * len(parent)
    for node in reversed(range(len(parent))):
        leaves[node] = max(leaves[node], 1)
        if node:
            leaves[parent[node]] += leaves[node]
    places, next_free = np.zeros((len(parent), 2)), [0] * len(parent)
    for node in range(len(parent)):
        if node:
            next_free[node] = next_free[parent[node]]
            next_free[parent[node]] += leaves[node]
            places[node, 1] = places[parent[node], 1] + 1
        places[node, 0] = next_free[node] + leaves[node] / 2
    return places


def _draw_template(axes: Axes, template: "Template", diameter: float) -> None:
    side, extent = len(template.distance), float(template.extent)
    edge = extent * side / (side - 1)
    opacity = (0.5 - template.distance * side / (2 * extent)).clamp(0, 1)
    colours = np.dstack([*template.appearance.clamp(0, 1).cpu(), opacity.cpu()])
    axes.imshow(colours, extent=(-edge, edge, edge, -edge), interpolation="bicubic")
    row, column = template.outline.cpu().numpy().T
    axes.fill(column, row, fill=False, edgecolor=INK, linewidth=1.5)
    axes.set_facecolor("0.92")
    _frame(axes, "The complete texel", f"{diameter:.0f} px in equivalent diameter")


def _draw_union(axes: Axes, union: "TreeUnion") -> None:
    parent, count = union.parent.cpu().numpy(), union.count.cpu().numpy()
    places, share = tree_layout(parent.tolist()), count / count[0]
    axes.plot(*np.stack([places[1:], places[parent[1:]]]).transpose(2, 0, 1), color="0.7", zorder=1)
    axes.scatter(
        places[:, 0], places[:, 1], s=330, c=share, cmap="Blues", vmin=0, vmax=1.2, edgecolors=INK, zorder=2
    )
    for (across, depth), part in zip(places, share, strict=True):
        colour = "white" if part > 0.6 else "black"
        axes.text(across, depth, f"{100 * part:.0f}", ha="center", va="center", fontsize=8, color=colour)
    axes.set(xlim=(-0.2, 2 * places[0, 0] + 0.2), ylim=(places[:, 1].max() + 0.6, -0.6))
    caption = f"The texel is on top, its parts below. Numbers: % of {count[0]:.0f} texels that have the part"
    _frame(axes, "The tree-union", caption)


def _draw_level(axes: Axes, level: "Level", rank: int) -> None:
    axes.imshow(level.thumbnail.cpu().numpy())
    title = f"Runner-up {rank}" if rank else "Chosen level"
    _frame(axes, f"{title}: {level.count} sure instances", "\n".join(hints(level)))
    axes.xaxis.label.set_fontfamily("monospace")


def _frame(axes: Axes, title: str, caption: str) -> None:
    axes.set(xticks=[], yticks=[], title=title, xlabel=caption)
    axes.spines[:].set_color("0.8")
