"""The texels of the training pictures, described for learning: their roots, their parts and their pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from texeltorch.detection.selection import select
from texeltorch.discovery.survey import Survey
from texeltorch.occlusion.contacts import UNSEEN, find_contacts, scene_of
from texeltorch.occlusion.template import MOST_INSTANCES, Template, learn_template
from texeltorch.segmentation.properties import Parts, parts_of, working_zoom
from texeltorch.segmentation.rings import ring_spectra
from texeltorch.texels.kind import roots_of
from texeltorch.texels.union import TreeUnion
from texeltorch.trees.subtrees import Subtrees
from texeltorch.views.filters import resize
from texeltorch.views.pyramid import View
from texeltorch.views.windows import shape_of

MOST_TEXELS = 200  # more show rarer kinds, and cost time in proportion
WINDOWS = 2  # of a large picture: the one where most texels were found, and the one for most of the rest
MOST_PIXELS = 1_500_000  # of a window at the working scale
DENT = 0.01  # radii by which a texel is more dented than its neighbours, on average, when it lies under one
WHOLE, LEAST_WHOLE = 0.25, 0.33  # the wholeness that makes a member, unless under this share of all have it
PORTRAIT, GHOST = 64, 0.22  # px, the side of a part's picture; and the opacity of the texel round the part
SHOWN_REACH = 1.5  # deviations of a texel's width beyond its centre, at most, that a partial view shows
MOST_CLUTTER = 96  # regions from which the background model is learned


class Sheet(NamedTuple):
    """A window of a training picture at the working scale, and the B instances that it shows."""

    view: View
    labels: Tensor  # (h, w) 1 + the position in the survey's texels, also of those that are no instances
    own: Tensor  # (B,) the instances' labels
    parts: Parts


@dataclass(frozen=True)
class Instances:
    """N texels, sheet by sheet."""

    sheets: list[Sheet]
    trees: Subtrees
    names: list[str]
    sheet: Tensor  # (N,) which one shows it
    label: Tensor  # (N,) in its sheet
    area: Tensor  # (N,) px
    weight: Tensor  # (N,) how many texels it stands for
    wholeness: Tensor  # (N,) from 0 to 1: how surely it is a texel, and neither hidden nor cut
    roots: Tensor  # (N, len(ROOT))
    spectra: Tensor  # (N, D) by `ring_spectra`
    in_first: Tensor  # (N,) bool: it is from the first survey

    @staticmethod
    def of(surveys: Sequence[Survey], boxed: Tensor, seed: int) -> "Instances":
        """A sample of the surveys' texels. It has some of each name, and those at `boxed` in the first."""
        sheets, columns, names, generator = (
            list[Sheet](),
            [],
            list[str](),
            torch.Generator().manual_seed(seed),
        )
        for survey in surveys:
            candidates, texels = survey.candidates, survey.texels
            # Large texels are few, so they are sampled more densely, and weigh less.
            rate = candidates.diameter[texels] * (survey.wholeness + 1e-9)
            wait = torch.empty_like(rate).exponential_(generator=generator) / rate
            needed = torch.cat([boxed[: len(boxed) * (survey is surveys[0])], _named(survey.names, wait)])
            count = max(len(needed), MOST_TEXELS // len(surveys))
            left = wait.index_fill(0, needed, 0).argsort(stable=True)[:count]
            weight = 1 / rate.clamp(min=rate.median()) if len(left) < len(texels) else torch.ones_like(rate)
            weight *= len(texels) / weight[left].sum()
            for turn in range(WINDOWS + len(needed)):
                left = left if turn < WINDOWS else left[torch.isin(left, needed)]
                if not len(left) or (sheet := _sheet(survey, texels, left)) is None:
                    break
                own, left = sheet.own - 1, left[~torch.isin(left + 1, sheet.own)]
                wholeness = survey.wholeness[own] * _unhidden(sheet.labels, sheet.view.valid)[own]
                columns.append(
                    (
                        torch.full_like(own, len(sheets)),
                        sheet.own,
                        candidates.area[texels[own]],
                        weight[own],
                        wholeness,
                        roots_of(candidates, texels[own]),
                        ring_spectra(sheet.view, sheet.parts),
                        torch.full(own.shape, survey is surveys[0]),
                    )
                )
                sheets.append(sheet)
                names += [survey.names[index] if survey.names else "" for index in own.tolist()]
        trees = Subtrees.concatenate([one.parts.trees for one in sheets])
        return Instances(sheets, trees, names, *map(torch.cat, zip(*columns, strict=True)))

    def at(self, positions: Tensor) -> Tensor:
        """The instances at these positions in the first survey's texels."""
        return (self.in_first & torch.isin(self.label - 1, positions)).nonzero()[:, 0]

    def most_whole(self, group: Tensor) -> Tensor:
        """Those of a group that can stand for it, the most whole first."""
        wholeness, order = self.wholeness[group].sort(descending=True, stable=True)
        return group[order[: max(4, int((wholeness > WHOLE).sum()), round(LEAST_WHOLE * len(group)))]]

    def partial_views(self, seed: int) -> Subtrees:
        """Each one's subtree once a straight edge has hidden a part of it."""
        generator, batches = torch.Generator().manual_seed(seed), []
        for view, labels, own, parts in self.sheets:
            bearing, depth = torch.rand(2, len(own), generator=generator)
            normal = torch.stack([(math.tau * bearing).cos(), (math.tau * bearing).sin()], 1)
            edge = (normal * parts.centroid[:, 0]).sum(1) + SHOWN_REACH * depth * parts.axes.minor[:, 0]
            row, column = (parts.image >= 0).nonzero().T
            texel = parts.image[row, column] // parts.area.shape[1]
            hidden = row * normal[texel, 0] + column * normal[texel, 1] >= edge[texel]
            shown = labels.index_put((row[hidden], column[hidden]), torch.tensor(0))
            batches.append(parts_of(view, shown, own).trees)
        return Subtrees.concatenate(batches)

    def template(self, group: Tensor, device: torch.device) -> Template:
        """That of a group's members in the sheet that has most of them. Its radius is in the picture's px."""
        number = int(self.sheet[group].mode().values)
        (view, labels, *_), own = self.sheets[number], self.label[group[self.sheet[group] == number]]
        template = learn_template(
            *(one.to(device) for one in (view.rgb, labels, own[:MOST_INSTANCES], view.valid, own))
        )
        return replace(template, radius=template.radius * shape_of(view.window)[1] / view.shape[1])

    def portraits(self, group: Tensor, union: TreeUnion) -> Tensor:
        """(m, S, S, 4) each node's part, in the most complete member that has it."""
        node = union.match(self.trees[group].to(union.parent.device)).assignment.cpu()
        completeness, pictures = (union.count.cpu()[node] * (node >= 0)).sum(1) * self.wholeness[group], []
        for number in range(len(union)):
            member = int((completeness * (node == number).any(1)).argmax())
            view, labels, own, parts = self.sheets[int(self.sheet[group[member]])]
            label, width = self.label[group[member]], parts.area.shape[1]
            place = (labels == label).nonzero()
            corner, side = place.amin(0), place.amax(0) + 1 - place.amin(0)
            window = tuple(
                slice(start, start + length)
                for start, length in zip(corner.tolist(), side.tolist(), strict=True)
            )
            opacity = torch.where((node[member] == number) | (number == 0), 1, GHOST)
            shown = opacity[parts.image[window] % width]
            picture = torch.cat([view.rgb[:, *window], (shown * (labels[window] == label))[None]])
            down, across = ((side.max() + 2 - side) / 2).tolist()
            picture = pad(
                picture, [round(length + half) for length in (across, down) for half in (-0.1, 0.1)]
            )
            pictures.append(resize(picture, (PORTRAIT, PORTRAIT)).permute(1, 2, 0))
        return (255 * torch.stack(pictures).clamp(0, 1)).round().byte()


def _named(names: Sequence[str], wait: Tensor) -> Tensor:
    """The positions of a few dozen texels of each name."""
    order = wait.argsort(stable=True).tolist()
    chosen = [
        [at for at in order if names[at] == name][:MOST_INSTANCES] for name in sorted(set(names) - {""})
    ]
    return torch.tensor(sum(chosen, []), dtype=torch.long)


def clutter_of(survey: Survey) -> Subtrees | None:
    """The subtrees of the likeliest disjoint candidates that are no texels, such as clumps and fragments."""
    candidates, pairs = survey.candidates, survey.candidates.overlaps
    is_texel = torch.zeros_like(survey.scores, dtype=torch.bool).index_fill_(0, survey.texels, True)
    is_texel[pairs.one[is_texel[pairs.other] & (pairs.iou > 0.5)]] = True
    size, usual = candidates.diameter, candidates.diameter[survey.texels]
    is_rival = ~is_texel & (size > usual.min() / 2) & (size < 2 * usual.max())
    rivals = select(candidates, survey.scores.masked_fill(~is_rival, -torch.inf), -torch.inf)[:MOST_CLUTTER]
    if not len(rivals):
        return None
    sheet = _sheet(survey, rivals, torch.arange(len(rivals)), working_zoom(candidates.area[survey.texels]))
    return sheet and sheet.parts.trees


def _sheet(survey: Survey, chosen: Tensor, wanted: Tensor, zoom: float | None = None) -> Sheet | None:
    """The window in which most of the candidates `chosen[wanted]` were found, and those that lie in it."""
    candidates = survey.candidates
    window = candidates.grids[int(candidates.grid[chosen[wanted]].mode().values)].window
    box, (rows, columns) = candidates.box[chosen[wanted]], window
    wanted = wanted[
        (box[:, :2] > torch.tensor([rows.start, columns.start]) - 1).all(1)
        & (box[:, 2:] < torch.tensor([rows.stop, columns.stop]) + 1).all(1)
    ]
    height, width = shape_of(window)
    zoom = min(zoom or working_zoom(candidates.area[chosen[wanted]]), (MOST_PIXELS / height / width) ** 0.5)
    view = survey.pyramid.view(zoom, window)
    labels = candidates.paint(chosen, window, view.shape).long() * view.valid
    own = wanted[labels.flatten().bincount(minlength=len(chosen) + 1)[wanted + 1] > 0] + 1
    return Sheet(view, labels, own, parts_of(view, labels, own)) if len(own) else None


def _unhidden(labels: Tensor, valid: Tensor) -> Tensor:
    """For each label, from 0 to 1: how little it is dented by its neighbours, or cut by what is not seen."""
    contacts = find_contacts(scene_of(labels, valid), int(labels.max()))
    dent = contacts.dent(contacts.radius).clamp(min=0)[contacts.pair].mean(1)
    return (-dent / DENT - 10 * (contacts.across == UNSEEN).float().mean(1)).exp()
