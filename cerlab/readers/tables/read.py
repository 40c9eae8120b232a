"""The four readers of tables."""

from typing import Any

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.files import Files
from cerlab.readers.tables import gps
from cerlab.readers.tables.cells import holds_numbers, identifiers, numbers, set_aside_total, type_columns
from cerlab.readers.tables.hints import Hints, with_shared_hints
from cerlab.readers.tables.intervals import read_times
from cerlab.readers.tables.load import finished, joined, load_sheets
from cerlab.readers.tables.names import find, lacks
from cerlab.readers.tables.positions import read_position
from cerlab.readers.tables.sheet import ROW, Sheet

GPS_HINTS = ["vehicle", "lat", "lon", "speed", "heading", "fuel", "valid"]
GPS_HINTS += ["speed_unit", "fuel_unit", "tank_size", "drop_repeats"]
RFID_HINTS = ["tag", "reader", "antenna", "rssi"]


@with_shared_hints
def read_table(path: Files | Frame, **hints: Any) -> pl.DataFrame:
    """Reads any table of timed records: CSV or other text, a workbook, Parquet, JSON, XML or subtitles.

    Args:
        path: A file, a pattern such as "logs/*.csv", a list of them, or a Polars or pandas frame.
        **hints: Keywords that settle what the file leaves open, as listed below. An ordinary file needs none.

    Returns:
        `time`, then the other columns under their own names, in the file's row order. Dates become timestamps; plain
        numbers and a frame's durations stay what they are. A table of intervals, with columns such as `started_at` and
        `finished_at`, also gets `start` and `end` in their place. `load_report` tells what was decided.

    Examples:
        >>> import cerlab
        >>> lights = cerlab.read_table("datasets/tracks/lights.csv")  # simulated
        >>> lights.columns
        ['time', 'start', 'end', 'state']
    """
    sheets = load_sheets(path, Hints.check(hints, []), to_table)
    return finished(joined(sheets, ["time"] if "time" in sheets[0].decisions else []), sheets)


@with_shared_hints
def read_gps(path: Files | Frame, **hints: Any) -> pl.DataFrame:
    """Reads GPS fixes from a table, or from GPX, NMEA, KML, TCX, GeoJSON or a GeoPackage.

    Args:
        path: A file, a pattern such as "trips/*.gpx", a list of them, or a Polars or pandas frame.
        **hints: Keywords that settle what the file leaves open, as listed below. An ordinary file needs none.

    Returns:
        `vehicle`, `time`, and `lat` and `lon` in degrees; if known `speed_kmh`, `heading_deg`, and `fuel` in liters or
        `fuel_share` from 0 to 1; then the file's other columns. The rows are sorted by vehicle and time.

    Examples:
        >>> from cerlab import fleet
        >>> fixes = fleet.read_gps("datasets/fleet/gps.csv")  # simulated
        >>> fixes.columns
        ['vehicle', 'time', 'lat', 'lon', 'speed_kmh', 'heading_deg', 'fuel']

    Hints for fixes, where False in place of a column says that there is none:
        vehicle: The column of vehicles' ids. Without one, each file is a vehicle.
        lat: The column of latitudes.
        lon: The column of longitudes.
        speed: The column of speeds.
        speed_unit: Their unit: "km/h", "mph", "m/s" or "knots".
        heading: The column of headings, in degrees from north.
        fuel: The column of fuel levels.
        fuel_unit: Their unit: "l", "gal", "%" or "share".
        tank_size: The tank's liters, which turn a share into `fuel`.
        valid: The column that marks fixes as not valid, with "No fix", false or 0. Those are set aside.
        drop_repeats: True keeps the first fix of each vehicle and time, however many others lie elsewhere.
    """
    sheets = load_sheets(path, Hints.check(hints, GPS_HINTS), gps.to_fixes)
    fixes = joined(sheets, gps.COLUMNS)
    if len(sheets) > 1:
        overlap = Sheet("the files together", "", Hints())
        overlap.frame, repeated = gps.in_order(fixes)
        overlap.set_aside(repeated, "repeats a vehicle and time of another file")
        fixes, sheets = overlap.frame, [*sheets, overlap]
    return finished(fixes, sheets)


@with_shared_hints
def read_places(path: Files | Frame, **hints: Any) -> pl.DataFrame:
    """Reads places, such as fuel stations, from a table, from a geographic file or from the waypoints of GPX.

    Args:
        path: A file, a pattern such as "stations/*.csv", a list of them, or a Polars or pandas frame.
        **hints: Keywords that settle what the file leaves open, as listed below. An ordinary file needs none.

    Returns:
        `lat` and `lon` in degrees, then the file's other columns, in the file's row order.

    Examples:
        >>> from cerlab import fleet
        >>> fleet.read_places("datasets/fleet/stations.csv").columns  # simulated
        ['lat', 'lon', 'name']

    Hints for places:
        lat: The column of latitudes.
        lon: The column of longitudes.
    """
    sheets = load_sheets(path, Hints.check(hints, ["lat", "lon"]), _to_places, places=True)
    return finished(joined(sheets, ["lat", "lon"]), sheets)


@with_shared_hints
def read_rfid(path: Files | Frame, **hints: Any) -> pl.DataFrame:
    """Reads an RFID reader's log, or EPCIS events in JSON or XML.

    Args:
        path: A file, a pattern such as "reads/*.csv", a list of them, or a Polars or pandas frame.
        **hints: Keywords that settle what the file leaves open, as listed below. An ordinary file needs none.

    Returns:
        `time` and `tag`; if known `reader`, `antenna` and `rssi`; then the file's other columns. Reads that last, as
        in a home's log, also get `start` and `end`. The rows are sorted by time.

    Examples:
        >>> import cerlab
        >>> reads = cerlab.read_rfid("datasets/home/reads.csv")  # simulated
        >>> reads.columns
        ['time', 'tag', 'reader', 'confidence']

    Hints for reads, where False in place of a column says that there is none:
        tag: The column of tags' ids.
        reader: The column of readers' ids.
        antenna: The column of antennas.
        rssi: The column of signal strengths.
    """
    sheets = load_sheets(path, Hints.check(hints, RFID_HINTS), to_reads)
    return finished(joined(sheets, ["time", *RFID_HINTS]).sort("time", maintain_order=True), sheets)


def to_table(sheet: Sheet) -> None:
    if sheet.hints.time is False:
        set_aside_total(sheet)
        type_columns(sheet, [])
        return
    read_times(sheet)
    type_columns(sheet, _times_read(sheet))


def _times_read(sheet: Sheet) -> list[str]:
    return [name for name in ("time", "start", "peak", "end") if name in sheet.decisions]


def _to_places(sheet: Sheet) -> None:
    set_aside_total(sheet)
    read_position(sheet)
    # Two places may share a position, so only whole rows count as repeats.
    sheet.set_aside(~sheet.frame.drop(ROW).to_struct().is_first_distinct(), "repeats an earlier row")
    type_columns(sheet, ["lat", "lon"], measurements=False)


def to_reads(sheet: Sheet) -> None:
    tag = find(sheet, "tag")
    if tag:
        # Logs written by Python programs wrap the tag as b'...'.
        sheet.put("tag", identifiers(sheet, tag).str.replace(r"^b'(.*)'$", "$1"), tag)
    elif "tag" not in sheet.hints.columns:
        raise lacks(sheet, "tag", "tag= (tag=False if the log has none)")
    read_times(sheet, strict_clock=True)
    if tag:
        sheet.set_aside(sheet.frame["tag"].is_null(), "no tag")
    if reader := find(sheet, "reader"):
        sheet.put("reader", identifiers(sheet, reader), reader)
    if antenna := find(sheet, "antenna"):
        sheet.put("antenna", sheet.frame[antenna], antenna)
    if rssi := find(sheet, "rssi", lambda name: holds_numbers(sheet, name)):
        sheet.put("rssi", numbers(sheet, rssi), rssi)
    type_columns(sheet, [*_times_read(sheet), "tag", "reader"])
