"""Checks of users' columns and options, and the scaled integers that keep ties exact."""

from collections.abc import Callable
from numbers import Integral, Real

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.time import to_micros

SCALE = 10**15


def refuse(column: pl.Series, wrong: pl.Series, table: str, rule: str) -> None:
    """Raise for the first wrong row, if there is one."""
    if wrong.any():
        row = wrong.arg_true()[0]
        found = "nothing" if column[row] is None else repr(column[row])
        raise DataError(f"{table}: {column.name} must be {rule}, but row {row} (counting from 0) has {found}.")


def names(column: pl.Series, table: str) -> pl.Series:
    """Identifiers, as whole numbers or as text."""
    refuse(column, column.is_null(), table, "given")
    if column.dtype.is_float() and len(column):  # pandas makes floats of whole numbers at the slightest cause.
        refuse(column, (column % 1 != 0) | (column.abs() >= 2**53), table, "text or a whole number")
        return column.cast(pl.Int64)
    if column.dtype.is_integer():
        fitted = column.cast(pl.Int64, strict=False)
        refuse(column, fitted.is_null(), table, "text, or a number that fits 63 bits")
        return fitted
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum) and len(column):
        raise DataError(f"{table}: {column.name} must hold text or whole numbers, not {column.dtype}.")
    column = column.cast(pl.String)
    refuse(column, column.str.contains("\0", literal=True), table, "text without a NUL character")
    return column


def numbers(column: pl.Series, table: str, rule: str, holds: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Finite floats for which `holds` is true."""
    if not (column.dtype.is_numeric() or column.dtype in (pl.String, pl.Null)):
        raise DataError(f"{table}: {column.name} must hold numbers, not {column.dtype}.")
    # Through text, a 32-bit 0.1 stays 0.1.
    values = (column.cast(pl.String) if column.dtype == pl.Float32 else column).cast(pl.Float64, strict=False)
    refuse(column, ~(values.is_finite() & holds(values)).fill_null(False), table, rule)
    return values


def shares(column: pl.Series, table: str) -> pl.Series:
    return numbers(column, table, "above 0 and at most 1", lambda values: values.is_between(0, 1, closed="right"))


def scaled(values: pl.Series) -> pl.Series:
    return (values * SCALE).round().cast(pl.Int64).clip(1)


def micros(column: pl.Series, table: str) -> pl.Series:
    """Microseconds from durations, numbers of seconds or text like "30s". An empty cell is 0."""
    if column.dtype == pl.String:
        lengths = {text: to_micros(text, f"{table}: {column.name}") / 1e6 for text in column.drop_nulls().unique()}
        column = pl.Series(column.name, [lengths.get(text) for text in column], pl.Float64)
    elif column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    seconds = numbers(column.fill_null(0), table, "from 0 to 1e12 s", lambda values: values.is_between(0, 1e12))
    return (seconds * 1e6).round().cast(pl.Int64)


def whole(value: object, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


class Clock:
    """Converts between one type of time column and integer ticks."""

    def __init__(self, dtype: pl.DataType) -> None:
        dtype = pl.Datetime("us") if dtype == pl.Date else dtype
        if not (dtype.is_integer() or dtype.is_float() or dtype == pl.Datetime):
            raise DataError(f"time must hold timestamps or numbers, not {dtype}. cerlab.read_table parses text.")
        self.dtype: pl.DataType
        if isinstance(dtype, pl.Datetime):
            self.dtype = pl.Datetime("ns" if dtype.time_unit == "ns" else "us", dtype.time_zone)
        else:
            self.dtype = pl.Int64() if dtype.is_integer() else pl.Float64()

    def ticks(self, times: pl.Series, table: str) -> pl.Series:
        refuse(times, times.is_null(), table, "given")
        found, wanted = _kind(Clock(times.dtype).dtype), _kind(self.dtype)
        if found != wanted and not (self.dtype.is_float() and times.dtype.is_integer()):
            raise DataError(f"{table}: {times.name} holds {found}, but the reads have {wanted}.")
        if self.dtype == pl.Float64:
            times = (numbers(times, table, "within ±9e12", lambda values: values.abs() < 9e12) * 1e6).round()
            return times.cast(pl.Int64)
        return times.cast(self.dtype).to_physical()

    def times(self, ticks: pl.Expr) -> pl.Expr:
        return (ticks / 1e6).round(6) if self.dtype == pl.Float64 else ticks.cast(self.dtype)

    def length(self, duration: object, name: str) -> int:
        """A positive duration in ticks."""
        if isinstance(self.dtype, pl.Datetime):
            ticks = to_micros(duration, name) * (1000 if self.dtype.time_unit == "ns" else 1)
        elif self.dtype == pl.Float64 and isinstance(duration, Real) and abs(float(duration)) < 9e12:
            ticks = round(float(duration) * 1e6)
        elif isinstance(duration, Real) and float(duration).is_integer():
            ticks = int(duration) if isinstance(duration, Integral) else int(float(duration))
        else:
            raise DataError(f"time holds {_kind(self.dtype)}, so {name} must be such a number too; got {duration!r}.")
        if not 0 < ticks < 2**62:
            raise DataError(f"{name} must be longer than zero, and fit the time column; got {duration!r}.")
        return ticks


def _kind(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime):
        return "timestamps with a zone" if dtype.time_zone else "timestamps without a zone"
    return "whole numbers" if dtype.is_integer() else "decimal numbers"
