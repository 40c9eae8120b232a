"""Interval algebra over many entities at once.

Inside the engine an interval is (start, end]: from the time of its initiation to that of its termination.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cerlab.calculus.columns.cells import NOTHING, Cells, Mask, filled
from cerlab.calculus.columns.tables import Table, all_pairs, changes
from cerlab.core.compiled import kernel

OPEN = 2**63 - 2**57
PAST = -OPEN

# Truth tables: bit (in_left + 2 * in_right) says whether such a point is in the result.
UNION, INTERSECTION, DIFFERENCE = 0b1110, 0b1000, 0b0010
RELATIONS = ("before", "meets", "overlaps", "starts", "during", "finishes", "equal")
_BEFORE = RELATIONS.index("before")
MODES = {
    "source": 0b1010,
    "target": 0b1100,
    "union": UNION,
    "intersection": INTERSECTION,
    "intersect": INTERSECTION,
    "relative_complement": DIFFERENCE,
    "complement": DIFFERENCE,
    "relative_complement_inverse": 0b0100,
    "complement_inv": 0b0100,
}


@dataclass(frozen=True)
class IntervalLists:
    """A column of interval lists: row i holds the intervals low[i] to high[i] of `start` and `end`."""

    low: Cells
    high: Cells
    start: Cells
    end: Cells

    @staticmethod
    def none(size: int) -> "IntervalLists":
        return IntervalLists(filled(size, 0), filled(size, 0), NOTHING, NOTHING)

    @staticmethod
    def since(start: Cells) -> "IntervalLists":
        rows = np.arange(len(start))
        return IntervalLists(rows, rows + 1, start, filled(len(start), OPEN))

    @staticmethod
    def gathered(size: int, owners: Cells, start: Cells, end: Cells) -> "IntervalLists":
        edges = np.searchsorted(owners, np.arange(size + 1))
        return IntervalLists(edges[:-1], edges[1:], start, end)

    @staticmethod
    def stack(parts: Sequence["IntervalLists"]) -> "IntervalLists":
        counts = np.concatenate([part.high - part.low for part in parts])
        _, start, end = map(np.concatenate, zip(*(part.flat() for part in parts), strict=True))
        high = np.cumsum(counts)
        return IntervalLists(high - counts, high, start, end)

    def take(self, rows: Cells) -> "IntervalLists":
        return IntervalLists(self.low[rows], self.high[rows], self.start, self.end)

    def flat(self) -> tuple[Cells, Cells, Cells]:
        """Row, start and end of every interval."""
        owners, found = all_pairs(self.low, self.high)
        return owners, self.start[found], self.end[found]

    def combine(self, other: "IntervalLists", truth: int) -> "IntervalLists":
        return IntervalLists.gathered(len(self.low), *_combine(*self.flat(), *other.flat(), truth))

    def related(self, targets: "IntervalLists", relation: str, shift: int) -> tuple["IntervalLists", "IntervalLists"]:
        """The sources and the targets that are in some pair with that Allen relation."""
        sources_flat, targets_flat = self.flat(), targets.flat()
        is_source, is_target = _related(*sources_flat, *targets_flat, RELATIONS.index(relation), shift)
        return (
            IntervalLists.gathered(len(self.low), *(column[is_source] for column in sources_flat)),
            IntervalLists.gathered(len(self.low), *(column[is_target] for column in targets_flat)),
        )


def in_order(intervals: Table) -> Table:
    return intervals.sorted_by(range(intervals.width - 1))


def coalesce(intervals: Table) -> Table:
    """An interval table in which those of one pair that touch or overlap are joined."""
    table = in_order(intervals)
    first, end = _coalesce(changes(table.pair, table.size), table.start, table.end)
    return Table([*(column[first] for column in table.pair), table.start[first], end], table.order)


def clip(intervals: Table, after: Cells | int = PAST, until: Cells | int = OPEN) -> Table:
    """The parts of the intervals within (after, until]."""
    start, end = np.maximum(intervals.start, after), np.minimum(intervals.end, until)
    return Table([*intervals.pair, start, end], intervals.order).where(start < end)


@kernel
def _coalesce(new_pair: Mask, start: Cells, end: Cells) -> tuple[Cells, Cells]:
    first, ends = np.empty(len(start), np.int64), np.empty(len(start), np.int64)
    count = 0
    for i in range(len(start)):
        if new_pair[i] or start[i] > ends[count - 1]:
            first[count], ends[count] = i, end[i]
            count += 1
        else:
            ends[count - 1] = max(ends[count - 1], end[i])
    return first[:count], ends[:count]


@kernel
def _combine(
    left_rows: Cells,
    left_start: Cells,
    left_end: Cells,
    right_rows: Cells,
    right_start: Cells,
    right_end: Cells,
    truth: int,
) -> tuple[Cells, Cells, Cells]:
    """Sweeps the boundaries of both sides; boundary 2n opens interval n and 2n + 1 closes it."""
    most = len(left_start) + len(right_start)
    owners, start, end = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    i = j = count = 0
    inside = False
    while i < 2 * len(left_start) or j < 2 * len(right_start):
        ours = theirs = (OPEN, OPEN)
        if i < 2 * len(left_start):
            ours = (left_rows[i // 2], left_end[i // 2] if i % 2 else left_start[i // 2])
        if j < 2 * len(right_start):
            theirs = (right_rows[j // 2], right_end[j // 2] if j % 2 else right_start[j // 2])
        owner, time = ours if ours <= theirs else theirs
        i += ours <= theirs
        j += theirs <= ours
        in_left, in_right = i % 2, j % 2
        if inside != bool(truth >> (in_left + 2 * in_right) & 1):
            inside = not inside
            if inside:
                owners[count], start[count] = owner, time
            else:
                end[count] = time
                count += 1
    return owners[:count], start[:count], end[:count]


@kernel
def _related(
    rows: Cells,
    start: Cells,
    end: Cells,
    target_rows: Cells,
    target_start: Cells,
    target_end: Cells,
    relation: int,
    shift: int,
) -> tuple[Mask, Mask]:
    """`shift` takes an end to the last point that is shown: a tick for integers, nothing for timestamps."""
    is_source, is_target = np.zeros(len(start), np.bool_), np.zeros(len(target_start), np.bool_)
    first = stop = 0
    for i in range(len(start)):
        last = end[i] - shift
        if i == 0 or rows[i] != rows[i - 1]:
            first = stop
            while first < len(target_start) and target_rows[first] < rows[i]:
                first += 1
            stop = first
            while stop < len(target_start) and target_rows[stop] == rows[i]:
                is_target[stop] = (
                    relation == _BEFORE and last < target_start[stop]
                )  # The first source is before the most.
                stop += 1
        if relation == _BEFORE:
            is_source[i] = first < stop and last < target_start[stop - 1]
            continue
        while first < stop and target_end[first] <= start[i]:
            first += 1
        j = first
        while j < stop and target_start[j] <= last:
            holds = (  # For each of the other relations, in their order.
                start[i] < target_start[j] and last == target_start[j],
                start[i] < target_start[j] and last > target_start[j] and end[i] < target_end[j],
                start[i] == target_start[j] and end[i] < target_end[j],
                start[i] > target_start[j] and end[i] < target_end[j],
                start[i] > target_start[j] and end[i] == target_end[j],
                start[i] == target_start[j] and end[i] == target_end[j],
            )
            if holds[relation - 1]:
                is_source[i] = is_target[j] = True
            j += 1
    return is_source, is_target
