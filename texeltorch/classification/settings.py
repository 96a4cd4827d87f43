"""Settings of texture classification. Each default stands here once, for Python and the command line."""

from dataclasses import dataclass
from enum import StrEnum

from texeltorch.errors import TexeltorchError
from texeltorch.settings import check_whole

# Each belief net holds a table of primitives² numbers: past this, a few hundred nets fill the memory.
MOST_PRIMITIVES = 500


class Rule(StrEnum):
    """How a picture's regions become a class."""

    discriminative = "discriminative"  # a linear read-out of primitive and parent-child statistics
    paper = "paper"  # the belief net of highest posterior (ICPR 2006, Eq. 4)


@dataclass
class ClassifySettings:
    """How a classifier is learned."""

    primitives: int = 200  # K, the size of the universal dictionary
    rule: Rule = Rule.discriminative
    models_per_class: int | None = None  # rule=paper: belief nets kept per class on average; None keeps all
    reject: bool = True  # give no class to a picture that is like none of them
    seed: int = 0
    device: str = "auto"  # auto, cpu, cuda or cuda:N

    def __post_init__(self) -> None:
        if self.rule not in list(Rule):
            raise TexeltorchError(f"rule={self.rule} is unknown; choose {' or '.join(Rule)}")
        self.rule = Rule(self.rule)
        check_whole("primitives", self.primitives, 2, MOST_PRIMITIVES)
        check_whole("seed", self.seed, 0, 2**32 - 1)
        if self.models_per_class is not None:
            check_whole("models_per_class", self.models_per_class, 1)
            if self.rule is not Rule.paper:
                raise TexeltorchError("models_per_class counts belief nets, so it needs rule=paper")


@dataclass
class ProtocolSettings:
    """How a labelled folder is split into training and test pictures (ICPR 2006, section 4)."""

    splits: int = 5  # seeded halvings
    train_per_class: int | None = None  # use only so many of each class's training half
    classes: list[str] | None = None  # use only these class folders
    pictures_per_class: int | None = None  # refuse a class of any other size

    def __post_init__(self) -> None:
        check_whole("splits", self.splits, 1)
        for name, least in (("train_per_class", 1), ("pictures_per_class", 2)):
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), least)
