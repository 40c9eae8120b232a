"""Reads as users give them, and as the window takes them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from cerlab.core.columns import Column, Frame, Times, check, refuse, to_frame
from cerlab.core.errors import DataError
from cerlab.core.feeds import Record, to_table, with_ends
from cerlab.core.time import Clock, Span
from cerlab.topk.columns import CONFIDENCES, SCALE, Lengths, Names, scaled

Reads: TypeAlias = Frame | Mapping[str, object] | list[Mapping[str, object]]
Entity: TypeAlias = Any  # Text or a whole number, and the same kind throughout a run.

ENDS = Times(optional=True, nullable=True)
_COLUMNS: dict[str, Column] = {
    "time": Times(),
    "end": ENDS,
    "entity": Names(),
    "primitive": Names(as_text=True),
    "confidence": CONFIDENCES,
}


class Read(NamedTuple):
    """One read: its first basic window, its time in ticks, its scaled confidence, and its microseconds in use.

    `end` is in ticks too, and `last_slot` is its basic window. Both are None while the read goes on.
    """

    slot: int
    time: int
    entity: Entity
    primitive: str
    confidence: int
    micros: int
    end: int | None
    last_slot: int | None


class Grid(NamedTuple):
    """The kind of time of a run, the ticks in a step, and the steps in a window."""

    clock: Clock
    step: int
    width: int

    @staticmethod
    def of(clock: Clock, window: Span, step: Span) -> "Grid":
        """The grid of a user's `window` and `step`."""
        window_ticks, step_ticks = clock.positive_length(window, "window"), clock.positive_length(step, "step")
        if window_ticks % step_ticks:
            raise DataError(f"window must be a whole number of steps; got window={window}, step={step}.")
        return Grid(clock, step_ticks, window_ticks // step_ticks)

    def slot(self, time: int) -> int:
        """The basic window of a time in ticks."""
        return -(-time // self.step)  # Rounded up.

    def micros(self, ticks: int) -> int:
        """A length as stages state it: in microseconds, or in millionths where times are numbers."""
        return ticks * 10**6 // self.clock.per_unit


def clock_for(times: pl.Series, what: str) -> Clock:
    """The clock of a column of times, fine enough for any step or limit. A column with no type counts as integers."""
    return Clock() if times.dtype == pl.Null else Clock.of(times, what).refined("us")


def timed(reads: object, name: str) -> pl.DataFrame:
    """A frame of reads with its `time`, which may have been called `start`."""
    frame = to_frame(reads, name)
    return frame.with_columns(time="start") if "start" in frame.columns and "time" not in frame.columns else frame


def as_frame(reads: Reads, name: str) -> pl.DataFrame | None:
    """What was pushed to a feed, as a frame with `time`. An empty list gives None."""
    given = [reads] if isinstance(reads, Mapping) else reads
    if not isinstance(given, list):
        return timed(given, name)
    if not given:
        return None
    try:
        return timed(pl.DataFrame(with_ends(given), infer_schema_length=None), name)
    except (TypeError, ValueError, AttributeError, OverflowError, pl.exceptions.PolarsError) as error:
        raise DataError("push takes a frame, one read as a dict, or a list of such reads.") from error


def from_source(records: list[Record]) -> pl.DataFrame:
    """A live source's reads as a frame. One that does not state its `confidence` is certain."""
    if any("confidence" in record for record in records):
        records = [{"confidence": 1.0, **record} for record in records]
    return to_table(with_ends(records))


def checked(reads: Reads, durations: bool) -> pl.DataFrame | None:
    """A frame of the reads, with `duration` in microseconds if `durations` count. An empty list gives None."""
    given = as_frame(reads, "reads")
    if given is None:
        return None
    frame = check(given, "reads", **_COLUMNS)
    has_ends = "end" in frame.columns
    if durations and len(frame):
        return check(frame, "With durations=True, reads", duration=Lengths(optional=has_ends, nullable=has_ends))
    return frame


def in_ticks(frame: pl.DataFrame, clock: Clock, name: str = "reads") -> pl.DataFrame:
    """Checked reads with `time` and `end` in ticks. A read with no column `end` ends at once."""
    time = clock.encode(frame["time"], f"{name}: time")
    if "end" not in frame.columns:
        return frame.with_columns(time=time, end=time)
    end = clock.encode(frame["end"], f"{name}: end")
    refuse(frame["end"], end < time, name, "no earlier than the read's time")
    return frame.with_columns(time=time, end=end)


def without_ended(reads: pl.DataFrame) -> pl.DataFrame:
    """The reads, less each one with no `end` that another row repeats with its end."""
    if not reads["end"].has_nulls():
        return reads
    key = [column for column in ("entity", "primitive", "time") if column in reads.columns]
    is_known = pl.col("end").is_not_null()
    return reads.filter(is_known | ~is_known.any().over(key))


def to_reads(ticked: pl.DataFrame, grid: Grid, durations: bool) -> list[Read]:
    """The rows of a frame from `in_ticks`."""
    frame = without_ended(ticked)
    times, ends = frame["time"].to_list(), frame["end"].to_list()
    slots = [grid.slot(time) for time in times]
    last_slots = slots if ends == times else [None if end is None else grid.slot(end) for end in ends]
    confidences = scaled(frame["confidence"]).to_list() if "confidence" in frame.columns else [SCALE] * len(frame)
    micros = frame["duration"].to_list() if durations and "duration" in frame.columns else [0] * len(frame)
    if durations:
        lengths = [0 if end is None else grid.micros(end - time) for time, end in zip(times, ends, strict=True)]
        micros = [length or stated for length, stated in zip(lengths, micros, strict=True)]
    entities, primitives = frame["entity"].to_list(), frame["primitive"].to_list()
    return list(map(Read, slots, times, entities, primitives, confidences, micros, ends, last_slots))
