"""A large window's records and tables as ropes, so that a query reads and writes only what its changes reach.

Nothing leaves a ledger as the window moves on. That is made up for when it is turned back into plain tables.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import OPEN, PAST, in_order
from cerlab.calculus.columns.cells import NOTHING
from cerlab.calculus.columns.tables import Table, changes
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate.events import Input
from cerlab.calculus.online import deltas
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.rope import Excerpt, Rope, around, onward
from cerlab.calculus.online.settled import Settled
from cerlab.calculus.online.window import Carried

Edits: TypeAlias = Mapping[str, tuple[Input, Input]]  # By name, the records added and removed since the last query.


class Difference(NamedTuple):
    """The intervals that a fluent has lost, and those that it has gained."""

    gone: Table
    come: Table

    def then(self, later: "Difference") -> "Difference":
        """The two in turn, as one."""
        gone = [self.gone, deltas.without(later.gone, self.come)]
        come = [deltas.without(self.come, later.gone), later.come]
        return Difference(Table.stack(gone, self.gone.width), Table.stack(come, self.come.width))


@dataclass
class Ledger:
    """The time of a rope is that at which a row stops mattering: an event's own, or the end of an interval.

    Attributes:
        records: By name.
        tables: Each with its past. An input event has one only if it is looked back at.
        rejected: The intervals of simple fluents that their grounding keeps out of `tables`.
        armed, operands: As a query carries them. A timer is followed by the time up to which it counts.
        made_at: The floor when it was made.
        settled: What the last query took as settled.
        differences: How the last query changed the fluents that users see.
    """

    records: dict[str, Rope]
    tables: dict[Node, Rope]
    rejected: dict[Node, Rope]
    armed: dict[Node, Rope]
    operands: Table
    made_at: int
    settled: Settled
    differences: dict[Node, Difference] = field(default_factory=dict)

    @staticmethod
    def of(records: Mapping[str, Rope], carried: Carried, settled: Settled, nodes: list[Node]) -> "Ledger":
        """`nodes` are all those of the rules."""

        def whole(node: Node) -> Table:
            return Table.stack([part[node] for part in (carried.past, carried.tables) if node in part], node.width)

        simple = [node for node in nodes if node.kind == "simple"]
        timed = [node for node in simple if node.playing("deadline")]
        return Ledger(
            dict(records),
            {node: Rope.of(whole(node)) for node in nodes if _is_kept(node, settled.retention)},
            {node: Rope.of(deltas.without(carried.ungrounded[node], carried.tables[node])) for node in simple},
            {node: Rope.of(with_ends(carried.armed[node], carried.ungrounded[node])) for node in timed},
            carried.operands,
            settled.floor,
            settled,
        )

    def draft(self, settled: Settled) -> "Ledger":
        """A copy for the next query to change."""
        ropes = {name: dict(getattr(self, name)) for name in ("records", "tables", "rejected", "armed")}
        return replace(self, **ropes, settled=settled, differences={})  # type: ignore[arg-type]

    def put(self, node: Node, old: Excerpt, new: Table) -> None:
        """Has a node's table hold the new rows in place of the old."""
        if node.space == "fluent" and node.is_shown and (old.rows.size or new.size):
            difference = Difference(old.rows, new)
            self.differences[node] = self.differences[node].then(difference) if node in self.differences else difference
        self.tables[node] = old.replaced(new)

    def events_between(self, start: int, end: int) -> list[tuple[Node, Table]]:
        """The derived events in (start, end] that users see."""
        shown = [node for node in self.tables if node.kind == "event" and node.is_shown]
        return [(node, self.tables[node].between(start, end).rows) for node in shown]

    def inputs(self, forms: Mapping[str, Input], expiry: Mapping[str, int]) -> dict[str, Input]:
        """The records after each name's `expiry`, with the columns of its form."""
        tables = {name: rope.rows(onward(rope.entities(), expiry[name])) for name, rope in self.records.items()}
        return {name: forms[name].holding(table.by_time()) for name, table in tables.items()}

    def carried(self) -> Carried:
        """What a run over the whole window would have left, but for the tables of some input events."""
        settled = self.settled
        floor = settled.floor if settled.has_forgotten else PAST
        carried = Carried(operands=self.operands.where(self.operands.end >= floor))
        for node, rope in self.tables.items():
            table = rope.between().rows
            if node.kind == "domain":
                carried.tables[node] = table.distinct()
                continue
            table = in_order(table) if node.space == "fluent" else table
            is_final = settled.final(node, table)
            carried.tables[node] = table.where(~is_final)
            if settled.has_forgotten and node in settled.retention.look_backs:
                carried.past[node] = settled.still_read(node, table.where(is_final))
        for node, rope in self.rejected.items():
            both = Table.stack([carried.tables[node], rope.between(floor).rows], node.width)
            carried.ungrounded[node] = in_order(both.where(both.end > floor))
            timers = self.armed[node].between(floor).rows if node in self.armed else Table.empty(node.width)
            carried.armed[node] = without_ends(timers)
        return carried


def _is_kept(node: Node, retention: Retention) -> bool:
    return node.kind != "input event" or node in retention.look_backs


def rope_of(given: Input) -> Rope:
    """The records of an input. Those that last have their end before their time."""
    return Rope.of(given.table, -2 if given.lasting else -1)


def edited(records: Rope, added: Table, removed: Table) -> Rope:
    """The records with those `added`, and without any that equals one of those `removed`."""
    places = NOTHING
    if removed.size:
        found = records.within(around(removed[0], removed[records.time_at]))
        places = found.places[removed.contains(found.rows.columns, found.rows.size)]
    return records.edited(places, added)


def differing(old: Excerpt, new: Table) -> tuple[Excerpt, Table]:
    """Old and new rows, without those that both have. An input event's table may hold one row several times."""
    if not old.rows.size or not new.size:
        return old, new
    if old.rows.same(new):
        return old.where(np.zeros(new.size, np.bool_)), Table.empty(new.width)
    new = new.sorted_by(range(new.width))
    low, high = new.seek(old.rows.columns, old.rows.size)
    is_kept = np.zeros(old.rows.size, np.bool_)
    twins, firsts = np.unique(np.where(low < high, low, -1), return_index=True)
    is_kept[firsts[twins >= 0]] = True
    return old.where(~is_kept), new.rows(deltas.others(new.size, low[is_kept]))


def with_ends(armed: Table, intervals: Table) -> Table:
    """Timers, each with the time at which it is set anew or its pair stops holding."""
    armed, intervals = armed.distinct(), in_order(intervals)
    low, high = intervals.seek(armed.subject, armed.size)
    row = searches.first_at_least(intervals.end, low, high, armed.time + 1)
    holds = (row < high) & (np.append(intervals.start, OPEN)[row] <= armed.time)
    is_last = np.roll(changes(armed.subject, armed.size), -1)
    ends = np.minimum(np.append(intervals.end, OPEN)[row], np.where(is_last, OPEN, np.roll(armed.time, -1)))
    return Table([*armed.columns, ends]).where(holds)


def without_ends(timers: Table) -> Table:
    return Table(timers.columns[:-1]).distinct()
