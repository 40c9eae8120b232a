"""Kernels that find rows in sorted columns. Every join of the engine is made of these."""

import numpy as np

from cerlab.calculus.columns.cells import Cells
from cerlab.core.compiled import kernel, row_kernel

_NEAR = 4  # Rows that are tried before a search, since the next probe mostly lies just after the last.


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
