"""A labelled set on disk: DIR/<class>/<picture>."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from texeltorch.errors import TexeltorchError
from texeltorch.files import RUN_MARK
from texeltorch.images.find import PictureFile, find_pictures


def find_classes(folder: str | Path, only: Sequence[str] | None = None) -> dict[str, list[PictureFile]]:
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
        name: [replace(picture, file=f"{name}/{picture.file}") for picture in find_pictures(folder / name)]
        for name in names
    }


def _is_class(path: Path) -> bool:
    is_hidden = path.name.startswith(".") or path.name == "__MACOSX"
    return path.is_dir() and not is_hidden and not (path / RUN_MARK).exists()
