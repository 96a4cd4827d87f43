"""Model files of every format version, learned on rendered pictures. They must open in all later releases."""

from pathlib import Path

import texeltorch
from texeltorch.evaluation.scores import score
from texeltorch.images.render import render

FOLDER = Path(__file__).parent


def test_a_texel_model_of_version_1():
    model, view = texeltorch.load(FOLDER / "texels-v1.pt"), render("kiwi", 11)
    assert model.settings.K == 4 and model.levels and model.curves["refine/loss"]
    assert score(view.labels, model.extract(view.picture).labels)["f"] > 0.95


def test_a_classifier_of_version_1():
    kinds = ["kiwi", "pills"] * 2
    pictures = [render(kind, 20 + seed, shape=(80, 80)).picture for seed, kind in enumerate(kinds)]
    assert texeltorch.load(FOLDER / "classes-v1.pt").predict(pictures) == kinds
