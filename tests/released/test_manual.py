"""A program that follows the manual of a release keeps working."""

import subprocess

import pytest

from tests.needs import ROOT, need
from tests.test_docs import run_examples

RELEASE = "439adaf"
PAGES = "fleet online ontology ranking reading rules scale tracks views weather"


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
@pytest.mark.parametrize("page", ["README.md", "datasets/README.md", *(f"docs/{name}.md" for name in PAGES.split())])
def test_the_released_examples_run_unchanged(page, tmp_path, monkeypatch):
    shown = subprocess.run(["git", "show", f"{RELEASE}:{page}"], cwd=ROOT, capture_output=True, encoding="utf-8")
    need(shown.returncode == 0, f"the commit {RELEASE} in the clone's history")
    monkeypatch.chdir(tmp_path)
    assert run_examples(shown.stdout, page, tmp_path) > 0
