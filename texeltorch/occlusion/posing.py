"""Fitting the template to outlines of which some stretches are not the texel's own."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.occlusion.template import Template, sample

PIXEL_NOISE = 0.5  # px, deviation of a found outline from the true one
INDEPENDENT_POINTS = 6.0  # what a whole outline counts for against the priors; its errors are correlated
TAIL = 4.0  # degrees of freedom of the Student distributions of offsets and priors; fewer forgive more
LONGEST_STEP = 0.3  # radii, radians or log stretch; within it a step is near enough linear
DAMPING = 10.0  # nats per squared unit of step; more is steadier and takes more steps


@dataclass(frozen=True)
class Poses:
    """C rival maps for each of N texels, from pixels about its centroid to the template's frame."""

    matrix: Tensor  # (N, C, 2, 3) affine
    cost: Tensor  # (N, C) nats
    offset: Tensor  # (N, C, S) px by which each outline point lies outside the template

    def best(self, count: int, extra_cost: Tensor) -> "Poses":
        """The `count` cheapest of each texel's rivals."""
        choice = (self.cost + extra_cost).topk(count, largest=False).indices
        texel = torch.arange(len(choice), device=choice.device)[:, None]
        return Poses(self.matrix[texel, choice], self.cost[texel, choice], self.offset[texel, choice])


def outline_noise(roughness: Tensor, radius: Tensor) -> Tensor:
    """Deviation, in px, of the outline of a texel of this radius from its fitted template."""
    return (PIXEL_NOISE**2 + (roughness * radius).square()).sqrt()


def to_picture(matrix: Tensor, points: Tensor) -> Tensor:
    """Template points (..., P, 2) as pixels about the centroid (..., P, 2), under poses (..., 2, 3)."""
    a, b, _, c, d, _ = matrix.flatten(-2).unbind(-1)
    inverse = torch.stack([d, -c, -b, a], -1).unflatten(-1, (2, 2)) / (a * d - b * c)[..., None, None]
    return (points - matrix[..., None, :, 2]) @ inverse


def _student(squared: Tensor) -> tuple[Tensor, Tensor]:
    """The cost in nats of a squared standard score, and its weight in reweighted least squares."""
    ratio = 1 + squared / TAIL
    return (TAIL + 1) / 2 * ratio.log(), (TAIL + 1) / TAIL / ratio


def fit(
    templates: Sequence[Template],
    kind: Tensor,
    matrix: Tensor,
    points: Tensor,
    hidden: Tensor,
    noise: Tensor,
    steps: int,
) -> Poses:
    """`_fit` for each texel, to the template of its `kind` (N,)."""
    if len(templates) == 1:
        return _fit(templates[0], matrix, points, hidden, noise, steps)
    batches = [
        _fit(templates[number], matrix[own], points[own], hidden[own], noise[own], steps)
        for number in range(len(templates))
        if (own := kind == number).any()
    ]
    place = kind.argsort(stable=True).argsort()
    return Poses(
        *(torch.cat(field)[place] for field in zip(*(vars(one).values() for one in batches), strict=True))
    )


def _fit(
    template: Template, matrix: Tensor, points: Tensor, hidden: Tensor, noise: Tensor, steps: int
) -> Poses:
    """Improve the poses `matrix` (N, C, 2, 3) by reweighted Gauss-Newton steps.

    Each of the `points` (N, S, 2) is either on the template's outline, to within `noise` (N,) px, or, with
    prior probability `hidden` (N, S), the edge of something on top, and then anywhere inside. Size and
    stretch have the template's priors. A step is a small shift, turn, growth and stretch of its frame.
    """
    spacing = 2 * template.extent / (len(template.distance) - 1)
    maps = torch.stack([template.distance, *torch.gradient(template.distance / spacing)])
    homogeneous = torch.cat([points, torch.ones_like(points[..., :1])], -1).mT.contiguous()
    hidden, noise = hidden[:, None], noise[:, None, None]
    share = INDEPENDENT_POINTS / points.shape[1]
    spread = torch.cat([template.size_spread[None], template.stretch_spread])
    for step in range(steps + 1):
        placed = (matrix.flatten(1, 2) @ homogeneous).unflatten(1, (-1, 2))
        row, column = placed.unbind(2)
        within = (placed / template.extent).clamp(-1, 1)
        distance, down, right = sample(maps, within.mT)
        distance = distance + (placed - within * template.extent).abs().sum(2)
        radius, deviation = _size_and_stretch(matrix, template)
        gain = radius[..., None] / noise
        score = distance * gain

        own_cost, weight = _student(score.square())
        on_outline = (-own_cost).exp()
        covered = hidden * (score < 0)
        likelihood = on_outline + covered * (1 - on_outline) + 1e-20
        prior_cost, prior_weight = _student((deviation / spread).square())
        if step == steps:
            break
        weight = weight * (1 - covered / likelihood) * (share * gain.square())

        along_rows, along_columns, shear, counter = down * row, right * column, down * column, right * row
        jacobian = torch.stack(
            [
                along_rows + along_columns - distance,
                along_rows - along_columns,
                shear + counter,
                shear - counter,
                down,
                right,
                distance,
            ],
            2,
        )
        products = (jacobian * weight[:, :, None]) @ jacobian.mT
        precision = F.pad(prior_weight / spread.square(), (0, 3))
        gradient = products[..., :6, 6] + precision * F.pad(deviation, (0, 3))
        change = -torch.linalg.solve_ex(
            products[..., :6, :6] + torch.diag_embed(precision + DAMPING), gradient
        )[0]
        matrix = _compose(change.clamp(-LONGEST_STEP, LONGEST_STEP), matrix)
    cost = prior_cost.sum(-1) - share * likelihood.log().sum(-1)
    return Poses(matrix, cost, score * noise)


def _size_and_stretch(matrix: Tensor, template: Template) -> tuple[Tensor, Tensor]:
    """Each pose's radius in px, and its log shrinkage and two log stretches (..., 3) from the template's."""
    a, b, _, c, d, _ = matrix.flatten(-2).unbind(-1)
    radius = (a * d - b * c).abs().rsqrt()
    rows, columns = a * a + b * b, c * c + d * d
    stretch = torch.stack([(rows - columns) / 2, a * c + b * d], -1) / (rows + columns)[..., None]
    return radius, torch.cat([(template.radius / radius).log()[..., None], stretch], -1)


def _compose(change: Tensor, matrix: Tensor) -> Tensor:
    """Follow poses (..., 2, 3) by a small (growth, stretch, shear, turn, down, right)."""
    growth, stretch, shear, turn, _, _ = change.unbind(-1)
    linear = torch.stack([1 + growth + stretch, shear + turn, shear - turn, 1 + growth - stretch], -1)
    return linear.unflatten(-1, (2, 2)) @ matrix + F.pad(change[..., 4:, None], (2, 0))
