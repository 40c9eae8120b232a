"""Conditions with others inside them: negation, the first solution, and totals over all solutions.

Their `args` are the variables that they share with the body around them. The unfolder makes them.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from cerlab.calculus.columns import arithmetic
from cerlab.calculus.columns.cells import Cells, filled, from_floats, is_integer, to_floats
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import Table, changes
from cerlab.calculus.compile.goal import Goal, Solving, Words, order
from cerlab.calculus.compile.plans import lookups
from cerlab.calculus.language.terms import Var

_TOTALS = {"count": "number of", "sum": "sum over", "max": "maximum over", "min": "minimum over"}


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
    """The "count" of all solutions, or the "sum", "max" or "min" of the `item` in each."""

    _: KW_ONLY
    item: Var

    takes_lists = True

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        assert self.result is not None
        origins, items = self._items(rows, solver)
        totals = np.full(rows.size, 0.0 if self.name in ("count", "sum") else np.nan)
        combine = {"max": np.fmax, "min": np.fmin}.get(self.name, np.add)
        combine.at(totals, origins, to_floats(items))
        is_defined = ~np.isnan(totals)
        is_whole = np.bincount(origins[~is_integer(items)], minlength=rows.size)[is_defined] == 0
        decimals = from_floats(totals[is_defined])
        cells = np.where(is_whole, arithmetic.apply("truncate", decimals), decimals)
        return rows.where(is_defined).match([self.result], [cells])

    def _items(self, rows: Rows, solver: Solving) -> tuple[Cells, ...]:
        """For each solution, the row that it came from and its item. A repeated record is one solution."""
        parts = []
        for branch in self.branches:
            for origins, found in solver.within([branch], rows):
                items = filled(found.size, 1) if self.name == "count" else found[self.item]
                own = [var for inner in branch for var in inner.variables if var not in rows and found.is_cells(var)]
                solutions = Table([origins, items, *(found[var] for var in own)]).distinct()
                parts.append(Table(solutions.columns[:2]))
        return Table.stack(parts, 2).columns

    def worded(self, words: Words, passed: bool) -> str:
        assert self.result is not None
        total, preposition = _TOTALS[self.name].split()
        read = next((lookup for branch in self.branches for lookup in lookups(branch)), None)
        over = f" {preposition} {words.subject(read.name, read.args, read.space)}" if read else ""
        if not words.knows(self.result):
            return f"the {total}{over} had no value"
        return f"the {total}{over} {'was' if passed else 'was not'} {words.text(self.result).removesuffix('.0')}"
