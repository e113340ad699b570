"""What holds across the whole package: its layers, its options, its stubs and its version."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.metadata import version
from pathlib import Path

import pytest
import sparselens as sl
import typer
from sparselens import _native
from sparselens.cli import app

PACKAGE, ROOT = Path(sl.__file__).parent, Path(__file__).parents[2]
# Highest first, for the package and then within its larger parts. Names on one line are apart.
LAYERS = {
    "": [
        "__main__",
        "cli",
        "distributed sklearn",
        "apps",
        "lightfield",
        "io cnn",
        "optics",
        "inverse",
        "codec",
        "learn",
        "coding",
        "imageops",
    ],
    "cli": ["commands", "runner", "options"],
    "inverse": ["priors", "solvers", "operators noise", "protocols"],
    "lightfield": [
        "reconstructor simulate training",
        "calibrate",
        "picture stack cube",
        "instrument",
        "fit",
        "flat",
        "focus",
        "volume refocus",
        "views",
        "rectify",
        "white_field",
        "cameras grid noise",
    ],
}
SOURCES = {file: ast.parse(file.read_text("utf-8")) for file in PACKAGE.rglob("*.py")}


def layer_of(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


def name_of(file):
    return ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


def imported_by(tree):
    """The package's modules that it imports, inside a function or for types too."""
    modules = set(map(name_of, SOURCES))
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names = [f"{node.module}.{name.name}" for name in node.names]
        else:
            names = [name.name for name in node.names] if isinstance(node, ast.Import) else []
        for package, _, name in (name.partition(".") for name in names):
            if package == "sparselens" and not name.startswith(("_native", "__version__")):
                yield name if name in modules else name.rpartition(".")[0]


IMPORTS = {name_of(file): set(imported_by(tree)) for file, tree in SOURCES.items()}


def commands(group=None, path=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield path + name, {one.opts[0]: one for one in command.params}


@pytest.mark.parametrize("package", LAYERS)
def test_imports_run_downward(package):
    ranks = {name: rank for rank, names in enumerate(LAYERS[package]) for name in names.split()}
    prefix = f"{package}." if package else ""

    def part_of(module):
        return module.removeprefix(prefix).split(".")[0]

    def rank_of(part):
        # The top of the package leads to every layer, and its private modules lie below all.
        return ranks[part] if part in ranks or part[:1] not in ("_", "") else 99 if part else 1.5

    for module, imports in IMPORTS.items():
        for other in imports:
            if module.startswith(prefix) and other.startswith(prefix):
                own, its = part_of(module), part_of(other)
                is_within = own == its or rank_of(own) == rank_of(its) == 99
                assert is_within or rank_of(its) > rank_of(own), f"{module} imports {other}"


def test_imports_have_no_cycle():
    order = list(TopologicalSorter(IMPORTS).static_order())
    assert set(IMPORTS) <= set(order)


def test_optics_imports_no_solver_or_filter():
    for module, imports in IMPORTS.items():
        if module.startswith("optics"):
            assert all(other.startswith(("optics", "imageops", "_")) for other in imports), module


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
