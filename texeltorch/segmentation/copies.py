"""How closely each region is repeated elsewhere in its picture, turned to fit."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from texeltorch.segmentation.candidates import Candidates
from texeltorch.views.pyramid import Pyramid
from texeltorch.views.windows import shape_of

RADII, BEARINGS = torch.linspace(0.15, 1.5, 8), 32  # where a region is sampled; in radii of its disc
WIDTH = 40.0  # px at which the median region is looked at
COPIES = 4  # whose misfits are averaged; some of them are readings of one thing at several zooms


def misfits(pyramid: Pyramid, candidates: Candidates, index: Tensor) -> Tensor:
    """(n,) each one's distance from its closest copies among these, in colours, shape and size: 0 for exact
    ones, and about 1 for unrelated regions."""
    diameter, centre = candidates.diameter[index], candidates.probes(96, index).mean(2)
    vectors = _polar(pyramid, candidates, index, centre)
    # The correlation at every turn, by the Fourier transform round each ring.
    spectra, energy = torch.fft.rfft(vectors.view(len(index), -1, BEARINGS)), vectors.square().sum(1)
    correlation = torch.fft.irfft(torch.einsum("ack,bck->abk", spectra, spectra.conj())).amax(2)
    misfit = energy[:, None] + energy - 2 * correlation + (diameter[:, None] / diameter).log().square()
    misfit[torch.cdist(centre, centre) < 0.6 * diameter[:, None]] = 2
    return misfit.topk(COPIES, largest=False).values.mean(1)


def _polar(pyramid: Pyramid, candidates: Candidates, index: Tensor, centre: Tensor) -> Tensor:
    """(n, 4 x rings x BEARINGS) each region's colours about their mean, and its departure from a disc."""
    ring = torch.view_as_real(torch.polar(RADII[:, None], torch.arange(BEARINGS) * math.tau / BEARINGS))
    points = centre[..., None] + ring.flatten(0, 1).T * candidates.diameter[index, None, None] / 2
    weight, window = (
        RADII.repeat_interleave(BEARINGS),
        candidates.grids[int(candidates.grid[index].median())].window,
    )
    view = pyramid.view(min(1.5, WIDTH / float(candidates.diameter[index].median())), window)
    corner, size = torch.tensor([span.start for span in window]), torch.tensor(shape_of(window))
    colours = F.grid_sample(
        view.rgb[None], (2 * (points.mT - corner) / size - 1).flip(2)[None], align_corners=False
    )[0]
    inside, disc = candidates.hold(index, points) * weight, weight * (weight < 1)
    share = F.normalize(inside, 1)
    colours = ((colours - (colours * share).sum(2, keepdim=True)) * share.sqrt()).transpose(0, 1)
    return torch.cat(
        [F.normalize(colours.flatten(1)) / 2**0.5, (inside - disc) * (2 / weight / disc.sum()).sqrt()], 1
    )
