"""A picture's segmentation tree (ICCV 2007, section 2), for those who want to work with it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import higra as hg
import numpy as np
import torch

from texeltorch.devices import own_numerics
from texeltorch.errors import TexeltorchError
from texeltorch.images.options import ReadSettings
from texeltorch.images.read import as_picture
from texeltorch.options import split_options
from texeltorch.segmentation.cues import measure_cues
from texeltorch.segmentation.hierarchies import COLOUR, EDGE, VALLEY, fine_cells, mosaic_of
from texeltorch.segmentation.properties import LAB, parts_of, working_zoom
from texeltorch.segmentation.regions import Regions, describe_regions
from texeltorch.trees.subtrees import Subtrees
from texeltorch.views.pyramid import Pyramid, sampled
from texeltorch.views.windows import widened

if TYPE_CHECKING:
    import pandas as pd

MOST_PIXELS = 1_000_000  # a larger picture is segmented at this size


@own_numerics()
def segment(image: Any, **reading: Any) -> "SegmentationTree":
    """The watershed hierarchy of a picture: a path, array or tensor. The options are `ReadSettings`."""
    pyramid = Pyramid(as_picture(image, *split_options("segment", reading, ReadSettings)))
    view = pyramid.view(min(1, math.sqrt(MOST_PIXELS / math.prod(pyramid.shape))))
    cues = measure_cues(view)
    mosaic = mosaic_of(cues, fine_cells(cues, view.valid.long()))
    relief, area = mosaic.seam[:, EDGE] + mosaic.seam[:, VALLEY], mosaic.area.astype(float)
    tree = hg.watershed_hierarchy_by_volume(mosaic.graph, relief, area, canonize_tree=False)[0]
    return SegmentationTree(pyramid, describe_regions(mosaic, [tree]))


@dataclass(frozen=True, eq=False, repr=False)
class SegmentationTree:
    """N nested regions. Node 0 is the whole picture, and a node's descendants follow it."""

    pyramid: Pyramid
    regions: Regions

    def __len__(self) -> int:
        return len(self.regions.parent)

    def __repr__(self) -> str:
        return f"<segmentation tree of {self.pyramid.picture.name}: {len(self)} regions>"

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each node, in the picture's pixels and in Lab. The root's parent is -1."""
        import pandas as pd

        regions = self.regions
        step = torch.tensor(self.pyramid.shape) / torch.tensor(regions.shape)
        centroid = (
            (regions.centroid + 0.5) * step - 0.5 + torch.tensor([at.start for at in self.pyramid.whole])
        )
        colour = 100 * regions.fill[:, COLOUR]
        columns = {
            "parent": regions.parent.index_fill(0, torch.tensor(0), -1),
            "area": regions.area * step.prod(),
            "centroid-0": centroid[:, 0],
            "centroid-1": centroid[:, 1],
            "elongation": regions.axes.major / regions.axes.minor,
            "solidity": regions.solidity,
            **dict(zip(LAB, colour.T, strict=True)),
            "contrast": (colour - colour[regions.parent]).norm(dim=1),
            "area_ratio": regions.area / regions.area[regions.parent],
        }
        return pd.DataFrame({name: values.numpy() for name, values in columns.items()})

    @own_numerics()
    def region(self, node: int) -> np.ndarray:
        """(H, W) the node's mask, at the picture's size."""
        if not 0 <= node < len(self):
            raise TexeltorchError(f"node {node}: this tree has nodes 0 to {len(self) - 1}")
        small = self.regions.masks(torch.tensor([node])).paint(self.regions.shape).numpy() > 0
        mask = np.zeros(self.pyramid.picture.shape, bool)
        mask[self.pyramid.whole] = sampled(
            small, (slice(0, len(small)), slice(0, small.shape[1])), self.pyramid.shape
        )
        return mask

    @own_numerics()
    def subtrees(self, nodes: Any) -> Subtrees:
        """Each of the nodes with the parts that stand out in it, as a `Kind` scores them."""
        batches = []
        for node in np.atleast_1d(nodes).tolist():
            mask = self.region(node)
            rows, columns = (slice(int(at.min()), int(at.max()) + 1) for at in mask.nonzero())
            window = widened((rows, columns), 2, self.pyramid.whole)
            view = self.pyramid.view(working_zoom(torch.tensor([mask.sum()])), window)
            labels = torch.from_numpy(sampled(mask, window, view.shape)).long()
            batches.append(parts_of(view, labels, torch.tensor([1])).trees)
        if not batches:
            raise TexeltorchError("subtrees: give at least one node")
        return Subtrees.concatenate(batches)
