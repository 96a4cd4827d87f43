"""Learning finds the whole texel, or the level that a hint asks for."""

import numpy as np
import pytest
import torch
from skimage.measure import regionprops

import texeltorch
from texeltorch import memo
from texeltorch.evaluation.scores import score
from texeltorch.images.render import render
from texeltorch.segmentation.cues import measure_cues
from texeltorch.segmentation.hierarchies import segment
from texeltorch.settings import LearnSettings
from texeltorch.texels.discovery import proposals
from texeltorch.texels.scoring import learn_scorer

TRAIN, TEST = (render("kiwi", seed, diameter=40) for seed in (0, 1))


def test_both_methods_outline_a_new_picture(kiwi, plain_kiwi):
    refined, plain = (score(TEST.labels, model.extract(TEST.picture).labels) for model in (kiwi, plain_kiwi))
    assert refined["f"] > 0.95 and plain["f"] > 0.8
    assert refined["error"] < min(0.12, plain["error"])


@pytest.mark.parametrize("kind, diameter", [("pills", 33), ("blossoms", 44), ("buttons", 38)])
def test_the_whole_is_chosen_and_not_its_parts(kind, diameter):
    model = texeltorch.learn(render(kind, 5).picture, refine=False)
    assert model.levels[0].diameter == pytest.approx(diameter, rel=0.2)


def test_the_cores_are_offered_as_another_level(plain_kiwi):
    chosen, *others = plain_kiwi.levels
    centres = [
        TRAIN.picture.pixels[(y0 + y1) // 2, (x0 + x1) // 2] for x0, y0, x1, y1 in (o.example for o in others)
    ]
    assert any(
        level.diameter < chosen.diameter / 2.5 and pale.min() > 130
        for level, pale in zip(others, centres, strict=True)
    )


def test_hints_select_the_cores():
    view = render("kiwi", 0, diameter=70)
    top = regionprops(view.labels)[-3:]
    row, column = next(p.centroid for p in reversed(top) if p.solidity > 0.97 and p.eccentricity < 0.6)
    box = [round(column) - 11, round(row) - 11, round(column) + 11, round(row) + 11]
    for hint in ({"diameter": 21}, {"examples": [box]}):
        table = texeltorch.learn(view.picture, refine=False, **hint).extract(view.picture).table
        cores = table[(table["equivalent_diameter_area"] < 30) & (table["intensity_mean-0"] > 190)]
        assert len(cores) > 0.6 * view.labels.max() and len(cores) > 0.8 * len(table)


def test_a_diameter_finds_the_cores_and_nothing_else_after_refinement():
    view = render("kiwi", 0)
    table = texeltorch.learn(view.picture, diameter=15).extract(view.picture).table
    assert 0.8 * view.labels.max() < len(table) <= view.labels.max()
    assert (table["intensity_mean-2"] > 130).all()  # pale, where the flesh has little blue


def test_a_look_alike_with_other_parts_scores_lower():
    """Discs of one outline, mean colour and contrast: a spot in the middle, or four round the rim."""
    row, column = torch.arange(200)[:, None] % 50 - 25, torch.arange(250) % 50 - 25
    labels = (1 + torch.arange(200)[:, None] // 50 * 5 + torch.arange(250) // 50) * (row**2 + column**2 < 400)
    spots = torch.where(
        labels == 20, (row.abs() - 9) ** 2 + (column.abs() - 9) ** 2 < 16, row**2 + column**2 < 60
    )
    noise = 0.01 * torch.randn(3, 200, 250, generator=torch.Generator().manual_seed(0))
    rgb = torch.where(labels > 0, torch.where(spots, 0.3, 0.8), 0.1) + noise
    regions = segment(measure_cues(rgb), [labels], generic=False)
    nodes, _ = regions.counterparts(labels, 20)

    def lead(parts):
        scorer, _ = learn_scorer(regions, nodes[:16], LearnSettings(parts=parts))
        scores = dict(zip(*(x.tolist() for x in scorer.score([regions], -50, [False])[0]), strict=True))
        return min(scores[node] for node in nodes[16:19].tolist()) - scores[int(nodes[19])]

    assert lead(True) > max(lead(False), 0) + 0.3


def test_saved_equals_loaded(kiwi, tmp_path):
    kiwi.save(tmp_path / "model.pt")
    before, after = (m.extract(TEST.picture) for m in (kiwi, texeltorch.load(tmp_path / "model.pt", "cpu")))
    assert np.array_equal(before.labels, after.labels) and before.table.equals(after.table)


def test_the_same_seed_gives_the_same_model(kiwi):
    memo.forget()
    torch.manual_seed(123)
    state = torch.get_rng_state()
    again = texeltorch.learn(TRAIN.picture, device="cpu")
    assert np.array_equal(again.extract(TEST.picture).labels, kiwi.extract(TEST.picture).labels)
    assert torch.equal(state, torch.get_rng_state())


def test_a_sweep_segments_its_picture_once(monkeypatch):
    memo.forget()
    calls = []
    monkeypatch.setattr(proposals, "segment", lambda cues: calls.append(1) or segment(cues))
    picture = render("buttons", 0, shape=(140, 160)).picture
    states = [texeltorch.learn(picture, K=K, refine=False).settings.K for K in (2, 3)]
    assert states == [2, 3] and len(calls) == 1


def one_disc():
    row, column = np.ogrid[:200, :200]
    return ((row - 90) ** 2 + (column - 110) ** 2 < 900) + np.random.default_rng(0).normal(
        0, 0.02, (200, 200)
    )


@pytest.mark.parametrize(
    "picture",
    [np.full((99, 120), 7, np.uint8), np.random.default_rng(0).random((200, 200, 3)), one_disc(), np.eye(3)],
    ids=["blank", "noise", "one disc", "tiny"],
)
def test_a_picture_with_nothing_repeated_says_so(picture):
    with pytest.raises(texeltorch.NothingRepeatsError):
        texeltorch.learn(picture)


@pytest.mark.cuda
@pytest.mark.parametrize("refine", [True, False])
def test_cuda_agrees_with_the_cpu(refine):
    model = texeltorch.learn(TRAIN.picture, refine=refine, device="cuda")
    labels = model.extract(TEST.picture).labels
    assert model.device.type == "cuda" and score(TEST.labels, labels)["f"] > (0.95 if refine else 0.8)
    assert score(model.extract(TEST.picture, device="cpu").labels, labels)["f"] >= 0.98
