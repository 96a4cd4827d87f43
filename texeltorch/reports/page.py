"""report.html: one file that opens anywhere, and stays small however many pictures there are."""

import base64
import math
import os
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from texeltorch.files import replacing
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports.overlay import DOUBT, DOUBTFUL, MISS
from texeltorch.reports.parts import VIEW, Part
from texeltorch.reports.plots import colours_of
from texeltorch.reports.samples import Pool, differences, with_sizes
from texeltorch.reports.tables import utf8

# More of each make a fuller and larger page.
MOST_OVERLAYS = 48
MOST_ROWS = 1000
MOST_VIEW_BYTES = 24e6  # of large views. The pictures past this open their file in overlays/ instead.
WORST_FIRST = ("failed", "doubtful", "good", "")


def write_report(
    folder: Path,
    parts: list[Part],
    pools: list[Pool],
    samples: list[Pool],
    kinds: dict[Pool, str],
    failures: dict[str, str],
    measure: MeasureSettings,
    scores: dict[str, float],
) -> None:
    """Write the page, embedding the folder's `learned.png` and `sizes.png` where they exist."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["number"] = _number
    source = resources.files("texeltorch.reports").joinpath("report.html").read_text(encoding="utf-8")
    parts, misfits = (
        sorted(parts, key=_confidence),
        {part.facts.summary["file"] for part in parts if part.failure},
    )
    figures = {
        name: _data_url(path.name, path.read_bytes())
        for name in ("learned", "sizes")
        if (path := folder / f"{name}.png").exists()
    }
    drawn = with_sizes(samples)
    colours = colours_of(drawn)
    page = environment.from_string(source).render(
        rows=[part.facts.summary | {"link": _link(folder, part)} for part in parts],
        failures=[(file, message) for file, message in failures.items() if file not in misfits],
        most_rows=MOST_ROWS,
        pools=pools,
        samples=[sample.row(measure) | {"colour": colours.get(sample)} for sample in samples[:MOST_ROWS]],
        kinds=[kind.row(measure) | {"colour": colour} for kind, colour in [*kinds.items()][:MOST_ROWS]],
        marks={"doubt": DOUBT, "miss": MISS, "doubtful": DOUBTFUL},
        differences=differences(drawn).head(MOST_ROWS + 1).to_dict("records"),
        measure=measure,
        scores=scores,
        figures=figures,
        gallery=_gallery(parts[:MOST_OVERLAYS]),
    )
    with replacing(folder / "report.html") as partial:
        partial.write_bytes(utf8(page))


def _gallery(parts: list[Part]) -> list[dict[str, Any]]:
    """Each picture's thumbnail, and the layers of its large view while there is room."""
    gallery, room = [], MOST_VIEW_BYTES
    for part in parts:
        layers = {name: part.member(name) for name in VIEW if room > 0}
        room -= sum(map(len, layers.values()))
        layers["thumbnail.jpeg"] = part.member("thumbnail.jpeg")
        sources = {name.partition(".")[0]: _data_url(name, content) for name, content in layers.items()}
        gallery.append({"facts": part.facts, "sources": sources})
    return gallery


def _confidence(part: Part) -> tuple[int, bool, float]:
    """By verdict; then pictures with no texels, and then by the F to expect."""
    row = part.facts.summary
    return (
        WORST_FIRST.index(row["verdict"]),
        row["count"] > 0,
        1 if math.isnan(row["expected_f"]) else row["expected_f"],
    )


def _link(folder: Path, part: Part) -> str:
    return "./" + quote(os.fsencode(part.facts.overlay)) if (folder / part.facts.overlay).exists() else ""


def _data_url(name: str, content: bytes) -> str:
    return f"data:image/{name.partition('.')[2]};base64,{base64.b64encode(content).decode()}"


def _number(value: float) -> str:
    if math.isnan(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
