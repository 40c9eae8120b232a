import re
import shutil

import pytest

from tests.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_examples(text, page, folder):
    """Runs a page's examples in order, with the sample data in the folder. Returns how many there were."""
    shutil.copytree(ROOT / "datasets", folder / "datasets")
    names = {"__name__": "example"}
    for example in examples(text):
        exec(compile(example, page, "exec"), names)
    return len(examples(text))


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page.read_text("utf-8"))], ids=lambda p: p.name)
def test_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page.read_text(encoding="utf-8"), page.name, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
