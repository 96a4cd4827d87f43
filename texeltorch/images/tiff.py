"""Decode TIFF with tifffile: its planes, colour models, masks and channel names."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from texeltorch.errors import TexeltorchError
from texeltorch.images import scales
from texeltorch.images.options import ReadSettings
from texeltorch.images.raster import (
    EXIF_ORIENTATION,
    Raster,
    check_size,
    chosen_planes,
    is_channels_last,
    log,
)

AXIS_NAMES = {"Z": "Z (depth)", "T": "T (time)", "Q": "an unnamed axis", "I": "its pages"}
# An unnamed first axis up to this long is taken for channels; a longer one for a stack.
MOST_UNNAMED_CHANNELS = 5
# An image with at most this share of the largest one's pixels is a preview, if it has the same proportions
# or no side past this many pixels.
PREVIEW_SHARE, PREVIEW_SIDE = 1 / 16, 256
NO_DATA_TAG = 42113  # GDAL's
GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)

# A damaged file gets one line of ours; tifffile's own notes show only where logging is set up for them.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Plane(NamedTuple):
    """One picture of a file."""

    series: Any
    axes: str
    position: dict[int, int]  # along each axis that is neither space nor channels

    def length(self, *axes: str) -> int:
        """The number of values along these axes together."""
        return math.prod(n for axis, n in zip(self.axes, self.series.shape, strict=True) if axis in axes)

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.length("Y"), self.length("X")


def count_planes(path: Path) -> int:
    """The number of planes, from the header."""
    with tifffile.TiffFile(path) as tiff:
        return len(_planes(tiff))


def decode(path: Path, settings: ReadSettings, keep_indices: bool = False) -> Raster:
    """One plane with all its channels; `keep_indices` leaves the stored numbers, as a label image needs."""
    with tifffile.TiffFile(path) as tiff:
        planes = _chosen(path, _planes(tiff), settings)
        series, page = planes[0].series, planes[0].series.keyframe
        check_size(str(path), *planes[0].shape, sum(plane.length("C", "S") for plane in planes), settings)
        parts = [_read_plane(*plane) for plane in planes]
        pixels = parts[0] if len(parts) == 1 else np.dstack(parts)
        has_alpha = bool(page.extrasamples) and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED
        valid = _valid(tiff, page, pixels[..., : pixels.shape[2] - has_alpha])
        raster = Raster(pixels, orientation=int(page.tags.valueof(EXIF_ORIENTATION, 1)), valid=valid)
        if keep_indices:
            return raster
        geo_tags = [page.tags[code] for code in GEO_TAGS if code in page.tags]
        return replace(
            raster,
            pixels=_plain(pixels, page, has_alpha, tiff.is_imagej),
            has_alpha=has_alpha,
            calibration=scales.pixel_size(tiff, series),
            dpi=scales.dpi(page),
            channel_names=_channel_names(tiff, series, pixels.shape[2]),
            geo_tags=tuple(map(_portable, geo_tags)),
        )


def _portable(tag: Any) -> tuple[Any, ...]:
    """A tag as tifffile's `extratags` take it. Its packed form would suit only this file's byte order."""
    return (
        tag.astuple() if tag.dtype == tifffile.DATATYPE.ASCII else (tag.code, tag.dtype, tag.count, tag.value)
    )


def _planes(tiff: tifffile.TiffFile) -> list[Plane]:
    """The pictures in a file, in its order, without masks and previews."""
    if len(tiff.pages) == 2 and tiff.is_sis and tiff.pages[0].dtype != tiff.pages[1].dtype:
        tiff.is_sis = tiff.is_uniform = False  # or tifffile stacks the picture with its preview
    if not tiff.series:
        raise ValueError("it holds no picture")
    assert tiff.pages.next_page_offset is not None
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):  # tifffile makes do with the pages that are left
        raise ValueError("its last pages are missing")
    is_loose = tiff.series[0].kind == "generic"  # tifffile has grouped its pages by their sizes alone
    images = [level for series in tiff.series for level in (series.levels if is_loose else [series])]
    images = [one for one in images if not (one.keyframe.is_mask or one.keyframe.is_reduced)] or images[:1]
    if olympus := [one for one in images if one.keyframe.is_sis]:  # the others are 8-bit previews
        images = [one for one in olympus if one.dtype.itemsize == max(o.dtype.itemsize for o in olympus)]
    planes = []
    for series in images:
        # tifffile files an array saved as (H, W, 2) or (H, W, 6) as H pages only a few pixels wide.
        axes = "YXC" if series.axes == "QYX" and is_channels_last(series.shape) else series.axes
        stack = [i for i, axis in enumerate(axes) if axis not in "YXCS"]
        for position in np.ndindex(*(series.shape[i] for i in stack)):
            planes.append(Plane(series, axes, dict(zip(stack, position, strict=True))))
    if is_loose:
        planes.sort(key=lambda plane: plane.series[plane.position.get(0, 0) % len(plane.series)].treeindex)
    largest = max((plane.shape for plane in planes), key=math.prod)
    return [plane for plane in planes if not _is_preview(plane.shape, largest)]


def _is_preview(shape: tuple[int, int], largest: tuple[int, int]) -> bool:
    is_alike = math.isclose(shape[0] * largest[1], shape[1] * largest[0], rel_tol=0.05)
    return math.prod(shape) <= PREVIEW_SHARE * math.prod(largest) and (is_alike or max(shape) <= PREVIEW_SIDE)


def _chosen(path: Path, planes: list[Plane], settings: ReadSettings) -> list[Plane]:
    """The planes that make the picture: one, or several as its channels."""
    first = planes[0]
    is_one_image = all(plane.series is first.series for plane in planes)
    if (
        settings.plane is None
        and is_one_image
        and first.axes == "QYX"
        and len(planes) <= MOST_UNNAMED_CHANNELS
    ):
        log.warning("%s: taking its %d unnamed planes as channels; plane= picks one", path, len(planes))
        return planes
    names = ["its images"] * (not is_one_image) + [
        AXIS_NAMES.get(first.axes[i], first.axes[i]) for i in first.position
    ]
    chosen = [
        planes[number] for number in chosen_planes(str(path), len(planes), " and ".join(names), settings)
    ]
    if any(plane.shape != chosen[0].shape for plane in chosen):
        raise TexeltorchError(
            f"plane=channels: the pages of {path} differ in size; pick one, or use plane=each"
        )
    return chosen


def _valid(tiff: Any, page: Any, pixels: np.ndarray) -> np.ndarray | None:
    """(H, W) False under a mask, where every channel has the no-data value, and in FEI's data bar."""
    masks = [
        series.asarray() > 0
        for series in tiff.series
        if series.keyframe.is_mask and series.keyframe is not page and series.shape == pixels.shape[:2]
    ]
    if NO_DATA_TAG in page.tags:
        no_data = float(page.tags[NO_DATA_TAG].value.replace(",", "."))
        if pixels.dtype.kind == "f" and abs(no_data) > 1e38:  # the type's limit, printed with too few digits
            masks.append((pixels * math.copysign(1, no_data) < 1e38).any(axis=2))
        else:
            masks.append((pixels != no_data).any(axis=2))
    fei = tiff.fei_metadata or {}
    bar = fei.get("PrivateFei", {}).get("DatabarHeight") or 0
    scan = fei.get("Image", {})
    if fei and scan.get("ResolutionX", pixels.shape[1]) == pixels.shape[1]:
        rows = np.arange(len(pixels)) < (scan.get("ResolutionY") or len(pixels) - bar)
        masks.append(np.broadcast_to(rows[:, None], pixels.shape[:2]))
    return np.logical_and.reduce(masks) if masks else None


def _channel_names(tiff: Any, series: Any, count: int) -> tuple[str, ...]:
    """OME's names, or the labels of ImageJ's first slices."""
    if (pixels := scales.ome_pixels(tiff, series)) is not None:
        names = [channel.get("Name", "") for channel in pixels.findall("{*}Channel")]
    else:
        labels = (tiff.imagej_metadata or {}).get("Labels", [])
        names = [label.partition("\n")[0] for label in labels[:count]] if isinstance(labels, list) else []
    return tuple(names) if any(names) else ()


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
