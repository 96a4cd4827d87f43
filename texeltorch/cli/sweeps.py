"""After a sweep's last job: join the shards, and set the runs side by side."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from texeltorch.cli import folders
from texeltorch.cli.console import log, shown
from texeltorch.cli.jobs import FAILED, Job, Outcome, run
from texeltorch.cli.schema import EvaluateTexels, TexelRun
from texeltorch.files import replacing
from texeltorch.reports.comparisons import draw_precision_recall, draw_sweep, score_table
from texeltorch.reports.tables import write_csv

PLOTTED = {"f": "F", "mdl": "Final description length (nats)", "count": "Texels found"}


def conclude(job: Job, outcomes: Sequence[Outcome], swept: Sequence[str], folder: Path) -> list[Outcome]:
    """Write the sweep's tables and figures in `folder`, and return one outcome for each run folder."""
    by_folder: dict[Path, list[Outcome]] = {}
    for outcome in outcomes:
        by_folder.setdefault(outcome.folder, []).append(outcome)
    runs = [_join(job, shards) for shards in by_folder.values()]
    for outcome in runs:
        if outcome.folder != folder:
            folders.remove_if_unused(outcome.folder)
    finished = [outcome for outcome in runs if outcome.status != FAILED]
    if not swept or not finished:
        return runs

    table = pd.DataFrame([_row(outcome, swept) for outcome in finished])
    write_csv(table, folder / "sweep.csv")
    config = finished[0].config
    if not isinstance(config, TexelRun):
        from texeltorch.cli import classify

        classify.summarise([(outcome.config, outcome.folder) for outcome in finished], list(swept), folder)
    elif isinstance(config, EvaluateTexels) and config.dataset is not None:
        _compare_protocols(finished, folder)
    else:
        log.info("\n%s", table.drop(columns="run").to_string(index=False, float_format="{:.3f}".format))
        _plot(table, swept, folder)
    log.info("The sweep is in %s", shown(folder))
    return runs


def _join(job: Job, shards: list[Outcome]) -> Outcome:
    """Resuming without `shard` finds every picture done, and writes the tables of the whole folder."""
    worst = min(shards, key=lambda shard: (shard.status != FAILED, -shard.status))
    config = worst.config
    if not isinstance(config, EvaluateTexels) or config.shard is None:
        return worst
    if worst.status == FAILED or len(shards) < config.shards:
        return worst
    return run(job, replace(config, shard=None), worst.folder)


def _row(outcome: Outcome, swept: Sequence[str]) -> dict[str, Any]:
    settings = {name: getattr(outcome.config, name) for name in swept if hasattr(outcome.config, name)}
    scores = {name: value for name, value in _metrics(outcome).items() if not isinstance(value, dict | list)}
    return {"run": outcome.folder.name, **settings, **scores, **outcome.figures}


def _metrics(outcome: Outcome) -> dict[str, Any]:
    path = outcome.folder / folders.METRICS
    return json.loads(path.read_text()) if path.exists() else {}


def _compare_protocols(runs: Sequence[Outcome], folder: Path) -> None:
    """Table 1 and Figure 6."""
    from texeltorch.cli.dataset import CURVE
    from texeltorch.reports.curves import log_run

    named = {outcome.folder.name.removeprefix("column="): outcome for outcome in runs}
    table = score_table({name: _metrics(outcome) for name, outcome in named.items()})
    with replacing(folder / "table.md") as partial:
        partial.write_text(table, encoding="utf-8")
    curves = {
        name: pd.read_csv(o.folder / f"{CURVE}.csv", index_col="threshold") for name, o in named.items()
    }
    log_run(folder, pictures={f"sweep/{CURVE}": draw_precision_recall(curves, folder / f"{CURVE}.png")})
    log.info("\n%s", table)


def _plot(table: pd.DataFrame, swept: Sequence[str], folder: Path) -> None:
    """The runs' figures against the first swept number that is not the seed."""
    from texeltorch.reports.curves import log_run

    numeric = table.select_dtypes("number")
    setting = next((name for name in swept if name != "seed" and name in numeric), None)
    if setting is None:
        return
    figures = dict([(name, label) for name, label in PLOTTED.items() if name in numeric][:2])
    picture = draw_sweep(table, setting, figures, folder / "sweep.png")
    means = numeric.groupby(setting).mean()
    has_steps = pd.api.types.is_integer_dtype(means.index)  # TensorBoard's steps are whole numbers
    curves = {f"sweep/{name}_against_{setting}": means[name].to_dict() for name in figures if has_steps}
    log_run(folder, curves, {"sweep/figure": picture})
