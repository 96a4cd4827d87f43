"""Decode TIFF with tifffile: its axes, colour models and microscope calibration."""

import logging
import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from texeltorch.errors import TexeltorchError
from texeltorch.images.options import ReadSettings
from texeltorch.images.raster import (
    EXIF_ORIENTATION,
    MOST_UNNAMED_CHANNELS,
    Raster,
    check_size,
    chosen_planes,
    log,
)
from texeltorch.images.units import METRES, standard_unit

AXIS_NAMES = {"Z": "Z (depth)", "T": "T (time)", "Q": "an unnamed axis", "I": "its pages"}
RESOLUTION_UNITS = {
    RESUNIT.INCH: "in",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}
# Metres. A bare resolution tag is a microscope's calibration only if finer than this; coarser ones are
# print densities. Scanners write inches and reach 9,600 dpi; microscopes write metric units.
COARSEST_BARE_PIXEL = {"in": 2.5e-6, "cm": 1e-5, "mm": 1e-5, "um": math.inf}
# Pixel widths and heights that differ by less than this share count as square.
SQUARE_TOLERANCE = 0.01

# A damaged file gets one line of ours; tifffile's own notes show only where logging is set up for them.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def count_planes(path: Path) -> int:
    """The number of planes, from the header."""
    with tifffile.TiffFile(path) as tiff:
        scenes = _scenes(tiff)
        return len(scenes) * math.prod(_stack(_axes(scenes[0]), scenes[0].shape).values())


def decode(path: Path, settings: ReadSettings, keep_indices: bool = False) -> Raster:
    """One plane with all its channels; `keep_indices` leaves the stored numbers, as a label image needs."""
    with tifffile.TiffFile(path) as tiff:
        scenes = _scenes(tiff)
        axes, shape, page = _axes(scenes[0]), scenes[0].shape, scenes[0].keyframe
        if settings.plane is None and axes == "QYX" and shape[0] <= MOST_UNNAMED_CHANNELS:
            log.warning("%s: taking its %d unnamed planes as channels; plane= picks one", path, shape[0])
            axes = "CYX"
        stack = _stack(axes, shape)
        lengths = (len(scenes), *stack.values())
        names = ["its scenes"] * (len(scenes) > 1) + [AXIS_NAMES.get(axes[i], axes[i]) for i in stack]
        planes = chosen_planes(str(path), math.prod(lengths), " and ".join(names), settings)
        channels = math.prod(n for axis, n in zip(axes, shape, strict=True) if axis in "CS") * len(planes)
        check_size(str(path), shape[axes.index("Y")], shape[axes.index("X")], channels, settings)
        parts = []
        for plane in planes:
            scene, *position = np.unravel_index(plane, lengths)
            parts.append(_read_plane(scenes[scene], axes, dict(zip(stack, position, strict=True))))
        pixels = parts[0] if len(parts) == 1 else np.dstack(parts)
        orientation = int(page.tags.valueof(EXIF_ORIENTATION, 1))
        if keep_indices:
            return Raster(pixels, orientation=orientation)
        has_alpha = bool(page.extrasamples) and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED
        pixels = _plain(pixels, page, has_alpha, tiff.is_imagej)
        width, _, unit = _resolution(page)
        dpi = METRES["in"] / (width * METRES[unit]) if unit else None
        return Raster(pixels, has_alpha, orientation, _calibration(tiff, page), dpi)


def _scenes(tiff: tifffile.TiffFile) -> list[Any]:
    """The series that are as large as the largest; the rest are thumbnails."""
    if not tiff.series:
        raise ValueError("it holds no picture")
    assert tiff.pages.next_page_offset is not None
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):  # tifffile makes do with the pages that are left
        raise ValueError("its last pages are missing")
    largest = max(tiff.series, key=lambda series: series.size)
    return [series for series in tiff.series if series.shape == largest.shape]


def _axes(series: Any) -> str:
    """tifffile files an array saved as (H, W, 2) or (H, W, 5) as H pages only a few pixels wide."""
    is_channels_last = series.axes == "QYX" and series.shape[2] <= MOST_UNNAMED_CHANNELS
    return "YXC" if is_channels_last else series.axes


def _stack(axes: str, shape: tuple[int, ...]) -> dict[int, int]:
    """Position and length of each axis that is neither space nor channels."""
    return {i: shape[i] for i, axis in enumerate(axes) if axis not in "YXCS"}


def _read_plane(series: Any, axes: str, position: dict[int, Any]) -> np.ndarray:
    """(H, W, C) at `position` on the stack's axes, decoding no other plane."""
    key = tuple(
        slice(position[i], position[i] + 1) if i in position else slice(None) for i in range(len(axes))
    )
    page_axes = series.keyframe.ndim
    if not position:
        _check_whole(series[-1])
        array = series.asarray()
    elif len(series) * series.keyframe.size == series.size and max(position) < len(axes) - page_axes:
        pages = np.arange(len(series)).reshape(series.shape[:-page_axes])[key[:-page_axes]]
        for page in pages.flat:
            _check_whole(series[int(page)])
        array = np.stack([series[int(page)].asarray() for page in pages.flat])
        array = array.reshape(pages.shape + series.shape[-page_axes:])
    else:  # the planes are not pages, as in ImageJ's files past 4 GB
        array = np.array(series.asarray(out="memmap")[key])
    array = np.moveaxis(array, (axes.index("Y"), axes.index("X")), (0, 1))
    return array.reshape(*array.shape[:2], -1)


def _check_whole(page: Any) -> None:
    """The JPEG codec would fill in a missing end without a word."""
    if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
        raise ValueError("its pixels run past the end of the file")


def _plain(pixels: np.ndarray, page: Any, has_alpha: bool, is_imagej: bool) -> np.ndarray:
    """Grey, RGB or plain channels. ImageJ's palettes and inversion only tint measured values."""
    model = page.photometric
    is_decoded_to_rgb = model == PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
    if is_imagej or is_decoded_to_rgb or model in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        return pixels
    colour, alpha = np.split(pixels, [pixels.shape[2] - has_alpha], axis=2)
    white = 1.0 if pixels.dtype.kind == "f" else 2**page.bitspersample - 1
    if model == PHOTOMETRIC.PALETTE:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        colour = palette.astype(np.uint8)[colour[..., 0].astype(np.uint16)]
    elif model == PHOTOMETRIC.MINISWHITE:
        colour = ~colour if colour.dtype == bool else white - colour
    elif model == PHOTOMETRIC.SEPARATED and colour.shape[2] == 4:
        light = (white - colour[..., :3]) * (1 - colour[..., 3:] / np.float32(white))
        colour = (light if pixels.dtype.kind == "f" else light.round()).astype(pixels.dtype)
    else:
        name = getattr(model, "name", model)
        raise TexeltorchError(f"{page.parent.filename}: its colour model is {name}; save it as RGB or grey")
    return np.dstack([colour, alpha]) if has_alpha else colour


def _resolution(page: Any) -> tuple[float, float, str | None]:
    """A pixel's width, height and unit by the resolution tags."""
    across, down = page.get_resolution()
    if "XResolution" not in page.tags or not (across > 0 and down > 0):
        return 1.0, 1.0, None
    return 1 / across, 1 / down, RESOLUTION_UNITS.get(page.resolutionunit)


def _calibration(tiff: Any, page: Any) -> tuple[float, str] | None:
    stated = _stated_pixel(tiff, page)
    if stated is None or not stated[0] > 0:
        return None
    width, height, unit = stated
    if not math.isclose(width, height, rel_tol=SQUARE_TOLERANCE):
        log.warning(
            "%s: its pixels are not square (%g by %g %s), so sizes stay in px", tiff.filename, *stated
        )
        return None
    return float(width), standard_unit(unit)


def _stated_pixel(tiff: Any, page: Any) -> tuple[float, float, str] | None:
    """A pixel's width, height and unit as OME, FEI, Zeiss, ImageJ or a bare microscope TIFF states them."""
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels[@PhysicalSizeX]")
        if pixels is not None:
            width = float(pixels.attrib["PhysicalSizeX"])
            return width, float(pixels.get("PhysicalSizeY", width)), pixels.get("PhysicalSizeXUnit", "um")
    if tiff.is_fei and "PixelWidth" in (scan := tiff.fei_metadata.get("Scan", {})):
        return scan["PixelWidth"] * 1e6, scan.get("PixelHeight", scan["PixelWidth"]) * 1e6, "um"
    if tiff.is_sem and len(entry := tiff.sem_metadata.get("ap_image_pixel_size", ())) == 3:
        return entry[1], entry[1], entry[2]
    width, height, unit = _resolution(page)
    if tiff.is_imagej:
        named = standard_unit(str(tiff.imagej_metadata.get("unit", "px")))
        if named not in ("px", "in"):  # ImageJ files a mere dpi as a calibration in inches
            return width, height, named
    if unit and width * METRES[unit] < COARSEST_BARE_PIXEL[unit]:
        return width * METRES[unit] * 1e6, height * METRES[unit] * 1e6, "um"
    return None
