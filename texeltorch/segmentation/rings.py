"""A texel's markings as spectra along rings, which turning and mirroring leave alone.

A subtree jumps when two parts touch or one fades. These numbers change smoothly, so a gap in them is real.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from texeltorch.segmentation.properties import BLACK, Parts
from texeltorch.views.colour import lab_of
from texeltorch.views.pyramid import View

RINGS, SPOKES, ORDERS = 6, 32, 9
# Differences that two texels of one kind often show: in log fineness, and in a spectrum's relative contrast.
FINENESS_UNIT, SPECTRUM_UNIT = 0.04, 0.027


def ring_spectra(view: View, parts: Parts) -> Tensor:
    """(B, D) how fine each texel's markings are, then each ring's colour and harmonics."""
    major, minor, angle = (values[:, :1, None] for values in parts.axes)
    ring = torch.linspace(0.15, 1.6, RINGS)[:, None]  # in standard deviations; the outline is at 2
    spoke = torch.arange(SPOKES) * (math.tau / SPOKES)
    along, across = major * ring * spoke.cos(), minor * ring * spoke.sin()
    offset = [along * angle.sin() + across * angle.cos(), along * angle.cos() - across * angle.sin()]
    last = torch.tensor(view.shape) - 1
    place = (parts.centroid[:, :1, None] + torch.stack(offset, 3)).clamp(min=0).minimum(last)
    rgb = grid_sample(view.rgb[None], (2 * place / last - 1).flip(3).flatten(0, 1)[None], align_corners=True)
    owner = parts.image[place.round().long().unbind(3)] // parts.area.shape[1]
    inside = owner == torch.arange(len(owner))[:, None, None]
    colour = parts.colour[:, 0].T[..., None, None]
    marks = (lab_of(rgb[0]).view(3, *inside.shape) - colour) * inside

    outward = marks.diff(dim=2).square() * (inside[:, 1:] & inside[:, :-1]) * ring[1:]
    step = (ring * math.tau / SPOKES).clamp(min=0.15) / (ring[1] - ring[0])
    around = (marks - marks.roll(1, 3)).square() * (inside & inside.roll(1, 2)) * ring / step.square()
    radial, angular, power = (one.sum((0, 2, 3)) + 1e-3 for one in (outward, around, marks.square() * ring))
    spectra = torch.fft.rfft(marks * ring.sqrt() / (colour[0] + BLACK), norm="forward") / SPECTRUM_UNIT
    columns = [
        ((radial + angular) / power).log()[:, None] / (2 * FINENESS_UNIT),
        spectra[..., 0].real.transpose(0, 1).flatten(1),
        (2 * spectra[..., 1:ORDERS].abs().square().sum(0)).sqrt().flatten(1),
    ]
    return torch.cat(columns, 1)
