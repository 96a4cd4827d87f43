"""A scene as a small part of a wider picture. Only the scorer sees enough at once to need these."""

import numpy as np

from fitting.scenes import clutter
from fitting.scenes.draws import Draws, blur, grid, mix
from fitting.scenes.scene import Scene


def in_a_vessel(scene: Scene, draws: Draws) -> Scene:
    """The scene within a dish, well or tray, which stands on other background and is no texel."""
    shape = scene.things.shape[0], scene.things.shape[1]
    down, across = (
        abs(axis - side * draws.uniform(0.45, 0.55)) for axis, side in zip(grid(shape), shape, strict=True)
    )
    squareness = draws.pick({2: 3, 4: 1, 12: 1})
    outside = (down**squareness + across**squareness) ** (1 / squareness) - min(shape) * draws.uniform(
        0.33, 0.52
    )
    image = scene.pixels.astype(np.float32) / 255
    mix(
        image,
        blur(clutter.background(draws, shape, draws.colour() * draws.pick({0.1: 1, 1: 2})), 0.7),
        0.5 + outside,
    )
    for _ in range(draws.whole(0, 4)):
        glint = draws.random() + 0.3 * draws.field(shape, draws.log_uniform(5, 60))
        mix(
            image,
            draws.colour(),
            (outside > 0)
            * glint
            * np.exp(-(((outside - draws.uniform(0, 10)) / draws.uniform(0.7, 3)) ** 2)),
        )
    return Scene(
        (255 * image.clip(0, 1)).astype(np.uint8), scene.things * (outside < 0), scene.texels * (outside < 0)
    )
