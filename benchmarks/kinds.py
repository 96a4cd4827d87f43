"""The figures of kinds and parts: learn on each texture's first picture, and test on the rest.

    python -m benchmarks.kinds FOLDER... [--settings] [--refine true false] [--csv FILE]

Each FOLDER is a texture or holds some, with NAME.labels.png beside each picture. `F by kind` needs
NAME.kinds.json, and counts a texel as right only in the right kind, under the best pairing of kinds.
`one kind` is for textures without that file. `core` is for those named kiwi: the share of unhidden slices
whose middle is a small pale part, and one and the same node of the union. It needs each full_area.
"""

import argparse
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from skimage.measure import regionprops
from skimage.segmentation import clear_border

from benchmarks.accuracy import view_of
from benchmarks.completion import matches
from texeltorch.discovery.self_training import discover
from texeltorch.evaluation.protocol import turns
from texeltorch.evaluation.scores import compare, score
from texeltorch.images.annotations import read_kinds
from texeltorch.images.find import find_pictures
from texeltorch.models import model as extraction
from texeltorch.models.learning import model_of
from texeltorch.settings import MOST_KINDS, LearnSettings

SETTINGS = {
    "default": {},
    **{f"K={K}": {"K": K} for K in (1, 2, 3, 5, 6)},
    "costs=heuristic": {"costs": "heuristic"},
    "parts=false": {"parts": False},
}


def f_by_kind(found, views, kinds):
    """The mean F over pictures, with one pairing of found and true kinds for all of them."""
    names = sorted({name for one in kinds for name in one.values()})
    hits, totals = np.zeros((len(views), max(MOST_KINDS, len(names)), len(names))), []
    for table, texels, view, named in zip(hits, found, views, kinds, strict=True):
        comparison, true = compare(view.labels, texels.labels), matches(texels, view)
        for label in comparison.label[(comparison.iou > 0) & ~comparison.on_sliver]:
            table[texels.kind[label - 1] - 1, names.index(named[true[label - 1]])] += 1
        totals.append(comparison.to_find + (~comparison.on_sliver).sum())
    return np.mean(2 * hits[:, *linear_sum_assignment(-hits.sum(0))].sum(1) / totals)


def core_nodes(texels, view):
    """For each unhidden slice, the kind and node of the part at its middle; None if that is no core."""
    for region in regionprops(clear_border(view.labels)):
        if region.area >= 0.98 * view.full_area[region.label - 1]:
            middle = tuple(np.round(region.centroid).astype(int))
            if not (number := texels.part_labels[middle]):
                yield None
                continue
            part, lightness = texels.parts.iloc[number - 1], view.picture.pixels.mean(2)
            is_pale = (
                lightness[texels.part_labels == number].mean() > lightness[view.labels == region.label].mean()
            )
            yield (
                (texels.kind[part["texel"] - 1], part["node"])
                if is_pale and part["area"] < region.area / 4
                else None
            )


def rows_of(turn, refine, settings):
    """A row for each setting. None of them changes the teaching or the candidates, so those are made once."""
    views, kinds = [view_of(file) for file in turn.tests], [read_kinds(file.truth) for file in turn.tests]
    discovery, scored, read = (
        discover([turn.train.read()], LearnSettings(refine=refine)),
        {},
        extraction.score_picture,
    )

    def once(pyramid, *arguments):
        name = pyramid.picture.name
        return scored.get(name) or scored.setdefault(name, read(pyramid, *arguments))

    for name in settings:
        model = model_of(discovery, LearnSettings(refine=refine, **SETTINGS[name]))
        with patch.object(extraction, "score_picture", once):
            found = [model.extract(view.picture) for view in views]
        pairs = list(zip(found, views, strict=True))
        row = {"refine": refine, "setting": name, "texture": turn.texture, "kinds": len(model.kinds)}
        row["F"] = np.mean([score(view.labels, texels.labels)["f"] for texels, view in pairs])
        row |= (
            {"F by kind": f_by_kind(found, views, kinds)} if all(kinds) else {"one kind": row["kinds"] == 1}
        )
        if turn.texture.startswith("kiwi") and views[0].full_area is not None:
            nodes = [node for pair in pairs for node in core_nodes(*pair)]
            row["core"] = max(Counter(filter(None, nodes)).values(), default=0) / len(nodes)
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument(
        "--settings", action="store_true", help="also K from 1 to 6, heuristic costs, no parts"
    )
    parser.add_argument("--refine", nargs="+", choices=["true", "false"], default=["true"])
    parser.add_argument("--csv", type=Path, help="also write a row for each texture and setting")
    arguments = parser.parse_args()
    table = pd.DataFrame(
        {"set": turn.train.path.parent.parent.name} | row
        for refine in arguments.refine
        for folder in arguments.folders
        for turn in turns(find_pictures([folder]), first_only=True)
        for row in rows_of(turn, refine == "true", SETTINGS if arguments.settings else ["default"])
    )
    if arguments.csv:
        table.to_csv(arguments.csv, index=False)
    print(table[table["setting"] == "default"].round(3).to_string(index=False, na_rep=""), end="\n\n")
    table = pd.concat([table, table[table["texture"].str.startswith("alike")].assign(set="alike")])
    means = table.drop(columns="texture").groupby(["refine", "set", "setting"], sort=False).mean()
    print(means.astype(float).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
