"""From a frame of tracks to the motion at each fix."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel, row_kernel
from cerlab.core.threads import in_parallel
from cerlab.core.time import MICROS
from cerlab.fleet.fixes import Tracks
from cerlab.fleet.motion.flicker import flicker, held_to_steady_way, peak_margin, supported_speed
from cerlab.fleet.motion.frozen import mark_frozen
from cerlab.fleet.motion.lone import lone_speed, mark_lone_faults
from cerlab.fleet.motion.maneuvers import GENTLE, by_headings, by_positions, by_speeds, next_reading
from cerlab.fleet.motion.noise import grid, mark_noise
from cerlab.fleet.motion.path import LONGEST_HOLD, find_path, is_stray, travel
from cerlab.fleet.motion.peaks import ESTIMATE, KEPT_UP, WIDEST_MARGIN, confirmed
from cerlab.fleet.motion.readings import HEADING_SLACK, SPIKE, is_code, is_held_speed, is_wrong_heading, is_wrong_speed
from cerlab.fleet.motion.speeds import HOP_SPEED, WALKING_SPEED, Speed, is_hop, leg_at, looks_ahead, speed_at
from cerlab.fleet.motion.track import (
    DENSE_STEP,
    FIX,
    FROZEN,
    HELD_POSITION,
    HELD_SPEED,
    JITTER,
    LEG_SPAN,
    LONGEST_STEP,
    REST_KMH,
    SET_ASIDE,
    SLOWEST_RHYTHM,
    SOUND,
    STEERING_SPEED,
    STRAY,
    WRONG_HEADING,
    WRONG_SPEED,
    bearing,
    meters,
    reach,
    seconds,
    turn,
    velocity,
)
from cerlab.geo.gps import KMH
from cerlab.geo.sphere import CHUNK, Array, arc, point
from cerlab.geo.vectors import size

NEARBY, LONG_STEP = 400 + 2 * KEPT_UP, 20  # like REACH, if no step counts for more than a long one; see `toward_nearby`
LIKELY_FACTOR = 1.015  # A speed is given as at most this much of the least, or noise would inflate top speeds.
CREEPING_KMH = 0.5  # a slower reading is a standstill's

_MEASURES = ("speed_kmh", "heading_deg", "acceleration", "cornering", "step_m", "sure_kmh")
_SPEED, _HEADING, _ACCELERATION, _CORNERING, _STEP, _SURE = range(len(_MEASURES))  # their rows in `found`


def add_motion(tracks: Tracks) -> Tracks:
    """The tracks with the motion at each fix.

    Args:
        tracks: Checked fixes, in order.

    Returns:
        The tracks with these columns. A measure is null where the fixes cannot tell.
        `speed_kmh`, `heading_deg`: The tracker's own if they are believed, or else what the positions support.
        `sure_kmh`: The speed without the peaks that noise can explain, which is what rules compare with limits.
        `acceleration`, `cornering`: In m/s², looking ahead from the fix.
        `has_speed_reading`: Whether the tracker gave a speed.
        `looks_ahead`: Whether a speed from the positions is that of the step after the fix, as for a slow tracker.
        `step_m`: The way from the fix before.
        `stray`: Whether the position is not the vehicle's, as it jumps off the track or the tracker is frozen.
        `set_aside`: Null, or the reason in `SET_ASIDE` why a reading or the position was not believed.
    """
    fixes, firsts = tracks.fixes, tracks.firsts
    time = tracks.micros
    lat, lon = fixes["lat"].to_numpy(), fixes["lon"].to_numpy()
    found, faults = np.empty((len(_MEASURES), len(fixes))), np.full(len(fixes), SOUND, np.uint8)
    ahead = np.zeros(len(fixes), np.bool_)
    found[_SPEED], found[_HEADING] = fixes["speed_kmh"].to_numpy(), fixes["heading_deg"].to_numpy()
    # Kernels are compiled again for each kind of array, and these can come writable or not.
    time.flags.writeable = lat.flags.writeable = lon.flags.writeable = False

    def measure(vehicles: slice) -> None:
        _measure_vehicles(firsts[vehicles], time, tracks.sharers, lat, lon, found, faults, ahead)

    cuts = np.unique(np.r_[np.searchsorted(firsts, np.arange(0, len(fixes), CHUNK)), len(firsts) - 1])
    in_parallel(measure, [slice(first, last + 1) for first, last in pairwise(cuts)])
    columns = [pl.Series(name, values, nan_to_null=True) for name, values in zip(_MEASURES, found, strict=True)]
    set_aside = pl.Series([*SET_ASIDE.categories, None], dtype=SET_ASIDE).gather(faults)
    stray = (faults == STRAY) | (faults == FROZEN)
    columns += [fixes["speed_kmh"].is_not_null().alias("has_speed_reading"), pl.Series("looks_ahead", ahead)]
    return replace(tracks, fixes=fixes.with_columns(*columns, stray=stray, set_aside=set_aside))


def toward_nearby(step: pl.Expr, repeats: pl.Expr) -> pl.Expr:
    """How much a step counts toward `NEARBY`. A long step, or a held position, hides what lies behind it.

    Args:
        step: Its length in microseconds.
        repeats: Whether it ends at the very position where it began.

    Returns:
        Microseconds.
    """
    return pl.when(repeats).then(step // (LONGEST_HOLD // LONG_STEP)).otherwise(step).clip(0, LONG_STEP * MICROS)


@kernel
def _measure_vehicles(
    firsts: Array, time: Array, sharers: Array, lat: Array, lon: Array, found: Array, faults: Array, ahead: Array
) -> None:
    for vehicle in range(len(firsts) - 1):
        rows = slice(firsts[vehicle], firsts[vehicle + 1])
        _measure_vehicle(time[rows], sharers[rows], lat[rows], lon[rows], found[:, rows], faults[rows], ahead[rows])


@kernel
def _measure_vehicle(
    time: Array, sharers: Array, lat: Array, lon: Array, found: Array, faults: Array, ahead: Array
) -> None:
    """Fills in `found`, which comes with the readings, `faults` and who looks `ahead`, for one vehicle."""
    first = 0
    while first < len(time):
        end, is_lone = _next_run(time, first)
        rows = slice(first, end)
        fixes = _as_track(time[rows], sharers[rows], lat[rows], lon[rows], found[_SPEED, rows])
        if is_lone:
            mark_lone_faults(fixes, found[_SPEED, rows].copy(), faults[rows])
            for row in range(first, end):
                is_read = faults[row] == SOUND and not math.isnan(found[_SPEED, row])
                speed = found[_SPEED, row] if is_read else lone_speed(time, lat, lon, row)
                found[_SPEED, row] = found[_SURE, row] = speed
                found[_ACCELERATION, row], found[_CORNERING, row], found[_STEP, row] = np.nan, np.nan, 0.0
        else:
            _measure(fixes, lat[rows], lon[rows], found[:, rows], faults[rows], ahead[rows])
        for row in range(first, end):
            if faults[row] == FROZEN:
                found[:, row], found[_STEP, row] = np.nan, 0.0
        first = end


@row_kernel
def _next_run(time: Array, first: int) -> tuple[int, bool]:
    """Where the unbroken track that begins at fix `first` ends, or else the run of lone fixes; and which it is."""
    is_lone, end = not _is_followed(time, first, LONGEST_STEP), first + 1
    if is_lone:
        while _is_followed(time, end - 1, SLOWEST_RHYTHM) and not _is_followed(time, end, LONGEST_STEP):
            end += 1
    else:
        while _is_followed(time, end - 1, LONGEST_STEP):
            end += 1
    return end, is_lone


@row_kernel
def _is_followed(time: Array, row: int, within: int) -> bool:
    return bool(row + 1 < len(time) and time[row + 1] - time[row] <= within * MICROS)


@kernel
def _as_track(time: Array, sharers: Array, lat: Array, lon: Array, speed: Array) -> Array:
    fixes = np.zeros(len(time), FIX)
    for i in range(len(time)):
        fixes[i].time, fixes[i].grid = time[i], grid(lat[i], lon[i])
        fixes[i].x, fixes[i].y, fixes[i].z = point(lat[i], lon[i])
        fixes[i].has_speed, fixes[i].sharers = not math.isnan(speed[i]), sharers[i]
    return fixes


@kernel
def _measure(fixes: Array, lat: Array, lon: Array, found: Array, faults: Array, ahead: Array) -> None:
    """The same as `_measure_vehicle` for one unbroken track."""
    path, nodes = find_path(fixes)
    mark_noise(path)
    given = found[_SPEED].copy()
    speed, heading = _believed(fixes, path, nodes, lat, lon, given, found[_HEADING].copy(), faults)
    noise = flicker(fixes, path, nodes, speed, speed, False)
    for i in range(len(fixes)):
        ahead[i] = not fixes[i].held and looks_ahead(path, nodes[i])
    estimates, likeliest = _estimates(fixes, path, nodes, speed, noise, ahead)
    kmh, course = confirmed(fixes, estimates), heading.copy()
    for i in range(len(fixes)):
        k = nodes[i]
        if k < len(path) and math.isnan(heading[i]) and kmh[i] >= CREEPING_KMH:
            first, last = leg_at(path, k, LEG_SPAN)
            leg, _ = travel(path, first, last)
            course[i] = bearing(lat[i], lon[i], leg) if size(leg) > 0 else np.nan
    along, across = _maneuvers(fixes, path, nodes, given, speed, noise, heading, kmh)
    steps = _steps(fixes, path, nodes, speed, likeliest)
    _add_hops(fixes, path, nodes, speed, kmh, steps)
    mark_frozen(fixes, given, faults)
    for i in range(len(fixes)):  # Numba copies whole rows more slowly than this.
        is_as_read = noise[i] == 0 and kmh[i] == speed[i]
        found[_SURE, i] = held_to_steady_way(fixes, speed, i) if is_as_read else kmh[i]
        found[_SPEED, i] = np.fmax(kmh[i], min(estimates[i].middle, estimates[i].least * LIKELY_FACTOR))
        found[_ACCELERATION, i], found[_CORNERING, i] = along[i], across[i]
        found[_HEADING, i], found[_STEP, i] = course[i], steps[i]


@kernel
def _estimates(
    fixes: Array, path: Array, nodes: Array, speed: Array, noise: Array, ahead: Array
) -> tuple[Array, Array]:
    """Each fix's `ESTIMATE`, from its reading or else from the path, and the likeliest m/s with which it is reached."""
    estimates, likeliest = np.empty(len(fixes), ESTIMATE), speed / KMH
    known, found = -1, Speed(np.nan, np.nan, np.nan, 0.0)
    for i in range(len(fixes)):
        least, most, margin, k = speed[i], speed[i], 0.0, nodes[i]
        if noise[i] > 0 and not math.isnan(speed[i]):
            least, most = supported_speed(fixes, speed, i, noise[i])
            margin = peak_margin(fixes, i, noise[i])
        elif math.isnan(speed[i]) and k < len(path):
            if known != k:
                known, found = k, speed_at(path, k)
            likeliest[i] = found.likeliest
            if ahead[i]:
                known, found = k + 1, speed_at(path, k + 1)
            least, most, margin = found.least * KMH, found.most * KMH, found.margin * KMH
        estimates[i].least, estimates[i].margin = least, margin
        estimates[i].middle = least + min((most - least) / 2, WIDEST_MARGIN) if margin > 0 else least
    return estimates, likeliest


@kernel
def _add_hops(fixes: Array, path: Array, nodes: Array, speed: Array, kmh: Array, steps: Array) -> None:
    """Where a vehicle drove from one reading of rest to the next, the first fix is moving and the way counts."""
    has_rested = speed[0] < REST_KMH  # ever since the last new position
    for i in range(1, len(fixes)):
        is_resting = speed[i] < REST_KMH
        if has_rested and is_resting and not fixes[i].held and is_hop(path, nodes[i]):
            leap = meters(fixes, i - 1, i)
            mean_kmh = leap / seconds(fixes, i - 1, i) * KMH
            if mean_kmh > REST_KMH + max(speed[i - 1], speed[i]):
                kmh[i - 1], steps[i] = min(mean_kmh, HOP_SPEED * KMH), arc(leap)
        has_rested = is_resting and (has_rested or not fixes[i].held)


@kernel
def _believed(
    fixes: Array, path: Array, nodes: Array, lat: Array, lon: Array, speed: Array, heading: Array, faults: Array
) -> tuple[Array, Array]:
    """The speeds and headings, with NaN for those that are set aside. Also fills in the faults."""
    sound_speed, sound_heading, last = speed.copy(), heading.copy(), len(fixes) - 1
    for i in range(last + 1):
        before, after, k = max(i - 1, 0), min(i + 1, last), nodes[i]
        fault = HELD_POSITION if fixes[i].held else SOUND
        # Most readings are much like their neighbors, and need no closer look.
        swing = max(abs(turn(heading[before], heading[i])), abs(turn(heading[i], heading[after])))
        is_steering = swing > HEADING_SLACK and not fixes[i].held
        if is_steering and is_wrong_heading(path, k, lat[i], lon[i], heading[i]):
            fault, sound_heading[i] = WRONG_HEADING, np.nan
        is_smooth = abs(speed[i] - speed[before]) < SPIKE and abs(speed[i] - speed[after]) < SPIKE
        other = before if i > 0 else after
        repeats = other != i and speed[i] == speed[other]
        if repeats and is_smooth:  # It may be one of a run of wrong readings.
            is_smooth = abs(size(velocity(fixes, other, i)) * KMH - speed[i]) < SPIKE
        is_suspect = not (is_smooth or math.isnan(speed[i]))
        if repeats and is_held_speed(fixes, path, nodes, speed, i):
            fault, sound_speed[i] = HELD_SPEED, np.nan
        elif is_code(path, k, speed[i]) or (is_suspect and is_wrong_speed(fixes, path, nodes, speed, i)):
            fault, sound_speed[i] = WRONG_SPEED, np.nan
        near = k - fixes[i].held
        faults[i] = STRAY if path[min(max(near, 1), len(path) - 1)].jump and is_stray(path, near) else fault
    return sound_speed, sound_heading


@kernel
def _maneuvers(
    fixes: Array, path: Array, nodes: Array, given: Array, speed: Array, noise: Array, heading: Array, kmh: Array
) -> tuple[Array, Array]:
    """The acceleration and the cornering at each fix, from the readings where there are any."""
    along, across, plotted = np.full(len(fixes), np.nan), np.full(len(fixes), np.nan), np.zeros(len(fixes), np.bool_)
    heading_noise = flicker(fixes, path, nodes, heading, kmh, True)
    for i in range(len(fixes) - 1):
        if seconds(fixes, i, i + 1) > DENSE_STEP:
            continue
        ahead = next_reading(fixes, i, noise[i] / KMH)
        has_speeds = ahead > i and not math.isnan(speed[i] + speed[ahead])
        if has_speeds:
            along[i] = by_speeds(fixes, path, nodes, given, i, ahead, noise[i])
        ahead = next_reading(fixes, i, math.radians(heading_noise[i]) * kmh[i] / KMH if heading_noise[i] else 0.0)
        has_headings = ahead > i and not math.isnan(heading[i] + heading[ahead])
        if has_headings and min(kmh[i], kmh[ahead]) > STEERING_SPEED * KMH:
            mean_speed = (kmh[i] + kmh[ahead]) / 2 / KMH
            across[i] = by_headings(fixes, path, nodes, heading, i, ahead, mean_speed, heading_noise[i])
            # A heading that never changes may be stuck, and would hide every corner.
            has_headings = not math.isnan(across[i]) and not _is_constant(fixes, heading, i)
        if not (has_speeds and has_headings):
            forward, sideways = by_positions(path, nodes[i] - fixes[i].held)
            if not has_speeds:
                is_parked = max(kmh[i], kmh[i + 1]) < WALKING_SPEED * KMH
                along[i], plotted[i] = 0.0 * forward if is_parked else forward, True
            if not has_headings and kmh[i] > STEERING_SPEED * KMH:
                across[i] = np.fmax(across[i], sideways)
    _drop_undone(along, plotted)
    return along, across


@kernel
def _drop_undone(along: Array, plotted: Array) -> None:
    """Drops the accelerations from positions that are largely undone at once, as one mistimed position makes them."""
    before = np.nan
    for i in range(len(along)):
        now = along[i]
        smaller, larger = min(abs(before), abs(now)), max(abs(before), abs(now))
        if plotted[i] and before * now < 0 and smaller > max(larger / 3, 2 * GENTLE):
            along[i - 1] = along[i] = np.nan
        before = now


@row_kernel
def _is_constant(fixes: Array, readings: Array, i: int) -> bool:
    """Whether the readings stay the same for a dense step either side of fix i."""
    if readings[i] != readings[i + 1]:
        return False
    for j in range(reach(fixes, i, DENSE_STEP, -1), reach(fixes, i, DENSE_STEP, 1) + 1):
        if readings[j] != readings[i]:
            return False
    return True


@kernel
def _steps(fixes: Array, path: Array, nodes: Array, speed: Array, likeliest: Array) -> Array:
    """The meters from the fix before. They rest on the likeliest speeds, since caution would shorten every trip."""
    steps = np.zeros(len(fixes))
    for i in range(1, len(fixes)):
        k, step = nodes[i], seconds(fixes, i - 1, i)
        is_held = fixes[i].held or fixes[i - 1].held
        if math.isnan(speed[i]):
            covered = likeliest[i] * step
        elif step > DENSE_STEP and not (is_held or path[k].jump):
            covered = meters(fixes, i - 1, i)
            if covered < JITTER and speed[i] < CREEPING_KMH:
                covered = 0.0
        else:
            # Over a short step the readings are more exact than the positions, which only choose between them.
            earlier = likeliest[i - 1] if step <= DENSE_STEP else speed[i - 1] / KMH
            slower, faster = np.fmin(earlier, likeliest[i]), np.fmax(earlier, likeliest[i])
            covered = (slower + faster) / 2 * step
            if not is_held and meters(fixes, i - 1, i) > 0:
                covered = min(max(meters(fixes, i - 1, i), slower * step), faster * step)
            if faster * KMH < CREEPING_KMH:
                covered = 0.0
            elif faster < WALKING_SPEED and k < len(path):  # A parked tracker's readings flicker about this much.
                covered = np.fmin(covered, speed_at(path, k).likeliest * step)
        if covered > 0:
            steps[i] = arc(covered) if step > DENSE_STEP else covered
    return steps
