"""Where a tracker repeated one position for long while its vehicle drove on. Nothing is known of that time."""

import math

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.fleet.motion.path import LONGEST_HOLD
from cerlab.fleet.motion.track import (
    FROZEN,
    HELD_SPEED,
    STEERING_SPEED,
    TOP_SPEED,
    meters,
    same_place,
    seconds,
    velocity,
)
from cerlab.geo.sphere import Array
from cerlab.geo.vectors import size

LONGEST_FREEZE = 40 * 60  # seconds; the end of a longer one is beyond the reach of its beginning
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
    """Whether a vehicle came driving to the position that repeats from fix `first`, and is far away at fix `new`."""
    if first == 0 or new == len(fixes) or seconds(fixes, first, new) > LONGEST_FREEZE:
        return False
    hold, leap = seconds(fixes, first, new), meters(fixes, first, new)
    arriving = size(velocity(fixes, first - 1, first))
    is_out_of_reach = leap > TOP_SPEED * seconds(fixes, new - 1, new)
    return is_out_of_reach and arriving > STEERING_SPEED and STEERING_SPEED < leap / hold < TOP_SPEED


@row_kernel
def _is_stuck(speed: Array) -> bool:
    """Whether these readings are all the same, or missing. Those that change still tell how the vehicle moved."""
    last = np.nan
    for reading in speed:
        if abs(reading - last) > 0:
            return False
        last = last if math.isnan(reading) else reading
    return True
