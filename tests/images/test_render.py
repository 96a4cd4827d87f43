"""The renderer's truth, and the built-in textures."""

import numpy as np
import pytest
from skimage.segmentation import clear_border

from texeltorch.errors import TexeltorchError
from texeltorch.images.builtin import PHOTOGRAPHS, RENDERED, texture
from texeltorch.images.render import render


@pytest.mark.parametrize("name", RENDERED)
def test_rendered_views_are_piles_with_exact_areas(name):
    views = texture(name)
    assert len({view.picture.pixels.tobytes() for view in views}) == 3
    shown = []
    for picture, labels, full_area in views:
        area = np.bincount(labels.ravel())[1:]
        assert picture.shape == (240, 320) and area.min() > 0 and (area <= full_area).all()
        shown.append((area / full_area)[np.unique(clear_border(labels))[1:] - 1])
    shown = np.concatenate(shown)
    assert (shown == 1).any() and (shown < 1).mean() > 0.3


def test_the_seed_decides_the_picture():
    assert np.array_equal(render("pills", 7).picture.pixels, render("pills", 7).picture.pixels)


def test_diameter_and_cover_are_as_asked_and_labels_lie_on_the_texels():
    picture, labels, full_area = render("blossoms", 0, (400, 400), diameter=24, cover=0.05)
    assert np.median(np.sqrt(4 * full_area / np.pi)) == pytest.approx(24, rel=0.1)
    assert (labels > 0).mean() == pytest.approx(0.05, abs=0.005)
    assert ((picture.pixels[..., 0] > 125) != (labels > 0)).mean() < 0.004


def test_pebbles_span_a_tenfold_range():
    widths = np.sqrt(np.concatenate([view.full_area for view in texture("pebbles")]))
    assert widths.max() > 10 * widths.min()


def test_photographs_have_no_labels_and_other_names_are_refused():
    assert [texture(name)[0].labels for name in PHOTOGRAPHS] == [None, None]
    with pytest.raises(TexeltorchError, match="kiwi"):
        texture("kiwis")
