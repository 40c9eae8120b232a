"""Recognition over a sliding window, on records that come late, out of order, or are withdrawn."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from datetime import datetime
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from cerlab.calculus.columns.cells import Symbols
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Clock, Span, Time
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate import output, records
from cerlab.calculus.evaluate.background import Background, kind_of
from cerlab.calculus.evaluate.events import Events, Input, as_events
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.parameters import Params
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.online import checkpoint, snapshot
from cerlab.calculus.online.changes import with_ids
from cerlab.calculus.online.intake import Order
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.sinks import FileSink
from cerlab.calculus.online.state import State
from cerlab.calculus.online.window import WindowRun
from cerlab.calculus.result import Result
from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, nearest, warn

Sink: TypeAlias = Callable[[pl.DataFrame], object] | str | os.PathLike[str]

MAX_LATE_ROWS = 100_000  # How many too-late records stay readable when history goes to a sink.
MIN_SYMBOLS_TO_COMPACT = 50_000


class Monitor:
    """Answers at each query time, from the records of the last `window` and the state that earlier ones left.

    Finished intervals go to `sink`, a function or the path of a JSON Lines file, and derived events that leave the
    window to `event_sink`. Without a sink both stay in `result`.
    """

    def __init__(
        self,
        rules: Rules,
        *,
        window: Span,
        facts: Mapping[str, Frame] | None = None,
        params: Params | None = None,
        start: Time | None = None,
        tick: Span = 1,
        sink: Sink | None = None,
        event_sink: Sink | None = None,
        incremental: bool = True,
    ) -> None:
        background = Background(rules, facts, params, Symbols())
        kind = (Clock() if isinstance(window, Integral) else Clock(pl.Datetime("us"), 0)).ticking(tick)
        state = State(background, kind.span(window, "window"), kind, incremental)
        if start is not None:
            state.clock = kind.zoned_like(start, "start")
            state.asked_start, state.fixed_start = int(start) if isinstance(start, Integral) else str(start), True
            state.clock.instant(start, "start")
        self._begin(state, [_sink(sink), _sink(event_sink)])
        if plan := self._retention.keeps_events:
            warn(
                f"{plan.clause.place}: an entity that is first seen late changes the past of {plan.name}, so this "
                "monitor keeps every event, and its memory grows. List the entities as facts to bound it."
            )

    @classmethod
    def of(cls, state: State, sinks: Iterable[Callable[[pl.DataFrame], object] | None] = (None, None)) -> "Monitor":
        monitor = cls.__new__(cls)
        monitor._begin(state, list(sinks))
        return monitor

    def _begin(self, state: State, sinks: list[Callable[[pl.DataFrame], object] | None]) -> None:
        self._state, self._sinks, self._retention = state, sinks, Retention(state.background.rules)
        self._compacted = len(state.background.symbols.terms)
        self.extra: dict[str, pl.DataFrame] = {}

    @property
    def rules(self) -> Rules:
        return self._state.background.rules

    @property
    def now(self) -> int | datetime | None:
        """The last query time."""
        return None if self._state.now is None else self._state.clock.time(self._state.now)

    @property
    def late(self) -> pl.DataFrame:
        """The pushed or retracted records that had left the window by the next query: event, args and time."""
        state = self._state
        parts = [(name, given.table.columns[: len(given.schema)], given.table[-1]) for name, given in state.late]
        return output.records(parts, state.background.symbols, state.clock)

    @property
    def late_count(self) -> int:
        return self._state.late_count

    def push(self, events: Mapping[str, Frame]) -> None:
        """Adds records, to count from the next query at or after their time."""
        self._order(events, retracts=False)

    def retract(self, events: Mapping[str, Frame]) -> None:
        """Withdraws all records equal to these."""
        self._order(events, retracts=True)

    def _order(self, frames: Mapping[str, Frame], retracts: bool) -> None:
        state = self._state
        events = as_events(frames, state.background.symbols)
        inputs = {name: given for name, given in events.inputs.items() if given.table.size}
        clock = state.clock_with(events.clock, "This batch") if inputs else state.clock
        if state.asked_start is not None:
            clock.instant(state.asked_start, "start")
        forms = {name: self._form(name, given, clock) for name, given in inputs.items()}
        state.clock, state.timed = clock, state.timed or bool(inputs)
        state.named |= set(events.names)
        state.forms |= forms
        state.orders += [Order(name, forms[name].holding(given.records), retracts) for name, given in inputs.items()]

    def _form(self, name: str, given: Input, clock: Clock) -> Input:
        """An empty input with the columns of that name, once they are known to fit the rules and earlier batches."""
        known, background = self._state.forms.get(name), self._state.background
        if known and (known.schema, known.lasting) == (given.schema, given.lasting):
            return known
        schema = given.schema
        if known:
            kinds = [[kind_of(dtype) == "text" for dtype in form.schema.values()] for form in (known, given)]
            mixed = pl.Null in (*schema.values(), *known.schema.values()) and len(schema) == len(known.schema)
            shuffled = list(schema) != list(known.schema) and set(schema) == set(known.schema)
            if (kinds[0] != kinds[1] and not mixed) or known.lasting != given.lasting or shuffled:
                raise DataError(f"The columns of {name!r} are {given.schema}, but earlier they were {known.schema}.")
        notes = background.check(Events.of({name: given}, background.symbols, clock))
        for node, goal in self.rules.mentions.items():
            if node.name == name:
                records.read(node, given, goal.place, clock, background.symbols)
        read = {node.name for node in self.rules.mentions}
        if name not in read and (meant := nearest(name, read - self._state.named)) and not known:
            notes.append(f"No rule reads {name!r}. Did you mean {meant!r}?")
        for note in notes:
            warn(note)
        return given.holding(Table.empty(given.records.width))

    def advance(self, query_time: Time) -> pl.DataFrame:
        """Moves the clock on, and gives the intervals that were added, changed or withdrawn."""
        state = copy(self._state)  # If anything below fails, the monitor is as it was.
        if not state.timed and state.asked_start is None and state.now is None:
            state.clock = state.clock.zoned_like(query_time, "The query time")
        now = state.clock.instant(query_time, "The query time")
        if state.now is not None and now < state.now:
            raise DataError(f"The query time {query_time} lies before the last one, {self.now}.")
        window = state.evaluate(self._retention, now)
        state.reported, changes, finished = state.reported.updated(window)
        finished |= {
            node: table.where(window.final(node, table))
            for node, table in self._state.carried.tables.items()
            if node.kind == "event"
        }
        self._file(state, window, finished)
        self._state = state
        if len(state.background.symbols.terms) > 2 * self._compacted + MIN_SYMBOLS_TO_COMPACT:
            self._state = snapshot.restore(snapshot.take(state), self.rules)
            self._compacted = len(self._state.background.symbols.terms)
        return changes

    def window_at(self, now: int) -> Run:
        """Moves the clock on to a time inside the engine, keeping no account of changes or of history."""
        state = copy(self._state)
        state.evaluate(self._retention, now)
        self._state, state.late = state, []
        return state.as_run()

    def _file(self, state: State, window: WindowRun, finished: Mapping[Node, Table]) -> None:
        """Sends finished history to the sinks, or keeps it."""
        finished = {node: table for node, table in finished.items() if table.size}
        sink, event_sink = self._sinks
        written = getattr(event_sink, "length", 0)
        try:
            if event_sink and (events := [item for item in finished.items() if item[0].kind == "event"]):
                event_sink(output.events(window, events))
            if sink and (intervals := [item for item in finished.items() if item[0].kind != "event"]):
                sink(with_ids(window, intervals))
        except BaseException:
            if isinstance(event_sink, FileSink):
                event_sink.length = written
            raise
        kept = [
            (node, Table(table.columns[: node.width]))
            for node, table in finished.items()
            if not sink and not (event_sink and node.kind == "event")
        ]
        state.history += kept
        total = sum(given.table.size for _, given in state.late) if sink else 0
        while total > MAX_LATE_ROWS and state.late[1:]:
            total, state.late = total - state.late[0][1].table.size, state.late[1:]

    @property
    def result(self) -> Result:
        """The history that has not gone to a sink, up to the last query."""
        return Result(self._state.as_run())

    def save(self, path: str | os.PathLike[str], extra: Mapping[str, Frame] | None = None) -> None:
        """Writes a checkpoint atomically. `extra` frames, such as a position in the feed, come back in `.extra`."""
        files = [[sink.path.name, sink.length] if isinstance(sink, FileSink) else None for sink in self._sinks]
        saved = snapshot.take(self._state)
        saved.about["sinks"] = files
        for name, frame in (extra or {}).items():
            saved.frames[snapshot.Label("extra", name)] = to_frame(frame, f"extra[{name!r}]")
        checkpoint.write(path, saved)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        sink: Sink | None = None,
        event_sink: Sink | None = None,
        predicates: Mapping[str, Predicate] | None = None,
    ) -> "Monitor":
        """The monitor as it was saved. Sinks and Python predicates are not part of a checkpoint: give them again."""
        state, saved = checkpoint.read(path, predicates or {})
        monitor = cls.of(state, map(_sink, (sink, event_sink), saved.about["sinks"]))
        monitor.extra = {label.name: frame for label, frame in saved.frames.items() if label.role == "extra"}
        return monitor


def _sink(sink: Sink | None, saved: Sequence[Any] | None = None) -> Callable[[pl.DataFrame], object] | None:
    """A checkpoint never chooses a file to write to; it only says how far the same file had got."""
    if sink is None or callable(sink):
        return sink
    if not isinstance(sink, str | os.PathLike):
        raise DataError(f"A sink is a function that takes a frame, or the path of a file; got {type(sink).__name__}.")
    resumes = saved is not None and saved[0] == Path(sink).name and Path(sink).exists()
    return FileSink(sink, saved[1] if saved and resumes else None)
