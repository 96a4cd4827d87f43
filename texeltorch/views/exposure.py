"""Taking out a picture's brightness, colour cast and contrast."""

from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.views.filters import blur

NEIGHBOURHOOD, BLOCK = 48, 16  # px of a view: the deviation of the local mean's kernel, and its grid
GLOBAL_SHARE = 0.3  # of the whole picture's spread in a local one; less finds fainter things, and more noise
LEAST_SPREAD = 0.004  # of the range from black to white; keeps a flat picture finite


@dataclass(frozen=True)
class Exposure:
    """Robust statistics of a whole picture, which all its tiles and zooms share."""

    median: Tensor  # (..., 3, 1, 1)
    spread: Tensor  # (..., 1, 1, 1) the mean distance from the median
    share: float = GLOBAL_SHARE

    @staticmethod
    def of(pixels: Tensor) -> "Exposure":
        """From a sample (..., 3, N) of colours."""
        median = pixels.median(-1, keepdim=True).values
        return Exposure(
            median[..., None], (pixels - median).abs().mean((-2, -1), keepdim=True)[..., None] + LEAST_SPREAD
        )

    def near(self, rgb: Tensor) -> "Exposure":
        """The exposure round each pixel of a view (..., 3, H, W). The network was trained on small scenes,
        each standardised by itself; this shows it a large, unevenly lit one in the same way."""
        (shrink_rows, grow_rows), (shrink_columns, grow_columns) = map(_smoothing, rgb.shape[-2:])

        def smooth(planes: Tensor) -> Tensor:
            return grow_rows.T @ (shrink_rows.T @ planes @ shrink_columns @ grow_columns)

        mean = smooth(rgb)
        return Exposure(
            mean, smooth((rgb - mean).abs_().mean(-3, keepdim=True)).lerp(self.spread, self.share)
        )

    def standardise(self, rgb: Tensor) -> Tensor:
        """Linear near the median and logarithmic far from it, so that dim things show beside bright ones."""
        scaled = (rgb - self.median) / self.spread
        return torch.copysign(scaled.abs().log1p_(), scaled) * 1.4


@lru_cache(64)
def _smoothing(length: int) -> tuple[Tensor, Tensor]:
    """Along one axis: the matrices that take means of blocks (length, n), and blur and spread them again."""
    unit = torch.eye(count := length // BLOCK + 1)
    pixel, block = torch.arange(length)[:, None], torch.arange(count)
    within = (pixel >= block * length // count) & (pixel * count < (block + 1) * length)
    blurred = blur(unit[:, None], NEIGHBOURHOOD / BLOCK)
    return within / within.sum(0), F.interpolate(blurred, length, mode="linear")[:, 0]
