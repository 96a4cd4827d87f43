"""The parts of a picture's texels, matched to their kinds' unions: a table and a label image."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from texeltorch.devices import own_numerics
from texeltorch.images.picture import Picture
from texeltorch.models.finishing import Painted
from texeltorch.segmentation.properties import LAB, parts_of
from texeltorch.texels.union import TreeUnion
from texeltorch.trees.subtrees import ancestry, nearest_ancestor
from texeltorch.views.enlarging import resize_labels
from texeltorch.views.windows import shape_of

COUNTS = ("part", "texel", "node", "parent", "state")
MEASURES = ("state_posterior", "area", "centroid-0", "centroid-1", *LAB)


@own_numerics()
def match_parts(
    unions: Sequence[TreeUnion], picture: Picture, labels: np.ndarray, kind: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns COUNTS and MEASURES, in pixels and Lab, and the image of each pixel's innermost `part`.

    `node` is a row of `Kind.nodes`. `parent` is the part that this one lies in, or 0.
    """
    painted, image, count = Painted.from_labels(picture, labels), np.zeros(labels.shape, np.int32), 0
    batches = defaultdict(list, {name: [torch.zeros(0, dtype=torch.long)] for name in COUNTS + MEASURES})
    for patch in painted.patches():
        parts = parts_of(painted.pyramid.view(patch.zoom, patch.window), patch.labels, patch.own)
        texel, trees = patch.texel[patch.own - 1], parts.trees
        node, states = (
            torch.zeros_like(trees.parent),
            torch.zeros(*trees.parent.shape, len(unions[0].generative.root)),
        )
        for number, union in enumerate(unions, 1):
            if (own := torch.from_numpy(kind)[texel] == number).any():
                there = trees[own].to(union.parent.device)
                node[own], states[own] = (
                    union.match(there).assignment.cpu(),
                    union.generative.states(there).cpu(),
                )
        matched = node > 0
        part = (count + matched.flatten().cumsum(0).view_as(node)) * matched
        parent = part.gather(
            1, nearest_ancestor(ancestry(trees.parent) & (node >= 0)[:, :, None]).clamp(min=0)
        )
        count += int(matched.sum())
        step = torch.tensor(shape_of(patch.window)) / torch.tensor(patch.labels.shape)
        centroid = (parts.centroid + 0.5) * step - 0.5 + torch.tensor([span.start for span in patch.window])
        columns = [part, (texel + 1)[:, None].expand_as(node), node, parent, states.argmax(2), states.amax(2)]
        columns += [parts.area * step.prod(), *centroid.unbind(2), *(100 * parts.colour).unbind(2)]
        for name, values in zip(COUNTS + MEASURES, columns, strict=True):
            batches[name].append(values[matched])
        shown = torch.where(matched, part, parent).take(parts.image) * (parts.image >= 0)
        window = image[patch.window]
        np.maximum(window, resize_labels(shown, shape_of(patch.window)).numpy(), out=window)
    table = {name: torch.cat(values).numpy() for name, values in batches.items()}
    image *= np.append(0, table["texel"]).astype(np.int32)[image] == labels
    return table | {name: table[name].astype(float) for name in MEASURES}, image
