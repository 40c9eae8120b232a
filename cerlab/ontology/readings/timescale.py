"""The boundary between the user's kind of time and the whole microseconds in which readings are worked on.

Baselines and holds are durations, so every kind of time needs a real length. For plain numbers, `time_unit` gives it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.time import DECIMAL_PLACES, LATEST, Clock, Duration, to_micros

_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_ISO_OFFSET = r"\d:\d\d.*(Z|[+-]\d\d:?\d\d)$"


@dataclass(frozen=True)
class Timescale:
    """The `clock` of the user's times and, where those are numbers, the microseconds in their `unit`."""

    clock: Clock
    unit: int = 1

    @staticmethod
    def of(column: pl.Series, time_unit: Duration | None) -> "Timescale":
        """The timescale of a mapping's column of times."""
        what = f"Column {column.name!r}"
        if time_unit is not None:
            if column.dtype.is_temporal():
                raise DataError(f"{what} holds {Clock.of(column, what)}. time_unit is only for times that are numbers.")
            clock = Clock.of(column, what) if column.dtype.is_numeric() else Clock(pl.Float64())
            return Timescale(clock, _micros_in(time_unit))
        if column.dtype.is_numeric():
            raise DataError(
                f'{what} holds plain numbers. Say what they count, as in Mapping(..., time_unit="s"), or "m", "h", '
                '"d" or "ms": baselines and holds are durations.'
            )
        if isinstance(column.dtype, pl.Duration):
            return Timescale(Clock(pl.Duration("us")))
        return Timescale(Clock(_as_timestamps(column).dtype))

    @staticmethod
    def shared(scales: Sequence["Timescale"]) -> "Timescale":
        """The timescale for several mappings. It has the zone of the first."""
        clock = scales[0].clock
        for scale in scales[1:]:
            if scale.clock.kind == clock.kind == "timestamp":
                _refuse_mixed_zones(scale.clock.zone, clock.zone)
            clock = clock.shared_with(scale.clock, "One mapping")
        if len({scale.unit for scale in scales}) > 1:
            raise DataError("The mappings differ in time_unit. Convert their times to one unit.")
        return Timescale(clock, scales[0].unit)

    @property
    def is_calendar(self) -> bool:
        return self.clock.kind == "timestamp"

    @property
    def term_kind(self) -> str:
        """The kind of term that a time is to SPARQL."""
        if self.clock.is_numeric:
            return "number"
        return "time" if self.is_calendar else "duration"

    def encode(self, column: pl.Series) -> pl.Series:
        """A column of times, or of their text, as microseconds. What is no time of this kind gives null."""
        if self.clock.is_numeric:
            return self._encode_numbers(column)
        if not self.is_calendar:
            return _as_offsets(column).to_physical()
        timestamps = _as_timestamps(column)
        if timestamps.count():
            _refuse_mixed_zones(Clock(timestamps.dtype).zone, self.clock.zone)
        return timestamps.to_physical()

    def _encode_numbers(self, column: pl.Series) -> pl.Series:
        if column.dtype == pl.Float32:  # By way of text, so that 100.1 stays 100.1.
            column = column.cast(pl.String)
        if not column.dtype.is_numeric() and column.dtype != pl.String:
            return _nulls(column, pl.Int64())
        numbers = column.cast(pl.Float64, strict=False)
        numbers = numbers.set(numbers.is_nan() | (numbers.abs() >= LATEST / self.unit), None)
        if self.clock.kind == "decimal":
            return (numbers * self.unit).round().cast(pl.Int64)
        return self.clock.encode(numbers, f"Column {column.name!r}") * self.unit

    def instant(self, time: object, what: str) -> int:
        """One time that a user gave, in microseconds."""
        micros: int | None = self.encode(self.clock.moment(time, what))[0]
        if micros is None:
            raise DataError(f"{what} is out of range: {time!r}.")
        return micros

    def decode(self, micros: pl.Expr) -> pl.Expr:
        """Microseconds as the user's times.

        Among integer times, a moment between two is rounded up. An interval then covers the same whole times, and
        nothing is dated before it was known.
        """
        if self.clock.kind == "integer":
            return (micros + (self.unit - 1)) // self.unit
        if self.clock.kind == "decimal":
            return (micros / self.unit).round(DECIMAL_PLACES)
        return self.clock.decode(micros)

    def decoded(self, frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """The frame with these columns of microseconds as the user's times."""
        return frame.with_columns(self.decode(pl.col(*columns)))

    @property
    def rules_dtype(self) -> pl.DataType:
        """The type in which times go to the rules, whose durations are then seconds."""
        return self.clock.dtype if self.is_calendar else pl.Duration("us")

    def rules_time(self, micros: int) -> datetime | timedelta:
        """One time as it goes to the rules."""
        offset = timedelta(microseconds=micros)
        if not self.is_calendar:
            return offset
        return datetime(1970, 1, 1, tzinfo=UTC if self.clock.zone else None) + offset

    def in_words(self, micros: pl.Expr) -> pl.Expr:
        """Times as text for a reader."""
        times = self.decode(micros)
        if self.clock.is_numeric:
            return times.cast(pl.String)
        if not self.is_calendar:
            return pl.when(micros == 0).then(pl.lit("0s")).otherwise(times.dt.to_string("polars"))
        return times.dt.to_string("%F %T%.f %Z" if self.clock.zone else "%F %T%.f")

    def in_iri(self, micros: pl.Expr) -> pl.Expr:
        """Times as text for the name of an episode, on which the id of its alert rests."""
        if not self.is_calendar:
            return micros.cast(pl.String)
        return self.decode(micros).dt.to_string("%Y%m%dT%H%M%S%.f%z" if self.clock.zone else "%Y%m%dT%H%M%S%.f")


IN_UTC = Timescale(Clock(pl.Datetime("us", "UTC")))


def _micros_in(time_unit: Duration) -> int:
    is_bare_unit = isinstance(time_unit, str) and time_unit.isalpha()
    try:
        micros = to_micros(f"1{time_unit}" if is_bare_unit else time_unit)
    except DataError:
        micros = 0
    if micros <= 0:
        raise DataError(f"time_unit must be w, d, h, m, s, ms or us, or a length such as '30s'; got {time_unit!r}.")
    return micros


def _refuse_mixed_zones(zone: str | None, other: str | None) -> None:
    if (zone is None) != (other is None):
        raise DataError(
            "Some readings have a time zone and some have none; give all of them one, "
            "and the time column of a watch's mapping too."
        )


def _nulls(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    return pl.Series(column.name, dtype=dtype).clear(len(column))


def _as_timestamps(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Datetime):
        return column.dt.cast_time_unit("us")
    if column.dtype == pl.Date:
        return column.cast(pl.Datetime("us"), strict=False)
    if column.dtype == pl.String:
        return _parsed_timestamps(column)
    return _nulls(column, pl.Datetime("us"))


def _parsed_timestamps(texts: pl.Series) -> pl.Series:
    """Text must be in ISO 8601, and have an offset if and only if the first does. Any other gives null."""
    iso = texts.set(~texts.str.contains(_ISO_DATE), None)
    if not iso.count():
        return _nulls(texts, pl.Datetime("us"))
    has_offset = iso.str.contains(_ISO_OFFSET)
    first_has_offset = has_offset.drop_nulls()[0]
    alike = iso.set(has_offset != first_has_offset, None)
    try:
        return alike.str.to_datetime(time_unit="us", time_zone="UTC" if first_has_offset else None, strict=False)
    except pl.exceptions.PolarsError:
        return _nulls(texts, pl.Datetime("us"))


def _as_offsets(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Duration):
        return column.dt.cast_time_unit("us")
    if column.dtype == pl.String:
        return pl.Series(column.name, [_parsed_offset(text) for text in column], pl.Int64).cast(pl.Duration("us"))
    return _nulls(column, pl.Duration("us"))


def _parsed_offset(text: str | None) -> int | None:
    try:
        micros = to_micros(text)
    except DataError:
        return None
    return micros if abs(micros) < LATEST else None
