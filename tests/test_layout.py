"""Data flows one way: a package imports only from those before it."""

import ast
from pathlib import Path

import texeltorch

ORDER = "__version__ errors options files settings devices storage display images trees views network".split()
ORDER += "segmentation measurement occlusion texels detection discovery models".split()
ORDER += "classification evaluation reports cli napari".split()


def test_packages_import_only_earlier_ones_and_only_the_commands_know_hydra():
    root = Path(texeltorch.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for first, second, *_ in (f"{prefix}{name.name}.".split(".") for name in node.names):
                    assert first != "texeltorch" or ORDER.index(second) <= ORDER.index(own), path
                    assert first not in ("hydra", "omegaconf") or own == "cli", path
