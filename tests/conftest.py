"""Settings shared by all tests."""

import os

import pytest
import torch
from hypothesis import settings

import texeltorch
from texeltorch.images.render import render

# The same cases on every run, and no verdict that depends on the machine's speed.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

if (
    "PYTEST_XDIST_WORKER" in os.environ
):  # each worker has one core, for itself and the commands that it starts
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def kiwi():
    """The default model of rendered kiwi slices."""
    return texeltorch.learn(render("kiwi", 0, diameter=40).picture, device="cpu")


@pytest.fixture(scope="session")
def plain_kiwi():
    """The paper's method on the same picture."""
    return texeltorch.learn(render("kiwi", 0, diameter=40).picture, refine=False, device="cpu")
