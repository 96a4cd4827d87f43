"""Choosing the texel: the modes at a few magnifications compete, unless the user gave a hint."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from skimage.segmentation import find_boundaries
from torch import Tensor

from texeltorch.errors import NothingRepeatsError, TexeltorchError
from texeltorch.images.picture import Picture, Window
from texeltorch.memo import remembered
from texeltorch.segmentation.cues import is_featureless, measure_cues, resize
from texeltorch.segmentation.outlines import circle
from texeltorch.settings import LearnSettings
from texeltorch.texels.discovery.clusters import Mode, clusters, kin_of
from texeltorch.texels.discovery.modes import find_modes, with_wholes
from texeltorch.texels.discovery.proposals import Proposals, propose
from texeltorch.texels.enlarging import resize_labels
from texeltorch.texels.scenes import View, area_of, extent, montage, window_of

SEARCH_PIXELS = 130_000  # per picture and magnification; more see more texels and cost time in proportion
ZOOM_STEP = 3.0  # between the magnifications at which a large picture is searched
WIDEST_IN_DETAIL = 60  # px; a wider texel is left to the next magnification down, which sees more of them
HINTED_DIAMETER = 24  # px, at least, of a hinted texel while it is searched for, if the picture allows
LEAST_BELIEF = 0.006  # in a level's third best member; chance patches in a portrait reach 0.004
LEAST_SAVING = 4.0  # px; three clean specks of 10 px save more
LEVELS = 4  # shown to the user
THUMBNAIL = 240  # px, the longest side


@dataclass(frozen=True)
class Level:
    """One thing that repeats in the training picture, with the hints that select it."""

    diameter: float  # px
    count: int
    example: list[int]  # x0, y0, x1, y1 of one instance
    thumbnail: Tensor  # (h, w, 3) uint8, with instances outlined


@dataclass(frozen=True)
class Search:
    """The modes of some windows at one magnification."""

    windows: list[Window]
    zoom: float
    view: View
    proposals: Proposals
    modes: list[Mode]
    similarities: Tensor

    def saving(self, mode: Mode) -> float:
        """A mode's saving, comparable across magnifications."""
        return mode.saving / self.view.valid.numel()


@dataclass(frozen=True)
class Seeds:
    """The first instances of the chosen level."""

    windows: list[Window]  # one of each picture
    zoom: float  # of their montage, on which the labels lie
    labels: Tensor  # (h, w) 1..N, surest first
    belief: Tensor  # (N,) 1 for a typical one of the surest
    levels: list[Level]  # the chosen one first
    similarities: Tensor


def find_seeds(pictures: Sequence[Picture], settings: LearnSettings, device: torch.device) -> Seeds:
    """Discover the texel of the pictures."""
    boxes = torch.tensor(settings.examples, dtype=torch.float32, device=device) if settings.examples else None
    widest = min(1.0, math.sqrt(SEARCH_PIXELS / max(area_of(extent(picture)) for picture in pictures)))
    hint = settings.diameter if boxes is None else float((boxes[:, 2:] - boxes[:, :2]).prod(1).mean().sqrt())
    if hint:
        zooms = [min(1.0, max(widest, HINTED_DIAMETER / hint))]
    else:
        zooms = [
            min(1.0, widest * ZOOM_STEP**step)
            for step in range(1 + round(-math.log(widest, ZOOM_STEP) - 0.05))
        ]
    searches = [_search(pictures, zoom, settings.diameter, boxes, device) for zoom in zooms]
    rivals = [
        (search, mode)
        for search in filter(None, searches)
        for mode in search.modes
        if search.zoom == zooms[0] or mode.diameter < WIDEST_IN_DETAIL
    ]
    rivals.sort(key=lambda rival: -rival[0].saving(rival[1]))
    if not rivals or not (hint or _repeats(rivals[0][1])):
        raise NothingRepeatsError(f"nothing repeats in {pictures[0].name}: no texel to learn")
    search, mode = rivals[0]
    members, belief = kin_of(search.proposals, mode, any_size=not hint)
    levels = [
        _level(*rival) for rival in _distinct(rivals + [(search, other) for other in _finer(search, mode)])
    ]
    return Seeds(
        search.windows, search.zoom, search.proposals.paint(members), belief, levels, search.similarities
    )


def _finer(search: Search, chosen: Mode) -> list[Mode]:
    """What hints of a few smaller diameters would find: crisp parts save too little to be rivals."""
    proposals, modes = search.proposals, []
    for diameter in (share * chosen.diameter for share in (0.15, 0.28, 0.5)):
        near = (proposals.area / (math.pi * diameter**2 / 4)).log().abs() < 0.6
        if near.sum() > 8:
            modes += clusters(
                proposals, diameter, proposals.wholeness.masked_fill(~near, -math.inf).topk(8).indices
            )[:1]
    return modes


def _distinct(rivals: list[tuple[Search, Mode]]) -> list[tuple[Search, Mode]]:
    """The first, then the most whole-looking of each other size."""
    kept = rivals[:1]
    for search, mode in sorted(
        rivals[1:], key=lambda r: -float(r[0].proposals.wholeness[r[1].members[:6]].mean())
    ):
        ratios = (mode.diameter / search.zoom * other.zoom / known.diameter for other, known in kept)
        if all(abs(math.log(ratio)) > 0.3 for ratio in ratios):
            kept.append((search, mode))
    return kept[:LEVELS]


def _repeats(mode: Mode) -> bool:
    return float(mode.belief[2]) > LEAST_BELIEF and mode.saving > LEAST_SAVING


def _search(
    pictures: Sequence[Picture],
    zoom: float,
    diameter: float | None,
    boxes: Tensor | None,
    device: torch.device,
) -> Search | None:
    windows = [window_of(picture, SEARCH_PIXELS / zoom**2) for picture in pictures]
    if boxes is not None:
        x0, y0, x1, y1 = boxes[0].tolist()
        windows[0] = window_of(pictures[0], SEARCH_PIXELS / zoom**2, ((y0 + y1) / 2, (x0 + x1) / 2))
    view = montage(pictures, windows, zoom, device)
    if is_featureless(view.rgb, view.valid):
        return None
    if boxes is not None:
        boxes = (boxes - boxes.new_tensor([windows[0][1].start, windows[0][0].start] * 2)) * zoom
    return Search(windows, zoom, view, *_modes_of(view, diameter and diameter * zoom, boxes))


@remembered
def _modes_of(
    view: View, diameter: float | None, boxes: Tensor | None
) -> tuple[Proposals, list[Mode], Tensor]:
    proposals = with_wholes(propose(measure_cues(view.rgb), view.valid))
    return proposals, *find_modes(proposals, diameter, None if boxes is None else _in_boxes(proposals, boxes))


def _boxes(proposals: Proposals) -> Tensor:
    """(N, 4) x0, y0, x1, y1."""
    rim = torch.view_as_real(proposals.ellipses.place(circle(32, proposals.area.device))) + 0.5
    return torch.cat([rim.amin(1), rim.amax(1)], 1)


def _in_boxes(proposals: Proposals, boxes: Tensor) -> Tensor:
    """For each box that holds one, the proposal that fills it best and looks most whole."""
    own, boxes = _boxes(proposals), boxes[:, None]
    both = (
        (torch.minimum(own[:, 2:], boxes[..., 2:]) - torch.maximum(own[:, :2], boxes[..., :2]))
        .clamp(min=0)
        .prod(2)
    )
    overlap = both / (sum((box[..., 2:] - box[..., :2]).prod(-1) for box in (own, boxes)) - both)
    held = (overlap > 0.3).any(1)
    if not held.any():
        raise TexeltorchError("examples: no box holds a texel; each is [x0,y0,x1,y1], tight round one texel")
    return torch.where(overlap > 0.3, 6 * overlap + proposals.wholeness, -math.inf)[held].argmax(1)


def _level(search: Search, mode: Mode) -> Level:
    members = mode.members[mode.belief > 0.25 * mode.belief[2]]
    rows, columns = search.windows[0]
    boxes = _boxes(search.proposals)[members] / search.zoom
    in_first = int((boxes[:, 2] <= columns.stop - columns.start + 2).float().argmax())
    box = boxes[in_first] + boxes.new_tensor([columns.start, rows.start] * 2)
    shape = search.view.shape
    height, width = (max(1, round(side * THUMBNAIL / max(shape))) for side in shape)
    thumbnail = (resize(search.view.rgb, (height, width)).permute(1, 2, 0) * 255).byte().cpu()
    labels = resize_labels(search.proposals.paint(members).cpu(), (height, width))
    thumbnail[torch.from_numpy(find_boundaries(labels.numpy(), mode="inner"))] = torch.tensor(
        [255, 0, 255], dtype=torch.uint8, device="cpu"
    )
    example = box.round().clamp(min=0).long().tolist()
    return Level(mode.diameter / search.zoom, len(members), example, thumbnail)
