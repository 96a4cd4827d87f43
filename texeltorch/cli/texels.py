"""`train.py` and `evaluate.py` on pictures: from the settings to a full run folder."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from texeltorch.cli import folders
from texeltorch.cli.batch import Batch, load_model
from texeltorch.cli.console import counted, log, score_line, shown
from texeltorch.cli.jobs import Job, Summary
from texeltorch.cli.schema import EvaluateTexels, TexelRun, TrainTexels, part, values
from texeltorch.cli.training import provide_model, write_example
from texeltorch.errors import TexeltorchError
from texeltorch.evaluation.scores import SCORES, over_pictures
from texeltorch.files import RUN_MARK, remove
from texeltorch.images.files import out_of_reach
from texeltorch.images.find import PictureFile, find_pictures
from texeltorch.images.options import ReadSettings
from texeltorch.measurement.calibration import check_calibration
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports import outputs
from texeltorch.reports.curves import log_run
from texeltorch.reports.learned import draw_learned
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.tables import write_csv
from texeltorch.settings import LearnSettings
from texeltorch.texels.model import TexelModel

LEARNED, SCORE_TABLE = "learned.png", "scores.csv"
LOGGED_OVERLAYS = 3


def train(job: Job, config: TrainTexels, folder: Path) -> Summary:
    """Learn a model and outline every picture. A built-in texture trains on its first view alone."""
    pictures = _find(config, config.images or write_example(str(config.texture), folder))
    training = pictures if config.images else pictures[:1]
    provide_model(config, training, folder / "model.pt")
    model = load_model(folder / "model.pt", config.device)
    draw_learned(model, folder / LEARNED)
    batch = Batch(config, folder, folder / "model.pt")
    return _outline(job, batch, pictures, model, untested=0 if config.images else 1)


def evaluate(job: Job, config: EvaluateTexels, folder: Path) -> Summary:
    """Outline every picture with a saved model, or measure its corrected labels. Or do one shard."""
    if config.labels is not None:
        config = replace(config, images=config.images or _pictures_of(Path(config.labels)))
    batch = Batch(config, folder, *(Path(path) if path else None for path in (config.model, config.labels)))
    pictures = _find(config, config.images or str(config.labels))
    model = load_model(batch.model, config.device) if batch.model else None
    if config.shard is not None:
        failures = batch.complete(pictures[config.shard :: config.shards], job.resume)
        log.info("Shard %d of %d is done", config.shard, config.shards)
        return Summary(failures=failures)
    if model is not None:
        draw_learned(model, folder / LEARNED)
    return _outline(job, batch, pictures)


def _find(config: TexelRun, source: str | Path) -> list[PictureFile]:
    pictures = find_pictures(source, part(config, ReadSettings))
    check_calibration(part(config, MeasureSettings), [p for p in pictures if not out_of_reach(p.path)])
    return pictures


def _pictures_of(labels: Path) -> str | None:
    """The pictures that a folder of label images belongs to, where it shows: its run's, or its own."""
    if not labels.is_dir():
        raise TexeltorchError(f"labels={shown(labels)}: no such folder")
    run = labels.parent
    if (run / RUN_MARK).is_dir() and (run / folders.CONFIG).is_file():
        earlier = folders.read_config(run)
        return str(run / "pictures") if earlier.get("texture") else earlier.get("images")
    if any(glob.iglob("**/*.labels.*", root_dir=labels, recursive=True)):
        return str(labels)
    log.info("Without images=, sizes and shapes are measured, but the colours are those of the masks")
    return None


def _outline(
    job: Job, batch: Batch, found: Sequence[PictureFile], learned: TexelModel | None = None, untested: int = 0
) -> Summary:
    """Do what is missing, then write and print what sums it up. The first `untested` are not scored."""
    config, folder = batch.config, batch.folder
    pictures = batch.take_stock(found)
    failures = batch.complete(pictures, job.resume)
    if len(failures) == len(pictures):
        others = f" (and {counted(len(failures) - 1, 'other file')} failed)" * (len(failures) > 1)
        raise TexeltorchError(next(iter(failures.values())) + others)
    done = batch.standing(pictures, failures)
    batch.mention_edits(done)

    scored, metrics = batch.scores([picture for picture in done if picture not in pictures[:untested]]), {}
    if len(scored):
        metrics = over_pictures(scored)
        write_csv(scored, folder / SCORE_TABLE)
        folders.write_json(folder / folders.METRICS, metrics | {"pictures": len(scored)})
    else:
        remove(folder / SCORE_TABLE)
        remove(folder / folders.METRICS)
    scores = {name: metrics[name] for name in SCORES if metrics}
    parts = [outputs.part_path(folder, picture.name) for picture in done]
    measure, exports = part(config, MeasureSettings), part(config, ExportSettings)
    totals = outputs.write_run(folder, parts, failures, measure, exports, scores or None)
    figures = scores | {"count": totals.count}
    if learned is not None:
        figures["mdl"] = learned.curves["mdl/total"][-1]
    curves = learned.curves if learned else None
    log_run(folder, curves, _to_show(folder, done), values(config, LearnSettings) if learned else {}, figures)

    for message in failures.values():
        log.info("Failed: %s", message)
    if earlier := sum(picture.file in failures for picture in done):
        log.info("The tables keep the earlier results of %s out of reach", counted(earlier, "picture"))
    median = f", D50 {totals.d50:.4g} {totals.unit}" * bool(np.isfinite(totals.d50))
    median += " (95% interval {:.4g} to {:.4g})".format(*totals.limits) * bool(np.isfinite(totals.limits[0]))
    log.info("Found %s in %s%s", counted(totals.count, "texel"), counted(len(done), "picture"), median)
    if totals.removed:
        log.info("Not counted: %s that a filter or the reference removed", counted(totals.removed, "texel"))
    if totals.samples > 1:
        log.info("samples.csv and differences.csv compare the %d samples", totals.samples)
    if scores:
        kind = "rendered test view" if getattr(config, "texture", None) else "labelled picture"
        log.info("On %s: %s", counted(len(scored), kind), score_line(scores))
    log.info("Files are in %s; start with report.html", shown(folder))
    return Summary(figures, failures)


def _to_show(folder: Path, pictures: Sequence[PictureFile]) -> dict[str, np.ndarray]:
    """For TensorBoard: what was learned, and the first few overlays."""
    first = enumerate(islice(pictures, LOGGED_OVERLAYS), 1)
    paths = {f"overlays/{number}": folder / "overlays" / f"{picture.name}.png" for number, picture in first}
    paths["learned"] = folder / LEARNED
    return {tag: np.asarray(Image.open(path).convert("RGB")) for tag, path in paths.items() if path.exists()}
