"""The picture of what was learned."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from texeltorch.images.render import render
from texeltorch.occlusion.template import learn_template
from texeltorch.reports.learned import draw_learned, hints, tree_layout


def level(colour):
    thumbnail = torch.tensor(colour, dtype=torch.uint8).expand(60, 80, 3)
    return SimpleNamespace(diameter=39.6, count=12, example=[1, 2, 30, 40], thumbnail=thumbnail)


def test_a_node_stands_over_the_middle_of_its_leaves():
    assert tree_layout([-1, 0, 0, 1, 1]).tolist() == [[1.5, 0], [1, 1], [2.5, 1], [0.5, 2], [1.5, 2]]


def test_hints_are_single_shell_words():
    assert hints(level([0, 0, 0])) == ["diameter=40", '"examples=[[1,2,30,40]]"']


@pytest.mark.parametrize("parent", [[-1], [-1, 0, 0, 1, 1]])
def test_the_picture_shows_every_kind_part_and_level(parent, tmp_path):
    view = render("kiwi", 0)
    labels = torch.from_numpy(view.labels)
    colours = [[255, 0, 255], [255, 0, 0]]
    portraits = torch.tensor([[0, 40 * node, 255, 255] for node in range(len(parent))], dtype=torch.uint8)
    kind = SimpleNamespace(
        name="",
        share=0.5,
        template=learn_template(
            torch.as_tensor(view.picture.rgb()).permute(2, 0, 1), labels, labels.unique()
        ),
        union=SimpleNamespace(parent=torch.tensor(parent), count=torch.linspace(9, 2, len(parent))),
        portraits=portraits[:, None, None].expand(-1, 64, 64, -1),
    )
    model = SimpleNamespace(kinds=[kind, kind], levels=[level(colour) for colour in colours])
    pixels = draw_learned(model, tmp_path / "learned.png")
    assert np.array_equal(np.asarray(Image.open(tmp_path / "learned.png")), pixels)
    assert all((pixels == colour).all(-1).sum() > 150_000 for colour in colours)
    assert all((pixels == colour).all(-1).sum() > 2 * 50**2 for colour in portraits[:, :3].tolist())
    assert (pixels[..., 1] > pixels[..., 2] + 60.0).sum() > 10_000  # the kiwi's green
