"""Learning finds the whole texel, or the level that a hint asks for."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import tifffile
import torch
from skimage.measure import regionprops
from skimage.segmentation import flood

import texeltorch
from texeltorch.detection.scoring import UNION
from texeltorch.discovery import self_training
from texeltorch.evaluation.scores import score
from texeltorch.images.render import render
from texeltorch.models.finishing import SURE_TEXEL
from texeltorch.settings import ExtractSettings

TRAIN, TEST = (render("kiwi", seed, diameter=40) for seed in (0, 1))


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.fixture(scope="module")
def briefly():
    """A small picture, and its texels after a few steps of tuning."""
    picture = render("buttons", 0, shape=(120, 140)).picture
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(self_training, "STEPS", (4, 4))
        expected = texeltorch.learn(picture).extract(picture)
    return picture, expected


def test_both_methods_outline_a_new_picture(kiwi, plain_kiwi):
    refined, plain = (score(TEST.labels, model.extract(TEST.picture).labels) for model in (kiwi, plain_kiwi))
    assert refined["f"] > 0.95 and plain["f"] > 0.8
    assert refined["error"] < min(0.12, plain["error"])


@pytest.mark.parametrize("kind, diameter", [("pills", 33), ("blossoms", 44), ("buttons", 38)])
def test_the_whole_is_chosen_and_not_its_parts(kind, diameter):
    model, view = texeltorch.learn(render(kind, 5).picture), render(kind, 6)
    assert model.levels[0].diameter == pytest.approx(diameter, rel=0.2)
    assert score(view.labels, model.extract(view.picture).labels)["f"] > 0.88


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
    pale = flood(view.picture.pixels[..., 2] > 130, (round(row), round(column)), connectivity=1)
    box = [regionprops(pale.astype(int))[0].bbox[side] for side in (1, 0, 3, 2)]
    for hint in ({"diameter": 21}, {"examples": [box]}):
        table = texeltorch.learn(view.picture, refine=False, **hint).extract(view.picture).table
        assert (table["verdict"] != "failed").all()
        cores = table[(table["equivalent_diameter_area"] < 30) & (table["intensity_mean-0"] > 190)]
        assert len(cores) >= 9 and len(cores) > 0.8 * len(table)  # of 18 slices, some with hidden cores


def test_a_diameter_finds_the_cores_and_nothing_else_after_refinement():
    view = render("kiwi", 0)
    table = texeltorch.learn(view.picture, diameter=15).extract(view.picture).table
    assert 0.8 * view.labels.max() < len(table) <= view.labels.max()
    assert (table["intensity_mean-2"] > 130).all()  # pale, where the flesh has little blue


def test_the_union_and_the_density_both_reach_the_score(kiwi, monkeypatch):
    monkeypatch.setattr("texeltorch.models.finishing.SURE_TEXEL", np.inf)  # as for a doubtful texel

    def mean_score(**changes):
        return replace(kiwi, **changes).extract(TEST.picture, threshold=-5, scale=1).scores[:20].mean()

    (kind,) = kiwi.kinds
    other_parts = [replace(kind, union=replace(kind.union, mean=-kind.union.mean))]
    other_colours = replace(
        kiwi.density, looks=kiwi.density.looks.roll(1, 1), embedding=kiwi.density.embedding.roll(1, 1)
    )
    assert mean_score() > max(mean_score(kinds=other_parts) + 0.002, mean_score(density=other_colours) + 1)


def test_only_doubtful_texels_wait_for_their_parts(kiwi):
    cluttered = render("kiwi", 5, diameter=40, cover=0.9).picture
    cluttered = replace(cluttered, pixels=np.roll(cluttered.pixels, (120, 160), (0, 1)))  # seams cut some
    *_, features = kiwi.judged(cluttered, -3, ExtractSettings())
    is_matched, is_doubtful = features[UNION].isfinite(), kiwi.scorer.texel(features).abs() < SURE_TEXEL
    assert is_matched.any() and not is_matched.all() and torch.equal(is_matched, is_doubtful)
    assert 4 * kiwi.scorer.union < SURE_TEXEL  # so no other texel could have crossed 0


def test_saved_equals_loaded(kiwi, tmp_path):
    kiwi.save(tmp_path / "model.pt")
    before, after = (m.extract(TEST.picture) for m in (kiwi, texeltorch.load(tmp_path / "model.pt", "cpu")))
    assert np.array_equal(before.labels, after.labels) and before.table.equals(after.table)


def test_the_same_seed_gives_the_same_model(kiwi):
    torch.manual_seed(123)
    state = torch.get_rng_state()
    again = texeltorch.learn(TRAIN.picture, device="cpu")
    assert np.array_equal(again.extract(TEST.picture).labels, kiwi.extract(TEST.picture).labels)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu"), float64]
)
def test_the_callers_numerics_change_nothing(context, briefly, monkeypatch):
    monkeypatch.setattr(self_training, "STEPS", (4, 4))
    picture, expected = briefly
    with context():
        texels = texeltorch.learn(picture).extract(picture)
    assert np.array_equal(texels.labels, expected.labels) and np.array_equal(texels.scores, expected.scores)


def test_every_reading_setting_is_taken_and_a_mistyped_one_explained(plain_kiwi, tmp_path):
    grey = TEST.picture.pixels[:120, :160, 1]
    tifffile.imwrite(
        tmp_path / "stack.tif", np.stack([0 * grey, grey]), imagej=True, metadata={"axes": "ZYX"}
    )
    model = texeltorch.learn((path for path in tmp_path.iterdir()), plane=1, refine=False)
    assert np.array_equal(model.extract(tmp_path / "stack.tif", plane=1).labels, model.extract(grey).labels)
    assert [len(texels) > 0 for texels in model.extract_many(tmp_path, plane="each")] == [False, True]
    for call in (texeltorch.learn, plain_kiwi.extract, plain_kiwi.extract_many):
        with pytest.raises(texeltorch.TexeltorchError, match="did you mean exclude"):
            call(grey, exlude=[])


def test_a_tilde_is_the_home_folder(plain_kiwi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    plain_kiwi.save("~/m.pt")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert texeltorch.load("~/m.pt").diameter == plain_kiwi.diameter


def test_every_hint_for_a_folder_works_as_given():
    pictures = [
        render("kiwi", seed, shape=(150, 200), cover=cover).picture
        for seed, cover in enumerate((0.3, 0.7, 0.7))
    ]
    for level in texeltorch.learn(pictures, refine=False).levels:
        x0, y0, x1, y1 = level.example
        assert 0 <= x0 < x1 <= 200 and 0 <= y0 < y1 <= 150
        for hint in ({"examples": [level.example]}, {"diameter": round(level.diameter)}):
            assert texeltorch.learn(pictures, refine=False, **hint).diameter == pytest.approx(
                level.diameter, rel=0.4
            )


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
