"""What Ray is started with. A recorder stands in for it, so that no test opens a socket."""

import os
import sys
import types
from pathlib import Path

import pytest

from texeltorch.cli.local_ray import local_ray


@pytest.fixture
def calls(monkeypatch, tmp_path):
    made = []

    def init(**options):
        cluster_file = Path("~/ray_bootstrap_config.yaml").expanduser()
        made.append((options, dict(os.environ), cluster_file.is_file()))

    ray = types.SimpleNamespace(init=init, shutdown=lambda: made.append("shutdown"))
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    return made


def test_a_local_run_is_private_and_leaves_the_home_and_the_environment_alone(calls, tmp_path):
    before = dict(os.environ)
    with local_ray({"address": None, "num_cpus": 3}):
        assert Path.home() == tmp_path
    (options, environment, has_cluster_file), end = calls
    assert (options["address"], options["include_dashboard"], options["num_cpus"]) == ("local", False, 3)
    assert environment["RAY_USAGE_STATS_ENABLED"] == environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert len(environment["RAY_AUTH_TOKEN"]) >= 32
    assert has_cluster_file and options["runtime_env"]["env_vars"]["HOME"] == str(tmp_path)
    assert end == "shutdown" and dict(os.environ) == before and not list(tmp_path.iterdir())


def test_a_named_cluster_is_left_to_the_launcher(calls):
    with local_ray({"address": "auto"}):
        assert not calls
