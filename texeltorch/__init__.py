"""Learn the repeated element of a picture without labels, then outline and measure every instance.

    model = texeltorch.learn("pebbles.jpg")
    texels = model.extract("more pebbles.jpg")  # .labels, .table

The names below are imported on first use, so that `--help` does not wait for PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from texeltorch.errors import NothingRepeatsError, TexeltorchError

if TYPE_CHECKING:
    from texeltorch.classification.classifier import Classifier, learn_classes
    from texeltorch.images.annotations import Annotation
    from texeltorch.models.learning import learn
    from texeltorch.models.model import TexelModel
    from texeltorch.segmentation.tree import segment
    from texeltorch.storage import load
    from texeltorch.texels.result import Texels

__version__ = "0.3.0"
__all__ = [
    "Annotation",
    "Classifier",
    "NothingRepeatsError",
    "TexelModel",
    "Texels",
    "TexeltorchError",
    "learn",
    "learn_classes",
    "load",
    "segment",
]

_MODULES = {
    "Annotation": "images.annotations",
    "learn": "models.learning",
    "TexelModel": "models.model",
    "Texels": "texels.result",
    "learn_classes": "classification.classifier",
    "Classifier": "classification.classifier",
    "load": "storage",
    "segment": "segmentation.tree",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
