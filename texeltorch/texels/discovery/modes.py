"""The texel mode: clusters compete on their subtrees' similarity, and wholes inherit from their parts."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from texeltorch.segmentation.hierarchies import segment
from texeltorch.segmentation.outlines import Ellipses
from texeltorch.segmentation.properties import subtrees
from texeltorch.texels.discovery.clusters import Mode, clusters, saving_of
from texeltorch.texels.discovery.growth import appearance, grow
from texeltorch.texels.discovery.proposals import Proposals
from texeltorch.texels.similarity import pair_similarity

GROWN_MEMBERS = 24  # per cluster; more agree less by chance, and cost time in proportion
WORTH_GROWING = 0.05  # share of the best cluster's saving
PARTNERS = 8  # of a cluster's best members, which each member's subtree is matched with
PLAIN_SIMILARITY = 10.0  # nats credited to a pair without parts; less favours patterned things more
INHERITANCE = 1.5  # a whole's gain, in its parts' saving per e-fold of diameter
CLUMP = (0.45, 0.7)  # parts that fill between these shares of a whole turn it from a texel into a clump
CREDIBLE = 0.03  # the belief from which a whole inherits in full


def with_wholes(proposals: Proposals) -> Proposals:
    """The proposals, and the wholes that their clusters grow into, in up to two steps."""
    planes, found, wholes = appearance(proposals.cues), clusters(proposals), []
    for mode in found:
        if mode.saving > WORTH_GROWING * found[0].saving:
            parts = mode.members[mode.belief > 0.2 * mode.belief[2]][:GROWN_MEMBERS]
            if whole := grow(planes, proposals.pyramid, proposals.ellipses[parts]):
                wholes.append(grow(planes, proposals.pyramid, Ellipses.of_curves(whole.points)) or whole)
    return proposals.extended(wholes)


def find_modes(
    proposals: Proposals, diameter: float | None = None, examples: Tensor | None = None
) -> tuple[list[Mode], Tensor]:
    """The modes, best first, and the similarities S of the pairs that were matched.

    A hint admits only the modes of that `diameter`, or those round the proposals `examples`.
    """
    modes = clusters(proposals, diameter, examples)
    if not modes:
        return [], proposals.area[:0]
    modes, similarities = _weigh_by_parts(proposals, modes)
    if diameter is None and examples is None:
        modes = [replace(mode, saving=mode.saving + _inheritance(proposals, mode, modes)) for mode in modes]
    return sorted(modes, key=lambda mode: -mode.saving), similarities


def _weigh_by_parts(proposals: Proposals, modes: list[Mode]) -> tuple[list[Mode], Tensor]:
    """Match the members' subtrees (Eq. 1), and trust those whose parts agree with their fellows'."""
    partitions = [proposals.paint(mode.members) for mode in modes]
    regions = segment(proposals.cues, partitions, generic=False)
    counts = [len(mode.members) for mode in modes]
    roots = torch.cat([regions.counterparts(partitions[tree], n, tree)[0] for tree, n in enumerate(counts)])
    trees = subtrees(regions, roots)
    parts = trees.properties[trees.parts]
    if len(parts) < 2:
        return modes, parts.new_zeros(0)
    index = torch.arange(len(roots), device=roots.device).split(counts)
    pairs = torch.cat([torch.cartesian_prod(own, own[:PARTNERS]) for own in index])
    first, second = pairs[pairs[:, 0] != pairs[:, 1]].unbind(1)
    similarity = pair_similarity(trees[first], trees[second], parts.var(0), parts.mean(0))
    agreement = similarity.new_zeros(len(roots)).scatter_reduce(
        0, first, similarity, "mean", include_self=False
    )
    weighed = []
    for mode, own in zip(modes, agreement.split(counts), strict=True):
        trust = ((1 + own / PLAIN_SIMILARITY) / 3).sqrt()
        belief, order = (mode.belief * trust).sort(descending=True, stable=True)
        area = mode.area[order]
        weighed.append(Mode(mode.members[order], belief, area, float(saving_of(belief, area))))
    return weighed, similarity


def _inheritance(proposals: Proposals, whole: Mode, modes: list[Mode]) -> float:
    """What a whole saves besides by holding another mode's members as its parts."""
    gains = [0.0]
    for part in modes:
        if part.diameter < 0.75 * whole.diameter:
            inside = (proposals.shares[whole.members][:, part.members] > 0.8).float()
            room = (CLUMP[1] - inside @ part.area / whole.area) / (CLUMP[1] - CLUMP[0])
            held = (room.clamp(0, 1) * (whole.belief / CREDIBLE).clamp(max=1)) @ inside
            saving = float(saving_of(part.belief * held.clamp(max=1), part.area))
            gains.append(INHERITANCE * math.log(whole.diameter / part.diameter) * saving)
    return max(gains)
