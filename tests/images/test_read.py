"""One scene in every form that a camera or microscope saves."""

import numpy as np
import pytest
import tifffile
import torch
from imagecodecs import png_encode
from PIL import Image, ImageOps

from texeltorch.errors import TexeltorchError
from texeltorch.images.files import read_labels
from texeltorch.images.options import ReadSettings
from texeltorch.images.read import as_picture, as_pictures
from texeltorch.images.render import render

SCENE = render("buttons", 0, shape=(48, 64), diameter=16).picture.pixels
DEPTHS = {
    "8-bit": lambda a: a,
    "16-bit": lambda a: a.astype(np.uint16) * 257,
    "12-in-16": lambda a: a.astype(np.uint16) * 16,
    "dim": lambda a: a.astype(np.uint16) + 3000,
    "signed": lambda a: (a.astype(np.int16) - 128) * 200,
    "0-1": lambda a: a / np.float32(255),
    "0-255": lambda a: a.astype(np.float32),
    "negative": lambda a: a * 1e-6 - 40.0,
}


def tiff(tmp_path, array, **options):
    tifffile.imwrite(tmp_path / "a.tif", array, **options)
    return tmp_path / "a.tif"


def saved(tmp_path, image, name, **options):
    image.save(tmp_path / name, **options)
    return tmp_path / name


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("scene", [SCENE, SCENE[..., 0]], ids=["colour", "grey"])
def test_every_depth_keeps_its_values_and_gives_the_same_colours(tmp_path, depth, scene):
    stored = DEPTHS[depth](scene)
    model = "rgb" if scene.ndim == 3 else "minisblack"
    picture = as_picture(tiff(tmp_path, stored, photometric=model, compression="lzw", byteorder=">"))
    assert picture.pixels.dtype == stored.dtype and (picture.pixels.squeeze() == stored).all()
    assert picture.is_grey == (scene.ndim == 2)
    for size in (None, (20, 30)):
        np.testing.assert_allclose(picture.rgb(size=size), as_picture(scene).rgb(size=size), atol=1e-5)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_keeps_its_low_bits(tmp_path, channels):
    stored = np.random.default_rng(0).integers(40_000, 65_535, (9, 12, channels), np.uint16)
    (tmp_path / "a.png").write_bytes(png_encode(stored.squeeze()))
    assert np.array_equal(as_picture(tmp_path / "a.png").pixels, stored[..., : 1 if channels < 3 else 3])


@pytest.mark.parametrize(
    ("mode", "name", "tolerance"),
    [("RGB", f"a.{end}", 0) for end in ("png", "bmp", "webp", "TIF")]
    + [("P", f"a.{end}", 0) for end in ("png", "bmp", "gif", "tif")]
    + [("1", "a.png", 0), ("RGB", "é 石, [1].JPG", 4), ("CMYK", "a.jpg", 4), ("CMYK", "a.tif", 0)],
)
def test_formats_and_colour_models_read_as_shown(tmp_path, mode, name, tolerance):
    image = Image.fromarray(SCENE).convert(mode)
    options = {"quality": 100, "subsampling": 0} if tolerance else {"lossless": True}
    picture = as_picture(saved(tmp_path, image, name, **options))
    shown = picture.rgb(stretch=mode == "1") * 255
    assert np.abs(shown - np.asarray(image.convert("RGB"))).max() <= tolerance + 1e-3
    assert picture.valid is None


def test_black_ink_and_white_is_zero(tmp_path):
    ink = np.full((8, 8, 4), (0, 255, 51, 51), np.uint8)
    assert as_picture(tiff(tmp_path, ink, photometric="separated")).pixels[0, 0].tolist() == [204, 0, 163]
    inverted = tiff(tmp_path, 255 - SCENE[..., 0], photometric="miniswhite")
    assert np.array_equal(as_picture(inverted).pixels, SCENE[..., :1])


def test_imagejs_lookup_table_leaves_the_values(tmp_path):
    green = np.arange(256, dtype=np.uint16) * np.array([[0], [257], [0]], np.uint16)
    path = tiff(tmp_path, SCENE[..., 0], imagej=True, colormap=green)
    assert np.array_equal(as_picture(path).pixels, SCENE[..., :1])


@pytest.mark.parametrize("name", ["a.png", "a.tif", "array"])
@pytest.mark.parametrize("colour", [SCENE, SCENE[..., :1]], ids=["rgba", "grey-alpha"])
def test_transparent_pixels_are_invalid(tmp_path, name, colour):
    alpha = np.full(SCENE.shape[:2], 255, np.uint8)
    alpha[:10] = 0
    image = Image.fromarray(np.dstack([colour, alpha]))
    in_memory = np.asarray(image) if image.mode == "RGBA" else image
    picture = as_picture(in_memory if name == "array" else saved(tmp_path, image, name))
    assert np.array_equal(picture.pixels, colour) and np.array_equal(picture.valid, alpha > 0)


def test_nan_and_infinity_are_invalid_and_leave_the_rest_alone(tmp_path):
    stored = SCENE[..., 0].astype(np.float32)
    stored[:5], stored[5] = np.nan, np.inf
    picture = as_picture(tiff(tmp_path, stored))
    assert np.array_equal(picture.valid, np.isfinite(stored))
    assert np.array_equal(picture.rgb()[6:], as_picture(stored[6:]).rgb())
    assert np.isfinite(picture.rgb(size=(10, 10))).all()
    assert np.isfinite(as_picture(stored[:5]).rgb()).all()


@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize("form", ["imagej", "ome", "planar", "bare-first", "bare-last", "tensor"])
def test_channels_in_any_layout(tmp_path, count, form):
    first = np.random.default_rng(0).integers(0, 4000, (count, 20, 30), np.uint16)
    last = np.moveaxis(first, 0, 2)
    array, options = {
        "imagej": (first, {"imagej": True, "metadata": {"axes": "CYX"}}),
        "ome": (first, {"ome": True, "metadata": {"axes": "CYX"}}),
        "planar": (first, {"planarconfig": "separate"}),
        "bare-last": (last, {}),
    }.get(form, (first, {}))
    source = tiff(tmp_path, array, photometric="minisblack", **options)
    picture = as_picture(torch.tensor(first.astype(np.float32))[None] if form == "tensor" else source)
    assert np.array_equal(picture.pixels, last) and picture.valid is None
    assert picture.rgb().shape == (20, 30, 3)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_exif_rotation_is_applied_once(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = saved(tmp_path, Image.fromarray(SCENE), name, exif=exif)
    with Image.open(path) as image:
        shown = np.asarray(ImageOps.exif_transpose(image))
        assert shown.shape[:2] == ((64, 48) if orientation > 4 else (48, 64))
    assert np.array_equal(as_picture(path).pixels, shown)
    with Image.open(path) as image:
        assert np.array_equal(as_picture(image).pixels, shown)


@pytest.mark.parametrize("options", [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}])
def test_a_stack_names_its_axis_and_gives_one_plane_or_each(tmp_path, options):
    stack = np.random.default_rng(0).integers(0, 255, (2, 3, 2, 20, 30), np.uint8)
    path = tiff(tmp_path, stack, metadata={"axes": "TZCYX"}, **options)
    with pytest.raises(TexeltorchError, match=r"6 planes along T \(time\) and Z.*plane=5.*plane=each"):
        as_picture(path)
    with pytest.raises(TexeltorchError, match="only planes 0 to 5"):
        as_picture(path, ReadSettings(plane=6))
    planes = np.moveaxis(stack.reshape(6, 2, 20, 30), 1, 3)
    assert np.array_equal(as_picture(path, ReadSettings(plane=4)).pixels, planes[4])
    each = as_pictures(path, ReadSettings(plane="each"))
    assert np.array_equal([picture.pixels for picture in each], planes)
    assert each[5].name == "a.tif#5"


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.gif"])
def test_pages_and_animations_are_stacks(tmp_path, name):
    frames = [Image.fromarray(SCENE[..., channel]) for channel in range(3)]
    path = saved(tmp_path, frames[0], name, save_all=True, append_images=frames[1:])
    with pytest.raises(TexeltorchError, match="stack of 3 planes"):
        as_picture(path)
    assert np.array_equal(as_picture(path, ReadSettings(plane=2)).pixels[..., 0], SCENE[..., 2])
    assert np.array_equal(as_picture(path, ReadSettings(plane="channels")).pixels, SCENE)


def test_a_thumbnail_or_a_phones_second_frame_makes_no_stack(tmp_path):
    tiff(tmp_path, SCENE[::4, ::4])
    assert np.array_equal(as_picture(tiff(tmp_path, SCENE, append=True)).pixels, SCENE)
    image = Image.fromarray(SCENE)
    path = saved(tmp_path, image, "a.jpg", format="MPO", save_all=True, append_images=[image.reduce(2)])
    assert as_picture(path).shape == (48, 64)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.webp", "a.tif", "lzw.tif", "jpeg.tif"])
def test_a_truncated_file_is_named_in_one_line(tmp_path, name, kept):
    path = tmp_path / name
    if name.endswith("tif"):
        tifffile.imwrite(path, SCENE, compression=None if name == "a.tif" else path.stem)
    else:
        Image.fromarray(SCENE).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(TexeltorchError, match=rf"\A.*{name} is damaged.*\Z"):
        as_picture(path)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_the_size_limit_is_checked_before_decoding(tmp_path, name):
    path = saved(tmp_path, Image.fromarray(SCENE), name)
    path.write_bytes(path.read_bytes()[:1000])  # decoding would fail with another message
    with pytest.raises(TexeltorchError, match="64x48 pixels.*max_megapixels"):
        as_picture(path, ReadSettings(max_megapixels=0.003))


@pytest.mark.parametrize("shape", [(1, 2_000_000), (250_000, 8)])
def test_a_thread_of_pixels_is_refused_from_its_header(tmp_path, shape):
    path = saved(tmp_path, Image.new("L", shape), "a.png")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(TexeltorchError, match="too thin"):
        as_picture(path)


@pytest.mark.parametrize("form", ["array", "tensor", "pillow"])
def test_reading_settings_hold_for_a_stack_in_memory(tmp_path, form):
    stack = np.random.default_rng(0).integers(0, 255, (10, 20, 30), np.uint8)
    with Image.open(tiff(tmp_path, stack)) as image:
        source = {"array": stack, "tensor": torch.tensor(stack), "pillow": image}[form]
        assert np.array_equal(as_picture(source, ReadSettings(plane=7)).pixels[..., 0], stack[7])
        chosen = as_picture(source, ReadSettings(plane="channels", channels=[4]))
        assert chosen.pixels.shape == (20, 30, 10) and np.array_equal(
            chosen.rgb(), as_picture(stack[4]).rgb()
        )
        each = as_pictures([source, tmp_path / "a.tif", stack[0]], ReadSettings(plane="each"))
        assert np.array_equal([one.pixels[..., 0] for one in each], [*stack, *stack, stack[0]])
        with pytest.raises(TexeltorchError, match="max_megapixels"):
            as_pictures([source], ReadSettings(plane=0, max_megapixels=1e-4))[0]


def test_a_generator_may_give_paths_or_refill_one_array(tmp_path):
    paths = [saved(tmp_path, Image.fromarray(SCENE), f"{name}.png") for name in "ab"]
    assert [picture.name for picture in as_pictures(path for path in paths)] == ["a.png", "b.png"]
    frame = np.zeros((4, 4))
    pictures = as_pictures(np.add(frame, 1, out=frame) for _ in range(3))
    assert [picture.pixels.mean() for picture in pictures] == [1, 2, 3]


def test_pillows_lower_limit_does_not_apply(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert as_picture(saved(tmp_path, Image.fromarray(SCENE), "a.png")).shape == (48, 64)
    assert Image.MAX_IMAGE_PIXELS == 10


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}}, (0.25, "um")),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "\\u00B5m"}}, (0.25, "um")),
        ({"imagej": True, "resolution": (20, 20), "metadata": {"unit": "mm"}}, (0.05, "mm")),
        ({"ome": True, "metadata": {"PhysicalSizeX": 3.0, "PhysicalSizeXUnit": "nm"}}, (3, "nm")),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}}, (0.5, "um")),
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, (0.5, "um")),
        ({"extratags": [(34682, "s", 0, "[Scan]\r\nPixelWidth=2e-08\r\n")]}, (0.02, "um")),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, (None, "px")),
        ({"resolution": (28.35, 28.35), "resolutionunit": "centimeter"}, (None, "px")),
        ({"resolution": (1200, 1200), "resolutionunit": "inch"}, (None, "px")),
        ({"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch"}}, (None, "px")),
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "um"}}, (None, "px")),
        ({"imagej": True}, (None, "px")),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "\\u00C5"}}, (0.25, "Å")),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "inch"}}, (0.25, "in")),
        ({"imagej": True, "resolution": (300, 300), "metadata": {"unit": "inch"}}, (None, "px")),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um", "yunit": "nm"}}, (None, "px")),
        ({"imagej": True, "resolution": (4, 0.004), "metadata": {"unit": "um", "yunit": "nm"}}, (0.25, "um")),
        (
            {"ome": True, "metadata": {"PhysicalSizeX": 2, "PhysicalSizeY": 2, "PhysicalSizeYUnit": "nm"}},
            (None, "px"),
        ),
    ],
)
def test_only_a_microscopes_calibration_counts(tmp_path, options, expected):
    picture = as_picture(tiff(tmp_path, SCENE[..., 0], **options))
    assert (picture.pixel_size, picture.unit) == pytest.approx(expected)


def test_label_images_keep_their_numbers(tmp_path):
    labels = np.array([[0, 3, 3], [200, 0, 9]], np.uint8)
    palette = Image.fromarray(labels)
    palette.putpalette(np.random.default_rng(0).bytes(768))
    for name in ("a.png", "a.tif"):
        assert np.array_equal(read_labels(saved(tmp_path, palette, name)), labels)
    assert np.array_equal(read_labels(tiff(tmp_path, labels * np.float32(1000))), labels * 1000.0)
    for wrong, message in ((SCENE, "several channels"), (labels / 7, "whole numbers"), (labels.T, "is 2x3")):
        with pytest.raises(TexeltorchError, match=message):
            read_labels(tiff(tmp_path, wrong), (2, 3))


@pytest.mark.parametrize(
    "source", [np.zeros((20, 30, 40)), np.zeros(5), np.zeros((0, 4)), None, "missing.png"]
)
def test_what_is_no_picture_is_refused(source):
    with pytest.raises(TexeltorchError):
        as_picture(source)


@pytest.mark.parametrize("options", [{"imagej": True}, {"metadata": None}, {"ome": True}])
def test_a_truncated_stack_does_not_pass_for_its_first_plane(tmp_path, options):
    path = tiff(tmp_path, np.stack([SCENE[..., 0]] * 8), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(TexeltorchError, match="damaged"):
        as_picture(path)
