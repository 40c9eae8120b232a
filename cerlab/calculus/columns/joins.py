"""Joins by ranges, which never list the pairs that equal keys alone would give."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.cells import Cells, Mask
from cerlab.calculus.columns.tables import MAX_JOIN_ROWS, Table, all_pairs, changes, check_join_size
from cerlab.core.compiled import is_set, kernel, long_kernel, row_kernel
from cerlab.core.stopping import Stop

Numbers = NDArray[np.float64]

_LEAF = 8  # Rows that are tested one by one.


@kernel
def reach(is_first: Mask, end: Cells) -> Cells:
    """The latest end so far in each group of rows. It never falls, so a search finds the first row that still lasts."""
    reaches = end.copy()
    for i in range(1, len(end)):
        if not is_first[i]:
            reaches[i] = max(reaches[i], reaches[i - 1])
    return reaches


def holding(intervals: Table, keys: Sequence[int], probes: Sequence[Cells], times: Cells) -> tuple[Cells, Table, Cells]:
    """For rows of probes, the intervals that have those keys and hold at the row's time.

    It gives the number of the row for each match, in order, and a table of the intervals with the match's row in it.
    """
    table = intervals.sorted_by([*keys, intervals.width - 2])
    reaches = table.derived(
        ("reach", *keys), lambda: reach(changes([table[key] for key in keys], table.size), table.end)
    )
    low, high = table.seek(probes, len(times))
    first, stop = (searches.first_at_least(column, low, high, times) for column in (reaches, table.start))
    candidates, _ = searches.measure(first, stop)
    if candidates <= min(table.size + len(times), MAX_JOIN_ROWS):
        owners, found = all_pairs(first, stop)
        lasts = table.end[found] >= times[owners]
        return owners[lasts], table, found[lasts]
    # Long intervals keep many that are over in those ranges, so here each interval looks for its rows.
    asking = Table([*probes, times, np.arange(len(times))]).sorted_by(range(len(keys) + 1))
    *_, asked_times, askers = asking.columns
    low, high = asking.seek([table[key] for key in keys], table.size)
    first, stop = (searches.first_at_least(asked_times, low, high, edge + 1) for edge in (table.start, table.end))
    found, asked = all_pairs(first, stop)
    owners, found = Table([askers[asked], found]).sorted_by([0]).columns
    return owners, table, found


def overlapping(left: Table, right: Table, keys: int) -> tuple[Cells, Cells]:
    """The pairs of rows of two interval tables that share some time, and are equal in so many first columns."""

    def starting_in(outer: Table, inner: Table, delay: int) -> tuple[Cells, Cells]:
        starts = Table([*inner.columns[:keys], inner.start, np.arange(inner.size)]).sorted_by(range(keys + 1))
        low, high = starts.seek(outer.columns[:keys], outer.size)
        first = searches.first_at_least(starts[keys], low, high, outer.start + delay)
        owners, found = all_pairs(first, searches.first_at_least(starts[keys], first, high, outer.end))
        return owners, starts[keys + 1][found]

    # Of two intervals that overlap, one starts within the other.
    left_first, right_later = starting_in(left, right, 0)
    right_first, left_later = starting_in(right, left, 1)
    return np.concatenate([left_first, left_later]), np.concatenate([right_later, right_first])


class Ceilings:
    """An index of rows of numbers, which finds those that are at most given ceilings in every column.

    It is a binary tree, each node with the least of every column among its rows. Rows of one group stay together.
    NaN, in a row or in a ceiling, passes.
    """

    def __init__(self, numbers: Numbers, is_first: Mask) -> None:
        numbers = np.where(np.isnan(numbers), -np.inf, numbers)
        self._order = np.lexsort((_nearness(numbers), np.cumsum(is_first)))
        self._numbers = numbers[self._order]
        leaves = 1 << (len(numbers) // _LEAF).bit_length()
        padded = np.full((leaves * _LEAF, numbers.shape[1]), np.inf)
        padded[: len(numbers)] = self._numbers
        levels = [padded.reshape(leaves, _LEAF, -1).min(axis=1)]
        while len(levels[0]) > 1:
            levels.insert(0, np.minimum(levels[0][::2], levels[0][1::2]))
        self._tree = np.concatenate([levels[0], *levels])  # The root is node 1, and node n has 2n and 2n + 1.

    def under(self, ceilings: Numbers, low: Cells, high: Cells) -> tuple[Cells, Cells]:
        """The (probe, row) pairs, in order, for probes that each have ceilings and a range of whole groups."""
        owners, found = _descend(self._tree, self._numbers, np.where(np.isnan(ceilings), np.inf, ceilings), low, high)
        check_join_size(len(owners))
        owners, found = Table([owners, self._order[found]]).sorted_by([0, 1]).columns
        return owners, found


def _nearness(numbers: Numbers) -> Cells:
    """Keys by which rows that are alike in all columns sort near each other: the bits of their ranks, interleaved."""
    size, width = numbers.shape
    ranks = numbers.argsort(axis=0).argsort(axis=0)
    keys, bits = np.zeros(size, np.int64), size.bit_length()
    for bit in reversed(range(max(bits - 62 // width, 0), bits)):
        for column in ranks.T:
            keys = keys << 1 | column >> bit & 1
    return keys


@long_kernel
def _descend(
    stop: Stop, tree: Numbers, numbers: Numbers, ceilings: Numbers, low: Cells, high: Cells
) -> tuple[Cells, Cells]:
    """It gives up just past the limit of a join."""
    owners, found = [0][:0], [0][:0]  # Empty lists whose type Numba can tell.
    for probe in range(len(low)):
        if is_set(stop) or len(found) > MAX_JOIN_ROWS:
            break
        node, first, length = 1, 0, len(tree) // 2 * _LEAF
        while node:
            fits = first < high[probe] and low[probe] < first + length and _is_under(tree, node, ceilings, probe)
            if fits and length > _LEAF:
                node, length = 2 * node, length // 2
                continue
            if fits:
                for row in range(max(first, low[probe]), min(first + length, high[probe])):
                    if _is_under(numbers, row, ceilings, probe):
                        owners.append(probe)
                        found.append(row)
            first += length
            while node % 2:  # Up from second children, and then on to the next node.
                node, length = node // 2, length * 2
            node += node > 0
    return np.array(owners), np.array(found)


@row_kernel
def _is_under(numbers: Numbers, row: int, ceilings: Numbers, probe: int) -> bool:
    is_under = True
    for column in range(numbers.shape[1]):
        is_under &= numbers[row, column] <= ceilings[probe, column]
    return is_under
