"""`evaluate.py dataset=DIR`: the paper's protocol on a folder of textures."""

from functools import partial
from pathlib import Path

from texeltorch.cli import folders
from texeltorch.cli.console import counted, log, progress, quiet, score_line, shown
from texeltorch.cli.jobs import Summary
from texeltorch.cli.schema import EvaluateTexels, TrainOn, part, values
from texeltorch.cli.workers import in_parallel
from texeltorch.devices import pick_device
from texeltorch.errors import TexeltorchError
from texeltorch.evaluation.protocol import Results, Turn, take_turn, turns
from texeltorch.evaluation.scores import SCORES
from texeltorch.images.files import out_of_reach
from texeltorch.images.find import find_pictures
from texeltorch.images.options import ReadSettings
from texeltorch.reports.comparisons import draw_precision_recall
from texeltorch.reports.curves import log_run
from texeltorch.reports.tables import write_csv
from texeltorch.settings import ExtractSettings, LearnSettings

CURVE = "precision_recall"


def evaluate(config: EvaluateTexels, folder: Path) -> Summary:
    """Learn and test on every texture, and write the scores."""
    assert config.dataset is not None
    pictures = find_pictures(config.dataset, part(config, ReadSettings))
    to_take = turns(pictures, first_only=config.train_on is TrainOn.first)
    if not to_take:
        raise TexeltorchError(
            f"dataset={shown(config.dataset)} holds no texture: a folder of two or more pictures, "
            "with NAME.labels.png beside each"
        )
    for unused in sorted({p.path.parent for p in pictures} - {turn.train.path.parent for turn in to_take}):
        log.info("Passing over %s: it has no second picture with labels", shown(unused))
    taken = in_parallel(partial(_attempt, config), to_take, config.workers, pick_device(config.device))
    ended = dict(sorted(progress(taken, len(to_take), "model")))
    failures = {name: result for name, result in ended.items() if isinstance(result, str)}
    if len(failures) == len(ended):
        raise TexeltorchError(next(iter(failures.values())))
    for picture in pictures:
        if reason := out_of_reach(picture.path):
            failures[picture.file] = f"it cannot be reached: {reason}"
    results = Results.join([result for result in ended.values() if isinstance(result, Results)])

    metrics, curve, textures = results.metrics(), results.precision_recall(), results.textures()
    folders.write_json(folder / folders.METRICS, metrics)
    write_csv(results.pictures, folder / "pictures.csv")
    write_csv(textures.reset_index(), folder / "textures.csv")
    write_csv(curve.reset_index(), folder / f"{CURVE}.csv")
    figure = draw_precision_recall({f"K={config.K}, {config.costs} costs": curve}, folder / f"{CURVE}.png")
    figures = {name: metrics[name] for name in SCORES} | {"best_f": metrics["best"]["f"]}
    log_run(folder, pictures={CURVE: figure}, settings=values(config, LearnSettings), scores=figures)

    log.info("%s", textures.to_string(float_format="{:.3f}".format, index_names=False))
    for name in results.pictures.query("not learned")["train"].unique():
        log.info("Nothing repeats in %s: its tests count as F = 0", name)
    for name, message in failures.items():
        log.info("Left out, the turn of %s: %s", name, message)
    best = metrics["best"]
    log.info("Over %s: %s", counted(len(textures), "texture"), score_line(metrics, metrics["sd"]))
    log.info("At best F (threshold %.2f): %s", best["threshold"], score_line(best, best["sd"]))
    log.info("Files are in %s", shown(folder))
    return Summary(figures, failures)


def _attempt(config: EvaluateTexels, turn: Turn) -> tuple[str, Results | str]:
    try:
        with quiet():
            return turn.train.file, take_turn(
                turn, part(config, LearnSettings), part(config, ExtractSettings)
            )
    except TexeltorchError as error:
        return turn.train.file, str(error)
