"""Find the pictures that a file, folder or glob names: each once, under a name of its own."""

import glob
import logging
import mimetypes
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from texeltorch.errors import TexeltorchError
from texeltorch.files import KEPT, RUN_MARK
from texeltorch.images.files import SUFFIXES, count_planes, out_of_reach, read_picture
from texeltorch.images.options import EACH_PLANE, ReadSettings
from texeltorch.images.picture import Picture

RUN_PICTURES = ("labels", "overlays", "upright", KEPT, "learned.png", "sizes.png")
LABEL_SUFFIXES = (".tif", ".tiff", ".png")
UNREAD_SUFFIXES = (".heic", ".heif", ".avif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".czi", ".nd2", ".lif")

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

log = logging.getLogger("texeltorch")


@dataclass(frozen=True)
class PictureFile:
    """A picture that has been found and not yet read. One that cannot be reached fails when it is read."""

    path: Path
    file: str  # for tables: the path below the folder searched, "day1/a.png"; a plane is "a.tif#3"
    name: str  # for output files, unique among those found: "day1/a", or "a.png" beside "a.tif"
    settings: ReadSettings

    def read(self) -> Picture:
        """Decode it."""
        return read_picture(self.path, self.settings, self.file)

    @property
    def truth(self) -> Path | None:
        """The NAME.labels.png (or .tif) beside it, if there is one."""
        return _first_file(self.path.parent / f"{self.path.stem}.labels{end}" for end in LABEL_SUFFIXES)

    def labels_if_in(self, folder: str | Path) -> Path | None:
        """Its label image in a folder of them, if it has one: NAME.labels.*, or NAME.* as a run writes it."""
        paths = [Path(folder, self.name + mark + end) for mark in (".labels", "") for end in LABEL_SUFFIXES]
        return _first_file(path for path in paths if os.path.realpath(path) != os.path.realpath(self.path))

    def labels_in(self, folder: str | Path) -> Path:
        """The same, where it must have one."""
        found = self.labels_if_in(folder)
        if found is None:
            raise TexeltorchError(f"{self.file} has no label image {self.name}.tif or .png in {folder}")
        return found


def find_pictures(sources: Paths, settings: ReadSettings | None = None) -> list[PictureFile]:
    """The pictures in files, folders (with subfolders) and globs; sorted by path within each source."""
    settings = settings or ReadSettings()
    found: dict[str, Path] = {}  # by real path, so that a link or a second mention adds nothing
    roots = []
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        root, paths = _search(source)
        roots.append(root)
        deepest_first = sorted(paths, key=lambda path: len(path.parts))[::-1]
        nearest = {os.path.realpath(path): path for path in deepest_first}
        for real in sorted(nearest, key=nearest.__getitem__):
            found.setdefault(real, nearest[real])
    if not found:
        raise TexeltorchError("no pictures were given")
    files = below_common_folder([*found.values()], roots)
    stems = Counter(str(file.with_suffix("")).casefold() for file in files)
    pictures, taken = [], set()
    for path, file in zip(found.values(), files, strict=True):
        stem = file.with_suffix("").as_posix()
        whole = PictureFile(path, file.as_posix(), stem, settings)
        if stems[str(file.with_suffix("")).casefold()] > 1:
            whole = replace(whole, name=whole.file)
        for picture in _planes(whole):
            name = picture.name
            while name.casefold() in taken:  # outputs may go to a disk that ignores case
                name += "_"
            taken.add(name.casefold())
            pictures.append(replace(picture, name=name))
    return pictures


def below_common_folder(paths: Sequence[PurePath], roots: Sequence[PurePath]) -> list[PurePath]:
    """`paths` from the deepest folder that holds all `roots`; on several drives, from the drives' names."""
    for folder in (roots[0], *roots[0].parents):
        if all(root.is_relative_to(folder) for root in roots):
            return [path.relative_to(folder) for path in paths]
    return [type(path)(path.drive.strip("\\?:").replace(":", ""), *path.parts[1:]) for path in paths]


def _planes(whole: PictureFile) -> list[PictureFile]:
    if whole.settings.plane != EACH_PLANE:
        return [whole]
    try:
        count = count_planes(whole.path)
    except TexeltorchError:  # reported when it is read, so that the others finish
        return [whole]
    if count == 1:
        return [whole]
    return [
        PictureFile(
            whole.path,
            f"{whole.file}#{plane}",
            f"{whole.name}_plane{plane:0{len(str(count - 1))}d}",
            replace(whole.settings, plane=plane),
        )
        for plane in range(count)
    ]


def _search(source: str | os.PathLike[str]) -> tuple[Path, list[Path]]:
    """The folder that names are relative to, and the pictures."""
    if not os.fspath(source):
        raise TexeltorchError("the path of the pictures is empty")
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if reason := os.path.lexists(path) and out_of_reach(path):
        raise TexeltorchError(f"{source} cannot be reached: {reason}")
    if os.path.isfile(path):
        if _is_truth(path):
            raise TexeltorchError(f"{source} holds labels, not a picture; give the picture beside it")
        return path.parent, [path]
    # Whatever exists is taken literally, so brackets in a folder's name are no pattern.
    root = next((folder for folder in (path, *path.parents) if os.path.isdir(folder)), path.parent)
    matches = [root]
    if root != path:
        pattern = str(path.relative_to(root))
        matches = [root / match for match in glob.glob(pattern, root_dir=root, recursive=True)]
        if not matches:
            raise TexeltorchError(f"{source}: no such file or folder, and nothing matches it as a pattern")
    seen: set[Path] = set()
    files = sorted({file for match in matches for file in _walk(match, root, seen)})
    if unread := [file for file in files if file.suffix.lower() in UNREAD_SUFFIXES]:
        log.warning("Passing over %d file(s) like %s: save them as TIFF or JPEG", len(unread), unread[0].name)
    pictures = [file for file in files if _may_hold_a_picture(file)]
    if not pictures:
        raise TexeltorchError(f"{source} holds no pictures (PNG, TIFF, JPEG, BMP, WebP or GIF)")
    return root, pictures


def _may_hold_a_picture(path: Path) -> bool:
    """A picture's file, or what may be a folder of them and cannot be looked into."""
    if path.suffix.lower() in SUFFIXES:
        return not _is_truth(path)
    is_dangling = not os.path.exists(os.path.realpath(path))
    return os.path.isdir(path) or (is_dangling and not mimetypes.guess_type(path.name)[0])


def _walk(path: Path, root: Path, seen: set[Path]) -> Iterator[Path]:
    """The files at or below `path`, following links to folders once."""
    if _is_passed_over(path, root):
        return
    if not os.path.isdir(path) or out_of_reach(path):
        yield path
    elif path.resolve() not in seen:
        seen.add(path.resolve())
        for child in sorted(path.iterdir()):
            yield from _walk(child, root, seen)


def _is_passed_over(path: Path, root: Path) -> bool:
    """Hidden files, and our own outputs: a run folder below `root`, or a run's pictures in `root` itself."""
    parts = path.relative_to(root).parts
    if any(part.startswith(".") or part == "__MACOSX" for part in parts):
        return True
    if parts and parts[0] in RUN_PICTURES and os.path.exists(root / RUN_MARK):
        return True
    return any(os.path.exists(root.joinpath(*parts[:depth], RUN_MARK)) for depth in range(1, len(parts)))


def _is_truth(path: Path) -> bool:
    return path.stem.lower().endswith(".labels")


def _first_file(paths: Iterator[Path]) -> Path | None:
    return next((path for path in paths if os.path.isfile(path)), None)
