"""The keywords that settle what a file leaves open: what each means, and what it takes."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from cerlab.core.errors import DataError, did_you_mean

ROLES = ("vehicle", "lat", "lon", "speed", "heading", "fuel", "valid", "tag", "reader", "antenna", "rssi")
MICROS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3, "min": 6e7, "h": 3.6e9, "d": 8.64e10, "excel": 8.64e10}

# The hints that every reader takes, with their lines of its docstring.
SHARED = {
    "time": "The column of times, or two as [date, clock]. False tells `read_table` that there is none.",
    "time_format": 'How times are written, in the codes of strptime, such as "%d.%m.%Y %H:%M".',
    "time_unit": 'What numbers count: "s", "ms", "us", "ns", "min", "h", "d" or "excel" (days). "tick" keeps them.',
    "origin": 'The moment that numbers or durations count from, or the day of bare clock times, as "2024-03-01".',
    "day_first": "Whether 7/1/2021 is the 7th of January (True) or the 1st of July (False).",
    "zone": 'The zone of local times, such as "Europe/Berlin". Times with an offset are converted to it.',
    "decimal": 'The decimal mark, "." or ",".',
    "missing": "Further values that stand for an empty cell, such as [9999]. With [], even a lone -999 is a number.",
    "text": "The columns to leave as they are written.",
    "separator": "The character between the cells of a text table.",
    "header": "The number of the row that names the columns, counted from 1, or False if none does.",
    "names": "Names for the columns, in their order.",
    "encoding": 'The encoding of a text file, such as "cp1251". UTF-8, UTF-16 and Windows-1252 need no hint.',
    "sheet": "The name of a workbook's sheet. By default the longest is read, with all that have its columns.",
    "member": 'The file to read from an archive, or a pattern such as "logs/*.csv".',
    "layer": "The layer to read from a geographic file. By default all are read.",
    "crs": 'The coordinate system of a geographic file that states none, such as "EPSG:25832".',
    "allow_truncated": "True reads a file that stops in mid-line, without that line.",
}

Column = str | Literal[False] | None  # A column's name, False for "there is none", None for "find it".
Reader = TypeVar("Reader", bound=Callable[..., object])


def with_shared_hints(reader: Reader) -> Reader:
    """Ends a reader's docstring with the hints that all readers take, so that Shift+Tab shows every one."""
    lines = [f"    {name}: {meaning}" for name, meaning in SHARED.items()]
    reader.__doc__ = "\n".join([inspect.getdoc(reader) or "", "", "Hints that every reader takes:", *lines])
    return reader


@dataclass
class Hints:
    """The hints of one load. `columns` has those that name the column of a role, such as "lat"."""

    separator: str | None = None
    header: int | None = None
    names: list[str] | tuple[str, ...] | None = None
    encoding: str | None = None
    sheet: str | None = None
    member: str | None = None
    layer: str | None = None
    crs: str | None = None
    allow_truncated: bool = False
    decimal: str | None = None
    missing: list[Any] | tuple[Any, ...] | None = None
    text: list[str] | tuple[str, ...] = ()
    time: str | list[str] | tuple[str, ...] | Literal[False] | None = None
    time_format: str | None = None
    time_unit: str | None = None
    origin: str | datetime | None = None
    day_first: bool | None = None
    zone: str | None = None
    speed_unit: str | None = None
    fuel_unit: str | None = None
    tank_size: float | None = None
    drop_repeats: bool = False
    columns: dict[str, Column] = field(default_factory=dict)

    @classmethod
    def check(cls, given: dict[str, Any], particular: Sequence[str]) -> "Hints":
        """Hints from a reader's keywords, of which `particular` are known to that reader alone."""
        known = [*SHARED, *particular]
        given = {name: value for name, value in given.items() if value is not None}
        for name in ("missing", "text"):
            if name in given and not isinstance(given[name], list | tuple):
                given[name] = [given[name]]
        for name, value in given.items():
            if name not in known:
                raise DataError(f"There is no hint {name!r}.{did_you_mean(name, known)}")
            wanted = _VALID.get(name, _COLUMN if name in ROLES else _TEXT)
            if not wanted.accepts(value):
                raise DataError(f"{name}= takes {wanted.words}, not {value!r}.")
        plain = {item.name: given[item.name] for item in fields(cls) if item.name in given}
        return cls(**plain, columns={role: given[role] for role in ROLES if role in given})


def is_zone(name: Any) -> bool:
    try:
        return bool(ZoneInfo(name))
    except (KeyError, ValueError, TypeError, OSError):
        return False


def _are_names(names: Any) -> bool:
    return isinstance(names, list | tuple) and bool(names) and all(isinstance(name, str) for name in names)


class _Wanted(NamedTuple):
    words: str
    accepts: Callable[[Any], bool]


_TEXT = _Wanted("text", lambda value: isinstance(value, str))
_COLUMN = _Wanted("text", lambda value: isinstance(value, str) or value is False)
_FLAG = _Wanted("True or False", lambda value: isinstance(value, bool))
_VALID = {
    "separator": _Wanted("one ASCII character", lambda value: isinstance(value, str) and len(value.encode()) == 1),
    "header": _Wanted("a row number, or False", lambda value: isinstance(value, int) and value >= 0),
    "names": _Wanted("a list of names", _are_names),
    "decimal": _Wanted("'.' or ','", lambda value: value in (".", ",")),
    "missing": _Wanted("a list", lambda value: True),
    "text": _Wanted("a list of names", lambda value: not value or _are_names(value)),
    "time": _Wanted(
        "a column, two columns, or False",
        lambda value: value is False or _are_names([value]) or _are_names(value),
    ),
    "time_unit": _Wanted(f"one of {', '.join(MICROS)}, tick", lambda value: value in (*MICROS, "tick")),
    "origin": _Wanted(
        "a date such as '2024-03-01'", lambda value: hasattr(value, "isoformat") or isinstance(value, str)
    ),
    "day_first": _FLAG,
    "allow_truncated": _FLAG,
    "drop_repeats": _FLAG,
    "zone": _Wanted("the name of a zone, such as 'Europe/Berlin' or 'UTC'", is_zone),
    "tank_size": _Wanted("liters", lambda value: isinstance(value, int | float) and value > 0),
}
