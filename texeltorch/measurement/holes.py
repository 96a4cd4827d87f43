"""Holes: the background that a label surrounds, and the parts within it that look like that background."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from texeltorch.images.picture import Picture
from texeltorch.measurement.runs import Runs, boxes, strips

# Pixels from a label at which its background is sampled: far enough to be clear of the blur of its edge.
BACKGROUND_STEP = 3
# A label with fewer samples of its own takes the background of the labels in the same rows.
LEAST_SAMPLES = 12
# A texel must differ from the background by this many times the background's own scatter. Less finds holes in
# fainter texels, and takes more mottling for holes.
LEAST_CONTRAST = 3.0
# A hole's colour is the background's to within twice that scatter, plus this share of the texel's contrast.
COLOUR_TOLERANCE = 0.1
LEAST_HOLE = 6  # pixels; smaller patches of the background's colour are noise
BESIDE = ndimage.generate_binary_structure(2, 1)


@dataclass(frozen=True)
class HolePixels:
    """The pixels of all holes."""

    at: np.ndarray  # (M,) flat positions
    label: np.ndarray  # (M,) of the texel round each

    def painted(self, labels: np.ndarray, is_filled: bool) -> np.ndarray:
        """`labels`, with every hole filled or cut out."""
        values = self.label * is_filled
        if (labels.flat[self.at] != values).any():
            labels = labels.copy()
            labels.flat[self.at] = values
        return labels


def find_holes(picture: Picture, labels: np.ndarray, runs: Runs, count: int) -> HolePixels:
    """The holes of the labels 1..count. They hold no invalid pixel, and none of another texel."""
    box, width = boxes(runs, count), labels.shape[1]
    found = [np.zeros((2, 0), int), *_gaps(labels, runs, box)]
    gaps = HolePixels(*np.concatenate(found, axis=1))
    filled = gaps.painted(labels, True)
    for strip in strips(labels.shape):  # the labels that start in a strip, over all of their rows
        own = (strip.start <= box[0]) & (box[0] < strip.stop) & (box[2] > box[0])
        if own.any():
            rows = slice(strip.start, box[2, own].max())
            band = filled[rows] * np.append(False, own)[filled[rows]]
            chosen = own[runs.index]
            local = Runs(
                runs.index[chosen], runs.row[chosen] - rows.start, runs.start[chosen], runs.stop[chosen]
            )
            pixels = picture.shown(picture.pixels[rows])
            is_free = (
                filled[rows] == 0 if picture.valid is None else (filled[rows] == 0) & picture.valid[rows]
            )
            at = _like_background(pixels, band, is_free, local, count)
            found.append(np.stack([at + rows.start * width, band.flat[at]]))
    at, label = np.concatenate(found, axis=1)
    at, first = np.unique(at, return_index=True)
    is_valid = slice(None) if picture.valid is None else picture.valid.flat[at]
    return HolePixels(at[is_valid], label[first][is_valid])


def _gaps(labels: np.ndarray, runs: Runs, box: np.ndarray) -> Iterator[np.ndarray]:
    """(2, m) positions and label of the unlabelled pixels that each label encloses."""
    split = np.flatnonzero((np.diff(runs.index) == 0) & (np.diff(runs.row) == 0))
    label, row, column = runs.index[split] + 1, runs.row[split], runs.stop[split]
    # Only a label with a gap that has a roof, and one that has a floor, can enclose anything.
    roofed, floored = (
        label[labels[(row + step).clip(0, len(labels) - 1), column] == label] for step in (-1, 1)
    )
    for one in np.intersect1d(roofed, floored):
        top, left, bottom, right = box[:, one - 1]
        patch = labels[top:bottom, left:right]
        outside = np.ones((bottom - top + 2, right - left + 2), bool)
        outside[1:-1, 1:-1] = patch != one
        pieces, _ = ndimage.label(outside, BESIDE)
        down, across = np.nonzero((pieces[1:-1, 1:-1] > 1) & (patch == 0))
        yield np.stack([(down + top) * labels.shape[1] + across + left, np.full(len(down), one)])


def _like_background(
    pixels: np.ndarray, labels: np.ndarray, is_free: np.ndarray, runs: Runs, count: int
) -> np.ndarray:
    """Flat positions of the patches of a label's background colour that do not reach its outline."""
    row, index = np.tile(runs.row, 2), np.tile(runs.index, 2)
    column = np.concatenate([runs.start - BACKGROUND_STEP, runs.stop - 1 + BACKGROUND_STEP])
    column = column.clip(0, labels.shape[1] - 1)
    free = is_free[row, column]
    if not free.any():
        return np.zeros(0, int)
    samples, sampled = pixels[row[free], column[free]].T.astype(np.float32), index[free] + 1
    background = np.stack([_medians(channel, sampled, count) for channel in samples])
    scatter = _medians(np.linalg.norm(samples - background[:, sampled], axis=0), sampled, count)

    at = np.flatnonzero(labels > 0)
    label = labels.ravel()[at].astype(np.intp)
    offsets = [
        np.nan_to_num(np.take(pixels[..., channel], at) - usual[label], copy=False, posinf=0, neginf=0)
        for channel, usual in enumerate(background)
    ]
    squared = sum(offset**2 for offset in offsets)
    distance = np.sqrt(np.asarray(squared))
    # The mean distance, weighted by itself: that of the texel's own colour, however large its hole is.
    contrast = np.bincount(label, squared, count + 1) / np.bincount(label, distance, count + 1).clip(1e-30)
    limit = np.where(contrast > LEAST_CONTRAST * scatter, contrast / 2, 0)
    alike = np.flatnonzero(distance < limit[label])

    at, label, outline = at[alike], label[alike], _outline(labels)
    patch, patches = _pieces(at, labels.shape)
    area = np.bincount(patch, minlength=patches + 1)
    # Its middle has its true colour; towards its rim that is blurred with the texel's.
    is_true = distance[alike] <= (2 * scatter + COLOUR_TOLERANCE * contrast)[label]
    is_hole = (area >= LEAST_HOLE) & (np.bincount(patch, is_true, patches + 1) >= area / 2)
    is_hole[patch[outline.ravel()[at]]] = False
    if not is_hole.any():
        return np.zeros(0, int)
    # A hole takes in its islands, such as a speck of noise or a bubble's highlight.
    solid = labels > 0
    solid.flat[at[is_hole[patch]]] = False
    pieces, total = ndimage.label(solid, np.ones((3, 3)))
    is_body = np.zeros(total + 1, bool)
    is_body[pieces[outline & solid]] = True
    return np.flatnonzero((labels > 0) & ~is_body[pieces])


def _pieces(at: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """The connected piece, from 1, of each flat position, and their number."""
    mask = np.zeros(shape, bool)
    mask.ravel()[at] = True
    pieces, count = ndimage.label(mask, BESIDE)
    return pieces.ravel()[at], count


def _outline(labels: np.ndarray) -> np.ndarray:
    """(H, W) the pixels on the frame, or beside another value."""
    outline, inner = np.ones(labels.shape, bool), labels[1:-1, 1:-1]
    outline[1:-1, 1:-1] = (inner != labels[:-2, 1:-1]) | (inner != labels[2:, 1:-1])
    outline[1:-1, 1:-1] |= (inner != labels[1:-1, :-2]) | (inner != labels[1:-1, 2:])
    return outline


def _medians(values: np.ndarray, label: np.ndarray, count: int) -> np.ndarray:
    """(count + 1,) the median for each label, or that of all values for a label with too few."""
    order = np.argsort(values)
    number = np.bincount(label, minlength=count + 1)
    middle = (np.cumsum(number) - number + number // 2).clip(max=len(values) - 1)
    ranked, by_label = values[order], np.argsort(label[order], kind="stable")
    own, overall = ranked.take(by_label[middle]), ranked[len(order) // 2]
    return np.where(number >= LEAST_SAMPLES, own, overall)
