"""The protocol of ICPR 2006, section 4: seeded halvings of each class into training and test pictures."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texeltorch.classification.classifier import (
    Classifier,
    Name,
    Prediction,
    check_classes,
    fit,
    training_trees,
)
from texeltorch.classification.settings import ClassifySettings, ProtocolSettings
from texeltorch.devices import pick_device
from texeltorch.errors import TexeltorchError

log = logging.getLogger("texeltorch")


class Trial(NamedTuple):
    """One split, and what was learned on it."""

    classifier: Classifier
    test: np.ndarray  # (T,) indices into the set's pictures, taken class by class
    truth: np.ndarray  # (T,) columns of `classifier.classes`
    prediction: Prediction


@dataclass(frozen=True)
class Scores:
    """The results of one or more splits."""

    classes: list[Name]
    confusions: np.ndarray  # (splits, C, C + 1)

    @property
    def accuracies(self) -> np.ndarray:
        """(splits,): the share of test pictures named rightly. A rejected one counts as wrong."""
        return self.confusions.trace(axis1=1, axis2=2) / self.confusions.sum((1, 2))

    def metrics(self) -> dict[str, Any]:
        """For metrics.json. The sd is the sample's, over splits."""
        total, accuracies = self.confusions.sum(0), self.accuracies
        tested = total.sum(1)
        by_class = {str(self.classes[c]): float(total[c, c] / tested[c]) for c in np.flatnonzero(tested)}
        return {
            "accuracy": float(accuracies.mean()),
            "accuracy_sd": float(accuracies.std(ddof=1)) if len(accuracies) > 1 else None,
            "balanced_accuracy": float(np.mean([*by_class.values()])),
            "rejected": float(total[:, -1].sum() / total.sum()),
            "splits": accuracies.tolist(),
            "classes": by_class,
        }


def confusion(truth: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """(C, C + 1) counts at [true class, predicted class]; the last column is for no class."""
    return np.bincount(truth * (count + 1) + labels, minlength=count * (count + 1)).reshape(count, -1)


def halvings(
    sizes: Sequence[int], protocol: ProtocolSettings, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training and test indices for classes of these `sizes`, laid end to end; an odd picture tests.

    The test halves do not depend on `train_per_class`, so a sweep over it compares like with like.
    """
    rng = np.random.default_rng(seed)
    for _ in range(protocol.splits):
        shuffled = [rng.permutation(own) for own in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])]
        train = [own[: len(own) // 2][: protocol.train_per_class] for own in shuffled]
        yield np.concatenate(train), np.concatenate([own[len(own) // 2 :] for own in shuffled])


def trials(
    classes: Mapping[str, Sequence[Any]], settings: ClassifySettings, protocol: ProtocolSettings
) -> Iterator[Trial]:
    """Learn and test on each split of `classes` (sorted name: pictures). No test picture is learned from."""
    pick_device(settings.device)
    check_classes([*classes])
    for name, own in classes.items():
        if protocol.pictures_per_class not in (None, len(own)):
            raise TexeltorchError(
                f"the class {name} has {len(own)} pictures, not {protocol.pictures_per_class}"
            )
        if len(own) < 2:
            raise TexeltorchError(f"the class {name} has one picture: it needs one to learn and one to test")
    sizes = [len(own) for own in classes.values()]
    if (protocol.train_per_class or 0) > (most := max(sizes) // 2):
        log.warning(
            "train_per_class=%d, but no training half has more than %d", protocol.train_per_class, most
        )
    labels = np.repeat(np.arange(len(sizes)), sizes)
    pictures = training_trees([source for own in classes.values() for source in own])
    for train, test in halvings(sizes, protocol, settings.seed):
        tested = [pictures[index][0] for index in test]
        names = [[*classes][label] for label in labels[train]]
        for_grey = any(picture.is_grey for picture in tested)
        classifier = fit([pictures[index] for index in train], names, settings, for_grey)
        yield Trial(classifier, test, labels[test], classifier.classify(tested))
