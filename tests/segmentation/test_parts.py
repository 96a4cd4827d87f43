"""Parts, on discs whose markings are known."""

import numpy as np
import pytest
import torch

import texeltorch
from texeltorch.images.picture import Picture
from texeltorch.segmentation.properties import parts_of
from texeltorch.views.pyramid import Pyramid

ROW, COLUMN = np.mgrid[-25:25, -25:25]
DISC = np.hypot(ROW, COLUMN) < 19
RED, BLACK = (0.8, 0.1, 0.1), (0.1, 0.1, 0.1)


def disc(*spots, shading=0.0, noise=0.01):
    rgb = np.where(DISC[..., None], (0.7, 0.8, 0.8), 0.3)
    for column, radius, colour in spots:
        rgb[np.hypot(ROW, COLUMN - column) < radius] = colour
    rgb *= 1 + shading * ROW[..., None] / 25
    return (rgb + np.random.default_rng(0).normal(0, noise, ROW.shape)[..., None]).clip(0, 1)


def parts(rgb):
    return parts_of(Pyramid(Picture(rgb)).view(1), torch.from_numpy(DISC).long(), torch.tensor([1]))


@pytest.mark.parametrize(("shading", "noise"), [(0, 0), (0.6, 0.01), (0, 0.1), (0.3, 0.05)])
def test_shading_and_grain_are_no_parts(shading, noise):
    assert parts(disc(shading=shading, noise=noise)).trees.parent.tolist() == [[-1]]


@pytest.mark.parametrize(("column", "parents"), [(-5, [-1, 0, 1]), (10, [-1, 0, 0])])
def test_a_spot_within_another_is_its_child(column, parents):
    found = parts(disc((-5, 8, RED), (column, 3.5, BLACK), shading=0.1))
    assert found.trees.parent.tolist() == [parents]
    np.testing.assert_allclose(found.area[0], np.pi * np.array([19, 8, 3.5]) ** 2, rtol=0.08)
    np.testing.assert_allclose(found.centroid[0], [[25, 25], [25, 20], [25, 25 + column]], atol=0.3)
    assert found.image[25, 25 + column] == 2 and found.image[0, 0] == -1


def test_both_halves_of_a_two_coloured_thing_are_parts():
    found = parts(np.where((DISC & (COLUMN > 0))[..., None], RED, disc()))
    assert found.trees.parent.tolist() == [[-1, 0, 0]]


def test_segment_gives_nested_regions_and_their_properties():
    tree = texeltorch.segment(np.tile(disc((0, 8, RED)), (1, 2, 1)))
    table, truth = tree.table, np.pad(DISC, ((0, 0), (50, 0)))
    node = max(table.query("area > 900").index, key=lambda n: -(tree.region(n) ^ truth).sum())
    mask, row = tree.region(node), table.loc[node]
    assert (mask ^ truth).sum() < 0.1 * truth.sum() and row["area"] == mask.sum()
    assert (row["centroid-0"], row["centroid-1"]) == pytest.approx(np.mean(mask.nonzero(), 1), abs=0.01)
    assert tree.region(int(row["parent"]))[mask].all() and tree.region(0).all() and table["parent"][0] == -1
    assert tree.subtrees([node]).parent.tolist() == [[-1, 0]]
    with pytest.raises(texeltorch.TexeltorchError, match="has nodes 0 to"):
        tree.region(len(tree))
