"""One job for each item, on as many cores as pay."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed

import joblib
import psutil
import torch
from joblib.externals import loky
from threadpoolctl import threadpool_limits

from texeltorch.errors import TexeltorchError

# Seconds of work left from which helpers pay, if forked and if started afresh, which imports PyTorch anew.
WORTH_FORKING, WORTH_STARTING = 1.0, 10.0
# Processes on one GPU. While one has the GPU the others work on the CPU; more would only queue.
GPU_WORKERS = 4
CUDA_CONTEXT = 1 << 30  # bytes of GPU memory that a process takes before its first tensor, rounded up
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def in_parallel[Item, Result](
    job: Callable[[Item], Result], items: Sequence[Item], workers: int | None, device: torch.device
) -> Iterator[Result]:
    """Yield `job(item)` for every item as it finishes.

    With `workers=None` this process works alone until the pace shows that help would pay, and then a pool
    takes every core that the memory allows. Each of several items gets one thread wherever it runs, so that
    its sums, and with them its result, do not depend on who took it.
    """
    waiting, threads = deque(items), torch.get_num_threads()
    torch.set_num_threads(1 if len(items) > 1 else threads)
    try:
        with threadpool_limits(1 if len(items) > 1 else None, "blas"):
            while waiting and (workers or 1) == 1:
                start = time.monotonic()
                yield job(waiting.popleft())
                left = (time.monotonic() - start) * len(waiting)
                if workers is None and left > (WORTH_FORKING if _can_fork() else WORTH_STARTING):
                    workers = _affordable_workers(device)
            if workers and len(waiting) > 1:
                yield from _in_pool(job, waiting, min(workers, len(waiting)))
            else:
                yield from map(job, waiting)
    finally:
        torch.set_num_threads(threads)


def _can_fork() -> bool:
    """A GPU's driver does not survive a fork, nor do macOS's libraries. OpenMP does, on one thread."""
    return psutil.LINUX and not torch.accelerator.is_available()


def _in_pool[Item, Result](
    job: Callable[[Item], Result], items: Sequence[Item], helpers: int
) -> Iterator[Result]:
    others = set(multiprocessing.active_children())
    pool: Executor
    if _can_fork():
        pool = ProcessPoolExecutor(helpers, multiprocessing.get_context("fork"), _follow, (os.getpid(),))
    else:
        pool = loky.ProcessPoolExecutor(helpers, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD)
    try:
        yield from (future.result() for future in as_completed(pool.submit(job, item) for item in items))
        pool.shutdown()
    except BrokenExecutor:
        raise TexeltorchError(
            "a worker was killed, most likely for lack of memory: run again with workers=1"
        ) from None
    finally:
        for helper in set(multiprocessing.active_children()) - others:  # none is left if all went well
            helper.terminate()
        pool.shutdown()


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
