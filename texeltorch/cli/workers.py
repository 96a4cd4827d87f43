"""One job for each item, on as many cores as pay."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import TypeVar

import joblib
import psutil
import torch

from texeltorch.errors import TexeltorchError

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_A_POOL = 12.0  # seconds of work left; starting a worker, which imports PyTorch, takes about four
WARM_UP = 2.0  # seconds of the first item that go to imports, and say nothing of the pace
# Processes on one GPU. While one has the GPU the others segment on the CPU; more would only queue.
GPU_WORKERS = 4
CUDA_CONTEXT = 1 << 30  # bytes of GPU memory that a process takes before its first tensor, rounded up


def in_parallel(
    job: Callable[[Item], Result], items: Sequence[Item], workers: int | None, device: torch.device
) -> Iterator[Result]:
    """Yield `job(item)` for every item as it finishes, with only a few items in flight.

    With `workers=None` the items are done here until their pace shows that workers would pay, and the
    rest on every core that the memory allows. Workers start afresh and are never forked, which neither
    CUDA nor OpenMP survives.
    """
    done = 0
    while workers is None and done < len(items):
        start = time.monotonic() + (0 if done else WARM_UP)
        yield job(items[done])
        done += 1
        if (time.monotonic() - start) * (len(items) - done) > WORTH_A_POOL:
            workers = _affordable_workers(device)
    rest = items[done:]
    workers = min(workers or 1, len(rest))
    if workers <= 1:
        yield from map(job, rest)
        return
    options = {"inner_max_num_threads": 1, "initializer": _follow, "initargs": (os.getpid(),)}
    try:
        with joblib.parallel_config("loky", **options):
            pool = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
            results = pool(map(joblib.delayed(job), rest))
        yield from results
    except BrokenExecutor:
        raise TexeltorchError(
            f"one of {workers} workers was killed, most likely for lack of memory: run again with workers=1"
        ) from None


def _affordable_workers(device: torch.device) -> int:
    """The number of cores, or fewer if that many copies of this process at its peak would not fit."""
    limits = [joblib.cpu_count(), psutil.virtual_memory().available // _peak_memory()]
    if device.type != "cpu":
        limits.append(GPU_WORKERS)
    if device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(device)
        limits.append(free // (torch.cuda.max_memory_reserved(device) + CUDA_CONTEXT))
    return max(1, min(limits))


def _peak_memory() -> int:
    """The most bytes that this process has held."""
    if psutil.WINDOWS:
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)


def _follow(parent: int) -> None:
    """In a worker: leave Ctrl-C to the parent, and end when the parent does, even if it is killed."""

    def end_with_parent() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
