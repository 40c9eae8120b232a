"""Differences between one query's tables and the next's, and how new records join the old without a new sort."""

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.columns.tables import Table, changes
from cerlab.core.compiled import kernel


def successors(old: Table, new: Table) -> tuple[Cells, Cells]:
    """The rows of two interval tables that are one episode: the first of a pair to overlap each other."""
    low, high = old.seek(new.pair, new.size)
    first = searches.first_at_least(old.end, low, high, new.start + 1)
    rows = np.flatnonzero(first < high)
    rows = rows[old.start[first[rows]] < new.end[rows]]
    rows = rows[changes([first[rows]], len(rows))]
    return first[rows], rows


def others(size: int, rows: Cells) -> Cells:
    """The rows below `size` that are not among these."""
    left = np.ones(size, np.bool_)
    left[rows] = False
    return np.flatnonzero(left)


def without(table: Table, rows: Table) -> Table:
    return table.where(~rows.contains(table.columns, table.size)) if rows.size and table.size else table


def spliced(old: Table, new: Table, after: int) -> Table:
    """An event table of the old rows later than `after`, and the new rows."""
    if not old.size:
        return new
    if old.width == 1:
        return Table.stack([old.where(old.time > after), new], 1).by_time()
    pieces = _pieces(old[0], old.time, after, new[0], new.time)
    return Table((_joined(*columns, pieces) for columns in zip(old.columns, new.columns, strict=True)), old.order)


@kernel
def _pieces(key: Cells, time: Cells, after: int, new_key: Cells, new_time: Cells) -> Cells:
    """The merged table as rows of (first old row, count of old rows, count of new rows that follow them)."""
    pieces = np.empty((len(searches.run_starts(key)) + len(new_key) + 1, 3), np.int64)
    row = stop = j = count = 0
    while row < len(key) or j < len(new_key):
        if row == stop and row < len(key) and (j == len(new_key) or key[row] <= new_key[j]):
            stop = searches.gallop(key, row, len(key), key[row] + 1)
            row = searches.gallop(time, row, stop, after + 1)
            if row == stop:
                continue
        among = row < stop and j < len(new_key) and new_key[j] == key[row]
        until = searches.gallop(time, row, stop, new_time[j] + 1) if among else stop
        first = j
        while j < len(new_key) and (until == len(key) or (new_key[j], new_time[j]) < (key[until], time[until])):
            if until == stop < len(key) and new_key[j] == key[until]:
                break  # That entity's expired rows have yet to be skipped.
            j += 1
        pieces[count] = row, until - row, j - first
        row, count = until, count + 1
    return pieces[:count]


@kernel
def _joined(old: Cells, new: Cells, pieces: Cells) -> Cells:
    joined = np.empty(pieces[:, 1].sum() + len(new), np.int64)
    count = taken = np.uint64(0)  # Unsigned indexes spare the test for negative ones, so the copies vectorize.
    for piece in range(len(pieces)):
        first, olds, news = np.uint64(pieces[piece, 0]), np.uint64(pieces[piece, 1]), np.uint64(pieces[piece, 2])
        for at in range(olds):
            joined[count + at] = old[first + at]
        for at in range(news):
            joined[count + olds + at] = new[taken + at]
        count, taken = count + olds + news, taken + news
    return joined
