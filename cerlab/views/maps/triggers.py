"""Which event began each episode."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.calculus import Events, Result
from cerlab.core.time import Clock
from cerlab.geo.sphere import Array

_UNMARKED = {"atZone", "nearBegins", "postedLimit"}  # They would only repeat what an outline or a ring shows.


class _Occurrences(NamedTuple):
    """The sorted fingerprints of an input's records."""

    source: object
    fingerprints: Array


class Triggers:
    """Looks up the events of vehicles by their time on a `clock`."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._occurrences: dict[str, _Occurrences] = {}

    def of(self, table: pl.DataFrame, result: Result) -> pl.Series:
        """For each episode of a `table`, the rarest event of the `result` that can begin it and happened just then."""
        causes = table.select("vehicle", time="start")
        if self._clock.kind == "integer":  # There an episode starts one tick after its cause.
            causes = causes.with_columns(pl.col("time") - (result.tick or 1))
        starts, fluents = self._fingerprints(causes), table["fluent"].to_numpy()
        events = set(result.inputs.names) - _UNMARKED
        triggers = {fluent: result.rules.triggers(fluent) & events for fluent in result.fluents}
        seen = {event: self._seen(result.inputs, event) for event in sorted(set().union(*triggers.values()))}
        marks = np.full(table.height, None)
        for event in sorted(seen, key=lambda event: len(seen[event]), reverse=True):
            happened = np.searchsorted(seen[event], starts, "right") > np.searchsorted(seen[event], starts)
            can_initiate = np.isin(fluents, [fluent for fluent in triggers if event in triggers[fluent]])
            marks[happened & can_initiate] = event
        return pl.Series(marks.tolist(), dtype=pl.String)

    def _seen(self, inputs: Events, event: str) -> Array:
        """Sorted fingerprints of an event. A slider leaves most inputs as they are, so they are kept."""
        source, known = inputs.inputs[event], self._occurrences.get(event)
        if known is None or known.source is not source:
            frame = inputs[event]
            is_usable = frame.height and {"vehicle", "time"} <= set(frame.columns)
            known = _Occurrences(source, np.sort(self._fingerprints(frame) if is_usable else []))
            self._occurrences[event] = known
        return known.fingerprints

    def _fingerprints(self, frame: pl.DataFrame) -> Array:
        """A 64-bit hash of each row's vehicle and time."""
        ticks = self._clock.encode(frame["time"], "time")
        return (frame["vehicle"].cast(pl.String).hash() ^ ticks.hash(1)).to_numpy()
