"""The choice of the device that the tensors live on."""

import torch

from texeltorch.errors import TexeltorchError

GPU_BATCH = 8  # pictures; more launch fewer kernels each, and leave workers idle at the end of a folder


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """The device called `name`: auto (CUDA where there is a GPU, else the CPU), cpu, cuda, cuda:N or mps."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    counts = {"cpu": lambda: 1, "cuda": torch.cuda.device_count, "mps": torch.mps.device_count}
    kind, colon, index = str(name).partition(":")
    if kind not in counts or (colon and not index.isdecimal()):
        raise TexeltorchError(f"device={name} is not one of auto, cpu, cuda, cuda:N, mps")
    if int(index or 0) >= counts[kind]():
        raise TexeltorchError(f"device={name}: PyTorch finds no such device here; use device=cpu")
    return torch.device(kind, int(index)) if index else torch.device(kind)


def pictures_at_once(device: torch.device) -> int:
    """How many pictures make a batch. On the CPU one, so that no result depends on a picture's company."""
    return 1 if device.type == "cpu" else GPU_BATCH
