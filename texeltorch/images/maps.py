"""Where a GeoTIFF's pixels lie on its map."""

from dataclasses import dataclass

import numpy as np

from texeltorch.images.picture import Picture
from texeltorch.images.scales import GEOGRAPHIC, USER_DEFINED

PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, KEYS = 33550, 33922, 34264, 34735  # tags
MODEL_TYPE, RASTER_TYPE, GEOGRAPHIC_SYSTEM, PROJECTED_SYSTEM = 1024, 1025, 2048, 3072  # keys
PIXEL_IS_POINT = 2  # the file places the pixels' centres, not their corners


@dataclass(frozen=True)
class Placement:
    """An affine map from pixels to a coordinate system."""

    matrix: np.ndarray  # (3, 2): (x, y, 1) from the picture's top left corner, times this, is (east, north)
    epsg: int | None  # None for a system of the user's own

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(n, 2) points (x, y) on the map."""
        return points @ self.matrix[:2] + self.matrix[2]


def placement(picture: Picture) -> Placement | None:
    """None if the picture is no map."""
    tags = {code: np.asarray(value) for code, _, _, value, *_ in picture.geo_tags}
    ties = tags.get(TIE_POINTS, np.zeros(0)).reshape(-1, 6)
    if TRANSFORMATION in tags:
        matrix = tags[TRANSFORMATION].reshape(4, 4)[:2, [0, 1, 3]].T
    elif PIXEL_SCALE in tags and len(ties):
        steps = tags[PIXEL_SCALE][:2] * (1, -1)
        matrix = np.vstack([np.diag(steps), ties[0, 3:5] - ties[0, :2] * steps])
    elif len(ties) >= 3:  # ground control points
        matrix = np.linalg.lstsq(np.column_stack([ties[:, :2], np.ones(len(ties))]), ties[:, 3:5])[0]
    else:
        return None
    keys = {
        key: value for key, place, _, value in tags.get(KEYS, np.zeros(4)).reshape(-1, 4)[1:] if not place
    }
    if keys.get(RASTER_TYPE) == PIXEL_IS_POINT:
        matrix[2] -= matrix[:2].sum(axis=0) / 2
    code = int(keys.get(GEOGRAPHIC_SYSTEM if keys.get(MODEL_TYPE) == GEOGRAPHIC else PROJECTED_SYSTEM, 0))
    return Placement(matrix, code if 0 < code < USER_DEFINED else None)
