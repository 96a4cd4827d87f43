"""`learn_classes` and `Classifier`, as users call them."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

import texeltorch
from texeltorch import TexeltorchError

KINDS = ["clouds", "spots", "streaks", "veins"]


@pytest.fixture(scope="module", params=["discriminative", "paper"])
def classifier(request, training):
    return texeltorch.learn_classes(*training, primitives=30, rule=request.param, device="cpu")


@pytest.mark.parametrize(("turn", "zoom", "side"), [(0, 1, 70), (35, 1, 70), (110, 1.5, 110), (0, 0.8, 60)])
def test_new_pictures_are_named_at_any_size_angle_and_zoom(classifier, texture, turn, zoom, side):
    pictures = []
    for kind in KINDS:
        seen = ndimage.zoom(ndimage.rotate(texture(kind, 99, side=130), turn, reshape=False), zoom)
        first = (len(seen) - side) // 2
        pictures.append(seen[first : first + side, first : first + side])
    assert classifier.classes == KINDS
    assert classifier.predict(pictures) == KINDS


def test_a_batch_gives_what_single_pictures_give_and_survives_saving(classifier, texture, tmp_path):
    mixtures = [texture("clouds", seed, 24) // 2 + texture("veins", seed, 24) // 2 for seed in range(10)]
    together = classifier.predict_proba(mixtures)
    assert together.sum(1) == pytest.approx(1) and together.max(1).min() < 0.99
    assert np.concatenate([classifier.predict_proba(one) for one in mixtures]) == pytest.approx(
        together, abs=1e-3
    )
    classifier.save(tmp_path / "model.pt")
    assert (texeltorch.load(tmp_path / "model.pt", "cpu").predict_proba(mixtures) == together).all()
    assert classifier.predict([]) == []


def test_every_form_of_a_picture_gives_one_answer(classifier, texture, tmp_path):
    grey = texture("clouds", 7, 24) // 2 + texture("veins", 7, 24) // 2
    Image.fromarray(grey).convert("RGB").save(path := tmp_path / "a.png")
    forms = [grey, path, str(path), torch.tensor(grey)[None] / 255, grey.astype(np.uint16) * 257]
    found = classifier.predict_proba(forms)
    assert found == pytest.approx(found[[0] * len(forms)], abs=1e-3)


@pytest.mark.parametrize("rule", ["discriminative", "paper"])
def test_colour_counts_and_a_grey_picture_is_judged_without_it(texture, rule):
    looks = {0: ("spots", (1, 0.8, 0.8)), 1: ("spots", (0.76, 0.92, 0.8)), 2: ("veins", (1, 0.8, 0.8))}
    pictures = [texture(kind, seed, tint=tint) for kind, tint in looks.values() for seed in range(3)]
    names = np.repeat([0, 1, 2], 3)
    classifier = texeltorch.learn_classes(
        [*pictures, texture("spots", 5)], [*names, 0], primitives=20, rule=rule
    )
    tests = [texture(kind, 9, tint=tint) for kind, tint in looks.values()]
    assert classifier.predict([*tests, texture("veins", 9)]) == [0, 1, 2, 2]


def test_a_classifier_of_grey_pictures_takes_colour_ones(classifier, texture):
    assert classifier.predict([texture(kind, 50, tint=(1.2, 1, 0.6)) for kind in KINDS]) == KINDS


def test_reduction_keeps_so_many_nets_and_every_class(training, texture):
    classifier = texeltorch.learn_classes(*training, primitives=30, rule="paper", models_per_class=2)
    kept = classifier.grey.nets.label.tolist()
    assert len(kept) == 8 and set(kept) == {0, 1, 2, 3}
    assert classifier.predict([texture(kind, 50) for kind in KINDS]) == KINDS


def test_one_picture_a_class_is_enough_and_the_seed_fixes_the_result(texture):
    pictures, tests = ([texture(kind, seed) for kind in KINDS] for seed in (0, 1))
    first, second = (texeltorch.learn_classes(pictures, KINDS, primitives=20, device="cpu") for _ in range(2))
    assert first.predict(tests) == KINDS
    assert (first.predict_proba(tests) == second.predict_proba(tests)).all()


@pytest.mark.parametrize("rule", ["discriminative", "paper"])
def test_blank_pictures_that_are_learned_get_a_class_with_a_warning(rule, monkeypatch):
    warnings = []
    monkeypatch.setattr(
        "texeltorch.classification.classifier.log.warning", lambda *words: warnings.append(words)
    )
    blanks = [np.full((20, 20), level, np.uint8) for level in (0, 200)]
    classifier = texeltorch.learn_classes(blanks, ["dark", "light"], primitives=16, rule=rule)
    assert len(warnings) == 2
    assert classifier.predict([blanks[1] - 9, blanks[0] + 9]) == ["light", "dark"]


@pytest.mark.parametrize(
    ("count", "names", "settings", "message"),
    [
        (2, ["a", "a"], {}, "every picture is of the class a"),
        (0, [], {}, "there are no pictures"),
        (3, ["a", "b"], {}, "3 pictures but 2 names"),
        (2, ["a", 1], {}, "strings or of whole numbers"),
        (2, ["a", "b"], {}, "is 8x8 pixels"),
        (10_002, ["a", "b"] * 5001, {}, "the most is 10,000"),
        (2, ["a", "b"], {"K": 3}, "K is not a setting"),
        (2, ["a", "b"], {"primitives": 1}, "primitives=1.* must be"),
        (2, ["a", "b"], {"rule": "svm"}, "rule=svm is unknown"),
        (2, ["a", "b"], {"models_per_class": 2}, "needs rule=paper"),
    ],
)
def test_mistakes_are_named(count, names, settings, message):
    with pytest.raises(TexeltorchError, match=message):
        texeltorch.learn_classes([np.zeros((8, 8))] * count, names, **settings)


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu(classifier, training, texture, tmp_path):
    tests = [texture(kind, 50) for kind in KINDS]
    classifier.save(tmp_path / "model.pt")
    moved = texeltorch.load(tmp_path / "model.pt", "cuda")
    assert moved.predict_proba(tests) == pytest.approx(classifier.predict_proba(tests), abs=1e-2)
    rule = classifier.settings.rule
    reduction = {"models_per_class": 2} if rule == "paper" else {}
    learned = texeltorch.learn_classes(*training, primitives=30, rule=rule, device="cuda", **reduction)
    assert learned.predict(tests) == KINDS
