"""A mistake gets one line that names it, a non-zero exit, and no folder left behind."""

import io
import shlex
import shutil

import pytest
import yaml
from PIL import Image

from texeltorch.cli import console
from texeltorch.cli.main import main


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("train k=3", "did you mean K?"),
        ("train imges=x", "did you mean images?"),
        ("train +foo=1", "+foo=1"),
        ("train --images x", "--images"),
        ("train K=abc", "K=abc"),
        ("train K=0", "K=0"),
        ("train 'K=${nowhere}'", "nowhere"),
        ("train costs=best", "mdl, heuristic"),
        ("train task=cluster", "classify, texels"),
        ("train task=classify K=3", "K is not a setting"),
        ("train task=classify plane=first", "give a number from 0"),
        ("train experiment=none_such", "states"),
        ("train experiment=table1", "evaluate"),
        ("train texture=marmalade", "texture=marmalade"),
        ("train texture=kiwi images=x", "not both"),
        ("train images=missing.jpg", "missing.jpg"),
        ("train images=", "images="),
        ("train images=text.png", "text.png"),
        ("train images=blank.png", "repeat"),
        ("train images=blank.png device=tpu", "device=tpu"),
        ("train images=blank.png pixel_size=2", "unit"),
        ("train images=blank.png pixel_size=sizes.csv", "sizes.csv"),
        ("train images=blank.png pixel_size=0.05mm", "write pixel_size=0.05 unit=mm"),
        ("train images=blank.png channels=DAPI", "it has 0 red, 1 green, 2 blue"),
        ("train images=blank.png workers=0", "workers=0"),
        ("train images=blank.png out=.", "already holds other files"),
        ("train images=blank.png out=text.png", "text.png"),
        ("train 'out=${x}'", "${"),
        ("train 'roi=[1,2'", "roi=[1,2"),
        ("train min_size=-1", "min_size=-1"),
        ("train min_size=2mm", "min_size=2mm"),
        ("train min_size=5 max_size=2", "max_size=2"),
        ("train threshold=nan", "threshold=nan"),
        ("train holes=none", "outlined, open, filled"),
        ("train sieves=[0,2]", "sieves"),
        ("train reference=[1,2]", "reference_size=24.26 unit=mm"),
        ("train reference_size=24 unit=mm", "reference=[x,y]"),
        ("train reference=[1,2,3] reference_size=24 unit=mm", "give a point"),
        ("train reference=[1,2] reference_size=24 unit=mm pixel_size=1", "not both"),
        ("evaluate", "model=RUN/model.pt"),
        ("evaluate model=text.png", "images="),
        ("evaluate model=text.png images=blank.png", "text.png is damaged"),
        ("evaluate model=missing.pt images=blank.png", "missing.pt"),
        ("evaluate model=x images=y diameter=40", "diameter has no effect"),
        ("evaluate model=x images=y shards=2 shard=2", "shard=2"),
        ("evaluate labels=missing", "missing"),
        ("evaluate dataset=.", "NAME.labels.png"),
    ],
)
def test_one_line_names_the_mistake(run, tmp_path, line, named):
    (tmp_path / "text.png").write_text("not a picture")
    Image.new("RGB", (80, 60), "grey").save(tmp_path / "blank.png")
    ended = run(*shlex.split(line))
    assert ended.status == 1 and ended.err.count("\n") == 1 and named in ended.err
    assert not list(tmp_path.glob("outputs/*"))


@pytest.mark.parametrize(
    ("typed", "working"),
    [
        ("train K=2,3", "-m K=2,3"),
        ("train roi=1,2,3,4", "roi=[1,2,3,4]"),
        ("train images=my holiday photos K=3", "'images=my holiday photos' K=3"),
        ("train reference=10,20", "reference=[10,20]"),
        ("train sieves=2,4", "sieves=[2,4]"),
        ("train min_size=2,5", "min_size=2.5"),
        ("train photo.jpg", "images=photo.jpg"),
        ("train texture=é", """'texture="é"'"""),
        ("evaluate shards=2", "-m shards=2"),
        ("train pixel_size=0,05 unit=mm", "pixel_size=0.05 unit=mm"),
        ("train -m pixel_size=0,05 K=2,3", "-m pixel_size=0.05 K=2,3"),
        ("train diameter=12,5", "diameter=12.5"),
    ],
)
def test_the_message_shows_the_working_line(run, monkeypatch, typed, working):
    monkeypatch.setattr("sys.argv", ["program"])
    assert shlex.split(run(*typed.split()).err.partition("program")[2]) == shlex.split(working)


@pytest.mark.parametrize("sweep", [[], ["-m"]])
@pytest.mark.parametrize("name", ["2024.10", "a, b [1] (é) 石", "x=1&y#~'\"", "${HOME}"])
def test_paths_are_taken_as_typed(run, photos, tmp_path, name, sweep):
    out = f"{name} out".replace("$", "")
    (tmp_path / name).mkdir()
    shutil.copy(photos / "0.labels.png", tmp_path / name / "a.png")
    ended = run("evaluate", *sweep, f"labels={name}", f"out={out}")
    assert ended.status == 0, ended.err
    assert (tmp_path / out / "labels" / "a.tif").exists()
    assert yaml.safe_load((tmp_path / out / "config.yaml").read_text())["labels"].endswith(name)


@pytest.mark.parametrize("name", ["${HOME}", "${"])
def test_a_runs_labels_lead_back_to_its_pictures_whatever_their_folder_is_called(run, photos, tmp_path, name):
    shutil.copytree(photos, tmp_path / name)
    assert run("evaluate", f"labels={name}", f"images={name}/0.png", "out=run").status == 0
    assert run("evaluate", "labels=run/labels", "out=again").status == 0
    assert (tmp_path / "again/texels.csv").read_bytes() == (tmp_path / "run/texels.csv").read_bytes()


def test_single_quotes_that_cmd_passes_on_are_taken_off(run, photos, tmp_path):
    words = f"labels={photos} images={photos}/0.png 'roi=[0, 0, 90, 80]' 'channels=[red,2]' out='my run'"
    assert run("evaluate", *words.split()).status == 0
    config = yaml.safe_load((tmp_path / "my run/config.yaml").read_text())
    assert (config["roi"], config["channels"]) == ([0, 0, 90, 80], ["red", 2])


def test_output_that_is_redirected_can_hold_any_path(run, monkeypatch):
    streams = [io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for _ in range(2)]
    for name, stream in zip(("stdout", "stderr"), streams, strict=True):
        monkeypatch.setattr(f"sys.{name}", stream)
    assert main("train", ["images=写真", "K=2,3"]) == 1
    console.log.info("写真")
    assert all("写真" in stream.buffer.getvalue().decode() for stream in streams)


@pytest.mark.parametrize(("argument", "status", "shown"), [("--help", 0, "images"), ("imags=x", 1, "images")])
def test_help_and_mistyped_settings_need_no_heavy_library(script, shell, argument, status, shown):
    python, program = script("train")
    ended = shell([python, "-X", "importtime", program, argument])
    imported = {line.rpartition("|")[2].strip() for line in ended.err.splitlines()}
    assert ended.status == status and shown in ended.out + ended.err.splitlines()[-1]
    assert "hydra" in imported and not imported & {"torch", "numpy", "pandas"}
