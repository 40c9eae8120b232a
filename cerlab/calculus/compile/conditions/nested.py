"""Conditions with others inside them: negation, the first solution, and totals over all solutions.

Their `args` are the variables that they share with the body around them. The unfolder makes them.
"""

from collections.abc import Container, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from cerlab.calculus.columns.cells import Cells, filled
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.sliding import Series
from cerlab.calculus.columns.tables import Table, changes
from cerlab.calculus.compile.conditions.timed import Trigger
from cerlab.calculus.compile.goal import Body, Goal, Solving, Words, order
from cerlab.calculus.compile.plans import Lookup, lookups
from cerlab.calculus.compile.ranges import Gap, Instant
from cerlab.calculus.language.terms import Var, variables

_TOTALS = {
    "count": ("number", "of"),
    "sum": ("sum", "over"),
    "max": ("maximum", "over"),
    "min": ("minimum", "over"),
    "mean": ("mean", "over"),
    "median": ("median", "over"),
    "std": ("standard deviation", "over"),
    "change": ("change", "over"),
    "earliest": ("first time", "of"),
    "latest": ("last time", "of"),
}
_WITHOUT_ITEMS = ("count", "earliest", "latest")


class Not(Goal):
    """`\\+ Goal`."""

    is_test = takes_lists = True

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        return solver.unless(self.branches, rows)

    def worded(self, words: Words, passed: bool) -> str:
        return words.obstacles(self.branches)


class First(Goal):
    """The first solution of its one branch, as `->` and a cut take it."""

    takes_lists = True

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        inner = order(self.branches[0], bound)
        return inner.stuck[0].needs(inner.bound, awaited) if inner.stuck else []

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        solved = next(solver.within(self.branches, rows), None)
        if solved is None:
            return rows.none()
        origins, found = solved
        return found.where(changes([origins], found.size))

    def worded(self, words: Words, passed: bool) -> str:
        return words.obstacles(self.branches)


@dataclass(eq=False)
class Aggregate(Goal):
    """The "count" of all solutions, or one of `sliding.TOTALS` of the `item` in each.

    If it looks back, `at` is the time of each solution. The "earliest" and the "latest" of those are totals too.
    """

    _: KW_ONLY
    item: Var
    at: Var | None = None

    takes_lists = True

    @property
    def gaps(self) -> list[Gap]:
        return [Gap(self.result, TIME, 0, False, self.place)] if isinstance(self.result, Instant) else []

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        parts = []
        for branch in self.branches:
            for origins, found in solver.within([branch], rows):
                parts.append(self.solutions(branch, found, [origins], given=set(rows)))
        origins, items, times = Table.stack(parts, 3).sorted_by([0, 2]).columns
        edges = np.searchsorted(origins, np.arange(rows.size + 1))
        return self.totalled(rows, Series(items, times, solver.symbols), edges[:-1], edges[1:])

    def solutions(self, branch: Body, found: Rows, keys: Sequence[Cells], given: Container[Var]) -> Table:
        """The (keys..., item, time) of each solution, sorted by keys and time. A repeated record is one solution."""
        times = found[self.at] if self.at and self.at in found else filled(found.size, 0)
        items = times if self.name in _WITHOUT_ITEMS else found[self.item]
        count = len(keys)
        table = Table([*keys, times, items]).sorted_if_unique(range(count + 1))
        if table is None:
            own = [var for goal in branch for var in goal.variables if var not in given and found.is_cells(var)]
            table = Table([*keys, times, items, *(found[var] for var in variables(*own))]).distinct()
        return Table([*table.columns[:count], table[count + 1], table[count]], [*range(count), count + 1])

    def totalled(self, rows: Rows, series: Series, low: Cells, high: Cells) -> Rows:
        """The rows whose ranges of a series have a total, with that as the result."""
        assert self.result is not None
        has_total, totals = series.total(self.name, low, high)
        return rows.where(has_total).match([self.result], [totals])

    @property
    def read(self) -> Lookup | None:
        """The lookup that says best what it is a total of."""
        found = [lookup for branch in self.branches for lookup in lookups(branch)]
        return next((lookup for lookup in found if lookup.space != "fact"), found[0] if found else None)

    def period(self, words: Words) -> str:
        """The range of time that it covers, after a space, or nothing."""
        read = self.read
        if isinstance(read, Trigger) and read.within:
            return f" {words.when(read.at, read.within)}"
        return ""

    def worded(self, words: Words, passed: bool) -> str:
        assert self.result is not None
        total, preposition = _TOTALS[self.name]
        read = self.read
        over = f" {preposition} {words.subject(read.name, read.args, read.space)}{self.period(words)}" if read else ""
        if not words.knows(self.result):
            return f"the {total}{over} had no value"
        value = words.moment(self.result) if isinstance(self.result, Instant) else words.text(self.result)
        return f"the {total}{over} {'was' if passed else 'was not'} {value.removesuffix('.0')}"
