"""A labelled set on disk: DIR/<class>/<picture>."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from texeltorch.errors import TexeltorchError
from texeltorch.files import RUN_MARK
from texeltorch.images.files import out_of_reach
from texeltorch.images.find import PictureFile, find_pictures
from texeltorch.images.options import ReadSettings


def find_classes(
    folder: str | Path, only: Sequence[str] | None = None, reading: ReadSettings | None = None
) -> dict[str, list[PictureFile]]:
    """The pictures in each subfolder of `folder`, at any depth; or in those that are named in `only`."""
    folder = Path(folder)
    if not folder.is_dir():
        raise TexeltorchError(f"{folder} is not a folder; classes are given as DIR/<class>/<picture>")
    names = sorted(path.name for path in folder.iterdir() if _is_class(path))
    if only is not None:
        if missing := [name for name in only if name not in names]:
            raise TexeltorchError(f"{folder} has no class folder {', '.join(missing)}")
        names = sorted(set(only))
    if not names:
        raise TexeltorchError(f"{folder} has no class folders; classes are given as DIR/<class>/<picture>")
    return {
        name: [
            replace(picture, file=f"{name}/{picture.file}")
            for picture in find_pictures(folder / name, reading)
        ]
        for name in names
    }


def _is_class(path: Path) -> bool:
    is_hidden = path.name.startswith(".") or path.name == "__MACOSX"
    is_folder = path.is_dir() or (not path.suffix and out_of_reach(path) is not None)  # it fails by name
    return is_folder and not is_hidden and not (path / RUN_MARK).exists()
