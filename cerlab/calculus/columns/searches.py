"""Kernels that sort columns and find rows in sorted ones. Every join of the engine is made of these."""

import numpy as np

from cerlab.calculus.columns.cells import Cells, Mask
from cerlab.core.compiled import kernel, row_kernel

_NEAR = 4  # Rows that are tried before a search, since the next probe mostly lies just after the last.
_SHORT_RUN = 64  # Rows up to which comparing sorts faster than counting.
_TILE = 1 << 16  # Rows whose cells stay in the processor's cache.


@row_kernel
def gallop(column: Cells, low: int, high: int, value: int) -> int:
    """The first position in [low, high) that holds at least `value`; quick when it is near `low`."""
    stride = 1
    while low + stride <= high and column[low + stride - 1] < value:
        low += stride
        stride *= 2
    high = min(high, low + stride - 1)
    while low < high:
        middle = (low + high) >> 1
        if column[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def narrow(column: Cells, low: Cells, high: Cells, probe: Cells) -> None:
    """Shrink each range of rows to those where the column equals its probe."""
    last_low = last_high = last_probe = begin = end = -1
    for i in range(len(low)):
        same_range = low[i] == last_low and high[i] == last_high
        if not (same_range and probe[i] == last_probe):
            begin = gallop(column, end if same_range and probe[i] > last_probe else low[i], high[i], probe[i])
            end = gallop(column, begin, high[i], probe[i] + 1)
            last_low, last_high, last_probe = low[i], high[i], probe[i]
        low[i], high[i] = begin, end


@kernel
def first_at_least(column: Cells, low: Cells, high: Cells, probe: Cells) -> Cells:
    """In each range of rows, the first that holds at least its probe; the range's end if none does."""
    found = np.empty(len(low), np.int64)
    last_low = last_high = last_probe = row = -1
    for i in range(len(low)):
        onward = (low[i] == last_low) & (high[i] == last_high) & (probe[i] >= last_probe)
        last_low, last_high, last_probe = low[i], high[i], probe[i]
        row = found[i] = _near(column, row if onward else last_low, last_high, last_probe)
    return found


@kernel
def narrow_between(column: Cells, low: Cells, high: Cells, first: Cells, last: Cells) -> None:
    """Shrink each range of rows to those where the column lies from `first` to `last`."""
    bottom = top = least = most = begin = end = -1
    for i in range(len(low)):
        if (low[i] != bottom) | (high[i] != top) | (first[i] < least) | (last[i] < most):
            begin = end = low[i]
        bottom, top, least, most = low[i], high[i], first[i], last[i]
        begin, end = _near(column, begin, top, least), _near(column, end, top, most + 1)
        low[i], high[i] = begin, max(begin, end)


@row_kernel
def _near(column: Cells, low: int, high: int, value: int) -> int:
    """As `gallop`. The first few rows are counted, which takes no branch that a processor would often guess wrong."""
    if low + _NEAR <= high:
        passed = 0
        for ahead in range(_NEAR):
            passed += column[np.uint64(low + ahead)] < value
        if passed < _NEAR:
            return low + passed
    return gallop(column, low, high, value)


@kernel
def measure(low: Cells, high: Cells) -> tuple[int, int]:
    """The total length of the ranges, and the longest."""
    total = longest = 0
    for i in range(len(low)):
        total += high[i] - low[i]
        longest = max(longest, high[i] - low[i])
    return total, longest


@kernel
def unroll(low: Cells, high: Cells, total: int) -> tuple[Cells, Cells]:
    """For every row in every range: the number of the range, and the row."""
    owners, rows = np.empty(total, np.int64), np.empty(total, np.int64)
    count = 0
    for i in range(len(low)):
        for row in range(low[i], high[i]):
            owners[count], rows[count] = i, row
            count += 1
    return owners, rows


@kernel
def run_starts(column: Cells) -> Cells:
    """Where each value of a sorted column first appears."""
    starts = []
    position = 0
    while position < len(column):
        starts.append(position)
        position = gallop(column, position, len(column), column[position] + 1)
    return np.array(starts, np.int64)


@kernel
def ascends(column: Cells, breaks: Mask) -> bool:
    """Whether the column is sorted between the breaks. If so, breaks are added where it rises."""
    before, after, is_break = column[:-1], column[1:], breaks[1:]  # One index for all, so that the loops vectorize.
    falls = False
    for i in range(len(after)):
        falls |= (after[i] < before[i]) & ~is_break[i]
    if not falls:
        for i in range(len(after)):
            is_break[i] |= after[i] != before[i]
    return not falls


@kernel
def sort_runs(column: Cells, breaks: Mask, rows: Cells, places: Cells) -> None:
    """Plan a stable sort of the column between the breaks: each of `rows` is to `move` to its one of `places`."""
    begin = 0
    for end in range(1, len(column) + 1):
        if end == len(column) or breaks[end]:
            if end - begin <= _SHORT_RUN or not _plan_by_counting(column, rows, places, begin, end):
                _order_by_comparing(column, rows, begin, end)
                for place in range(begin, end):
                    places[place] = place
            begin = end


@kernel
def move(column: Cells, rows: Cells, places: Cells, moved: Cells) -> None:
    """Copy the cell of each row to its place in `moved`."""
    for i in range(len(rows)):
        moved[np.uint64(places[i])] = column[np.uint64(rows[i])]


@kernel
def _plan_by_counting(column: Cells, rows: Cells, places: Cells, begin: int, end: int) -> bool:
    """Whether the values lie close enough together to be counted. If so, the run's sort is planned.

    The rows move a tile at a time, each tile in sorted order. So they are read from the cache and written in
    stretches, which is four times faster than to jump about a long column for every cell.
    """
    least = most = column[begin]
    for i in range(begin, end):
        least, most = min(least, column[i]), max(most, column[i])
    if not 0 <= most - least < 4 * (end - begin):
        return False
    next_place = _starts(column, begin, end, least, most)
    tile = max(_TILE, 4 * (most - least))
    for first in range(begin, end, tile):
        last = min(first + tile, end)
        next_turn = _starts(column, first, last, least, most)
        for row in range(first, last):
            value = np.uint64(column[row] - least)
            turn = np.uint64(next_turn[value])
            rows[turn], places[turn] = row, next_place[value]
            next_turn[value] += 1
            next_place[value] += 1
    return True


@kernel
def _starts(column: Cells, begin: int, end: int, least: int, most: int) -> Cells:
    """Where each value from `least` to `most` would begin if those rows were sorted."""
    starts = np.zeros(most - least + 2, np.int64)
    starts[0] = begin
    for cell in column[begin:end]:
        starts[np.uint64(cell - least + 1)] += 1
    for i in range(1, len(starts)):
        starts[i] += starts[i - 1]
    return starts


@kernel
def _order_by_comparing(column: Cells, order: Cells, begin: int, end: int) -> None:
    # Insertion wins on short and on nearly sorted runs; it gives up once it has cost as much as merging.
    budget = 24 * (end - begin)
    for i in range(begin, end):
        slot = i
        while slot > begin and column[order[slot - 1]] > column[i]:
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot] = i
        budget -= i - slot
        if budget < 0:
            merged = np.argsort(column[begin:end], kind="mergesort")
            for j in range(end - begin):
                order[begin + j] = begin + merged[j]
            return
