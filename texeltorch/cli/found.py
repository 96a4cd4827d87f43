"""What a model found in a picture, before any filter: kept so that it can be measured again."""

from dataclasses import fields
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from texeltorch.files import RUN_MARK, replacing
from texeltorch.images.picture import Picture
from texeltorch.measurement.runs import run_starts
from texeltorch.texels.result import Texels

SAVED_AS_THEY_ARE = [
    field.name for field in fields(Texels) if field.name not in ("picture", "labels", "find_parts")
]


def found_path(folder: Path, name: str) -> Path:
    """Where the texels of the picture with this output name lie."""
    return folder / RUN_MARK / "found" / f"{name}.npz"


def write_found(path: Path, texels: Texels) -> None:
    """Save all but the picture. The labels go as runs, which is quicker than compressing them."""
    starts = run_starts(texels.labels)
    arrays = {name: value for name in SAVED_AS_THEY_ARE if (value := getattr(texels, name)) is not None}
    lengths = np.diff(starts, append=texels.labels.size).astype(np.int32)
    with replacing(path) as partial:
        np.savez(partial, values=texels.labels.flat[starts], lengths=lengths, **arrays)


def read_found(path: Path, picture: Picture) -> Texels | None:
    """Undo `write_found`; None if the file is gone, damaged, or of a picture of another size."""
    try:
        with np.load(path) as saved:
            labels = np.repeat(saved["values"], saved["lengths"]).reshape(picture.shape)
            known = {name: saved[name] for name in SAVED_AS_THEY_ARE if name in saved}
        known = {name: value if value.ndim else value.item() for name, value in known.items()}
        known["kind_names"] = tuple(map(str, known.get("kind_names", ())))
        return Texels(picture, labels, **known)
    except (OSError, ValueError, EOFError, BadZipFile):
        return None
