"""The states of the hidden Markov model: where on the network each fix may have been taken, or else off it.

A state's weight is the likelihood of the fix, summed along its edge. So it does not matter where a road is cut into
edges, and a road that only ends near the fix weighs less than one that passes it.
"""

import math

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.core.time import MICROS
from cerlab.geo.gps import KMH
from cerlab.geo.places import bucket_of
from cerlab.geo.roads.network import CELL_REACH_M, NO_EDGE, SEARCH_M, Network
from cerlab.geo.sphere import EARTH_RADIUS, Array, Vector, point
from cerlab.geo.vectors import cross, distance, dot, minus, vector

# A fix scatters like Student's t with 5 degrees of freedom, whose tails allow for reflections among buildings.
SCATTER_M = 7.5
LANES_M = 5.0  # An offset up to this may be the lane, the map or a lasting error of GPS. It is no evidence.
OFF_ROAD = 0.01  # the weight of being on no road; that of a road passing at 37 m
WRONG_HEADING = 0.1  # the weight of a road that points another way than the heading
OFF_ROAD_HEADING = 0.3  # and that of a heading where any is possible
TOO_FAST = 0.5  # the least weight of a road that is rarely driven so fast
NEGLIGIBLE = 0.008  # of the weight of the best state
MOST_STATES = 20

NEIGHBOR_S = 60  # Fixes further apart do not check each other's heading or give a pace.
PACE_S = 5  # seconds either way over which positions give a pace that their noise does not swamp
STEERING_KMH = 10.0  # Below this a heading is mostly noise.

FIX = np.dtype(
    [
        ("micros", "i8"),
        ("lat", "f8"),
        ("lon", "f8"),
        ("speed", "f8"),  # the readings, in km/h and degrees, or NaN
        ("heading", "f8"),
        ("step", "f8"),  # seconds since the vehicle's last fix, or infinite
    ]
)
# The `spot` is `offset` meters along the `edge`, and the fix is `aside` meters to the left of it.
STATE = np.dtype([("spot", "f8", 3), ("offset", "f8"), ("aside", "f8"), ("weight", "f8"), ("edge", "i8")])
_SPREAD = 5 * SCATTER_M**2


@kernel
def find_states(network: Network, fixes: Array) -> tuple[Array, Array, Array]:
    """The points of the `fixes`, their states, and where each fix's states begin. A fix's first is the one off road."""
    points = np.empty((len(fixes), 3))
    for row in range(len(fixes)):
        points[row, 0], points[row, 1], points[row, 2] = point(fixes[row].lat, fixes[row].lon)
    states, firsts = np.empty(len(fixes) * MOST_STATES, STATE), np.zeros(len(fixes) + 1, np.int64)
    found = np.empty(256, STATE)
    for row in range(len(fixes)):
        here = vector(points[row])
        bucket = bucket_of(here, CELL_REACH_M, network.cell_starts)
        nearby = network.cell_copies[network.cell_starts[bucket] : network.cell_starts[bucket + 1]]
        if len(found) < 2 * len(nearby):
            found = np.empty(2 * len(nearby), STATE)
        heading = _heading(fixes, points, row)
        count = _measure(network, nearby, here, heading, found)
        _weigh_by_pace(network.edges, _pace(fixes, points, row), found[:count])
        off_road = states[firsts[row]]
        off_road.edge, off_road.weight = NO_EDGE, OFF_ROAD * (OFF_ROAD_HEADING if dot(heading, heading) else 1)
        firsts[row + 1] = firsts[row] + _keep_best(found[:count], states[firsts[row] : firsts[row] + MOST_STATES])
    return points, states[: firsts[-1]], firsts


@row_kernel
def _neighbors(fixes: Array, row: int) -> tuple[int, int]:
    """The fixes some seconds before and after a `row`, or that row itself if there are none."""
    before, seconds = row, 0.0
    while before > 0 and seconds < PACE_S and seconds + fixes[before].step < NEIGHBOR_S:
        seconds += fixes[before].step
        before -= 1
    after, seconds = row, 0.0
    while after + 1 < len(fixes) and seconds < PACE_S and seconds + fixes[after + 1].step < NEIGHBOR_S:
        after += 1
        seconds += fixes[after].step
    return before, after


@row_kernel
def _pace(fixes: Array, points: Array, row: int) -> float:
    """Roughly the speed at a fix, in km/h."""
    if not math.isnan(fixes[row].speed):
        return float(fixes[row].speed)
    before, after = _neighbors(fixes, row)
    seconds = (fixes[after].micros - fixes[before].micros) / MICROS
    return KMH * distance(vector(points[after]), vector(points[before])) / seconds if seconds else 0.0


@row_kernel
def _heading(fixes: Array, points: Array, row: int) -> Vector:
    """The direction in space of a heading that can be believed, or else no direction."""
    fix = fixes[row]
    if not (fix.speed >= STEERING_KMH and fix.heading > 0):  # Trackers write 0 or -1 if they do not know it.
        return 0.0, 0.0, 0.0
    lat, lon, angle = math.radians(fix.lat), math.radians(fix.lon), math.radians(fix.heading)
    east, north = math.sin(angle), math.cos(angle)
    inward = north * math.sin(lat)
    x, y = -east * math.sin(lon) - inward * math.cos(lon), east * math.cos(lon) - inward * math.sin(lon)
    heading = x, y, north * math.cos(lat)
    before, after = _neighbors(fixes, row)
    for start, end in (before, row), (row, after):
        course = minus(vector(points[end]), vector(points[start]))
        if dot(course, heading) > 0.5 * math.sqrt(dot(course, course)):  # within 60 degrees
            return heading
    return heading if before == after else (0.0, 0.0, 0.0)


@row_kernel
def _measure(network: Network, nearby: Array, here: Vector, heading: Vector, found: Array) -> int:
    """Fills `found` with a state for each edge of the `nearby` pieces, and counts them."""
    count = 0
    for copy in range(len(nearby)):
        to_middle = minus(vector(nearby[copy]), here)
        is_repeat = copy > 0 and nearby[copy, 3] == nearby[copy - 1, 3]  # Cells share buckets.
        if is_repeat or dot(to_middle, to_middle) > CELL_REACH_M**2:
            continue
        piece = network.pieces[int(nearby[copy, 3])]
        direction, from_start = vector(piece.direction), minus(here, vector(piece.start))
        along = dot(from_start, direction)
        aside = dot(cross(direction, from_start), here) / EARTH_RADIUS
        if aside**2 + max(-along, along - piece.length, 0.0) ** 2 > SEARCH_M**2:
            continue
        weight, shift = _likelihood(abs(aside), -along, piece.length - along)
        along = min(max(along + shift, 0.0), piece.length)
        for edge, sign in (piece.forward, 1), (piece.backward, -1):
            if edge == NO_EDGE:
                continue
            slot = _slot(found, count, edge)
            count = max(count, slot + 1)
            share = weight * _agreement(heading, direction, sign)
            offset = piece.offset + along if sign > 0 else network.edges[edge].length - piece.offset - along
            state = found[slot]
            state.weight += share
            state.offset += share * offset
            state.aside += share * sign * aside
            for axis in range(3):
                state.spot[axis] += share * (piece.start[axis] + along * piece.direction[axis])
    for state in found[:count]:
        state.offset /= state.weight
        state.aside /= state.weight
        for axis in range(3):
            state.spot[axis] /= state.weight
    return count


@row_kernel
def _slot(found: Array, count: int, edge: int) -> int:
    """Where an `edge` is among the `count` states, or a fresh place. A stretch's pieces come one after the other."""
    for slot in range(max(count - 2, 0), count):
        if found[slot].edge == edge:
            return slot
    fresh = found[count]
    fresh.edge, fresh.weight, fresh.offset, fresh.aside = edge, 0.0, 0.0, 0.0
    fresh.spot[0] = fresh.spot[1] = fresh.spot[2] = 0.0
    return count


@row_kernel
def _likelihood(across: float, start: float, end: float) -> tuple[float, float]:
    """The integral of the scatter's density along a piece, and the mean place on it.

    The piece passes `across` meters from the fix, and `start`, `end` and the mean count from abreast of the fix. An
    endless road through the fix gives 1.
    """
    width = _SPREAD + max(across - LANES_M, 0.0) ** 2
    to_start, to_end = 1 / math.sqrt(width + start**2), 1 / math.sqrt(width + end**2)
    share = max(_cumulative(end * to_end) - _cumulative(start * to_start), 1e-12)
    moment = 3 / 16 * width**3 * (to_start**5 - to_end**5)
    return share * (_SPREAD / width) ** 3, moment / share


@row_kernel
def _cumulative(sine: float) -> float:
    return 15 / 16 * (sine - 2 / 3 * sine**3 + sine**5 / 5)


@row_kernel
def _agreement(heading: Vector, direction: Vector, sign: int) -> float:
    """The weight of driving in a `direction`. It falls off like a normal density with a deviation of 20 degrees."""
    if not dot(heading, heading):
        return 1.0
    return WRONG_HEADING + (1 - WRONG_HEADING) * ((1 + sign * dot(heading, direction)) / 2) ** 16


@row_kernel
def _weigh_by_pace(edges: Array, pace: float, found: Array) -> None:
    for state in found:
        fast = edges[state.edge].fast
        if pace > fast:
            state.weight *= max((fast / pace) ** 2, TOO_FAST)


@row_kernel
def _keep_best(found: Array, kept: Array) -> int:
    """Adds the heaviest of the `found` states to the one that is `kept` already, as far as there is room; the count."""
    least = kept[0].weight
    for state in found:
        least = max(least, state.weight)
    least *= NEGLIGIBLE
    count = 1
    for slot in range(len(found)):
        if found[slot].weight < least:
            continue
        if count < len(kept):
            kept[count] = found[slot]
            count += 1
            continue
        lightest = 1
        for other in range(2, count):
            if kept[other].weight < kept[lightest].weight:
                lightest = other
        if kept[lightest].weight < found[slot].weight:
            kept[lightest] = found[slot]
    return count
