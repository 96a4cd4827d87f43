"""Ways to run the commands, and the pictures and models that their tests share."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from PIL import Image

from texeltorch.cli.main import main
from texeltorch.images.render import render

ROOT = Path(__file__).parents[2]
PICTURES = 4


class Ended(NamedTuple):
    status: int
    out: str
    err: str


def in_this_process(command, *arguments):
    """Run a command without waiting for a new process to import PyTorch."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main(command, list(arguments))
    return Ended(status, out.getvalue(), err.getvalue())


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run("train", "K=3")`, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)  # for a launcher's processes
    return in_this_process


@pytest.fixture
def script():
    """The words that start `train` or `evaluate` as users do."""
    return lambda command: [sys.executable, str(ROOT / f"{command}.py")]


@pytest.fixture
def shell(tmp_path):
    """Run a list of words as a new process."""

    def start(words):
        ended = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        return Ended(ended.returncode, ended.stdout, ended.stderr)

    return start


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Small, sparse rendered pictures 0.png, 1.png, ... with their truth. Copy them before any change."""
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(PICTURES):
        view = render("kiwi", seed, shape=(150, 200), diameter=30, cover=0.35)
        Image.fromarray(view.picture.pixels).save(folder / f"{seed}.png")
        Image.fromarray(view.labels.astype("uint16")).save(folder / f"{seed}.labels.png")
    return folder


@pytest.fixture(scope="session")
def trained(photos, tmp_path_factory):
    """The run folder of the paper's method on `photos`, in one process."""
    folder = tmp_path_factory.mktemp("trained")
    ended = in_this_process("train", f"images={photos}", "refine=false", "workers=1", f"out={folder}")
    assert ended.status == 0, ended.err
    return folder


@pytest.fixture
def outline(trained, photos):
    """The settings that outline `photos` with the trained model."""
    return [f"model={trained / 'model.pt'}", f"images={photos}"]


@pytest.fixture
def assert_same_results(trained):
    """Check a run folder against `trained`: the same labels, byte for byte, and the same tables."""

    def check(folder):
        found, expected = ({p.name: p.read_bytes() for p in f.glob("labels/*")} for f in (folder, trained))
        assert len(found) == PICTURES and found == expected
        for name in ("texels.csv", "summary.csv", "scores.csv"):
            pd.testing.assert_frame_equal(pd.read_csv(folder / name), pd.read_csv(trained / name), atol=1e-3)

    return check
