"""TensorBoard logs. Every run uses the same tags, so that the runs of a sweep share their plots."""

from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

HISTOGRAM = "histogram/"  # the values under a tag that starts so are a sample, not a curve


def log_run(
    folder: Path,
    curves: Mapping[str, Sequence[float] | Mapping[int, float]] | None = None,
    pictures: Mapping[str, np.ndarray] | None = None,
    settings: Mapping[str, Any] | None = None,
    scores: Mapping[str, float] | None = None,
) -> None:
    """Write the log of the run in `folder`, replacing its earlier one.

    A curve is a list of values or a mapping from step to value, and a picture is (H, W, 3) uint8.
    `settings` and `scores` make the run's row in the HParams tab.
    """
    earlier = list(folder.glob("events.out.tfevents.*"))
    with SummaryWriter(str(folder)) as writer:
        for tag, values in (curves or {}).items():
            if not tag.startswith(HISTOGRAM):
                for step, value in values.items() if isinstance(values, Mapping) else enumerate(values):
                    writer.add_scalar(tag, value, step)
            elif len(values):
                writer.add_histogram(tag, np.asarray(values), 0, bins="sturges")
        for tag, picture in (pictures or {}).items():
            writer.add_image(tag, picture, 0, dataformats="HWC")
        if scores:
            finals = {f"final/{name}": value for name, value in scores.items()}
            # The first part is left out. It would fix the tab's columns, for all runs, to this one's.
            _, *session = hparams({name: _plain(value) for name, value in (settings or {}).items()}, finals)
            for summary in session:
                writer.file_writer.add_summary(summary)
            for tag, value in finals.items():
                writer.add_scalar(tag, value)
    for path in earlier:
        path.unlink()


def _plain(value: Any) -> bool | int | float | str:
    if isinstance(value, Enum):
        return value.name
    return value if isinstance(value, int | float) else str(value)
