"""Run folders. Each belongs to one set of settings, so that results are never mixed or overwritten."""

import itertools
import json
import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from texeltorch.cli import locks
from texeltorch.cli.console import counted, listed, log, shown
from texeltorch.cli.schema import INCIDENTAL_SETTINGS, MEASURING_SETTINGS, Run
from texeltorch.errors import TexeltorchError
from texeltorch.files import KEPT, RUN_MARK, replacing

CONFIG = "config.yaml"
METRICS = "metrics.json"
BOOKKEEPING = (CONFIG, "multirun.yaml")  # written before there is any result


def new_folder() -> Path:
    """A folder under outputs/, named by the time, that no other run has taken."""
    stem = Path("outputs", datetime.now().strftime("%Y-%m-%d_%H-%M-%S")).absolute()
    stem.parent.mkdir(exist_ok=True)
    for rival in itertools.count():
        folder = Path(f"{stem}_{rival}") if rival else stem
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


@contextmanager
def claim(folder: Path, config: Run | None = None) -> Iterator[None]:
    """Hold `folder` for the run with this `config`, or without one for a sweep's subfolders and tables.

    Other shards at work must have the same settings, and so must earlier results, but for those of measuring.
    """
    mark(folder)
    share = locks.share(getattr(config, "shard", None), getattr(config, "shards", 1))
    with ExitStack() as stack:
        with locks.gate(folder) as at_work:
            stack.callback(locks.take(folder, share, at_work).release)
            stack.callback(_tell_of_kept, folder, _kept(folder))
            if config is not None:
                _write_config(folder, config, is_shared=bool(at_work))
            elif (folder / CONFIG).exists():
                raise TexeltorchError(f"{shown(folder)} holds a single run, not a sweep; choose a new out=")
        yield


def read_config(folder: Path) -> dict[str, Any]:
    """The settings of the run in `folder`. As plain YAML: OmegaConf would expand a `${...}` in a path."""
    settings = yaml.safe_load((folder / CONFIG).read_text(encoding="utf-8"))
    if not isinstance(settings, dict):
        raise TexeltorchError(f"{shown(folder / CONFIG)} is damaged: it holds no settings")
    return settings


def _write_config(folder: Path, config: Run, is_shared: bool) -> None:
    settings = json.loads(json.dumps(vars(config)))
    if is_shared or _has_results(folder):
        if not (folder / CONFIG).is_file():
            raise TexeltorchError(f"{shown(folder)} holds the results of another run; choose a new out=")
        before = {field.name: field.default for field in fields(config)} | read_config(folder)
        changed = [
            name for name in settings if name not in INCIDENTAL_SETTINGS and before[name] != settings[name]
        ]
        for name in changed:
            if is_shared or name not in MEASURING_SETTINGS:
                raise TexeltorchError(
                    f"{shown(folder)} holds results made with {name}={before[name]}, not {settings[name]}; "
                    "choose a new out="
                )
        if changed:
            changes = (f"{name}={settings[name]} in place of {before[name]}" for name in changed)
            log.info("Measuring %s again, with %s", shown(folder), ", ".join(changes))
    with replacing(folder / CONFIG) as partial:
        partial.write_text(yaml.safe_dump(settings, allow_unicode=True, sort_keys=False), encoding="utf-8")


def _kept(folder: Path) -> set[Path]:
    return {path for path in (folder / KEPT).rglob("*") if path.is_file()}


def _tell_of_kept(folder: Path, before: set[Path]) -> None:
    if new := sorted(_kept(folder) - before, key=lambda path: ("labels" not in path.parts, path)):
        log.info(
            "Kept %s that you may have changed, or whose picture is gone: %s",
            counted(len(new), "file"),
            listed([*map(shown, new)]),
        )


def remove_if_unused(folder: Path) -> None:
    """Take back the folder of a run that ended before its first result, unless another run is in it."""
    with suppress(OSError):
        if (folder / RUN_MARK).is_dir():
            with locks.gate(folder) as at_work:
                if at_work or _has_results(folder):
                    return
                for name in BOOKKEEPING:
                    (folder / name).unlink(missing_ok=True)
                shutil.rmtree(folder / RUN_MARK, ignore_errors=True)
            shutil.rmtree(folder / RUN_MARK, ignore_errors=True)  # Windows keeps the gate while it is held
        if folder.parent.name == "outputs":
            folder.rmdir()


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write strict JSON, in which a score that is not defined is null."""

    def defined(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: defined(item) for name, item in value.items()}
        return None if isinstance(value, float) and math.isnan(value) else value

    with replacing(path) as partial:
        partial.write_text(json.dumps(defined(content), indent=2) + "\n")


def mark(folder: Path) -> None:
    """Mark an empty folder as ours. The search for pictures passes over such folders."""
    folder.mkdir(parents=True, exist_ok=True)
    if _visible(folder) and not (folder / RUN_MARK).is_dir():
        raise TexeltorchError(f"out={shown(folder)} already holds other files; name a new or empty folder")
    (folder / RUN_MARK).mkdir(exist_ok=True)


def _visible(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def _has_results(folder: Path) -> bool:
    return bool(_visible(folder) - {*BOOKKEEPING})
