"""Found texels against true ones, by the rule of ICCV 2007, section 6.

A detection is right when its XOR with a true texel is no larger than their intersection, that is, at an
IoU of a half or more. Its segmentation error is XOR / union, or 1 - IoU.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from texeltorch.errors import TexeltorchError

MIN_IOU = 0.5
# Share of the median true area under which a true region is a sliver, neither found nor missed.
# Not in the paper: without it, the last few pixels of a buried texel would count as a miss.
SLIVER = 0.2
SCORES = ["recall", "precision", "f", "error"]
SIZE_ERRORS = ["count_error", "diameter_error"]


@dataclass(frozen=True)
class Comparison:
    """How each of the N found texels of one picture fares against its T true ones."""

    label: np.ndarray  # (N,) in the found label image
    area: np.ndarray  # (N,) px
    iou: np.ndarray  # (N,) with the true texel that it matches, else 0
    on_sliver: np.ndarray  # (N,) bool: the match is a sliver
    true_area: np.ndarray  # (T,) px
    to_find: int  # true texels that are not slivers

    def scores(self, kept: np.ndarray) -> pd.DataFrame:
        """`SCORES` and the number found, a row for each of the subsets `kept` (S, N) of the texels."""
        judged = kept & ~self.on_sliver
        right = judged & (self.iou > 0)
        hits, found = right.sum(1), judged.sum(1)
        if self.to_find:
            recall, precision = hits / self.to_find, hits / np.maximum(found, 1)
        else:  # with nothing to find, only finding nothing is right
            recall, precision = np.ones(len(kept)), (found == 0).astype(float)
        with np.errstate(invalid="ignore"):
            f = np.nan_to_num(2 * recall * precision / (recall + precision))
            error = right @ (1 - self.iou) / hits  # NaN without a hit
        return pd.DataFrame(dict(recall=recall, precision=precision, f=f, error=error, found=kept.sum(1)))


def compare(truth: np.ndarray, found: np.ndarray) -> Comparison:
    """Match two label images (0 = no texel) one to one."""
    if truth.shape != found.shape:
        raise TexeltorchError(f"the true labels have shape {truth.shape}, the picture has {found.shape}")
    true_area, found_area = (pd.Series(x[x != 0]).value_counts().sort_index() for x in (truth, found))
    both = (truth != 0) & (found != 0)
    pairs = pd.DataFrame({"true": truth[both], "found": found[both]}).value_counts().sort_index()
    pairs = pairs.reset_index(name="shared")
    sizes = true_area.loc[pairs["true"]].to_numpy() + found_area.loc[pairs["found"]].to_numpy()
    pairs["iou"] = pairs["shared"] / (sizes - pairs["shared"])
    # A region can match two others only where they are its exact halves; the first then takes it.
    matches = pairs[pairs["iou"] >= MIN_IOU].drop_duplicates("true").drop_duplicates("found")
    matches = matches.set_index("found").reindex(found_area.index, fill_value=0)
    slivers = true_area.index[true_area < SLIVER * true_area.median()]
    return Comparison(
        label=found_area.index.to_numpy(),
        area=found_area.to_numpy(),
        iou=matches["iou"].to_numpy(float),
        on_sliver=matches["true"].isin(slivers).to_numpy(),
        true_area=true_area.to_numpy(),
        to_find=len(true_area) - len(slivers),
    )


def score(truth: np.ndarray, found: np.ndarray) -> dict[str, float]:
    """`SCORES` of one picture, and the relative errors of its count and its median equivalent diameter."""
    comparison = compare(truth, found)
    scores = comparison.scores(np.ones((1, len(comparison.label)), bool)).iloc[0][SCORES].to_dict()
    if not len(comparison.true_area):
        return scores | dict.fromkeys(SIZE_ERRORS, np.nan)
    width = np.median(np.sqrt(comparison.area)) if len(comparison.area) else 0.0
    return scores | {
        "count_error": abs(len(comparison.area) / len(comparison.true_area) - 1),
        "diameter_error": float(abs(width / np.median(np.sqrt(comparison.true_area)) - 1)),
    }


def over_pictures(scores: pd.DataFrame) -> dict[str, float]:
    """The means of `SCORES` and the medians of `SIZE_ERRORS`, from a row for each picture."""
    medians = {name: scores[name].dropna().median() for name in SIZE_ERRORS}
    return scores[SCORES].mean().to_dict() | medians
