"""The two commands: read the line, let Hydra compose and launch the jobs, and report how they ended.

Nothing here imports PyTorch, so help and mistyped settings are answered at once.
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from texeltorch.cli import console, folders, overrides
from texeltorch.cli.jobs import FAILED, Job, Outcome, run_job
from texeltorch.cli.local_ray import local_ray
from texeltorch.cli.schema import SCHEMAS
from texeltorch.errors import TexeltorchError
from texeltorch.options import unknown_setting

PACKAGE = Path(__file__).parents[1]
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"
INTERRUPTED = 130  # the shell's exit status for Ctrl-C
PRINTING_FLAGS = "-h --help --hydra-help --version -c --cfg -i --info -sc --shell-completion".split()


def train() -> NoReturn:
    """`train.py` and `texeltorch-train`."""
    sys.exit(main("train", sys.argv[1:]))


def evaluate() -> NoReturn:
    """`evaluate.py` and `texeltorch-evaluate`."""
    sys.exit(main("evaluate", sys.argv[1:]))


def main(command: str, arguments: list[str]) -> int:
    """Run `train` or `evaluate`, and return the exit status."""
    for task, schema in SCHEMAS[command].items():
        ConfigStore.instance().store(group="task", name=task, node=schema, package="_global_")
    OmegaConf.register_new_resolver("folder_name", partial(quote, safe="=,[]"), replace=True)
    console.show_progress()
    parser = ArgumentParser(add_help=False)
    parser.add_argument("overrides", nargs="*")
    for names in (("--multirun", "-m"), ("--run", "-r")):
        parser.add_argument(*names, action="store_true")
    for names in (("--config-dir", "-cd"), ("--config-name", "-cn"), ("--config-path", "-cp")):
        parser.add_argument(*names)
    try:
        if any(word.partition("=")[0] in PRINTING_FLAGS for word in arguments):
            _let_hydra_print(command)
            return 0
        flags, strays = parser.parse_known_intermixed_args(overrides.unquoted(arguments))
        if strays:
            raise TexeltorchError(
                f"{strays[0]} is not a flag; settings are name=value, and --help lists them"
            )
        with hydra.initialize_config_dir(flags.config_path or str(CONFIGS), command, version_base="1.3"):
            return _launch(flags.config_name or command, flags)
    except TexeltorchError as error:
        console.show_error(str(error))
    except (HydraException, OmegaConfBaseException, OSError) as error:
        console.show_error(_first_line(error))
    except (YAMLError, UnicodeError) as error:
        console.show_error(f"a config file is not valid UTF-8 YAML: {' '.join(str(error).split())}")
    except KeyboardInterrupt:
        return INTERRUPTED
    return 1


def _let_hydra_print(command: str) -> None:
    """Hydra 1.3 gives one flag a help text that is no string, which argparse refuses from Python 3.14."""
    from unittest.mock import patch

    with patch.object(ArgumentParser, "_check_help", create=True):
        hydra.main(str(CONFIGS), command, version_base="1.3")(lambda _: None)()


def _launch(config_name: str, flags: Namespace) -> int:
    app = GlobalHydra.instance().hydra
    assert app is not None
    typed = overrides.parse(flags.overrides, flags.multirun)
    lines = [str(override.input_line) for override in typed]
    if flags.config_dir:
        lines.append(f"hydra.searchpath=[{overrides.quoted(os.path.abspath(flags.config_dir))}]")
    config = _compose(app, config_name, lines, typed)

    is_sweep = flags.multirun or config.hydra.mode == RunMode.MULTIRUN
    params = config.hydra.sweeper.get("params") or {}
    preset = [f"{name}={value}" for name, value in params.items()]
    final = {override.key_or_group: override for override in [*overrides.parse(preset, True), *typed]}
    if any(name not in config and name not in config.hydra.runtime.choices for name in params):
        experiment = config.hydra.runtime.choices.experiment
        raise TexeltorchError(f"experiment={experiment} is for the other of train and evaluate")
    swept = [name for name, override in final.items() if override.is_sweep_override()]
    has_launcher = config.hydra.runtime.choices["hydra/launcher"] != "basic"
    if swept and not is_sweep:
        raise overrides.comma_error(final[swept[0]], flags.overrides)
    if (has_launcher or config.get("shards", 1) > 1) and not is_sweep and config.get("shard") is None:
        raise TexeltorchError(
            f"launchers and shards need -m: {overrides.command_line(['-m', *flags.overrides])}"
        )
    if config.get("shards", 1) > 1 and "shard" not in final:
        lines.append(f"shard=range({config.shards})")
        swept.append("shard")

    folder = Path(os.path.abspath(os.path.expanduser(config.out))) if config.out else folders.new_folder()
    if "${" in str(folder):
        raise TexeltorchError(f"out={folder}: Hydra cannot write to a path that holds ${{")
    again = [word for word in flags.overrides if not word.startswith("out=")]
    again += ["-m"] * flags.multirun + ["--config-dir", flags.config_dir] * bool(flags.config_dir)
    resume = overrides.command_line([*again, f"out={console.shown(folder)}"])
    job = Job(os.getcwd(), resume, has_launcher, {} if is_sweep else None)
    lines.append(f"out={overrides.quoted(str(folder))}")
    try:
        if not is_sweep:
            return _status([app.run(config_name, partial(run_job, job), lines).return_value])
        # A run is named by what varies. The shards of one folder share it, as if resuming each other.
        naming = [name for name in swept if name != "shard"]
        unnamed = ",".join(overrides.quoted(name) for name in {*final, "out", "shard"} - {*naming})
        lines.append(f"hydra.job.config.override_dirname.exclude_keys=[{unnamed}]")
        folders.mark(folder)
        with ExitStack() as stack:
            if naming:  # else the jobs claim the folder themselves
                stack.enter_context(folders.claim(folder))
            if config.hydra.launcher._target_.endswith(".RayLauncher"):
                options: Any = OmegaConf.to_container(config.hydra.launcher.ray.init, resolve=True)
                stack.enter_context(local_ray(options))
            batches = app.multirun(config_name, partial(run_job, job), lines)
            from texeltorch.cli.sweeps import conclude

            outcomes = [result.return_value for batch in batches for result in batch]
            return _status(conclude(job, outcomes, naming, folder))
    except KeyboardInterrupt:
        console.show_error(f"stopped; resume with: {job.resume}")
        raise
    finally:
        if not (config.out and "shard" in final):  # else other commands may be at work in the folder
            folders.remove_if_unused(folder)


def _compose(app: Any, config_name: str, lines: list[str], typed: list[Override]) -> DictConfig:
    """The config, less what is swept. If it cannot be had, the error names the setting at fault."""

    def compose(lines: list[str]) -> DictConfig:
        return app.compose_config(config_name, lines, RunMode.MULTIRUN)

    for override in typed:
        if (override.is_add() or override.is_force_add()) and "." not in override.key_or_group:
            working = str(override.input_line).lstrip("+")
            raise TexeltorchError(f"{override.input_line}: no setting can be added; write {working}")
    try:
        return compose(lines)
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        if group == "hydra/launcher" and (extra := option.partition("_")[0]) in ("joblib", "ray", "submitit"):
            advice = f"install texeltorch with its extra [{extra}]"
        else:
            advice = f"choose one of {', '.join(error.options or [])}"
        raise TexeltorchError(f"{group}={option} is not available: {advice}") from None
    except HydraException as error:
        groups = app.list_all_config_groups()
        chosen = [str(o.input_line) for o in typed if o.key_or_group in groups]
        known = [*map(str, compose(chosen + lines[len(typed) :])), *groups]
        for override in typed:
            if override.key_or_group.partition(".")[0] not in known:
                raise unknown_setting(
                    override.key_or_group, "this command", known, "--help lists them"
                ) from None
        raise TexeltorchError(_first_line(error)) from None


def _first_line(error: Any) -> str:
    """Hydra's complaint and its cause, without their pages of context."""
    texts = [str(e).strip().replace(":\n", ": ") for e in (error, error.__cause__) if e is not None]
    line = ": ".join(text.partition("\n")[0] for text in texts if text)
    if line.startswith("In 'experiment/") and "Key 'experiment'" in line:
        return f"{line.partition(':')[0]}: the file must start with # @package _global_, in UTF-8 without BOM"
    return line.removeprefix("Error merging override ")


def _status(outcomes: list[Outcome]) -> int:
    for outcome in outcomes:
        if getattr(outcome.config, "shard", None) is not None and outcome.status != FAILED:
            console.log.info("When all shards are done, the same line without shard= and shards= joins them")
        if outcome.error:
            console.show_error(f"{outcome.folder.name}: {outcome.error}" if outcomes[1:] else outcome.error)
    return min((outcome.status for outcome in outcomes if outcome.status), default=0)
