"""Which columns of a user's frame are times, and which are arguments."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from cerlab.core.columns import ANYTHING, Column, check, plainly_named
from cerlab.core.intervals import Timed

_RECORD_TIMES = ("time", "start", "peak", "end", "duration")
_GIVEN = Column()


@dataclass(frozen=True)
class Records:
    """A frame, its columns of times in the order that tables keep them, and the types of its arguments."""

    frame: pl.DataFrame
    times: list[str]
    schema: dict[str, pl.DataType]

    @staticmethod
    def of(given: object, name: str) -> "Records":
        timed = Timed.of(given, f"Event {name!r}")
        frame, times = timed.frame, ["time"]
        if "time" not in frame.columns and timed.end:
            frame, times = _without_measures(frame), ["end", "start"]
        elif "time" not in frame.columns:
            frame = frame.rename({"start": "time"})
        if "arrival" in frame.columns:
            times = ["arrival", *times]
        if pl.Struct in frame.dtypes:
            frame = pl.DataFrame(list(_flattened(frame)))
        frame = plainly_named(frame)
        wanted = {label: ANYTHING if label == "end" and label in times else _GIVEN for label in frame.columns}
        schema = check(frame, f"Event {name!r}", **wanted).schema
        return Records(frame, times, {label: dtype for label, dtype in schema.items() if label not in times})

    @property
    def lasting(self) -> bool:
        return "start" in self.times


def facts_of(given: object, name: str) -> pl.DataFrame:
    """A frame of facts, in which no value is missing."""
    frame = plainly_named(check(given, f"Fact {name!r}"))
    return check(frame, f"Fact {name!r}", **dict.fromkeys(frame.columns, _GIVEN))


def _without_measures(intervals: pl.DataFrame) -> pl.DataFrame:
    """The length of an interval is no argument, and neither is what a result has measured of an episode."""
    columns = intervals.columns
    if "value" in columns:
        after_value = columns.index("value") + 1
        if columns[after_value : after_value + 3] == ["start", "end", "duration"]:
            return intervals.select(pl.nth(range(after_value + 2)))
    return intervals.drop("duration", strict=False)


def _flattened(frame: pl.DataFrame, prefix: str = "") -> Iterator[pl.Series]:
    """A group of records from ESP has the columns of each record in turn, without times or measures."""
    for column in frame.get_columns():
        if prefix and column.name in _RECORD_TIMES:
            continue
        if column.dtype == pl.Struct:
            yield from _flattened(_without_measures(column.struct.unnest()), f"{prefix}{column.name}.")
        else:
            yield column.alias(prefix + column.name)
