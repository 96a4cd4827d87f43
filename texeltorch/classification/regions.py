"""A picture's segmentation tree, with the vector y_i of each region (ICPR 2006, section 2).

No feature changes when the picture is turned or mirrored. Lengths are in pixels of the region's own scale, so
a zoom moves regions from one scale to another and leaves their vectors alone.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from texeltorch.classification.scale_space import COLOUR_MAPS, GREY_MAPS, SHAPE_SAMPLES, Scale, scales
from texeltorch.errors import TexeltorchError
from texeltorch.images.picture import Picture
from texeltorch.segmentation.shape import axes, slice_harmonics, slice_histogram

MOST_PIXELS = 320 * 240  # a larger picture is shrunk to this: more keeps finer grain, and costs time
SMALLEST_SIDE = 16  # px
COLOUR_FEATURES = 7  # the last columns of `RegionForest.features`, which a grey picture leaves constant
HARMONICS = range(1, 5)  # of the 40-slice histogram; higher ones are noise in regions this small
# Share of the scale's contrast added before a logarithm or a division: more hides faint regions' noise.
SOFTENING = 0.008
# Chroma below this is hardly seen, and is mostly the noise of the sensor or of JPEG.
CHROMA_NOISE = 0.01
# A picture's main direction counts half at this coherence; less lets an isotropic texture's random one in.
FAINT_DIRECTION = 0.05

Columns = dict[str, np.ndarray]  # a value (N,) for each region, by name


@dataclass(frozen=True)
class RegionForest:
    """The regions of one picture, parents before children."""

    features: Tensor  # (N, F) y_i in float16, which halves the memory of a training set; colour comes last
    parent: Tensor  # (N,) -1 at a root
    scale: Tensor  # (N,) steps above the finest scale
    is_grey: bool
    structure: float  # the picture's `novelty.structure`


def working_pixels(picture: Picture) -> np.ndarray:
    """The picture as it is segmented: (H, W, 1) if grey, else (H, W, 3), in [0, 1], and shrunk if large."""
    height, width = picture.shape
    if min(height, width) < SMALLEST_SIDE:
        raise TexeltorchError(
            f"{picture.name} is {width}x{height} pixels; a texture needs at least {SMALLEST_SIDE} each way"
        )
    zoom = min(1, math.sqrt(MOST_PIXELS / (height * width)))
    size = max(SMALLEST_SIDE, round(height * zoom)), max(SMALLEST_SIDE, round(width * zoom))
    rgb = picture.rgb(size=size, stretch=False)
    return rgb[..., :1] if picture.is_grey else rgb


def region_forest(pixels: np.ndarray, structure: float = math.inf) -> RegionForest:
    """Segment the result of `working_pixels` and describe each region."""
    found = scales(pixels)
    counts = [len(scale.area) for scale in found]
    every = Scale(*(np.concatenate(field) for field in zip(*found, strict=True)))
    scale = np.repeat(np.arange(len(found)), counts)
    first = np.cumsum([0, *counts])[scale]
    parent = np.where(every.parent < 0, -1, every.parent + first)
    means = dict.fromkeys(COLOUR_MAPS, np.zeros_like(every.contrast))
    means.update(zip(GREY_MAPS + COLOUR_MAPS, np.ascontiguousarray(every.means.T), strict=False))

    shape, long_axis = _shape(means, every)
    features = shape | _shading(means, every) | _directions(means, every, scale, long_axis)
    above = np.where(parent < 0, np.arange(len(parent)), parent)
    features["area against parent"] = features["area"] - features["area"][above]
    features["gradient against parent"] = features["gradient"] - features["gradient"][above]
    features["children"] = np.log1p(np.bincount(parent[parent >= 0], minlength=len(parent)))
    features |= _colour(means, every)
    arrays = np.stack(list(features.values()), axis=1, dtype=np.float32), parent, scale
    vectors, parents, steps = map(torch.from_numpy, arrays)
    return RegionForest(vectors.half(), parents, steps, pixels.shape[2] == 1, structure)


def _deviation(means: Columns, name: str) -> np.ndarray:
    return np.sqrt((means[f"{name}_{name}"] - means[name] ** 2).clip(min=0))


def _covariance(means: Columns, first: str, second: str) -> np.ndarray:
    return means[f"{first}_{second}"] - means[first] * means[second]


def _colour(means: Columns, every: Scale) -> Columns:
    """The chroma part of the paper's mu_i, and of Sigma_i as log deviations and correlations."""
    soft = SOFTENING * every.contrast
    deviation = {name: _deviation(means, name) + CHROMA_NOISE for name in ("red", "yellow")}
    deviation["grey"] = _deviation(means, "grey") + soft
    features = {name: means[name] for name in ("red", "yellow")}
    features |= {f"{name} deviation": np.log(deviation[name]) for name in ("red", "yellow")}
    for first, second in (("grey", "red"), ("grey", "yellow"), ("red", "yellow")):
        product = deviation[first] * deviation[second]
        features[f"{first} with {second}"] = _covariance(means, first, second) / product
    return features


def _shape(means: Columns, every: Scale) -> tuple[Columns, np.ndarray]:
    """The paper's A_i and h_i, and the moments; also the long axis, as a doubled angle times elongation."""
    moments = [
        _covariance(means, *pair) for pair in (("row", "row"), ("column", "column"), ("row", "column"))
    ]
    major, minor, angle = (part.numpy() for part in axes(*map(torch.from_numpy, moments)))
    rows, columns = (every.points[..., i] - means[name][:, None] for i, name in enumerate(("row", "column")))
    is_off_centre = rows * rows + columns * columns > 1e-3  # a pixel on the centroid lies in no slice
    counted = (is_off_centre & (np.arange(SHAPE_SAMPLES) < every.area[:, None])).astype(np.float32)
    harmonics = slice_harmonics(slice_histogram(*map(torch.from_numpy, (rows, columns, counted))), HARMONICS)
    area = np.log(every.area, dtype=np.float32)
    features = {"area": area, "elongation": np.log(major / minor), "width": np.log(minor)}
    features["filling"] = area - np.log(major * minor)
    features |= {f"harmonic {order}": harmonics[:, i].numpy() for i, order in enumerate(HARMONICS)}
    return features, (np.cos(2 * angle) + 1j * np.sin(2 * angle)) * ((major - minor) / (major + minor))


def _shading(means: Columns, every: Scale) -> Columns:
    """Brightness, and how it varies over the region against its own gradient, so that exposure cancels."""
    soft = SOFTENING * every.contrast
    sign = np.sign(every.step).astype(np.float32)
    gradient = means["fine_gradient"] + soft
    features = {"sign": sign, "saliency": np.abs(every.step), "contrast": np.log(every.contrast)}
    features["brightness"] = means["brightness"]
    features["gradient"] = np.log(gradient / every.contrast)
    features["surround"] = np.arcsinh(2.5 * means["surround"] / every.contrast)
    features["detail"] = sign * means["detail"] / gradient
    sizes = {"band": np.abs(means["band"]), "peak": _deviation(means, "band")}
    sizes["grey deviation"] = _deviation(means, "grey")
    sizes |= {name: means[name] for name in ("detail_size", "surround_gradient", "coarse_gradient")}
    features |= {name: np.log((size + soft) / gradient) for name, size in sizes.items()}
    for sigma in ("fine", "coarse"):
        gradient = means[f"{sigma}_gradient"] + soft
        features[f"{sigma} laplacian"] = np.arcsinh(sign * means[f"{sigma}_laplacian"] / gradient)
        features[f"{sigma} laplacian size"] = np.log((means[f"{sigma}_laplacian_size"] + soft) / gradient)
        features[f"{sigma} ridge"] = np.log((means[f"{sigma}_ridge"] + soft) / gradient)
    return features


def _directions(means: Columns, every: Scale, scale: np.ndarray, long_axis: np.ndarray) -> Columns:
    """How well a region's directions agree with themselves, each other and those of its whole scale."""
    soft = SOFTENING * every.contrast
    direction = {
        name: (means[f"{name}_cos"] + 1j * means[f"{name}_sin"]) * (1 / (means[name] + soft))
        for name in ("fine_gradient", "coarse_gradient", "fine_ridge", "coarse_ridge")
    }
    features = {f"{name} coherence": np.abs(values) for name, values in direction.items()}
    gradient, ridge = direction["fine_gradient"], direction["fine_ridge"]
    features["gradients agree"] = (gradient * direction["coarse_gradient"].conj()).real
    features["ridges agree"] = (ridge * direction["coarse_ridge"].conj()).real
    features["gradient along axis"] = (gradient * long_axis.conj()).real
    first = np.flatnonzero(np.diff(scale, prepend=-1))
    area = every.area.astype(np.float32)
    for name, values in (("stripes", gradient), ("grid", ridge * ridge)):  # periods of 180 and of 90 degrees
        main = (np.add.reduceat(values * area, first) / np.add.reduceat(area, first))[scale]
        features[f"along {name}"] = (values * main.conj()).real / (np.abs(main) + FAINT_DIRECTION)
        features[name] = np.sqrt(np.abs(main) + FAINT_DIRECTION)
    return features
