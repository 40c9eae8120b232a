"""Goals that depend only on an event's entity, such as its own limit, solved once for each run of its events."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.arithmetic import COMPARISONS, Outcomes, number, passes
from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table, all_pairs, event_order
from cerlab.calculus.compile.conditions.comparisons import Compare, Identical, Is, Unifies
from cerlab.calculus.compile.conditions.facts import Fact, Member
from cerlab.calculus.compile.conditions.nested import First, Not
from cerlab.calculus.compile.conditions.timed import Happens
from cerlab.calculus.compile.goal import Body, Goal, Solving, walk
from cerlab.calculus.compile.plans import Plan
from cerlab.calculus.language.terms import Term, Var
from cerlab.core.compiled import kernel

_TIMELESS = (Fact, Member, Not, First, Is, Compare, Unifies, Identical)


@dataclass(frozen=True)
class Runs:
    """The runs of triggering `events` that pass a plan's first goals, with the `solutions` of those, one for each.

    A run has the events of one entity from the row `low` to before `high`. The `remaining` goals are for each event.
    If the plan is to terminate whatever its entity has `begun`, it needs only the first solution after each of those.
    """

    events: Table
    patterns: Sequence[Term]
    solutions: Rows
    low: Cells
    high: Cells
    remaining: Body
    begun: Table | None

    @staticmethod
    def of(plan: Plan, solver: Solving, longest: int, begun: Table | None) -> "Runs | None":
        """Those of a `plan`, none of them over the `longest`. None if it must be solved for each event throughout.

        If it is to terminate the initiations that are `begun`, the runs leave out the events before those.
        """
        events, patterns = solver.source(plan.trigger)
        is_plain = all(isinstance(pattern, Var) for pattern in patterns) and len(set(patterns)) == len(patterns)
        if not (patterns and is_plain) or plan.reads_past or events.order != event_order(events.width):
            return None
        entity, *others = patterns
        leading = tuple(takewhile(lambda goal: _is_steady(goal, others, solver), plan.goals[1:]))
        if not leading:
            return None
        low = events.derived(("runs", longest), lambda: np.union1d(events.run_starts, range(0, events.size, longest)))
        high = np.append(low[1:], events.size)
        begun = begun.by_time() if begun is not None and plan.arguments[:1] == (entity,) else None
        if begun is not None:
            low, high = _since(begun, events, low, high)
        runs, run = Rows(len(low), solver.symbols).match([entity], [events[0][low]]).numbered()
        solutions = solver.solve(leading, runs)
        passed = solutions[run]
        if not np.diff(passed).all():  # With several solutions for an entity, its events would lose their order.
            return None
        remaining, ends_all = plan.goals[1 + len(leading) :], tuple(plan.outputs) == (entity,)
        return Runs(events, patterns, solutions, low[passed], high[passed], remaining, begun if ends_all else None)

    def portions(self, size: int) -> list[slice]:
        """The runs in portions of about that `size` in events."""
        portion = (np.cumsum(self.high - self.low) - 1) // size
        return [slice(first, stop) for first, stop in pairwise([*searches.run_starts(portion), len(portion)])]

    def solve(self, portion: slice, solver: Solving) -> Rows:
        """The plan's solutions for the events in a `portion` of the runs."""
        solutions = self.solutions.take(np.arange(portion.start, portion.stop))
        low, high = self.low[portion], self.high[portion]
        passing = self._compared(solutions, low, high)
        owners, found = passing or all_pairs(low, high)
        rows = solutions.joined(owners, self.events, found, [*self.patterns, TIME], keys=[0])
        return solver.solve(self.remaining[1:] if passing else self.remaining, rows)

    def _compared(self, solutions: Rows, low: Cells, high: Cells) -> tuple[Cells, Cells] | None:
        """The run and the row of each event that passes the next goal, if that is like `Speed > Limit`.

        A run has one limit, so the events that fail need no rows of their own.
        """
        if not self.remaining or not isinstance(goal := self.remaining[0], Compare):
            return None
        (argument, limit), outcomes = goal.args, COMPARISONS[goal.name]
        if solutions.knows(argument):
            argument, limit, outcomes = limit, argument, outcomes[::-1]
        if argument not in self.patterns or not solutions.knows(limit):
            return None
        column, limits = self.events[self.patterns.index(argument)], solutions.number(limit)
        if self.begun is not None and len(self.remaining) == 1:
            initiations = self.begun.time, *self.begun.seek([self.events[0][low]], len(low))
            counts, found, is_done = _first_passing(column, low, high, limits, outcomes, self.events.time, initiations)
        else:
            counts, found, is_done = _all_passing(column, low, high, limits, outcomes)
        return (np.repeat(np.arange(len(low)), counts), found) if is_done else None


def _since(begun: Table, events: Table, low: Cells, high: Cells) -> tuple[Cells, Cells]:
    """Those parts of the runs of `events` from `low` to `high` that follow their entity's first row in `begun`."""
    firsts = begun.rows(begun.run_starts)
    found, stop = firsts.seek([events[0][low]], len(low))
    low, high, found = (column[found < stop] for column in (low, high, found))
    low = searches.first_at_least(events.time, low, high, firsts.time[found])
    return low[low < high], high[low < high]


def _is_steady(goal: Goal, varying: Sequence[Term], solver: Solving) -> bool:
    """Whether a `goal` fares alike at all events of an entity, which differ in time and in the `varying` arguments."""
    for inner in walk([goal]):
        never_happens = isinstance(inner, Happens) and not solver.source(inner)[0].size
        if not (type(inner) in _TIMELESS or never_happens) or any(var in varying for var in inner.variables):
            return False
    return True


@kernel
def _all_passing(
    column: Cells, low: Cells, high: Cells, limits: Cells, outcomes: Outcomes
) -> tuple[Cells, Cells, bool]:
    """How many rows of each run pass a comparison with its limit, those rows, and whether there were no symbols."""
    counts, rows = np.empty(len(low), np.int64), np.empty((high - low).sum(), np.int64)
    count, are_numbers = 0, True
    for run in range(len(low)):
        before, limit = count, number(limits[run if len(limits) > 1 else 0])
        are_numbers &= limit == limit
        for row in range(low[run], high[run]):
            value = number(column[np.uint64(row)])
            are_numbers &= value == value
            rows[np.uint64(count)] = row
            count += passes(value, limit, outcomes)
        counts[run] = count - before
    return counts, rows[:count], are_numbers


@kernel
def _first_passing(
    column: Cells,
    low: Cells,
    high: Cells,
    limits: Cells,
    outcomes: Outcomes,
    times: Cells,
    initiations: tuple[Cells, Cells, Cells],
) -> tuple[Cells, Cells, bool]:
    """The same, but from a row that passes it skips to the next of the `initiations`: times, and the runs' ranges."""
    begun, begun_low, begun_high = initiations
    counts, rows = np.zeros(len(low), np.int64), np.empty((high - low).sum(), np.int64)
    count, are_numbers = 0, True
    for run in range(len(low)):
        row, initiation, limit = low[run], begun_low[run], number(limits[run if len(limits) > 1 else 0])
        while row < high[run]:
            value = number(column[row])
            are_numbers &= (value == value) & (limit == limit)
            if not passes(value, limit, outcomes):
                row += 1
                continue
            rows[count] = row
            count += 1
            counts[run] += 1
            initiation = searches.gallop(begun, initiation, begun_high[run], times[row] + 1)
            if initiation == begun_high[run]:
                break
            row = searches.gallop(times, row, high[run], begun[initiation])
    return counts, rows[:count], are_numbers
