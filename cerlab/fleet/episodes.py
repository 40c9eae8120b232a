"""What the fixes say about each episode."""

from datetime import timedelta

import numpy as np
import polars as pl

from cerlab.core.compiled import kernel
from cerlab.core.errors import DataError
from cerlab.core.time import to_timedelta
from cerlab.fleet.fixes import Tracks
from cerlab.geo.sphere import Array


def measured(episodes: pl.DataFrame, tracks: Tracks, limit: pl.Expr) -> pl.DataFrame:
    """Each episode's `distance_km`, `top_speed_kmh`, `limit_kmh`, and the `lat`, `lon` and `place` where it began.

    The measures of an open episode run to the last fix. They are null if the fixes do not reach back to its start.
    """
    fixes = tracks.fixes
    # With integer time an episode starts one tick after the fix that began it.
    shift = int(fixes["time"].dtype.is_integer())
    start, end = ((episodes[name].to_physical() - shift).fill_null(2**62).to_numpy() for name in ("start", "end"))
    vehicle = episodes["vehicle"].replace_strict(
        tracks.names, np.arange(len(tracks.names)), default=-1, return_dtype=pl.Int64
    )
    columns = (fixes[name].to_physical().to_numpy() for name in ("time", "step_m", "speed_kmh"))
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


def tidied(episodes: pl.DataFrame, bridge: object, at_least: object) -> pl.DataFrame:
    """Episodes joined across gaps of up to `bridge`, then kept if they last `at_least` that long or are open."""
    keys = episodes.columns[: episodes.columns.index("start")]
    start, end = pl.col("start"), pl.col("end")
    if bridge is not None:
        fresh = (start - end.shift().over(keys) > _length(bridge, episodes, "bridge")).fill_null(True)
        runs = episodes.sort(*keys, "start").group_by(fresh.cum_sum().alias("run number"), maintain_order=True)
        episodes = runs.agg(pl.col(*keys, "start").first(), end.last()).select(*keys, start, end, duration=end - start)
    if at_least is not None:
        episodes = episodes.filter(end.is_null() | (end - start >= _length(at_least, episodes, "at_least")))
    return episodes


def _length(length: object, episodes: pl.DataFrame, name: str) -> int | timedelta:
    if not episodes["start"].dtype.is_integer():
        return to_timedelta(length, name)
    if not isinstance(length, int):
        raise DataError(f"{name} must be an integer, like the times of the fixes; got {length!r}.")
    return length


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
