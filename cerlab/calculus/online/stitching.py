"""Kernels on stretches of time, which are tables (entity, start, end] in order, with some time between any two."""

from typing import NamedTuple

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.cells import Cells, Mask
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.online.pieces import leading
from cerlab.core.compiled import kernel, row_kernel


def touched(records: Table, last: int, step: int) -> Table:
    """For records up to the `last` query, the stretches of their ticks. For the later ones, all that follows."""
    return Table(_touched(records[0], records.time, last, step), range(2))


def joined(parts: list[Table]) -> Table:
    """The stretches that cover all of these. Each part is in order, but its own may overlap."""
    first, *others = sorted(parts, key=lambda part: part.size) or [Table.empty(3)]
    columns = first.columns
    for other in others or [Table.empty(3)]:
        columns = _joined(*columns, *other.columns)
    return Table(columns, range(2))


def lengthened(stretches: Table, times: Cells, step: int) -> Table:
    """Each stretch up to the end of the tick that its time is in."""
    ends = times if step == 1 else np.where(times < OPEN, times // step * step + (step - 1), OPEN)
    return joined([Table([stretches[0], stretches.start, ends])])


def met(stretches: Table, entities: Cells, start: Cells, end: Cells) -> tuple[Cells, Cells]:
    """For each interval, the range of the stretches in which it holds, or just after which it does."""
    return _met(stretches[0], stretches.start, stretches.end, entities, start, end)


def covers(stretches: Table, events: Table) -> Mask:
    """Whether each event lies in a stretch."""
    return np.less(*met(stretches, events[0], events.time, events.time))


class Stitched(NamedTuple):
    """Which old intervals are `gone`, and those that have `come`.

    `changed` are the parts of the stretches in which something else holds than before. A stretch `is_unfinished` if
    that is so just after its end.
    """

    gone: Mask
    come: Table
    changed: Table
    is_unfinished: Mask


def stitched(old: Table, new: Table, stretches: Table, step: int) -> Stitched:
    """What changes if the new intervals count inside the stretches, and the old ones outside. Both are in order."""
    entities, start, end = stretches.columns
    gone, come, (first, last), is_unfinished = _stitched(
        np.array(old.columns), np.array(new.columns), entities, start, end
    )
    ticks = [np.maximum(first - 1, start), np.minimum(last // step * step + (step - 1), end)]
    changed = Table([entities, *ticks], stretches.order).where(first < last)
    return Stitched(gone, Table(come, range(old.width - 1)), changed, is_unfinished)


@kernel
def _touched(entity: Cells, time: Cells, last: int, step: int) -> tuple[Cells, ...]:
    chosen = leading(entity, time, last)
    start = time[chosen] // step * step - 1
    return entity[chosen], start, np.where(time[chosen] <= last, start + step, OPEN)


@kernel
def _joined(entity: Cells, start: Cells, end: Cells, owner: Cells, after: Cells, until: Cells) -> tuple[Cells, ...]:
    size = len(entity) + len(owner)
    entities, starts, ends = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    i = j = count = 0
    for _ in range(size):
        if j == len(owner) or (i < len(entity) and (entity[i], start[i]) <= (owner[j], after[j])):
            entities[count], starts[count], ends[count] = entity[i], start[i], end[i]
            i += 1
        else:
            entities[count], starts[count], ends[count] = owner[j], after[j], until[j]
            j += 1
        if count and entities[count] == entities[count - 1] and starts[count] <= ends[count - 1] + 1:
            ends[count - 1] = max(ends[count - 1], ends[count])
        else:
            count += 1
    return entities[:count], starts[:count], ends[:count]


@kernel
def _met(owner: Cells, after: Cells, until: Cells, entity: Cells, start: Cells, end: Cells) -> tuple[Cells, Cells]:
    low, high = np.empty(len(entity), np.int64), np.empty(len(entity), np.int64)
    first = stop = found = 0
    for i in range(len(entity)):
        if i == 0 or entity[i] != entity[i - 1]:
            first = searches.gallop(owner, stop if i and entity[i] > entity[i - 1] else 0, len(owner), entity[i])
            found, stop = first, searches.gallop(owner, first, len(owner), entity[i] + 1)
        elif start[i] < start[i - 1]:
            found = first
        found = searches.gallop(until, found, stop, start[i])
        low[i], high[i] = found, searches.gallop(after, found, stop, end[i])
    return low, high


@row_kernel
def _compared(one: Cells, row: int, other: Cells, other_row: int) -> int:
    """-1, 0 or 1, as a row's pair comes before the other's, is the same, or comes after. A missing row comes last."""
    if row == one.shape[1] or other_row == other.shape[1]:
        return 1 if row == one.shape[1] else -1
    for column in range(len(one) - 2):
        if one[column, row] != other[column, other_row]:
            return -1 if one[column, row] < other[column, other_row] else 1
    return 0


@row_kernel
def _pair_stop(table: Cells, first: int) -> int:
    """The row after the last that has the same pair as this one."""
    row = first + 1
    while _compared(table, first, table, row) == 0:
        row += 1
    return row


@row_kernel
def _extended(parts: Cells, count: int, start: int, end: int) -> int:
    """Adds an interval to the `count` that are there, joined to the last if they touch. It gives the new count."""
    if start >= end:
        return count
    if count and parts[count - 1, 1] == start:
        parts[count - 1, 1] = end
        return count
    parts[count, 0], parts[count, 1] = start, end
    return count + 1


@row_kernel
def _widen(extents: Cells, at: int, start: int, end: int) -> None:
    extents[0, at], extents[1, at] = min(extents[0, at], start), max(extents[1, at], end)


@kernel
def _stitched(old: Cells, new: Cells, owner: Cells, after: Cells, until: Cells) -> tuple[Mask, Cells, Cells, Mask]:
    """`old` and `new` have a row for each column of their tables. One pair is taken at a time."""
    old_start, old_end, new_start, new_end = old[-2], old[-1], new[-2], new[-1]
    differing, is_unfinished = np.empty((2, len(owner)), np.int64), np.zeros(len(owner), np.bool_)
    differing[0], differing[1] = OPEN, PAST
    gone, come, comers = np.ones(len(old_start), np.bool_), np.empty((len(old), len(new_start) + 1), np.int64), 0
    parts = np.empty((len(old_start) + len(new_start) + 2 * len(owner), 2), np.int64)
    old_first = new_first = first = 0
    while old_first < len(old_start) or new_first < len(new_start):
        side = _compared(old, old_first, new, new_first)
        old_stop = _pair_stop(old, old_first) if side <= 0 else old_first
        new_stop = _pair_stop(new, new_first) if side >= 0 else new_first
        entity = old[0, old_first] if side <= 0 else new[0, new_first]
        stretch = first = searches.gallop(owner, first, len(owner), entity)

        was, now, count, done = old_first, new_first, 0, PAST
        while stretch < len(owner) and owner[stretch] == entity and (was < old_stop or now < new_stop):
            start, end = after[stretch], until[stretch]
            while was < old_stop and old_start[was] < start:  # What is old before the stretch stays.
                count = _extended(parts, count, max(old_start[was], done), min(old_end[was], start))
                if old_end[was] > start:
                    break
                was += 1
            now, twin = searches.gallop(new_end, now, new_stop, start + 1), was
            for row in range(now, searches.gallop(new_start, now, new_stop, end)):  # What is new inside it counts.
                inside = max(new_start[row], start), min(new_end[row], end)
                count = _extended(parts, count, inside[0], inside[1])
                if twin < old_stop and inside == (max(old_start[twin], start), min(old_end[twin], end)):
                    twin += 1
                else:
                    _widen(differing, stretch, inside[0], inside[1])
            for row in range(twin, searches.gallop(old_start, twin, old_stop, end)):
                _widen(differing, stretch, old_start[row], old_end[row])
            was, now = (
                searches.gallop(old_end, was, old_stop, end + 1),
                searches.gallop(new_end, now, new_stop, end + 1),
            )
            held_on, holds_on = was < old_stop and old_start[was] <= end, now < new_stop and new_start[now] <= end
            is_unfinished[stretch] |= held_on != holds_on
            stretch, done = stretch + 1, end
        for row in range(was, old_stop):
            count = _extended(parts, count, max(old_start[row], done), old_end[row])

        if comers + count > come.shape[1]:
            come = np.concatenate((come, np.empty((len(old), comers + count), np.int64)), axis=1)
        was = old_first
        for part in range(count):
            start, end = parts[part, 0], parts[part, 1]
            was = searches.gallop(old_start, was, old_stop, start)
            if was < old_stop and old_start[was] == start and old_end[was] == end:
                gone[was] = False
                continue
            for column in range(len(old) - 2):
                come[column, comers] = old[column, old_first] if side <= 0 else new[column, new_first]
            come[-2, comers], come[-1, comers] = start, end
            comers += 1
        old_first, new_first = old_stop, new_stop
    return gone, come[:, :comers].copy(), differing, is_unfinished
