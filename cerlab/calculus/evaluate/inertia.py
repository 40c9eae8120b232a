"""The law of inertia for a fluent that needs no time order: each initiation looks for its next break."""

from collections.abc import Iterable

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import OPEN, in_order
from cerlab.calculus.columns.cells import Cells, Mask, Symbols
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import Table, changes
from cerlab.calculus.compile.plans import Plan
from cerlab.core.compiled import kernel


def by_fluent_and_time(initiations: Table) -> Table:
    """The `initiations`, which are (arguments..., value, time), in the order of their arguments and times."""
    arity = initiations.width - 2
    return initiations.sorted_by([*range(arity), arity + 1])


def inertia(initiations: Table, terminations: Iterable[tuple[Plan, Table]], breaks: Table, symbols: Symbols) -> Table:
    """Maximal intervals from (arguments..., value, time) and from the outputs of each terminating plan.

    `breaks` are (first argument, time), in order. Each ends all that holds of its entity.
    """
    table = by_fluent_and_time(initiations)
    *fluent, value, time = table.columns
    new_fluent = changes(fluent, table.size)
    ends = _next_rival(new_fluent, value, time)
    # Successive initiations of one pair have the same terminations, so those are sought once for each such run.
    edges = np.append(np.flatnonzero(new_fluent | changes([value], table.size)), table.size)
    pairs = [column[edges[:-1]] for column in table.subject]
    runs, number = Rows(len(edges) - 1, symbols).numbered()
    for plan, points in terminations:
        if points.size and (rows := runs.match(plan.head, pairs)).size:
            points = points.sorted_by(range(points.width))
            low, high = points.seek([rows[var] for var in plan.outputs], rows.size)
            _shorten(ends, edges, rows[number], time, points.time, low, high)
    if breaks.size:
        _shorten(ends, edges, runs[number], time, breaks.time, *breaks.seek(pairs[:1], runs.size))
    first = _first_of_each(new_fluent, time, ends)
    return in_order(Table([*(column[first] for column in table.columns), ends[first]]))


@kernel
def _next_rival(new_fluent: Mask, value: Cells, time: Cells) -> Cells:
    """When another value is first initiated, from each initiation's own time on."""
    ends = np.empty(len(time), np.int64)
    for i in range(len(time) - 1, -1, -1):
        if i + 1 == len(time) or new_fluent[i + 1]:
            ends[i] = OPEN
        else:
            ends[i] = time[i + 1] if value[i + 1] != value[i] else ends[i + 1]
    for i in range(1, len(time)):
        if not new_fluent[i] and time[i] == time[i - 1] and ends[i - 1] == time[i]:
            ends[i] = time[i]
    return ends


@kernel
def _shorten(ends: Cells, edges: Cells, runs: Cells, time: Cells, breaks: Cells, low: Cells, high: Cells) -> None:
    """Ends the initiations of each of the `runs`, which lie between two `edges`, at the next of its range of breaks."""
    for i, run in enumerate(runs):
        found = low[i]
        for row in range(edges[run], edges[run + 1]):
            if found < high[i] and breaks[found] < time[row]:
                found = searches.gallop(breaks, found, high[i], time[row])
            if found == high[i]:
                break
            ends[row] = min(ends[row], breaks[found])


@kernel
def _first_of_each(new_fluent: Mask, time: Cells, ends: Cells) -> Cells:
    """The initiations that begin an interval: neither broken at once, nor of what holds already."""
    first = np.empty(len(time), np.int64)
    count = 0
    for i in range(len(time)):
        first[count] = i
        count += (ends[i] > time[i]) & (new_fluent[i] | (ends[i] != ends[i - 1]))
    return first[:count]
