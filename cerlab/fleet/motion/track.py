"""One unbroken track as an array of records, and its geometry.

Step k leads from fix k - 1 to fix k, and a leg is a run of steps. Times are microseconds and readings are as in the
frame. All else is in meters and seconds.
"""

import math

import numpy as np
import polars as pl

from cerlab.core.compiled import row_kernel
from cerlab.geo.sphere import Array, Vector
from cerlab.geo.vectors import scaled, size

LONGEST_STEP = 600  # fixes further apart say nothing about each other
REACH = 5 * LONGEST_STEP + 60  # fixes further apart do not affect each other's motion, but for a stuck tracker
SLOWEST_RHYTHM = 75 * 60  # no tracker reports less often than this
DENSE_STEP = 12  # fixes further apart say nothing about acceleration
# Changes are measured over at least this long, which damps noise. Positions are noisier than a tracker's readings.
READING_SPAN, LEG_SPAN = 0.9, 3.9
QUICK_STEP = 2.5  # no driver makes a maneuver and takes it back in steps shorter than this
NOISE = 20  # a fix can be this far off without having jumped
JITTER = 45  # the fixes of a parked vehicle stay within this
STEERING_SPEED = 4.0  # below this a heading is mostly noise
TOP_SPEED, TOP_ACCELERATION = 90.0, 10.0  # beyond any road vehicle
REST_KMH = 4.0  # below this a vehicle stands

# Why something that a fix says was not believed. A fix with several faults has only one.
SET_ASIDE = pl.Enum(["position jumps", "wrong speed", "held speed", "wrong heading", "held position", "frozen tracker"])
STRAY, WRONG_SPEED, HELD_SPEED, WRONG_HEADING, HELD_POSITION, FROZEN, SOUND = range(7)

FIX = np.dtype(
    [
        ("time", np.int64),
        ("x", np.float64),
        ("y", np.float64),
        ("z", np.float64),
        ("grid", np.float32),  # the size of the coordinates' last decimal place, if it is coarse
        ("age", np.float32),  # how old the position may have been when it was first reported
        ("across_m", np.float32),  # the noise that the step to this fix shows across the track,
        ("along_m", np.float32),  # along it,
        ("clock_s", np.float32),  # and in its times
        ("behind", np.int32),  # the other ends of the legs that end and begin here
        ("ahead", np.int32),
        ("jumps", np.int32),  # how many steps of the track have jumped, up to this fix
        ("sharers", np.uint8),  # how many positions had this time, on a clock that is cut to the minute
        ("jump", np.bool_),  # whether the step to this fix is one
        ("has_speed", np.bool_),  # whether the tracker gave one
        ("held", np.bool_),  # whether the position is only the last one again
    ],
    align=True,
)


@row_kernel
def seconds(fixes: Array, i: int, j: int) -> float:
    """The time from fix `i` to fix `j` of the `fixes`."""
    return float(fixes[j].time - fixes[i].time) / 1e6


@row_kernel
def reach(fixes: Array, i: int, span: float, direction: int) -> int:
    """The nearest of the `fixes` at least `span` seconds from fix `i` in the `direction` -1 or 1, or the last one."""
    j = i
    while 0 <= j + direction < len(fixes) and abs(fixes[j].time - fixes[i].time) < span * 1e6:
        j += direction
    return j


@row_kernel
def within(fixes: Array, i: int, span: float) -> tuple[int, int]:
    """The first and last of the `fixes` that are at most `span` seconds from fix `i`."""
    first = last = i
    while first > 0 and fixes[i].time - fixes[first - 1].time <= span * 1e6:
        first -= 1
    while last + 1 < len(fixes) and fixes[last + 1].time - fixes[i].time <= span * 1e6:
        last += 1
    return first, last


@row_kernel
def rhythm(fixes: Array, k: int, steps: int) -> tuple[float, float]:
    """The mean seconds of step `k` of the `fixes` and so many `steps` either side, and by how many they differ.

    Gaps are left out.
    """
    shortest = longest = own = fixes[k].time - fixes[k - 1].time
    total = count = 0
    for other in range(max(k - steps, 1), min(k + steps + 1, len(fixes))):
        step = fixes[other].time - fixes[other - 1].time
        if step <= 3 * own + 2e6 and abs(fixes[other].time - fixes[k].time) <= 5e6 * DENSE_STEP:
            shortest, longest = min(shortest, step), max(longest, step)
            total, count = total + step, count + 1
    return total / count / 1e6, float(longest - shortest) / 1e6


@row_kernel
def unevenness(fixes: Array, k: int, steps: int) -> float:
    """By how many seconds step `k` of the `fixes` and so many `steps` either side differ, gaps aside."""
    return rhythm(fixes, k, steps)[1]


@row_kernel
def way(fixes: Array, i: int, j: int) -> Vector:
    """From fix `i` to fix `j` of the `fixes`."""
    return fixes[j].x - fixes[i].x, fixes[j].y - fixes[i].y, fixes[j].z - fixes[i].z


@row_kernel
def meters(fixes: Array, i: int, j: int) -> float:
    """The straight distance between fixes `i` and `j` of the `fixes`."""
    return size(way(fixes, i, j))


@row_kernel
def same_place(fixes: Array, i: int, j: int) -> bool:
    """Whether fixes `i` and `j` of the `fixes` have the very same coordinates."""
    return bool(fixes[i].x == fixes[j].x and fixes[i].y == fixes[j].y and fixes[i].z == fixes[j].z)


@row_kernel
def velocity(fixes: Array, i: int, j: int) -> Vector:
    """The mean velocity from fix `i` to fix `j` of the `fixes`."""
    return scaled(way(fixes, i, j), 1 / seconds(fixes, i, j))


@row_kernel
def bearing(lat: float, lon: float, direction: Vector) -> float:
    """A `direction` at `lat` and `lon`, in degrees clockwise from north."""
    (x, y, z), lat, lon = direction, math.radians(lat), math.radians(lon)
    east = y * math.cos(lon) - x * math.sin(lon)
    north = z * math.cos(lat) - (x * math.cos(lon) + y * math.sin(lon)) * math.sin(lat)
    return math.degrees(math.atan2(east, north)) % 360


@row_kernel
def turn(old: float, new: float) -> float:
    """The degrees from the heading `old` to the heading `new`, from -180 to 180."""
    change = new - old
    return change if abs(change) <= 180 else (change + 180) % 360 - 180
