"""`train.py` and `evaluate.py` on pictures: from the settings to a full run folder."""

import glob
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from texeltorch.cli import folders
from texeltorch.cli.batch import Batch, load_model
from texeltorch.cli.console import counted, listed, log, score_line, shown
from texeltorch.cli.jobs import Job, Summary
from texeltorch.cli.schema import EvaluateTexels, TexelRun, TrainTexels, part, values
from texeltorch.cli.training import label_images, provide_model, write_example
from texeltorch.errors import TexeltorchError
from texeltorch.evaluation.scores import SCORES, over_pictures
from texeltorch.files import RUN_MARK, remove
from texeltorch.images.annotations import kind_names_of, read_kinds
from texeltorch.images.files import out_of_reach
from texeltorch.images.find import PictureFile, find_pictures
from texeltorch.images.options import ReadSettings
from texeltorch.measurement.calibration import check_calibration
from texeltorch.measurement.options import MeasureSettings
from texeltorch.models.model import TexelModel
from texeltorch.reports import outputs
from texeltorch.reports.curves import log_run
from texeltorch.reports.learned import draw_learned
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.parts import read_part
from texeltorch.reports.tables import write_csv
from texeltorch.settings import LearnSettings

LEARNED, SCORE_TABLE = "learned.png", "scores.csv"
LOGGED_OVERLAYS = 3


def train(job: Job, config: TrainTexels, folder: Path) -> Summary:
    """Learn a model and outline every picture. A built-in texture trains on its first view alone."""
    pictures = _find(config, config.images or write_example(str(config.texture), folder))
    training = pictures if config.images else pictures[:1]
    provide_model(config, training, folder / "model.pt", job.discoveries)
    model = load_model(folder / "model.pt", config.device)
    draw_learned(model, folder / LEARNED)
    batch = Batch(config, folder, folder / "model.pt")
    return _outline(job, batch, pictures, model)


def evaluate(job: Job, config: EvaluateTexels, folder: Path) -> Summary:
    """Outline every picture with a saved model, or measure its corrected labels. Or do one shard."""
    if config.labels is not None:
        config = replace(config, images=config.images or _pictures_of(Path(config.labels)))
    pictures = _find(config, config.images or str(config.labels))
    model_path, labels = (Path(path) if path else None for path in (config.model, config.labels))
    batch = Batch(config, folder, model_path, labels, _kind_names(config, pictures))
    model = load_model(batch.model, config.device) if batch.model else None
    if config.shard is not None:
        failures = batch.complete(own := pictures[config.shard :: config.shards], job.resume)
        failures |= batch.misfits([picture for picture in own if picture.file not in failures])
        log.info("Shard %d of %d is done", config.shard, config.shards)
        return Summary(failures=failures)
    if model is not None:
        draw_learned(model, folder / LEARNED)
    return _outline(job, batch, pictures)


def _find(config: TexelRun, source: str | Path) -> list[PictureFile]:
    pictures = find_pictures(source, part(config, ReadSettings))
    check_calibration(part(config, MeasureSettings), [p for p in pictures if not out_of_reach(p.path)])
    return pictures


def _kind_names(config: EvaluateTexels, pictures: Sequence[PictureFile]) -> tuple[str, ...]:
    """Of all label images together, so that a kind has one number in the whole run."""
    kinds = []
    for path in (
        label_images(config.labels, pictures).values() if config.images else (p.path for p in pictures)
    ):
        with suppress(TexeltorchError):  # its picture will fail by name
            kinds.append(read_kinds(path))
    return kind_names_of(kinds)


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
    job: Job, batch: Batch, found: Sequence[PictureFile], learned: TexelModel | None = None
) -> Summary:
    """Do what is missing, then write and print what sums it up."""
    config, folder = batch.config, batch.folder
    pictures = batch.take_stock(found)
    failures = batch.complete(pictures, job.resume)
    if len(failures) == len(pictures):
        others = f" (and {counted(len(failures) - 1, 'other file')} failed)" * (len(failures) > 1)
        raise TexeltorchError(next(iter(failures.values())) + others)
    done = batch.standing(pictures, failures)
    batch.mention_edits(done)
    misfits = batch.misfits(done)
    metrics = _score(batch, done, misfits)
    scores = {name: metrics[name] for name in SCORES if name in metrics}
    parts = [outputs.part_path(folder, picture.name) for picture in done]
    measure, exports = part(config, MeasureSettings), part(config, ExportSettings)
    totals = outputs.write_run(folder, parts, failures, measure, exports, scores or None)
    figures = scores | {"count": totals.count}
    if learned is not None:
        figures["mdl"] = learned.curves["mdl/total"][-1]
    curves = learned.curves if learned else None
    log_run(
        folder, curves, _to_show(folder, parts), values(config, LearnSettings) if learned else {}, figures
    )

    for message in (misfits | failures).values():
        log.info("Failed: %s", message)
    if misfits:
        log.info(
            "The pooled figures leave out %s that the model does not fit", counted(len(misfits), "picture")
        )
    if totals.doubtful:
        log.info("Doubtful, so look at the overlays: %s", listed(totals.doubtful))
    if earlier := sum(picture.file in failures for picture in done):
        log.info("The tables keep the earlier results of %s out of reach", counted(earlier, "picture"))
    median = f", D50 {totals.d50:.4g} {totals.unit}" * bool(np.isfinite(totals.d50))
    median += " (95% interval {:.4g} to {:.4g})".format(*totals.limits) * bool(np.isfinite(totals.limits[0]))
    log.info("Found %s in %s%s", counted(totals.count, "texel"), counted(totals.pictures, "picture"), median)
    if totals.kinds:
        log.info(
            "By kind: %s", listed([f"{count:,} of kind {title}" for title, count in totals.kinds.items()])
        )
    if totals.removed:
        log.info("Not counted: %s that a filter or the reference removed", counted(totals.removed, "texel"))
    if totals.samples > 1:
        log.info("samples.csv and differences.csv compare the %d samples", totals.samples)
    if scores:
        kind = "rendered test view" if getattr(config, "texture", None) else "labelled picture"
        log.info("On %s: %s", counted(metrics["pictures"], kind), score_line(scores))
    if "f_with_failed" in metrics:
        log.info("With the failed pictures, F is %.3f", metrics["f_with_failed"])
    log.info("Files are in %s; start with report.html", shown(folder))
    return Summary(figures, misfits | failures)


def _score(batch: Batch, done: Sequence[PictureFile], misfits: dict[str, str]) -> dict[str, Any]:
    """Write the scores of the pictures that have truth and did not teach, and return those over them all."""
    config, folder = batch.config, batch.folder
    labelled = label_images(getattr(config, "labels", None), done)
    scored = batch.scores(
        [one for one in done[bool(getattr(config, "texture", None)) :] if one.file not in labelled]
    )
    if scored.empty:
        remove(folder / SCORE_TABLE)
        remove(folder / folders.METRICS)
        return {}
    pooled = scored[~scored["file"].isin(misfits)]
    metrics = (over_pictures(pooled) if len(pooled) else {}) | {"pictures": len(pooled)}
    if len(pooled) < len(scored):  # or a model would gain by failing on the hard ones
        metrics["f_with_failed"] = scored["f"].mean()
    write_csv(scored, folder / SCORE_TABLE)
    folders.write_json(folder / folders.METRICS, metrics)
    return metrics


def _to_show(folder: Path, parts: Sequence[Path]) -> dict[str, np.ndarray]:
    """For TensorBoard: what was learned, and the thumbnails of the first few overlays."""
    files: dict[str, Any] = {"learned": folder / LEARNED} if (folder / LEARNED).exists() else {}
    for number, path in enumerate(parts[:LOGGED_OVERLAYS], 1):
        files[f"overlays/{number}"] = io.BytesIO(read_part(path).member("thumbnail.jpeg"))
    return {tag: np.asarray(Image.open(file).convert("RGB")) for tag, file in files.items()}
