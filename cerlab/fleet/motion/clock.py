"""Speed from positions whose times are cut to a coarse unit, such as the minute."""

import math

import numpy as np

from cerlab.core.compiled import row_kernel
from cerlab.fleet.motion.noise import are_equally_long
from cerlab.fleet.motion.path import CLOCK_ERROR, rounding
from cerlab.fleet.motion.track import JITTER, LONGEST_STEP, STEERING_SPEED, meters, seconds
from cerlab.geo.sphere import Array

STEPS, SPAN = 8, 1.5 * LONGEST_STEP  # The clock is judged from so many steps either way, within so many seconds.
STEADY_STEPS = 5  # that cover the same way, if their times are to tell of the clock
FEWEST_CELLS = 3
MINUTE = 60.0
ALIKE = 0.08  # the share by which the ways of a steady vehicle differ


@row_kernel
def by_coarse_clock(path: Array, k: int) -> tuple[float, float]:
    """The least and the most speed with which the `path` reaches fix `k`, if its clock is coarse. Else NaN."""
    first = max(min(k - STEPS, len(path) - 1 - 2 * STEPS), 0)
    last = min(first + 2 * STEPS, len(path) - 1)
    while seconds(path, first, k) > SPAN:
        first += 1
    while seconds(path, k, last) > SPAN:
        last -= 1
    unit = _unit(path, first, last)
    if unit == 0:
        return np.nan, np.nan
    fewest, most = _sharers(path, first, last)
    if fewest < most:
        unit = MINUTE / fewest  # The first fix of a minute is late by less than the tracker's own step.
    elif most > 1:  # The first fix of a minute drifts by less than one step in all these minutes, and it jitters.
        unit = MINUTE / most / (last - first) + CLOCK_ERROR
    elif not (_has_mistimed_step(path, first, last, unit) or _has_merged_steps(path, first, last, unit)):
        return np.nan, np.nan
    return _steady_speed(path, max(k, 1), first, last, unit)


@row_kernel
def _unit(path: Array, first: int, last: int) -> float:
    """The most seconds of which all these times are multiples, or 0 if that is no more than ordinary rounding."""
    unit = path[last].time - path[first].time
    for j in range(first, last + 1):
        unit = math.gcd(unit, path[j].time)
        if unit <= CLOCK_ERROR * 1e6:
            return 0.0
    return float(unit / 1e6)


@row_kernel
def _sharers(path: Array, first: int, last: int) -> tuple[float, float]:
    """The fewest and the most positions that have one time while the vehicle drives. The most is 0 if it does not."""
    fewest, most = np.inf, 0.0
    for j in range(first + 1, last):
        if min(meters(path, j - 1, j), meters(path, j, j + 1)) > JITTER:
            fewest, most = min(fewest, path[j].sharers), max(most, path[j].sharers)
    return fewest, most


@row_kernel
def _has_mistimed_step(path: Array, first: int, last: int, unit: float) -> bool:
    """Whether some steps in a row cover the same way, though their times differ by the unit."""
    for j in range(first + 2, last + 1):
        earlier, step = seconds(path, j - 2, j - 1), seconds(path, j - 1, j)
        # Steps from one cell of rounded coordinates to the next are equally long at any speed.
        if abs(step - earlier) == unit and meters(path, j - 1, j) > FEWEST_CELLS * rounding(path, j):
            start = max(min(j - 3, last - STEADY_STEPS), first)
            if are_equally_long(path, start, min(start + STEADY_STEPS, last), unit / max(earlier, step) / 2):
                return True
    return False


@row_kernel
def _has_merged_steps(path: Array, first: int, last: int, unit: float) -> bool:
    """Whether steps of a minute more than once hold a whole step too many, as when two fixes got the same time."""
    if unit != MINUTE:
        return False
    found = 0
    for j in range(first + 2, last):
        before, now, after = meters(path, j - 2, j - 1), meters(path, j - 1, j), meters(path, j, j + 1)
        is_steady = before > STEERING_SPEED * MINUTE and abs(after / before - 1) < ALIKE
        if is_steady and seconds(path, j - 2, j + 1) == 3 * MINUTE:
            ratio = max(now, before) / max(min(now, before), 1.0)
            found += abs(ratio / 2 - 1) < ALIKE or abs(ratio / 1.5 - 1) < ALIKE
    return found > 1


@row_kernel
def _steady_speed(path: Array, k: int, first: int, last: int, unit: float) -> tuple[float, float]:
    """Widens the window around step k for as long as one speed fits all its legs, each timed to within the unit."""
    least, most = np.nan, np.nan
    start, end = k - 1, k
    while True:
        slowest, fastest = _fitting_all_legs(path, start, end, unit)
        if slowest > fastest:
            break
        if end - start > 1 or not path[k].jump:  # A step that seems to jump counts only if it fits its neighbors.
            least, most = slowest, fastest
        if start <= first and end >= last:
            break
        start, end = max(start - 1, min(first, start)), min(end + 1, max(last, end))
    return least, most


@row_kernel
def _fitting_all_legs(path: Array, start: int, end: int, unit: float) -> tuple[float, float]:
    least, most = 0.0, np.inf
    for i in range(start, end):
        length = 0.0
        for j in range(i + 1, end + 1):
            length, span = length + meters(path, j - 1, j), seconds(path, i, j)
            least = max(least, length / (span + unit))
            if span > unit:
                most = min(most, length / (span - unit))
    return least, most
