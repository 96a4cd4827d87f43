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

import texeltorch
from benchmarks.completion import full_area_errors, orders_right
from benchmarks.timing import cost_of, recipe
from texeltorch.evaluation.protocol import turns
from texeltorch.evaluation.scores import SCORES, SIZE_ERRORS, SLIVER, compare, score
from texeltorch.images.files import read_labels
from texeltorch.images.find import find_pictures
from texeltorch.images.render import View

COLUMNS = [*SCORES, *SIZE_ERRORS, "small recall", "full_area", "order", "recipes", "slowest tenth"]
PAPER = {"refine": False}
STAGES = {
    "default": {},
    "parts=false": {"parts": False},
    "refine=false": PAPER,
    "refine=false parts=false": PAPER | {"parts": False},
    "refine=false costs=heuristic": PAPER | {"costs": "heuristic"},
    **{f"refine=false K={K}": PAPER | {"K": K} for K in (2, 3, 5, 6)},
    **{f"refine=false Lambda=1/{n}": PAPER | {"Lambda": 1 / n} for n in (200, 50)},
    "refine=false diameter=TRUE": PAPER | {"diameter": "true"},  # a user's hint, taken from the labels
}


def view_of(file):
    labels, areas = read_labels(file.truth), None
    if (table := file.path.with_suffix(".csv")).exists():
        areas = pd.read_csv(table, index_col="label")["full_area"]
        areas = areas.reindex(range(1, labels.max() + 1)).to_numpy()
    return View(file.read(), labels, areas)


def small_ones(truth, found):
    """How many true texels are 10 px wide or more and yet excused by F as slivers, and how many are found."""
    area = np.bincount(truth.ravel())
    small = (area >= 25 * math.pi) & (area < SLIVER * np.median(area[1:][area[1:] > 0]))
    return {"small": small[1:].sum(), "small found": (compare(truth * small[truth], found).iou > 0).sum()}


def rows_of(dataset, turn, stages, seed):
    """A row for each stage and test picture."""
    first, tests, rows = view_of(turn.train), [view_of(file) for file in turn.tests], []
    areas = np.unique(first.labels[first.labels > 0], return_counts=True)[1]
    for stage in stages:
        options = STAGES[stage] | {"device": "cpu", "seed": seed}
        if "diameter" in options:
            options["diameter"] = 2 * math.sqrt(np.median(areas) / math.pi)
        try:
            model = texeltorch.learn(first.picture, **options)
        except texeltorch.NothingRepeatsError:
            model = None
        for file, test in zip(turn.tests, tests, strict=True):
            start = time.process_time()
            texels = model and model.extract(test.picture)
            seconds = time.process_time() - start
            found = np.zeros_like(test.labels) if texels is None else texels.labels
            row = score(test.labels, found) | small_ones(test.labels, found)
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
    if arguments.seeds > 1:
        print(
            "\nMeans over the seeds\n",
            runs.groupby(["dataset", "stage"], sort=False).mean().round(3).to_string(),
        )


if __name__ == "__main__":
    main()
