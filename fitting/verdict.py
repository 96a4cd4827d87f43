"""Fit the scorer's last step and the assessor, by learning drawn textures and scoring the results.

python -m fitting.verdict [network] [weightless] [--textures N] [--seed N] [--device cuda]

Run it after `python -m fitting.scorer`, and after any change to how a model is learned.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from joblib import Parallel, delayed
from torch.nn.functional import binary_cross_entropy_with_logits

from fitting.perceptrons import Rows, fit_perceptron
from fitting.readings import some
from fitting.trials import Trial, trials
from texeltorch.detection import scoring, verdict
from texeltorch.detection.inspection import ALIKENESS, LIKENESS
from texeltorch.detection.scoring import UNION, Perceptron, Scorer
from texeltorch.detection.verdict import Assessor, texel_features
from texeltorch.storage import to_state

TEXTURES = {"network": 400, "weightless": 200}
NOISE = 0.5  # deviations added to each finding; real pictures differ from drawn ones in all of them
# Weights against a picture that does not belong: of the learned texture, which users mostly have, and of an
# empty field that is plain or cluttered. Drawn ones are cluttered far more often than theirs.
USUAL, PLAIN, CLUTTERED = 8.0, 3.0, 0.15
FAINT = math.log(0.06)  # the extremes of a plain field
REPETITION = (
    *(f"likeness of {what}" for what in LIKENESS),
    *ALIKENESS,
    *("count", "score", "evidence", "vouched", "rejected area"),
    *("learning: first count", "learning: first evidence"),
)


def fit(scorer: Scorer, runs: Sequence[list[Trial]], steps: int = 2000) -> tuple[Scorer, Assessor]:
    """The scorer with a new last step, and the assessor of the results that it gives."""
    training, tried = [run[0] for run in runs if run], [one for run in runs for one in run[1:]]
    own = [one for one in tried if one.belongs]
    judged = [one for one in own if one.right.numel() and one.to_find]
    scorer = _with_last_step(scorer, [some(one.texels, one.right) for one in judged], steps)

    def of_pictures(
        pictures: Sequence[Trial],
        target: Callable[[Trial], float],
        weight: Callable[[Trial], float] = lambda _: 1,
    ) -> Perceptron:
        rows = [Rows(one.findings, torch.tensor([float(target(one))]), weight(one)) for one in pictures]
        # A model of format version 1 knows nothing of its training picture.
        rows += [
            Rows(
                {name: value for name, value in one.features.items() if ":" not in name},
                one.target,
                one.weight / 10,
            )
            for one in rows
        ]
        return fit_perceptron(rows, (16,), steps // 2, NOISE)

    # These are few, so they are judged only by how alike and how sure their texels are.
    training = [
        one._replace(findings={name: one.findings[name] for name in REPETITION if name in one.findings})
        for one in training
    ]
    repeats = of_pictures(training, lambda one: one.belongs)
    belongs = of_pictures(tried, lambda one: one.belongs, _commonness)
    f_measure = of_pictures(own, lambda one: one.f_measure(scorer))
    rows = [
        some(texel_features(scorer.final(one.texels), f_measure(one.findings)), one.right) for one in judged
    ]
    return scorer, Assessor(repeats, belongs, f_measure, fit_perceptron(rows, (4,), steps // 2, 0))


def _commonness(one: Trial) -> float:
    if one.to_find or not one.belongs:
        return USUAL if one.belongs else 1
    return PLAIN if one.findings["background extremes"] < FAINT else CLUTTERED


def _with_last_step(scorer: Scorer, rows: list[Rows], steps: int) -> Scorer:
    """The perceptron first, and then the union's weight that best mends its errors."""
    names = [name for name in rows[0].features if name != UNION]
    blind = [one._replace(features={name: one.features[name] for name in names}) for one in rows]
    scorer = replace(scorer, texel=fit_perceptron(blind, (12,), steps))
    features = {name: torch.cat([one.features[name] for one in rows]) for name in (*names, UNION)}
    target = torch.cat([one.target for one in rows])
    weight = torch.cat([torch.full_like(one.target, one.weight) for one in rows])
    return min(
        (replace(scorer, union=hundredths / 100) for hundredths in range(100)),
        key=lambda one: float(binary_cross_entropy_with_logits(one.final(features), target, weight)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trees", nargs="*", default=list(TEXTURES))
    parser.add_argument("--textures", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu", help="where the networks are tuned")
    arguments = parser.parse_args()
    for trees in arguments.trees:
        refine, numbers = trees == "network", range(arguments.textures or TEXTURES[trees])
        runs = Parallel(n_jobs=-1, verbose=1)(
            delayed(trials)(3000 + arguments.seed, n, refine, arguments.device) for n in numbers
        )
        torch.manual_seed(arguments.seed)
        both = fit(Scorer.shipped(refine), runs)
        for path, fitted in zip((scoring.SHIPPED, verdict.SHIPPED), both, strict=True):
            torch.save(torch.load(path, weights_only=True) | {trees: to_state(fitted)}, path)


if __name__ == "__main__":
    main()
