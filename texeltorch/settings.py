"""Settings of the texel model. Each default stands here once, for Python and the command line."""

from dataclasses import dataclass
from enum import StrEnum


class Costs(StrEnum):
    """The edit costs of tree matching (ICCV 2007, section 5)."""

    mdl = "mdl"
    heuristic = "heuristic"


@dataclass
class ExtractSettings:
    """How a learned model is applied to a picture."""

    device: str = "auto"  # auto, cpu, cuda or mps
    scale: float | None = None  # texel width here / width in the training picture; None estimates it
    roi: list[int] | None = None  # [x0, y0, x1, y1]: look only inside this box
    exclude: list[list[int]] | None = None  # boxes to keep out


@dataclass
class LearnSettings:
    """How a texel model is learned."""

    K: int = 4  # hidden states
    Lambda: float = 0.01  # 1 / the expected number of nodes in the tree-union
    costs: Costs = Costs.mdl
    parts: bool = True  # False scores a candidate by its root alone
    refine: bool = True  # False leaves the paper's method
    diameter: float | None = None  # hint: the texel's equivalent diameter in pixels
    examples: list[list[int]] | None = None  # hint: boxes round one to three texels of the first picture
    seed: int = 0
    device: str = "auto"
    roi: list[int] | None = None
    exclude: list[list[int]] | None = None
