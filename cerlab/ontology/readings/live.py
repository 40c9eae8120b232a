"""The rules of the event classes on a monitor, whose window is what later readings can still change.

A sensor that turns out to be stuck, or a storm that is dated back, changes the rules' inputs in the past. So the inputs
since the settled time are compared with what the monitor was last given, and it gets the difference.
"""

import json
from collections.abc import Mapping

import polars as pl

from cerlab.calculus import Monitor
from cerlab.calculus.online import snapshot
from cerlab.core.columns import Frame
from cerlab.ontology.readings.micros import HOUR, NEVER
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.reasoning import FOUND, Inputs, Reasoner
from cerlab.ontology.readings.timescale import Timescale

_NANOS = 1_000  # In a microsecond. The monitor counts those.
_STRIDE = HOUR // 2  # The settled time moves in such steps, since each move cuts every open interval in two.


class _Monitor(Monitor):
    """A monitor whose window is given anew with each query. Its times are microseconds."""

    def open_window(self, since: int, now: int) -> None:
        """Lets the next query take records from `since` on."""
        self._state.window = (now - since + 1) * _NANOS

    def decided(self, settled: int) -> int:
        """The time before which no interval will begin or end anew, if the inputs before `settled` stay as they are."""
        retention = self._retention
        if retention.keeps_intervals or retention.keeps_events:
            return -NEVER
        time = settled * _NANOS - 1
        for _ in range(retention.layers + 1):
            time = self._state.carried.before_undecided(time)
        return time // _NANOS

    def saved(self) -> snapshot.Snapshot:
        """Its state, with `about` as it would come back from a file."""
        saved = self._snapshot()
        return snapshot.Snapshot(json.loads(json.dumps(saved.about)), saved.frames)

    def resumed(self, saved: snapshot.Snapshot) -> "_Monitor":
        """A monitor of the same rules in that state."""
        return self._resumed("The watch's monitor", saved, self.rules, _discard, None)


class LiveReasoner(Reasoner):
    """Gives the intervals that `Reasoner` would, less those that it was told to forget.

    Attributes:
        monitor: Runs the rules.
    """

    SAVED = ("_snapshot", "_given", "_given_since", "_settled", "_found")

    def __init__(
        self,
        patterns: Patterns,
        facts: Mapping[str, Frame],
        params: Mapping[str, float],
        scale: Timescale,
        shortenings: Mapping[str, str],
    ) -> None:
        super().__init__(patterns, facts, params, scale, shortenings)
        self.monitor = _Monitor(patterns.rules, window="1s", facts=facts, params=params, sink=_discard)
        self.monitor.push(self._no_frames())
        self._given = Inputs.none()  # What the monitor has, from `_given_since` on.
        self._given_since = self._settled = -NEVER
        self._found = pl.DataFrame(schema={**FOUND, "id": pl.Int64()})

    @property
    def _snapshot(self) -> snapshot.Snapshot:
        return self.monitor.saved()

    @_snapshot.setter
    def _snapshot(self, saved: snapshot.Snapshot) -> None:
        self.monitor = self.monitor.resumed(saved)

    @property
    def set_aside(self) -> pl.DataFrame:
        return self.monitor.set_aside

    def run(self, inputs: Inputs, start: int, now: int) -> pl.DataFrame:
        """The `inputs` need only be complete from the time that `settle` last gave."""
        wanted = _cut(_since(inputs, self._given_since), self._settled)
        if gone := self._frames(_without(self._given, wanted)):
            self.monitor.retract(gone)
        if new := self._frames(_without(wanted, self._given)):
            self.monitor.push(new)
        self._given = wanted
        self.monitor.open_window(max(self._given_since, start), now)
        self._apply(self.monitor.advance(self._scale.rules_time(now)))
        self._given, self._given_since = _since(wanted, self._settled), self._settled
        return self._found.drop("id")

    def _apply(self, changes: pl.DataFrame) -> None:
        own = self._of_classes(changes, "id", "change") if changes.height else changes
        if own.height:
            unchanged = self._found.join(own, on="id", how="anti")
            self._found = pl.concat([unchanged, own.filter(pl.col("change") != "withdrawn").drop("change")])

    def settle(self, time: int) -> int:
        """Notes that the inputs before a time are final. Gives the time before which the intervals are, and forgets.

        Of the intervals that ended by then, the last of each fluent and barrier stays, as the next one starts after it.
        """
        self._settled = max(self._settled, time - time % _STRIDE)
        decided = self.monitor.decided(self._given_since) if self._given_since > -NEVER else -NEVER
        is_old = (pl.col("end") < decided).fill_null(False)
        is_last = pl.col("end") == pl.col("end").filter(is_old).max().over("fluent", "barrier")
        if self._found.height > 1:
            self._found = self._found.filter(~is_old | is_last)
        return decided


def _discard(intervals: pl.DataFrame) -> None:
    """A monitor with a sink keeps no history."""


def _since(inputs: Inputs, time: int) -> Inputs:
    """The part of the inputs from a time on."""
    states, readings = inputs
    lasting = states.filter(states["end"].fill_null(NEVER) > time)
    later = readings.filter(readings["time"] >= time) if readings.height else readings
    return Inputs(lasting.with_columns(lasting["start"].clip(time)), later)


def _cut(inputs: Inputs, time: int) -> Inputs:
    """The same, with each interval that reaches across a time in two parts, of which the later can be withdrawn."""
    states = inputs.states
    earlier = states.filter(states["start"] < time)
    if earlier.is_empty():
        return inputs
    earlier = earlier.with_columns(earlier["end"].fill_null(NEVER).clip(upper_bound=time))
    return inputs._replace(states=pl.concat([earlier, _since(inputs, time).states]))


def _without(inputs: Inputs, others: Inputs) -> Inputs:
    return Inputs._make(
        own.clear() if own.equals(other) else own.join(other, on=own.columns, how="anti", nulls_equal=True)
        for own, other in zip(inputs, others, strict=True)
    )
