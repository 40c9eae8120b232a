"""Recognition over a sliding window, on records that come late, out of order, or are withdrawn."""

from collections.abc import Mapping
from copy import copy
from typing import Self

import polars as pl

from cerlab.calculus.columns.cells import Symbols
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate import output, records
from cerlab.calculus.evaluate.background import Background, kind_of
from cerlab.calculus.evaluate.events import Events, Input, as_events
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.online import checkpoint, snapshot
from cerlab.calculus.online.changes import with_ids
from cerlab.calculus.online.history import Sinks
from cerlab.calculus.online.intake import Order
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.state import State
from cerlab.calculus.online.window import WindowRun
from cerlab.calculus.result import Result
from cerlab.core.columns import Frame, check
from cerlab.core.errors import DataError, nearest, warn
from cerlab.core.feeds import Sink, refuse_if_closed
from cerlab.core.files import FilePath
from cerlab.core.parameters import Params
from cerlab.core.time import Span, Time

MAX_LATE_ROWS = 100_000  # How many too-late records stay readable when history goes to a sink.
MIN_SYMBOLS_TO_COMPACT = 50_000


class Monitor:
    """Answers at each query time, from the records of the last `window` and the state that earlier ones left.

    Args:
        rules: From `Rules(text)` or `Rules.read(path)`.
        window: How late a record may come: a duration such as "2h", or a number if the times are numbers.
        facts, params, start, tick: As for `recognize`.
        sink: Receives finished episodes, so that memory stays bounded. It is a function that takes a frame, or the path
            of a JSON Lines file. Without one, they stay in `result`.
        event_sink: Likewise receives derived events as they leave the window.
        incremental: Whether to reuse the work of the last query. The answers are the same either way.
    """

    def __init__(
        self,
        rules: Rules,
        *,
        window: Span,
        facts: Mapping[str, Frame] | None = None,
        params: Params | None = None,
        start: Time | None = None,
        tick: Span | None = None,
        sink: Sink[pl.DataFrame] | None = None,
        event_sink: Sink[pl.DataFrame] | None = None,
        incremental: bool = True,
    ) -> None:
        state = State.fresh(Background(rules, facts, params, Symbols()), window, start, tick, incremental)
        self._begin(state, Sinks(sink, event_sink))
        if plan := self._retention.keeps_events:
            warn(
                f"{plan.clause.place}: an entity that is first seen late changes the past of {plan.name}, so this "
                "monitor keeps every event, and its memory grows. List the entities as facts to bound it."
            )

    def _begin(self, state: State, sinks: Sinks) -> None:
        self._state, self._sinks, self._retention = state, sinks, Retention(state.background.rules)
        self._compacted = len(state.background.symbols.terms)
        self.extra: dict[str, pl.DataFrame] = {}
        """The frames that were given to `save`, in a monitor that was loaded."""

    @property
    def rules(self) -> Rules:
        """The rules that it runs."""
        return self._state.background.rules

    @property
    def now(self) -> Time | None:
        """The last query time."""
        return None if self._state.now is None else self._state.timing.time(self._state.now)

    @property
    def late(self) -> pl.DataFrame:
        """The pushed or retracted records that had left the window by the next query: `event`, `args` and `time`."""
        state = self._state
        parts = [(name, given.arguments, given.table.time) for name, given in state.late]
        return output.records(parts, state.background.symbols, state.timing)

    @property
    def late_count(self) -> int:
        """How many records came too late. `late` has them or, with a sink, the latest of them."""
        return self._state.late_count

    @property
    def result(self) -> Result:
        """The history that has not gone to a sink, up to the last query."""
        return Result(self._state.as_run())

    def push(self, events: Mapping[str, Frame]) -> None:
        """Adds records, to count from the next query at or after their time. A bad batch is refused whole.

        Args:
            events: A frame for each name, as for `recognize`. Rows may be in any order.
        """
        self._order(events, retracts=False)

    def retract(self, events: Mapping[str, Frame]) -> None:
        """Withdraws records from the next query on.

        Args:
            events: A frame for each name. Every record equal to one of its rows is withdrawn.
        """
        self._order(events, retracts=True)

    def _order(self, frames: Mapping[str, Frame], retracts: bool) -> None:
        refuse_if_closed(self._state.closed, "monitor")
        state = copy(self._state)
        events = as_events(frames, state.background.symbols, state.clock_of_numbers)
        inputs = {name: given for name, given in events.inputs.items() if given.table.size}
        if inputs and events.clock:
            state.see_records(events.clock)
        forms = {name: _form(state, name, given) for name, given in inputs.items()}
        state.named, state.forms = state.named | set(events.names), state.forms | forms
        state.orders += [Order(name, forms[name].holding(given.records), retracts) for name, given in inputs.items()]
        self._state = state

    def advance(self, query_time: Time) -> pl.DataFrame:
        """Moves the clock on and answers a query. Deadlines fire with no event. If it fails, nothing has changed.

        Args:
            query_time: A time of the records' kind, no earlier than the last one.

        Returns:
            The episodes that were "added", "changed" or "withdrawn": `id`, `change` and the columns of `intervals`.
        """
        refuse_if_closed(self._state.closed, "monitor")
        state = copy(self._state)
        now = state.query_time(query_time)
        if state.now is not None and now < state.now:
            raise DataError(f"The query time {query_time} lies before the last one, {self.now}.")
        return self._query(state, now)

    def close(self) -> pl.DataFrame:
        """Ends the feed with a query at its last record, and sends all remaining history to the sinks.

        Returns:
            The last changes, as `advance` gives them. An episode that is still open has a null `end`.
        """
        state = copy(self._state)
        now = state.last_time
        if state.closed or now is None:
            self._state.closed = True
            return pl.DataFrame(schema={"id": pl.Int64, "change": pl.String}).hstack(self.result.intervals.clear())
        state.closed = True
        return self._query(state, now)

    def _query(self, state: State, now: int) -> pl.DataFrame:
        """`state` is a copy, which becomes the monitor's own only if nothing fails."""
        window = state.evaluate(self._retention, now)
        state.reported, changes, finished = state.reported.updated(window)
        for node, table in self._state.carried.tables.items():
            if node.kind == "event":
                finished[node] = table.where(window.final(node, table))
        if state.closed:
            finished = self._with_the_rest(state, finished)
        self._file(state, window, finished)
        self._state = state
        if len(state.background.symbols.terms) > 2 * self._compacted + MIN_SYMBOLS_TO_COMPACT:
            self._state = snapshot.restore(snapshot.take(state), self.rules)
            self._compacted = len(self._state.background.symbols.terms)
        return changes

    def _with_the_rest(self, state: State, finished: Mapping[Node, Table]) -> dict[Node, Table]:
        """What is finished, and what the window still holds for a sink, which then leaves the state."""
        rest = dict(state.reported.live) if self._sinks.intervals else {}
        if self._sinks.events:
            rest |= {node: table for node, table in state.carried.tables.items() if node.kind == "event"}
        everything = dict(finished)
        for node, table in rest.items():
            everything[node] = Table.stack([finished.get(node, Table.empty(0)), table], table.width)
            state.carried.tables[node] = Table.empty(node.width)
        return everything

    def _file(self, state: State, window: WindowRun, finished: Mapping[Node, Table]) -> None:
        """Sends finished history to the sinks, or keeps it."""
        sinks = self._sinks
        events = [(node, table) for node, table in finished.items() if table.size and node.kind == "event"]
        intervals = [(node, table) for node, table in finished.items() if table.size and node.kind != "event"]
        sinks.send(
            with_ids(window, intervals) if intervals and sinks.intervals else None,
            output.events(window, events) if events and sinks.events else None,
        )
        if sinks.intervals:
            state.late = _latest(state.late)
        else:
            state.history += [(node, Table(table.columns[: node.width])) for node, table in intervals]
            state.history += [] if sinks.events else events

    def save(self, path: FilePath, extra: Mapping[str, Frame] | None = None) -> None:
        """Writes a checkpoint, from which `load` resumes. The file is replaced atomically.

        Args:
            path: The file.
            extra: Frames of your own, such as a position in the feed. They come back in the loaded monitor's `extra`.
        """
        saved = self._snapshot()
        saved.about["sinks"] = self._sinks.positions()
        for name, frame in (extra or {}).items():
            saved.frames[snapshot.Label("extra", name)] = check(frame, f"extra[{name!r}]")
        checkpoint.write(path, saved)

    def _snapshot(self) -> snapshot.Snapshot:
        return snapshot.take(self._state)

    @classmethod
    def load(
        cls,
        path: FilePath,
        *,
        sink: Sink[pl.DataFrame] | None = None,
        event_sink: Sink[pl.DataFrame] | None = None,
        predicates: Mapping[str, Predicate] | None = None,
    ) -> Self:
        """The monitor as it was saved, by this release or an earlier one.

        Args:
            path: The checkpoint.
            sink, event_sink: A checkpoint holds no sinks, so give them again. A file goes on from where it had got to.
            predicates: The rules' Python predicates, likewise.
        """
        return cls._resumed(path, *checkpoint.read(path, predicates or {}), sink, event_sink)

    @classmethod
    def _resumed(
        cls,
        path: FilePath,
        saved: snapshot.Snapshot,
        rules: Rules,
        sink: Sink[pl.DataFrame] | None,
        event_sink: Sink[pl.DataFrame] | None,
    ) -> Self:
        monitor = cls.__new__(cls)
        with checkpoint.reading(path):
            state, positions = snapshot.restore(saved, rules), saved.about["sinks"]
        monitor._begin(state, Sinks(sink, event_sink, positions))
        monitor.extra = saved.playing("extra")
        return monitor


def _form(state: State, name: str, given: Input) -> Input:
    """An empty input with the columns of that name, once they are known to fit the rules and earlier batches."""
    known, background = state.forms.get(name), state.background
    if known and (known.schema, known.lasting) == (given.schema, given.lasting):
        return known
    if known and not _is_alike(known, given):
        raise DataError(f"The columns of {name!r} are {given.schema}, but earlier they were {known.schema}.")
    doubts: list[str] = [*background.check(Events.of({name: given}, background.symbols, state.timing.clock))]
    for node, goal in background.rules.mentions.items():
        if node.name == name:
            records.read(node, given, goal.place, state.timing, background.symbols)
    read = {node.name for node in background.rules.mentions}
    if name not in read and not known and (meant := nearest(name, read - state.named)):
        doubts.append(f"No rule reads {name!r}. Did you mean {meant!r}?")
    for doubt in doubts:
        warn(doubt)
    return given.holding(Table.empty(given.records.width))


def _is_alike(known: Input, given: Input) -> bool:
    """Whether a batch has text and numbers in the same columns as those before."""
    before, now = known.schema, given.schema
    is_shuffled = list(now) != list(before) and set(now) == set(before)
    if is_shuffled or len(now) != len(before) or known.lasting != given.lasting:
        return False
    is_mixed = pl.Null in (*now.values(), *before.values())
    texts = [[kind_of(dtype) == "text" for dtype in schema.values()] for schema in (before, now)]
    return is_mixed or texts[0] == texts[1]


def _latest(late: list[tuple[str, Input]]) -> list[tuple[str, Input]]:
    """The last batches of late records, as far as they fit the limit. The very last is always kept."""
    total = sum(given.table.size for _, given in late)
    dropped = 0
    while total > MAX_LATE_ROWS and dropped < len(late) - 1:
        total -= late[dropped][1].table.size
        dropped += 1
    return late[dropped:] if dropped else late
