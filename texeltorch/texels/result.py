"""The texels found in one picture, and their measurements."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from texeltorch.display import Displayed
from texeltorch.errors import TexeltorchError
from texeltorch.images.annotations import Annotation, kind_names_of
from texeltorch.images.options import ReadSettings
from texeltorch.images.picture import Picture
from texeltorch.images.read import as_picture
from texeltorch.images.units import METRES, standard_unit
from texeltorch.measurement.calibration import calibration, sample_of
from texeltorch.measurement.edges import edge_weights
from texeltorch.measurement.filters import apply_filters, named_filters
from texeltorch.measurement.holes import HolePixels, find_holes
from texeltorch.measurement.options import Holes, MeasureSettings
from texeltorch.measurement.reference import find_reference
from texeltorch.measurement.regions import region_properties
from texeltorch.measurement.runs import find_runs, renumber
from texeltorch.measurement.sediment import phi
from texeltorch.measurement.sizes import SIZE_COLUMNS, Distribution, definition, distribution
from texeltorch.measurement.table import calibrated, covering_texts, occlusion_properties
from texeltorch.options import split_options

if TYPE_CHECKING:  # pandas is slow to import, and labels alone do not need it
    import pandas as pd

UNKNOWN_KIND = "unknown"  # kind 0: a label to which its user gave none
OF_EACH_KIND = ("count", "area_fraction", "D50")  # in a picture's own summary


@dataclass(frozen=True, eq=False, repr=False)
class Texels(Displayed):
    """N texels; entry i of each array belongs to label i + 1."""

    picture: Picture
    labels: np.ndarray  # (H, W) int32, 1..N; 0 = none
    scores: np.ndarray  # (N,) log-odds
    full_area: np.ndarray  # (N,) px, with the hidden part
    visible_fraction: np.ndarray  # (N,)
    outlines: np.ndarray  # (N, P, 2) completed outlines as (row, column)
    covered_by: np.ndarray  # (M, 2) pairs of a label and a label that lies over it
    own_numbers: np.ndarray | None = None  # (N,) their numbers in a user's label image, or before a filter
    smallest_findable: float = math.nan  # px: the least equivalent diameter that the search could find
    least_score: float = math.nan  # the threshold that they were extracted with
    kind: np.ndarray | None = None  # (N,) from 1, the commonest in training first; None if unknown
    kind_names: tuple[str, ...] = ()  # of each of the model's kinds: the user's name for it, or ""
    probability: np.ndarray | None = None  # (N,) that each is a true texel, rightly outlined
    expected_f: float = math.nan  # the F-measure to expect against true labels
    verdict: str = ""  # good, doubtful or failed; empty for a user's own labels
    reason: str = ""  # for the verdict, in a plain phrase
    misses: np.ndarray | None = None  # (M, 4) x0, y0, x1, y1 round things that were probably missed
    # Gives the columns of `parts` and the image `part_labels`, from the picture, `labels` and `kind`.
    find_parts: (
        Callable[[Picture, np.ndarray, np.ndarray], tuple[dict[str, np.ndarray], np.ndarray]] | None
    ) = None

    @classmethod
    def from_labels(
        cls, picture: Any, labels: np.ndarray | Annotation, kind_names: Sequence[str] = (), **reading: Any
    ) -> "Texels":
        """Take a label image with any numbers, which the table keeps. Scores and hidden parts are unknown.

        `kind_names` numbers an annotation's kinds alike in many pictures. The keywords are `ReadSettings`.
        """
        picture = as_picture(picture, *split_options("from_labels", reading, ReadSettings))
        annotation = (labels if isinstance(labels, Annotation) else Annotation(labels)).checked(picture)
        compact, numbers = renumber(annotation.labels)
        unknown, names = np.full(len(numbers), np.nan), tuple(kind_names) or kind_names_of([annotation.kinds])
        outlines, pairs = np.zeros((len(numbers), 0, 2)), np.zeros((0, 2), int)
        texels = cls(picture, compact, unknown, unknown, unknown, outlines, pairs, numbers)
        return (
            replace(texels, kind=annotation.kinds_of(numbers, names), kind_names=names) if names else texels
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"<{len(self)} texels in {self.picture.name}>"

    def __iter__(self) -> Iterator["pd.Series"]:
        return (row for _, row in self.table.iterrows())

    def __getitem__(self, key: Any) -> Any:
        """A position gives that texel's row of `table`. A mask, slice or list gives `only` those texels."""
        if isinstance(key, Integral):
            return self.table.iloc[key]
        stays = np.zeros(len(self), bool)
        stays[key] = True
        return self.only(stays)

    @property
    def numbers(self) -> np.ndarray:
        """(N,) the number of each texel in tables and exports."""
        return np.arange(1, len(self) + 1) if self.own_numbers is None else self.own_numbers

    @property
    def kinds(self) -> np.ndarray:
        """(N,) `kind`, which is 1 if no kinds are told apart, and 0 for a label that its user gave none."""
        return np.ones(len(self), int) if self.kind is None else np.asarray(self.kind, int)

    @property
    def probabilities(self) -> np.ndarray:
        """(N,) `probability`, with NaN where it is unknown."""
        return np.full(len(self), np.nan) if self.probability is None else np.asarray(self.probability, float)

    @cached_property
    def kind_titles(self) -> dict[int, str]:
        """The name of each kind, or else its number; empty if there is only one, which has no name."""
        names = [*self.kind_names] + [""] * (self.kinds.max(initial=0) - len(self.kind_names))
        titles = {kind: name or str(kind) for kind, name in enumerate(names, 1)}
        return {} if names in ([], [""]) else titles | ({} if self.kinds.all() else {0: UNKNOWN_KIND})

    @cached_property
    def parts(self) -> "pd.DataFrame":
        """A row for each part that is matched in a texel, calibrated like `table`."""
        return self.measurement(MeasureSettings()).parts

    @property
    def part_labels(self) -> np.ndarray:
        """(H, W) the label image of `parts`."""
        return self._parts[1]

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each texel: in the file's own calibration if it has one, or else in pixels."""
        return self.measure()

    def measure(self, **settings: Any) -> "pd.DataFrame":
        """The table under `MeasureSettings`, as in `measure(pixel_size=0.05, unit="mm")`."""
        return self.measurement(*split_options("measure", settings, MeasureSettings)).table

    def summary(self, **settings: Any) -> dict[str, Any]:
        """Count, area fraction and D-values under `MeasureSettings`, as in `summary(weighting="area")`."""
        return self.measurement(*split_options("summary", settings, MeasureSettings)).summary

    def filtered(self, **settings: Any) -> "Texels":
        """The texels that are rows of `measure(**settings)`, with their holes as `holes` says."""
        return self.measurement(*split_options("filtered", settings, MeasureSettings)).texels

    def only(self, stays: np.ndarray) -> "Texels":
        """Those for which the (N,) mask holds. In tables and exports they keep their numbers."""
        if stays.all():
            return self
        new = np.append(0, np.cumsum(stays) * stays).astype(np.int32)
        pairs = new[self.covered_by]
        own = {
            name: values[stays]
            for name in ("scores", "full_area", "visible_fraction", "outlines", "kind", "probability")
            if (values := getattr(self, name)) is not None
        }
        pairs, numbers = pairs[pairs.all(axis=1)], self.numbers[stays]
        return replace(self, labels=new[self.labels], covered_by=pairs, own_numbers=numbers, **own)

    def measurement(self, settings: MeasureSettings) -> "Measurement":
        """Calibrate, treat the holes, and filter."""
        if settings.threshold is not None and settings.threshold < self.least_score:
            raise TexeltorchError(
                f"threshold={settings.threshold:g}: these texels were extracted at {self.least_score:g}; "
                f"for more doubtful ones, extract them again with threshold={settings.threshold:g}"
            )
        outline, on_reference, seen = None, np.zeros(len(self), bool), self.labels.size
        if self.picture.valid is not None:
            seen = int(np.count_nonzero(self.picture.valid))
        texels = self._treated(settings.holes)
        columns = self._columns if texels is self else texels._measured(self._holes, settings.holes)
        if settings.reference and settings.reference_size and settings.unit:
            reference = find_reference(self.picture, settings.reference)
            pixel_size, unit = settings.reference_size / reference.diameter, standard_unit(settings.unit)
            outline, under = reference.outline, reference.pixels(self.picture.shape)
            on_reference = (
                np.bincount(texels.labels[under], minlength=len(self) + 1)[1:] > columns["area"] / 2
            )
            seen -= len(under[0]) if self.picture.valid is None else int(self.picture.valid[under].sum())
        else:
            pixel_size, unit = calibration(self.picture, settings)
        columns = calibrated(columns, pixel_size)
        stays, removed = apply_filters(columns, on_reference, settings)
        if not stays.all():
            texels = texels.only(stays)
            columns = {name: values[stays] for name, values in columns.items()}
            columns["covered_by"] = covering_texts(texels.covered_by, texels.numbers)
        return Measurement(texels, settings, columns, pixel_size, unit, seen, removed, outline)

    def _treated(self, treatment: Holes) -> "Texels":
        """The texels with their holes cut out, or filled. A hidden part is taken to be solid."""
        if treatment == Holes.outlined or len(self._holes.at) == 0:
            return self
        holes, bins = self._holes, len(self) + 1
        labels = holes.painted(self.labels, treatment == Holes.filled)
        before, after = (np.bincount(one.flat[holes.at], minlength=bins)[1:] for one in (self.labels, labels))
        full_area = self.full_area + after - before
        shown = (self.visible_fraction * self.full_area + after - before) / full_area
        return replace(self, labels=labels, full_area=full_area, visible_fraction=shown)

    @cached_property
    def _parts(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        if self.find_parts is None:
            raise TexeltorchError(f"{self.picture.name}: only texels that a model has found have parts")
        return self.find_parts(self.picture, self.labels, self.kinds)

    @cached_property
    def _holes(self) -> HolePixels:
        return find_holes(self.picture, self.labels, find_runs(self.labels), len(self))

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        return self._measured(self._holes, Holes.outlined)

    def _measured(self, holes: HolePixels, treatment: Holes) -> dict[str, np.ndarray]:
        """Every measurement, in pixels."""
        regions = region_properties(self.picture, self.labels, len(self), holes, treatment)
        names = np.array(["", *self.kind_names], object)
        return {
            "label": self.numbers,
            **regions,
            "score": np.asarray(self.scores, float),
            **occlusion_properties(self.full_area, self.visible_fraction, self.outlines),
            "covered_by": covering_texts(self.covered_by, self.numbers),
            "edge_weight": edge_weights(self.picture, regions),
            "kind": self.kinds,
            **({"kind_name": names[self.kinds]} if any(self.kind_names) else {}),
            "probability": self.probabilities,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """One picture's texels under one set of settings."""

    texels: Texels  # those that passed the filters
    settings: MeasureSettings
    columns: dict[str, np.ndarray]  # (N,) each, in `unit`
    pixel_size: float
    unit: str
    seen: int  # pixels in which a texel could lie
    removed: dict[str, np.ndarray]  # the kinds of those that each filter removed
    reference_outline: np.ndarray | None  # (A, 2) as (row, column), if a round object gave the scale

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each texel."""
        import pandas as pd

        picture, settings = self.texels.picture, self.settings
        table = {"file": picture.name, **self.columns, "pixel_size": self.pixel_size, "unit": self.unit}
        table["sample"] = sample_of(picture, settings)
        if self.unit in METRES:
            table["phi"] = phi(self.columns[SIZE_COLUMNS[settings.size, settings.outline]], self.unit)
        return pd.DataFrame(table | {"verdict": self.texels.verdict})

    @cached_property
    def parts(self) -> "pd.DataFrame":
        """A row for each part. Its `texel` is a `label` of `table`."""
        import pandas as pd

        texels = self.texels
        columns = calibrated(texels._parts[0], self.pixel_size)
        columns["texel"] = texels.numbers[np.asarray(columns["texel"], int) - 1]
        return pd.DataFrame(
            {"file": texels.picture.name, **columns, "pixel_size": self.pixel_size, "unit": self.unit}
        )

    @cached_property
    def sized(self) -> Distribution:
        """The texels that enter the size statistics."""
        return distribution(self.columns, self.settings)

    @cached_property
    def by_kind(self) -> dict[int, "Measurement"]:
        """For each of `kind_titles`, what has the `sized` and the `statistics` of that kind alone."""
        return {
            kind: replace(
                self,
                columns={name: values[self.columns["kind"] == kind] for name, values in self.columns.items()},
                removed={name: kinds[kinds == kind] for name, kinds in self.removed.items()},
            )
            for kind in self.texels.kind_titles
        }

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The picture's row in summary.csv."""
        return self.statistics | {
            f"{name}_kind_{title}": self.by_kind[kind].statistics[name]
            for name in OF_EACH_KIND
            for kind, title in self.texels.kind_titles.items()
        }

    @cached_property
    def statistics(self) -> dict[str, Any]:
        """That row, less the columns for each kind."""
        texels = self.texels
        return {
            "file": texels.picture.name,
            "count": len(self.columns["label"]),
            "count_sized": len(self.sized.sizes),
            "area_fraction": float(self.columns["area"].sum() / self.pixel_size**2 / max(self.seen, 1)),
            **self.sized.statistics(self.unit, self.settings.sieves),
            "smallest_findable": float(texels.smallest_findable * self.pixel_size),
            "pixel_size": self.pixel_size,
            "unit": self.unit,
            "sample": sample_of(texels.picture, self.settings),
            **definition(self.settings),
            **named_filters(self.settings, texels.least_score),
            **{name: len(kinds) for name, kinds in self.removed.items()},
            "expected_f": float(texels.expected_f),
            "verdict": str(texels.verdict),
            "reason": texels.reason,
        }
