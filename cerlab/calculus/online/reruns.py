"""Which part of a large window a query has to evaluate again, and the runs that do so on a ledger.

Nothing before an entity's earliest changed record can change. So any rules can be answered as if the window began just
there, and only for those entities if the rules keep them apart. Rules that read only the present need less still: the
stretch after each changed record, up to where its effect has died away.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cerlab.calculus.columns import readings
from cerlab.calculus.columns.algebra import OPEN, PAST, coalesce, in_order
from cerlab.calculus.columns.cells import NOTHING, Cells
from cerlab.calculus.columns.tables import Table, changes
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.terms import RuleError
from cerlab.calculus.online.ledger import Ledger, differing, with_ends, without_ends
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.rope import Excerpt, Rope, onward
from cerlab.calculus.online.settled import Settled
from cerlab.calculus.online.stretches import StretchRun, joined, lengthened
from cerlab.calculus.online.window import Carried, WindowRun, expiry

# What reruns cost, in the time that a run over the whole window takes for one record.
RUN_COST, RECORD_COST, STRETCH_COST = 40_000, 2.5, 20
# Most effects die away within a record or two. A stretch that was too short grows fast, since each run has its cost.
FIRST_RECORDS, GROWTH = 2, 256


def may_pay(held: int, changed: int) -> bool:
    """Whether reruns can be quicker than a run over a window that holds so many records, with so many changed."""
    return RUN_COST + RECORD_COST * changed <= held + changed


class Tail(NamedTuple):
    """All that comes after a floor, for some entities or, with None, for all."""

    entities: Cells | None
    floor: int

    def of(self, rope: Rope, time: int, earlier: int = 0) -> Excerpt:
        """Its entities' rows after a time, and those at so many `earlier` times."""
        if self.entities is None and not earlier:
            return rope.between(time)
        return rope.within(onward(rope.entities() if self.entities is None else self.entities, time), earlier)

    def own(self, table: Table) -> Table:
        """The rows of its entities. Rules also give rows for those that facts list, though without their records."""
        if self.entities is None or not table.size:
            return table
        return table.where(Table([self.entities], [0]).contains([table[0]], table.size))


@dataclass
class Reruns:
    """What a query has to evaluate: its `stretches` where the rules allow those, and otherwise its `tails`.

    `query` has the bounds and the inputs' forms. The `gauge` holds the records of the input that has most.
    """

    query: Run
    retention: Retention
    gauge: Rope
    tails: list[Tail] = field(default_factory=list)
    stretches: Table | None = None

    @staticmethod
    def of(
        query: Run,
        retention: Retention,
        gauge: Rope,
        edits: Mapping[str, tuple[Input, Input]],
        last: int,
        carried: Carried,
    ) -> "Reruns | None":
        """For the records added and removed since the `last` query. None if they reach back to the start."""
        rules, step = query.rules, query.timing.step

        def floor(time: int) -> int:
            return max(carried.floor_for(time, query.timing, retention, query.floor), query.floor)

        tables = [given.table for pair in edits.values() for given in pair if given.table.size]
        if floor(min([last, *(int(table.time.min()) - 1 for table in tables)])) <= query.start:
            return None
        reruns, read = Reruns(query, retention, gauge), {node.name for node in rules.nodes if node.is_input}
        forms = [given for name, given in query.events.inputs.items() if name in read]
        changed = _Changed.of({name: pair for name, pair in edits.items() if name in read}, last)
        follows_clock = retention.follows_clock or any(name in query.events for name in rules.input_fluents)
        earliest = floor(int(changed.late.time.min(initial=last + 1)) - 1)
        # A column named value is no argument, so the entity would not be the records' first column.
        if not retention.by_entity or any(list(form.schema)[:1] == ["value"] for form in forms):
            reruns.tails = [Tail(None, earliest)] if follows_clock or changed.late.size or len(changed.timely) else []
            return reruns
        late = np.unique(changed.late[0])
        if len(late):
            reruns.tails.append(Tail(late, earliest))
        if follows_clock or len(timely := np.setdiff1d(changed.timely, late, assume_unique=True)):
            reruns.tails.append(Tail(None if follows_clock else timely, floor(last)))
        if retention.reads_present and not follows_clock and not any(form.lasting for form in forms):
            parts = [onward(changed.timely, (last + 1) // step * step - 1)]
            parts.append(lengthened(_ticks(changed.late, step), gauge, FIRST_RECORDS, step))
            if any(node.kind == "domain" for node in rules.nodes):  # Any later record may be what keeps a member in.
                parts.append(Table([*_ticks(changed.removed, step).columns[:2], np.full(changed.removed.size, OPEN)]))
            reruns.stretches = joined(Table.stack(parts, 3))
        return reruns

    def pay(self, held: int, changed: int, scale: float) -> bool:
        """Whether they are likely to be the quicker way. The window has `scale` records for each one in the gauge."""
        return self._cost(held, changed, scale) <= held + changed

    def _cost(self, held: int, changed: int, scale: float) -> float:
        if self.stretches is not None:
            finite = np.count_nonzero(self.stretches.end < OPEN)
            runs, found = 1 + (finite > STRETCH_COST), self.gauge.count(self.stretches)
            return runs * RUN_COST + STRETCH_COST * finite + RECORD_COST * (changed + min(scale * found, held))
        looked_back = max(self.retention.look_backs.values(), default=0) * self.query.timing.per_unit
        cost = RECORD_COST * changed
        for entities, floor in self.tails:
            whose = self.gauge.entities() if entities is None else entities
            found = self.gauge.count(onward(whose, max(floor - int(looked_back), PAST)))
            found += readings.STEPS * len(whose) * bool(self.retention.signals)
            cost += RUN_COST + RECORD_COST * scale * found
        return cost

    def applied(self, ledger: Ledger) -> Ledger:
        """The ledger after the runs. It must have the query's records."""
        if self.stretches is not None:
            # Past an unfinished stretch the rules meet states that never were, in which they may fail.
            with suppress(RuleError):
                return self._swept(ledger.draft(ledger.settled), self.stretches)
        for tail in self.tails:
            self._rerun(ledger, tail)
        return ledger

    def _swept(self, ledger: Ledger, stretches: Table) -> Ledger:
        count = FIRST_RECORDS
        while stretches.size:
            stretches, count = StretchRun(self.query, ledger, stretches).unfinished, count * GROWTH
            if stretches.size:
                stretches = joined(lengthened(stretches, self.gauge, count, self.query.timing.step))
        return ledger

    def _rerun(self, ledger: Ledger, tail: Tail) -> None:
        """Answers the query as a monitor would whose window begins at the tail's floor."""
        query, floor, operands = self.query, tail.floor, tail.own(ledger.operands)
        settled = Settled(self.retention, query.timing, query.start, floor, operands)
        tables = {}
        for node, rope in ledger.tables.items():
            oldest = PAST if node.kind == "domain" else settled.oldest(node)
            tables[node] = tail.of(rope, oldest - 1, readings.STEPS + 1 if node in self.retention.signals else 0)
        ungrounded = {node: tail.of(rope, floor) for node, rope in ledger.ungrounded.items()}
        armed = {node: tail.of(rope, floor) for node, rope in ledger.armed.items()}
        before = Carried(
            {node: old.rows for node, old in tables.items()},
            {node: in_order(old.rows) for node, old in ungrounded.items()},
            {node: without_ends(old.rows) for node, old in armed.items()},
        )
        run = WindowRun(query.background, self._events(ledger, tail), settled, query.end, before)

        for node, old in tables.items():
            new = tail.own(run.tables[node])
            if node.kind == "domain":
                ledger.put(node, *differing(old, new))
            else:
                ledger.put(node, old.where(~settled.final(node, old.rows)), new)
        for node, old in ungrounded.items():
            old, new = differing(old, tail.own(run.ungrounded[node]))
            ledger.ungrounded[node] = old.replaced(new)
        for node, old in armed.items():
            ledger.armed[node] = old.replaced(with_ends(tail.own(run.armed[node]), run.ungrounded[node]))
        if self.retention.revising:
            is_replaced = ledger.operands.end >= floor
            if tail.entities is not None:
                is_replaced &= np.isin(ledger.operands[0], tail.entities)
            ledger.operands = coalesce(
                Table.stack([ledger.operands.where(~is_replaced), tail.own(run.after.operands)], 3)
            )

    def _events(self, ledger: Ledger, tail: Tail) -> Events:
        query = self.query
        inputs = dict(query.events.inputs)
        read = {node.name for node in query.rules.nodes if node.is_input} & set(ledger.records)
        for name, time in expiry(read, query.rules, query.timing, tail.floor).items():
            inputs[name] = inputs[name].holding(tail.of(ledger.records[name], time).rows.by_time())
        return Events.of(inputs, query.symbols, query.timing.clock)


class _Changed(NamedTuple):
    """The entities with records after the last query; and the entity and time of earlier changes, and of removals."""

    timely: Cells
    late: Table
    removed: Table

    @staticmethod
    def of(edits: Mapping[str, tuple[Input, Input]], last: int) -> "_Changed":
        added, removed = (_points(pair[side] for pair in edits.values()) for side in range(2))
        timely, late = [NOTHING], []
        for table in (*added, *removed):
            is_late = table.time <= last
            is_last_of_entity = np.roll(changes([table[0]], table.size), -1)
            timely.append(table[0][is_last_of_entity & ~is_late])
            late.append(table.where(is_late))
        return _Changed(np.unique(np.concatenate(timely)), Table.stack(late, 2), Table.stack(removed, 2))


def _points(inputs: Iterable[Input]) -> list[Table]:
    return [Table([given.table[0], given.table.time]) for given in inputs if given.table.size]


def _ticks(points: Table, step: int) -> Table:
    """For each entity and time, the stretch of its tick."""
    first = points.time // step * step
    return Table([points[0], first - 1, first + step - 1])
