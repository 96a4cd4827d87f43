"""A picture as a camera would see it from elsewhere: turned, zoomed and tilted."""

import math
from typing import NamedTuple

import numpy as np
import torch


class Viewpoint(NamedTuple):
    """An affine change of view. The default changes nothing."""

    turn: float = 0.0  # degrees
    zoom: float = 1.0
    tilt: float = 0.0  # degrees away from the camera, about the axis below
    tilt_axis: float = 0.0  # degrees


# Each training picture is also learned from these. Every one costs a segmentation, and without them
# errors on turned, zoomed or tilted pictures are several times as many.
AUGMENTATIONS = (
    Viewpoint(),
    Viewpoint(turn=45, zoom=1.26),
    Viewpoint(zoom=1.1, tilt=45),
    Viewpoint(turn=15, zoom=1.7, tilt=40, tilt_axis=90),
)


def seen_from(pixels: np.ndarray, viewpoint: Viewpoint) -> np.ndarray:
    """(H, W, C) `pixels` from another viewpoint, cut to a central part that is no larger and all real."""
    if viewpoint == Viewpoint():
        return pixels
    squeeze = np.diag([1, math.cos(math.radians(viewpoint.tilt))])
    axis = _rotation(viewpoint.tilt_axis)
    back = np.linalg.inv(viewpoint.zoom * _rotation(viewpoint.turn) @ axis @ squeeze @ axis.T)  # (x, y)
    size = np.array(pixels.shape[1::-1])
    wanted = np.sqrt(np.abs(np.linalg.inv(back)) ** 2 @ size**2)
    fitting = wanted * (size / (np.abs(back) @ wanted)).min()
    new_size = (fitting * min(1, math.sqrt(size.prod() / fitting.prod())) + 1e-3).clip(min=1).astype(int)
    x, y = (torch.arange(length) - (length - 1) / 2 for length in new_size)
    to_grid = torch.tensor(back * 2 / size[:, None], dtype=torch.float32)
    grid = x[None, :, None] * to_grid[:, 0] + y[:, None, None] * to_grid[:, 1]
    planes = torch.from_numpy(pixels).permute(2, 0, 1)[None]
    warped = torch.nn.functional.grid_sample(planes, grid[None], "bicubic", "border", align_corners=False)
    return warped[0].clamp_(0, 1).permute(1, 2, 0).numpy()


def _rotation(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])
