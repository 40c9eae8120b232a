"""The speed of fixes that have no other near them in time, as those of a tracker that reports every quarter hour."""

import math

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.core.time import MICROS
from cerlab.fleet.motion.frozen import mark_frozen
from cerlab.fleet.motion.readings import is_code
from cerlab.fleet.motion.track import (
    HELD_SPEED,
    REACH,
    REST_KMH,
    SOUND,
    TOP_SPEED,
    WRONG_SPEED,
    same_place,
)
from cerlab.geo.gps import KMH
from cerlab.geo.sphere import Array, between


@kernel
def mark_lone_faults(fixes: Array, speed: Array, faults: Array) -> None:
    """Fills in the `faults` of a run of such `fixes`, whose readings are `speed`."""
    for i in range(len(fixes)):
        is_repeat = i > 0 and same_place(fixes, i - 1, i) and speed[i] == speed[i - 1]
        if is_repeat and speed[i] >= REST_KMH:
            faults[i] = HELD_SPEED
        else:
            faults[i] = WRONG_SPEED if is_code(fixes, i, speed[i]) else SOUND
    mark_frozen(fixes, speed, faults)


@row_kernel
def lone_speed(time: Array, lat: Array, lon: Array, row: int) -> float:
    """The km/h of the straight way to the fix in this `row` of a vehicle's `time`, `lat` and `lon`, or else from it."""
    for other in (row - 1, row + 1):
        span = abs(time[other] - time[row]) / MICROS if 0 <= other < len(time) else math.inf
        if span <= REACH:
            speed = between(lat[row], lon[row], lat[other], lon[other]) / span
            return speed * KMH if speed <= TOP_SPEED else np.nan
    return np.nan
