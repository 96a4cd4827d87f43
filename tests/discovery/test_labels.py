"""Learning from a user's label images."""

import json

import numpy as np
import pytest
from PIL import Image

import texeltorch
from texeltorch.discovery import self_training
from texeltorch.evaluation.scores import score
from texeltorch.images.annotations import annotations_of
from texeltorch.images.read import as_pictures
from texeltorch.settings import LearnSettings

ROW, COLUMN = np.indices((160, 200))


def pairs(seed):
    """Discs in twos, one bright and one dim: the picture, a label for each two, and for each disc."""
    random, discs = np.random.default_rng(seed), np.zeros(ROW.shape, int)
    for number in range(20):
        centre = complex(number % 5, number // 5) * 40 + 20 + 20j + complex(*random.uniform(-2, 2, 2))
        turn = 7.5 * np.exp(7j * random.random())
        for side in (0, 1):
            discs[abs(COLUMN + 1j * ROW - centre - turn * (-1) ** side) < 8.5] = 2 * number + 1 + side
    plane = np.select([discs == 0, discs % 2 == 1], [0.1, 0.9], 0.5) + random.normal(0, 0.02, ROW.shape)
    return plane, (discs + 1) // 2, discs


@pytest.fixture(autouse=True)
def fewer_steps(monkeypatch):
    monkeypatch.setattr(self_training, "STEPS", (20, 30))


@pytest.mark.parametrize("wanted", ["twos", "discs", "bright discs"])
def test_the_same_picture_teaches_whatever_its_labels_say(wanted):
    def truth(plane, twos, discs):
        return {"twos": twos, "discs": discs, "bright discs": discs * (discs % 2)}[wanted]

    model = texeltorch.learn(pairs(0)[0], labels=truth(*pairs(0)))
    assert score(truth(*pairs(1)), model.extract(pairs(1)[0]).labels)["f"] > 0.95


@pytest.mark.parametrize("level", [1, 2], ids=["twos", "discs"])
def test_a_few_outlines_are_enough(level):
    labels = pairs(0)[level]
    model = texeltorch.learn(pairs(0)[0], labels=labels * (labels <= 6), partial=True)
    assert score(pairs(1)[level], model.extract(pairs(1)[0]).labels)["f"] > 0.9


def test_a_folder_gives_labels_and_names_to_the_pictures_that_have_them(tmp_path):
    for seed in (0, 1):
        Image.fromarray((200 * pairs(seed)[0].clip(0)).astype(np.uint8)).save(tmp_path / f"{seed}.png")
    discs = pairs(1)[2]
    Image.fromarray(7 * discs.astype(np.uint16)).save(tmp_path / "1.labels.png")
    (tmp_path / "1.kinds.json").write_text(
        json.dumps({7 * n: ["dim", "bright"][n % 2] for n in range(1, 41)})
    )
    pictures = as_pictures(tmp_path)
    annotations = annotations_of(tmp_path, pictures.sources)
    (survey,) = self_training.discover(pictures, LearnSettings(refine=False), annotations).surveys
    lightness = survey.candidates.features["lightness"][survey.texels]
    assert list(annotations) == [1] and len(survey.texels) > 35
    assert [name == "bright" for name in survey.names] == (lightness > lightness.mean()).tolist()


@pytest.mark.parametrize(
    "labels, message",
    [(0 * ROW, "no outline"), (ROW[:9], "do not fit"), (ROW / 2, "integers"), ([ROW, ROW], "2 given for 1")],
)
def test_labels_that_cannot_teach_are_refused(labels, message):
    with pytest.raises(texeltorch.TexeltorchError, match=message):
        texeltorch.learn(pairs(0)[0], labels=labels)


def test_progress_is_reported_and_can_cancel():
    shares = []

    def progress(share):
        shares.append(share)
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        texeltorch.learn(pairs(0)[0], progress=progress)
    assert shares == sorted(shares) and shares[0] == 0 and len(shares) > 10
