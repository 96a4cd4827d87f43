"""A run's tables and report."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO

from texeltorch.images.picture import Picture
from texeltorch.images.render import render
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports import page
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.outputs import part_path, picture_paths, write_picture, write_run
from texeltorch.texels.result import Texels

NAMES = ["=1+1.png", '<b>"é",</b>\n.png', "blank.png"]
RUN_FILES = ("texels.csv", "summary.csv", "percent_finer.csv", "sizes.png", "coco.json", "report.html")
RUN_FILES += ("samples.csv", "sample_curves.csv", "differences.csv")
VIEW = render("buttons", 0, shape=(90, 120), diameter=18)


def found(name, pixels, labels, expected_f=0.9, **calibration):
    texels = Texels.from_labels(Picture(pixels, name=name, **calibration), labels)
    return replace(texels, scores=np.ones(len(texels)), expected_f=expected_f, verdict="good")


def run(folder, results, failures, measure):
    exports = ExportSettings(rois=True, coco=True)
    for i, texels in enumerate(results):
        write_picture(folder, f"day/{i}", texels, measure, exports)
    parts = [part_path(folder, f"day/{i}") for i in range(len(results))]
    return write_run(folder, parts, failures, measure, exports)


@pytest.fixture(scope="module")
def results():
    pixels, labels = VIEW.picture.pixels, VIEW.labels
    grey = found(NAMES[1], pixels[:60, :, :1], labels[:60], 0.8)
    return [found(NAMES[0], pixels, labels), grey, found(NAMES[2], pixels, 0 * labels)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, results):
    folder = tmp_path_factory.mktemp("run")
    run(folder, results, {"<i>.jpg": "<i>.jpg is damaged"}, MeasureSettings(0.5, "mm"))
    return folder


def test_the_texel_table_joins_grey_and_colour_pictures_and_keeps_names_text(folder, results):
    table = pd.read_csv(folder / "texels.csv")
    assert table.file.tolist() == ["'=1+1.png"] * len(results[0]) + [NAMES[1]] * len(results[1])
    expected = pd.concat([texels.table for texels in results[:2]])
    np.testing.assert_allclose(table.area, expected.area / 4)
    for name in ("intensity_mean", "intensity_mean-2", "orientation"):
        np.testing.assert_allclose(table[name], expected[name])
    assert set(table.unit) == {"mm"}


def test_the_summary_and_curves_follow_from_the_texel_table(folder, results):
    table, summary, curves = (
        pd.read_csv(folder / f"{n}.csv") for n in ("texels", "summary", "percent_finer")
    )
    assert summary["count"].tolist()[:3] == [len(texels) for texels in results]
    assert summary.area_fraction[0] == pytest.approx((VIEW.labels > 0).mean())
    assert (summary.file[3], summary.error[3]) == ("<i>.jpg", "<i>.jpg is damaged")
    inner = table[~table.touches_border]

    def median(rows):
        rows = rows.sort_values(["equivalent_diameter_area", "edge_weight"])
        finer = rows.edge_weight.cumsum() - rows.edge_weight / 2
        return np.interp(rows.edge_weight.sum() / 2, finer, rows.equivalent_diameter_area)

    medians = [median(rows) for _, rows in inner.groupby("file", sort=False)]
    assert summary.D50.tolist()[:2] == pytest.approx(medians)
    middle = curves[curves.percent_finer == 50]
    assert middle["size"].tolist() == pytest.approx([median(inner), *medians])


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")  # inside pycocotools
def test_pycocotools_reads_the_same_labels(folder, results):
    coco = COCO(folder / "coco.json")
    for image, texels in zip(coco.loadImgs(coco.getImgIds()), results, strict=True):
        labels = np.zeros((image["height"], image["width"]), int)
        for entry in coco.loadAnns(coco.getAnnIds(image["id"])):
            labels[coco.annToMask(entry) > 0] = entry["label"]
        assert np.array_equal(labels, np.append(0, texels.numbers)[texels.labels])


def test_the_report_is_self_contained_escaped_and_doubtful_first(folder):
    text = (folder / "report.html").read_text(encoding="utf-8")
    assert [html.unescape(name) for name in re.findall(r"<figcaption>([^<]*)<span>", text)] == NAMES[::-1]
    assert "<i>" not in text and "&lt;i&gt;.jpg is damaged" in text
    assert re.findall(r'src="(\w+):', text) == ["data"] * text.count("<img") == ["data"] * (1 + 3 * 4)
    links = {*re.findall(r'href="(?!#|data:)([^"]*)"', text)}
    assert [(folder / link).exists() for link in links] == [True] * 3


def test_the_report_is_bounded(tmp_path, results, monkeypatch):
    monkeypatch.setattr(page, "MOST_OVERLAYS", 2)
    monkeypatch.setattr(page, "MOST_VIEW_BYTES", 1)
    monkeypatch.setattr(page, "MOST_ROWS", 2)
    run(tmp_path, results, {}, MeasureSettings())
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (text.count("<figure"), text.count('<img class="outlines"')) == (2, 1)
    assert text.partition("Pictures</h2>")[2].count('<td class="name">') == 2


def test_pixels_and_micrometres_are_never_pooled(tmp_path, results):
    calibrated = found("b.tif", VIEW.picture.pixels, VIEW.labels, pixel_size=3.0, unit="um")
    assert np.isnan(run(tmp_path, [results[0], calibrated], {}, MeasureSettings()).d50)
    curves = pd.read_csv(tmp_path / "percent_finer.csv").query("file == '(pooled)' and percent_finer == 50")
    assert curves.unit.tolist() == ["px", "um"]
    assert curves["size"].iloc[1] == pytest.approx(3 * curves["size"].iloc[0])


@pytest.mark.parametrize("pictures", [0, 1])
def test_a_run_without_texels_still_writes_readable_tables(tmp_path, results, pictures):
    totals = run(tmp_path, results[2 : 2 + pictures], {"a.png": "damaged"}, MeasureSettings())
    assert (totals.pictures, totals.count) == (pictures, 0)
    assert pd.read_csv(tmp_path / "texels.csv").empty and pd.read_csv(tmp_path / "percent_finer.csv").empty
    assert "No texel could be sized" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_listed_files_are_exactly_those_written(folder):
    exports = ExportSettings(rois=True, coco=True)
    listed = {path for i in range(3) for path in picture_paths(folder, f"day/{i}", exports)}
    written = {path for path in folder.rglob("*.*") if path.is_file()}
    assert written == listed | {folder / n for n in RUN_FILES}
