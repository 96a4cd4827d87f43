"""Model files of every format version, learned on rendered pictures. They must open in all later releases."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import texeltorch
from texeltorch.evaluation.scores import score
from texeltorch.images.render import render

FOLDER = Path(__file__).parent


def labels_of(name, view):
    """What a stored model gave in its own release, and what it gives now."""
    then = np.asarray(Image.open(FOLDER / f"{name}.labels.png"))
    return then, texeltorch.load(FOLDER / f"{name}.pt").extract(view.picture).labels


@pytest.mark.parametrize("name", ["texels-v1", "texels-v2"])
def test_a_texel_model_gives_the_labels_that_its_own_release_gave(name):
    assert score(*labels_of(name, render("kiwi", 11)))["f"] >= 0.9


def test_a_version_1_model_without_a_network_is_as_accurate_as_it_was():
    """It is wrong on a quarter of these pebbles, and not on the same ones now."""
    view = render("pebbles", 11)
    then, now = (score(view.labels, labels)["f"] for labels in labels_of("texels-v1-weightless", view))
    assert now > then - 0.03


def test_version_1_keeps_its_network_union_template_and_curves(tmp_path):
    old = torch.load(FOLDER / "texels-v1.pt")["state"]
    texeltorch.load(FOLDER / "texels-v1.pt").save(tmp_path / "again.pt")
    model = texeltorch.load(tmp_path / "again.pt", "cpu")
    assert model.curves == old["curves"] and model.settings.K == 4 and len(model.levels) == len(old["levels"])
    assert len(model.weights) == len(old["weights"])
    assert all(map(torch.equal, model.weights.values(), old["weights"].values()))
    assert torch.equal(model.kinds[0].union.mean, old["scorer"]["union"]["mean"])
    assert torch.equal(model.kinds[0].template.appearance, old["template"]["appearance"])
    assert 2 * model.kinds[0].template.radius == pytest.approx(old["diameter"], rel=0.1)


def test_version_2_holds_its_own_prior_and_scorer(monkeypatch):
    for name in ("network.unet.PRIOR", "detection.scoring.SHIPPED"):
        monkeypatch.setattr(f"texeltorch.{name}", FOLDER / "absent")
    assert len(texeltorch.load(FOLDER / "texels-v2.pt").extract(render("kiwi", 11).picture)) > 20


def test_a_classifier_of_version_1():
    kinds = ["kiwi", "pills"] * 2
    pictures = [render(kind, 20 + seed, shape=(80, 80)).picture for seed, kind in enumerate(kinds)]
    assert texeltorch.load(FOLDER / "classes-v1.pt").predict(pictures) == kinds
