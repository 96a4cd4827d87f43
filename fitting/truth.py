"""How well candidates match true labels."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from texeltorch.segmentation.masks import Masks

PROBES = 96


def best_match(masks: Masks, area: Tensor, truth: NDArray) -> tuple[Tensor, Tensor]:
    """For each region of one view, the label of `truth` (h, w) that it overlaps most, and their IoU."""
    flat = torch.from_numpy(truth.ravel().astype(np.int64))
    seen = flat[masks.sample(PROBES)]
    label = seen.mode(1).values
    shared = torch.minimum((seen == label[:, None]).float().mean(1) * area, flat.bincount()[label])
    return label, (label > 0) * shared / (area + flat.bincount()[label] - shared)
