"""A picture with its texels drawn on it. Outlines and doubts are clear layers, which the report switches."""

from colorsys import hsv_to_rgb

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from texeltorch.images.picture import Picture
from texeltorch.texels.result import Texels

Size = tuple[int, int]  # width and height, as in Pillow

# Pixels: a longer overlay shows more of a huge picture's texels, and is slower to write and to open.
LONGEST = 4096
TINT = 0.15  # share of a texel's colour that is its label's
DIMMED = 0.4  # brightness left to invalid parts, and to the rim that sets an outline off from the background
# Pixels of an overlay's longer side for each pixel of line width past the first.
PIXELS_PER_LINE_WIDTH = 1500
# Stepping the hue by the golden ratio keeps labels that are near in number far apart in colour.
BY_LABEL = [tuple(round(255 * c) for c in hsv_to_rgb(step * 0.618034 % 1, 0.85, 1)) for step in range(61)]
BY_KIND = ("#00c8f0", "#ff9f1c", "#35d04a", "#f566dd", "#4d6bff", "#b9a0ff", "#9be8c8", "#b08050")
UNKNOWN, DOUBT, MISS = "#b0b0b0", "#ff1f3d", "#ffe600"
DOUBTFUL = 0.7  # a texel less probable than this is marked; more marks more wrong ones, and more right ones
HATCH = np.array([1, 1, 1, 1, 1, 1, 1, 2, 2, 3], np.uint8)  # across a doubtful texel: tint, stripe and white


def kind_colour(kind: int) -> str:
    """The same in every overlay, ROI and plot."""
    return BY_KIND[(kind - 1) % len(BY_KIND)] if kind else UNKNOWN


def kind_colours(texels: Texels) -> list[str]:
    """(N,) the colour of each texel's kind."""
    return [kind_colour(kind) for kind in texels.kinds.tolist()]


def legend(texels: Texels) -> list[tuple[str, str]]:
    """The meaning and the colour of each mark in `review`."""
    titles, misses = texels.kind_titles, () if texels.misses is None else texels.misses
    keys = [
        ("kind " * title.isdecimal() + title, kind_colour(kind), texels.kinds == kind)
        for kind, title in titles.items()
    ]
    keys += [
        ("doubtful", DOUBT, texels.probabilities < DOUBTFUL),
        ("likely missed", MISS, np.ones(len(misses))),
    ]
    return [(f"{name} ({marked.sum():,.0f})", colour) for name, colour, marked in keys if marked.any()]


def overlay(
    picture: Picture,
    labels: np.ndarray,
    longest: int = LONGEST,
    dots: np.ndarray | None = None,
    colours: list[str] | None = None,
) -> np.ndarray:
    """(h, w, 3) uint8: the `backdrop` under the `outline_layer`, shrunk if a side is past `longest`."""
    size = scaled(picture.shape, min(1, longest / max(picture.shape)))
    width = 1 + max(size) // PIXELS_PER_LINE_WIDTH
    return _stacked(backdrop(picture, size), outline_layer(labels, size, colours, dots, width))


def review(
    texels: Texels, longest: int, dots: np.ndarray | None = None, under: Image.Image | None = None
) -> np.ndarray:
    """(h, w, 3) uint8, `longest` pixels long, with kinds and doubts. `under` is a backdrop, if at hand."""
    size = scaled(texels.labels.shape, longest / max(texels.labels.shape))
    under = under.resize(size, reducing_gap=2) if under else backdrop(texels.picture, size)
    outlines = outline_layer(texels.labels, size, kind_colours(texels), dots)
    return _stacked(under, outlines, doubt_layer(texels, size))


def scaled(shape: tuple[int, ...], zoom: float) -> Size:
    """The size of a picture of this shape at this zoom."""
    return max(1, round(shape[1] * zoom)), max(1, round(shape[0] * zoom))


def backdrop(picture: Picture, size: Size) -> Image.Image:
    """The picture in RGB, with invalid parts darkened. Only a bright 8-bit picture is shown unstretched."""
    is_bright = picture.pixels.dtype == np.uint8 and picture.intensity_range[1] > 127
    if is_bright and picture.searched is None and picture.pixels.shape[2] == 3:
        image = Image.fromarray(picture.pixels).resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    else:
        colours = picture.rgb(size=size[::-1], stretch=not is_bright, fill=False)
        colours *= 255
        image = Image.fromarray(colours.round(out=colours).astype(np.uint8))
    if picture.valid is not None:
        image.paste(
            image.point(lambda value: DIMMED * value), Image.fromarray(~_nearest(picture.valid, size))
        )
    return image


def outline_layer(
    labels: np.ndarray, size: Size, colours: list[str] | None, dots: np.ndarray | None, width: int = 1
) -> Image.Image:
    """Texels tinted and outlined in their (N,) `colours`, or else each unlike its neighbours.

    `dots` are (n, 2) points (row, column), which are marked in white and black by turns.
    """
    zoom, labels = np.divide(size[::-1], labels.shape), _nearest(labels, size)
    palette, choice = BY_LABEL, np.arange(1, labels.max() + 1) % len(BY_LABEL)
    if colours is not None:
        distinct, choice = np.unique(colours, return_inverse=True)
        palette = [ImageColor.getrgb(colour) for colour in distinct]
    # Each colour is in the palette twice: for the inside, and then for the outline.
    index = np.append(0, 4 + 2 * choice).astype(np.uint8)[labels] + _outlines(labels, width)
    if dots is not None:
        for number, mark in enumerate(np.floor((dots + 0.5) * zoom - 0.5).astype(int)):
            (top, left), (bottom, right) = (mark - width + 1).clip(0), (mark + width + 1).clip(0)
            index[top:bottom, left:right] = 2 + number // 4 % 2
    fixed = [(0, 0, 0, 0), (0, 0, 0, round(255 * (1 - DIMMED))), (0, 0, 0, 255), (255, 255, 255, 255)]
    return _layer(index, fixed + [(*rgb, alpha) for rgb in palette for alpha in (round(255 * TINT), 255)])


def doubt_layer(texels: Texels, size: Size) -> Image.Image:
    """Doubtful texels hatched, and a box round each likely miss."""
    index = np.zeros(size[::-1], np.uint8)
    is_doubtful = np.append(False, texels.probabilities < DOUBTFUL)
    if is_doubtful.any():
        rows, columns = np.nonzero(_nearest(is_doubtful[texels.labels], size))
        index[rows, columns] = HATCH[(rows + columns) % len(HATCH)]
    doubt, miss = ImageColor.getrgb(DOUBT), ImageColor.getrgb(MISS)
    layer = _layer(
        index, [(0, 0, 0, 0), (*doubt, 50), (*doubt, 255), (255, 255, 255, 200), (0, 0, 0, 255), (*miss, 255)]
    )
    draw = ImageDraw.Draw(layer)
    for box in () if texels.misses is None else texels.misses * size[0] / texels.labels.shape[1]:
        for colour, line in ((4, 3), (5, 2)):
            draw.rectangle(box.tolist(), outline=colour, width=line)
    return layer


def _layer(index: np.ndarray, palette: list[tuple[int, ...]]) -> Image.Image:
    layer = Image.fromarray(index).copy()
    layer.putpalette(np.array(palette, np.uint8).tobytes(), "RGBA")
    return layer


def _stacked(under: Image.Image, *layers: Image.Image) -> np.ndarray:
    for layer in (layer.convert("RGBA") for layer in layers):
        under.paste(layer, layer)
    return np.asarray(under)


def _nearest(image: np.ndarray, size: Size) -> np.ndarray:
    for axis, count in enumerate(size[::-1]):
        if count != image.shape[axis]:
            image = image.take(((np.arange(count) + 0.5) * image.shape[axis] / count).astype(int), axis)
    return image


def _outlines(labels: np.ndarray, width: int) -> np.ndarray:
    """Pixels with another label within `width` along their row or column."""
    line = np.zeros(labels.shape, bool)
    for values, marks in ((labels, line), (labels.T, line.T)):
        for step in range(1, width + 1):
            differs = values[step:] != values[:-step]
            marks[step:] |= differs
            marks[:-step] |= differs
    return line
