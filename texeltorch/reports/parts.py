"""What a finished picture leaves for the run's tables and report: one zip, so no pixels are read again."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from texeltorch.files import RUN_MARK, replacing
from texeltorch.measurement.sizes import Distribution
from texeltorch.reports.coco import annotations
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.overlay import overlay
from texeltorch.reports.tables import csv_text, utf8
from texeltorch.texels.result import Measurement

# Pixels: larger thumbnails are clearer and make a larger report.
THUMBNAIL = 480
# Pixels: where texels would be narrower than this in a thumbnail, it shows the picture's middle instead.
LEAST_THUMBNAIL_TEXEL = 18


@dataclass(frozen=True)
class Facts:
    """The small things known of one picture."""

    overlay: str  # the path of its overlay within its run folder
    shape: list[int]
    columns: list[str]  # of its texel table
    summary: dict[str, Any]
    low_score: float  # the lower quartile of its scores; NaN without any
    is_detail: bool  # whether its thumbnail shows only the middle


@dataclass(frozen=True)
class Part:
    """A part file, with its bulky members left on disk."""

    path: Path
    facts: Facts
    sized: Distribution

    def member(self, name: str) -> bytes:
        """`table.csv`, `thumbnail.jpg` or `coco.json`."""
        with zipfile.ZipFile(self.path) as archive:
            return archive.read(name)


def part_path(folder: Path, name: str) -> Path:
    """Where the part of the picture with this output name lies, once that picture is finished."""
    return folder / RUN_MARK / "parts" / f"{name}.zip"


def overlay_path(name: str) -> str:
    """Where its overlay lies within the run folder."""
    return f"overlays/{name}.png"


def part_members(name: str, measured: Measurement, exports: ExportSettings) -> dict[str, bytes]:
    """The members of a picture's part file."""
    texels, table, sized = measured.texels, measured.table, measured.sized
    widths = table["equivalent_diameter_area"] / table["pixel_size"]
    thumbnail, is_detail = _thumbnail(measured, widths.median() if len(table) else max(texels.labels.shape))
    facts = Facts(
        overlay=overlay_path(name),
        shape=list(texels.labels.shape),
        columns=list(table.columns),
        summary=measured.summary,
        low_score=float(table["score"].quantile(0.25)),
        is_detail=is_detail,
    )
    return {
        "facts.json": json.dumps(asdict(facts)).encode(),
        "sizes.bin": np.stack([sized.sizes, sized.weights]).astype("<f8").tobytes(),
        "table.csv": utf8(csv_text(table)),
        "thumbnail.jpg": thumbnail,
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
        sizes, weights = np.frombuffer(archive.read("sizes.bin"), "<f8").reshape(2, -1)
        return Part(path, Facts(**json.loads(archive.read("facts.json"))), Distribution(sizes, weights))


def _thumbnail(measured: Measurement, texel_width: float) -> tuple[bytes, bool]:
    """A JPEG overlay in which texels can be made out, and whether that took a crop."""
    texels = measured.texels
    side = int(THUMBNAIL * max(1.0, texel_width / LEAST_THUMBNAIL_TEXEL))
    top, left = (max(0, (length - side) // 2) for length in texels.labels.shape)
    window = np.s_[top : top + side, left : left + side]
    pixels = overlay(texels.picture, texels.labels, THUMBNAIL, window, measured.reference_outline)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=70, subsampling=0)
    return buffer.getvalue(), side < max(texels.labels.shape)
