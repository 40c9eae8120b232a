"""What the fixes say about each episode."""

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel
from cerlab.core.time import LATEST, Clock
from cerlab.fleet.fixes import MICROS, Tracks, micros
from cerlab.geo.sphere import Array


def measured(episodes: pl.DataFrame, tracks: Tracks, limit: pl.Expr) -> pl.DataFrame:
    """Each episode's `distance_km`, `top_speed_kmh`, `limit_kmh`, and the `lat`, `lon` and `place` where it began.

    The measures of an open episode run to the last fix. They are null if the fixes do not reach back to its start.
    """
    fixes = tracks.fixes
    # With integer time an episode starts one second after the fix that began it.
    shift = MICROS if episodes["start"].dtype.is_integer() else 0
    start, end = ((_in_micros(episodes[edge]) - shift).fill_null(LATEST).to_numpy() for edge in ("start", "end"))
    vehicle = episodes["vehicle"].replace_strict(
        tracks.names, np.arange(len(tracks.names)), default=-1, return_dtype=pl.Int64
    )
    columns = (column.to_numpy() for column in fixes.select(micros(fixes), "step_m", "speed_kmh"))
    first, meters, top = _measure(vehicle.to_numpy(), start, end, tracks.firsts, *columns)
    row = pl.Series(first).replace(-1, None)
    return episodes.select(
        pl.Series("distance_km", meters / 1000, nan_to_null=True),
        pl.Series("top_speed_kmh", top, nan_to_null=True),
        limit.alias("limit_kmh"),
        fixes["lat"].gather(row),
        fixes["lon"].gather(row),
        fixes["place"].gather(row) if "place" in fixes.columns else pl.lit(None, pl.Int32).alias("place"),
    )


def _in_micros(times: pl.Series) -> pl.Series:
    if times.dtype.is_numeric():
        return Clock(pl.Float64()).encode(times, times.name)
    return times.dt.cast_time_unit("us").to_physical()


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
