"""Sweeps over one sensor's readings. Times are microseconds, in rising order."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cerlab.core.compiled import kernel

Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
SPACINGS, _GRACE = 15, 1.5  # One missing reading is a gap; a little jitter is not.
SETTLED = 3  # With fewer readings, it is not known whether a gap follows the first.
_CENTURY = 3_155_760_000_000_000


@kernel
def expiries(times: Integers) -> Integers:
    """How long each reading may hold, by the median of the last spacings. The first has only the next to go by."""
    until, usual = times + _CENTURY, 0
    for i in range(1, len(times)):
        first = max(0, i - SPACINGS)
        if first == 0 or times[i] - times[i - 1] != times[first] - times[first - 1]:
            usual = np.sort(np.diff(times[first : i + 1]))[(i - first - 1) // 2]
        until[i] = times[i] + int(usual * _GRACE)
    if len(times) >= SETTLED:
        until[0] = times[0] + int((times[2] - times[1]) * _GRACE)
    return until


@kernel
def medians(times: Integers, ranks: Integers, levels: Floats, window: int, skipped: int) -> Floats:
    """The median of the window before each reading, or NaN until the window's readings go back over a quarter of it.

    Reading i is `levels[ranks[i]]`, and the first `skipped` need no median. A Fenwick tree counts the window's ranks.
    """
    size = 1
    while size < len(levels):
        size *= 2
    counts, found, oldest = np.zeros(size + 1, np.int32), np.full(len(times) - skipped, np.nan), 0
    for i in range(len(times)):
        while times[oldest] < times[i] - window:
            _count(counts, ranks[oldest], -1)
            oldest += 1
        if i >= skipped and 4 * (times[i] - times[oldest]) >= window:
            lower, upper = _select(counts, (i - oldest - 1) // 2), _select(counts, (i - oldest) // 2)
            found[i - skipped] = (levels[lower] + levels[upper]) / 2
        _count(counts, ranks[i], 1)
    return found


@kernel
def _count(counts: NDArray[np.int32], rank: int, change: int) -> None:
    node = rank + 1
    while node < len(counts):
        counts[node] += change
        node += node & -node


@kernel
def _select(counts: NDArray[np.int32], below: int) -> int:
    """The rank of the reading that has so many below it."""
    rank, step = 0, (len(counts) - 1) // 2
    while step:
        if counts[rank + step] <= below:
            rank += step
            below -= counts[rank]
        step //= 2
    return rank
