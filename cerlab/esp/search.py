"""Finding the records of a track that fall within each probe's bounds, without forming any other pair."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from cerlab.core.intervals import Ints
from cerlab.esp import kernels
from cerlab.esp.limits import Term, TimeLimits
from cerlab.esp.track import Track

UNLIMITED = 2**63 - 2
_BATCH = 250_000
_NOTHING = np.empty(0, np.int64)


class Bounds(NamedTuple):
    """For each probe, the least and the greatest time that a partner may have."""

    low: Ints
    high: Ints


class Sorted(NamedTuple):
    """Rows in order of key and then of one moment, their ticks of that moment, and where each key's run begins."""

    rows: Ints
    ticks: Ints
    offsets: Ints


Box: TypeAlias = dict[str, Bounds]  # By moment.


def box_for(limits: TimeLimits, number: int, known: Mapping[Term, Ints]) -> Box:
    """The bounds that the known times of each probe put on a record of input `number`."""
    size = len(next(iter(known.values())))

    def tightest(bounds: list[Ints], pick: np.ufunc, otherwise: int) -> Ints:
        if not bounds:
            return np.full(size, otherwise)
        best, *others = bounds
        for bound in others:
            pick(best, bound, out=best)
        return best

    box = {}
    for term in sorted(term for term in limits.terms if term.input == number):
        lows, highs = [], []
        for other, ticks in known.items():
            before, after = limits.slack[other, term], limits.slack[term, other]
            if before < math.inf:
                lows.append(ticks - int(before))
            if after < math.inf:
                highs.append(ticks + int(after))
        box[term.moment] = Bounds(tightest(lows, np.maximum, -UNLIMITED), tightest(highs, np.minimum, UNLIMITED))
    return box


class Index:
    """Some rows of a track, ready to be searched by key and time."""

    def __init__(self, track: Track, keys: Ints, rows: Ints) -> None:
        self.track, self.keys, self.rows = track, keys, rows
        self._orders: dict[str, Sorted] = {}
        self._trees: dict[tuple[str, ...], Ints] = {}

    def along(self, axis: str) -> Sorted:
        """The rows in order of key and then of the moment `axis`."""
        if axis not in self._orders:
            ticks, rows = self.track.times[axis], self.rows
            if axis != "start":
                rows = rows[kernels.stable_order(ticks[rows])]
            order, offsets = kernels.group_by_key(rows, self.keys, self.keys.max(initial=0) + 1)
            self._orders[axis] = Sorted(order, ticks[order], offsets)
        return self._orders[axis]

    def tree(self, axis: str, *moments: str) -> Ints:
        """The extremes of the other moments over aligned blocks of that order, as `kernels.scan` takes them."""
        if (axis, *moments) not in self._trees:
            order = self.along(axis).rows
            leaves = 1 << len(order).bit_length()
            tree = np.zeros((len(moments), 2, 2 * leaves), np.int64)
            for (least, most), moment in zip(tree, moments, strict=True):
                least[leaves:][: len(order)] = most[leaves:][: len(order)] = self.track.times[moment][order]
                for width in (leaves >> level for level in range(leaves.bit_length() - 1)):
                    left, right = slice(width, 2 * width, 2), slice(width + 1, 2 * width, 2)
                    least[width // 2 : width] = np.minimum(least[left], least[right])
                    most[width // 2 : width] = np.maximum(most[left], most[right])
            self._trees[axis, *moments] = tree
        return self._trees[axis, *moments]


class Search:
    """Each probe's candidates: a range [first, stop) along the most selective moment, thinned by the others."""

    def __init__(self, index: Index, keys: Ints, box: Box, axis: str | None = None) -> None:
        ranges = {}
        for moment in [axis] if axis else reversed(box):
            ordered = index.along(moment)
            ranges[moment] = kernels.locate(ordered.ticks, ordered.offsets, keys, *box[moment])
        self.axis = _most_selective(ranges)
        self.first, self.stop = ranges[self.axis]
        self.order = index.along(self.axis).rows
        others = [moment for moment in box if moment != self.axis]
        self._tree = index.tree(self.axis, *others)
        self._bounds = np.array([box[moment] for moment in others], np.int64).reshape(len(others), 2, len(keys))
        self.probes = np.arange(len(keys))

    def count(self, probes: Ints, cap: int = UNLIMITED, budget: int = UNLIMITED) -> Ints:
        """The number of candidates of each probe, up to `cap`. A costly count is abandoned past `budget` in all."""
        first, stop = self._ranges(probes)
        if not len(self._tree):
            return (stop - first).clip(max=cap)
        return kernels.scan(probes, first, stop, self._tree, self._bounds, cap, budget, _NOTHING)

    def size(self, counts: Ints, budget: int) -> tuple[int, bool]:
        """The number of all candidates and whether it is exact: a sample stands in for an abandoned count."""
        total = int(counts.sum())
        if total <= budget or not len(self._tree):
            return total, True
        sample = np.ascontiguousarray(self.probes[:: len(self.probes) // 100 + 1])
        return max(total, int(self.count(sample).mean() * len(self.probes))), len(sample) == len(self.probes)

    def pairs(self, probes: Ints, counts: Ints, cap: int = UNLIMITED) -> tuple[Ints, Ints]:
        """Each probe beside each row that `count` counted, in order of probe and row."""
        found = np.empty(counts.sum(), np.int64)
        kernels.scan(probes, *self._ranges(probes), self._tree, self._bounds, cap, UNLIMITED, found)
        probes, rows = np.repeat(probes, counts), self.order[found]
        return probes, rows if self.axis == "start" else rows[np.lexsort((rows, probes))]

    def _ranges(self, probes: Ints) -> tuple[Ints, Ints]:
        return (self.first, self.stop) if probes is self.probes else (self.first[probes], self.stop[probes])


def _most_selective(ranges: Mapping[str, tuple[Ints, Ints]]) -> str:
    """The moment whose ranges hold the fewest candidates."""
    if len(ranges) == 1:
        return next(iter(ranges))
    sizes = {moment: (stop - first).sum() for moment, (first, stop) in ranges.items()}
    return min(sizes, key=lambda moment: sizes[moment])


def batches(counts: Ints) -> Iterator[slice]:
    """Runs of probes whose candidates are few enough to hold at once; runs with none are left out."""
    totals, begin = np.cumsum(counts), 0
    while begin < len(counts):
        before = totals[begin] - counts[begin]
        end = max(begin + 1, int(np.searchsorted(totals, before + _BATCH, "right")))
        if totals[end - 1] > before:
            yield slice(begin, end)
        begin = end
