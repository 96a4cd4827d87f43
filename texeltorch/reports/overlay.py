"""A picture with its texels tinted and outlined."""

from colorsys import hsv_to_rgb

import numpy as np

from texeltorch.images.picture import Picture, Window

# Pixels: a longer overlay shows more of a huge picture's texels, and is slower to write and to open.
LONGEST = 4096
TINT = 0.15  # share of a texel's colour that is its label's
DIMMED = 0.4  # brightness left to invalid parts, and to the rim that sets an outline off from the ground
# Pixels of an overlay's longer side for each pixel of line width past the first.
PIXELS_PER_LINE_WIDTH = 1500
# Stepping the hue by the golden ratio keeps labels that are near in number far apart in colour.
PALETTE = np.array([hsv_to_rgb(step * 0.618034 % 1, 0.85, 1) for step in range(61)], np.float32)


def overlay(
    picture: Picture,
    labels: np.ndarray,
    longest: int = LONGEST,
    window: Window | None = None,
    dots: np.ndarray | None = None,
) -> np.ndarray:
    """(h, w, 3) uint8: the picture, or a window of it, shrunk if a side is past `longest`.

    Invalid parts are darkened. Only a bright 8-bit picture is shown unstretched. `dots` are (n, 2)
    points (row, column), which are marked in white and black by turns.
    """
    window = window or (slice(None), slice(None))
    labels = labels[window]
    shrink = max(1.0, max(labels.shape) / longest)
    height, width = (max(1, round(side / shrink)) for side in labels.shape)
    marks = _marks(dots, window, np.divide((height, width), labels.shape))
    nearest = np.ix_(_centres(labels.shape[0], height), _centres(labels.shape[1], width))
    labels = labels[nearest]
    is_bright = picture.pixels.dtype == np.uint8 and picture.levels[1] > 127
    colours = picture.rgb(window, (height, width), stretch=not is_bright, fill=False)
    if picture.valid is not None:
        colours[~picture.valid[window][nearest]] *= DIMMED
    thickness = 1 + max(height, width) // PIXELS_PER_LINE_WIDTH
    line = _outlines(labels, thickness)
    colours[line & (labels == 0)] *= DIMMED
    share = np.where(line, np.float32(1), np.float32(TINT)) * (labels > 0)
    hue = labels % len(PALETTE)
    for channel in range(3):
        colours[..., channel] += share * (PALETTE[hue, channel] - colours[..., channel])
    for number, mark in enumerate(marks):
        (top, left), (bottom, right) = (mark - thickness + 1).clip(0), (mark + thickness + 1).clip(0)
        colours[top:bottom, left:right] = number // 4 % 2
    colours *= 255
    return colours.round(out=colours).astype(np.uint8)


def _marks(dots: np.ndarray | None, window: Window, zoom: np.ndarray) -> np.ndarray:
    """(n, 2) the overlay's pixels that lie above and to the left of `dots`."""
    if dots is None:
        return np.zeros((0, 2), int)
    return np.floor((dots + 0.5 - [side.start or 0 for side in window]) * zoom - 0.5).astype(int)


def _centres(length: int, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * length / count).astype(int)


def _outlines(labels: np.ndarray, width: int) -> np.ndarray:
    """Pixels with another label within `width` along their row or column."""
    line = np.zeros(labels.shape, bool)
    for values, marks in ((labels, line), (labels.T, line.T)):
        for step in range(1, width + 1):
            differs = values[step:] != values[:-step]
            marks[step:] |= differs
            marks[:-step] |= differs
    return line
