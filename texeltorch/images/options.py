"""How pictures are read. Nothing heavy is imported here, so the command line starts fast."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from texeltorch.errors import TexeltorchError

EACH_PLANE = "each"
PLANES_AS_CHANNELS = "channels"


@dataclass
class ReadSettings:
    """How pictures are read."""

    plane: int | str | None = None  # of a stack: a number from 0, "each", or "channels" to take them as one
    max_megapixels: float = 500.0  # larger pictures are refused before decoding
    channels: list[int | str] | None = None  # those to search, by number from 0 or by name; None takes all

    def __post_init__(self) -> None:
        if _is_index(self.plane):
            self.plane = int(self.plane or 0)
        elif self.plane not in (None, EACH_PLANE, PLANES_AS_CHANNELS):
            raise TexeltorchError(f"plane={self.plane}: give a number from 0, each or channels")
        if not self.max_megapixels > 0:
            raise TexeltorchError(f"max_megapixels={self.max_megapixels}: must be above 0")
        if (given := self.channels) is not None:
            listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            if not listed or not all(_is_index(one) or isinstance(one, str) for one in listed):
                raise TexeltorchError(
                    f"channels={given}: give numbers from 0 or names, as in [0,2] or [DAPI]"
                )
            self.channels = [one if isinstance(one, str) else int(one) for one in listed]


def _is_index(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 0
