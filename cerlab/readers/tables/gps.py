"""A table as GPS fixes: whose they are, and the units of their speed and fuel."""

import math

import polars as pl

from cerlab.readers.tables.cells import holds_numbers, identifiers, numbers, text_of, type_columns
from cerlab.readers.tables.names import find, stated_unit, unit_named, words
from cerlab.readers.tables.positions import read_position
from cerlab.readers.tables.sheet import Sheet, unused
from cerlab.readers.tables.times import read_time

COLUMNS = ["vehicle", "time", "lat", "lon", "speed_kmh", "heading_deg", "fuel", "fuel_share"]
_KMH = {"km/h": 1.0, "mph": 1.609344, "knots": 1.852, "m/s": 3.6}
# How far the positions may be from a unit. Miles and knots are only 15% apart.
_TOLERANCE = {"km/h": 1.25, "mph": 1.06, "knots": 1.06, "m/s": 1.25}
_FUEL = {"l": 1.0, "gal": 3.785411784, "%": 0.01, "share": 1.0}
_KM_PER_DEGREE = 111.195
_SAMPLE = 100_000  # The fixes that the checks on movement look at.


def to_fixes(sheet: Sheet) -> None:
    vehicle = find(sheet, "vehicle", lambda name: _names_vehicles(sheet, name))
    if vehicle:
        sheet.put("vehicle", identifiers(sheet, vehicle), vehicle)
    read_time(sheet, by="vehicle" if vehicle else None, strict_clock=True)
    if sheet.frame["time"].dtype == pl.Duration:
        raise sheet.error("the times are durations. Give the moment that they count from, as origin='2024-03-01'.")
    if not sheet.frame["time"].dtype.is_temporal():
        raise sheet.error("the times are plain numbers. Give their unit, such as time_unit='s', and if known origin=.")
    read_position(sheet)
    if not vehicle:
        _assume_vehicle(sheet)
    sheet.set_aside(sheet.frame["vehicle"].is_null(), "no vehicle")
    sheet.frame, repeated = in_order(sheet.frame)
    _check_repeats(sheet, repeated)
    sheet.set_aside(repeated, "repeats a vehicle and time")
    if sheet.decisions["vehicle"].startswith("no column") and "vehicle" not in sheet.hints.columns:
        _check_one_vehicle(sheet)
    if speed := find(sheet, "speed", lambda name: holds_numbers(sheet, name)):
        _read_speed(sheet, speed)
    if heading := find(sheet, "heading", lambda name: holds_numbers(sheet, name) and _is_angle(sheet, name)):
        values = numbers(sheet, heading) * (180 / math.pi if stated_unit(sheet, heading) == "rad" else 1)
        if not values.is_between(0, 360).all():
            # Interpolated headings run into a second turn. Beyond it lie codes for "unknown"; that of AIS is 511.
            unknown = ((values.abs() > 720) | (values == 511)).fill_null(False)
            sheet.record_cells(heading, unknown, "an angle")
            values = values.set(unknown, None) % 360
        sheet.put("heading_deg", values, heading)
    if fuel := find(sheet, "fuel", lambda name: _is_level(sheet, name)):
        _read_fuel(sheet, fuel)
    made = [name for name in COLUMNS if name in sheet.decisions or name in ("lat", "lon")]
    # What is left under one of our names is empty or something else, such as "diesel" under fuel.
    for name in set(COLUMNS).intersection(sheet.columns).difference(made):
        other = unused(name, sheet.columns)
        sheet.frame = sheet.frame.rename({name: other}) if sheet.frame[name].count() else sheet.frame.drop(name)
    type_columns(sheet, made)


def in_order(fixes: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Fixes by vehicle and time, and which of them repeat the one before."""
    if not fixes["vehicle"].is_sorted():
        codes = fixes["vehicle"].cast(pl.Enum(fixes["vehicle"].unique().sort())).to_physical()
        fixes = fixes[codes.to_numpy().argsort(kind="stable")]
    same = fixes["vehicle"] == fixes["vehicle"].shift()
    if (same & (fixes["time"] < fixes["time"].shift())).any():
        fixes = fixes.sort(pl.col("vehicle").rle_id(), "time", maintain_order=True)
    return fixes, (same & (fixes["time"] == fixes["time"].shift())).fill_null(False)


def _names_vehicles(sheet: Sheet, name: str) -> bool:
    """A column called `id` or `track` may as well number the rows or hold the heading."""
    column = sheet.frame[name]
    if column.dtype.is_nested() or column.null_count() == len(column) > 0:
        return False
    if words(name) == ["id"]:
        return 2 * column.n_unique() <= len(column)
    measures = text_of(column.head(1000)).str.contains(r"^-?\d+[.,]\d*[1-9]\d*$").any()
    return "vehicle" in words(name) or not (measures or stated_unit(sheet, name) == "deg")


def _assume_vehicle(sheet: Sheet) -> None:
    """Without a header, a first column that repeats holds the vehicles. Otherwise the file is one vehicle."""
    rows, unsure = sheet.frame.height, not sheet.has_header and "vehicle" not in sheet.hints.columns
    if unsure and "column_1" in sheet.columns and 2 * sheet.frame["column_1"].n_unique() <= rows:
        sheet.put("vehicle", identifiers(sheet, "column_1"), "column_1")
    else:
        sheet.put("vehicle", pl.repeat(sheet.label, rows, dtype=pl.String, eager=True))
        sheet.decisions["vehicle"] = "no column, so named after the file"
    if unsure:
        sheet.say(f"vehicle: {sheet.decisions['vehicle']}. Give vehicle= to change that.")


def _is_angle(sheet: Sheet, name: str) -> bool:
    """In transit feeds, `direction` is 0 or 1 for the way along the route."""
    return "direction" not in words(name) or sheet.frame[name].n_unique() > 3


def _is_level(sheet: Sheet, name: str) -> bool:
    """A unit such as l/h tells of consumption."""
    return holds_numbers(sheet, name) and "/" not in (stated_unit(sheet, name) or "")


def _check_repeats(sheet: Sheet, repeated: pl.Series) -> None:
    """Repeats are dropped, so most of them being elsewhere means that something is wrong with the times or ids."""
    if repeated.any():
        moved = repeated & ((sheet.frame["lat"].diff() != 0) | (sheet.frame["lon"].diff() != 0))
        if moved.sum() > max(2, 0.4 * len(moved)):
            cause = ""
            if (sheet.frame["time"].dt.second() == 0).all():
                cause = "The times seem to have lost their seconds, as when a spreadsheet saves them. "
            raise sheet.error(
                f"{moved.sum():,} of {len(moved):,} rows put a vehicle in a second place at one time, such as "
                f"{sheet.example(sheet.frame['time'], moved)}. {cause}"
                "If there are several vehicles, name their column with vehicle=."
            )


def _steps(fixes: pl.DataFrame, by: str) -> pl.DataFrame:
    """The hours and kilometers since the fix before, numbered by stretches of half a minute."""
    north, east = pl.col("lat").diff(), ((pl.col("lon").diff() + 180) % 360 - 180) * pl.col("lat").radians().cos()
    hours = pl.col("time").diff().dt.total_microseconds() / 3.6e9
    return fixes.select(
        stretch=pl.struct(by, pl.col("time").dt.truncate("30s")).rle_id(),
        hours=pl.when(pl.col(by) == pl.col(by).shift()).then(hours),
        km=(north**2 + east**2).sqrt() * _KM_PER_DEGREE,
    )


def _check_one_vehicle(sheet: Sheet) -> None:
    """Vehicles taken for one jump about. Slower jumps could be a flight, unless a column explains them."""
    fixes = sheet.frame.head(_SAMPLE)

    def jumps(by: str, kmh: int) -> int:
        steps = _steps(fixes.sort(by, maintain_order=True), by)
        return int((steps["km"] > kmh * steps["hours"]).sum())

    many, column = max(2, fixes.height / 5), None
    fast = jumps("vehicle", 250)
    if fast > many:
        flat = [name for name in sheet.columns if name not in COLUMNS and not fixes[name].dtype.is_nested()]
        labels = [name for name in flat if not fixes[name].has_nulls() and 3 * fixes[name].n_unique() <= fixes.height]
        column = next((name for name in labels if 20 * jumps(name, 250) < fast), None)
    if column or jumps("vehicle", 1500) > many:
        raise sheet.error(
            "the positions jump like those of several vehicles. "
            f"Name their column with vehicle={repr(column) if column else ''}, or give vehicle=False."
        )


def _read_speed(sheet: Sheet, name: str) -> None:
    values = numbers(sheet, name)
    if len(values) and not values.count():
        raise sheet.error(f"{name!r} holds no speeds in one unit. Give speed= for another column, or speed=False.")
    negative = values < 0
    if negative.any():
        sheet.say(f"{negative.sum():,} negative speed(s) read as unknown, such as {sheet.example(values, negative)}.")
        values = values.set(negative.fill_null(False), None)
    ratio, evidence = _ratio(sheet.frame.head(_SAMPLE), values.head(_SAMPLE))
    shown = next(
        (unit for unit in _KMH if ratio and abs(math.log(ratio / _KMH[unit])) < math.log(_TOLERANCE[unit])), None
    )
    seen = (
        f"the speed between positions, in km/h, is {ratio:.2f} times the column"
        if ratio
        else "the positions show too little movement to tell"
    )
    choose = f"Give speed_unit= ({', '.join(_KMH)}), or speed=False to go by the positions."
    hint = sheet.hints.speed_unit
    unit = unit_named(hint) if hint else stated_unit(sheet, name)
    if hint and unit not in _KMH:
        raise sheet.error(f"speed_unit= takes one of {', '.join(_KMH)}, not {hint!r}.")
    if unit not in _KMH:
        if not shown and (values > 0).any():
            raise sheet.error(f"{name!r} states no known unit, and {seen}. {choose}")
        unit = shown or "km/h"
        if shown:
            sheet.say(f"{name!r} states no unit and is read as {unit}: {seen}. Give speed_unit= to settle it.")
    elif ratio and evidence >= 3 and not 0.75 < ratio / _KMH[unit] < 1.33:
        if shown and not hint and evidence >= 5 and abs(ratio / _KMH[shown] - 1) < 0.06:
            raise sheet.error(f"{name!r} is labeled {unit}, but {seen}, which means {shown}. {choose}")
        sheet.say(f"{name!r} is read as {unit}, but {seen}. Check speed_unit=.")
    sheet.put("speed_kmh", values * _KMH[unit] if unit != "km/h" else values, name)
    sheet.decisions["speed_kmh"] += f" in {unit}; {seen}"
    sheet.units["speed_kmh"] = "km/h"


def _ratio(fixes: pl.DataFrame, speeds: pl.Series) -> tuple[float | None, int]:
    """The usual ratio of the distance covered to the distance that the speeds claim, and how many stretches show it.

    Whole stretches are compared because some receivers repeat a position for many seconds.
    """
    steps = _steps(fixes, "vehicle").with_columns(claimed=(speeds + speeds.shift()) / 2 * pl.col("hours"))
    stretches = steps.filter(pl.col("hours") <= 5 / 60, pl.col("claimed").is_not_null()).group_by("stretch").sum()
    moving = stretches.filter(pl.col("km") > 5 * pl.col("hours"), pl.col("km") > 0.01, pl.col("claimed") > 0)
    return (moving.select((pl.col("km") / pl.col("claimed")).median()).item(), moving.height)


def _read_fuel(sheet: Sheet, name: str) -> None:
    values, hint = numbers(sheet, name), sheet.hints.fuel_unit
    unit = unit_named(hint) if hint else stated_unit(sheet, name)
    if unit not in _FUEL and (hint or unit):
        raise sheet.error(
            f"{hint or unit!r} is no unit of a fuel level. Give fuel_unit= ({', '.join(_FUEL)}), or fuel=False."
        )
    if not unit:
        unit = "share" if values.count() and (values <= 1).all() else "l"
        if unit == "share" or (name.lower() != "fuel" and (values <= 100).all()):
            reading = "a share of the tank" if unit == "share" else "liters"
            sheet.say(
                f"{name!r} states no unit and is read as {reading}. Give fuel_unit= ({', '.join(_FUEL)}) to settle it."
            )
    if unit in ("%", "share") and not sheet.hints.tank_size:
        role = "fuel_share"
        sheet.put(role, values * _FUEL[unit], name)
    else:
        tank = sheet.hints.tank_size if unit in ("%", "share") else None
        role = "fuel"
        sheet.put(role, values * (_FUEL[unit] * (tank or 1)), name)
        sheet.units["fuel"] = "l"
    sheet.decisions[role] += f" in {'US gallons' if unit == 'gal' else unit}"
