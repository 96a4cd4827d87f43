"""Maps written by rasterio, and our outputs read back by rasterio and GeoPandas."""

import geopandas
import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.features import rasterize
from rasterio.transform import Affine

from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.outputs import write_picture
from texeltorch.texels.result import Texels

pytestmark = pytest.mark.filterwarnings("ignore:Use `@`")  # only the newest `affine` has it
NORTH_UP = Affine(0.02, 0, 500_000, 0, -0.02, 5_000_000)
OWN_SYSTEM = "+proj=tmerc +lon_0=14.3 +x_0=500000 +ellps=GRS80 +units=m"
LABELS = np.zeros((20, 30), np.uint8)
LABELS[:10] = np.random.default_rng(0).choice([0, 2, 7, 7], (10, 30))  # holes, pieces and pinches
LABELS[12:18, 3:9], LABELS[15, 20] = 9, 11


def exported(folder, picture, **settings):
    texels = Texels.from_labels(picture, LABELS)
    write_picture(folder, "a", texels, MeasureSettings(**settings), ExportSettings(geojson=True))
    return geopandas.read_file(folder / "geojson/a.geojson")


def assert_on_their_pixels(outlines, transform):
    assert outlines.is_valid.all()
    drawn = rasterize(zip(outlines.geometry, outlines.label, strict=True), LABELS.shape, transform=transform)
    assert np.array_equal(drawn, LABELS)
    corners = np.array(~transform * outlines.get_coordinates().to_numpy().T)
    np.testing.assert_allclose(corners, corners.round(), atol=1e-4)


@pytest.mark.parametrize(
    ("crs", "transform", "options"),
    [
        ("EPSG:32633", NORTH_UP, {}),
        ("EPSG:32633", Affine(0.016, 0.012, 500_000, 0.012, -0.016, 5_000_000), {}),
        ("EPSG:32633", NORTH_UP, {"endianness": "big"}),
        ("EPSG:32633", NORTH_UP, {"AREA_OR_POINT": "Point"}),
        ("EPSG:2193", Affine(0.5, 0, 1_600_000, 0, -0.5, 5_400_000), {}),  # its axes are north, then east
        ("EPSG:4326", Affine(1e-6, 0, 15, 0, -1e-6, 45), {}),
        (OWN_SYSTEM, NORTH_UP, {}),
    ],
)
def test_labels_and_outlines_lie_on_their_pixels(tmp_path, crs, transform, options):
    path = tmp_path / "map.tif"
    with rasterio.open(path, "w", "GTiff", 30, 20, 1, crs, transform, "uint8", **options) as written:
        written.update_tags(**options)
        written.write(LABELS, 1)
    outlines = exported(tmp_path, path)
    with rasterio.open(path) as picture, rasterio.open(tmp_path / "labels/a.tif") as labels:
        assert (labels.crs, labels.transform) == (picture.crs, picture.transform)
        assert np.array_equal(labels.read(1), LABELS)
        assert_on_their_pixels(outlines, picture.transform)
    assert outlines.crs.is_engineering if crs == OWN_SYSTEM else outlines.crs == crs
    if crs != "EPSG:4326":
        np.testing.assert_allclose(outlines["area"], outlines.geometry.area, rtol=1e-6)


def test_ground_control_points_place_the_outlines(tmp_path):
    points = [GroundControlPoint(y, x, *NORTH_UP * (x, y)) for x in (0, 30) for y in (0, 20)]
    with rasterio.open(
        tmp_path / "map.tif", "w", "GTiff", 30, 20, 1, "EPSG:32633", None, "uint8", gcps=points
    ) as written:
        written.write(LABELS, 1)
    assert_on_their_pixels(exported(tmp_path, tmp_path / "map.tif"), NORTH_UP)


def test_a_plain_picture_is_outlined_in_pixels_and_may_have_no_texels(tmp_path):
    outlines = exported(tmp_path, LABELS)
    assert_on_their_pixels(outlines, Affine.identity())
    assert outlines.crs.is_engineering and outlines.score.isna().all()
    assert exported(tmp_path, LABELS, min_size=1000).empty
