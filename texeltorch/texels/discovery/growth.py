"""Growing a part into its whole: where the surroundings of a mode's members repeat too, they belong to it.

The members' neighbourhoods are registered, and the edges that they share are averaged. A closed curve of such
edges round the part is the whole's outline, of whatever shape.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import find_contours
from skimage.morphology import isotropic_closing, reconstruction
from skimage.segmentation import watershed
from torch import Tensor

from texeltorch.segmentation.cues import Cues, blur
from texeltorch.segmentation.outlines import POINTS, EdgePyramid, Ellipses, Outlines, circle, level_of, sample

REACH = 6.5  # radii of the part, within which its whole is looked for
TURNS = 48
AGREEING = 0.6  # share of the members that make the average; the rest may be hidden or turned wrongly
FEWEST = 8  # members; fewer agree by chance
SLOT = 0.2  # of the whole's radius: a narrower notch is a stripe of the background's colour, and is closed
COHERENT = 0.4  # agreement of the edges along all but a seventh of a whole's outline; clutter reaches 0.35
REPETITION = 0.12  # support added to an outline that recurs, over one that was bent to fit
LEAST_GROWTH = 1.4  # in area


def appearance(cues: Cues) -> Tensor:
    """(12, H, W): four standardised planes that registration compares, then their two slopes."""
    colour = blur(cues.lab, 1)
    colour = colour - colour.mean((1, 2), keepdim=True)
    edge = blur((cues.edge / (cues.edge + 0.3))[None], 1)
    planes = torch.cat(
        [
            colour / (colour.square().sum(0).mean().sqrt() + 1e-6),
            0.7 * (edge - edge.mean()) / (edge.std() + 1e-6),
        ]
    )
    return torch.cat([planes, *torch.gradient(planes, dim=(2, 1))])


def grow(planes: Tensor, pyramid: EdgePyramid, parts: Ellipses) -> Outlines | None:
    """The wholes round some like `parts`, or None if their surroundings do not repeat."""
    if len(parts.major) < FEWEST:
        return None
    radius = (parts.area / math.pi).sqrt()
    typical = float(radius.median())
    centre, turn, fit = _register(planes, parts.centre, radius**0.7 * typical**0.3)
    best = fit.topk(max(FEWEST, round(AGREEING * len(fit)))).indices
    reach = min(REACH, max(3.0, 45 / typical))
    half = round(min(40.0, reach * typical))
    steps = torch.linspace(-reach, reach, 2 * half + 1, device=centre.device)
    level = int(level_of(centre.real.new_tensor(typical * reach / half * 7.6)))
    edges = pyramid.directions(
        centre[best, None, None] + turn[best, None, None] * (steps + 1j * steps[:, None]), level
    )
    shared = (edges * (turn.conj() / turn)[best, None, None]).mean(0)
    coherence = blur(torch.stack([shared.real, shared.imag]), 0.6).norm(dim=0).cpu().numpy()
    found = _outermost(coherence, LEAST_GROWTH * math.pi * (half / reach) ** 2)
    if found is None:
        return None
    curve, support, weakest = found
    points = centre[:, None] + turn[:, None] * torch.from_numpy((curve - half * (1 + 1j)) * reach / half).to(
        centre
    )
    own = pyramid.judge(points, 0)
    return Outlines(points, (support + own.support) / 2 + REPETITION, (weakest + own.weakest) / 2)


def _register(planes: Tensor, centre: Tensor, radius: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The centres and complex turn-and-scales that make the surroundings agree, and how well each does."""
    rings = torch.logspace(math.log10(0.4), math.log10(5), 16, device=centre.device)[:, None]
    probes, window = rings * circle(TURNS, centre.device), rings * (-((rings / 3) ** 2) / 2).exp()
    seen = (
        sample(planes[:4], centre[:, None, None] + radius[:, None, None] * probes).transpose(0, 1)
        * window.sqrt()
    )
    spectra = torch.fft.rfft(torch.nn.functional.normalize(seen.flatten(1)).view(seen.shape)).flatten(1, 2)
    likeness, shift = torch.fft.irfft(torch.einsum("ikf,jkf->ijf", spectra.conj(), spectra), TURNS).max(2)
    count = max(FEWEST, round(AGREEING * len(centre)))
    medoid = likeness.topk(count).values.sum(1).argmax()
    turn, fit = radius * torch.exp(1j * math.tau / TURNS * shift[medoid]), likeness[medoid]

    for _ in range(6):  # Gauss-Newton towards the mean, weighted to where the members agree
        arm = turn[:, None, None] * probes
        values, across, down = sample(planes, centre[:, None, None] + arm).transpose(0, 1).chunk(3, 1)
        best = fit.topk(count).indices
        residual = values - values[best].mean(0)
        error = residual.square().sum(1)
        precision = 1 / (0.15 + error[best].mean(0))
        fit = -(window * precision * torch.log1p(error * precision)).sum((1, 2))
        weight = (window * precision / (1 + error * precision / 2))[:, None].sqrt()
        x, y = arm.real[:, None], arm.imag[:, None]
        jacobian = (
            torch.stack([across, down, across * x + down * y, down * x - across * y], 1) * weight[:, None]
        ).flatten(2)
        normal = jacobian @ jacobian.mT
        normal = normal + torch.diag_embed(0.02 * normal.diagonal(dim1=1, dim2=2) + 1e-6)
        step = -1.5 * torch.linalg.solve(normal, jacobian @ (residual * weight).flatten(1)[..., None])[..., 0]
        step[:, 2:] = (step[:, 2:] - step[best, 2:].mean(0)).clamp(-0.15, 0.15)
        centre = centre + torch.complex(*step[:, :2].clamp(-2, 2).T)
        turn = turn * (1 + torch.complex(*step[:, 2:].T))
    return centre, turn, fit


def _outermost(coherence: NDArray, least_area: float) -> tuple[NDArray, float, float] | None:
    """The widest closed ridge round the middle that is coherent all along: its points, mean and weakest."""
    rim = np.ones_like(coherence, bool)
    rim[1:-1, 1:-1] = False
    flood = reconstruction(np.where(rim, coherence, 2), coherence, "erosion")  # the lowest pass to the rim
    middle = len(coherence) // 2, len(coherence) // 2
    for height in (0.15, 0.2, 0.25, 0.3, 0.4):
        markers = np.where(flood > height, 2 * (flood > coherence + 0.05), 1)
        markers[middle] = 2
        inside = ndimage.gaussian_filter((watershed(coherence, markers) == 2).astype(float), 1) > 0.5
        pieces, _ = ndimage.label(inside)
        whole = ndimage.binary_fill_holes(inside & (pieces == pieces[middle]))
        if not inside[middle] or whole.sum() < least_area:
            break
        whole |= isotropic_closing(whole, SLOT * math.sqrt(whole.sum() / math.pi))
        curve = find_contours(np.pad(whole, 1), 0.5)[0] - 1
        along = ndimage.map_coordinates(coherence, curve.T, order=1, mode="nearest")
        bounded = np.abs(curve - middle).max() < 0.9 * middle[0]  # a lattice repeats without end
        weakest = np.quantile(along, 0.15)
        if bounded and weakest > COHERENT:
            points = (curve[:, 1] + 1j * curve[:, 0])[np.arange(POINTS) * len(curve) // POINTS]
            return points, float(along.mean()), float(weakest)
    return None
