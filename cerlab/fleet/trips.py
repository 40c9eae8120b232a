"""Where each vehicle stopped, and its trips in between.

Step k leads from position k to the next. Stray fixes are left out, so that none begins a trip or breaks a stop.
"""

import math
from numbers import Real

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.compiled import is_set, kernel, long_kernel
from cerlab.core.errors import DataError
from cerlab.core.files import Files
from cerlab.core.intervals import with_duration
from cerlab.core.stopping import Stop
from cerlab.core.time import MICROS, Span
from cerlab.fleet.episodes import steps_of
from cerlab.fleet.fixes import Tracks, clock_of, micros_per_tick
from cerlab.fleet.motion import REST_KMH
from cerlab.fleet.observed import observed_tracks, seconds
from cerlab.fleet.silence import observed_micros
from cerlab.geo.gps import KMH
from cerlab.geo.sphere import Array, between

# What a step belongs to. The step from a vehicle's last fix, or through a long silence to another place, is neither.
_TRIP, _STOP, _NEITHER = range(3)


def trips(
    fixes: Frame | Files, *, stop: Span = "5m", within_m: float = 100, max_silence: Span | None = None
) -> pl.DataFrame:
    """Each drive from one stop, or one long silence, to the next.

    Args:
        fixes: As for `fleet.recognize`.
        stop: The shortest rest or silence that ends a trip, in seconds or as a duration.
        within_m: How many meters a vehicle may move about during a stop. A trip goes further than that.
        max_silence: The longest gap between fixes that is no silence. By default each tracker's own rhythm decides.

    Returns:
        `vehicle`, `start`, `end` and `duration`; the part of it that was `observed`, and the `distance_km` and
        `top_speed_kmh` in that part; and `start_lat`, `start_lon`, `end_lat` and `end_lon`.

    Examples:
        >>> from cerlab import fleet
        >>> fixes = fleet.read_gps("datasets/fleet/gps.csv").filter(vehicle="van-02")  # simulated
        >>> fleet.trips(fixes)["distance_km"].round().to_list()
        [46.0, 7.0, 98.0, 25.0]
    """
    steps = _steps(fixes, stop, within_m, max_silence)
    measures = {
        "distance_km": pl.sum("meters") / 1000,
        "top_speed_kmh": pl.max_horizontal(pl.max("speed_kmh"), pl.last("end_speed_kmh")),
        "start_lat": pl.first("lat"),
        "start_lon": pl.first("lon"),
        "end_lat": pl.last("end_lat"),
        "end_lon": pl.last("end_lon"),
    }
    return _runs(steps, _TRIP, measures)


def stops(
    fixes: Frame | Files, *, stop: Span = "5m", within_m: float = 100, max_silence: Span | None = None
) -> pl.DataFrame:
    """Each time that a vehicle stayed in one place. Its tracker may be silent meanwhile, if it wakes in that place.

    Args:
        fixes, stop, within_m, max_silence: As for `fleet.trips`.

    Returns:
        `vehicle`, `start`, `end` and `duration`; the part of it that was `observed`; and the place as `lat` and `lon`.

    Examples:
        >>> from cerlab import fleet
        >>> fixes = fleet.read_gps("datasets/fleet/gps.csv").filter(vehicle="van-02")  # simulated
        >>> fleet.stops(fixes)["duration"].dt.total_minutes().to_list()
        [5, 21, 5]
    """
    middle = pl.len() // 2  # The first and last fixes may be on the way in or out.
    return _runs(
        _steps(fixes, stop, within_m, max_silence), _STOP, {name: pl.col(name).get(middle) for name in ("lat", "lon")}
    )


def _runs(steps: pl.DataFrame, kind: int, measures: dict[str, pl.Expr]) -> pl.DataFrame:
    """Each run of steps of one kind, with its times and some measures."""
    clock = clock_of(steps)
    observed = clock.decode_lengths(pl.sum("observed") // micros_per_tick(clock))
    runs = steps.with_columns(run=pl.col("kind").rle_id()).filter(kind=kind).group_by("run", maintain_order=True)
    found = runs.agg(
        pl.first("vehicle"), start=pl.first("time"), end=pl.last("end_time"), observed=observed, **measures
    )
    return with_duration(found).select("vehicle", "start", "end", "duration", "observed", *measures)


def _steps(fixes: Frame | Files, stop: Span, within_m: float, max_silence: Span | None) -> pl.DataFrame:
    """A row for each step, with both its ends and its `kind`."""
    shortest = round(seconds(stop, "stop") * MICROS)
    if shortest == 0:
        raise DataError(f"stop must be longer than 0; got {stop!r}.")
    if not isinstance(within_m, Real) or not 0 < float(within_m) < math.inf:
        raise DataError(f"within_m must be a number of meters above 0; got {within_m!r}.")
    tracks, silent = observed_tracks(fixes, max_silence)
    rows = np.flatnonzero(~tracks.fixes["stray"].to_numpy())
    meters, observed = _exposure(tracks, silent, rows)
    ends = ("time", "lat", "lon", "speed_kmh")
    steps = tracks.fixes.select("vehicle", *ends)[rows]
    time, lat, lon = tracks.micros[rows], steps["lat"].to_numpy(), steps["lon"].to_numpy()
    is_moving = (observed > 0) & (meters * KMH >= REST_KMH * observed / MICROS)
    is_lost = np.diff(time, append=0) - observed >= shortest
    firsts = np.searchsorted(rows, tracks.firsts)
    kinds = _kinds(firsts, time, lat, lon, is_moving, is_lost, shortest, float(within_m))
    return steps.with_columns(pl.col(ends).shift(-1).name.prefix("end_"), meters=meters, observed=observed, kind=kinds)


def _exposure(tracks: Tracks, silent: Array, rows: Array) -> tuple[Array, Array]:
    """The meters and the microseconds that were observed from each of these rows to the next of them."""
    meters, observed = np.roll(steps_of(tracks, silent), -1), observed_micros(tracks, silent)
    meters[silent] = 0
    return np.add.reduceat(meters, rows), np.add.reduceat(observed, rows)


@long_kernel
def _kinds(
    stop: Stop,
    firsts: Array,
    time: Array,
    lat: Array,
    lon: Array,
    is_moving: Array,
    is_lost: Array,
    shortest: int,
    radius: float,
) -> Array:
    kinds = np.where(is_lost, _NEITHER, _TRIP)
    for vehicle in range(len(firsts) - 1):
        rows = slice(firsts[vehicle], firsts[vehicle + 1])
        if rows.start < rows.stop and not is_set(stop):
            kinds[rows][-1] = _NEITHER
            _mark_stops(kinds[rows], time[rows], lat[rows], lon[rows], is_moving[rows], shortest, radius)
            _trim_trips(kinds[rows], lat[rows], lon[rows], is_moving[rows], radius)
    return kinds


@kernel
def _mark_stops(
    kinds: Array, time: Array, lat: Array, lon: Array, is_moving: Array, shortest: int, radius: float
) -> None:
    """A stop runs from a step at rest to the last such step before the vehicle leaves the radius around it."""
    first = 0
    while first < len(time) - 1:
        if is_moving[first]:
            first += 1
            continue
        last, away = first, first + 1
        while away < len(time) and between(lat[first], lon[first], lat[away], lon[away]) <= radius:
            if not is_moving[away - 1]:
                last = away
            away += 1
        if time[last] - time[first] >= shortest:
            kinds[first:last] = _STOP
            first = last
        elif away == len(time):
            return
        else:  # A later beginning can only last longer if it is near enough to the position that ended this one.
            while between(lat[first], lon[first], lat[away], lon[away]) > radius:
                first += 1


@kernel
def _trim_trips(kinds: Array, lat: Array, lon: Array, is_moving: Array, radius: float) -> None:
    """A trip begins and ends on the move, and leaves the radius. What stays within it between two stops joins them."""
    first = 0
    for end in range(len(kinds)):
        if kinds[end] == _TRIP:
            continue
        if first < end:
            moving = first + np.flatnonzero(is_moving[first:end])
            reach = max([between(lat[first], lon[first], lat[row], lon[row]) for row in range(first, end + 1)])
            is_between_stops = first > 0 and kinds[first - 1] == kinds[end] == _STOP
            kinds[first:end] = _STOP if is_between_stops and reach <= radius else _NEITHER
            if reach > radius and len(moving):
                kinds[moving[0] : moving[-1] + 1] = _TRIP
        first = end + 1
