"""What GPS receivers write: GPX and NMEA."""

import io
from datetime import UTC
from typing import Any

from cerlab.readers.tables.delimited import cut_short
from cerlab.readers.tables.filling import Record, fill, name_vehicles
from cerlab.readers.tables.sheet import Sheet

# The sentences that hold a position, best first. Only RMC has the date and the speed.
_SENTENCES = ("RMC", "GGA", "GLL")
_KNOWN = ("time", "lat", "lon", "speed", "course", "name", "part")  # Any other extension of GPX is a further column.


def read_gpx(sheet: Sheet, text: str) -> None:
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
    if sheet.of_places or not tracks:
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
            record |= {
                key: value.strip() for key, value in extras.items() if key not in _KNOWN and (value or "").strip()
            }
            records.append({key: value for key, value in record.items() if value is not None})
    if not records:
        raise sheet.error(f"the GPX has no {'waypoints' if sheet.of_places else 'track points'}.")
    fill(sheet, records)
    name_vehicles(sheet)


def read_nmea(sheet: Sheet, text: str) -> None:
    """The best kind of sentence that the log has. Without RMC, the times are clock times in UTC."""
    import pynmea2

    records, rows, broken, void = [], [], {}, {}
    lines = text.split("\n")
    if "$" in lines[-1] and "*" not in lines[-1][:-2] and "*" in text:
        cut_short(sheet, len(lines), lines.pop())
    kind = next((kind for kind in _SENTENCES if f"{kind}," in text), "RMC")
    for number, line in enumerate(lines, 1):
        sentence = line[max(line.find("$"), 0) :].strip()
        if sentence[3:7] != f"{kind},":
            continue
        try:
            fix = pynmea2.parse(sentence)
            if not (fix.gps_qual if kind == "GGA" else fix.status == "A"):
                void[number] = sentence
                continue
            records.append(_nmea_fix(fix, kind))
            rows.append(number)
        except (ValueError, TypeError, AttributeError):
            broken[number] = sentence
    if not records:
        raise sheet.error(f"the NMEA log has no valid sentence with a position ({', '.join(_SENTENCES)}).")
    fill(sheet, records, rows)
    sheet.record(list(broken), list(broken.values()), "a broken sentence or a wrong checksum")
    sheet.record(list(void), list(void.values()), "the receiver had no fix")


def _nmea_fix(fix: Any, kind: str) -> Record:
    position = {"lat": fix.latitude, "lon": fix.longitude}
    if kind == "RMC":
        return {"time": fix.datetime, **position, "speed [knots]": fix.spd_over_grnd, "course": fix.true_course}
    return {"time": fix.timestamp.replace(tzinfo=UTC).isoformat(), **position}
