"""What a finished picture leaves for the run's tables and report: one zip, so no pixels are read again."""

import io
import json
import math
import zipfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from texeltorch.files import RUN_MARK, replacing
from texeltorch.measurement.regions import equivalent_diameter
from texeltorch.measurement.sizes import Distribution
from texeltorch.reports.coco import annotations
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.overlay import (
    backdrop,
    doubt_layer,
    kind_colours,
    legend,
    outline_layer,
    review,
    scaled,
)
from texeltorch.reports.tables import csv_text, utf8
from texeltorch.texels.result import Measurement

THUMBNAIL = 480  # pixels; larger ones are clearer and make a larger report
# The report's large view is shrunk until its smaller texels are this many pixels wide...
VIEW_TEXEL = 32
VIEW_PIXELS = 2e6, 25e6  # ...but to no fewer pixels than these, and no more
LEAST_LAYER = 700  # pixels: outlines are drawn at least this long, so that they are thin on a small picture
VIEW = ("picture.jpeg", "outlines.png", "doubts.png")  # its layers, from the bottom


@dataclass(frozen=True)
class Facts:
    """The small things known of one picture."""

    overlay: str  # the path of its overlay within its run folder
    shape: list[int]
    summary: dict[str, Any]
    kinds: list[tuple[int, str, dict[str, Any]]]  # each one's number, title and summary
    columns: dict[str, list[str]]  # of each table
    legend: list[tuple[str, str]]  # the meaning and the colour of each mark


@dataclass(frozen=True)
class Part:
    """A part file, with its bulky members left on disk."""

    path: Path
    facts: Facts
    sized: Distribution

    @property
    def failure(self) -> str:
        """Why the picture is left out of all that is pooled; empty if it is not."""
        row = self.facts.summary
        return f"the model does not fit {row['file']}: {row['reason']}" * (row["verdict"] == "failed")

    def member(self, name: str) -> bytes:
        """`texels.csv`, `parts.csv`, `coco.json`, `thumbnail.jpeg` or one of VIEW."""
        with zipfile.ZipFile(self.path) as archive:
            return archive.read(name)

    def by_kind(self) -> dict[tuple[int, str], "Part"]:
        """For each kind's number and title, the picture as if it had no other."""
        return {
            (kind, title): Part(
                self.path, replace(self.facts, summary=row), _sized(self.member(f"sizes{kind}.bin"))
            )
            for kind, title, row in self.facts.kinds
        }


def part_path(folder: Path, name: str) -> Path:
    """Where the part of the picture with this output name lies, once that picture is finished."""
    return folder / RUN_MARK / "parts" / f"{name}.zip"


def overlay_path(name: str) -> str:
    """Where its overlay lies within the run folder."""
    return f"overlays/{name}.png"


def part_members(name: str, measured: Measurement, exports: ExportSettings) -> dict[str, bytes]:
    """The members of a picture's part file."""
    texels, kinds = measured.texels, measured.by_kind
    tables = {"texels.csv": measured.table} | ({"parts.csv": measured.parts} if exports.parts_csv else {})
    facts = Facts(
        overlay=overlay_path(name),
        shape=list(texels.labels.shape),
        summary=measured.summary,
        kinds=[(kind, texels.kind_titles[kind], own.statistics) for kind, own in kinds.items()],
        columns={member: list(table.columns) for member, table in tables.items()},
        legend=legend(texels),
    )
    sizes = {"sizes.bin": measured.sized} | {f"sizes{kind}.bin": own.sized for kind, own in kinds.items()}
    return {
        "facts.json": json.dumps(asdict(facts)).encode(),
        **{
            member: np.stack([one.sizes, one.weights]).astype("<f8").tobytes()
            for member, one in sizes.items()
        },
        **{member: utf8(csv_text(table)) for member, table in tables.items()},
        **_pictures(measured),
        **({"coco.json": json.dumps(annotations(texels)).encode()} if exports.coco else {}),
    }


def write_part(path: Path, members: dict[str, bytes]) -> None:
    """Write atomically, so that a part that exists is whole."""
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def read_part(path: Path) -> Part:
    """The facts and sizes in a part file."""
    with zipfile.ZipFile(path) as archive:
        return Part(path, Facts(**json.loads(archive.read("facts.json"))), _sized(archive.read("sizes.bin")))


def _sized(member: bytes) -> Distribution:
    return Distribution(*np.frombuffer(member, "<f8").reshape(2, -1))


def _pictures(measured: Measurement) -> dict[str, bytes]:
    """The thumbnail, and the layers of a view in which single outlines can be judged."""
    texels, dots, shape = measured.texels, measured.reference_outline, measured.texels.labels.shape
    widths = equivalent_diameter(measured.columns["area"]) / measured.pixel_size
    wanted = VIEW_TEXEL / np.percentile(widths, 25) if len(widths) else 0
    zoom = min(1, np.clip(wanted, *np.sqrt(np.divide(VIEW_PIXELS, math.prod(shape)))))
    under = backdrop(texels.picture, scaled(shape, zoom))
    size = scaled(shape, zoom * math.ceil(LEAST_LAYER / max(under.size)))
    layers = under, outline_layer(texels.labels, size, kind_colours(texels), dots), doubt_layer(texels, size)
    members = {}
    thumbnail = Image.fromarray(review(texels, THUMBNAIL, dots, under))
    for member, image in zip(("thumbnail.jpeg", *VIEW), (thumbnail, *layers), strict=True):
        image.save(buffer := io.BytesIO(), member.partition(".")[2], quality=75, compress_level=3)
        members[member] = buffer.getvalue()
    return members
