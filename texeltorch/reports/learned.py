"""The one picture of what a run learned: each kind's template and union, and the levels that competed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from PIL import Image

from texeltorch.files import replacing
from texeltorch.reports.plots import INK

if TYPE_CHECKING:
    from texeltorch.discovery.levels import Level
    from texeltorch.models.model import TexelModel
    from texeltorch.occlusion.template import Template
    from texeltorch.texels.kind import Kind

WIDTH, KIND_HEIGHT, LEVEL_HEIGHT = 12.0, 3.8, 4.9  # inches
MOST_LEVELS = 4  # two to a row
LARGEST_NODE = 1.0  # inches


def draw_learned(model: "TexelModel", path: Path | str) -> np.ndarray:
    """Write the picture to `path`, and return it as (H, W, 3) uint8."""
    levels = model.levels[:MOST_LEVELS]
    height = KIND_HEIGHT * len(model.kinds) + LEVEL_HEIGHT * ((len(levels) + 1) // 2)
    figure = Figure(figsize=(WIDTH, height), dpi=100)

    def panel(left: float, top: float, wide: float, tall: float) -> Axes:
        return figure.add_axes((left / WIDTH, 1 - (top + tall) / height, wide / WIDTH, tall / height))

    for row, kind in enumerate(model.kinds):
        top, title = row * KIND_HEIGHT + 0.4, f"Kind {row + 1}{f' ({kind.name})' * bool(kind.name)}"
        title = (
            f"{title}: {kind.share:.0%} of texels" if kind.share < 1 or kind.name else "The complete texel"
        )
        _draw_template(panel(0.2, top, 3, 3), kind.template, title)
        _draw_union(panel(3.5, top, 8.3, 3), kind)
    for rank, level in enumerate(levels):
        top = KIND_HEIGHT * len(model.kinds) + rank // 2 * LEVEL_HEIGHT + 0.4
        _draw_level(panel(0.2 + rank % 2 * 5.9, top, 5.7, LEVEL_HEIGHT - 1), level, rank)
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


def _draw_template(axes: Axes, template: "Template", title: str) -> None:
    side, extent = len(template.distance), float(template.extent)
    edge = extent * side / (side - 1)
    opacity = (0.5 - template.distance * side / (2 * extent)).clamp(0, 1)
    colours = np.dstack([*template.appearance.clamp(0, 1).cpu(), opacity.cpu()])
    axes.imshow(colours, extent=(-edge, edge, edge, -edge), interpolation="bicubic")
    row, column = template.outline.cpu().numpy().T
    axes.fill(column, row, fill=False, edgecolor=INK, linewidth=1.5)
    axes.set_facecolor("0.92")
    _frame(axes, title, f"{2 * template.radius:.0f} px in equivalent diameter")


def _draw_union(axes: Axes, kind: "Kind") -> None:
    parent, count = kind.union.parent.cpu().numpy(), kind.union.count.cpu().numpy()
    places = tree_layout(parent.tolist())
    columns, rows = 2 * places[0, 0], places[:, 1].max() + 1
    above = places.take(parent[1:], 0)
    edges = np.stack([places[1:], above])
    axes.plot(*edges.transpose(2, 0, 1), color="0.6", zorder=1)
    side = 72 * min(LARGEST_NODE, 0.9 * axes.bbox.width / 100 / columns, 0.72 * axes.bbox.height / 100 / rows)
    for node, place in enumerate(places):
        if kind.portraits is not None:
            picture = OffsetImage(
                kind.portraits[node].cpu().numpy(),
                zoom=side / kind.portraits.shape[1],
                interpolation="bicubic",
            )
            frame = {"facecolor": "0.92", "edgecolor": "0.8"}
            axes.add_artist(AnnotationBbox(picture, place, pad=0.1, bboxprops=frame))
        text = f"{node}: {count[node] / count[0]:.0%}" if node else ""
        axes.annotate(
            text, place, (0, -side / 2 - 3), textcoords="offset points", ha="center", va="top", size=8
        )
    axes.set(xlim=(0, columns), ylim=(rows - 0.42, -0.45))
    caption = f"Under each part: its node, and the share of {count[0]:.0f} texels that have it"
    _frame(axes, "The tree-union", caption if len(parent) > 1 else "These texels have no parts in common")


def _draw_level(axes: Axes, level: "Level", rank: int) -> None:
    axes.imshow(level.thumbnail.cpu().numpy(), interpolation="bicubic")
    title = f"Runner-up {rank}" if rank else "Chosen level"
    _frame(axes, f"{title}: {level.count} sure instances", "\n".join(hints(level)))
    axes.xaxis.label.set_fontfamily("monospace")


def _frame(axes: Axes, title: str, caption: str) -> None:
    axes.set(xticks=[], yticks=[], title=title, xlabel=caption)
    axes.spines[:].set_color("0.8")
