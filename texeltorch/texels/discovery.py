"""Texel detection (ICCV 2007, section 3): clusters of like, disjoint subtrees compete to be the texel."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from texeltorch.segmentation.hierarchies import segment
from texeltorch.segmentation.properties import subtrees
from texeltorch.texels.growth import appearance, grow
from texeltorch.texels.proposals import SPOKES, Proposals
from texeltorch.texels.similarity import pair_similarity
from texeltorch.tune import T

EXEMPLARS = 200  # proposals that every other is compared with; bounds the pairs
MEMBERS = 40  # per mode
KIN = 120  # instances of the chosen mode, once it is widened
MODES = 5  # that reach subtree matching
PARTNERS = 8  # of a mode's best members, which each member's subtree is matched with
OVERLAP = 0.25  # two members may share this much of the smaller


@dataclass(frozen=True)
class Mode:
    """A cluster of like, disjoint proposals: a mode of the similarities, and one guess at the texel."""

    members: Tensor  # (M,) proposals, surest first
    belief: Tensor  # (M,) how whole and how like the others each is
    area: Tensor  # (M,) px
    saving: float  # over calling the members background: their area, weighed by belief

    @property
    def diameter(self) -> float:
        """The equivalent diameter of the surest members, in px."""
        return 2 * math.sqrt(float(self.area[:12].median()) / math.pi)


def with_wholes(proposals: Proposals) -> Proposals:
    """The proposals, and the wholes that their clusters grow into."""
    planes = appearance(proposals.cues)
    clusters = _clusters(proposals, None, None)
    parts = [mode.members[mode.belief > 0.2 * mode.belief[2]][:24] for mode in clusters if mode.saving > T("gs",0.05) * clusters[0].saving]
    wholes = [grow(planes, proposals.pyramid, proposals.ellipses[members]) for members in parts]
    return proposals.extended([whole for whole in wholes if whole is not None])


def find_modes(
    proposals: Proposals, diameter: float | None = None, examples: Tensor | None = None
) -> tuple[list[Mode], Tensor]:
    """The modes, best first, and the similarities S of the pairs that were matched.

    A hint puts first the mode of that `diameter`, or the one round the proposals `examples`.
    """
    modes = _clusters(proposals, diameter, examples)
    if not modes:
        return [], proposals.area[:0]
    modes, similarities = _weigh_by_parts(proposals, modes)
    if diameter is None and examples is None:
        modes = [replace(mode, saving=mode.saving + _held(proposals, mode, modes)) for mode in modes]
    return sorted(modes, key=lambda mode: -mode.saving), similarities


def _saving(belief: Tensor, area: Tensor) -> Tensor:
    """The two greatest terms are left out: one or two of a kind do not repeat."""
    terms = belief * belief / (belief + T("b0",0.02)) * area * (area / 1000) ** T("gam",0.2)
    return terms.sum(-1) - terms.topk(min(2, terms.shape[-1])).values.sum(-1)


def _likeness(proposals: Proposals, exemplars: Tensor, size: float, colour: float) -> tuple[Tensor, Tensor]:
    """(E, N) likeness in size, shape and colour, and (E, N) that of the pattern inside, at its best turn.

    `size` and `colour` are the differences tolerated in log area and in Lab / 100.
    """
    mean = proposals.inside.mean((2, 3))
    pattern = proposals.inside - mean[..., None, None]
    contrast = pattern.square().sum(1).mean((1, 2)).sqrt() + 0.02
    elongation = proposals.ellipses.major / proposals.ellipses.minor
    form = [proposals.area.log() / size, elongation.log() / T("se",0.3), contrast.log() / T("ss",0.4)]
    looks = torch.cat([torch.stack(form, 1), mean * mean.new_tensor([0.6, 1, 1]) / colour], 1)
    near = (1 + torch.cdist(looks[exemplars], looks).square() / 6) ** -3
    spectra = torch.fft.rfft(pattern / contrast[:, None, None, None], norm="forward").flatten(1, 2)[..., :12]
    products = torch.einsum("erf,nrf->enf", spectra[exemplars].conj(), spectra) / pattern.shape[2]
    correlation = torch.fft.irfft(products, SPOKES, norm="forward").amax(2)
    return near, (T("ncc",3.1) * (correlation - 0.7)).exp()


def _disjoint(proposals: Proposals, merit: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each row of `merit` (E, N), the best `count` disjoint proposals' merits (0 = none left) and numbers."""
    apart = (torch.maximum(proposals.shares, proposals.shares.T) <= OVERLAP).float()
    picks = []
    for _ in range(count):
        picks.append(merit.max(1))
        merit = merit * apart[picks[-1].indices]
    return torch.stack([pick.values for pick in picks], 1), torch.stack([pick.indices for pick in picks], 1)


def _clusters(proposals: Proposals, diameter: float | None, examples: Tensor | None) -> list[Mode]:
    """Prune the pairs: cluster on the roots alone."""
    area = proposals.area
    if len(area) < 3:
        return []
    weight = (proposals.wholeness - 6).exp()
    if diameter is not None:
        weight = weight * (-((area / (math.pi * diameter**2 / 4)).log() / 0.5).square() / 2).exp()
    exemplars = (weight * area.sqrt()).topk(min(EXEMPLARS, len(area))).indices if examples is None else examples
    near, alike = _likeness(proposals, exemplars, T("sa",0.96), T("sc",0.12))
    others = (weight * near * alike).scatter(1, exemplars[:, None], 0)
    beliefs, members = _disjoint(proposals, others.scatter(1, exemplars[:, None], others.amax(1, keepdim=True)), MEMBERS)
    savings, modes = _saving(beliefs, area[members]), []
    for _ in range(MODES):
        best = savings.argmax()
        chosen = members[best, beliefs[best] > 0]
        if savings[best] <= 0 or len(chosen) < 3:
            break
        modes.append(Mode(chosen, beliefs[best, : len(chosen)], area[chosen], float(savings[best])))
        savings = savings * (near[best, exemplars] < 0.15)
    return modes


def kin_of(proposals: Proposals, mode: Mode) -> tuple[Tensor, Tensor]:
    """The mode widened to other sizes and colours: disjoint proposals, and their belief against its best."""
    core = mode.members[:8]
    near, alike = _likeness(proposals, core, T("ksa",2.0), T("ksc",0.3))
    likeness = (near * alike).scatter(1, core[:, None], 0).topk(min(3, len(core) - 1), 0).values.mean(0)
    belief = (proposals.wholeness - 6).exp() * likeness
    belief = belief / (belief[core].median() * T("babs",0.04)).sqrt()
    merit = belief * proposals.area ** T("karea",0.25)
    merit[core[:4]] *= 10
    merits, members = (row[0] for row in _disjoint(proposals, merit[None], KIN))
    members = members[merits > 0]
    belief, order = belief[members].sort(descending=True, stable=True)
    return members[order], belief


def _weigh_by_parts(proposals: Proposals, modes: list[Mode]) -> tuple[list[Mode], Tensor]:
    """Match the members' subtrees (Eq. 1), and trust those whose parts agree with their fellows'."""
    partitions = [proposals.paint(mode.members) for mode in modes]
    regions = segment(proposals.cues, partitions, generic=False)
    counts = [len(mode.members) for mode in modes]
    roots = torch.cat([regions.counterparts(partitions[tree], count, tree)[0] for tree, count in enumerate(counts)])
    trees = subtrees(regions, roots)
    parts = trees.properties[trees.parts]
    if len(parts) < 2:
        return modes, parts.new_zeros(0)
    index = torch.arange(len(roots), device=roots.device).split(counts)
    pairs = torch.cat([torch.cartesian_prod(own, own[:PARTNERS]) for own in index])
    first, second = pairs[pairs[:, 0] != pairs[:, 1]].unbind(1)
    similarity = pair_similarity(trees[first], trees[second], parts.var(0), parts.mean(0))
    agreement = similarity.new_zeros(len(roots)).scatter_reduce(0, first, similarity, "mean", include_self=False)
    weighed = []
    for mode, own in zip(modes, agreement.split(counts), strict=True):
        belief, order = (mode.belief * ((own + 10) / 30) ** T("sim",0.5)).sort(descending=True, stable=True)
        area = mode.area[order]
        weighed.append(Mode(mode.members[order], belief, area, float(_saving(belief, area))))
    return weighed, similarity


def _held(proposals: Proposals, whole: Mode, modes: list[Mode]) -> float:
    """What a whole saves besides by holding another mode's members as its parts.

    Parts that fill it make it a clump of texels, not a texel, and then it is owed nothing.
    """
    gains = [0.0]
    for part in modes:
        if part.diameter < 0.75 * whole.diameter:
            inside = (proposals.shares[whole.members][:, part.members] > 0.8).float()
            filled = inside @ part.area / whole.area
            room = ((T("f0",0.7) - filled) / T("f1",0.25)).clamp(0, 1) * (whole.belief / T('hb',0.03)).clamp(max=1)
            gains.append(T("held",1.5)*math.log(whole.diameter / part.diameter)*float(_saving(part.belief * (room @ inside).clamp(max=1), part.area)))
    return max(gains)
