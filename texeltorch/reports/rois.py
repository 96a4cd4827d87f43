"""ImageJ ROI zips. Outlines follow the pixels' edges, so filling them gives back the masks exactly."""

from pathlib import Path

import numpy as np
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from texeltorch.errors import TexeltorchError
from texeltorch.measurement.runs import find_runs
from texeltorch.reports.loops import label_loops
from texeltorch.reports.overlay import kind_colour
from texeltorch.reports.tables import one_line
from texeltorch.texels.result import Texels

LONGEST_SIDE = 60_535  # pixels: the largest coordinate that ImageJ reads from a ROI file
MOVE_TO, LINE_TO, CLOSE = 0, 1, 4  # the steps of a composite ROI's path


def write_rois(path: Path, texels: Texels) -> None:
    """A ROI for each texel, named by its label: a polygon, or a composite if it has holes or pieces.

    Where there are kinds, each is a group with its own colour.
    """
    if max(texels.labels.shape) > LONGEST_SIDE:
        raise TexeltorchError(f"{texels.picture.name}: ImageJ ROIs end at {LONGEST_SIDE} px; use rois=false")
    traced = label_loops(find_runs(texels.labels), texels.labels.shape, len(texels))
    rois = [
        _roi(f"{number:05d}", loops) for number, loops in zip(texels.numbers.tolist(), traced, strict=True)
    ]
    for roi, kind in zip(rois, texels.kinds.tolist(), strict=True):
        if texels.kind_titles:
            roi.group, roi.stroke_color = kind, bytes.fromhex("ff" + kind_colour(kind)[1:])
            roi.props = f"kind: {one_line(texels.kind_titles[kind])}\n"
    roiwrite(path, rois, mode="w")


def _roi(name: str, loops: list[np.ndarray]) -> ImagejRoi:
    points = np.concatenate(loops)
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    roi = ImagejRoi(name=name, left=left, top=top, right=right, bottom=bottom)
    if len(loops) == 1:
        roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(points)
        roi.integer_coordinates = (points - (left, top)).astype(np.int32)
        return roi
    steps = []
    for loop in loops:
        moves = np.where(np.arange(len(loop)) == 0, MOVE_TO, LINE_TO)
        steps += [np.column_stack([moves, loop]).ravel(), np.array([CLOSE])]
    roi.multi_coordinates = np.concatenate(steps).astype(np.float32)
    roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
    return roi
