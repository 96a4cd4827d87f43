"""TIFFs as microscopes and mapping programs write them, built here tag by tag."""

import struct

import numpy as np
import pytest
import tifffile

from texeltorch.errors import TexeltorchError
from texeltorch.images.options import ReadSettings
from texeltorch.images.read import as_picture, as_pictures
from texeltorch.reports.outputs import write_labels
from texeltorch.reports.overlay import overlay
from texeltorch.texels.result import Texels

GREY = np.random.default_rng(0).integers(1, 200, (40, 64), np.uint8)
JEOL = (
    "<TemReporter><Eos><EosMode>eosTEM</EosMode></Eos><ImageFormingSystem><ModeString>{}</ModeString>"
    "<SelectorValue>10000</SelectorValue></ImageFormingSystem></TemReporter>"
)


@pytest.fixture
def write(tmp_path):
    """`write((array, options), ...)` saves a page or series for each, and returns the path."""

    def save(*pages, ome=False):
        with tifffile.TiffWriter(tmp_path / "a.tif", ome=ome) as writer:
            for array, options in pages:
                writer.write(array, **{"metadata": None} | options)
        return tmp_path / "a.tif"

    return save


def text(code, value):
    return {"extratags": [(code, "s", 0, value)]}


def geo(keys, size=0.5, origin=(500_000, 5_000_000), turned=False):
    directory = [1, 1, 0, len(keys), *(n for key, value in keys.items() for n in (key, 0, 1, value))]
    place = [(33550, "d", 3, (size, size, 0)), (33922, "d", 6, (0, 0, 0, *origin, 0))]
    if turned:
        a, b = 0.6 * size, 0.8 * size
        place = [(34264, "d", 16, (a, b, 0, origin[0], b, -a, 0, origin[1], *[0] * 7, 1))]
    return {"extratags": [*place, (34735, "H", len(directory), directory)]}


def calibration(path, **settings):
    picture = as_picture(path, ReadSettings(**settings))
    return picture.pixel_size, picture.unit


def test_each_ome_image_has_its_own_calibration(write):
    def image(array, size):
        return array, {"metadata": {"PhysicalSizeX": size, "PhysicalSizeY": size}}

    assert calibration(write(image(GREY[:8, :8], 10), image(GREY, 0.25), ome=True)) == (0.25, "um")
    path = write(image(GREY, 0.65), image(GREY, 0.1625), (GREY, {"metadata": {}}), ome=True)
    assert [calibration(path, plane=plane)[0] for plane in range(3)] == [0.65, 0.1625, None]


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("order", [(30, 40, 39), (40, 30, 40), (40, 20, 40, 20)])
def test_pages_of_unequal_size_are_planes_in_the_files_order(write, order, metadata):
    pages = [GREY[:rows, : rows * 8 // 5] + number for number, rows in enumerate(order)]
    path = write(*((page, {"metadata": metadata}) for page in pages))
    with pytest.raises(TexeltorchError, match=f"stack of {len(order)} planes"):
        as_picture(path)
    found = as_pictures(path, ReadSettings(plane="each"))
    assert [one.pixels[..., 0].tolist() for one in found] == [page.tolist() for page in pages]
    with pytest.raises(TexeltorchError, match="differ in size"):
        as_picture(path, ReadSettings(plane="channels"))


@pytest.mark.parametrize("count", [6, 10])
def test_many_channels_last(write, count):
    array = np.dstack([GREY + channel for channel in range(count)])
    assert np.array_equal(as_picture(write((array, {"metadata": {}}))).pixels, array)
    assert np.array_equal(as_picture(array).pixels, array)


@pytest.mark.parametrize(
    "stated", ["[Image]\r\nResolutionX=64\r\nResolutionY=30", "[PrivateFei]\r\nDatabarHeight=10"]
)
def test_a_data_bar_is_no_part_of_the_picture(write, stated):
    picture = as_picture(write((GREY, text(34682, f"[Scan]\r\nPixelWidth=2e-08\r\n{stated}\r\n"))))
    labels = np.zeros(GREY.shape, int)
    labels[5:9, 5:9], labels[26:34, 20:24] = 1, 2
    summary = Texels.from_labels(picture, labels).summary()
    assert (summary["count_sized"], summary["area_fraction"]) == (1, pytest.approx(32 / (30 * 64)))


@pytest.mark.parametrize(
    ("dtype", "value", "stated"),
    [("u2", 65_535, "65535"), ("u1", 0, "0"), ("f4", -9999, "-9999"), ("f4", -99.9, "-99.9")]
    + [("f4", np.nan, "nan"), ("f4", np.finfo("f4").min, "-3.40282e+38")],
)
def test_no_data_is_invalid_only_where_every_channel_has_it(write, dtype, value, stated):
    array = np.dstack([GREY] * 3).astype(dtype)
    array[:, :20] = value
    if value == 0:
        array[0, -1, 0] = value
    picture = as_picture(write((array, {"photometric": "rgb"} | text(42113, stated))))
    assert np.array_equal(picture.valid, np.indices(GREY.shape)[1] >= 20)
    assert overlay(picture, np.zeros(GREY.shape, int))[:, 20:].max() >= 199


@pytest.mark.parametrize("array", [GREY, np.dstack([GREY] * 3)], ids=["grey", "colour"])
def test_a_mask_page_marks_the_valid_pixels(write, array):
    mask = np.indices(GREY.shape)[1] >= 20
    pages = [(array, {}), (mask, {"subfiletype": 4})]
    overviews = [(array[::2, ::2], {"subfiletype": 1}), (mask[::2, ::2], {"subfiletype": 5})]
    picture = as_picture(write(*pages, *overviews))
    assert np.array_equal(picture.valid, mask) and np.array_equal(picture.pixels.squeeze(), array)


@pytest.mark.parametrize(
    ("options", "metres"),
    [
        (geo({1024: 1, 3072: 32633, 3076: 9001}), 0.5),
        (geo({1024: 1, 3072: 32633}, turned=True), 0.5),
        (geo({1024: 1, 3072: 2263}, origin=(1e6, 2e5)), 0.5 * 1200 / 3937),  # New York, in survey feet
        (geo({1024: 1, 3072: 32767, 3076: 9002}), 0.5 * 0.3048),
        (geo({1024: 1, 3072: 3857}, origin=(0, 8_399_738)), 0.5 * np.cos(np.radians(60))),  # Web Mercator
    ],
)
def test_a_projected_map_gives_metres_on_the_ground(write, options, metres):
    assert calibration(write((GREY, options))) == (pytest.approx(metres, rel=3e-3), "m")


def test_a_map_in_degrees_stays_in_pixels_and_says_so(write, monkeypatch):
    said = []
    monkeypatch.setattr("texeltorch.images.scales.log.warning", lambda message, *_: said.append(message))
    assert calibration(write((GREY, geo({1024: 2, 2048: 4326}, 1e-6, (15, 45))))) == (None, "px")
    assert "degrees" in said[0]


def test_a_maps_labels_keep_its_georeferencing(write, tmp_path):
    path = write((GREY, geo({1024: 1, 3072: 32633})))
    write_labels(tmp_path / "labels.tif", Texels.from_labels(path, GREY))
    with tifffile.TiffFile(path) as picture, tifffile.TiffFile(tmp_path / "labels.tif") as labels:
        assert labels.geotiff_metadata == picture.geotiff_metadata and picture.geotiff_metadata


def jeol(mode):  # a camera with pixels of 20 um
    return {"description": JEOL.format(mode), "resolution": (500, 500), "resolutionunit": 3} | text(
        271, "JEOL Ltd."
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (text(34118, "0\r\n0\r\n0\r\n2.0e-009\r\nAP_PIXEL_SIZE\r\nPixel Size = 2 nm\r\n"), (0.032, "um")),
        (text(34118, "0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 32 nm\r\n"), (32, "nm")),
        (
            {
                "extratags": [
                    (65003, "s", 0, "nm"),
                    (65004, "s", 0, "nm"),
                    (65009, "d", 1, 0.17),
                    (65010, "d", 1, 0.17),
                ]
            },
            (0.17, "nm"),
        ),
        (jeol("MAG"), (2, "nm")),
        (jeol("DIFF"), (None, "px")),
    ],
    ids=["Zeiss", "newer Zeiss", "Gatan", "JEOL", "JEOL diffraction"],
)
def test_electron_microscopes(write, options, expected):
    assert calibration(write((GREY, options))) == pytest.approx(expected)


@pytest.mark.parametrize("order", [1, -1])
def test_olympus_gives_the_calibrated_page_and_not_its_preview(write, order):
    head = struct.pack("<4s6xhhhhh6x32sH", b"SIS0", 0, 0, 1, 0, 100, b"", 1)
    block = head + b"POINTER!" + struct.pack("<10xhdd8xd2x34s32s", -9, 2.5, 2.5, 1, b"", b"")
    deep = GREY * np.uint16(300)
    pages = [(np.dstack([GREY] * 3), {}), (deep, {"extratags": [(33560, "B", len(block), block)]})]
    path = write(*pages[::order])
    content = path.read_bytes()
    path.write_bytes(content.replace(b"POINTER!", struct.pack("<hhI", 1, 1, content.index(b"POINTER!") + 8)))
    assert np.array_equal(as_picture(path).pixels[..., 0], deep)
    assert calibration(path) == (pytest.approx(0.0025), "um")


@pytest.mark.parametrize("channels", [[1], ["DAPI"], "dapi", 1])
@pytest.mark.parametrize("maker", ["ome", "imagej"])
def test_chosen_channels_are_searched_and_all_are_measured(tmp_path, maker, channels):
    stack, names = np.stack([GREY[::-1] * np.uint16(50), GREY]), ["actin", "DAPI"]
    metadata = {"axes": "CYX"} | ({"Channel": {"Name": names}} if maker == "ome" else {"Labels": names})
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata=metadata, **{maker: True})
    picture = as_picture(tmp_path / "a.tif", ReadSettings(channels=channels)).masked(exclude=[[0, 0, 2, 2]])
    alone = as_picture(GREY).masked(exclude=[[0, 0, 2, 2]])
    assert picture.is_grey and np.array_equal(picture.rgb(size=(9, 9)), alone.rgb(size=(9, 9)))
    row = Texels.from_labels(picture, np.ones(GREY.shape, int)).table.iloc[0]
    assert [row["intensity_mean-0"], row["intensity_mean-1"]] == pytest.approx(
        stack[:, picture.valid].mean(1)
    )
    with pytest.raises(TexeltorchError, match="it has 0 actin, 1 DAPI"):
        as_picture(tmp_path / "a.tif", ReadSettings(channels=[2]))
