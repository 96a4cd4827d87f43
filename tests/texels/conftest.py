"""Models that several tests share."""

import pytest

import texeltorch
from texeltorch.images.render import render


@pytest.fixture(scope="session")
def kiwi():
    """The default model of rendered kiwi slices."""
    return texeltorch.learn(render("kiwi", 0, diameter=40).picture, device="cpu")


@pytest.fixture(scope="session")
def plain_kiwi():
    """The paper's method on the same picture."""
    return texeltorch.learn(render("kiwi", 0, diameter=40).picture, refine=False, device="cpu")
