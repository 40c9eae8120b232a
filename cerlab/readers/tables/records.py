"""Formats made of records: JSON, JSON Lines, GeoJSON, EPCIS, GPX and NMEA."""

import io
import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import polars as pl

from cerlab.readers.geodata.coordinates import middle_longitude
from cerlab.readers.tables.delimited import cut_short
from cerlab.readers.tables.names import is_id, rank
from cerlab.readers.tables.sheet import MAX_CELLS, MAX_COLUMNS, ROW, Sheet

Record = dict[str, Any]
_EPC_LISTS = ("epcList", "childEPCs", "inputEPCList", "outputEPCList")
_QUANTITY_LISTS = ("quantityList", "childQuantityList", "inputQuantityList", "outputQuantityList")
_REPORT = pl.Struct({"time": pl.String, "type": pl.String, "value": pl.Float64, "uom": pl.String})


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
            return _read_epcis(sheet, document["epcisBody"])
        records = _records(sheet, document)
        if any(map(_is_event, records[:100])):
            return _read_epcis(sheet, {"eventList": records})
        _fill(sheet, [dict(_flat(row)) for record in records for row in _rows(sheet, record)])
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


def _is_event(record: Record) -> bool:
    return "eventTime" in record and any(key in record for key in (*_EPC_LISTS, *_QUANTITY_LISTS))


def _records(sheet: Sheet, document: Any) -> list[Record]:
    """The records in a document, however deep it holds them."""
    if isinstance(document, list):
        return [row for record in document for row in (_unwrapped(sheet, record) if _wraps(record) else [record])]
    if _is_event(document) or document.get("type") == "Feature":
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


def _wraps(record: Record) -> bool:
    """Whether the record is one like {"vehicle": 7, "points": [...]}, whose points have the times and positions."""
    lists = [value for value in record.values() if type(value) is list and _is_table(value)]
    fixes = any(_has(value[0], "time") and _has(value[0], "lat") for value in lists)
    return fixes and not _has(record, "lat")


def _has(record: Record, role: str) -> bool:
    return any(rank(key, role) for key, _ in _flat(record))


def _unwrapped(sheet: Sheet, document: Record) -> list[Record]:
    """The document's longest table, if possible of times or places. Others of its kind join it, their keys as `id`."""
    tables = {key: _records(sheet, value) for key, value in document.items() if _is_table(value)}
    tables = {key: rows for key, rows in tables.items() if rows}
    longest = max(tables.values(), key=lambda rows: (_has(rows[0], "time") or _has(rows[0], "lat"), len(rows)))
    alike = [key for key, rows in tables.items() if 2 * len(rows[0].keys() & longest[0]) > len(longest[0])]
    others = [key for key in tables if key not in (*alike, "schema")]
    if others:
        sheet.say(f"read the list {alike[0]!r}, and not {', '.join(map(repr, others))}.")
    shared = _owner({key: value for key, value in document.items() if key not in tables})
    return [shared | ({"id": key} if len(alike) > 1 else {}) | row for key in alike for row in tables[key]]


def _owner(shared: Record) -> Record:
    """What a file says once of all its records matters only if it tells whose they are."""
    return {
        key: value for key, value in _flat(shared) if type(value) is not list and (is_id(key) or rank(key, "vehicle"))
    }


def _rows(sheet: Sheet, record: Record) -> list[Record]:
    """A GeoJSON feature as its properties and position, a timed line as its points, any other record as it is."""
    if record.get("type") != "Feature" and not {"geometry", "properties"} <= record.keys():
        # OpenStreetMap gives the position of an area as its center.
        return [record.pop("center") | record if isinstance(record.get("center"), dict) else record]
    sheet.decisions["format"] = "GeoJSON"
    rest = ({"id": record["id"]} if "id" in record else {}) | (record.get("properties") or {})
    geometry = record.get("geometry") or {}
    points = [geometry.get("coordinates") or [None, None]]
    while isinstance(points[0][0], list):
        points = [point for part in points for point in part]
    rest = dict(_flat(rest))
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
        longitudes, latitudes, *_ = zip(*points, strict=False)
        lon, lat = middle_longitude(longitudes), (min(latitudes) + max(latitudes)) / 2
        sheet.say("each line or area is read as the point at its center.")
    return [rest | {"lat": lat, "lon": lon}]


def _flat(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values under dotted names; {"value": 3, "unit": "m"} is one value."""
    for key, value in record.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif "value" in value and value.keys() <= {"value", "unit"}:
            yield prefix + key + (f" [{value['unit']}]" if value.get("unit") else ""), value["value"]
        else:
            yield from _flat(value, prefix if key == "properties" else f"{prefix}{key}.")


def _fill(sheet: Sheet, records: list[Record], rows: Sequence[int] | None = None) -> None:
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        raise sheet.error("there are no records in it.")
    sheet.limit(len(names), MAX_COLUMNS, "columns")
    sheet.limit(len(names) * len(records), MAX_CELLS, "cells")
    numbers = pl.Series(ROW, rows or range(1, len(records) + 1), pl.UInt32)
    sheet.frame = pl.DataFrame([numbers, *(_column(name, [record.get(name) for record in records]) for name in names)])
    sheet.typed = True


def _column(name: str, values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float}:
        return pl.Series(name, values, pl.Float64, strict=False)
    if kinds in ({float}, {bool}, {datetime}) or (kinds == {int} and all(abs(value or 0) < 2**63 for value in values)):
        return pl.Series(name, values)
    text = [
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values
    ]
    return pl.Series(name, text, pl.String)


def _read_epcis(sheet: Sheet, body: Record) -> None:
    """One row for each object of each event."""
    sheet.decisions["format"] = "EPCIS"
    events = body["eventList"] if "eventList" in body else body["queryResults"]["resultsBody"]["eventList"]
    records, rows, reports = [], [], []
    for number, event in enumerate(events, 1):
        objects = [{"tag": epc, "list": key} for key in _EPC_LISTS for epc in event.get(key) or []]
        for key in _QUANTITY_LISTS:
            objects += [
                {"tag": item["epcClass"], "list": key, "quantity": item.get("quantity")}
                for item in event.get(key) or []
            ]
        rest = {
            key: value
            for key, value in event.items()
            if key not in (*_EPC_LISTS, *_QUANTITY_LISTS, "sensorElementList")
        }
        readings = [
            {"time": element.get("sensorMetadata", {}).get("time"), "value": None} | report
            for element in event.get("sensorElementList", [])
            for report in element.get("sensorReport", [])
        ]
        for item in objects or [{"tag": event.get("parentID")}]:
            records.append(item | dict(_flat(rest)))
            rows.append(number)
            reports.append([{key: reading.get(key) for key in _REPORT.to_schema()} for reading in readings])
    _fill(sheet, records, rows)
    if any(reports):
        sheet.frame = sheet.frame.with_columns(pl.Series("sensorReport", reports, pl.List(_REPORT), strict=False))


def read_gpx(sheet: Sheet, text: str, places: bool) -> None:
    import gpxpy
    from gpxpy.gpx import GPXException

    try:
        gpx = gpxpy.parse(io.StringIO(text.lstrip()))
    except (GPXException, ValueError) as error:
        raise sheet.error(f"the GPX is broken or truncated ({error}).") from None
    tracks: list[tuple[str | None, list[Any]]] = [
        (track.name or f"track {number}", [point for segment in track.segments for point in segment.points])
        for number, track in enumerate(gpx.tracks, 1)
    ]
    if places or not tracks:
        tracks = [(None, [*gpx.waypoints, *(point for route in gpx.routes for point in route.points)])]
    records = []
    for track, points in tracks:
        for point in points:
            extras = {node.tag.rpartition("}")[2]: node.text for root in point.extensions for node in root.iter()}
            record = {
                "time": point.time and point.time.replace(tzinfo=point.time.tzinfo or UTC).astimezone(UTC),
                "lat": point.latitude,
                "lon": point.longitude,
                "speed [m/s]": extras.get("speed", getattr(point, "speed", None)),
                "course": extras.get("course", getattr(point, "course", None)),
                "elevation [m]": point.elevation,
                "name": point.name,
                "part": track,
            }
            records.append({key: value for key, value in record.items() if value is not None})
    if not records:
        raise sheet.error(f"the GPX has no {'waypoints' if places else 'track points'}.")
    _fill(sheet, records)
    if {"part", "time"} <= set(sheet.columns):
        # Tracks that run at the same time are different vehicles; otherwise they are one device's trips.
        spans = sheet.frame.drop_nulls("time").group_by("part").agg(a=pl.min("time"), b=pl.max("time")).sort("a").rows()
        if any(later[1] < earlier[2] for earlier, later in pairwise(spans)):
            sheet.frame = sheet.frame.rename({"part": "vehicle"})


def read_nmea(sheet: Sheet, text: str) -> None:
    """The RMC sentences, which alone have date, position and speed."""
    import pynmea2

    records, rows, broken, void = [], [], {}, {}
    lines = text.split("\n")
    if "$" in lines[-1] and "*" not in lines[-1][:-2] and "*" in text:
        cut_short(sheet, len(lines), lines.pop())
    for number, line in enumerate(lines, 1):
        sentence = line[max(line.find("$"), 0) :].strip()
        if sentence[3:7] != "RMC,":
            continue
        try:
            fix = pynmea2.parse(sentence)
            if fix.status != "A":
                void[number] = sentence
                continue
            position = {"lat": fix.latitude, "lon": fix.longitude}
            records.append(
                {"time": fix.datetime, **position, "speed [knots]": fix.spd_over_grnd, "course": fix.true_course}
            )
            rows.append(number)
        except (ValueError, TypeError, AttributeError):
            broken[number] = sentence
    if not records:
        raise sheet.error("the NMEA log has no valid RMC sentence, and only those carry a date.")
    _fill(sheet, records, rows)
    sheet.record(list(broken), list(broken.values()), "a broken sentence or a wrong checksum")
    sheet.record(list(void), list(void.values()), "the receiver had no fix")
