"""Verdicts, kinds and a user's labels on the command line. A model's answers are made by hand."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import texeltorch
from texeltorch.models.model import TexelModel
from texeltorch.texels.result import Texels

MODEL = Path(__file__).parents[1] / "stored/texels-v2.pt"
OUTLINE = ("evaluate", f"model={MODEL}", "images=photos", "workers=1", "out=run")


@pytest.fixture(autouse=True)
def searched(tmp_path, monkeypatch):
    """Two pictures of three squares with their truth, a model that fails on b.png, and what it searched."""
    labels, searched = np.zeros((30, 90), np.uint8), []
    for number in (1, 2, 3):
        labels[5:25, 30 * number - 25 :][:, :20] = number
    (tmp_path / "photos").mkdir()
    for name in ("a.png", "a.labels.png", "b.png", "b.labels.png"):
        Image.fromarray(labels).save(tmp_path / "photos" / name)

    def extract(model, file, **_):
        searched.append(file.file)
        fails = file.file == "b.png"
        texels = Texels.from_labels(file, labels * (labels == 3) if fails else labels)
        verdict = {"verdict": "failed", "reason": "it is unlike"} if fails else {"verdict": "good"}
        return replace(texels, kind=np.array([1, 1, 2])[-len(texels) :], kind_names=("", ""), **verdict)

    def find_parts(picture, labels, kind):
        return {"texel": np.unique(labels)[1:]}, labels

    monkeypatch.setattr(TexelModel, "extract", extract)
    monkeypatch.setattr(TexelModel, "find_parts", staticmethod(find_parts))
    monkeypatch.setattr("texeltorch.cli.texels.draw_learned", lambda *_: None)
    monkeypatch.setattr("texeltorch.reports.outputs.plot_sizes", lambda *_: None)
    return searched


def test_a_failed_picture_is_named_and_left_out_until_its_labels_are_corrected(run, tmp_path, searched):
    for more in ([], [], ["shards=2", "shard=1"], ["weighting=area"]):
        ended = run(*OUTLINE, *more)
        assert (ended.status, ended.err) == (3, "error: 1 file failed: b.png\n")
    assert "b.png: it is unlike" in ended.out and "Found 3 texels in 1 picture" in ended.out
    assert "2 of kind 1, 1 of kind 2" in ended.out and searched == ["a.png", "b.png"]
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert (metrics["pictures"], metrics["f"], metrics["f_with_failed"]) == (1, 1, 0.75)

    assert run("evaluate", "labels=run/labels", "out=same").status == 3
    (tmp_path / "run/labels/b.kinds.json").write_text('{"3": 1}')
    assert run("evaluate", "labels=run/labels", "out=corrected").status == 0
    summary = pd.read_csv(tmp_path / "corrected/summary.csv", keep_default_na=False)
    assert summary[["verdict", "count_kind_1", "count_kind_2"]].values.tolist() == [
        ["good", 2, 1],
        ["", 1, 0],
    ]


def test_parts_can_be_asked_for_later(run, tmp_path):
    run(*OUTLINE)
    run(*OUTLINE, "parts_csv=true")
    assert pd.read_csv(tmp_path / "run/parts.csv").texel.tolist() == [1, 2, 3, 3]
    run(*OUTLINE)
    assert not (tmp_path / "run/parts.csv").exists()


def test_corrected_kinds_are_measured_and_never_lost(run, tmp_path):
    run(*OUTLINE)
    folder, line = tmp_path / "run", ("evaluate", "labels=fixed", "images=photos", "workers=1", "out=new")
    shutil.copytree(folder / "labels", tmp_path / "fixed")
    assert run(*line).status == 0 and pd.read_csv(tmp_path / "new/texels.csv").kind.tolist() == [1, 1, 2, 2]
    (tmp_path / "fixed/a.kinds.json").write_text('{"1": "bean", "2": "bean"}')
    assert run(*line).status == 0
    assert pd.read_csv(tmp_path / "new/texels.csv").kind.tolist() == [1, 1, 0, 2]
    (tmp_path / "fixed/a.kinds.json").write_text("[")
    assert run(*line).err == "error: 1 file failed: a.png\n"

    (folder / "labels/a.kinds.json").write_text('{"1": "mine"}')
    tifffile.imwrite(folder / "labels/b.tif", np.ones((30, 90), np.uint8))
    assert "Kept your changes to 2 label images" in run(*OUTLINE).out
    run(*OUTLINE, "weighting=area")
    kept = [texeltorch.Annotation.read(folder / f"kept/labels/{name}.tif") for name in "ab"]
    assert [one.kinds for one in kept] == [{1: "mine"}, {3: "2"}] and kept[1].labels.all()


def test_labels_teach_only_on_request_and_again_when_they_change(run, tmp_path, monkeypatch):
    taught, model = [], texeltorch.load(MODEL)

    def discover(pictures, settings, annotations):
        kinds = {index: read(pictures[index]).kinds for index, read in annotations.items()}
        taught.append((kinds, settings.partial, settings.kinds, settings.not_examples))

    monkeypatch.setattr("texeltorch.cli.training.discover", discover)
    monkeypatch.setattr("texeltorch.cli.training.model_of", lambda *_: model)
    run("train", "images=photos", "kinds=2", "not_examples=[[0,0,9,9]]", "workers=1", "out=unaided")
    assert taught.pop() == ({}, False, 2, [[0, 0, 9, 9]])

    line = ("train", "images=photos", "labels=mine", "partial=true", "workers=1", "out=run")
    assert "no such folder" in run(*line).err
    (tmp_path / "mine").mkdir()
    assert "has no label image" in run(*line).err
    shutil.copy(tmp_path / "photos/b.labels.png", tmp_path / "mine/b.png")
    run(*line)
    assert pd.read_csv(tmp_path / "run/scores.csv").file.tolist() == ["a.png"]
    assert "Keeping the model" in run(*line).out
    (tmp_path / "mine/b.kinds.json").write_text('{"1": "bean"}')
    run(*line)
    (tmp_path / "mine/b.png").rename(tmp_path / "mine/a.png")
    run(*line)
    assert taught == [(kinds, True, "auto", None) for kinds in ({1: {}}, {1: {1: "bean"}}, {0: {}})]
    assert pd.read_csv(tmp_path / "run/scores.csv").file.tolist() == ["b.png"]

    taught.clear()
    run("train", "-m", "images=photos", "K=2,3", "workers=1", "out=sweep")
    assert len(taught) == 1


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("train images=photos partial=true", "needs labels="),
        ("train labels=photos", "images="),
        ("train kinds=some", "kinds=some"),
        ("train not_examples=0,0,9,9", "[[0,0,9,9]]"),
        ("evaluate labels=photos parts_csv=true", "needs a model"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(run, line, named):
    ended = run(*line.split())
    assert ended.status == 1 and named in ended.err
