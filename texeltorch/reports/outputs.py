"""The files of a run: those of each picture as it finishes, then the tables and report over them all."""

import csv
import io
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pandas as pd
import tifffile

from texeltorch.files import is_edited, keep, remove, replacing
from texeltorch.images.annotations import kinds_path
from texeltorch.images.picture import Picture
from texeltorch.measurement.filters import REMOVED
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports.coco import write_coco
from texeltorch.reports.geojson import write_geojson
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.overlay import kind_colour, kind_colours, overlay
from texeltorch.reports.page import write_report
from texeltorch.reports.parts import Part, overlay_path, part_members, part_path, read_part, write_part
from texeltorch.reports.plots import plot_sizes
from texeltorch.reports.rois import write_rois
from texeltorch.reports.samples import SIZE_TABLES, Kinds, Pool, kinds_of, pools_of, size_tables, with_sizes
from texeltorch.reports.tables import utf8, write_csv
from texeltorch.texels.result import Texels

__all__ = [
    "Totals",
    "labels_path",
    "part_path",
    "picture_paths",
    "write_kinds",
    "write_labels",
    "write_picture",
    "write_run",
]

COMPRESSION: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}


@dataclass(frozen=True)
class Totals:
    """A run in one line. It leaves out the pictures whose verdict is `failed`."""

    pictures: int
    count: int
    d50: float  # pooled; NaN if no texel was sized, or the pictures differ in unit
    unit: str
    limits: tuple[float, float]  # of d50
    samples: int
    removed: int  # by filters
    kinds: dict[str, int] = field(default_factory=dict)  # the count of each, by its title
    doubtful: list[str] = field(default_factory=list)  # the files with that verdict


def labels_path(folder: Path, name: str) -> Path:
    """Where a picture's label image lies."""
    return folder / "labels" / f"{name}.tif"


def picture_paths(
    folder: Path, name: str, exports: ExportSettings, is_turned: bool = False, has_kinds: bool = False
) -> list[Path]:
    """The files that `write_picture` writes: part, labels, overlay, and those that not all pictures have."""
    wanted = {"rois": exports.rois, "geojson": exports.geojson, "upright": is_turned}
    optional = [path for kind, path in _optional_paths(folder, name).items() if wanted[kind]]
    optional += [kinds_path(labels_path(folder, name))] * has_kinds
    return [part_path(folder, name), labels_path(folder, name), folder / overlay_path(name), *optional]


def _optional_paths(folder: Path, name: str) -> dict[str, Path]:
    suffixes = {"rois": "zip", "geojson": "geojson", "upright": "tif"}
    return {kind: folder / kind / f"{name}.{suffix}" for kind, suffix in suffixes.items()}


def is_corrected(labels: Path) -> bool:
    """Whether a label image of a run folder, or the file of its kinds, is not as a run wrote it."""
    return is_edited(labels) or is_edited(kinds_path(labels))


def write_picture(
    folder: Path, name: str, texels: Texels, measure: MeasureSettings, exports: ExportSettings
) -> Texels:
    """Write a picture's labels, overlay and exports, and last its part file, of the texels that are returned:
    those that pass the filters."""
    measured = texels.measurement(measure)
    members = part_members(name, measured, exports)  # first, as a faulty setting stops here
    texels, picture, optional = measured.texels, texels.picture, _optional_paths(folder, name)
    part, labels, drawn, *wanted = picture_paths(folder, name, exports, picture.is_turned)
    if kinds_path(labels).exists() and is_corrected(labels):  # either is of little use without the other
        keep(labels, kinds_path(labels))
    write_labels(labels, texels)
    write_kinds(labels, texels)
    with replacing(drawn) as partial:
        colours = kind_colours(texels) if texels.kind_titles else None
        pixels = overlay(picture, texels.labels, dots=measured.reference_outline, colours=colours)
        partial.write_bytes(imagecodecs.png_encode(pixels, level=1, filter=imagecodecs.PNG.FILTER.UP))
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


def write_kinds(labels: Path, texels: Texels) -> None:
    """NAME.kinds.json beside the label image at `labels`, if there are kinds: a line for each label."""
    if not texels.kind_titles:
        return remove(kinds_path(labels))
    pairs = zip(texels.numbers.tolist(), texels.kinds.tolist(), strict=True)
    kinds = {number: texels.kind_titles[kind] for number, kind in pairs if kind}
    with replacing(kinds_path(labels)) as partial:
        partial.write_bytes(utf8(json.dumps(kinds, indent=0, ensure_ascii=False) + "\n"))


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
    failures = {part.facts.summary["file"]: part.failure for part in finished if part.failure} | failures
    pooled, kinds = [part for part in finished if not part.failure], kinds_of(finished)
    pools, samples = with_sizes(pools_of(pooled, by_sample=False)), pools_of(pooled, by_sample=True)
    kind_pools = {
        pool: kind_colour(kind)
        for (kind, title), own in kinds.items()
        for pool in pools_of([part for part in own if not part.failure], False, title)
    }
    _join_tables(folder / "texels.csv", finished)
    _write_size_tables(folder, finished, kinds, failures, measure)
    if pools:
        drawn = {pool: kind_pools[pool] for pool in with_sizes([*kind_pools])}
        plot_sizes(folder / "sizes.png", pools, with_sizes(samples), drawn, measure)
    else:
        remove(folder / "sizes.png")
    if exports.parts_csv:
        _join_tables(folder / "parts.csv", finished)
    else:
        remove(folder / "parts.csv")
    if exports.coco:
        _join_coco(folder / "coco.json", finished, [*kinds])
    else:
        remove(folder / "coco.json")
    write_report(folder, finished, pools, samples, kind_pools, failures, measure, scores or {})
    return _totals(pooled, pools, samples, kinds)


def _totals(pooled: list[Part], pools: list[Pool], samples: list[Pool], kinds: Kinds) -> Totals:
    def total(parts: list[Part], *names: str) -> int:
        return sum(part.facts.summary[name] for part in parts if not part.failure for name in names)

    curve = pools[0].curve if len(pools) == 1 else None
    return Totals(
        pictures=len(pooled),
        count=total(pooled, "count"),
        d50=float(curve.value[50]) if curve else math.nan,
        unit=pools[0].unit if curve else "",
        limits=(float(curve.low[50]), float(curve.high[50])) if curve else (math.nan, math.nan),
        samples=len(with_sizes(samples)),
        removed=total(pooled, *REMOVED),
        kinds={title: total(own, "count") for (_, title), own in kinds.items()},
        doubtful=[row["file"] for part in pooled if (row := part.facts.summary)["verdict"] == "doubtful"],
    )


def _write_size_tables(
    folder: Path, parts: list[Part], kinds: Kinds, failures: dict[str, str], measure: MeasureSettings
) -> None:
    """Each of SIZE_TABLES, and NAME_by_kind.csv, which has its rows once for each kind."""
    tables, errors = size_tables(parts, measure), pd.Series(failures, dtype=object)
    summary = tables["summary"].set_index("file")
    summary = summary.reindex(summary.index.union(errors.index, sort=False)).assign(error=errors)
    tables["summary"] = summary.rename_axis("file").reset_index()
    of_kinds = {key: size_tables(own, measure) for key, own in kinds.items()}
    for name in SIZE_TABLES:
        by_kind = [
            own[name].assign(kind=kind, kind_name=title * (title != str(kind) and kind > 0))
            for (kind, title), own in of_kinds.items()
            if name in own
        ]
        for file, frames in ((name, [tables[name]] if name in tables else []), (f"{name}_by_kind", by_kind)):
            if frames:
                write_csv(
                    pd.concat([frame for frame in frames if len(frame)] or frames), folder / f"{file}.csv"
                )
            else:
                remove(folder / f"{file}.csv")


def _join_tables(path: Path, parts: list[Part]) -> None:
    """One picture's rows at a time. Grey and colour pictures differ in columns; the header has them all."""
    columns = [*dict.fromkeys(name for part in parts for name in part.facts.columns[path.name])]
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, columns or ["file", "label"])
        writer.writeheader()
        for part in parts:
            table = io.StringIO(part.member(path.name).decode(), newline="")
            if part.facts.columns[path.name] == columns:
                table.readline()
                stream.write(table.read())
            else:
                writer.writerows(csv.DictReader(table))


def _join_coco(path: Path, parts: list[Part], kinds: list[tuple[int, str]]) -> None:
    facts = [part.facts for part in parts]
    images = [{"file_name": f.summary["file"], "height": f.shape[0], "width": f.shape[1]} for f in facts]
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        write_coco(stream, images, kinds, (json.loads(part.member("coco.json")) for part in parts))
