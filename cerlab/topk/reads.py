"""Reads as users give them, and as the window takes them."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import polars as pl

from cerlab.core.columns import Column, Frame, Times, check
from cerlab.core.errors import DataError
from cerlab.core.time import Clock
from cerlab.topk.columns import CONFIDENCES, SCALE, Lengths, Names, scaled
from cerlab.topk.window import Entity

Reads: TypeAlias = Frame | Mapping[str, object] | list[Mapping[str, object]]

_COLUMNS: dict[str, Column] = {
    "time": Times(),
    "entity": Names(),
    "primitive": Names(as_text=True),
    "confidence": CONFIDENCES,
}


class Read(NamedTuple):
    """One read: its basic window, its time in ticks, its scaled confidence, and its microseconds in use."""

    slot: int
    time: int
    entity: Entity
    primitive: str
    confidence: int
    micros: int


def clock_for(times: pl.Series, what: str) -> Clock:
    """The clock of a column of times, fine enough for any step or limit. A column with no type counts as integers."""
    return Clock() if times.dtype == pl.Null else Clock.of(times, what).refined("us")


def checked(reads: Reads, durations: bool) -> pl.DataFrame | None:
    """A frame of the reads, with `duration` in microseconds if `durations` count. An empty list gives None."""
    given = [reads] if isinstance(reads, Mapping) else reads
    if isinstance(given, list):
        if not given:
            return None
        try:
            given = pl.DataFrame(given, infer_schema_length=None)
        except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
            raise DataError("push takes a frame, one read as a dict, or a list of such reads.") from error
    frame = check(given, "reads", **_COLUMNS)
    if durations and len(frame):
        return check(frame, "With durations=True, reads", duration=Lengths())
    return frame


def to_reads(frame: pl.DataFrame, clock: Clock, step: int, durations: bool) -> list[Read]:
    """The rows of a checked frame. `step` is in ticks."""
    times = clock.encode(frame["time"], "reads: time").to_list()
    slots = [-(-time // step) for time in times]  # Rounded up.
    confidences = scaled(frame["confidence"]).to_list() if "confidence" in frame.columns else [SCALE] * len(frame)
    micros = frame["duration"].to_list() if durations else [0] * len(frame)
    return list(map(Read, slots, times, frame["entity"].to_list(), frame["primitive"].to_list(), confidences, micros))
