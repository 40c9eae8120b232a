"""Where a tracker repeated one position for long while its vehicle drove on. Nothing is known of that time."""

import math

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.fleet.motion.path import LONGEST_HOLD, rounding
from cerlab.fleet.motion.track import (
    FROZEN,
    HELD_SPEED,
    LEG_SPAN,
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
            if _was_left_behind(fixes, first, new) and _is_stuck(speed[first + 1 : new]):
                # Without a reading, the first fix would take its speed from the repeats.
                faults[first + fixes[first].has_speed : new] = FROZEN
        first = new


@row_kernel
def _was_left_behind(fixes: Array, first: int, new: int) -> bool:
    """Whether a vehicle came driving to the position that repeats from fix `first` to `new`, and did not stay there."""
    if first == 0:
        return False
    if new == len(fixes):  # No later position tells, so a reading of rest is believed.
        return not fixes[new - 1].has_speed and _halts_at_once(fixes, first)
    hold, leap = seconds(fixes, first, new), meters(fixes, first, new)
    if not TOP_SPEED * seconds(fixes, new - 1, new) < leap < TOP_SPEED * hold:
        return False
    arriving = size(velocity(fixes, first - 1, first))
    return min(arriving, leap / hold) > STEERING_SPEED or _halts_at_once(fixes, first)


@row_kernel
def _halts_at_once(fixes: Array, i: int) -> bool:
    """Whether a vehicle kept up its speed so close to fix i that it cannot have braked to a stop there."""
    middle = reach(fixes, i, LEG_SPAN, -1)
    start = reach(fixes, middle, LEG_SPAN, -1)
    if start == middle or fixes[i - 1].held:
        return False
    span, cruising = seconds(fixes, middle, i), size(velocity(fixes, start, middle))
    arriving = size(velocity(fixes, middle, i))
    if not arriving < min(STEADY * cruising, TOP_SPEED):  # The position jumped.
        return False
    speed = max(cruising, arriving)
    braking = min(speed / PARKING_BRAKE, span)  # seconds
    furthest = speed * (span - braking) + PARKING_BRAKE * braking**2 / 2
    return arriving * span > furthest + min(SPEED_DOUBT * span, MOST_DOUBT) + rounding(fixes, i)


@row_kernel
def _is_stuck(speed: Array) -> bool:
    """Whether these readings are all the same, or missing. Those that change still tell how the vehicle moved."""
    last = np.nan
    for reading in speed:
        if abs(reading - last) > 0:
            return False
        last = last if math.isnan(reading) else reading
    return True
