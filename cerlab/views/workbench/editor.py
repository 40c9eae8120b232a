"""The editor for rules."""

import difflib
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from cerlab.core.errors import CerlabError, SourceError
from cerlab.views.display import asset, widget_script


class Editor(anywidget.AnyWidget):
    """A text, the `value`, with line numbers. Ctrl+Enter calls `on_apply`.

    `error` is what was wrong when the text was last applied, and `mark` is its line and column, or zeros.
    """

    _esm = widget_script(asset("workbench/editor.js"))
    value = traitlets.Unicode().tag(sync=True)
    mark = traitlets.Tuple(default_value=(0, 0)).tag(sync=True)

    def __init__(self, text: str, on_apply: Callable[[], object]) -> None:
        super().__init__(value=text)
        self.error: CerlabError | None = None
        self._on_apply = on_apply
        self.observe(self._move_mark, "value")
        self.on_msg(self._apply)

    def show_error(self, error: CerlabError | None) -> None:
        """Keeps an `error`, or none. One that has a place in this text is marked and scrolled to."""
        self.error, self.mark = error, (0, 0)
        if isinstance(error, SourceError) and error.line:
            lines = self.value.split("\n")
            # A fault may also lie in a text that this one draws on.
            if error.line <= len(lines) and error.excerpt.strip() in lines[error.line - 1]:
                self.mark = (error.line, error.column)
                self.send({"kind": "scroll"})

    def _apply(self, _: object, message: dict[str, Any], __: object) -> None:
        self.value = message["text"]  # The last keys may not have arrived yet.
        self._on_apply()

    def _move_mark(self, change: Any) -> None:
        """The mark stays on its line as lines come and go above it. An edit of that line leaves the column unknown."""
        line, column = self.mark
        if not line or not isinstance(self.error, SourceError):
            return
        old, new = change.old.split("\n"), change.new.split("\n")
        for kind, first, stop, new_first, new_stop in difflib.SequenceMatcher(None, old, new).get_opcodes():
            if first < line <= stop:
                moved = min(new_first + line - first, max(new_stop, new_first + 1), len(new))
                self.mark, self.error.line = (moved, column if kind == "equal" else 0), moved
