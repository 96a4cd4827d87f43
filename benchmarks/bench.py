"""What the groups of benchmarks share: pictures in a scratch folder, two models, and the printed table."""

import subprocess
import sys
import tempfile

from PIL import Image

import texeltorch
from benchmarks.timing import cost_of, median, recipe
from texeltorch.images.render import render


class Bench:
    def __init__(self, folder, device):
        self.folder, self.device = folder, device
        self.view = render("kiwi", 100, diameter=34)
        self.train = self.saved("train", self.view)
        self.small = self.saved("small", render("kiwi", 101, diameter=34))
        self.large = self.saved("large", render("kiwi", 102, shape=(759, 1012), diameter=34))
        self.model, self.plain = (self.learn(self.train, refine=refine) for refine in (True, False))
        self.model.save(folder / "model.pt")
        print("| What | Seconds | Peak MB | Against | Its seconds | Ratio |\n|---|---|---|---|---|---|")

    def saved(self, name, view):
        path = self.folder / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(view.picture.pixels).save(path, compress_level=1)
        return path

    def learn(self, images, **options):
        return texeltorch.learn(images, device=self.device, **options)

    def row(self, what, work, baseline=None, against="The recipe", repeats=3, wall=False):
        """Print the median cost of `work`. The `baseline` takes turns with it, as the pace drifts."""
        costs, others = [], []
        for _ in range(repeats):
            costs.append(cost_of(work))
            others += (
                [cost_of(baseline)] if baseline else [cost_of(lambda: recipe(self.small)) for _ in range(5)]
            )
        self.show(what, median(costs), median(others), against, wall)

    def show(self, what, cost, other, against, wall=False):
        seconds, its = (one.wall if wall or self.device != "cpu" else one.cpu for one in (cost, other))
        ratio = f"{seconds / its:.3g}" if seconds >= its else f"1/{its / seconds:.3g}"
        print(f"| {what} | {seconds:.3g} | {cost.memory:.0f} | {against} | {its:.3g} | {ratio} |", flush=True)


def command(*words, status=0):
    """Work that runs Python on these words in an empty folder."""

    def work():
        with tempfile.TemporaryDirectory() as folder:
            ended = subprocess.run([sys.executable, *map(str, words)], cwd=folder, capture_output=True)
        if ended.returncode != status:
            raise RuntimeError(ended.stderr.decode())

    return work
