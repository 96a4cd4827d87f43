"""Each command of the README, really run."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
import yaml
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import texeltorch
from texeltorch.evaluation.scores import score


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def tags(folder):
    log = EventAccumulator(str(folder)).Reload()
    return {tag for kind in ("scalars", "images", "histograms") for tag in log.Tags()[kind]}


def test_the_kiwi_example(script, shell, tmp_path):
    ended = shell([*script("train"), "texture=kiwi", "K=4"])
    assert (ended.status, ended.err) == (0, "")
    (folder,) = (tmp_path / "outputs").iterdir()
    assert f"outputs/{folder.name}" in ended.out and "rendered" in ended.out

    views = [f"kiwi-rendered-{number}" for number in (1, 2, 3)]
    labels = [tifffile.imread(folder / "labels" / f"{view}.tif") for view in views]
    truths = [np.asarray(Image.open(folder / "pictures" / f"{view}.labels.png")) for view in views]
    f = np.mean([score(truth, found)["f"] for truth, found in zip(truths[1:], labels[1:], strict=True)])
    assert metrics(folder)["f"] == pytest.approx(f) and f > 0.8
    assert {"recall", "precision", "error"} < metrics(folder).keys() and f"F {f:.3f}" in ended.out

    count = sum(len(np.unique(found)) - 1 for found in labels)
    assert len(pd.read_csv(folder / "texels.csv")) == count and f"Found {count} texels" in ended.out
    assert sorted(path.stem for path in folder.glob("overlays/*.png")) == views
    assert np.asarray(Image.open(folder / "learned.png")).std() > 0
    assert yaml.safe_load((folder / "config.yaml").read_text())["K"] == 4
    assert torch.load(folder / "model.pt", weights_only=True)["version"] == 2
    expected = {"mdl/total", "em/objective", "union/nodes", "histogram/similarity", "overlays/1", "final/f"}
    assert expected <= tags(folder)


def test_a_saved_model_gives_the_results_of_its_run(run, outline, assert_same_results, tmp_path):
    assert run("evaluate", *outline, "out=again").status == 0
    assert_same_results(tmp_path / "again")


def test_python_gives_the_labels_of_the_command(photos, trained):
    texels = texeltorch.learn(photos, refine=False).extract(photos / "2.png")
    np.testing.assert_array_equal(texels.labels, tifffile.imread(trained / "labels" / "2.tif"))


def test_calibration_and_exports_reach_the_files(run, trained, photos, tmp_path):
    settings = ["pixel_size=0.5", "unit=µm", "rois=true", "coco=true", "out=run"]
    assert run("evaluate", f"model={trained}/model.pt", f"images={photos}/[01].png", *settings).status == 0
    table, in_pixels = pd.read_csv(tmp_path / "run/texels.csv"), pd.read_csv(trained / "texels.csv")
    np.testing.assert_allclose(table["area"], in_pixels["area"][in_pixels["file"] < "2"] / 4)
    assert set(table["unit"]) == {"um"} and (tmp_path / "run/rois/1.zip").exists()
    assert len(json.loads((tmp_path / "run/coco.json").read_text())["annotations"]) == len(table)


@pytest.mark.parametrize("given", ["run", "images", "alone"])
def test_corrected_labels_give_the_same_tables(run, trained, photos, tmp_path, given):
    shutil.copytree(trained, tmp_path / "run")
    labels = tmp_path / "run/labels"
    if given != "run":
        labels = labels.rename(tmp_path / "corrected")
    found = tifffile.imread(labels / "0.tif")
    tifffile.imwrite(labels / "0.tif", found * (found != 1))
    assert (
        run("evaluate", f"labels={labels}", "out=new", *[f"images={photos}"] * (given == "images")).status
        == 0
    )
    table, before = pd.read_csv(tmp_path / "new/texels.csv"), pd.read_csv(trained / "texels.csv")
    kept = before[(before["file"] != "0.png") | (before["label"] != 1)]
    assert table[["label", "area"]].values.tolist() == kept[["label", "area"]].values.tolist()
    assert given == "alone" or list(table) == list(before)


def test_a_sweep_names_its_runs_and_plots_them(run, photos, tmp_path):
    ended = run("train", "experiment=states", f"images={photos}/0.png", "K=2,4", "seed=0,1", "out=sweep")
    assert ended.status == 0, ended.err
    table = pd.read_csv(tmp_path / "sweep/sweep.csv")
    assert list(table["run"]) == ["K=2,seed=0", "K=2,seed=1", "K=4,seed=0", "K=4,seed=1"]
    folders = [tmp_path / "sweep" / name for name in table["run"]]
    assert list(table["f"]) == pytest.approx([metrics(folder)["f"] for folder in folders])
    assert all(tags(folder) == tags(folders[0]) for folder in folders)
    settings = texeltorch.load(folders[1] / "model.pt").settings
    assert (settings.K, settings.seed, settings.refine) == (2, 1, False)
    assert {"sweep/f_against_K", "sweep/mdl_against_K"} <= tags(tmp_path / "sweep")
    assert (tmp_path / "sweep/sweep.png").exists()


def test_a_preset_of_ones_own(run, photos, tmp_path):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/lab.yaml").write_text("# @package _global_\npixel_size: 2\nunit: mm\n")
    assert (
        run("evaluate", "--config-dir", "mine", "experiment=lab", f"labels={photos}", "out=run").status == 0
    )
    assert set(pd.read_csv(tmp_path / "run/texels.csv")["unit"]) == {"mm"}
    for text, named in [
        ("unit: mm", "@package"),
        ("unit: [mm", "line 1"),
        ("# @package _global_\nKK: 3", "KK"),
    ]:
        (tmp_path / "mine/experiment/lab.yaml").write_text(text)
        ended = run("evaluate", "--config-dir", "mine", "experiment=lab")
        assert ended.status == 1 and ended.err.count("\n") == 1 and named in ended.err


def test_a_sweep_goes_on_past_a_bad_run(run, photos, tmp_path):
    ended = run("train", f"images={photos}/0.png", "-m", "K=0,2", "refine=false", "out=sweep")
    assert ended.status == 1 and re.fullmatch(r"error: K=0: .*\n", ended.err)
    assert list(pd.read_csv(tmp_path / "sweep/sweep.csv")["K"]) == [2]


@pytest.fixture
def dataset(photos, tmp_path):
    """Two textures of two pictures each."""
    for path in photos.iterdir():
        texture = tmp_path / "dataset" / ("first" if path.name < "2" else "second")
        texture.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, texture)
    return tmp_path / "dataset"


def test_the_protocol_trains_on_each_picture_and_tests_on_the_others(run, dataset, photos, tmp_path):
    assert run("evaluate", f"dataset={dataset}", "refine=false", "workers=1", "out=run").status == 0
    table = pd.read_csv(tmp_path / "run/pictures.csv")
    pairs = [(train[-5], test[-5]) for train, test in zip(table["train"], table["test"], strict=True)]
    assert pairs == [("0", "1"), ("1", "0"), ("2", "3"), ("3", "2")]
    found = texeltorch.learn(photos / "0.png", refine=False).extract(photos / "1.png").labels
    assert table["f"][0] == pytest.approx(score(np.asarray(Image.open(photos / "1.labels.png")), found)["f"])
    means, written = table.groupby("texture")["f"].mean(), metrics(tmp_path / "run")
    assert (written["f"], written["sd"]["f"]) == pytest.approx((means.mean(), means.std()), abs=1e-5)
    curve = pd.read_csv(tmp_path / "run/precision_recall.csv")
    assert curve["recall"].is_monotonic_decreasing and curve["recall"][0] > 0.5
    assert written["best"]["f"] == pytest.approx(curve["f"].max(), abs=1e-5)


def test_a_texture_with_nothing_learned_counts_against_the_mean(run, dataset, tmp_path):
    Image.new("RGB", (200, 150), "grey").save(dataset / "first/0.png")
    ended = run("evaluate", f"dataset={dataset}/first", "train_on=first", "refine=false", "out=run")
    assert ended.status == 0 and "Nothing repeats in 0.png" in ended.out
    assert (metrics(tmp_path / "run")["f"], metrics(tmp_path / "run")["error"]) == (0, None)


def test_one_command_gives_table_1_and_figure_6(run, dataset, tmp_path):
    ended = run("evaluate", "experiment=table1", f"dataset={dataset}/first", "train_on=first", "out=run")
    assert ended.status == 0, ended.err
    lines = (tmp_path / "run/table.md").read_text().splitlines()
    rows = {cells[1]: cells[2:-1] for line in lines if (cells := [c.strip() for c in line.split("|")])}
    assert rows["%"] == ["K2", "K3", "K4", "K5", "K6", "heuristic"]
    folders = [tmp_path / "run" / f"column={name}" for name in rows["%"]]
    assert rows["Recall"] == [f"{100 * metrics(folder)['recall']:.1f}" for folder in folders]
    configs = [yaml.safe_load((folder / "config.yaml").read_text()) for folder in folders]
    assert [(c["K"], c["costs"]) for c in configs] == [*((k, "mdl") for k in range(2, 7)), (4, "heuristic")]
    assert (tmp_path / "run/precision_recall.png").exists()
