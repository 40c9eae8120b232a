"""All that a monitor knows."""

from dataclasses import dataclass, field, replace

from cerlab.calculus.clock import Clock
from cerlab.calculus.events import Input
from cerlab.calculus.intake import Order, Store
from cerlab.calculus.ledger import Ledger
from cerlab.calculus.plans import Node
from cerlab.calculus.setting import Setting
from cerlab.calculus.tables import Table
from cerlab.calculus.window import Carried
from cerlab.errors import DataError


@dataclass
class State:
    """`timed` tells whether records have shown the clock's zone and unit. `named` are all names ever pushed.

    `asked_start` is the start as the user gave it, which may wait for the clock's zone to become `start`.
    """

    setting: Setting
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
    ledger: Ledger = field(default_factory=Ledger)
    history: list[tuple[Node, Table]] = field(default_factory=list)

    def clock_with(self, other: Clock | None, what: str) -> Clock:
        """The clock once records of another have come."""
        if other is None:
            return self.clock
        if bool(other.stamps) != bool(self.clock.stamps):
            advice = "a duration such as '1h'" if other.stamps else "an integer"
            raise DataError(f"{what} has {other}, so the monitor's window must be {advice}.")
        if self.timed:
            return self.clock.shared_with(other, what)
        if self.now is not None:
            other.shared_with(self.clock, "The query time")
        return replace(other, tick=self.clock.tick)
