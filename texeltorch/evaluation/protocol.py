"""The experiment of ICCV 2007, section 6: learn on one picture of a texture, and test on its others.

The paper reports its scores at the threshold of highest F, which takes labels to find. Here the scores at
the model's own threshold come first, and that best F stands beside them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from texeltorch.errors import NothingRepeatsError
from texeltorch.evaluation.scores import SCORES, SIZE_ERRORS, compare, over_pictures, score
from texeltorch.images.files import read_labels
from texeltorch.images.find import PictureFile
from texeltorch.models.learning import learn
from texeltorch.settings import ExtractSettings, LearnSettings

# Log-odds at which the precision-recall curve is sampled: close together near the model's own threshold
# of 0, and ever wider from -10 to 700.
THRESHOLDS = np.sinh(np.arange(-30, 73) / 10)


@dataclass(frozen=True)
class Turn:
    """One model of one texture."""

    texture: str
    train: PictureFile
    tests: Sequence[PictureFile]  # each with its truth


@dataclass(frozen=True)
class Results:
    """The scores of some turns."""

    pictures: pd.DataFrame  # a row for each test: texture, train, test, learned, SCORES, SIZE_ERRORS
    curves: pd.DataFrame  # a row for each test and threshold: texture, threshold, found, SCORES

    @classmethod
    def join(cls, parts: Sequence["Results"]) -> "Results":
        """The turns of all `parts`."""
        pictures, curves = pd.concat(p.pictures for p in parts), pd.concat(p.curves for p in parts)
        return cls(pictures.reset_index(drop=True), curves.reset_index(drop=True))

    def textures(self) -> pd.DataFrame:
        """The scores of each texture."""
        rows = {name: over_pictures(tests) for name, tests in self.pictures.groupby("texture")}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("texture")

    def precision_recall(self) -> pd.DataFrame:
        """Figure 6: the means over textures at each threshold, where an empty result has no precision."""
        curves = self.curves.assign(precision=self.curves["precision"].where(self.curves["found"] > 0))
        return curves.groupby(["threshold", "texture"])[SCORES].mean().groupby("threshold").mean()

    def metrics(self) -> dict[str, Any]:
        """Table 1: means over textures and their `sd`; under `best`, at the one threshold of highest F."""
        threshold = self.precision_recall()["f"].idxmax()
        at_best = self.curves[self.curves["threshold"] == threshold].groupby("texture").mean()
        sizes = {name: over_pictures(self.pictures)[name] for name in SIZE_ERRORS}
        best = _mean_and_sd(at_best) | {"threshold": float(threshold)}
        return _mean_and_sd(self.textures()) | sizes | {"textures": len(at_best), "best": best}


def turns(pictures: Sequence[PictureFile], first_only: bool = False) -> list[Turn]:
    """The turns of a data set, in which each folder is a texture."""
    textures: dict[str, list[PictureFile]] = {}
    for picture in pictures:
        textures.setdefault(picture.file.rpartition("/")[0] or picture.path.parent.name, []).append(picture)
    return [
        Turn(name, train, tests)
        for name, views in textures.items()
        for train in (views[:1] if first_only else views)
        if (tests := [view for view in views if view is not train and view.truth])
    ]


def take_turn(turn: Turn, learning: LearnSettings, extraction: ExtractSettings) -> Results:
    """Learn and test. A texture in which nothing is learned stays in the means, as having no texels found."""
    try:
        model = learn(turn.train.read(), **vars(learning))
    except NothingRepeatsError:
        model = None
    rows, curves = [], []
    for test in turn.tests:
        assert test.truth is not None
        picture = test.read()
        truth = read_labels(test.truth, picture.shape, test.settings)
        found = candidates = np.zeros_like(truth)
        log_odds = np.zeros(0)
        if model is not None:
            found = model.extract(picture, **vars(extraction)).labels
            everything = model.extract(picture, **vars(extraction), threshold=THRESHOLDS[0])
            candidates, log_odds = everything.labels, np.asarray(everything.scores)
        names = {"texture": turn.texture, "train": turn.train.file, "test": test.file}
        rows.append(names | {"learned": model is not None} | score(truth, found))
        comparison = compare(truth, candidates)
        curve = comparison.scores(log_odds[comparison.label - 1] >= THRESHOLDS[:, None])
        curves.append(curve.assign(texture=turn.texture, threshold=THRESHOLDS))
    return Results(pd.DataFrame(rows), pd.concat(curves))


def _mean_and_sd(textures: pd.DataFrame) -> dict[str, Any]:
    return textures[SCORES].mean().to_dict() | {"sd": textures[SCORES].std().to_dict()}
