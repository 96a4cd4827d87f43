"""Fitting the scorer a little to one texture, from a user's labels or from its own pseudo-labels.

It was fitted on what the prior makes of drawn scenes; a tuned network, and real things, look otherwise.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from texeltorch.detection.scoring import Scorer, candidate_features, quality, table_of
from texeltorch.discovery.survey import Survey, density_of

# Steps and their rate. More follow the labels more closely, and forget more of the drawn scenes.
ON_PSEUDO_LABELS, ON_TRUE_LABELS = (40, 1e-3), (100, 4e-3)
BATCH = 256  # candidates per step
NOISE = 0.3  # deviations added to each feature, as the next picture will differ
UNCLAIMED = 0.3  # of its own probability is the target of a candidate that lies on no texel


def adapted(scorer: Scorer, surveys: Sequence[Survey], unclaimed: float = UNCLAIMED) -> Scorer:
    """The scorer, with its second step drawn towards the texels of these pictures."""
    step, tables, targets = scorer.candidate, [], []
    for survey in surveys:
        density, iou = survey.density() if len(survey.texels) else density_of(surveys), survey.overlap()
        for known in (density, density.scaled(math.nan)):  # extraction judges with and without the size
            tables.append(table_of(candidate_features(survey.candidates, known), step.names))
            targets.append(quality(iou).where(~iou.isnan(), unclaimed * step.of_table(tables[-1]).sigmoid()))
    table, target, generator = torch.cat(tables), torch.cat(targets), torch.Generator().manual_seed(0)
    steps, rate = ON_TRUE_LABELS if surveys[0].is_labelled else ON_PSEUDO_LABELS
    noise = NOISE * step.deviation * torch.randn(BATCH, table.shape[1], generator=generator)
    batches = torch.randint(len(table), (steps, BATCH), generator=generator)
    return replace(scorer, candidate=step.trained((table[at] + noise, target[at], rate) for at in batches))
