"""Goals run on columns: each takes a table of variable bindings to the rows that satisfy it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from copy import copy
from functools import partial
from typing import TypeVar

import numpy as np

from cerlab.calculus.columns.algebra import IntervalLists
from cerlab.calculus.columns.cells import Cells, Mask
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import JoinLimitError, Table, all_pairs, changes, event_order
from cerlab.calculus.compile.conditions.facts import Fact
from cerlab.calculus.compile.goal import Body, Goal
from cerlab.calculus.compile.plans import Lookup, Plan
from cerlab.calculus.evaluate.by_entity import Runs
from cerlab.calculus.evaluate.large_joins import in_pieces, join_facts
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.language.terms import NoValueError, Term
from cerlab.core.stopping import check_stop
from cerlab.core.threads import in_parallel

Made = TypeVar("Made")

MORSEL = 1 << 16  # Rows taken through a rule at a time, so that their columns stay in the processor's cache.
MOST_PAIRS = 1 << 21  # Of a row and an earlier record, at a time. A column of so many takes 16 MB.


class _CrowdedError(Exception):
    """A look back has found more than `MOST_PAIRS`."""


class Solver:
    """Solves goals against the tables of a run. It gives them all that `goal.Solving` promises."""

    def __init__(self, run: Run) -> None:
        self.run, self.symbols, self.timing = run, run.symbols, run.timing
        self.predicates: Mapping[str, Predicate] = run.rules.predicates
        self.start, self.end = run.start, run.end
        self._can_split = False

    def solve(self, goals: Iterable[Goal], rows: Rows | None = None) -> Rows:
        """The solutions of a conjunction that extend the rows, or all its solutions."""
        rows = Rows(1, self.symbols) if rows is None else rows
        goals = tuple(goals)
        for done, goal in enumerate(goals, 1):
            if not rows.size:
                break
            try:
                rows = join_facts(goal, goals[done:], rows, self) if isinstance(goal, Fact) else goal.solve(rows, self)
            except JoinLimitError as error:
                return self._in_pieces(goals[done - 1 :], rows, error)
            except NoValueError:
                if (excuses := self.run.background.excuses) is None:
                    raise
                rows = excuses.others(goal, rows, partial(goal.solve, solver=self), self.timing.time)
                rows = goal.solve(rows, self) if rows.size else rows
        return rows

    def _in_pieces(self, goals: Body, rows: Rows, too_large: JoinLimitError) -> Rows:
        try:
            return in_pieces(partial(self.solve, goals), rows, too_large)
        except JoinLimitError as error:
            raise goals[0].place.error(f"Here {error}. Join on a shared variable, or use grounding.") from None

    def points(self, plan: Plan, begun: Table | None = None) -> Table:
        """An event table of the outputs of a plan that has a time.

        A terminating plan may leave out those that are not the first after any of the initiations, which are `begun`.
        """
        table, patterns = self.source(plan.trigger)
        width = len(plan.outputs) + 1
        if not table.size:
            return Table.empty(width)
        runs = Runs.of(plan, self, MORSEL, begun) if table.size > MORSEL else None

        def solved(portion: slice) -> Table:
            if runs is None:
                return self._outputs(plan, table.rows(portion))
            return runs.solve(portion, self).table([*plan.outputs, TIME])

        morsels = [slice(begin, begin + MORSEL) for begin in range(0, table.size, MORSEL)]
        parts = in_parallel(solved, runs.portions(MORSEL) if runs else morsels, worthwhile=table.size > 8 * MORSEL)
        found = Table.stack(parts, width)
        # Solving keeps the order of rows, so the outputs are sorted if they begin as the events did.
        keeps_order = table.order == event_order(table.width) and not plan.is_delayed
        if keeps_order and plan.outputs and patterns[:1] == (plan.outputs[0],):
            return Table(found.columns, event_order(width))
        return found.by_time()

    def _outputs(self, plan: Plan, triggers: Table) -> Table:
        """What some triggering events give. Where their looks back find too many records, half are taken at a time."""
        solver = copy(self)
        solver._can_split = triggers.size > 1
        try:
            found = solver.solve(plan.goals[1:], self.triggered(plan, triggers)).table([*plan.outputs, TIME])
        except _CrowdedError:
            check_stop()
            halves = slice(triggers.size // 2), slice(triggers.size // 2, None)
            return Table.stack([self._outputs(plan, triggers.rows(half)) for half in halves], len(plan.outputs) + 1)
        return found.where(changes(found.columns, found.size)) if plan.reads_past else found

    def triggered(self, plan: Plan, triggers: Table | None = None) -> Rows:
        """The rows with which a plan that has a time begins: those of all its triggering events, or of those given."""
        table, patterns = self.source(plan.trigger)
        return Rows.of_events(table if triggers is None else triggers, patterns, self.symbols, plan.trigger.at)

    def pairs(self, low: Cells, high: Cells) -> tuple[Cells, Cells]:
        if self._can_split and (high - low).sum() > MOST_PAIRS:
            raise _CrowdedError
        return all_pairs(low, high)

    def form_of(self, name: str) -> str | None:
        return self.run.form_of(name)

    def covers(self, times: Cells) -> Mask:
        return self.run.covers(times)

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

    def resumed(self, goal: Goal, rows: Rows, seeds: IntervalLists, bridges: IntervalLists) -> list[IntervalLists]:
        return []
