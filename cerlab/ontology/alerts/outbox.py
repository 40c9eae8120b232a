"""Sends each alert once when it is raised, and once when it clears."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cerlab.core.errors import warn
from cerlab.core.feeds import Outlet, Sink
from cerlab.ontology.alerts.alert import Alert, as_line


class Change(NamedTuple):
    """An alert as it now stands.

    Attributes:
        is_over: It has ended, and its hold-off has passed.
        is_in_doubt: The next readings may well undo it, so it is not to be raised yet.
        is_final: No other change will follow.
    """

    alert: Alert
    is_over: bool = False
    is_in_doubt: bool = False
    is_final: bool = False


class Outbox:
    """A change counts as sent only once its sink has returned, so a failure is tried again with the next `send`.

    `saved` are the `positions` in a checkpoint.

    Attributes:
        cleared: The alerts that the last `send` cleared or withdrew.
    """

    SAVED = ("_unsent", "_raised", "_cleared", "_newly_raised", "_newly_cleared")

    def __init__(
        self, on_alert: Sink[Alert] | None, on_clear: Sink[Alert] | None, saved: Sequence[Any] = (None, None)
    ) -> None:
        alerts, clears = (
            Outlet(sink, as_line, position, appends=True)
            for sink, position in zip((on_alert, on_clear), saved, strict=True)
        )
        if alerts.file and clears.file and alerts.file.path.resolve() == clears.file.path.resolve():
            clears = alerts
        for outlet in alerts, clears:
            if outlet.file:
                outlet.file.write("")  # A path that cannot be written should fail now, not at the first alert.
        self._on_alert, self._on_clear = alerts, clears
        self._unsent: dict[str, Change] = {}
        self._raised: set[str] = set()
        self._cleared: set[str] = set()
        self._newly_raised: list[Alert] = []  # These two outlast a `send` that fails halfway.
        self._newly_cleared: list[Alert] = []
        self.cleared: list[Alert] = []

    @property
    def positions(self) -> list[Any]:
        """How far the files have got."""
        return [self._on_alert.position, self._on_clear.position]

    def post(self, changes: list[Change]) -> None:
        self._unsent |= {change.alert.id: change for change in changes}

    def send(self, *, is_last: bool = False) -> list[Alert]:
        """Sends what has been posted, and gives the alerts that this raised. The last time, nothing is held back."""
        for change in list(self._unsent.values()):
            if is_last or not change.is_in_doubt or change.alert.id in self._raised:
                self._deliver(change)
                del self._unsent[change.alert.id]
        if is_last:
            self._on_alert.release()
            self._on_clear.release()
        new, self.cleared = self._newly_raised, self._newly_cleared
        self._newly_raised, self._newly_cleared = [], []
        return new

    def _deliver(self, change: Change) -> None:
        alert = change.alert
        if alert.withdrawn:
            self._withdraw(alert)
        elif alert.id not in self._raised:
            raised = replace(alert, end=None)
            self._on_alert.send(raised)
            self._raised.add(alert.id)
            self._newly_raised.append(raised)
        if change.is_over and alert.id not in self._cleared:
            self._clear(alert)
        if change.is_final:
            self._forget(alert)

    def _clear(self, alert: Alert) -> None:
        self._on_clear.send(alert)
        self._cleared.add(alert.id)
        self._newly_cleared.append(alert)

    def _withdraw(self, alert: Alert) -> None:
        if alert.id in self._raised:
            self._clear(alert)
            self._forget(alert)
            warn(f"The {alert.kind} alert {alert.id} is withdrawn: later readings show that it was wrong.")

    def _forget(self, alert: Alert) -> None:
        self._raised.discard(alert.id)
        self._cleared.discard(alert.id)
