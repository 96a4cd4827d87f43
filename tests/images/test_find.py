"""Every picture once, under a name of its own."""

from pathlib import PureWindowsPath

import pytest

from texeltorch.errors import TexeltorchError
from texeltorch.files import RUN_MARK
from texeltorch.images.find import below_common_folder, find_pictures


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def files(sources):
    return [picture.file for picture in find_pictures(sources)]


def test_a_folder_gives_its_pictures_and_nothing_else(tmp_path):
    pictures = ["B.JPG", "a.png", "a.png.tif", "a.tif", "day 1, [x]/a.png", "石.webp"]
    make(tmp_path, *pictures, "a.labels.png", ".DS_Store", "._a.png", "Thumbs.db", "__MACOSX/a.png", "n.txt")
    make(tmp_path, f"outputs/run/{RUN_MARK}/x", "outputs/run/overlays/a.png", "outputs/run/learned.png")
    (tmp_path / "link.png").symlink_to(tmp_path / "a.png")
    (tmp_path / "loop").symlink_to(tmp_path)
    found = find_pictures([tmp_path, tmp_path / "a.tif"])
    assert [picture.file for picture in found] == pictures
    assert [picture.name for picture in found] == ["B", "a.png", "a.png_", "a.tif", "day 1, [x]/a", "石"]
    assert [picture.truth for picture in found[:2]] == [None, tmp_path / "a.labels.png"]
    assert files(f"{tmp_path}/**/*") == pictures


def test_outputs_written_among_the_pictures_are_passed_over(tmp_path):
    make(tmp_path, "a.png", f"{RUN_MARK}/x", "overlays/a.png", "labels/a.tif", "learned.png", "sizes.png")
    assert files(tmp_path) == ["a.png"]


@pytest.mark.parametrize("name", ["b.png", "day 2", "2024.10"])
@pytest.mark.parametrize("target", ["itself", "nothing"])
def test_a_link_that_leads_nowhere_is_found_and_fails_by_name(tmp_path, name, target):
    make(tmp_path, "z.png")
    (tmp_path / name).symlink_to(name if target == "itself" else "away")
    (tmp_path / "notes.txt").symlink_to("away")
    broken, sound = find_pictures(tmp_path)
    assert (broken.file, sound.file) == (name, "z.png")
    with pytest.raises(TexeltorchError, match=f"{name} cannot be reached.*leads nowhere"):
        broken.read()


def test_pictures_on_two_drives_are_named_from_their_drives():
    paths = [PureWindowsPath(path) for path in ("C:/in/a.png", "D:/in/a.png", "//lab/scans/a.png")]
    names = below_common_folder(paths, [path.parent for path in paths])
    assert [name.as_posix() for name in names] == ["C/in/a.png", "D/in/a.png", "lab/scans/a.png"]


def test_brackets_in_a_folder_that_exists_are_no_pattern(tmp_path):
    make(tmp_path, "set [1]/a.png", "set [1]/b.jpg", "set [1]/a.labels.png", "set 1/c.png")
    assert files(tmp_path / "set [1]" / "*.png") == ["a.png"]
    assert files(tmp_path / "set [1]") == ["a.png", "b.jpg"]
    assert files([tmp_path / "set [1]/a.png", tmp_path / "set 1"]) == ["set [1]/a.png", "set 1/c.png"]


def test_corrected_labels_are_found_by_name_and_are_never_the_picture(tmp_path):
    make(tmp_path, "in/a.tif", "fixed/a.tif")
    (picture,) = find_pictures(tmp_path / "in")
    assert picture.labels_in(tmp_path / "fixed") == tmp_path / "fixed/a.tif"
    with pytest.raises(TexeltorchError, match="no label image"):
        picture.labels_in(tmp_path / "in")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere", "no such file"),
        ("*.jpg", "nothing matches"),
        ("", "no pictures"),
        ("a.labels.png", "labels"),
    ],
)
def test_finding_nothing_says_why(tmp_path, name, message):
    make(tmp_path, "a.labels.png")
    with pytest.raises(TexeltorchError, match=message):
        find_pictures(tmp_path / name)
