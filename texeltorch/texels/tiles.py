"""Extraction in overlapping tiles, stitched so that every texel is whole and counted once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import torch
from torch import Tensor

from texeltorch.images.picture import Window
from texeltorch.texels.occlusion.completion import Completion

TILE = 640  # px, the side of a tile's core; larger tiles waste less on margins and take more memory
CORE_MARGINS = 4  # a core may be this many margins wide, so that wide texels do not multiply the work
MARGIN_WIDTHS = (
    1.25  # margin over the widest texel: half a texel to hold it whole, the rest for its neighbours
)
CLAIM_WIDTHS = 0.15  # how far past its core a tile claims centroids, as two tiles never quite agree on one
WIDENINGS = 2  # times that a margin doubles when it cuts a texel wider than expected
PROBES = 9  # pixels by which one tile names a texel that another tile supplies


@dataclass(frozen=True)
class Found:
    """The texels of a picture or window, in its own pixels."""

    labels: Tensor  # (H, W) 0, or 1..N
    scores: Tensor  # (N,)
    completion: Completion


def find_in_tiles(
    find: Callable[[Window], Found], shape: tuple[int, int], widest: float, tile: int = TILE
) -> Found:
    """Run `find` on overlapping (rows, columns) windows of a picture, and join the results on the CPU.

    `widest` is the length in px of the longest texel expected. A tile supplies the texels whose centroids lie
    in its core, or just beyond it, unless an earlier tile has supplied most of their pixels.
    """
    margin = math.ceil(MARGIN_WIDTHS * widest)
    side = max(tile, CORE_MARGINS * margin)
    labels = torch.zeros(shape, dtype=torch.int32)
    records, pairs = [], []
    count = 0
    for rows, columns in _cores(shape, side, margin):
        for widening in range(WIDENINGS + 1):
            window = _widen(rows, margin << widening, shape[0]), _widen(columns, margin << widening, shape[1])
            found = find(window)
            local = found.labels.cpu().long()
            place = local.nonzero()
            texel = local[local > 0] - 1
            corner = torch.tensor([window[0].start, window[1].start])
            place += corner
            area = torch.bincount(texel, minlength=len(found.scores))
            centre = place.new_zeros(len(area), 2).index_add_(0, texel, place) / area[:, None]
            claimed = _within(centre, (rows, columns), CLAIM_WIDTHS * widest + 0.5)
            if not _cuts(window, shape, place[claimed[texel]]):
                break

        free = labels[place[:, 0], place[:, 1]] == 0
        free_area = torch.bincount(texel[free], minlength=len(area))
        keep = claimed & (2 * free_area > area)
        number = (count + keep.cumsum(0)).int()
        paint = free & keep[texel]
        labels[place[paint, 0], place[paint, 1]] = number[texel[paint]]
        count += int(keep.sum())

        fraction = found.completion.visible_fraction.cpu()
        outlines = found.completion.outlines.cpu() + corner
        records.append(
            [field[keep] for field in (found.scores.cpu(), free_area / fraction, fraction, outlines)]
        )
        under, over = (found.completion.covered_by.cpu().long() - 1).unbind(1)
        under, over = under[keep[under]], over[keep[under]]
        rank = (area.cumsum(0) - area)[over, None] + area[over, None] * (2 * torch.arange(PROBES) + 1) // (
            2 * PROBES
        )
        pairs.append((number[under], place[texel.argsort(stable=True)[rank]]))

    scores, full_area, fraction, outlines = map(torch.cat, zip(*records, strict=True))
    under, probes = map(torch.cat, zip(*pairs, strict=True))
    over = labels[probes[..., 0], probes[..., 1]].mode(1).values
    return Found(labels, scores, Completion(full_area, fraction, outlines, _consistent(under, over, count)))


def _cores(shape: tuple[int, int], side: int, margin: int) -> Iterator[Window]:
    """Equal, nearly square cores of at most `side` squared pixels; just one if a window holds them all."""
    across = max(1, round(min(shape) / side))
    along = math.ceil(math.prod(shape) / (across * side**2))
    parts = (across, along) if shape[0] < shape[1] else (along, across)
    if math.prod(shape) <= (side + 2 * margin) ** 2:
        parts = 1, 1
    rows, columns = (
        [slice(*ends) for ends in pairwise(length * part // count for part in range(count + 1))]
        for length, count in zip(shape, parts, strict=True)
    )
    return product(rows, columns)


def _widen(core: slice, margin: int, length: int) -> slice:
    return slice(max(core.start - margin, 0), min(core.stop + margin, length))


def _within(points: Tensor, core: Window, slack: float) -> Tensor:
    """Which of the points (N, 2) lie within `slack` px of the core."""
    first, last = torch.tensor([[span.start, span.stop - 1] for span in core]).T
    return ((points >= first - slack) & (points <= last + slack)).all(1)


def _cuts(window: Window, shape: tuple[int, int], pixels: Tensor) -> bool:
    """Whether any of the pixels (N, 2) is on an edge of the window that is not the picture's."""
    return any(
        (span.start > 0 and bool((along == span.start).any()))
        or (span.stop < length and bool((along == span.stop - 1).any()))
        for span, length, along in zip(window, shape, pixels.T, strict=True)
    )


def _consistent(under: Tensor, over: Tensor, count: int) -> Tensor:
    """(M, 2) distinct pairs, less those whose upper texel is gone or whose order two tiles dispute."""
    base = count + 1
    keys, reverse = under.long() * base + over, over.long() * base + under
    keys = keys[(over > 0) & ~torch.isin(keys, reverse)].unique()
    return torch.stack([keys // base, keys % base], -1)
