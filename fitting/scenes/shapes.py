"""Families of outlines. A thing is a union of polygons of complex points, of about unit radius."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fitting.scenes.draws import Draws

CIRCLE = np.exp(1j * np.linspace(0, math.tau, 72, endpoint=False))
ORDERS = np.arange(2, 10)
HARMONICS = CIRCLE ** ORDERS[:, None]
SPINE = -np.cos(np.linspace(0, math.pi, 33))  # denser at the two ends


@dataclass(frozen=True)
class Family:
    """Outlines that resemble each other."""

    sample: Callable[[], list[NDArray]]
    elongation: float
    limbs: int = 0  # that stand evenly all round it


def draw_family(draws: Draws) -> Family:
    if "seams" in draws.forced:
        return draws.pick({_rounded: 3, _angular: 1, _oblong: 4, _limbed: 3})(draws)
    return draws.pick({_rounded: 31, _angular: 17, _oblong: 25, _slender: 12, _limbed: 11, _fused: 4})(draws)


def _stretched(points: NDArray, elongation: float) -> NDArray:
    return points.real * elongation**0.5 + 1j * points.imag / elongation**0.5


def _rounded(draws: Draws) -> Family:
    """Discs, ellipses, potatoes, and things with a scalloped edge."""
    elongation = draws.log_uniform(1, 2.4) if draws.chance(0.6) else 1.0
    own, variety = draws.log_uniform(0.004, 0.15), draws.log_uniform(0.01, 0.3)
    lobes, notch = draws.whole(3, 16), draws.chance(0.16) * draws.uniform(0.1, 0.5)

    def bumps(amount: float) -> NDArray:
        return ((draws.normals(8) + 1j * draws.normals(8)) * (2 * amount / ORDERS**1.2) @ HARMONICS).real

    shared = bumps(draws.log_uniform(0.003, 0.13)) + notch * (abs((CIRCLE**lobes + 1) / 2) - 0.64)
    return Family(
        lambda: [_stretched(CIRCLE * np.exp(shared + bumps(own)), elongation * draws.lognormal(0, variety))],
        elongation,
    )


def _angular(draws: Draws) -> Family:
    """Broken stones, and regular crystals and tiles."""
    regular, elongation = draws.chance(0.25), draws.log_uniform(1, 1.8)
    sides, wear, chipped = (
        draws.pick({3: 1, 4: 4, 5: 1, 6: 2}),
        draws.whole(0, 5),
        draws.log_uniform(0.004, 0.06),
    )

    def sample() -> list[NDArray]:
        count, disorder = (sides, 0.06) if regular else (draws.whole(4, 10), 1)
        bearing = (np.arange(count) + 0.5 + disorder * draws.uniform(-0.38, 0.38, count)) * math.tau / count
        corners = np.exp(1j * bearing + disorder * draws.uniform(-0.2, 0.2, count)) * (1 + 0.8 / count)
        points = np.interp(np.arange(48) * count / 48, np.arange(count), corners, period=count)
        points *= 1 + chipped * disorder * draws.normals(48)
        for _ in range(wear):
            points = (points[np.arange(48) - 1] + points + points[np.arange(48) - 47]) / 3
        return [_stretched(points, elongation * draws.lognormal(0, 0.2 * disorder))]

    return Family(sample, elongation)


def _stroke(half_length: float, width: NDArray, heading: NDArray | float = 0.0) -> NDArray:
    """The outline round a spine that has a half `width` and a `heading` at each point of SPINE."""
    direction = np.exp(1j * (heading + 0 * SPINE))
    spine = np.r_[0, (np.diff(SPINE) * direction[1:]).cumsum()] * half_length
    spine -= spine[len(spine) // 2]
    return np.r_[spine + 1j * direction * width, (spine - 1j * direction * width)[::-1]]


def _oblong(draws: Draws) -> Family:
    """Symmetric about a spine: blunt or pointed, tapered, waisted, bent, and perhaps with an appendage."""
    elongation, variety = draws.log_uniform(1.3, 4.5), draws.log_uniform(0.01, 0.2)
    width = (1 - abs(SPINE) ** draws.log_uniform(1.7, 7)).clip(0) ** draws.uniform(0.3, 1.1)
    width *= 1 + draws.chance(0.35) * draws.uniform(0, 0.6) * SPINE
    waist = np.exp(-(((SPINE - draws.uniform(-0.7, 0.7)) / draws.uniform(0.12, 0.4)) ** 2))
    width *= 1 - draws.chance(0.2) * draws.uniform(0.2, 0.7) * waist
    width *= math.pi / 2 / np.trapezoid(width, SPINE)
    bend, wobble = draws.chance(0.15) * draws.uniform(0, 1.3), draws.log_uniform(0.01, 0.3)
    flare = 0.05 + draws.uniform(0, 0.9) * (1 + SPINE) / 2 + draws.uniform(0.05, 0.25) * (1 - SPINE) / 2
    appendage = draws.chance(0.2) * draws.uniform(0.15, 0.45)

    def sample() -> list[NDArray]:
        half = (elongation * draws.lognormal(0, variety)) ** 0.5
        body = _stroke(half, width / half, (bend + wobble * draws.normal()) * SPINE)
        if not appendage:
            return [body]
        return [
            body,
            _stroke(appendage * half, flare / half) + 0.85 * body[len(SPINE) - 1] + appendage * half,
        ]

    return Family(sample, elongation)


def _slender(draws: Draws) -> Family:
    """Rods, needles and threads of one width and many lengths."""
    elongation, variety = draws.log_uniform(2.5, 18), draws.log_uniform(0.05, 0.55)
    bend, tip = draws.log_uniform(0.01, 1.0) * min(1, elongation / 9), draws.pick({0.4: 1, 1: 4, 3: 2})

    def sample() -> list[NDArray]:
        ratio = max(1.4, elongation * draws.lognormal(0, variety))
        into_tip = (1 - (1 - abs(SPINE)) * ratio / tip).clip(0)
        heading = bend * (
            draws.normal() * SPINE + 0.8 * draws.normal() * np.sin(4 * SPINE + draws.uniform(0, 6))
        )
        return [_stroke(ratio, (1 - into_tip**2).clip(0) ** 0.5, heading) * (0.9 / elongation**0.5)]

    return Family(sample, elongation)


def _limbed(draws: Draws) -> Family:
    """A body with limbs, all round it or in mirrored pairs."""
    width = (1 - SPINE**4).clip(0) ** 0.5 * (1 + draws.uniform(-0.7, 0.6) * SPINE)
    if draws.chance(0.55):
        count, reach, elongation = draws.whole(3, 14), draws.uniform(0.55, 0.85), 1.0
        body = CIRCLE * draws.uniform(0.3, 0.75)
        limb = _stroke(reach, width * draws.uniform(0.6, 1.3) * min(0.3, 2.4 / count)) + reach
        limbs = [(0.0, limb * np.exp(1j * math.tau * number / count)) for number in range(count)]
    else:
        elongation = draws.log_uniform(1.5, 8)
        body, limbs = _stretched(CIRCLE, elongation) * 0.75, []
        for _ in range(draws.whole(1, 3)):
            reach, root = draws.uniform(0.35, 1), draws.uniform(-0.6, 0.6) * elongation**0.5
            limb = (_stroke(reach, width * draws.uniform(0.13, 0.35)) + reach) * np.exp(
                1j * draws.uniform(0.7, 2.4)
            )
            limbs += [(root, limb), (root, limb.conj())]
    sway = draws.log_uniform(0.01, 0.15)
    return Family(
        lambda: [body, *(root + limb * np.exp(sway * complex(*draws.normals(2))) for root, limb in limbs)],
        elongation**0.5,
        len(limbs) * (elongation == 1),
    )


def _fused(draws: Draws) -> Family:
    """Irregular and concave, as grains that have grown together are."""
    lumpiness = draws.uniform(0.12, 0.3)

    def sample() -> list[NDArray]:
        weights = (draws.normals(4) + 1j * draws.normals(4)) * (1.8 * lumpiness / ORDERS[:4] ** 0.8)
        return [CIRCLE * np.exp(np.tanh((weights @ HARMONICS[:4]).real) - 0.05)]

    return Family(sample, 1.3)
