import re
import shutil

import nbclient
import nbformat
import pytest

from tests.needs import ROOT

NOTEBOOKS = pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)


@NOTEBOOKS
def test_runs_without_error(path, tmp_path):
    shutil.copytree(ROOT / "datasets", tmp_path / "datasets")
    (tmp_path / "notebooks").mkdir()
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path / "notebooks"), timeout=600, store_widget_state=False)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert outputs
    assert [output for output in outputs if output.output_type == "error"] == []


@NOTEBOOKS
def test_is_saved_to_be_read_without_a_kernel(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert "widgets" not in notebook.metadata
    assert not re.search(r"[\s\"'(]/(work|root|home|tmp|Users)/", path.read_text(encoding="utf-8"))
