"""What a run folder has finished, and from what: the basis of resuming and of joining shards.

An entry is written after a picture's files, and names the contents of everything they were made from.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from texeltorch import __version__
from texeltorch.files import RUN_MARK, digest, replacing


def stamp(sources: Iterable[Path | None], version: str = __version__) -> str:
    """A digest of the contents of `sources`, and of the program's version."""
    digests = [_digest(path, _state(path)) for path in sources if path and path.is_file()]
    return hashlib.sha256(" ".join([version, *digests]).encode()).hexdigest()


def _state(path: Path) -> tuple[int, ...]:
    """What changes when a file does. `st_ctime` alone will not do: on Windows it is the time of creation."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@lru_cache(maxsize=16)  # the model is a source of every picture, and a stack of each of its planes
def _digest(path: Path, state: tuple[int, ...]) -> str:
    return digest(path)


@dataclass(frozen=True)
class Ledger:
    """One small file for each entry, so that any number of processes may write at once."""

    folder: Path

    def read(self, name: str) -> dict[str, Any]:
        """The entry, or an empty one."""
        return _read(self._path(name))

    def write(self, name: str, **entry: Any) -> None:
        """Record what is known of `name`."""
        with replacing(self._path(name)) as partial:
            partial.write_text(json.dumps({"name": name, **entry}))

    def erase(self, name: str) -> None:
        """Forget it."""
        self._path(name).unlink(missing_ok=True)

    def entries(self) -> list[dict[str, Any]]:
        """All entries, each with its `name`."""
        return [entry for path in (self.folder / RUN_MARK).glob("done/[!.]*") if (entry := _read(path))]

    def _path(self, name: str) -> Path:
        return self.folder / RUN_MARK / "done" / hashlib.sha256(ascii(name).encode()).hexdigest()[:32]


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_text())
    except (FileNotFoundError, ValueError):  # a power cut can leave an empty file
        return {}
