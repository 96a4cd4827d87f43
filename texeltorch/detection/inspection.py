"""What can be told of a picture's result without labels: how sure its texels are, and what was left out."""

import math

import torch
from scipy.ndimage import maximum_filter
from torch import Tensor

from texeltorch.detection.selection import select
from texeltorch.network.training import outlines_of
from texeltorch.network.unet import Network
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.segmenters import Features
from texeltorch.views.exposure import LEAST_SPREAD
from texeltorch.views.filters import blur
from texeltorch.views.pyramid import Pyramid, View
from texeltorch.views.windows import around

Findings = dict[str, float]

# Features of the texels whose means are findings, by what they speak of.
SURENESS = (
    "evidence",
    "doubt",
    "wall on its outline",
    "edge on its outline",
    "agreement of twins",
    "evidence of a whole",
    "evidence of a rival",
    "area of parts",
    "convexity",
    "width",
)
LOOKS = ("lightness", "green-red", "blue-yellow", "contrast", "edges within", "elongation")
LIKENESS = ("colour", "shape", "pattern", "embedding", "size")
ALIKENESS = tuple(f"usual likeness of {what}" for what in (*LIKENESS, "all"))  # of the learned texels
APPEARANCE = (
    *LOOKS,
    "brightness",
    "redness",
    "blueness",
    "spread",
    "skew",
    "detail",
    "texels against the background",
    *(f"background {what}" for what in ("brightness", "redness", "blueness", "spread", "extremes", "detail")),
)
SIGNED = ("skew", "texels against the background", "redness", "blueness")  # inverted contrast turns these
COMPLETENESS = (
    "count",
    "cover",
    "rejected",
    "rejected area",
    "things outside",
    "centres outside",
    "small things outside",
)
FLOOR = -3.0  # nats from which a candidate that was not taken counts as a possible miss
WIDTHS = (20, 36, 11)  # px at which the prior is shown the median texel; the others only if it has doubts
VOUCHED = 0.85  # mean `inside` on the better texels, which leaves no doubt
WINDOW, FINE_WINDOW = 36_000, 12_000  # px that the prior is shown, and of a closer look for small things


def inspect(
    pyramid: Pyramid, prior: Network | None, candidates: Candidates, features: Features, scores: Tensor
) -> Findings:
    """The findings of one picture. If nothing scores above 0, the best candidates stand in for texels."""
    overview = pyramid.view(min(1, 160 / max(pyramid.shape)))
    median = pyramid.exposure.median.flatten()
    findings = {
        "brightness": median.mean(),
        "redness": median[0] - median[1],
        "blueness": median[2] - median[1],
        "spread": pyramid.exposure.spread.log().sum(),
        "skew": (overview.rgb.mean() - median.mean()) / pyramid.exposure.spread.sum(),
        "detail": (overview.rgb.diff().square().mean() + 1e-6).log() / 2,
    }
    disjoint = select(candidates, scores, FLOOR)
    labels = candidates.paint(disjoint[scores[disjoint] > 0], overview.window, overview.shape, smooth=False)
    findings |= _background(overview, labels)
    if prior is None:  # with no second opinion, this tells another material from an empty field
        things = select(candidates, candidates.evidence, -1)
        findings["things"] = candidates.evidence[things].sigmoid().sum().clamp(max=50).log1p()
        findings["area of things"] = candidates.area[things].sum() / math.prod(pyramid.shape)
    if len(disjoint):
        probability, is_taken = scores[disjoint].sigmoid(), scores[disjoint] > 0
        found, count = probability[is_taken].sum(), is_taken.sum()
        texels = disjoint[scores[disjoint] > min(0.0, float(scores.max()) - 1)]
        area = candidates.area[disjoint]
        findings |= {
            "count": count.clamp(max=50).log1p(),
            "score": scores[texels].clamp(max=4).mean(),
            "implied F": 2 * found / (count + probability.sum()),
            "rejected": (~is_taken).float().mean(),
            "rejected area": area[~is_taken].sum() / area.sum(),
            "spread of sizes": candidates.diameter[texels].log().std(correction=0),
        }
        findings |= {name: features[name][texels].mean() for name in SURENESS + LOOKS if name in features}
        for name in (f"likeness of {what}" for what in LIKENESS if f"likeness of {what}" in features):
            findings[name] = (features[name] - features[f"usual {name}"])[texels].mean()
        findings |= {name: features[name][0] for name in ALIKENESS if name in features}
        findings["texels against the background"] = findings["lightness"] - findings["background brightness"]
        if prior:
            findings |= _second_opinion(pyramid, prior, candidates, texels)
    return {name: float(value) for name, value in findings.items()}


def _background(view: View, labels: Tensor) -> Features:
    """An empty field looks like the training picture's background; a page or another material does not."""
    free = (labels == 0) & view.valid
    inner = free & ~outlines_of(labels[None])[0]
    where = next((one for one in (inner, free) if one.sum() > 20), torch.ones_like(free))
    colours, detail = view.rgb[:, where], (view.rgb - blur(view.rgb, 1)).abs().mean(0)[where]
    median = colours.median(1).values
    offset = (colours - median[:, None]).abs().mean(0) + LEAST_SPREAD
    return {
        "background brightness": median.mean(),
        "background redness": median[0] - median[1],
        "background blueness": median[2] - median[1],
        "background spread": offset.mean().log(),
        "background extremes": offset.kthvalue(math.ceil(0.97 * len(offset))).values.log(),
        "background detail": (detail.mean() + LEAST_SPREAD / 4).log(),
    }


def _second_opinion(pyramid: Pyramid, prior: Network, candidates: Candidates, texels: Tensor) -> Features:
    """A tuned network finds its texel's likeness even in noise or on a page of text. The prior has seen
    those, and sees the things that the other has learned to overlook."""
    centre, diameter = (
        candidates.centre[texels[len(texels) // 4]].tolist(),
        candidates.diameter[texels].median(),
    )

    def look(zoom: float, pixels: int) -> tuple[Tensor, Tensor, Tensor]:
        view = pyramid.view(zoom, around(centre, pixels / zoom**2, pyramid.whole))
        planes = prior.predict(prior.input_of(view.rgb, view.exposure))[0].sigmoid() * view.valid
        is_peak = planes[2] == torch.from_numpy(maximum_filter(planes[2].numpy(), 7)).clamp(min=0.55)
        return planes, candidates.paint(texels, view.window, view.shape, smooth=False).long(), is_peak

    findings: Features = {}
    for width in WIDTHS:
        planes, labels, is_peak = look(zoom := min(2, width / float(diameter)), WINDOW)
        on, area = labels > 0, labels.flatten().bincount(minlength=2)
        vouched = (
            (labels.flatten().bincount(planes[0].flatten(), 2) / area)[1:].nanquantile(0.75).nan_to_num()
        )
        if not findings or vouched > findings["vouched"]:
            outline, peaks = outlines_of(labels[None])[0], labels[is_peak].bincount(minlength=len(area))
            count = (area[1:] > 0).sum()
            findings = {
                "vouched": vouched,
                "prior's outline": planes[1][outline].mean(),
                "prior's outline within": planes[1][on & ~outline].mean(),
                "prior's centres": (peaks[1:] == 1).sum() / (count + 1),
                "cover": on.float().mean(),
                "things outside": planes[0][~on & ~outline].sum() / (planes[0].sum() + 20),
                "centres outside": peaks[0] / (peaks[0] + count + 1),
            }
            density = count * zoom**2 / labels.numel()
        if vouched > VOUCHED:
            break
    if (
        max(grid.zoom for grid in candidates.grids) > 0.9
    ):  # the search itself was fine enough for small things
        return findings | {"small things outside": findings["centres outside"]}
    _, labels, is_peak = look(zoom := min(math.sqrt(2), 3 * WIDTHS[0] / float(diameter)), FINE_WINDOW)
    outside = (labels[is_peak] == 0).sum() * zoom**2 / labels.numel()
    return findings | {"small things outside": outside / (outside + density + 1e-9)}
