"""A user's frame of fixes, checked and put in order."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cerlab.core.columns import ANYTHING, Frame, Identifiers, Numbers, check, ranked
from cerlab.core.errors import DataError
from cerlab.core.files import Files
from cerlab.core.time import MICROS, Clock
from cerlab.fleet.minutes import MINUTE, earliest_first
from cerlab.fleet.signals import signal_columns
from cerlab.geo.sphere import LATITUDES, LONGITUDES, Array
from cerlab.readers.arguments import fixes_from

REQUIRED = ("vehicle", "time", "lat", "lon")
# A fuel column's name gives its unit: what it reads when the tank is full, or None for liters.
FULL_TANK = {"fuel_l": None, "fuel_share": 1, "fuel_percent": 100, "fuel": None}
# Why a row is dropped: it lacks a vehicle, time or position, or another has the same vehicle and time.
INCOMPLETE, REPEATED = "incomplete", "repeated"

_READINGS = ("speed_kmh", "heading_deg", *FULL_TANK)
_READING = Numbers(optional=True, nullable=True, finite=False)
_MOST_SECONDS = 10**11  # Larger numbers are most likely milliseconds since 1970.


@dataclass(frozen=True, kw_only=True)
class VehicleIds(Identifiers):
    """Text or whole numbers. Integers keep their type, so that results can be joined with the user's frames."""

    def read(self, column: pl.Series, table: str) -> pl.Series:
        return column if column.dtype.is_integer() else super().read(column, table)


def check_fixes(frame: Frame | Files) -> pl.DataFrame:
    """The `frame` with `speed_kmh`, `heading_deg` and all measures as floats, null where they say nothing.

    Times become integer or decimal seconds, or timestamps or durations in microseconds.
    """
    fixes = fixes_from(frame)
    try:
        check(fixes, "fixes", **dict.fromkeys(REQUIRED, ANYTHING))
    except DataError as error:
        raise DataError(f"{error} fleet.read_gps(frame) recognizes other usual names.") from None
    if fixes.schema.get("frozen_precipitation", pl.Boolean) not in (pl.Boolean, pl.Null):
        raise DataError("The column frozen_precipitation of fixes must be Boolean, as add_weather makes it.")
    measures = dict.fromkeys((*_READINGS, "place_m"), _READING)
    fixes = check(fixes, "fixes", vehicle=VehicleIds(nullable=True), lat=LATITUDES, lon=LONGITUDES, **measures)
    absent = [name for name in ("speed_kmh", "heading_deg") if name not in fixes.columns]
    return fixes.with_columns(
        _times(fixes["time"]),
        *(_known(fixes[name]) for name in _READINGS if name in fixes.columns),
        *(pl.lit(None, pl.Float64).alias(name) for name in absent),
    )


def check_zone(time: pl.Series) -> None:
    """Refuses timestamps without a zone as the `time` at which to look up the weather."""
    if isinstance(time.dtype, pl.Datetime) and not time.dtype.time_zone and time.count():
        raise DataError(
            "The times of the fixes have no zone, and the weather of another hour would give wrong answers. Say which "
            "zone they are in, as in fleet.read_gps(fixes, zone='Europe/Vienna') or zone='UTC'."
        )


def _times(time: pl.Series) -> pl.Series:
    if isinstance(time.dtype, pl.Datetime | pl.Duration):
        return time.dt.cast_time_unit("us")
    if time.dtype == pl.Date:
        return time.cast(pl.Datetime("us"))
    if time.dtype.is_numeric():
        return _seconds(time)
    if time.null_count() == len(time):
        return time.cast(pl.Null).cast(pl.Datetime("us", "UTC"))
    raise DataError(
        f"The time of fixes must be timestamps, dates, durations or seconds, not {time.dtype}. "
        "fleet.read_gps(frame) reads other forms."
    )


def _seconds(time: pl.Series) -> pl.Series:
    clock = Clock.of(time, "The time of fixes")
    extremes = pl.Series([time.min(), time.max()]).cast(pl.Float64).fill_nan(None)
    if (extremes.abs() > _MOST_SECONDS).any():
        rule = "Integer times must be whole seconds" if clock.kind == "integer" else "Decimal times must be seconds"
        raise DataError(f"{rule}, but these are too large. fleet.read_gps(frame) reads epochs.")
    return clock.decode(clock.encode(time, "The time of fixes"))


def _known(readings: pl.Series) -> pl.Series:
    """The readings with null for those that say nothing."""
    is_known = readings.is_finite()
    if readings.name != "heading_deg":  # Trackers write -1 for a speed or level that they do not know.
        is_known &= readings >= 0
    if not is_known.all():
        readings = pl.select(pl.when(is_known).then(readings)).to_series()
    full = FULL_TANK.get(readings.name)
    if full and (readings > 1.1 * full).any():
        raise DataError(f"{readings.name} must run from 0 to {full}, but reaches {readings.max()!s}.")
    return readings


def fuel_is_share(fixes: pl.DataFrame) -> bool | None:
    """Whether the `fixes`' `fuel` is a share of the tank, as it is if it never exceeds 1; None without values."""
    return bool((fixes["fuel"] <= 1).all()) if "fuel" in fixes.columns and fixes["fuel"].count() else None


def liters(fixes: pl.DataFrame, tank: pl.Expr, share: bool | None) -> pl.Expr:
    """The fuel level, from whichever columns have it. `share` is what `fuel_is_share` found."""
    units = FULL_TANK | {"fuel": 1 if share else None}
    levels = [
        pl.col(name) * tank / full if full else pl.col(name) for name, full in units.items() if name in fixes.columns
    ]
    return pl.coalesce(levels) if levels else pl.lit(None, pl.Float64)


def clock_of(fixes: pl.DataFrame) -> Clock:
    """The clock of checked `fixes`."""
    return Clock(fixes["time"].dtype)


def micros_per_tick(clock: Clock) -> int:
    """The microseconds in one tick of the `clock` of checked fixes."""
    return MICROS // clock.per_unit


def ticks(clock: Clock, column: str = "time") -> pl.Expr:
    """A `column` of times on the `clock` of checked fixes: seconds for integers, and otherwise microseconds."""
    time = pl.col(column)
    return (time * MICROS).round().cast(pl.Int64) if clock.kind == "decimal" else time.to_physical()


def micros(frame: pl.DataFrame, column: str = "time") -> pl.Expr:
    """The time of a `frame` of checked fixes, or another `column` of such times, in microseconds."""
    clock = Clock(frame.schema[column])
    return ticks(clock, column) * MICROS if clock.kind == "integer" else ticks(clock, column)


@dataclass(frozen=True)
class Tracks:
    """Fixes sorted by vehicle and time, with one row for each."""

    fixes: pl.DataFrame
    names: pl.Series  # of the vehicles, in order
    keys: pl.Series  # the column `vehicle` in the form that is cheapest to filter and encode
    firsts: Array  # each vehicle's first row, then the number of rows
    dropped: pl.DataFrame  # for each `vehicle` and `reason`, how many `rows` were left out
    sharers: Array  # for each fix, how many positions had its time, if that is cut to the minute

    @classmethod
    def of(cls, checked: pl.DataFrame) -> "Tracks":
        """The tracks in fixes that `check_fixes` has `checked`."""
        dropped = incomplete_rows(checked)
        fixes = checked.drop_nulls(REQUIRED) if len(dropped) else checked
        vehicle, time = fixes["vehicle"], fixes["time"].to_physical().to_numpy()
        names, code = ranked(vehicle)
        if _is_in_order(code, time):
            sharers = np.ones(len(fixes), np.uint8)
        else:
            order, sharers = _order(fixes, code, time)
            if len(order) < len(fixes):
                is_repeat = np.ones(len(fixes), np.bool_)
                is_repeat[order] = False
                dropped = pl.concat([dropped, _tally(vehicle.filter(is_repeat), REPEATED)])
            fixes, code = fixes[order], code[order]
        firsts = np.searchsorted(code, np.arange(len(names) + 1, dtype=np.int32))
        keys = (names if names.dtype.is_integer() else names.cast(pl.Enum(names))).gather(code)
        return cls(fixes.rechunk(), names, keys, firsts, dropped, sharers)

    @property
    def micros(self) -> Array:
        """The time of each fix in microseconds."""
        return self.fixes.select(micros(self.fixes)).to_series().to_numpy()

    @property
    def incomplete(self) -> int:
        """How many rows were left out for lack of a vehicle, time or position."""
        return int(self.dropped.filter(reason=INCOMPLETE)["rows"].sum())

    @property
    def repeated(self) -> int:
        """How many rows were left out because another has the same vehicle and time."""
        return int(self.dropped.filter(reason=REPEATED)["rows"].sum())


def incomplete_rows(checked: pl.DataFrame) -> pl.DataFrame:
    """The rows of `checked` fixes that lack a vehicle, time or position, counted as in `Tracks.dropped`."""
    if not any(checked[name].has_nulls() for name in REQUIRED):
        return _tally(checked["vehicle"].clear(), INCOMPLETE)
    return _tally(checked.filter(pl.any_horizontal(pl.col(REQUIRED).is_null()))["vehicle"], INCOMPLETE)


def _tally(vehicles: pl.Series, reason: str) -> pl.DataFrame:
    if vehicles.is_empty():  # A monitor comes here several times in each query, and counting takes its time.
        return pl.DataFrame(schema={"vehicle": vehicles.dtype, "reason": pl.String, "rows": pl.Int64})
    return vehicles.value_counts().select("vehicle", reason=pl.lit(reason), rows=pl.col("count").cast(pl.Int64))


def _is_in_order(code: Array, time: Array) -> bool:
    """Whether each row is of a later vehicle than the one before, or of the same vehicle and a later time."""
    next_vehicle, same_vehicle = code[1:] > code[:-1], code[1:] == code[:-1]
    return bool((next_vehicle | (same_vehicle & (time[1:] > time[:-1]))).all())


def _order(fixes: pl.DataFrame, code: Array, time: Array) -> tuple[Array, Array]:
    """The rows to keep, sorted, and their `sharers`. Among repeats the values decide, and not the order of arrival."""
    keys = pl.DataFrame({"code": code, "time": time})
    order = keys.select(pl.arg_sort_by("code", "time")).to_series().to_numpy(writable=True)
    repeats = np.r_[False, (np.diff(code[order]) == 0) & (np.diff(time[order]) == 0)]
    if repeats.any():
        tied = repeats | np.roll(repeats, -1)
        values = [name for name in fixes.columns if name in ("lat", "lon", *_READINGS)]
        further = [name for name in signal_columns(fixes.schema) if name not in values]
        # A user's columns may have any names, so here they go by their place.
        deciding = {str(at): fixes[name][order[tied]] for at, name in enumerate([*sorted(values), *sorted(further)])}
        rivals = keys[order[tied]].with_columns(**deciding)
        gaps = pl.sum_horizontal(pl.col(list(deciding)[: len(values)]).is_null())
        fullest_first = pl.arg_sort_by("code", "time", gaps, *deciding, nulls_last=True)
        order[tied] = order[tied][rivals.select(fullest_first).to_series().to_numpy()]
        instants = fixes.select(micros(fixes)).to_series().to_numpy()
        if (instants[order[repeats]] % MINUTE == 0).any():
            lat, lon = fixes["lat"].to_numpy()[order], fixes["lon"].to_numpy()[order]
            earliest, sharers = earliest_first(code[order], instants[order], lat, lon, repeats)
            return np.compress(~repeats, order[earliest]), sharers
    kept = np.compress(~repeats, order)
    return kept, np.ones(len(kept), np.uint8)
