"""Goals run on columns: each takes a table of variable bindings to the rows that satisfy it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from cerlab.calculus.columns.algebra import IntervalLists
from cerlab.calculus.columns.cells import Cells, Mask
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table, event_order
from cerlab.calculus.compile.goal import Body, Goal
from cerlab.calculus.compile.plans import Lookup, Plan
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.language.terms import Term
from cerlab.core.errors import LimitError
from cerlab.core.threads import in_parallel

Made = TypeVar("Made")

MORSEL = 1 << 16  # Rows taken through a rule at a time, so that their columns stay in the processor's cache.


class Solver:
    """Solves goals against the tables of a run. It gives them all that `goal.Solving` promises."""

    def __init__(self, run: Run) -> None:
        self.run, self.symbols, self.timing = run, run.symbols, run.timing
        self.predicates: Mapping[str, Predicate] = run.rules.predicates
        self.start, self.end = run.start, run.end

    def solve(self, goals: Iterable[Goal], rows: Rows | None = None) -> Rows:
        """The solutions of a conjunction that extend the rows, or all its solutions."""
        rows = Rows(1, self.symbols) if rows is None else rows
        for goal in goals:
            if not rows.size:
                break
            try:
                rows = goal.solve(rows, self)
            except LimitError as error:
                raise goal.place.error(f"Here {error}. Join on a shared variable, or use grounding.") from None
        return rows

    def points(self, plan: Plan, triggers: Table | None = None) -> Table:
        """An event table of the plan's outputs, from all its triggering events or from those given."""
        table, patterns = self.source(plan.trigger)
        table = table if triggers is None else triggers
        width = len(plan.outputs) + 1
        if not table.size:
            return Table.empty(width)

        def solved(begin: int) -> Table:
            morsel = Rows.of_events(table.rows(slice(begin, begin + MORSEL)), patterns, self.symbols)
            return self.solve(plan.goals[1:], morsel).table([*plan.outputs, TIME])

        parts = in_parallel(solved, range(0, table.size, MORSEL), worthwhile=table.size > 8 * MORSEL)
        found = Table.stack(parts, width)
        # Solving keeps the order of rows, so the outputs are sorted if they begin as the events did.
        if plan.outputs and patterns[:1] == (plan.outputs[0],) and table.order == event_order(table.width):
            return Table(found.columns, event_order(width))
        return found.by_time()

    def source(self, lookup: Lookup) -> tuple[Table, tuple[Term, ...]]:
        return self.run.source(lookup), lookup.args

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        return self.run.once(key, make)

    def within(self, branches: Iterable[Body], rows: Rows) -> Iterator[tuple[Cells, Rows]]:
        numbered, origin = rows.numbered()
        for branch in branches:
            found = self.solve(branch, numbered)
            if found.size:
                yield found[origin], found

    def satisfied(self, branches: Iterable[Body], rows: Rows) -> Mask:
        mask = np.zeros(rows.size, np.bool_)
        for origins, _ in self.within(branches, rows):
            mask[origins] = True
        return mask

    def unless(self, branches: Iterable[Body], rows: Rows) -> Rows:
        return rows.where(~self.satisfied(branches, rows))

    def whole(self, goal: Goal, rows: Rows, operand: IntervalLists) -> IntervalLists:
        return operand
