"""Completing partly hidden texels: which lies over which, and each one's whole outline and area.

A boundary between two texels is the outline of the upper one only. Two cues tell which that is, both measured
in units of outline noise: the lower texel is dented there, and its fitted template runs on past the boundary.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.occlusion.contacts import UNSEEN, Contacts, find_contacts, scene_of
from texeltorch.occlusion.posing import Poses, fit, outline_noise, to_picture
from texeltorch.occlusion.template import Template, sample, turns

START_ANGLES = 12  # turns from which a fit starts, each also mirrored; time grows in step
SYMMETRY = 0.03  # radii within which a template looks alike after two turns; more leaves fewer starts
RIVALS = (3, 2)  # starts that go on to each round of fitting and ordering
START_GROWTH = 0.5  # how much wider than its visible part a texel starts, if all of its outline is hidden
SPILL_COST = 20.0  # nats for a pose whose rim lies all on background; more trusts that no texel was missed
STRAY_PROBABILITY = 0.02  # that an outline against background is the edge of a missed texel on top
DENT_WEIGHT = 1.5  # log-odds of lying under, for each noise unit of dent; a unit of overrun counts 1
MOST_OVERRUN = 3.0  # noise units; caps the say of one badly fitted template
LEAST_EVIDENCE = 1.0  # log-odds to report an order; more reports fewer pairs and fewer wrong ones
LEAST_BITE = 1.8  # noise units of dent that show overlap; less completes more, and swells touching texels
PLAIN_PILE = 2.4  # the picture's mean overrun plus the free share of an outline; the same trade-off
LEAST_FILLED = 0.95  # below it the texel is a ring, whose own inner rim would pass for a dent
CORNER = 2  # outline points beside a hidden stretch that are not trusted, as found corners are rounded
FOLLOW_WIDTHS = (3.0, 0.8)  # vertices over which the template's misfit is smoothed, coarse then fine
FOLLOW_STIFFNESS = 0.5  # outline points that it takes to pull the template half way
FOLLOW_REACH = 0.4  # radii; farther points pull little, which ignores specks and cuts off long spurs
FOLLOW_TOLERANCE = 0.03  # of the area; the points joined as they are fit better, but are less smooth
RETREAT_STEPS = 8  # places tried on the way from a vertex on background to the visible outline
RETREAT_BEYOND = 2.0  # px; a vertex nearer than this to the visible outline is on it


@dataclass(frozen=True)
class Completion:
    """The complete form of the texels labelled 1..N."""

    full_area: Tensor  # (N,) px, never less than the visible area; includes what lies beyond the frame
    visible_fraction: Tensor  # (N,) exactly 1 for a texel that nothing hides
    outlines: Tensor  # (N, P, 2) as (row, column), with pixel centres at whole numbers
    covered_by: Tensor  # (M, 2) pairs (label, label that lies over it)


def complete(
    templates: Sequence[Template], labels: Tensor, valid: Tensor | None = None, kind: Tensor | None = None
) -> Completion:
    """Complete the visible parts in `labels` (H, W), which are at the templates' scale.

    A texel may go on under its neighbours, beyond the frame, and where `valid` (H, W) is false.
    `kind` (N,) is each one's template, by default the first.
    """
    count, scene = int(labels.max()), scene_of(labels, valid)
    kind = scene.new_zeros(count) if kind is None else kind[:count]
    shape, filled = (
        torch.stack(values)[kind]
        for values in zip(*((one.outline, one.filled) for one in templates), strict=True)
    )
    if not count:
        nothing = shape.new_zeros(0)
        return Completion(nothing, nothing, shape, scene.new_zeros(0, 2))
    contacts = find_contacts(scene, count)
    matrix, under = _fit_and_order(templates, kind, shape, filled > LEAST_FILLED, contacts, scene)
    hidden = (under | (contacts.pairs[:, 1] == UNSEEN))[contacts.pair]
    outlines = _follow(to_picture(matrix, shape), contacts, ~_widened(hidden))
    outlines = _retreat(outlines, contacts, scene)
    full_area = (hidden.any(1) * filled * _signed_area(outlines).abs()).maximum(contacts.area)
    outlines = _or_as_seen(outlines, contacts, ~hidden.any(1))
    return Completion(
        full_area=full_area,
        visible_fraction=contacts.area / full_area.clamp(min=1),
        outlines=outlines + contacts.centre[:, None],
        covered_by=contacts.pairs[under],
    )


def _widened(values: Tensor) -> Tensor:
    """The greatest of (N, S) values within CORNER points along each outline."""
    return torch.stack([values.roll(shift, 1) for shift in range(-CORNER, CORNER + 1)]).amax(0)


def _signed_area(outlines: Tensor) -> Tensor:
    """(N,) areas of polygons (N, P, 2), negative for those that run clockwise in (row, column)."""
    row, column = (outlines - outlines[:, :1]).unbind(-1)
    return (column * row.roll(1, 1) - row * column.roll(1, 1)).sum(1) / 2


def distinct_turns(templates: Sequence[Template]) -> Tensor:
    """(C, 2, 2) the turns and mirrors that no symmetry of the templates makes equal. A disc has one."""
    every = turns(START_ANGLES, templates[0].outline.device)
    seen = [
        sample(one.distance[None], (one.outline @ every.mT / one.extent).clamp(-1, 1))[0] for one in templates
    ]
    offsets, kept = torch.cat(seen, 1), list[int]()
    for number, row in enumerate((torch.cdist(offsets, offsets, math.inf) < SYMMETRY).tolist()):
        kept += [number] * (not any(row[other] for other in kept))
    return every[kept]


def _fit_and_order(
    templates: Sequence[Template],
    kind: Tensor,
    shape: Tensor,
    solid: Tensor,
    contacts: Contacts,
    scene: Tensor,
) -> tuple[Tensor, Tensor]:
    """Each texel's pose (N, 2, 3), and for each contact (M,) whether the texel lies under its neighbour."""
    noise = outline_noise(torch.stack([one.roughness for one in templates])[kind], contacts.radius)
    texel, neighbour = contacts.pairs.unbind(1)
    shared = contacts.shared

    def hidden_probability(evidence: Tensor) -> Tensor:
        probability = (shared * evidence.sigmoid()).clamp(min=STRAY_PROBABILITY)
        return _widened(torch.where(neighbour == UNSEEN, 1, probability)[contacts.pair])

    def best(poses: Poses, count: int) -> Poses:
        if poses.cost.shape[1] <= count:
            return poses
        rim = to_picture(poses.matrix, 0.9 * shape[:, None, ::2]) + contacts.centre[:, None, None]
        return poses.best(count, SPILL_COST * _on_background(scene, rim).float().mean(-1))

    solid = solid[texel - 1]
    dent = solid * contacts.dent(noise)
    hidden = hidden_probability(DENT_WEIGHT * dent)
    radius = contacts.radius * (1 + START_GROWTH * hidden.mean(1))
    starts = F.pad(distinct_turns(templates) / radius[:, None, None, None], (0, 1))
    poses = fit(templates, kind, starts, contacts.points[:, ::4], hidden[:, ::4], 2 * noise, steps=2)
    for rivals in RIVALS:
        poses = fit(templates, kind, best(poses, rivals).matrix, contacts.points, hidden, noise, steps=2)
        pose = best(poses, 1)
        overrun = contacts.mean(-pose.offset[:, 0] / noise[:, None]).clamp(min=0)
        overrun = (overrun - contacts.other_side(overrun)).clamp(-MOST_OVERRUN, MOST_OVERRUN)
        evidence = DENT_WEIGHT * dent + overrun
        hidden = hidden_probability(evidence)
    under = shared & (evidence > LEAST_EVIDENCE) & (overrun > 0)

    # An odd-shaped texel among touching ones also fits the template badly. So a texel counts as hidden only
    # if it shows a bite, or if the picture is plainly a pile and some free outline anchors the texel's fit.
    def usual(cue: Tensor) -> Tensor:
        return (shared * cue.abs())[contacts.pair].sum() / shared[contacts.pair].sum().clamp(min=1)

    bite = (torch.where(solid, dent, overrun) * under)[contacts.pair].amax(1)
    free = (contacts.across == 0).float().mean(1)
    credible = (bite + usual(dent) > LEAST_BITE) | (free + usual(overrun) > PLAIN_PILE)
    return pose.matrix[:, 0], under & credible[texel - 1]


def _on_background(scene: Tensor, points: Tensor) -> Tensor:
    """Which of the points (..., 2) fall on a pixel that is seen and holds no texel."""
    row, column = (points.round().long() + 1).unbind(-1)
    height, width = scene.shape
    pixel = row.clamp(0, height + 1) * (width + 2) + column.clamp(0, width + 1)
    return F.pad(scene == 0, (1, 1, 1, 1)).take(pixel)


def _follow(outlines: Tensor, contacts: Contacts, own: Tensor) -> Tensor:
    """Bend outlines (N, P, 2) on to the texel's `own` (N, S) points; the bend fades beyond them."""
    index = torch.arange(outlines.shape[1], device=outlines.device)
    apart = (index[:, None] - index).abs()
    apart = apart.minimum(len(index) - apart)
    points, sense = contacts.points, _signed_area(outlines).sign()[:, None, None]
    for width in FOLLOW_WIDTHS:
        nearest = torch.cdist(points, outlines).min(-1).indices
        at = nearest[..., None].expand(-1, -1, 2)
        down, right = (sense * (outlines.roll(-1, 1) - outlines.roll(1, 1))).unbind(-1)
        normal = F.normalize(torch.stack([right, -down], -1), dim=-1).gather(1, at)
        pull = ((points - outlines.gather(1, at)) * normal).sum(-1)
        outer = (contacts.outward * normal).sum(-1) > -0.5  # the rim of a hole faces the other way
        trust = (own & outer) / (1 + (pull / (FOLLOW_REACH * contacts.radius[:, None])).square()).square()
        weight = (
            F.embedding(nearest, (-0.5 * (apart / width).square()).clamp(min=-30).exp()) * trust[..., None]
        )
        outlines = outlines + weight.mT @ (pull[..., None] * normal) / (
            weight.sum(1)[..., None] + FOLLOW_STIFFNESS
        )
    return outlines


def _or_as_seen(outlines: Tensor, contacts: Contacts, whole: Tensor) -> Tensor:
    """For a `whole` (N,) texel too unlike the template to be followed, join its own outline points."""
    both = torch.stack([outlines, contacts.points])
    misfit = (_signed_area(both.flatten(0, 1)).view(2, -1).abs() - contacts.area).abs()
    length = (both - both.roll(1, 2)).norm(dim=-1).sum(-1)
    simple = length[1] < 1.5 * length[0]  # in order of bearing, the points of a ring or a hook zigzag
    better = whole & simple & (misfit[0] > misfit[1] + FOLLOW_TOLERANCE * contacts.area)
    return torch.where(better[:, None, None], contacts.points, outlines)


def _retreat(outlines: Tensor, contacts: Contacts, scene: Tensor) -> Tensor:
    """Draw vertices that lie on background back towards the visible outline, until they are off it."""
    distance, nearest = torch.cdist(outlines, contacts.points).min(-1)
    start = contacts.points.gather(1, nearest[..., None].expand(-1, -1, 2))
    shares = torch.linspace(0, 1, RETREAT_STEPS + 1, device=scene.device)
    path = (start + contacts.centre[:, None])[:, :, None] + (outlines - start)[:, :, None] * shares[:, None]
    share = (~_on_background(scene, path) * shares).amax(-1)
    return start.lerp(outlines, torch.where(distance > RETREAT_BEYOND, share, 1)[..., None])
