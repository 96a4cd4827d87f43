"""The size of a pixel, as the makers of microscopes and maps state it in a TIFF."""

import logging
import math
import re
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT

from texeltorch.images.units import METRES, standard_unit

Length = tuple[float, str]
Pixel = tuple[Length, Length]  # its width and its height

RESOLUTION_UNITS = {
    RESUNIT.INCH: "in",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}
# Metres. A bare resolution tag is a microscope's calibration only if finer than this; coarser ones are
# print densities. Scanners write inches and reach 9,600 dpi; microscopes write metric units.
COARSEST_BARE_PIXEL = {"in": 2.5e-6, "cm": 1e-5, "mm": 1e-5, "um": math.inf}
LEAST_DPI = 72
# Lengths that differ by less than this share count as equal: a pixel's sides, or a map and the ground.
TOLERANCE = 0.01
ZEISS_DISPLAY = 1024  # pixels across the screen for which a Zeiss SEM states its scale
GATAN_TAGS = ((65009, 65003), (65010, 65004))  # the size and the unit, across and down
OLYMPUS_TAG = 33560
GEOGRAPHIC, USER_DEFINED = 2, 32767  # GeoTIFF's codes
MAP_UNITS = {9001: 1.0, 9002: METRES["ft"], 9003: 1200 / 3937}  # metres in a metre, foot and US survey foot

log = logging.getLogger("texeltorch")


def pixel_size(tiff: Any, series: Any) -> Length | None:
    """A pixel's width in one image of a file; None if it is not stated, or the pixels are not square."""
    page = series.keyframe
    if page.is_geotiff:
        stated = _map(page)
    elif page.tags.valueof("Make") == "JEOL Ltd." and "<TemReporter" in page.description:
        stated = _jeol(page)
    else:
        stated = _ome(tiff, series) or _fei(tiff) or _zeiss(tiff, page) or _olympus(page) or _gatan(page)
        stated = stated or _imagej(tiff, page) or _bare(page)
    if stated is None:
        return None
    (width, unit), (height, height_unit) = ((float(size), standard_unit(name)) for size, name in stated)
    if not 0 < width < math.inf or unit in ("px", "reference frame"):
        return None
    if unit in METRES and height_unit in METRES:
        height, height_unit = height * METRES[height_unit] / METRES[unit], unit
    if height_unit != unit or not math.isclose(width, height, rel_tol=TOLERANCE):
        sides = f"{width:g} {unit} by {height:g} {height_unit}"
        log.warning("%s: its pixels are not square (%s), so sizes stay in px", tiff.filename, sides)
        return None
    return width, unit


def dpi(page: Any) -> float | None:
    """The density that the resolution tags state."""
    width, _, unit = _resolution(page)
    return METRES["in"] / (width * METRES[unit]) if unit else None


def ome_pixels(tiff: Any, series: Any) -> ElementTree.Element | None:
    """The `Pixels` element that describes `series`, if the file is an OME-TIFF."""
    if series.kind != "ome":
        return None
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
    if len(images) == len(tiff.series):
        images = [image for image, own in zip(images, tiff.series, strict=True) if own is series]
    else:  # the pixels of some are in other files
        images = [image for image in images if image.get("Name") == series.name]
    return images[0].find("{*}Pixels") if len(images) == 1 else None


def _pixel(width: float, height: float, unit: str, factor: float = 1.0) -> Pixel:
    return (width * factor, unit), (height * factor, unit)


def _resolution(page: Any) -> tuple[float, float, str | None]:
    """A pixel's width, height and unit by the resolution tags."""
    across, down = page.get_resolution()
    if "XResolution" not in page.tags or not (across > 0 and down > 0):
        return 1.0, 1.0, None
    return 1 / across, 1 / down, RESOLUTION_UNITS.get(page.resolutionunit)


def _ome(tiff: Any, series: Any) -> Pixel | None:
    pixels = ome_pixels(tiff, series)
    if pixels is None or "PhysicalSizeX" not in pixels.attrib:
        return None
    width, height = (
        (float(pixels.attrib[name]), pixels.get(f"{name}Unit", "um"))
        for name in (
            "PhysicalSizeX",
            "PhysicalSizeY" if "PhysicalSizeY" in pixels.attrib else "PhysicalSizeX",
        )
    )
    return width, height


def _fei(tiff: Any) -> Pixel | None:
    scan = (tiff.fei_metadata or {}).get("Scan", {})
    width = scan.get("PixelWidth")
    return _pixel(width, scan.get("PixelHeight", width), "um", 1e6) if width else None


def _zeiss(tiff: Any, page: Any) -> Pixel | None:
    """`ap_pixel_size` is of no use: it is for the screen, and can be out by a factor of two."""
    stated = tiff.sem_metadata or {}
    if len(entry := stated.get("ap_image_pixel_size", ())) == 3:
        return _pixel(entry[1], entry[1], entry[2])
    if len(unnamed := stated.get("", ())) > 3 and isinstance(unnamed[3], float):
        return _pixel(unnamed[3], unnamed[3], "um", 1e6 * ZEISS_DISPLAY / page.imagewidth)
    return None


def _olympus(page: Any) -> Pixel | None:
    stated = page.tags.valueof(OLYMPUS_TAG)
    if not isinstance(stated, dict) or stated.get("pixelsizex", 1) == 1:  # a metre stands for no calibration
        return None
    return _pixel(stated["pixelsizex"], stated["pixelsizey"], "um", 1e6)


def _gatan(page: Any) -> Pixel | None:
    width, height = ((page.tags.valueof(size), page.tags.valueof(unit)) for size, unit in GATAN_TAGS)
    is_stated = all(isinstance(size, float) and isinstance(unit, str) for size, unit in (width, height))
    return (width, height) if is_stated else None


def _jeol(page: Any) -> Pixel | None:
    """SightX gives the camera's own pixel as the resolution. Only a magnified TEM image has a scale."""
    report = ElementTree.fromstring(re.sub(r"[\x00-\x1f]", "", page.description).strip())
    optics = ".//{*}ImageFormingSystem/{*}"
    mode = report.findtext(".//{*}EosMode", "").strip(), report.findtext(f"{optics}ModeString", "").strip()
    width, height, unit = _resolution(page)
    if mode != ("eosTEM", "MAG") or unit is None:
        return None
    magnification = float(report.findtext(f"{optics}SelectorValue", "0"))
    return _pixel(width, height, "nm", METRES[unit] * 1e9 / magnification) if magnification else None


def _imagej(tiff: Any, page: Any) -> Pixel | None:
    stated = tiff.imagej_metadata or {}
    if "unit" not in stated:
        return None
    across, down = (
        standard_unit(re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(unit)))
        for unit in (stated["unit"], stated.get("yunit", stated["unit"]))
    )
    width, height, _ = _resolution(page)
    density = round(1 / width, 1)
    if across == "px" or (across == "in" and density.is_integer() and density >= LEAST_DPI):
        return None  # ImageJ files a mere dpi as a calibration in inches
    return (width, across), (height, down)


def _bare(page: Any) -> Pixel | None:
    width, height, unit = _resolution(page)
    if unit and width * METRES[unit] < COARSEST_BARE_PIXEL[unit]:
        return _pixel(width, height, "um", METRES[unit] * 1e6)
    return None


def _map(page: Any) -> Pixel | None:
    """A GeoTIFF's pixel, in metres on the ground."""
    keys = page.geotiff_tags or {}
    if "ModelTransformation" in keys:
        (xx, xy, _, x), (yx, yy, _, y), *_ = keys["ModelTransformation"]
        width, height = math.hypot(xx, yx), math.hypot(xy, yy)
    elif "ModelPixelScale" in keys:
        width, height = map(abs, keys["ModelPixelScale"][:2])
        x, y = page.tags.valueof("ModelTiepointTag", (0.0,) * 6)[3:5]
    else:
        return None
    metres = keys.get("ProjLinearUnitSizeGeoKey") or MAP_UNITS.get(keys.get("ProjLinearUnitsGeoKey", 0))
    code, name = int(keys.get("ProjectedCSTypeGeoKey", USER_DEFINED)), page.parent.filename
    if keys.get("GTModelTypeGeoKey") == GEOGRAPHIC:
        log.warning("%s is mapped in degrees, so sizes stay in px; project it, or give pixel_size=", name)
        return None
    import pyproj

    try:
        projection = pyproj.Proj(code)
    except pyproj.exceptions.CRSError:  # a system of the user's own
        if not metres:
            log.warning("%s does not state its map's unit, so sizes stay in px; give pixel_size=", name)
        return _pixel(width, height, "m", metres) if metres else None
    metres = metres or projection.crs.axis_info[0].unit_conversion_factor
    factors = projection.get_factors(*projection(x, y, inverse=True))
    across, down = (  # Web Mercator, for one, doubles lengths at 60 degrees north
        stretch if TOLERANCE < abs(stretch - 1) < math.inf else 1.0
        for stretch in (factors.parallel_scale, factors.meridional_scale)
    )
    return _pixel(width / across, height / down, "m", metres)
