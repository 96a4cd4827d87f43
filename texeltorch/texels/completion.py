"""Completing partly hidden texels: which lies over which, and each one's whole outline and area.

A boundary between two texels is the outline of the upper one only. Two cues tell which that is, both measured
in units of outline noise: the lower texel is dented there, and its fitted template runs on past the boundary.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.texels.contacts import UNSEEN, Contacts, find_contacts
from texeltorch.texels.posing import Poses, fit, outline_noise, to_picture
from texeltorch.texels.template import Template, turns

START_ANGLES = 12  # turns from which a fit starts, each also mirrored; time grows in step
RIVALS = 4  # starts that are fitted to the end
START_GROWTH = 0.5  # how much wider than its visible part a texel starts, if all of its outline is hidden
SPILL_COST = 20.0  # nats for a pose whose rim lies all on background; more trusts that no texel was missed
STRAY_CHANCE = 0.02  # that an outline against background is the edge of a missed texel on top
DENT_WEIGHT = 1.5  # log-odds of lying under, for each noise unit of dent; a unit of overrun counts 1
MOST_OVERRUN = 3.0  # noise units; caps the say of one badly fitted template
TOUCH_ODDS = 1.0  # log-odds, while fitting, that a boundary with no cue is a texel's own
LEAST_EVIDENCE = 0.5  # log-odds to report an order; more reports fewer pairs and fewer wrong ones
LEAST_BITE = 2.0  # noise units of dent that show overlap; less completes more, and swells touching texels
FOLLOW_WIDTHS = (3.0, 0.8)  # vertices over which the template's misfit is smoothed, coarse then fine
FOLLOW_STIFFNESS = 0.5  # outline points that it takes to pull the template half way
RETREAT_STEPS = 8  # places tried on the way from a vertex on background to the visible outline
RETREAT_BEYOND = 2.0  # px; a vertex nearer than this to the visible outline is on it


@dataclass(frozen=True)
class Completion:
    """The complete form of the texels labelled 1..N."""

    full_area: Tensor  # (N,) px, never less than the visible area; includes what lies beyond the frame
    visible_fraction: Tensor  # (N,) exactly 1 for a texel that nothing hides
    outlines: Tensor  # (N, P, 2) as (row, column), with pixel centres at whole numbers
    covered_by: Tensor  # (M, 2) pairs (label, label that lies over it)


def complete(template: Template, labels: Tensor, valid: Tensor | None = None) -> Completion:
    """Complete the visible parts in `labels` (H, W), which are at the template's scale.

    A texel may go on under its neighbours, beyond the frame, and where `valid` (H, W) is false.
    """
    count, scene = int(labels.max()), labels.long()
    if not count:
        nothing = template.outline.new_zeros(0)
        return Completion(nothing, nothing, nothing.view(0, len(template.outline), 2), scene.new_zeros(0, 2))
    if valid is not None:
        scene = torch.where(valid | (scene > 0), scene, UNSEEN)
    contacts = find_contacts(scene, count)
    matrix, under = _fit_and_order(template, contacts, scene)
    hidden = (under | (contacts.pairs[:, 1] == UNSEEN))[contacts.pair]
    outlines = _follow(to_picture(matrix, template.outline), contacts.points, ~hidden)
    outlines = _retreat(outlines, contacts, scene)
    full_area = torch.where(hidden.any(1), polygon_area(outlines).maximum(contacts.area), contacts.area)
    return Completion(
        full_area=full_area,
        visible_fraction=contacts.area / full_area.clamp(min=1),
        outlines=outlines + contacts.centre[:, None],
        covered_by=contacts.pairs[under],
    )


def polygon_area(outlines: Tensor) -> Tensor:
    """(N,) areas of polygons (N, P, 2)."""
    row, column = (outlines - outlines[:, :1]).unbind(-1)
    return (row * column.roll(1, 1) - column * row.roll(1, 1)).sum(1).abs() / 2


def _fit_and_order(template: Template, contacts: Contacts, scene: Tensor) -> tuple[Tensor, Tensor]:
    """Each texel's pose (N, 2, 3), and for each contact (M,) whether the texel lies under its neighbour."""
    noise = outline_noise(template, contacts.radius)
    texel, neighbour = contacts.pairs.unbind(1)
    shared = contacts.opposite < len(neighbour)

    def chance_hidden(evidence: Tensor) -> Tensor:
        chance = (shared * (evidence - TOUCH_ODDS).sigmoid()).clamp(min=STRAY_CHANCE)
        return torch.where(neighbour == UNSEEN, 1, chance)[contacts.pair]

    def best(poses: Poses, count: int) -> Poses:
        rim = to_picture(poses.matrix, 0.9 * template.outline[::2]) + contacts.centre[:, None, None]
        return poses.best(count, SPILL_COST * _on_background(scene, rim).float().mean(-1))

    dent = contacts.mean(contacts.dent() / noise[:, None])
    dent = shared * (dent - contacts.other_side(dent))
    hidden = chance_hidden(DENT_WEIGHT * dent)
    radius = contacts.radius * (1 + START_GROWTH * hidden.mean(1))
    starts = F.pad(turns(START_ANGLES, scene.device) / radius[:, None, None, None], (0, 1))
    poses = best(fit(template, starts, contacts.points[:, ::3], hidden[:, ::3], 2 * noise, steps=2), RIVALS)
    for _ in range(2):
        poses = fit(template, poses.matrix, contacts.points, hidden, noise, steps=3)
        pose = best(poses, 1)
        overrun = contacts.mean(-pose.offset[:, 0] / noise[:, None]).clamp(min=0)
        overrun = (overrun - contacts.other_side(overrun)).clamp(-MOST_OVERRUN, MOST_OVERRUN)
        evidence = DENT_WEIGHT * dent + overrun
        hidden = chance_hidden(evidence)
    under = shared & (evidence > LEAST_EVIDENCE) & (overrun > 0)

    # An odd-shaped texel among touching ones also fits the template badly. So a texel counts as hidden only
    # if it shows a bite, which may be the shallower the more the picture's boundaries show dents at all.
    usual_dent = dent.abs()[contacts.pair].sum() / shared[contacts.pair].sum().clamp(min=1)
    bitten = (dent * under)[contacts.pair].amax(1) > LEAST_BITE - usual_dent
    return pose.matrix[:, 0], under & bitten[texel - 1]


def _on_background(scene: Tensor, points: Tensor) -> Tensor:
    """Which of the points (..., 2) fall on a pixel that is seen and holds no texel."""
    row, column = (points.round().long() + 1).unbind(-1)
    height, width = scene.shape
    return F.pad(scene == 0, (1, 1, 1, 1)).take(
        row.clamp(0, height + 1) * (width + 2) + column.clamp(0, width + 1)
    )


def _follow(outlines: Tensor, points: Tensor, own: Tensor) -> Tensor:
    """Bend outlines (N, P, 2) on to the texel's `own` points (N, S, 2); the bend fades beyond them."""
    index = torch.arange(outlines.shape[1], device=outlines.device)
    apart = (index[:, None] - index).abs()
    apart = apart.minimum(len(index) - apart)
    for width in FOLLOW_WIDTHS:
        nearest = torch.cdist(points, outlines).min(-1).indices
        at = nearest[..., None].expand(-1, -1, 2)
        tangent = F.normalize(outlines.roll(1, 1) - outlines.roll(-1, 1), dim=-1).gather(1, at)
        pull = points - outlines.gather(1, at)
        pull = pull - tangent * (pull * tangent).sum(-1, keepdim=True)
        weight = F.embedding(nearest, (-0.5 * (apart / width).square()).clamp(min=-30).exp()) * own[..., None]
        outlines = outlines + weight.mT @ pull / (weight.sum(1)[..., None] + FOLLOW_STIFFNESS)
    return outlines


def _retreat(outlines: Tensor, contacts: Contacts, scene: Tensor) -> Tensor:
    """Draw vertices that lie on background back towards the visible outline, until they are off it."""
    distance, nearest = torch.cdist(outlines, contacts.points).min(-1)
    start = contacts.points.gather(1, nearest[..., None].expand(-1, -1, 2))
    shares = torch.linspace(0, 1, RETREAT_STEPS + 1, device=scene.device)
    path = (start + contacts.centre[:, None])[:, :, None] + (outlines - start)[:, :, None] * shares[:, None]
    share = (~_on_background(scene, path) * shares).amax(-1)
    return start.lerp(outlines, torch.where(distance > RETREAT_BEYOND, share, 1)[..., None])
