"""A user's frame of fixes, checked and put in order."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError
from cerlab.geo.sphere import Array, coordinates, numbers

REQUIRED = ("vehicle", "time", "lat", "lon")
# A fuel column's name gives its unit: what it reads when the tank is full, or None for liters.
FULL_TANK = {"fuel_l": None, "fuel_share": 1, "fuel_percent": 100, "fuel": None}


def check_fixes(frame: Frame) -> pl.DataFrame:
    """The fixes with `speed_kmh`, `heading_deg` and all measures as floats, null where they say nothing."""
    fixes = to_frame(frame, "fixes")
    try:
        to_frame(fixes, "fixes", REQUIRED)
    except DataError as error:
        raise DataError(f"{error} fleet.read_gps(frame) recognizes other usual names.") from None
    vehicle, time = fixes["vehicle"], fixes["time"]
    if isinstance(time.dtype, pl.Datetime):
        time = time.dt.cast_time_unit("us")
    elif time.dtype.is_integer():
        if not time.is_between(-(10**11), 10**11).all():
            raise DataError(
                "Integer times must be whole seconds, but these are too large. fleet.read_gps(frame) reads epochs."
            )
        time = time.cast(pl.Int64)
    elif time.null_count() == len(time):
        time = time.cast(pl.Null).cast(pl.Datetime("us", "UTC"))
    else:
        raise DataError(
            f"The time of fixes must be timestamps or whole seconds, not {time.dtype}. "
            "fleet.read_gps(frame) reads other forms."
        )
    if vehicle.dtype.is_nested() or vehicle.dtype in (pl.Object, pl.Binary):
        raise DataError(f"The vehicle of fixes must be text or whole numbers, not {vehicle.dtype}.")
    if vehicle.dtype.is_float() and (vehicle.fill_nan(None) % 1 == 0).all():  # pandas, once an id is missing
        vehicle = vehicle.cast(pl.Int64, strict=False)
    coordinates(fixes, "fixes")
    if fixes.schema.get("frozen_precipitation", pl.Boolean) not in (pl.Boolean, pl.Null):
        raise DataError("The column frozen_precipitation of fixes must be Boolean, as add_weather makes it.")
    if "place_m" in fixes.columns:
        fixes = fixes.with_columns(numbers(fixes, "place_m", "fixes"))
    absent = [name for name in ("speed_kmh", "heading_deg") if name not in fixes.columns]
    fixes = fixes.with_columns(
        vehicle if vehicle.dtype.is_integer() else vehicle.cast(pl.String),
        time,
        *(pl.lit(None).alias(name) for name in absent),
    )
    for name in ("lat", "lon", "speed_kmh", "heading_deg", *(name for name in FULL_TANK if name in fixes.columns)):
        values = numbers(fixes, name, "fixes")
        # Trackers write -1 for a speed or level that they do not know.
        known = values.is_finite() & (values >= 0 if name == "speed_kmh" or name in FULL_TANK else True)
        fixes = fixes.with_columns(values if known.all() else pl.when(known).then(values).alias(name))
        if (full := FULL_TANK.get(name)) and (fixes[name] > 1.1 * full).any():
            raise DataError(f"{name} must run from 0 to {full}, but reaches {fixes[name].max()!s}.")
    return fixes


def fuel_is_share(fixes: pl.DataFrame) -> bool | None:
    """Whether the column `fuel` is a share of the tank, as it is if it never exceeds 1; None if it has no values."""
    return bool((fixes["fuel"] <= 1).all()) if "fuel" in fixes.columns and fixes["fuel"].count() else None


def liters(fixes: pl.DataFrame, tank: pl.Expr, share: bool | None) -> pl.Expr:
    """The fuel level, from whichever columns have it. `share` is what `fuel_is_share` found."""
    units = FULL_TANK | {"fuel": 1 if share else None}
    levels = [
        pl.col(name) * tank / full if full else pl.col(name) for name, full in units.items() if name in fixes.columns
    ]
    return pl.coalesce(levels) if levels else pl.lit(None, pl.Float64)


def micros(fixes: pl.DataFrame) -> pl.Expr:
    """The time of the fixes in microseconds, from timestamps or whole seconds."""
    return pl.col("time") * 10**6 if fixes["time"].dtype.is_integer() else pl.col("time").to_physical()


@dataclass(frozen=True)
class Tracks:
    """Fixes sorted by vehicle and time, with one row for each."""

    fixes: pl.DataFrame
    names: pl.Series  # of the vehicles, in order
    keys: pl.Series  # the column `vehicle` in the form that is cheapest to filter and encode
    firsts: Array  # each vehicle's first row, then the number of rows
    incomplete: int  # rows set aside for lack of a vehicle, time or position
    repeated: int  # rows set aside because another has the same vehicle and time

    @classmethod
    def of(cls, checked: pl.DataFrame) -> "Tracks":
        fixes = checked.drop_nulls(REQUIRED) if any(checked[name].has_nulls() for name in REQUIRED) else checked
        incomplete, vehicle, time = len(checked) - len(fixes), fixes["vehicle"], fixes["time"].to_physical().to_numpy()
        runs = vehicle.ne_missing(vehicle.shift()).arg_true()
        names = vehicle[runs].unique().sort()
        codes = vehicle[runs].replace_strict(names, np.arange(len(names)), return_dtype=pl.Int32).cast(pl.Int32)
        code = np.repeat(codes.to_numpy(), np.diff(runs.to_numpy(), append=len(fixes)))
        repeated = 0
        if not ((code[1:] > code[:-1]) | ((code[1:] == code[:-1]) & (time[1:] > time[:-1]))).all():
            order = _order(fixes, code, time)
            fixes, code, repeated = fixes[order], code[order], len(fixes) - len(order)
        firsts = np.searchsorted(code, np.arange(len(names) + 1, dtype=np.int32))
        keys = (names if names.dtype.is_integer() else names.cast(pl.Enum(names))).gather(code)
        return cls(fixes.rechunk(), names, keys, firsts, incomplete, repeated)


def _order(fixes: pl.DataFrame, code: Array, time: Array) -> Array:
    """The rows to keep, sorted. Among repeats the values decide, so that the order of arrival does not."""
    keys = pl.DataFrame({"code": code, "time": time})
    order = keys.select(pl.arg_sort_by("code", "time")).to_series().to_numpy(writable=True)
    repeats = np.r_[False, (np.diff(code[order]) == 0) & (np.diff(time[order]) == 0)]
    if repeats.any():
        tied = repeats | np.roll(repeats, -1)
        values = [name for name in fixes.columns if name in ("lat", "lon", "speed_kmh", "heading_deg", *FULL_TANK)]
        rivals = keys[order[tied]].hstack(fixes.select(sorted(values))[order[tied]])
        fullest_first = pl.arg_sort_by(
            "code", "time", pl.sum_horizontal(pl.all().is_null()), *sorted(values), nulls_last=True
        )
        order[tied] = order[tied][rivals.select(fullest_first).to_series().to_numpy()]
    return np.compress(~repeats, order)
