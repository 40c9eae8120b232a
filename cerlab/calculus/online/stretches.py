"""Rules that read nothing but the present of one entity, swept again in the stretches of time that changes reach.

A node is swept where something that it reads has changed, beginning from what held at the stretch's start. If the same
holds at its end as before, nothing after it can differ. Otherwise the stretch is unfinished, and is swept further.
"""

from collections.abc import Iterable, Mapping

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


def sweep(query: Run, ledger: Ledger, edits: Edits, reached: Mapping[str, Table]) -> None:
    """Brings the ledger's tables up to its records, whose edits have `reached` some stretches."""
    changed: dict[Node, Table] = {}
    for stratum in query.rules.strata:
        (node,) = stratum.nodes
        causes = [changed[source] for source in node.sources if source in changed]
        if node.is_input and node.name in reached:
            changed[node] = reached[node.name]
        elif causes and node.kind == "domain":  # A rule that needs a member also reads the record that brought it.
            _DomainRun(query, ledger).update(node, causes, edits)
        elif causes and (found := _swept(query, ledger, node, joined(causes))).size:
            changed[node] = found


def _swept(query: Run, ledger: Ledger, node: Node, stretches: Table) -> Table:
    """Sweeps a node until no stretch is unfinished, and gives those in which it has changed."""
    if node.kind != "simple":
        return _StretchRun(query, ledger, node, stretches).changed
    gauge = _busiest(ledger, node.sources) or _busiest(ledger, query.rules.nodes)
    assert gauge  # Some input has changed.
    changed: list[Table] = []
    count = 1
    while stretches.size:
        stretches = lengthened(stretches, gauge.times_ahead(stretches[0], stretches.end, count), query.timing.step)
        run = _StretchRun(query, ledger, node, stretches)
        changed.append(run.changed)
        stretches = run.unfinished
        count = max(count * GROWTH, FEW_RECORDS // max(stretches.size, 1))
    return joined(changed)


def _busiest(ledger: Ledger, nodes: Iterable[Node]) -> Rope | None:
    """The records of the input among these nodes that has most."""
    ropes = [ledger.records[node.name] for node in nodes if node.is_input and node.name in ledger.records]
    return max(ropes, key=lambda rope: rope.size, default=None)


class _Rerun(Evaluation):
    """A run with the bounds of a `query`, which writes what it finds to the ledger."""

    def __init__(self, query: Run, ledger: Ledger) -> None:
        super().__init__(query.background, query.events, query.timing, query.start, query.end)
        self.floor, self.ledger = query.floor, ledger

    def read(self, node: Node, stretches: Table) -> Table:
        """An input's records in the stretches."""
        if node.name not in self.ledger.records:
            return Table.empty(node.width)
        given = self.events.inputs[node.name].holding(self.ledger.records[node.name].rows(stretches))
        return records.read(node, given, Place(), self.timing, self.symbols)


class _DomainRun(_Rerun):
    """New records may bring members. After a removal, only the records that follow it can keep one in."""

    def update(self, node: Node, causes: list[Table], edits: Edits) -> None:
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

    def __init__(self, query: Run, ledger: Ledger, node: Node, stretches: Table) -> None:
        super().__init__(query, ledger)
        self._stretches = self.changed = stretches
        self.breaks = Table([stretches[0], stretches.end + 1], range(2))
        self.tables = {source: self._part_of(source) for source in node.sources}
        if node.kind == "simple":
            self._sweep_simple(node)
            return
        self.compute(Stratum((node,), cyclic=False))
        if node.kind == "event":
            ledger.put(node, ledger.tables[node].within(stretches), self.tables[node])
        else:
            old = self._reaching_in(ledger.tables[node])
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
