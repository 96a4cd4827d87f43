"""What the commands print: progress on standard output, errors on standard error."""

import io
import logging
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

MOST_NAMED = 10  # files named in a closing line

log = logging.getLogger("texeltorch")


def show_progress() -> None:
    """Send the library's log to the console. A file or pipe gets UTF-8, which can hold any path."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    log.handlers = [logging.StreamHandler(sys.stdout)]
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def quiet() -> Iterator[None]:
    """Keep the steps of one item from breaking up the progress bar of many."""
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(level)


def show_error(message: str) -> None:
    """Print one line on standard error."""
    print("error:", " ".join(message.splitlines()), file=sys.stderr)


def progress[Item](items: Iterable[Item], total: int, unit: str) -> Iterable[Item]:
    """`items` behind a progress bar, which is seldom redrawn in a log file."""
    from tqdm import tqdm

    pause = 0.2 if sys.stdout.isatty() else 10.0
    return tqdm(items, total=total, unit=unit, file=sys.stdout, mininterval=pause, disable=total < 2)


def shown(path: str | Path) -> str:
    """`path` from the working folder, if it lies inside."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else str(path)


def counted(number: int, noun: str) -> str:
    """Such as "1 picture" or "1,200 pictures"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(names: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {more:,} more" * (more > 0)


def score_line(scores: Mapping[str, float], spread: Mapping[str, float] | None = None) -> str:
    """The paper's four scores, each with its standard deviation if `spread` is given."""
    names = {"recall": "recall", "precision": "precision", "f": "F", "error": "segmentation error"}
    return ", ".join(
        f"{label} {scores[name]:.3f}"
        + (f" ± {spread[name]:.3f}" if spread and not math.isnan(spread[name]) else "")
        for name, label in names.items()
    )
