"""How picture files are read. Nothing heavy is imported here, so the command line starts fast."""

from dataclasses import dataclass

from texeltorch.errors import TexeltorchError

EACH_PLANE = "each"
PLANES_AS_CHANNELS = "channels"


@dataclass
class ReadSettings:
    """How picture files are read."""

    plane: int | str | None = None  # of a stack: a number from 0, "each", or "channels" to take them as one
    max_megapixels: float = 500.0  # larger pictures are refused before decoding

    def __post_init__(self) -> None:
        is_number = isinstance(self.plane, int) and self.plane >= 0
        if not is_number and self.plane not in (None, EACH_PLANE, PLANES_AS_CHANNELS):
            raise TexeltorchError(f"plane={self.plane}: give a number from 0, each or channels")
        if not self.max_megapixels > 0:
            raise TexeltorchError(f"max_megapixels={self.max_megapixels}: must be above 0")
