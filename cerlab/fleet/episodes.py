"""What the fixes say about each episode."""

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel
from cerlab.core.time import LATEST, Clock
from cerlab.fleet.fixes import MICROS, Tracks
from cerlab.fleet.motion import LONGEST_STEP, REST_KMH
from cerlab.geo.sphere import Array, between


def measured(episodes: pl.DataFrame, tracks: Tracks, limits: pl.Series, lost: pl.DataFrame) -> pl.DataFrame:
    """Each episode's `distance_km`, `top_speed_kmh`, `limit_kmh`, `lat`, `lon`, `place` and `ended_by`.

    The measures of an open episode run to the last fix. They are null if the fixes do not reach back to its start.
    `limits` has one for each episode, and `lost` has the `time`, `vehicle` and `row` of the `tracks`' silences.
    """
    fixes = tracks.fixes
    time, speed = tracks.micros, fixes["speed_kmh"].to_numpy()
    steps = fixes["step_m"].to_numpy(writable=True)
    _add_long_steps(steps, time, fixes["lat"].to_numpy(), fixes["lon"].to_numpy(), speed, lost["row"].to_numpy())
    first, meters, top = _measure(*_located(episodes, tracks), tracks.firsts, time, steps, speed)
    row = pl.Series(first).replace(-1, None)
    return episodes.select(
        pl.Series("distance_km", meters / 1000, nan_to_null=True),
        pl.Series("top_speed_kmh", top, nan_to_null=True),
        limits.alias("limit_kmh"),
        fixes["lat"].gather(row),
        fixes["lon"].gather(row),
        fixes["place"].gather(row) if "place" in fixes.columns else pl.lit(None, pl.Int32).alias("place"),
        _ended_by(episodes, lost),
    )


def rows_of(episodes: pl.DataFrame, tracks: Tracks) -> Array:
    """The rows of the `tracks` that lie in the `episodes`, from the fix that began each to the last before its end."""
    return _rows_within(*_located(episodes, tracks), tracks.firsts, tracks.micros)


def _located(episodes: pl.DataFrame, tracks: Tracks) -> tuple[Array, Array, Array]:
    """The number of each episode's vehicle, or -1, and the microseconds of the events that began and ended it."""
    start, end = (_cause(episodes[edge]).fill_null(LATEST).to_numpy() for edge in ("start", "end"))
    numbers = np.arange(len(tracks.names))
    vehicle = episodes["vehicle"].cast(tracks.names.dtype, strict=False)
    return vehicle.replace_strict(tracks.names, numbers, default=-1, return_dtype=pl.Int64).to_numpy(), start, end


def _ended_by(episodes: pl.DataFrame, lost: pl.DataFrame) -> pl.Series:
    ends = episodes.select("vehicle", _cause(episodes["end"]))
    silences = lost.select(pl.col("vehicle").cast(ends["vehicle"].dtype), end=_in_micros(lost["time"]), silent=True)
    both = ends.join(silences, on=["vehicle", "end"], how="left", maintain_order="left")
    ended_by = pl.when("silent").then(pl.lit("silence")).when(pl.col("end").is_not_null()).then(pl.lit("rule"))
    return both.select(ended_by=ended_by).to_series()


def _cause(edges: pl.Series) -> pl.Series:
    """With integer time an episode starts and ends one second after its events."""
    return _in_micros(edges) - (MICROS if edges.dtype.is_integer() else 0)


def _in_micros(times: pl.Series) -> pl.Series:
    if times.dtype.is_numeric():
        return Clock(pl.Float64()).encode(times, times.name)
    return times.dt.cast_time_unit("us").to_physical()


@kernel
def _add_long_steps(steps: Array, time: Array, lat: Array, lon: Array, speed: Array, last_heard: Array) -> None:
    """A slow tracker's steps are too long to have a motion, but the vehicle went at least the straight way."""
    first = 0
    for last in last_heard:
        for row in range(first + 1, last + 1):
            if time[row] - time[row - 1] > LONGEST_STEP * MICROS and np.fmax(speed[row - 1], speed[row]) >= REST_KMH:
                steps[row] = between(lat[row - 1], lon[row - 1], lat[row], lon[row])
        first = last + 1


@kernel
def _measure(
    vehicle: Array, start: Array, end: Array, firsts: Array, time: Array, step: Array, speed: Array
) -> tuple[Array, Array, Array]:
    first, meters, top = np.full(len(start), -1), np.full(len(start), np.nan), np.full(len(start), np.nan)
    for episode in range(len(start)):
        if vehicle[episode] < 0:
            continue
        low, high = firsts[vehicle[episode]], firsts[vehicle[episode] + 1]
        row = low + np.searchsorted(time[low:high], start[episode], side="right") - 1
        if row < low:
            continue
        first[episode], meters[episode], top[episode] = row, 0.0, speed[row]
        for later in range(row + 1, high):
            if time[later] > end[episode]:
                break
            meters[episode] += step[later] if step[later] > 0 else 0.0
            if time[later] < end[episode]:
                top[episode] = np.fmax(top[episode], speed[later])
    return first, meters, top


@kernel
def _rows_within(vehicle: Array, start: Array, end: Array, firsts: Array, time: Array) -> Array:
    is_within = np.zeros(len(time), np.bool_)
    for episode in np.flatnonzero(vehicle >= 0):
        low, high = firsts[vehicle[episode]], firsts[vehicle[episode] + 1]
        first, stop = np.searchsorted(time[low:high], start[episode]), np.searchsorted(time[low:high], end[episode])
        is_within[low + first : low + stop] = True
    return np.flatnonzero(is_within)
