"""Clocks, and the baseline that times are divided by."""

import resource
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import psutil
import torch
from PIL import Image
from scipy import ndimage
from skimage import color, feature, filters, segmentation


class Cost(NamedTuple):
    cpu: float  # s, of this process and those it starts
    wall: float  # s
    memory: float  # MB, the peak of those it starts or else of this process


def cost_of(work, repeats=1):
    """The median of some runs."""
    return median([_once(work) for _ in range(repeats)])


def median(costs):
    return Cost(*np.median(costs, 0))


def _once(work):
    process, peak, done = psutil.Process(), [0], threading.Event()

    def watch():
        while not done.wait(0.05):
            with suppress(psutil.Error):
                peak.append(sum(p.memory_info().rss for p in process.children(recursive=True) or [process]))

    def cpu():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.thread_time() + children.ru_utime + children.ru_stime

    watcher = threading.Thread(target=watch)
    watcher.start()
    started = cpu(), time.perf_counter()
    try:
        work()
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        return Cost(
            cpu() - started[0],
            time.perf_counter() - started[1],
            (max(peak) or process.memory_info().rss) / 1e6,
        )
    finally:
        done.set()
        watcher.join()


def recipe(path, diameter=40):
    """The ImageJ and scikit-image recipe: threshold, fill holes, and a watershed of the distance map."""
    lightness = ndimage.gaussian_filter(color.rgb2lab(np.asarray(Image.open(path).convert("RGB")))[..., 0], 1)
    objects = ndimage.binary_fill_holes(lightness < filters.threshold_otsu(lightness))
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(objects), 1)
    peaks = feature.peak_local_max(depth, min_distance=diameter // 3, threshold_abs=1, exclude_border=False)
    seeds = np.zeros(objects.shape, int)
    seeds[tuple(peaks.T)] = 1 + np.arange(len(peaks))
    return segmentation.watershed(-depth, seeds, mask=objects)
