"""The properties of all labels at once, in pixels, with the names and values of scikit-image."""

import numpy as np

from texeltorch.images.picture import Picture
from texeltorch.measurement.holes import HolePixels
from texeltorch.measurement.hulls import convex_measures
from texeltorch.measurement.options import Holes
from texeltorch.measurement.runs import Runs, boxes, find_runs, run_starts, strips

# The length of outline that an edge pixel stands for, by how many edge pixels of its own label lie beside
# it (first axis) and diagonally from it (second axis).
EDGE_LENGTH = np.zeros((5, 5))
EDGE_LENGTH[2:4, :3] = 1
EDGE_LENGTH[0, 2] = EDGE_LENGTH[1, 3] = np.sqrt(2)
EDGE_LENGTH[1, 1:3] = (1 + np.sqrt(2)) / 2
# Pixels of context round a strip: enough to tell whether a pixel's neighbour is an edge pixel.
MARGIN = 2
# Crofton's formula counts the chords of a shape along lines in these directions, as (down, across). With
# eight, a straight edge's length is right to 2% at any angle; scikit-image's four leave 5%.
# As a literal within `np.array`, these take mypy minutes.
CHORD_STEPS = [(0, 1), (1, 2), (1, 1), (2, 1), (1, 0), (2, -1), (1, -1), (1, -2)]


def region_properties(
    picture: Picture, labels: np.ndarray, count: int, holes: HolePixels, treatment: Holes
) -> dict[str, np.ndarray]:
    """A (count,) column for each property of the labels 1..count, whose holes have had that `treatment`."""
    runs, filled = find_runs(labels), holes.painted(labels, True)
    area = np.bincount(runs.index, runs.stop - runs.start, count).astype(float)
    outer = runs if filled is labels else find_runs(filled)
    outer_area = np.bincount(outer.index, outer.stop - outer.start, count)
    perimeter, touches_border = _edges(labels, picture.valid, count)
    convex_area, feret, least_feret = convex_measures(runs, count)
    centroid, covariance = _moments(runs, area)
    if treatment == Holes.open:  # the ellipse with a ring's moments is wider than the ring
        _, covariance = _moments(outer, outer_area)
    major, minor, orientation = ellipse(*covariance)
    colour = _colour_sums(picture.pixels, labels, count) / area
    return {
        "centroid-0": centroid[0],
        "centroid-1": centroid[1],
        **{f"bbox-{side}": edge for side, edge in enumerate(boxes(runs, count))},
        "area": area,
        "perimeter": perimeter,
        "equivalent_diameter_area": equivalent_diameter(area),
        "axis_major_length": major,
        "axis_minor_length": minor,
        "feret_diameter_max": feret,
        "orientation": orientation,
        "solidity": area / convex_area,
        **{"intensity_mean" + f"-{channel}" * (len(colour) > 1): mean for channel, mean in enumerate(colour)},
        "touches_border": touches_border,
        "aspect_ratio": major / np.where(minor > 0, minor, np.nan),
        "circularity": (4 * np.pi * outer_area / _outline_length(filled, count) ** 2).clip(max=1),
        "feret_diameter_min": least_feret,
        "hole_area": np.bincount(holes.label - 1, minlength=count).astype(float),
    }


def equivalent_diameter(area: np.ndarray) -> np.ndarray:
    """The diameter of a disc of that area."""
    return np.sqrt(4 * area / np.pi)


def ellipse(rows: np.ndarray, mixed: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """Major axis, minor axis and angle from the row axis of the ellipses with these second moments."""
    mean, spread = (rows + columns) / 2, np.hypot((rows - columns) / 2, mixed)
    diagonal = np.where(mixed > 0, np.pi / 4, -np.pi / 4)
    angle = np.where(rows == columns, diagonal, np.arctan2(2 * mixed, rows - columns) / 2)
    return 4 * np.sqrt(mean + spread), 4 * np.sqrt((mean - spread).clip(0)), angle


def polygon_axes(outlines: np.ndarray) -> tuple[np.ndarray, ...]:
    """(N,) major and minor axes of the areas inside (N, P, 2) polygons, by Green's theorem."""
    if outlines.shape[1] < 3:
        return np.full(len(outlines), np.nan), np.full(len(outlines), np.nan)
    y, x = np.moveaxis(outlines - outlines[:, :1], 2, 0).astype(float)
    next_y, next_x = np.roll(y, -1, axis=1), np.roll(x, -1, axis=1)
    share = y * next_x - next_y * x
    with np.errstate(invalid="ignore", divide="ignore"):
        share /= share.sum(axis=1, keepdims=True)
    mean_y, mean_x = (share * (y + next_y)).sum(1) / 3, (share * (x + next_x)).sum(1) / 3
    rows = (share * (y * y + y * next_y + next_y * next_y)).sum(1) / 6 - mean_y**2
    columns = (share * (x * x + x * next_x + next_x * next_x)).sum(1) / 6 - mean_x**2
    mixed = (share * ((y + next_y) * (x + next_x) + y * x + next_y * next_x)).sum(1) / 12 - mean_y * mean_x
    return ellipse(rows, mixed, columns)[:2]


def _moments(runs: Runs, area: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(2, N) centroids, and (3, N) variance of rows, covariance and variance of columns."""
    length = runs.stop - runs.start

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(runs.index, values * length, len(area)) / area

    middle = (runs.start + runs.stop - 1) / 2
    centroid = np.stack([mean(runs.row), mean(middle)])
    down, across = runs.row - centroid[0, runs.index], middle - centroid[1, runs.index]
    covariance = np.stack([mean(down**2), mean(down * across), mean(across**2 + (length**2 - 1) / 12)])
    return centroid, covariance.round(10) + 0.0  # so that rounding errors turn no symmetric shape


def _colour_sums(pixels: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """(C, count)"""
    owners, sums = [], []
    for rows in strips(labels.shape):
        starts = run_starts(labels[rows])
        owner = labels[rows].ravel()[starts]
        with np.errstate(invalid="ignore"):  # infinite pixels belong to no label
            along = np.add.reduceat(pixels[rows].reshape(-1, pixels.shape[2]), starts, dtype=float)
        owners.append(owner[owner > 0] - 1)
        sums.append(along[owner > 0])
    index = np.concatenate(owners)
    return np.stack([np.bincount(index, channel, count) for channel in np.concatenate(sums).T])


def _edges(labels: np.ndarray, valid: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each label's perimeter, and whether the frame or an invalid part (but no lone pixel) cuts it."""
    perimeter, is_cut = np.zeros(count + 1), np.zeros(count + 1, bool)
    for side in (labels[0], labels[-1], labels[:, 0], labels[:, -1]):
        is_cut[side] = True
    width = labels.shape[1] + 2 * MARGIN
    beside, diagonal = (-1, 1, -width, width), (-width - 1, -width + 1, width - 1, width + 1)
    for rows in strips(labels.shape):
        flat = _padded(labels, rows).ravel()
        inner = flat[width:-width]
        on_edge = np.zeros(len(flat), bool)
        for step in beside:
            on_edge[width:-width] |= inner != flat[width + step : len(flat) - width + step]
        edge_label = flat * on_edge
        at = np.flatnonzero(edge_label[MARGIN * width : -MARGIN * width] > 0) + MARGIN * width
        label = flat[at]
        alike = [sum(edge_label[at + step] == label for step in steps) for steps in (beside, diagonal)]
        np.add.at(perimeter, label, EDGE_LENGTH[alike[0], alike[1]])
        if valid is not None:
            seen = _padded(valid, rows).ravel()
            for step in beside:
                is_cut[label[~(seen[at + step] | seen[at + 2 * step])]] = True
    return perimeter[1:], is_cut[1:]


def _outline_length(labels: np.ndarray, count: int) -> np.ndarray:
    """Each label's perimeter by Crofton's formula, which a disc's size does not bias."""
    angles = np.arctan2(*np.transpose(CHORD_STEPS))
    sectors = (np.roll(angles, -1) - np.roll(angles, 1)) % np.pi / 2
    length, width = np.zeros(count + 1), labels.shape[1] + 2 * MARGIN
    for rows in strips(labels.shape):
        flat = _padded(labels, rows).ravel()
        own = flat[MARGIN * width : -MARGIN * width - MARGIN]
        for (down, across), sector in zip(CHORD_STEPS, sectors, strict=True):
            ahead = flat[(MARGIN + down) * width + across :][: len(own)]
            length += np.bincount(own[own != ahead], minlength=count + 1) * sector / np.hypot(down, across)
    return length[1:]


def _padded(image: np.ndarray, rows: slice) -> np.ndarray:
    """The rows with a margin all round, which is 0 beyond the picture."""
    above, below = min(MARGIN, rows.start), min(MARGIN, len(image) - rows.stop)
    margins = (MARGIN - above, MARGIN - below), (MARGIN, MARGIN)
    return np.pad(image[rows.start - above : rows.stop + below], margins)
