"""A picture's segmentation trees, with the vector y_i of each region (ICPR 2006, section 2).

No feature changes when the picture is turned or mirrored. Lengths are in pixels of the region's own scale, so
a zoom moves regions from one scale to another and leaves their vectors alone.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from texeltorch.classification.cues import COLOUR_CUES, GREY_CUES, SHAPE_SAMPLES, Scale, scales
from texeltorch.errors import TexeltorchError
from texeltorch.images.picture import Picture
from texeltorch.segmentation.shape import axes, slice_harmonics, slice_histogram

MOST_PIXELS = 320 * 240  # a larger picture is shrunk to this: more keeps finer grain, and costs time
SMALLEST_SIDE = 16  # px
COLOUR_FEATURES = 7  # the last columns of `Regions.features`, which a grey picture leaves constant
HARMONICS = range(1, 5)  # of the 40-slice histogram; higher ones are noise in regions this small
# Share of the scale's contrast added before a logarithm or a division: more hides faint regions' noise.
SOFTENING = 0.008
# Chroma below this is hardly seen, and is mostly the noise of the sensor or of JPEG.
CHROMA_NOISE = 0.01
# A picture's main direction counts half at this coherence; less lets an isotropic texture's chance one in.
FAINT_DIRECTION = 0.05

Cues = dict[str, np.ndarray]


@dataclass(frozen=True)
class Regions:
    """The regions of one picture, parents before children."""

    features: Tensor  # (N, F) y_i in float16, which halves the memory of a training set; colour comes last
    parent: Tensor  # (N,) -1 at a root
    scale: Tensor  # (N,) steps above the finest scale
    is_grey: bool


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


def describe(pixels: np.ndarray) -> Regions:
    """Segment the result of `working_pixels` and describe each region."""
    found = scales(pixels)
    counts = [len(scale.area) for scale in found]
    every = Scale(*(np.concatenate(field) for field in zip(*found, strict=True)))
    scale = np.repeat(np.arange(len(found)), counts)
    parent = np.where(every.parent < 0, -1, every.parent + np.cumsum([0, *counts])[scale])
    cues = dict.fromkeys(COLOUR_CUES, np.zeros_like(every.contrast))
    cues.update(zip(GREY_CUES + COLOUR_CUES, np.ascontiguousarray(every.means.T), strict=False))

    shape, long_axis = _shape(cues, every)
    features = shape | _shading(cues, every) | _directions(cues, every, scale, long_axis)
    above = np.where(parent < 0, np.arange(len(parent)), parent)
    features["area against parent"] = features["area"] - features["area"][above]
    features["slope against parent"] = features["slope"] - features["slope"][above]
    features["children"] = np.log1p(np.bincount(parent[parent >= 0], minlength=len(parent)))
    features |= _colour(cues, every)
    stacked = np.stack(list(features.values()), axis=1, dtype=np.float32)
    is_grey = pixels.shape[2] == 1
    return Regions(
        torch.from_numpy(stacked).half(), torch.from_numpy(parent), torch.from_numpy(scale), is_grey
    )


def _deviation(cues: Cues, name: str) -> np.ndarray:
    return np.sqrt((cues[f"{name}_{name}"] - cues[name] ** 2).clip(min=0))


def _covariance(cues: Cues, first: str, second: str) -> np.ndarray:
    return cues[f"{first}_{second}"] - cues[first] * cues[second]


def _colour(cues: Cues, every: Scale) -> Cues:
    """The chroma part of the paper's mu_i, and of Sigma_i as log deviations and correlations."""
    soft = SOFTENING * every.contrast
    deviation = {name: _deviation(cues, name) + CHROMA_NOISE for name in ("red", "yellow")}
    deviation["grey"] = _deviation(cues, "grey") + soft
    features = {name: cues[name] for name in ("red", "yellow")}
    features |= {f"{name} deviation": np.log(deviation[name]) for name in ("red", "yellow")}
    for first, second in (("grey", "red"), ("grey", "yellow"), ("red", "yellow")):
        features[f"{first} with {second}"] = _covariance(cues, first, second) / (
            deviation[first] * deviation[second]
        )
    return features


def _shape(cues: Cues, every: Scale) -> tuple[Cues, np.ndarray]:
    """The paper's A_i and h_i, and the moments; also the long axis, as a doubled angle times elongation."""
    moments = [_covariance(cues, *pair) for pair in (("row", "row"), ("column", "column"), ("row", "column"))]
    major, minor, angle = (part.numpy() for part in axes(*map(torch.from_numpy, moments)))
    rows, columns = (
        every.points[..., 0] - cues["row"][:, None],
        every.points[..., 1] - cues["column"][:, None],
    )
    is_off_centre = rows * rows + columns * columns > 1e-3  # a pixel on the centroid lies in no slice
    counted = (is_off_centre & (np.arange(SHAPE_SAMPLES) < every.area[:, None])).astype(np.float32)
    harmonics = slice_harmonics(slice_histogram(*map(torch.from_numpy, (rows, columns, counted))), HARMONICS)
    area = np.log(every.area, dtype=np.float32)
    features = {"area": area, "elongation": np.log(major / minor), "width": np.log(minor)}
    features["filling"] = area - np.log(major * minor)
    features |= {
        f"harmonic {order}": values for order, values in zip(HARMONICS, harmonics.numpy().T, strict=True)
    }
    return features, (np.cos(2 * angle) + 1j * np.sin(2 * angle)) * ((major - minor) / (major + minor))


def _shading(cues: Cues, every: Scale) -> Cues:
    """Brightness, and how it varies over the region against its own slope, so that exposure cancels."""
    soft = SOFTENING * every.contrast
    sign = np.sign(every.step).astype(np.float32)
    slope = cues["fine_slope"] + soft
    features = {"sign": sign, "saliency": np.abs(every.step), "contrast": np.log(every.contrast)}
    features["brightness"] = cues["brightness"]
    features["slope"] = np.log(slope / every.contrast)
    features["surround"] = np.arcsinh(2.5 * cues["surround"] / every.contrast)
    features["detail"] = sign * cues["detail"] / slope
    sizes = {"relief": np.abs(cues["relief"]), "peak": _deviation(cues, "relief")}
    sizes["grey deviation"] = _deviation(cues, "grey")
    sizes |= {name: cues[name] for name in ("detail_size", "surround_slope", "coarse_slope")}
    features |= {name: np.log((size + soft) / slope) for name, size in sizes.items()}
    for blur in ("fine", "coarse"):
        slope = cues[f"{blur}_slope"] + soft
        features[f"{blur} bend"] = np.arcsinh(sign * cues[f"{blur}_bend"] / slope)
        features[f"{blur} bend size"] = np.log((cues[f"{blur}_bend_size"] + soft) / slope)
        features[f"{blur} ridge"] = np.log((cues[f"{blur}_ridge"] + soft) / slope)
    return features


def _directions(cues: Cues, every: Scale, scale: np.ndarray, long_axis: np.ndarray) -> Cues:
    """How well a region's directions agree with themselves, each other and those of its whole scale."""
    soft = SOFTENING * every.contrast
    direction = {
        name: (cues[f"{name}_cos"] + 1j * cues[f"{name}_sin"]) * (1 / (cues[name] + soft))
        for name in ("fine_slope", "coarse_slope", "fine_ridge", "coarse_ridge")
    }
    features = {f"{name} coherence": np.abs(values) for name, values in direction.items()}
    slope, ridge = direction["fine_slope"], direction["fine_ridge"]
    features["slopes agree"] = (slope * direction["coarse_slope"].conj()).real
    features["ridges agree"] = (ridge * direction["coarse_ridge"].conj()).real
    features["slope along axis"] = (slope * long_axis.conj()).real
    first = np.flatnonzero(np.diff(scale, prepend=-1))
    area = every.area.astype(np.float32)
    for name, values in (("stripes", slope), ("grid", ridge * ridge)):  # periods of 180 and of 90 degrees
        main = (np.add.reduceat(values * area, first) / np.add.reduceat(area, first))[scale]
        features[f"along {name}"] = (values * main.conj()).real / (np.abs(main) + FAINT_DIRECTION)
        features[name] = np.sqrt(np.abs(main) + FAINT_DIRECTION)
    return features
