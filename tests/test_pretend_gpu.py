"""The CUDA path without a GPU: CPU tensors pose as CUDA ones, and are held to CUDA's rules about mixing."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import texeltorch
from texeltorch.discovery import self_training
from texeltorch.evaluation.scores import score
from texeltorch.images.render import render

MAY_MIX = {"copy_", "to", "_has_compatible_shallow_copy_type", "__set__"}


def is_posing(tensor):
    return getattr(tensor.untyped_storage(), "posing", False)


def is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value in ("cpu", "cuda"))


class PretendGpu(TorchFunctionMode):
    """Marks the storage of every tensor that would be on the GPU."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, dict(keywords or {})
        tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, torch.Tensor)]
        posing = [is_posing(tensor) for tensor in tensors]
        if name == "__get__" and function.__self__ is torch.Tensor.device:
            return torch.device("cuda") if posing[0] else function(*arguments)
        if name in ("device", "_parse_to", "__get__"):
            return function(*arguments, **keywords)
        assert not (any(posing) and name in ("numpy", "__array__")), "NumPy cannot read a GPU tensor"
        indexed_on_gpu = name in ("__getitem__", "__setitem__") and posing[0]
        on_cpu = any(not pose and tensor.ndim for tensor, pose in zip(tensors, posing, strict=True))
        assert not (any(posing) and on_cpu) or indexed_on_gpu or name in MAY_MIX, f"{name} mixes devices"

        goal = posing[-1 if name == "to" else 0] if name in MAY_MIX and posing else any(posing)
        named = [
            value
            for value in (keywords.get("device"), *(arguments if name == "to" else ()))
            if is_device(value)
        ]
        if named and torch.device(named[0]).type != "meta":
            goal = torch.device(named[0]).type == "cuda"
            arguments = [torch.device("cpu") if is_device(value) else value for value in arguments]
            keywords |= {"device": "cpu"} if "device" in keywords else {}
        goal &= name != "cpu"
        result = function(*arguments, **keywords)
        if name in ("to", "cpu", "as_tensor") and posing and posing[0] != goal:
            result = result.clone()
        for leaf in tree_leaves(result):
            if isinstance(leaf, torch.Tensor):
                leaf.untyped_storage().posing = goal
        return result


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with PretendGpu():
        yield


def test_the_pretence_catches_what_cuda_would(gpu):
    there = torch.ones(3, device="cuda")
    assert there.device.type == "cuda" and (there * 2).cpu().numpy().sum() == 6
    for mistake in (lambda: there + torch.ones(3), there.numpy, lambda: torch.ones(3)[there.long()]):
        with pytest.raises(AssertionError):
            mistake()


@pytest.mark.parametrize("options", [{}, {"refine": False, "diameter": 44}])
def test_learning_and_extraction_keep_to_their_device(gpu, monkeypatch, tmp_path, options):
    monkeypatch.setattr(self_training, "STEPS", (6, 6))
    view = render("blossoms", 0, shape=(200, 260))
    model = texeltorch.learn(view.picture, device="cuda", exclude=[[0, 0, 9, 9]], **options)
    model.save(tmp_path / "model.pt")
    labels = texeltorch.load(tmp_path / "model.pt", "cuda").extract(view.picture).labels
    assert model.device.type == "cuda" and labels.max() > 2
    assert score(model.extract(view.picture, device="cpu").labels, labels)["f"] >= 0.98
    same, blank, again = model.extract_many([view.picture, 0 * view.picture.pixels, view.picture])
    assert not blank.labels.any() and all(score(labels, one.labels)["f"] >= 0.98 for one in (same, again))


def test_classification_keeps_to_its_device(gpu):
    kinds = ["kiwi", "pills"] * 3
    pictures = [render(kind, seed, shape=(80, 80)).picture for seed, kind in enumerate(kinds)]
    for rule in ("discriminative", "paper"):
        classifier = texeltorch.learn_classes(pictures, kinds, device="cuda", rule=rule, primitives=20)
        assert classifier.predict(pictures) == kinds
