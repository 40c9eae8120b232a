"""All that a monitor knows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from numbers import Integral, Real

import numpy as np
import polars as pl

from cerlab.calculus.columns.algebra import OPEN, PAST, in_order
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.conditions.nested import Not
from cerlab.calculus.compile.conditions.readings import GivenAs
from cerlab.calculus.compile.goal import walk
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.batch import bounds, within
from cerlab.calculus.evaluate.events import Events, Input, as_events
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.terms import show
from cerlab.calculus.online.changes import Reported
from cerlab.calculus.online.forms import form_of
from cerlab.calculus.online.intake import Order, Store, take_in
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.window import Carried, WindowRun
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, warn
from cerlab.core.notes import Count, Note
from cerlab.core.time import Clock, Span, Time, moment


@dataclass
class State:
    """`timed` tells whether records have shown their kind of time. `named` are all names ever pushed.

    `asked_start` is the start as the user gave it, which may wait for the clock's zone to become `start`.
    `announced` has an empty input for each name that is known to be a signal, even if it has had no record.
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
        if new and self.start is not None and self.floor > self.start:
            for name in sorted(_negated_unless_signals(self.background.rules) & set(new)):
                warn(
                    f"{name} turns out to be a signal. Until now it passed for an event, so 'not {name}' was true, "
                    "and stays so before the window. Push an empty frame of each signal at the beginning."
                )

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
            raise DataError(f"The query time {time} lies before the last one, {self.timing.time(self.now)}.")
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
        everything = take_in(self.store, self.orders, PAST, OPEN, dict.fromkeys(self.forms, PAST)).store.current
        extents = [given.extent for given in everything.values() if given.table.size]
        times = [last for _, last in extents]
        return max(times if self.now is None else [*times, self.now], default=None)

    def has_orders_up_to(self, time: int) -> bool:
        """Whether some record that is yet to be taken in or withdrawn is of that time or earlier."""
        return any((order.given.table.time <= time).any() for order in self.orders)

    def evaluate(self, retention: Retention, now: int) -> WindowRun:
        """Takes in the orders and answers a query. Fields are replaced, never changed, so a copy is unharmed."""
        # The window never jumps past what has been evaluated, so no timely record is skipped.
        horizon = PAST if self.now is None else min(now - self.window, self.now)
        timing, earlier_start = self.timing, self.start
        if earlier_start is not None and self.floor > earlier_start:
            horizon = max(horizon, self.floor + timing.step)  # A window that was made longer cannot reach back.
        if self.asked_start is not None:
            self.start = timing.instant(self.asked_start, "start")
        # The earliest timely record moves back to a tick, and an input fluent's start event comes a tick before that.
        first_tick = (horizon + 1) // timing.step * timing.step
        floor = PAST if retention.keeps_events else first_tick - timing.step - 1
        for _ in range(retention.layers):
            floor = max(self.carried.before_undecided(floor), min(floor, self.floor))
        forgets = earlier_start is not None and floor > earlier_start
        intake = take_in(self.store, self._orders_after_start(), horizon, now, self._expiry(floor if forgets else PAST))
        self.store, self.orders, self.now = intake.store, [], now
        self.late_count += sum(given.table.size for _, given in intake.late)
        self.late = [*self.late, *intake.late] if intake.late else self.late
        events = Events.of(self.announced | self.store.current, self.background.symbols, timing.clock)
        if not self.fixed_start and not forgets:  # Until something is forgotten, an earlier record may come.
            self.start = bounds(events, timing, None, None)[0]
        start = now if self.start is None else self.start
        self.floor = floor if forgets else start
        repairs = self.incremental and self.start == earlier_start and not retention.keeps_events
        window = WindowRun(
            self.background,
            retention,
            events,
            timing,
            (start, self.floor, max(now, start)),
            self.carried,
            intake.edits if repairs else None,
        )
        if self.start is None:
            window.tables.update({node: Table.empty(node.width) for node in window.tables})
        self.carried = window.after
        return window

    def _orders_after_start(self) -> list[Order]:
        """The orders without their records up to a fixed start, which are counted as ignored."""
        if not self.fixed_start or self.start is None:
            return self.orders
        orders = []
        for order in self.orders:
            counting = within(order.given, self.timing, self.start)
            if not order.retracts:
                self.ignored += order.given.table.size - counting.table.size
            orders.append(replace(order, given=counting))
        return orders

    def _expiry(self, floor: int) -> dict[str, int]:
        """For each name, the time up to which records are let go. A point of an input fluent stays while it lasts."""
        fluents = self.background.rules.input_fluents
        lingering = self.timing.tick if self.timing.is_continuous else 0
        return {name: floor - lingering if name in fluents else floor for name in self.forms}

    def as_run(self) -> Run:
        """The state after the last query as a run, with the history that is kept."""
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


def _negated_unless_signals(rules: Rules) -> set[str]:
    """The inputs that some rule takes to be false where they are absent, unless they are signals."""
    negations = (goal for node in rules.nodes for plan in node.plans for goal in plan.goals if isinstance(goal, Not))
    guards = [goal for goal in walk(negations) if isinstance(goal, GivenAs)]
    return {show(guard.args[0]) for guard in guards if guard.args[1] == "signal"}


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
