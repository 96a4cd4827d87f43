"""Pixel sizes from settings, files and users' CSVs."""

import numpy as np
import pytest
from PIL import Image

from texeltorch.errors import TexeltorchError
from texeltorch.images.find import PictureFile
from texeltorch.images.options import ReadSettings
from texeltorch.images.picture import Picture
from texeltorch.images.read import as_picture
from texeltorch.measurement.calibration import calibration, check_calibration, sample_of
from texeltorch.measurement.options import MeasureSettings

PIXELS = np.zeros((4, 4, 1), np.uint8)


def from_csv(tmp_path, text, name="day/a.png", folder="", **settings):
    (tmp_path / "sizes.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    picture = Picture(PIXELS, name=name, path=tmp_path / folder / name)
    return calibration(picture, MeasureSettings(str(tmp_path / "sizes.csv"), **settings))


def check(tmp_path, *files):
    pictures = [PictureFile(tmp_path / file, file, file, ReadSettings()) for file in files]
    check_calibration(MeasureSettings(str(tmp_path / "sizes.csv")), pictures)


def test_a_setting_overrides_the_files_calibration_and_a_unit_converts_it():
    picture = Picture(PIXELS, pixel_size=0.5, unit="um")
    assert calibration(picture, MeasureSettings()) == (0.5, "um")
    assert calibration(picture, MeasureSettings(unit="nm")) == (pytest.approx(500), "nm")
    assert calibration(picture, MeasureSettings(unit="px")) == (1, "px")
    assert calibration(picture, MeasureSettings(2, "\N{MICRO SIGN}m")) == (2, "um")
    with pytest.raises(TexeltorchError, match="give pixel_size"):
        calibration(Picture(PIXELS), MeasureSettings(unit="mm"))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp"])
def test_dpi_counts_only_on_request_and_never_a_screens(tmp_path, name):
    Image.new("L", (4, 4)).save(tmp_path / name, dpi=(600, 600))
    assert calibration(as_picture(tmp_path / name), MeasureSettings()) == (1, "px")
    size = calibration(as_picture(tmp_path / name), MeasureSettings("dpi"))
    assert size == (pytest.approx(25.4 / 600, rel=1e-4), "mm")
    Image.new("L", (4, 4)).save(tmp_path / name, dpi=(72, 72))
    with pytest.raises(TexeltorchError, match="72 dpi"):
        calibration(as_picture(tmp_path / name), MeasureSettings("dpi"))


@pytest.mark.parametrize(
    "settings", [{"pixel_size": 0.05}, {"pixel_size": -1, "unit": "mm"}, {"weighting": "mass"}]
)
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(TexeltorchError, match=next(iter(settings))):
        MeasureSettings(**settings)


@pytest.mark.parametrize(
    "text",
    [
        "file,pixel_size,unit\nday/a.png,0.05,mm\na.png,9,mm\n",
        "\ufeffFile Name;Pixel size;Units\r\nday\\A.PNG;0,05;mm\r\n;;\r\n",
        "Pixel sizes of the images, May\n\nnote\tpixel size (mm)\timage\nwet\t5E-02\ta\n",
        'file, pixel_size\n "a.png" ,"0,050 mm"\n',
        "file,pixel_size,unit\n./day/a.png,.05,millimetres\n",
        "File,Pixel size (mm/px)\na.png,0.05\n",
        "File;Pixel size [mm per pixel]\na.png;0,05\n",
        "file,pixel_size_mm\na.png,0.05\n",
        "file,Pixel size in mm\na.png,0.05\n",
        "file,pixel_size,unit\na.png,0.05,mm/pixel\n",
    ],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    assert from_csv(tmp_path, text) == (0.05, "mm")


def test_a_row_calibrates_only_the_picture_in_its_own_folder(tmp_path):
    text = (
        f"file,Pixel size (µm/px)\nday1/x.png,1\n{tmp_path}/day3/x.png,3\n../{tmp_path.name}/day4/x.png,4\n"
    )
    assert [from_csv(tmp_path, text, "x.png", f"day{day}") for day in (1, 3, 4)] == [
        (n, "um") for n in (1, 3, 4)
    ]
    for name, folder in (("x.png", "day2"), ("day2/x.png", "")):
        with pytest.raises(TexeltorchError, match="no size for.*day1/x.png is for another folder"):
            from_csv(tmp_path, text, name, folder)


def test_a_bare_name_that_fits_two_pictures_is_refused(tmp_path):
    (tmp_path / "sizes.csv").write_text("file,pixel_size,unit\nx.png,1,mm\n")
    with pytest.raises(TexeltorchError, match="fits both day1/x.png and day2/x.png"):
        check(tmp_path, "day1/x.png", "day2/x.png")


def test_a_sample_is_named_by_its_row_or_else_its_folder(tmp_path):
    def sample(text, name="day/a.png"):
        (tmp_path / "sizes.csv").write_text(text, encoding="utf-8")
        return sample_of(Picture(PIXELS, name=name), MeasureSettings(str(tmp_path / "sizes.csv"), "mm"))

    for name in ("007", "1.10", "NA", "=A1"):
        assert sample(f"file,pixel_size,sample\na.png,1,{name}\n") == name
    assert sample("Sample ID;File;Pixel size\n'=upper\u00a0 bar ;a;0,5\n") == "=upper bar"
    assert sample("file,pixel_size,sample\na.png,1,\n", "site/day/a.png") == "site/day"
    assert sample("file,pixel_size\na.png,1\n", "a.png") == "(top folder)"
    for row, message in (("b.png,1,", "line 3 names no sample"), ("a.png,1,y", "line 3.*different sample")):
        with pytest.raises(TexeltorchError, match=message):
            sample(f"file,pixel_size,sample\na.png,1,x\n{row}\n")


def test_a_stacks_row_serves_its_planes(tmp_path):
    text = "file,pixel_size\na.tif,2\na.tif#1,3\n"
    assert [from_csv(tmp_path, text, f"a.tif#{i}", unit="um")[0] for i in (0, 1)] == [2, 3]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("b.png,1,mm", "no size for day/a.png"),
        ("a.png,0,05,mm", "line 2.*decimals with a point"),
        ("a.png,1,5", "line 2.*decimals with a point"),
        ("a.png,20,px/mm", "line 2.*inverse"),
        ('a.png,"1,234",mm', "line 2.*ambiguous"),
        ("a.png,#N/A,mm", "line 2.*not a length"),
        ("a.png,1,", "line 2.*no unit"),
        ("a.png,1,mm\na.png,2,mm", "line 3.*different size"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, rows, message):
    with pytest.raises(TexeltorchError, match=message):
        from_csv(tmp_path, f"file,pixel_size,unit\n{rows}\n")
    with pytest.raises(TexeltorchError, match=message):
        check(tmp_path, "day/a.png")


@pytest.mark.parametrize(("content", "message"), [("é".encode("cp1252"), "UTF-8"), (b"a.png,1\n", "header")])
def test_a_faulty_file_is_named(tmp_path, content, message):
    with pytest.raises(TexeltorchError, match=message):
        from_csv(tmp_path, content)
