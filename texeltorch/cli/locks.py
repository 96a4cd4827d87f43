"""One run at a time in a folder, or the shards of one run.

Each locks a file named for its share of the work. The system frees it however the process ends.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from texeltorch.cli.console import shown
from texeltorch.errors import TexeltorchError
from texeltorch.files import RUN_MARK

WHOLE = "0-of-1"


def share(shard: int | None, shards: int) -> str:
    """The name of a run's part of its folder."""
    return WHOLE if shard is None else f"{shard}-of-{shards}"


@contextmanager
def gate(folder: Path) -> Iterator[set[str]]:
    """Keep other runs from starting in `folder` for a moment, and yield the shares that are at work there."""
    with FileLock(folder / RUN_MARK / "gate.lock"):
        yield {path.stem for path in (folder / RUN_MARK).glob("*-of-*.lock") if _is_held(path)}


def take(folder: Path, own: str, at_work: set[str]) -> FileLock:
    """Within the `gate`: lock a share, unless it overlaps one that is at work."""
    if own in at_work or any(other.rpartition("-")[2] != own.rpartition("-")[2] for other in at_work):
        raise TexeltorchError(f"another run is writing to {shown(folder)}; let it end, or choose a new out=")
    lock = FileLock(folder / RUN_MARK / f"{own}.lock")
    lock.acquire()
    return lock


def _is_held(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
