"""Read a user's CSV that gives a pixel size for each picture."""

import csv
import math
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

from texeltorch.errors import TexeltorchError
from texeltorch.images.files import SUFFIXES
from texeltorch.images.units import standard_unit

HEADINGS = {
    "file": r"(file|image|picture)?(name)?",
    "pixel_size": r"pixel(size|width)[(\[]?(?P<unit>\w*)[)\]]?",
    "unit": r"units?",
}
LENGTH = re.compile(r"(?P<number>\+?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?)\s*(?P<unit>[^\W\d]*)")
# 1,234 is one thing in Berlin and a thousand times that in Boston.
AMBIGUOUS = re.compile(r"\+?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class PixelSizes:
    """The rows of one CSV."""

    path: Path
    rows: dict[str, tuple[float, str]]  # a pixel's width and its unit, by file name

    def of(self, file: str) -> tuple[float, str]:
        """The row for a picture: by its path or its bare name, with or without suffix."""
        for name in (_key(file), re.sub(r"#\d+$", "", _key(file))):  # a plane, then its stack
            path = PurePosixPath(name)
            for start in range(len(path.parts)):
                tail = PurePosixPath(*path.parts[start:])
                for key in (tail, tail.with_suffix("") if tail.suffix in SUFFIXES else tail):
                    if str(key) in self.rows:
                        return self.rows[str(key)]
            longer = {size for key, size in self.rows.items() if key.endswith(f"/{name}")}
            if len(longer) == 1:
                return longer.pop()
        raise TexeltorchError(f"{self.path} gives no size for {file}; add a row with that name under `file`")


def read_pixel_sizes(path: Path, unit: str | None = None) -> PixelSizes:
    """Read the columns `file`, `pixel_size` and `unit`; the given `unit` serves rows that name none."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TexeltorchError(f"pixel_size={path}: {error.strerror}; give a number, dpi or a CSV") from error
    except UnicodeError as error:
        raise TexeltorchError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error
    try:
        return _parse(path, text, unit)
    except csv.Error as error:
        raise TexeltorchError(f"{path} is not a CSV file ({error})") from error


@lru_cache(maxsize=1)  # every picture of a folder asks
def _parse(path: Path, text: str, default_unit: str | None) -> PixelSizes:
    lines = text.split("\n")
    first, delimiter, header = _find_header(path, lines)
    file_column, size_column = _column("file", header), _column("pixel_size", header)
    unit_column = _column("unit", header)
    assert file_column is not None and size_column is not None
    heading = re.fullmatch(HEADINGS["pixel_size"], _squeezed(header[size_column]))
    default_unit = (heading and heading["unit"]) or default_unit
    rows: dict[str, tuple[float, str]] = {}
    reader = csv.reader(lines[first + 1 :], delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row] + [""] * len(header)
        where = f"{path}, line {first + 1 + reader.line_num}"
        if not cells[file_column] or cells[size_column] in ("", header[size_column].strip()):
            continue  # a note, a blank or a repeated header; a picture left without a size is named later
        stated_unit = "" if unit_column is None else cells[unit_column]
        if any(cells[len(header) :]) or stated_unit[:1].isdigit():
            raise TexeltorchError(f"{where} has too many cells; write decimals with a point, as in 0.05")
        size = _length(cells[size_column], stated_unit or default_unit, where)
        if rows.setdefault(_key(cells[file_column]), size) != size:
            raise TexeltorchError(f"{where} gives {cells[file_column]} a second, different size")
    return PixelSizes(path, rows)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names both columns, and the delimiter under which it does."""
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if _column("file", header) is not None and _column("pixel_size", header) is not None:
                return number, delimiter, header
    raise TexeltorchError(f"{path} has no header line with the columns file,pixel_size (and unit, if wanted)")


def _column(name: str, header: list[str]) -> int | None:
    words = map(_squeezed, header)
    return next((i for i, word in enumerate(words) if word and re.fullmatch(HEADINGS[name], word)), None)


def _squeezed(heading: str) -> str:
    return re.sub(r"[\s_-]", "", heading.lower())


def _length(cell: str, unit: str | None, where: str) -> tuple[float, str]:
    match = LENGTH.fullmatch(cell)
    size = float(match["number"].replace(",", ".")) if match else 0.0
    if not match or not 0 < size < math.inf:
        raise TexeltorchError(f"{where}: pixel_size {cell!r} is not a length above 0, such as 0.05")
    if AMBIGUOUS.fullmatch(match["number"]):
        raise TexeltorchError(f"{where}: {cell!r} is ambiguous; use a decimal point and no thousands comma")
    unit = match["unit"] or unit
    if not unit:
        raise TexeltorchError(f"{where}: {cell} has no unit; add a column `unit`, or give unit=mm")
    return size, standard_unit(unit)


def _key(file: str) -> str:
    """A name without what differs between systems, or the apostrophe that keeps it text in a spreadsheet."""
    name = unicodedata.normalize("NFKC", file).replace("\\", "/").casefold()
    return name.removeprefix("'").removeprefix("./")
