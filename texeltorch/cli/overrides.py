"""Between what users type and Hydra's override grammar.

Paths and units are taken as typed. Left to the grammar, `images=2024.10` would become the number 2024.1,
and a bracket or an accent would be a syntax error.
"""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from texeltorch.cli.schema import DECIMAL_SETTINGS, PATH_SETTINGS
from texeltorch.errors import TexeltorchError

LIST_DEPTHS = {
    "roi": 1,
    "classes": 1,
    "sieves": 1,
    "reference": 1,
    "exclude": 2,
    "examples": 2,
    "not_examples": 2,
}


def command_line(arguments: Iterable[str]) -> str:
    """The running command with `arguments`, ready to paste into a shell."""
    program = sys.argv[0]
    words = [sys.orig_argv[0], program] if program.endswith(".py") else [program]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([*words, *arguments])


def quoted(text: str) -> str:
    """`text` as a value that neither Hydra nor OmegaConf's `${...}` will alter."""
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(literal, Quote.double).with_quotes()


def unquoted(arguments: Sequence[str]) -> list[str]:
    """Take off the single quotes that cmd.exe passes on, and join what it has split between them."""
    words: list[str] = []
    for word in arguments:
        if words and re.fullmatch(r"('[\w.+/]+=|[\w.+/]+=')[^']*", words[-1]):
            words[-1] += f" {word}"
        else:
            words.append(word)
    return [re.sub(r"\A'([\w.+/]+=.*)'\Z", r"\1", word) for word in words]


def parse(words: Sequence[str], sweep: bool) -> list[Override]:
    """Parse `name=value` words. Where one is malformed, the error shows the line that works."""
    flags = ["-m"] if sweep else []
    if not all("=" in word or word.startswith("~") for word in words):
        working = command_line(flags + _joined(words))
        raise TexeltorchError(f"settings are name=value, in quotes where they hold a space: {working}")
    overrides = []
    for word in words:
        name, _, value = word.partition("=")
        if name in DECIMAL_SETTINGS and re.fullmatch(r"0,\d+|\d+,0\d+" if sweep else r"\d+,\d+", value):
            mended = [word.replace(",", ".") if other == word else other for other in words]
            raise TexeltorchError(f"{word}: write decimals with a point: {command_line(flags + mended)}")
        if name == "sieves" and re.fullmatch(r"[\d.]+", value):
            word = f"sieves=[{value}]"
        try:
            overrides.append(OverridesParser.create().parse_override(_as_typed(word, sweep)))
        except HydraException:
            if value.count("[") != value.count("]") or not name.isascii():
                raise TexeltorchError(f"{word} is not of the form name=value or name=[1,2]") from None
            mended = [f"{name}={quoted(value)}" if other == word else other for other in words]
            raise TexeltorchError(f"{word} needs quotes: {command_line(flags + mended)}") from None
    return overrides


def _as_typed(word: str, sweep: bool) -> str:
    name, _, value = word.partition("=")
    has_quotes = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if (
        name == "channels"
        and value != "null"
        and re.fullmatch(r"\[[^][]+]" if sweep else r"\[?[^][]+]?", value)
    ):
        listed = (one.strip(" '\"") for one in value.strip("[]").split(","))
        return f"channels=[{','.join(one if one.isdecimal() else quoted(one) for one in listed)}]"
    is_text = name in (*PATH_SETTINGS, "unit") or (name == "pixel_size" and os.path.isfile(value))
    if not is_text or has_quotes or value == "null":
        return word
    several = sweep and name != "out" and not os.path.exists(value)
    return f"{name}={','.join(map(quoted, value.split(',') if several else [value]))}"


def _joined(words: Sequence[str]) -> list[str]:
    """Undo the shell's splitting at spaces. A leading bare word is taken for the pictures."""
    joined: list[str] = []
    for word in words:
        if "=" in word:
            joined.append(word)
        elif joined:
            joined[-1] += f" {word}"
        else:
            joined.append(f"images={word}")
    return joined


def comma_error(override: Override, words: Sequence[str]) -> TexeltorchError:
    """Say what to type for `name=a,b` outside a sweep."""
    name, _, value = str(override.input_line).partition("=")
    if depth := LIST_DEPTHS.get(name):
        working = [
            f"{name}={'[' * depth}{value}{']' * depth}" if word == override.input_line else word
            for word in words
        ]
        return TexeltorchError(f"{name} is a list and needs brackets: {command_line(working)}")
    return TexeltorchError(
        f"{name}={value} names several values; to run each: {command_line(['-m', *words])}"
    )
