"""Small random textures whose classes are known."""

import numpy as np
import pytest
from scipy import ndimage


def draw(kind, seed, side=56, tint=None):
    """A uint8 picture. All kinds have one mean and one variance, so only structure tells them apart."""
    noise = np.random.default_rng([seed, *kind.encode()]).normal(size=(side, side))
    field = ndimage.gaussian_filter(noise, (0.8, 5) if kind == "streaks" else 1.8, mode="wrap")
    field /= field.std()
    field = {"spots": field.clip(min=0.6), "veins": -np.exp(-8 * field**2)}.get(kind, field)
    grey = 128 + 25 * (field - field.mean()) / field.std()
    return (grey if tint is None else grey[..., None] * tint).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session")
def texture():
    """`texture("spots", seed)`; the kinds are clouds, spots, streaks and veins."""
    return draw


@pytest.fixture(scope="session")
def training():
    """Pictures and names of four unequal classes, not in sorted order."""
    names = ["veins"] * 5 + ["clouds"] * 2 + ["streaks"] * 3 + ["spots"] * 4
    return [draw(name, seed) for seed, name in enumerate(names)], names
