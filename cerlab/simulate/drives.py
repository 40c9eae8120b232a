"""Simulated trips over any road network, with the true road and limit of each fix."""

import heapq
import math

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.geo.roads.network import UNKNOWN, Network
from cerlab.geo.sphere import Array, degrees

FASTEST_KMH = 160.0  # where there is no limit
UNTAGGED_KMH = 70.0  # where none is known, unless the road is a slow one
SLOW_SHARE = 0.5  # of the speed that few exceed on such a road
ACCELERATION, BRAKING, CORNERING = 1.5, 2.0, 2.5  # m/s²
CRAWL = 1.5  # m/s, in the sharpest turn
BEND_M = 8  # A corner of the map is driven as a curve of twice this length.
STOP_SHARE, STOP_S = 0.25, (3, 40)  # how many of the turns begin with a wait, and for how long
TURN_S = 12.0  # seconds that a driver reckons for a turn whose cost in the network is 1
HABIT = 0.4  # the deviation of the logarithm by which a driver likes each road more or less than its time deserves
LONGEST_TRIP_S = 900
ENOUGH_S, ATTEMPTS = 120, 10  # A start from which no trip is this long is drawn again, so many times.


def drives(roads: Frame, *, trips: int = 10, pace: float = 0.95, seed: int = 0) -> pl.DataFrame:
    """Trips of up to about a quarter of an hour between random places, each by a quick route and its own vehicle.

    Drivers slow down for bends, wait at some turns, and brake so as to reach a lower limit just where it begins.
    `Tracker` turns the fixes into those of a real device.

    Args:
        roads: As `fleet.read_roads` gives them.
        trips: How many there are.
        pace: The share of the limit at which drivers cruise. Above 1 they speed.
        seed: The same seed gives the same trips.

    Returns:
        An exact fix for each second: `vehicle`, `time` in seconds, `lat`, `lon`, `speed_kmh` and `heading_deg`, with
        `true_road`, which is the row in `roads`, and `true_limit_kmh`, which is null where the road has no known limit.
    """
    if not (trips >= 1 and 0 < pace < math.inf):
        raise DataError(f"Drives need at least 1 trip and a pace above 0, not {trips} and {pace}.")
    network, rng = Network.of(roads), np.random.default_rng(seed)
    edges = network.edges
    untagged = np.minimum(SLOW_SHARE * edges["fast"], UNTAGGED_KMH)
    cruise = np.where(edges["limit"] == UNKNOWN, untagged, np.minimum(pace * edges["limit"], FASTEST_KMH)) / 3.6
    fixes = [_drive(network, _route(network, cruise, rng), cruise, rng) for _ in range(trips)]
    return pl.concat(
        trip.select(pl.lit(vehicle, pl.Int64).alias("vehicle"), pl.all()) for vehicle, trip in enumerate(fixes)
    )


def _route(network: Network, cruise: Array, rng: np.random.Generator) -> list[int]:
    """The edges of a trip. Fast roads are more often its ends, and far ends are likelier than near ones."""
    edges = network.edges
    traffic = edges["length"] * cruise**2
    habits = rng.lognormal(0, HABIT, edges["road"].max() + 1)[edges["road"]]
    for _ in range(ATTEMPTS):
        origin = int(rng.choice(len(edges), p=traffic / traffic.sum()))
        arrivals, previous = _quickest_from(network, origin, edges["length"] / cruise * habits)
        if max(arrivals.values()) >= ENOUGH_S:
            break
    reached = list(arrivals)
    appeal = traffic[reached] * np.array(list(arrivals.values()))
    route = [int(rng.choice(reached, p=appeal / appeal.sum()))]
    while route[-1] != origin:
        route.append(previous[route[-1]])
    return route[::-1]


def _quickest_from(network: Network, origin: int, durations: Array) -> tuple[dict[int, float], dict[int, int]]:
    """For each edge that a trip can reach, when it gets to its end, and the edge before it."""
    seconds, turns = durations.tolist(), network.turns.tolist()
    spans = network.edges[["first_turn", "last_turn"]].tolist()
    arrivals: dict[int, float] = {}
    previous = {}
    queue = [(seconds[origin], origin, origin)]
    while queue:
        time, edge, before = heapq.heappop(queue)
        if edge in arrivals:
            continue
        arrivals[edge], previous[edge] = time, before
        if time < LONGEST_TRIP_S:
            for onto, cost in turns[slice(*spans[edge])]:
                heapq.heappush(queue, (time + TURN_S * cost + seconds[onto], onto, edge))
    return arrivals, previous


def _drive(network: Network, route: list[int], cruise: Array, rng: np.random.Generator) -> pl.DataFrame:
    """The fixes along a route, from a plan with a speed for each meter."""
    corners, edge_of_leg = _corners(network, route)
    at_corner = np.r_[0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum()]

    def place(meters: Array) -> Array:
        return np.column_stack([np.interp(meters, at_corner, axis) for axis in corners.T])

    def edge_at(meters: Array) -> Array:
        return np.asarray(edge_of_leg[np.searchsorted(at_corner[1:-1], meters, side="right")])

    marks = np.arange(0, at_corner[-1] + 1)
    turning = _angles(place(marks) - place(marks - BEND_M), place(marks + BEND_M) - place(marks))
    in_bend = np.sqrt(CORNERING * 2 * BEND_M / turning.clip(min=1e-9))
    allowed = np.minimum.reduce([in_bend.clip(min=CRAWL), *(cruise[edge_at(marks + near)] for near in (-1, 0, 1))])
    is_turn = (turning > 1) & (np.diff(edge_at(marks + BEND_M // 2), prepend=route[0]) != 0)
    waits = rng.uniform(*STOP_S, len(marks)) * (is_turn & (rng.random(len(marks)) < STOP_SHARE))
    speeds = _within_grip(np.where(waits > 0, 0, allowed), marks)

    # Each mark is reached at one time and left at another.
    left = np.r_[0, (2 / (speeds[1:] + speeds[:-1]).clip(min=CRAWL)).cumsum()] + waits.cumsum()
    clock = np.column_stack([left - waits, left]).ravel()
    time = np.arange(int(clock[-1]) + 1)
    meters = np.interp(time, clock, marks.repeat(2))
    (lat, lon), edges = degrees(place(meters)), network.edges[edge_at(meters)]
    columns = {
        "time": time + rng.integers(86_400),
        "lat": lat,
        "lon": lon,
        "speed_kmh": 3.6 * np.interp(time, clock, speeds.repeat(2)),
        "heading_deg": _bearings(place(meters - BEND_M / 2), place(meters + BEND_M / 2)),
        "true_road": edges["road"],
        "true_limit_kmh": pl.Series(edges["limit"]).replace(UNKNOWN, None),
    }
    return pl.DataFrame(columns)


def _corners(network: Network, route: list[int]) -> tuple[Array, Array]:
    """The points in space along a route, and the edge of each leg between them."""
    pieces, corners, edges = network.pieces, [], []
    sides = {side: pieces[side].copy() for side in ("forward", "backward")}
    for edge in route:
        along, against = (pieces[np.flatnonzero(side == edge)] for side in sides.values())
        starts = [*along["start"], *(against["start"] + against["direction"] * against["length"][:, None])[::-1]]
        corners += starts
        edges += [edge] * len(starts)
    return np.array([*corners, network.edges["end"][route[-1]]]), np.array(edges)


def _within_grip(allowed: Array, marks: Array) -> Array:
    """The highest speeds at the `marks` that are `allowed`, and that accelerating and braking can join."""
    gained, shed = 2 * ACCELERATION * marks, 2 * BRAKING * marks
    speeding_up = np.minimum.accumulate(allowed**2 - gained) + gained
    slowing_down = np.minimum.accumulate((allowed**2 + shed)[::-1])[::-1] - shed
    return np.asarray(np.sqrt(np.minimum(speeding_up, slowing_down).clip(min=0)))


def _angles(before: Array, after: Array) -> Array:
    return np.asarray(np.arctan2(np.linalg.norm(np.cross(before, after), axis=1), (before * after).sum(axis=1)))


def _bearings(behind: Array, ahead: Array) -> Array:
    (lat, lon), (next_lat, next_lon) = degrees(behind), degrees(ahead)
    east = ((next_lon - lon + 180) % 360 - 180) * np.cos(np.radians(lat))
    return np.asarray(np.degrees(np.arctan2(east, next_lat - lat)) % 360)
