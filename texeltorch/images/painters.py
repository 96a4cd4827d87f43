"""The things that the renderer draws, each painted in coordinates that make its radius about 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Paint(NamedTuple):
    """One unlit texel."""

    depth: np.ndarray  # (h, w) distance inside the outline in radii; negative outside
    colour: np.ndarray  # (h, w, 3)
    height: np.ndarray  # (h, w) in radii, for the shading


# (u, v, a pixel's width in radii, random numbers)
Painter = Callable[[np.ndarray, np.ndarray, float, np.random.Generator], Paint]


@dataclass(frozen=True)
class Motif:
    """A painter, and the scene that suits it."""

    paint: Painter
    reach: float  # radii from the centre to the farthest point
    diameter: float  # px, the median
    cover: float  # share of the picture
    background: tuple[float, float, float]
    size_range: float = 1.3  # widest / narrowest
    gloss: float = 0.1
    grain: float = 1.0  # how far the background's mottling is drawn out sideways
    others: tuple[Painter, ...] = ()  # of a mixture, which has as many of each


def _mix(under: ArrayLike, over: ArrayLike, share: np.ndarray) -> np.ndarray:
    weight = share.clip(0, 1)[..., None]
    return np.asarray(under) * (1 - weight) + np.asarray(over) * weight


def _wobble(angle: np.ndarray, amount: float, rng: np.random.Generator) -> np.ndarray:
    """A smooth random radius near 1."""
    waves = [amount * rng.normal() / k * np.cos(k * angle + rng.uniform(0, 7)) for k in (2, 3, 4, 5)]
    return 1 + np.sum(waves, axis=0)


def _dome(depth: np.ndarray, thickness: float) -> np.ndarray:
    """The height of a body whose edge is rounded over `thickness`."""
    return np.sqrt(thickness**2 - (thickness - depth.clip(0, thickness)) ** 2)


def kiwi(u: np.ndarray, v: np.ndarray, pixel: float, rng: np.random.Generator) -> Paint:
    """A slice: brown skin, rayed green flesh, a ring of seeds and a pale core."""
    oval = rng.uniform(1.02, 1.08)
    u, v = u / oval, v * oval
    angle = np.arctan2(v, u)
    radius = np.hypot(u, v) / _wobble(angle, 0.025, rng)
    ripe = rng.normal(0, 0.025) * np.array([1.2, 0.8, 0.3])
    colour = _mix(np.add((0.33, 0.52, 0.08), ripe), np.add((0.58, 0.76, 0.20), ripe), (radius - 0.4) / 0.4)
    seeds = rng.integers(13, 17)
    turn = angle / (2 * np.pi) * seeds
    rays = np.sin(np.pi * turn) ** 6 * (0.92 - radius).clip(0, 0.4)
    colour = _mix(colour, (0.82, 0.90, 0.52), 1.3 * rays)
    core = 0.29 * _wobble(angle, 0.08, rng) - np.hypot(u / 1.12, v * 1.12)
    colour = _mix(colour, (0.95, 0.95, 0.74), 0.5 + core / 0.12)
    ring = rng.uniform(0.43, 0.53, seeds)[np.round(turn).astype(int) % seeds]
    across = (turn - np.round(turn)) * 2 * np.pi / seeds * radius
    seed = 0.042 - np.hypot((radius - ring) / 1.9, across)
    colour = _mix(colour, (0.09, 0.06, 0.04), 0.5 + seed / pixel)
    colour = _mix(colour, (0.40, 0.28, 0.12), 0.5 + (radius - 0.935) / pixel)
    return Paint(1 - radius, colour, _dome(1 - radius, 0.08))


def pill(u: np.ndarray, v: np.ndarray, pixel: float, rng: np.random.Generator) -> Paint:
    """A long capsule with a blue cap on a cream body."""
    thickness = 0.57
    depth = thickness - np.hypot((np.abs(u) - 0.93).clip(0), v)
    colour = _mix((0.97, 0.90, 0.70), (0.14, 0.42, 0.80), 0.5 + (u + rng.uniform(0, 0.12)) / pixel)
    return Paint(depth, colour, _dome(depth, thickness))


def blossom(u: np.ndarray, v: np.ndarray, pixel: float, rng: np.random.Generator) -> Paint:
    """Five pink petals round a yellow eye."""
    angle, radius = np.arctan2(v, u), np.hypot(u, v)
    petal = np.abs(np.cos(2.5 * angle))
    depth = (0.42 + 0.78 * petal**0.7) * _wobble(angle, 0.04, rng) - radius
    tip = np.add((0.99, 0.78, 0.85), rng.normal(0, 0.03) * np.array([0, 1, 0.7]))
    colour = _mix((0.84, 0.25, 0.48), tip, (radius - 0.2) / 0.6)
    colour = _mix(colour, (0.80, 0.35, 0.55), 0.5 * (1 - 2.5 * petal))
    colour = _mix(colour, (0.99, 0.82, 0.22), 0.5 + (0.22 - radius) / pixel)
    return Paint(depth, colour, 0.12 * radius**2 + 0.06 * petal * radius)


def button(u: np.ndarray, v: np.ndarray, pixel: float, rng: np.random.Generator, holes: int = 0) -> Paint:
    """A disc with a raised rim and four dark holes, in one of three colours; or orange, with `holes`."""
    radius = np.hypot(u, v)
    dye = rng.choice([(0.86, 0.30, 0.22), (0.93, 0.58, 0.20), (0.20, 0.60, 0.58)], p=(0.6, 0.3, 0.1))
    hole = 0.11 - np.hypot(np.abs(u) - 0.22, np.abs(v) - 0.22)
    if holes:  # of one area in all, so that only the parts tell such buttons apart
        dye, turn = (
            np.array([0.93, 0.58, 0.20]),
            (np.arctan2(v, u) + np.pi / holes) % (2 * np.pi / holes) - np.pi / holes,
        )
        hole = 0.27 / holes**0.5 - np.hypot(radius * np.cos(turn) - 0.36, radius * np.sin(turn))
    colour = _mix(0.86 * dye, dye, 0.5 + (radius - 0.7) / pixel)
    colour = _mix(colour, (0.12, 0.08, 0.07), 0.5 + hole / pixel)
    return Paint(1 - radius, colour, _dome(0.15 - np.abs(radius - 0.85), 0.15))


def pebble(u: np.ndarray, v: np.ndarray, pixel: float, rng: np.random.Generator) -> Paint:
    """A plain rounded stone."""
    oval = rng.uniform(1.0, 1.22)
    u, v = u / oval, v * oval
    depth = 1 - np.hypot(u, v) / _wobble(np.arctan2(v, u), 0.08, rng).clip(0.85, 1.15)
    stone = rng.uniform(0.6, 0.85) * (1 + rng.uniform(-0.04, 0.12) * np.array([1, 0, -1]))
    return Paint(depth, stone + rng.normal(0, 0.02, (*u.shape, 1)), 0.5 * _dome(depth, 0.7))


MOTIFS = {
    "kiwi": Motif(kiwi, reach=1.2, diameter=56, cover=0.66, background=(0.90, 0.87, 0.82), grain=14),
    "pills": Motif(pill, reach=1.55, diameter=33, cover=0.48, background=(0.42, 0.44, 0.47), gloss=0.5),
    "blossoms": Motif(blossom, reach=1.4, diameter=44, cover=0.55, background=(0.12, 0.30, 0.30), grain=4),
    "buttons": Motif(button, reach=1.05, diameter=38, cover=0.56, background=(0.80, 0.78, 0.72), gloss=0.35),
    "pebbles": Motif(
        pebble, reach=1.45, diameter=26, cover=0.6, background=(0.27, 0.23, 0.19), size_range=12
    ),
    "mixture": Motif(
        pebble,
        reach=1.45,
        diameter=30,
        cover=0.42,
        background=(0.22, 0.30, 0.32),
        others=(partial(button, holes=2), partial(button, holes=4)),
    ),
}
