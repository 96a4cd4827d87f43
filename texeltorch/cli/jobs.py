"""One run of a command, wherever Hydra's launcher has put it."""

import gc
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from texeltorch.cli import console, folders
from texeltorch.cli.schema import EvaluateTexels, Run, TexelRun, TrainClasses, TrainTexels
from texeltorch.errors import TexeltorchError

FAILED, PARTLY_FAILED = 1, 3  # exit statuses


@dataclass(frozen=True)
class Job:
    """What a run needs to know of the command that started it."""

    working_folder: str
    resume: str  # the line that takes it up again
    has_launcher: bool  # then other jobs have the other cores
    discoveries: dict[str, Any] | None = None  # in a sweep: the last run's, which the next may share


@dataclass(frozen=True)
class Summary:
    """What a finished run has to say besides its files."""

    figures: Mapping[str, float] = field(default_factory=dict)  # for the sweep's table
    failures: Mapping[str, str] = field(default_factory=dict)  # the message for each file


@dataclass(frozen=True)
class Outcome:
    """How a run ended. Errors travel back as values, so that the rest of a sweep goes on."""

    config: Run | None  # None if its settings were refused
    folder: Path
    status: int = 0
    error: str = ""
    figures: Mapping[str, float] = field(default_factory=dict)


def run_job(job: Job, composed: DictConfig) -> Outcome:
    """Hydra's task function."""
    console.show_progress()
    folder = Path(HydraConfig.get().runtime.output_dir)
    if folder != Path(composed.out):  # one of a sweep's subfolders
        console.log.info("\n%s", folder.name)
    try:
        config = cast(Run, OmegaConf.to_object(composed))
        config.anchor(job.working_folder)
    except (TexeltorchError, OmegaConfBaseException) as error:
        return Outcome(None, folder, FAILED, str(error).partition("\n")[0])
    if isinstance(config, TexelRun) and job.has_launcher:
        config.workers = config.workers or 1
    return run(job, config, folder)


def run(job: Job, config: Run, folder: Path) -> Outcome:
    """Carry out `config` in `folder`."""
    try:
        with folders.claim(folder, config):
            summary = _dispatch(job, config, folder)
    except (TexeltorchError, OSError) as error:
        return Outcome(config, folder, FAILED, str(error))
    if not summary.failures:
        return Outcome(config, folder, figures=summary.figures)
    message = (
        f"{console.counted(len(summary.failures), 'file')} failed: {console.listed([*summary.failures])}"
    )
    return Outcome(config, folder, PARTLY_FAILED, message, summary.figures)


def _dispatch(job: Job, config: Run, folder: Path) -> Summary:
    if isinstance(config, TrainTexels):
        return _import("texels").train(job, config, folder)
    if isinstance(config, EvaluateTexels) and config.dataset is None:
        return _import("texels").evaluate(job, config, folder)
    if isinstance(config, EvaluateTexels):
        return _import("dataset").evaluate(config, folder)
    if isinstance(config, TrainClasses):
        return _import("classify").train(config, folder)
    return _import("classify").evaluate(config, folder)


@cache
def _import(name: str) -> ModuleType:
    """The heavy imports start here, once the settings have passed.

    What they make lives to the end, so the garbage collector is kept from searching it again and again.
    """
    gc.disable()
    try:
        return import_module(f"texeltorch.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()
