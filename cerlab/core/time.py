"""Times and durations as users write them, and the one clock that turns them into whole ticks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from fractions import Fraction
from functools import cached_property
from numbers import Integral, Real
from typing import Literal, TypeAlias, TypeVar

import numpy as np
import polars as pl

from cerlab.core.errors import DataError, LimitError

Duration: TypeAlias = timedelta | str
Span: TypeAlias = float | Duration  # A length of time: a number where times are numbers, and otherwise a duration.
Time: TypeAlias = float | date | timedelta | str
Kind: TypeAlias = Literal["integer", "decimal", "timestamp", "duration"]
Unit: TypeAlias = Literal["ms", "us", "ns"]
Ticks = TypeVar("Ticks", pl.Series, pl.Expr)

LATEST = 2**62  # By default no time is more ticks from zero, so that a time plus a length fits 64 bits.
DECIMAL_PLACES = 6
MICROS = 10**6  # in a second
PATIENCE = 3.5  # A gap of more usual steps is a silence. So two lost records and some jitter are none.

_PER_SECOND: dict[Unit, int] = {"ms": 10**3, "us": 10**6, "ns": 10**9}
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
_SHOWN_UNITS = {"d": 86_400, "h": 3_600, "min": 60}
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


def in_largest_unit(seconds: float) -> str:
    """A length in the largest unit that it is a whole number of: "3 d", "90 min" or "0.5 s"."""
    unit, size = next((each for each in _SHOWN_UNITS.items() if seconds and seconds % each[1] == 0), ("s", 1))
    return f"{seconds / size:.15g} {unit}"


def to_micros(duration: object, name: str = "a duration") -> int:
    """The duration in whole microseconds."""
    return to_timedelta(duration, name) // timedelta(microseconds=1)


@dataclass(frozen=True)
class Clock:
    """One kind of time, counted in whole ticks so that every comparison is exact.

    A tick is 1 for integers, a millionth for decimals, and the unit of the type for timestamps and `Duration` offsets.
    Dates are the timestamps of their midnights.
    """

    dtype: pl.DataType = field(default_factory=pl.Int64)

    @staticmethod
    def of(column: pl.Series, what: str) -> "Clock":
        """The clock of a column of times, by its type. `what` is the column's name in errors."""
        dtype = column.dtype
        if isinstance(dtype, pl.Datetime | pl.Duration):
            return Clock(dtype)
        if dtype == pl.Date:
            return Clock(pl.Datetime("us"))
        if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and dtype.scale == 0):
            return Clock()
        if dtype.is_numeric():
            return Clock(pl.Float64())
        advice = "cerlab.read_table parses text" if dtype == pl.String else "Convert it first"
        raise DataError(f"{what} must hold numbers, timestamps, dates or durations, not {dtype}. {advice}.")

    @staticmethod
    def shared(columns: Mapping[str, pl.Series], earlier: "Clock | None" = None) -> "Clock | None":
        """The clock for all these columns, given by their names in errors, and for the times of an earlier clock.

        A column with no time in it has no say, so the answer is None until there are some times.
        """
        clocks = {what: Clock.of(column, what) for what, column in columns.items() if _holds_times(column)}
        # pandas makes floats of integers as soon as one is missing, so whole floats beside integers are integers.
        kinds = {clock.kind for clock in (earlier, *clocks.values()) if clock}
        if {"integer", "decimal"} <= kinds:
            clocks |= {what: Clock() for what, own in clocks.items() if own.is_numeric and is_whole(columns[what])}
        clock = earlier
        for what, own in clocks.items():
            clock = clock.shared_with(own, what) if clock else own
        return clock

    def shared_with(self, other: "Clock", what: str) -> "Clock":
        """The clock for times of both: this one's zone and the finer tick. `what` names the other's times."""
        if not self.is_comparable(other):
            raise DataError(f"{what} has {other}, but the rest has {self}. Convert one to the other's kind.")
        if self.is_numeric:
            return max(self, other, key=lambda clock: clock.per_unit)
        return self.refined(other.unit)

    def is_comparable(self, other: "Clock") -> bool:
        """Whether times of the two clocks can be put in one order. Zones may differ, unless only one has a zone."""
        if self.is_numeric or other.is_numeric:
            return self.is_numeric and other.is_numeric
        return self.kind == other.kind and bool(self.zone) == bool(other.zone)

    def refined(self, unit: Unit) -> "Clock":
        """This clock with ticks of at most that unit. A clock of numbers stays as it is."""
        if self.is_numeric or _PER_SECOND[unit] <= self.per_unit:
            return self
        return Clock(pl.Datetime(unit, self.zone) if self.kind == "timestamp" else pl.Duration(unit))

    @cached_property
    def kind(self) -> Kind:
        if isinstance(self.dtype, pl.Datetime):
            return "timestamp"
        if isinstance(self.dtype, pl.Duration):
            return "duration"
        return "integer" if isinstance(self.dtype, pl.Int64) else "decimal"

    @cached_property
    def is_numeric(self) -> bool:
        """Whether times and lengths are plain numbers, of a unit that only the user knows."""
        return not isinstance(self.dtype, pl.Datetime | pl.Duration)

    @property
    def zone(self) -> str | None:
        return self.dtype.time_zone if isinstance(self.dtype, pl.Datetime) else None

    @property
    def unit(self) -> Unit:
        """The tick of timestamps or durations."""
        assert isinstance(self.dtype, pl.Datetime | pl.Duration)
        return self.dtype.time_unit

    @cached_property
    def per_unit(self) -> int:
        """The ticks in a second or, where times are numbers, in 1."""
        if self.is_numeric:
            return 1 if self.kind == "integer" else int(10**DECIMAL_PLACES)
        return _PER_SECOND[self.unit]

    def __str__(self) -> str:
        if self.kind == "timestamp":
            return f"timestamps in {self.zone}" if self.zone else "timestamps without a zone"
        return "durations" if self.kind == "duration" else f"{self.kind} times"

    def encode(self, column: pl.Series, what: str, *, latest: int = LATEST) -> pl.Series:
        """A column of times as ticks, each within `latest` of zero. Null and NaN give null.

        Timestamps and durations of a finer unit than the clock's are rounded down.
        """
        if not _holds_times(column):
            return pl.Series(column.name, dtype=pl.Int64).extend_constant(None, len(column))
        # Each call to Polars costs as much as a small batch, so none is made in vain.
        if self.kind != "decimal" and column.dtype == self.dtype:
            ticks = column if self.is_numeric else column.cast(pl.Int64)
            self._check_range(ticks, what, latest)
            return ticks
        own = Clock.of(column, what)
        self.shared_with(own, what)
        if own.kind == "decimal":
            return self._encode_decimals(column, what, latest)
        counts = (column.cast(own.dtype) if column.dtype == pl.Date else column).to_physical()
        if own.per_unit > self.per_unit:
            counts = counts // (own.per_unit // self.per_unit)
        factor = max(self.per_unit // own.per_unit, 1)
        self._check_range(counts, what, latest // factor)
        return counts.cast(pl.Int64) * factor

    def _encode_decimals(self, column: pl.Series, what: str, latest: int) -> pl.Series:
        # By way of text, a 32-bit 100.1 stays 100.1.
        numbers = (column.cast(pl.String) if column.dtype == pl.Float32 else column).cast(pl.Float64).fill_nan(None)
        if self.kind == "integer" and not is_whole(numbers):
            raise DataError(f"{what} has decimal times, but the rest has integer times. Cast the rest to Float64.")
        self._check_range(numbers, what, latest // self.per_unit)
        ticks = (numbers * self.per_unit).round().cast(pl.Int64)
        is_crowded = (ticks.max() or 0) - (ticks.min() or 0) < len(ticks)  # type: ignore[operator]
        if is_crowded and 2 * ticks.n_unique() < numbers.round(2 * DECIMAL_PLACES).n_unique():
            raise DataError(f"{what} has times closer than the {DECIMAL_PLACES} decimal places kept. Scale them up.")
        return ticks

    def _check_range(self, counts: pl.Series, what: str, most: int) -> None:
        if any(abs(edge or 0) >= most for edge in (counts.min(), counts.max())):  # type: ignore[arg-type,operator]
            advice = f"Numbers must lie within ±{most:.2g}" if self.is_numeric else "Correct it"
            raise LimitError(f"{what} has a time out of range. {advice}, or write null for an open end.")

    def decode(self, ticks: Ticks) -> Ticks:
        """Ticks as the user's times."""
        if self.kind == "decimal":
            return (ticks / self.per_unit).round(DECIMAL_PLACES)
        return ticks.cast(self.dtype)

    def decode_lengths(self, ticks: Ticks) -> Ticks:
        """Ticks as lengths of time: numbers where times are numbers, and otherwise durations."""
        return self.decode(ticks) if self.is_numeric else ticks.cast(pl.Duration(self.unit))

    def moment(self, time: object, what: str) -> pl.Series:
        """A column of one time that a user gave. Text, or a timestamp with no zone, is read in the clock's zone."""
        try:
            column = moment(time, what)
        except DataError:
            column = None
        own = None if column is None else Clock.of(column, what)
        is_same_kind = own is not None and (own.kind == self.kind or (own.is_numeric and self.is_numeric))
        if column is None or not is_same_kind or (self.kind == "integer" and not is_whole(column)):
            raise DataError(f"{what} must be {_EXAMPLES[self.kind]}, like the times of the data; got {time!r}.")
        if self.zone and not Clock.of(column, what).zone:
            column = column.dt.replace_time_zone(self.zone, ambiguous="null", non_existent="null")
            if column.has_nulls():
                raise DataError(f"{what} falls in a clock change of {self.zone}; give its offset.")
        self.shared_with(Clock.of(column, what), what)
        return column

    def instant(self, time: object, what: str) -> int:
        """One time that a user gave, in ticks."""
        return int(self.encode(self.moment(time, what), what)[0])

    def length(self, span: object, what: str) -> Fraction:
        """A length of time that a user gave, in ticks, exactly and with its sign."""
        number = _as_number(span)
        if not self.is_numeric and not number:
            return Fraction(0 if number == 0 else to_micros(span, what) * self.per_unit, 10**6)
        if not self.is_numeric:
            raise DataError(f"{what} needs a unit (w, d, h, m, s, ms or us), as in '{span}s'; got {span!r}.")
        if number is None:
            raise DataError(f"{what} must be {_EXAMPLES[self.kind]}, like the times of the data; got {span!r}.")
        return number * self.per_unit

    def positive_length(self, span: object, what: str, *, longest: int = LATEST) -> int:
        """A window, a step or the like, as one or more whole ticks."""
        ticks = self.length(span, what)
        if self.kind == "integer" and ticks.denominator > 1:
            raise DataError(f"{what} must be an integer, like the times of the data; got {span!r}.")
        if round(ticks) <= 0:
            raise DataError(f"{what} must be positive, and no finer than the times of the data; got {span!r}.")
        if ticks >= longest:
            raise DataError(f"{what} is too long: {span!r}.")
        return round(ticks)


_EXAMPLES: dict[Kind, str] = {
    "integer": "an integer",
    "decimal": "a number",
    "timestamp": "a datetime or text like '2026-01-31 08:00'",
    "duration": "a timedelta or text like '1m 30s'",
}


def moment(time: object, what: str) -> pl.Series:
    """A column of one time, of the kind that it is written in. Text is an ISO timestamp or a duration."""
    try:
        if isinstance(time, str):
            time = parse_time(time, what)
        if isinstance(time, np.datetime64 | np.timedelta64):
            return pl.Series(np.array([time], f"{time.dtype.kind}8[ns]"))
        if isinstance(time, date | timedelta):
            return pl.Series([time]) if type(time) is not date else pl.Series([time]).cast(pl.Datetime("us"))
        if isinstance(time, Real) and _as_number(time) is not None:
            return pl.Series([int(time) if isinstance(time, Integral) else float(time)])
    except (ValueError, OverflowError):
        pass
    raise DataError(f"{what} must be a number, a datetime, a timedelta or text like '2026-01-31 08:00'; got {time!r}.")


def parse_time(text: str, what: str) -> datetime | timedelta:
    """An ISO timestamp or a duration. Other text raises a `ValueError`."""
    if printed := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)", text.strip()):  # As durations are shown.
        hours, minutes, seconds = map(float, printed.groups())
        return timedelta(hours=hours, minutes=minutes, seconds=seconds)
    is_duration = text.strip() == "0" or re.fullmatch(rf"[+-]?\s*(?:{_PART})+", text.strip().lower())
    return to_timedelta(text, what) if is_duration else datetime.fromisoformat(text)


def _as_number(span: object) -> Fraction | None:
    """By way of text, so that 0.1 is one tenth."""
    try:
        return Fraction(str(span)) if isinstance(span, Real | str) else None
    except (ValueError, ZeroDivisionError):
        return None


def _holds_times(column: pl.Series) -> bool:
    return column.null_count() < len(column) and not (column.dtype.is_float() and column.is_nan().all())


def is_whole(numbers: pl.Series) -> bool:
    """Whether all the numbers that are there have no fraction."""
    return numbers.dtype.is_integer() or bool((numbers.cast(pl.Float64).fill_nan(None) % 1 == 0).all())
