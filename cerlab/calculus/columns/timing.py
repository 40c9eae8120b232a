"""Users' times to the engine's integers and back. Timestamps are nanoseconds inside."""

from dataclasses import dataclass
from datetime import date, datetime
from numbers import Integral
from typing import TypeAlias

import numpy as np
import polars as pl

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.cells import FIRST_SYMBOL, SMALL, Cells, from_floats, to_floats
from cerlab.core.errors import DataError
from cerlab.core.time import Duration, to_micros

Time: TypeAlias = int | datetime | str
Span: TypeAlias = int | Duration

_NANOS = {"ns": 1, "us": 10**3, "ms": 10**6}
_LATEST = 2**63 - 2**59  # About the year 2244, which leaves room to add a deadline.


@dataclass(frozen=True)
class Clock:
    """A kind of time: integers if `stamps` is None. A point of an input fluent lasts `tick`, if that is known."""

    stamps: pl.Datetime | None = None
    tick: int = 1

    @staticmethod
    def of(column: pl.Series, what: str) -> "Clock":
        if isinstance(column.dtype, pl.Datetime):
            return Clock(column.dtype, 0)
        if column.dtype == pl.Date:
            return Clock(pl.Datetime("us"), 0)
        if column.dtype.is_integer() or (column.dtype.is_float() and (column == column.floor()).all()):
            return Clock()
        advice = "cerlab.read_table parses times" if column.dtype == pl.String else "scale or convert it first"
        raise DataError(f"{what} must hold integers or timestamps, not {column.dtype}; {advice}.")

    @property
    def step(self) -> int:
        """From one time-point to the next."""
        return 1 if self.stamps else self.tick

    @property
    def shift(self) -> int:
        """From the time of an initiation to the start that is shown."""
        return 0 if self.stamps else self.tick

    def __str__(self) -> str:
        if not self.stamps:
            return "integer times"
        return f"timestamps in {self.stamps.time_zone}" if self.stamps.time_zone else "timestamps without a zone"

    def shared_with(self, other: "Clock", what: str) -> "Clock":
        """The clock for times of both kinds: this one's zone, and the finer unit."""
        if self.stamps and other.stamps and bool(self.stamps.time_zone) == bool(other.stamps.time_zone):
            unit = min(self.stamps.time_unit, other.stamps.time_unit, key=_NANOS.__getitem__)
            return Clock(pl.Datetime(unit, self.stamps.time_zone), self.tick)
        if self.stamps or other.stamps:
            raise DataError(f"{what} has {other}, but the rest has {self}. Convert one to the other's kind.")
        return self

    def check_window(self, is_duration: bool, what: str) -> None:
        """Refuses records of this clock for a monitor whose window is of the other kind."""
        if bool(self.stamps) != is_duration:
            advice = "a duration such as '1h'" if self.stamps else "an integer"
            raise DataError(f"{what} has {self}, so the monitor's window must be {advice}.")

    def zoned_like(self, time: object, what: str) -> "Clock":
        """This clock in the zone of a time, for want of events that show one."""
        return Clock(Clock.of(timestamp(time, what), what).stamps, self.tick) if self.stamps else self

    def ticking(self, tick: Span) -> "Clock":
        unset = self.stamps and isinstance(tick, int) and tick == 1
        return Clock(self.stamps, 0 if unset else self.span(tick, "tick"))

    def encode(self, column: pl.Series, what: str) -> Cells:
        """A column of times; null is `OPEN`."""
        if column.dtype == pl.Date:
            column = column.cast(pl.Datetime("us"))
        scale = _NANOS[column.dtype.time_unit] if isinstance(column.dtype, pl.Datetime) else 1
        raw = column.to_physical()  # Each call to Polars costs as much as a small batch, so none is made in vain.
        if any(not abs(edge or 0) * scale < _LATEST for edge in (raw.min(), raw.max())):  # type: ignore[arg-type,operator]
            raise DataError(f"{what} has a time out of range; timestamps must lie between the years 1700 and 2240.")
        if raw.has_nulls():
            return (raw.cast(pl.Int64) * scale).fill_null(OPEN).to_numpy(writable=True)
        return raw.to_numpy().astype(np.int64, copy=False) * scale

    def instant(self, time: object, what: str) -> int:
        """One time. A timestamp without a zone, or text, is read in the clock's zone."""
        if not self.stamps:
            if isinstance(time, Integral) and abs(int(time)) < _LATEST:
                return int(time)
            raise DataError(f"{what} must be an integer, like the times of the events; got {time!r}.")
        column = timestamp(time, what)
        if self.stamps.time_zone and not getattr(column.dtype, "time_zone", None):
            column = column.dt.replace_time_zone(self.stamps.time_zone, ambiguous="null", non_existent="null")
            if column.has_nulls():
                raise DataError(f"{what} falls in a clock change of {self.stamps.time_zone}; give its offset.")
        self.shared_with(Clock.of(column, what), what)
        return int(self.encode(column, what)[0])

    def span(self, length: object, what: str) -> int:
        """A positive length of time."""
        if not self.stamps and not isinstance(length, Integral):
            raise DataError(f"{what} must be an integer, like the times of the events; got {length!r}.")
        inside = to_micros(length, what) * 1000 if self.stamps else int(length)  # type: ignore[call-overload]
        if not 0 < inside < 2**57:
            raise DataError(f"{what} must be positive{' and under four years' if self.stamps else ''}; got {length!r}.")
        return inside

    def rounded(self, times: Cells) -> Cells:
        """Times in the user's unit. Rounding up hides the nanosecond by which a bound or a point comes early."""
        scale = _NANOS[self.stamps.time_unit] if self.stamps else 1
        return -(-times // scale) if scale > 1 else times

    def decode(self, times: Cells) -> pl.Series:
        """A column of the user's times; `OPEN` is null."""
        column = pl.Series(self.rounded(times))
        if len(unended := np.flatnonzero(times >= OPEN)):
            column = column.clone().scatter(unended, None)
        return column.cast(self.stamps) if self.stamps else column

    def time(self, inside: int) -> int | datetime | None:
        return self.decode(np.array([inside]))[0]  # type: ignore[no-any-return]

    def numbers(self, times: Cells) -> Cells:
        """Times as rules see them: seconds for timestamps, and inf for an open end."""
        cells = from_floats(times / 1e9) if self.stamps else times
        too_large = (times >= OPEN) if self.stamps else (abs(times) >= SMALL)
        return np.where(too_large, from_floats(np.where(times >= OPEN, np.inf, times)), cells)

    def delays(self, cells: Cells) -> Cells | None:
        """Numbers in rules as lengths of time, in whole steps; None unless all are positive numbers."""
        lengths = to_floats(cells)
        if (cells >= FIRST_SYMBOL).any() or not (lengths > 0).all():
            return None
        lengths = np.minimum(np.rint(lengths * 1e9) if self.stamps else lengths, 2.0**58 - 2**41)
        return np.maximum(lengths.astype(np.int64) // self.step, 1) * self.step


def timestamp(time: object, what: str) -> pl.Series:
    """A column holding one timestamp, from a datetime or ISO text."""
    try:
        time = datetime.fromisoformat(time) if isinstance(time, str) else time
    except ValueError:
        time = str(time)
    if isinstance(time, np.datetime64):
        return pl.Series(np.array([time], "datetime64[ns]"))
    if not isinstance(time, date):
        raise DataError(f"{what} must be a datetime or text like '2026-01-31 08:00'; got {time!r}.")
    return pl.Series([time]) if isinstance(time, datetime) else pl.Series([time]).cast(pl.Datetime("us"))
