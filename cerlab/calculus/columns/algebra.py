"""Interval algebra over many entities at once.

Inside the engine an interval is (start, end]: from the time of its initiation to that of its termination.
"""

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

    def take(self, rows: Cells) -> "IntervalLists":
        return IntervalLists(self.low[rows], self.high[rows], self.start, self.end)

    def flat(self) -> tuple[Cells, Cells, Cells]:
        """Row, start and end of every interval."""
        owners, found = all_pairs(self.low, self.high)
        return owners, self.start[found], self.end[found]

    def combine(self, other: "IntervalLists", truth: int) -> "IntervalLists":
        (left, a, b), (right, c, d) = self.flat(), other.flat()
        return IntervalLists.gathered(len(self.low), *_combine(left, a, b, right, c, d, truth))

    def related(self, targets: "IntervalLists", relation: str, shift: int) -> tuple["IntervalLists", "IntervalLists"]:
        """The sources and the targets that are in some pair with that Allen relation."""
        (left, a, b), (right, c, d) = self.flat(), targets.flat()
        source, target = _related(left, a, b, right, c, d, RELATIONS.index(relation), shift)
        size = len(self.low)
        return (
            IntervalLists.gathered(size, left[source], a[source], b[source]),
            IntervalLists.gathered(size, right[target], c[target], d[target]),
        )


def in_order(intervals: Table) -> Table:
    return intervals.sorted_by(range(intervals.width - 1))


def coalesce(intervals: Table) -> Table:
    """An interval table in which those of one pair that touch or overlap are joined."""
    table = in_order(intervals)
    first, end = _coalesce(changes(table.columns[:-2], table.size), table[-2], table[-1])
    return Table([*(column[first] for column in table.columns[:-1]), end], table.order)


def clip(intervals: Table, after: Cells | int = PAST, until: Cells | int = OPEN) -> Table:
    """The parts of the intervals within (after, until]."""
    start, end = np.maximum(intervals[-2], after), np.minimum(intervals[-1], until)
    return Table([*intervals.columns[:-2], start, end], intervals.order).where(start < end)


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
    left: Cells, a: Cells, b: Cells, right: Cells, c: Cells, d: Cells, truth: int
) -> tuple[Cells, Cells, Cells]:
    """Sweeps the boundaries of both sides; boundary 2n opens interval n and 2n + 1 closes it."""
    most = len(a) + len(c)
    owners, start, end = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    i = j = count = 0
    inside = False
    while i < 2 * len(a) or j < 2 * len(c):
        ours = (left[i // 2], b[i // 2] if i % 2 else a[i // 2]) if i < 2 * len(a) else (OPEN, OPEN)
        theirs = (right[j // 2], d[j // 2] if j % 2 else c[j // 2]) if j < 2 * len(c) else (OPEN, OPEN)
        owner, time = ours if ours <= theirs else theirs
        i += ours <= theirs
        j += theirs <= ours
        if inside != bool(truth >> (i % 2 + 2 * (j % 2)) & 1):
            inside = not inside
            if inside:
                owners[count], start[count] = owner, time
            else:
                end[count] = time
                count += 1
    return owners[:count], start[:count], end[:count]


@kernel
def _related(
    left: Cells, a: Cells, b: Cells, right: Cells, c: Cells, d: Cells, relation: int, shift: int
) -> tuple[Mask, Mask]:
    """`shift` takes an end to the last point that is shown: a tick for integers, nothing for timestamps."""
    source, target = np.zeros(len(a), np.bool_), np.zeros(len(c), np.bool_)
    first = stop = 0
    for i in range(len(a)):
        last = b[i] - shift
        if i == 0 or left[i] != left[i - 1]:
            first = stop
            while first < len(c) and right[first] < left[i]:
                first += 1
            stop = first
            while stop < len(c) and right[stop] == left[i]:
                target[stop] = relation == 0 and last < c[stop]  # The first source is before the most.
                stop += 1
        if relation == 0:
            source[i] = first < stop and last < c[stop - 1]
            continue
        while first < stop and d[first] <= a[i]:
            first += 1
        j = first
        while j < stop and c[j] <= last:
            holds = (
                a[i] < c[j] and last == c[j],
                a[i] < c[j] and last > c[j] and b[i] < d[j],
                a[i] == c[j] and b[i] < d[j],
                a[i] > c[j] and b[i] < d[j],
                a[i] > c[j] and b[i] == d[j],
                a[i] == c[j] and b[i] == d[j],
            )
            if holds[relation - 1]:
                source[i] = target[j] = True
            j += 1
    return source, target
