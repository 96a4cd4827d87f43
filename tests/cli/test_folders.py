"""Many pictures: workers, failures, resuming, shards and launchers."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time

import pandas as pd
import psutil
import pytest
from PIL import Image

from texeltorch.cli import ledger, workers
from texeltorch.cli.ledger import Ledger
from texeltorch.devices import pick_device
from texeltorch.errors import TexeltorchError


def written_at(folder):
    return {path.stem: path.stat().st_mtime_ns for path in folder.glob("labels/[!.]*.tif")}


@pytest.fixture
def own(photos, trained, tmp_path):
    """The settings for a copy of the pictures and the model that a test may change."""
    shutil.copytree(photos, tmp_path / "photos")
    shutil.copy(trained / "model.pt", tmp_path)
    return ["model=model.pt", "images=photos", "out=photos/run"]


def test_a_truncated_file_is_named_and_the_others_finish(run, own, tmp_path):
    first = tmp_path / "photos/0.png"
    first.write_bytes(first.read_bytes()[:2000])
    Image.new("RGB", (200, 150)).save(tmp_path / "photos/blank.png")
    ended = run("train", "images=photos", "refine=false", "out=run")
    assert (ended.status, ended.err) == (3, "error: 1 file failed: 0.png\n")
    summary = pd.read_csv(tmp_path / "run/summary.csv", index_col="file")
    assert "0.png" in summary["error"]["0.png"] and summary["count"]["blank.png"] == 0
    assert set(written_at(tmp_path / "run")) == {"1", "2", "3", "blank"}


def test_a_bad_file_fails_alone(run, own, trained, tmp_path):
    (tmp_path / "photos/0 broken.png").write_bytes(b"nothing")
    ended = run("evaluate", *own, "workers=1")
    assert (ended.status, ended.err) == (3, "error: 1 file failed: 0 broken.png\n")
    scores = [pd.read_csv(folder / "scores.csv")["f"] for folder in (tmp_path / "photos/run", trained)]
    assert list(scores[0]) == pytest.approx(list(scores[1]))


def test_running_again_does_only_what_is_missing_or_changed(run, own, assert_same_results, tmp_path):
    folder = tmp_path / "photos/run"
    assert run("evaluate", *own).status == 0
    before = written_at(folder)
    (folder / "overlays/0.png").unlink()
    assert "3 of 4 pictures already done" in run("evaluate", *own).out
    assert [name for name, when in written_at(folder).items() if when != before[name]] == ["0"]
    assert_same_results(folder)

    before = written_at(folder)
    shutil.copy(tmp_path / "photos/2.png", tmp_path / "photos/1.png")
    (tmp_path / "photos/3.png").unlink()
    assert run("evaluate", *own).status == 0
    assert [name for name, when in written_at(folder).items() if when != before[name]] == ["1"]
    assert (folder / "labels/1.tif").read_bytes() == (folder / "labels/2.tif").read_bytes()
    assert set(pd.read_csv(folder / "texels.csv")["file"]) == {"0.png", "1.png", "2.png"}
    assert not list(folder.glob("*/3.*")) and (folder / "kept/labels/3.tif").exists()


def test_results_of_another_model_or_other_settings_are_never_kept(run, own, tmp_path):
    folder = tmp_path / "photos/run"
    assert run("evaluate", *own).status == 0
    before = written_at(folder)
    refused = run("evaluate", *own, "scale=2")
    assert refused.status == 1 and "scale=None" in refused.err
    assert run("evaluate", "labels=photos/run/labels", "out=photos/run").status == 1
    assert written_at(folder) == before and (folder / "texels.csv").exists()

    assert run("train", "images=photos/0.png", "refine=false", "K=2", "out=other").status == 0
    shutil.copy(tmp_path / "other/model.pt", tmp_path)
    assert run("evaluate", *own).status == 0
    assert all(when != before[name] for name, when in written_at(folder).items())


def test_training_again_keeps_the_model_until_its_pictures_change(run, own, tmp_path):
    line, model = ["train", "images=photos/0.png", "refine=false", "out=run"], tmp_path / "run/model.pt"
    run(*line)
    written, content = model.stat().st_mtime_ns, model.read_bytes()
    assert run(*line).status == 0 and model.stat().st_mtime_ns == written
    shutil.copy(tmp_path / "photos/1.png", tmp_path / "photos/0.png")
    assert run(*line).status == 0 and model.read_bytes() != content


def test_an_upgrade_keeps_a_runs_model_and_outlines_again(run, own, tmp_path, monkeypatch):
    line, folder = ["train", "images=photos/0.png", "refine=false", "out=run"], tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(ledger.stamp, "__defaults__", ("0.1.0",))
        run(*line)
    before = written_at(folder)
    assert "Keeping the model" in run(*line).out and written_at(folder) != before


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_leaves_no_worker_and_resumes_by_its_own_line(
    script, run, own, photos, trained, tmp_path, stop
):
    folder = tmp_path / "photos/run"
    copies = [tmp_path / f"photos/copy {number:03}.png" for number in range(999)]  # too many to finish
    for copy in copies:
        shutil.copy(photos / "0.png", copy)
    process = subprocess.Popen(
        [*script("evaluate"), *own, "workers=2"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    )
    while not all("measured" in Ledger(folder).read(name) for name in "0123") and process.poll() is None:
        time.sleep(0.1)
    children = psutil.Process(process.pid).children()
    process.send_signal(getattr(signal, stop))
    out, err = process.communicate(timeout=60)  # the pipes close when the last worker has ended
    assert children and "Traceback" not in err and not (folder / "texels.csv").exists()
    line = re.search("resume with: (.*)", out)[1]
    assert (process.returncode, line in err) == ((130, True) if stop == "SIGINT" else (-9, False))

    for copy in copies[:-1]:
        copy.unlink()
    before = written_at(folder)
    assert run("evaluate", *shlex.split(line)[2:]).status == 0
    after = written_at(folder)
    assert after.keys() == {"0", "1", "2", "3", copies[-1].stem} and copies[-1].stem not in before
    for name in "0123":
        assert after[name] == before[name]
        assert (folder / f"labels/{name}.tif").read_bytes() == (trained / f"labels/{name}.tif").read_bytes()
    assert pd.read_csv(folder / "texels.csv")["file"].nunique() == 5


def where(_):
    return os.getpid()


def end_if_not(parent):
    return os.getpid() == parent or psutil.Process().kill()


@pytest.mark.parametrize("fork", sorted({False, workers._can_fork()}))
def test_workers_start_only_for_long_work(monkeypatch, fork):
    here, cpu = os.getpid(), pick_device("cpu")
    monkeypatch.setattr(workers, "_can_fork", lambda: fork)
    monkeypatch.setattr(workers, "_affordable_workers", lambda device: 2)
    assert list(workers.in_parallel(where, range(5), None, cpu)) == [here] * 5
    monkeypatch.setattr(workers, "WORTH_FORKING" if fork else "WORTH_STARTING", -1e9)
    first, *others = workers.in_parallel(where, range(5), None, cpu)
    assert first == here and len(others) == 4 and here not in others
    with pytest.raises(TexeltorchError, match="workers=1"):
        list(workers.in_parallel(end_if_not, [here] * 2, 2, cpu))


@pytest.mark.parametrize("fork", sorted({False, workers._can_fork()}))
def test_helpers_give_the_results_of_one_process(
    run, outline, assert_same_results, tmp_path, monkeypatch, fork
):
    monkeypatch.setattr(workers, "_can_fork", lambda: fork)
    assert run("evaluate", *outline, "workers=2", "out=run").status == 0
    assert_same_results(tmp_path / "run")


def test_shards_run_by_hand_are_joined_by_the_line_without_shard(run, outline, assert_same_results, tmp_path):
    assert run("evaluate", *outline, "shards=3", "shard=0", "out=run").status == 0
    assert set(written_at(tmp_path / "run")) == {"0", "3"} and not (tmp_path / "run/texels.csv").exists()
    assert run("evaluate", *outline, "-m", "shards=3", "shard=1,2", "out=run").status == 0
    assert "4 of 4 pictures already done" in run("evaluate", *outline, "out=run").out
    assert_same_results(tmp_path / "run")


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers_give_the_results_of_one_process(run, outline, assert_same_results, tmp_path, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.partition('_')[0]}_launcher")
    ended = run("evaluate", "-m", *outline, "shards=2", f"hydra/launcher={launcher}", "out=run")
    assert ended.status == 0 and "4 of 4 pictures already done" in ended.out, ended.err
    assert_same_results(tmp_path / "run")


@pytest.mark.cuda
def test_workers_share_a_gpu(run, outline, trained, tmp_path):
    assert run("evaluate", *outline, "device=cuda", "workers=2", "out=run").status == 0
    scores = [pd.read_csv(folder / "scores.csv")["f"] for folder in (tmp_path / "run", trained)]
    assert list(scores[0]) == pytest.approx(list(scores[1]), abs=0.05)
