"""Records as Lua scripts see them."""

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from cerlab.core.intervals import Ints, time_columns
from cerlab.core.time import DECIMAL_PLACES
from cerlab.esp.fields import is_member
from cerlab.esp.track import Track

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def lua_records(track: Track, rows: Ints) -> dict[int, Any]:
    """Those records of the track, by row."""
    records = zip(rows.tolist(), track.frame[rows].iter_rows(named=True), strict=True)
    return {row: _record(values, track.timebase.unit, track.name) for row, values in records}


def _record(values: dict[str, Any], unit: int | None, name: str | None = None) -> dict[str, Any]:
    """A `trackname`, the data, the members if it is a group, and a `timestamp`."""
    timestamp = _timestamp(values, unit)
    members = {}
    for key in list(values):
        if is_member(key) and _is_record(values[key]):
            members[key] = _record(values.pop(key), unit)
    operation: dict[str, object] = {}
    if members and isinstance(values.get("combined"), list) and all(map(_is_record, values["combined"])):
        combined = [_record(partner, unit, partner.get("track")) for partner in values.pop("combined")]
        operation["CombineOperationData"] = members | {"combinedRecords": combined}
    elif members:
        operation["AndOperationData"] = members
    data = {key: _plain(value) for key, value in values.items()}
    return {"trackname": name, **data, **operation, "timestamp": timestamp}


def _timestamp(values: dict[str, Any], unit: int | None) -> dict[str, float]:
    # Records of several tracks in one table have each other's columns, as nulls.
    stated = [key for key, value in values.items() if value is not None or key == "end"]
    columns = time_columns(stated)
    start = _time(values[columns["start"]], unit)
    peak = _time(values["peak"], unit) if "peak" in columns else start
    end = _time(values["end"], unit) if "end" in columns else start
    return {"startTime": start, "peakTime": peak, "endTime": end, "duration": round(end - start, DECIMAL_PLACES)}


def _time(time: Any, unit: int | None) -> float:
    """Whole microseconds, or a number of no known unit as it is. Null is an open end."""
    if time is None:
        return math.inf
    number: float = _plain(time)
    if isinstance(time, date | timedelta):
        return number
    return round(number * unit) if unit else round(number, DECIMAL_PLACES)


def _is_record(value: object) -> bool:
    return isinstance(value, dict) and (value.get("start"), value.get("time")) != (None, None)


def _plain(value: Any) -> Any:
    """The value in types that Lua has, so that no Python object reaches a script."""
    match value:
        case None | bool() | float() | str() | bytes():
            return value
        case int():
            return value if abs(value) < 2**63 else float(value)
        case dict():
            return {key: _plain(inner) for key, inner in value.items()}
        case list():
            return [_plain(inner) for inner in value]
        case timedelta():
            return value // timedelta(microseconds=1)
        case datetime():
            return _plain(value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH)
        case date():
            return _plain(value - _EPOCH.date())
    return float(value) if isinstance(value, Decimal) else str(value)
