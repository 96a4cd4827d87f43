"""One picture as a model sees it: at the right magnification, window by window."""

import math
from collections.abc import Callable, Sequence

import torch

from texeltorch.errors import TexeltorchError
from texeltorch.images.picture import Picture, Window
from texeltorch.segmentation.cues import Units, measure_cues
from texeltorch.texels.extraction import Extraction
from texeltorch.texels.magnification import Fit, estimate_scale
from texeltorch.texels.occlusion.completion import complete
from texeltorch.texels.occlusion.template import Template
from texeltorch.texels.scenes import View, scaled_shape, view_of, whole_of, window_of
from texeltorch.texels.tiles import TILE, Found, find_in_tiles

PROBE_PIXELS = 130_000  # working pixels from which a picture's scale is judged
ONE_TILE = TILE**2  # a picture of no more is its own first probe, as that reading is then the result
MOST_WORKING_PIXELS = 1_000_000_000


Extract = Callable[[Sequence[View], Units | None], list[Extraction]]


class Reader:
    """Applies `extract` to the windows of a picture. A window read to judge the scale is not read again."""

    def __init__(self, picture: Picture, device: torch.device, extract: Extract) -> None:
        self.picture, self.device, self.extract = picture, device, extract
        self.probes: dict[tuple[int, ...], tuple[View, Extraction]] = {}

    @staticmethod
    def read_ahead(readers: Sequence["Reader"], zoom: float) -> None:
        """Read the pictures that are one tile at `zoom` as one batch. The readers are of one model."""
        small = [reader for reader in readers if _is_one_tile(reader.picture, zoom)]
        if not small:
            return
        places = [
            (whole_of(reader.picture), scaled_shape(whole_of(reader.picture), zoom)) for reader in small
        ]
        views = [view_of(r.picture, *place, r.device) for r, place in zip(small, places, strict=True)]
        for reader, place, view, found in zip(
            small, places, views, small[0].extract(views, None), strict=True
        ):
            reader.probes[_key(*place)] = view, found

    def scale(self, zoom: float, learned: Fit) -> float:
        """The width of this picture's texels over that of the learned ones; 1 unless they fit badly."""
        whole, window = whole_of(self.picture), window_of(self.picture, PROBE_PIXELS / zoom**2)
        if self._probe(whole if _is_one_tile(self.picture, zoom) else window, zoom).resembles(learned):
            return 1.0
        return estimate_scale(lambda scale: self._probe(window, zoom / scale), learned)

    def read(self, zoom: float, template: Template, longest: float) -> Found:
        """Every texel of the picture at `zoom`, in the pixels of that size."""
        shape, units = scaled_shape(whole_of(self.picture), zoom), None
        if math.prod(shape) > MOST_WORKING_PIXELS:
            size = f"{shape[1]}x{shape[0]}"
            raise TexeltorchError(f"{self.picture.name} would be enlarged to {size} pixels: check scale=")
        if math.prod(shape) > ONE_TILE:  # an empty tile must not take its noise for strong edges
            window = window_of(self.picture, PROBE_PIXELS / zoom**2)
            units = measure_cues(
                view_of(self.picture, window, scaled_shape(window, zoom), self.device).rgb
            ).units

        def find(tile: Window) -> Found:
            rows, columns = (
                slice(span.start * full // small, -(-span.stop * full // small))
                for span, full, small in zip(tile, self.picture.shape, shape, strict=True)
            )
            view, found = self._read((rows, columns), scaled_shape(tile, 1), units)
            return Found(found.labels, found.scores, complete(template, found.labels, view.valid))

        return find_in_tiles(find, shape, longest)

    def _probe(self, window: Window, zoom: float) -> Fit:
        size = scaled_shape(window, zoom)
        _, found = self.probes[_key(window, size)] = self._read(window, size, None)
        return Fit.of(found)

    def _read(self, window: Window, size: tuple[int, int], units: Units | None) -> tuple[View, Extraction]:
        if known := self.probes.get(_key(window, size)):
            return known
        view = view_of(self.picture, window, size, self.device)
        return view, self.extract([view], units)[0]


def _is_one_tile(picture: Picture, zoom: float) -> bool:
    return math.prod(picture.shape) * zoom**2 <= ONE_TILE


def _key(window: Window, size: tuple[int, int]) -> tuple[int, ...]:
    return window[0].start, window[0].stop, window[1].start, window[1].stop, *size
