"""JSON, JSON Lines and GeoJSON: finding the records, however a document holds them."""

import json
import re
from typing import Any

import polars as pl

from cerlab.readers.tables.delimited import cut_short
from cerlab.readers.tables.epcis import is_event, read_events
from cerlab.readers.tables.features import AT_CENTER, center_of
from cerlab.readers.tables.filling import Record, fill, flat, owners_of
from cerlab.readers.tables.names import is_id, rank
from cerlab.readers.tables.positions import PAIR
from cerlab.readers.tables.sheet import ROW, Sheet, unused

_SAMPLE = 20  # So many records of a list show what it holds.


def read_json(sheet: Sheet, text: str) -> None:
    try:
        try:
            document = json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            document = _json_lines(sheet, text)
    except json.JSONDecodeError as error:
        raise sheet.error(
            f"the JSON is broken or truncated at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    try:
        if isinstance(document, dict) and "epcisBody" in document:
            body = document["epcisBody"]
            holder = body if "eventList" in body else body["queryResults"]["resultsBody"]
            return read_events(sheet, holder["eventList"])
        records = _records(sheet, document)
        if any(map(is_event, records[:100])):
            return read_events(sheet, records)
        fill(sheet, [dict(flat(row)) for record in _with_outlines(records) for row in _rows(sheet, record)])
    except (AttributeError, KeyError, TypeError, IndexError, ValueError):
        raise sheet.error("the JSON holds no list of records, GeoJSON features or EPCIS events.") from None


def _json_lines(sheet: Sheet, text: str) -> list[Any]:
    lines, records = text.split("\n"), []
    for number, line in enumerate(lines, 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            if number < len(lines):
                error.lineno = number
                raise
            cut_short(sheet, number, line)
    return records


def _records(sheet: Sheet, document: Any) -> list[Record]:
    """The records in a document, however deep it holds them."""
    if isinstance(document, list):
        return _from_list(sheet, document)
    if is_event(document) or document.get("type") == "Feature":
        return [document]
    if "features" in document:
        shared = _owner(document.get("properties") or {})
        return [item | {"properties": shared | (item.get("properties") or {})} for item in document["features"]]
    if {"columns", "data"} <= document.keys():
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    if any(_is_table(value) for value in document.values()):
        return _unwrapped(sheet, document)
    if document and all(isinstance(value, list) for value in document.values()):
        return [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)]
    if not document or not all(isinstance(value, dict) for value in document.values()):
        return [document]
    # Columns keyed by row, as pandas writes them, or records under their keys. Rows have numbers or dates for keys.
    first = next(iter(document.values()))
    if all(key[:1].isdigit() for key in first):
        document = {key: {name: column.get(key) for name, column in document.items()} for key in first}
    numbered = list(document) == [str(number) for number in range(len(document))]
    return [record if numbered else {"key": key} | record for key, record in document.items()]


def _is_table(value: Any) -> bool:
    """Whether the value is a list of records or a set of timed columns, or holds one."""
    if isinstance(value, dict):
        return any(_is_table(part) or (isinstance(part, list) and rank(key, "time")) for key, part in value.items())
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _from_list(sheet: Sheet, items: list[Record]) -> list[Record]:
    """The items, or for those that only wrap records, these with what tells their wrappers apart."""
    may_be_series = not sheet.of_places and sheet.hints.time is not False
    are_wrappers = [_wraps_fixes(item) or (may_be_series and _wraps_series(item)) for item in items]
    if not any(are_wrappers):
        return items
    records = []
    for item, owner, wraps in zip(items, owners_of(list(map(_scalars, items))), are_wrappers, strict=True):
        records += [owner | row for row in _unwrapped(sheet, item)] if wraps else [item]
    return records


def _scalars(record: Record) -> Record:
    return {key: value for key, value in flat(record) if type(value) is not list}


def _lists(record: Record) -> list[list[Record]]:
    return [value for value in record.values() if type(value) is list and _is_table(value)]


def _wraps_fixes(record: Record) -> bool:
    """Whether the record is one like {"vehicle": 7, "points": [...]}, whose points have the times and positions."""
    return any(_are_timed(items) and _are_placed(items) for items in _lists(record)) and not _are_placed([record])


def _wraps_series(record: Record) -> bool:
    """Whether the record is one like {"gauge": 7, "values": [...]}, which has times only in its lists."""
    holds_times = any(_are_timed(items) or _wraps_series(items[0]) for items in _lists(record))
    return holds_times and not (_are_timed([record]) or "geometry" in record or any(rank(key, "lat") for key in record))


def _are_timed(records: list[Record]) -> bool:
    return any(rank(key, "time") for record in records[:_SAMPLE] for key, _ in flat(record))


def _are_placed(records: list[Record]) -> bool:
    cells = (cell for record in records[:_SAMPLE] for cell in flat(record))
    return any(rank(key, "lat") or (isinstance(value, str) and re.match(PAIR, value)) for key, value in cells)


def _unwrapped(sheet: Sheet, document: Record) -> list[Record]:
    """The document's longest table, if possible of times and places. Others of its kind join it, their keys as `id`."""
    tables = {key: _records(sheet, value) for key, value in document.items() if _is_table(value)}
    tables = {key: rows for key, rows in tables.items() if rows}
    longest = max(tables.values(), key=lambda rows: (_are_timed(rows) + _are_placed(rows), len(rows)))
    alike = [key for key, rows in tables.items() if 2 * len(rows[0].keys() & longest[0]) > len(longest[0])]
    are_fixes = _are_timed(longest) and _are_placed(longest)
    timed = [key for key, rows in tables.items() if are_fixes and _are_timed(rows) and not _are_placed(rows)]
    alike = [key for key in alike if key not in timed]
    if others := [key for key in tables if key not in (*alike, *timed, "schema")]:
        sheet.say(f"read the list {alike[0]!r}, and not {', '.join(map(repr, others))}.")
    around = _without(document, *tables)
    sheet.stated |= {key: str(value) for key, value in _scalars(around).items()}
    rows = [({"id": key} if len(alike) > 1 else {}) | row for key in alike for row in tables[key]]
    rows += [_reading(sheet, key, row, longest[0]) for key in timed for row in tables[key]]
    owner = _owner(around)
    return [owner | row for row in rows]


def _reading(sheet: Sheet, name: str, record: Record, fix: Record) -> Record:
    """A record of a list that runs beside the fixes, such as fuel levels: its time, and its values under `name`."""
    reading = {}
    time = next((key for key, _ in flat(fix) if rank(key, "time")), "time")
    for key, value in flat(record):
        if rank(key, "time") and time not in reading:
            reading[time] = value
        else:
            column = name if key == "value" else f"{name}.{key}"
            reading[column] = value
            sheet.readings.add(column)
    return reading


def _owner(shared: Record) -> Record:
    """What a file says once of all its records matters only if it tells whose they are."""
    return {
        key: value for key, value in flat(shared) if type(value) is not list and (is_id(key) or rank(key, "vehicle"))
    }


def _rows(sheet: Sheet, record: Record) -> list[Record]:
    """A GeoJSON feature as its properties and position, a timed line as its points, any other record as it is."""
    if record.get("type") != "Feature" and not {"geometry", "properties"} <= record.keys():
        return [_with_position(sheet, record)]
    sheet.decisions["format"] = "GeoJSON"
    rest = ({"id": record["id"]} if "id" in record else {}) | (record.get("properties") or {})
    geometry = record.get("geometry") or {}
    points = [geometry.get("coordinates") or [None, None]]
    while isinstance(points[0][0], list):
        points = [point for part in points for point in part]
    rest = dict(flat(rest))
    for key in ("coordTimes", "coordinateProperties.times", "times", "timestamps", "time"):
        times = rest.get(key)
        if isinstance(times, list):
            times = [time for part in times for time in (part if isinstance(part, list) else [part])]
            if len(times) == len(points):
                del rest[key]
                along = {
                    name: cells for name, cells in rest.items() if type(cells) is list and len(cells) == len(times)
                }
                along |= {"time": times, "lat": [point[1] for point in points], "lon": [point[0] for point in points]}
                return [rest | dict(zip(along, row, strict=True)) for row in zip(*along.values(), strict=True)]
    if geometry.get("type") == "MultiPoint":
        return [rest | {"lat": point[1], "lon": point[0]} for point in points]
    lon, lat = points[0][:2]
    if len(points) > 1:
        lat, lon = center_of(points)
        sheet.mention(AT_CENTER)
    return [rest | {"lat": lat, "lon": lon}]


def _with_position(sheet: Sheet, record: Record) -> Record:
    """OpenStreetMap gives an area no position, but its `center`, its `bounds` or the points of its `geometry`."""
    center, bounds, outline = (record.get(key) for key in ("center", "bounds", "geometry"))
    if isinstance(center, dict):
        return center | _without(record, "center")
    if "lat" in record:
        return record
    if isinstance(outline, list) and outline and all(isinstance(point, dict) and "lon" in point for point in outline):
        lat, lon = center_of([[point["lon"], point["lat"]] for point in outline])
    elif isinstance(bounds, dict) and "minlat" in bounds:
        lat, lon = center_of([[bounds["minlon"], bounds["minlat"]], [bounds["maxlon"], bounds["maxlat"]]])
    else:
        return record
    sheet.mention(AT_CENTER)
    return _without(record, "bounds", "geometry", "nodes") | {"lat": lat, "lon": lon}


def _with_outlines(records: list[Record]) -> list[Record]:
    """An OpenStreetMap way may only name its `nodes`. Those without tags are then its corners, and no places."""
    ways = [record for record in records if record.get("type") == "way" and "nodes" in record]
    if not ways:
        return records
    nodes = {record["id"]: record for record in records if record.get("type") == "node"}
    for way in ways:
        way.setdefault("geometry", [nodes[node] for node in way["nodes"] if node in nodes])
    corners = {node for way in ways for node in way["nodes"]}
    return [item for item in records if item.get("type") != "node" or "tags" in item or item["id"] not in corners]


def _without(record: Record, *keys: str) -> Record:
    return {key: value for key, value in record.items() if key not in keys}


def spread_objects(sheet: Sheet) -> None:
    """Columns whose cells are JSON objects, as in a log of messages, become a column for each of their keys."""
    for name in sheet.columns:
        column = sheet.frame[name]
        if (
            column.dtype == pl.String
            and column.count()
            and column.drop_nulls().head(_SAMPLE).str.contains(r'^\s*\{\s*"').all()
        ):
            keys = Sheet(sheet.name, sheet.label, sheet.hints)
            fill(keys, [_object(cell) for cell in column])
            spread = [keys.frame[key].alias(unused(key, sheet.columns)) for key in keys.frame.columns if key != ROW]
            sheet.frame = sheet.frame.drop(name).with_columns(spread)


def _object(cell: str | None) -> Record:
    try:
        return dict(flat(json.loads(cell or "{}")))
    except (json.JSONDecodeError, AttributeError):
        return {"unread": cell}
