"""The files of a run: those of each picture as it finishes, then the tables and report over them all."""

import csv
import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from texeltorch.files import remove, replacing
from texeltorch.images.picture import Picture
from texeltorch.measurement.options import MeasureSettings
from texeltorch.measurement.sizes import definition
from texeltorch.reports.coco import write_coco
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.overlay import overlay
from texeltorch.reports.page import write_report
from texeltorch.reports.parts import Part, measure_part, overlay_path, part_path, read_part, write_part
from texeltorch.reports.plots import PERCENTS, Pool, plot_sizes
from texeltorch.reports.rois import write_rois
from texeltorch.reports.tables import write_csv
from texeltorch.texels.result import Texels

__all__ = [
    "Totals",
    "labels_path",
    "part_path",
    "picture_paths",
    "write_labels",
    "write_picture",
    "write_run",
]

POOLED = "(pooled)"  # stands in the `file` column for all pictures together
COMPRESSION: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}


@dataclass(frozen=True)
class Totals:
    """A run in one line."""

    pictures: int
    count: int
    d50: float  # pooled; NaN if no texel was sized, or the pictures differ in unit
    unit: str


def labels_path(folder: Path, name: str) -> Path:
    """Where a picture's label image lies."""
    return folder / "labels" / f"{name}.tif"


def picture_paths(folder: Path, name: str, exports: ExportSettings, is_turned: bool = False) -> list[Path]:
    """The files that `write_picture` writes: part, labels, overlay, and perhaps ROIs and an upright copy."""
    paths = [part_path(folder, name), labels_path(folder, name), folder / overlay_path(name)]
    return (
        paths + [folder / "rois" / f"{name}.zip"] * exports.rois + [_upright_path(folder, name)] * is_turned
    )


def _upright_path(folder: Path, name: str) -> Path:
    return folder / "upright" / f"{name}.tif"


def write_picture(
    folder: Path, name: str, texels: Texels, measure: MeasureSettings, exports: ExportSettings
) -> Path:
    """Write a picture's labels, overlay and ROIs, and last its part file, whose path is returned."""
    members = measure_part(name, texels, measure, exports)  # first, as a faulty calibration stops here
    part, labels, drawn, *rois = picture_paths(folder, name, exports)
    write_labels(labels, texels)
    with replacing(drawn) as partial:
        Image.fromarray(overlay(texels.picture, texels.labels)).save(partial, compress_level=1)
    for path in rois:
        with replacing(path) as partial:
            write_rois(partial, texels)
    if texels.picture.is_turned:
        _write_upright(_upright_path(folder, name), texels.picture)
    else:
        remove(_upright_path(folder, name))
    write_part(part, members)
    return part


def _write_upright(path: Path, picture: Picture) -> None:
    """Plain ImageJ ignores EXIF rotation, so labels and ROIs fit only a copy that needs none."""
    is_rgb = picture.pixels.shape[2] == 3
    pixels = picture.pixels if is_rgb else np.moveaxis(picture.pixels, 2, 0)
    with replacing(path) as partial:
        tifffile.imwrite(partial, pixels, photometric="rgb" if is_rgb else "minisblack", **COMPRESSION)


def write_labels(path: Path, texels: Texels) -> None:
    """A compressed TIFF: 16-bit, or wider where the numbers need it. A map's keeps its georeferencing."""
    numbers = np.append(0, texels.numbers)
    numbers = numbers.astype(np.promote_types(np.uint16, np.min_scalar_type(numbers.max())))
    with replacing(path) as partial:
        tifffile.imwrite(partial, numbers[texels.labels], extratags=texels.picture.geo_tags, **COMPRESSION)


def write_run(
    folder: Path,
    parts: Sequence[Path],
    failures: dict[str, str],
    measure: MeasureSettings,
    exports: ExportSettings,
    scores: dict[str, float] | None = None,
) -> Totals:
    """Join the part files into the tables, plot and report. `failures` holds a message for each file."""
    finished = [read_part(path) for path in parts]
    sized = [part for part in finished if len(part.sized.sizes)]
    units = dict.fromkeys(part.facts.summary["unit"] for part in sized)
    pools = [Pool(unit, [p.sized for p in sized if p.facts.summary["unit"] == unit]) for unit in units]
    _join_tables(folder / "texels.csv", finished)
    write_csv(_summary(finished, failures), folder / "summary.csv")
    write_csv(_percent_finer(sized, pools, measure), folder / "percent_finer.csv")
    if pools:
        plot_sizes(folder / "sizes.png", pools, measure)
    else:
        remove(folder / "sizes.png")
    if exports.coco:
        _join_coco(folder / "coco.json", finished)
    write_report(folder, finished, pools, failures, measure, scores or {})
    count = sum(part.facts.summary["count"] for part in finished)
    if len(pools) != 1:
        return Totals(len(finished), count, math.nan, "")
    return Totals(len(finished), count, float(pools[0].together.size_at(50)), pools[0].unit)


def _join_tables(path: Path, parts: list[Part]) -> None:
    """One picture's rows at a time. Grey and colour pictures differ in columns; the header has them all."""
    columns = list(dict.fromkeys(name for part in parts for name in part.facts.columns)) or ["file", "label"]
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, columns)
        writer.writeheader()
        for part in parts:
            table = io.StringIO(part.member("table.csv").decode(), newline="")
            if part.facts.columns == columns:
                table.readline()
                stream.write(table.read())
            else:
                writer.writerows(csv.DictReader(table))


def _summary(parts: list[Part], failures: dict[str, str]) -> pd.DataFrame:
    rows = [part.facts.summary | {"error": failures.get(part.facts.summary["file"], "")} for part in parts]
    measured = {row["file"] for row in rows}
    rows += [{"file": file, "error": message} for file, message in failures.items() if file not in measured]
    return pd.DataFrame(rows or {"file": [], "error": []})


def _percent_finer(parts: list[Part], pools: list[Pool], measure: MeasureSettings) -> pd.DataFrame:
    curves = [(POOLED, pool.unit, pool.together) for pool in pools]
    curves += [(part.facts.summary["file"], part.facts.summary["unit"], part.sized) for part in parts]
    return pd.DataFrame(
        {
            "file": [file for file, _, _ in curves for _ in PERCENTS],
            "percent_finer": np.tile(PERCENTS, len(curves)),
            "size": np.ravel([sized.size_at(PERCENTS) for _, _, sized in curves]),
            "unit": [unit for _, unit, _ in curves for _ in PERCENTS],
            **definition(measure),
        }
    )


def _join_coco(path: Path, parts: list[Part]) -> None:
    facts = [part.facts for part in parts]
    images = [{"file_name": f.summary["file"], "height": f.shape[0], "width": f.shape[1]} for f in facts]
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        write_coco(stream, images, (json.loads(part.member("coco.json")) for part in parts))
