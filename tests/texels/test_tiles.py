"""Tiled extraction against the untiled result, and enlargement against shapes drawn at full size."""

import numpy as np
import pytest
import torch

from texeltorch.images.render import render
from texeltorch.texels import enlarging
from texeltorch.texels.enlarging import resize_labels, to_full_size
from texeltorch.texels.occlusion.completion import Completion, complete
from texeltorch.texels.occlusion.template import learn_template
from texeltorch.texels.tiles import Found, find_in_tiles


@pytest.fixture(scope="module")
def pile():
    view = render("pills", 0, shape=(330, 520), diameter=22)
    labels = torch.from_numpy(view.labels).long()
    return labels, learn_template(
        torch.as_tensor(view.picture.rgb()).permute(2, 0, 1), labels, labels.unique()
    )


def finder(truth, template, calls=None, jitter=0):
    """Finds the true texels in a window, a little differently each time; a score is the true label."""
    rng = np.random.default_rng(0)

    def find(window):
        if calls is not None:
            calls.append(window)
        seen = truth.roll(rng.integers(-jitter, jitter + 1, 2).tolist(), (0, 1))[window]
        present = torch.from_numpy(rng.permutation(seen[seen > 0].unique().numpy()))
        number = torch.zeros(int(truth.max()) + 1, dtype=torch.long)
        number[present] = torch.arange(1, len(present) + 1)
        return Found(number[seen], present.float(), complete(template, number[seen]))

    return find


def true_labels(found):
    return torch.cat([torch.zeros(1), found.scores]).long()


@pytest.mark.parametrize("widest", [40, 14])  # the second is far too small, so margins must widen
def test_tiles_give_the_untiled_result(pile, widest):
    truth, template = pile
    calls = []
    whole = finder(truth, template)(np.s_[:, :])
    tiled = find_in_tiles(finder(truth, template, calls), truth.shape, widest, tile=100)
    assert len(calls) >= 6
    assert torch.equal(true_labels(tiled)[tiled.labels], truth)
    assert len(tiled.scores) == len(whole.scores)
    one, other = tiled.scores.argsort(), whole.scores.argsort()
    ratio = tiled.completion.full_area[one] / whole.completion.full_area[other]
    assert ((ratio - 1).abs() < 0.02).float().mean() > 0.95
    shift = tiled.completion.outlines[one].mean(1) - whole.completion.outlines[other].mean(1)
    assert (shift.norm(dim=1) < 0.5).float().mean() > 0.95
    pairs, expected = (
        {*map(tuple, true_labels(f)[f.completion.covered_by].tolist())} for f in (tiled, whole)
    )
    assert len(pairs & expected) > 0.93 * len(pairs | expected) > 50


def test_tiles_that_disagree_neither_lose_nor_double_a_texel(pile):
    truth, template = pile
    truth = torch.nn.functional.pad(truth, (2, 2, 2, 2))
    tiled = find_in_tiles(finder(truth, template, jitter=1), truth.shape, 40, tile=100)
    area = torch.bincount(truth.flatten())
    times = torch.bincount(tiled.scores.long(), minlength=len(area))
    assert (times[1:][area[1:] > 60] == 1).all()
    assert tiled.labels.unique().tolist() == list(range(len(tiled.scores) + 1))


@pytest.mark.parametrize("shape", [(1, 1), (700, 700), (30, 5000), (30_000, 30), (759, 1012), (2500, 2500)])
def test_work_is_in_proportion_to_the_pixels_and_blank_tiles_give_nothing(pile, shape):
    calls = []
    found = find_in_tiles(finder(torch.zeros(shape, dtype=torch.long), pile[1], calls), shape, 40)
    pixels = sum((rows.stop - rows.start) * (columns.stop - columns.start) for rows, columns in calls)
    assert 1 <= pixels / np.prod(shape) < 1.35
    assert (len(calls) == 1) == (np.prod(shape) <= 700**2)
    full = to_full_size(found, (40, 50))
    assert not full.labels.any() and full.completion.covered_by.shape == (0, 2) and not len(full.scores)


def discs(shape):
    """Two overlapping discs and a lone one, in a picture whose sides are 100 and 120 units."""
    rows, columns = (np.indices(shape) + 0.5) * np.divide((100, 120), shape)[:, None, None]
    labels = np.zeros(shape, np.int32)
    for label, (row, column, radius) in enumerate([(40.3, 35.2, 17), (52.6, 55.1, 15), (75.2, 95.7, 12)], 1):
        labels[np.hypot(rows - row, columns - column) < radius] = label
    return torch.from_numpy(labels)


@pytest.mark.parametrize("zoom", [0.5, 0.83, 1, 1.3, 2, 3.7, 10])
def test_resized_labels_match_those_drawn_at_that_size(zoom, monkeypatch):
    shape = round(100 * zoom), round(120 * zoom)
    small, truth = discs((100, 120)), discs(shape)
    resized = resize_labels(small, shape)
    assert (resized != truth).sum() < 0.025 * (truth > 0).sum()
    assert resized.flatten().bincount() / truth.flatten().bincount() == pytest.approx(1, abs=0.03)
    if zoom > 2:
        blocky = torch.nn.functional.interpolate(small[None, None].float(), shape, mode="nearest-exact")
        assert (resized != truth).sum() < 0.6 * (blocky != truth).sum()
    monkeypatch.setattr(enlarging, "STRIP_PIXELS", 1000)
    assert torch.equal(resize_labels(small, shape), resized)


def test_records_follow_their_texels_to_full_size():
    outlines = torch.arange(3.0)[:, None, None] + torch.tensor([[-0.5, -0.5], [9.5, 19.5]])
    fraction, pairs = torch.tensor([0.9, 0.5, 1]), torch.tensor([[1, 2], [2, 3]])
    small = Found(
        discs((100, 120)), torch.tensor([7.0, 8, 9]), Completion(fraction, fraction, outlines, pairs)
    )
    valid = np.ones((400, 360), bool)
    valid[:240, :165] = False  # all of the first disc
    full = to_full_size(small, (400, 360), valid)
    area = full.labels.flatten().bincount()
    assert not full.labels[~valid].any() and len(area) == 3
    assert full.scores.tolist() == [8, 9]
    assert full.completion.covered_by.tolist() == [[1, 2]]
    assert full.completion.full_area.tolist() == [2 * area[1], area[2]]
    assert area[2] == pytest.approx(np.pi * 12**2 * 12, rel=0.02)
    assert full.completion.outlines[0].tolist() == [[3.5, 2.5], [43.5, 62.5]]
