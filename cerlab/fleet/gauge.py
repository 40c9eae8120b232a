"""The fuel level that a gauge means: its readings without their slosh, and held until the next.

Constants are seconds, and times are microseconds. Levels are in any one unit, and NaN where there is none.
"""

import math

import numpy as np

from cerlab.core.compiled import kernel
from cerlab.core.time import MICROS, PATIENCE
from cerlab.geo.sphere import Array

LEAST_REFUELING = 0.1  # of a tank
SLOSH_SPAN, SLOSH_TURNS = 600, 6  # Sloshing readings turn this often within this time either way. A refueling: twice.
MEDIAN_SPAN, MEDIAN_READINGS = 300, 5  # Slosh is evened out over this time either way, or this many readings if more.
HOLD = 1800  # how long a reading counts
QUICKEST_REFUELING = 120
LONGEST_DROPOUT = 300  # for which a sensor reads 0 and then goes on where it was

# A fix's level depends on the fixes up to this long after and before it.
GAUGE_AHEAD = SLOSH_SPAN + LONGEST_DROPOUT
GAUGE_BEHIND = HOLD + 2 * SLOSH_SPAN + LONGEST_DROPOUT


@kernel
def levels(firsts: Array, time: Array, readings: Array, tanks: Array) -> Array:
    """The level at each fix of all vehicles, from its `readings` and the size of its vehicle's tank among `tanks`."""
    found = np.empty(len(time))
    for vehicle in range(len(firsts) - 1):
        rows = slice(firsts[vehicle], firsts[vehicle + 1])
        even, is_sloshing = evened(time[rows], readings[rows])
        _hold(time[rows], even, is_sloshing, LEAST_REFUELING * tanks[vehicle], found[rows])
    return found


@kernel
def evened(time: Array, readings: Array) -> tuple[Array, Array]:
    """One vehicle's `readings`, with their neighbors' median in place of those that slosh, and which those are."""
    readings = _without_dropouts(time, readings)
    even, is_sloshing = readings.copy(), np.zeros(len(time), np.bool_)
    turns = _turns(time, readings)
    if len(turns) < SLOSH_TURNS:
        return even, is_sloshing
    rows = np.flatnonzero(~np.isnan(readings))
    time, readings = time[rows], readings[rows]
    first_turn, end_turn = _within(turns, time, SLOSH_SPAN)
    first, end = _within(time, time, SLOSH_SPAN)
    near_first, near_end = _within(time, time, MEDIAN_SPAN)
    ordered, held = np.empty(len(time)), (0, 0)
    for i in range(len(time)):
        if end_turn[i] - first_turn[i] >= SLOSH_TURNS:
            # With as many readings on either side, a median keeps a refueling's time and size.
            half = max(min(i - near_first[i], near_end[i] - 1 - i), MEDIAN_READINGS)
            wanted = max(i - half, first[i]), min(i + half + 1, end[i])
            _slide(ordered, readings, held, wanted)
            held = wanted
            even[rows[i]], is_sloshing[rows[i]] = ordered[(held[1] - held[0] - 1) // 2], True
    return even, is_sloshing


@kernel
def _without_dropouts(time: Array, readings: Array) -> Array:
    """The `readings` without the brief zeros after which the level is much as before. No tank empties and fills so."""
    sound, before = readings.copy(), -1
    for i in range(len(time)):
        if readings[i] > 0:
            is_brief = 0 <= before < i - 1 and time[i] - time[before] <= LONGEST_DROPOUT * MICROS
            if is_brief and readings[i] < 2 * readings[before]:
                sound[before + 1 : i] = np.nan
            before = i
    return sound


@kernel
def _turns(time: Array, readings: Array) -> Array:
    """The times at which the readings rise after they last fell, or fall after they last rose."""
    turns, count = np.empty(len(time), np.int64), 0
    before, direction, changed = -1, 0, 0
    for i in range(len(time)):
        if math.isnan(readings[i]):
            continue
        if before >= 0 and readings[i] != readings[before]:
            now = 1 if readings[i] > readings[before] else -1
            if now == -direction and time[i] - changed <= SLOSH_SPAN * MICROS:
                turns[count] = time[i]
                count += 1
            direction, changed = now, time[before]
        before = i
    return turns[:count]


@kernel
def _within(times: Array, centers: Array, seconds: int) -> tuple[Array, Array]:
    """For each of the sorted `centers`, the range of the sorted `times` that lie within so many `seconds`."""
    firsts, ends = np.empty(len(centers), np.int64), np.empty(len(centers), np.int64)
    first = end = 0
    for i, center in enumerate(centers):
        while first < len(times) and times[first] < center - seconds * MICROS:
            first += 1
        while end < len(times) and times[end] <= center + seconds * MICROS:
            end += 1
        firsts[i], ends[i] = first, end
    return firsts, ends


@kernel
def _slide(ordered: Array, readings: Array, held: tuple[int, int], wanted: tuple[int, int]) -> None:
    """Makes `ordered`, which begins with the `held` range of the readings in order, begin with the `wanted` range."""
    size = held[1] - held[0]
    for first, end in ((held[0], min(held[1], wanted[0])), (max(held[0], wanted[1]), held[1])):
        for k in range(first, end):
            size -= 1
            for place in range(np.searchsorted(ordered[:size], readings[k]), size):
                ordered[place] = ordered[place + 1]
    for first, end in ((wanted[0], min(wanted[1], held[0])), (max(wanted[0], held[1]), wanted[1])):
        for k in range(first, end):
            place = size
            while place > 0 and ordered[place - 1] > readings[k]:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = readings[k]
            size += 1


@kernel
def _hold(time: Array, even: Array, is_sloshing: Array, least_refueling: float, found: Array) -> None:
    """Gives each fix the last level. A sloshing tank's is its lowest of late, since only a refueling can raise that."""
    # From `first` to `end`, these are the readings that no later one has matched or undercut.
    lows = np.empty(len(time), np.int64)
    first = end = 0
    for i in range(len(time)):
        if _may_hide_refueling(time, i):
            first = end
        if not math.isnan(even[i]):
            while first < end and (even[lows[end - 1]] >= even[i] or not is_sloshing[i]):
                end -= 1
            while first < end and even[i] - even[lows[first]] >= least_refueling:
                first += 1
            lows[end] = i
            end += 1
        while first < end and time[i] - time[lows[first]] > HOLD * MICROS:
            first += 1
        found[i] = even[lows[first]] if first < end else np.nan


@kernel
def _may_hide_refueling(time: Array, i: int) -> bool:
    """Whether fix i comes after a break in the fixes that is long enough for one."""
    if i < 2:
        return False
    return bool(time[i] - time[i - 1] > max(QUICKEST_REFUELING * MICROS, PATIENCE * (time[i - 1] - time[i - 2])))
