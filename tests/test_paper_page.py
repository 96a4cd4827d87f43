"""The code of docs/paper.md runs, and its assertions hold."""

import re
from pathlib import Path


def test_the_walk_through_runs():
    page = (Path(__file__).parents[1] / "docs" / "paper.md").read_text(encoding="utf-8")
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["second"].pixels[names["pixels"]].mean() > 170  # a core is pale
