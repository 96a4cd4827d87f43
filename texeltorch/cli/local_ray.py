"""Start Ray so that it stays on this machine.

Left alone, it listens on the network, sends usage reports, and asks cloud metadata addresses where it is.
Only a cluster file in its home folder stops the last, so it gets a temporary home.
"""

import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HOMES = ("HOME", "USERPROFILE")
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # take the loopback address, on Linux too
}
DEFAULTS = {
    "include_dashboard": False,
    "object_store_memory": 80_000_000,  # bytes; jobs pass no pictures
    "resources": {"TPU": 0},  # Ray would ask a metadata address about any that it finds
}


@contextmanager
def local_ray(options: Mapping[str, Any]) -> Iterator[None]:
    """Run Ray with these options of `ray.init` for Hydra's launcher to find, unless they name a cluster."""
    if (options.get("address") or os.environ.get("RAY_ADDRESS") or "local") != "local":
        yield
        return
    runtime = dict(options.get("runtime_env") or {})
    own_home = dict.fromkeys(HOMES, os.path.expanduser("~"))  # for the jobs, whose paths may start with ~
    runtime["env_vars"] = own_home | runtime.get("env_vars", {})
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}  # or Ray keeps one in the home folder
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, _environment(PRIVATE | token):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        with _environment(dict.fromkeys(HOMES, home) | {"PYTHONUSERBASE": site.getuserbase()}):
            import ray  # it reads the environment now

            ray.init(**{**DEFAULTS, **options, "address": "local", "runtime_env": runtime})
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
