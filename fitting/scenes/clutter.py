"""What is no texel: the background and what is on it, and cards, rulers and lettering over a picture."""

import string

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from fitting.scenes.draws import Draws, Shape, blur, grid, mix


def background(draws: Draws, shape: Shape, colour: NDArray) -> NDArray:
    """(H, W, 3)."""
    image = np.tile(colour, (*shape, 1))
    for _ in range(draws.pick({0: 76, 1: 14, 2: 10})):  # stains, strands and patches of other stuff
        pattern = draws.warped(draws.fractal(shape, 60), 30, 6) + 1.5 * draws.field(
            shape, draws.log_uniform(15, 90)
        )
        pattern = (
            pattern - draws.uniform(0, 1.5) if draws.chance(0.6) else draws.uniform(0.1, 0.6) - abs(pattern)
        )
        other = draws.colour() if draws.chance(0.4) else draws.colour_near(colour)
        mix(image, other, (pattern * draws.log_uniform(0.2, 3)).clip(0, draws.uniform(0.3, 1)))
    image *= np.exp(draws.texture(shape, 50).clip(-3, 3) * draws.log_uniform(0.005, 0.35))[..., None]
    image[..., draws.whole(0, 2)] *= np.exp(
        draws.field(shape, draws.log_uniform(2, 60)) * draws.log_uniform(0.005, 0.1)
    )
    for _ in range(draws.pick({0: 62, 1: 26, 2: 8, 4: 4})):
        marks = draws.pick({_lines: 3, _grid: 2.5, _rim: 3, _edge: 2.5, _specks: 3, _lettering: 1})(
            draws, shape
        )
        mix(
            image,
            draws.colour() if draws.chance(0.6) else draws.colour_near(colour),
            marks * draws.uniform(0.4, 1),
        )
    return image


def overlay(draws: Draws, image: NDArray) -> NDArray:
    """Lay a card, ruler, scale bar or caption over the picture, in place, and return what it hides."""
    shape = image.shape[0], image.shape[1]
    light, dark = (
        draws.uniform(0.75, 1) * np.exp(0.05 * draws.normals(3)),
        draws.colour() * draws.uniform(0, 0.35),
    )
    paper, ink = (light, dark) if draws.chance(0.65) else (dark, light)
    kind = draws.pick({"bar": 3, "card": 4, "ruler": 2, "caption": 2, "page": 0.7})
    length = int(draws.uniform(0.25, 1.1) * max(shape))
    height = {"card": int(length * draws.uniform(0.3, 0.7)), "page": 2 * max(shape)}.get(
        kind, draws.whole(22, 50)
    )
    length = 2 * max(shape) if kind in ("caption", "page") else length
    marks = _lettering(draws, (height, length), lines=kind in ("page", "caption", "card"))
    if kind == "bar":
        marks[-draws.whole(2, 10) :] = 1
    elif kind == "ruler":
        pitch = draws.whole(3, 10)
        marks[: height // 4, ::pitch] = marks[: height // 2, :: 5 * pitch] = 1
    elif kind == "card":
        rows, columns = grid((height, length))
        band, side = (rows * draws.uniform(3, 6) / height).astype(int), length / draws.uniform(4, 12)
        for number in draws.integers(0, 4, draws.whole(1, 3)):
            squares = ((columns / side / draws.pick({1: 2, 2.5: 1})).astype(int) + number) % 2
            marks = np.where(band == number, squares * (abs(columns - length / 2) < 0.45 * length), marks)
    angle = (
        draws.uniform(0, 360)
        if kind in ("card", "ruler") and draws.chance(0.6)
        else draws.pick({0: 6, 90: 1})
    )
    pose = cv2.getRotationMatrix2D((length / 2, height / 2), angle, 1)
    row = draws.pick({0: 1, 1: 3}) if kind == "caption" else draws.random()
    pose[:, 2] += draws.random() * shape[1] - length / 2, row * shape[0] - height / 2
    sheet = marks if kind == "bar" else np.ones_like(marks)
    marks, sheet = (cv2.warpAffine(plane.astype(np.float32), pose, shape[::-1]) for plane in (marks, sheet))
    mix(image, paper, sheet)
    mix(image, paper if kind == "bar" else ink, marks)
    return sheet > 0.5


def page(draws: Draws, shape: Shape) -> NDArray:
    """(H, W, 3) a label or a page of text."""
    paper = np.tile(draws.uniform(0.7, 1) * np.exp(0.05 * draws.normals(3)), (*shape, 1))
    mix(paper, draws.colour() * draws.uniform(0, 0.35), _lettering(draws, shape))
    return blur(1 - paper if draws.chance(0.15) else paper, draws.uniform(0.3, 1))


def _lettering(draws: Draws, shape: Shape, lines: bool = True) -> NDArray:
    size = draws.log_uniform(9, min(60, max(10, 0.8 * shape[0])))
    sheet, font = Image.new("L", shape[::-1]), ImageFont.load_default(size)
    signs = list(string.ascii_lowercase * 2 + string.ascii_uppercase + string.digits * 3 + " " * 20)
    pen, weight, left = (
        ImageDraw.Draw(sheet),
        draws.pick({0: 2, 1: 1}) * (size > 16),
        draws.uniform(0, shape[1] / 3),
    )
    for top in np.arange(0, shape[0] if lines else 1, size * draws.uniform(1.2, 3))[:12]:
        text = "".join(draws.choice(signs, draws.whole(3, 22 if lines else 7)))
        pen.text((left, top), text, 255, font, stroke_width=weight)
    return np.asarray(sheet, np.float32) / 255


def _turned(draws: Draws, shape: Shape) -> tuple[NDArray, NDArray]:
    """Two coordinates about a random point, level or at a random angle."""
    rows, columns = (axis - draws.uniform(0, side) for axis, side in zip(grid(shape), shape, strict=True))
    turn = draws.turn() if draws.chance(0.5) else 1j ** draws.whole(0, 3)
    return columns * turn.real + rows * turn.imag, rows * turn.real - columns * turn.imag


def _lines(draws: Draws, shape: Shape) -> NDArray:
    """Scratches, hairs and cracks."""
    marks, width = np.zeros(shape, np.uint8), draws.pick({1: 4, 2: 2, 4: 0.5})
    for _ in range(int(draws.log_uniform(1, 25))):
        ends = draws.uniform(-0.4, 1.4, (2, 2)) * shape[::-1]
        cv2.line(marks, *map(tuple, ends.astype(int).tolist()), 255, width, cv2.LINE_AA)  # type: ignore[call-overload]
    return draws.warped(marks.astype(np.float32) / 255, 60, draws.chance(0.5) * 10)


def _grid(draws: Draws, shape: Shape) -> NDArray:
    """Ruled lines, as on squared paper or a counting chamber."""
    marks, width = np.zeros(shape, np.float32), draws.uniform(0.7, 2)
    pitch, repeats = draws.log_uniform(8, 90), draws.pick({1: 3, 2: 1, 3: 1})
    for axis in _turned(draws, shape):
        own = np.where(axis > 0, pitch, pitch * draws.pick({1: 2, 3: 1}))
        for number in range(repeats):
            marks = np.maximum(marks, width - abs((axis + 4 * number) % (own * (1 + 3 * (number > 0))) - 3))
    return marks.clip(0, 1)


def _rim(draws: Draws, shape: Shape) -> NDArray:
    """The rim of a dish or well, with its reflections."""
    along, across = _turned(draws, shape)
    radius = draws.log_uniform(0.4, 3) * max(shape)
    outside = np.hypot(along - radius, across) - radius
    marks = (outside > 0) * draws.uniform(0, 1)
    for _ in range(draws.whole(1, 5)):
        glint = 1 + draws.uniform(0, 0.7) * draws.field(shape, draws.log_uniform(5, 60))
        marks = marks + glint * draws.uniform(-0.5, 1) * np.exp(
            -(((outside - draws.uniform(-14, 14)) / draws.log_uniform(0.8, 5)) ** 2)
        )
    return marks.astype(np.float32)


def _edge(draws: Draws, shape: Shape) -> NDArray:
    """The edge or corner of a tray, a sheet or a shadow."""
    along, across = _turned(draws, shape)
    inside = np.minimum(along, across) if draws.chance(0.5) else along
    return (0.5 + inside / draws.log_uniform(1, 20)).clip(0, 1)


def _specks(draws: Draws, shape: Shape) -> NDArray:
    """Dust and dirt."""
    dots = (draws.random(shape) < draws.log_uniform(1e-4, 1e-2)) * draws.random(shape) ** 2
    width = draws.uniform(0.5, 1.2)
    return blur(dots.astype(np.float32), width) * (10 * width**2)
