"""The time of every feature, as a ratio to a baseline measured in the same run.

    python -m benchmarks [python] [scaling] [commands] [trees] [--device cuda] [--huge]

Pictures are rendered with seeds that nothing was tuned on. Times are CPU time on one thread, or wall time
where a row says so or the device is a GPU. `--huge` adds a picture of 100 megapixels, which takes minutes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage.measure import regionprops_table

import texeltorch
from benchmarks import trees
from benchmarks.timing import cost_of, recipe
from texeltorch.images.render import render
from texeltorch.measurement.options import MeasureSettings
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.outputs import write_picture
from texeltorch.segmentation.cues import measure_cues
from texeltorch.segmentation.hierarchies import segment
from texeltorch.settings import LearnSettings
from texeltorch.texels.scoring import learn_scorer

ROOT = Path(__file__).parents[1]
SHAPES = ("area", "centroid", "perimeter", "axis_major_length", "feret_diameter_max", "solidity")


class Bench:
    """Pictures in a scratch folder, two models, and the printed table."""

    def __init__(self, folder, device):
        self.folder, self.device = folder, device
        self.view = render("kiwi", 100, diameter=34)
        self.train, self.small = (
            self.saved("train", self.view),
            self.saved("small", render("kiwi", 101, diameter=34)),
        )
        self.large = self.saved("large", render("kiwi", 102, shape=(759, 1012), diameter=34))
        self.model, self.plain = (self.learn(self.train, refine=refine) for refine in (True, False))
        self.model.save(folder / "model.pt")
        print("| What | Seconds | Peak MB | Times | Baseline |\n|---|---|---|---|---|")

    def saved(self, name, view):
        path = self.folder / f"{name}.png"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(view.picture.pixels).save(path, compress_level=1)
        return path

    def learn(self, images, **options):
        return texeltorch.learn(images, device=self.device, **options)

    def row(self, what, work, baseline=None, against="the recipe", repeats=1, wall=False):
        cost, clock = cost_of(work, repeats), int(wall or self.device != "cpu")
        if baseline is None:  # timed beside each row, as a machine's pace drifts
            baseline = cost_of(lambda: recipe(self.small), 9)
            against += f", {1000 * baseline[clock]:.0f} ms"
        ratio = cost[clock] / baseline[clock]
        print(f"| {what} | {cost[clock]:.3g} | {cost.memory:.0f} | {ratio:.3g} | {against} |", flush=True)
        return cost

    def command(self, *words):
        def work():
            with tempfile.TemporaryDirectory() as folder:
                ended = subprocess.run([sys.executable, *map(str, words)], cwd=folder, capture_output=True)
            if ended.returncode and "mistyped=1" not in words:
                raise RuntimeError(ended.stderr.decode())

        return work


def python(bench):
    row, model, labels = bench.row, bench.model, bench.view.labels
    rgb = torch.from_numpy(bench.view.picture.rgb()).permute(2, 0, 1).to(bench.device)
    row("Extraction, with its table", lambda: model.extract(bench.small).table, repeats=5)
    row("Extraction, `refine=false`", lambda: bench.plain.extract(bench.small).table, repeats=3)
    row("Learning", lambda: bench.learn(bench.train))
    row("Learning, `refine=false`", lambda: bench.learn(bench.train, refine=False), repeats=2)
    row("Segmentation, seven trees", lambda: segment(measure_cues(rgb)), repeats=3)
    regions = segment(measure_cues(rgb))
    members = regions.counterparts(torch.from_numpy(labels).to(bench.device), int(labels.max()))[0]
    row("The union, with its EM", lambda: learn_scorer(regions, members, LearnSettings()), repeats=3)
    row("Loading a model", lambda: texeltorch.load(bench.folder / "model.pt", bench.device), repeats=3)
    texels = model.extract(bench.small)
    regionprops = cost_of(lambda: regionprops_table(texels.labels, properties=SHAPES), 3)
    row("Measuring", lambda: replace(texels).table, regionprops, "scikit-image's `regionprops_table`", 3)
    exports = MeasureSettings(), ExportSettings(rois=True, coco=True)
    row(
        "Labels, overlay, ROIs and COCO",
        lambda: write_picture(bench.folder, "out", texels, *exports),
        repeats=3,
    )
    kinds = ["kiwi", "pills", "buttons"] * 4
    pictures = [render(kind, seed, shape=(200, 200)).picture for seed, kind in enumerate(kinds)]
    classifier = texeltorch.learn_classes(pictures, kinds, device=bench.device)
    row("Classifying one 320×240 picture", lambda: classifier.predict([bench.small]), repeats=3)

    def sweep(states):
        for K in states:
            bench.learn(bench.train, K=K, refine=False).extract(bench.small)

    row(
        "A sweep over K = 2…6, `refine=false`",
        lambda: sweep(range(2, 7)),
        cost_of(lambda: sweep([4])),
        "one run",
    )


def scaling(bench, huge=False):
    row, model = bench.row, bench.model
    small = cost_of(lambda: model.extract(bench.small).table, 3)
    large = row("Extraction, 10× the pixels", lambda: model.extract(bench.large).table, small, "320×240", 2)
    pixels = np.asarray(Image.open(bench.large))
    for tiles in ((2, 5), (10, 13)) if huge else ((2, 5),):
        tiled = np.tile(pixels, (*tiles, 1))
        row(
            f"Extraction, {tiled.size / 3e6:.0f} MP", lambda p=tiled: model.extract(p).table, large, "0.77 MP"
        )
    sparse = bench.saved("sparse", render("kiwi", 103, diameter=34, cover=0.066))
    few = cost_of(lambda: model.extract(sparse).table, 3)
    row("Extraction, 10× the texels", lambda: model.extract(bench.small).table, few, "a sparse picture", 3)
    halved = bench.saved("halved", render("kiwi", 104, diameter=17))
    row("Extraction at half the magnification", lambda: model.extract(halved).table, small, "the learned one")
    one = cost_of(lambda: bench.learn(bench.train))
    row("Learning, 10× the pixels", lambda: bench.learn(bench.large), one, "320×240")
    many = [render("kiwi", seed, diameter=34).picture for seed in range(110, 120)]
    row("Learning, 10 pictures", lambda: bench.learn(many), one, "one picture")


def commands(bench):
    row, command, device = bench.row, bench.command, f"device={bench.device}"
    train, evaluate = ROOT / "train.py", ROOT / "evaluate.py"
    start = cost_of(command("-c", "import torch"), 2)
    row("`--help`", command(train, "--help"), start, "`import torch`", 2)
    row("A mistyped option", command(train, "mistyped=1"), start, "`import torch`", 2)
    row("`train.py`, one picture", command(train, f"images={bench.train}", device), start, "`import torch`")
    outline = evaluate, f"model={bench.folder / 'model.pt'}", device
    row("`evaluate.py`, one picture", command(*outline, f"images={bench.small}"), start, "`import torch`")
    row("`train.py task=classify`", command(train, "task=classify", device), start, "`import torch`")
    for seed in range(200):
        folder = bench.saved(f"many/{seed}", render("kiwi", 200 + seed, diameter=34)).parent
    alone = cost_of(command(*outline, f"images={folder}", "workers=1"))
    what = f"200 pictures on {os.cpu_count()} cores, wall time"
    row(what, command(*outline, f"images={folder}"), alone, "one core", wall=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", default=["python", "scaling", "commands", "trees"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--huge", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.device)
        groups = {
            "python": lambda: python(bench),
            "scaling": lambda: scaling(bench, arguments.huge),
            "commands": lambda: commands(bench),
            "trees": lambda: trees.report(arguments.device),
        }
        for group in arguments.groups:
            groups[group]()


if __name__ == "__main__":
    main()
