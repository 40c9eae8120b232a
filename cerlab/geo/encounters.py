"""When things that move were near each other: a join in space and time.

A track is made of legs, along which it moves evenly. Time is cut into slabs, and the legs of one track in one slab
make a visit. Each slab is cut into bands, and a sweep along each band finds the visits whose boxes meet. Only their
legs are compared. The answer for two legs rests on nothing else, so it is the same however the time is cut.

Times are microseconds, and points are meters from the center of the Earth.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from cerlab.core.compiled import is_set, kernel, long_kernel, row_kernel
from cerlab.core.errors import LimitError
from cerlab.core.intervals import merge, spread
from cerlab.core.stopping import Stop
from cerlab.core.time import LATEST, MICROS
from cerlab.geo.sphere import EARTH_RADIUS, Array, Vector, degrees
from cerlab.geo.vectors import distance, dot, minus, plus, scaled, vector

MAX_ENCOUNTERS = 10_000_000
_LONGEST_LEG_M = 2000  # A straight line of this length runs 8 cm below the surface. Longer legs are divided.
_SHORTEST_SLAB = 30 * MICROS  # Shorter slabs would make more boxes, and hardly fewer candidates.
_VISITS_AT_A_TIME = 2**14  # Slabs are sorted in batches of about this size, which stay in the processor's cache.
_CANDIDATES = 2**20  # about so many pairs of visits are held at a time

LEG = np.dtype([("track", np.int64), ("start", np.int64), ("end", np.int64), ("origin", "f8", 3), ("goal", "f8", 3)])
_SPAN = {"track": pl.Int64, "other": pl.Int64, "start": pl.Int64, "end": pl.Int64}
_CLOSEST = {"closest_m": pl.Float64, "lat": pl.Float64, "lon": pl.Float64}


class _Visits(NamedTuple):
    """For each visit, sorted by slab and track: its `first` leg, the one `after` its last, and its flat `box`."""

    slab: Array
    first: Array
    after: Array
    box: Array


def make_legs(track: Array, start: Array, end: Array, origin: Array, goal: Array) -> Array:
    """Legs along the great circles from each `origin` to its `goal`. They must come sorted by `track` and `start`."""
    pieces = (np.linalg.norm(goal - origin, axis=1) // _LONGEST_LEG_M).astype(np.int64) + 1
    whole, piece = spread(np.zeros_like(pieces), pieces)
    legs = np.empty(len(whole), LEG)
    legs["track"], legs["start"], legs["end"] = track[whole], start[whole], end[whole]
    legs["origin"], legs["goal"] = origin[whole], goal[whole]
    divided = np.flatnonzero(pieces[whole] > 1)
    whole, piece = whole[divided], piece[divided]
    for time, place, passed in (("start", "origin", piece), ("end", "goal", piece + 1)):
        share = passed / pieces[whole]
        legs[time][divided] = start[whole] + np.round(share * (end - start)[whole]).astype(np.int64)
        points = origin[whole] + share[:, None] * (goal - origin)[whole]
        legs[place][divided] = points * (EARTH_RADIUS / np.linalg.norm(points, axis=1))[:, None]
    return legs


def near_each_other(legs: Array, within_m: float, since: int = -LATEST, until: int = LATEST) -> pl.DataFrame:
    """The spans from `since` to `until` in which two tracks are at most `within_m` meters apart.

    Each has the lesser `track`, the `other`, a `start` and an `end` that both belong to it, the distance `closest_m`,
    and the `lat` and `lon` halfway between the two when they were first that close.
    """
    legs = legs[(legs["end"] >= since) & (legs["start"] <= until)]
    reach = 2 * EARTH_RADIUS * math.sin(min(within_m / EARTH_RADIUS, math.pi) / 2)
    spans = [pl.DataFrame(schema=_SPAN | _CLOSEST)]
    held, next_merge = 0, _CANDIDATES
    if len(legs):
        visits = _visits(legs, reach)
        for these, others in _candidates(visits):
            times, places = _compare(legs, visits.first, visits.after, these, others, reach, since, until)
            spans.append(pl.DataFrame(times, _SPAN, orient="row").hstack(_on_the_sphere(places)))
            held += len(times)
            if held > next_merge:
                spans = [joined(pl.concat(spans))]
                held, next_merge = len(spans[0]), len(spans[0]) + _CANDIDATES
                if held > MAX_ENCOUNTERS:
                    raise LimitError(
                        f"There are over {MAX_ENCOUNTERS:,} encounters within {within_m:g} m. Ask for less."
                    )
    return joined(pl.concat(spans))


def joined(spans: pl.DataFrame) -> pl.DataFrame:
    """The `spans`, with those of a pair that touch or overlap as one. The first two columns name the pair."""
    closest = pl.col("closest_m").arg_min()
    return merge(spans, spans.columns[:2], bridge=0, **{name: pl.col(name).get(closest) for name in _CLOSEST})


def _on_the_sphere(places: Array) -> pl.DataFrame:
    meters = 2 * EARTH_RADIUS * np.arcsin(np.minimum(places[:, 0] / (2 * EARTH_RADIUS), 1))
    lat, lon = degrees(places[:, 1:])
    return pl.DataFrame({"closest_m": meters, "lat": lat, "lon": lon})


def _visits(legs: Array, reach: float) -> _Visits:
    # At twice the mean leg, there are at most half as many more visits as legs.
    length = max(int(2 * (legs["end"] - legs["start"]).mean()), _SHORTEST_SLAB)
    first_slab = legs["start"] // length
    leg, slab = spread(first_slab, legs["end"] // length - first_slab + 1)
    track = legs["track"][leg]
    begins = np.flatnonzero(np.r_[True, (slab[1:] != slab[:-1]) | (track[1:] != track[:-1])])
    first, after, slab = leg[begins], leg[np.r_[begins[1:], len(leg)] - 1] + 1, slab[begins]
    # Seen from above along any axis, nothing is further apart than it really is. The steepest axis distorts least.
    x, y, _ = np.argsort(np.abs(legs["origin"]).sum(axis=0))
    margin = reach / 2 + 1  # The meter is for rounding.
    box = _boxes(legs, first, after, x, y) + np.array([-margin, -margin, margin, margin])
    order = np.argsort(slab, kind="stable")
    return _Visits(slab[order], first[order], after[order], box[order])


@kernel
def _boxes(legs: Array, first: Array, after: Array, x: int, y: int) -> Array:
    boxes = np.empty((len(first), 4))
    for visit in range(len(first)):
        for side, axis in enumerate((x, y)):
            low, high = np.inf, -np.inf
            for leg in legs[first[visit] : after[visit]]:
                low, high = min(low, leg.origin[axis], leg.goal[axis]), max(high, leg.origin[axis], leg.goal[axis])
            boxes[visit, side], boxes[visit, side + 2] = low, high
    return boxes


def _candidates(visits: _Visits) -> Iterator[tuple[Array, Array]]:
    """The pairs of visits in one slab whose boxes meet, in batches. The first is that of the lesser track."""
    slab_begins = np.flatnonzero(np.diff(visits.slab)) + 1
    cuts = slab_begins[np.diff(slab_begins // _VISITS_AT_A_TIME, prepend=0) > 0]
    for first, after in pairwise([0, *cuts, len(visits.slab)]):
        slab, box = visits.slab[first:after], visits.box[first:after]
        west, south, _, north = box.T
        height = 2 * (north - south).mean()  # so that a box lies in one and a half bands on average
        lowest, highest = (south // height).astype(np.int64), (north // height).astype(np.int64)
        visit, band = spread(lowest, highest - lowest + 1)
        order = np.lexsort((west[visit], band, slab[visit]))
        visit, band, swept = visit[order], band[order], 0
        while swept < len(visit):
            pairs, swept = _sweep(slab[visit], band, lowest[visit], box[visit], swept, _CANDIDATES)
            these, others = np.sort(first + visit[pairs], axis=0)
            yield these, others


@kernel
def _sweep(slab: Array, band: Array, lowest: Array, box: Array, first: int, enough: int) -> tuple[Array, int]:
    """The pairs of boxes that meet, from the `first` box until there are `enough`, and the box to go on from."""
    pairs, count = np.empty((2, enough + len(box)), np.int64), 0
    while first < len(box) and count < enough:
        _, south, east, north = box[first]
        for other in range(first + 1, len(box)):
            if slab[other] != slab[first] or band[other] != band[first] or box[other, 0] > east:
                break
            # Two boxes may share several bands, and count in the lowest.
            if box[other, 1] <= north and south <= box[other, 3] and band[first] == max(lowest[first], lowest[other]):
                pairs[0, count], pairs[1, count] = first, other
                count += 1
        first += 1
    return pairs[:, :count], first


@long_kernel
def _compare(
    stop: Stop,
    legs: Array,
    first: Array,
    after: Array,
    these: Array,
    others: Array,
    reach: float,
    since: int,
    until: int,
) -> tuple[Array, Array]:
    """The spans of pairs of visits as (track, other, start, end), and their closest approach as (chord, x, y, z)."""
    times, places, count = np.empty((len(these) + 1, 4), np.int64), np.empty((len(these) + 1, 4)), 0
    for pair in range(len(these)):
        a, b, before = first[these[pair]], first[others[pair]], count
        while a < after[these[pair]] and b < after[others[pair]] and not is_set(stop):
            start, end, closest = _approach(legs, a, b, reach, since, until)
            if start <= end:
                if count == before or start > times[count - 1, 3]:
                    if count == len(times):
                        times, places = np.vstack((times, times)), np.vstack((places, places))
                    times[count] = legs[a].track, legs[b].track, start, end
                    places[count, 0] = np.inf
                    count += 1
                times[count - 1, 3] = max(times[count - 1, 3], end)
                _note_if_closer(places[count - 1], _at(legs, a, closest), _at(legs, b, closest))
            if legs[a].end <= legs[b].end:
                a += 1
            else:
                b += 1
    return times[:count], places[:count]


@row_kernel
def _approach(legs: Array, a: int, b: int, reach: float, since: int, until: int) -> tuple[int, int, int]:
    """The first, the last and the closest moment at which two legs are within reach. If none, the first is later."""
    start, end = max(legs[a].start, legs[b].start), min(legs[a].end, legs[b].end)
    if start > end:
        return 1, 0, 0
    gap = _gap(legs, a, b, start)
    change = minus(_gap(legs, a, b, end), gap)
    drift = dot(change, change)
    # The gap changes along a straight line. These are shares of the common time, and may lie outside it.
    nearest = -dot(gap, change) / drift if drift > 0 else 0.0
    least_gap = plus(gap, scaled(change, nearest))
    room = reach**2 - dot(least_gap, least_gap)
    if room < 0:
        return 1, 0, 0
    half = math.sqrt(room / drift) if drift > 0 else 1.0
    if nearest - half > 1 or nearest + half < 0:
        return 1, 0, 0
    first = max(_moment(start, end, nearest - half), since)
    last = min(_moment(start, end, nearest + half), until)
    return first, last, min(max(_moment(start, end, nearest), first), last)


@row_kernel
def _moment(start: int, end: int, share: float) -> int:
    return start + round(min(max(share, 0.0), 1.0) * (end - start))


@row_kernel
def _at(legs: Array, row: int, time: int) -> Vector:
    leg = legs[row]
    share = (time - leg.start) / max(leg.end - leg.start, 1)
    origin = vector(leg.origin)
    return plus(origin, scaled(minus(vector(leg.goal), origin), share))


@row_kernel
def _gap(legs: Array, a: int, b: int, time: int) -> Vector:
    return minus(_at(legs, b, time), _at(legs, a, time))


@row_kernel
def _note_if_closer(place: Array, one: Vector, other: Vector) -> None:
    chord = distance(one, other)
    if chord < place[0]:
        place[0] = chord
        for axis in range(3):
            place[axis + 1] = (one[axis] + other[axis]) / 2
