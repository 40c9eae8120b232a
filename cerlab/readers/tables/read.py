"""Users' files to frames.

Each reader takes a path, a pattern, a list of them or a frame, and the hints that docs/reading.md lists.
It warns of what it assumed or left out, and `load_report(frame)` shows everything that it decided.
"""

from typing import Any

import polars as pl

from cerlab.readers.tables import gps
from cerlab.readers.tables.cells import holds_numbers, identifiers, numbers, set_aside_total, type_columns
from cerlab.readers.tables.load import finished, joined, load_sheets
from cerlab.readers.tables.names import find, lacks
from cerlab.readers.tables.positions import read_position
from cerlab.readers.tables.report import LoadReport, load_report
from cerlab.readers.tables.sheet import ROW, Hints, Sheet
from cerlab.readers.tables.times import read_moment, read_time

__all__ = ["LoadReport", "load_report", "read_gps", "read_places", "read_rfid", "read_table"]

_RFID = ["tag", "reader", "antenna", "rssi"]


def read_table(path: object, **hints: Any) -> pl.DataFrame:
    """Any timed table: `time`, then the other columns under their own names, in the file's row order.

    A table of intervals, whose times are called `start` and `end`, keeps those names and its order of columns.
    With `time=False`, a table that has no times.
    """
    sheets = load_sheets(path, Hints.check(hints, []), _to_table)
    return finished(joined(sheets, ["time"] if "time" in sheets[0].decisions else []), sheets)


def read_gps(path: object, **hints: Any) -> pl.DataFrame:
    """GPS fixes, sorted: `vehicle`, `time`, `lat`, `lon`; `speed_kmh`, `heading_deg` and `fuel` if known; the rest.

    `fuel` is in liters. A level given as part of the tank is `fuel_share`, from 0 to 1, unless `tank_size=` is given.
    """
    particular = ["vehicle", "lat", "lon", "speed", "heading", "fuel", "speed_unit", "fuel_unit", "tank_size"]
    sheets = load_sheets(path, Hints.check(hints, particular), gps.to_fixes)
    fixes = joined(sheets, gps.COLUMNS)
    if len(sheets) > 1:
        overlap = Sheet("the files together", "", Hints())
        overlap.frame, repeated = gps.in_order(fixes)
        overlap.set_aside(repeated, "repeats a vehicle and time of another file")
        fixes, sheets = overlap.frame, [*sheets, overlap]
    return finished(fixes, sheets)


def read_places(path: object, **hints: Any) -> pl.DataFrame:
    """Places such as fuel stations: `lat`, `lon` and the file's other columns, in the file's row order."""
    sheets = load_sheets(path, Hints.check(hints, ["lat", "lon"]), _to_places, places=True)
    return finished(joined(sheets, ["lat", "lon"]), sheets)


def read_rfid(path: object, **hints: Any) -> pl.DataFrame:
    """A reader's log or EPCIS events, sorted: `time`, `tag`; `reader`, `antenna` and `rssi` if known; the rest."""
    sheets = load_sheets(path, Hints.check(hints, _RFID), _to_reads)
    return finished(joined(sheets, ["time", *_RFID]).sort("time", maintain_order=True), sheets)


def _to_table(sheet: Sheet) -> None:
    if sheet.hints.time is False:
        set_aside_total(sheet)
        return type_columns(sheet, [])
    sources = read_time(sheet)
    read_moment(sheet, "peak")
    if read_moment(sheet, "end") and not sheet.hints.time and [name.lower() for name in sources] == ["start"]:
        sheet.frame.insert_column(sheet.frame.columns.index("time"), sheet.frame["time"].alias("start"))
        sheet.decisions["start"] = sheet.decisions["time"]
    type_columns(sheet, [name for name in ("time", "start", "peak", "end") if name in sheet.decisions])


def _to_places(sheet: Sheet) -> None:
    set_aside_total(sheet)
    read_position(sheet)
    # Two places may share a position, so only whole rows count as repeats.
    sheet.set_aside(~sheet.frame.drop(ROW).to_struct().is_first_distinct(), "repeats an earlier row")
    type_columns(sheet, ["lat", "lon"], measurements=False)


def _to_reads(sheet: Sheet) -> None:
    if not (tag := find(sheet, "tag")):
        raise lacks(sheet, "tag", "tag=")
    # Logs written by Python programs wrap the tag as b'...'.
    sheet.put("tag", identifiers(sheet, tag).str.replace(r"^b'(.*)'$", "$1"), tag)
    read_time(sheet, strict_clock=True)
    sheet.set_aside(sheet.frame["tag"].is_null(), "no tag")
    if reader := find(sheet, "reader"):
        sheet.put("reader", identifiers(sheet, reader), reader)
    if antenna := find(sheet, "antenna"):
        sheet.put("antenna", sheet.frame[antenna], antenna)
    if rssi := find(sheet, "rssi", lambda name: holds_numbers(sheet, name)):
        sheet.put("rssi", numbers(sheet, rssi), rssi)
    type_columns(sheet, ["time", "tag", "reader"])
