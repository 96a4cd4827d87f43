"""Writing and removing files without loss.

A reader finds the old file or the new one, never half of either. A run folder also has a receipt for each
file written in it. A file without one is the user's work, and moves to kept/ before it would be lost.
"""

import hashlib
import itertools
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RUN_MARK = ".texeltorch"  # a run folder holds a hidden folder of this name
KEPT = "kept"
PARTIAL = ".partial-"  # starts the name of a file that is still being written


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with its suffix; the file written there then replaces `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        old, new = _receipt(path, path), _receipt(path, partial)
        if new:  # first, so that a kill leaves no file of ours without one
            new.parent.mkdir(exist_ok=True)
            new.touch()
        if old and not old.exists():
            keep(path)
        partial.replace(path)
        if old and old != new:
            old.unlink(missing_ok=True)
    finally:
        partial.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete a file that is out of date, or `keep` it if the user has changed it."""
    if is_edited(path):
        keep(path)
    path.unlink(missing_ok=True)


def is_edited(path: Path) -> bool:
    """Whether `path` is a file in a run folder with contents that no run is known to have written."""
    receipt = _receipt(path, path)
    return receipt is not None and not receipt.exists()


def keep(*paths: Path) -> None:
    """Move files of a run folder to the same paths under kept/; if any is taken, under kept/2/ and so on."""
    run, paths = _run_folder(paths[0]), tuple(path for path in paths if path.is_file())
    if run:
        folders = (run / KEPT / (str(n) if n > 1 else "") for n in itertools.count(1))
        folder = next(
            one for one in folders if not any(os.path.lexists(one / path.relative_to(run)) for path in paths)
        )
        for path in paths:
            (place := folder / path.relative_to(run)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, place)


def digest(path: Path) -> str:
    """The SHA-256 of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _run_folder(path: Path) -> Path | None:
    """The run folder of which `path` is a visible file."""
    run = next((folder for folder in path.parents if os.path.isdir(folder / RUN_MARK)), None)
    return None if run is None or path.is_relative_to(run / RUN_MARK) else run


def _receipt(path: Path, contents: Path) -> Path | None:
    """The empty file which says that a run wrote `contents` at `path`; None where there can be none."""
    run = _run_folder(path)
    if run is None or not contents.is_file():
        return None
    name = ascii((path.relative_to(run).as_posix(), digest(contents)))
    return run / RUN_MARK / "written" / hashlib.sha256(name.encode()).hexdigest()[:32]
