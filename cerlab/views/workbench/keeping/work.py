"""The work on one set of data: what is restored, what is held back, and what is written as the user goes on."""

from collections.abc import Sequence

from cerlab.core.errors import DataError
from cerlab.views.workbench.keeping.changes import DRAFT, FILE, Change, Setting, Settings, settings_of, with_changes
from cerlab.views.workbench.keeping.shelf import Shelf
from cerlab.views.workbench.state import State


class Work:
    """The changes to a `start`, which is what the cell gave. They are kept on a `shelf`, if there is one.

    Attributes:
        changes: Those that the user has made, by setting.
        offered: Those that were held back or reset, and that the user may ask for.
        remarks: Sentences on what was not restored, and why.
        failure: Why the latest changes are not on the shelf, if they are not.
    """

    def __init__(self, start: State, shelf: Shelf | None) -> None:
        self.start, self.shelf = start, shelf
        self._given = settings_of(start)
        self.changes = {change.setting: change for change in shelf.kept.changes} if shelf and shelf.kept else {}
        self.offered: list[Change] = []
        self.remarks: list[str] = []
        self.failure = ""
        self._is_on_shelf_only = False  # Whether the file has changes that its next version will lack.
        # What the cell has taken over is no longer a change, and must not return if the cell changes again.
        if adopted := {key: change.now for key, change in self.changes.items() if change.now == self._given.get(key)}:
            self.record(adopted)
        if shelf and not shelf.kept and shelf.for_other_data:
            self.offered = [change for change in shelf.for_other_data.changes if change.setting != FILE]
            if self.offered:
                self.remarks.append(f"Not restored, as it was for other data: {listed(self.offered)}.")

    def restored(self) -> State:
        """The start with the changes. Those that cannot be made are held back."""
        state, refusals = with_changes(self.start, self.changes.values(), insist=False)
        for reason, changes in refusals.items():
            self.hold_back(changes, reason)
        return state

    def hold_back(self, changes: Sequence[Change], reason: str) -> None:
        """Takes some `changes` out of force for a `reason`. They are offered, and a copy of their file will stay."""
        self.remarks.append(f"Not restored: {listed(changes)} ({reason}).")
        self.offered += changes
        self._is_on_shelf_only = True
        for change in changes:
            del self.changes[change.setting]

    def take_offer(self) -> None:
        """Makes the changes that were offered, over whatever the cell gives."""
        wanted = self.changes | {change.setting: change for change in self.offered}
        state, refusals = with_changes(self.start, wanted.values(), insist=True)
        self.offered = []
        self.remarks = [f"Cannot be restored: {listed(changes)} ({why})." for why, changes in refusals.items()]
        self.changes = {}
        self.record(settings_of(state) | {key: wanted[key].now for key in (DRAFT, FILE) if key in wanted})

    def decline_offer(self) -> None:
        """Says no more of what was not restored. Its file stays as it is."""
        self.offered, self.remarks = [], []

    def reset(self) -> None:
        """Goes back to the start. The changes are offered, and a copy of their file stays."""
        self.offered, self.changes = list(self.changes.values()), {}
        self.remarks = [f"Reset: {listed(self.offered)}."] if self.offered else []
        self._is_on_shelf_only = True
        self._write()

    def record(self, settings: Settings) -> None:
        """Notes that the user has given these values to some `settings`. None is the value of one that is gone."""
        for setting, value in settings.items():
            if value == self._given.get(setting) or (value is None and setting.what == "parameter"):
                self.changes.pop(setting, None)
            else:
                self.changes[setting] = Change(setting, self._given.get(setting), value)
        self._write()

    def value_of(self, setting: Setting) -> object:
        """What the user has made of a `setting`, or None."""
        return self.changes[setting].now if setting in self.changes else None

    def _write(self) -> None:
        if not self.shelf:
            return
        try:
            if self._is_on_shelf_only:
                self.shelf.keep_a_copy()
                self._is_on_shelf_only = False
            self.shelf.write(self.changes.values())
            self.failure = ""
        except DataError as error:
            self.failure = f"Your changes are on screen only. {error} To keep them, copy the text of the Code tab."


def listed(changes: Sequence[Change]) -> str:
    """The `changes` in words."""
    return "; ".join(map(str, changes))
