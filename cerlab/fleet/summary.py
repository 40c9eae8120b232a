"""Distance, time and episodes, added up by vehicle, by hour or by any column of the fixes.

All is counted on steps, from one fix to the next, and a step belongs to the group of the fix that begins it. The step
into a silence has no length, so that nothing unobserved is counted. Times here are microseconds.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.intervals import merge, spread
from cerlab.core.time import LATEST, MICROS, Clock, Time
from cerlab.fleet.episodes import Located
from cerlab.fleet.fixes import Tracks, clock_of, micros_per_tick
from cerlab.fleet.observations import Observations
from cerlab.fleet.silence import observed_micros
from cerlab.geo.gps import KMH
from cerlab.geo.sphere import Array

HOUR = "hour"
LEAST_JUDGED = 0.5  # Where less than this share could be judged, the rest would have to be guessed.
_QUARTER_HOUR = 900 * MICROS  # In every time zone, the hour changes at one of these.


def summary(
    observed: Observations,
    episodes: Mapping[str, pl.DataFrame],
    judged: pl.DataFrame,
    bounds: tuple[int, int],
    by: str | Sequence[str],
    vehicles: Sequence[object] | None = None,
) -> pl.DataFrame:
    """`FleetResult.summary` of what was `observed` between the `bounds` of a run, grouped `by` these columns.

    Each fluent has a frame of its `episodes`, and a column in `judged` that says which steps could show one.
    With `vehicles`, only those count.
    """
    fixes, clock = observed.tracks.fixes, clock_of(observed.tracks.fixes)
    names = _checked(by, fixes.columns)
    by_hour = HOUR in names and HOUR not in fixes.columns
    steps = _steps(observed, bounds, by_hour)
    if vehicles is not None:
        steps = steps.filter(pl.col("vehicle").is_in(_numbers(vehicles, observed.tracks)))
    # The keys go by numbers until the end, so that a user's column may have the name of one of ours.
    keys = [
        fixes[name].gather(steps["row"]) if name in fixes.columns else _hours(steps["start"], clock) for name in names
    ]
    columns = {str(number): key for number, key in enumerate(keys)}
    totals = {
        "distance_km": pl.sum("km"),
        "driving": _length(pl.col("observed").filter("is_driving").sum(), clock),
        "observed": _length(pl.sum("observed"), clock),
    }
    groups = list(columns)
    for fluent, found in episodes.items():
        begun, held = _along(steps, found, observed.tracks, bounds)
        is_judged = judged[fluent].gather(steps["row"])
        columns |= {f"begun {fluent}": begun, f"held {fluent}": held, f"judged {fluent}": is_judged}
        totals |= _totals(fluent, clock)
    table = steps.with_columns(**columns).group_by(groups).agg(**totals).sort(groups, nulls_last=True)
    return table.rename(
        {group: f"by_{name}" if name in totals else name for group, name in zip(groups, names, strict=True)}
    )


def stretch(between: Sequence[Time], clock: Clock) -> tuple[int, int]:
    """The microseconds of the two times that a user gave as `between`, on the `clock` of a run."""
    if not isinstance(between, list | tuple) or len(between) != 2:
        raise DataError(f"between= needs two times; got {between!r}.")
    first, last = (clock.instant(time, "between=") * MICROS // clock.per_unit for time in between)
    if first >= last:
        raise DataError(f"between= needs the earlier time first; got {between!r}.")
    return first, last


def _numbers(vehicles: Sequence[object], tracks: Tracks) -> list[int]:
    numbers = {name: number for number, name in enumerate(tracks.names.cast(pl.String))}
    names = [str(name) for name in vehicles] if isinstance(vehicles, list | tuple | set) else [str(vehicles)]
    for name in names:
        if name not in numbers:
            raise DataError(f"There is no vehicle {name!r}.{did_you_mean(name, numbers)}")
    return [numbers[name] for name in names]


def _checked(by: str | Sequence[str], columns: list[str]) -> list[str]:
    names = list(by) if isinstance(by, list | tuple) else [by]
    if not names or not all(isinstance(name, str) for name in names):
        raise DataError(f"by= needs the name of a column of the fixes, 'hour', or a list of them; got {by!r}.")
    for name in map(str, names):
        if name not in (*columns, HOUR):
            raise DataError(
                f"by= names {name!r}, but the fixes have no such column.{did_you_mean(name, [*columns, HOUR])}"
            )
    return list(dict.fromkeys(map(str, names)))


def _steps(observed: Observations, bounds: tuple[int, int], by_hour: bool) -> pl.DataFrame:
    """The steps within the run, by `vehicle` number and `start`. `by_hour`, they are cut where an hour may change."""
    tracks, (since, until) = observed.tracks, bounds
    time, length = tracks.micros, observed_micros(tracks, observed.silences.rows)
    speed = np.divide(np.roll(observed.steps, -1), length, out=np.zeros(len(time)), where=length > 0)
    row = np.flatnonzero((time + length >= since) & (time <= until))
    start, end = np.maximum(time[row], since), np.minimum((time + length)[row], until)
    if by_hour:
        first, last = start // _QUARTER_HOUR, np.maximum(end - 1, start) // _QUARTER_HOUR
        step, quarter = spread(first, last - first + 1)
        row = row[step]
        start, end = (
            np.maximum(start[step], quarter * _QUARTER_HOUR),
            np.minimum(end[step], (quarter + 1) * _QUARTER_HOUR),
        )
    return pl.DataFrame(
        {
            "row": row,
            "vehicle": np.searchsorted(tracks.firsts, row, side="right") - 1,
            "start": start,
            "observed": end - start,
            "km": speed[row] * (end - start) / 1000,
            "is_driving": speed[row] * MICROS * KMH >= observed.params["restSpeed"],
        }
    )


def _hours(time: pl.Series, clock: Clock) -> pl.Series:
    """The hour of the day in the zone of the fixes. Times that are no timestamps count from a midnight."""
    return time.cast(pl.Datetime("us", clock.zone)).dt.hour()


def _along(
    steps: pl.DataFrame, episodes: pl.DataFrame, tracks: Tracks, bounds: tuple[int, int]
) -> tuple[pl.Series, pl.Series]:
    """For each step, how many of the episodes began in it, and for how long any of them held."""
    located, (since, until) = Located.of(episodes, tracks), bounds
    is_within = (located.start <= until) & (located.end >= since)
    vehicle, start, end = (column[is_within] for column in located)
    # On a clock that runs only while a vehicle is observed, and through one vehicle after another, steps join up.
    ticks = np.r_[0, steps["observed"].to_numpy().cumsum()]
    first_step, began = _on_the_clock(steps, ticks, vehicle, start)
    last_step, ended = _on_the_clock(steps, ticks, vehicle, end)
    is_seen = last_step >= 0  # The others ended before the first fix that a monitor has kept.
    own_first = np.searchsorted(steps["vehicle"].to_numpy(), vehicle)
    began, first_step = np.where(first_step < 0, ticks[own_first], began), np.maximum(first_step, own_first)
    spans = merge(pl.DataFrame({"start": np.r_[0, began[is_seen]], "end": np.r_[0, ended[is_seen]]}))
    begins, lengths = spans["start"].to_numpy(), (spans["end"] - spans["start"]).to_numpy()
    span = np.searchsorted(begins, ticks, side="right") - 1
    held_so_far = (lengths.cumsum() - lengths)[span] + np.minimum(ticks - begins[span], lengths[span])
    return pl.Series(np.bincount(first_step[is_seen], minlength=len(steps))), pl.Series(np.diff(held_so_far))


def _on_the_clock(steps: pl.DataFrame, ticks: Array, vehicle: Array, time: Array) -> tuple[Array, Array]:
    """The last step of each vehicle that begins by that time, or -1, and what the clock of observed time shows then."""
    asked = pl.DataFrame({"vehicle": vehicle, "time": time}).with_row_index("asked").sort("time")
    known = steps.select("vehicle", "start", "observed").with_row_index("step")
    found = asked.join_asof(known, left_on="time", right_on="start", by="vehicle", check_sortedness=False).sort("asked")
    into = pl.min_horizontal(pl.col("time").clip(upper_bound=LATEST) - pl.col("start"), "observed")
    step, passed = found.select(pl.col("step").cast(pl.Int64).fill_null(-1), into.fill_null(0)).to_numpy().T
    return step, ticks[step] + passed


def _totals(fluent: str, clock: Clock) -> dict[str, pl.Expr]:
    count, judged = pl.sum(f"begun {fluent}"), pl.col(f"judged {fluent}")
    judged_km, judged_time = pl.col("km").filter(judged).sum(), pl.col("observed").filter(judged).sum()
    has_rate = (judged_km > 0) & (judged_km >= LEAST_JUDGED * pl.sum("km"))
    held = pl.sum(f"held {fluent}")
    is_known = (
        (count > 0) | (held > 0) | has_rate | ((judged_time > 0) & (judged_time >= LEAST_JUDGED * pl.sum("observed")))
    )
    return {
        f"{fluent}_count": pl.when(is_known).then(count),
        f"{fluent}_duration": pl.when(is_known).then(_length(held, clock)),
        f"{fluent}_judged_km": judged_km,
        f"{fluent}_per_100km": pl.when(has_rate).then(100 * count / judged_km),
    }


def _length(micros: pl.Expr, clock: Clock) -> pl.Expr:
    return clock.decode_lengths(micros // micros_per_tick(clock))
