"""Which optional files a run writes. Nothing heavy is imported here, so the command line starts fast."""

from dataclasses import dataclass


@dataclass
class ExportSettings:
    """The files written beside the label images, overlays and tables."""

    rois: bool = False  # rois/NAME.zip for ImageJ's ROI Manager
    coco: bool = False  # coco.json, with a run-length mask for each texel
    geojson: bool = False  # geojson/NAME.geojson: the outlines with their measurements, placed on a map
    parts_csv: bool = False  # parts.csv, with a row for each part that is matched in a texel
