"""Where things lie: scattered, clumped, packed, pressed together, in rows, piled, or as a mosaic."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fitting.scenes.draws import Draws, Shape, blur, grid
from fitting.scenes.shapes import Family

PIXELS_PER_THING = 70  # at least, on average; bounds the time


@dataclass(frozen=True)
class Species:
    family: Family
    radius: float  # px
    spread: float  # of the log radius
    share: float  # of the area that things cover; 0 for a thing that occurs once
    bold: bool  # whether it has parts that could pass for things


class Thing(NamedTuple):
    species: int
    centre: complex
    radius: float
    turn: complex


@dataclass
class Layout:
    """Maps of the topmost thing at each pixel. Entry 0 of `things` stands for the background."""

    labels: NDArray
    inset: NDArray  # px from the thing's own, unhidden outline
    slope: NDArray  # complex: the direction in which the inset grows
    shadow: NDArray  # the share of light that things above take away
    layers: NDArray  # how many things lie here
    piled: bool = False
    things: list[Thing] = field(default_factory=lambda: [Thing(-1, 0, 1, 1)])
    deepest: list[float] = field(default_factory=lambda: [1.0])  # each thing's greatest inset


def lay_out(draws: Draws, shape: Shape, species: Sequence[Species], light: complex) -> Layout:
    planes = (np.zeros(shape, kind) for kind in (np.int32, np.float32, np.complex64, np.float32, np.float32))
    layout = Layout(*planes)  # type: ignore[arg-type]
    mode = draws.pick(
        {
            "loose": 21,
            "packed": 16,
            "pressed": 10,
            "rows": 4,
            "piled": 70 if species[0].bold else 28,
            "mosaic": 3 if species[0].bold else 14,
        }
    )
    if mode == "mosaic" and species[0].family.elongation < 3:
        _mosaic(draws, layout, species)
        return layout
    layout.piled = mode == "piled"
    radius = species[0].radius
    throw = (
        light
        * radius
        * (
            draws.uniform(0, 0.25)
            if draws.chance(0.8) and "shadow" not in draws.forced
            else draws.uniform(0.25, 0.8)
        )
    )
    softness = max(0.6, radius * draws.log_uniform(0.04, 0.3))
    darkness = draws.chance(0.92 if layout.piled else 0.55, "shadow") * draws.uniform(0.15, 0.8)
    for thing, polygons in _placed(draws, layout, species, mode):
        _stamp(layout, thing, polygons, mode == "pressed", throw, softness, darkness)
    if mode == "pressed":
        _part(draws, layout, radius)
    return layout


def _placed(
    draws: Draws, layout: Layout, species: Sequence[Species], mode: str
) -> Iterator[tuple[Thing, list[NDArray]]]:
    """Things that do not cover too much of those that the layout holds by then."""
    height, width = layout.labels.shape
    cover, overlap = {
        "loose": (draws.log_uniform(0.025, 0.6), draws.log_uniform(0.005, 0.2)),
        "pressed": (draws.log_uniform(0.4, 2.5), draws.uniform(0.1, 0.35)),
        "piled": (draws.log_uniform(0.5, 2.4), draws.uniform(0.25, 0.75)),
    }.get(mode, (draws.log_uniform(0.4, 2.5), draws.log_uniform(0.01, 0.12)))
    wanted = [
        (number, one.radius * math.exp(one.spread * z))
        for number, one in enumerate(species)
        if one.share
        for z in draws.normals(
            max(
                3,
                int(cover * one.share * height * width / (math.pi * one.radius**2 * math.exp(one.spread**2))),
            )
        ).clip(-2.2, 2.5)
    ]
    wanted = [wanted[index] for index in draws.permutation(len(wanted))[: height * width // PIXELS_PER_THING]]
    if draws.chance(0.25 if mode == "piled" else 0.8):
        wanted.sort(key=lambda one: -one[1])
    once = [(number, one.radius) for number, one in enumerate(species) if not one.share]
    wanted = wanted + once if mode == "piled" else once + wanted
    clumping = draws.chance(0.3 if mode == "piled" else 0.65) * draws.uniform(0.6, 1)
    disorder, heading = draws.log_uniform(0.05, 0.7) if draws.chance(0.3) else 9, draws.turn()
    pitch, lattice = (
        draws.uniform(1.0, 1.08) if draws.chance(0.6) else draws.uniform(1.1, 1.6),
        draws.pick({6: 2, 4: 1}),
    )

    for number, radius in wanted:
        family = species[number].family
        radius = min(max(radius, 1.9 * family.elongation**0.5), 0.45 * max(height, width))
        polygons = [polygon * radius for polygon in family.sample()]
        centres = draws.uniform(-radius / 2, width + radius / 2, 12) + 1j * draws.uniform(
            -radius / 2, height + radius / 2, 12
        )
        turns = heading * np.exp(1j * disorder * draws.normals(12))
        if len(layout.things) > 1 and (mode == "rows" or draws.chance(clumping)):
            others = [layout.things[index] for index in draws.integers(1, len(layout.things), 12)]
            _, beside, size, own = map(np.array, zip(*others, strict=True))
            if mode == "rows":
                turns, gap = own, pitch * 1.03
                bearing = np.exp(1j * math.tau / lattice * draws.integers(0, lattice, 12))
            else:
                turns = own * np.exp(1j * min(disorder, 0.3 if mode == "pressed" else 9) * draws.normals(12))
                gap, bearing = draws.uniform(1 - overlap, 1.05), np.exp(1j * draws.uniform(0, math.tau, 12))
            step = bearing.real * family.elongation**0.5 + 1j * bearing.imag / family.elongation**0.5
            centres = beside + (size + radius) * gap * step * own
        rim = np.concatenate(polygons)[::2]
        probes = np.r_[0.92 * rim, 0.5 * rim[::2]] * turns[:, None] + centres[:, None]
        taken = layout.labels[
            probes.imag.astype(int).clip(0, height - 1), probes.real.astype(int).clip(0, width - 1)
        ]
        in_view = (abs(centres.real - width / 2) < width / 2 + radius) & (
            abs(centres.imag - height / 2) < height / 2 + radius
        )
        free = in_view & (
            (taken > 0).mean(1) <= (1 if layout.piled and not species[number].share else overlap)
        )
        if free.any():
            centre, turn = centres[free.argmax()], turns[free.argmax()]
            yield Thing(number, centre, radius, turn), [polygon * turn + centre for polygon in polygons]


def _stamp(
    layout: Layout,
    thing: Thing,
    polygons: list[NDArray],
    pressed: bool,
    throw: complex,
    softness: float,
    darkness: float,
) -> None:
    points, margin = np.concatenate(polygons), 2 + (darkness > 0) * (2 * softness + abs(throw))
    top, left = int(points.imag.min() - margin), int(points.real.min() - margin)
    mask = np.zeros(
        (int(points.imag.max() + margin) - top + 1, int(points.real.max() + margin) - left + 1), np.uint8
    )
    for polygon in polygons:
        cv2.fillPoly(
            mask,
            [((polygon - complex(left, top)).view(float) * 16).astype(np.int32).reshape(-1, 2)],
            1,
            shift=4,
        )
    bottom, right = (
        min(top + len(mask), len(layout.labels)),
        min(left + mask.shape[1], layout.labels.shape[1]),
    )
    if bottom <= max(top, 0) or right <= max(left, 0):
        return
    there = np.s_[max(top, 0) : bottom, max(left, 0) : right]
    here = np.s_[max(-top, 0) : bottom - top, max(-left, 0) : right - left]
    inset = cv2.distanceTransform(mask, cv2.DIST_L2, 5)
    deepest = max(1.0, float(inset.max()))
    own = inset[here] > (layout.inset[there] if pressed else 0)
    if darkness and not pressed:
        shift = np.array([[1, 0, throw.real], [0, 1, throw.imag]])
        cast = cv2.warpAffine(blur(mask.astype(np.float32), softness), shift, mask.shape[::-1])[here]
        shadow = layout.shadow[there]
        shadow += (1 - shadow) * darkness * cast * (layout.piled or layout.labels[there] == 0)
        shadow[own] = 0
    layout.labels[there][own], layout.inset[there][own] = len(layout.things), inset[here][own]
    layout.slope[there][own] = _slope(inset, deepest / 4)[here][own]
    layout.layers[there] += mask[here]
    layout.things.append(thing)
    layout.deepest.append(deepest)


def _slope(inset: NDArray, smoothing: float) -> NDArray:
    smooth = cv2.blur(inset, (int(2 * smoothing) | 1,) * 2)
    return (cv2.Sobel(smooth, -1, 1, 0) + 1j * cv2.Sobel(smooth, -1, 0, 1)) / 8


def _mosaic(draws: Draws, layout: Layout, species: Sequence[Species]) -> None:
    """Cells that fill the plane: each pixel goes to the nearest of some discs, on a warped grid."""
    shape, main = layout.labels.shape, species[0]
    radius, stretch = max(main.radius, 5), min(main.family.elongation, 2) ** 0.5
    count = int(4 * (shape[0] + 2 * radius) * (shape[1] + 2 * radius) / (math.pi * radius**2))
    radii = np.sort(radius * np.exp(main.spread * (draws.normals(count).clip(-2, 2.5) - 0.5)))[::-1].clip(3)
    centres = draws.uniform(-radius, shape[1] + radius, count) + 1j * draws.uniform(
        -radius, shape[0] + radius, count
    )
    spacing, free = draws.uniform(0.45, 0.8), np.ones(count, bool)
    nearest = np.full(shape, np.inf, np.float32)
    wander = radius * draws.log_uniform(0.01, 0.3)
    rows, columns = (axis + wander * draws.field(shape, 1.6 * radius) for axis in grid(shape))
    for index in range(count):
        if not free[index]:
            continue
        centre, size = centres[index], float(radii[index])
        apart = centres - centre
        free &= np.hypot(apart.real / stretch, apart.imag * stretch) > spacing * (radii + size)
        reach = 2 * size + radius
        near = tuple(
            slice(max(0, int(at - reach)), max(0, int(at + reach))) for at in (centre.imag, centre.real)
        )
        distance = (
            np.hypot((columns[near] - centre.real) / stretch, (rows[near] - centre.imag) * stretch)
            - 0.8 * size
        )
        is_nearer = distance < nearest[near]
        layout.labels[near][is_nearer] = len(layout.things)
        nearest[near] = np.minimum(nearest[near], distance)
        kind = draws.pick({number: one.share + 1e-9 for number, one in enumerate(species)})
        layout.things.append(Thing(kind, centre, size, draws.turn()))
    _part(draws, layout, radius)


def _part(draws: Draws, layout: Layout, radius: float) -> None:
    """Give things that share their walls an inset from those, and perhaps gaps with rounded corners."""
    labels = layout.labels

    def inset() -> NDArray:
        wall = (
            np.diff(labels, axis=0, prepend=labels[:1]) | np.diff(labels, axis=1, prepend=labels[:, :1])
        ) != 0
        return (cv2.distanceTransform((~wall).astype(np.uint8), cv2.DIST_L2, 5).clip(0, 200) + 0.5) * (
            labels > 0
        )

    if draws.chance(0.45):
        uneven = np.exp(draws.uniform(0, 0.5) * draws.field(labels.shape, 2 * radius))
        labels *= (
            blur(inset(), draws.uniform(0.5, 0.6 + 0.15 * radius))
            > draws.uniform(0.8, 1.2 + 0.12 * radius) * uneven
        )
    layout.inset, layout.layers = inset(), (labels > 0).astype(np.float32)
    layout.slope = _slope(layout.inset, 1.5)
    deepest = np.ones(len(layout.things), np.float32)
    np.maximum.at(deepest, labels.ravel(), layout.inset.ravel())
    layout.deepest = deepest.tolist()
