"""Keywords as settings. Nothing heavy is imported here, so the command line starts fast."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from texeltorch.errors import TexeltorchError


def split_options(call: str, options: Mapping[str, Any], *groups: Any) -> tuple[Any, ...]:
    """An instance of each dataclass in `groups`, from the keywords given to the function named `call`.

    A keyword goes to every group that has a field of its name.
    """
    names = [[field.name for field in fields(group)] for group in groups]
    known = list(dict.fromkeys(name for own in names for name in own))
    for name in options:
        if name not in known:
            raise unknown_setting(name, call, known, f"those are {', '.join(known)}")
    return tuple(
        group(**{name: options[name] for name in own if name in options})
        for group, own in zip(groups, names, strict=True)
    )


def unknown_setting(name: str, call: str, known: Iterable[str], otherwise: str) -> TexeltorchError:
    """Say that `call` has no setting `name`, and which one was probably meant, or else `otherwise`."""
    by_case = {other.lower(): other for other in known}
    close = difflib.get_close_matches(name.lower(), by_case, n=1, cutoff=0.7)
    advice = f"did you mean {by_case[close[0]]}?" if close else otherwise
    return TexeltorchError(f"{name} is not a setting of {call}; {advice}")
