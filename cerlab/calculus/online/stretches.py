"""Rules that read nothing but the present of one entity, swept again in the stretches of time that changes reach.

A node is swept where something that it reads has changed, beginning from what held at the stretch's start. If the same
holds at its end as before, nothing after it can differ. Otherwise the stretch is unfinished, and is swept further.
"""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.cells import filled
from cerlab.calculus.columns.tables import Table, all_pairs
from cerlab.calculus.compile.conditions.timed import Change
from cerlab.calculus.compile.plans import Lookup, Node, Stratum
from cerlab.calculus.evaluate import records
from cerlab.calculus.evaluate.cycles import Held
from cerlab.calculus.evaluate.evaluation import Evaluation
from cerlab.calculus.evaluate.instances import Instances
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.terms import Place
from cerlab.calculus.online.ledger import Edits, Ledger, differing
from cerlab.calculus.online.rope import Excerpt, Rope, onward
from cerlab.calculus.online.stitching import Stitched, covers, joined, lengthened, met, stitched, touched

# Most effects die away at the next record. Stretches that were too short grow fast, since each sweep has its cost, and
# at once to so many records in all as take no time beside that.
GROWTH, FEW_RECORDS = 16, 8192


@dataclass
class Sweeps:
    """Brings a `ledger`'s tables up to the `edits`, which have `reached` some stretches of each input.

    `records` gives those of a name with the edits applied.
    """

    query: Run
    ledger: Ledger
    records: Callable[[str], Rope]
    edits: Edits
    reached: Mapping[str, Table]

    def run(self) -> None:
        changed: dict[Node, Table] = {}
        for stratum in self.query.rules.strata:
            (node,) = stratum.nodes
            causes = [changed[source] for source in node.sources if source in changed]
            if node.is_input and node.name in self.reached:
                changed[node] = self.reached[node.name]
            elif causes and node.kind == "domain":  # A rule that needs a member also reads the record that brought it.
                _DomainRun(self).update(node, causes)
            elif causes and (found := self._swept(node, joined(causes))).size:
                changed[node] = found

    def _swept(self, node: Node, stretches: Table) -> Table:
        """Sweeps a node until no stretch is unfinished, and gives those in which it has changed."""
        if node.kind != "simple":
            return _StretchRun(self, node, stretches).changed
        gauge, step = self._gauge(node), self.query.timing.step
        changed: list[Table] = []
        count = 1
        while stretches.size:
            stretches = lengthened(stretches, gauge.times_ahead(stretches[0], stretches.end, count), step)
            run = _StretchRun(self, node, stretches)
            changed.append(run.changed)
            stretches = run.unfinished
            count = max(count * GROWTH, FEW_RECORDS // max(stretches.size, 1))
        return joined(changed)

    def _gauge(self, node: Node) -> Rope:
        """The records by which a node's stretches are measured: those of its busiest input, or else of any node's."""
        held = self.ledger.records
        names = _inputs(node.sources, held) or _inputs(self.query.rules.nodes, held)
        return self.records(max(names, key=lambda name: held[name].size))


def _inputs(nodes: Iterable[Node], names: Container[str]) -> list[str]:
    return [node.name for node in nodes if node.is_input and node.name in names]


class _Rerun(Evaluation):
    """A run with the bounds of the query, which writes what it finds to the ledger."""

    def __init__(self, sweeps: Sweeps) -> None:
        query = sweeps.query
        super().__init__(query.background, query.events, query.timing, query.start, query.end)
        self.floor, self.ledger, self.sweeps = query.floor, sweeps.ledger, sweeps

    def read(self, node: Node, stretches: Table) -> Table:
        """An input's records in the stretches."""
        if node.name not in self.ledger.records:
            return Table.empty(node.width)
        given = self.events.inputs[node.name].holding(self.sweeps.records(node.name).rows(stretches))
        return records.read(node, given, Place(), self.timing, self.symbols)


class _DomainRun(_Rerun):
    """New records may bring members. After a removal, only the records that follow it can keep one in."""

    def update(self, node: Node, causes: list[Table]) -> None:
        edits = self.sweeps.edits
        removals = [edits[source.name][1].table for source in node.sources if source.name in edits]
        doubted = joined([touched(table, PAST, self.timing.step) for table in removals if table.size])
        rope = self.ledger.tables[node]
        if node.arity == 1 and not doubted.size and _all_known(rope, causes):
            return
        stretches = joined([doubted, *causes])
        self.records = {source: self.read(source, stretches) for source in node.sources}
        found = self.domain(node)
        old = rope.within(onward(np.union1d(found[0], doubted[0]), PAST - 1))
        members = Table.stack([old.rows.where(~covers(doubted, old.rows)), found], node.width).distinct(node.arity)
        self.ledger.put(node, *differing(old, members))


def _all_known(members: Rope, causes: list[Table]) -> bool:
    """Whether each entity was seen before its first stretch."""
    entities, start, _ = joined([Table([part[0], part.start, filled(part.size, OPEN)]) for part in causes]).columns
    return bool((members.times_ahead(entities, filled(len(entities), PAST - 1), 1) <= start).all())


class _StretchRun(_Rerun):
    """One node in some stretches, of which it finds those that have `changed` and those that are `unfinished`."""

    def __init__(self, sweeps: Sweeps, node: Node, stretches: Table) -> None:
        super().__init__(sweeps)
        self._stretches = self.changed = stretches
        self.breaks = Table([stretches[0], stretches.end + 1], range(2))
        self.tables = {source: self._part_of(source) for source in node.sources}
        if node.kind == "simple":
            self._sweep_simple(node)
            return
        self.compute(Stratum((node,), cyclic=False))
        if node.kind == "event":
            self.ledger.put(node, self.ledger.tables[node].within(stretches), self.tables[node])
        else:
            old = self._reaching_in(self.ledger.tables[node])
            self._put(node, old, stitched(old.rows, self.tables[node], stretches, self.timing.step))

    def _part_of(self, source: Node) -> Table:
        ledger = self.ledger
        if source.is_input:
            return self.read(source, self._stretches)
        if source.kind == "domain":
            entities = self._stretches[0][searches.run_starts(self._stretches[0])]
            return ledger.tables[source].rows(onward(entities, PAST - 1)).sorted_by(range(source.width))
        if source.kind == "event":
            return ledger.tables[source].rows(self._stretches)
        return self._reaching_in(ledger.tables[source]).rows

    def _reaching_in(self, intervals: Rope) -> Excerpt:
        """The intervals that hold in some stretch or just after it, in the order of interval tables."""
        return intervals.overlapping(self._stretches).in_order()

    def _sweep_simple(self, node: Node) -> None:
        ledger, stretches = self.ledger, self._stretches
        old, rejected = self._reaching_in(ledger.tables[node]), self._reaching_in(ledger.rejected[node])
        self._before = Table.stack([old.rows, rejected.rows], node.width)
        new = self.by_inertia(node)
        is_grounded = Instances(self).grounded(node, new)
        found = stitched(old.rows, new.where(is_grounded), stretches, self.timing.step)
        self._put(node, old, found)
        is_unfinished = found.is_unfinished
        if rejected.rows.size or not is_grounded.all():
            hidden = stitched(rejected.rows, new.where(~is_grounded), stretches, self.timing.step)
            ledger.rejected[node] = rejected.where(hidden.gone).replaced(hidden.come)
            is_unfinished |= hidden.is_unfinished
        self.unfinished = stretches.where(is_unfinished)

    def _put(self, node: Node, old: Excerpt, found: Stitched) -> None:
        self.ledger.put(node, old.where(found.gone), found.come)
        self.changed = found.changed

    def held(self, node: Node) -> Held:
        old, stretches = self._before, self._stretches
        rows, numbers = all_pairs(*met(stretches, old[0], old.start, old.end))
        start = stretches.start[numbers]
        is_held = old.start[rows] <= start
        pairs = Table([*(column[rows[is_held]] for column in old.pair), start[is_held]])
        return Held(pairs, Table.empty(pairs.width))

    def source(self, goal: Lookup) -> Table:
        """An interval that reaches into a stretch may begin or end outside it, where no rule is to be tried."""
        table = super().source(goal)
        if not isinstance(goal, Change):
            return table
        return self.once((goal.table_key, "inside"), lambda: table.where(covers(self._stretches, table)))
