"""Fitted outlines, against drawn ellipses."""

import math

import pytest
import torch
from skimage.draw import polygon

from texeltorch.segmentation import outlines
from texeltorch.segmentation.cues import measure_cues
from texeltorch.segmentation.outlines import POINTS, EdgePyramid, Ellipses, Outlines, circle


@pytest.mark.parametrize("major, minor, angle", [(30, 12, 0.5), (16, 16, 0.0), (44, 30, 2.0)])
def test_a_striped_ellipse_is_found_whole(major, minor, angle):
    row, column = torch.arange(130.0)[:, None] - 60, torch.arange(150.0) - 80
    u, v = column * math.cos(angle) + row * math.sin(angle), row * math.cos(angle) - column * math.sin(angle)
    inside = (u / major) ** 2 + (v / minor) ** 2 < 1
    grey = torch.where(inside, torch.where(u % 12 < 6, 0.95, 0.6), 0.3)
    noise = 0.02 * torch.randn(3, 130, 150, generator=torch.Generator().manual_seed(0))
    pyramid = EdgePyramid(measure_cues((grey + noise).clamp(0, 1)).lab)
    found = pyramid.search(range(1, pyramid.depth))
    mask = found.paint((found.support * found.area.sqrt()).argmax()[None], pyramid.shape) > 0
    assert (mask & inside).sum() / (mask | inside).sum() > 0.9


def test_the_search_by_transforms_equals_sliding_each_kernel():
    field = torch.randn(2, 70, 90, generator=torch.Generator().manual_seed(0))
    curves, kernels, _ = outlines._search_kernels(field.device)
    support, shape = torch.conv2d(field[None], kernels, padding=outlines.REACH)[0].max(0)
    peaks = support * (support == torch.max_pool2d(support[None], 5, 1, 2)[0])
    row, column = torch.unravel_index(peaks.flatten().topk(30).indices, peaks.shape)
    expected = curves[shape[row, column]] + (column + 1j * row)[:, None]
    torch.testing.assert_close(outlines._best_ellipses(field, 30), expected)


def test_painting_equals_scikit_image_on_wavy_curves_that_overlap_and_leave_the_frame():
    random = torch.Generator().manual_seed(0)
    centre = torch.view_as_complex(torch.rand(12, 2, generator=random) * 80 - 10)
    points = centre[:, None] + circle(POINTS, "cpu") * (8 + 9 * torch.rand(12, POINTS, generator=random))
    expected = torch.zeros(50, 60, dtype=torch.long)
    for number in range(12, 0, -1):
        expected[polygon(points[number - 1].imag.numpy(), points[number - 1].real.numpy(), (50, 60))] = number
    curves = Outlines(points, torch.ones(12), torch.ones(12))
    assert torch.equal(curves.paint(torch.arange(12), (50, 60)), expected)
    assert not curves.paint(torch.arange(0), (50, 60)).any()


def test_shares_of_nested_and_distant_ellipses():
    radius = torch.tensor([10.0, 5.0, 5.0])
    shares = Ellipses(torch.tensor([0j, 0j, 40 + 3j]), 2 * radius, radius, torch.full((3,), 0.4)).shares()
    assert shares.tolist() == [[1, 1, 0], [0.25, 1, 0], [0, 0, 1]]
