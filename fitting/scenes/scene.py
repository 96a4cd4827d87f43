"""A whole scene: some species, laid out on a background, painted, and taken by an imperfect camera."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import find_boundaries

from fitting.scenes import clutter
from fitting.scenes.draws import Draws, Shape, blur, grid, mix
from fitting.scenes.layouts import Layout, Species, lay_out
from fitting.scenes.looks import Pixels, assembled, paint
from fitting.scenes.shapes import draw_family

# What is rare by chance and easily mistaken, and how often each is drawn among the hard scenes.
HARD: dict[tuple[str, ...], float] = {
    (): 42,
    ("loose", "shadow", "bright background"): 15,
    ("packed", "shadow"): 3,
    ("ring", "loose"): 5,
    ("ring",): 4,
    ("bold", "piled"): 17,
    ("bold", "background-coloured"): 7,
    ("two sizes",): 4,
    ("empty", "faint"): 3,
}


@dataclass(frozen=True)
class Scene:
    pixels: NDArray  # (H, W, 3) uint8
    things: NDArray  # (H, W) int32 labels of everything that has an outline
    texels: NDArray  # the same, without the things that occur once


def draw_scene(
    seed: int, number: int, shape: Shape, radii: tuple[float, float], forced: tuple[str, ...] = ()
) -> Scene:
    """Scene `number` of the series `seed`. Its things have a typical radius within `radii`, in px.

    The options that `forced` names always come up.
    """
    draws = Draws(seed, number, forced=forced)
    while not _is_legible(scene := _draw(draws, shape, radii)):
        pass
    return scene


def _is_legible(scene: Scene) -> bool:
    """Whether the outlines show. Things that cannot be seen would teach the network to imagine them."""
    outline = find_boundaries(scene.things)
    if not outline.any() or outline.all():
        return not outline.any()
    smooth = blur(scene.pixels.astype(np.float32), 0.8)
    edge = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).sum(2)
    return bool(np.median(edge[outline]) > max(9, np.median(edge[~outline]) * 1.2))


def _draw(draws: Draws, shape: Shape, radii: tuple[float, float]) -> Scene:
    fineness = draws.pick({1.0: 3, 1.4: 2})  # drawn larger and shrunk, for outlines without stair steps
    canvas = round(shape[0] * fineness), round(shape[1] * fineness)
    radius = fineness * (draws.log_uniform(*radii) * draws.log_uniform(*radii) ** 0.5) ** (2 / 3)
    radius = max(radius, fineness * draws.uniform(9, 16)) if {"bold", "ring"} & {*draws.forced} else radius
    species, light = _species(draws, radius), draws.turn()
    layout = lay_out(draws, canvas, species, light)
    if draws.chance(0.04, "empty"):  # an empty field
        layout.labels[:], layout.shadow[:] = 0, 0
    image, labels = _painted(draws, layout, species, light), layout.labels
    if draws.chance(0.14):
        labels = labels * ~clutter.overlay(draws, image)
    image = cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA)
    labels = cv2.resize(labels, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).astype(np.int32)
    repeats = np.array([species[thing.species].share > 0 for thing in layout.things])
    return Scene(_photographed(draws, image, radius / fineness), labels, labels * repeats[labels])


def _species(draws: Draws, radius: float) -> list[Species]:
    def one(size: float, share: float) -> Species:
        family = draw_family(draws)
        bold = size > 8 and family.elongation < 6 and draws.chance(0.55, "bold")
        return Species(
            family,
            max(size, 2.3 * family.elongation**0.5),
            draws.log_uniform(0.04, 0.3 if bold else 0.75),
            share,
            bold,
        )

    if "collage" in draws.forced:  # as in a portrait or a street, nothing occurs twice
        sizes = sorted((draws.log_uniform(5, 150) for _ in range(draws.whole(6, 50))), reverse=True)
        return [one(size, 0) for size in sizes]
    count = draws.pick({1: 76, 2: 14, 3: 6, 6: 4})
    species = [one(radius * (draws.lognormal(0, 0.3) if number else 1), 1 / count) for number in range(count)]
    if draws.chance(0.1, "two sizes"):  # a second population of another size
        other = radius * draws.log_uniform(2, 6) ** (1 if radius < 10 else -1)
        species.append(
            replace(
                species[0], radius=max(3.5, other), share=draws.uniform(0.2, 0.8) * min(1, other / radius)
            )
        )
    if draws.chance(0.15):  # a coin or a stray
        species.append(one(radius * draws.log_uniform(0.8, 4), 0))
    return species


def _painted(draws: Draws, layout: Layout, species: list[Species], light: complex) -> NDArray:
    labels, base = layout.labels, draws.colour()
    inside = (labels > 0).astype(np.float32)
    backdrop = draws.pick({"other": 60, "near": 22, "same": 6, "black": 12 + 25 * bool(inside.mean() > 0.7)})
    colour = {"other": draws.colour(), "near": draws.colour_near(base), "same": base, "black": 0.08 * base}[
        backdrop
    ]
    if "bright background" in draws.forced:
        colour, base = 1 - 0.35 * colour * draws.random(), base * draws.uniform(0.4, 1)
    background = clutter.background(draws, labels.shape, colour)
    if draws.chance(0.15):  # the halo of phase contrast, or a glow
        mix(
            background,
            draws.pick({1.0: 3, 0.0: 1}),
            blur(inside, draws.log_uniform(1, 5)) * draws.uniform(0.3, 1.5),
        )

    kind, centre, radius, turn = map(np.array, zip(*layout.things, strict=True))
    rows, columns = grid(labels.shape)
    image, kinds, deepest = background.copy(), kind[labels], np.array(layout.deepest, np.float32)
    walled = not layout.piled and (bool(inside.mean() > 0.8) or backdrop == "same")
    first_look = draws.whole(0, 2**31)
    for number, one in enumerate(species):
        at = kinds == number
        if not at.any():
            continue
        thing, stretch = labels[at], one.family.elongation**0.5
        offset = (columns[at] + 1j * rows[at] - centre[thing]).astype(np.complex64)
        turned = offset / (turn * radius).astype(np.complex64)[thing]
        place = turned.real / stretch + 1j * turned.imag * stretch
        inset = layout.inset[at]
        pixels = Pixels(thing, place, offset, inset, inset / deepest[thing], layout.slope[at], background[at])
        if one.family is species[0].family:
            if "seams" in draws.forced:
                pixels = assembled(Draws(first_look, 1), pixels, one.family.limbs, radius[thing])
            image[at] = paint(
                Draws(first_look, forced=draws.forced),
                pixels,
                base,
                species[0].radius,
                light,
                walled,
                one.bold,
            )
        else:
            own = draws.colour() if draws.chance(0.6) else draws.colour_near(base)
            image[at] = paint(draws, pixels, own, one.radius, light, walled, one.bold)

    opacity = np.ones(len(kind), np.float32)
    if draws.chance(0.1) and not walled:  # dim ones among bright
        opacity -= (draws.random(len(kind)) < 0.5) * draws.uniform(0.5, 0.88)
    if draws.chance(0.12):  # translucent, and denser where they overlap
        opacity *= draws.uniform(0.4, 0.9)
        image += (image - background) * (0.5 * (layout.layers - 1).clip(0, 1))[..., None]
    image = background + (image - background) * opacity[labels][..., None]
    if layout.piled and draws.chance(0.5):  # less light reaches the bottom
        image *= (1 - draws.uniform(0, 0.75) * (1 - labels / len(kind))).astype(np.float32)[..., None]
    return (image * (1 - layout.shadow.clip(0, 0.88))[..., None]).clip(0)


def _photographed(draws: Draws, image: NDArray, radius: float) -> NDArray:
    shape = image.shape[0], image.shape[1]
    image = blur(image, draws.log_uniform(0.3, 0.8 + 0.04 * radius))
    if draws.chance(0.12):  # partly out of focus
        mix(image, blur(image, draws.uniform(1, 1.2 + 0.08 * radius)), draws.field(shape, 80))
    if draws.chance(0.12):  # sharpened
        image = image + draws.uniform(0.3, 1.5) * (image - blur(image, 1.3))
    image = image * np.exp(draws.field(shape, 120) * draws.log_uniform(0.02, 0.35))[..., None]
    if draws.chance(0.05):  # glare
        image += (draws.field(shape, draws.log_uniform(25, 90)) - 0.8).clip(0)[..., None] * draws.uniform(
            0.2, 1
        )
    image /= max(draws.uniform(0.7, 1.2), float(np.quantile(image[::4, ::4], 0.97)))
    if draws.chance(0.33):
        image = image @ np.full((3, 3), 1 / 3, np.float32)
        image = 1 - image if draws.chance(0.3) else image
    if draws.chance(0.5):
        image += (draws.field(shape, draws.log_uniform(1, 2.5)) * draws.log_uniform(0.003, 0.05))[..., None]
    if "faint" in draws.forced:  # so that little but noise is left, which is stretched below
        image = 0.1 + image * draws.log_uniform(0.003, 0.1) + 0.006 * draws.normals(*shape, 1)
    pixels = (255 * image.clip(0, 1)).round().astype(np.uint8)
    if draws.chance(0.3, "faint"):
        encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, draws.whole(35, 95)])[1]
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    if "faint" in draws.forced:
        pixels = (255 * (pixels - pixels.min()).astype(float) / max(1, np.ptp(pixels))).astype(np.uint8)
    return pixels
