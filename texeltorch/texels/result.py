"""The texels found in one picture, and their measurements."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from texeltorch.errors import TexeltorchError
from texeltorch.images.files import split_if_mask
from texeltorch.images.options import ReadSettings
from texeltorch.images.picture import Picture
from texeltorch.images.read import as_picture
from texeltorch.measurement.calibration import calibration
from texeltorch.measurement.edges import edge_weights
from texeltorch.measurement.options import MeasureSettings
from texeltorch.measurement.regions import region_properties
from texeltorch.measurement.runs import renumber
from texeltorch.options import split_options

if TYPE_CHECKING:  # pandas is slow to import, and labels alone do not need it
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Texels:
    """N texels; entry i of each array belongs to label i + 1."""

    picture: Picture
    labels: np.ndarray  # (H, W) int32, 1..N; 0 = none
    scores: np.ndarray  # (N,) log-odds
    full_area: np.ndarray  # (N,) px, with the hidden part
    visible_fraction: np.ndarray  # (N,)
    outlines: np.ndarray  # (N, P, 2) completed outlines as (row, column)
    covered_by: np.ndarray  # (M, 2) pairs of a label and a label that lies over it
    own_numbers: np.ndarray | None = None  # (N,) what a user's label image called them
    smallest_findable: float = math.nan  # px: the least equivalent diameter that the search could find

    @classmethod
    def from_labels(cls, picture: Any, labels: np.ndarray, **reading: Any) -> "Texels":
        """Take a label image with any numbers, which the table keeps. Scores and hidden parts are unknown.

        The keywords are the fields of `ReadSettings`.
        """
        picture, labels = (
            as_picture(picture, *split_options("from_labels", reading, ReadSettings)),
            np.asarray(labels),
        )
        if labels.shape != picture.shape:
            raise TexeltorchError(
                f"labels of shape {labels.shape} do not fit {picture.name}, {picture.shape}"
            )
        if labels.dtype.kind not in "bui" or labels.min() < 0:
            raise TexeltorchError(f"the labels of {picture.name} must be integers, with 0 for none")
        labels = split_if_mask(labels)
        labels, numbers = renumber(labels if picture.valid is None else labels * picture.valid)
        unknown = np.full(len(numbers), np.nan)
        outlines, pairs = np.zeros((len(numbers), 0, 2)), np.zeros((0, 2), int)
        return cls(picture, labels, unknown, unknown, unknown, outlines, pairs, numbers)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"<{len(self)} texels in {self.picture.name}>"

    @property
    def numbers(self) -> np.ndarray:
        """(N,) the number of each texel in tables and exports."""
        return np.arange(1, len(self) + 1) if self.own_numbers is None else self.own_numbers

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each texel: in the file's own calibration if it has one, or else in pixels."""
        return self.measure()

    def measure(self, **settings: Any) -> "pd.DataFrame":
        """The table under `MeasureSettings`, as in `measure(pixel_size=0.05, unit="mm")`."""
        from texeltorch.measurement.table import calibrated_table

        pixel_size, unit = calibration(self.picture, *split_options("measure", settings, MeasureSettings))
        return calibrated_table(self.picture.name, self._columns, pixel_size, unit)

    def summary(self, **settings: Any) -> dict[str, Any]:
        """Count, area fraction and D-values under `MeasureSettings`, as in `summary(weighting="area")`."""
        from texeltorch.measurement.sizes import definition, distribution

        (chosen,) = split_options("summary", settings, MeasureSettings)
        sized = distribution(self.measure(**settings), chosen)
        pixel_size, unit = calibration(self.picture, chosen)
        seen = self.labels.size if self.picture.valid is None else np.count_nonzero(self.picture.valid)
        return {
            "file": self.picture.name,
            "count": len(self),
            "count_sized": len(sized.sizes),
            "area_fraction": float(self._columns["area"].sum() / max(seen, 1)),
            **sized.d_values(),
            "pixel_size": pixel_size,
            "unit": unit,
            **definition(chosen),
        }

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        """Every measurement, in pixels."""
        from texeltorch.measurement.table import occlusion_properties

        regions = region_properties(self.picture, self.labels, len(self))
        return {
            "label": self.numbers,
            **regions,
            "score": np.asarray(self.scores, float),
            **occlusion_properties(self.full_area, self.visible_fraction, self.outlines, self.covered_by),
            "edge_weight": edge_weights(self.picture, regions),
        }
