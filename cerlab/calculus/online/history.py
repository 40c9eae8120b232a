"""Where a monitor sends its finished history."""

from collections.abc import Callable
from typing import Any, TypeAlias

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.feeds import FileSink, Sink

Receiver: TypeAlias = Callable[[pl.DataFrame], object]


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
        self.intervals, self.events = _receiver(intervals, intervals_position), _receiver(events, events_position)

    def positions(self) -> list[tuple[str, int | None] | None]:
        """For each sink that is a file, its name and how far it has got."""
        sinks = self.intervals, self.events
        return [(sink.path.name, sink.length) if isinstance(sink, FileSink) else None for sink in sinks]

    def send(self, intervals: pl.DataFrame | None, events: pl.DataFrame | None) -> None:
        """If this fails, the same rows can be sent again and a file still gets each once."""
        written = self.events.length if isinstance(self.events, FileSink) else None
        try:
            if self.events and events is not None:
                self.events(events)
            if self.intervals and intervals is not None:
                self.intervals(intervals)
        except BaseException:
            if isinstance(self.events, FileSink):
                self.events.length = written
            raise


def _receiver(sink: Sink[pl.DataFrame] | None, saved: tuple[str, int] | None) -> Receiver | None:
    """A checkpoint never chooses a file to write to; it only says how far the same file had got."""
    if sink is None or callable(sink):
        return sink
    file = FileSink[pl.DataFrame](sink, pl.DataFrame.write_ndjson, length=0)
    saved_name, saved_length = saved or (None, 0)
    if saved_name == file.path.name and file.path.exists():
        file.length = saved_length
        if file.size < saved_length:
            raise DataError(f"The sink {sink} is shorter than when the checkpoint was saved. Restore or replace it.")
    elif file.size:
        raise DataError(f"The sink {sink} already holds something. Name a new file, or resume with Monitor.load.")
    return file
