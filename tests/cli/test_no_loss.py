"""A run folder never loses anything, and never mixes two runs."""

import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
import yaml
from PIL import Image, ImageOps

import texeltorch
from texeltorch.cli import folders, ledger
from texeltorch.cli.batch import Batch
from texeltorch.cli.schema import EvaluateTexels
from texeltorch.errors import TexeltorchError

LINE = ("evaluate", "labels=truth", "images=photos", "out=run")
STORED_MODEL = Path(__file__).parents[1] / "stored/texels-v1.pt"


@pytest.fixture
def folder(run, photos, tmp_path):
    """A finished run on photos/0.png, and on photos/day/1.png, whose folder is a link to a drive."""
    for number, (place, truth) in enumerate([("photos", "truth"), ("drive/day", "truth/day")]):
        for name, target in ((f"{number}.png", place), (f"{number}.labels.png", truth)):
            (tmp_path / target).mkdir(parents=True, exist_ok=True)
            shutil.copy(photos / name, tmp_path / target)
    (tmp_path / "photos/day").symlink_to(tmp_path / "drive/day")
    assert run(*LINE).status == 0
    return tmp_path / "run"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*.*") if ".texeltorch" not in path.parts}


def edit(path, number=99):
    labels = tifffile.imread(path)
    labels[:3, :3] = number
    tifffile.imwrite(path, labels)
    return path.read_bytes()


@pytest.mark.parametrize("change", ["overlays deleted", "picture renamed", "upgrade", "folder of 0.2.0"])
def test_an_edited_label_image_is_kept_and_the_run_says_where(run, folder, tmp_path, monkeypatch, change):
    edited = edit(folder / "labels/0.tif")
    if change == "overlays deleted":
        shutil.rmtree(folder / "overlays")
    elif change == "picture renamed":
        (tmp_path / "photos/0.png").rename(tmp_path / "photos/new.png")
        (tmp_path / "truth/0.labels.png").rename(tmp_path / "truth/new.labels.png")
    else:
        monkeypatch.setattr(ledger.stamp, "__defaults__", ("9.0.0",))
    if change == "folder of 0.2.0":  # it has no receipts, and lacks the newer settings
        shutil.rmtree(folder / ".texeltorch/written")
        settings = folders.read_config(folder)
        del settings["edge_correction"], settings["channels"]
        (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    ended = run(*LINE)
    assert ended.status == 0 and "run/kept/labels/0.tif" in ended.out
    assert [path.read_bytes() for path in folder.glob("kept/labels/**/*.tif")] == [edited]


def test_every_edit_of_any_file_is_kept(run, folder):
    first = edit(folder / "labels/0.tif")
    assert "Kept your changes to 1 label image" in run(*LINE).out
    assert (folder / "labels/0.tif").read_bytes() == first and not (folder / "kept").exists()
    (folder / "summary.csv").write_text("my notes")
    shutil.rmtree(folder / "overlays")
    run(*LINE)
    second = edit(folder / "labels/0.tif", 98)
    shutil.rmtree(folder / "overlays")
    run(*LINE)
    kept = {"labels/0.tif": first, "2/labels/0.tif": second, "summary.csv": b"my notes"}
    assert contents(folder / "kept") == {folder / "kept" / name: content for name, content in kept.items()}


@pytest.mark.parametrize("absence", ["dangling link", "empty mount point"])
def test_a_picture_out_of_reach_is_a_named_failure_whose_results_stay(run, folder, tmp_path, absence):
    before, counts = contents(folder), pd.read_csv(folder / "summary.csv")["count"].tolist()
    (tmp_path / "drive").rename(tmp_path / "away")
    if absence == "empty mount point":
        (tmp_path / "drive/day").mkdir(parents=True)
    ended = run(*LINE)
    assert (ended.status, ended.err) == (3, "error: 1 file failed: day/1.png\n")
    summary = pd.read_csv(folder / "summary.csv")
    assert summary["count"].tolist() == counts and "cannot be reached" in summary["error"][1]
    for name in ("labels/day/1.tif", "overlays/day/1.png", "texels.csv"):
        assert (folder / name).read_bytes() == before[folder / name]
    shutil.rmtree(tmp_path / "drive", ignore_errors=True)
    (tmp_path / "away").rename(tmp_path / "drive")
    ended = run(*LINE)
    assert ended.status == 0 and "2 of 2 pictures already done" in ended.out


def test_a_run_that_can_read_nothing_changes_nothing(run, folder, tmp_path):
    before = contents(folder)
    (tmp_path / "drive").rename(tmp_path / "away")
    (tmp_path / "photos/0.png").write_text("damaged")
    assert run(*LINE).status == 1 and contents(folder) == before


def test_a_run_whose_whole_folder_is_away_changes_nothing(run, folder, tmp_path):
    before = contents(folder)
    (tmp_path / "photos").rename(tmp_path / "away")
    (tmp_path / "photos").symlink_to("nowhere")
    ended = run(*LINE)
    assert ended.status == 1 and "photos cannot be reached" in ended.err and contents(folder) == before


def test_a_model_stays_while_a_picture_that_taught_it_is_out_of_reach(run, folder, tmp_path, monkeypatch):
    taught = []

    def discover(pictures, *_):
        taught.append([picture.name for picture in pictures])

    monkeypatch.setattr("texeltorch.cli.training.discover", discover)
    monkeypatch.setattr("texeltorch.cli.training.model_of", lambda *_: texeltorch.load(STORED_MODEL))
    line = ("train", "images=photos", "scale=1", "workers=1", "out=learned")
    assert run(*line).status == 0
    (tmp_path / "drive").rename(tmp_path / "away")
    ended = run(*line)
    assert ended.status == 3 and "Keeping the model" in ended.out and taught == [["0.png", "day/1.png"]]


def test_results_made_another_way_do_not_stand_in_for_a_picture_out_of_reach(
    run, folder, tmp_path, monkeypatch
):
    (tmp_path / "drive").rename(tmp_path / "away")
    monkeypatch.setattr(ledger.stamp, "__defaults__", ("9.0.0",))
    assert run(*LINE).status == 3 and (folder / "labels/day/1.tif").exists()
    assert set(pd.read_csv(folder / "texels.csv")["file"]) == {"0.png"}


def test_a_second_run_into_one_folder_is_refused_until_the_first_is_killed(run, photos, tmp_path):
    hold = (
        "import pathlib; from texeltorch.cli import folders, schema\n"
        "with folders.claim(pathlib.Path('run').absolute(), schema.EvaluateTexels(labels='first')):\n"
        "    print(flush=True); input()"
    )
    line = ("evaluate", f"labels={photos}", f"images={photos}/0.png", "out=run")
    with subprocess.Popen(
        [sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        for more in ([], ["-m", "weighting=area,number"], ["shards=2", "shard=1"]):
            ended = run(*line, *more)
            assert ended.status == 1 and "another run is writing to run" in ended.err
        assert folders.read_config(tmp_path / "run")["labels"] == "first"
        first.kill()
    assert run(*line).status == 0


def test_only_other_shards_of_the_same_run_share_its_folder(tmp_path):
    def claim(**settings):
        return folders.claim(tmp_path, EvaluateTexels(**{"labels": "a", "shards": 3} | settings))

    with claim(shard=0), claim(shard=1):
        for settings in ({"shard": 0}, {"shard": 2, "shards": 4}, {}):
            with pytest.raises(TexeltorchError, match="another run"), claim(**settings):
                pass
        with pytest.raises(TexeltorchError, match="unit=None, not mm"), claim(shard=2, unit="mm"):
            pass


def test_a_resumed_run_does_not_mix_devices(run, photos, tmp_path, monkeypatch):
    line = (
        "evaluate",
        f"model={STORED_MODEL}",
        f"images={photos}/[01].png",
        "scale=1",
        "workers=1",
        "out=run",
    )
    with monkeypatch.context() as patch:
        patch.setattr(Batch, "_device", "cuda")
        run(*line, "shards=2", "shard=0")
    monkeypatch.setattr(Batch, "_device", "cpu")
    assert "Doing 1 picture again on cpu" in run(*line).out
    assert [entry["device"] for entry in ledger.Ledger(tmp_path / "run").entries()] == ["cpu"] * 2
    monkeypatch.setattr(Batch, "_device", "cuda")  # as when another machine joins the shards
    assert "2 of 2 pictures already done" in run(*line).out


def test_a_change_is_seen_where_st_ctime_is_the_time_of_creation(tmp_path, monkeypatch):
    path, stat = tmp_path / "a.png", Path.stat

    def on_windows(path, **options):
        real = stat(path, **options)
        return types.SimpleNamespace(
            **{
                name: 0 if "ctime" in name else getattr(real, name)
                for name in dir(real)
                if name.startswith("st_")
            }
        )

    monkeypatch.setattr(Path, "stat", on_windows)
    stamps = set()
    for content in ("a", "bc"):
        path.write_text(content)
        stamps.add(ledger.stamp([path]))
    assert len(stamps) == 2


def test_a_rotated_photo_gets_an_upright_copy_that_its_rois_fit(run, tmp_path):
    stored, exif = np.zeros((40, 60, 3), np.uint8), Image.Exif()
    stored[5:15, 10:30], exif[274] = 255, 6
    Image.fromarray(stored).save(tmp_path / "phone.jpg", exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "phone.jpg")))
    Image.fromarray(shown[..., 0] > 128).save(tmp_path / "phone.labels.png")
    line = ("evaluate", "labels=.", "images=phone.jpg", "rois=true", "out=run")
    assert run(*line).status == 0
    (tmp_path / "run/upright/phone.tif").unlink()
    assert run(*line).status == 0
    copy, (roi,) = (
        tifffile.imread(tmp_path / "run/upright/phone.tif"),
        roifile.roiread(tmp_path / "run/rois/phone.zip"),
    )
    assert np.array_equal(copy, shown) and copy[roi.top : roi.bottom, roi.left : roi.right].min() > 128
