"""Samples, and measuring a run again, from the command line."""

import html
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from skimage import draw

from texeltorch.models.model import TexelModel

MODEL = Path(__file__).parents[1] / "stored/texels-v1.pt"


@pytest.fixture
def searches(monkeypatch):
    """The threshold of each extraction."""
    thresholds, extract = [], TexelModel.extract

    def counted(model, image, threshold=0.0, **options):
        thresholds.append(threshold)
        return extract(model, image, threshold, **options)

    monkeypatch.setattr(TexelModel, "extract", counted)
    return thresholds


def test_another_filter_or_definition_finds_nothing_anew(run, photos, tmp_path, searches):
    line, folder = ["evaluate", f"model={MODEL}", f"images={photos}/0.png", "out=run"], tmp_path / "run"
    assert run(*line, "rois=true").status == 0
    first, content = pd.read_csv(folder / "texels.csv"), (folder / "texels.csv").read_bytes()
    threshold, least = first.score.median() + 1e-3, first.full_axis_minor_length.median() - 1e-3
    filters = [f"threshold={threshold}", f"min_size={least}", "size=minor_axis", "outline=completed"]
    stay = first[(first.score >= threshold) & (first.full_axis_minor_length >= least)]
    assert 0 < len(stay) < len(first)

    assert run("evaluate", "labels=run/labels", *filters, "out=beside").status == 0
    ended = run(*line, *filters)
    assert ended.status == 0 and "size=minor_axis in place of equivalent_diameter" in ended.out
    for name in ("run", "beside"):
        table, summary = (pd.read_csv(tmp_path / name / f"{n}.csv") for n in ("texels", "summary"))
        assert (
            table[["label", "area", "score"]].values.tolist()
            == stay[["label", "area", "score"]].values.tolist()
        )
        assert summary.removed_by_threshold[0] + summary.removed_by_min_size[0] == len(first) - len(stay)
        assert set(tifffile.imread(tmp_path / name / "labels/0.tif").flat) == {0, *stay.label}
    assert not list(folder.glob("rois/*")) and not (folder / "kept").exists()

    assert run(*line).status == 0 and (folder / "texels.csv").read_bytes() == content
    assert searches == [0]
    for threshold in (-2, -1):
        assert run(*line, f"threshold={threshold}").status == 0
        assert pd.read_csv(folder / "summary.csv").threshold[0] == threshold
    assert searches == [0, -2]
    next(folder.glob(".texeltorch/found/*")).write_bytes(b"PK\x03\x04 cut short")
    assert run(*line).status == 0 and (folder / "texels.csv").read_bytes() == content


def discs(path, median, seed):
    """A picture of 48 discs with its labels, and their widths."""
    labels = np.zeros((240, 320), np.uint8)
    widths = median * np.random.default_rng(seed).lognormal(0, 0.1, 48)
    for label, (place, width) in enumerate(zip(np.ndindex(6, 8), widths, strict=True), 1):
        labels[draw.disk(np.multiply(place, 40) + 19.7, width / 2)] = label
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((labels > 0).astype(np.uint8) * 200).save(path)
    Image.fromarray(labels).save(path.with_suffix(".labels.png"))
    return widths


def test_subfolders_or_a_column_make_samples_that_are_compared(run, tmp_path):
    medians = {"007": 16, "=fine": 16, "_$x^$ &lt 石": 24}
    widths = {
        name: [discs(tmp_path / f"photos/{name}/{i}.png", median, i) for i in range(3)]
        for name, median in medians.items()
    }
    line = ["evaluate", "labels=photos", "workers=1", "out=run"]
    assert run(*line, "pixel_size=0.5", "unit=mm", "sieves=[10,16]").status == 0

    def table(name):
        return pd.read_csv(tmp_path / f"run/{name}.csv", dtype={"sample": str})

    samples, pairs = table("samples"), table("differences")
    assert samples["sample"].tolist() == ["007", "'=fine", "_$x^$ &lt 石"] and set(samples["count"]) == {144}
    assert samples.D50.tolist() == pytest.approx([np.median(own) / 2 for own in widths.values()], rel=0.015)
    assert samples.passing_10.tolist() == pytest.approx(
        [100 * np.mean(np.less(w, 20)) for w in widths.values()], abs=2
    )
    assert ((pairs.D50_difference_low < [0, -4, -4]) & (pairs.D50_difference_high > [0, -4, -4])).all()
    assert (pairs.D50_difference_high < 0).tolist() == [False, True, True]
    middle = table("sample_curves").query("percent_finer == 50")
    assert middle.size_low.tolist() == samples.D50_low.tolist()
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "&lt 石" not in page and html.escape("_$x^$ &lt 石") in page

    rows = [
        f"{name}/{i}.png,0.5,mm,{'ab'[median > 20]}" for name, median in medians.items() for i in range(3)
    ]
    (tmp_path / "sizes.csv").write_text("\n".join(["file,pixel_size,unit,sample", *rows]), encoding="utf-8")
    assert run(*line, "pixel_size=sizes.csv").status == 0
    assert table("samples")[["sample", "pictures"]].values.tolist() == [["a", 6], ["b", 3]]
    assert table("texels")["sample"].value_counts().tolist() == [288, 144]
    shutil.rmtree(tmp_path / "photos/_$x^$ &lt 石")
    assert run(*line, "pixel_size=sizes.csv").status == 0 and not (tmp_path / "run/differences.csv").exists()


def test_a_picture_without_the_reference_fails_alone(run, tmp_path):
    discs(tmp_path / "photos/a.png", 16, 0)
    for name, value in (("a.png", 200), ("a.labels.png", 99)):  # a coin in place of four discs
        pixels = np.array(Image.open(tmp_path / "photos" / name))
        pixels[40:120, 40:120] = 0
        pixels[draw.disk((80, 80), 30)] = value
        Image.fromarray(pixels).save(tmp_path / "photos" / name)
    for name in ("b.png", "b.labels.png"):
        Image.new("L", (320, 240)).save(tmp_path / "photos" / name)
    ended = run(
        "evaluate",
        "labels=photos",
        "reference=[70,85]",
        "reference_size=24.26",
        "unit=mm",
        "workers=1",
        "out=run",
    )
    summary = pd.read_csv(tmp_path / "run/summary.csv")
    assert ended.status == 3 and "no round object" in summary.error[1]
    assert (summary["count"][0], summary.pixel_size[0]) == (44, pytest.approx(24.26 / 60, rel=0.01))
