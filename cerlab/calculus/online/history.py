"""Where a monitor sends its finished history."""

from typing import Any

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.feeds import Outlet, Sink, json_lines


class Sinks:
    """The receivers of finished intervals and of derived events, either of which may be missing.

    `saved` is what `positions` gave when a checkpoint was written.
    """

    def __init__(
        self,
        intervals: Sink[pl.DataFrame] | None = None,
        events: Sink[pl.DataFrame] | None = None,
        saved: tuple[Any, Any] = (None, None),
    ) -> None:
        intervals_position, events_position = saved
        self.intervals = Outlet[pl.DataFrame](intervals, json_lines, intervals_position)
        self.events = Outlet[pl.DataFrame](events, json_lines, events_position)
        one, other = self.intervals.file, self.events.file
        if one and other and one.path.resolve() == other.path.resolve():
            raise DataError(f"sink and event_sink both name {one.path}. Their rows differ, so give each its own file.")

    def positions(self) -> list[Any]:
        """For each sink that is a file, its name and how far it has got."""
        return [self.intervals.position, self.events.position]

    def release(self) -> None:
        """The feed has ended, so another process may have the files."""
        self.intervals.release()
        self.events.release()

    def send(self, intervals: pl.DataFrame | None, events: pl.DataFrame | None) -> None:
        """If this fails, the same rows can be sent again and a file still gets each once."""
        position = self.events.position
        try:
            if events is not None:
                self.events.send(events)
            if intervals is not None:
                self.intervals.send(intervals)
        except BaseException:
            self.events.rewind(position)
            raise
