"""The choice of the level, on candidates and scores that are laid out by hand."""

import torch

from texeltorch.discovery.levels import choose
from texeltorch.segmentation.candidates import Candidates, Grid
from texeltorch.segmentation.masks import Masks
from texeltorch.segmentation.patterns import PATTERNS
from texeltorch.segmentation.segmenters import LOOKS

SIDE = 1000


def picture(*groups):
    """Boxes on a grid of sites, and their scores, from groups of (count, left, width, score, lightness)."""
    rows = [
        (40 * (site // 20), 50 * (site % 20) + left, *rest)
        for count, left, *rest in groups
        for site in range(count)
    ]
    top, left, width, scores, lightness = map(torch.tensor, zip(*rows, strict=True))
    start = ((top[:, None] + torch.arange(12)) * SIDE + left[:, None]).flatten()
    owner = torch.arange(len(rows)).repeat_interleave(12)
    zeros = torch.zeros(len(rows))
    candidates = Candidates(
        grids=[Grid((slice(0, SIDE), slice(0, SIDE)), (SIDE, SIDE), 1.0)],
        grid=zeros.long(),
        masks=Masks.of_runs(owner, torch.stack([start, start + width[owner]], 1), len(rows)),
        box=torch.stack([top, left, top + 12, left + width], 1).float(),
        area=12.0 * width,
        evidence=scores,
        features=dict.fromkeys(LOOKS + PATTERNS, zeros) | {"lightness": lightness},
        embedding=zeros[:, None][:, :0],
    )
    return candidates, scores


def widths(*pictures):
    chosen = choose(*zip(*pictures, strict=True))
    return [sorted((one.area[own] / 12).tolist()) for (one, _), own in zip(pictures, chosen, strict=True)]


def test_parts_that_keep_company_make_a_whole_though_each_is_surer():
    halves = (30, 0, 12, 3.0, 0.2), (30, 12, 12, 3.0, 0.8)
    assert widths(picture(*halves, (27, 0, 24, 1.0, 0.5))) == [[24] * 27]


def test_a_few_clumps_do_not_swallow_things_that_mostly_lie_alone():
    things = (30, 0, 12, 3.0, 0.5), (30, 12, 12, 3.0, 0.5)
    (found,) = widths(picture(*things, (4, 0, 24, 1.0, 0.5)))
    assert set(found) == {12} and len(found) >= 52


def test_two_populations_side_by_side_both_stay():
    assert widths(picture((60, 0, 6, 2.0, 0.5), (5, 10, 36, 2.0, 0.5))) == [[6] * 60 + [36] * 5]


def test_what_occurs_once_or_twice_is_no_texel():
    assert widths(picture((2, 0, 20, 9.0, 0.5))) == [[]]
    assert widths(picture((30, 0, 6, 1.0, 0.5), (1, 10, 36, 9.0, 0.9))) == [[6] * 30]


def test_one_odd_picture_does_not_decide_however_much_it_holds():
    usual = picture((10, 0, 20, 2.0, 0.3))
    assert widths(picture((300, 0, 6, 6.0, 0.9)), usual, usual) == [[], [20] * 10, [20] * 10]
