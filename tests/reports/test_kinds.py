"""Kinds, parts and verdicts in tables, exports, the report and notebooks, from texels made by hand."""

import base64
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import roifile
from matplotlib.figure import Figure
from PIL import Image, ImageColor
from pycocotools.coco import COCO

import texeltorch
from texeltorch.images.annotations import Annotation, kind_names_of
from texeltorch.images.picture import Picture
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports import notebook
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.outputs import part_path, write_picture, write_run
from texeltorch.reports.overlay import DOUBT, MISS, kind_colour
from texeltorch.texels.result import Texels

BEAN, RICE = "=bean", "<i>$x^$ 石"
SIDES = [20, 6, 21, 7, 22, 23]  # of squares in a row, 30 px apart; the small ones are rice


def corners(picture, labels, kind):
    """Stands in for a model's `find_parts`: the top left pixel of each texel."""
    numbers, firsts = (values[1:] for values in np.unique(labels, return_index=True))
    image = np.zeros_like(labels)
    image.flat[firsts] = numbers
    return {"texel": numbers, "area": np.ones(len(numbers)), "node": kind}, image


def squares(name="a.png", sides=SIDES, **fields):
    labels = np.zeros((60, 200), np.int32)
    for i, side in enumerate(sides):
        labels[5 : 5 + side, 5 + 30 * i :][:, :side] = i + 1
    kinds = {i: BEAN if side > 10 else RICE for i, side in enumerate(sides, 1)}
    picture = Picture(np.full((60, 200, 3), 200, np.uint8), name=name)
    texels = Texels.from_labels(picture, Annotation(labels, kinds), (BEAN, RICE))
    probability = np.where(np.arange(len(sides)) == 4, 0.5, 0.95)
    known = {"probability": probability, "verdict": "good", "expected_f": 0.9, "find_parts": corners}
    return replace(texels, **known | fields)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, measure = tmp_path_factory.mktemp("run"), MeasureSettings(2, "mm", edge_correction=False)
    results = [
        squares("x/a.png", misses=np.array([[20, 35, 40, 55]])),
        squares("y/b.png", [24, 25], verdict="doubtful", reason="many are faint"),
        squares("y/text.png", [3] * 6, verdict="failed", reason="<b>unlike</b>"),
    ]
    exports = ExportSettings(rois=True, coco=True, geojson=True, parts_csv=True)
    for i, texels in enumerate(results):
        write_picture(folder, str(i), texels, measure, exports)
    return folder, write_run(folder, [part_path(folder, str(i)) for i in range(3)], {}, measure, exports)


def median_width(sides):
    return pytest.approx(np.median(sides) * 2 * np.sqrt(4 / np.pi))


def test_a_failed_picture_keeps_its_rows_and_is_in_nothing_pooled(run):
    folder, totals = run
    assert (totals.pictures, totals.count, totals.d50) == (2, 8, median_width([*SIDES, 24, 25]))
    assert (totals.kinds, totals.doubtful) == ({BEAN: 6, RICE: 2}, ["y/b.png"])
    summary, samples, table = (pd.read_csv(folder / f"{n}.csv") for n in ("summary", "samples", "texels"))
    assert summary.verdict.tolist() == ["good", "doubtful", "failed"] and summary["count"][2] == 6
    assert summary.error.notna().tolist() == [False, False, True] and "unlike" in summary.error[2]
    assert samples[["pictures", "count"]].values.tolist() == [[1, 6], [1, 2]]
    assert (table.verdict == "failed").tolist() == [False] * 8 + [True] * 6
    middle = pd.read_csv(folder / "percent_finer.csv").query("percent_finer == 50").set_index("file")["size"]
    assert (middle["(pooled)"], middle["y/text.png"]) == (pytest.approx(totals.d50), median_width(3))
    assert pd.read_csv(folder / "differences.csv").D50_difference[0] == pytest.approx(
        np.subtract(*samples.D50)
    )


def test_each_kind_has_its_counts_and_sizes(run):
    folder, _ = run
    summary, rows = (pd.read_csv(folder / f"{name}.csv") for name in ("summary", "summary_by_kind"))
    assert summary[[f"count_kind_{BEAN}", f"count_kind_{RICE}"]].values.tolist() == [[4, 2], [2, 0], [0, 6]]
    assert rows["count"].tolist() == [4, 2, 0, 2, 0, 6] and rows.kind.tolist() == [1, 1, 1, 2, 2, 2]
    assert rows.kind_name.unique().tolist() == ["'" + BEAN, RICE]
    assert rows.groupby("file").area_fraction.sum().tolist() == pytest.approx(summary.area_fraction.tolist())
    curves = pd.read_csv(folder / "percent_finer_by_kind.csv").query(
        "percent_finer == 50 and file == '(pooled)'"
    )
    assert curves["size"].tolist() == [median_width(range(20, 26)), median_width([6, 7])]
    assert pd.read_csv(folder / "samples_by_kind.csv")["count"].tolist() == [4, 2, 2, 0]


def test_a_filter_counts_what_it_removed_of_each_kind():
    kinds = squares().measurement(MeasureSettings(min_size=23)).by_kind
    assert [kinds[kind].statistics["removed_by_min_size"] for kind in (1, 2)] == [1, 2]


def test_exports_show_the_kinds(run):
    folder, kinds = run[0], [1, 2, 1, 2, 1, 1]
    coco = COCO(folder / "coco.json")
    assert [coco.cats[entry["category_id"]]["name"] for entry in coco.imgToAnns[1]][:2] == [BEAN, RICE]
    rois = roifile.roiread(folder / "rois/0.zip")
    assert [roi.group for roi in rois] == kinds and RICE in rois[1].props
    features = json.loads((folder / "geojson/0.geojson").read_text())["features"]
    assert [feature["properties"]["kind"] for feature in features] == kinds
    drawn = Image.open(folder / "overlays/0.png")
    assert [drawn.getpixel((5 + 30 * i, 5)) for i in range(6)] == [
        ImageColor.getrgb(kind_colour(k)) for k in kinds
    ]
    assert Annotation.read(folder / "labels/0.tif").kinds == {
        i: (BEAN, RICE)[k - 1] for i, k in enumerate(kinds, 1)
    }


def test_parts_follow_their_texels_numbers_and_the_calibration(run):
    rice = squares()[[1, 3]]
    assert rice.parts[["texel", "node", "area"]].values.tolist() == [[2, 2, 1], [4, 2, 1]]
    assert np.argwhere(rice.part_labels).tolist() == [[5, 35], [5, 95]]
    parts = pd.read_csv(run[0] / "parts.csv")
    assert parts.groupby("file").size().tolist() == [6, 2, 6] and set(parts.area) == {4}
    with pytest.raises(texeltorch.TexeltorchError, match="only texels that a model has found"):
        len(squares(find_parts=None).parts)


def test_the_report_leads_with_verdicts_and_marks_doubts_on_a_layer_of_their_own(run):
    text = (run[0] / "report.html").read_text(encoding="utf-8")
    assert text.index("y/text.png") < text.index("y/b.png") < text.index("<figure") < text.index("x/a.png")
    assert "&lt;b&gt;unlike" in text and "&lt;i&gt;$x^$ 石" in text and RICE not in text
    encoded = re.findall(r'class="doubts" alt="" src="data:image/png;base64,([^"]*)', text)[2]
    layer = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGBA")
    layer = np.asarray(layer.resize((200, 60), Image.Resampling.NEAREST))
    hatched, boxed = ((layer[..., :3] == ImageColor.getrgb(colour)).all(2) for colour in (DOUBT, MISS))
    assert np.array_equal(hatched, squares().labels == 5) and not boxed[:34].any()
    assert layer[35:56, 20:41, 3].any() and not layer[38:53, 23:38, 3].any()


@pytest.mark.parametrize(
    ("names", "ordered", "kinds"),
    [
        (["rice", "bean", "rice"], ("rice", "bean"), [1, 2, 1, 0]),
        (["2", "2", "1"], ("", ""), [2, 2, 1, 0]),
        (["3", "bean", "2024"], ("2024", "bean", ""), [3, 2, 1, 0]),
        (["3"], ("", "", ""), [3, 0, 0, 0]),
    ],
)
def test_a_users_kinds_are_numbered_by_frequency_unless_they_are_numbers(names, ordered, kinds):
    annotation = Annotation(np.array([[1, 2, 3, 9]]), dict(enumerate(names, 1)))
    assert kind_names_of([annotation.kinds]) == ordered
    assert Texels.from_labels(annotation.labels, annotation).table.kind.tolist() == kinds


def test_texels_index_like_an_array():
    texels = squares()
    assert (texels[0].area, texels[-1].label, texels[np.int64(1)].kind_name) == (400, 6, RICE)
    assert [texel.area for texel in texels] == [side**2 for side in SIDES]
    for key in (texels.kind == 2, texels.table.area < 100, slice(1, 4, 2), [3, 1]):
        rice = texels[key]
        assert rice.table.label.tolist() == [2, 4] and np.count_nonzero(rice.labels) == 36 + 49
    assert len(texels[[]]) == 0
    for key in (6, np.ones(5, bool)):
        with pytest.raises(IndexError):
            texels[key]


def test_a_result_and_a_model_display_as_pictures():
    axes = Figure().subplots()
    squares().show(axes)
    assert axes.get_xlim() == (-0.5, 199.5) and "good" in axes.get_title()
    assert [text.get_text() for text in axes.get_legend().get_texts()][::2] == [
        f"{BEAN} (4)",
        "doubtful (1)",
    ]
    model = texeltorch.load(Path(__file__).parents[1] / "stored/texels-v2.pt", "cpu")
    for png in (squares()._repr_png_(), notebook.png(model)):
        assert np.asarray(Image.open(io.BytesIO(png))).std() > 10
