"""Resampling label images, with smooth outlines."""

import math

import numpy as np
import torch
from torch import Tensor

SMOOTHING = 1.4  # source px, width of the voting kernel; more flattens stair steps, and blunts tips
REACH = 4  # source px on each side of a point that vote on its label
STRIP_PIXELS = 1 << 19  # px handled at once, at the larger of the two scales; bounds the memory


def resize_labels(labels: Tensor, shape: tuple[int, int]) -> Tensor:
    """Resample a label image to int32 `shape`: each new pixel takes the label that wins a vote around it.

    A cell is the square between four pixel centres. Only cells whose corners differ need a vote, and only
    their corners' labels stand in it.
    """
    if labels.shape == shape:
        return labels.to(torch.int32, copy=True)
    padded = torch.from_numpy(np.pad(labels.int().numpy(), REACH, mode="edge"))
    voters = padded.unfold(0, 2 * REACH, 1).unfold(1, 2 * REACH, 1)  # (h + 1, w + 1, 2 REACH, 2 REACH)
    corners = voters[..., REACH - 1 : REACH + 1, REACH - 1 : REACH + 1]
    row_cell, rows, row_weights = _cells(labels.shape[0], shape[0])
    column_cell, columns, column_weights = _cells(labels.shape[1], shape[1])
    resized = torch.empty(shape, dtype=torch.int32)
    height = max(1, STRIP_PIXELS // (rows.shape[1] * columns.numel()))
    for top in range(0, len(rows), height):
        strip = corners[top : top + height]
        first = strip[..., 0, 0]
        start, stop = torch.searchsorted(row_cell, torch.tensor([top, top + height])).tolist()
        resized[start:stop] = first.index_select(1, column_cell)[row_cell[start:stop] - top]
        mixed = (first != strip[..., 0, 1]) | (first != strip[..., 1, 0]) | (first != strip[..., 1, 1])
        row, column = (mixed & (rows[top : top + height, :1] >= 0) & (columns[:, 0] >= 0)).nonzero().unbind(1)
        row = row + top
        standing = corners[row, column].flatten(1)
        ballots = (voters[row, column][:, None] == standing[..., None, None]).float()
        votes = torch.einsum("nia,ncab,njb->nijc", row_weights[row], ballots, column_weights[column])
        winner = standing.gather(1, votes.max(-1).indices.flatten(1))
        resized[rows[row, :, None], columns[column, None, :]] = winner.view(votes.shape[:3])
    return resized


def _cells(old: int, new: int) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis: each new pixel's cell, each cell's k new pixels, and their weights (k, 2 REACH).

    A cell with fewer than k pixels repeats its last, and one with none holds -1. The kernel is a Gaussian
    corrected to have no second moment: a plain one would shrink every convex texel.
    """
    position = (torch.arange(new, dtype=torch.float64) + 0.5) * (old / new) + 0.5
    cell = position.long()
    size = torch.bincount(cell, minlength=old + 1)[:, None]
    pixels = size.cumsum(0) - size + torch.arange(math.ceil(new / old)).minimum(size - 1)
    offset = (position - cell).float()[pixels, None] - torch.arange(1 - REACH, REACH + 1)
    squared = (offset / SMOOTHING).square()
    return cell, torch.where(size > 0, pixels, -1), (3 - squared) * (-squared / 2).exp()
