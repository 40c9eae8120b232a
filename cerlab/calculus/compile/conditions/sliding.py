"""Totals and searches over a range of time, from one table of solutions that all rows share.

They keep the `branches` that they were written with, which explanations use, and which give the same answers.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.sliding import Series
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.nested import Aggregate, First
from cerlab.calculus.compile.conditions.timed import Trigger
from cerlab.calculus.compile.goal import Body, Solving
from cerlab.calculus.language.terms import Var, variables


@dataclass(frozen=True)
class Index:
    """The `events` in a range, and `tests` that depend on a row only by `keys`, and so are solved once for them all."""

    events: Trigger
    tests: Body
    keys: tuple[Var, ...]

    def solutions(self, solver: Solving) -> Rows:
        rows = Rows.of_events(*solver.source(self.events), solver.symbols, self.events.at)
        return solver.solve(self.tests, rows)

    def rows_in(self, table: Table, rows: Rows, solver: Solving) -> tuple[Cells, Cells]:
        """Each row's range in a table of the solutions, which is sorted by keys and time."""
        assert self.events.within
        return self.events.within.rows_in(table, [rows[key] for key in self.keys], rows, solver.timing)


@dataclass(eq=False)
class SlidingAggregate(Aggregate):
    """`lengths` are the goals that come before the events, such as the threshold that the range depends on."""

    _: KW_ONLY
    lengths: Body
    index: Index

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        numbered, origin = rows.numbered()
        found = solver.solve(self.lengths, numbered)
        if self.lengths and not np.array_equal(found[origin], numbered[origin]):  # Not one range for each row.
            return super().solve(rows, solver)
        table, series = solver.once(self, lambda: self._series(solver))
        return self.totalled(rows, series, *self.index.rows_in(table, found, solver))

    def _series(self, solver: Solving) -> tuple[Table, Series]:
        index = self.index
        found, table = index.solutions(solver), Table.empty(len(index.keys) + 2)
        if found.size:
            table = self.solutions((index.events, *index.tests), found, [found[key] for key in index.keys], index.keys)
        *_, items, times = table.columns
        return table, Series(items, times, solver.symbols)


@dataclass(eq=False)
class SlidingLatest(First):
    """The latest event in a range that passes some tests, where any other would serve no better."""

    _: KW_ONLY
    index: Index

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        keys, at = self.index.keys, self.index.events.at
        own = [*(var for var in variables(*self.args) if var not in (*keys, at)), at]

        def solutions() -> Table:
            table = self.index.solutions(solver).table([*keys, *own])
            return table.sorted_by([*range(len(keys)), table.width - 1])

        table = solver.once(self, solutions)
        low, high = self.index.rows_in(table, rows, solver)
        is_found = low < high
        return rows.where(is_found).match(own, table.columns[len(keys) :], (high[is_found] - 1,))
