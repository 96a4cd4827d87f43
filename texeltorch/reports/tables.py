"""CSV files whose text stays text in a spreadsheet."""

from pathlib import Path
from typing import Any

import pandas as pd

from texeltorch.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_text(frame: pd.DataFrame) -> str:
    """The table as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""
    texts = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{name: texts[name].map(_inert) for name in texts})
    # With this line ending, a cell that holds either kind of line break is quoted.
    return safe.to_csv(index=False, float_format="%.10g", lineterminator="\r\n")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `csv_text` atomically, as UTF-8."""
    with replacing(path) as partial:
        partial.write_bytes(utf8(csv_text(frame)))


def utf8(text: str) -> bytes:
    """Encode text that may hold a file name which the system could not decode."""
    return text.encode("utf-8", "backslashreplace")


def one_line(text: str) -> str:
    """The same text without line breaks, and fit for any encoding of Unicode."""
    return " ".join(utf8(text).decode().split())


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
