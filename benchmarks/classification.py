"""Accuracy and CPU time of texture classification, against multi-scale LBP and a pretrained ResNet-18.

    pip install ".[peers]"
    python -m benchmarks.classification DIR        # DIR/<class>/<picture>

Every method gets the splits of `evaluate.py task=classify dataset=DIR` and one thread. The changed test
pictures are those of the first split. A time runs from the file to the class, in process CPU time.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from skimage.feature import local_binary_pattern

from texeltorch.classification.classifier import MOST_TREES, fit, read_trees, training_trees
from texeltorch.classification.folders import find_classes
from texeltorch.classification.settings import ClassifySettings, ProtocolSettings, Rule
from texeltorch.evaluation.classification import halvings

REDUCTIONS = (24, 12, 6)  # models per class
TIMED_PICTURES, TIMED_AT_ONCE = 64, 8


def resized(image, across, down):
    return image.resize((round(image.width * across), round(image.height * down)), Image.Resampling.LANCZOS)


def turned(image, degrees=30):
    """Turned, and cut to the central square that has no empty corner."""
    half = min(image.size) / (np.cos(np.radians(degrees)) + np.sin(np.radians(degrees))) / 2 - 1
    x, y = image.width / 2, image.height / 2
    return image.rotate(degrees, Image.Resampling.BICUBIC).crop((x - half, y - half, x + half, y + half))


# Made with Pillow, and unlike the augmentations that the classifier trains on.
CHANGES = {
    "Turned 30°": turned,
    "×0.7": lambda image: resized(image, 0.7, 0.7),
    "×1.4": lambda image: resized(image, 1.4, 1.4),
    "Turned 70°, tilted 45°": lambda image: resized(turned(image, 70), 0.85, 1.2),
}


class Lbp:
    """Rotation-invariant uniform patterns at three radii; the nearest neighbour by chi-squared."""

    def describe(self, images):
        return [np.concatenate([self.histogram(image, radius) for radius in (1, 2, 3)]) for image in images]

    def histogram(self, image, radius):
        codes = local_binary_pattern(np.asarray(image.convert("L")), 8 * radius, radius, "uniform")
        return np.bincount(codes.astype(int).ravel(), minlength=8 * radius + 2) / codes.size

    describe_training = describe

    def learn(self, rows, labels):
        known = np.array(rows)

        def predict(rows):
            return [labels[((row - known) ** 2 / (row + known + 1e-12)).sum(1).argmin()] for row in rows]

        return {"Multi-scale LBP, χ² nearest neighbour": predict}


class ResNet:
    """The pooled features of ImageNet's ResNet-18 at 224x224, standardised; logistic regression."""

    def __init__(self):
        self.weights = load_file(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors"))

    def layer(self, x, convolution, norm, stride=1):
        kernel = self.weights[f"{convolution}.weight"]
        moments = [
            self.weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias")
        ]
        return F.batch_norm(F.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2), *moments)

    def describe(self, images):
        pixels = np.stack(
            [image.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR) for image in images]
        )
        x = (torch.from_numpy(pixels) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
            [0.229, 0.224, 0.225]
        )
        x = F.max_pool2d(self.layer(x.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu_(), 3, 2, 1)
        for stage, block in np.ndindex(4, 2):
            at, stride = f"layer{stage + 1}.{block}.", 2 if stage and not block else 1
            y = self.layer(self.layer(x, at + "conv1", at + "bn1", stride).relu_(), at + "conv2", at + "bn2")
            x = (
                y + (x if stride == 1 else self.layer(x, at + "downsample.0", at + "downsample.1", 2))
            ).relu_()
        return list(x.mean((2, 3)))

    describe_training = describe

    def learn(self, rows, labels):
        rows, labels = torch.stack(rows), torch.from_numpy(labels)
        mean, spread = rows.mean(0), rows.std(0) + 1e-6
        linear = torch.nn.Linear(rows.shape[1], int(labels.max()) + 1)
        optimiser = torch.optim.LBFGS(linear.parameters(), max_iter=200, line_search_fn="strong_wolfe")

        def loss():
            optimiser.zero_grad()
            value = F.cross_entropy(linear((rows - mean) / spread), labels, reduction="sum")
            value = value + linear.weight.square().sum() / 2
            value.backward()
            return value

        optimiser.step(loss)
        name = "Pretrained ResNet-18, logistic regression"
        return {name: lambda rows: linear((torch.stack(rows) - mean) / spread).argmax(1).tolist()}


class Trees:
    """This package: the default, the paper's rule, and that rule after K-medoid reduction."""

    def __init__(self, viewpoints, with_paper):
        self.viewpoints, self.with_paper = viewpoints, with_paper

    def describe(self, images):
        return [read_trees(image, 1) for image in images]

    def describe_training(self, images):
        return [read_trees(image, self.viewpoints) for image in images]

    def learn(self, pictures, labels):
        default = fit(pictures, labels.tolist(), ClassifySettings(device="cpu"))
        grey, colour = (model and replace(model, detector=None) for model in (default.grey, default.colour))
        closed = replace(default, grey=grey, colour=colour, rejects_noise=False)
        classifiers = {"Default": default, "Default, reject=false": closed}
        if self.with_paper:
            paper = fit(
                pictures, labels.tolist(), ClassifySettings(rule=Rule.paper, reject=False, device="cpu")
            )
            classifiers["The paper's rule, all models"] = paper
            for count in REDUCTIONS:
                grey, colour = (
                    j and replace(j, nets=j.nets.reduced(count)) for j in (paper.grey, paper.colour)
                )
                classifiers[f"The paper's rule, {count} models per class"] = replace(
                    paper, grey=grey, colour=colour
                )
        return {
            name: lambda pictures, own=own: own.classify(trees[0] for trees in pictures).labels
            for name, own in classifiers.items()
        }


def described(describe, paths, change=lambda image: image):
    chunks = (paths[at : at + TIMED_AT_ONCE] for at in range(0, len(paths), TIMED_AT_ONCE))
    return [row for chunk in chunks for row in describe([change(Image.open(path)) for path in chunk])]


def report_rejection(paths, labels, splits, names):
    """Leave each class out of training in turn, in every split."""
    pictures, rng = training_trees(paths), np.random.default_rng(0)
    odd = [np.full((200, 200), level) for level in (0, 128, 255)] + [rng.integers(0, 256, (200, 200))]
    odd += [
        rng.normal(128, sd, shape) for sd in (2, 10, 40) for shape in ((64, 64), (200, 200), (480, 640, 3))
    ]
    odd = [read_trees(pixels.clip(0, 255).astype(np.uint8), 1)[0] for pixels in odd]
    print(
        "| Left out | Its pictures rejected (%) | Others named rightly (%) | Blanks and noise rejected (%) |"
    )
    print("|---" * 4 + "|")
    table = []
    for left_out, name in enumerate(names):
        rows = []
        for train, test in splits:
            train, test = train[labels[train] != left_out], test[labels[test] != left_out]
            classifier = fit(
                [pictures[i] for i in train], labels[train].tolist(), ClassifySettings(device="cpu")
            )
            groups = (
                [pictures[i][0] for i in np.flatnonzero(labels == left_out)],
                [pictures[i][0] for i in test],
                odd,
            )
            unknown, known, others = (
                np.array(classifier.names(classifier.classify(g).labels)) for g in groups
            )
            rows.append(
                [
                    np.equal(unknown, None).mean(),
                    np.mean(known == labels[test]),
                    np.equal(others, None).mean(),
                ]
            )
        table.append(100 * np.mean(rows, 0))
        print("| {} | {:.1f} | {:.2f} | {:.0f} |".format(name, *table[-1]), flush=True)
    print("| Mean | {:.1f} | {:.2f} | {:.0f} |".format(*np.mean(table, 0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument(
        "--skip-paper", action="store_true", help="leave out the paper's rule, the slowest part"
    )
    parser.add_argument("--train-per-class", type=int, help="learn from only so many pictures of each class")
    parser.add_argument("--rejection", action="store_true", help="only leave each class out in turn")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    classes = find_classes(options.dataset)
    sizes = [len(own) for own in classes.values()]
    paths = np.array([picture.path for own in classes.values() for picture in own])
    labels = np.repeat(np.arange(len(sizes)), sizes)
    splits = list(halvings(sizes, ProtocolSettings(options.splits, options.train_per_class), seed=0))
    if options.rejection:
        return report_rejection(paths, labels, splits, classes)
    first_test = splits[0][1]

    accuracy, changed, timed = defaultdict(list), defaultdict(list), {}
    for method in (Lbp(), ResNet(), Trees(MOST_TREES // len(paths), not options.skip_paper)):
        rows = described(method.describe_training, paths)
        for split, (train, test) in enumerate(splits):
            predictors = method.learn([rows[index] for index in train], labels[train])
            for name, predict in predictors.items():
                accuracy[name].append(100 * np.mean(predict([rows[index] for index in test]) == labels[test]))
                print(f"{name}, split {split + 1}: {accuracy[name][-1]:.2f}%", flush=True)
            if split > 0:
                continue
            timed |= {name: (method.describe, predict) for name, predict in predictors.items()}
            for change in CHANGES.values():
                altered = described(method.describe, paths[test], change)
                for name, predict in predictors.items():
                    if not name.endswith("per class"):
                        changed[name].append(100 * np.mean(predict(altered) == labels[test]))

    # The methods take turns, so that they meet the same load on the machine.
    seconds = dict.fromkeys(timed, 0.0)
    sample = np.random.default_rng(0).permutation(paths[first_test])[:TIMED_PICTURES]
    for at in range(0, len(sample), TIMED_AT_ONCE):
        for name, (describe, predict) in timed.items():
            start = time.process_time()
            predict(described(describe, sample[at : at + TIMED_AT_ONCE]))
            seconds[name] += (time.process_time() - start) / len(sample)

    print("\n| Method | Accuracy (%) | CPU time per picture |\n|---|---|---|")
    for name, values in accuracy.items():
        spread = f" ± {np.std(values, ddof=1):.2f}" if len(values) > 1 else ""
        print(f"| {name} | {np.mean(values):.2f}{spread} | {1000 * seconds[name]:.1f} ms |")
    print(f"\n| Accuracy (%), first split | Unchanged | {' | '.join(CHANGES)} |")
    print("|---" * (len(CHANGES) + 2) + "|")
    for name, values in changed.items():
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in [accuracy[name][0], *values])} |")


if __name__ == "__main__":
    main()
