"""How texels are measured. Nothing heavy is imported here, so the command line starts fast."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from numbers import Real
from typing import Any

from texeltorch.errors import TexeltorchError
from texeltorch.images.units import standard_unit

FROM_DPI = "dpi"


class Size(StrEnum):
    """The length that stands for a texel's size."""

    equivalent_diameter = "equivalent_diameter"
    minor_axis = "minor_axis"


class Weighting(StrEnum):
    """What a percent-finer curve counts."""

    number = "number"
    area = "area"
    volume = "volume"
    grid = "grid"


class Outline(StrEnum):
    """Whether a texel is sized by what shows of it, or with its hidden part completed."""

    visible = "visible"
    completed = "completed"


class Holes(StrEnum):
    """Whether a texel's holes count as part of it."""

    outlined = "outlined"  # as its label has them
    open = "open"
    filled = "filled"


@dataclass
class MeasureSettings:
    """The calibration, the filters, and the definition of the size statistics."""

    pixel_size: int | float | str | None = None  # a length in `unit`, a CSV of one for each picture, or "dpi"
    unit: str | None = None  # of pixel_size; alone, it converts a file's own calibration
    size: Size = Size.equivalent_diameter
    weighting: Weighting = Weighting.number
    outline: Outline = Outline.visible
    include_border: bool = False  # let texels that the frame cuts into the size statistics
    edge_correction: bool = True  # without them, make up for the large texels that it cuts more often
    holes: Holes = Holes.outlined
    min_size: float | None = None  # in `unit`: smaller texels are removed
    max_size: float | None = None
    threshold: float | None = None  # log-odds: texels that score less are removed; the model's own is 0
    sieves: list[float] | None = None  # openings in `unit`, for the percent passing each
    reference: list[float] | None = None  # [x, y]: a point on a round object that gives the scale
    reference_size: float | None = None  # its diameter in `unit`

    def __post_init__(self) -> None:
        for name, choices in (
            ("size", Size),
            ("weighting", Weighting),
            ("outline", Outline),
            ("holes", Holes),
        ):
            value = getattr(self, name)
            if value not in list(choices):
                raise TexeltorchError(f"{name}={value}: choose one of {', '.join(choices)}")
            setattr(self, name, choices(value))
        self._check_filters()
        self._check_reference()
        self._check_pixel_size()

    def _check_filters(self) -> None:
        for name, least in (("min_size", 0), ("max_size", 0), ("threshold", -math.inf)):
            if (value := getattr(self, name)) is not None:
                if not _is_number(value) or value < least:
                    raise TexeltorchError(f"{name}={value}: must be a number{', 0 or more' * (least == 0)}")
                setattr(self, name, float(value))
        if self.max_size is not None and self.max_size <= (self.min_size or 0):
            raise TexeltorchError(
                f"max_size={self.max_size:g}: must be above min_size={self.min_size or 0:g}"
            )
        if self.sieves is not None:
            if not (sieves := _numbers(self.sieves)) or min(sieves) <= 0:
                raise TexeltorchError(f"sieves={self.sieves}: give openings above 0, as in [2,4,8]")
            self.sieves = sorted(set(sieves))

    def _check_reference(self) -> None:
        if self.reference is None and self.reference_size is None:
            return
        if self.reference is None:
            raise TexeltorchError("reference_size needs a point on the round object: reference=[x,y]")
        if len(point := _numbers(self.reference)) != 2:
            raise TexeltorchError(f"reference={self.reference}: give a point in pixels, as in [120,80]")
        self.reference = point
        if self.reference_size is None or not self.unit or standard_unit(self.unit) == "px":
            raise TexeltorchError(
                "reference needs the object's diameter, such as reference_size=24.26 unit=mm"
            )
        if not _is_number(self.reference_size) or self.reference_size <= 0:
            raise TexeltorchError(f"reference_size={self.reference_size}: must be a length above 0")
        if self.pixel_size is not None:
            raise TexeltorchError("give reference= or pixel_size=, not both")

    def _check_pixel_size(self) -> None:
        if isinstance(self.pixel_size, str) and not os.path.exists(self.pixel_size):
            typed = os.path.basename(self.pixel_size)
            if length := re.fullmatch(r"(\d*[.,]?\d+) ?([^\W\d]*)", typed):
                working = f"pixel_size={length[1].replace(',', '.')} unit={length[2] or self.unit or 'mm'}"
                raise TexeltorchError(f"pixel_size={typed} is no plain number; write {working}")
        if self.pixel_size is None or isinstance(self.pixel_size, str):
            return
        if not 0 < self.pixel_size < math.inf:
            raise TexeltorchError(f"pixel_size={self.pixel_size}: must be a length above 0")
        if not self.unit:
            raise TexeltorchError(f"pixel_size={self.pixel_size} needs its unit, such as unit=mm")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _numbers(values: Any) -> list[float]:
    """The values as floats; none if they are not all numbers."""
    listed = list(values) if isinstance(values, Iterable) else []
    return [*map(float, listed)] if all(map(_is_number, listed)) else []
