"""COCO JSON with run-length masks, which keep holes and split texels exactly."""

import itertools
import json
from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np

from texeltorch.measurement.runs import boxes, find_runs
from texeltorch.texels.result import Texels


def annotations(texels: Texels) -> list[dict[str, Any]]:
    """One picture's annotations, still without their ids."""
    count, (height, width) = len(texels), texels.labels.shape
    runs = find_runs(texels.labels.T)  # COCO counts down the columns
    left, top, right, bottom = boxes(runs, count)
    frames = np.stack([left, top, right - left, bottom - top], axis=1).tolist()
    areas = np.bincount(runs.index, runs.stop - runs.start, count).astype(int).tolist()
    edges = (runs.row[:, None] * height + np.stack([runs.start, runs.stop], axis=1)).ravel()
    bounds = 2 * np.searchsorted(runs.index, np.arange(count + 1))
    known, found = {"score": texels.scores.tolist(), "probability": texels.probabilities.tolist()}, []
    for i, (number, kind) in enumerate(zip(texels.numbers.tolist(), texels.kinds.tolist(), strict=True)):
        counts = np.diff([0, *edges[bounds[i] : bounds[i + 1]], height * width]).tolist()
        mask = {"size": [height, width], "counts": _packed(counts if counts[-1] else counts[:-1])}
        entry = {"category_id": kind, "label": number, "segmentation": mask}
        entry |= {"bbox": frames[i], "area": areas[i]}
        found.append(entry | {name: values[i] for name, values in known.items() if np.isfinite(values[i])})
    return found


def write_coco(
    stream: TextIO,
    images: list[dict[str, Any]],
    kinds: Iterable[tuple[int, str]],
    masks: Iterable[list[dict[str, Any]]],
) -> None:
    """Write the images (file_name, height, width) and their `annotations`, one picture's at a time."""
    head = {
        "info": {"description": "Texels outlined by texeltorch"},
        "categories": [{"id": kind, "name": title} for kind, title in kinds or [(1, "texel")]],
        "images": [{"id": number, **image} for number, image in enumerate(images, 1)],
    }
    stream.write(json.dumps(head).removesuffix("}") + ', "annotations": [')
    ids = itertools.count(1)
    for image_id, entries in enumerate(masks, 1):
        for entry in entries:
            number = next(ids)
            whole = {"id": number, "image_id": image_id, "iscrowd": 0, **entry}
            stream.write(("\n" if number == 1 else ",\n") + json.dumps(whole))
    stream.write("\n]}\n")


def _packed(counts: list[int]) -> str:
    """COCO's text form: from the fourth count on, the change from two before; five bits to a character.

    pycocotools would do this only from a full-size mask or with a compiled dependency.
    """
    characters = []
    for i, count in enumerate(counts):
        value = count - counts[i - 2] if i > 2 else count
        while not -16 <= value < 16:
            characters.append(80 + (value & 31))
            value >>= 5
        characters.append(48 + (value & 31))
    return bytes(characters).decode()
