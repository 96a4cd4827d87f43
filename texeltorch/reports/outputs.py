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
from texeltorch.measurement.filters import REMOVED
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports.coco import write_coco
from texeltorch.reports.geojson import write_geojson
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.overlay import overlay
from texeltorch.reports.page import write_report
from texeltorch.reports.parts import Part, overlay_path, part_members, part_path, read_part, write_part
from texeltorch.reports.plots import plot_sizes
from texeltorch.reports.rois import write_rois
from texeltorch.reports.samples import Pool, curve_table, differences, pools_of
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

COMPRESSION: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}


@dataclass(frozen=True)
class Totals:
    """A run in one line."""

    pictures: int
    count: int
    d50: float  # pooled; NaN if no texel was sized, or the pictures differ in unit
    unit: str
    limits: tuple[float, float]  # of d50
    samples: int
    removed: int  # by filters


def labels_path(folder: Path, name: str) -> Path:
    """Where a picture's label image lies."""
    return folder / "labels" / f"{name}.tif"


def picture_paths(folder: Path, name: str, exports: ExportSettings, is_turned: bool = False) -> list[Path]:
    """The files that `write_picture` writes: part, labels, overlay, and any exports and upright copy."""
    wanted = {"rois": exports.rois, "geojson": exports.geojson, "upright": is_turned}
    optional = [path for kind, path in _optional_paths(folder, name).items() if wanted[kind]]
    return [part_path(folder, name), labels_path(folder, name), folder / overlay_path(name), *optional]


def _optional_paths(folder: Path, name: str) -> dict[str, Path]:
    suffixes = {"rois": "zip", "geojson": "geojson", "upright": "tif"}
    return {kind: folder / kind / f"{name}.{suffix}" for kind, suffix in suffixes.items()}


def write_picture(
    folder: Path, name: str, texels: Texels, measure: MeasureSettings, exports: ExportSettings
) -> Texels:
    """Write a picture's labels, overlay and exports, and last its part file, of the texels that are returned:
    those that pass the filters."""
    measured = texels.measurement(measure)
    members = part_members(name, measured, exports)  # first, as a faulty setting stops here
    texels, picture, optional = measured.texels, texels.picture, _optional_paths(folder, name)
    part, labels, drawn, *wanted = picture_paths(folder, name, exports, picture.is_turned)
    write_labels(labels, texels)
    with replacing(drawn) as partial:
        pixels = overlay(picture, texels.labels, dots=measured.reference_outline)
        Image.fromarray(pixels).save(partial, compress_level=1)
    if exports.rois:
        with replacing(optional["rois"]) as partial:
            write_rois(partial, texels)
    if exports.geojson:
        with replacing(optional["geojson"]) as partial:
            write_geojson(partial, measured)
    if picture.is_turned:
        _write_upright(optional["upright"], picture)
    for path in {*optional.values()} - {*wanted}:  # an earlier run's would no longer fit
        remove(path)
    write_part(part, members)
    return texels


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
    pools, samples = pools_of(sized, by_sample=False), pools_of(finished, by_sample=True)
    drawn = [sample for sample in samples if len(sample.together.sizes)]
    pictures = [Pool(part.facts.summary["file"], part.facts.summary["unit"], [part]) for part in sized]
    _join_tables(folder / "texels.csv", finished)
    write_csv(_summary(finished, failures), folder / "summary.csv")
    write_csv(pd.DataFrame([one.row(measure) for one in samples] or {"sample": []}), folder / "samples.csv")
    write_csv(curve_table("file", pools + pictures, measure), folder / "percent_finer.csv")
    compared = {"sample_curves": curve_table("sample", drawn, measure), "differences": differences(drawn)}
    for name, table in compared.items():
        if len(drawn) > 1:
            write_csv(table, folder / f"{name}.csv")
        else:
            remove(folder / f"{name}.csv")
    if pools:
        plot_sizes(folder / "sizes.png", pools, drawn, measure)
    else:
        remove(folder / "sizes.png")
    if exports.coco:
        _join_coco(folder / "coco.json", finished)
    else:
        remove(folder / "coco.json")
    write_report(folder, finished, pools, samples, failures, measure, scores or {})
    rows = [part.facts.summary for part in finished]
    count, removed = sum(row["count"] for row in rows), sum(row[name] for row in rows for name in REMOVED)
    if len(pools) != 1:
        return Totals(len(rows), count, math.nan, "", (math.nan, math.nan), len(drawn), removed)
    curve = pools[0].curve
    limits = float(curve.low[50]), float(curve.high[50])
    return Totals(len(rows), count, float(curve.value[50]), pools[0].unit, limits, len(drawn), removed)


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


def _join_coco(path: Path, parts: list[Part]) -> None:
    facts = [part.facts for part in parts]
    images = [{"file_name": f.summary["file"], "height": f.shape[0], "width": f.shape[1]} for f in facts]
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        write_coco(stream, images, (json.loads(part.member("coco.json")) for part in parts))
