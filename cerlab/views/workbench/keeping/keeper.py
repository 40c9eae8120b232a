"""Keeps a workbench and its kept work in step, and tells the user how they stand."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

import ipywidgets

from cerlab.core.errors import CerlabError
from cerlab.views.display import as_text
from cerlab.views.workbench.keeping import data
from cerlab.views.workbench.keeping.changes import DRAFT, FILE, Settings, as_lines, settings_of
from cerlab.views.workbench.keeping.place import Place, is_running_a_cell
from cerlab.views.workbench.keeping.shelf import Shelf
from cerlab.views.workbench.keeping.work import Work, listed
from cerlab.views.workbench.opening.page import OpenPage
from cerlab.views.workbench.pages import Attempt, button
from cerlab.views.workbench.state import State


class Bench(Protocol):
    """What a keeper needs of a workbench."""

    state: State
    editor: Any
    tabs: Any
    notices: Any
    linked: Any
    drawn_with: dict[str, Any]

    def show(self, state: State | None = None) -> None: ...
    def on_change(self, listener: Callable[[], object]) -> None: ...


class Keeper:
    """Restores the work of the `bench` at a `place`, and keeps what the user does there, such as opening a file.

    Where nothing is kept, the `place` is the reason, or empty. Its buttons make an `attempt` at their actions.

    Attributes:
        work: That on the data on screen, which is the cell's unless a file is open.
        notice: The line that says what is kept, and `trouble` the one that says what is not.
    """

    def __init__(self, bench: Bench, place: Place | str, attempt: Attempt) -> None:
        self._bench, self._place = bench, place
        self._on_screen: Settings | None = None  # None while the keeper itself changes the screen.
        self._is_untouched = True
        self._fixes, self._credit = bench.drawn_with.get("fixes"), bench.linked.credit
        self._own = self.work = self._work_on(replace(bench.state))
        self.page = OpenPage(self._own.start, self._open, attempt)
        self.notice, self.trouble = ipywidgets.HTML(), ipywidgets.HTML()
        self.reset_button = button("Reset", self.reset, attempt)
        self.offer_button = button("Restore it", self._take_offer, attempt)
        self.dismiss_button = button("Dismiss", self._dismiss, attempt)
        self._notice_line = ipywidgets.HBox([self.notice, self.reset_button]).add_class("cerlab-kept")
        self._trouble_line = ipywidgets.HBox([self.trouble, self.offer_button, self.dismiss_button])
        self._trouble_line.add_class("cerlab-unkept")
        bench.tabs.beside.children += (self._notice_line,)
        bench.notices.children += (self._trouble_line,)
        bench.tabs.put("Open", self.page.box)
        if self._own.changes:
            self._restore()
        else:
            self._on_screen = self._settings()
            self._tell()
        bench.on_change(self._on_change)
        bench.editor.observe(lambda _: self._on_change(), "value")

    def reset(self) -> None:
        """Undoes the changes to the data on screen. If there are none, it goes from a file back to the cell's data."""
        if self.work is not self._own and not self.work.changes:
            self._open(None, None)
        else:
            self.work.reset()
            self._show()

    def _work_on(self, start: State, mark: str = "") -> Work:
        if isinstance(self._place, str):
            return Work(start, None)
        return Work(start, Shelf(self._place, data.of_data(start.original) + mark))

    def _restore(self) -> None:
        """Shows the work on the file that was open, or else that on the cell's data."""
        if opened := self._own.changes.get(FILE):
            try:
                self._turn_to(self.page.load(opened.now["path"], opened.now["answers"]))
            except (CerlabError, TypeError) as error:  # Whatever a file holds, the workbench must open.
                self._own.hold_back([opened], str(error).rstrip("."))
        self._show()

    def _turn_to(self, opened: State | None) -> None:
        # The mark keeps the two apart if the file holds the very data of the cell.
        self.work = self._own if opened is None else self._work_on(opened, "-opened")

    def _open(self, opened: State | None, how: Mapping[str, Any] | None) -> None:
        self._is_untouched = False
        self._own.record({FILE: how})
        self._turn_to(opened)
        if opened is None:
            self.page.clear()
        self._show()

    def _take_offer(self) -> None:
        self.work.take_offer()
        if self.work is self._own:
            self._restore()
        else:
            self._show()

    def _dismiss(self) -> None:
        self.work.decline_offer()
        self._tell()

    def _show(self) -> None:
        self._on_screen = None
        is_own = self.work is self._own  # What the cell says of its data is not true of a file.
        self._bench.drawn_with["fixes"] = self._fixes if is_own else None
        self._bench.linked.credit = self._credit if is_own else ""
        try:
            self._bench.show(self.work.restored())
            if isinstance(draft := self.work.value_of(DRAFT), list):
                self._bench.editor.value = "\n".join(draft)
        finally:
            self._on_screen = self._settings()
            self._tell()

    def _settings(self) -> Settings:
        state, typed = self._bench.state, self._bench.editor.value
        return settings_of(state) | {DRAFT: None if typed == (state.result.text or "") else as_lines(typed)}

    def _on_change(self) -> None:
        before = self._on_screen
        if before is None:
            return
        now = self._on_screen = self._settings()
        changed = {setting: now.get(setting) for setting in before | now if now.get(setting) != before.get(setting)}
        # A cell's code makes its changes again in every run. To restore them before it would change what it does.
        if changed and not is_running_a_cell():
            self._is_untouched = False
            self.work.record(changed)
        if changed:
            self._tell()

    def _tell(self) -> None:
        work, on_screen = self.work, self._on_screen or {}
        changes = [change for change in work.changes.values() if change.setting != FILE]
        in_force = [change for change in changes if on_screen.get(change.setting) == change.now]
        troubles = [*work.remarks, *(work.shelf.troubles if work.shelf else []), work.failure or self._own.failure]
        if overruled := [change for change in changes if change not in in_force]:
            troubles.append(f"Not in force, as a cell's code has set another value: {listed(overruled)}.")
        if work is not self._own:
            in_force.insert(0, self._own.changes[FILE])
        standing = self._standing(listed(in_force))
        self.notice.value = as_text(standing, "cerlab-changed" if in_force else "cerlab-note")
        self.notice.tooltip = standing  # A long one is cut short.
        self.trouble.value = as_text(" ".join(filter(None, troubles)))
        self.reset_button.disabled = not (changes or in_force)
        self.reset_button.description = "Close file" if work is not self._own and not changes else "Reset"
        self._notice_line.layout.display = None if standing else "none"
        self._trouble_line.layout.display = None if self.trouble.value else "none"
        self.offer_button.layout.display = None if work.offered else "none"
        self.dismiss_button.layout.display = None if work.remarks else "none"

    def _standing(self, changes: str) -> str:
        """How the work stands, given its `changes` in words."""
        if isinstance(self._place, str):
            return self._place or (changes and f"Changed, and not kept: {changes}.")
        if not changes:
            return "What you change here is kept for the next run."
        if self.work.failure or self._own.failure:
            return f"Changed: {changes}."
        opening = "Restored" if self._is_untouched else "Kept"
        path = self.work.shelf.path if self.work.shelf else None
        if path and not path.is_relative_to(self._place.homes[0]):
            return f"{opening} in {path.parent}, as the notebook's folder cannot be written: {changes}."
        return f"{opening}: {changes}."
