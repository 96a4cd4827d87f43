"""The regions of the segmentation trees, against their masks."""

import numpy as np
import pytest
import torch
from skimage.measure import regionprops

from texeltorch.images.render import render
from texeltorch.segmentation.cues import measure_cues
from texeltorch.segmentation.hierarchies import COLOUR, segment
from texeltorch.segmentation.properties import subtrees
from texeltorch.segmentation.shape import SLICES, slice_histogram
from texeltorch.texels.selection import SHARED, select


@pytest.fixture(scope="module")
def pile():
    view = render("pills", 3, shape=(90, 120))
    cues = measure_cues(torch.from_numpy(view.picture.rgb()).permute(2, 0, 1))
    labels = torch.from_numpy(view.labels).long()
    return cues, labels, segment(cues, [labels])


def some(regions, count, least=40):
    large = torch.nonzero(regions.area >= least)[:, 0]
    return large[torch.randperm(len(large), generator=torch.Generator().manual_seed(0))[:count]]


def test_accumulated_properties_are_those_of_the_masks(pile):
    cues, _, regions = pile
    for node in some(regions, 60):
        mask = regions.paint(node[None]) > 0
        (truth,) = regionprops(mask.numpy().astype(int))
        assert regions.area[node] == truth.area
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
        mask, above = (regions.paint(torch.tensor([n])) > 0 for n in (node, regions.parent[node]))
        assert above[mask].all()


def test_each_part_of_a_partition_is_a_node(pile):
    _, labels, regions = pile
    _, overlap = regions.counterparts(labels, int(labels.max()), tree=0)
    whole = [p.label - 1 for p in regionprops(labels.numpy()) if p.euler_number == 1 and p.area > 30]
    assert len(whole) > 4 and (overlap[whole] > 0.99).all()


def test_sampled_slices_match_those_of_every_pixel(pile):
    *_, regions = pile
    for node in some(regions, 10, least=300):
        offsets = regions.paint(node[None]).nonzero() - regions.centroid[node]
        index = np.round(np.arctan2(*offsets.numpy().T) * SLICES / (2 * np.pi)).astype(int) % SLICES
        sampled = regions.sample_offsets(node[None], int(regions.area[node]))
        expected = np.bincount(index, minlength=SLICES) / len(index)
        np.testing.assert_allclose(slice_histogram(*sampled.unbind(-1))[0], expected, atol=0.01)


def test_selection_is_the_greedy_one(pile):
    *_, regions = pile
    nodes = some(regions, 150)
    scores = torch.rand(len(nodes), generator=torch.Generator().manual_seed(1))
    taken, expected = torch.zeros(regions.shape, dtype=torch.bool), []
    for position in scores.argsort(descending=True).tolist():
        mask = regions.paint(nodes[position, None]) > 0
        if (mask & taken).sum() <= SHARED * mask.sum():
            expected.append(position)
            taken |= mask
    assert select(regions, nodes, scores).tolist() == expected


def spotted(angle=0.0, scale=1.0, mirror=1):
    """The properties of the two spots of an oval, the larger first."""
    row, column = (torch.arange(200.0) - 100)[:, None] / scale, mirror * (torch.arange(200.0) - 100) / scale
    u, v = column * np.cos(angle) + row * np.sin(angle), row * np.cos(angle) - column * np.sin(angle)
    oval = (u / 50) ** 2 + (v / 30) ** 2 < 1
    rgb = torch.where(oval, torch.tensor([0.8, 0.6, 0.2])[:, None, None], 0.1)
    rgb[:, ((u - 20) / 18) ** 2 + ((v - 4) / 10) ** 2 < 1] = torch.tensor([[0.2], [0.2], [0.7]])
    rgb[:, ((u + 25) / 7) ** 2 + ((v + 5) / 12) ** 2 < 1] = 1.0
    regions = segment(measure_cues(rgb), [oval.long()], generic=False)
    tree = subtrees(regions, regions.counterparts(oval.long(), 1)[0])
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
