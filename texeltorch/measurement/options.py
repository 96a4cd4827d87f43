"""How texels are measured. Nothing heavy is imported here, so the command line starts fast."""

import math
import os
import re
from dataclasses import dataclass
from enum import StrEnum

from texeltorch.errors import TexeltorchError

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


class Outline(StrEnum):
    """Whether a texel is sized by what shows of it, or with its hidden part completed."""

    visible = "visible"
    completed = "completed"


@dataclass
class MeasureSettings:
    """The calibration, and the definition of the size statistics."""

    pixel_size: int | float | str | None = None  # a length in `unit`, a CSV of one for each picture, or "dpi"
    unit: str | None = None  # of pixel_size; alone, it converts a file's own calibration
    size: Size = Size.equivalent_diameter
    weighting: Weighting = Weighting.number
    outline: Outline = Outline.visible
    include_border: bool = False  # let texels that the frame cuts into the size statistics
    edge_correction: bool = True  # without them, make up for the large texels that it cuts more often

    def __post_init__(self) -> None:
        for name, choices in (("size", Size), ("weighting", Weighting), ("outline", Outline)):
            value = getattr(self, name)
            if value not in list(choices):
                raise TexeltorchError(f"{name}={value}: choose one of {', '.join(choices)}")
            setattr(self, name, choices(value))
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
