"""Outline the round object, such as a coin, that lies at a given point and gives a picture its scale.

Edges vote for the centres of circles, in ever wider windows round the point. Each candidate is then fitted
as an ellipse to the edges along rays from its centre, accepted if most rays agree, and widened to its rim.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from texeltorch.errors import TexeltorchError
from texeltorch.images.picture import Picture

# Pixels of a window: the radii that are voted for. Each window is twice as coarse as the one before.
RADII = np.arange(8, 21)
CANDIDATES = 3  # tried in each window
ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False)
# A slight ellipse's radius is a sum of these: its mean, the offset of its centre, and its elongation.
HARMONICS = np.stack(
    [np.ones_like(ANGLES), *(f(k * ANGLES) for k in (1, 2) for f in (np.cos, np.sin))], axis=1
)
# This share of the rays must find their edge within this share of the radius, or within 0.4 pixels.
# Looser limits accept a coin that is more hidden, and a pebble too.
LEAST_SUPPORT, ROUNDNESS = 0.65, 0.012
LEAST_AXIS_RATIO = 0.88  # that of a disc tilted by 28 degrees
# A circle round the same centre, up to this many times as wide, is the same object: the rim of a coin of two
# metals, or of one with a hole. Its centre being known, fewer rays need agree. Its edge must have this share
# of the inner circle's strength, which a soft shadow's lacks.
WIDEST_RIM, LEAST_RIM_SUPPORT, LEAST_RIM_EDGE = 2.2, 0.4, 0.2
FINEST_RADIUS = 80  # pixels: an object is fitted at a stride that leaves it no smaller
# Shares of the radius within which an edge is sought: round a circle that was voted for, and a known one.
ROUGH_BAND, FINE_BAND = 0.25, 0.025
# Ellipses drawn through five edge points each; those that are looked at closely; and those that are fitted.
TRIALS, KEPT_TRIALS, FITTED_TRIALS = 3000, 100, 4
SHARP = 13  # thirds of a pixel: the part of a change that is broader, as a shadow's is, is no edge
LEAST_EDGE = 3.0  # times the usual change of colour round about; a weaker edge may be noise
LEAST_WIDTH = 40  # pixels: on a smaller coin, rim, edge and shadow run together, and cost up to 7%


@dataclass(frozen=True)
class Reference:
    """A slightly elliptic outline, in pixels."""

    centre: np.ndarray  # (2,) row and column
    radii: np.ndarray  # (A,) at each of ANGLES

    @property
    def diameter(self) -> float:
        """The longest one, which a tilt leaves as it is."""
        return float(self._widths.max())

    @property
    def is_round(self) -> bool:
        """Whether it may be a disc that is seen from above, and is large enough to tell."""
        return bool(self.radii.min() >= max(LEAST_AXIS_RATIO * self.radii.max(), RADII[0]))

    @property
    def outline(self) -> np.ndarray:
        """(A, 2) points as (row, column)."""
        return self.centre + (self.radii * [np.sin(ANGLES), np.cos(ANGLES)]).T

    def pixels(self, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of its pixels in a picture of that shape."""
        from skimage.draw import polygon

        rows, columns = self.outline[::3].T
        return polygon(rows, columns, shape)

    @property
    def _widths(self) -> np.ndarray:
        return self.radii + np.roll(self.radii, len(ANGLES) // 2)


def find_reference(picture: Picture, point: Sequence[float]) -> Reference:
    """The round object that holds the pixel [x, y]. It may lie in a part kept out."""
    place, (height, width) = np.array(point[::-1], float), picture.shape
    named = f"reference=[{point[0]:g},{point[1]:g}]"
    if not (0 <= point[0] < width and 0 <= point[1] < height):
        raise TexeltorchError(f"{named} lies outside {picture.name} ({width}x{height} pixels)")
    stride = 2
    while 2 * RADII[0] * stride < min(height, width):
        for centre, radius in _candidates(picture, place, stride):
            circle = _true_circle(picture, centre, radius)
            found = circle and _outermost(picture, circle)
            if (
                found
                and found.diameter >= LEAST_WIDTH
                and np.hypot(*(place - found.centre)) <= found.radii.max()
            ):
                return found
        stride *= 2
    raise TexeltorchError(
        f"{named}: {picture.name} has no round object there; give a point on one that is whole, "
        f"seen from above and at least {LEAST_WIDTH} pixels wide"
    )


def _window(picture: Picture, centre: np.ndarray, reach: float, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """(C, h, w) every `stride`th pixel within `reach` of `centre`, and the (2,) place of the first."""
    (top, left), (bottom, right) = (centre - reach).clip(0).astype(int), (centre + reach + 2).astype(int)
    pixels = picture.shown(picture.pixels[top:bottom:stride, left:right:stride]).astype(np.float32)
    return np.moveaxis(np.nan_to_num(pixels, posinf=0, neginf=0), 2, 0), np.array([top, left])


def _candidates(picture: Picture, place: np.ndarray, stride: int) -> Iterator[tuple[np.ndarray, float]]:
    """The centres and radii of the best circles that hold `place`, by a Hough transform."""
    fine = min(stride, 4)  # pixels averaged along a side, against noise and aliasing
    planes, corner = _window(picture, place, (2 * int(RADII[-1]) + 4) * stride, stride // fine)
    planes = ndimage.gaussian_filter(planes, (0, fine, fine))[:, ::fine, ::fine]
    down, across = (ndimage.correlate1d(planes, [-1, 0, 1], axis) for axis in (1, 2))
    strength = np.sqrt((down**2 + across**2).sum(0))
    angle = np.arctan2(2 * (down * across).sum(0), (across**2 - down**2).sum(0)) / 2
    grid, normal = np.indices(strength.shape), np.stack([np.sin(angle), np.cos(angle)])
    ahead, behind = (ndimage.map_coordinates(strength, grid + way * normal, order=1) for way in (1, -1))
    is_edge = (strength >= np.maximum(ahead, behind)) & (strength > np.median(strength))
    votes = np.zeros((len(RADII), *strength.shape))
    distance = np.hypot(*(grid - ((place - corner) / stride)[:, None, None]))
    for plane, radius in zip(votes, RADII, strict=True):
        at = np.concatenate([(grid + way * radius * normal)[:, is_edge] for way in (1, -1)], axis=1).round()
        inside = ((0 <= at) & (at < np.array(plane.shape)[:, None])).all(0)
        np.add.at(
            plane, tuple(at[:, inside].astype(int)), np.tile(strength[is_edge], 2)[inside] ** 0.5 / radius
        )
    votes = ndimage.gaussian_filter(votes, (0.5, 1, 1)) * (distance <= RADII[:, None, None] + 1)
    peaks = np.argwhere((votes == ndimage.maximum_filter(votes, 3)) & (votes > 0))
    for size, *centre in peaks[np.argsort(-votes[tuple(peaks.T)])[:CANDIDATES]]:
        yield corner + stride * np.array(centre, float), float(stride * RADII[size])


def _edges(picture: Picture, shape: Reference, inner: float, outer: float) -> tuple[np.ndarray, np.ndarray]:
    """(S,) multiples of the shape's radii from `inner` to `outer`, and (A, S) the colour's change at each."""
    radius = shape.radii.mean()
    stride = max(1, int(radius / FINEST_RADIUS))
    planes, corner = _window(picture, shape.centre, outer * shape.radii.max() + SHARP * stride, stride)
    step = stride / radius / 3
    multiples = np.arange(inner - SHARP * step, outer + SHARP * step, step)
    rays = (shape.outline - shape.centre).T[..., None] * multiples
    at = ((shape.centre - corner)[:, None, None] + rays) / stride
    smooth = ndimage.gaussian_filter(planes, (0, 0.6, 0.6))
    colours = np.stack([ndimage.map_coordinates(plane, at, order=1, mode="nearest") for plane in smooth])
    change = np.linalg.norm(ndimage.gaussian_filter1d(colours, 1.5, order=1), axis=0)
    change -= ndimage.grey_opening(change, (1, SHARP))
    return multiples[SHARP:-SHARP], change[:, SHARP:-SHARP]


def _true_circle(picture: Picture, centre: np.ndarray, radius: float) -> Reference | None:
    """Near a circle, a slight ellipse that an edge runs round, by RANSAC. A coin's rim offers several."""
    multiples, change = _edges(
        picture, Reference(centre, np.full(len(ANGLES), radius)), 1 - ROUGH_BAND, 1 + ROUGH_BAND
    )
    odds = (change * (change == ndimage.maximum_filter1d(change, 3))).cumsum(axis=1)
    rng, fifth = np.random.default_rng(0), len(ANGLES) // 5
    turn = rng.integers(fifth, size=TRIALS)
    rays = np.arange(fifth)[:, None] + fifth * np.arange(5)
    drawn = odds[rays[turn]]
    picked = (drawn < rng.random((TRIALS, 5, 1)) * drawn[..., -1:]).sum(axis=2)
    terms = np.einsum("tij,tj->ti", np.linalg.inv(HARMONICS[rays])[turn], multiples[picked])

    def along(radii: np.ndarray) -> np.ndarray:
        """The mean edge along ellipses, from their (..., A) radii."""
        steps = np.rint((radii - multiples[0]) / (multiples[1] - multiples[0])).astype(int)
        return np.sqrt(change)[np.arange(len(ANGLES)), steps.clip(0, len(multiples) - 1)].mean(axis=-1)

    terms = terms[np.argsort(-along(terms @ HARMONICS.T))[:KEPT_TRIALS]]
    # One that passes from the rim's inner edge to its outer one has much edge too, but only a true one
    # lines up every circle of the rim at once.
    circles = (terms @ HARMONICS.T)[:, None] + np.linspace(-0.2, 0.2, 41)[:, None]
    shapes = (
        _ellipse(centre, radius * terms[i]) for i in np.argsort(-along(circles).var(axis=1))[:FITTED_TRIALS]
    )
    least = LEAST_EDGE * np.quantile(change, 1 / 3)  # not the median, which the rim itself raises here
    fits = (_fitted(picture, shape, least) for shape in shapes if shape.is_round)
    return next(filter(None, fits), None)


def _ellipse(centre: np.ndarray, terms: np.ndarray) -> Reference:
    """The shape whose radii from `centre` have these (5,) HARMONICS, round its own centre."""
    mean, across, down = terms[:3]
    return Reference(centre + (down, across), mean + HARMONICS[:, 3:] @ terms[3:])


def _outermost(picture: Picture, circle: Reference, widest: float = WIDEST_RIM) -> Reference:
    """The widest circle round the same centre that is still part of the object."""
    multiples, change = _edges(picture, circle, 1, max(widest, 1 + ROUGH_BAND))
    least = max(LEAST_RIM_EDGE * np.median(change[:, 0]), LEAST_EDGE * np.median(change))
    is_edge = (change == ndimage.maximum_filter1d(change, 3)) & (change > least)
    reach = max(1, round(ROUNDNESS / (multiples[1] - multiples[0])))
    support = ndimage.maximum_filter1d(is_edge, 2 * reach + 1).mean(axis=0)
    by_chance = np.median(support)
    is_rim = support - by_chance >= LEAST_RIM_SUPPORT * (1 - by_chance)
    is_rim &= support == ndimage.maximum_filter1d(support, 4 * reach + 1)
    for step in np.flatnonzero(is_rim)[::-1]:
        if step > 3 * reach:
            near = slice(step - reach, step + reach + 1)
            multiple = np.average(multiples[near], weights=is_edge[:, near].sum(axis=0))
            rim = Reference(circle.centre, circle.radii * multiple)
            rim = _fitted(picture, rim, least) or rim
            return _outermost(picture, rim, widest / multiple) if multiple < widest else rim
    return circle


def _fitted(picture: Picture, shape: Reference, least: float) -> Reference | None:
    """The ellipse through the edges near `shape` that are stronger than `least`; None if they make none."""
    from scipy.optimize import least_squares

    radius = shape.radii.mean()
    tolerance, band = max(ROUNDNESS * radius, 0.4), max(FINE_BAND, 1.2 / radius)
    for _ in range(2):
        multiples, change = _edges(picture, shape, 1 - band, 1 + band)
        before, peak, after = change[:, :-2], change[:, 1:-1], change[:, 2:]
        height = (peak > before) * (peak >= after) * (peak > least) * peak
        rays = np.flatnonzero(height.any(axis=1))
        if len(rays) < LEAST_SUPPORT / 2 * len(ANGLES):
            return None
        best = rays, height[rays].argmax(1)
        curvature = (2 * peak - before - after)[best].clip(1e-30)
        shift = (after - before)[best] / (2 * curvature)  # a parabola's top
        found = (multiples[best[1] + 1] + shift * (multiples[1] - multiples[0])) * shape.radii[rays]
        fit = least_squares(
            lambda terms, basis, found: basis @ terms - found,
            np.linalg.lstsq(HARMONICS, shape.radii)[0],
            lambda terms, basis, found: basis.copy(),
            loss="cauchy",
            f_scale=tolerance / 2,
            max_nfev=15,
            args=(HARMONICS[rays], found),
        )
        if not (shape := _ellipse(shape.centre, fit.x)).is_round:
            return None
    return shape if np.count_nonzero(np.abs(fit.fun) < tolerance) >= LEAST_SUPPORT * len(ANGLES) else None
