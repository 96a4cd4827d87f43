"""`task=classify` and its presets, really run."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

BLURS = {"coarse": 3, "fine": 0.5, "streaks": (0.5, 5)}
PAPERS_SAMPLES = (1, 4, 6, 10, 12, 14, 16, 18, 20, 22, 25, 27, 30, 33, 35, 41, 45, 48, 50, 59)


def write_class(folder, blur, count, side=40):
    folder.mkdir(parents=True)
    rng = np.random.default_rng([*folder.name.encode()])
    for index in range(count):
        field = ndimage.gaussian_filter(rng.normal(size=(side, side + index)), blur)
        Image.fromarray((128 + 30 * field / field.std()).clip(0, 255).astype("u1")).save(
            folder / f"{index}.png"
        )


@pytest.fixture
def dataset(tmp_path):
    for count, (name, blur) in enumerate(BLURS.items(), 4):
        write_class(tmp_path / "set" / name, blur, count)
    return tmp_path / "set"


def test_train_then_name_new_pictures_past_a_broken_one(run, dataset, tmp_path):
    assert run("train", "task=classify", "images=set", "primitives=20", "out=run").status == 0
    write_class(tmp_path / "new" / "fine", BLURS["fine"], 2, side=50)
    write_class(tmp_path / "new" / "unsorted", BLURS["streaks"], 1, side=50)
    (tmp_path / "new" / "broken.png").write_bytes(b"no picture")
    ended = run("evaluate", "task=classify", "model=run/model.pt", "images=new", "out=named")
    assert ended.status == 3 and "broken.png" in ended.err
    table = pd.read_csv(tmp_path / "named" / "predictions.csv")
    assert list(table) == ["file", "class", "probability"] and (table["probability"] > 0.5).all()
    assert table["file"].tolist() == ["fine/0.png", "fine/1.png", "unsorted/0.png"]
    assert table["class"].tolist() == ["fine", "fine", "streaks"]
    assert "Accuracy 100.00% on 2 pictures" in ended.out


def test_a_rejected_picture_has_an_empty_class_and_counts_as_wrong(run, dataset, tmp_path):
    shutil.rmtree(dataset / "fine")  # it is nearly noise
    write_class(tmp_path / "new" / "coarse", BLURS["coarse"], 1)
    Image.new("L", (40, 40)).save(tmp_path / "new" / "coarse" / "black.png")
    for reject in ("true", "false"):
        run("train", "task=classify", "images=set", "primitives=20", f"reject={reject}", f"out={reject}-run")
        ended = run(
            "evaluate", "task=classify", f"model={reject}-run/model.pt", "images=new", f"out={reject}-named"
        )
        assert ended.status == 0 and ("Like none of the classes: 1 picture" in ended.out) == (
            reject == "true"
        )
    assert (tmp_path / "true-named" / "predictions.csv").read_text().splitlines()[2] == "coarse/black.png,,"
    metrics = json.loads((tmp_path / "true-named" / "metrics.json").read_text())
    assert metrics["accuracy"] == metrics["rejected"] == 0.5
    assert pd.read_csv(tmp_path / "false-named" / "predictions.csv")["class"].notna().all()


def test_dataset_gives_five_splits_a_confusion_matrix_and_curves(run, dataset, tmp_path):
    ended = run("evaluate", "task=classify", "dataset=set", "primitives=10", "rule=paper", "out=run")
    assert "Accuracy 100.00% ± 0.00 over 5 splits" in ended.out
    table = pd.read_csv(tmp_path / "run" / "predictions.csv")
    assert len(table) == 5 * (2 + 3 + 3) and (table["file"].str.split("/").str[0] == table["class"]).all()
    events = EventAccumulator(str(tmp_path / "run")).Reload()
    assert [event.value for event in events.Scalars("accuracy/by_split")] == [1] * 5
    assert "em/objective" in events.Tags()["scalars"] and events.Tags()["images"] == ["confusion"]
    assert Image.open(tmp_path / "run" / "confusion.png").width > 300


@pytest.mark.parametrize(
    ("panel", "sweep"),
    [
        ("primitives", "primitives=5,10"),
        ("models", "models_per_class=1,2"),
        ("pictures", "train_per_class=1,2"),
    ],
)
def test_a_figure_4_sweep_gives_a_table_and_a_figure(run, dataset, tmp_path, panel, sweep):
    ended = run("evaluate", f"experiment=figure4_{panel}", "dataset=set", sweep, "splits=1", "out=run")
    assert ended.status == 0, ended.err
    assert len(pd.read_csv(tmp_path / "run" / "sweep.csv")) == 2 and (tmp_path / "run" / "sweep.png").exists()


def test_a_sweep_draws_a_line_for_each_rule(run, dataset, tmp_path):
    sweep = ["primitives=5,10", "rule=paper,discriminative", "splits=1"]
    assert run("evaluate", "experiment=figure4_primitives", "dataset=set", *sweep, "out=run").status == 0
    events = EventAccumulator(str(tmp_path / "run")).Reload()
    for rule in ("paper", "discriminative"):
        line = events.Scalars(f"sweep/accuracy_against_primitives/rule={rule}")
        assert [event.step for event in line] == [5, 10]


def test_the_curet_preset_takes_the_papers_samples_and_wants_92_of_each(run, tmp_path):
    for sample in range(1, 62):
        write_class(tmp_path / "curet" / f"sample{sample:02}", 1, 2, side=16)
    assert "sample01 has 2 pictures, not 92" in run("evaluate", "experiment=curet", "dataset=curet").err
    smaller = ["pictures_per_class=2", "splits=1", "primitives=10"]
    assert run("evaluate", "experiment=curet", "dataset=curet", *smaller, "out=run").status == 0
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert list(metrics["classes"]) == [f"sample{sample:02}" for sample in PAPERS_SAMPLES]
    shutil.rmtree(tmp_path / "curet" / "sample59")
    assert "no class folder sample59" in run("evaluate", "experiment=curet", "dataset=curet").err


def test_the_built_in_example(run, tmp_path):
    assert run("train", "task=classify", "out=run").status == 0
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["accuracy"] >= 0.95
    assert (tmp_path / "run" / "model.pt").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "images=set/fine"], "has no class folders"),
        (["train", "images=nowhere"], "nowhere is not a folder"),
        (["train", "images=with_empty"], "vacant holds no pictures"),
        (["train", "images=single"], "at least two classes"),
        (["evaluate", "dataset=single"], "at least two classes"),
        (["evaluate", "dataset=scarce"], "lone has one picture"),
        (["evaluate", "images=set"], "give model="),
        (["evaluate", "dataset=set", "images=set"], "takes neither"),
    ],
)
def test_mistakes_get_one_line(run, dataset, tmp_path, arguments, message):
    for name in ("with_empty", "single", "scarce"):
        shutil.copytree(dataset / "fine", tmp_path / name / "fine")
    (tmp_path / "with_empty" / "vacant").mkdir()
    write_class(tmp_path / "scarce" / "lone", 1, 1)
    ended = run(*arguments, "task=classify")
    assert ended.status == 1 and message in ended.err and ended.err.count("\n") == 1
