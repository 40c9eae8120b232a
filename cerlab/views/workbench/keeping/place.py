"""Which workbench this is, so that its work comes back to it and to no other."""

import ast
import inspect
import json
import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from executing import Source
from IPython.core.getipython import get_ipython
from jupyter_core.paths import jupyter_data_dir

from cerlab.core.errors import DataError
from cerlab.views.workbench.keeping.data import digest

_FOLDER = "workbenches"
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # What nbformat allows for a cell's id. It is safe in a file's name too.
_BY_NAME = "by-name"


@dataclass(frozen=True)
class Place:
    """Where a workbench stands.

    Attributes:
        folder: That of its notebook, or else the working folder.
        notebook: The notebook's name without ".ipynb".
        cell: The id of its cell, or the name that the user gave it.
        statement: A digest of the cell's statement that made it.
        statements: Those of all the cell's statements.
        turn: Which of that statement's workbenches it is, from 1. A loop makes several.
    """

    folder: Path
    notebook: str
    cell: str
    statement: str = "named"
    statements: tuple[str, ...] = ()
    turn: int = 1

    @property
    def homes(self) -> list[Path]:
        """The folder for the work of all notebooks here, and the one that stands in where that cannot be written."""
        return [self.folder / _FOLDER, Path(jupyter_data_dir(), "cerlab", _FOLDER, digest(str(self.folder)))]

    def succeeds(self, notebook: str, statement: str, statements: list[str]) -> bool:
        """Whether this is what has become of the workbench that a `statement` among these `statements` made.

        That one stood in a cell with the same id in some `notebook`, which may since have been renamed.
        """
        if notebook == self.notebook:
            was_edited = statement not in self.statements and self.statement not in statements
            return statement == self.statement or was_edited
        if statement != self.statement or _BY_NAME in (notebook, self.notebook):
            return False
        former = self.folder / f"{notebook}.ipynb"
        return not former.exists() or (bool(self.statements) and self.cell not in (_cell_ids(former) or [self.cell]))


def is_running_a_cell() -> bool:
    """Whether the kernel is running a cell that a user sees, and not answering a control."""
    return "cellId" in _request().get("metadata", {})


def find_place(keep: bool | str) -> Place | str:
    """The place of the workbench that is being made with this value of `keep`, or else why it has none.

    The reason is empty where nobody expects work to be kept.
    """
    if not isinstance(keep, bool | str) or (isinstance(keep, str) and not _NAME.fullmatch(keep)):
        raise DataError(f"keep must be True, False, or a name of up to 64 letters, digits, - and _; got {keep!r}.")
    notebook = Path(os.environ.get("JPY_SESSION_NAME", ""))
    is_in_notebook = is_running_a_cell() and notebook.suffix == ".ipynb"
    folder = notebook.absolute().parent if is_in_notebook else Path.cwd()
    if isinstance(keep, str):
        return Place(folder, notebook.stem if is_in_notebook else _BY_NAME, keep)
    if not keep or not is_running_a_cell():
        return ""
    request = _request()
    cell = str(request["metadata"]["cellId"])
    if not is_in_notebook or not _NAME.fullmatch(cell) or _cell_ids(notebook) == [None]:
        return "Changes here are not kept, as this cell has no lasting id. To keep them, give explore keep='a-name'."
    statement, statements = _statements()
    turns = _turns(request["header"]["msg_id"])
    turns[statement] += 1
    return Place(folder, notebook.stem, cell, statement, statements, turns[statement])


def _request() -> dict[str, Any]:
    """The message that the kernel is dealing with, if this is a kernel."""
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel.get_parent() if kernel else {}


@lru_cache(maxsize=1)
def _turns(run: str) -> Counter[str]:
    """How many workbenches each statement has made in one `run` of a cell."""
    return Counter()


def _statements() -> tuple[str, tuple[str, ...]]:
    """The digest of the running cell's current statement, and those of all. Comments and layout do not count."""
    shell: Any = get_ipython()
    *_, outermost = (each for each in inspect.stack(0) if each.frame.f_globals is shell.user_global_ns)
    cell = Source.for_frame(outermost.frame).tree
    statements = cell.body if cell else []
    begun = [statement for statement in statements if statement.lineno <= outermost.lineno]
    current = ast.unparse(begun[-1]) if begun else ""
    return digest(current), tuple(digest(ast.unparse(statement)) for statement in statements)


def _cell_ids(notebook: Path) -> list[str | None]:
    """The distinct ids in a saved `notebook`. Before format 4.5 cells have none, and get new ones whenever it opens."""
    try:
        return list({cell.get("id") for cell in json.loads(notebook.read_bytes())["cells"]})
    except (OSError, ValueError, KeyError, TypeError):
        return []
