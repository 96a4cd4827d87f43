"""Settings of the texel model. Each default stands here once, for Python and the command line."""

import math
from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral, Real

from texeltorch.errors import TexeltorchError

MOST_STATES = 16  # the model has K² Gaussians, and a picture's few dozen texels cannot fill more
MOST_KINDS = 8
AUTO = "auto"


class Costs(StrEnum):
    """The edit costs of tree matching (ICCV 2007, section 5)."""

    mdl = "mdl"
    heuristic = "heuristic"


@dataclass
class ExtractSettings:
    """How a learned model is applied to a picture."""

    device: str = "auto"  # auto, cpu, cuda or cuda:N
    scale: float | None = None  # texel width here / width in the training picture; None estimates it
    roi: list[int] | None = None  # [x0, y0, x1, y1]: look only inside this box
    exclude: list[list[int]] | None = None  # boxes to keep out

    def __post_init__(self) -> None:
        if self.scale is not None:
            check_positive("scale", self.scale)


@dataclass
class LearnSettings:
    """How a texel model is learned."""

    K: int = 4  # hidden states
    Lambda: float = 0.01  # 1 / the expected number of nodes in the tree-union
    costs: Costs = Costs.mdl
    parts: bool = True  # False scores a candidate by its root alone
    refine: bool = True  # False does without any network
    diameter: float | None = None  # hint: the texel's equivalent diameter in pixels
    examples: list[list[int]] | None = None  # hint: boxes round one to three texels of the first picture
    not_examples: list[list[int]] | None = None  # boxes round texels of kinds that are not wanted
    kinds: int | str = AUTO  # how many kinds of texel there are; auto chooses by description length
    partial: bool = False  # in a user's labels, 0 means unknown and not background
    seed: int = 0
    device: str = "auto"
    roi: list[int] | None = None
    exclude: list[list[int]] | None = None

    def __post_init__(self) -> None:
        check_whole("K", self.K, 1, MOST_STATES)
        check_whole("seed", self.seed, 0, 2**32 - 1)
        check_positive("Lambda", self.Lambda)
        if self.costs not in list(Costs):
            raise TexeltorchError(f"costs={self.costs}: choose {' or '.join(Costs)}")
        self.costs = Costs(self.costs)
        if self.diameter is not None:
            check_positive("diameter", self.diameter)
        if self.kinds != AUTO:
            check_whole("kinds", self.kinds, 1, MOST_KINDS)
        for name in ("examples", "not_examples"):
            boxes = getattr(self, name)
            if boxes is not None and not (
                boxes and all(hasattr(box, "__len__") and len(box) == 4 for box in boxes)
            ):
                raise TexeltorchError(f"{name}={boxes}: give boxes, as in [[x0,y0,x1,y1]]")

    @property
    def has_hint(self) -> bool:
        return bool(self.diameter or self.examples)


def check_whole(name: str, value: object, least: int, most: int | None = None) -> None:
    """Refuse a setting that is not a whole number in range."""
    if not isinstance(value, Integral) or int(value) < least or (most is not None and int(value) > most):
        allowed = f"{least} or more" if most is None else f"from {least} to {most}"
        raise TexeltorchError(f"{name}={value} must be a whole number, {allowed}")


def check_positive(name: str, value: object) -> None:
    """Refuse a setting that is not a finite number above 0."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise TexeltorchError(f"{name}={value} must be a number above 0")
