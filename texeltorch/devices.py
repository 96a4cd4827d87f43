"""The device that the tensors live on, and the arithmetic that is done there."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from texeltorch.errors import TexeltorchError


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """The device called `name`: auto (CUDA where there is a GPU, else the CPU), cpu, cuda or cuda:N."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    counts = {"cpu": lambda: 1, "cuda": torch.cuda.device_count}
    kind, colon, index = str(name).partition(":")
    if kind not in counts or (colon and not index.isdecimal()):
        raise TexeltorchError(f"device={name} is not one of auto, cpu, cuda, cuda:N")
    if int(index or 0) >= counts[kind]():
        raise TexeltorchError(f"device={name}: PyTorch finds no such device here; use device=cpu")
    return torch.device(kind, int(index)) if index else torch.device(kind)


@contextmanager
def own_numerics() -> Iterator[None]:
    """PyTorch's defaults, whatever the caller has set: float32 on the CPU, no autocast, no inference mode."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
