"""What the fixes say about each episode."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel
from cerlab.core.errors import DataError
from cerlab.core.time import LATEST, MICROS
from cerlab.fleet.fixes import Tracks, micros
from cerlab.fleet.motion import LONGEST_STEP, REST_KMH
from cerlab.geo.sphere import Array, between, wrapped

Summaries: TypeAlias = Mapping[str, str | Sequence[str]]

_OF_NUMBERS = ("mean", "median", "std", "sum")
_OF_ANYTHING = ("min", "max", "first", "last", "count")


class Located(NamedTuple):
    """The number of each episode's vehicle, or -1, and the microseconds of the events that began and ended it."""

    vehicle: Array
    start: Array
    end: Array

    @classmethod
    def of(cls, episodes: pl.DataFrame, tracks: Tracks, column: str = "vehicle") -> "Located":
        """Where `episodes`, whose vehicles are in that `column`, lie in the `tracks`."""
        # A kernel is compiled again for an array that is read-only, as Polars' are at times.
        start, end = (_cause(episodes, edge).fill_null(LATEST).to_numpy(writable=True) for edge in ("start", "end"))
        numbers = np.arange(len(tracks.names))
        vehicle = episodes[column].cast(tracks.names.dtype, strict=False)
        number = vehicle.replace_strict(tracks.names, numbers, default=-1, return_dtype=pl.Int64)
        return cls(number.cast(pl.Int64).to_numpy(writable=True), start, end)


def steps_of(tracks: Tracks, silent: Array) -> Array:
    """The meters to each fix of the `tracks` from the one before, given the `silent` rows."""
    fixes = tracks.fixes
    steps = fixes["step_m"].to_numpy().copy()  # Even a writable array may share the memory of the column.
    lat, lon, speed = (fixes[name].to_numpy() for name in ("lat", "lon", "speed_kmh"))
    _add_long_steps(steps, tracks.micros, lat, lon, speed, silent)
    return steps


def measured(located: Located, tracks: Tracks, steps: Array, limits: pl.Series, rest_kmh: float) -> pl.DataFrame:
    """The `distance_km`, `top_speed_kmh`, `limit_kmh`, `lat`, `lon` and `place` of each `located` episode.

    The measures of an open episode run to the last fix. They are null if the `tracks` do not reach back to its start.
    `steps` are those of `steps_of`, `limits` has one for each episode, and below `rest_kmh` a vehicle is at rest.
    """
    fixes, time = tracks.fixes, tracks.micros
    first, stop = _rows(*located, tracks.firsts, time)
    speed, rest = fixes["speed_kmh"].to_numpy(), float(rest_kmh)
    meters, top = _measure(located.vehicle, located.end, first, stop, tracks.firsts, time, steps, speed, rest)
    row = pl.Series(first).replace(-1, None)
    place = fixes["place"].gather(row) if "place" in fixes.columns else pl.Series([None] * len(row), dtype=pl.Int32)
    return pl.DataFrame(
        {
            "distance_km": pl.Series(meters / 1000, nan_to_null=True),
            "top_speed_kmh": pl.Series(top, nan_to_null=True),
            "limit_kmh": limits,
            "lat": fixes["lat"].gather(row),
            "lon": fixes["lon"].gather(row),
            "place": place,
        }
    )


def place_of_start(located: Located, tracks: Tracks, silent: Array) -> list[pl.Series]:
    """The `lat` and `lon` of each `located` episode's start, between two fixes of the `tracks` if it lies there.

    Nothing is known of the way from one of the `silent` rows.
    """
    time, lat, lon = tracks.micros, tracks.fixes["lat"].to_numpy(), tracks.fixes["lon"].to_numpy()
    first, _ = _rows(*located, tracks.firsts, time)
    is_known = first >= 0
    row = first[is_known]
    following = np.where(np.isin(row, silent), row, row + 1)
    share = (located.start[is_known] - time[row]) / np.maximum(time[following] - time[row], 1)
    place = np.full((2, len(first)), np.nan)
    place[0, is_known] = lat[row] + share * (lat[following] - lat[row])
    place[1, is_known] = wrapped(lon[row] + share * wrapped(lon[following] - lon[row]))
    return [pl.Series(name, values, nan_to_null=True) for name, values in zip(("lat", "lon"), place, strict=True)]


def ended_by(episodes: pl.DataFrame, vehicles: Sequence[str], lost: pl.DataFrame) -> pl.Series:
    """What ended each of the `episodes`, whose `vehicles` are in those columns. `lost` is that of `signal_lost`."""
    silences = lost.select(pl.col("vehicle").cast(pl.String), end=micros(lost))
    if len(vehicles) > 1:  # An encounter ends with the last fix itself.
        silences = pl.concat([silences, silences.with_columns(end=lost["fix"])]).unique()
    end = _cause(episodes, "end")
    is_silent = pl.repeat(False, len(episodes), eager=True)
    for column in vehicles:
        ends = pl.DataFrame({"vehicle": episodes[column].cast(pl.String), "end": end})
        both = ends.join(silences.with_columns(silent=True), on=["vehicle", "end"], how="left", maintain_order="left")
        is_silent |= both["silent"].is_not_null()
    cause = pl.when(is_silent).then(pl.lit("silence")).when(end.is_not_null()).then(pl.lit("rule"))
    return pl.select(ended_by=cause).to_series()


def summarized(located: Located, tracks: Tracks, readings: pl.Series, ways: str | Sequence[str]) -> pl.DataFrame:
    """For each `located` episode, a summary in each of these `ways` of the `readings` at its fixes in the `tracks`."""
    names = list(ways) if isinstance(ways, list | tuple) else [ways]
    for way in names:
        if way not in (*_OF_NUMBERS, *_OF_ANYTHING):
            raise DataError(f"A summary is one of {', '.join((*_OF_ANYTHING, *_OF_NUMBERS))}; got {way!r}.")
        if way in _OF_NUMBERS and not (readings.dtype.is_numeric() or readings.dtype in (pl.Boolean, pl.Null)):
            raise DataError(f"{readings.name} holds {readings.dtype}, so it has no {way}.")
    first, stop = _rows(*located, tracks.firsts, tracks.micros)
    episodes = pl.DataFrame({"episode": np.arange(len(first)), "first": first, "stop": stop})
    rows = episodes.select("episode", row=pl.int_ranges("first", "stop")).explode("row", empty_as_null=False)
    values = rows.with_columns(value=readings.gather(rows["row"])).drop_nulls()
    columns = {f"{readings.name}_{way}": getattr(pl.col("value"), str(way))() for way in names}
    found = values.group_by("episode").agg(**columns)
    return episodes.select("episode").join(found, on="episode", how="left", maintain_order="left").drop("episode")


def rows_of(episodes: pl.DataFrame, tracks: Tracks) -> Array:
    """The rows of the `tracks` that lie in the `episodes`, from the fix that began each to the last before its end."""
    return _rows_within(*Located.of(episodes, tracks), tracks.firsts, tracks.micros)


def _cause(episodes: pl.DataFrame, edge: str) -> pl.Series:
    """With integer time an episode starts and ends one second after its events."""
    delay = MICROS if episodes.schema[edge].is_integer() else 0
    return episodes.select(micros(episodes, edge) - delay).to_series()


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
def _rows(vehicle: Array, start: Array, end: Array, firsts: Array, time: Array) -> tuple[Array, Array]:
    """Each episode's fixes, from the last one up to its start until the first from its end on. -1 where unknown."""
    first, stop = np.full(len(start), -1), np.full(len(start), -1)
    for episode in np.flatnonzero(vehicle >= 0):
        low, high = firsts[vehicle[episode]], firsts[vehicle[episode] + 1]
        row = low + np.searchsorted(time[low:high], start[episode], side="right") - 1
        if row >= low:
            first[episode] = row
            stop[episode] = max(low + np.searchsorted(time[low:high], end[episode]), row + 1)
    return first, stop


@kernel
def _measure(
    vehicle: Array,
    end: Array,
    first: Array,
    stop: Array,
    firsts: Array,
    time: Array,
    step: Array,
    speed: Array,
    rest_kmh: float,
) -> tuple[Array, Array]:
    meters, top = np.full(len(end), np.nan), np.full(len(end), np.nan)
    for episode in np.flatnonzero(first >= 0):
        meters[episode], top[episode] = 0.0, speed[first[episode]]
        for row in range(first[episode] + 1, stop[episode]):
            meters[episode] += step[row] if step[row] > 0 else 0.0
            top[episode] = np.fmax(top[episode], speed[row])
        last = stop[episode]
        if last < firsts[vehicle[episode] + 1] and time[last] == end[episode] and step[last] > 0:
            # The way on which a vehicle leaves belongs to the drive, and not to the rest that it ends.
            leaves = top[episode] < rest_kmh <= speed[last]
            meters[episode] += 0.0 if leaves else step[last]
    return meters, top


@kernel
def _rows_within(vehicle: Array, start: Array, end: Array, firsts: Array, time: Array) -> Array:
    is_within = np.zeros(len(time), np.bool_)
    for episode in np.flatnonzero(vehicle >= 0):
        low, high = firsts[vehicle[episode]], firsts[vehicle[episode] + 1]
        first, stop = np.searchsorted(time[low:high], start[episode]), np.searchsorted(time[low:high], end[episode])
        is_within[low + first : low + stop] = True
    return np.flatnonzero(is_within)
