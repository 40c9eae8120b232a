"""The Open tab: choose or upload a file, see what its load decided, and answer what it leaves open."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import ipywidgets

from cerlab.core.errors import CerlabError, CerlabWarning, DataError, counted, unheard
from cerlab.readers import load_report
from cerlab.readers.tables.report import LoadReport
from cerlab.views.controls import panel
from cerlab.views.display import as_text
from cerlab.views.workbench.opening import files
from cerlab.views.workbench.opening.questions import Question, asked_in, keywords_for, question
from cerlab.views.workbench.opening.upload import Upload
from cerlab.views.workbench.pages import Attempt, button
from cerlab.views.workbench.state import Filters, Opened, State

_UPLOADS = Path("uploads")
_MOST_LISTED = 1000  # A longer list is slow to show, and a path can always be typed.
_MOST_SHOWN = 30  # Of notes, decisions and rows set aside. `load_report` has them all.
_HINT = "Choose or upload a file. It gets the cell's rules, parameters and background, such as a table of vehicles."


class OpenPage:
    """Opens files in the manner of a cell's `start`. For each, it makes an `attempt` to call `on_open`.

    That takes the file's state, and its `path` and `answers` in a dict.

    Attributes:
        path, listing: The controls that choose the file.
        questions: Those that are being asked, by keyword.
        outcome: What the load decided, or why it failed.
    """

    def __init__(self, start: State, on_open: Callable[[State, Mapping[str, Any]], None], attempt: Attempt) -> None:
        self._start, self._on_open, self._attempt = start, on_open, attempt
        self.questions: dict[str, Question] = {}
        self.path = ipywidgets.Text(placeholder="A path, or a pattern such as trips/*.gpx", description="File")
        self.listing = ipywidgets.Dropdown(description="Browse")
        self.further = ipywidgets.Dropdown(options=keywords_for(start.original), value=None, description="Also give")
        self.outcome, self._asked = ipywidgets.HTML(as_text(_HINT, "cerlab-note")), panel([])
        self.upload = Upload(_UPLOADS, self._on_upload)
        self.button = button("Open file", self.open, attempt)
        self._list(Path())
        self.listing.observe(self._on_listed, "value")
        self.further.observe(lambda change: self._ask([change.new] if change.new else []), "value")
        self.path.observe(lambda _: self._forget_answers(), "value")
        choosing = ipywidgets.HBox([self.upload, self.listing, self.path, self.further, self.button])
        self.box = ipywidgets.VBox([choosing.add_class("cerlab-open"), self._asked, self.outcome])

    def open(self) -> None:
        """Opens the file that the controls name. If that fails, the workbench stays as it is."""
        path = self.path.value.strip()
        try:
            if not path:
                raise DataError("Choose a file first.")
            given = {keyword: asked.answer() for keyword, asked in self.questions.items()}
            answers = {keyword: answer for keyword, answer in given.items() if answer is not None}
            state = self.load(path, answers)
        except CerlabError as error:
            self._ask(asked_in([str(error)], self._start.original))
            self.outcome.value = as_text(f"Not opened. {error}", "cerlab-error")
        else:
            self._on_open(state, {"path": path, "answers": answers})

    def load(self, path: str, answers: Mapping[str, Any]) -> State:
        """The state for the file at a `path`, given some `answers`. The page shows them, and what was decided."""
        like = self._start.original
        self.path.value = path
        self._ask(answers, answers)
        with warnings.catch_warnings(record=True) as warned:  # Jupyter shows none that a button causes.
            warnings.simplefilter("always", CerlabWarning)
            result, frame = files.load(like, path, answers)
        report = load_report(frame)
        doubts = [str(one.message) for one in warned if issubclass(one.category, CerlabWarning)]
        self._ask(asked_in([*report.notes, *doubts], like))
        self.outcome.value = _account(path, report, doubts)
        opened = Opened(like, path, dict(answers))
        return State(result, result, Filters(), baseline=None, labels=None, call=self._start.call, opened=opened)

    def clear(self) -> None:
        """Forgets the file."""
        self.path.value = ""

    def _forget_answers(self) -> None:
        """What was said of one file need not hold for the next."""
        self.questions, self._asked.children = {}, []
        self.outcome.value = as_text(_HINT, "cerlab-note")

    def _ask(self, keywords: Iterable[str], given: Mapping[str, Any] | None = None) -> None:
        columns = cache(self._columns)
        for keyword in keywords:
            if keyword not in self.questions:
                self.questions[keyword] = question(keyword, (given or {}).get(keyword), self._start.original, columns)
        self._asked.children = [asked.widget for asked in self.questions.values()]

    def _columns(self) -> list[str]:
        """The file's columns, to choose from. If it cannot even be read so far, they must be typed."""
        try:
            answers = {keyword: asked.answer() for keyword, asked in self.questions.items()}
            with unheard():
                return files.columns_in(self.path.value.strip(), answers)
        except CerlabError:
            return []

    def _list(self, folder: Path) -> None:
        try:
            with os.scandir(folder) as entries:
                found = sorted((entry.is_file(), entry.name) for entry in entries if not entry.name.startswith("."))
        except OSError as error:
            self.outcome.value = as_text(f"Cannot list {folder}: {error.strerror}.", "cerlab-error")
            return
        names = [name if is_file else f"{name}/" for is_file, name in found if not name.endswith(".ipynb")]
        options = [(name, os.path.normpath(folder / name)) for name in ["../", *names[:_MOST_LISTED]]]
        self.listing.options = [(f"in {folder.resolve().name}/ …", None), *options]
        self.listing.index = 0

    def _on_listed(self, change: Any) -> None:
        if change.new and Path(change.new).is_dir():
            self._list(Path(change.new))
        elif change.new:
            self.path.value = change.new

    def _on_upload(self, path: Path) -> None:
        self.path.value = path.as_posix()
        self._attempt(self.open)


def _account(path: str, report: LoadReport, doubts: list[str]) -> str:
    """HTML on the load of a `path`. What is lost or in doubt comes first, and then all that was decided."""
    others = [doubt for doubt in doubts if not any(note in doubt for note in report.notes)]
    head = [f"Opened {path}: {counted(report.rows, 'row')}.", *report.notes[:_MOST_SHOWN], *others]
    decided = report.decisions.select("about", "decision").unique(maintain_order=True).head(_MOST_SHOWN).rows()
    decided += [(column, f"in {unit}") for column, unit in report.units.items()]
    details = ["  ·  ".join(f"{about}: {decision}" for about, decision in decided)]
    aside = report.set_aside.select("row", "reason", "text").head(_MOST_SHOWN).rows()
    details += [f"Set aside in row {row} ({reason}): {text}" for row, reason, text in aside]
    return as_text("\n".join(head), "cerlab-loaded") + as_text("\n".join(details), "cerlab-note")
