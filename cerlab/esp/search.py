"""Finding the records of a track that fall within each probe's bounds, without forming any other pair."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from cerlab.core.intervals import Ints
from cerlab.esp import kernels
from cerlab.esp.kernels import Mask
from cerlab.esp.limits import Term, TimeLimits
from cerlab.esp.track import Track

UNLIMITED = 2**63 - 2
_BATCH = 250_000
_BLOCK = 1 << 16  # Probes whose bounds and ranges stay in the processor's cache.
_NOTHING = np.empty(0, np.int64)


class Bounds(NamedTuple):
    """For each probe, the least and the greatest time that a partner may have."""

    low: Ints
    high: Ints


class Sorted(NamedTuple):
    """Rows in order of key and then of one moment, their ticks of that moment, and where each key's run begins."""

    rows: Ints | None  # None for all rows as they stand, which would be a long column to write out.
    ticks: Ints
    offsets: Ints

    def rows_at(self, positions: Ints) -> Ints:
        """The rows at some positions of this order."""
        return positions if self.rows is None else self.rows[positions]

    @property
    def order(self) -> Ints:
        """All the rows."""
        return np.arange(len(self.ticks)) if self.rows is None else self.rows


Box: TypeAlias = dict[str, Bounds]  # By moment.


def subset(values: Ints, rows: Ints) -> Ints:
    """The values at some distinct rows in ascending order. Nothing is copied if the rows have no gap."""
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
        return values[rows[0] : rows[-1] + 1]
    return values[rows]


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
    """The eligible records of a track, ready to be searched by key and time, also by several threads."""

    def __init__(self, track: Track, keys: Ints, is_eligible: Mask) -> None:
        self.track, self.keys, self.is_eligible = track, keys, is_eligible
        self._orders: dict[str, Sorted] = {}
        self._trees: dict[tuple[str, ...], Ints] = {}
        self._lock = threading.RLock()

    def rows(self, block: slice = slice(0, None)) -> Ints:
        """The eligible rows, of the whole track or of a block."""
        rows = np.flatnonzero(self.is_eligible[block])
        rows += block.start
        return rows

    @cached_property
    def key_count(self) -> int:
        """One more than the greatest key."""
        return int(self.keys.max(initial=0)) + 1

    def along(self, axis: str) -> Sorted:
        """The rows in order of key and then of the moment `axis`."""
        with self._lock:
            if axis not in self._orders:
                self._orders[axis] = self._sorted(axis)
        return self._orders[axis]

    def tree(self, axis: str, *moments: str) -> Ints:
        """The extremes of the other moments over aligned blocks of that order, as `kernels.scan` takes them."""
        with self._lock:
            if (axis, *moments) not in self._trees:
                self._trees[axis, *moments] = self._extremes(self.along(axis), moments)
        return self._trees[axis, *moments]

    def blocks(self, probing: Track) -> list[slice]:
        """The rows of another track, a few at a time. A search begins anew for each key, so a block has no fewer."""
        size = max(_BLOCK, self.key_count)
        return [slice(begin, begin + size) for begin in range(0, len(probing), size)]

    def _sorted(self, axis: str) -> Sorted:
        times = self.track.times[axis]
        if axis == "start" and self.key_count == 1 and self.keys.min(initial=0) == 0:
            rows = None if self.is_eligible.all() else self.rows()
            ticks = times[:] if rows is None else times[rows]
            offsets = np.array([0, len(ticks)])
        else:
            rows = self.rows()
            if axis != "start":
                rows = rows[kernels.stable_order(times[rows])]
            rows, offsets = kernels.group_by_key(rows, self.keys, self.key_count)
            ticks = times[rows]
        ticks.flags.writeable = False  # As Polars' own arrays are, so that one compiled search serves both.
        return Sorted(rows, ticks, offsets)

    def _extremes(self, ordered: Sorted, moments: Sequence[str]) -> Ints:
        size = len(ordered.ticks)
        leaves = 1 << size.bit_length()
        tree = np.zeros((len(moments), 2, 2 * leaves), np.int64)
        for (least, most), moment in zip(tree, moments, strict=True):
            least[leaves:][:size] = most[leaves:][:size] = self.track.times[moment][ordered.order]
            for width in (leaves >> level for level in range(leaves.bit_length() - 1)):
                left, right = slice(width, 2 * width, 2), slice(width + 1, 2 * width, 2)
                least[width // 2 : width] = np.minimum(least[left], least[right])
                most[width // 2 : width] = np.maximum(most[left], most[right])
        return tree


class Search:
    """Each probe's candidates: a range [first, stop) along the most selective moment, thinned by the others."""

    def __init__(self, index: Index, keys: Ints, box: Box, axis: str | None = None) -> None:
        ranges = {}
        for moment in [axis] if axis else reversed(box):
            ordered = index.along(moment)
            ranges[moment] = np.empty((2, len(keys)), np.int64)
            kernels.locate(ordered.ticks, ordered.offsets, keys, *box[moment], ranges[moment])
        self.axis = _most_selective(ranges)
        self.first, self.stop = ranges[self.axis]
        self.ordered = index.along(self.axis)
        others = [moment for moment in box if moment != self.axis]
        self._tree = index.tree(self.axis, *others)
        self._bounds = np.array([box[moment] for moment in others], np.int64).reshape(len(others), 2, len(keys))
        self.probes = np.arange(len(keys))

    def count(self, probes: Ints, cap: int = UNLIMITED, budget: int = UNLIMITED) -> Ints:
        """The number of candidates of each probe, up to `cap`. A costly count is abandoned past `budget` in all."""
        first, stop = self._ranges(probes)
        if not len(self._tree):
            counts = stop - first
            return counts.clip(max=cap, out=counts)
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
        first, stop = self._ranges(probes)
        found = np.empty(counts.sum(), np.int64)
        if len(self._tree):
            kernels.scan(probes, first, stop, self._tree, self._bounds, cap, UNLIMITED, found)
            owners = np.repeat(probes, counts)
        else:
            owners = np.empty_like(found)
            kernels.unroll(probes, stop, counts, owners, found)
        rows = self.ordered.rows_at(found)
        return owners, rows if self.axis == "start" else rows[np.lexsort((rows, owners))]

    def _ranges(self, probes: Ints) -> tuple[Ints, Ints]:
        return (self.first, self.stop) if probes is self.probes else (self.first[probes], self.stop[probes])


def _most_selective(ranges: Mapping[str, Ints]) -> str:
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
