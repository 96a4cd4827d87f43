"""The textures that need no download: rendered ones, and photographs from scikit-image's wheel."""

from texeltorch.errors import TexeltorchError
from texeltorch.images.painters import MOTIFS
from texeltorch.images.picture import Picture
from texeltorch.images.render import Rendering, render

__all__ = ["NAMES", "PHOTOGRAPHS", "RENDERED", "Rendering", "texture"]

RENDERED = tuple(MOTIFS)
PHOTOGRAPHS = ("coins", "gravel")
NAMES = RENDERED + PHOTOGRAPHS
VIEWS = 3


def texture(name: str) -> list[Rendering]:
    """Three labelled 320x240 views of a rendered texture, or one photograph without labels."""
    if name in RENDERED:
        return [render(name, seed) for seed in range(1, VIEWS + 1)]
    if name in PHOTOGRAPHS:
        from skimage import data

        return [Rendering(Picture(getattr(data, name)()[..., None], name=name), None, None)]
    raise TexeltorchError(f"texture={name}: choose one of {', '.join(NAMES)}")
