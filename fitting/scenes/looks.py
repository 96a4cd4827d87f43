"""What a species looks like: its colours, markings, surface and shading."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fitting.scenes.draws import Draws, mix

SURFACE = 96  # px, the side of the texture that a species' things are cut from


@dataclass(frozen=True)
class Pixels:
    """The P visible pixels of one species."""

    thing: NDArray  # (P,) its label
    place: NDArray  # (P,) complex: along and across the thing, about 1 at its outline
    offset: NDArray  # (P,) complex: px from the thing's centre
    inset: NDArray  # (P,) px from its outline
    depth: NDArray  # (P,) the same, from 0 to 1
    slope: NDArray  # (P,) complex
    background: NDArray  # (P, 3) what lies behind
    piece: NDArray | int = 0  # (P,) which of a thing's few sorts of piece it belongs to


def assembled(draws: Draws, pixels: Pixels, limbs: int, radius: NDArray) -> Pixels:
    """The things as if made of pieces, each edged and shaded like a thing: in a row, or round a core."""
    place = pixels.place
    if limbs or draws.chance(0.2):
        count, core = limbs or draws.whole(3, 8), draws.chance(0.7) * draws.uniform(0.15, 0.4)
        between = abs((np.angle(place) * count / math.tau) % 1 - 0.5) * math.tau / count * abs(place)
        piece = (abs(place) < core).astype(int)
        seam = np.minimum(abs(abs(place) - core), between + piece)
    else:
        axis = place.real if draws.chance(0.7) else place.imag
        cuts = draws.pick({1: 6, 2: 2, 3: 1, 5: 1})
        cut = np.linspace(-1, 1, cuts + 2)[1:-1] + draws.normal(0, 0.12)
        piece, seam = np.searchsorted(cut, axis) % 2, abs(axis[:, None] - cut).min(1)
    inset = np.minimum(pixels.inset, 0.4 + seam * radius).astype(np.float32)
    deepest = np.ones(pixels.thing.max() + 1, np.float32)
    np.maximum.at(deepest, pixels.thing, inset)
    return replace(pixels, inset=inset, depth=inset / deepest[pixels.thing], piece=piece)


def paint(
    draws: Draws, pixels: Pixels, base: NDArray, radius: float, light: complex, walled: bool, bold: bool
) -> NDArray:
    """(P, 3) colours. `walled` things share their outlines, so that only a wall or a tint can part them.
    `bold` ones have markings that are stronger than their outlines."""
    count = int(pixels.thing.max()) + 1
    colours = np.tile(base, (len(pixels.thing), 1))
    if "seams" in draws.forced:
        is_plain, bold = draws.chance(0.45), False
        mix(colours, draws.colour(), np.zeros(len(colours)) + pixels.piece * (not is_plain))
        groove = np.exp(-((pixels.inset / draws.log_uniform(1, 1.5 + 0.15 * radius)) ** 2))
        colours *= (1 - draws.uniform(0.5 * is_plain, 0.9) * groove)[:, None]
    for _ in range(draws.pick({1: 4, 2: 4, 3: 2}) if bold else draws.pick({0: 55, 1: 30, 2: 15})):
        colour = draws.colour() if draws.chance(0.55 if bold else 0.3) else draws.colour_near(base)
        if "background-coloured" in draws.forced:
            colour = pixels.background.mean(0) * draws.log_uniform(0.6, 1.6)
        sharpness = radius * (draws.uniform(0.6, 1.5) if bold else draws.log_uniform(0.12, 1.2))
        strength = draws.uniform(0.8, 1) if bold else draws.uniform(0.25, 1)
        mix(colours, colour, strength * (0.5 + sharpness * _marking(draws, pixels, count)).clip(0, 1))
    if draws.chance(0.9 if walled else 0.4):  # a wall, a rind or a dark edge
        thickness = draws.log_uniform(0.7, 1.5 + 0.15 * radius)
        broken = 1 + draws.log_uniform(0.03, 0.5) * _cut(
            draws, draws.field((SURFACE, SURFACE), 7), pixels, count
        )
        colour = draws.colour() if draws.chance(0.25) else draws.colour_near(base)
        mix(
            colours,
            colour,
            draws.uniform(0.6, 1.3) * broken * np.exp(-(((pixels.inset - 0.5) / thickness) ** 2)),
        )
    bold |= "seams" in draws.forced
    tint = draws.normals(count, 1) * draws.log_uniform(0.02, 0.15 if bold else 0.4) + draws.normals(
        count, 3
    ) * draws.log_uniform(0.004, 0.07 if bold else 0.2)
    colours *= np.exp(tint)[pixels.thing]

    roughness = (
        draws.log_uniform(0.01, 0.12 if bold else 0.38) * np.exp(0.3 * draws.normals(count))[pixels.thing]
    )
    surface = _cut(draws, draws.texture((SURFACE, SURFACE), 1.2 * radius), pixels, count)
    colours *= np.exp(roughness * surface.clip(-3, 3))[:, None]
    if draws.chance(0.35 if walled else 0.72):
        colours = _lit(draws, colours, pixels, light, roughness * surface)
    if radius > 6 and draws.chance(0.09, "ring"):  # a ring: its hole shows the background, and belongs to it
        wall = pixels.depth - draws.uniform(0.15, 0.65) * np.exp(0.1 * draws.normals(count))[pixels.thing]
        mix(
            colours,
            pixels.background * draws.pick({1: 3, 0.6: 1}),
            0.5 + wall * radius * draws.uniform(0.3, 1),
        )
    return colours


def _cut(draws: Draws, texture: NDArray, pixels: Pixels, count: int) -> NDArray:
    """Each thing's own piece of a texture."""
    rows, columns = (
        abs(
            (axis + draws.uniform(0, SURFACE, count)[pixels.thing]).astype(int) % (2 * SURFACE - 2)
            - SURFACE
            + 1
        )
        for axis in (pixels.offset.imag, pixels.offset.real)
    )
    return texture[rows, columns]


def _marking(draws: Draws, pixels: Pixels, count: int) -> NDArray:
    """(P,) how far inside a marking each pixel lies, in radii. All things of a species bear it alike."""
    place = (
        pixels.place
        + (draws.log_uniform(0.005, 0.12) * draws.normals(count, 2)).view(np.complex64)[pixels.thing, 0]
    )
    along, across = place.real, place.imag
    kind = draws.pick(
        {
            "end": 3.5,
            "bands": 3,
            "core": 3,
            "ring": 1.2,
            "rind": 2.2,
            "line": 2.5,
            "spokes": 1.5,
            "spots": 2.5,
        }
        | {"wreath": 1, "patches": 2, "blotches": 2.5}
    )
    if kind == "end":
        return (along if draws.chance(0.8) else across) - draws.normal(0, 0.25)
    if kind == "bands":
        rate = draws.log_uniform(2.5, 16)
        phase = (
            draws.pick({0: 5, 1: 1}) * across
            + along
            + draws.pick({0: 2, 1: 1}) * draws.normal() * abs(across)
        )
        return (np.sin(rate * phase + draws.uniform(0, math.tau)) - draws.uniform(-0.1, 0.8)) / rate
    if kind == "core":
        return draws.uniform(0.15, 0.65) - abs(
            place - draws.chance(0.4) * draws.uniform(0, 0.5) * draws.turn()
        )
    if kind == "ring":
        return draws.uniform(0.04, 0.16) - abs(pixels.depth - draws.uniform(0.15, 0.65))
    if kind == "rind":
        return draws.uniform(0.1, 0.55) - pixels.depth
    if kind == "line":
        along, across = (along, across) if draws.chance(0.75) else (across, along)
        course = across + draws.normal(0, 0.12) * np.sin(
            draws.uniform(1, 4) * along + draws.uniform(0, math.tau)
        )
        return np.minimum(draws.uniform(0.03, 0.15) - abs(course), pixels.depth - draws.uniform(-0.2, 0.2))
    spokes = draws.whole(3, 16)
    between = abs((np.angle(place) * spokes / math.tau) % 1 - 0.5) * math.tau / spokes * abs(place)
    if kind == "spokes":
        return draws.uniform(0.01, 0.08) - between
    if kind == "wreath":
        return draws.uniform(0.05, 0.14) - np.hypot(
            between, (abs(place) - draws.uniform(0.35, 0.8)) / draws.uniform(1, 2)
        )
    if kind == "spots":
        spots = [draws.uniform(0.25, 0.7) * draws.turn() for _ in range(draws.whole(1, 6))]
        return draws.uniform(0.08, 0.26) - np.min([abs(place - spot) for spot in spots], 0)
    if kind == "patches":
        pattern = draws.field((64, 64), draws.log_uniform(5, 20))
        rows, columns = ((20 * axis + 32).astype(int).clip(0, 63) for axis in (across, along))
        return (pattern[rows, columns] - draws.uniform(0, 0.9)) / 4
    pattern = draws.field((SURFACE, SURFACE), draws.log_uniform(2, 12))
    return (_cut(draws, pattern, pixels, count) - draws.uniform(0.4, 1.6)) / 5


def _lit(draws: Draws, colours: NDArray, pixels: Pixels, light: complex, bumps: NDArray) -> NDArray:
    """As a dome or a bevelled slab under one lamp, or with the bright edges of an electron micrograph."""
    tilt = pixels.slope * (1 - pixels.depth.clip(0, 1)) ** draws.log_uniform(0.6, 4)
    facing = (tilt * np.conj(light)).real
    shading = 1 + draws.uniform(0, 0.8) * facing - draws.uniform(-0.35, 0.75) * abs(tilt) ** 2
    colours = colours * shading.clip(0.04)[:, None]
    if draws.chance(0.3):
        away = abs(tilt - draws.uniform(0, 0.6) * light) + draws.uniform(0, 1) * bumps
        colours += (draws.uniform(0.1, 0.8) * np.exp(-((away / draws.log_uniform(0.07, 0.3)) ** 2)))[:, None]
    return colours
