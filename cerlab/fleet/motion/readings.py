"""Which of a tracker's own speeds and headings to believe. One is set aside only if the positions speak against it."""

import math

import numpy as np

from cerlab.core.compiled import row_kernel
from cerlab.fleet.motion.noise import uncertainty
from cerlab.fleet.motion.path import LONGEST_HOLD, has_jump
from cerlab.fleet.motion.speeds import leg_at, leg_speed, speed_at
from cerlab.fleet.motion.track import (
    DENSE_STEP,
    LEG_SPAN,
    LONGEST_STEP,
    STEERING_SPEED,
    TOP_ACCELERATION,
    bearing,
    meters,
    reach,
    same_place,
    seconds,
    turn,
    velocity,
    way,
)
from cerlab.geo.gps import KMH
from cerlab.geo.sphere import Array
from cerlab.geo.vectors import size

# The km/h by which a reading may stand out from all around it: at least, more for each second of step, and at most.
SPIKE, SPIKE_GROWTH, TALLEST_SPIKE = 15.0, 3.0, 60.0
STUCK_SPAN = 20  # seconds for which a speed must repeat before it can be called stuck
SPEEDOMETER_SHARE, SPEEDOMETER_KMH = 0.15, 5.0  # by how much a sound speedometer may differ from the positions
CODE_KMH = 250.0  # Few vehicles are faster, but the codes for "no value" are, such as 255 and 999.
ROUGHLY = 1.5  # the factor within which the positions must confirm such a speed
HEADING_SLACK = 20.0  # degrees by which a heading may lie outside the courses before and after its fix


@row_kernel
def is_code(path: Array, k: int, reading: float) -> bool:
    """Whether the `reading` at fix `k` of the `path` is beyond any car, and no step to or from there is as fast."""
    if not reading > CODE_KMH:
        return False
    for end in range(max(k - 1, 1), min(k + 2, len(path))):
        if reading / ROUGHLY < size(velocity(path, end - 1, end)) * KMH < reading * ROUGHLY:
            return False
    return True


@row_kernel
def is_wrong_speed(fixes: Array, path: Array, nodes: Array, speed: Array, i: int) -> bool:
    """Whether reading `i` of the `fixes`' `speed` stands out from its neighbors and from the `path` at its `nodes`."""
    last, reading = len(fixes) - 1, speed[i]
    step = min(seconds(fixes, i - 1, i) if i > 0 else np.inf, seconds(fixes, i, i + 1) if i < last else np.inf)
    allowed = min(SPIKE + SPIKE_GROWTH * max(step, 1.0), TALLEST_SPIKE)
    before, after = _farther_reading(fixes, speed, i, -1), _farther_reading(fixes, speed, i, 1)
    if i == 0 or i == last:  # With one neighbor only, a change of speed is the likelier cause.
        allowed = TALLEST_SPIKE * (1.5 if i == 0 else 1.0)
    above, below = reading - np.fmax(before, after), min(before - reading, after - reading)
    k = min(nodes[i], len(path) - 1)
    if path[k].jump and step > DENSE_STEP:  # Some trackers take their speed from the positions, jumps and all.
        return bool(above > SPIKE or reading - before > TALLEST_SPIKE)
    arriving, leaving = leg_speed(path, path[k].behind, k) * KMH, leg_speed(path, k, path[k].ahead) * KMH
    slower, faster = np.fmin(arriving, leaving), np.fmax(arriving, leaving)
    if math.isnan(above):  # There is no other reading to compare it with.
        is_moving = faster > 0  # Otherwise it may be the position that is stuck.
        return bool(is_moving and step <= LONGEST_HOLD and reading - faster > TALLEST_SPIKE)
    is_spike = above > allowed or (above > SPIKE and reading - (before + after) / 2 > allowed)
    is_dip = below > allowed and step <= DENSE_STEP and not math.isnan(before + after)
    if not (is_spike or is_dip) or _is_borne_out(fixes, i, reading):
        return False
    is_frozen = faster == 0 and np.fmax(before, after) > STEERING_SPEED * KMH
    if math.isnan(faster) or is_frozen:  # The positions say nothing, which leaves what a vehicle can do.
        return bool(max(above, below) > 0.8 * TOP_ACCELERATION * KMH * step and not math.isnan(before + after))
    if is_spike:
        return bool(reading - faster > allowed)
    # Positions that outrun the neighbors too are mistimed, and no reason to raise a speed.
    return bool(reading + allowed < slower < max(before, after) + allowed)


@row_kernel
def _is_borne_out(fixes: Array, i: int, reading: float) -> bool:
    """Whether the step to or from fix i has just this speed. Two sources do not make the same mistake."""
    for k in range(max(i, 1), min(i + 2, len(fixes))):
        if reading > 0 and abs(meters(fixes, k - 1, k) / seconds(fixes, k - 1, k) * KMH - reading) < SPEEDOMETER_KMH:
            return True
    return False


@row_kernel
def _farther_reading(fixes: Array, speed: Array, i: int, direction: int) -> float:
    """Of the next two readings in a direction, the one less like reading i. A fault can last for two fixes.

    The repeats of reading i are passed over, as a code for "no value" such as 0 or 255 can last for many.
    """
    near = i + direction
    while 0 <= near < len(fixes) and speed[near] == speed[i] and not fixes[near].held:
        if abs(seconds(fixes, i, near)) > STUCK_SPAN:
            return np.nan
        near += direction
    far = near + direction
    if not 0 <= near < len(fixes):
        return np.nan
    if 0 <= far < len(fixes) and abs(seconds(fixes, i, far)) <= LONGEST_STEP:
        is_alike = abs(speed[near] - speed[i]) < SPIKE
        is_taller_spike = speed[near] > speed[i] > speed[far] + SPIKE
        if is_alike or is_taller_spike or math.isnan(speed[near]):
            return float(speed[far])
    return float(speed[near])


@row_kernel
def is_held_speed(fixes: Array, path: Array, nodes: Array, speed: Array, i: int) -> bool:
    """Whether reading `i` of the `fixes`' `speed` is stuck, while the `path` at its `nodes` shows another speed."""
    k, reading = nodes[i], speed[i]
    if i == 0 or reading != speed[i - 1] or k == len(path):
        return False
    first, last = leg_at(path, k, LEG_SPAN)
    slack = SPEEDOMETER_KMH + SPEEDOMETER_SHARE * reading
    if not abs(leg_speed(path, first, last) * KMH - reading) > slack:
        return False
    since, until = i, i
    while since > 0 and speed[since - 1] == reading and seconds(fixes, since, i) <= LONGEST_HOLD:
        since -= 1
    while until + 1 < len(fixes) and speed[until + 1] == reading and seconds(fixes, i, until) <= LONGEST_HOLD:
        until += 1
    stuck_for = seconds(fixes, since, until)
    if stuck_for < STUCK_SPAN or fixes[since].time > path[first].time or fixes[until].time < path[last].time:
        return False
    if same_place(path, first, last):  # Either may be the one that froze, but no vehicle keeps both up for long.
        return stuck_for > LONGEST_HOLD
    # Between sparse fixes a vehicle can stop and go, and meet the same speed again by chance.
    if seconds(fixes, i - 1, i) > DENSE_STEP and (reading == 0 or until - since < 3):
        return False
    least, _, most, _ = speed_at(path, k)
    if reading > most * KMH + slack:
        return True
    # A parked vehicle's positions can run off for some seconds, so it takes more to raise a speed than to lower one.
    earlier, later = reach(path, k, STUCK_SPAN / 2, -1), reach(path, k, STUCK_SPAN / 2, 1)
    before, after = leg_speed(path, earlier, k), leg_speed(path, k, later)
    if math.isnan(before + after) and seconds(fixes, i - 1, i) > DENSE_STEP:  # One sparse step may be a jump.
        return False
    return bool(reading < min(least, np.fmin(before, after)) * KMH - slack)


@row_kernel
def is_wrong_heading(path: Array, k: int, lat: float, lon: float, heading: float) -> bool:
    """Whether the `heading` at fix `k` of the `path`, at `lat` and `lon`, points where the vehicle did not go."""
    first, last = path[k].behind, path[k].ahead
    back, forth = seconds(path, first, k), seconds(path, k, last)
    if min(back, forth) == 0 or max(back, forth) > DENSE_STEP or has_jump(path, first, last):
        return False
    behind, ahead = meters(path, first, k), meters(path, k, last)
    if max(behind / back, ahead / forth) < STEERING_SPEED or min(behind, ahead) == 0:
        return False
    arriving, leaving = bearing(lat, lon, way(path, first, k)), bearing(lat, lon, way(path, k, last))
    bend = turn(arriving, leaving)
    outside = abs(turn(arriving + bend / 2, heading)) - abs(bend) / 2 - HEADING_SLACK
    return outside > 0 and outside > math.degrees(uncertainty(path, k, 0.0)[1] / min(behind, ahead))
