"""Every name on the API page documents its arguments and result, and its examples run."""

import doctest
import inspect
import re
from dataclasses import is_dataclass
from pathlib import Path
from pkgutil import resolve_name

import pytest
from docstring_parser import numpydoc
from sparselens.learn.hierarchy import Layer

API = Path(__file__).parents[2] / "docs" / "api.md"
NAMES = re.findall(r"^::: (\S+)", API.read_text("utf-8"), re.M)


def docstring_of(name):
    """Its own, since `inspect.getdoc` would accept that of a base class."""
    return inspect.cleandoc(resolve_name(name).__doc__ or "")


def described(docstring, section):
    """The names in a section that have both a type and a description."""
    entries = [p for p in docstring.params if p.args[0] == section and p.type_name]
    return {name.strip(" *") for p in entries if p.description for name in p.arg_name.split(",")}


@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_describes_the_arguments_and_the_result(name):
    item, docstring = resolve_name(name), numpydoc.parse(docstring_of(name))
    assert docstring.short_description
    if inspect.isclass(item) and issubclass(item, Warning):
        return
    signature = inspect.signature(item)
    arguments, documented = set(signature.parameters) - {"self"}, described(docstring, "param")
    if is_dataclass(item):
        documented |= described(docstring, "attribute") & arguments
    assert documented == arguments
    if not inspect.isclass(item) and signature.return_annotation not in (None, "None"):
        assert docstring.many_returns, "there is no Returns or Yields section"


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    text, is_method = docstring_of(name), "." in resolve_name(name).__qualname__
    # The example of a class may stand for those of its methods.
    assert is_method or any(one.snippet for one in numpydoc.parse(text).examples), "no example"
    monkeypatch.chdir(tmp_path)
    # The default features take a while to learn, however few the pictures.
    monkeypatch.setattr("sparselens.apps.classify.pictures.PATHS", [(Layer(8, 4, 16, 2),)])
    examples, report = doctest.DocTestParser().get_doctest(text, {}, name, None, None), []
    failed, _ = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert not failed, "".join(report)


@pytest.mark.parametrize("package", ["learn", "optics", "sklearn", "distributed"])
def test_the_api_page_has_every_public_name_of_a_subpackage(package):
    module, listed = resolve_name(f"sparselens.{package}"), list(map(resolve_name, NAMES))
    assert [name for name in module.__all__ if getattr(module, name) not in listed] == []
