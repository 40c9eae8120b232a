"""Speed from positions: as much as they support, given their noise."""

import math
from typing import NamedTuple

import numpy as np

from cerlab.core.compiled import row_kernel
from cerlab.core.time import PATIENCE
from cerlab.fleet.motion.clock import by_coarse_clock
from cerlab.fleet.motion.noise import RENEWAL_ERROR, beyond, uncertainty
from cerlab.fleet.motion.path import PULLING_AWAY, SURGE, has_jump, travel
from cerlab.fleet.motion.track import (
    DENSE_STEP,
    JITTER,
    LEG_SPAN,
    LONGEST_STEP,
    TOP_SPEED,
    meters,
    reach,
    seconds,
    velocity,
    way,
    within,
)
from cerlab.geo.gps import KMH
from cerlab.geo.sphere import Array, Vector
from cerlab.geo.vectors import dot, minus, plus, scaled, size

WIDEST_WINDOW = 80  # seconds over which a steady speed is averaged, at most
SPOT_SPAN, DRIFT_SPAN = 20, 60  # seconds either way that show whether a vehicle stays near one spot, and its drift
WALKING_SPEED = 1.5
SHORTEST_TRIP = 8  # seconds in which a vehicle can leave one stop and reach another
SCATTER_SPEED, LONGEST_LEG = 3.5, 14  # a leg lasts until its scatter is worth so many m/s, or this many seconds
# No average shows how the speed varies within its window. This share of the scatter stays, up to this of the speed.
HIDDEN_SHARE, MOST_HIDDEN = 0.5, 0.04
SCATTER_SHARE = 1 / 3  # of a path's uncertainty across the track that lengthens each leg, by moving its ends sideways
PEAK_ERRORS = 3  # times the error of one leg, by which a brief peak can be feigned
HOP_SPEED = 15 / KMH  # A move from one stop to the next within a step is no evidence of more than this.


class Speed(NamedTuple):
    """The `least`, `likeliest` and `most` m/s that positions support, and the `margin` by which a peak may be false."""

    least: float
    likeliest: float
    most: float
    margin: float


@row_kernel
def speed_at(path: Array, k: int) -> Speed:
    """The speed with which the `path` reaches fix `k`, or NaN if it cannot tell."""
    if _is_trip(path, k):
        likeliest = meters(path, k - 1, k) / seconds(path, k - 1, k)
        return Speed(min(likeliest, HOP_SPEED), likeliest, likeliest, 0.0)
    first, last = leg_at(path, k, LEG_SPAN)
    leg, span = travel(path, first, last)
    if size(leg) <= JITTER * span:
        drift = _drift(path, k)
        if not math.isnan(drift):
            return Speed(drift, drift, max(drift, WALKING_SPEED), 0.0)
    error, scatter = uncertainty(path, k, size(leg) / span if span > 0 else 0.0)
    least, likeliest, most = _bounds(path, k, error, scatter)
    slowest, fastest = by_coarse_clock(path, k)
    if not math.isnan(slowest):
        return Speed(slowest, likeliest, fastest, 0.0)
    if least > TOP_SPEED:
        return Speed(np.nan, np.nan, np.nan, 0.0)
    stale = likeliest * min(max(path[first].age, path[last].age), RENEWAL_ERROR)
    margin = PEAK_ERRORS * max(error, stale) / max(span, LEG_SPAN)
    return Speed(min(least, _caught_up(path, k)), likeliest, most, margin)


@row_kernel
def looks_ahead(path: Array, k: int) -> bool:
    """Whether fix `k` of the `path` takes the speed of the step that it begins.

    A fix's speed holds until the next fix, so the speed of a long step would otherwise be dated a whole step late.
    """
    if not 0 < k < len(path) - 1:
        return False
    before, after = seconds(path, k - 1, k), seconds(path, k, k + 1)
    return before > DENSE_STEP and after <= PATIENCE * before


@row_kernel
def leg_at(path: Array, k: int, span: float) -> tuple[int, int]:
    """The ends of a leg of `span` seconds at fix `k` of the `path`: the step up to it, or else the steps around it."""
    first = reach(path, k, span / 2, -1)
    last = max(k, reach(path, first, span, 1))
    if last > k > first and seconds(path, last - 1, last) > max(span, PATIENCE * seconds(path, k - 1, k)):
        last -= 1
    return min(first, reach(path, last, span, -1)), last


@row_kernel
def _bounds(path: Array, k: int, error: float, scatter: float) -> tuple[float, float, float]:
    """Widens the window around fix k, leg by leg, for as long as one speed fits all windows, each within its margin.

    A longer window has a smaller margin, so a steady speed is known closely. A real change ends the widening.
    """
    span = min(max(scatter / SCATTER_SPEED, LEG_SPAN), LONGEST_LEG)  # Scatter lengthens short legs the most.
    first, last = leg_at(path, k, span)
    length, known = _leg(path, first, last, scatter)
    hidden = min(HIDDEN_SHARE * scatter, MOST_HIDDEN * length) / max(known, LEG_SPAN)
    is_dense = last - first > 1
    least, likeliest, most, ceiling = 0.0, np.nan, np.inf, np.inf
    while True:
        if known > 0 and 2 * known >= seconds(path, first, last):
            pieces = 2 if has_jump(path, first, last) else 1
            mean, margin = length / known, error * math.sqrt(pieces) / known
            if mean - margin > most or mean + margin < least:
                break
            # A margin is for the worst case. In the longest windows it is too small to feign much, so half will do.
            doubt = margin / 2 if known > WIDEST_WINDOW / 2 else margin
            least, most = max(least, mean - max(doubt, hidden)), min(most, mean + margin)
            likeliest = mean if math.isnan(likeliest) else likeliest
            if is_dense and known > 3 * LEG_SPAN:  # Faster driving further away must not lift the speed here.
                ceiling = min(ceiling, mean + margin / 3)
        earlier, later = reach(path, first, span, -1), reach(path, last, span, 1)
        if (earlier == first and later == last) or seconds(path, earlier, later) > WIDEST_WINDOW:
            break
        (before, back), (after, forth) = _leg(path, earlier, first, scatter), _leg(path, last, later, scatter)
        first, last, length, known = earlier, later, length + before + after, known + back + forth
    return (np.nan, np.nan, np.nan) if math.isnan(likeliest) else (min(least, ceiling), likeliest, most)


@row_kernel
def _leg(path: Array, first: int, last: int, scatter: float) -> tuple[float, float]:
    leg, span = travel(path, first, last)
    return beyond(size(leg), SCATTER_SHARE * scatter), span


@row_kernel
def _caught_up(path: Array, k: int) -> float:
    """The mean speed of steps k - 1 and k, if the second only makes up for a stale position between them. Else inf."""
    if not 2 < k < len(path) - 1 or seconds(path, k - 3, k + 1) > LONGEST_STEP:
        return np.inf
    mean, lagging = size(velocity(path, k - 2, k)), size(velocity(path, k - 2, k - 1))
    before, after = size(velocity(path, k - 3, k - 2)), size(velocity(path, k, k + 1))
    return mean if lagging < mean / 2 and max(abs(before - mean), abs(after - mean)) < mean / 10 else np.inf


@row_kernel
def is_hop(path: Array, k: int) -> bool:
    """Whether a vehicle that stood at both ends of step `k` of the `path` can have driven it, and must have."""
    step, leap = seconds(path, k - 1, k), meters(path, k - 1, k)
    in_reach = step >= SHORTEST_TRIP and leap < _stop_to_stop(step)
    # A position that only strays comes back.
    lasting = min(meters(path, max(k - 2, 0), k), meters(path, k - 1, min(k + 1, len(path) - 1)))
    return in_reach and min(leap, lasting) > JITTER


@row_kernel
def _is_trip(path: Array, k: int) -> bool:
    """Whether step k leads from one stop to another faster than a vehicle can, as when positions lag behind."""
    if not 1 < k < len(path) - 1 or path[k - 1].jump or path[k + 1].jump:
        return False
    step, leap = seconds(path, k - 1, k), meters(path, k - 1, k)
    if step < SHORTEST_TRIP or not (path[k].jump or leap > _stop_to_stop(step)):
        return False
    return leap < TOP_SPEED * step and max(meters(path, k - 2, k - 1), meters(path, k, k + 1)) < JITTER / 2


@row_kernel
def _stop_to_stop(step: float) -> float:
    """The most meters between two stops that are this many seconds apart."""
    return min(PULLING_AWAY * step / 4, SURGE) * step


@row_kernel
def _drift(path: Array, k: int) -> float:
    """The speed of a vehicle that stays near one spot around fix k or moves at a walking pace, or else NaN."""
    first, last = reach(path, k, SPOT_SPAN, -1), reach(path, k, SPOT_SPAN, 1)
    if meters(path, first, last) > 3 * JITTER and not has_jump(path, first, last):
        return np.nan
    speed, error, scatter = _fitted_line(path, first, last)
    span = seconds(path, first, last)
    stays = speed * span < min(JITTER, 3 * span) and scatter < JITTER / 2
    # A walker goes further, and is told from a car in a queue by keeping to the line as well as noise allows.
    walks = speed < 2 * WALKING_SPEED and 0 < error * span < uncertainty(path, k, 0.0)[1] / math.sqrt(last - first + 1)
    if not (stays or walks):
        return np.nan
    # Noise hides a slow drift for longer. But the longer view must not take in the drive before or after a stop.
    first, last = within(path, k, DRIFT_SPAN)
    if error > speed / 10 and seconds(path, first, last) > span:
        steady, less_error, _ = _fitted_line(path, first, last)
        if less_error < error and abs(steady - speed) < 3 * error:
            speed, error = steady, less_error
    return speed if speed > 4 * error else 0.0


@row_kernel
def _fitted_line(path: Array, first: int, last: int) -> tuple[float, float, float]:
    """The speed along a straight line through these fixes, its standard error, and their scatter about their center."""
    count, span = last - first + 1, seconds(path, first, last)
    place: Vector = (0.0, 0.0, 0.0)
    places, timed_places = place, place
    times = squared_times = squared_places = known = 0.0
    for k in range(first + 1, last + 1):
        step, time = way(path, k - 1, k), seconds(path, first, k)
        if not path[k].jump:
            place, known = plus(place, step), known + seconds(path, k - 1, k)
        places, timed_places = plus(places, place), plus(timed_places, scaled(place, time))
        times, squared_times, squared_places = times + time, squared_times + time**2, squared_places + dot(place, place)
    if known <= span / 2:
        return np.nan, np.nan, np.nan
    spread_in_time = squared_times - times**2 / count
    speed = size(minus(timed_places, scaled(places, times / count))) / spread_in_time
    spread = max(squared_places - dot(places, places) / count, 0.0)
    unexplained = max(spread - speed**2 * spread_in_time, 0.0) / (2 * max(count - 2, 1))
    return speed, math.sqrt(unexplained / spread_in_time), math.sqrt(spread / count)


@row_kernel
def leg_speed(path: Array, first: int, last: int) -> float:
    """The plain mean speed from fix `first` to fix `last` of the `path`, or NaN if that is too short or jumps."""
    span = seconds(path, first, last)
    return meters(path, first, last) / span if span >= LEG_SPAN and not has_jump(path, first, last) else np.nan
