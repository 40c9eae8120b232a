"""Acceleration along and across the track, in m/s², as far as noise and held values cannot explain it."""

import math

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.fleet.motion.noise import NOISE_SPAN, uncertainty
from cerlab.fleet.motion.path import LONGEST_HOLD, has_jump
from cerlab.fleet.motion.speeds import leg_speed
from cerlab.fleet.motion.track import (
    DENSE_STEP,
    LEG_SPAN,
    NOISE,
    QUICK_STEP,
    READING_SPAN,
    STEERING_SPEED,
    TOP_ACCELERATION,
    meters,
    reach,
    rhythm,
    same_place,
    seconds,
    turn,
    velocity,
    way,
    within,
)
from cerlab.geo.gps import KMH
from cerlab.geo.sphere import Array
from cerlab.geo.vectors import angle, size

GENTLE = 0.5  # a change below this is no maneuver by any standard, and is not worth checking
HEAVY_NOISE = 1.5  # m/s²; from here on, noise can make ordinary driving look hard
FLICKER = 4.5  # standard deviations of one reading by which two may differ, among the thousands of a drive
CALM_READING, NOISY_SPAN = 0.4, 2.9  # readings with more m/s of noise are compared this many seconds apart
CORNER_CAUTION = 1.3  # Scatter adds to a bend in either direction, but cancels a change of speed as often as not.
BUNCHED = 2  # times the way that the speed explains; no rounding of times makes a step this long
RHYTHM_STEPS = 12  # either side of a step, in which rounded times show as an uneven one


@row_kernel
def next_reading(fixes: Array, i: int, noise: float) -> int:
    """Which of the `fixes` to compare with fix `i`, for readings with `noise` in m/s. It is `i` if none will do."""
    span = READING_SPAN if noise < CALM_READING else NOISY_SPAN
    ahead = reach(fixes, i, span, 1)
    return ahead if span <= seconds(fixes, i, ahead) <= DENSE_STEP else i


@row_kernel
def by_speeds(fixes: Array, path: Array, nodes: Array, speed: Array, i: int, ahead: int, noise: float) -> float:
    """The acceleration from the `speed` readings `i` and `ahead` of the `fixes`, whose `path` is at their `nodes`.

    `noise` is the readings' standard deviation.
    """
    change, span = (speed[ahead] - speed[i]) / KMH, seconds(fixes, i, ahead)
    if abs(change) < GENTLE * span:
        return float(change / span)
    if span < QUICK_STEP and _is_undone(fixes, speed, i, ahead, False):
        return np.nan
    if _is_bunched(fixes, i, ahead, max(speed[i], speed[ahead]) / KMH):
        return np.nan
    change = _less_flicker(change, noise / KMH)
    span = _true_span(fixes, i, ahead, max(speed[i], speed[ahead]) / KMH)
    if i > 0 and speed[i - 1] == speed[i] and _hid_a_change(fixes, path, nodes, speed, i, ahead):
        span = max(span, _span_of_readings(fixes, speed, i, ahead))
    return float(change / span) if abs(change) <= TOP_ACCELERATION * span else np.nan


@row_kernel
def by_headings(
    fixes: Array, path: Array, nodes: Array, heading: Array, i: int, ahead: int, speed: float, noise: float
) -> float:
    """The cornering at a `speed` from the `heading` readings `i` and `ahead` of the `fixes`.

    `noise` is their standard deviation. It is NaN if the `path` at the fixes' `nodes` turns much less.
    """
    turned, span = math.radians(abs(turn(heading[i], heading[ahead]))), seconds(fixes, i, ahead)
    if turned * speed < GENTLE * span:
        return turned * speed / span
    seen = _most_turn(path, nodes[i] - fixes[i].held, nodes[ahead], span)
    if turned > seen or (span < QUICK_STEP and _is_undone(fixes, heading, i, ahead, True)):
        return np.nan
    if _is_bunched(fixes, i, ahead, speed):
        return np.nan
    turned = _less_flicker(turned, math.radians(noise))
    span = _true_span(fixes, i, ahead, speed)
    if i > 0 and heading[i - 1] == heading[i] and (span < LEG_SPAN or fixes[i].held or math.isnan(seen)):
        span = max(span, _span_of_readings(fixes, heading, i, ahead))
    return turned * speed / span if turned * speed <= TOP_ACCELERATION * span else np.nan


@row_kernel
def by_positions(path: Array, k: int) -> tuple[float, float]:
    """The acceleration and the cornering from the velocities with which the `path` reaches and leaves fix `k`."""
    first, last = path[k].behind, path[k].ahead
    back, forth = seconds(path, first, k), seconds(path, k, last)
    if min(back, forth) < LEG_SPAN or max(back, forth) > DENSE_STEP or has_jump(path, first, last):
        return np.nan, np.nan
    old, new, span = velocity(path, first, k), velocity(path, k, last), (back + forth) / 2
    slower, faster = min(size(old), size(new)), max(size(old), size(new))
    along, across = (size(new) - size(old)) / span, angle(old, new) * (slower + faster) / 2 / span
    if max(abs(along), across) > GENTLE:
        if max(abs(along), across) > TOP_ACCELERATION or _freezes(path, first, last):
            return np.nan, np.nan
        error, scatter = uncertainty(path, k, faster)
        per_meter = (1 / back + 1 / forth) / span
        along, across = _less_noise(along, per_meter * error), _less_noise(across, per_meter * scatter * CORNER_CAUTION)
        if scatter > slower * min(back, forth):
            return along, np.nan
    return along, across if slower > STEERING_SPEED else np.nan


@row_kernel
def _freezes(path: Array, first: int, last: int) -> bool:
    """Whether the position stops changing at a speed from which no vehicle stops within a step."""
    for k in range(first + 1, last):
        step = seconds(path, k - 1, k)
        if same_place(path, k, k + 1) and meters(path, k - 1, k) > TOP_ACCELERATION * step**2 / 2:
            return True
    return False


@row_kernel
def _is_bunched(fixes: Array, i: int, ahead: int, speed: float) -> bool:
    """Whether the times of two readings are those at which a backlog was sent, and not those of the drive.

    The vehicle then seems to outrun its speed in step after step. A jump is one step, or two that cancel.
    """
    before, after = max(i - 1, 0), min(ahead + 1, len(fixes) - 1)
    own = meters(fixes, i, ahead)
    if own < BUNCHED * speed * seconds(fixes, i, ahead) + NOISE:
        return False
    gained_before, gained_after = meters(fixes, before, ahead) - own, meters(fixes, i, after) - own
    return max(gained_before, gained_after) > own / 2


@row_kernel
def _true_span(fixes: Array, i: int, ahead: int, speed: float) -> float:
    """The seconds between two readings. Uneven times may be a second short, as the rhythm or the way then tells."""
    span = seconds(fixes, i, ahead)
    mean_step, uneven = rhythm(fixes, ahead, RHYTHM_STEPS)
    return min(max(span, mean_step * (ahead - i), meters(fixes, i, ahead) / speed), span + min(uneven, 1.0))


@row_kernel
def _span_of_readings(fixes: Array, readings: Array, i: int, ahead: int) -> float:
    """The seconds between the fixes that first gave these two readings."""
    since, until = i, ahead
    while since > 0 and readings[since - 1] == readings[i] and seconds(fixes, since, i) < LONGEST_HOLD:
        since -= 1
    while readings[until - 1] == readings[ahead]:
        until -= 1
    return seconds(fixes, since, until)


@row_kernel
def _hid_a_change(fixes: Array, path: Array, nodes: Array, speed: Array, i: int, ahead: int) -> bool:
    """Whether a repeated speed may have been held while the real one changed, or was really steady up to fix i."""
    if same_place(fixes, i - 1, i) and speed[i] / KMH > STEERING_SPEED:  # The tracker has repeated its whole report.
        return True
    k, change = nodes[i], (speed[ahead] - speed[i]) / KMH
    if not fixes[i].held:
        # The share of the change that the positions had already made. A quick step's change drowns in their noise.
        begun = (leg_speed(path, path[k].behind, k) - speed[i] / KMH) / change
        if -0.5 < begun < 0.25 and seconds(fixes, i, ahead) >= QUICK_STEP:
            return False
        if 0.25 <= begun <= 1.25:
            return True
    # A tracker that holds its speed does so again and again.
    first, last = within(fixes, i, NOISE_SPAN)
    stairs = 0
    for j in range(first + 1, last):
        stairs += not i <= j < ahead and speed[j - 1] == speed[j] != speed[j + 1]
    return stairs > 0


@row_kernel
def _is_undone(fixes: Array, readings: Array, i: int, ahead: int, circular: bool) -> bool:
    """Whether the change before or after takes most of this one back."""
    change = readings[ahead] - readings[i]
    before = readings[i] - readings[reach(fixes, i, READING_SPAN, -1)]
    after = readings[reach(fixes, ahead, READING_SPAN, 1)] - readings[ahead]
    if circular:
        change, before, after = turn(0.0, change), turn(0.0, before), turn(0.0, after)
    return bool(before / change < -0.5 or after / change < -0.5)


@kernel
def _less_flicker(change: float, deviation: float) -> float:
    """What is left of a change between two readings, each with this standard deviation."""
    return math.copysign(max(abs(change) - FLICKER * deviation, 0.0), change)


@kernel
def _less_noise(value: float, noise: float) -> float:
    """What is left of an acceleration from positions. Slight noise takes little off, and heavy noise its full size."""
    return math.copysign(max(abs(value) - noise * min(noise / HEAVY_NOISE, 1.0), 0.0), value)


@row_kernel
def _most_turn(path: Array, start: int, end: int, span: float) -> float:
    """The most radians that a heading can have turned between two fixes of the path, or NaN if it cannot tell."""
    if end == len(path):
        return np.nan
    first, last = reach(path, start, min(span, LEG_SPAN), -1), reach(path, end, min(span, LEG_SPAN), 1)
    if first == start or last == end or seconds(path, first, last) > 3 * DENSE_STEP or has_jump(path, first, last):
        return np.nan
    before, during, after = way(path, first, start), way(path, start, end), way(path, end, last)
    shortest = min(size(before), size(during), size(after))
    if shortest == 0:
        return np.nan
    # Chords cut corners, so a heading may well turn somewhat further than they do.
    return 1.5 * (angle(before, during) + angle(during, after)) + uncertainty(path, start, 0.0)[1] / shortest
