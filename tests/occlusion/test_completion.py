"""The template and completion, against drawn scenes whose whole shapes and depth order are known."""

from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.draw import polygon2mask

from benchmarks.completion import from_true_labels, full_area_errors, orders_right
from texeltorch.errors import TexeltorchError
from texeltorch.images.render import Rendering, render
from texeltorch.occlusion.completion import complete, distinct_turns
from texeltorch.occlusion.template import Template, learn_template, sample
from texeltorch.storage import from_state, to_state
from texeltorch.texels.result import Texels

SHAPES = {
    "disc": lambda x, y: np.hypot(x, y) < 15,
    "ellipse": lambda x, y: np.hypot(x / 2, y) < 11,
    "rod": lambda x, y: np.hypot(np.maximum(abs(x) - 24, 0), y) < 6,
    "star": lambda x, y: np.hypot(x, y) < 16 + 5 * np.cos(5 * np.arctan2(y, x)),
    "ell": lambda x, y: (abs(x) < 22) & (y > -8) & (y < np.where(x > 9, 20, 5)),
    "ring": lambda x, y: abs(np.hypot(x, y) - 13) < 6,
}


def draw(kind, poses, shape=(220, 220)):
    """Colours, labels and whole masks of shapes at (row, column, angle, size, mirror), the last on top."""
    rows, columns = np.indices(shape)
    rgb, labels, masks = np.zeros((3, *shape), np.float32), np.zeros(shape, np.int64), []
    for label, (row, column, angle, size, mirror) in enumerate(poses, 1):
        place = ((columns - column) + 1j * (rows - row)) * np.exp(-1j * angle) / size
        mask = SHAPES[kind](place.real, mirror * place.imag)
        labels[mask] = label
        rgb[:, mask] = np.where(place.real[mask] > 0, [[1], [0], [0]], [[0], [0], [1]])
        masks.append(mask)
    return torch.from_numpy(rgb), torch.from_numpy(labels), masks


def scattered(kind):
    rng = np.random.default_rng(0)
    places = [(row, column) for row in (40, 110, 180) for column in (40, 110, 180)]
    poses = [(*at, rng.uniform(0, 7), rng.uniform(0.9, 1.1), (-1) ** n) for n, at in enumerate(places)]
    return draw(kind, poses)


def template_of(kind):
    rgb, labels, _ = scattered(kind)
    return learn_template(rgb, labels, torch.arange(1, 10))


def iou(outline, mask):
    inside = polygon2mask(mask.shape, outline.numpy())
    return (inside & mask).sum() / (inside | mask).sum()


def test_template_has_the_drawn_size_and_axes():
    template = template_of("ellipse")
    assert template.radius == pytest.approx(11 * 2**0.5, rel=0.06)
    assert template.outline.amax(0).tolist() == pytest.approx([2**-0.5, 2**0.5], rel=0.03)
    assert sample(template.distance[None], torch.zeros(2)) == pytest.approx(-(2**-0.5), abs=0.04)


@pytest.mark.parametrize("kind", ["disc", "ellipse", "ell"])
def test_template_keeps_the_two_colours_apart(kind):
    template = template_of(kind)
    red = template.appearance[0][template.distance < 0]
    assert (red > 0.9).float().mean() > 0.35
    assert (red < 0.1).float().mean() > 0.3


def test_mirrored_instances_are_registered():
    assert template_of("ell").roughness < 0.03


def test_template_measures_how_much_instances_vary():
    rows, columns = np.indices((80, 900))
    stretch = np.linspace(-0.15, 0.15, 9)
    labels = sum(
        n * (np.hypot((columns - 100 * n + 50) / (2 * np.exp(s)), (rows - 40) * np.exp(s)) < 12)
        for n, s in enumerate(stretch, 1)
    )
    template = learn_template(torch.zeros(3, 80, 900), torch.from_numpy(labels), torch.arange(1, 10))
    assert template.stretch_spread[0] == pytest.approx(stretch.std(), abs=0.02)
    assert template.roughness < 0.025


def test_bitten_instances_leave_no_bite_in_the_template():
    poses = [(row, 30 + 60 * n, 0, 1, 1) for n in range(3) for row in (30, 48, 66, 84)]
    rgb, labels, _ = draw("disc", poses)
    reach = learn_template(rgb, labels, torch.arange(1, 13)).outline.norm(dim=1)
    assert (reach - 1).abs().max() < 0.06


def test_template_needs_a_texel():
    with pytest.raises(TexeltorchError, match="at least one"):
        learn_template(torch.zeros(3, 9, 9), torch.zeros(9, 9, dtype=torch.long), torch.tensor([1]))


def test_template_is_the_same_after_storage():
    template = template_of("star")
    again = from_state(Template, to_state(template), torch.device("cpu"))
    assert all(torch.equal(getattr(again, each.name), getattr(template, each.name)) for each in fields(again))


@pytest.mark.parametrize("kind", ["disc", "ellipse", "rod", "star", "ell", "ring"])
@pytest.mark.parametrize("swap", [False, True])
def test_the_lower_of_two_is_completed(kind, swap):
    _, labels, masks = draw(kind, [(100, 100, 0.3, 1.05, -1), (110, 114, 1.7, 1, 1)])
    lower, upper = (2, 1) if swap else (1, 2)
    done = complete([template_of(kind)], torch.tensor([0, lower, upper])[labels])
    assert (labels == 1).sum() < 0.87 * masks[0].sum()
    assert done.covered_by.tolist() == [[lower, upper]]
    assert done.full_area[lower - 1] == pytest.approx(masks[0].sum(), rel=0.05)
    assert done.full_area[upper - 1] == masks[1].sum()
    assert done.visible_fraction[upper - 1] == 1
    assert iou(done.outlines[lower - 1], ndimage.binary_fill_holes(masks[0])) > 0.88


def test_a_texel_cut_in_two_is_completed():
    _, labels, masks = draw("rod", [(100, 100, 0.2, 1, 1), (100, 100, 1.5, 1, 1)])
    assert ndimage.label(labels == 1)[1] == 2
    assert complete([template_of("rod")], labels).full_area[0] == pytest.approx(masks[0].sum(), rel=0.03)


@pytest.mark.parametrize("by_frame", [False, True])
def test_a_texel_goes_on_where_nothing_is_seen(by_frame):
    _, labels, masks = draw("ellipse", [(100, 100, 0.3, 1, 1)])
    valid = (torch.arange(220) < 106).expand(220, 220)
    done = complete([template_of("ellipse")], *([labels[:, :106]] if by_frame else [labels * valid, valid]))
    assert done.full_area[0] == pytest.approx(masks[0].sum(), rel=0.06)
    assert not len(done.covered_by)


def test_a_broken_texel_is_not_extended_over_background():
    _, labels, _ = draw("disc", [(100, 100, 0, 1, 1)])
    labels[:, 105:] = 0
    done = complete([template_of("disc")], labels)
    assert done.full_area[0] == labels.sum()
    assert iou(done.outlines[0], labels.numpy() > 0) > 0.9


def test_touching_rods_and_an_odd_one_among_them_stay_as_they_are():
    _, labels, _ = draw("rod", [(60 + 11.5 * n, 100 + 2.4 * n, 0.1, 1, 1) for n in range(6)])
    rows, columns = np.indices(labels.shape)
    odd = np.hypot(rows - 135, columns - 110) < 11.5
    labels[odd] = 7
    done = complete([template_of("rod")], labels)
    assert done.visible_fraction.min() > 0.98
    assert iou(done.outlines[6], odd) > 0.9


def test_foam_cells_stay_as_they_are():
    rng = np.random.default_rng(0)
    seeds = np.indices((8, 8)).reshape(2, -1).T * 30 + 15 + rng.uniform(-11, 11, (64, 2))
    labels = torch.from_numpy(KDTree(seeds).query(np.indices((240, 240)).transpose(1, 2, 0))[1] + 1)
    inner = torch.arange(64).view(8, 8)[2:-2, 2:-2].flatten()
    done = complete([learn_template(torch.zeros(3, 240, 240), labels, inner + 1)], labels)
    assert done.visible_fraction[inner].min() > 0.98


@pytest.mark.parametrize("kind", ["kiwi", "pills", "blossoms", "pebbles"])
def test_rendered_piles(kind):
    first, *views = (render(kind, seed) for seed in range(3))
    found = list(from_true_labels(first, views))
    errors, right = (
        np.concatenate(list(map(each, found, views))) for each in (full_area_errors, orders_right)
    )
    assert len(errors) >= 10 and np.median(abs(errors)) < 0.05
    assert len(right) >= 30 and right.mean() > 0.93
    for texels in found:
        assert (texels.full_area >= np.bincount(texels.labels.ravel())[1:]).all()


def test_the_benchmark_scores_only_partly_hidden_texels_off_the_border():
    rgb, labels, masks = draw("disc", [(100, 100, 0, 1, 1), (9, 50, 0, 1, 1), (100, 118, 0, 1, 1)])
    areas = np.full(3, float(masks[0].sum()))
    texels = Texels.from_labels(rgb, np.array([0, 3, 1, 2])[labels])
    texels = replace(texels, full_area=areas * [2, 3, 1.25], covered_by=np.array([[3, 2], [2, 1]]))
    view = Rendering(texels.picture, labels.numpy(), areas)
    assert full_area_errors(texels, view).tolist() == [0.25]
    assert orders_right(texels, view).tolist() == [True, False]


@pytest.mark.parametrize(
    "labels", [np.zeros((5, 5)), np.ones((5, 5)), np.ones((1, 1)), np.eye(9), 3 * np.eye(9), [[1, 2], [3, 4]]]
)
def test_degenerate_labels_give_finite_results(labels):
    labels = torch.tensor(np.asarray(labels), dtype=torch.int32)
    templates = [template_of("disc")]
    if labels.any():
        templates.append(learn_template(torch.ones(3, *labels.shape), labels, labels.unique()))
    for template in templates:
        done = complete([template], labels)
        assert len(done.full_area) == len(done.outlines) == labels.max()
        assert all(value.isfinite().all() for value in vars(done).values())


@pytest.mark.parametrize(("stretch", "bulge", "count"), [(1, 0, 1), (2, 0, 6), (2, 0.4, 12)])
def test_a_symmetric_template_is_fitted_from_fewer_starts(stretch, bulge, count):
    """A disc, an ellipse and an egg have 24, 4 and 2 of the 24 turns and mirrors as symmetries."""
    down, across = torch.meshgrid(*2 * [torch.linspace(-2, 2, 161)], indexing="ij")
    labels = ((down * stretch * (1 + bulge * across)).square() + across.square() < 1).long()
    template = learn_template(labels.expand(3, -1, -1).float(), labels, torch.tensor([1]))
    assert len(distinct_turns([template])) == count


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu():
    rgb, labels, _ = scattered("ellipse")
    _, pile, masks = draw("ellipse", [(100, 100, 0.3, 1.05, -1), (110, 114, 1.7, 1, 1)])
    done = complete([learn_template(rgb.cuda(), labels.cuda(), torch.arange(1, 10))], pile.cuda())
    assert done.covered_by.tolist() == [[1, 2]]
    assert done.full_area.tolist() == pytest.approx([mask.sum() for mask in masks], rel=0.05)
