"""A run on rendered kiwi slices, made once with a stored model."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from texeltorch.cli.jobs import Job, run
from texeltorch.cli.schema import EvaluateTexels
from texeltorch.images.render import render

MODEL = Path(__file__).parents[1] / "stored" / "texels-v2.pt"


@pytest.fixture(scope="session")
def original_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("kiwi")
    (root / "photos").mkdir()
    for name, seed in (("a", 11), ("b", 12)):
        Image.fromarray(render("kiwi", seed).picture.pixels).save(root / "photos" / f"{name}.png")
    config = EvaluateTexels(
        images=str(root / "photos"), model=str(MODEL), pixel_size=0.5, unit="mm", workers=1
    )
    assert not run(Job(str(root), "", False), config, root / "run").error
    return root


@pytest.fixture
def root(original_run, tmp_path):
    """A test's own copy of photos/ and run/."""
    root = Path(shutil.copytree(original_run, tmp_path / "größe & co"))
    config = root / "run" / "config.yaml"
    config.write_text(config.read_text("utf-8").replace(str(original_run), str(root)), "utf-8")
    return root
