"""Scale bars drawn into a picture. Beside texels of their colour, they pass for a row of touching ones."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

WHITE, BLACK = 0.8, 0.12  # every channel of a bar lies beyond one of these; JPEG rings that far
ASPECT = 4  # a bar is at least this many times as long as it is thick, and so is each side of its picture
SMALLEST = 24  # px; less could not hold a texel
FILLED = 0.88  # share of its box; an ellipse fills 0.79


def bar_lengths(rgb: Tensor) -> Tensor:
    """(H, W) px: the length of the white or black, level or upright rectangle at each pixel, or 0."""
    lengths = np.zeros(rgb.shape[1:], np.float32)
    for ink in (rgb.amin(0) > WHITE, rgb.amax(0) < BLACK):
        patches, _ = ndimage.label(ink.cpu().numpy())
        area = np.bincount(patches.ravel())
        boxes = ndimage.find_objects(patches)
        for number in 1 + np.flatnonzero(area[1:] >= SMALLEST):
            box = boxes[number - 1]
            thickness, length = sorted(span.stop - span.start for span in box)
            is_slim = ASPECT * thickness <= min(length, *lengths.shape)
            if is_slim and area[number] >= FILLED * length * thickness:
                lengths[box][patches[box] == number] = length
    return torch.from_numpy(lengths).to(rgb.device)
