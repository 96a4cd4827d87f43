"""GeoJSON: each texel's outline along its pixels' edges, with its row of the table."""

import json
import logging
from pathlib import Path

import numpy as np
import shapely

from texeltorch.images.maps import Placement, placement
from texeltorch.measurement.runs import find_runs
from texeltorch.reports.loops import label_loops
from texeltorch.texels.result import Measurement

# Without a system, a reader would take the coordinates for longitude and latitude.
UNNAMED_SYSTEM = 'LOCAL_CS["that of the picture",UNIT["unknown",1]]'

log = logging.getLogger("texeltorch")


def write_geojson(path: Path, measured: Measurement) -> None:
    """In a map's own coordinate system; for any other picture, in pixels from its top left corner."""
    picture = measured.texels.picture
    place = placement(picture)
    if place is not None and place.epsg is None:
        log.warning("%s has no EPSG code: in your GIS, give its GeoJSON the picture's system", picture.name)
    place = place or Placement(np.eye(3, 2), None)
    shapes = shapely.orient_polygons(
        shapely.transform(_polygons(measured.texels.labels, len(measured.texels)), place)
    )
    table = measured.table.replace([np.inf, -np.inf], np.nan)
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    system = UNNAMED_SYSTEM if place.epsg is None else f"urn:ogc:def:crs:EPSG::{place.epsg}"
    head = {"type": "FeatureCollection", "crs": {"type": "name", "properties": {"name": system}}}
    features = (
        f'{{"type": "Feature", "properties": {json.dumps(row)}, "geometry": {geometry}}}'
        for row, geometry in zip(rows, shapely.to_geojson(shapes), strict=True)
    )
    text = json.dumps(head).removesuffix("}") + ', "features": [\n' + ",\n".join(features) + "\n]}\n"
    path.write_text(text, encoding="utf-8")


def _polygons(labels: np.ndarray, count: int) -> np.ndarray:
    """(count,) valid polygons or multipolygons, in pixels."""
    runs, shapes = find_runs(labels), np.empty(count, object)
    bounds = np.searchsorted(runs.index, np.arange(count + 1))
    for index, loops in enumerate(label_loops(runs, labels.shape, count)):
        shapes[index] = shapely.polygons(loops[0])
        if len(loops) > 1 or not shapes[index].is_valid:  # holes, pieces, or a pinch at a pixel's corner
            own = slice(*bounds[index : index + 2])
            strips = shapely.box(runs.start[own], runs.row[own], runs.stop[own], runs.row[own] + 1)
            shapes[index] = shapely.union_all(strips).simplify(0)
    return shapes
