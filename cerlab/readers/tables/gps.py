"""A table as GPS fixes: whose they are, and which of them count."""

import re
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.columns import ranked
from cerlab.core.threads import in_parallel
from cerlab.readers.tables.cells import UNIT, identifiers, text_of, type_columns
from cerlab.readers.tables.measures import SAMPLE, read_measures, steps_of
from cerlab.readers.tables.names import find, stated_unit, stated_vehicle, words
from cerlab.readers.tables.positions import read_position
from cerlab.readers.tables.records import spread_objects
from cerlab.readers.tables.sheet import Sheet, as_text, unused
from cerlab.readers.tables.times import read_time

COLUMNS = ["vehicle", "time", "lat", "lon", "speed_kmh", "heading_deg", "fuel", "fuel_share"]
_NO_FIX = r"^(?:no[ _-]?(?:gps[ _-]?)?fix|fix[ _-]?not[ _-]?valid|no[ _-]?gps)$"
_NOT_VALID = r"^(?:false|falsch|no|n|0|0\.0|v|void|none|invalid|not valid)$"
_MOST_MARKS = 10  # A column `fix` with more values than this counts the fixes.
# The share of the rows that may repeat a time at another place. Whole minutes make even a few of them suspect.
_MOVED, _MOVED_WITHOUT_SECONDS = 0.4, 0.002
_LONG_RUN = 1000  # So many rows of one vehicle are moved faster as a block than one by one.
_FASTEST_DRIVE_KMH, _FASTEST_FLIGHT_KMH = 250, 1500
_READING, _TO_COME = "\0reading", "\0fixes to come"


def to_fixes(sheet: Sheet) -> None:
    if not find(sheet, "lat"):
        spread_objects(sheet)
    vehicle = find(sheet, "vehicle", lambda name: _names_vehicles(sheet, name))
    if vehicle:
        sheet.put("vehicle", identifiers(sheet, vehicle), vehicle)
    read_time(sheet, by="vehicle" if vehicle else None, strict_clock=True)
    if sheet.frame["time"].dtype == pl.Duration:
        raise sheet.error("the times are durations. Give the moment that they count from, as origin='2024-03-01'.")
    if not sheet.frame["time"].dtype.is_temporal():
        raise sheet.error("the times are plain numbers. Give their unit, such as time_unit='s', and if known origin=.")
    _set_aside_invalid(sheet)
    _take_in_readings(sheet)
    read_position(sheet)
    if not vehicle:
        _assume_vehicle(sheet)
    sheet.set_aside(sheet.frame["vehicle"].is_null(), "no vehicle")
    sheet.frame, repeated = in_order(sheet.frame)
    _check_repeats(sheet, repeated)
    sheet.set_aside(repeated, "repeats a vehicle and time")
    if sheet.decisions["vehicle"].startswith("no column") and "vehicle" not in sheet.hints.columns:
        _check_one_vehicle(sheet)
    read_measures(sheet)
    made = [name for name in COLUMNS if name in sheet.decisions or name in ("lat", "lon")]
    # What is left under one of our names is empty or something else, such as "diesel" under fuel.
    for name in set(COLUMNS).intersection(sheet.columns).difference(made):
        other = unused(name, sheet.columns)
        sheet.frame = sheet.frame.rename({name: other}) if sheet.frame[name].count() else sheet.frame.drop(name)
    type_columns(sheet, made)


def in_order(fixes: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Fixes by vehicle and time, and which of them repeat the one before."""
    ranks = pl.Series(ranked(fixes["vehicle"])[1])
    if not ranks.is_sorted():
        fixes = _by_rank(fixes, ranks.to_numpy())
        ranks = pl.Series(np.sort(ranks.to_numpy()))
    same = ranks == ranks.shift()
    if (same & (fixes["time"] < fixes["time"].shift())).any():
        fixes = fixes.sort(pl.col("vehicle").rle_id(), "time", maintain_order=True)
    return fixes, (same & (fixes["time"] == fixes["time"].shift())).fill_null(False)


def _by_rank(fixes: pl.DataFrame, ranks: NDArray[np.int32]) -> pl.DataFrame:
    """The `fixes` sorted by their vehicles' `ranks`, with each column in one piece of memory."""
    changes = ranks[1:] != ranks[:-1]
    if np.count_nonzero(changes) * _LONG_RUN < len(ranks):
        runs = sorted(pairwise([0, *(np.flatnonzero(changes) + 1), len(ranks)]), key=lambda run: ranks[run[0]])
        fixes = pl.concat(fixes.slice(first, stop - first) for first, stop in runs)
        return pl.DataFrame(in_parallel(pl.Series.rechunk, fixes.get_columns()))
    order = pl.Series(ranks.argsort(kind="stable"), dtype=pl.get_index_type())
    # A file is read in many chunks, and rows are gathered several times faster from one.
    return pl.DataFrame(in_parallel(lambda column: column.rechunk().gather(order), fixes.get_columns()))


def _names_vehicles(sheet: Sheet, name: str) -> bool:
    """A column called `id` or `track` may as well number the rows or hold the heading."""
    column = sheet.frame[name]
    if column.dtype.is_nested() or column.null_count() == len(column) > 0:
        return False
    if words(name) == ["id"]:
        return 2 * column.n_unique() <= len(column)
    if words(name) in (["unit"], ["units"]) and _holds_units(column):
        return False
    measures = text_of(column.head(1000)).str.contains(r"^-?\d+[.,]\d*[1-9]\d*$").any()
    return "vehicle" in words(name) or not (measures or stated_unit(sheet, name) == "deg")


def _holds_units(column: pl.Series) -> bool:
    """Whether a column `unit` has "km/h" and the like. Single letters may as well name trackers."""
    cells = text_of(column.head(1000)).drop_nulls().unique()
    return 2 * cells.str.contains(rf"^{UNIT}$").sum() > len(cells) and (cells.str.len_chars() > 1).any()


def _assume_vehicle(sheet: Sheet) -> None:
    """Without a header, a first column that repeats holds the vehicles. Otherwise the file is one vehicle."""
    rows, unsure = sheet.frame.height, not sheet.has_header and "vehicle" not in sheet.hints.columns
    if unsure and "column_1" in sheet.columns and 2 * sheet.frame["column_1"].n_unique() <= rows:
        sheet.put("vehicle", identifiers(sheet, "column_1"), "column_1")
    else:
        sheet.put("vehicle", pl.repeat(sheet.label, rows, dtype=pl.String, eager=True))
        sheet.decisions["vehicle"] = f"no column, so named after the {'sheet' if sheet.page else 'file'}"
        if sheet.page and "vehicle" not in sheet.hints.columns and not stated_vehicle(sheet):
            sheet.say("no column names the vehicle, so the sheet is taken for one. Give vehicle=False if all are one.")
    if unsure:
        sheet.mention(f"vehicle: {sheet.decisions['vehicle']}. Give vehicle= to change that.")


def _set_aside_invalid(sheet: Sheet) -> None:
    """A receiver without a fix repeats its last position, and says so in a column such as `valid`."""
    if name := find(sheet, "valid", lambda name: _marks_invalid(sheet, name).any()):
        sheet.set_aside(
            _marks_invalid(sheet, name), f"{name!r} marks the fix as not valid, unless you give valid=False"
        )


def _marks_invalid(sheet: Sheet, name: str) -> pl.Series:
    """Under a name such as `status`, which may be about anything, only words about the fix count."""
    column = sheet.frame[name]
    if column.dtype.is_nested():
        return pl.repeat(False, len(column), eager=True)
    marks = as_text(column.unique()).drop_nulls()
    plain = text_of(marks).fill_null("").str.to_lowercase()
    is_about_the_fix = "valid" in sheet.hints.columns or re.search("(?i)valid|fix|gps|gnss", name)
    is_flag = is_about_the_fix and len(marks) <= _MOST_MARKS
    invalid = plain.str.contains(_NO_FIX)
    if is_flag or set(plain) == {"a", "v"}:  # NMEA's "active" and "void"
        invalid |= plain.str.contains(_NOT_VALID)
    return as_text(column).is_in(marks.filter(invalid).implode()).fill_null(False)


def _take_in_readings(sheet: Sheet) -> None:
    """Give readings that have rows of their own, such as fuel levels, to the vehicle's next fix."""
    columns = sorted(sheet.readings.intersection(sheet.columns))
    if not columns:
        return
    by = ["vehicle"] if "vehicle" in sheet.decisions else []
    is_reading = pl.any_horizontal(pl.col(columns).is_not_null())
    rows = sheet.frame.with_columns(is_reading.alias(_READING)).sort(
        *by, "time", ~pl.col(_READING), maintain_order=True
    )
    fixes_to_come = (~pl.col(_READING)).cum_sum(reverse=True).over(by or pl.lit(0))
    rows = rows.with_columns(fixes_to_come.alias(_TO_COME))
    rows = rows.with_columns(pl.col(columns).forward_fill().over(*by, _TO_COME))
    # Those after the last fix stay, to be set aside for their lack of a position.
    sheet.frame = rows.filter(~pl.col(_READING) | (pl.col(_TO_COME) == 0)).drop(_READING, _TO_COME)


def _check_repeats(sheet: Sheet, repeated: pl.Series) -> None:
    """Repeats are dropped, so many of them being elsewhere means that something is wrong with the times or ids."""
    if sheet.hints.drop_repeats or not repeated.any():
        return
    moved = repeated & ((sheet.frame["lat"].diff() != 0) | (sheet.frame["lon"].diff() != 0))
    lacks_seconds = (sheet.frame["time"].dt.second() == 0).all()
    if moved.sum() > max(2, len(moved) * (_MOVED_WITHOUT_SECONDS if lacks_seconds else _MOVED)):
        cause = "The times seem to have lost their seconds, as when a spreadsheet saves them; export them again. "
        raise sheet.error(
            f"{moved.sum():,} of {len(moved):,} rows put a vehicle in a second place at one time, such as "
            f"{sheet.example(sheet.frame['time'], moved)}. {cause if lacks_seconds else ''}"
            "If there are several vehicles, name their column with vehicle=. "
            "To keep only the first fix of each time, give drop_repeats=True."
        )


def _check_one_vehicle(sheet: Sheet) -> None:
    """Vehicles taken for one jump about. Slower jumps could be a flight, unless a column explains them."""
    fixes = sheet.frame.head(SAMPLE)

    def jumps(by: str, kmh: int) -> int:
        steps = steps_of(fixes.sort(by, maintain_order=True), by)
        return int((steps["km"] > kmh * steps["hours"]).sum())

    many, column = max(2, fixes.height / 5), None
    fast = jumps("vehicle", _FASTEST_DRIVE_KMH)
    if fast > many:
        flat = [name for name in sheet.columns if name not in COLUMNS and not fixes[name].dtype.is_nested()]
        labels = [name for name in flat if not fixes[name].has_nulls() and 3 * fixes[name].n_unique() <= fixes.height]
        column = next((name for name in labels if 20 * jumps(name, _FASTEST_DRIVE_KMH) < fast), None)
    if column or jumps("vehicle", _FASTEST_FLIGHT_KMH) > many:
        raise sheet.error(
            "the positions jump like those of several vehicles. "
            f"Name their column with vehicle={repr(column) if column else ''}, or give vehicle=False."
        )
