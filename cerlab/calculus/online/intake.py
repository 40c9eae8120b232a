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

    def count_up_to(self, time: int) -> int:
        """How many of its records are of that time or earlier."""
        table = self.given.table
        return table.size if not table.size or self.given.extent[1] <= time else int((table.time <= time).sum())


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
        held = store.current[name].table if name in store.current else Table.empty(width)
        added, removed = [store.waiting.get(name, Table.empty(width))], []
        for order in own:
            records, late = _split_at(horizon, order.given)
            if late.size:
                intake.late.append((name, form.holding(late)))
            if order.retracts:
                added, held = [deltas.without(part, records) for part in added], deltas.without(held, records)
                removed.append(records.where(records.time <= now))
            else:
                added.append(records)
        due, intake.store.waiting[name] = _parted(Table.stack(added, width).by_time(), now)
        intake.store.current[name] = form.holding(held)
        intake.edits[name] = form.holding(due), form.holding(Table.stack(removed, width).by_time())

    def merged(name: str) -> Input:
        old, (new, _) = intake.store.current[name], intake.edits[name]
        if old.lasting:
            lasting = old.table.where(old.table.until > expiry[name])
            return old.holding(Table.stack([lasting, new.table], new.table.width).by_time())
        return old.holding(deltas.spliced(old.table, new.table, expiry[name]).by_time())

    sizes = {name: given.table.size for name, given in intake.store.current.items()}
    names = sorted(sizes, key=sizes.__getitem__, reverse=True)
    intake.store.current |= zip(names, in_parallel(merged, names, worthwhile=sum(sizes.values()) > MANY), strict=True)
    return intake


def _parted(records: Table, now: int) -> tuple[Table, Table]:
    """The records up to now, and the later ones. Mostly there are none of those."""
    if records.time.max(initial=now) <= now:
        return records, Table.empty(records.width)
    return records.where(records.time <= now), records.where(records.time > now)


def _split_at(horizon: int, given: Input) -> tuple[Table, Table]:
    """The records that count, and those that are late. An interval that began too early is both, if it lasts on."""
    records = given.records
    if not records.size or given.extent[0] > horizon:
        return records, Table.empty(records.width)
    is_timely = records.time > horizon
    return records.where(records.until > horizon if given.lasting else is_timely), records.where(~is_timely)
