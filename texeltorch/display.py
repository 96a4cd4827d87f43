"""Models and results as pictures. The drawing is in `reports`, and is loaded only when it is asked for."""

from importlib import import_module
from typing import Any

BACKEND = "texeltorch.reports.notebook"


class Displayed:
    """Gives `show`, and a picture as the value of a notebook's cell."""

    def show(self, axes: Any = None) -> None:
        """Plot it with Matplotlib: in a figure of its own, or in `axes`."""
        import_module(BACKEND).show(self, axes)

    def _repr_png_(self) -> bytes:
        return import_module(BACKEND).png(self)
