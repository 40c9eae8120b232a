import nbformat
import pytest
from nbclient import NotebookClient


@pytest.mark.slow
def test_a_notebook_shows_our_warnings_as_notes_and_others_as_ever():
    cells = [
        "import warnings, cerlab.core.errors\ncerlab.core.errors.warn('2 rows <b>set aside')",
        "warnings.warn('read as km/h', cerlab.core.errors.CerlabNote)",
        "warnings.warn('not ours')",
        "with cerlab.core.errors.unheard(): cerlab.core.errors.warn('silenced')",
        "with warnings.catch_warnings(record=True): cerlab.core.errors.warn('recorded')",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook).execute()
    [ours], [harmless], [other], silenced, recorded = (cell.outputs for cell in notebook.cells)
    assert ours.data["text/plain"] == "Warning: 2 rows <b>set aside"
    assert "> 2 rows &lt;b&gt;set aside</div>" in ours.data["text/html"]
    assert harmless.data["text/plain"] == "Note: read as km/h"
    assert ["background" in note.data["text/html"] for note in (ours, harmless)] == [True, False]
    assert (other.name, "UserWarning: not ours" in other.text) == ("stderr", True)
    assert silenced == recorded == []
