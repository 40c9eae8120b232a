"""Which part of a large window a query has to evaluate again, and the runs that do so on a ledger.

Nothing before an entity's earliest changed record can change. So any rules can be answered as if the window began just
there, and only for those entities if the rules keep them apart. Rules that read only the present need less still: the
stretch after each changed record, up to where its effect has died away.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cerlab.calculus.columns import readings
from cerlab.calculus.columns.algebra import PAST, coalesce, in_order
from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.evaluate.events import Events, Input
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.terms import NoValueError
from cerlab.calculus.online import deltas
from cerlab.calculus.online.ledger import Edits, Ledger, differing, edited, with_ends, without_ends
from cerlab.calculus.online.retention import Retention
from cerlab.calculus.online.rope import Excerpt, Rope, onward
from cerlab.calculus.online.settled import Settled
from cerlab.calculus.online.stitching import joined, touched
from cerlab.calculus.online.stretches import Sweeps
from cerlab.calculus.online.window import Carried, WindowRun, expiry
from cerlab.core.threads import in_parallel

# What reruns cost beyond a run over an empty window, in the time that such a run takes for each record. The first
# stands for a run's own bookkeeping, and for that of each input that has changed.
RUN_COST, CHANGE_COST, RECORD_COST, STRETCH_COST = 25_000, 4, 2.5, 50
_MANY_CHANGED = 10_000  # Records from which a second thread pays.
_SAMPLE = np.sort(np.random.default_rng(0).random(64))  # Even steps could meet each entity at the same age.


def may_pay(held: int, changed: Collection[int]) -> bool:
    """Whether reruns can be quicker than a run over a window of `held` records, with so many changed of each input."""
    return _least_cost(changed) <= held + sum(changed)


def _least_cost(changed: Collection[int]) -> float:
    return RUN_COST * (1 + sum(map(bool, changed))) + CHANGE_COST * sum(changed)


class Tail(NamedTuple):
    """All that comes after a floor, for some entities or, with None, for all."""

    entities: Cells | None
    floor: int

    def of(self, rope: Rope, time: int, earlier: int = 0) -> Excerpt:
        """Its entities' rows after a time, and those at so many `earlier` times."""
        if self.entities is None and not earlier:
            return rope.between(time)
        return rope.within(onward(rope.entities() if self.entities is None else self.entities, time), earlier)

    def share(self, rope: Rope, time: int, earlier: int) -> float:
        """About what share of the rope's rows `of` gives."""
        if not rope.size:
            return 0
        places = (_SAMPLE * rope.size).astype(np.int64)
        rows, ahead = rope.at(places), rope.at(np.minimum(places + earlier, rope.size - 1))
        is_recent = (ahead[rope.time_at] > time) | (ahead[0] != rows[0])
        return self.own(rows.where(is_recent)).size / len(places)

    def own(self, table: Table) -> Table:
        """The rows of its entities. Rules also give rows for those that facts list, though without their records."""
        if self.entities is None or not table.size:
            return table
        return table.where(Table([self.entities], [0]).contains([table[0]], table.size))


@dataclass
class Reruns:
    """What a query has to evaluate: its `tails` or, where that is None, just the stretches that are `reached`.

    `query` has the bounds and the inputs' forms. `edits` are the records added and removed since the query before.
    """

    query: Run
    retention: Retention
    edits: Edits
    reached: dict[str, Table]
    tails: list[Tail] | None

    @staticmethod
    def of(query: Run, retention: Retention, edits: Edits, last: int, carried: Carried) -> "Reruns | None":
        """`last` is the time of the query before. None if the edits reach back to the start, which may then move."""

        def floor(stretches: Table) -> int:
            horizon = int(stretches.start.min(initial=last))
            return max(carried.floor_for(horizon, query.timing, retention, query.floor), query.floor)

        def stretches(pair: tuple[Input, Input]) -> Table:
            return joined([touched(given.table, last, query.timing.step) for given in pair if given.table.size])

        reached = {name: found for name, pair in edits.items() if (found := stretches(pair)).size}
        if min(map(floor, [Table.empty(3), *reached.values()])) <= query.start:
            return None
        read = {node.name for node in query.rules.nodes if node.is_input}
        forms = [given for name, given in query.events.inputs.items() if name in read]
        follows_clock = retention.follows_clock or any(name in query.events for name in query.rules.input_fluents)
        # A column named value is no argument, so the entity would not be the records' first column.
        by_entity = retention.by_entity and not any(list(form.schema)[:1] == ["value"] for form in forms)
        if by_entity and retention.reads_present and not follows_clock and not any(form.lasting for form in forms):
            return Reruns(query, retention, edits, reached, None)

        changed = Table.stack([found for name, found in reached.items() if name in read], 3)
        late = np.unique(changed[0][changed.start < last])
        timely = np.setdiff1d(changed[0], late)
        tails = []
        if len(late):  # They are evaluated apart, so that the others need not go back as far.
            tails.append(Tail(late if by_entity else None, floor(changed)))
        reaches_all = follows_clock and query.end > last
        if (reaches_all or len(timely)) and (by_entity or not tails):
            tails.append(Tail(timely if by_entity and not reaches_all else None, floor(Table.empty(3))))
        return Reruns(query, retention, edits, reached, tails)

    def pay(self, held: int, stored: int, gauge: Callable[[], Rope], kept: int) -> bool:
        """Whether they are likely to be quicker than a run over the window, which has `held` records.

        The gauge has the records of the input that has most, and `stored` counts those of all inputs, also if they
        have left the window. So many intervals are `kept` for good, and a tail of all entities fetches every one.
        """
        cost = _least_cost(self._changed)
        if self.tails is None:
            cost += STRETCH_COST * sum(stretches.size for stretches in self.reached.values())
        elif self.tails:
            rope = gauge()
            cost += sum(RUN_COST + RECORD_COST * stored * self._share(tail, rope) for tail in self.tails)
            cost += RECORD_COST * kept * sum(tail.entities is None for tail in self.tails)
        return cost <= held + sum(self._changed)

    def _share(self, tail: Tail, records: Rope) -> float:
        """What share of these records a tail has, with those that its rules look back at."""
        looked_back = max(self.retention.look_backs.values(), default=0) * self.query.timing.per_unit
        earlier = readings.STEPS if self.retention.signals else 0
        return tail.share(records, max(tail.floor - int(looked_back), PAST), earlier)

    def apply(self, ledger: Ledger, expiry: Mapping[str, int] | None) -> None:
        """Brings the ledger up to the query. With an `expiry`, it lets go of the records up to their name's."""

        def edited_now(name: str) -> Rope:
            added, removed = self.edits[name]
            records = ledger.records[name] if expiry is None else ledger.records[name].since(expiry[name])
            return edited(records, added.table, removed.table)

        def filed(name: str) -> Rope:
            return self.query.once(("filed", name), partial(edited_now, name))

        def file_all() -> dict[str, Rope]:
            return {name: filed(name) for name in ledger.records}

        if self.tails is None:  # Another thread files the records that the first sweeps do not read.
            jobs: list[Callable[[], Any]] = [Sweeps(self.query, ledger, filed, self.edits, self.reached).run, file_all]
            _, ledger.records = in_parallel(lambda job: job(), jobs, worthwhile=sum(self._changed) > _MANY_CHANGED)
            return
        ledger.records = file_all()
        for tail in self.tails:
            try:
                self._rerun(ledger, tail)
            except NoValueError:
                if tail.entities is None:
                    raise
                # The calendar also tries rules for the entities that facts list, whose records this run lacked.
                self._rerun(ledger, Tail(None, tail.floor))

    @property
    def _changed(self) -> list[int]:
        return [added.table.size + removed.table.size for added, removed in self.edits.values()]

    def _rerun(self, ledger: Ledger, tail: Tail) -> None:
        """Answers the query as a monitor would whose window begins at the tail's floor."""
        query, floor, operands = self.query, tail.floor, tail.own(ledger.operands)
        settled = Settled(self.retention, query.timing, query.start, floor, operands)
        tables = {}
        for node, rope in ledger.tables.items():
            oldest = PAST if node.kind == "domain" else settled.oldest(node)
            tables[node] = tail.of(rope, oldest - 1, readings.STEPS + 1 if node in self.retention.signals else 0)
        rejected = {node: tail.of(rope, floor) for node, rope in ledger.rejected.items()}
        armed = {node: tail.of(rope, floor) for node, rope in ledger.armed.items()}
        before = Carried(
            {node: old.rows for node, old in tables.items()},
            {node: in_order(Table.stack([tables[node].rows, old.rows], node.width)) for node, old in rejected.items()},
            {node: without_ends(old.rows) for node, old in armed.items()},
        )
        run = WindowRun(query.background, self._events(ledger, tail), settled, query.end, before)

        for node, old in tables.items():
            if node.kind != "domain":
                old = old.where(~settled.final(node, old.rows))
            ledger.put(node, *differing(old, tail.own(run.tables[node])))
        for node, old in rejected.items():
            if node.grounding is not None:
                ledger.rejected[node] = old.replaced(tail.own(deltas.without(run.ungrounded[node], run.tables[node])))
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
