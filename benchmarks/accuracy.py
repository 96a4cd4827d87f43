"""The accuracy tables: learn on each texture's first picture, and test on the rest.

    python -m benchmarks.accuracy DATASET... [--stages] [--seeds N] [--csv FILE]

A data set holds a folder for each texture, with NAME.labels.png beside each picture. Where NAME.csv gives
each label's full_area, and a higher label lies over a lower one, the completed outlines are scored too.
`recipes` is the CPU time of extraction over that of the watershed recipe on the same picture.
`small recall` is over the true texels that F excuses as slivers, if they are at least 10 px wide.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from skimage.measure import regionprops

import texeltorch
from benchmarks.completion import full_area_errors, orders_right
from benchmarks.timing import cost_of, recipe
from texeltorch.evaluation.protocol import turns
from texeltorch.evaluation.scores import SCORES, SIZE_ERRORS, SLIVER, compare, score
from texeltorch.images.files import read_labels
from texeltorch.images.find import find_pictures
from texeltorch.images.render import Rendering

COLUMNS = [*SCORES, *SIZE_ERRORS, "small recall", "full_area", "order", "recipes", "slowest tenth"]
STAGES = {
    "default": {},
    "refine=false": {"refine": False},
    # A user's help on the first picture, taken from its labels.
    "boxes": {"help": "boxes"},
    "outlines": {"help": "outlines"},
    "labels": {"help": "labels"},
}


def view_of(file):
    labels, areas = read_labels(file.truth), None
    if (table := file.path.with_suffix(".csv")).exists():
        areas = pd.read_csv(table, index_col="label")["full_area"]
        areas = areas.reindex(range(1, labels.max() + 1)).to_numpy()
    return Rendering(file.read(), labels, areas)


def small_ones(truth, found):
    """How many true texels are 10 px wide or more and yet excused by F as slivers, and how many are found."""
    area = np.bincount(truth.ravel())
    small = (area >= 25 * math.pi) & (area < SLIVER * np.median(area[1:][area[1:] > 0]))
    return {"small": small[1:].sum(), "small found": (compare(truth * small[truth], found).iou > 0).sum()}


def help_from(labels, form, seed):
    """Three boxes, ten outlines or all. Those few are drawn at random from the texels that are no slivers
    and that the frame does not cut."""
    regions = regionprops(labels)
    least = 1.5 * SLIVER * np.median([one.area for one in regions])
    whole = [
        one
        for one in regions
        if one.area > least and min(one.bbox) > 0 and (np.less(one.bbox[2:], labels.shape)).all()
    ]
    few = [whole[n] for n in np.random.default_rng(seed).permutation(len(whole))[:10]]
    return {
        "boxes": {"examples": [[one.bbox[n] for n in (1, 0, 3, 2)] for one in few[:3]]},
        "outlines": {"labels": labels * np.isin(labels, [one.label for one in few]), "partial": True},
        "labels": {"labels": labels},
    }[form]


def judgement(truth, texels):
    """What the model said of its own result, beside the truth."""
    if texels is None:
        return {"expected_f": 0.0, "verdict": "failed"}
    match = compare(truth, texels.labels)
    pairs = zip(texels.probability[match.label - 1].tolist(), (match.iou > 0).tolist(), strict=True)
    return {"expected_f": texels.expected_f, "verdict": texels.verdict, "probabilities": list(pairs)}


def self_knowledge(pictures):
    probability, right = np.array(pictures["probabilities"].explode().dropna().tolist()).T
    gaps = np.bincount(np.minimum(10 * probability, 9).astype(int), probability - right)
    is_good = pictures["verdict"] == "good"
    return pd.Series(
        {
            "calibration error": abs(gaps).sum() / len(right),
            "rank correlation": pictures["expected_f"].corr(pictures["f"], "spearman"),
            "under 0.6 called good": is_good[pictures["f"] < 0.6].mean(),
            "over 0.9 not called good": (~is_good)[pictures["f"] > 0.9].mean(),
            "over 0.6 called failed": (pictures["verdict"] == "failed")[pictures["f"] > 0.6].mean(),
        }
    )


def rows_of(dataset, turn, stages, seed):
    """A row for each stage and test picture."""
    first, tests, rows = view_of(turn.train), [view_of(file) for file in turn.tests], []
    for stage in stages:
        options = STAGES[stage] | {"device": "cpu", "seed": seed}
        if "help" in options:
            options |= help_from(first.labels, options.pop("help"), seed)
        try:
            model = texeltorch.learn(first.picture, **options)
        except texeltorch.TexeltorchError:
            model = None
        for file, test in zip(turn.tests, tests, strict=True):
            start = time.process_time()
            texels = model and model.extract(test.picture)
            seconds = time.process_time() - start
            found = np.zeros_like(test.labels) if texels is None else texels.labels
            row = score(test.labels, found) | small_ones(test.labels, found) | judgement(test.labels, texels)
            if texels and test.full_area is not None:
                errors, orders = np.abs(full_area_errors(texels, test)), orders_right(texels, test)
                row |= {"area_errors": errors.tolist(), "order": orders.mean() if len(orders) else np.nan}
            row["recipes"] = seconds / cost_of(lambda file=file: recipe(file.path), 3).cpu
            rows.append({"dataset": dataset, "stage": stage, "seed": seed, "texture": turn.texture} | row)
    return rows


def summary(pictures):
    """Scores are means over textures, and the other errors and the time are medians."""
    figures = (
        pictures.groupby("texture")[SCORES].mean().mean().to_dict() | pictures[SIZE_ERRORS].median().to_dict()
    )
    figures["small recall"] = pictures["small found"].sum() / max(1, pictures["small"].sum())
    figures["recipes"], figures["slowest tenth"] = pictures["recipes"].quantile([0.5, 0.9])
    errors = pictures["area_errors"].explode().dropna() if "area_errors" in pictures else []
    if len(errors):
        figures |= {"full_area": errors.median(), "order": pictures["order"].mean()}
    return pd.Series(figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument(
        "--stages", nargs="*", choices=STAGES, default=["default"], metavar="STAGE", help="alone: all"
    )
    parser.add_argument("--seeds", type=int, default=1, help="how many to learn with")
    parser.add_argument("--csv", type=Path, help="also write a row for each picture")
    arguments = parser.parse_args()
    jobs = [
        delayed(rows_of)(dataset.name, turn, arguments.stages or list(STAGES), seed)
        for seed in range(arguments.seeds)
        for dataset in arguments.datasets
        for turn in turns(find_pictures([dataset]), first_only=True)
    ]
    pictures = pd.DataFrame([row for rows in Parallel(n_jobs=-1, verbose=1)(jobs) for row in rows])
    if arguments.csv:
        pictures.to_csv(arguments.csv, index=False)
    first = pictures[pictures["stage"] == pictures["stage"][0]]
    print(first.groupby(["dataset", "texture"])[SCORES].mean().round(3).to_string(), end="\n\n")
    runs = pictures.groupby(["dataset", "stage", "seed"], sort=False).apply(
        lambda rows: summary(rows).reindex(COLUMNS)
    )
    print(runs.round(3).to_string())
    print(
        "\nVerdicts, over all the data sets\n",
        pictures.groupby("stage", sort=False).apply(self_knowledge).round(3).to_string(),
    )
    if arguments.seeds > 1:
        print(
            "\nMeans over the seeds\n",
            runs.groupby(["dataset", "stage"], sort=False).mean().round(3).to_string(),
        )


if __name__ == "__main__":
    main()
