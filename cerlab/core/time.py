"""Durations as users write them."""

import re
from datetime import timedelta
from typing import TypeAlias

from cerlab.core.errors import DataError

Duration: TypeAlias = timedelta | str

_SPELLINGS = {
    timedelta(weeks=1): "w week weeks",
    timedelta(days=1): "d day days",
    timedelta(hours=1): "h hour hours",
    timedelta(minutes=1): "m min minute minutes",
    timedelta(seconds=1): "s sec second seconds",
    timedelta(milliseconds=1): "ms millisecond milliseconds",
    timedelta(microseconds=1): "us microsecond microseconds",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_PART = r"(\d{1,18}(?:\.\d+)?)\s*([a-z]+)\s*"


def to_timedelta(duration: object, name: str = "a duration") -> timedelta:
    """A `timedelta` from one, or from text such as "5m" or "-4s 500ms". Only zero may lack a unit."""
    if isinstance(duration, timedelta):
        return duration
    text = str(duration).strip().lower()
    if text == "0":
        return timedelta()
    parts = re.findall(_PART, text)
    if not re.fullmatch(rf"[+-]?\s*(?:{_PART})+", text) or any(unit not in _UNITS for _, unit in parts):
        raise DataError(f"{name} needs a number and a unit (w, d, h, m, s, ms or us), as in '5m'; got {duration!r}.")
    try:
        total = sum((float(count) * _UNITS[unit] for count, unit in parts), timedelta())
    except OverflowError:
        raise DataError(f"{name} is too long: {duration!r}.") from None
    return -total if text.startswith("-") else total


def to_micros(duration: object, name: str = "a duration") -> int:
    """The duration in whole microseconds."""
    return to_timedelta(duration, name) // timedelta(microseconds=1)
