"""report.html: one file that opens anywhere, and stays small however many pictures there are."""

import base64
import math
import os
from importlib import resources
from pathlib import Path
from urllib.parse import quote

import jinja2

from texeltorch.files import replacing
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports.parts import Part
from texeltorch.reports.plots import colours_of
from texeltorch.reports.samples import Pool, differences
from texeltorch.reports.tables import utf8

# More of each make a fuller and larger page; an overlay costs about 0.1 MB.
MOST_OVERLAYS = 48
MOST_ROWS = 1000


def write_report(
    folder: Path,
    parts: list[Part],
    pools: list[Pool],
    samples: list[Pool],
    failures: dict[str, str],
    measure: MeasureSettings,
    scores: dict[str, float],
) -> None:
    """Write the page, embedding the folder's `learned.png` and `sizes.png` where they exist."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["number"] = _number
    source = resources.files("texeltorch.reports").joinpath("report.html").read_text(encoding="utf-8")
    gallery = [
        {
            "facts": part.facts,
            "source": _data_url("jpeg", part.member("thumbnail.jpg")),
            "link": "./" + quote(os.fsencode(part.facts.overlay))
            if (folder / part.facts.overlay).exists()
            else "",
        }
        for part in sorted(parts, key=_confidence)[:MOST_OVERLAYS]
    ]
    figures = {
        name: _data_url("png", path.read_bytes())
        for name in ("learned", "sizes")
        if (path := folder / f"{name}.png").exists()
    }
    drawn = [sample for sample in samples if len(sample.together.sizes)]
    colours = colours_of(drawn)
    page = environment.from_string(source).render(
        rows=[part.facts.summary for part in parts],
        failures=list(failures.items()),
        most_rows=MOST_ROWS,
        pools=pools,
        samples=[sample.row(measure) | {"colour": colours.get(sample)} for sample in samples[:MOST_ROWS]],
        differences=differences(drawn).head(MOST_ROWS + 1).to_dict("records"),
        measure=measure,
        scores=scores,
        figures=figures,
        gallery=gallery,
    )
    with replacing(folder / "report.html") as partial:
        partial.write_bytes(utf8(page))


def _confidence(part: Part) -> tuple[bool, float]:
    """Pictures with no texels come first, then those whose weaker texels score lowest."""
    score = part.facts.low_score
    return part.facts.summary["count"] > 0, math.inf if math.isnan(score) else score


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _number(value: float) -> str:
    if math.isnan(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
