"""Smooth closed outlines that a picture's edges support, whatever lies inside them.

Region merging loses a texel whose inner edges are stronger than its outline: a two-coloured capsule, a
striped fish. Here ellipses are searched for at every place, size and turn, then bent on to the edges. Points
are complex numbers, column + i row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.segmentation.cues import blur, resize, strong
from texeltorch.trees.ragged import ranges

POINTS = 48  # per outline
RADII = (7.0, 8.3)  # px of the ellipses searched for on each level of a pyramid with half-octave steps
ASPECTS = {1.0: 1, 1.35: 6, 1.85: 10, 2.5: 14, 3.4: 18}  # elongation: how many turns are tried
FINER = 3  # an outline found on one level is judged this many levels finer, where chance supports less
SEARCHED, KEPT = 150, 60  # outlines per level and 80,000 px, before and after bending
OVERLAP = 0.25  # two texels may share this much of the smaller
REACH, BLOCK = 16, 64  # px: half a search kernel, and the side of the blocks that it is slid over


@dataclass(frozen=True)
class Outlines:
    """N closed curves and how well edges run along them: 1 is everywhere, 0 is chance."""

    points: Tensor  # (N, POINTS) complex, in the picture's pixels
    support: Tensor  # (N,) along the whole curve, less what runs beside it
    weakest: Tensor  # (N,) along its worst seventh

    @staticmethod
    def concatenate(batches: Sequence["Outlines"]) -> "Outlines":
        """All of them in one batch."""
        return Outlines(*map(torch.cat, zip(*(vars(batch).values() for batch in batches), strict=True)))

    @property
    def area(self) -> Tensor:
        """(N,) px."""
        centred = self.points - self.points[:, :1]
        return (centred.conj() * centred.roll(1, 1)).imag.sum(1).abs().clamp(min=2) / 2

    def paint(self, index: Tensor, shape: tuple[int, int]) -> Tensor:
        """(H, W) labels 1, 2, ... of the given outlines' insides; the earlier keeps what two share."""
        start = self.points[index]
        stop = start.roll(1, 1)
        # Each curve's crossings of the pixel rows, from left to right: they pair up into runs.
        top, bottom = (
            y.ceil().clamp(0, shape[0]).long() for y in torch.stack([start.imag, stop.imag]).aminmax(dim=0)
        )
        side, row = ranges(top.flatten(), bottom.flatten())
        a, b = start.flatten()[side], stop.flatten()[side]
        column = (
            (a.real + (row - a.imag) / (b.imag - a.imag) * (b.real - a.real)).ceil().clamp(0, shape[1]).long()
        )
        span = math.prod(shape) + 1
        crossings = (side // POINTS * span + row * shape[1] + column).sort().values
        inside = ranges(crossings[0::2], crossings[1::2])[1]
        labels = inside.new_zeros(span - 1)
        return labels.scatter_reduce_(0, inside % span, inside // span + 1, "amin", include_self=False).view(
            shape
        )


@dataclass(frozen=True)
class Ellipses:
    """N ellipses."""

    centre: Tensor  # (N,) complex
    major: Tensor  # (N,) semi-axis
    minor: Tensor  # (N,)
    angle: Tensor  # (N,)

    @staticmethod
    def of_curves(points: Tensor) -> "Ellipses":
        """The first harmonics of closed curves (N, POINTS)."""
        turn = circle(POINTS, points.device)
        forward, backward = (points * turn.conj()).mean(1), (points * turn).mean(1)
        major, minor = forward.abs() + backward.abs(), (forward.abs() - backward.abs()).abs().clamp(min=0.5)
        return Ellipses(points.mean(1), major, minor, (forward * backward).angle() / 2)

    def __getitem__(self, index: Tensor) -> "Ellipses":
        return Ellipses(self.centre[index], self.major[index], self.minor[index], self.angle[index])

    @property
    def area(self) -> Tensor:
        return math.pi * self.major * self.minor

    @property
    def elongation(self) -> Tensor:
        return self.major / self.minor

    def place(self, points: Tensor) -> Tensor:
        """(N, P): where points (P,) of the unit disc lie in each ellipse."""
        stretched = torch.complex(points.real * self.major[:, None], points.imag * self.minor[:, None])
        return self.centre[:, None] + stretched * torch.exp(1j * self.angle)[:, None]

    def shares(self) -> Tensor:
        """(N, N): the share of ellipse j that lies inside ellipse i, at [i, j]."""
        steps = torch.arange(16, device=self.major.device) + 0.5
        probes = self.place(torch.polar((steps / 16).sqrt(), steps * 2.4))  # a sunflower's even spread
        outer, inner = (
            ((self.centre[:, None] - self.centre).abs() < self.major[:, None] + self.major).nonzero().T
        )
        down, across = (
            points.index_select(0, inner).sub_(centre[outer, None])
            for points, centre in ((probes.imag, self.centre.imag), (probes.real, self.centre.real))
        )
        cosine, sine, major, minor = torch.stack(
            [self.angle.cos(), self.angle.sin(), self.major, self.minor]
        )[:, outer, None]
        u = (across * (cosine / major)).addcmul_(down, sine / major)
        v = down.mul_(cosine / minor).addcmul_(across, -sine / minor)
        shares = self.major.new_zeros(len(probes), len(probes))
        return shares.index_put_((outer, inner), u.square_().addcmul_(v, v).lt_(1).mean(1))


class EdgePyramid:
    """The direction of the edges at sizes half an octave apart, as cos and sin of twice their normal."""

    def __init__(self, lab: Tensor) -> None:
        self.lab, self.shape = lab, (lab.shape[1], lab.shape[2])
        self.depth = max(1, math.ceil(2 * math.log2(0.7 * min(self.shape) / (2 * RADII[0]))))
        self._fine = _structure_tensor(blur(lab, 0.7))
        self._levels: dict[int, Tensor] = {}

    def search(self, levels: Sequence[int]) -> Outlines:
        """The best supported outlines that lie inside the picture, on each of the levels."""
        found = []
        for level in levels:
            allowance = max(1.0, math.prod(self.shape) / 80_000 / 2 ** max(0, level - 1))
            curves = self._rescaled(_best_ellipses(self._field(level), int(SEARCHED * allowance)), level, -1)
            curves = self._bend(self._bend(curves, level, 2), level - 1, 2)
            fitted = self.judge(self._bend(curves, level - FINER, 4), level - FINER)
            inside = _to_grid(fitted.points, self.shape).abs().amax((1, 2)) < 1 + 3 / max(self.shape)
            merit = torch.where(inside, fitted.support + fitted.weakest / 2, -math.inf)
            best = merit.argsort(descending=True)[: min(int(KEPT * allowance), int(inside.sum()))]
            found.append(Outlines(fitted.points[best], fitted.support[best], fitted.weakest[best]))
        return Outlines.concatenate(found)

    def fit(self, ellipses: Ellipses) -> Outlines:
        """The outlines that the given ellipses bend into."""
        points = ellipses.place(circle(POINTS, self.lab.device))
        support, weakest = torch.zeros_like(ellipses.major), torch.zeros_like(ellipses.major)
        levels = (level_of((ellipses.area / math.pi).sqrt()) - FINER).clamp(min=0)
        for level in levels.unique().tolist():
            at = levels == level
            fitted = self.judge(self._bend(points[at], level, 3), level)
            points[at], support[at], weakest[at] = fitted.points, fitted.support, fitted.weakest
        return Outlines(points, support, weakest)

    def _field(self, level: int) -> Tensor:
        level = max(level, 0)
        if level not in self._levels:
            height, width = (max(8, round(side / 2 ** (level / 2))) for side in self.shape)
            tensor = resize(self._fine, (height, width))
            tensor = tensor / strong(tensor[2])
            if level > 1:  # thin lines survive in the fine tensor, and blurred steps show in the coarse one
                coarse = _structure_tensor(blur(resize(self.lab, (height, width)), 0.6))
                tensor = (tensor + coarse / strong(coarse[2])) / 2
            self._levels[level] = tensor[:2] / (tensor[2] + 0.25 * blur(tensor[2:], 3)[0] + 0.012)
        return self._levels[level]

    def _rescaled(self, points: Tensor, level: int, direction: int) -> Tensor:
        """From the picture's pixels to a level's (direction 1) or back (-1)."""
        rows, columns = (
            (a / b) ** direction for a, b in zip(self._field(level).shape[1:], self.shape, strict=True)
        )
        return torch.complex((points.real + 0.5) * columns - 0.5, (points.imag + 0.5) * rows - 0.5)

    def _bend(self, points: Tensor, level: int, rounds: int) -> Tensor:
        """Move each point along its normal towards support, keeping only the curve's low harmonics."""
        field, points = self._field(level), self._rescaled(points, level, 1)
        offsets = torch.linspace(-1.5, 1.5, 5, device=points.device)
        phase = torch.arange(POINTS, device=points.device) * (math.tau / POINTS)
        waves = [((phase[:, None] - phase) * harmonic).cos() for harmonic in (1, 2, 3)]
        low_pass = (1 + 2 * waves[0] + 1.5 * (waves[1] + waves[2])) / POINTS + 0j
        for _ in range(rounds):
            normal, _ = _normals(points)
            support = _alignment(field, points, normal, offsets)
            support = support + support.roll(1, 2) + support.roll(-1, 2)
            step = ((2 * support).softmax(0) * offsets[:, None, None]).sum(0)
            points = (points + 1.3 * step * normal) @ low_pass
        return self._rescaled(points, level, -1)

    def directions(self, points: Tensor, level: int) -> Tensor:
        """The complex edge direction at some points of the picture."""
        return torch.complex(*sample(self._field(level), self._rescaled(points, level, 1)))

    def judge(self, points: Tensor, level: int) -> Outlines:
        """The support that closed curves (N, POINTS) have as they are."""
        on_level = self._rescaled(points, level, 1)
        normal, share = _normals(on_level)
        offsets = torch.linspace(-2.5, 2.5, 3, device=points.device)
        inner, along, outer = _alignment(self._field(level), on_level, normal, offsets)
        arcs = torch.cat([along, along[:, :6]], 1).unfold(1, 7, 1).mean(2)
        return Outlines(points, ((along - (inner + outer) / 6) * share).sum(1), arcs.amin(1))


def apart(shares: Tensor) -> Tensor:
    """(N, N) from `Ellipses.shares`: 1 where two hardly overlap, else 0."""
    return shares.T.contiguous().clamp_(min=shares).le_(OVERLAP)


def level_of(radius: Tensor) -> Tensor:
    """The pyramid's level on which outlines of these radii are searched for."""
    return (2 * (2 * radius / sum(RADII)).log2()).round().clamp(min=0).long()


def circle(count: int, device: torch.device) -> Tensor:
    """(count,) evenly spaced points of the unit circle."""
    return torch.exp(1j * math.tau / count * torch.arange(count, device=device))


def sample(planes: Tensor, points: Tensor) -> Tensor:
    """(C, ...) values of (C, H, W) planes at complex points; zero outside."""
    grid = _to_grid(points, (planes.shape[1], planes.shape[2])).reshape(1, 1, points.numel(), 2)
    return F.grid_sample(planes[None], grid, align_corners=False).view(len(planes), *points.shape)


def _to_grid(points: Tensor, shape: tuple[int, int]) -> Tensor:
    across, down = (2 * points.real + 1) / shape[1] - 1, (2 * points.imag + 1) / shape[0] - 1
    return torch.view_as_real(torch.complex(across, down))


def _structure_tensor(lab: Tensor) -> Tensor:
    """(3, H, W): the squared complex gradient, and its length, summed over the colours."""
    down, across = torch.gradient(lab, dim=(1, 2))
    rows, columns = down.square().sum(0), across.square().sum(0)
    return torch.stack([columns - rows, 2 * (down * across).sum(0), columns + rows])


def _normals(points: Tensor) -> tuple[Tensor, Tensor]:
    """Unit normals of closed curves, and each point's share of the length."""
    tangent = points.roll(-1, -1) - points.roll(1, -1)
    length = (tangent.real.square() + tangent.imag.square()).sqrt() + 1e-6
    return -1j * tangent * (1 / length), length / length.sum(-1, keepdim=True)


def _alignment(field: Tensor, points: Tensor, normal: Tensor, offsets: Tensor) -> Tensor:
    """(offsets, N, P): how well the edge at each offset along the normal runs with the curve."""
    cosine, sine = sample(field, points + offsets[:, None, None] * normal)
    doubled = normal * normal
    return cosine * doubled.real + sine * doubled.imag


@cache
def _search_kernels(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The S ellipses searched for (S, POINTS), the kernels (S, 2, ., .) that sum support along them, and
    their spectra (2, S / 2, ., .): two real kernels make one complex one, which halves the transforms."""
    shapes = [
        (r * a**0.5, r / a**0.5, math.pi * k / n) for r in RADII for a, n in ASPECTS.items() for k in range(n)
    ]
    major, minor, angle = torch.tensor(shapes, device=device).T
    curves = Ellipses(0j * major, major, minor, angle).place(circle(3 * POINTS, device))
    normal, share = _normals(curves)
    steps = torch.arange(-REACH, REACH + 1, device=device)
    rows, columns = (
        (1 - (axis[..., None] - steps).abs()).clamp(min=0) for axis in (curves.imag, curves.real)
    )
    kernels = torch.einsum("spz,spr,spc->szrc", torch.view_as_real(normal * normal * share), rows, columns)
    spectra = torch.fft.fft2(torch.complex(*kernels.chunk(2)).conj(), (BLOCK + 2 * REACH,) * 2)
    return curves[:, ::3], kernels.contiguous(), spectra.conj().resolve_conj().transpose(0, 1).contiguous()


def _best_ellipses(field: Tensor, count: int) -> Tensor:
    """(count or fewer, POINTS): the best ellipse at each of the places that beat their neighbours."""
    curves, kernels, spectra = _search_kernels(field.device)
    height, width = field.shape[1:]
    side = BLOCK + 2 * REACH
    padded = F.pad(field, (REACH, REACH + -width % BLOCK, REACH, REACH + -height % BLOCK))
    blocks = torch.fft.fft2(padded.unfold(1, side, BLOCK).unfold(2, side, BLOCK), norm="forward")
    best = []
    for cosine, sine in blocks.flatten(1, 2).unbind(1):
        sums = torch.fft.ifft2((spectra[0] * cosine).addcmul_(spectra[1], sine), norm="forward")
        best.append(torch.view_as_real(sums[:, :BLOCK, :BLOCK]).amax(0).amax(2))
    support = torch.stack(best).unflatten(0, blocks.shape[1:3]).transpose(1, 2).flatten(2).flatten(0, 1)
    support = support[:height, :width]
    peaks = support * (support == F.max_pool2d(support[None], 5, 1, 2)[0])
    places = peaks.flatten().topk(min(count, height * width // 50)).indices
    rows, columns = places // width, places % width
    around = padded.unfold(1, 2 * REACH + 1, 1).unfold(2, 2 * REACH + 1, 1)[:, rows, columns]
    shape = (around.transpose(0, 1).flatten(1) @ kernels.flatten(1).T).argmax(1)
    return curves[shape] + (columns + 1j * rows)[:, None]
