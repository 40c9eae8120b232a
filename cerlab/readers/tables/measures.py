"""What fixes measure: speed, heading and fuel, with their units and their codes for "unknown"."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.units import conversion
from cerlab.readers.tables.cells import holds_numbers, numbers
from cerlab.readers.tables.names import candidates, find, stated_unit, unit_named, words
from cerlab.readers.tables.sheet import Sheet

_KMH = {"km/h": 1.0, "mph": 1.609344, "knots": 1.852, "m/s": 3.6}
# How far the positions may be from a unit. Miles and knots are only 15% apart.
_TOLERANCE = {"km/h": 1.25, "mph": 1.06, "knots": 1.06, "m/s": 1.25}
_FUEL = {"l": 1.0, "gal": 3.785411784, "%": 0.01, "share": 1.0}
_OF_THE_TANK = ("%", "share")
_SHARES = (-0.2, 1.2)  # A gauge may read a little past its ends. Beyond lie codes for "unknown", such as 255.
_KM_PER_DEGREE = 111.195
SAMPLE = 100_000  # The fixes that the checks on movement look at.
# Bends shorten the distance between fixes that are farther apart than this, down to this share of the way.
_CLOSE_HOURS, _SHORTEST_SHARE = 30 / 3600, 0.7
# The greatest value of a field, which trackers send for "unknown". AIS sends 102.3 knots.
_UNKNOWN_SPEEDS = (255, 327.67, 655.35, 999, 999.9, 1023, 6553.5, 9999, 65535)
_UNKNOWN_KNOTS, _UNKNOWN_HEADING = 102.3, 511
_NEAR_A_CODE = 0.8  # Speeds above this share of a code show that the vehicle can be so fast.


def read_measures(sheet: Sheet) -> None:
    """Make the columns of those measures that the fixes have. They must be in order of vehicle and time."""
    if speed := find(sheet, "speed", lambda name: holds_numbers(sheet, name)):
        _read_speed(sheet, speed)
    if heading := find(sheet, "heading", lambda name: _is_angle(sheet, name)):
        _read_heading(sheet, heading)
    if fuel := find(sheet, "fuel", lambda name: _is_level(sheet, name)):
        _read_fuel(sheet, fuel)


def _is_angle(sheet: Sheet, name: str) -> bool:
    """In transit feeds, `direction` is 0 or 1 for the way along the route."""
    return holds_numbers(sheet, name) and ("direction" not in words(name) or sheet.frame[name].n_unique() > 3)


def _is_level(sheet: Sheet, name: str) -> bool:
    """A unit such as l/h tells of consumption. Without a unit, `tank` may be a tank's number."""
    if not holds_numbers(sheet, name):
        return False
    unit = stated_unit(sheet, name)
    return "/" not in unit if unit else "tank" not in words(name) or "level" in words(name)


def _degrees(sheet: Sheet, name: str) -> pl.Series:
    values = numbers(sheet, name)
    return values * (180 / math.pi) if stated_unit(sheet, name) == "rad" else values


def _read_heading(sheet: Sheet, name: str) -> None:
    """Where the heading is unknown, the course over ground stands in, if the file has that too."""
    values, filled = _degrees(sheet, name), ""
    if words(name) == ["cog"]:  # AIS has 360 for "unknown".
        values = values.set((values == 360).fill_null(False), None)
    if not values.is_between(0, 360).all():
        # Interpolated headings run into a second turn. Beyond it lie codes for "unknown".
        unknown = ((values.abs() > 720) | (values == _UNKNOWN_HEADING)).fill_null(False)
        negative = values.filter(~unknown & (values < 0))
        if (negative == -1).all():  # Phones write -1. Signed angles have other values too.
            unknown |= (values == -1).fill_null(False)
        sheet.record_cells(name, unknown, "an angle")
        values = values.set(unknown, None) % 360
    courses = [other for other in candidates(sheet, "heading") if other != name and {"cog", "course"} & {*words(other)}]
    if values.has_nulls() and courses and "heading" not in sheet.hints.columns and _is_angle(sheet, courses[0]):
        course = _degrees(sheet, courses[0])
        values = values.fill_null(course.set(~course.is_between(0, 360, closed="left").fill_null(False), None))
        filled = f", or where that is unknown from {courses[0]!r}"
    sheet.put("heading_deg", values, name)
    sheet.decisions["heading_deg"] += filled


def steps_of(fixes: pl.DataFrame, by: str) -> pl.DataFrame:
    """The hours and kilometers since the fix before, numbered by stretches of half a minute."""
    north, east = pl.col("lat").diff(), ((pl.col("lon").diff() + 180) % 360 - 180) * pl.col("lat").radians().cos()
    hours = pl.col("time").diff().dt.total_microseconds() / 3.6e9
    return fixes.select(
        stretch=pl.struct(by, pl.col("time").dt.truncate("30s")).rle_id(),
        hours=pl.when(pl.col(by) == pl.col(by).shift()).then(hours),
        km=(north**2 + east**2).sqrt() * _KM_PER_DEGREE,
    )


def _read_speed(sheet: Sheet, name: str) -> None:
    values = numbers(sheet, name)
    if len(values) and not values.count():
        raise sheet.error(f"{name!r} holds no speeds in one unit. Give speed= for another column, or speed=False.")
    negative = values < 0
    if negative.any():
        sheet.say(f"{negative.sum():,} negative speed(s) read as unknown, such as {sheet.example(values, negative)}.")
        values = values.set(negative.fill_null(False), None)
    values = _without_code(sheet, name, values, _UNKNOWN_SPEEDS)
    stated = None if sheet.hints.speed_unit else stated_unit(sheet, name)
    if stated and stated not in _KMH and (factor := _in_kmh(stated)):
        values, stated = values * factor, "km/h"
    evidence = _compare(sheet.frame.head(SAMPLE), values.head(SAMPLE))
    unit = _speed_unit(sheet, name, stated, evidence, moves=(values > 0).any())
    if unit == "knots":
        values = _without_code(sheet, name, values, [_UNKNOWN_KNOTS])
    sheet.put("speed_kmh", values * _KMH[unit] if unit != "km/h" else values, name)
    sheet.decisions["speed_kmh"] += f" in {unit}; {evidence}"
    sheet.units["speed_kmh"] = "km/h"


def _in_kmh(unit: str) -> float | None:
    """One of a rarer unit, such as cm/s, in km/h."""
    try:
        found = conversion(unit, "km/h")
    except DataError:
        return None
    return found.factor if found else None


def _without_code(sheet: Sheet, name: str, speeds: pl.Series, codes: Sequence[float]) -> pl.Series:
    """A top speed that is one of the `codes`, with no other speed near it, is unknown."""
    top = speeds.max()
    if top not in codes or not isinstance(top, float):
        return speeds
    marked = (speeds == top).fill_null(False)
    if (speeds.filter(~marked) > _NEAR_A_CODE * top).any():
        return speeds
    sheet.record_cells(name, marked, "a speed but the code for an unknown one")
    return speeds.set(marked, None)


class _Evidence(NamedTuple):
    """The usual `ratio` of the distance covered to that which the speeds claim, and how many `stretches` show it."""

    ratio: float | None
    stretches: int
    is_sparse: bool

    def __str__(self) -> str:
        if not self.ratio:
            return "the positions show too little movement to tell"
        return f"the speed between positions, in km/h, is {self.ratio:.2f} times the column"

    @property
    def units(self) -> list[str]:
        """The unit that the ratio shows, and then any greater one that would give it on a winding road."""
        if not (ratio := self.ratio):
            return []
        shown = [unit for unit in _KMH if abs(math.log(ratio / _KMH[unit])) < math.log(_TOLERANCE[unit])]
        winding = [unit for unit in _KMH if self.is_sparse and _SHORTEST_SHARE < ratio / _KMH[unit] < 1]
        return list(dict.fromkeys([*shown, *winding])) if shown else []


def _compare(fixes: pl.DataFrame, speeds: pl.Series) -> _Evidence:
    """Whole stretches are compared because some receivers repeat a position for many seconds."""
    steps = steps_of(fixes, "vehicle").with_columns(claimed=(speeds + speeds.shift()) / 2 * pl.col("hours"))
    usable = steps.filter(pl.col("hours") <= 5 / 60, pl.col("claimed").is_not_null())
    stretches = usable.group_by("stretch").agg(pl.sum("hours", "km", "claimed"), step=pl.max("hours"))
    moving = stretches.filter(pl.col("km") > 5 * pl.col("hours"), pl.col("km") > 0.01, pl.col("claimed") > 0)
    ratio, step = moving.select((pl.col("km") / pl.col("claimed")).median(), pl.median("step")).row(0)
    return _Evidence(ratio, moving.height, is_sparse=bool(step and step > 1.01 * _CLOSE_HOURS))


def _speed_unit(sheet: Sheet, name: str, stated: str | None, evidence: _Evidence, moves: bool) -> str:
    hint, fitting = sheet.hints.speed_unit, evidence.units
    choose = f"Give speed_unit= ({', '.join(_KMH)}), or speed=False to go by the positions."
    unit = unit_named(hint) if hint else stated
    if hint and unit not in _KMH:
        raise sheet.error(f"speed_unit= takes one of {', '.join(_KMH)}, not {hint!r}.")
    if unit is None and words(name) == ["sog"] and ("knots" in fitting or not evidence.ratio):
        return "knots"  # AIS and NMEA define the speed over ground so.
    if unit is None or unit not in _KMH:
        if len(fitting) > 1:
            raise sheet.error(
                f"{name!r} states no unit, and may be in {' or in '.join(fitting)}: {evidence}, but bends shorten the "
                f"way between fixes so far apart. {choose}"
            )
        if not fitting and moves:
            raise sheet.error(f"{name!r} states no known unit, and {evidence}. {choose}")
        if fitting:
            sheet.speed_unit = fitting[0]
            sheet.mention(
                f"{name!r} states no unit and is read as {fitting[0]}: {evidence}. Give speed_unit= to settle it."
            )
        return fitting[0] if fitting else "km/h"
    if evidence.ratio and evidence.stretches >= 3 and not 0.75 < evidence.ratio / _KMH[unit] < 1.33:
        if fitting and not hint and evidence.stretches >= 5 and abs(evidence.ratio / _KMH[fitting[0]] - 1) < 0.06:
            raise sheet.error(f"{name!r} is labeled {unit}, but {evidence}, which means {fitting[0]}. {choose}")
        sheet.say(f"{name!r} is read as {unit}, but {evidence}. Check speed_unit=.")
    return unit


def _read_fuel(sheet: Sheet, name: str) -> None:
    values = numbers(sheet, name)
    unit = _stated_fuel_unit(sheet, name) or _assumed_fuel_unit(sheet, name, values)
    if unit is None:
        return
    role, levels = "fuel", values * _FUEL[unit]
    if unit in _OF_THE_TANK:
        impossible = ~levels.is_between(*_SHARES).fill_null(True)
        sheet.record_cells(name, impossible, "a share of a tank")
        levels = levels.set(impossible, None)
        if sheet.hints.tank_size:
            levels *= sheet.hints.tank_size
        else:
            role = "fuel_share"
    sheet.put(role, levels, name)
    sheet.decisions[role] += f" in {'US gallons' if unit == 'gal' else unit}"
    if role == "fuel":
        sheet.units["fuel"] = "l"


def _stated_fuel_unit(sheet: Sheet, name: str) -> str | None:
    hint = sheet.hints.fuel_unit
    unit = unit_named(hint) if hint else stated_unit(sheet, name)
    if unit not in _FUEL and (hint or unit):
        raise sheet.error(
            f"{hint or unit!r} is no unit of a fuel level. Give fuel_unit= ({', '.join(_FUEL)}), or fuel=False."
        )
    return unit


def _assumed_fuel_unit(sheet: Sheet, name: str, values: pl.Series) -> str | None:
    """The unit that the size of the `values` shows, or None if it shows none."""
    settle = f"Give fuel_unit= ({', '.join(_FUEL)})"
    if values.count() and (values <= 1).all():
        sheet.say(f"{name!r} states no unit and is read as a share of the tank. {settle} to settle it.")
        return "share"
    if name.lower() == "fuel":  # That is in liters, wherever cerlab takes or gives it.
        return "l"
    if values.count() and (values <= 100).all():
        sheet.say(f"there is no fuel level, as {name!r} may be in liters or in percent. {settle} to read it.")
        return None
    sheet.say(f"{name!r} states no unit and is read as liters. {settle} to settle it.")
    return "l"
