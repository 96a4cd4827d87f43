"""A seeded renderer of piles: shaded texels that overlap and cast shadows, with exact labels."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from texeltorch.errors import TexeltorchError
from texeltorch.images.painters import MOTIFS, Motif, Paint
from texeltorch.images.picture import Picture, Window

# A new texel may not hide an older one beyond this share of what the frame shows of it.
LEAST_VISIBLE = 0.6
# Placements refused in a row before the pile counts as full.
MOST_REFUSALS = 200
SHADOW_DARKNESS = 0.5
SHADOW_WIDTH = 0.12  # radii
NOISE = 0.012  # standard deviation, as a share of white


class Rendering(NamedTuple):
    """One picture of a texture, with its truth if it was rendered."""

    picture: Picture
    labels: np.ndarray | None  # (H, W) int32, 1..N; a higher label lies over a lower one
    full_area: np.ndarray | None  # (N,) px of the whole texel, also where hidden or beyond the frame


def render(kind: str, seed: int, *scene: Any, **options: Any) -> Rendering:
    """The view that `render_kinds` gives."""
    return render_kinds(kind, seed, *scene, **options)[0]


def render_kinds(
    kind: str,
    seed: int,
    shape: tuple[int, int] = (240, 320),
    diameter: float | None = None,
    cover: float | None = None,
) -> tuple[Rendering, np.ndarray]:
    """Drop texels about `diameter` px wide until they `cover` that share of the picture, or no more fit.

    Also gives each one's painter (N,), from 0.
    """
    if kind not in MOTIFS:
        raise TexeltorchError(f"cannot render {kind}: choose one of {', '.join(MOTIFS)}")
    thing = MOTIFS[kind]
    rng = np.random.default_rng([seed, *kind.encode()])
    bearing = rng.uniform(-2.7, -1.9)  # of the light: from the upper left
    light = np.array([0.6 * math.sin(bearing), 0.6 * math.cos(bearing), 0.8])  # (row, column, up)
    scene = _background(thing, shape, rng)
    labels = np.zeros(shape, np.int32)
    # Both by label; entry 0 is the background, which may be hidden wholly.
    spare, full_area = [math.inf], [0]
    to_cover = round((thing.cover if cover is None else cover) * labels.size)
    refusals, painters, drawn = 0, (thing.paint, *thing.others), []
    while to_cover > 0 and refusals < MOST_REFUSALS:
        radius = (diameter or thing.diameter) / 2 * thing.size_range ** rng.uniform(-0.5, 0.5)
        painter = int(rng.integers(len(painters))) if thing.others else 0
        paint, window, inner = _place(replace(thing, paint=painters[painter]), radius, shape, rng)
        mask = paint.depth[inner] > 0
        under, hidden = np.unique(labels[window][mask], return_counts=True)
        if not mask.any() or any(spare[label] < count for label, count in zip(under, hidden, strict=True)):
            refusals += 1
            continue
        refusals = 0
        for label, count in zip(under, hidden, strict=True):
            spare[label] -= count
        to_cover -= int(hidden[under == 0].sum())
        drawn.append(painter)
        labels[window][mask] = len(full_area)
        spare.append((1 - LEAST_VISIBLE) * mask.sum())
        full_area.append(int(np.count_nonzero(paint.depth > 0)))
        alpha = (0.5 + paint.depth * radius).clip(0, 1)
        shade = _shadow(alpha, radius, light)[inner]
        under_shadow = scene[window] * shade[..., None]
        lit = _lit(paint, radius, light, thing.gloss)[inner] * rng.uniform(0.94, 1.04)
        scene[window] = under_shadow + alpha[inner][..., None] * (lit - under_shadow)
    scene *= 1 + 0.05 * _mottle(shape, (shape[0], shape[1]), rng)[..., None]
    scene += NOISE * rng.standard_normal(scene.shape, np.float32)
    pixels = (255 * scene.clip(0, 1, out=scene)).round().astype(np.uint8)
    picture = Picture(pixels, name=f"{kind}-rendered-{seed}")
    return Rendering(picture, labels, np.array(full_area[1:], float)), np.array(drawn, int)


def _place(
    thing: Motif, radius: float, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[Paint, Window, Window]:
    """Paint a texel at a random place and angle: its patch, and the part in frame in both coordinates."""
    centre, angle = rng.uniform((0, 0), shape), rng.uniform(0, 2 * np.pi)
    half = math.ceil(radius * (thing.reach + 3 * SHADOW_WIDTH)) + 2
    top, left = centre.astype(int) - half
    rows = (np.arange(top, top + 2 * half + 1)[:, None] - centre[0]) / radius
    columns = (np.arange(left, left + 2 * half + 1) - centre[1]) / radius
    cos, sin = math.cos(angle), math.sin(angle)
    paint = thing.paint(cos * columns + sin * rows, cos * rows - sin * columns, 1 / radius, rng)
    y0, x0 = max(top, 0), max(left, 0)
    y1, x1 = min(top + 2 * half + 1, shape[0]), min(left + 2 * half + 1, shape[1])
    return paint, np.s_[y0:y1, x0:x1], np.s_[y0 - top : y1 - top, x0 - left : x1 - left]


def _lit(paint: Paint, radius: float, light: np.ndarray, gloss: float) -> np.ndarray:
    """Ambient, diffuse and Blinn-Phong light."""
    down, across = np.gradient(paint.height * radius)
    normal = np.dstack([-down, -across, np.ones_like(down)]) / np.sqrt(1 + down**2 + across**2)[..., None]
    halfway = (light + (0, 0, 1)) / np.linalg.norm(light + (0, 0, 1))
    diffuse = 0.48 + 0.62 * (normal @ light).clip(0)
    return paint.colour * diffuse[..., None] + gloss * (normal @ halfway).clip(0)[..., None] ** 70


def _shadow(alpha: np.ndarray, radius: float, light: np.ndarray) -> np.ndarray:
    """The share of light left under a texel's soft shadow."""
    width = SHADOW_WIDTH * radius
    cast = ndimage.shift(alpha, -width * light[:2] / 0.6, order=1)
    return 1 - SHADOW_DARKNESS * ndimage.gaussian_filter(cast, 0.8 * width, truncate=3)


def _background(thing: Motif, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    mottle = sum(
        amount * _mottle(shape, (cell, cell * thing.grain), rng) for cell, amount in ((30, 0.025), (3, 0.02))
    )
    return np.array(thing.background, np.float32) * (1 + np.asarray(mottle)[..., None])


def _mottle(shape: tuple[int, int], cell: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of about unit spread that changes over `cell` pixels."""
    coarse = rng.standard_normal([math.ceil(side / step) + 1 for side, step in zip(shape, cell, strict=True)])
    return np.asarray(
        Image.fromarray(coarse.astype(np.float32)).resize(shape[::-1], Image.Resampling.BICUBIC)
    )
