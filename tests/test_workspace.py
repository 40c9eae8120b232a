import re

import pytest

from cerlab import CerlabError, workspace


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_writes_the_notebooks_and_their_data(tmp_path):
    folder = tmp_path / "new" / "my work"
    written = workspace.init(str(folder))
    assert files(folder) == {path: (workspace.ROOT / path.relative_to(folder)).read_bytes() for path in written}
    assert {folder / "notebooks" / "07-scale.ipynb", folder / "datasets" / "fleet" / "weather.grib2"} <= set(written)


def test_overwrites_nothing(tmp_path):
    edited, deleted, *_ = workspace.init(tmp_path)
    edited.write_text("mine")
    before = files(tmp_path)
    deleted.unlink()
    assert workspace.init(tmp_path) == [deleted]
    assert files(tmp_path) == before


def test_the_links_of_the_written_notebooks_lead_somewhere(tmp_path):
    notebooks = [path for path in workspace.init(tmp_path) if path.suffix == ".ipynb"]
    text = "".join(path.read_text(encoding="utf-8") for path in notebooks)
    targets = re.findall(r"\]\((\.\./[^)#]+)", text)
    assert "../docs/short-form.md" in targets
    assert [target for target in targets if not (tmp_path / "notebooks" / target).exists()] == []


def test_leaves_checkpoints_and_uploads_behind(tmp_path, monkeypatch):
    (tmp_path / "notebooks" / ".ipynb_checkpoints").mkdir(parents=True)
    (tmp_path / "notebooks" / "uploads").mkdir()
    for name in ("a.ipynb", ".ipynb_checkpoints/a.ipynb", "uploads/private.csv", "safety-report.html"):
        (tmp_path / "notebooks" / name).touch()
    monkeypatch.setattr(workspace, "ROOT", tmp_path)
    assert workspace.init(tmp_path / "out") == [tmp_path / "out" / "notebooks" / "a.ipynb"]


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(CerlabError, match=r"Cannot write .*taken"):
        workspace.init(tmp_path / "taken")
    assert (tmp_path / "taken").read_text() == "mine"
