"""What holds across the whole package: its layers, its options, its stubs and its version."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import pytest
import sparselens as sl
import typer
from sparselens import _native
from sparselens.cli import app

PACKAGE, ROOT = Path(sl.__file__).parent, Path(__file__).parents[2]
LAYERS = [
    "cli",
    "distributed",
    "apps sklearn",
    "lightfield",
    "io cnn",
    "optics",
    "inverse codec",
    "learn",
    "coding patches",
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}
SOURCES = {file: ast.parse(file.read_text("utf-8")) for file in PACKAGE.rglob("*.py")}


def layer_of(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_by(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def commands(group=None, path=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield path + name, {one.opts[0]: one for one in command.params}


def test_imports_run_one_way():
    for file, tree in SOURCES.items():
        own = 0 if file.name == "__main__.py" else RANKS.get(layer_of(file), len(LAYERS))
        for package, *parts in (name.split(".") for name in imported_by(tree)):
            if package == "sparselens" and not (parts and parts[0].startswith("_")):
                # The top of the package leads to every layer.
                rank = RANKS.get(parts[0], 0) if parts else 0
                assert rank >= own, f"{file} imports {parts}"


@pytest.mark.parametrize(
    ("calls", "layers"),
    [("print", "cli"), ("open read_text read_bytes write_text write_bytes", "cli io _cache")],
)
def test_only_some_layers_print_or_touch_files(calls, layers):
    for file, tree in SOURCES.items():
        functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        called = {getattr(one, "id", None) or getattr(one, "attr", None) for one in functions}
        assert layer_of(file) in layers.split() or called.isdisjoint(calls.split()), file


def test_help_imports_no_numerical_library():
    code = "import sys, sparselens.cli; print({'numpy', 'scipy', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_an_option_is_spelt_alike_in_every_command():
    spellings = defaultdict(set)
    for _, options in commands():
        for name, option in options.items():
            spellings[name].add((*option.opts, getattr(option, "is_flag", False)))
    assert {name for name, found in spellings.items() if len(found) > 1} == set()


def test_commands_of_a_kind_have_the_same_options():
    for name, options in commands():
        wanted = set() if name in ("demo", "decompress") or "show" in name else {"--variable"}
        if name.startswith("train"):
            wanted |= {"--output", "--seed", "--credit", "--threads"}
        elif name not in ("demo", "calibrate", "fuse") and "show" not in name:
            wanted |= {"--scheduler", "--threads"}
        assert wanted <= set(options), name


def test_the_stubs_name_all_that_the_extension_has():
    stub = {}
    for node in ast.parse((PACKAGE / "_native.pyi").read_text("utf-8")).body:
        if isinstance(node, ast.Assign):
            stub[node.targets[0].id] = stub.get(getattr(node.value, "id", None))
        elif hasattr(node, "name"):
            stub[node.name] = {one.name for one in node.body if hasattr(one, "name")}

    def public(names):
        return {name for name in names if not name.startswith("_")}

    assert public(stub) == public(vars(_native))
    for name in public(stub):
        if isinstance(kind := getattr(_native, name), type):
            assert public(stub[name]) == public(vars(kind)), name


def test_there_is_one_version(run):
    assert version("sparselens") == sl.__version__
    assert run("--version").startswith(f"sparselens {sl.__version__}")
    assert f"project(sparselens VERSION {sl.__version__} " in (ROOT / "CMakeLists.txt").read_text()
    assert (
        re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1]
        == sl.__version__
    )
