"""Model files: plain tensors and containers that load with `weights_only=True` on any device."""

import dataclasses
import os
import types
import typing
import zipfile
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

from texeltorch.devices import pick_device
from texeltorch.errors import TexeltorchError
from texeltorch.files import replacing

FORMAT = "texeltorch"
VERSION = 2
MODEL_CLASSES = {
    "texels": ("texeltorch.models.model", "TexelModel"),
    "classes": ("texeltorch.classification.classifier", "Classifier"),
}


def save_model(path: str | os.PathLike[str], kind: str, state: dict[str, Any]) -> None:
    """Write a model file. An interrupted write leaves whatever was at `path` untouched."""
    try:
        with replacing(Path(path).expanduser()) as partial, partial.open("wb") as file:
            torch.save({"format": FORMAT, "version": VERSION, "kind": kind, "state": state}, file)
    except OSError as error:
        raise TexeltorchError(f"{path}: cannot write the model: {error.strerror}") from error


def read_model(path: str | os.PathLike[str]) -> tuple[str, int, dict[str, Any]]:
    """The kind, the format version and the state (on the CPU) that `save_model` wrote."""
    try:
        file = open(os.path.expanduser(path), "rb")
    except OSError as error:
        raise TexeltorchError(f"{path}: cannot read the model: {error.strerror}") from error
    with file:
        try:
            if damaged := zipfile.ZipFile(file).testzip():  # torch.load skips the checksums
                raise zipfile.BadZipFile(damaged)
            file.seek(0)
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # the two readers raise a dozen unrelated types
            raise TexeltorchError(f"{path} is damaged, or is not a texeltorch model") from error
    match content:
        case {"format": str(name), "version": int(version)} if name == FORMAT and version > VERSION:
            raise TexeltorchError(
                f"{path} has format version {version} and this texeltorch reads {VERSION}: upgrade texeltorch"
            )
        case {"format": str(name), "version": int(version), "kind": str(kind), "state": dict(state)} if (
            name == FORMAT and kind in MODEL_CLASSES
        ):
            return kind, version, state
    raise TexeltorchError(f"{path} is a PyTorch file, but not a texeltorch model")


def load(path: str | os.PathLike[str], device: str = "auto") -> Any:
    """The `TexelModel` or `Classifier` saved at `path`, on `device`."""
    target = pick_device(device)
    kind, version, state = read_model(path)
    module, name = MODEL_CLASSES[kind]
    model_class = getattr(import_module(module), name)
    try:
        if (kind, version) == ("texels", 1):
            state = import_module("texeltorch.models.migration").from_version_1(state)
        return model_class.from_state(state, target)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise TexeltorchError(f"{path} is damaged: its contents do not make a {name}") from error


def to_state(record: Any) -> Any:
    """A dataclass as nested dicts, lists, scalars and CPU tensors. Arrays become tensors, enums values."""
    match record:
        case torch.Tensor():
            return record.detach().to("cpu", copy=True)  # a view would save its whole storage
        case np.ndarray():
            return torch.from_numpy(record.copy())
        case np.generic():
            return record.item()
        case Enum():
            return record.value
        case dict():
            return {to_state(key): to_state(value) for key, value in record.items()}
        case list() | tuple():
            return [to_state(item) for item in record]
        case None | bool() | int() | float() | str():
            return record
    return {f.name: to_state(getattr(record, f.name)) for f in dataclasses.fields(record) if f.init}


def from_state[Record](cls: type[Record], state: Any, device: torch.device | str) -> Record:
    """Undo `to_state`, led by the annotations of `cls`, with every tensor on `device`."""
    return _rebuild(cls, state, device)


def _rebuild(annotation: Any, state: Any, device: torch.device | str) -> Any:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        options = [option for option in arguments if option is not types.NoneType]
        return None if state is None else _rebuild(options[0] if len(options) == 1 else Any, state, device)
    if isinstance(origin, type) and dataclasses.is_dataclass(origin):
        hints = typing.get_type_hints(origin)
        return origin(**{name: _rebuild(hints[name], value, device) for name, value in state.items()})
    if isinstance(origin, type) and issubclass(origin, Enum):
        return origin(state)
    if isinstance(state, torch.Tensor):
        return state.numpy() if origin is np.ndarray else state.to(device)
    if isinstance(state, dict):
        key, value = arguments or (Any, Any)
        return {_rebuild(key, k, device): _rebuild(value, v, device) for k, v in state.items()}
    if isinstance(state, list):
        if origin is tuple and arguments and arguments[-1] is not Ellipsis:
            return tuple(_rebuild(a, item, device) for a, item in zip(arguments, state, strict=True))
        items = [_rebuild(arguments[0] if arguments else Any, item, device) for item in state]
        return tuple(items) if origin is tuple else items
    return state
