"""Texel models of earlier format versions, in today's form."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from texeltorch.detection.scoring import Scorer
from texeltorch.detection.verdict import Assessor
from texeltorch.segmentation.patterns import PATTERNS
from texeltorch.segmentation.properties import PROPERTIES
from texeltorch.storage import to_state
from texeltorch.texels.kind import ROOT

EXEMPLARS = 64  # drawn from version 1's distribution, which was a mean and a deviation for each property
LAYERS = {
    "down_fine": "down.0",
    "down_middle": "down.1",
    "down_coarse": "bottom",
    "from_middle": "narrow.0",
    "from_coarse": "narrow.1",
    "up_fine": "up.0",
    "up_middle": "up.1",
}
# Columns of version 1's distribution. Its lengths were in working pixels, `zoom` to each of the picture's.
AREA, LOOKS = 0, [1, 6, 7, 2, 3, 4, 5]


def from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Keeps the network, union, template, levels and curves. It had no scorer, and gets the shipped one.

    Nor had it a background model, so its union names parts but does not reach the score.
    """
    old, zoom, weights = state["scorer"], state["zoom"], state["weights"]
    quantiles = torch.quasirandom.SobolEngine(len(old["mean"])).draw(EXEMPLARS, dtype=torch.float32)
    exemplars = old["mean"] + old["deviation"] * torch.special.ndtri(quantiles + 0.5 / EXEMPLARS)
    is_hinted = state["settings"]["diameter"] or state["settings"]["examples"]
    width = old["mean"][AREA] / 2 - math.log(zoom)
    if weights is not None:
        names = (name.partition(".") for name in weights)
        weights = {
            f"{LAYERS.get(layer, layer)}.{rest}": weights[f"{layer}.{rest}"] for layer, _, rest in names
        }
    kind = {
        "name": "",
        "share": 1.0,
        "root_mean": torch.full((len(ROOT),), math.nan, dtype=torch.float32),
        "root_covariance": torch.eye(len(ROOT), dtype=torch.float32),
        "union": old["union"]
        | {
            "columns": list(range(old["union"]["mean"].shape[1])),
            "generative": _widened(old["union"]["generative"]),
        },
        "background": None,
        "usual": F.pad(width[None], (2, 0), value=math.nan),
        "template": state["template"] | {"radius": state["template"]["radius"] / zoom},
        "portraits": None,
    }
    return {
        **{name: state[name] for name in ("settings", "diameter", "levels", "curves")},
        # A network that was tuned on parts sees nothing else; the weightless trees must be told.
        "widest": 2 * state["diameter"] if weights is None and is_hinted else math.inf,
        "weights": weights,
        "prior": None,
        "standardised": False,
        "density": {
            "weight": torch.full(
                (EXEMPLARS,), float(old["union"]["count"][0]) / EXEMPLARS, dtype=torch.float32
            ),
            "size": (exemplars[:, AREA] + math.log(4 / math.pi)) / 2 - math.log(zoom),
            "looks": F.pad(exemplars[:, LOOKS], (0, len(PATTERNS)), value=math.nan),
            "embedding": exemplars[:, :0],
            "centre": exemplars[:, :2] * math.nan,
            "index": torch.arange(EXEMPLARS),
        },
        "kinds": [kind],
        "ignored": [],
        "assessor": to_state(Assessor.shipped(weights is not None)),
        "usual": {},
        "scorer": to_state(Scorer.shipped(weights is not None)),
    }


def _widened(state: Any, name: str = "") -> Any:
    """Omega's state, with a standard Gaussian for each property that version 1 lacked."""
    if isinstance(state, dict):
        return {key: _widened(value, key) for key, value in state.items()}
    if name not in ("mean", "variance"):
        return state
    return F.pad(state, (0, len(PROPERTIES) - state.shape[1]), value=float(name == "variance"))
