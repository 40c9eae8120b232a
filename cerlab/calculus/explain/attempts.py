"""Plans run again for one entity, a goal at a time, to see how far they get."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cerlab.calculus.columns.cells import filled
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.goal import Body, Goal
from cerlab.calculus.compile.plans import Lookup, Node, Plan
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.evaluate.solver import Solver

Instance: TypeAlias = tuple[int, ...]  # The cells of an event's arguments, or of a fluent's arguments and value.


@dataclass
class Attempt:
    """One row that passed some goals of a plan, and the goal that then stopped it, if any."""

    plan: Plan
    row: Rows
    passed: Body
    failed: Goal | None = None

    @property
    def time(self) -> int:
        return int(self.row[TIME][0])

    def time_of(self, goal: Lookup) -> int:
        """When a lookup was read."""
        return int(self.row[goal.at][0])

    @property
    def progress(self) -> tuple[bool, int]:
        """Greater for an attempt that succeeds, and then for one that gets further."""
        return self.failed is None, len(self.passed)

    def instance(self, goal: Goal) -> Instance | None:
        """What a lookup reads, if the row binds all of it."""
        return tuple(int(self.row.cells(arg)[0]) for arg in goal.args) if all(map(self.row.knows, goal.args)) else None


def furthest(run: Run, plan: Plan, goals: Body, rows: Rows, skip: int = 0) -> Attempt:
    """The first of the rows that get furthest through the goals."""
    solver = Solver(run)
    for at, goal in enumerate(goals[skip:], skip):
        passing = solver.solve([goal], rows)
        if not passing.size:
            return Attempt(plan, nth(rows, 0), goals[:at], goal)
        rows = passing
    return Attempt(plan, nth(rows, 0), goals)


def best(run: Run, plan: Plan, branches: Iterable[Body], row: Rows) -> Attempt | None:
    """The alternative that succeeds, or else that gets furthest."""
    attempts = (furthest(run, plan, branch, row) for branch in branches)
    return max(attempts, key=lambda attempt: attempt.progress, default=None)


def given(run: Run, plan: Plan, instance: Instance) -> Rows:
    """A row that binds the leading part of the plan's head, or no row if the instance does not fit it."""
    return Rows(1, run.symbols).match(plan.head[: len(instance)], as_table(instance).columns)


def leads_to(run: Run, plan: Plan, instance: Instance) -> bool:
    return Rows(1, run.symbols).match(plan.product[: len(instance)], as_table(instance).columns).size > 0


def solutions(run: Run, plans: Iterable[Plan], instance: Instance, time: int, most: int = 1) -> Iterator[Attempt]:
    """Up to `most` solutions of each plan that succeeds for the instance at a time."""
    for plan in plans:
        rows = given(run, plan, instance)
        rows = Solver(run).solve(plan.goals, rows.binding({TIME: filled(rows.size, time)}))
        yield from (Attempt(plan, nth(rows, at), plan.goals) for at in range(min(rows.size, most)))


def records(run: Run, goal: Lookup, known: Rows, keys: Iterable[object]) -> Rows:
    """All the events that a trigger reads, as far as they agree with a row on the variables in `keys`."""
    rows = Rows.of_events(run.source(goal), goal.args, run.symbols, goal.at)
    for var in set(goal.variables).intersection(keys, known):
        rows = rows.where(rows[var] == known[var][0])
    return rows


def own(run: Run, nodes: Sequence[Node], instance: Instance) -> Table:
    """The intervals or events whose leading columns are the instance."""
    return starting_with(run.merged(nodes), instance)


def found_by(run: Run, goal: Lookup, instance: Instance) -> Table:
    """The same among all that a lookup can find, which may lie before a monitor's window."""
    return starting_with(run.recalled(goal.sources), instance)


def starting_with(table: Table, cells: Instance) -> Table:
    for column, cell in enumerate(cells):
        table = table.where(table[column] == cell)
    return table


def nth(rows: Rows, at: int) -> Rows:
    return rows.take(np.array([at]))


def as_table(cells: Instance) -> Table:
    return Table([np.array([cell]) for cell in cells], size=1)
