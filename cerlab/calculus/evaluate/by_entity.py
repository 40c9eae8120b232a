"""Goals that depend only on an event's entity, such as its own limit, solved once for each run of its events."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np

from cerlab.calculus.columns import searches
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

_TIMELESS = (Fact, Member, Not, First, Is, Compare, Unifies, Identical)


@dataclass(frozen=True)
class Runs:
    """The runs of triggering `events` that pass a plan's first goals, with the `solutions` of those, one for each.

    A run has the events of one entity from the row `low` to before `high`. The `remaining` goals are for each event.
    """

    events: Table
    patterns: Sequence[Term]
    solutions: Rows
    low: Cells
    high: Cells
    remaining: Body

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
        low = np.union1d(searches.run_starts(events[0]), np.arange(0, events.size, longest))
        high = np.append(low[1:], events.size)
        if begun is not None and plan.arguments[:1] == (entity,):
            low, high = _since(begun, events, low, high)
        runs, number = Rows(len(low), solver.symbols).match([entity], [events[0][low]]).numbered()
        solutions = solver.solve(leading, runs)
        passed = solutions[number]
        if not np.diff(passed).all():  # With several solutions for an entity, its events would lose their order.
            return None
        return Runs(events, patterns, solutions, low[passed], high[passed], plan.goals[1 + len(leading) :])

    def portions(self, size: int) -> list[slice]:
        """The runs in portions of about that `size` in events."""
        portion = (np.cumsum(self.high - self.low) - 1) // size
        return [slice(first, stop) for first, stop in pairwise([*searches.run_starts(portion), len(portion)])]

    def rows(self, portion: slice) -> Rows:
        """A row for each event in a `portion` of the runs, with what the first goals have bound."""
        owners, found = all_pairs(self.low[portion], self.high[portion])
        solutions = self.solutions.take(np.arange(portion.start, portion.stop))
        return solutions.joined(owners, self.events, found, [*self.patterns, TIME], keys=[0])


def _since(begun: Table, events: Table, low: Cells, high: Cells) -> tuple[Cells, Cells]:
    """Those parts of the runs of `events` from `low` to `high` that follow their entity's first row in `begun`."""
    begun = begun.sorted_by([0])
    starts = searches.run_starts(begun[0])
    firsts = Table([begun[0][starts], np.minimum.reduceat(begun.time, starts)], order=[0])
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
