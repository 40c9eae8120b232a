"""Differences between one query's tables and the next's, and their repair in place of a new sort."""

import numpy as np

from cerlab.calculus import seeks
from cerlab.calculus.cells import Cells, Mask
from cerlab.calculus.tables import Table, changes, event_order
from cerlab.compiled import kernel


def successors(old: Table, new: Table, pair_width: int) -> tuple[Cells, Cells]:
    """The rows of two interval tables that are one episode: the first of a pair to overlap each other."""
    start, end = pair_width, pair_width + 1
    low, high = old.seek(new.columns[:pair_width], new.size)
    first = seeks.first_at_least(old[end], low, high, new[start] + 1)
    rows = np.flatnonzero(first < high)
    rows = rows[old[start][first[rows]] < new[end][rows]]
    rows = rows[changes([first[rows]], len(rows))]
    return first[rows], rows


def others(size: int, rows: Cells) -> Cells:
    """The rows below `size` that are not among these."""
    left = np.ones(size, np.bool_)
    left[rows] = False
    return np.flatnonzero(left)


def changed_parts(old: Table, new: Table) -> Table:
    """Intervals that cover every point at which a pair's state, start or end differs."""
    was, now = successors(old, new, new.width - 2)
    parts = [old.rows(others(old.size, was)), new.rows(others(new.size, now))]
    for edge in (-2, -1):
        before, after = old[edge][was], new[edge][now]
        moved = np.flatnonzero(before != after)
        before, after = before[moved], after[moved]
        pair = [column[now[moved]] for column in new.columns[:-2]]
        parts.append(Table([*pair, np.minimum(before, after), np.maximum(before, after)]))
    found = Table.stack(parts, new.width)
    return Table([*found.columns[:-2], found[-2] - 1, found[-1]])


def without(table: Table, rows: Table) -> Table:
    return table.where(~rows.contains(table.columns, table.size)) if rows.size and table.size else table


def spliced(old: Table, new: Table, after: int, dropped: Mask | None = None) -> Table:
    """An event table of the old rows later than `after`, less those dropped, and the new rows."""
    if not old.size:
        return new
    dropped = np.zeros(old.size, np.bool_) if dropped is None else dropped
    if not new.size or old.width == 1:
        return Table.stack([old.where((old[-1] > after) & ~dropped), new], old.width).by_time()
    # The kernel carries one column besides key and time, which is all that most tables have.
    carried = (old[1], new[1]) if old.width == 3 else (old[0], new[0])
    if old.width > 3:
        carried = np.arange(old.size), np.arange(old.size, old.size + new.size)
    key, time, third = _merge(old[0], old[-1], dropped, after, new[0], new[-1], *carried, old.width > 2)
    middle = [np.concatenate([old[at], new[at]])[third] for at in range(1, old.width - 1)] if old.width > 3 else [third]
    return Table([key, *middle[: old.width - 2], time], event_order(old.width))


@kernel
def _merge(
    key: Cells,
    time: Cells,
    dropped: Mask,
    after: int,
    new_key: Cells,
    new_time: Cells,
    third: Cells,
    new_third: Cells,
    carry: bool,
) -> tuple[Cells, Cells, Cells]:
    most = len(key) + len(new_key)
    keys, times, thirds = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most * carry, np.int64)
    i = count = 0
    for j in range(len(new_key) + 1):
        last = j == len(new_key)
        next_key, next_time = (2**63 - 1, 0) if last else (new_key[j], new_time[j])
        while i < len(key) and (key[i] < next_key) | ((key[i] == next_key) & (time[i] <= next_time)):
            keys[count], times[count] = key[i], time[i]
            if carry:
                thirds[count] = third[i]
            count += (time[i] > after) & ~dropped[i]
            i += 1
        if not last:
            keys[count], times[count] = next_key, next_time
            if carry:
                thirds[count] = new_third[j]
            count += 1
    return keys[:count], times[:count], thirds[: count * carry]


@kernel
def mark(marks: Mask, key: Cells, time: Cells, region_key: Cells, start: Cells, end: Cells) -> None:
    """Marks the rows of an event table that lie in regions (key, start, end], which are sorted by key."""
    low = high = row = 0
    for i in range(len(region_key)):
        if i == 0 or region_key[i] != region_key[i - 1]:
            low = seeks.gallop(key, high, len(key), region_key[i])
            high = seeks.gallop(key, low, len(key), region_key[i] + 1)
            row = low
        elif start[i] < start[i - 1]:
            row = low
        row = inside = seeks.gallop(time, row, high, start[i] + 1)
        while inside < high and time[inside] <= end[i]:
            marks[inside] = True
            inside += 1
