"""Drawn scale bars, against shapes that are none."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from texeltorch.segmentation.bars import bar_lengths


@pytest.mark.parametrize("form", ["PNG", "JPEG"])
@pytest.mark.parametrize("ink", ["white", "black"])
def test_only_long_rectangles_are_bars(ink, form):
    image = Image.new("RGB", (200, 150), (110, 120, 100))
    draw = ImageDraw.Draw(image)
    draw.rectangle((11, 131, 90, 137), ink)
    draw.rectangle((181, 21, 186, 80), ink)
    draw.ellipse((20, 20, 120, 40), ink)
    draw.rectangle((30, 60, 70, 80), ink)
    draw.line((90, 60, 170, 110), ink, 7)
    image.save(file := io.BytesIO(), form)
    lengths = bar_lengths(torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1) / 255)
    assert (lengths[131:138, 11:91] == 80).all() and (lengths[21:81, 181:187] == 60).all()
    assert (lengths[10:120, :175] < 8).all()


@pytest.mark.parametrize("ground", [0.0, 1.0])
def test_the_plain_ground_of_a_long_picture_is_no_bar(ground):
    rgb = torch.full((3, 40, 400), ground)
    rgb[:, 10:20, 30:40] = 0.5
    assert not bar_lengths(rgb).any()
