"""Read a user's CSV that gives a pixel size, and perhaps a sample, for each picture."""

import io
import math
import os
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from texeltorch.errors import TexeltorchError
from texeltorch.images.units import standard_unit

FILE, UNIT = r"((file|image|picture)[ _-]?(name|path)?|name)", r"units?"
SAMPLE = r"samples?([ _-]*(name|id))?"
SIZE = r"pixel[ _-]*(?:size|width)(?:[ _-]+in(?=[ _]))?[ _(\[-]*(.*?)[)\]]?"  # with its unit, if any
# The first line that names the size and has a cell that names the file: any above it are a title.
HEADER = r"^(?=.*pixel[ _-]*(size|width))"
HEADER += rf"(?=(.*[,;\t|])?[ \"]*\b{FILE}[ \"]*([,;\t|]|$)).*?(?P<separator>[,;\t|])"
# 1,234 is one thing in Berlin and a thousand times that in Boston.
AMBIGUOUS = r"\+?[1-9]\d{0,2},\d{3}(?!\d)"


@dataclass(frozen=True)
class PixelSizes:
    """The rows of one CSV."""

    path: Path
    rows: dict[str, tuple[float, str]]  # a pixel's width and its unit, by file name
    samples: dict[str, str]  # by file name; empty if the CSV names none

    def row_for(self, file: str, path: Path | None) -> str:
        """The row that has the most of the end of a picture's path, with or without its suffix."""
        whole = _key(str(path.with_name(Path(file).name) if path else file))
        stack = re.sub(r"#\d+$", "", whole)
        for name in (whole, stack):  # a plane, then its stack
            folders = name.split("/")
            for tail in ("/".join(folders[start:]) for start in range(len(folders))):
                for row in (tail, os.path.splitext(tail)[0] if name == stack else tail):
                    if row in self.rows:
                        return row
        namesakes = [row for row in self.rows if row.endswith(f"/{stack.rpartition('/')[2]}")]
        note = f" (the row {namesakes[0]} is for another folder)" if namesakes else ""
        raise TexeltorchError(f"{self.path} gives no size for {file}{note}; add a row with that name")


def read_pixel_sizes(path: Path, unit: str | None = None) -> PixelSizes:
    """Read the columns `file`, `pixel_size`, `unit` and `sample`; the given `unit` serves rows without."""
    try:
        return _parse(path, path.read_text(encoding="utf-8-sig"), unit)
    except OSError as error:
        raise TexeltorchError(f"pixel_size={path}: {error.strerror}; give a number, dpi or a CSV") from error
    except UnicodeError as error:
        raise TexeltorchError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error


@lru_cache(maxsize=1)  # every picture of a folder asks
def _parse(path: Path, text: str, default_unit: str | None) -> PixelSizes:
    import pandas as pd

    header = re.search(HEADER, text, re.I | re.M)
    if header is None:
        raise TexeltorchError(
            f"{path} has no header line with the columns file,pixel_size (and unit, if wanted)"
        )
    first = text.count("\n", 0, header.start())
    try:
        table = pd.read_csv(
            io.StringIO(text),
            sep=header["separator"],
            header=None,
            skiprows=first,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition(": ")[2].strip()
        raise TexeltorchError(f"{path}: {cause}; write decimals with a point, as in 0.05") from error
    headings, *lines = table.map(str.strip).values.tolist()
    file, size, unit, sample = (
        next((i for i, name in enumerate(headings) if re.fullmatch(form, name, re.I)), None)
        for form in (FILE, SIZE, UNIT, SAMPLE)
    )
    if file is None or size is None:
        raise TexeltorchError(
            f"{path}, line {first + 1}: name the columns file,pixel_size (and unit, if wanted)"
        )
    default_unit = re.sub(SIZE + "$", r"\1", headings[size], flags=re.I) or default_unit
    rows: dict[str, tuple[float, str]] = {}
    samples: dict[str, str] = {}
    unnamed = []
    for number, cells in enumerate(lines, first + 2):
        if cells[file] and cells[size] not in ("", headings[size]):  # not a note, nor a repeated header
            where, name = f"{path}, line {number}", _key(cells[file])
            length = _length(cells[size], (unit is not None and cells[unit]) or default_unit, where)
            if name.startswith("../"):
                name = _key(os.path.abspath(path.parent / name))
            if rows.setdefault(name, length) != length:
                raise TexeltorchError(f"{where} gives {cells[file]} a second, different size")
            if sample is None or not cells[sample]:
                unnamed.append(where)
            elif samples.setdefault(name, text := _sample(cells[sample])) != text:
                raise TexeltorchError(f"{where} gives {cells[file]} a second, different sample")
    if samples and unnamed:
        raise TexeltorchError(f"{unnamed[0]} names no sample, though other rows do; fill it in")
    return PixelSizes(path, rows, samples)


def _sample(cell: str) -> str:
    """A name without the differences that cannot be seen, or the apostrophe that keeps it text."""
    return " ".join(unicodedata.normalize("NFC", cell).removeprefix("'").split())


def _length(cell: str, unit: str | None, where: str) -> tuple[float, str]:
    cell = unicodedata.normalize("NFKC", cell)
    if unit and unit.isdecimal():
        raise TexeltorchError(f"{where} has {unit} for a unit; write decimals with a point, as in 0.05")
    if re.match(AMBIGUOUS, cell):
        raise TexeltorchError(f"{where}: {cell!r} is ambiguous; use a decimal point and no thousands comma")
    match = re.fullmatch(r"(\+?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*([^\W\d]\D*)?", cell.replace(",", "."))
    if not match or not 0 < float(match[1]) < math.inf:
        raise TexeltorchError(f"{where}: pixel_size {cell!r} is not a length above 0, such as 0.05")
    if not (unit := match[2] or unit):
        raise TexeltorchError(f"{where}: {cell} has no unit; add a column `unit`, or give unit=mm")
    if re.match(r"(px|pixels?)\s*(/|per)|dpi|ppi", unit, re.I):
        raise TexeltorchError(f"{where}: {unit} is a density; give its inverse, the length of one pixel")
    return float(match[1]), standard_unit(unit)


def _key(file: str) -> str:
    """A name without what differs between systems, or the apostrophe that keeps it text in a spreadsheet."""
    return PureWindowsPath(unicodedata.normalize("NFKC", file).removeprefix("'")).as_posix().casefold()
