"""Remembering the last few results of a slow step, so that a sweep segments each picture once."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from torch import Tensor

CAPACITY = 10  # results kept, of up to some 40 MB each

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_results: OrderedDict[Any, Any] = OrderedDict()


def remembered(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Reuse the result, which nobody may change, when the arguments have the same contents."""

    @wraps(function)
    def recall(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        key = function, _contents(arguments), _contents(tuple(keywords.items()))
        result = _results[key] = _results.pop(key) if key in _results else function(*arguments, **keywords)
        while len(_results) > CAPACITY:
            _results.popitem(last=False)
        return result

    return recall


def forget() -> None:
    """Drop every remembered result."""
    _results.clear()


def _contents(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.device, hashlib.sha256(value.cpu().contiguous().numpy().data).digest()
    if is_dataclass(value):
        value = tuple(getattr(value, field.name) for field in fields(value))
    return tuple(map(_contents, value)) if isinstance(value, tuple) else value
