"""The loops over records.

The busiest fill arrays that they are given. NumPy asks the system for large pages and Numba does not, so a large array
that a kernel made would cost more to touch than to compute.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cerlab.core.compiled import kernel
from cerlab.core.intervals import Ints

Mask: TypeAlias = NDArray[np.bool_]
RowNumbers: TypeAlias = NDArray[np.int64 | np.uint32]


def stable_order(ticks: Ints) -> Ints:
    """A stable argsort, several times faster than NumPy's: it sorts numbers that carry their row in the low bits."""
    spread = (ticks - ticks.min(initial=np.iinfo(np.int64).max)).view(np.uint64)
    row_bits = len(ticks).bit_length()
    lost_bits = max(0, int(spread.max(initial=0)).bit_length() + row_bits - 64)
    packed = ((spread >> lost_bits) << row_bits) | np.arange(len(ticks), dtype=np.uint64)
    packed.sort()
    order: Ints = (packed & (2**row_bits - 1)).view(np.int64)
    # Ticks that differ only in the lost bits are neighbors now, which leaves NumPy little to do.
    return order[np.argsort(ticks[order], kind="stable")] if lost_bits else order


@kernel
def group_by_key(rows: Ints, keys: Ints, count: int) -> tuple[Ints, Ints]:
    """The rows in order of key, otherwise as they came, and where each key's run begins. Key -1 is left out."""
    offsets = np.zeros(count + 1, np.int64)
    for row in rows:
        if keys[row] >= 0:
            offsets[keys[row] + 1] += 1
    offsets = np.cumsum(offsets)
    free, order = offsets.copy(), np.empty(offsets[-1], np.int64)
    for row in rows:
        if keys[row] >= 0:
            order[free[keys[row]]] = row
            free[keys[row]] += 1
    return order, offsets


@kernel
def locate(values: Ints, offsets: Ints, keys: Ints, lows: Ints, highs: Ints, ranges: Ints) -> None:
    """For each probe, the range [first, stop) of positions in its key's run whose values lie within its bounds.

    `ranges` receives a row of firsts and a row of stops.
    Bounds mostly rise, so each search gallops from where the last one for that key ended.
    """
    cursors = offsets.copy()
    for probe in range(len(keys)):
        key = keys[probe]
        if not 0 <= key < len(offsets) - 1:
            ranges[0, probe] = ranges[1, probe] = 0
            continue
        low, high = cursors[key], offsets[key + 1]
        if low > offsets[key] and values[low - 1] >= lows[probe]:
            low, high = offsets[key], low
        for side in range(2):
            target = lows[probe] if side == 0 else highs[probe] + 1
            step = 1
            if low + 4 <= high:
                # Most moves are short, and counting them spares the processor a branch that it cannot predict.
                ahead = 0
                for near in range(4):
                    ahead += values[low + near] < target
                low += ahead
                high = high if ahead == 4 else low
            while low < high:
                middle = min(low + step - 1, (low + high) >> 1)
                if values[middle] < target:
                    low, step = middle + 1, step * 2
                else:
                    high = middle
            ranges[side, probe] = low
            high = offsets[key + 1]
        cursors[key] = ranges[0, probe]


@kernel
def unroll(probes: Ints, stop: Ints, counts: Ints, owners: Ints, positions: Ints) -> None:
    """Fill `owners` with each probe, and `positions` with the `counts` that lie before its `stop`."""
    pair = 0
    for index, probe in enumerate(probes):
        for position in range(stop[index] - counts[index], stop[index]):
            owners[pair], positions[pair] = probe, position
            pair += 1


@kernel
def scan(probes: Ints, first: Ints, stop: Ints, tree: Ints, bounds: Ints, cap: int, budget: int, found: Ints) -> Ints:
    """Count, for each probe, the last `cap` positions in [first, stop) whose further moments lie within its bounds.

    `tree[moment, 0 or 1, node]` is the least or greatest value under a node of a binary tree over the positions, so a
    block is taken or skipped whole. `found`, unless empty, receives the positions. Counting ends past `budget`.
    """
    counts, total, leaves = np.zeros(len(probes), np.int64), 0, tree.shape[2] // 2
    for index in range(len(probes) - 1, -1, -1):
        probe, position, level = probes[index], stop[index], 0
        while position > first[index] and counts[index] < cap:
            while position - (1 << level) < first[index]:
                level -= 1
            inside, outside = True, False
            for moment in range(len(tree)):
                node = (leaves + position - 1) >> level
                low, high = bounds[moment, 0, probe], bounds[moment, 1, probe]
                inside &= low <= tree[moment, 0, node] and tree[moment, 1, node] <= high
                outside |= tree[moment, 1, node] < low or high < tree[moment, 0, node]
            if not inside and not outside:
                level -= 1
                continue
            size = 1 << level
            if inside:
                taken = min(size, cap - counts[index])
                if len(found):
                    for back in range(1, taken + 1):
                        found[len(found) - total - back] = position - back
                counts[index] += taken
                total += taken
            position -= size
            if position % (2 << level) == 0:
                level += 1
        if total > budget:
            break
    return counts


@kernel
def spaced(starts: Ints, keys: Ints, gap: int) -> Mask:
    """Which records start more than `gap` after the last kept one of their key."""
    keep, blocked_until = np.zeros(len(keys), np.bool_), np.full(len(keys), np.iinfo(np.int64).min)
    for row, key in enumerate(keys):
        if starts[row] > blocked_until[key]:
            keep[row], blocked_until[key] = True, starts[row] + gap
    return keep


@kernel
def drop_duplicates(keep: Mask, earlier: Ints, later: Ints) -> None:
    """Drop the later of each identical pair if the earlier is still kept. Pairs come in order of `earlier`."""
    for pair in range(len(earlier)):
        if keep[earlier[pair]]:
            keep[later[pair]] = False
