"""What is imported directly is declared directly, with a lower bound."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PACKAGES = {
    "PIL": "pillow",
    "mpl_toolkits": "matplotlib",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
}
"""Those whose module has another name."""
EXTRAS = {
    "cnn": ["torch"],
    "lightfield/flat/training.py": ["torch"],
    "distributed": ["distributed"],
    "sklearn": ["sklearn"],
    "apps/classify/svm.py": ["sklearn"],
}
"""The parts that may import more than every installation has."""


def declared(*extras):
    lines = PROJECT["dependencies"] + [
        line for extra in extras for line in PROJECT["optional-dependencies"][extra]
    ]
    return {re.match(r"[\w-]+", line)[0] for line in lines if ">=" in line}


def imported(file):
    modules = set()
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            modules |= {one.name.partition(".")[0] for one in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module.partition(".")[0])
    foreign = modules - sys.stdlib_module_names - {"sparselens", "reference"}
    return {PACKAGES.get(name, name.replace("_", "-")) for name in foreign}


@pytest.mark.parametrize("folder", ["python/sparselens", "tests"])
def test_direct_imports_are_declared(folder):
    for file in (ROOT / folder).rglob("*.py"):
        extras = [
            extra
            for part, names in EXTRAS.items()
            for extra in names
            if file.is_relative_to(ROOT / folder / part)
        ]
        if folder == "tests":
            extras = ["test", "sklearn", "distributed", "torch"]
        assert imported(file) <= declared(*extras), file
