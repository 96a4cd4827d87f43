"""Random numbers, colours and fields."""

import math
from collections.abc import Collection, Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, int]


class Draws(np.random.Generator):
    """A seeded generator that also knows the distributions that scenes are drawn from."""

    def __init__(self, *seed: int, forced: Collection[str] = ()) -> None:
        """The chances and options that `forced` names always come up."""
        super().__init__(np.random.PCG64(seed))
        self.forced = forced

    def chance(self, probability: float, name: str = "") -> bool:
        return self.random() < probability or name in self.forced

    def log_uniform(self, low: float, high: float) -> float:
        return low * (high / low) ** self.random()

    def whole(self, low: int, high: int) -> int:
        """From `low` to `high`, both included."""
        return int(self.integers(low, high + 1))

    def pick[Option](self, weights: Mapping[Option, float]) -> Option:
        weights = {option: 1 for option in weights if option in self.forced} or weights
        ends = np.cumsum(list(weights.values()))
        return list(weights)[int(ends.searchsorted(self.random() * ends[-1]))]

    def turn(self) -> complex:
        return complex(np.exp(1j * self.uniform(0, math.tau)))

    def normals(self, *shape: int) -> NDArray:
        return self.standard_normal(shape, np.float32)

    def colour(self) -> NDArray:
        """(3,) anything from a grey to a vivid colour."""
        if self.chance(0.3):
            return self.uniform(0.03, 1, 3).astype(np.float32)
        return (self.uniform(0.06, 0.95) * np.exp(self.normals(3) * self.log_uniform(0.02, 0.4))).clip(0, 1)

    def colour_near(self, colour: NDArray) -> NDArray:
        """A lighter or darker shade."""
        step = self.log_uniform(1.1, 3) ** self.pick({-1: 3, 1: 2})
        return ((colour + 0.02) * step * np.exp(0.06 * self.normals(3))).clip(0, 1)

    def field(self, shape: Shape, wavelength: float, stretch: float = 1.0) -> NDArray:
        """Smooth noise of about unit spread."""
        coarse = self.normals(int(shape[0] / wavelength) + 2, int(shape[1] / wavelength / stretch) + 2)
        return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)

    def fractal(self, shape: Shape, longest: float) -> NDArray:
        """Noise of unit spread with octaves from the pixel up to `longest`."""
        slope, wavelength = self.uniform(-0.5, 1.0), self.uniform(1, 2)
        total = self.field(shape, wavelength) * wavelength**slope
        while (wavelength := wavelength * 2.2) < longest:
            total += self.field(shape, wavelength) * (wavelength**slope * self.uniform(0.2, 1))
        return total / total.std()

    def texture(self, shape: Shape, longest: float) -> NDArray:
        """A surface of about unit spread: mottled, bumpy, veined, streaked, flecked or faceted."""
        kind = self.pick(
            {"mottled": 8, "bumpy": 3, "veined": 1.5, "streaked": 1, "flecked": 2, "faceted": 1.5}
        )
        plane = self.fractal(shape, longest)
        if kind == "bumpy":
            plane = blur(plane, self.uniform(0.5, 1.5))
            plane = plane - np.roll(plane, (self.whole(1, 2), self.whole(-2, 2)), (0, 1))
        elif kind == "veined":
            plane = abs(blur(plane, self.uniform(0.6, 2))).clip(0, self.uniform(0.3, 2)) * self.pick(
                {-1: 1, 1: 1}
            )
        elif kind == "streaked":
            streaks = self.field(shape, self.log_uniform(1.2, 6), self.log_uniform(3, 30))
            plane = self.warped(streaks, 60, self.uniform(0, 15)) + 0.4 * plane
        elif kind == "flecked":
            flecks = (self.field(shape, self.log_uniform(1.3, 4)) + 0.4 * plane - self.uniform(0.6, 2)).clip(
                0, 0.7
            )
            plane = flecks * self.pick({-8: 1, 8: 1}) + 0.4 * plane
        elif kind == "faceted":
            side = self.uniform(2.5, max(4, longest / 2))
            tiles = self.normals(int(shape[0] / side) + 2, int(shape[1] / side) + 2)
            tiles = cv2.resize(tiles, shape[::-1], interpolation=cv2.INTER_NEAREST)
            plane = self.warped(tiles, 1.5 * side, 0.5 * side) + 0.5 * plane
        return (plane - plane.mean()) / (plane.std() + 1e-6)

    def warped(self, plane: NDArray, wavelength: float, amount: float) -> NDArray:
        shape = plane.shape[0], plane.shape[1]
        rows, columns = (axis + amount * self.field(shape, wavelength) for axis in grid(shape))
        return cv2.remap(plane, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)


def grid(shape: Shape) -> NDArray:
    """(2, H, W) rows and columns."""
    return np.indices(shape, np.float32)


def blur(plane: NDArray, sigma: float) -> NDArray:
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def mix(image: NDArray, colour: NDArray | float, share: NDArray) -> None:
    """Blend (..., 3) colours towards `colour`, in place."""
    image += share.clip(0, 1)[..., None] * (colour - image)
