"""The rules over some stretches of each entity's time, where they read nothing but the present of one entity.

A stretch begins from what held at its start. If the same holds at its end as before, nothing after it can differ.
Otherwise it is unfinished, and has to be swept again and further. Stretches are tables (entity, start, end].
"""

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import DIFFERENCE, OPEN, PAST, IntervalLists, coalesce
from cerlab.calculus.columns.cells import NOTHING, Cells, Mask
from cerlab.calculus.columns.tables import Table, all_pairs, changes
from cerlab.calculus.compile.conditions.timed import Change
from cerlab.calculus.compile.plans import Lookup, Node, Stratum
from cerlab.calculus.evaluate import records
from cerlab.calculus.evaluate.cycles import Held
from cerlab.calculus.evaluate.evaluation import Evaluation
from cerlab.calculus.evaluate.events import Events
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.terms import Place
from cerlab.calculus.online import deltas
from cerlab.calculus.online.ledger import Ledger, differing
from cerlab.calculus.online.rope import Excerpt, Rope, onward


def joined(stretches: Table) -> Table:
    """The stretches in order, with at least one time between any two."""
    entities, start, end = coalesce(Table([stretches[0], stretches.start, stretches.end + 1])).columns
    return Table([entities, start, end - 1], range(2))


def lengthened(stretches: Table, gauge: Rope, count: int, step: int) -> Table:
    """Each stretch up to the tick of its entity's `count`-th next record in the gauge, or else for ever."""
    stretches = stretches.sorted_by([0, 2])
    places = gauge.after(stretches[0], stretches.end) + count - 1
    found = gauge.at(places[places < gauge.size]).rows
    is_own = np.flatnonzero(found[0] == stretches[0][: found.size])
    end = np.full(stretches.size, OPEN)
    end[is_own] = found.time[is_own] // step * step + step - 1
    return Table([stretches[0], stretches.start, end])


class StretchRun(Evaluation):
    """Sweeps the stretches and writes what it finds to the ledger. `query` has the bounds, and the inputs' forms."""

    def __init__(self, query: Run, ledger: Ledger, stretches: Table) -> None:
        inputs = dict(query.events.inputs)
        for name in {node.name for node in query.rules.nodes if node.is_input} & set(ledger.records):
            inputs[name] = inputs[name].holding(ledger.records[name].within(stretches).rows)
        events = Events.of(inputs, query.symbols, query.timing.clock)
        super().__init__(query.background, events, query.timing, query.start, query.end)
        self.floor, self._ledger, self._stretches = query.floor, ledger, stretches
        self.breaks = Table([stretches[0], stretches.end + 1], range(2))
        firsts = stretches.where(changes([stretches[0]], stretches.size))
        self._onward = Table([firsts[0], firsts.start, np.full(firsts.size, OPEN)])
        self._old: dict[Node, Excerpt] = {}
        self._unfinished: list[Cells] = [NOTHING]
        for node in self.rules.nodes:
            if node.is_input:
                self.records[node] = records.read(node, inputs.get(node.name), Place(), self.timing, self.symbols)
        for stratum in self.rules.strata:
            self.compute(stratum)

    @property
    def unfinished(self) -> Table:
        """The stretches at whose ends something else holds than before."""
        return self._stretches.rows(np.unique(np.concatenate(self._unfinished)))

    def compute(self, stratum: Stratum) -> None:
        (node,), ledger = stratum.nodes, self._ledger
        if node.kind == "simple":
            self._old[node] = self._reaching_in(ledger.ungrounded[node])
        super().compute(stratum)
        if node.kind == "event":
            ledger.put(node, ledger.tables[node].within(self._stretches), self.tables[node])
        elif node.kind == "simple":
            old, new = differing(self._old[node], self.ungrounded[node])
            ledger.ungrounded[node] = old.replaced(new)
            ledger.put(node, self._reaching_in(ledger.tables[node]), self.tables[node])
        elif node.kind == "static":
            old = self._reaching_in(ledger.tables[node])
            self.tables[node] = self._stitched(old.rows, self.tables[node])
            ledger.put(node, old, self.tables[node])

    def source(self, goal: Lookup) -> Table:
        """An interval that reaches into a stretch may begin or end outside it, where no rule is to be tried."""
        table = super().source(goal)
        if not isinstance(goal, Change):
            return table
        return self.once((goal.table_key, "inside"), lambda: table.where(self._covered(table)))

    def domain(self, node: Node) -> Table:
        old, found = self._ledger.tables[node].within(onward(self._onward[0], PAST - 1)), super().domain(node)
        parts = [old.rows.where(~self._covered(old.rows)), found.where(self._covered(found))]
        members = Table.stack(parts, node.width).distinct(node.arity)
        self._ledger.put(node, *differing(old, members))
        return members

    def held(self, node: Node) -> Held:
        old = self._old[node].rows
        rows, stretches = all_pairs(*self._met(old))
        start = self._stretches.start[stretches]
        pairs = Table([*(column[rows] for column in old.pair), start])
        return Held(pairs.where(old.start[rows] <= start), Table.empty(pairs.width))

    def by_inertia(self, node: Node) -> Table:
        old, new = self._old[node].rows, super().by_inertia(node)
        before, after = self._lasting_on(old), self._lasting_on(new)
        self._unfinished += [deltas.without(before, after).time, deltas.without(after, before).time]
        return self._stitched(old, new)

    def _lasting_on(self, intervals: Table) -> Table:
        """The pairs that hold after the end of a stretch, each with the number of that."""
        rows, stretches = all_pairs(*self._met(intervals))
        lasts_on = intervals.end[rows] > self._stretches.end[stretches]
        return Table([*(column[rows[lasts_on]] for column in intervals.pair), stretches[lasts_on]])

    def _stitched(self, old: Table, new: Table) -> Table:
        """The new intervals inside the stretches, and the old ones outside."""
        _, start, end = self._stretches.columns
        numbers = np.arange(old.size)
        own = IntervalLists(numbers, numbers + 1, old.start, old.end)
        rows, *edges = own.combine(IntervalLists(*self._met(old), start, end), DIFFERENCE).flat()
        outside = Table([*(column[rows] for column in old.pair), *edges])
        rows, stretches = all_pairs(*self._met(new))
        edges = [np.maximum(new.start[rows], start[stretches]), np.minimum(new.end[rows], end[stretches])]
        inside = Table([*(column[rows] for column in new.pair), *edges])
        return coalesce(Table.stack([outside, inside.where(inside.start < inside.end)], old.width))

    def _reaching_in(self, intervals: Rope) -> Excerpt:
        """The intervals that hold in some stretch, or just after it."""
        later = intervals.within(self._onward)
        return later.where(np.less(*self._met(later.rows)))

    def _met(self, intervals: Table) -> tuple[Cells, Cells]:
        """For each interval, the range of the stretches in which it holds, or just after which it does."""
        stretches = self._stretches

        def ranges() -> tuple[Cells, Cells]:
            low, high = stretches.seek([intervals[0]], intervals.size)
            low = searches.first_at_least(stretches.end, low, high, intervals.start)
            return low, searches.first_at_least(stretches.start, low, high, intervals.end)

        return intervals.derived(stretches, ranges)

    def _covered(self, events: Table) -> Mask:
        """Whether each event lies in a stretch."""
        return np.less(*self._met(Table([events[0], events.time, events.time])))
