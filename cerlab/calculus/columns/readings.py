"""A signal's readings: the latest at a time, and when they fall silent.

A table of readings is an event table (entity, value, time) with one row for each entity and time.
"""

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.cells import Cells, Mask, Symbols
from cerlab.calculus.columns.tables import Table, changes, event_order
from cerlab.core.compiled import kernel, row_kernel

# The rhythm is the third longest of so many steps between readings. So two outages do not pass for the rhythm, while
# rows that are often lost are part of it.
STEPS = 32


def of_records(records: Table, symbols: Symbols) -> Table:
    """Of records with one entity and time, the greatest counts, so that their order does not matter."""
    table = records.by_time()
    entities, values, times = table.columns
    is_first = changes([entities, times], table.size)
    if is_first.all():
        return table
    is_last = np.roll(is_first, -1)
    tied = np.flatnonzero(~(is_first & is_last))
    ascending = tied[np.lexsort([symbols.ranks(values[tied]), np.cumsum(is_first)[tied]])]
    values = values.copy()
    values[tied] = values[ascending]
    return Table([entities, values, times], event_order(table.width)).where(is_last)


def latest(readings: Table, entities: Cells, times: Cells) -> tuple[Cells, Mask]:
    """The row of each entity's last reading up to a time, and whether it has one."""
    low, high = readings.seek([entities], len(entities))
    after = searches.first_at_least(readings.time, low, high, times + 1)
    return after - 1, after > low


def deadlines(readings: Table, steps: float, first_patience: int, step: int, since: int) -> Cells:
    """For each reading, the time so many usual `steps` later; `OPEN` if the next reading has come by then.

    An entity's first reading shows no rhythm, and is given `first_patience`. Times lie `step` apart. A reading
    that is followed by another before `since` is passed over, and gets `OPEN` too.
    """
    return _deadlines(changes([readings[0]], readings.size), readings.time, steps, first_patience, step, since)


def still_needed(records: Table, time: int) -> Table:
    """A signal's records after a time, and those up to it that show its value and its rhythm then."""
    numbers = np.cumsum(changes([records[0], records.time], records.size))  # Of the reading that each belongs to.
    rows, is_there = latest(records, records[0], np.full(records.size, time))
    return records.where(~is_there | (numbers >= numbers[rows] - STEPS))


@kernel
def _deadlines(is_first: Mask, time: Cells, steps: float, first_patience: int, step: int, since: int) -> Cells:
    ends = np.full(len(time), OPEN, np.int64)
    first = 0
    for i in range(len(time)):
        first = i if is_first[i] else first
        is_last = i + 1 == len(time) or is_first[i + 1]
        if not is_last and time[i + 1] < since:
            continue
        gap = OPEN if is_last else time[i + 1] - time[i]
        patience = first_patience
        if i > first:
            usual = _usual_step(time, max(first, i - STEPS), i, gap)
            patience = usual + int(min((steps - 1) * (usual // step), (OPEN - usual) // step)) * step
        if gap > patience and time[i] < OPEN - patience:
            ends[i] = time[i] + patience
    return ends


@row_kernel
def _usual_step(time: Cells, first: int, last: int, enough: int) -> int:
    """The third longest step between these readings, or the shortest of fewer. The search ends once it has `enough`."""
    longest = second = third = 0
    for i in range(last, first, -1):
        step = time[i] - time[i - 1]
        third, second, longest = max(third, min(second, step)), max(second, min(longest, step)), max(longest, step)
        if third >= enough:
            break
    return third or second or longest
