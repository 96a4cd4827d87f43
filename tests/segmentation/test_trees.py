"""The regions of the segmentation trees, against their masks."""

import numpy as np
import pytest
import torch
from skimage.measure import regionprops

from texeltorch.images.picture import Picture
from texeltorch.images.render import render
from texeltorch.segmentation.cues import measure_cues
from texeltorch.segmentation.hierarchies import COLOUR, weightless_regions
from texeltorch.segmentation.properties import parts_of
from texeltorch.views.pyramid import Pyramid


@pytest.fixture(scope="module")
def pile():
    view = Pyramid(render("pills", 3, shape=(90, 120)).picture).view(1)
    return measure_cues(view), weightless_regions(view)


def mask_of(regions, node):
    """From the cells, and not from the run lengths."""
    return torch.isin(regions.cell, regions.leaves[slice(*regions.run[node].tolist())])


def some(regions, count, least=40):
    large = torch.nonzero(regions.area >= least)[:, 0]
    return large[torch.randperm(len(large), generator=torch.Generator().manual_seed(0))[:count]]


def test_accumulated_properties_are_those_of_the_masks(pile):
    cues, regions = pile
    for node in some(regions, 60):
        mask = mask_of(regions, node)
        (truth,) = regionprops(mask.numpy().astype(int))
        assert regions.area[node] == truth.area
        np.testing.assert_allclose(regions.box[node], truth.bbox, atol=1e-3)
        np.testing.assert_allclose(regions.centroid[node], truth.centroid, atol=1e-3)
        np.testing.assert_allclose(regions.fill[node, COLOUR], cues.lab[:, mask].mean(1), atol=1e-4)
        variances = [regions.axes.major[node] ** 2, regions.axes.minor[node] ** 2]
        np.testing.assert_allclose(variances, np.add(truth.inertia_tensor_eigvals, 1 / 12), rtol=1e-3)
        assert regions.solidity[node] == pytest.approx(truth.solidity, abs=0.12)
        frame = mask[0].sum() + mask[-1].sum() + mask[:, 0].sum() + mask[:, -1].sum()
        inner = mask.diff(dim=0).sum() + mask.diff(dim=1).sum()
        assert regions.cut[node] == pytest.approx(float(frame / (frame + inner)), abs=1e-5)


def test_a_region_lies_in_its_parent_and_is_followed_by_its_descendants(pile):
    *_, regions = pile
    for node in some(regions, 30).tolist():
        inside = (regions.run[:, 0] >= regions.run[node, 0]) & (regions.run[:, 1] <= regions.run[node, 1])
        assert inside.nonzero()[:, 0].tolist() == list(range(node, node + 1 + regions.descendants[node]))
        mask, above = (mask_of(regions, n) for n in (node, regions.parent[node]))
        assert above[mask].all()


def test_run_lengths_hold_each_regions_own_pixels(pile):
    *_, regions = pile
    nodes = some(regions, 20, least=8)
    masks, everywhere = regions.masks(nodes), torch.arange(regions.cell.numel())
    samples, painted = masks.sample(64), torch.zeros_like(regions.cell)
    for number, node in reversed(list(enumerate(nodes))):
        mask = mask_of(regions, node)
        assert torch.equal(masks.hold(torch.tensor(number), everywhere), mask.flatten())
        assert torch.equal(masks[torch.tensor([number])].paint(regions.shape) > 0, mask)
        assert mask.flatten()[samples[number]].all()
        assert (samples[number] // 120).float().mean() == pytest.approx(
            float(regions.centroid[node, 0]), abs=0.6
        )
        painted[mask] = number + 1
    assert torch.equal(masks.paint(regions.shape), painted)


def test_pooled_planes_are_sums_over_the_masks(pile):
    *_, regions = pile
    nodes, planes = some(regions, 10), torch.rand(5, 24, 32, generator=torch.Generator().manual_seed(0))
    for node, pooled in zip(nodes, regions.pool(nodes, planes, 4), strict=True):
        expected = planes[:, :22, :30][:, mask_of(regions, node)[2::4, 2::4]].sum(1)
        np.testing.assert_allclose(pooled, expected, atol=1e-3)


def test_each_texel_gets_its_own_subtree_even_in_two_pieces():
    labels = torch.zeros(60, 120, dtype=torch.long)
    labels[10:50, 5:45], labels[10:50, 45:85], labels[10:50, 100:106], labels[2, 2] = 2, 1, 1, 3
    rgb = np.full((60, 120, 3), 0.5)
    rgb[25:35, 20:30], rgb[25:35, 60:70] = 1, 0
    trees = parts_of(Pyramid(Picture(rgb)).view(1), labels, torch.tensor([1, 3, 2])).trees
    assert trees.parts.sum(1).tolist() == [1, 0, 1]
    lightness = trees.properties[[0, 2], :, 0]
    assert lightness[0].min() < -1.5 < lightness[1].min() and lightness[1].max() > 1.5 > lightness[0].max()


def spotted(angle=0.0, scale=1.0, mirror=1):
    """The properties of the two spots of an oval, the larger first."""
    row, column = (torch.arange(200.0) - 100)[:, None] / scale, mirror * (torch.arange(200.0) - 100) / scale
    u, v = column * np.cos(angle) + row * np.sin(angle), row * np.cos(angle) - column * np.sin(angle)
    oval = (u / 50) ** 2 + (v / 30) ** 2 < 1
    rgb = torch.where(oval, torch.tensor([0.8, 0.6, 0.2])[:, None, None], 0.1)
    rgb[:, ((u - 20) / 18) ** 2 + ((v - 4) / 10) ** 2 < 1] = torch.tensor([[0.2], [0.2], [0.7]])
    rgb[:, ((u + 25) / 7) ** 2 + ((v + 5) / 12) ** 2 < 1] = 1.0
    view = Pyramid(Picture(rgb.permute(1, 2, 0).numpy())).view(1)
    tree = parts_of(view, oval.long(), torch.tensor([1])).trees
    parts = tree.properties[0, tree.parts[0]]
    return parts[parts[:, 2].argmin()], parts[parts[:, 0].argmax()]  # the bluest and the lightest


@pytest.mark.parametrize(
    "change", [{"angle": 0.7}, {"angle": 2.0, "scale": 1.6}, {"mirror": -1, "scale": 0.8}]
)
def test_properties_survive_turning_mirroring_and_rescaling(change):
    before, after = spotted(), spotted(**change)
    apart = (before[0] - before[1]).norm()
    for old, new in zip(before, after, strict=True):
        assert (old - new).norm() < 0.1 * apart
