"""The time of every feature, as a ratio to a baseline measured in the same run.

    python -m benchmarks [python features stages scaling commands trees sam huge] [--device cuda]

Without a group, all but the last two run: `sam` needs the extra [peers], and `huge` has 100 megapixels.
Pictures are rendered with seeds that nothing was tuned on. Times are CPU time on one thread, or wall time
where a row says so or the device is a GPU.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage.measure import regionprops_table
from threadpoolctl import threadpool_limits

import texeltorch
from benchmarks import trees
from benchmarks.bench import Bench, command
from benchmarks.sam import segment_anything
from benchmarks.timing import cost_of, recipe
from texeltorch.detection.extraction import score_picture
from texeltorch.detection.selection import select
from texeltorch.discovery.self_training import STEPS
from texeltorch.discovery.survey import Survey, decided
from texeltorch.images.render import render
from texeltorch.measurement.options import MeasureSettings
from texeltorch.models.finishing import Painted, completed, judge
from texeltorch.models.learning import learn_kinds
from texeltorch.napari.project import Project
from texeltorch.network.tuning import tune
from texeltorch.network.unet import Network
from texeltorch.reports.options import ExportSettings
from texeltorch.reports.outputs import write_picture
from texeltorch.segmentation.segmenters import Segmenter
from texeltorch.views.pyramid import Pyramid

TRAIN, EVALUATE = (Path(__file__).parents[1] / name for name in ("train.py", "evaluate.py"))
SHAPES = ("area", "centroid", "perimeter", "axis_major_length", "feret_diameter_max", "solidity")
KINDS = ["kiwi", "pills", "buttons"] * 4
STATES = range(2, 7)


def python(bench):
    row, model = bench.row, bench.model
    row("Extraction, with its table", lambda: model.extract(bench.small).table, repeats=9)
    row("Extraction, `refine=false`", lambda: bench.plain.extract(bench.small).table, repeats=5)
    row("Learning", lambda: bench.learn(bench.train))
    row("Learning, `refine=false`", lambda: bench.learn(bench.train, refine=False), repeats=5)
    labels = render("kiwi", 100, diameter=34).labels
    row("Learning from all labels", lambda: bench.learn(bench.train, labels=labels))
    row(
        "Learning from ten outlines",
        lambda: bench.learn(bench.train, labels=labels * (labels > labels.max() - 10), partial=True),
    )
    row("Loading a model", lambda: texeltorch.load(bench.folder / "model.pt", bench.device))
    for size, path in (("", bench.small), (", 0.77 megapixels", bench.large)):
        texels = model.extract(path)
        row(
            f"Measuring{size}",
            lambda texels=texels: replace(texels).table,
            lambda texels=texels: regionprops_table(texels.labels, properties=SHAPES),
            "scikit-image's `regionprops_table`",
        )
        exports = "out", texels, MeasureSettings(), ExportSettings(rois=True, coco=True)
        row(
            f"Labels, overlay, ROIs and COCO{size}", lambda given=exports: write_picture(bench.folder, *given)
        )

    pictures = [render(kind, seed, shape=(200, 200)).picture for seed, kind in enumerate(KINDS)]
    row(
        "Learning classes from 12 pictures",
        lambda: texeltorch.learn_classes(pictures, KINDS, device=bench.device),
    )
    classifier = texeltorch.learn_classes(pictures, KINDS, device=bench.device)
    row("Classifying", lambda: classifier.predict([bench.small]), repeats=5)
    row("Classifying 0.77 megapixels", lambda: classifier.predict([bench.large]), repeats=5)


def features(bench):
    """Kinds, parts, intervals and the plugin."""
    row, texels = bench.row, bench.model.extract(bench.small)
    first, second = (bench.saved(f"mixture/{seed}", render("mixture", seed)) for seed in (105, 106))
    model = bench.learn(first)
    row(f"Learning {len(model.kinds)} kinds", lambda: bench.learn(first), repeats=1)
    row("Extraction of those kinds, with its table", lambda: model.extract(second).table, repeats=9)
    row("The table of parts", lambda: replace(texels).parts, repeats=9)
    row("D-values with their intervals", texels.summary, repeats=9)

    project = Project(first.parent)
    project.outline(lambda _: None, model)

    def round_trip():
        editor = project.editor(project.files[0])
        editor.labels[editor.labels == 1] = 0
        project.store(project.files[0], editor)
        project.learn(lambda _: None)
        project.save(lambda _: None)

    row("The plugin: fix one texel, learn, outline two pictures and save", round_trip, repeats=1)
    project.close()


def stages(bench):
    """The steps of learning and extraction."""
    row, model, pyramid = bench.row, bench.model, Pyramid(bench.view.picture)
    prior, tuned = Segmenter(Network.prior(model.device).frozen()), model.segmenter

    def discover():
        return decided([Survey.of(pyramid, pyramid.busiest(), prior, model.scorer)])

    def score():
        return score_picture(pyramid, tuned, model.scorer, model.density, None, model.widest, 0)

    surveys, scored = discover(), score()
    chosen = select(scored.candidates, scored.scores, 0)
    painted = Painted.of(pyramid, scored.candidates, chosen)
    row("Learning: one discovery", discover)
    row(
        "Learning: tuning",
        lambda: [*tune(Network.prior(model.device), surveys[0].examples(), sum(STEPS), 0)],
        repeats=1,
    )
    row(
        "Learning: kinds and their unions, with EM",
        lambda: learn_kinds(surveys, model.settings, model.device),
    )
    row("Extraction: candidates and their scores", score)
    row(
        "Extraction: parts and matching",
        lambda: judge(model.kinds, model.scorer, scored, chosen, painted, True),
    )
    row("Extraction: completion", lambda: completed(painted, [model.kinds[0].template], 0 * chosen, 1))


def _extraction(bench, picture):
    return lambda: bench.model.extract(picture).table


def scaling(bench):
    row, small, large = bench.row, _extraction(bench, bench.small), _extraction(bench, bench.large)
    row("Extraction, 0.77 megapixels", large, small, "A tenth of the pixels")
    tiled = np.tile(np.asarray(Image.open(bench.large)), (2, 5, 1))
    row("Extraction, 7.7 megapixels", _extraction(bench, tiled), large, "A tenth of the pixels", 2)
    sparse = bench.saved("sparse", render("kiwi", 103, diameter=34, cover=0.066))
    row("Extraction, ten times the texels", small, _extraction(bench, sparse), "A sparse picture")
    halved = bench.saved("halved", render("kiwi", 104, diameter=17))
    row("Extraction at half the magnification", _extraction(bench, halved), small, "The learned one")
    many = [render("kiwi", seed, diameter=34).picture for seed in range(110, 120)]
    row(
        "Extraction, ten pictures",
        lambda: [one.table for one in bench.model.extract_many(many)],
        small,
        "One",
    )
    for what, images, against in (
        ("ten times the pixels", bench.large, "320×240"),
        ("ten pictures", many, "One"),
    ):
        row(
            f"Learning, {what}",
            lambda images=images: bench.learn(images),
            lambda: bench.learn(bench.train),
            against,
            1,
        )


def huge(bench):
    tile = np.asarray(Image.open(bench.large))
    work, tenth = (_extraction(bench, np.tile(tile, (rows, 13, 1))) for rows in (10, 1))
    bench.row("Extraction, 100 megapixels", work, tenth, "A tenth of the pixels", 1)


def commands(bench):
    device, start = f"device={bench.device}", (command("-c", "import torch"), "`import torch`")
    outline = EVALUATE, f"model={bench.folder / 'model.pt'}", device
    bench.row("`--help`", command(TRAIN, "--help"), *start)
    bench.row("A mistyped option", command(TRAIN, "mistyped=1", status=1), *start)
    for size, path in (("320×240", bench.small), ("0.77 megapixels", bench.large)):
        bench.row(f"`train.py`, {size}", command(TRAIN, f"images={path}", device), *start, 1)
        bench.row(
            f"`evaluate.py`, {size}", command(*outline, f"images={path}", "rois=true", "coco=true"), *start, 1
        )
    tile, photo = render("kiwi", 107, shape=(750, 1000), diameter=60), bench.folder / "photo.jpg"
    Image.fromarray(np.tile(tile.picture.pixels, (4, 4, 1))).save(photo, quality=92)
    run = bench.folder / "photo"
    for what, words in (
        ("`train.py`", (TRAIN, f"out={run}")),
        ("`evaluate.py`", (EVALUATE, f"model={run / 'model.pt'}")),
    ):
        work = command(*words, f"images={photo}", device)
        bench.row(f"{what}, 12 megapixels", work, lambda: recipe(photo, 60), "The recipe on that photo", 1)
    labelled = command(TRAIN, f"images={photo}", f"labels={run / 'labels'}", "parts_csv=true", device)
    bench.row("The same photo from its labels, with `parts_csv`", labelled, *start, 1)
    bench.row("`train.py task=classify`", command(TRAIN, "task=classify", device), *start, 1)

    def train(states):
        return command(TRAIN, "-m", f"images={bench.train}", f"K={states}", device)

    swept = train(",".join(map(str, STATES)))
    bench.row(
        "`train.py -m K=2,3,4,5,6`", swept, lambda: [train(K)() for K in STATES], "Five separate runs", 1
    )
    for seed in range(200):
        folder = bench.saved(f"many/{seed}", render("kiwi", 200 + seed, diameter=34)).parent
    shared, alone = (command(*outline, f"images={folder}", *workers) for workers in ([], ["workers=1"]))
    bench.row(f"200 pictures on {os.cpu_count()} cores, wall time", shared, alone, "One core", wall=True)


def sam(bench):
    peer = segment_anything(bench.device)
    cost = cost_of(lambda: peer(bench.small))
    bench.show("SAM 2.1 tiny", cost, cost_of(lambda: recipe(bench.small), 15), "The recipe")
    bench.show("Extraction, with its table", cost_of(_extraction(bench, bench.small), 15), cost, "SAM")
    bench.show("Learning", cost_of(lambda: bench.learn(bench.train), 3), cost, "SAM")


GROUPS = {
    "python": python,
    "features": features,
    "stages": stages,
    "scaling": scaling,
    "commands": commands,
    "trees": trees.report,
    "sam": sam,
    "huge": huge,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", default=[*GROUPS][:-2])
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"{unknown.pop()} is not one of {', '.join(GROUPS)}")
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.device)
        for group in arguments.groups:
            GROUPS[group](bench)


if __name__ == "__main__":
    main()
