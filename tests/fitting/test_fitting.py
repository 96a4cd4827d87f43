"""The drawn scenes, and the commands that fit the prior and the scorer to them, at a small size."""

import numpy as np
import pytest
import torch

from fitting import prior, scorer, verdict
from fitting.perceptrons import Rows, fit_perceptron
from fitting.scenes.scene import draw_scene
from fitting.trials import trials
from fitting.truth import best_match
from texeltorch.detection.scoring import Scorer
from texeltorch.detection.verdict import Assessor
from texeltorch.network.unet import Network
from texeltorch.segmentation.masks import Masks


def test_scenes_follow_their_seed_and_vary():
    scenes = [draw_scene(7, number, (96, 128), (4, 20)) for number in range(60)]
    again = draw_scene(7, 59, (96, 128), (4, 20))
    assert np.array_equal(again.pixels, scenes[59].pixels) and np.array_equal(again.things, scenes[59].things)
    cover = [(scene.things > 0).mean() for scene in scenes]
    assert min(cover) == 0 and max(cover) > 0.9
    assert all((scene.texels == scene.things)[scene.texels > 0].all() for scene in scenes)
    assert any((scene.texels != scene.things).any() for scene in scenes)


def test_the_true_overlap_of_a_region():
    truth = np.repeat([[0, 0, 5, 5, 5, 5, 7, 7]], 30, 0)
    starts = torch.arange(30) * 8 + 1
    masks = Masks.of_runs(torch.zeros(30, dtype=torch.long), torch.stack([starts, starts + 4], 1), 1)
    label, iou = best_match(masks, torch.tensor([120.0]), truth)
    assert label.item() == 5 and iou.item() == pytest.approx(3 / 5, abs=0.05)


def test_a_perceptron_recovers_known_log_odds_and_what_is_unknown(monkeypatch):
    torch.manual_seed(0)
    x, y = torch.randn(2, 20_000)
    rows = [Rows({"x": x, "y": y}, (2 * x - y).sigmoid(), 1), Rows({"x": x}, (x + 1).sigmoid(), 1)]
    fitted = fit_perceptron(rows, (12,), 500, 0)
    x, y = torch.rand(2, 50) - 0.5
    assert (fitted({"y": y, "x": x}) - (2 * x - y)).abs().max() < 0.15
    assert (fitted({"x": x}) - (x + 1)).abs().max() < 0.15


def test_the_prior_command_is_seeded_and_writes_a_network_of_the_shipped_form(tmp_path):
    scenes = prior.draw(3, 0)
    for name in "ab":
        prior.fit(scenes, 2, 0, tmp_path / name)
    one, other = (Network.of(torch.load(tmp_path / name)).state_dict() for name in "ab")
    shipped = Network.prior(torch.device("cpu")).state_dict()
    assert all(
        torch.equal(one[name], other[name]) and one[name].shape == shipped[name].shape for name in shipped
    )


@pytest.mark.parametrize("refine", [True, False])
def test_what_ships_has_the_features_that_the_commands_fit(refine, monkeypatch):
    monkeypatch.setattr(
        scorer, "fit_perceptron", lambda rows, hidden, steps: fit_perceptron(rows, hidden, 60)
    )
    monkeypatch.setattr("fitting.readings.SHAPES", [(128, 160)])
    monkeypatch.setattr("texeltorch.discovery.self_training.STEPS", (2,))
    tried = [trials(3000, number, refine, "cpu") for number in (0, 1)]
    fitted, assessor = verdict.fit(scorer.fit(refine, 10, 0), tried, 20)
    fitted = vars(fitted) | vars(assessor)
    shipped = vars(Scorer.shipped(refine)) | vars(Assessor.shipped(refine))
    assert fitted.pop("union") >= 0 and shipped.pop("union") > 0
    assert {step: set(one.names) for step, one in fitted.items()} == {
        step: set(one.names) for step, one in shipped.items()
    }
