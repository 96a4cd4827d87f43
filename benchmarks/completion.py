"""The error of `full_area`, and the share of right depth orders, when completion is given the true labels.

    python -m benchmarks.completion FOLDER

FOLDER holds a folder for each texture, and that holds NAME.jpg, NAME.labels.png (a higher label lies over a
lower one) and NAME.csv (label, full_area) for each view. The first view teaches; the rest are scored.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from texeltorch.evaluation.scores import MIN_IOU
from texeltorch.images.read import as_picture
from texeltorch.images.render import Rendering
from texeltorch.occlusion.completion import complete
from texeltorch.occlusion.template import learn_template
from texeltorch.texels.result import Texels

VISIBLE = (0.4, 0.9)  # the true visible fractions that are scored


def full_area_errors(texels: Texels, view: Rendering) -> np.ndarray:
    """Signed relative errors of `full_area`, for found texels 40-90% visible and off the border."""
    truth, match = view.labels, matches(texels, view)
    fraction = np.bincount(truth.ravel(), minlength=len(view.full_area) + 1)[1:] / view.full_area
    scored = np.flatnonzero((fraction >= VISIBLE[0]) & (fraction <= VISIBLE[1])) + 1
    scored = np.setdiff1d(scored, np.concatenate([truth[0], truth[-1], truth[:, 0], truth[:, -1]]))
    found = np.isin(match, scored)
    return texels.full_area[found] / view.full_area[match[found] - 1] - 1


def orders_right(texels: Texels, view: Rendering) -> np.ndarray:
    """For each pair of `covered_by` whose texels are both true ones, whether the upper one is on top."""
    pairs = matches(texels, view)[texels.covered_by - 1]
    under, over = pairs[pairs.all(1)].T
    return under < over


def matches(texels: Texels, view: Rendering) -> np.ndarray:
    """(N,) the true label of each found texel, or 0."""
    shared = np.zeros((len(texels) + 1, view.labels.max() + 1))
    np.add.at(shared, (texels.labels, view.labels), 1)
    iou = (shared / np.maximum(shared.sum(0) + shared.sum(1, keepdims=True) - shared, 1))[1:, 1:]
    return np.where(iou.max(1) >= MIN_IOU, iou.argmax(1) + 1, 0)


def read_views(folder: Path) -> Iterator[Rendering]:
    """One texture's views; a label that the table lacks gets a full area of NaN."""
    for path in sorted(folder.glob("*.jpg")):
        labels = np.asarray(Image.open(path.with_suffix(".labels.png"))).astype(np.int32)
        areas = pd.read_csv(path.with_suffix(".csv"), index_col="label")["full_area"]
        yield Rendering(as_picture(path), labels, areas.reindex(range(1, labels.max() + 1)).to_numpy())


def from_true_labels(first: Rendering, views: list[Rendering]) -> Iterator[Texels]:
    """Completion alone: it is given the true visible parts, renumbered at random to hide their order."""
    rng = np.random.default_rng(0)

    def shuffled(view: Rendering) -> torch.Tensor:
        present = rng.permutation(np.unique(view.labels[view.labels > 0]))
        number = np.zeros(view.labels.max() + 1, np.int32)
        number[present] = np.arange(1, len(present) + 1)
        return torch.from_numpy(number[view.labels])

    labels = shuffled(first)
    template = learn_template(torch.as_tensor(first.picture.rgb()).permute(2, 0, 1), labels, labels.unique())
    for view in views:
        labels = shuffled(view)
        fields = {name: value.numpy() for name, value in vars(complete([template], labels)).items()}
        yield Texels(view.picture, labels.numpy(), np.zeros(int(labels.max())), **fields)


def main() -> None:
    """Print a row for each texture, and the means over textures."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    rows = {}
    for folder in sorted({path.parent for path in arguments.folder.glob("*/*.csv")}):
        first, *views = read_views(folder)
        found = list(from_true_labels(first, views))
        errors = pd.Series(np.concatenate(list(map(full_area_errors, found, views))))
        right = pd.Series(np.concatenate(list(map(orders_right, found, views))))
        rows[folder.name] = len(errors), errors.abs().median(), errors.median(), len(right), right.mean()
    if not rows:
        parser.error(f"no texture with NAME.csv files under {arguments.folder}")
    table = pd.DataFrame(rows, index=["texels", "median error", "bias", "pairs", "order right"]).T
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
