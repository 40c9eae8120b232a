"""The records that a monitor holds, and how pushes and retractions change them at a query."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cerlab.calculus.columns.tables import MANY, Table
from cerlab.calculus.evaluate.events import Input
from cerlab.calculus.online import deltas
from cerlab.core.threads import in_parallel


@dataclass
class Store:
    """Records by name: those in the window, and those whose time has not come yet."""

    current: dict[str, Input] = field(default_factory=dict)
    waiting: dict[str, Table] = field(default_factory=dict)


@dataclass
class Order:
    """A push or a retraction of records of one name."""

    name: str
    given: Input
    retracts: bool


@dataclass
class Intake:
    """The store after some orders, what they added to and removed from the window, and what came too late."""

    store: Store = field(default_factory=Store)
    edits: dict[str, tuple[Input, Input]] = field(default_factory=dict)
    late: list[tuple[str, Input]] = field(default_factory=list)


def take_in(store: Store, orders: Iterable[Order], horizon: int, now: int, expiry: dict[str, int]) -> Intake:
    """Applies the orders. Times up to `horizon` are too late, and records up to their name's `expiry` are let go."""
    intake, by_name = Intake(), {name: list[Order]() for name in store.current}
    for order in orders:
        by_name.setdefault(order.name, []).append(order)
    for name, own in by_name.items():
        form = own[-1].given if own else store.current[name]
        width = form.records.width
        table = store.current[name].table if name in store.current else Table.empty(width)
        added, removed = [store.waiting.get(name, Table.empty(width))], []
        for order in own:
            records = order.given.records
            if not (timely := records[-1] > horizon).all():
                intake.late.append((name, form.holding(records.where(~timely))))
                # Of an interval that began too early, the part in the window still counts.
                records = records.where(records[-2] > horizon if form.lasting else timely)
            if order.retracts:
                added, table = [deltas.without(part, records) for part in added], deltas.without(table, records)
                removed.append(records.where(records[-1] <= now))
            else:
                added.append(records)
        new = Table.stack(added, width).by_time()
        intake.store.waiting[name] = new.where(future := new[-1] > now)
        new = new.where(~future)
        intake.store.current[name] = form.holding(table)
        intake.edits[name] = form.holding(new), form.holding(Table.stack(removed, width).by_time())

    def merged(name: str) -> Input:
        old, new = intake.store.current[name], intake.edits[name][0].table
        if old.lasting:
            return old.holding(Table.stack([old.table.where(old.table[-2] > expiry[name]), new], new.width).by_time())
        return old.holding(deltas.spliced(old.table, new, expiry[name]).by_time())

    sizes = {name: given.table.size for name, given in intake.store.current.items()}
    names = sorted(sizes, key=sizes.__getitem__, reverse=True)
    intake.store.current |= zip(names, in_parallel(merged, names, worthwhile=sum(sizes.values()) > MANY), strict=True)
    return intake
