"""Keywords in Python."""

from pathlib import Path

import numpy as np
import pytest

import texeltorch
from texeltorch.images.options import ReadSettings
from texeltorch.images.render import render
from texeltorch.measurement.options import MeasureSettings
from texeltorch.options import split_options


def test_each_group_gets_its_own_keywords():
    found = split_options("call", {"unit": "mm", "plane": 2}, ReadSettings, MeasureSettings)
    assert found == (ReadSettings(plane=2), MeasureSettings(unit="mm"))


@pytest.mark.parametrize("call", ["measure", "summary"])
def test_a_mistyped_keyword_is_explained(call):
    method = getattr(texeltorch.Texels.from_labels(np.zeros((4, 4)), np.ones((4, 4), int)), call)
    with pytest.raises(texeltorch.TexeltorchError, match=f"of {call}; did you mean pixel_size"):
        method(pixelsize=2)
    with pytest.raises(texeltorch.TexeltorchError, match="colour is not a setting.*those are pixel_size"):
        method(colour=2)


def test_classification_takes_the_settings_of_reading():
    kinds = ["kiwi", "pills"]
    stack = np.stack([render(kind, 20 + i, shape=(80, 80)).picture.pixels for i, kind in enumerate(kinds)])
    classifier = texeltorch.load(Path(__file__).parent / "stored/classes-v1.pt")
    assert classifier.predict([stack], plane=1) == ["pills"]
    assert classifier.predict([stack], plane="each") == kinds
    with pytest.raises(texeltorch.TexeltorchError, match="channels: DAPI"):
        texeltorch.learn_classes(list(stack), kinds, channels="DAPI")
