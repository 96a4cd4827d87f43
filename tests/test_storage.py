from dataclasses import dataclass

import numpy as np
import pytest
import torch

from texeltorch import TexeltorchError, storage
from texeltorch.devices import pick_device
from texeltorch.files import replacing
from texeltorch.settings import Costs, LearnSettings


@dataclass(frozen=True)
class Part:
    weights: torch.Tensor
    box: tuple[int, float]


@dataclass(frozen=True)
class Whole:
    parts: list[Part]
    spare: Part | None
    settings: LearnSettings
    curves: dict[str, list[float]]
    mask: np.ndarray
    names: tuple[str, ...]


WHOLE = Whole(
    parts=[Part(torch.arange(4000.0), (1, 2.5))],
    spare=None,
    settings=LearnSettings(K=3, costs=Costs.heuristic, examples=[[1, 2, 3, 4]]),
    curves={"mdl": [np.float32(0.5), 2.0]},
    mask=np.eye(2, dtype=bool),
    names=("a", "b", "c"),
)


@pytest.fixture
def saved(tmp_path):
    storage.save_model(tmp_path / "model.pt", "texels", storage.to_state(WHOLE))
    return tmp_path / "model.pt"


def test_a_record_comes_back_with_its_types(saved):
    kind, _, state = storage.read_model(saved)
    back = storage.from_state(Whole, state, "cpu")
    assert kind == "texels"
    assert torch.equal(back.parts[0].weights, torch.arange(4000.0))
    assert (back.parts[0].box, back.spare, back.names) == ((1, 2.5), None, ("a", "b", "c"))
    assert back.settings == WHOLE.settings and back.settings.costs is Costs.heuristic
    assert back.curves == {"mdl": [0.5, 2.0]}
    assert isinstance(back.mask, np.ndarray) and back.mask.tolist() == [[True, False], [False, True]]


def test_tensors_go_to_the_device_asked_for(saved):
    assert storage.from_state(Whole, storage.read_model(saved)[2], "meta").parts[0].weights.is_meta


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1  # inside the weights
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (flip_a_bit, "damaged"),
        (lambda path: torch.save(torch.nn.Linear(1, 1), path), "not a texeltorch model"),
        (lambda path: torch.save({"weight": torch.ones(2)}, path), "not a texeltorch model"),
        (lambda path: torch.save({"format": "texeltorch", "version": storage.VERSION + 1}, path), "upgrade"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_it(saved, spoil, message):
    spoil(saved)
    with pytest.raises(TexeltorchError, match=message) as caught:
        storage.load(saved)
    assert str(saved) in str(caught.value) and "\n" not in str(caught.value)


def test_an_interrupted_write_keeps_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(KeyboardInterrupt), replacing(saved) as partial:
        partial.write_bytes(b"half")
        raise KeyboardInterrupt
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_auto_takes_cuda_only_where_there_is_one():
    assert pick_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")
    assert pick_device("cpu") == torch.device("cpu")


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:99", ""])
def test_an_unknown_device_is_named(name):
    with pytest.raises(TexeltorchError, match=f"device={name}"):
        pick_device(name)
