"""What tracks add to the core clock: lengths that are written before any time is seen, open ends, and `unit=`."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.intervals import Ints
from cerlab.core.time import LATEST, Clock, Duration, to_micros

# In ticks. An open end is one instant, later than any other. The margins keep a time plus a length within 64 bits.
OPEN = 3 * 2**61
LONGEST = 2**60


@dataclass(frozen=True)
class Offset:
    """A signed length before the tracks are known: the `micros` that had a unit, plus the `number` that had none."""

    micros: int = 0
    number: Fraction = Fraction()

    @staticmethod
    def of(span: object, name: str) -> "Offset":
        """The offset in a number, a timedelta or text. `name` is what errors call it."""
        try:
            return Offset(number=Clock().length(span, name))
        except DataError:
            pass
        return Offset(micros=to_micros(span, name))

    def __add__(self, other: "Offset") -> "Offset":
        return Offset(self.micros + other.micros, self.number + other.number)

    def __neg__(self) -> "Offset":
        return Offset(-self.micros, -self.number)


def length(span: object, name: str) -> Offset:
    """An offset that may not be negative."""
    offset = Offset.of(span, name)
    if offset.micros < 0 or offset.number < 0:
        raise DataError(f"{name} cannot be negative; got {span!r}.")
    return offset


@dataclass(frozen=True)
class Timebase:
    """The clock that some tracks share, which is None until they have a record.

    Where times are numbers, `unit` is the microseconds that 1 stands for, if the user has said so.
    """

    clock: Clock | None = None
    unit: int | None = None

    @staticmethod
    def with_unit(unit: Duration | None) -> "Timebase":
        """The timebase of a pipeline's `unit=`, such as "s" or "40ms"."""
        if unit is None:
            return Timebase()
        micros = to_micros(f"1{unit}" if isinstance(unit, str) and unit.isalpha() else unit, "unit=")
        if micros <= 0:
            raise DataError(f"unit= must be a microsecond or more; got {unit!r}.")
        return Timebase(unit=micros)

    def including(self, columns: Mapping[str, pl.Series]) -> "Timebase":
        """The timebase that also counts these columns of times, given by their names in errors."""
        return Timebase(Clock.shared(columns, self.clock), self.unit)

    @property
    def dtype(self) -> pl.DataType:
        """The type that holds all the times."""
        return self.clock.dtype if self.clock else pl.Null()

    @property
    def per_unit(self) -> int:
        """The ticks in a second or, where times are numbers, in 1."""
        return self.clock.per_unit if self.clock else 1

    def ticks(self, offset: Offset) -> Fraction:
        """The exact length of an offset."""
        clock = self.clock
        if clock is None:
            return offset.number + offset.micros  # There is no record to measure, so any scale will do.
        if not clock.is_numeric:
            if offset.number:
                number = f"{abs(float(offset.number)):g}"
                raise DataError(f"The duration {number} needs a unit (d, h, m, s, ms or us), as in '{number}s'.")
            return Fraction(offset.micros * clock.per_unit, 10**6)
        if offset.micros and not self.unit:
            raise DataError(
                f"The times are {clock.kind}s of no known unit, but a duration has a unit. Give a plain number, cast "
                "the times to pl.Duration or pl.Datetime, or pass unit= (such as 's' or 'us') to a pipeline."
            )
        ticks = (offset.number + Fraction(offset.micros, self.unit or 1)) * clock.per_unit
        # Decimal lengths are rounded as decimal times are, so that 0.7 - 0.4 is 0.3.
        return Fraction(round(ticks)) if clock.kind == "decimal" else ticks

    def encode(self, column: pl.Series, name: str) -> Ints:
        """A column of times as ticks, with OPEN for null."""
        ticks = (self.clock or Clock()).encode(column, name, latest=LATEST + 1)
        return (ticks.fill_null(OPEN) if ticks.has_nulls() else ticks).to_numpy()
