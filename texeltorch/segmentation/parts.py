"""The parts of texels: connected regions whose colour stands out from the rest, well beyond its spread.

Each round splits every region's colours in two by 2-means, started from its most unusual pixel. Shading and
grain split too, but the two sides then lie close for their spread, and make no part.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from skimage.measure import label
from torch import Tensor

from texeltorch.views.colour import lab_of

ROUNDS = 3  # colours that can be told from a texel's own; each costs as much again
LEAST_CONTRAST = 0.12  # in Lab / 100; lower finds fainter parts, and more noise
LEAST_SEPARATION = 5.0  # mean absolute deviations of the rest; an even gradient of shading reaches 4
LEAST_PIXELS, LEAST_SHARE = 4, 0.006  # of a part, and of its texel's area; smaller ones come and go
RIM = 2  # px within a texel's outline that are ignored, as they are mixed with what lies outside
FRINGE = 0.4  # share of a part that must lie off its region's edge; less is the blur of a neighbour
HALVES = 1 / 3  # share from which both sides of a split are parts, if they lie side by side


def find_parts(rgb: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The P pixels of the texels in `labels` (H, W): their flat indices, their Lab / 100 (3, P), and the
    innermost part that each lies in, by some number above 0; or 0."""
    texel = np.pad(labels.numpy().astype(np.int32), 1)
    pixel = np.flatnonzero(labels.numpy())
    lab = lab_of(torch.from_numpy(rgb.flatten(1).numpy().take(pixel, 1)))
    row, column = np.divmod(pixel, labels.shape[1])
    padded = pixel + 2 * row + texel.shape[1] + 1
    least = np.maximum(LEAST_PIXELS, LEAST_SHARE * np.bincount(texel.ravel()[padded]))[texel.ravel()[padded]]
    values = np.vstack([lab.numpy(), row.astype(np.float32), column.astype(np.float32)])

    part, regions, live = np.zeros(len(pixel), np.int64), texel, np.arange(len(pixel))
    for number in range(ROUNDS):
        for _ in range(1 if number else RIM):
            regions = _eroded(regions)
        live = live[regions.take(padded[live]) > 0]
        region = regions.take(padded[live]).astype(np.intp)
        usual, unusual = _extremes(values[:3].take(live, 1), region)
        varied = (np.linalg.norm(unusual - usual, axis=0) > LEAST_CONTRAST)[region]
        live, region = live[varied], region[varied]
        if not len(live):
            break
        side, excess = _split(values.take(live, 1), region, usual, unusual)
        odd, sides = np.flatnonzero(side), np.zeros_like(texel)
        at = padded[live[odd]]
        sides.put(at, 2 * region[odd] + side[odd])
        piece = label(sides, connectivity=2).take(at)
        size, inner = np.bincount(piece), np.bincount(piece, _eroded(regions).take(at) > 0)
        is_part = ((np.bincount(piece, excess[odd]) > 0) & (inner > FRINGE * size))[piece]
        is_part &= size[piece] >= least[live[odd]]
        part[live[odd[is_part]]] = part.max() + piece[is_part]
        regions.put(at, is_part * (usual.shape[1] + piece))  # next: within each new part, and what is left

    # A part takes back the pixels beside it that erosion set aside, if they have its colour.
    parts = np.zeros_like(texel)
    parts.put(padded, part)
    beside = np.maximum.reduce(
        [parts.take(padded + step) for step in (1, -1, texel.shape[1], -texel.shape[1])]
    )
    at = np.flatnonzero((beside > 0) & (part == 0))
    misfit = values[:3, at] - _means(values[:3], part, int(part.max(initial=0)) + 1)[:, beside[at]]
    at = at[np.linalg.norm(misfit, axis=0) < LEAST_CONTRAST / 2]
    part[at] = beside[at]
    return torch.from_numpy(pixel), lab, torch.from_numpy(part)


def _eroded(regions: NDArray) -> NDArray:
    """Without the pixels that border on another region. The array's own border is 0."""
    inner, kept = regions[1:-1, 1:-1], np.zeros_like(regions)
    same = (inner == regions[:-2, 1:-1]) & (inner == regions[2:, 1:-1])
    kept[1:-1, 1:-1] = inner * (same & (inner == regions[1:-1, :-2]) & (inner == regions[1:-1, 2:]))
    return kept


def _means(rows: NDArray, group: NDArray, count: int) -> NDArray:
    sums = np.stack([np.bincount(group, one, count) for one in rows])
    return (sums / np.bincount(group, minlength=count).clip(1)).astype(np.float32)


def _extremes(colour: NDArray, region: NDArray) -> tuple[NDArray, NDArray]:
    """(3, R) each region's mean colour, and the colour of its pixel that is farthest from that."""
    usual = _means(colour, region, region.max(initial=0) + 1)
    offset = colour - usual.take(region, 1)
    distance, farthest = np.einsum("cp,cp->p", offset, offset), np.zeros_like(usual[0])
    np.maximum.at(farthest, region, distance)
    seeds, unusual = np.flatnonzero(distance == farthest[region]), usual.copy()
    unusual[:, region[seeds]] = colour[:, seeds]
    return usual, unusual


def _split(values: NDArray, region: NDArray, usual: NDArray, unusual: NDArray) -> tuple[NDArray, NDArray]:
    """For pixels with `values` (5, P) of colour and place: each one's side, and by how much its contrast
    exceeds what a part needs. Side 1 is the unusual colour, 2 the other of two halves, and 0 the rest."""
    colour, count = values[:3], usual.shape[1]
    for step in range(3):
        contrast = np.linalg.norm(unusual - usual, axis=0)
        axis = (unusual - usual) / contrast.clip(1e-6)
        along = np.einsum("cp,cp->p", colour, axis.take(region, 1)) - (usual * axis).sum(0)[region]
        far = along > (contrast / 2)[region]
        if step < 2:
            usual, unusual = np.split(_means(colour, region + count * far, 2 * count), 2, 1)
    group = region + count * far
    rest, _ = np.split(_means(np.abs(along)[None], group, 2 * count)[0], 2)
    needed = np.maximum(LEAST_CONTRAST, LEAST_SEPARATION * rest)

    size = np.bincount(group, minlength=2 * count).reshape(2, count)
    halves = size[1] > HALVES * size.sum(0)
    if halves.any():
        here, there = np.split(_means(values[3:], group, 2 * count), 2, 1)
        halves &= np.square(here - there).sum(0) > 0.1 * size.sum(0)  # a disc's two halves have 0.23
    excess = np.where(far, along, contrast[region] - along) - needed[region]
    return np.where(far, 1, 2 * halves[region]), excess
