"""Formats made of records: JSON, JSON Lines, GeoJSON, EPCIS, GPX and NMEA."""

import io
import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import polars as pl

from cerlab.readers.delimited import cut_short
from cerlab.readers.names import is_id, rank
from cerlab.readers.sheet import MAX_CELLS, MAX_COLUMNS, ROW, Sheet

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
        records, shared = _records(document)
        if records and "eventTime" in records[0] and any(key in records[0] for key in _EPC_LISTS):
            return _read_epcis(sheet, {"eventList": records})
        # What a file says once of all its records matters only if it tells whose they are.
        shared = {key: value for key, value in _flat(shared) if is_id(key) or rank(key, "vehicle")}
        _fill(sheet, [shared | dict(_flat(row)) for record in records for row in _rows(sheet, record)])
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


def _records(document: Any) -> tuple[list[Record], Record]:
    """The records in a document, and what it says of them all."""
    if isinstance(document, list):
        return document, {}
    if "features" in document:
        return document["features"], document.get("properties") or {}
    if {"columns", "data"} <= document.keys():
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]], {}
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if lists:
        return max(lists, key=len), {key: value for key, value in document.items() if not isinstance(value, list)}
    if document and all(isinstance(value, list | dict) for value in document.values()):
        columns = [value.values() if isinstance(value, dict) else value for value in document.values()]
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)], {}
    return [document], {}


def _rows(sheet: Sheet, record: Record) -> list[Record]:
    """A GeoJSON feature as its properties and position, a timed line as its points, any other record as it is."""
    if record.get("type") != "Feature" and not {"geometry", "properties"} <= record.keys():
        return [record]
    sheet.decisions["format"] = "GeoJSON"
    rest = ({"id": record["id"]} if "id" in record else {}) | (record.get("properties") or {})
    points = [(record.get("geometry") or {}).get("coordinates") or [None, None]]
    while isinstance(points[0][0], list):
        points = [point for part in points for point in part]
    for key in ("coordTimes", "times", "timestamps"):
        if isinstance(rest.get(key), list) and len(rest[key]) == len(points):
            timed = zip(rest.pop(key), points, strict=True)
            return [rest | {"time": time, "lat": point[1], "lon": point[0]} for time, point in timed]
    lon, lat = points[0][:2]
    if len(points) > 1:
        lon, lat = ((min(axis) + max(axis)) / 2 for axis in list(zip(*points, strict=False))[:2])
        if (note := "each line or area is read as the point at its center.") not in sheet.notes:
            sheet.say(note)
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
        objects = [{"tag": epc, "list": key} for key in _EPC_LISTS for epc in event.get(key, [])]
        for key in _QUANTITY_LISTS:
            objects += [
                {"tag": item["epcClass"], "list": key, "quantity": item.get("quantity")} for item in event.get(key, [])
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
