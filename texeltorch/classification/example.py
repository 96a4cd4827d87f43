"""A small set of texture classes that needs no download."""

import numpy as np

from texeltorch.classification.viewpoints import Viewpoint, seen_from
from texeltorch.images.picture import Picture
from texeltorch.images.render import render

PHOTOGRAPHS = ("brick", "grass", "gravel")  # grey, from scikit-image's wheel
RENDERED = ("blossoms", "pebbles", "pills")  # colour
TILE = 128  # px


def example_classes() -> dict[str, list[Picture]]:
    """Six textures cut into tiles that do not overlap, each tile turned, zoomed and tilted at random."""
    from skimage import data

    sheets = {name: Picture(getattr(data, name)()[..., None]) for name in PHOTOGRAPHS}
    sheets |= {name: render(name, 0, (3 * TILE, 4 * TILE), diameter=30).picture for name in RENDERED}
    rng = np.random.default_rng(0)
    classes: dict[str, list[Picture]] = {name: [] for name in sorted(sheets)}
    for name, tiles in classes.items():
        sheet = sheets[name]
        for row, column in np.ndindex(sheet.shape[0] // TILE, sheet.shape[1] // TILE):
            window = slice(row * TILE, (row + 1) * TILE), slice(column * TILE, (column + 1) * TILE)
            viewpoint = Viewpoint(*rng.uniform((0, 0.9, 0, 0), (360, 1.4, 35, 180)))
            pixels = seen_from(sheet.rgb(window, stretch=False), viewpoint)
            tiles.append(Picture(pixels, name=f"{name}/{len(tiles)}"))
    return classes
