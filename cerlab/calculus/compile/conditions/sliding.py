"""Totals and negations over a range of time, from one table of solutions that all rows share.

They keep the `branches` that they were written with, which explanations use, and which give the same answers.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.sliding import Series
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.nested import Aggregate, Not
from cerlab.calculus.compile.conditions.timed import Trigger
from cerlab.calculus.compile.goal import Body, Solving
from cerlab.calculus.language.terms import Var


@dataclass(frozen=True)
class Index:
    """A branch in three parts: goals that give the `lengths` of a range, the `events` in it, and `tests` of those.

    The tests depend on a row only by the variables in `keys`, so they are solved once for every event.
    """

    lengths: Body
    events: Trigger
    tests: Body
    keys: tuple[Var, ...]

    def solutions(self, solver: Solving) -> Rows:
        rows = Rows.of_events(*solver.source(self.events), solver.symbols, self.events.at)
        return solver.solve(self.tests, rows)

    def ranges(self, rows: Rows, solver: Solving, make: Callable[[], Table]) -> tuple[Table, Cells, Cells] | None:
        """A table of (keys..., ..., time), and each row's range in it. None if a row has several ranges, or none."""
        numbered, origin = rows.numbered()
        found = solver.solve(self.lengths, numbered)
        if found[origin] is not numbered[origin] and not np.array_equal(found[origin], numbered[origin]):
            return None
        assert self.events.within
        table = solver.once(self.events, make)
        return table, *self.events.within.rows_in(table, [found[key] for key in self.keys], found, solver.timing)


@dataclass(eq=False)
class SlidingAggregate(Aggregate):
    _: KW_ONLY
    index: Index

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        ranges = self.index.ranges(rows, solver, lambda: self._table(solver))
        if ranges is None:
            return super().solve(rows, solver)
        table, low, high = ranges
        *_, items, times = table.columns
        return self.totalled(rows, solver.once(self, lambda: Series(items, times, solver.symbols)), low, high)

    def _table(self, solver: Solving) -> Table:
        index = self.index
        found = index.solutions(solver)
        if not found.size:
            return Table.empty(len(index.keys) + 2)
        return self.solutions((index.events, *index.tests), found, [found[key] for key in index.keys], given=index.keys)


@dataclass(eq=False)
class SlidingNot(Not):
    _: KW_ONLY
    index: Index

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        ranges = self.index.ranges(rows, solver, lambda: self._table(solver))
        if ranges is None:
            return super().solve(rows, solver)
        _, low, high = ranges
        return rows.where(low == high)

    def _table(self, solver: Solving) -> Table:
        table = self.index.solutions(solver).table([*self.index.keys, self.index.events.at])
        return table.sorted_by(range(table.width))
