"""Fit the scorer's last step and the assessor, by learning drawn textures and scoring the results.

python -m fitting.verdict [network] [weightless] [--textures N] [--seed N] [--device cuda]

Run it after `python -m fitting.scorer`, and after any change to how a model is learned.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from joblib import Parallel, delayed

from fitting.perceptrons import Rows, fit_perceptron
from fitting.readings import some
from fitting.trials import Trial, trials
from texeltorch.detection import scoring, verdict
from texeltorch.detection.inspection import ALIKENESS, LIKENESS
from texeltorch.detection.scoring import Perceptron, Scorer
from texeltorch.detection.verdict import Assessor, texel_features
from texeltorch.storage import to_state

TEXTURES = {"network": 400, "weightless": 200}
NOISE = 0.5  # deviations added to each finding; real pictures differ from drawn ones in all of them
USUAL = 10.0  # weight of a picture of the learned texture; users have far fewer strays and empty fields
REPETITION = (
    *(f"likeness of {what}" for what in LIKENESS),
    *ALIKENESS,
    *("count", "score", "evidence", "vouched", "rejected area"),
    *("learning: first count", "learning: first evidence"),
)
UNIONS = ("similarity to the union", "usual similarity")  # absent with parts=false


def fit(runs: Sequence[list[Trial]], steps: int = 2000) -> tuple[Perceptron, Assessor]:
    """The scorer's last step, and the assessor of the results that it gives."""
    taught, tried = [run[0] for run in runs if run], [one for run in runs for one in run[1:]]
    own = [one for one in tried if one.belongs]
    judged = [one for one in own if one.right.numel() and one.to_find]
    rows = [some(one.texels, one.right) for one in judged]
    rows += [
        one._replace(features={k: v for k, v in one.features.items() if k not in UNIONS}) for one in rows[::3]
    ]
    last = fit_perceptron(rows, (12,), steps)

    def of_pictures(
        pictures: Sequence[Trial], target: Callable[[Trial], float], usual: float = 1.0
    ) -> Perceptron:
        rows = [
            Rows(one.findings, torch.tensor([float(target(one))]), usual if one.to_find else 1)
            for one in pictures
        ]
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
    taught = [
        one._replace(findings={name: one.findings[name] for name in REPETITION if name in one.findings})
        for one in taught
    ]
    repeats = of_pictures(taught, lambda one: one.belongs)
    belongs = of_pictures(tried, lambda one: one.belongs, usual=USUAL)
    f_measure = of_pictures(own, lambda one: one.f_measure(last))
    rows = [some(texel_features(last(one.texels), f_measure(one.findings)), one.right) for one in judged]
    return last, Assessor(repeats, belongs, f_measure, fit_perceptron(rows, (4,), steps // 2, 0))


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
        last, assessor = fit(runs)
        for path, fitted in (
            (scoring.SHIPPED, replace(Scorer.shipped(refine), texel=last)),
            (verdict.SHIPPED, assessor),
        ):
            torch.save(torch.load(path, weights_only=True) | {trees: to_state(fitted)}, path)


if __name__ == "__main__":
    main()
