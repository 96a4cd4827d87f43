"""`task=classify`: learn classes from DIR/<class>/<picture>, name pictures, or run the paper's protocol."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from texeltorch import storage
from texeltorch.classification.classifier import Classifier, Prediction, learn_classes, read_trees
from texeltorch.classification.example import example_classes
from texeltorch.classification.folders import find_classes
from texeltorch.classification.regions import RegionForest
from texeltorch.classification.settings import ClassifySettings, ProtocolSettings
from texeltorch.cli import console, folders
from texeltorch.cli.console import counted, log, shown
from texeltorch.cli.jobs import Summary
from texeltorch.cli.schema import EvaluateClasses, TrainClasses, part, values
from texeltorch.errors import TexeltorchError
from texeltorch.evaluation.classification import Scores, confusion, trials
from texeltorch.images.find import PictureFile, find_pictures
from texeltorch.images.options import ReadSettings
from texeltorch.reports.classification import draw_accuracy, draw_confusion
from texeltorch.reports.curves import log_run
from texeltorch.reports.tables import write_csv

MODEL, PREDICTIONS = "model.pt", "predictions.csv"
EXAMPLE_NOTICE = "The built-in example: tiles of three photographs and of three rendered textures"


def train(config: TrainClasses, out: Path) -> Summary:
    """Learn from `images`; without them, from half of the built-in example, and test on the other half."""
    if config.images is None:
        log.info(EXAMPLE_NOTICE)
        _run_protocol(example_classes(), config, ProtocolSettings(splits=1), out).save(out / MODEL)
    else:
        classes = find_classes(config.images, None, part(config, ReadSettings))
        names = [name for name, own in classes.items() for _ in own]
        pictures = [picture for own in classes.values() for picture in own]
        classifier = learn_classes(pictures, names, **values(config, ClassifySettings))
        classifier.save(out / MODEL)
        log_run(out, _learning_curves(classifier))
        log.info("Learned %d classes from %s", len(classes), counted(len(names), "picture"))
    log.info("The model is %s", shown(out / MODEL))
    return Summary()


def evaluate(config: EvaluateClasses, out: Path) -> Summary:
    """Name `images` with `model`, or run the protocol on `dataset`, or else on the built-in example."""
    if config.dataset is not None and (config.model, config.images) != (None, None):
        raise TexeltorchError("dataset= takes neither model= nor images=")
    if (config.model is None) != (config.images is None):
        raise TexeltorchError("give model=RUN/model.pt images=DIR, or dataset=DIR")
    if config.model is not None and config.images is not None:
        return _name_pictures(config.model, config.images, part(config, ReadSettings), config.device, out)
    if config.dataset is not None:
        classes: dict[str, Any] = find_classes(config.dataset, config.classes, part(config, ReadSettings))
    elif config.classes is None:
        log.info(EXAMPLE_NOTICE)
        classes = example_classes()
    else:
        raise TexeltorchError("these classes are folders of a data set: give it as dataset=DIR")
    _run_protocol(classes, config, part(config, ProtocolSettings), out)
    log.info("The results are in %s", shown(out))
    return Summary()


def summarise(runs: Sequence[tuple[Any, Path]], swept: Sequence[str], out: Path) -> None:
    """After a sweep: accuracy against the first swept number, with a line for each value of the others."""
    scored = [(config, folder / folders.METRICS) for config, folder in runs]
    rows = [
        {name: getattr(config, name, None) for name in swept}
        | {"rule": config.rule, "accuracy": 100 * accuracy}
        for config, path in scored
        if path.exists()
        for accuracy in json.loads(path.read_text())["splits"]
    ]
    table = pd.DataFrame(rows)
    setting = next((name for name in swept if name != "seed" and name in table.select_dtypes("number")), None)
    if setting is None:
        return
    others = [name for name in table if name not in (setting, "seed", "accuracy")]
    table["line"] = [",".join(f"{name}={row[name]}" for name in others) for row in rows]
    curves = {
        str(line): own.groupby(setting)["accuracy"].agg(accuracy="mean", sd="std").fillna(0)
        for line, own in table.groupby("line")
    }
    log.info("\n%s", pd.concat(curves).to_string(float_format="{:.2f}".format))
    scalars = {
        f"sweep/accuracy_against_{setting}/{line}": {
            int(at): value / 100 for at, value in curve["accuracy"].items()
        }
        for line, curve in curves.items()
    }
    log_run(out, scalars, {"sweep/figure": draw_accuracy(curves, setting, out / "sweep.png")})


def _run_protocol(classes: dict[str, Any], config: Any, protocol: ProtocolSettings, out: Path) -> Classifier:
    """Score every split and write the results; return the last split's classifier."""
    files = np.array(
        [p.file if isinstance(p, PictureFile) else p.name for own in classes.values() for p in own]
    )
    confusions, tables = [], []
    for split, trial in enumerate(trials(classes, part(config, ClassifySettings), protocol), 1):
        confusions.append(confusion(trial.truth, trial.prediction.labels, len(classes)))
        table = _predictions(files[trial.test].tolist(), trial.classifier, trial.prediction)
        tables.append(table.assign(truth=np.array([*classes])[trial.truth], split=split))
        log.info("Split %d of %d: %d of %d right", split, protocol.splits, confusions[-1].trace(), len(table))
    write_csv(pd.concat(tables), out / PREDICTIONS)
    settings = values(config, ClassifySettings) | {"train_per_class": protocol.train_per_class}
    _report(Scores([*classes], np.stack(confusions)), settings, _learning_curves(trial.classifier), out)
    return trial.classifier


def _name_pictures(model: str, images: str, reading: ReadSettings, device: str, out: Path) -> Summary:
    """A picture that cannot be read is reported, and the others are still named."""
    classifier = storage.load(model, device)
    if not isinstance(classifier, Classifier):
        raise TexeltorchError(
            f"{shown(Path(model))} is a texel model, not a classifier: leave out task=classify"
        )
    pictures = find_pictures(images, reading)
    read: list[PictureFile] = []
    failures: dict[str, str] = {}

    def segmented() -> Iterator[RegionForest]:
        for picture in console.progress(pictures, len(pictures), "picture"):
            try:
                yield read_trees(picture, 1)[0]
                read.append(picture)
            except TexeltorchError as error:
                failures[picture.file] = str(error)
                log.warning("%s", error)

    prediction = classifier.classify(segmented())
    if not read:
        raise TexeltorchError(next(iter(failures.values())))
    table = _predictions([picture.file for picture in read], classifier, prediction)
    write_csv(table, out / PREDICTIONS)
    if rejected := int(table["class"].isna().sum()):
        log.info("Like none of the classes: %s", counted(rejected, "picture"))
    elif len(table) == 1:
        log.info("%s: %s (%.3f)", *table.iloc[0])
    columns = {str(name): column for column, name in enumerate(classifier.classes)}
    truth = np.array([columns.get(Path(picture.file).parts[0], -1) for picture in read])
    if (truth >= 0).any():  # the pictures that lie in a folder named after a class
        counts = confusion(truth[truth >= 0], prediction.labels[truth >= 0], len(columns))
        settings = values(classifier.settings, ClassifySettings)
        _report(Scores(classifier.classes, counts[None]), settings, {}, out)
    log.info("Named %s in %s", counted(len(read) - rejected, "picture"), shown(out / PREDICTIONS))
    return Summary(failures=failures)


def _predictions(files: list[str], classifier: Classifier, prediction: Prediction) -> pd.DataFrame:
    names = pd.Series(classifier.names(prediction.labels), dtype=object)  # whole numbers stay so beside None
    probability = np.where(names.isna(), np.nan, prediction.probabilities.max(1))
    return pd.DataFrame({"file": files, "class": names, "probability": probability})


def _learning_curves(classifier: Classifier) -> dict[str, list[float]]:
    model = classifier.colour or classifier.grey
    return {"em/objective": model.nets.objective} if model and model.nets else {}


def _report(scores: Scores, settings: dict[str, Any], curves: dict[str, list[float]], out: Path) -> None:
    metrics, splits = scores.metrics(), len(scores.confusions)
    line = f"Accuracy {100 * metrics['accuracy']:.2f}%"
    if splits > 1:
        line += f" ± {100 * metrics['accuracy_sd']:.2f} over {splits} splits"
    else:
        line += f" on {counted(int(scores.confusions.sum()), 'picture')}"
    folders.write_json(out / folders.METRICS, metrics)
    picture = draw_confusion(scores.confusions.sum(0), scores.classes, line, out / "confusion.png")
    curves = curves | {
        "accuracy/by_split": metrics["splits"],
        "accuracy/by_class": [*metrics["classes"].values()],
    }
    log_run(out, curves, {"confusion": picture}, settings, {"accuracy": metrics["accuracy"]})
    log.info("%s", line)
