"""Recognition over a sliding window, on records that come late, out of order, or are withdrawn."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import polars as pl

from cerlab.calculus.columns.cells import Symbols
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate import output
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.events import Input
from cerlab.calculus.evaluate.excuses import Excuses
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.language.terms import NoValueError
from cerlab.calculus.online import arrivals, checkpoint, snapshot
from cerlab.calculus.online.changes import with_ids
from cerlab.calculus.online.culprits import without_culprits
from cerlab.calculus.online.first_frames import FirstFrames
from cerlab.calculus.online.history import Sinks
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.spelling import respelled
from cerlab.calculus.online.state import State
from cerlab.calculus.result import Result
from cerlab.core.columns import Frame
from cerlab.core.errors import warn
from cerlab.core.feeds import (
    Front,
    Lock,
    Record,
    Records,
    SetAside,
    Sink,
    Traits,
    checkpoints,
    locked,
    refuse_if_closed,
    sift,
)
from cerlab.core.files import FilePath
from cerlab.core.parameters import Params
from cerlab.core.time import Span, Time

MAX_LATE_ROWS = 100_000  # How many too-late records stay readable when history goes to a sink.
MIN_SYMBOLS_TO_COMPACT = 50_000


class Monitor:
    """Answers at each query time, from the records of the last `window` and the state that earlier ones left.

    Args:
        rules: From `Rules(text)` or `Rules.read(path)`.
        window: How late a record may come: a duration such as "2h", or a number if the times are numbers. With a
            decimal window, such as 10.0, the times are decimals even if some batches hold integers.
        facts, params, start, tick: As for `recognize`.
        sink: Receives finished episodes, so that memory stays bounded. It is a function that takes a frame, or the path
            of a JSON Lines file. Without one, they stay in `result`.
        event_sink: Likewise receives derived events as they leave the window.
        incremental: Whether to reuse the work of the last query. The answers are the same either way.

    Examples:
        >>> import polars as pl
        >>> import cerlab
        >>> monitor = cerlab.Monitor(cerlab.Rules("open when opened until closed."), window=20)
        >>> monitor.push({"opened": pl.DataFrame({"time": [3], "door": ["front"]})})
        >>> monitor.advance(10).select("change", "fluent", "start", "end").rows()
        [('added', 'open', 4, None)]
        >>> monitor.push({"closed": pl.DataFrame({"time": [8], "door": ["front"]})})  # Late, but in the window.
        >>> monitor.advance(20).select("change", "fluent", "start", "end").rows()
        [('changed', 'open', 4, 9)]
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
        plan = self._retention.keeps_events
        if plan:
            warn(
                f"{plan.clause.place}: an entity that is first seen late changes the past of {plan.name}, so this "
                "monitor keeps every event, and its memory grows. List the entities as facts to bound it."
            )

    def _begin(self, state: State, sinks: Sinks) -> None:
        self._state, self._sinks, self._retention = state, sinks, Retention(state.background, state.timing)
        self._compacted = len(state.background.symbols.terms)
        self._front, self._aside = Front(), SetAside()
        self._first_frames = FirstFrames(self.rules)
        self.lock = Lock()
        """Every method holds it. `with monitor.lock:` keeps other threads out between several calls."""
        self.extra: dict[str, pl.DataFrame] = {}
        """Frames of your own, such as a position in the source. `save` stores them and `load` restores them."""
        self.accepted = 0
        """How many of its records the last `take` accepted."""

    @property
    def traits(self) -> Traits:
        """What `cerlab.follow` must know of it."""
        return Traits(result=lambda: self.result)

    @property
    def rules(self) -> Rules:
        """The rules that it runs."""
        return self._state.background.rules

    @property
    def now(self) -> Time | None:
        """The last query time."""
        return None if self._state.now is None else self._state.timing.time(self._state.now)

    @property
    @locked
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
    @locked
    def set_aside(self) -> pl.DataFrame:
        """The records that could not be used, and those `held` until their time comes: `record`, `reason`, `held`."""
        return self._aside.table(() if self._state.closed else self._caught_up(self._front).records)

    @property
    @locked
    def result(self) -> Result:
        """The history that has not gone to a sink, up to the last query."""
        return self._rules_result()

    def _rules_result(self) -> Result:
        return Result(self._state.as_run())

    @locked
    def push(self, events: Mapping[str, Frame]) -> None:
        """Adds records, to count from the next query at or after their time. A bad batch is refused whole.

        Args:
            events: A frame for each name, as for `recognize`. Rows may be in any order.
        """
        self._order(events, retracts=False)

    @locked
    def retract(self, events: Mapping[str, Frame]) -> None:
        """Withdraws records from the next query on.

        Args:
            events: A frame for each name. Every record equal to one of its rows is withdrawn.
        """
        self._order(events, retracts=True)

    @locked
    def take(self, records: Records) -> pl.DataFrame:
        """Pushes a live source's records, sets the bad ones aside, and advances as far as the others bear out.

        Args:
            records: A list of dicts or a frame, in order of arrival. Each record has its `time`, its arguments and,
                unless the rules read just one input, the name of its `event`.

        Returns:
            The changes, as `advance` gives them.
        """
        refuse_if_closed(self._state.closed, "monitor")
        front, aside = self._front, self._aside
        accepted, refused = sift(records, self._push_records)
        self.accepted, self._aside = len(accepted), aside.plus(refused)
        if accepted:
            self._front = self._heard(self._caught_up(front), accepted)
        self._aside.warn_since(aside)
        self._front.warn_since(front)
        reached = self._caught_up(self._front).time
        changes = self._no_changes() if reached is None else self._follow(arrivals.query_time(reached, self._state))
        self._first_frames.warn_of_lacking_signals(self._state)
        return changes

    def _follow(self, query_time: Time) -> pl.DataFrame:
        """Advances by a step that the user did not choose, and which therefore must not make any record late."""
        state = self._draft()
        now = state.query_time(query_time)
        if state.now is not None and now > state.now and state.has_orders_up_to(min(state.now, now - state.window)):
            return self._query(state, [state.now, now])
        return self._query(state, [now])

    def _push_records(self, records: list[Record]) -> None:
        self.push(arrivals.frames(records, self._state))

    def _heard(self, front: Front, records: list[Record]) -> Front:
        """The front after records that have been pushed."""
        state = self._state
        times, clock = arrivals.times(records, state), state.timing.clock
        tolerance = state.window * clock.per_unit // state.timing.per_unit
        return front.heard(times, clock, tolerance, records.__getitem__, arrivals.entities(records, state))

    def _caught_up(self, front: Front) -> Front:
        """The front is never behind the last query."""
        state, clock = self._state, self._state.timing.clock
        return (
            front if state.now is None else front.reaching(state.now * clock.per_unit // state.timing.per_unit, clock)
        )

    def _order(self, frames: Mapping[str, Frame], retracts: bool) -> None:
        state = self._draft()
        state.order(respelled(frames, state), retracts)
        self._state = state

    def _draft(self) -> State:
        """A copy of the state to work on, which becomes the monitor's own only if nothing fails."""
        refuse_if_closed(self._state.closed, "monitor")
        return copy(self._state)

    @locked
    def advance(self, query_time: Time) -> pl.DataFrame:
        """Moves the clock on and answers a query. Deadlines fire with no event. If it fails, nothing has changed.

        A record for which a rule has no value, as in a division by zero, goes to `set_aside` with a warning.

        Args:
            query_time: A time of the records' kind, no earlier than the last one.

        Returns:
            The episodes that were "added", "changed" or "withdrawn": `id`, `change` and the columns of `intervals`.
        """
        state = self._draft()
        return self._query(state, [state.query_time(query_time)])

    @locked
    def close(self) -> pl.DataFrame:
        """Ends the feed with a query at its last record, and sends all remaining history to the sinks.

        A record still counts if it is within the window of the last `advance`. If this fails, nothing has changed.

        Returns:
            The last changes, as `advance` gives them. An episode that is still open has a null `end`.
        """
        return self._no_changes() if self._state.closed else self._close(self._draft())

    def _close(self, state: State) -> pl.DataFrame:
        state.closed = True
        last = state.last_time()
        if last is None:
            self._state = state
            return self._no_changes()
        # The user did not choose this step, so it must not make any record late.
        if state.now is not None and last > state.now and state.has_orders_up_to(state.now):
            return self._query(state, [state.now, last])
        return self._query(state, [last])

    def _no_changes(self) -> pl.DataFrame:
        return pl.DataFrame(schema={"id": pl.Int64, "change": pl.String}).hstack(self._rules_result().intervals.clear())

    def _query(self, state: State, times: Sequence[int]) -> pl.DataFrame:
        self._first_frames.announce(state)
        self._first_frames.warn_if_overdue(state, times[-1])
        self._retention.awaits_frames = self._first_frames.kept is not None
        changes = self._answer_past_culprits(copy(state), times)
        self._first_frames.count(state)
        return changes

    def _answer_past_culprits(self, state: State, times: Sequence[int]) -> pl.DataFrame:
        """Answers the queries, past any records for which a rule has no value. Those would block every later one."""
        state.background.excuses = Excuses(self._aside.latest)
        try:
            return self._answer(copy(state), times)
        except NoValueError:
            state, refused = without_culprits(
                state, lambda draft: [draft.evaluate(self._retention, now) for now in times]
            )
        aside = self._aside.plus(refused)
        aside.warn_since(self._aside)
        changes = self._answer(state, times)
        self._aside = aside
        return changes

    def _answer(self, state: State, times: Sequence[int]) -> pl.DataFrame:
        """Answers a query at each time on a draft, and adopts that once the sinks have their rows."""
        changes: list[pl.DataFrame] = []
        finished: list[tuple[Node, Table]] = []
        for now in times:
            answer = state.answer(self._retention, now)
            changes.append(answer.changes)
            finished += answer.finished
        if state.closed:
            finished += self._taken_for_sinks(state)
        self._file(state, answer.run, finished)
        self._state = state
        if state.closed:
            self._sinks.release()
        if len(state.background.symbols.terms) > 2 * self._compacted + MIN_SYMBOLS_TO_COMPACT:
            self._state = snapshot.restore(snapshot.take(state), self.rules)
            self._compacted = len(self._state.background.symbols.terms)
        return changes[0] if len(changes) == 1 else pl.concat(changes)

    def _taken_for_sinks(self, state: State) -> list[tuple[Node, Table]]:
        """What the window still holds for a sink at the end of the feed. It leaves the state."""
        state.flatten()
        rest: list[tuple[Node, Table]] = []
        if self._sinks.intervals:
            rest += state.reported.live.items()
            state.reported = replace(state.reported, live={})
        if self._sinks.events:
            rest += _events(state.carried.tables)
        emptied = {node: Table.empty(node.width) for node, _ in rest}
        state.carried = replace(state.carried, tables=state.carried.tables | emptied)
        return rest

    def _file(self, state: State, run: Run, finished: Sequence[tuple[Node, Table]]) -> None:
        """Sends finished history to the sinks, or keeps it."""
        sinks = self._sinks
        events = [(node, table) for node, table in finished if table.size and node.kind == "event"]
        intervals = [(node, table) for node, table in finished if table.size and node.kind != "event"]
        sinks.send(
            with_ids(run, intervals) if intervals and sinks.intervals else None,
            output.events(run, events) if events and sinks.events else None,
        )
        if sinks.intervals:
            state.late = _latest(state.late)
            return
        state.history += [(node, Table(table.columns[: node.width])) for node, table in intervals]
        if not sinks.events:
            state.history += events

    @locked
    def save(self, path: FilePath, extra: Mapping[str, Frame] | None = None) -> None:
        """Writes a checkpoint, from which `load` resumes. The file is replaced atomically.

        Args:
            path: The file.
            extra: Frames of your own, such as a position in the feed. They come back in the loaded monitor's `extra`.
        """
        saved = self._snapshot()
        for name, frame in checkpoints.all_extra(self.extra, extra).items():
            saved.frames[snapshot.Label("extra", name)] = frame
        checkpoint.write(path, saved)

    def _snapshot(self) -> snapshot.Snapshot:
        saved = snapshot.take(self._state)
        saved.about |= {
            "sinks": self._sinks.positions(),
            "front": self._front.to_json(),
            "aside": self._aside.to_json(),
            "kept_for_frames": self._first_frames.kept,
        }
        return saved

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

        Returns:
            A monitor that goes on where the saved one was.
        """
        saved, rules = checkpoint.read(path, predicates or {})
        return cls._resumed(path, saved, rules, sink, event_sink)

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
        with checkpoints.reading(path):
            monitor._begin(snapshot.restore(saved, rules), Sinks(sink, event_sink, saved.about["sinks"]))
            monitor._front = Front.from_json(saved.about.get("front"))
            monitor._aside = SetAside.from_json(saved.about.get("aside"))
            monitor._first_frames = FirstFrames(rules, saved.about.get("kept_for_frames"))
        monitor.extra = saved.playing("extra")
        return monitor


def _events(tables: Mapping[Node, Table]) -> list[tuple[Node, Table]]:
    """The tables of derived events."""
    return [(node, table) for node, table in tables.items() if node.kind == "event" and node.is_shown]


def _latest(late: list[tuple[str, Input]]) -> list[tuple[str, Input]]:
    """The last batches of late records, as far as they fit the limit. The very last is always kept."""
    sizes = [given.table.size for _, given in late]
    total, dropped = sum(sizes), 0
    while total > MAX_LATE_ROWS and dropped < len(late) - 1:
        total -= sizes[dropped]
        dropped += 1
    return late[dropped:] if dropped else late
