"""Sends each alert once when it is raised, and once when it clears."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from cerlab.core.errors import warn
from cerlab.core.feeds import Outlet, Sink
from cerlab.ontology.alerts.alert import Alert, as_line


class Change(NamedTuple):
    """An alert as it now stands, and whether it is over: ended, and past its hold-off."""

    alert: Alert
    is_over: bool


class Outbox:
    """A change counts as sent only once its sink has returned, so a failure is tried again with the next `send`."""

    def __init__(self, on_alert: Sink[Alert] | None, on_clear: Sink[Alert] | None) -> None:
        self._on_alert, self._on_clear = _sender(on_alert), _sender(on_clear)
        self._unsent: dict[str, Change] = {}
        self._raised: set[str] = set()
        self._cleared: set[str] = set()

    def post(self, changes: list[Change]) -> None:
        self._unsent |= {change.alert.id: change for change in changes}

    def send(self) -> list[Alert]:
        """Sends what has been posted, and gives the alerts that this raised."""
        new = []
        for alert, is_over in list(self._unsent.values()):
            if alert.withdrawn:
                self._withdraw(alert)
            elif alert.id not in self._raised:
                raised = replace(alert, end=None)
                self._on_alert(raised)
                self._raised.add(alert.id)
                new.append(raised)
            if is_over and alert.id not in self._cleared:
                self._on_clear(alert)
                self._cleared.add(alert.id)
            del self._unsent[alert.id]
        return new

    def _withdraw(self, alert: Alert) -> None:
        if alert.id in self._raised:
            self._on_clear(alert)
            self._raised.remove(alert.id)
            self._cleared.discard(alert.id)
            warn(f"The {alert.kind} alert {alert.id} is withdrawn: later readings show that it was wrong.")


def _sender(sink: Sink[Alert] | None) -> Callable[[Alert], object]:
    outlet = Outlet(sink, as_line, appends=True)
    if outlet.file:
        outlet.file.write("")  # A path that cannot be written should fail now, not at the first alert.
    return outlet.send
