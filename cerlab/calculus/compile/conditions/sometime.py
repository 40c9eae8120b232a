"""A time that no event gives, and that only comparisons bound: "at some time in the last five minutes"."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.timed import HoldsAt
from cerlab.calculus.compile.goal import Goal, Solving, Words
from cerlab.calculus.compile.ranges import Gap, Range
from cerlab.calculus.language.terms import Var


@dataclass(eq=False)
class Sometime(Goal):
    """Binds its result to the times `within` a range. Its name is that of the rule's variable.

    If only `fluents` are read at that time, it is enough to try the first one and those at which any of them changes.
    """

    _: KW_ONLY
    within: Range = field(default_factory=Range)
    fluents: tuple[HoldsAt, ...] | None = None

    @property
    def gaps(self) -> list[Gap]:
        return self.within.gaps

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        assert isinstance(self.result, Var)
        step = solver.timing.step
        first, last = self.within.limits(rows, solver.timing)
        first, last = -(-first.clip(solver.start) // step), last // step  # Both count ticks.
        if self.fluents is not None:
            parts = [
                Table([np.arange(rows.size), first]),
                *(self._changes(each, rows, solver) for each in self.fluents),
            ]
            tried = Table.stack(parts, 2).distinct()
            owners, ticks = tried.where((first[tried[0]] <= tried[1]) & (tried[1] <= last[tried[0]])).columns
        elif solver.timing.is_continuous:
            raise self.place.error(
                f"{self.name} stands for every moment of a stretch of time, so it cannot be counted or computed with. "
                f"Take it from an event, as in happensAt(start(F=V), {self.name}), or write {self.name} is T - 60."
            )
        else:
            owners, ticks = solver.pairs(first, np.maximum(first, last + 1))
        return rows.take(owners).binding({self.result: ticks * step})

    def _changes(self, fluent: HoldsAt, rows: Rows, solver: Solving) -> Table:
        """For each row, the first tick after each start and each end in its range."""
        intervals, patterns = rows.opened(*solver.source(fluent))
        keys = rows.known_columns(patterns)

        def edges() -> Table:
            parts = [Table([*(intervals[key] for key in keys), edge]) for edge in (intervals.start, intervals.end)]
            return Table.stack(parts, len(keys) + 1).sorted_by(range(len(keys) + 1))

        table = intervals.derived(("edges", *keys), edges)
        probes = [rows.cells(patterns[key]) for key in keys]
        owners, found = solver.pairs(*self.within.rows_in(table, probes, rows, solver.timing))
        return Table([owners, table.time[found] // solver.timing.step + 1])

    def worded(self, words: Words, passed: bool) -> str:
        return "" if passed else f"no time lay within the bounds of {self.name}"
