"""Classifier files of every format version, learned on rendered kiwi and pills."""

from pathlib import Path

import numpy as np
import torch

import texeltorch
from texeltorch.images.render import render

FOLDER = Path(__file__).parent


def pictures():
    drawn = [render(kind, 20, shape=(80, 80)).picture for kind in ("kiwi", "pills")]
    return [*drawn, np.zeros((80, 80), np.uint8), np.tile(np.uint8([[0] * 4 + [255] * 4]), (80, 10))]


def test_version_1_keeps_its_weights_and_rejects_nothing(tmp_path):
    texeltorch.load(FOLDER / "classes-v1.pt").save(tmp_path / "again.pt")
    classifier, old = texeltorch.load(tmp_path / "again.pt", "cpu"), torch.load(FOLDER / "classes-v1.pt")
    assert torch.equal(classifier.colour.readout.weight, old["state"]["colour"]["readout"]["weight"])
    assert not classifier.settings.reject and None not in classifier.predict(pictures())


def test_version_2_rejects_a_blank_and_stripes():
    assert texeltorch.load(FOLDER / "classes-v2.pt").predict(pictures()) == ["kiwi", "pills", None, None]
