"""The scorer's last step, which weighs the evidence of the tree-union."""

import math

import torch

from fitting.perceptrons import fit_perceptron
from fitting.readings import Reading, some, taught_law
from texeltorch.settings import LearnSettings
from texeltorch.texels.discovery import Survey
from texeltorch.texels.extraction import Scored
from texeltorch.texels.finishing import Painted, judge
from texeltorch.texels.learning import learn_kinds
from texeltorch.texels.model import SECOND_CHANCE
from texeltorch.texels.scoring import Perceptron, candidate_features
from texeltorch.texels.selection import select


def fit_texel(read: list[Reading], candidate: Perceptron) -> Perceptron:
    """The kinds are of half of a scene's true texels, and the others are judged by them."""
    rows = []
    for reading in read:
        if (law := taught_law(reading)) is None:
            continue
        candidates = reading.candidates
        scores = candidate(candidate_features(candidates, law))
        chosen = select(candidates, scores, -2 * SECOND_CHANCE)
        is_member = (reading.iou[chosen] > 0.7) & (scores[chosen] > 0) & (torch.rand(len(chosen)) < 0.5)
        if is_member.sum() < 4:
            continue
        survey = Survey(reading.pyramid, (0, 0), math.inf, candidates, scores, chosen[is_member])
        kinds, *_ = learn_kinds([survey], LearnSettings(), torch.device("cpu"))
        painted = Painted.of(reading.pyramid, candidates, chosen)
        right = (reading.iou[chosen] >= 0.5).float()
        judged = ~is_member & (painted.area > 0)
        judged &= (right == 1) & (scores[chosen] > 0) & (reading.iou[chosen] > 0.7) | (
            torch.rand(len(chosen)) < 0.5
        )
        for parts in (True, False):
            _, features = judge(kinds, Scored(candidates, scores, 1.0), chosen, painted, parts)
            rows.append(some({name: values[judged] for name, values in features.items()}, right[judged]))
    return fit_perceptron(rows, (12,), 2000)
