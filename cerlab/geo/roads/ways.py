"""The limit to judge a fix's speed by.

A reading is judged where it was taken. A speed from positions was measured over some way, and is judged by the highest
limit on it. If the positions are noisy it must also be borne out along the matched route, which tells their noise well.
So must a reading that is over the limit by no more than a receiver's error.
"""

import math

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.geo.gps import AVERAGING_S, KMH, READING_ERROR_KMH
from cerlab.geo.roads.matching import NO_ROAD, earliest, latest
from cerlab.geo.roads.network import UNKNOWN
from cerlab.geo.roads.routes import LONGEST_STEP_S
from cerlab.geo.sphere import Array

WAY_REACH_S = LONGEST_STEP_S  # No match that is further from a fix bears on its way.
NOISE_SPAN_S = 90  # The matches within this time of a fix show its noise.
SPEED_SPAN_S = 4  # A speed from dense positions is measured over about this long on either side of its fix.
SLOW_STEP_S = 30  # A tracker that is quicker than this has not measured a speed across the gap before it.
HARMLESS_M = 3.0  # Less scatter than this is hard to tell from the corners that a map cuts.
FEW_CHANGES = 3  # A scatter that is judged from only so many steps may well be twice as large.
CONFIDENCE = 2.3  # standard errors that are put down to noise
PROOF_SPANS_S = (0, 4, 8, 16, 32)  # on either side of a fix; a long one shows a slight excess, a short one a brief one

# `limit` and `is_open` are as in a `MATCH`. A speed is `in_doubt` if noise could feign an excess over the limit.
WAY = np.dtype([("limit", "f8"), ("is_open", "?"), ("in_doubt", "?")], align=True)
_NO_STEP = -1


@kernel
def judge_ways(fixes: Array, matches: Array, looks_ahead: Array) -> Array:
    """A `WAY` for each of the `fixes`, from their `matches`. A fix that `looks_ahead` has the next step's speed."""
    ways = np.empty(len(fixes), WAY)
    for row in range(len(fixes)):
        way, is_read = ways[row], not math.isnan(fixes[row].speed)
        way.limit, way.is_open, way.in_doubt = matches[row].limit, matches[row].is_open, False
        if is_read and matches[row].road != NO_ROAD:  # One that strays off the network has its neighbors' limits.
            way.in_doubt = _is_reading_in_doubt(fixes, matches, row)
            continue
        own = _own_step(fixes, matches, row, looks_ahead[row])
        if own == _NO_STEP:
            way.is_open = True
            continue
        first, last = _steps_around(fixes, matches, row, own, SPEED_SPAN_S)
        for step in matches[first : last + 1]:
            way.limit, way.is_open = max(way.limit, step.step_limit), way.is_open or step.step_is_open
        if not is_read and way.limit != UNKNOWN:
            scatter = _scatter(fixes, matches, row)
            way.in_doubt = scatter >= HARMLESS_M and not _is_borne_out(fixes, matches, row, own, way.is_open, scatter)
    return ways


@row_kernel
def _is_reading_in_doubt(fixes: Array, matches: Array, row: int) -> bool:
    """Whether noise, or an average that is taken against it, could put the reading in this `row` over its limit."""
    excess = fixes[row].speed - matches[row].limit
    if excess <= 0:
        return _is_near_faster_road(fixes, matches, row)
    if excess > READING_ERROR_KMH or matches[row].limit == UNKNOWN:
        return False
    scatter = _scatter(fixes, matches, row)
    for step in (row, row + 1):
        if _has_route(matches, step) and _is_borne_out(fixes, matches, row, step, matches[row].is_open, scatter):
            return False
    return True


@row_kernel
def _is_near_faster_road(fixes: Array, matches: Array, row: int) -> bool:
    """Whether the reading in this `row` may be averaged with some that were taken under a higher or unknown limit."""
    is_near = False
    for other in matches[earliest(fixes, row, AVERAGING_S) : latest(fixes, row, AVERAGING_S) + 1]:
        is_near = is_near or other.is_open or other.limit > matches[row].limit
    return is_near


@row_kernel
def _has_route(matches: Array, step: int) -> bool:
    """Whether a `step` joins two fixes. A step has the row of the fix that it leads to."""
    return step < len(matches) and not math.isnan(matches[step].step_m)


@row_kernel
def _own_step(fixes: Array, matches: Array, row: int, looks_ahead: bool) -> int:
    """The step whose speed the fix in this `row` has, if that has a route."""
    if _has_route(matches, row) and not looks_ahead:
        return row
    if _has_route(matches, row + 1) and (looks_ahead or fixes[row + 1].step <= SLOW_STEP_S):
        return row + 1
    return _NO_STEP


@row_kernel
def _steps_around(fixes: Array, matches: Array, row: int, own: int, seconds: float) -> tuple[int, int]:
    """The first and last of a fix's `own` step and those joined to it within so many `seconds` of the fix."""
    since, until = earliest(fixes, row, seconds), latest(fixes, row, seconds)
    first = last = own
    while first - 1 > since and _has_route(matches, first - 1):
        first -= 1
    while last < until and _has_route(matches, last + 1):
        last += 1
    return first, last


@row_kernel
def _is_borne_out(fixes: Array, matches: Array, row: int, own: int, is_open: bool, scatter: float) -> bool:
    """Whether the mean speed around a fix is above all limits on the way, by more than the `scatter` can explain.

    Fast driving where no limit is known proves nothing, unless the fix's own way `is_open` too.
    """
    for seconds in PROOF_SPANS_S:
        first, last = _steps_around(fixes, matches, row, own, seconds)
        speed, error = _fitted_speed(fixes[first : last + 1], matches[first : last + 1])
        limit = UNKNOWN
        for step in matches[first : last + 1]:
            limit = math.inf if step.step_is_open and not is_open else max(limit, step.step_limit)
        if KMH * (speed - CONFIDENCE * error * scatter) > limit:
            return True
    return False


@row_kernel
def _scatter(fixes: Array, matches: Array, row: int) -> float:
    """The standard deviation of the positions near a fix, from how they change sides. A lasting offset is no noise."""
    total, count = 0.0, 0
    for later in range(earliest(fixes, row, NOISE_SPAN_S) + 1, latest(fixes, row, NOISE_SPAN_S) + 1):
        change = abs(matches[later].aside - matches[later - 1].aside)
        if not math.isnan(change):
            total, count = total + change, count + 1
    if not count:
        return 0.0
    deviation = total / count * math.sqrt(math.pi) / 2  # Two normal errors differ by 2 / √π of it on average.
    return deviation * (1 + FEW_CHANGES / count)


@row_kernel
def _fitted_speed(fixes: Array, matches: Array) -> tuple[float, float]:
    """The least-squares speed in m/s over the steps to these `fixes`, and its standard error for a meter of scatter."""
    time = place = times = places = squared_times = timed_places = 0.0
    for row in range(len(fixes)):
        time, place = time + fixes[row].step, place + matches[row].step_m
        times, places = times + time, places + place
        squared_times, timed_places = squared_times + time**2, timed_places + time * place
    count = len(fixes) + 1  # The first step begins at time 0 and place 0.
    spread = squared_times - times**2 / count
    return (timed_places - times * places / count) / spread, 1 / math.sqrt(spread)
