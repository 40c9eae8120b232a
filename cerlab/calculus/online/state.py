"""All that a monitor knows."""

from dataclasses import dataclass, field, replace

from cerlab.calculus.columns.algebra import PAST, in_order
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Clock
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.evaluate.batch import bounds, within
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.online.changes import Reported
from cerlab.calculus.online.intake import Order, Store, take_in
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.window import Carried, WindowRun


@dataclass
class State:
    """`timed` tells whether records have shown the clock's zone and unit. `named` are all names ever pushed.

    `asked_start` is the start as the user gave it, which may wait for the clock's zone to become `start`.
    """

    background: Background
    window: int
    clock: Clock
    incremental: bool
    asked_start: int | str | None = None
    fixed_start: bool = False
    timed: bool = False
    start: int | None = None
    floor: int = 0
    now: int | None = None
    ignored: int = 0
    late_count: int = 0
    named: set[str] = field(default_factory=set)
    forms: dict[str, Input] = field(default_factory=dict)
    orders: list[Order] = field(default_factory=list)
    store: Store = field(default_factory=Store)
    late: list[tuple[str, Input]] = field(default_factory=list)
    carried: Carried = field(default_factory=Carried)
    reported: Reported = field(default_factory=Reported)
    history: list[tuple[Node, Table]] = field(default_factory=list)

    def clock_with(self, other: Clock | None, what: str) -> Clock:
        """The clock once records of another have come."""
        if other is None:
            return self.clock
        other.check_window(bool(self.clock.stamps), what)
        if self.timed:
            return self.clock.shared_with(other, what)
        if self.now is not None:
            other.shared_with(self.clock, "The query time")
        return replace(other, tick=self.clock.tick)

    def evaluate(self, retention: Retention, now: int) -> WindowRun:
        """Takes in the orders and answers a query. Fields are replaced, never changed, so a copy is unharmed."""
        # The window never jumps past what has been evaluated, so no timely record is skipped.
        horizon = PAST if self.now is None else min(now - self.window, self.now)
        clock, orders, earlier_start = self.clock, self.orders, self.start
        if self.asked_start is not None:
            self.start = clock.instant(self.asked_start, "start")
        if self.fixed_start and self.start is not None:
            orders = [replace(order, given=within(order.given, clock, self.start)) for order in orders]
            dropped = zip(self.orders, orders, strict=True)
            self.ignored += sum(a.given.table.size - b.given.table.size for a, b in dropped if not a.retracts)
        # The earliest timely record moves back to a tick, and an input fluent's start event comes a tick before that.
        floor = PAST if retention.keeps_events else (horizon + 1) // clock.step * clock.step - clock.step - 1
        forgets = earlier_start is not None and floor > earlier_start
        last_gone = floor if forgets else PAST
        as_fluent = {node.name for node in self.background.rules.nodes if node.kind == "input fluent"}
        lingering = clock.tick if clock.stamps else 0
        expiry = {name: last_gone - lingering * (name in as_fluent) for name in self.forms}
        intake = take_in(self.store, orders, horizon, now, expiry)
        self.store, self.orders, self.now = intake.store, [], now
        self.late_count += sum(given.table.size for _, given in intake.late)
        self.late = [*self.late, *intake.late] if intake.late else self.late
        events = Events.of(self.store.current, self.background.symbols, clock)
        if not self.fixed_start and not forgets:  # Until something is forgotten, an earlier record may come.
            self.start = bounds(events, clock, None, None)[0]
        start = now if self.start is None else self.start
        self.floor = floor if forgets else start
        repairs = self.incremental and self.start == earlier_start and not retention.keeps_events
        window = WindowRun(
            self.background,
            retention,
            events,
            clock,
            (start, self.floor, max(now, start)),
            self.carried,
            intake.edits if repairs else None,
        )
        if self.start is None:
            window.tables.update({node: Table.empty(node.width) for node in window.tables})
        self.carried = window.after
        return window

    def as_run(self) -> Run:
        """The state after the last query as a run, with the history that is kept."""
        events = Events.of(self.forms | self.store.current, self.background.symbols, self.clock)
        run = Run(self.background, events, self.clock, self.start or 0, self.now or 0)
        run.floor, run.ignored, run.armed = self.floor, self.ignored, self.carried.armed
        run.bounded = self.start is not None and self.now is not None
        run.notes = self.background.absent(self.named)
        if self.late_count:
            run.notes.append(
                f"Records that came too late for the window: {self.late_count:,}. See the monitor's .late."
            )
        parts = {node: [self.carried.tables.get(node, Table.empty(node.width))] for node in self.background.rules.nodes}
        for node, table in self.history:
            parts[node].append(table)
        for node, tables in parts.items():
            table = Table.stack(tables, node.width)
            run.tables[node] = in_order(table) if node.space == "fluent" else table.by_time() if tables[1:] else table
        return run
