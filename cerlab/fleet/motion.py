"""Speed, heading and acceleration at each fix, from the tracker's own values or else from the positions.

Nothing here depends on a parameter, and a fix's values depend only on the fixes within `REACH` of it.
Step k leads from fix k - 1 to fix k. Times are microseconds; otherwise units are meters and seconds.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel
from cerlab.core.threads import in_parallel
from cerlab.fleet.fixes import Tracks, micros
from cerlab.geo.sphere import CHUNK, Array, Vector, arc, point

LONGEST_STEP = 600  # fixes further apart say nothing about each other
DENSE_STEP = 12  # fixes further apart say nothing about acceleration
REACH = 4 * LONGEST_STEP + 60
# Changes are measured over at least this long, which damps noise. Positions are noisier than a tracker's speed.
TRACKER_SPAN, POSITION_SPAN = 0.9, 3.9
REST_SPAN, JITTER = 20, 45  # at rest, the fixes within 20 s either way drift and scatter by less than 45 m
NEARBY = 10 * REST_SPAN  # like REACH, if no step counts for more than REST_SPAN
NOISE = 20  # a fix can be this far off without having jumped
REST_KMH = 4.0
STEERING_SPEED = 4.0  # below this a heading is mostly noise
TOP_SPEED, TOP_ACCELERATION = 90.0, 10.0  # beyond any road vehicle

# Why something that a fix says was not believed. A fix with several faults has the first.
SET_ASIDE = pl.Enum(["position jumps", "wrong speed", "held speed", "wrong heading", "held position"])

_MEASURES = ("speed_kmh", "heading_deg", "acceleration", "cornering", "step_m")


def add_motion(tracks: Tracks) -> Tracks:
    """The tracks with `speed_kmh` and `heading_deg` filled in, and five more columns.

    `acceleration` and `cornering` (m/s²) look ahead from the fix, `step_m` is the way from the fix before, and
    `stray` marks a position that jumps off the track. `set_aside` is null, or one of the reasons in `SET_ASIDE`.
    """
    fixes, firsts = tracks.fixes, tracks.firsts
    time = fixes.select(micros(fixes)).to_series().to_numpy()
    lat, lon, speed, heading = [fixes[column].to_numpy() for column in ("lat", "lon", "speed_kmh", "heading_deg")]
    found, stray = np.empty((len(_MEASURES), len(fixes))), np.zeros(len(fixes), np.bool_)

    def measure(vehicles: slice) -> None:
        _measure_vehicles(firsts[vehicles], time, lat, lon, speed, heading, found, stray)

    cuts = np.unique(np.r_[np.searchsorted(firsts, np.arange(0, len(fixes), CHUNK)), len(firsts) - 1])
    in_parallel(measure, [slice(first, last + 1) for first, last in pairwise(cuts)])
    columns = [pl.Series(name, values, nan_to_null=True) for name, values in zip(_MEASURES, found, strict=True)]
    set_aside = pl.when(pl.Series(stray)).then(pl.lit("position jumps", SET_ASIDE))
    return replace(tracks, fixes=fixes.with_columns(*columns, stray=stray, set_aside=set_aside))


@kernel
def _measure_vehicles(
    firsts: Array, time: Array, lat: Array, lon: Array, speed: Array, heading: Array, found: Array, stray: Array
) -> None:
    for vehicle in range(len(firsts) - 1):
        first, end = firsts[vehicle], firsts[vehicle + 1]
        for row in range(first + 1, end + 1):
            if row == end or time[row] - time[row - 1] > LONGEST_STEP * 1e6:
                rows = slice(first, row)
                _measure(time[rows], lat[rows], lon[rows], speed[rows], heading[rows], found[:, rows], stray[rows])
                first = row


@kernel
def _measure(time: Array, lat: Array, lon: Array, speed: Array, heading: Array, found: Array, stray: Array) -> None:
    """Fill in `found` and `stray` for one unbroken track."""
    points = np.empty((len(time), 3))
    for i in range(len(time)):
        points[i, 0], points[i, 1], points[i, 2] = point(lat[i], lon[i])
    jump = _find_jumps(time, points, stray)
    kmh, course, acceleration, cornering, step = found[0], found[1], found[2], found[3], found[4]
    for i in range(len(time)):
        kmh[i], course[i] = speed[i], heading[i]
        if math.isnan(speed[i] + heading[i]):
            arriving = _mean_velocity(time, points, jump, i)
            if math.isnan(speed[i]):
                resting = not _size(arriving) > JITTER and _at_rest(time, points, jump, i)
                kmh[i] = 0.0 if resting else 3.6 * _size(arriving)
            if math.isnan(heading[i]) and kmh[i] >= REST_KMH and _size(arriving) > 0:
                course[i] = _bearing(lat[i], lon[i], arriving)
        step[i] = 0.0
        if i > 0 and np.fmax(kmh[i - 1], kmh[i]) >= REST_KMH:
            step[i] = arc(_size(_way(points, i - 1, i)))
            if jump[i]:  # as far as the speeds allow
                hours = _seconds(time, i - 1, i) / 3600
                slower, faster = np.fmin(kmh[i - 1], kmh[i]), np.fmax(kmh[i - 1], kmh[i])
                step[i] = min(max(step[i], 1000 * slower * hours), 1000 * faster * hours)

    for i in range(len(time)):
        acceleration[i], cornering[i] = _change_by_tracker(time, kmh, speed, heading, i)
        if math.isnan(speed[i] + heading[i]):
            along, across = _change_by_positions(time, kmh, points, jump, i)
            acceleration[i] = along if math.isnan(speed[i]) else acceleration[i]
            cornering[i] = across if math.isnan(heading[i]) else cornering[i]

    # A wrong speed reading looks like an extreme change that is undone at once, a mistimed position like a mild one.
    before = np.nan
    for i in range(len(time)):
        now = acceleration[i]
        undone = max(0.4 * max(abs(before), abs(now)), 1.0) if math.isnan(speed[i]) else 0.8 * TOP_ACCELERATION
        if before * now < 0 and min(abs(before), abs(now)) > undone:
            acceleration[i - 1] = acceleration[i] = np.nan
        before = now


@kernel
def _change_by_tracker(time: Array, kmh: Array, speed: Array, heading: Array, i: int) -> tuple[float, float]:
    """The acceleration along and across the track, from the readings at fix i and just after."""
    ahead = _reach(time, i, TRACKER_SPAN, 1)
    span = _seconds(time, i, ahead)
    if span < TRACKER_SPAN or span > DENSE_STEP:
        return np.nan, np.nan
    turn = math.radians(abs(heading[ahead] - heading[i])) % (2 * math.pi)
    across = min(turn, 2 * math.pi - turn) * (kmh[i] + kmh[ahead]) / 7.2 / span
    steering = min(kmh[i], kmh[ahead]) > 3.6 * STEERING_SPEED
    return (speed[ahead] - speed[i]) / 3.6 / span, across if steering else np.nan


@kernel
def _change_by_positions(time: Array, kmh: Array, points: Array, jump: Array, i: int) -> tuple[float, float]:
    """The same from the velocities with which the vehicle reaches and leaves fix i."""
    behind, ahead = _reach(time, i, POSITION_SPAN, -1), _reach(time, i, POSITION_SPAN, 1)
    back, forth = _seconds(time, behind, i), _seconds(time, i, ahead)
    if min(back, forth) < POSITION_SPAN or max(back, forth) > DENSE_STEP or jump[behind + 1 : ahead + 1].any():
        return np.nan, np.nan
    old, new, span = _velocity(time, points, behind, i), _velocity(time, points, i, ahead), (back + forth) / 2
    along = (_size(new) - _size(old)) / span if max(kmh[i], kmh[ahead]) > 0 else 0.0
    if min(_size(old), _size(new), kmh[i] / 3.6) > STEERING_SPEED:
        return along, _angle(old, new) * (_size(old) + _size(new)) / 2 / span
    return along, np.nan


@kernel
def _find_jumps(time: Array, points: Array, stray: Array) -> Array:
    """Which steps leave the course that the vehicle kept before and after them. Also fills in `stray`."""
    last = len(time) - 1
    jump = np.zeros(last + 1, np.bool_)
    for k in range(1, last + 1):
        seconds, now = _seconds(time, k - 1, k), _velocity(time, points, k - 1, k)
        # Less than this is noise, or too little to pass for a maneuver.
        slack = max(NOISE / seconds, 1.2 * seconds)
        before = _velocity(time, points, k - 2, k - 1) if k > 1 else now
        after = _velocity(time, points, k, k + 1) if k < last else now
        off_before, off_after = _apart(now, before), _apart(now, after)
        if _size(now) > TOP_SPEED + NOISE / seconds:
            jump[k] = True
        elif k == 1 or k == last:  # with one neighbor only, a sudden gain in speed is unconfirmed
            gain = _size(now) - min(_size(before), _size(after))
            jump[k] |= gain > 2 * slack or max(off_before, off_after) > max(slack, TOP_ACCELERATION * seconds)
        else:
            jump[k] |= min(off_before, off_after) > max(slack, 2 * _apart(before, after))
        if k < last and off_after > 2 * max(NOISE / seconds, min(slack, 15)):
            # Is the track smooth without fix k?
            bridge = _velocity(time, points, k - 1, k + 1)
            beyond = _velocity(time, points, k + 1, k + 2) if k + 1 < last else bridge
            before = before if k > 1 else bridge
            if (
                last > 2
                and 2 * _apart(bridge, before) < _apart(now, before)
                and 2 * _apart(bridge, beyond) < _apart(after, beyond)
            ):
                jump[k] = jump[k + 1] = True
    for i in range(last + 1):
        stray[i] = last > 0 and jump[max(i, 1)] and jump[min(i + 1, last)]
        if stray[i] and 0 < i < last:
            detour = _size(_way(points, i - 1, i)) + _size(_way(points, i, i + 1)) - _size(_way(points, i - 1, i + 1))
            stray[i] = detour > JITTER
    return jump


@kernel
def _mean_velocity(time: Array, points: Array, jump: Array, i: int) -> Vector:
    """Over the steps that lead up to fix i, or on from it at the start of a track, leaving out jumps."""
    first = _reach(time, i, POSITION_SPAN, -1)
    if jump[first + 1 : i + 1].any():
        first = _reach(time, i, DENSE_STEP, -1)
    last = max(i, _reach(time, first, POSITION_SPAN, 1))
    x = y = z = seconds = 0.0
    for k in range(first + 1, last + 1):
        if not jump[k]:
            way = _way(points, k - 1, k)
            x, y, z, seconds = x + way[0], y + way[1], z + way[2], seconds + _seconds(time, k - 1, k)
    if seconds == 0 or 2 * seconds < _seconds(time, first, last):
        return np.nan, np.nan, np.nan
    return x / seconds, y / seconds, z / seconds


@kernel
def _at_rest(time: Array, points: Array, jump: Array, i: int) -> bool:
    """Whether the fixes around fix i scatter about one spot, judged by a straight line fitted through them."""
    first, last = _reach(time, i, REST_SPAN, -1), _reach(time, i, REST_SPAN, 1)
    count, span = last - first + 1, _seconds(time, first, last)
    x = y = z = sx = sy = sz = st = stt = stx = sty = stz = squares = known = 0.0
    for k in range(first + 1, last + 1):
        way, t = _way(points, k - 1, k), _seconds(time, first, k)
        if not (jump[k] and _size(way) > 2 * JITTER):
            x, y, z, known = x + way[0], y + way[1], z + way[2], known + _seconds(time, k - 1, k)
        sx, sy, sz, st, stt = sx + x, sy + y, sz + z, st + t, stt + t * t
        stx, sty, stz, squares = stx + t * x, sty + t * y, stz + t * z, squares + x * x + y * y + z * z
    if known <= span / 2:
        return False
    slope = _size((stx - st * sx / count, sty - st * sy / count, stz - st * sz / count)) / (stt - st * st / count)
    scatter = squares / count - (_size((sx, sy, sz)) / count) ** 2
    return slope * span < min(JITTER, 3 * span) and scatter < (JITTER / 2) ** 2


@kernel
def _reach(time: Array, i: int, seconds: float, direction: int) -> int:
    """The nearest fix at least `seconds` from fix i in the direction -1 or 1, or else the end of the track."""
    j = i
    while 0 <= j + direction < len(time) and abs(time[j] - time[i]) < seconds * 1e6:
        j += direction
    return j


@kernel
def _seconds(time: Array, i: int, j: int) -> float:
    return float(time[j] - time[i]) / 1e6


@kernel
def _way(points: Array, i: int, j: int) -> Vector:
    return points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]


@kernel
def _velocity(time: Array, points: Array, i: int, j: int) -> Vector:
    (x, y, z), rate = _way(points, i, j), 1 / _seconds(time, i, j)
    return x * rate, y * rate, z * rate


@kernel
def _size(a: Vector) -> float:
    return math.sqrt(a[0] ** 2 + a[1] ** 2 + a[2] ** 2)


@kernel
def _apart(a: Vector, b: Vector) -> float:
    return _size((a[0] - b[0], a[1] - b[1], a[2] - b[2]))


@kernel
def _angle(a: Vector, b: Vector) -> float:
    return math.acos(max(-1.0, min((a[0] * b[0] + a[1] * b[1] + a[2] * b[2]) / _size(a) / _size(b), 1.0)))


@kernel
def _bearing(lat: float, lon: float, way: Vector) -> float:
    """Degrees clockwise from north."""
    lat, lon = math.radians(lat), math.radians(lon)
    east = way[1] * math.cos(lon) - way[0] * math.sin(lon)
    north = way[2] * math.cos(lat) - (way[0] * math.cos(lon) + way[1] * math.sin(lon)) * math.sin(lat)
    return math.degrees(math.atan2(east, north)) % 360
