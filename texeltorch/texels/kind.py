"""One kind of texel: the distribution of its root, its tree-union with Omega, and its template."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from texeltorch.occlusion.template import Template
from texeltorch.segmentation.candidates import Candidates
from texeltorch.segmentation.properties import BLACK, PROPERTIES
from texeltorch.texels.generative import Generative
from texeltorch.texels.union import TreeUnion
from texeltorch.trees.subtrees import Subtrees

if TYPE_CHECKING:
    import pandas as pd

# A root's properties, each with a difference that two texels of one kind often show.
ROOT = {
    "log diameter": 0.15,
    "elongation": 0.12,
    "convexity": 0.25,
    "ellipticity": 0.375,
    "log lightness": 0.08,
    "green-red": 0.012,  # over the lightness, as is the next, so that shade leaves them alone
    "blue-yellow": 0.012,
    "contrast": 0.15,
    "edges within": 0.15,
}
CHROMA = slice(5, 7)
# The deviations, in those units, that being partly hidden adds; and the share of texels that are.
HIDDEN_SPREAD, HIDDEN_SHARE = (2.5, 3.0, 3.0, 3.0, 1.0, 1.0, 1.0, 1.5, 1.5), 0.25
FREEDOM = 8.0  # of the root's Student distribution; fewer forgives more
PARTS_WEIGHT = 0.5  # of a subtree's nats against its root's; a part's properties are far from independent


def roots_of(candidates: Candidates, index: Tensor, scale: float = 1.0) -> Tensor:
    """(N, len(ROOT)) in ROOT's units, for texels that are `scale` times as wide as the learned ones."""
    own = {name: values[index] for name, values in candidates.features.items() if name in ROOT}
    lightness = candidates.features["lightness"][index] + BLACK
    own |= {"log diameter": (candidates.diameter[index] / scale).log(), "log lightness": lightness.log()}
    own |= {name: own[name] / lightness for name in ("green-red", "blue-yellow")}
    return torch.stack([own[name] / unit for name, unit in ROOT.items()], 1)


@dataclass(frozen=True, eq=False, repr=False)
class Kind:
    """What `TexelModel.kinds` holds."""

    name: str  # a user's, or ""
    share: float  # of the training texels
    root_mean: Tensor  # (len(ROOT),) NaN for what is not known
    root_covariance: Tensor
    union: TreeUnion
    background: Generative | None  # of regions that are no texel; None if this kind has no parts to weigh
    usual: Tensor  # (3,) its texels' mean and deviation of `compressed` scores, and their median log width
    template: Template  # its radius is in the training picture's pixels
    portraits: Tensor | None  # (m, S, S, 4) uint8 RGBA: each union node's part, within a faint texel

    def __repr__(self) -> str:
        return f"<kind {self.name or 'of texel'}: {self.share:.0%} of all, {len(self.union) - 1} parts>"

    @property
    def omega(self) -> Generative:
        """The parameters of Eq. 2."""
        return self.union.generative

    @property
    def nodes(self) -> "pd.DataFrame":
        """A row for each node of the union: its parent, the share of texels that have it, and its mean y."""
        union = self.union
        return _table(
            {"parent": union.parent, "share": union.count / union.count[0]}, union.mean, union.columns
        )

    @property
    def states(self) -> "pd.DataFrame":
        """Omega, a row for each pair of a parent's and a child's state, with the mean of its Gaussian."""
        omega = self.omega
        above, own = torch.cartesian_prod(*2 * [torch.arange(len(omega.root), device=omega.root.device)]).T
        columns = {"parent state": above, "state": own, "root": omega.root[above]}
        columns |= {"transition": omega.transition.flatten(), "lambda": -omega.branching[own].log()}
        return _table(columns, omega.emission.mean, range(len(PROPERTIES)))

    def log_likelihood(self, trees: Subtrees) -> Tensor:
        """(B,) log p(subtree | this kind), on the CPU."""
        return self.union.log_likelihood(trees.to(self.union.parent.device)).cpu()

    def score(self, trees: Subtrees) -> Tensor:
        """(B,) log p(subtree | this kind) - log p(subtree | background); NaN for a kind without parts."""
        return self.log_likelihood(trees) - self.log_background(trees)

    def log_background(self, trees: Subtrees) -> Tensor:
        """(B,) log p(subtree | background), on the CPU."""
        if self.background is None:
            return torch.full((len(trees),), math.nan)
        return self.background.log_likelihood(trees.to(self.union.parent.device)).cpu()

    def sample(self, count: int, seed: int = 0) -> Subtrees:
        """Trees drawn from Omega."""
        return self.omega.sample(count, seed)

    def log_root(self, roots: Tensor) -> Tensor:
        """(N,) log p(root | this kind) + log share, up to a constant. Columns of NaN are left out."""
        offset = roots - self.root_mean.cpu()
        known = offset.isfinite().all(0)
        hidden = torch.tensor([0.0, 1.0])[:, None, None] * torch.tensor(HIDDEN_SPREAD).square().diag()
        covariance, offset = (self.root_covariance.cpu() + hidden)[:, known][:, :, known], offset[:, known]
        squared = ((offset @ covariance.inverse()) * offset).sum(2)
        density = (
            -(FREEDOM + known.sum()) / 2 * (squared / FREEDOM).log1p() - covariance.logdet()[:, None] / 2
        )
        prior = self.share * torch.tensor([1 - HIDDEN_SHARE, HIDDEN_SHARE])
        return (density + prior.log()[:, None]).logsumexp(0)


def compressed(score: Tensor) -> Tensor:
    """The signed square root, in which the scores of a kind's members spread about evenly."""
    return score.sign() * score.abs().sqrt()


def classify(kinds: Sequence[Kind], roots: Tensor, trees: Subtrees | None) -> tuple[Tensor, Tensor]:
    """(N,) each texel's likeliest kind from 0, and its `Kind.score` there. Without `trees`, that is NaN."""
    joint = torch.stack([kind.log_root(roots) for kind in kinds])
    if trees is None:
        return joint.argmax(0), torch.full_like(joint[0], math.nan)
    likelihood = torch.stack([kind.log_likelihood(trees) for kind in kinds])
    best = (joint + PARTS_WEIGHT * likelihood).argmax(0)
    scores = likelihood - torch.stack([kind.log_background(trees) for kind in kinds])
    return best, scores.gather(0, best[None])[0]


def _table(columns: dict[str, Tensor], properties: Tensor, which: Sequence[int]) -> "pd.DataFrame":
    import pandas as pd

    columns |= {PROPERTIES[column]: values for column, values in zip(which, properties.T, strict=True)}
    return pd.DataFrame({name: values.cpu().numpy() for name, values in columns.items()})
