"""Times and durations of any type as whole ticks, so that every comparison is exact."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from numbers import Real
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.errors import DataError, LimitError
from cerlab.core.time import to_micros

Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Span: TypeAlias = timedelta | str | float

# An open end is one instant later than any other. The margins keep a time plus a duration within 64 bits.
LATEST, OPEN, LONGEST = 2**62, 3 * 2**61, 2**60
_NANOS = {"ns": 1, "us": 1_000, "ms": 1_000_000}


@dataclass(frozen=True)
class Offset:
    """A duration before the tracks are known: microseconds if it had a unit, a count if it had none."""

    micros: int = 0
    count: Fraction = Fraction()

    @classmethod
    def of(cls, span: object, name: str) -> "Offset":
        try:
            if isinstance(span, Real | str):
                return cls(count=Fraction(str(span)))
        except (ValueError, ZeroDivisionError):
            pass
        return cls(micros=to_micros(span, name))

    def __add__(self, other: "Offset") -> "Offset":
        return Offset(self.micros + other.micros, self.count + other.count)

    def __neg__(self) -> "Offset":
        return Offset(-self.micros, -self.count)


def length(span: object, name: str) -> Offset:
    """An offset that may not be negative."""
    offset = Offset.of(span, name)
    if offset.micros < 0 or offset.count < 0:
        raise DataError(f"{name} cannot be negative; got {span!r}.")
    return offset


@dataclass(frozen=True)
class Clock:
    """The time type that some tracks share. `unit` is the microseconds in one step of integer time, if stated."""

    dtype: pl.DataType | None = None
    unit: int | None = None

    def including(self, columns: Mapping[str, pl.Series]) -> "Clock":
        """The clock that can also express these columns, by name: the finest unit and the first zone."""
        dtype, known = self.dtype, "the times before it"
        for name, column in columns.items():
            if column.null_count() == len(column):
                continue
            own = _time_type(column, name)
            if dtype is None:
                dtype, known = own, name
            elif _kind(own) != _kind(dtype):
                raise DataError(f"Cannot compare {_kind(own)} ({name}) with {_kind(dtype)} ({known}). Convert one.")
            elif isinstance(own, pl.Datetime | pl.Duration) and _nanos(own) < _nanos(dtype):
                zone = getattr(dtype, "time_zone", None)
                dtype = pl.Datetime(own.time_unit, zone) if isinstance(own, pl.Datetime) else own
        return Clock(dtype, self.unit)

    @property
    def nanos(self) -> int:
        """Nanoseconds in a tick; 1 for integer time."""
        return _nanos(self.dtype)

    def ticks(self, offset: Offset) -> Fraction:
        """The exact length of `offset`."""
        if self.dtype is None:
            return offset.count + offset.micros
        if not self.dtype.is_integer():
            if offset.count:
                number = f"{abs(float(offset.count)):g}"
                raise DataError(f"The duration {number} needs a unit (d, h, m, s, ms or us), as in '{number}s'.")
            return Fraction(offset.micros * 1000, self.nanos)
        if offset.micros and not self.unit:
            raise DataError(
                "The times are integers of no known unit, but a duration has a unit. Give a plain number, cast the "
                "times to pl.Duration or pl.Datetime, or pass unit= (such as 's' or 'us') to a pipeline."
            )
        return offset.count + Fraction(offset.micros, self.unit or 1)

    def read(self, column: pl.Series, name: str) -> Ints:
        """The column in ticks, with OPEN for null."""
        if column.null_count() == len(column):
            return np.full(len(column), OPEN)
        own = _time_type(column, name)
        factor = _nanos(own) // self.nanos
        values = column.cast(own, strict=False).to_physical()
        lowest, highest = values.min(), values.max()
        fits = isinstance(lowest, int) and isinstance(highest, int) and max(-lowest, highest) * factor <= LATEST
        if not fits or values.null_count() > column.null_count():
            raise LimitError(f"{name} has a time over 2**62 ticks from zero. Use a coarser unit, or null if open.")
        return (values if factor == 1 else values * factor).fill_null(OPEN).to_numpy()


def stable_order(ticks: Ints) -> Ints:
    """A stable argsort, several times faster than NumPy's: it sorts numbers that carry their row in the low bits."""
    spread = (ticks - ticks.min(initial=OPEN)).view(np.uint64)
    bits = len(ticks).bit_length()
    lost = max(0, int(spread.max(initial=0)).bit_length() + bits - 64)
    packed = spread >> lost << bits | np.arange(len(ticks), dtype=np.uint64)
    packed.sort()
    order: Ints = (packed & (1 << bits) - 1).view(np.int64)
    # Ticks that differ only in the lost bits are neighbors now, which leaves NumPy little to do.
    return order[np.argsort(ticks[order], kind="stable")] if lost else order


def _time_type(column: pl.Series, name: str) -> pl.DataType:
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime | pl.Duration):
        return dtype
    if dtype == pl.Date:
        return pl.Datetime("ms")
    # pandas turns integers into floats as soon as one is missing.
    if dtype.is_integer() or (dtype.is_float() and (column % 1 == 0).all()):
        return pl.Int64()
    fix = f"pl.duration(seconds={column.name!r})" if dtype.is_numeric() else "cerlab.read_table or str.to_datetime()"
    raise DataError(f"{name} must hold whole numbers, timestamps or durations, not {dtype}. Convert it with {fix}.")


def _kind(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime):
        return "timestamps with a zone" if dtype.time_zone else "timestamps with no zone"
    return "integer times" if dtype.is_integer() else "durations"


def _nanos(dtype: pl.DataType | None) -> int:
    return _NANOS[getattr(dtype, "time_unit", "ns")]
