"""Run folders. Each belongs to one set of settings, so that results are never mixed or overwritten."""

import itertools
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from texeltorch.cli.console import shown
from texeltorch.cli.schema import INCIDENTAL_SETTINGS, Run
from texeltorch.errors import TexeltorchError
from texeltorch.files import RUN_MARK, replacing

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


def claim(folder: Path, config: Run) -> None:
    """Make `folder` this run's and write its config there. Earlier results must have the same settings."""
    _mark(folder)
    plain = OmegaConf.create(json.loads(json.dumps(vars(config))))
    if _has_results(folder):
        if not (folder / CONFIG).is_file():
            raise TexeltorchError(f"{shown(folder)} holds the results of another run; choose a new out=")
        before: Any = OmegaConf.to_container(OmegaConf.load(folder / CONFIG))
        for name, value in vars(config).items():
            if name not in INCIDENTAL_SETTINGS and before.get(name) != value:
                raise TexeltorchError(
                    f"{shown(folder)} holds results made with {name}={before.get(name)}, not {value}; "
                    "choose a new out="
                )
    with replacing(folder / CONFIG) as partial:
        OmegaConf.save(plain, partial)


def claim_for_sweep(folder: Path, has_subfolders: bool) -> None:
    """Make `folder` the one that a sweep's runs go in."""
    _mark(folder)
    if has_subfolders and (folder / CONFIG).exists():
        raise TexeltorchError(f"{shown(folder)} holds a single run, not a sweep; choose a new out=")


def remove_if_unused(folder: Path) -> None:
    """Take back the folder of a run that ended before its first result."""
    with suppress(OSError):
        if (folder / RUN_MARK).is_dir() and not _has_results(folder):
            (folder / RUN_MARK).rmdir()
            for name in BOOKKEEPING:
                (folder / name).unlink(missing_ok=True)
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


def _mark(folder: Path) -> None:
    """Mark an empty folder as ours. The search for pictures passes over such folders."""
    folder.mkdir(parents=True, exist_ok=True)
    if _visible(folder) and not (folder / RUN_MARK).is_dir():
        raise TexeltorchError(f"out={shown(folder)} already holds other files; name a new or empty folder")
    (folder / RUN_MARK).mkdir(exist_ok=True)


def _visible(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def _has_results(folder: Path) -> bool:
    return bool(_visible(folder) - {*BOOKKEEPING})
