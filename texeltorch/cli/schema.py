"""The settings of the two commands: the library's own dataclasses, plus where pictures and results are."""

import os
import re
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any

from texeltorch.classification.settings import ClassifySettings, ProtocolSettings
from texeltorch.errors import TexeltorchError
from texeltorch.images.options import ReadSettings
from texeltorch.measurement.options import FROM_DPI, MeasureSettings
from texeltorch.reports.options import ExportSettings
from texeltorch.settings import ExtractSettings, LearnSettings

PATH_SETTINGS = ("images", "model", "labels", "dataset", "out")
# These say how a run is carried out, and leave its results as they are.
INCIDENTAL_SETTINGS = ("out", "device", "workers", "shard", "shards")
# These act on texels that are already found, so a run folder can be measured again with other values.
MEASURING_SETTINGS = tuple(
    field.name for group in (MeasureSettings, ExportSettings) for field in fields(group)
)


def values(config: Any, group: Any) -> dict[str, Any]:
    """The settings in `config` that belong to the dataclass `group`, as keywords."""
    return {field.name: getattr(config, field.name) for field in fields(group)}


def part[Settings](config: Any, group: type[Settings]) -> Settings:
    """Those settings as an instance of `group`, which checks them."""
    return group(**values(config, group))


class TrainOn(StrEnum):
    """Which pictures of a texture take a turn as the training picture."""

    each = "each"
    first = "first"


@dataclass
class Run:
    """What every command takes."""

    images: str | None = None  # a file, folder or glob
    out: str | None = None  # the run folder; None makes a new one under outputs/

    def anchor(self, folder: str) -> None:
        """Make the paths absolute, taking them from `folder`: a launcher's workers may start elsewhere."""
        for name in (*PATH_SETTINGS, "pixel_size"):
            path = getattr(self, name, None)
            if path == "":
                raise TexeltorchError(f"{name}= is empty")
            if isinstance(path, str) and (name, path) != ("pixel_size", FROM_DPI):
                setattr(self, name, os.path.normpath(os.path.join(folder, os.path.expanduser(path))))

    def refuse_changes(self, groups: list[Any], reason: str, but: Any = None) -> None:
        """Refuse a setting of `groups` that would be ignored, unless it is also one of `but`."""
        used = {"device", *(values(self, but) if but else ())}
        for field in (field for group in groups for field in fields(group)):
            if field.name not in used and getattr(self, field.name) != field.default:
                raise TexeltorchError(f"{field.name} has no effect {reason}")


@dataclass
class TexelRun(ExportSettings, MeasureSettings, ReadSettings, ExtractSettings, LearnSettings, Run):
    """What both commands take with `task=texels`."""

    workers: int | None = None  # processes; None takes every core when the work is long enough

    def __post_init__(self) -> None:
        for group in (LearnSettings, ExtractSettings, ReadSettings, MeasureSettings):
            part(self, group)
        if self.partial and getattr(self, "labels", None) is None:
            raise TexeltorchError(
                "partial=true says how to learn from your own outlines, and needs labels=DIR"
            )
        if self.workers is not None and self.workers < 1:
            raise TexeltorchError(f"workers={self.workers}: must be 1 or more")


@dataclass
class TrainTexels(TexelRun):
    """`train.py`."""

    texture: str | None = None  # a built-in example instead of `images`; with neither, kiwi
    labels: str | None = None  # a folder of label images to learn from, for any of the pictures

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.images is not None and self.texture is not None:
            raise TexeltorchError("give images= or texture=, not both")
        if self.labels is not None and self.images is None:
            raise TexeltorchError("labels= needs the pictures that they belong to: images=FILE, DIR or GLOB")
        if self.images is None and self.texture is None:
            self.texture = "kiwi"


@dataclass
class EvaluateTexels(TexelRun):
    """`evaluate.py`."""

    model: str | None = None  # outline `images` with this model.pt
    labels: str | None = None  # or measure this folder of label images
    dataset: str | None = None  # or run the paper's protocol on this folder of textures
    train_on: TrainOn = TrainOn.each
    shards: int = 1  # split `images` into this many parts
    shard: int | None = None  # do only this part, from 0; None does what is missing and joins the tables

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(source is not None for source in (self.model, self.labels, self.dataset)) != 1:
            raise TexeltorchError(
                "give one of: model=RUN/model.pt images=DIR, labels=DIR images=DIR, or dataset=DIR"
            )
        if self.dataset is not None:
            if self.images is not None or self.shards != 1:
                raise TexeltorchError("dataset= takes neither images= nor shards=")
            self.refuse_changes([MeasureSettings, ExportSettings], "with dataset=, which only scores")
        elif self.images is None and self.model is not None:
            raise TexeltorchError("model= needs the pictures to outline: images=FILE, DIR or GLOB")
        else:
            self.refuse_changes([LearnSettings], "here: it is a setting of learning", but=ExtractSettings)
        if self.parts_csv and self.labels is not None:
            raise TexeltorchError("parts_csv=true needs a model to match the parts, and labels= has none")
        if self.shards < 1:
            raise TexeltorchError(f"shards={self.shards}: must be 1 or more")
        if self.shard is not None and not 0 <= self.shard < self.shards:
            raise TexeltorchError(f"shard={self.shard}: must be from 0 to shards - 1 = {self.shards - 1}")


@dataclass
class TrainClasses(ReadSettings, ClassifySettings, Run):
    """`train.py task=classify`."""

    def __post_init__(self) -> None:
        for group in (ClassifySettings, ReadSettings):
            part(self, group)


@dataclass
class EvaluateClasses(ReadSettings, ProtocolSettings, ClassifySettings, Run):
    """`evaluate.py task=classify`."""

    model: str | None = None
    dataset: str | None = None

    def __post_init__(self) -> None:
        for group in (ClassifySettings, ProtocolSettings, ReadSettings):
            part(self, group)
        if self.model is not None:
            self.refuse_changes([ClassifySettings, ProtocolSettings], "on a model that is already learned")


DECIMAL_SETTINGS = {field.name for field in fields(TexelRun) if re.search(r"(?<!\[)float", str(field.type))}
SCHEMAS: dict[str, dict[str, type[Run]]] = {
    "train": {"texels": TrainTexels, "classify": TrainClasses},
    "evaluate": {"texels": EvaluateTexels, "classify": EvaluateClasses},
}
