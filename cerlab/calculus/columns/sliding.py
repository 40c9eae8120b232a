"""Totals over many ranges of one column, at a cost that does not grow with the ranges' length.

Nothing is ever subtracted from a running sum, and sums are kept in two floats, to some 32 digits. So a total depends
only on the numbers in its range: a huge value leaves no trace once it has left, and a monitor agrees with a batch run.
"""

from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cerlab.calculus.columns import arithmetic, searches
from cerlab.calculus.columns.cells import FIRST_SYMBOL, SMALL, Cells, Mask, Symbols, from_floats, is_integer, to_floats
from cerlab.calculus.language.terms import Term
from cerlab.core.compiled import kernel, row_kernel

Floats: TypeAlias = NDArray[np.float64]
Double: TypeAlias = tuple[float, float]  # A number as the nearest float, and what that float is short of it.

TOTALS = ("sum", "min", "max", "mean", "median", "std", "change")
_FEWEST = {"count": 0, "sum": 0, "std": 2}  # Solutions that a total needs, where that is not one.
_SPLITTER = 2.0**27 + 1  # Parts a float into halves whose products are exact.


class Series:
    """The `items` of some solutions, each at one of `times`. Both are in time order within any range that is asked."""

    def __init__(self, items: Cells, times: Cells, symbols: Symbols) -> None:
        self.items, self.times, self.symbols = items, times, symbols

    def total(self, how: str, low: Cells, high: Cells) -> tuple[Mask, Cells]:
        """Whether each range of rows has a total, and the totals of those that do.

        `how` is "count", one of `TOTALS`, or "earliest" or "latest", which give one of the times.
        """
        has_total = high - low >= _FEWEST.get(how, 1)
        if not has_total.all():
            low, high = low[has_total], high[has_total]
        if how == "count":
            return has_total, high - low
        if how in ("earliest", "latest"):
            return has_total, self.times[low if how == "earliest" else high - 1]
        if (low[1:] >= low[:-1]).all():
            is_number, totals = self._slid(how, low, high)
        else:
            order = np.lexsort([high, low])
            back = np.argsort(order)
            is_number, totals = (column[back] for column in self._slid(how, low[order], high[order]))
        if is_number.all():
            return has_total, totals
        has_total[has_total] = is_number
        return has_total, totals[is_number]

    def _slid(self, how: str, low: Cells, high: Cells) -> tuple[Mask, Cells]:
        """The totals of ranges that are sorted by their beginnings."""
        if how in ("min", "max"):
            return low < high, self._extreme(how, low, high)
        if how == "change":
            return self._change(low, high)
        if how == "median":
            numbers = _medians(self._numbers, low, high)
        elif how == "std":
            numbers = self._deviations(low, high)
        else:
            sums, rests = _sums(self._numbers, low, high, False)
            numbers = sums if how == "sum" else _means(sums, rests, high - low)
        cells = from_floats(numbers)
        if how == "sum":
            is_whole = self._decimals[low] == self._decimals[high]
            is_small = is_whole & (abs(numbers) < SMALL) & (not self._has_large)
            cells[is_small] = numbers[is_small]
            for row in np.flatnonzero(is_whole & ~is_small):
                cells[row] = self.symbols.cell(self._exact_sums[high[row]] - self._exact_sums[low[row]])
        return ~np.isnan(numbers), cells

    def _extreme(self, how: str, low: Cells, high: Cells) -> Cells:
        return self.items[_extremes(self._ranks, low, high, 1.0 if how == "max" else -1.0)]

    def _deviations(self, low: Cells, high: Cells) -> Floats:
        sums, squares = (_sums(self._numbers, low, high, squared) for squared in (False, True))
        is_flat = self._extreme("min", low, high) == self._extreme("max", low, high)
        return np.where(is_flat, 0.0, _deviations(*sums, *squares, high - low))

    def _change(self, low: Cells, high: Cells) -> tuple[Mask, Cells]:
        """The latest item less the earliest. Of several at one time the greatest counts."""
        first_stop = searches.first_at_least(self.times, low, high, self.times[low] + 1)
        last_start = searches.first_at_least(self.times, low, high, self.times[high - 1])
        earliest, latest = self._extreme("max", low, first_stop), self._extreme("max", last_start, high)
        return first_stop < high, arithmetic.exactly("-", [latest, earliest], self.symbols) if len(low) else latest

    @cached_property
    def _numbers(self) -> Floats:
        return np.array(self._terms, np.float64) if self._has_large else to_floats(self.items)

    @cached_property
    def _has_large(self) -> bool:
        """Whether some items are integers that a float cannot hold. Those are the only symbols here."""
        return bool(self.items.max(initial=0) >= FIRST_SYMBOL)

    @cached_property
    def _terms(self) -> list[Term]:
        return [self.symbols.term(cell) for cell in self.items.tolist()]

    @cached_property
    def _ranks(self) -> Floats:
        return self.symbols.ranks(self.items).astype(np.float64) if self._has_large else self._numbers

    @cached_property
    def _exact_sums(self) -> list[int]:
        """Of the integers before each row."""
        return list(accumulate((term if isinstance(term, int) else 0 for term in self._terms), initial=0))

    @cached_property
    def _decimals(self) -> Cells:
        """How many of the items before each row are no integers."""
        return np.concatenate([[0], np.cumsum(~is_integer(self.items) & (self.items < FIRST_SYMBOL))])


@row_kernel
def _plus(a: float, a_rest: float, b: float, b_rest: float) -> Double:
    total = a + b
    if not np.isfinite(total):
        return total, 0.0
    b_taken = total - a
    rest = (a - (total - b_taken)) + (b - b_taken) + (a_rest + b_rest)
    nearest = total + rest
    return nearest, rest - (nearest - total)


@row_kernel
def _times(a: float, b: float) -> Double:
    """The exact product."""
    product = a * b
    a_high, b_high = a * _SPLITTER - (a * _SPLITTER - a), b * _SPLITTER - (b * _SPLITTER - b)
    a_low, b_low = a - a_high, b - b_high
    rest = (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low
    return product, rest if np.isfinite(rest) else 0.0


@row_kernel
def _divided(a: float, a_rest: float, count: float) -> Double:
    quotient = a / count
    if not np.isfinite(quotient):
        return quotient, 0.0
    back, back_rest = _times(quotient, count)
    return _plus(quotient, 0.0, ((a - back) - back_rest + a_rest) / count, 0.0)


@kernel
def _sums(numbers: Floats, low: Cells, high: Cells, squared: bool) -> tuple[Floats, Floats]:
    """The sum of each range, or of its squares, as a `Double`.

    A range is the rows before a pivot, whose sums up to that are stored, and those from it on, which a running sum has.
    """
    _, longest = searches.measure(low, high)
    stored, stored_rests = np.zeros(longest + 1), np.zeros(longest + 1)  # By distance from the pivot.
    sums, rests = np.empty(len(low)), np.empty(len(low))
    pivot = reached = -1
    running = running_rest = 0.0
    for i in range(len(low)):
        if low[i] > pivot or high[i] < reached:
            pivot = reached = high[i]
            running = running_rest = 0.0
            for back in range(1, pivot - low[i] + 1):
                number = numbers[pivot - back]
                term, rest = _times(number, number) if squared else (number, 0.0)
                stored[back], stored_rests[back] = _plus(stored[back - 1], stored_rests[back - 1], term, rest)
        while reached < high[i]:
            number = numbers[reached]
            term, rest = _times(number, number) if squared else (number, 0.0)
            running, running_rest = _plus(running, running_rest, term, rest)
            reached += 1
        back = pivot - low[i]
        sums[i], rests[i] = _plus(stored[back], stored_rests[back], running, running_rest)
    return sums, rests


@kernel
def _means(sums: Floats, rests: Floats, counts: Cells) -> Floats:
    """Rounded once, so that the mean of equal numbers is that number."""
    means = np.empty(len(sums))
    for i in range(len(sums)):
        means[i], _ = _divided(sums[i], rests[i], float(counts[i]))
    return means


@kernel
def _deviations(sums: Floats, rests: Floats, squares: Floats, square_rests: Floats, counts: Cells) -> Floats:
    """The standard deviations of samples."""
    deviations = np.empty(len(sums))
    for i in range(len(sums)):
        mean, mean_rest = _divided(sums[i], rests[i], float(counts[i]))
        explained, explained_rest = _times(mean, sums[i])
        explained_rest += mean * rests[i] + mean_rest * sums[i]
        spread, _ = _plus(squares[i], square_rests[i], -explained, -explained_rest)
        deviations[i] = 0.0 if spread < 0 else np.sqrt(spread / (counts[i] - 1))
    return deviations


@kernel
def _extremes(numbers: Floats, low: Cells, high: Cells, sign: float) -> Cells:
    """The first row of each range that holds its greatest number or, with a negative sign, its least.

    Ranges are split at a pivot, as in `_sums`.
    """
    _, longest = searches.measure(low, high)
    stored, found = np.empty(longest + 1, np.int64), np.empty(len(low), np.int64)
    pivot = reached = running = -1
    for i in range(len(low)):
        if low[i] > pivot or high[i] < reached:
            pivot = running = stored[0] = high[i] - 1
            reached = high[i]
            for back in range(1, pivot - low[i] + 1):
                later = stored[back - 1]
                stored[back] = later if sign * numbers[later] > sign * numbers[pivot - back] else pivot - back
        while reached < high[i]:
            running = reached if sign * numbers[reached] > sign * numbers[running] else running
            reached += 1
        earlier = stored[pivot - low[i]]
        found[i] = running if sign * numbers[running] > sign * numbers[earlier] else earlier
    return found


@kernel
def _medians(numbers: Floats, low: Cells, high: Cells) -> Floats:
    """Ranges that overlap are taken together, so that only the numbers that they cover are sorted."""
    medians = np.empty(len(low))
    first = 0
    while first < len(low):
        stop, end = first + 1, high[first]
        while stop < len(low) and low[stop] < end:
            end = max(end, high[stop])
            stop += 1
        begin = low[first]
        _overlapping_medians(numbers[begin:end], low[first:stop] - begin, high[first:stop] - begin, medians[first:stop])
        first = stop
    return medians


@kernel
def _overlapping_medians(numbers: Floats, low: Cells, high: Cells, medians: Floats) -> None:
    """A Fenwick tree counts the ranks that are in the range."""
    order = np.argsort(numbers, kind="mergesort")
    ranks, tree = np.empty(len(order), np.int64), np.zeros(len(order) + 1, np.int64)
    for rank in range(len(order)):
        ranks[order[rank]] = rank
    begin = end = 0
    for i in range(len(low)):
        for row in range(end, high[i]):
            _count_in(tree, ranks[row], 1)
        for row in range(high[i], end):
            _count_in(tree, ranks[row], -1)
        for row in range(begin, low[i]):
            _count_in(tree, ranks[row], -1)
        begin, end = low[i], high[i]
        lower = numbers[order[_nth_rank(tree, (end - begin - 1) // 2)]]
        upper = lower if (end - begin) % 2 else numbers[order[_nth_rank(tree, (end - begin) // 2)]]
        medians[i] = lower / 2 + upper / 2


@row_kernel
def _count_in(tree: Cells, rank: int, change: int) -> None:
    at = rank + 1
    while at < len(tree):
        tree[at] += change
        at += at & -at


@row_kernel
def _nth_rank(tree: Cells, skipped: int) -> int:
    """The rank that follows so many of those that are counted."""
    stride = 1
    while 2 * stride < len(tree):
        stride *= 2
    rank = 0
    while stride:
        if rank + stride < len(tree) and tree[rank + stride] <= skipped:
            rank += stride
            skipped -= tree[rank]
        stride //= 2
    return rank
