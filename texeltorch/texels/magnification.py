"""Estimating how much larger or smaller a picture's texels are than those that were learned."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from texeltorch.texels.extraction import Extraction

SIZE_SLACK = 1.3  # texels this much wider or narrower than learned are read well as they are
SCORE_SLACK = 1.0  # nats by which they may fit worse than the training picture's did
TRIED_SCALES = (0.5, 2.0)
SURE = 4.0  # log-odds past which a texel is no surer
MISFIT = 0.4  # exponent on the ratio of widths: at a wrong size, small losses escape the share explained
MARGIN = 1.1  # another scale must explain this much more, for pictures of one set mostly share theirs


@dataclass(frozen=True)
class Fit:
    """How well a model explains a view."""

    diameter: float  # px of the view; the mean over the texels' pixels, on a log scale
    score: float  # the mean over the same pixels
    explained: float  # the share of the view that texels cover, times that score

    @staticmethod
    def of(found: Extraction) -> "Fit":
        accepted = found.scores > 0
        area, scores = found.regions.area[found.nodes[accepted]], found.scores[accepted].clamp(max=SURE)
        if not len(area):
            return Fit(math.nan, 0.0, 0.0)
        evidence = area * scores
        diameter = 2 * math.sqrt(math.exp(float(evidence @ area.log() / evidence.sum())) / math.pi)
        return Fit(diameter, float(evidence.sum() / area.sum()), float(evidence.sum()) / found.labels.numel())

    def resembles(self, other: "Fit") -> bool:
        """Whether the texels are as large, and nearly as sure, as in `other`."""
        return (
            abs(math.log(self.diameter / other.diameter)) < math.log(SIZE_SLACK)
            and self.score > other.score - SCORE_SLACK
        )


def estimate_scale(fit_at: Callable[[float], Fit], learned: Fit) -> float:
    """The scale that explains most, among a few; `fit_at(scale)` reads one window shrunk by that scale."""
    fits = {scale: fit_at(scale) for scale in (1.0, *TRIED_SCALES)}

    def merit(scale: float) -> float:
        fit = fits[scale]
        if not fit.explained:
            return 0.0
        misfit = abs(math.log(fit.diameter / learned.diameter))
        return fit.explained * math.exp(-MISFIT * misfit) * (MARGIN if scale == 1 else 1)

    scale = max(fits, key=merit)  # the first of equals, which is 1
    suggested = min(max(scale * fits[scale].diameter / learned.diameter, 1 / 3), 4.0)
    if abs(math.log(suggested / scale)) > math.log(SIZE_SLACK) / 2:  # false where nothing was found
        fits[suggested] = fit_at(suggested)
    return max(fits, key=merit)
