"""All that a monitor knows."""

from collections import Counter
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import timedelta
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.calculus.columns.algebra import OPEN, PAST, in_order
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.batch import bounds, is_fluent, within
from cerlab.calculus.evaluate.events import Events, Input, as_events
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.online.changes import Reported
from cerlab.calculus.online.forms import form_of
from cerlab.calculus.online.intake import Intake, Order, Store, take_in
from cerlab.calculus.online.ledger import Ledger, rope_of
from cerlab.calculus.online.reruns import Reruns, may_pay
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.rope import Rope
from cerlab.calculus.online.settled import Settled
from cerlab.calculus.online.window import Carried, WindowRun, expiry, read_since
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, PassedTimeError
from cerlab.core.notes import Count, Note
from cerlab.core.time import Clock, Span, Time, moment


class Query(NamedTuple):
    """A run that has a query's bounds, what it took as settled, and the derived events that `left` the window."""

    run: Run
    settled: Settled
    left: list[tuple[Node, Table]]


class Answer(NamedTuple):
    """A run that has a query's bounds, its changes, and the episodes and derived events that are now finished."""

    run: Run
    changes: pl.DataFrame
    finished: list[tuple[Node, Table]]


@dataclass
class State:
    """`timed` tells whether records have shown their kind of time. `named` are all names ever pushed.

    `asked_start` is the start as the user gave it, which may wait for the clock's zone to become `start`.
    `announced` has an empty input for each name that is known to be a signal, even if it has had no record.

    A query either runs the rules over the whole window, or reruns a part of it in a `ledger`. While there is one, it
    holds the records and tables in place of `store.current` and `carried`. A rerun needs the last query to have been
    `evaluated_with` the same clock and columns.
    """

    background: Background
    window: int
    timing: Timing
    incremental: bool
    asked_start: float | str | None = None
    fixed_start: bool = False
    timed: bool = False
    closed: bool = False
    start: int | None = None
    floor: int = 0
    now: int | None = None
    ignored: int = 0
    late_count: int = 0
    named: set[str] = field(default_factory=set)
    forms: dict[str, Input] = field(default_factory=dict)
    announced: dict[str, Input] = field(default_factory=dict)
    orders: list[Order] = field(default_factory=list)
    store: Store = field(default_factory=Store)
    late: list[tuple[str, Input]] = field(default_factory=list)
    carried: Carried = field(default_factory=Carried)
    reported: Reported = field(default_factory=Reported)
    history: list[tuple[Node, Table]] = field(default_factory=list)
    ledger: Ledger | None = None
    evaluated_with: object = None

    @staticmethod
    def fresh(
        background: Background, window: Span, start: Time | None, tick: Span | None, incremental: bool
    ) -> "State":
        """The window only shows whether times are numbers. The first records, start or query time show the rest."""
        if not isinstance(window, Real):
            clock = Clock(pl.Datetime("us"))
        elif isinstance(window, Integral) and isinstance(tick, Integral | None):
            clock = Clock()
        else:
            clock = Clock(pl.Float64())
        timing = Timing.of(clock, tick)
        state = State(background, timing.span(window, "window"), timing, incremental)
        if start is not None:
            state._see_time(start, "start")
            state.asked_start, state.fixed_start = _as_json(start), True
        return state

    @property
    def clock_of_numbers(self) -> Clock | None:
        """The clock that a batch of numbers is to be read on, once earlier records have settled that."""
        clock = self.timing.clock
        return clock if clock.is_numeric and self.timed else None

    def order(self, frames: Mapping[str, Frame], retracts: bool) -> None:
        """Checks a batch and queues it for the next query. The list of orders grows in place, as the last step."""
        events = as_events(frames, self.background.symbols, self.clock_of_numbers)
        inputs = {name: given for name, given in events.inputs.items() if given.table.size}
        if inputs and events.clock:
            self.see_records(events.clock)
        forms = dict(self.forms)
        for name, given in inputs.items():
            forms[name] = form_of(name, given, forms, self.named, self.background, self.timing)
        self.announce(events)
        self.named, self.forms = self.named | set(events.names), forms
        self.orders += [Order(name, forms[name].holding(given.records), retracts) for name, given in inputs.items()]

    def announce(self, events: Events) -> None:
        """Notes which inputs are signals. Their columns tell, so an empty frame will do."""
        signals = {name: given for name, given in events.inputs.items() if given.form == "signal"}
        new = {name: Input(given.schema, Table.empty(3)) for name, given in signals.items() if name not in self.named}
        self.announced = self.announced | new

    def see_records(self, clock: Clock) -> None:
        """Takes on the kind, zone and unit of the first records. Later ones must be comparable with those."""
        own = self.timing.clock
        self._check_window(clock, "This batch")
        if not self.timed and (own.kind, clock.kind) == ("decimal", "integer"):
            raise DataError(
                "This batch has integer times, so the monitor's window, tick, start and query times must be integers. "
                "For decimal times, cast the column to Float64."
            )
        if self.timed or self.now is not None:
            shared = own.shared_with(clock, "This batch")
            if shared.kind != own.kind:
                raise DataError(
                    "This batch has decimal times, but the monitor has counted integers so far. "
                    "Give the window as a decimal, and cast all times to Float64."
                )
            clock = shared if self.timed else clock
        self._adopt(clock, "This batch")
        self.timed = True
        if self.asked_start is not None:
            self.timing.instant(self.asked_start, "start")

    def query_time(self, time: Time) -> int:
        """A query time inside the engine. Until there are records, it shows the kind of time."""
        if not self.timed and self.asked_start is None and self.now is None:
            self._see_time(time, "The query time")
        now = self.timing.instant(time, "The query time")
        if self.now is not None and now < self.now:
            raise PassedTimeError(f"The query time {time} lies before the last one, {self.timing.time(self.now)}.")
        return now

    def _check_window(self, clock: Clock, what: str) -> None:
        if clock.is_numeric != self.timing.clock.is_numeric:
            advice = {"integer": "an integer", "decimal": "a number"}.get(clock.kind, "a duration such as '1h'")
            raise DataError(f"{what} has {clock}, so the monitor's window must be {advice}.")

    def _see_time(self, time: Time, what: str) -> None:
        clock = Clock.of(moment(time, what), what)
        if clock.is_numeric != self.timing.clock.is_numeric:
            kind = "a number" if self.timing.clock.is_numeric else "a datetime or a timedelta"
            raise DataError(f"{what} must be {kind}, to go with the monitor's window; got {time!r}.")
        self._adopt(clock, what)

    def _adopt(self, clock: Clock, what: str) -> None:
        timing = self.timing.on(self.timing.clock.shared_with(clock, what) if clock.is_numeric else clock)
        self.window *= timing.per_unit // self.timing.per_unit
        self.timing = timing

    def last_time(self) -> int | None:
        """The latest of the last query time and the times of all records that have come and are not withdrawn."""
        store = self.flattened().store
        everything = take_in(store, self.orders, PAST, OPEN, dict.fromkeys(self.forms, PAST)).store.current
        extents = [given.extent for given in everything.values() if given.table.size]
        times = [last for _, last in extents]
        return max(times if self.now is None else [*times, self.now], default=None)

    def has_orders_up_to(self, time: int) -> bool:
        """Whether some record that is yet to be taken in or withdrawn is of that time or earlier."""
        return any(order.count_up_to(time) for order in self.orders)

    def answer(self, retention: Retention, now: int) -> Answer:
        """Takes in the orders and answers a query. Fields are replaced, never changed, so a copy is unharmed."""
        query = self.evaluate(retention, now)
        if self.ledger is None:
            report = self.reported.compared(query.run, query.settled)
        else:
            report = self.reported.told(query.run, self.ledger)
        self.reported = report.reported
        return Answer(query.run, report.changes(), [*report.finished.items(), *query.left])

    def evaluate(self, retention: Retention, now: int) -> Query:
        """As `answer`, but reports nothing."""
        # The window never jumps past what has been evaluated, so no timely record is skipped.
        horizon = PAST if self.now is None else min(now - self.window, self.now)
        if self._has_forgotten:
            horizon = max(horizon, self.floor + self.timing.step)  # A window that was made longer cannot reach back.
        floor = self.carried.floor_for(horizon, self.timing, retention, self.floor)
        query = self._rerun(retention, horizon, floor, now) or self._run_whole(retention, horizon, floor, now)
        self.orders, self.now, self.floor = [], now, query.run.floor
        self.evaluated_with = self._setting()
        return query

    @property
    def _has_forgotten(self) -> bool:
        return self.start is not None and self.floor > self.start

    def _setting(self) -> object:
        """What all of the window's answers rest on, besides its records. Their columns' types may vary."""
        columns = {name: list(form.schema) for name, form in self.forms.items()}
        return self.timing, columns, set(self.announced)

    def _run_whole(self, retention: Retention, horizon: int, floor: int, now: int) -> Query:
        self.flatten()
        forgets = self.start is not None and floor > self.start
        if self.asked_start is not None:
            self.start = self.timing.instant(self.asked_start, "start")
        orders, ignored = self._orders_after_start()
        self._adopt_intake(take_in(self.store, orders, horizon, now, self._expiry(floor if forgets else PAST)), ignored)
        events = self._events()
        if not self.fixed_start and not forgets:  # Until something is forgotten, an earlier record may come.
            self.start = bounds(events, self.timing, None, None)[0]
        start, before = now if self.start is None else self.start, self.carried
        settled = Settled(retention, self.timing, start, floor if forgets else start, before.operands)
        window = WindowRun(self.background, events, settled, max(now, start), before)
        if self.start is None:
            window.tables.update({node: Table.empty(node.width) for node in window.tables})
        self.carried = window.after
        shown = [(node, table) for node, table in before.tables.items() if node.kind == "event" and node.is_shown]
        return Query(window, settled, [(node, table.where(settled.final(node, table))) for node, table in shown])

    def _rerun(self, retention: Retention, horizon: int, floor: int, now: int) -> Query | None:
        """Evaluates only what the orders and the clock reach. None, with nothing changed, if that would not pay."""
        if not self.incremental or self.start is None or self.now is None or retention.keeps_events:
            return None
        floor, sizes = max(floor, self.start), self._sizes()
        read = [node.name for node in self.background.rules.nodes if node.is_input and node.name in sizes]
        held = stored = sum(sizes.values())
        if self.ledger and floor > self.ledger.made_at:  # It still has the records that have left the window.
            held = held * (now - floor) // (now - self.ledger.made_at)
        due = Counter[str]()
        for order in self.orders:
            due[order.name] += order.count_up_to(now)
        if not read or not may_pay(held, due.values()) or self.evaluated_with != self._setting():
            return None

        orders, ignored = self._orders_after_start()
        nothing = {name: self.forms[name] for name in sizes}
        intake = take_in(Store(nothing, self.store.waiting), orders, horizon, now, self._expiry(PAST))
        events = Events.of(self.announced | nothing, self.background.symbols, self.timing.clock)
        run = Run(self.background, events, self.timing, self.start, now)
        run.floor, largest = floor, max(read, key=sizes.__getitem__)

        def gauge() -> Rope:
            return self.ledger.records[largest] if self.ledger else rope_of(self.store.current[largest])

        reruns = Reruns.of(run, retention, intake.edits, self.now, self.carried)
        if reruns is None or not reruns.pay(held, stored, gauge, self._kept_intervals(retention)):
            return None

        settled = Settled(retention, self.timing, self.start, floor, self.carried.operands)
        ledger, expired = self._ledger_for(settled, now)
        left = ledger.events_between(self.floor if self._has_forgotten else PAST, floor) if floor > self.start else []
        reruns.apply(ledger, expired)
        self.ledger, self.carried = ledger, Carried(operands=ledger.operands)
        self._adopt_intake(replace(intake, store=Store(nothing, intake.store.waiting)), ignored)
        return Query(run, settled, left)

    def _sizes(self) -> dict[str, int]:
        """How many records of each name are held."""
        if self.ledger:
            return {name: rope.size for name, rope in self.ledger.records.items()}
        return {name: given.table.size for name, given in self.store.current.items()}

    def _kept_intervals(self, retention: Retention) -> int:
        """How many intervals are never let go."""
        tables = self.ledger.tables if self.ledger else self.carried.tables
        return sum(tables[node].size for node in retention.retained) if retention.keeps_intervals else 0

    def _ledger_for(self, settled: Settled, now: int) -> tuple[Ledger, dict[str, int] | None]:
        """A ledger for a query to change. Once half of its time has left the window, it is renewed, with an expiry."""
        nodes = self.background.rules.nodes
        if self.ledger is None:
            ropes = {name: rope_of(given) for name, given in self.store.current.items()}
            return Ledger.of(ropes, self.carried, settled, nodes), None
        if settled.floor - self.ledger.made_at <= now - settled.floor:
            return self.ledger.draft(settled), None
        return Ledger.of(self.ledger.records, self.ledger.carried(), settled, nodes), self._expiry(settled.floor)

    def flatten(self) -> None:
        """Has `store`, `carried` and `reported.live` hold all of the window. After reruns that takes a pass over it."""
        if self.ledger:
            inputs = self.ledger.inputs(self.store.current, self._expiry(self.floor if self._has_forgotten else PAST))
            self.store, self.carried, self.ledger = Store(inputs, self.store.waiting), self.ledger.carried(), None
            self.carried.tables |= self.input_events()
            self.reported = self.reported.flattened()

    def input_events(self) -> dict[Node, Table]:
        """The tables of the input events, which follow from the window's records."""
        tables = {}
        for node in self.background.rules.nodes:
            if node.kind == "input event":
                given = self.store.current.get(node.name)
                table = read_since(self.start or 0, node, given, self.timing, self.background.symbols)
                tables[node] = table.where(table.time > self.floor) if self._has_forgotten else table
        return tables

    def _events(self) -> Events:
        return Events.of(self.announced | self.store.current, self.background.symbols, self.timing.clock)

    def _adopt_intake(self, intake: Intake, ignored: int) -> None:
        self.store, self.ignored = intake.store, self.ignored + ignored
        self.late_count += sum(given.table.size for _, given in intake.late)
        self.late = [*self.late, *intake.late] if intake.late else self.late

    def _orders_after_start(self) -> tuple[list[Order], int]:
        """The orders without their records up to a fixed start, and how many pushed records are so ignored."""
        if not self.fixed_start or self.start is None:
            return self.orders, 0
        orders, ignored = [], 0
        for order in self.orders:
            lasts = order.given.lasting and is_fluent(order.name, self.background.rules)
            counting = within(order.given, self.timing, self.start, lasts=lasts)
            if not order.retracts:
                ignored += order.given.table.size - counting.table.size
            if lasts:  # It is cut at the start itself, where no rule takes it for an event.
                counting = within(order.given, self.timing, self.start - self.timing.shift, lasts=True)
            orders.append(replace(order, given=counting))
        return orders, ignored

    def _expiry(self, floor: int) -> dict[str, int]:
        return expiry(self.forms, self.background.rules, self.timing, floor)

    def flattened(self) -> "State":
        """A copy that is flattened."""
        state = copy(self)
        state.flatten()
        return state

    def as_run(self) -> Run:
        """The state after the last query as a run, with the history that is kept."""
        if self.ledger:
            return self.flattened().as_run()
        events = Events.of(self.announced | self.forms | self.store.current, self.background.symbols, self.timing.clock)
        run = Run(self.background, events, self.timing, self.start or 0, self.now or 0)
        run.floor, run.ignored, run.armed = self.floor, self.ignored, self.carried.armed
        run.past = self.carried.past
        run.bounded = self.start is not None and self.now is not None
        run.notes = self.background.absent(self.named)
        if self.late_count:
            what = "Records that came too late for the window: "
            run.notes.append(Note("late", what, Count(self.late_count), ". See the monitor's .late."))
        parts = {node: [self.carried.tables.get(node, Table.empty(node.width))] for node in self.background.rules.nodes}
        for node, table in self.history:
            parts[node].append(table)
        for node, tables in parts.items():
            table = Table.stack(tables, node.width)
            if node.space == "fluent":
                table = in_order(table)
            elif len(tables) > 1:
                table = table.by_time()
            run.tables[node] = table
        return run


def _as_json(time: Time) -> float | str:
    """A time that a user gave, in a form that reads back as the same time."""
    if isinstance(time, np.timedelta64):  # NumPy counts it among the integers.
        time = moment(time, "start").item()
    if isinstance(time, Real):
        return int(time) if isinstance(time, Integral) else float(time)
    if isinstance(time, timedelta):
        seconds, micros = divmod(abs(time) // timedelta(microseconds=1), 10**6)
        return f"{'-' if time < timedelta() else ''}{seconds}s {micros}us"
    return str(time)
