"""The examples in docstrings print what they say. Each runs by itself, beside the sample data."""

import doctest
import importlib
import shutil

import pytest

from tests.needs import ROOT


def docstrings_with_examples():
    for path in sorted((ROOT / "cerlab").rglob("*.py")):
        if ">>> " in path.read_text(encoding="utf-8"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            # With no globals, an example has to import all that it uses.
            found = doctest.DocTestFinder().find(importlib.import_module(name), globs={})
            yield from (docstring for docstring in found if docstring.examples)


@pytest.mark.parametrize("docstring", list(docstrings_with_examples()), ids=lambda docstring: docstring.name)
def test_an_example_prints_what_it_says(docstring, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "datasets", tmp_path / "datasets")
    monkeypatch.chdir(tmp_path)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(docstring, out=report.append)
    assert outcome.failed == 0, "".join(report)
