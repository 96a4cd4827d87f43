"""Several kinds in one picture, against the renderer's own record of which is which."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from skimage.measure import regionprops
from skimage.segmentation import clear_border

import texeltorch
from benchmarks.completion import matches
from benchmarks.kinds import f_by_kind
from texeltorch.discovery.kinds import Sample
from texeltorch.discovery.self_training import discover
from texeltorch.evaluation.scores import score
from texeltorch.images.render import render, render_kinds
from texeltorch.models.learning import model_of
from texeltorch.settings import LearnSettings

PEBBLE, TWO_HOLES, FOUR_HOLES = range(3)
(FIRST, FIRST_KINDS), (TEST, TEST_KINDS) = (render_kinds("mixture", seed) for seed in (1, 2))


@pytest.fixture(scope="module")
def discovery():
    return discover([FIRST.picture], LearnSettings(device="cpu"))


def learned(discovery, **settings):
    return model_of(discovery, LearnSettings(device="cpu", **settings))


@pytest.fixture(scope="module")
def model(discovery):
    return learned(discovery)


@pytest.fixture(scope="module")
def texels(model):
    return model.extract(TEST.picture)


def unhidden(view):
    return [
        one for one in regionprops(clear_border(view.labels)) if one.area == view.full_area[one.label - 1]
    ]


def box_round(kind):
    top, left, bottom, right = next(one.bbox for one in unhidden(FIRST) if FIRST_KINDS[one.label - 1] == kind)
    return [[left, top, right, bottom]]


def true_kinds(texels):
    return np.append(-1, TEST_KINDS)[matches(texels, TEST)]


def f_of(texels):
    return f_by_kind([texels], [TEST], [dict(enumerate(TEST_KINDS, 1))])


def test_three_kinds_are_found_unaided_the_commonest_first(model, texels):
    shares = np.sort(np.bincount(FIRST_KINDS))[::-1] / len(FIRST_KINDS)
    np.testing.assert_allclose([kind.share for kind in model.kinds], shares, atol=0.06)
    assert f_of(texels) > 0.85 and texels.kind_names == ("", "", "")
    assert sorted(int((kind.nodes["share"][1:] > 0.7).sum()) for kind in model.kinds) == [0, 2, 4]


def test_only_their_parts_tell_the_buttons_apart(discovery):
    assert len(learned(discovery, parts=False).kinds) == 2


@pytest.mark.parametrize("count", [1, 2, 5])
def test_the_number_of_kinds_can_be_fixed(discovery, count):
    assert len(learned(discovery, kinds=count).kinds) == count


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({"examples": box_round(FOUR_HOLES)}, [FOUR_HOLES]),
        ({"not_examples": box_round(TWO_HOLES)}, [PEBBLE, FOUR_HOLES]),
    ],
)
def test_boxes_choose_kinds(discovery, settings, wanted):
    found = learned(discovery, **settings).extract(TEST.picture)
    right = np.isin(true_kinds(found), wanted).sum()
    assert right > 0.85 * len(found) and right > 0.8 * np.isin(TEST_KINDS, wanted).sum()
    assert found.table["label"].tolist() == [*range(1, len(found) + 1)] and found.kind.max() == len(wanted)


def test_boxes_cannot_rule_out_everything(discovery):
    with pytest.raises(texeltorch.TexeltorchError, match="rule out every kind"):
        learned(discovery, kinds=1, not_examples=box_round(PEBBLE))


def test_a_few_names_fix_the_kinds_and_are_saved(discovery, tmp_path):
    (survey,) = discovery.surveys
    row, column = survey.candidates.centre[survey.texels].long().T
    kinds = FIRST_KINDS[FIRST.labels[row, column] - 1]
    names = [("button" if kind else "stone") * (number % 3 == 0) for number, kind in enumerate(kinds)]
    learned(replace(discovery, surveys=[replace(survey, names=tuple(names))])).save(tmp_path / "model.pt")
    found = texeltorch.load(tmp_path / "model.pt").extract(TEST.picture)
    assert found.kind_names == ("button", "stone")
    assert ((found.kind == 2) == (true_kinds(found) == PEBBLE)).mean() > 0.93


def test_parts_count_the_holes_of_unhidden_buttons(texels):
    texels = pickle.loads(pickle.dumps(texels))
    parts, image = texels.parts, texels.part_labels
    holes = parts[parts["lightness"] < 30]
    counted = holes["texel"].value_counts().reindex(range(1, len(texels) + 1), fill_value=0).to_numpy()
    whole = np.isin(matches(texels, TEST), [one.label for one in unhidden(TEST)])
    assert whole.sum() > 10 and (counted == 2 * true_kinds(texels))[whole].mean() > 0.9
    at = tuple(holes[f"centroid-{axis}"].round().astype(int) for axis in (0, 1))
    assert (image[at] == holes["part"]).mean() > 0.95 and (texels.labels[at] == holes["texel"]).all()
    assert TEST.picture.pixels[np.isin(image, holes["part"])].mean() < 60
    np.testing.assert_allclose(np.bincount(image.ravel())[holes["part"]].sum(), holes["area"].sum(), rtol=0.1)
    assert parts["state_posterior"].between(0.25, 1.001).all()


def test_an_empty_picture_has_no_parts(model):
    found = model.extract(np.zeros((60, 80, 3), np.uint8))
    assert len(found.parts) == 0 and not found.part_labels.any()


@pytest.mark.parametrize("term", ["root", "transition", "branching", "emission"])
@pytest.mark.parametrize("side", ["kind", "background"])
def test_every_term_of_omega_reaches_the_final_score(model, texels, term, side):
    def spoiled(omega):
        if term == "emission":
            return replace(omega, emission=replace(omega.emission, mean=omega.emission.mean + 0.5))
        return replace(omega, **{term: getattr(omega, term) / 100})

    kinds = [
        replace(kind, union=replace(kind.union, generative=spoiled(kind.omega)))
        if side == "kind"
        else replace(kind, background=kind.background and spoiled(kind.background))
        for kind in model.kinds
    ]
    scores = replace(model, kinds=kinds).extract(TEST.picture).scores
    assert abs(scores.sum() - texels.scores.sum()) > 0.01


def test_matching_every_texel_changes_no_label_or_kind(model, texels, monkeypatch):
    for name in ("SURE_TEXEL", "SURE_KIND"):
        monkeypatch.setattr(f"texeltorch.models.finishing.{name}", np.inf)
    every = model.extract(TEST.picture)
    assert np.array_equal(*(np.append(0, one.kind)[one.labels] for one in (every, texels)))


def groups_of(roots, count=None):
    parent = torch.full((len(roots), 1), -1)
    groups, _ = Sample(roots, torch.zeros(len(roots), 5), parent).sorted(torch.arange(len(roots)), count)
    return sorted(group.tolist() for group in groups)


@pytest.mark.parametrize("count", [15, 60, 200])
def test_a_wide_spread_is_one_kind_and_a_gap_makes_two(count):
    generator = torch.Generator().manual_seed(count)
    roots = torch.randn(count, 9, generator=generator)
    spread = torch.randn(count, 1, generator=generator) * torch.tensor([6.0, 2, 0, 0, 3, 0, 0, 0, 0])
    assert len(groups_of(roots + spread)) == 1
    roots[: count // 3, 5] += 14
    assert groups_of(roots + spread) == [[*range(count // 3)], [*range(count // 3, count)]]


def test_a_thing_that_occurs_once_is_no_kind():
    roots = torch.randn(40, 9, generator=torch.Generator().manual_seed(0))
    roots[0] += 30
    assert len(groups_of(roots)) == 1


def test_a_refused_texel_takes_its_like_with_it():
    roots = 0.3 * torch.randn(40, 9, generator=torch.Generator().manual_seed(0))
    roots[:15, 4] += 3  # too little to make a kind
    sample = Sample(roots, torch.zeros(40, 5), torch.full((40, 1), -1))
    kept, apart = sample.parted(torch.arange(40), torch.tensor([3]), torch.tensor([30]))
    assert len(groups_of(roots)) == 1 and apart.tolist() == [*range(15)] and len(kept) == 25


def test_another_kind_stays_beside_wholes_that_are_made_of_parts():
    pills, pebbles = (
        render(name, 0, shape=(240, 200), diameter=33, cover=0.4) for name in ("pills", "pebbles")
    )
    pixels = np.hstack([pills.picture.pixels, pebbles.picture.pixels])
    labels = texeltorch.learn(pixels).extract(pixels).labels
    assert score(pills.labels, labels[:, :200])["recall"] > 0.8
    assert score(pebbles.labels, labels[:, 200:])["recall"] > 0.8
