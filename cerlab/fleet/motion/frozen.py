"""Where a tracker repeated one position for long while its vehicle may have driven on. Nothing is known of that time.

The next new position usually tells a freeze from a stop. Where there is none, a stop needs evidence of its own.
"""

import math

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.fleet.motion.path import LONGEST_HOLD, rounding
from cerlab.fleet.motion.track import (
    FROZEN,
    HELD_SPEED,
    LEG_SPAN,
    REST_KMH,
    STEERING_SPEED,
    TOP_SPEED,
    meters,
    reach,
    same_place,
    seconds,
    velocity,
)
from cerlab.geo.sphere import Array
from cerlab.geo.vectors import size

PARKING_BRAKE = 5.0  # m/s²; nobody brakes harder to park
SPEED_DOUBT, MOST_DOUBT = 2.0, 60.0  # A vehicle may have been so many m/s faster in its last leg, for so many meters.
STEADY = 1.25  # times the speed of the leg before, at most
SLOWED = 0.9  # A last leg with less than this of that speed shows a vehicle that was coming to a stop.
PARKING_KMH = 30.0  # A parked tracker may repeat the speed with which it arrived, but not a higher one than this.


@kernel
def mark_frozen(fixes: Array, speed: Array, faults: Array) -> None:
    """Marks the frozen `fixes` in their `faults`, which are known otherwise. `speed` has the readings as they came."""
    first = 0
    for new in range(1, len(fixes) + 1):
        if new < len(fixes) and same_place(fixes, first, new):
            continue
        if seconds(fixes, first, new - 1) > LONGEST_HOLD and not fixes[new - 1].held:
            for i in range(first + 1, new):
                if faults[i] == HELD_SPEED and speed[i] > PARKING_KMH:
                    faults[i] = FROZEN
            if _was_left_behind(fixes, first, new, speed[new - 1]) and is_stuck(speed[first + 1 : new]):
                # Without a reading, the first fix would take its speed from the repeats.
                faults[first + fixes[first].has_speed : new] = FROZEN
        first = new


@row_kernel
def _was_left_behind(fixes: Array, first: int, new: int, reading: float) -> bool:
    """Whether a vehicle came driving to the position that repeats from fix `first` to `new`, and may have gone on.

    `reading` is the speed that the tracker gave last.
    """
    if first == 0 or size(velocity(fixes, first - 1, first)) <= STEERING_SPEED:
        return False
    if new == len(fixes):
        return not reading < REST_KMH and (_keeps_its_speed(fixes, first) or _halts_at_once(fixes, first))
    hold, leap = seconds(fixes, first, new), meters(fixes, first, new)
    if not TOP_SPEED * seconds(fixes, new - 1, new) < leap < TOP_SPEED * hold:
        return False
    return leap / hold > STEERING_SPEED or _halts_at_once(fixes, first)


@row_kernel
def _approach(fixes: Array, i: int) -> tuple[float, float, float]:
    """The speeds of the last two legs up to fix i, and the seconds of the last. NaN if the positions cannot tell."""
    middle = reach(fixes, i, LEG_SPAN, -1)
    start = reach(fixes, middle, LEG_SPAN, -1)
    if start == middle or fixes[i - 1].held:
        return np.nan, np.nan, np.nan
    cruising, arriving = size(velocity(fixes, start, middle)), size(velocity(fixes, middle, i))
    if arriving >= min(STEADY * cruising, TOP_SPEED):  # The position jumped.
        return np.nan, np.nan, np.nan
    return cruising, arriving, seconds(fixes, middle, i)


@row_kernel
def _keeps_its_speed(fixes: Array, i: int) -> bool:
    """Whether a vehicle reaches fix i with no sign of slowing down."""
    cruising, arriving, span = _approach(fixes, i)
    return arriving - rounding(fixes, i) / span > SLOWED * cruising


@row_kernel
def _halts_at_once(fixes: Array, i: int) -> bool:
    """Whether a vehicle kept up its speed so close to fix i that it cannot have braked to a stop there."""
    cruising, arriving, span = _approach(fixes, i)
    speed = max(cruising, arriving)
    braking = min(speed / PARKING_BRAKE, span)  # seconds
    furthest = speed * (span - braking) + PARKING_BRAKE * braking**2 / 2
    return arriving * span > furthest + min(SPEED_DOUBT * span, MOST_DOUBT) + rounding(fixes, i)


@row_kernel
def is_stuck(speed: Array) -> bool:
    """Whether these `speed` readings are all the same, or missing. Changing ones tell how the vehicle moved."""
    last = np.nan
    for reading in speed:
        if abs(reading - last) > 0:
            return False
        last = last if math.isnan(reading) else reading
    return True
