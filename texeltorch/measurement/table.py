"""The texel table: a row for each texel, in the picture's unit."""

import numpy as np

from texeltorch.measurement.regions import equivalent_diameter, polygon_axes

# The power of length in each column that calibration scales; as in scikit-image, the box stays in pixels.
DIMENSIONS = {
    "centroid-0": 1,
    "centroid-1": 1,
    "area": 2,
    "perimeter": 1,
    "equivalent_diameter_area": 1,
    "axis_major_length": 1,
    "axis_minor_length": 1,
    "feret_diameter_max": 1,
    "feret_diameter_min": 1,
    "hole_area": 2,
    "full_area": 2,
    "full_equivalent_diameter": 1,
    "full_axis_major_length": 1,
    "full_axis_minor_length": 1,
}


def occlusion_properties(
    full_area: np.ndarray, visible_fraction: np.ndarray, outlines: np.ndarray
) -> dict[str, np.ndarray]:
    """The columns of the completed texels, in pixels."""
    full_area = np.asarray(full_area, float)
    major, minor = polygon_axes(outlines)
    return {
        "full_area": full_area,
        "visible_fraction": np.asarray(visible_fraction, float),
        "full_equivalent_diameter": equivalent_diameter(full_area),
        "full_axis_major_length": major,
        "full_axis_minor_length": minor,
    }


def covering_texts(covered_by: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """(N,) the `numbers` of the texels over each, from (label, label over it) pairs."""
    over: list[list[str]] = [[] for _ in numbers]
    for label, upper in sorted(covered_by.tolist()):
        over[label - 1].append(str(numbers[upper - 1]))
    return np.array([" ".join(labels) for labels in over], object)


def calibrated(columns: dict[str, np.ndarray], pixel_size: float) -> dict[str, np.ndarray]:
    """Columns that were measured in pixels, in the unit of `pixel_size`."""
    return {
        name: values * pixel_size ** DIMENSIONS[name] if name in DIMENSIONS else values
        for name, values in columns.items()
    }
