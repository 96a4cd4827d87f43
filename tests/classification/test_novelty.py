"""Pictures like none of the classes get no class."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

import texeltorch
from texeltorch.classification.novelty import MOST_FALSE_ALARMS, limits

KNOWN = ["clouds", "spots", "veins"]


def learn(texture, count, **settings):
    pictures = [texture(kind, seed) for kind in KNOWN for seed in range(count)]
    return texeltorch.learn_classes(pictures, np.repeat(KNOWN, count), primitives=20, **settings)


def blanks_and_noise():
    rng = np.random.default_rng(0)
    arrays = [np.full((56, 56), 0), np.full((56, 56), 255), np.full((56, 56, 3), (200, 30, 90))]
    arrays += [
        rng.integers(0, 256, (56, 56)),
        rng.normal(128, 3, (20, 20)),
        rng.normal(128, 25, (480, 640, 3)),
    ]
    pictures = [Image.fromarray(array.clip(0, 255).astype(np.uint8)) for array in arrays]
    pictures[-1].save(jpeg := io.BytesIO(), "JPEG")
    return [*pictures, Image.open(jpeg)]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_few_pictures_name_their_classes_and_refuse_blanks_and_noise(texture, count):
    classifier = learn(texture, count)
    assert classifier.predict([texture(kind, seed) for seed in (50, 51, 52) for kind in KNOWN]) == KNOWN * 3
    assert set(classifier.predict(blanks_and_noise())) == {None}


@pytest.mark.parametrize("rule", ["discriminative", "paper"])
def test_a_texture_left_out_of_training_gets_no_class_after_saving_too(texture, rule, tmp_path):
    learn(texture, 5, rule=rule).save(tmp_path / "model.pt")
    classifier = texeltorch.load(tmp_path / "model.pt")
    pictures = [texture(kind, seed) for seed in range(50, 55) for kind in [*KNOWN, "streaks"]]
    assert classifier.predict(pictures) == [*KNOWN, None] * 5
    assert classifier.predict_proba(pictures).sum(1) == pytest.approx(1)


def test_without_rejection_every_picture_gets_a_class(texture):
    assert None not in learn(texture, 5, reject=False).predict([*blanks_and_noise(), texture("streaks", 0)])


def test_a_class_of_one_picture_is_not_held_to_the_limit_of_the_others(texture):
    names = ["clouds"] * 6 + ["spots"] * 6 + ["veins"]
    pictures = [texture(name, seed) for seed, name in enumerate(names)]
    classifier = texeltorch.learn_classes(pictures, names, primitives=20)
    assert classifier.predict([texture("veins", seed) for seed in range(50, 55)]) == ["veins"] * 5


def test_a_limit_is_passed_as_often_as_stated():
    generator, labels = torch.Generator().manual_seed(0), torch.tensor([0, 0, 1, 1, 1, 1, 1])
    means, rates = torch.tensor([5.0, -3.0]), []
    for _ in range(3000):
        novelty = means[labels, None] + 2 * torch.randn(len(labels), 1, generator=generator)
        rates.append(torch.special.ndtr((means - limits(novelty, labels)) / 2))
    assert torch.stack(rates).mean(0).tolist() == pytest.approx([MOST_FALSE_ALARMS] * 2, rel=0.25)
