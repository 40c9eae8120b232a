"""Totals over many ranges of one column, at a cost that does not grow with the ranges' length.

Nothing is ever subtracted from a running sum, and sums are kept in two floats. So a total depends only on the numbers
in its range: a huge value leaves no trace once it has left, and a monitor agrees with a batch run.
"""

from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cerlab.calculus.columns import arithmetic, searches
from cerlab.calculus.columns.arithmetic import number
from cerlab.calculus.columns.cells import FIRST_SYMBOL, SMALL, Cells, Mask, Symbols, from_floats, is_integer
from cerlab.calculus.language.terms import Term
from cerlab.core.compiled import kernel, row_kernel

Floats: TypeAlias = NDArray[np.float64]
Double: TypeAlias = tuple[float, float]  # A number as a float near it, and the rest.

TOTALS = ("sum", "min", "max", "mean", "median", "std", "change")
_FEWEST = {"sum": 0, "std": 2}  # Solutions that a total needs, where that is not one.
# What is summed: the items, how far they lie from one of them, or the squares of that. Offsets are small where the
# items are large and alike, and so keep the digits that a standard deviation needs.
_ITEMS, _OFFSETS, _SQUARES = range(3)
_SPLITTER = 2.0**27 + 1  # Parts a float into halves whose products are exact.


class Series:
    """The `items` of some solutions, each at one of `times`. Both are in time order within any range that is asked."""

    def __init__(self, items: Cells, times: Cells, symbols: Symbols) -> None:
        self.items, self.times, self.symbols = items, times, symbols

    def total(self, how: str, low: Cells, high: Cells) -> tuple[Mask, Cells]:
        """Whether each range of rows has a total, and the totals of those that do.

        `how` is "count", one of `TOTALS`, or "earliest" or "latest", which give one of the times.
        """
        if how == "count":
            return np.ones(len(low), np.bool_), high - low
        has_total = high - low >= _FEWEST[how] if how in _FEWEST else low < high
        if not has_total.all():
            low, high = low[has_total], high[has_total]
        if how in ("earliest", "latest"):
            return has_total, self.times[low if how == "earliest" else high - 1]
        if (low[1:] >= low[:-1]).all():
            is_number, totals = self._slid(how, low, high)
        else:
            order = np.lexsort([high, low])
            back = np.argsort(order)
            is_number, totals = self._slid(how, low[order], high[order])
            is_number, totals = is_number[back], totals[back]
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
        if how == "sum":
            return self._sum(low, high)
        if how == "median":
            numbers = _medians(self._numbers, low, high)
        elif how == "std":
            offsets, squares = (_sums(self._numbers, low, high, terms) for terms in (_OFFSETS, _SQUARES))
            numbers = _deviations(*offsets, *squares, high - low)
        else:
            numbers = _means(self._numbers, low, high)
        return ~np.isnan(numbers), from_floats(numbers)

    def _sum(self, low: Cells, high: Cells) -> tuple[Mask, Cells]:
        """A sum of integers is an integer, and exact."""
        sums, rests = _sums(self._numbers, low, high, _ITEMS)
        numbers = sums + np.nan_to_num(rests)
        cells, is_whole = from_floats(numbers), self._decimals[low] == self._decimals[high]
        is_small = is_whole & (abs(numbers) < SMALL) & (not self._has_large)
        np.copyto(cells, numbers, casting="unsafe", where=is_small)
        for row in np.flatnonzero(is_whole & ~is_small):
            cells[row] = self.symbols.cell(self._exact_sums[high[row]] - self._exact_sums[low[row]])
        return ~np.isnan(numbers), cells

    def _extreme(self, how: str, low: Cells, high: Cells) -> Cells:
        return self.items[_extremes(self._ranks, low, high, 1.0 if how == "max" else -1.0)]

    def _change(self, low: Cells, high: Cells) -> tuple[Mask, Cells]:
        """The latest item less the earliest. Of several at one time the greatest counts."""
        first_stop = searches.first_at_least(self.times, low, high, self.times[low] + 1)
        last_start = searches.first_at_least(self.times, low, high, self.times[high - 1])
        earliest, latest = self._extreme("max", low, first_stop), self._extreme("max", last_start, high)
        return first_stop < high, arithmetic.exactly("-", [latest, earliest], self.symbols) if len(low) else latest

    @cached_property
    def _numbers(self) -> Cells:
        return from_floats(np.array(self._terms, np.float64)) if self._has_large else self.items

    @cached_property
    def _has_large(self) -> bool:
        """Whether some items are integers that a float cannot hold. Those are the only symbols here."""
        return bool(self.items.max(initial=0) >= FIRST_SYMBOL)

    @cached_property
    def _terms(self) -> list[Term]:
        return [self.symbols.term(cell) for cell in self.items.tolist()]

    @cached_property
    def _ranks(self) -> Cells:
        return self.symbols.ranks(self.items) if self._has_large else self.items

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
    b_taken = total - a
    return total, a_rest + ((a - (total - b_taken)) + (b - b_taken) + b_rest)


@row_kernel
def _times(a: float, b: float) -> Double:
    """The exact product."""
    product = a * b
    a_high, b_high = a * _SPLITTER - (a * _SPLITTER - a), b * _SPLITTER - (b * _SPLITTER - b)
    a_low, b_low = a - a_high, b - b_high
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


@row_kernel
def _divided(a: float, a_rest: float, count: float) -> Double:
    share = 1 / count
    quotient = a * share
    back, back_rest = _times(quotient, count)
    return quotient, ((a - back) - back_rest + a_rest) * share


@row_kernel
def _rounded(a: float, rest: float) -> float:
    """The rest of an infinite number, or of one near the greatest float, is NaN."""
    return a + rest if rest == rest else a


@kernel
def _sums(items: Cells, low: Cells, high: Cells, terms: int) -> tuple[Floats, Floats]:
    """The sum of the terms of each range, as a `Double`.

    A range is the rows before a pivot, whose sums up to that are stored, and those from it on, which a running sum has.
    """
    _, longest = searches.measure(low, high)
    stored, stored_rests = np.zeros(longest + 1), np.zeros(longest + 1)  # By distance from the pivot.
    sums, rests = np.empty(len(low)), np.empty(len(low))
    pivot = reached = -1
    running = running_rest = center = 0.0
    for i in range(len(low)):
        if low[i] >= pivot or high[i] < reached:
            pivot = reached = high[i]
            center = 0.0 if terms == _ITEMS else number(items[pivot - 1])
            running = running_rest = total = total_rest = 0.0
            for back in range(1, pivot - low[i] + 1):
                total, total_rest = _plus_term(total, total_rest, number(items[np.uint64(pivot - back)]), center, terms)
                stored[back], stored_rests[back] = total, total_rest
        while reached < high[i]:
            running, running_rest = _plus_term(running, running_rest, number(items[np.uint64(reached)]), center, terms)
            reached += 1
        distance = np.uint64(pivot - low[i])  # An unsigned index spares the test for a negative one.
        sums[i], rests[i] = _plus(stored[distance], stored_rests[distance], running, running_rest)
    return sums, rests


@row_kernel
def _plus_term(total: float, total_rest: float, value: float, center: float, terms: int) -> Double:
    term, rest = value, 0.0
    if terms != _ITEMS:
        term, rest = _plus(term, 0.0, -center, 0.0)
    if terms == _SQUARES:
        square, square_rest = _times(term, term)
        term, rest = square, square_rest + 2 * term * rest
    return _plus(total, total_rest, term, rest)


@kernel
def _means(items: Cells, low: Cells, high: Cells) -> Floats:
    """Rounded once, so that the mean of equal numbers is that number."""
    means, rests = _sums(items, low, high, _ITEMS)
    for i in range(len(means)):
        mean, rest = _divided(means[i], rests[i], float(high[i] - low[i]))
        means[i] = _rounded(mean, rest)
    return means


@kernel
def _deviations(sums: Floats, rests: Floats, squares: Floats, square_rests: Floats, counts: Cells) -> Floats:
    """The standard deviations of samples."""
    deviations = np.empty(len(sums))
    for i in range(len(sums)):
        total, total_rest = _plus(sums[i], 0.0, rests[i], 0.0)
        mean, mean_rest = _divided(total, total_rest, float(counts[i]))
        explained, explained_rest = _times(mean, total)
        explained_rest += mean * total_rest + mean_rest * total
        spread, rest = _plus(squares[i], square_rests[i], -explained, -explained_rest)
        deviations[i] = 0.0 if spread + rest < 0 else np.sqrt((spread + rest) / (counts[i] - 1))
    return deviations


@kernel
def _extremes(items: Cells, low: Cells, high: Cells, sign: float) -> Cells:
    """The first row of each range that holds its greatest number or, with a negative sign, its least.

    Ranges are split at a pivot, as in `_sums`.
    """
    _, longest = searches.measure(low, high)
    stored, stored_best = np.empty(longest, np.int64), np.empty(longest)
    found = np.empty(len(low), np.int64)
    pivot = reached = running = -1
    running_best = 0.0
    for i in range(len(low)):
        if low[i] > pivot or high[i] < reached:
            reached = high[i]
            pivot = running = row = reached - 1
            running_best = best = sign * number(items[pivot])
            for back in range(pivot - low[i] + 1):
                signed = sign * number(items[np.uint64(pivot - back)])
                row, best = (pivot - back, signed) if signed >= best else (row, best)
                stored[back], stored_best[back] = row, best
        while reached < high[i]:
            signed = sign * number(items[np.uint64(reached)])
            running, running_best = (reached, signed) if signed > running_best else (running, running_best)
            reached += 1
        distance = np.uint64(pivot - low[i])
        earlier = stored[distance]
        found[i] = running if running_best > stored_best[distance] else earlier
    return found


@kernel
def _medians(items: Cells, low: Cells, high: Cells) -> Floats:
    """Ranges that overlap are taken together, so that only the numbers that they cover are sorted."""
    medians = np.empty(len(low))
    first = 0
    while first < len(low):
        stop, end = first + 1, high[first]
        while stop < len(low) and low[stop] < end:
            end = max(end, high[stop])
            stop += 1
        begin = low[first]
        _overlapping_medians(items[begin:end], low[first:stop] - begin, high[first:stop] - begin, medians[first:stop])
        first = stop
    return medians


@kernel
def _overlapping_medians(items: Cells, low: Cells, high: Cells, medians: Floats) -> None:
    """A Fenwick tree counts the ranks that are in the range."""
    numbers = np.empty(len(items))
    for row in range(len(items)):
        numbers[row] = number(items[row])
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
