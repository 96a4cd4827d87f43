"""The plots of a model and of a result, for `show` and for notebooks."""

import io
import tempfile
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from texeltorch.models.model import TexelModel
from texeltorch.reports.learned import draw_learned
from texeltorch.reports.overlay import legend, review
from texeltorch.reports.plots import add_legend, without_glyph_warnings
from texeltorch.reports.tables import one_line
from texeltorch.texels.result import Texels

LONGEST = 1000  # pixels of a result's picture; more make a notebook's file larger


def show(shown: Texels | TexelModel, axes: Axes | None = None) -> None:
    """Draw in `axes`, or else open a figure."""
    if axes is not None:
        return _draw(shown, axes)
    from matplotlib import pyplot

    _draw(shown, pyplot.figure(figsize=(10, 7), layout="constrained").subplots())
    pyplot.show()


def png(shown: Texels | TexelModel) -> bytes:
    """The same plot as the contents of a file."""
    figure, buffer = Figure(figsize=(10, 7), dpi=110, layout="constrained"), io.BytesIO()
    _draw(shown, figure.subplots())
    with without_glyph_warnings():
        figure.savefig(buffer, format="png", bbox_inches="tight")
    return buffer.getvalue()


def _draw(shown: Texels | TexelModel, axes: Axes) -> None:
    """A result's axes count the picture's own pixels, so that boxes can be read off them."""
    if isinstance(shown, TexelModel):
        with tempfile.TemporaryDirectory() as folder:
            axes.imshow(draw_learned(shown, Path(folder, "learned.png")))
        axes.set_axis_off()
        return
    height, width = shown.labels.shape
    axes.imshow(review(shown, LONGEST), extent=(-0.5, width - 0.5, height - 0.5, -0.5))
    title = f"{len(shown):,} texels in {one_line(shown.picture.name)}"
    axes.set_title(title + f"\n{shown.verdict}: {shown.reason}".rstrip("\n: "), parse_math=False, wrap=True)
    if keys := legend(shown):
        add_legend(axes, [Patch(color=colour) for _, colour in keys], [name for name, _ in keys])
