"""Where a tracker fell silent: after a gap that its rhythm does not explain, where it froze, and after its last fix.

Constants are seconds, and times are microseconds. Step k leads from fix k to the next.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel
from cerlab.core.time import MICROS, PATIENCE
from cerlab.fleet.fixes import Tracks, clock_of, micros, micros_per_tick
from cerlab.fleet.motion import REST_KMH, SLOWEST_RHYTHM
from cerlab.geo.sphere import Array

AUTOMATIC = 0  # the value of maxSilence that leaves it to the rhythm

NEIGHBORS = 4  # The rhythm is read from this many steps on either side,
RHYTHM_SPAN = 125 * 60  # as far as they lie within this time, which holds two hourly steps and their jitter.
SHORTEST = 30  # A gap up to this long hides too little to be a silence, however quick the tracker.
SHORTEST_AT_REST = 60  # A vehicle that stands can do less in that time.
WITHOUT_RHYTHM = 300  # the patience with a step that has no neighbor
PARKED_WAIT = 40 * 60  # Trackers slow down when parked, often to a fix each half hour. A monitor allows for that.
LONGEST_BURST = 120  # Some trackers wake at a fixed pace, send quick fixes for up to this long, and sleep again.
BURSTS = 2  # That pace is read from this many pauses on either side,
ALIKE = 1.25  # of which two must be equally long within this factor.

_DELAY = 1000  # from the last fix to `signalLost`, so that an episode which begins at that fix still exists
_NEVER = np.iinfo(np.int64).max  # The steps within a freeze are unobserved, but need no event of their own.


class Silences(NamedTuple):
    """The `rows` of the fixes that a silence follows, and the time by which a clock has `shown` each to be real."""

    rows: Array
    shown: Array


def silences(tracks: Tracks, max_silence: float) -> Silences:
    """The silences in `tracks` that have their motion. `max_silence` is in seconds, or `AUTOMATIC`."""
    fixes = tracks.fixes
    is_resting = (fixes["speed_kmh"] < REST_KMH).fill_null(False).to_numpy()
    tick = micros_per_tick(clock_of(fixes))
    allowed = AUTOMATIC if max_silence == AUTOMATIC else max(round(max_silence * MICROS), tick)
    is_frozen = fixes["set_aside"].eq_missing("frozen tracker").to_numpy()
    return Silences(*_find(tracks.firsts, tracks.micros, is_resting, is_frozen, allowed))


def observed_micros(tracks: Tracks, silent: Array) -> Array:
    """For each fix of the `tracks`, the microseconds until the next, which are none from one of the `silent` rows."""
    lengths = np.diff(tracks.micros, append=0)
    lengths[silent] = 0
    return lengths


def signal_lost(tracks: Tracks, found: Silences, max_silence: float) -> pl.DataFrame:
    """The `time` and `vehicle` of the event for each silence `found`, with `shown` and the time of its last `fix`."""
    clock = clock_of(tracks.fixes)
    is_event = found.shown != _NEVER
    rows, shown = found.rows[is_event], found.shown[is_event]
    last = tracks.fixes.select("time")[rows]
    fix = last.select(micros(last)).to_series()
    time = clock.decode((fix + _delay(last, max_silence)) // micros_per_tick(clock))
    return pl.DataFrame({"time": time, "vehicle": tracks.keys[rows], "fix": fix, "shown": shown})


def _delay(fixes: pl.DataFrame, max_silence: float) -> int:
    """The microseconds from the last of some `fixes` to `signalLost`. It always comes before the next fix."""
    usual = _DELAY if max_silence == AUTOMATIC else min(_DELAY, round(max_silence * MICROS))
    return max(usual, micros_per_tick(clock_of(fixes)))


@kernel
def _find(firsts: Array, time: Array, is_resting: Array, is_frozen: Array, allowed: int) -> tuple[Array, Array]:
    rows, shown, count = np.empty(len(time), np.int64), np.empty(len(time), np.int64), 0
    for vehicle in range(len(firsts) - 1):
        first, end = firsts[vehicle], firsts[vehicle + 1]
        for row in range(first, end):
            is_last = row + 1 == end
            if not is_last and (is_frozen[row] or is_frozen[row + 1]):
                is_inside = is_frozen[row] and is_frozen[row + 1]
                rows[count], shown[count] = row, _NEVER if is_inside else time[row + 1]
                count += 1
                continue
            if not is_last and time[row + 1] - time[row] <= (allowed or SHORTEST * MICROS):
                continue
            patience, wait = allowed, allowed
            if allowed == AUTOMATIC:
                patience, wait = _by_rhythm(time[first:end], is_resting[first:end], row - first)
            if is_last or time[row + 1] - time[row] > patience:
                rows[count], shown[count] = row, time[row] + wait
                count += 1
    return rows[:count].copy(), shown[:count].copy()


@kernel
def _by_rhythm(time: Array, is_resting: Array, i: int) -> tuple[int, int]:
    """The longest step i that is no silence, and how long after fix i a monitor may take the silence as real."""
    first, last = _first_neighbor(time, i), _last_neighbor(time, i, SLOWEST_RHYTHM)
    # Only then can the tracker have a slower rhythm than it has shown so far.
    may_slow_down = is_resting[i] or first == i
    longest = second = 0
    for k in range(first, last):
        # The slow steps of a vehicle that is found parked do not excuse the gap in its drive.
        is_comparable = k < i or (k > i and (may_slow_down or not is_resting[k]))
        if is_comparable:
            step = time[k + 1] - time[k]
            longest, second = max(longest, step), max(second, min(longest, step))
    usual = second or longest  # The longest may be another silence.
    patience = int(PATIENCE * usual) if usual else WITHOUT_RHYTHM * MICROS
    if i + 1 == len(time) or time[i + 1] - time[i] > patience:
        patience = max(patience, int(PATIENCE * _pause_between_bursts(time, i, is_resting[i])))
    shortest = SHORTEST_AT_REST if is_resting[i] else SHORTEST
    patience = min(max(patience, shortest * MICROS), SLOWEST_RHYTHM * MICROS)
    return patience, max(patience, _wait_for_slower_rhythm(time, i) if may_slow_down else 0)


@kernel
def _pause_between_bursts(time: Array, i: int, is_resting: bool) -> int:
    """The usual pause around step i, if the tracker sends bursts there. Otherwise 0."""
    earlier = _pauses(time, i, i, -1)
    # The bursts of a vehicle that is found parked do not excuse the gap in its drive.
    may_look_ahead = is_resting or _end_of_burst(time, i, -1) >= 0
    pauses = sorted(earlier + _pauses(time, i, i + 1, 1) if may_look_ahead else earlier)
    for k in range(len(pauses) - 1, 0, -1):
        if pauses[k] <= ALIKE * pauses[k - 1]:
            return pauses[k - 1]
    return 0


@kernel
def _pauses(time: Array, i: int, row: int, direction: int) -> list[int]:
    """The pause beyond each of the bursts that follow one another in a `direction` from a `row`, near fix i."""
    pauses: list[int] = []
    while len(pauses) < BURSTS and 0 <= row < len(time):
        end = _end_of_burst(time, row, direction)
        beyond = end + direction
        if end < 0 or not 0 <= beyond < len(time) or abs(time[beyond] - time[i]) > RHYTHM_SPAN * MICROS:
            break
        pause = abs(time[beyond] - time[end])
        if not 0 < abs(time[end] - time[row]) < pause <= SLOWEST_RHYTHM * MICROS:
            break
        pauses.append(pause)
        row = beyond
    return pauses


@kernel
def _end_of_burst(time: Array, row: int, direction: int) -> int:
    """The last of the quick fixes in a `direction` from a `row`, or -1 if they go on for too long to be a burst."""
    end = row
    while 0 <= end + direction < len(time) and abs(time[end + direction] - time[end]) <= SHORTEST * MICROS:
        end += direction
        if abs(time[end] - time[row]) > LONGEST_BURST * MICROS:
            return -1
    return end


@kernel
def _wait_for_slower_rhythm(time: Array, i: int) -> int:
    """How long it is from fix i until the steps after its own have all come, or are overdue."""
    last = _last_neighbor(time, i, PARKED_WAIT)
    overdue = 0 if last > i + NEIGHBORS else PARKED_WAIT * MICROS
    return int(min(time[last] + overdue - time[i], RHYTHM_SPAN * MICROS))


@kernel
def _first_neighbor(time: Array, i: int) -> int:
    """The fix at which the neighboring steps before step i begin."""
    first = i
    while first > max(i - NEIGHBORS, 0):
        if time[first] - time[first - 1] > SLOWEST_RHYTHM * MICROS or time[i] - time[first - 1] > RHYTHM_SPAN * MICROS:
            break
        first -= 1
    return first


@kernel
def _last_neighbor(time: Array, i: int, longest: int) -> int:
    """The fix at which step i and its neighbors after it end. A step of over `longest` seconds cuts them short."""
    last = i
    while last < min(i + 1 + NEIGHBORS, len(time) - 1):
        if time[last + 1] - time[last] > longest * MICROS or time[last + 1] - time[i] > RHYTHM_SPAN * MICROS:
            break
        last += 1
    return last
