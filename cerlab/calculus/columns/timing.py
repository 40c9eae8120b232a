"""How the Event Calculus counts the times of a clock.

Integer times are time-points, `tick` apart, and an effect shows one tick after its cause. All other kinds of time are
continuous, and an effect shows at once. Those are counted more finely than any data, so that a bound can lie just
before the first record.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.cells import Cells, Symbols, from_floats, is_integer
from cerlab.core.time import Clock, Span, Time

_LATEST = 2**63 - 2**59  # About the year 2244, which leaves room to add a window.
_LONGEST_SPAN = 2**57  # Over four years.
LONGEST_DELAY = OPEN  # Some 287 years, which stand for any longer delay. A time plus a delay may overflow.


@dataclass(frozen=True)
class Timing:
    """A clock and the user's `tick`, which is 0 if none was given. A point of an input fluent lasts one tick."""

    clock: Clock = field(default_factory=Clock)
    tick: int = 0

    @staticmethod
    def of(clock: Clock, tick: Span | None) -> "Timing":
        return Timing(clock, 0 if tick is None else Timing(clock).span(tick, "tick"))

    def on(self, clock: Clock) -> "Timing":
        """The same tick on another clock: a finer one, or one for decimals in place of integers."""
        return Timing(clock, self.tick * (Timing(clock).per_unit // self.per_unit))

    @cached_property
    def is_continuous(self) -> bool:
        return self.clock.kind != "integer"

    @cached_property
    def per_unit(self) -> int:
        """The engine's counts in a second or, where times are numbers, in 1."""
        if not self.clock.is_numeric:
            return 10**9
        return 2 * self.clock.per_unit if self.is_continuous else 1

    @cached_property
    def _scale(self) -> int:
        """The engine's counts in one of the clock's ticks."""
        return self.per_unit // self.clock.per_unit

    @cached_property
    def step(self) -> int:
        """From one time-point to the next."""
        return 1 if self.is_continuous else self.tick or 1

    @cached_property
    def shift(self) -> int:
        """From the time of an initiation to the start that is shown."""
        return 0 if self.is_continuous else self.step

    @property
    def point_length(self) -> int:
        """How long a point of an input fluent lasts; 0 if that is unknown."""
        return self.tick if self.is_continuous else self.step

    def encode(self, column: pl.Series, what: str) -> Cells:
        """A column of times; null is `OPEN`."""
        ticks = self.clock.encode(column, what, latest=_LATEST // self._scale)
        if ticks.has_nulls():
            return (ticks * self._scale).fill_null(OPEN).to_numpy(writable=True)
        # Never scale in place: even a writable array may share the column's memory, if it has an empty chunk.
        counts: Cells = ticks.to_numpy() * self._scale
        return counts

    def instant(self, time: object, what: str) -> int:
        """One time that a user gave, which may be finer than the data."""
        if not self.is_continuous and type(time) is int and abs(time) < _LATEST:
            return time  # Each query asks, and a column for one number would add a tenth to a small one.
        column = self.clock.moment(time, what)
        clock = self.clock if self.clock.is_numeric else Clock.of(column, what)
        return int(Timing(clock).encode(column, what)[0])

    def span(self, length: object, what: str) -> int:
        """A positive length of time that a user gave."""
        finest = self.clock.refined("ns")
        scale = self.per_unit // finest.per_unit
        return finest.positive_length(length, what, longest=_LONGEST_SPAN // scale) * scale

    def rounded(self, times: Cells) -> Cells:
        """Times in the clock's ticks. Rounding up hides the instant by which a bound or a point comes early."""
        return -(-times // self._scale) if self._scale > 1 else times

    def decode(self, times: Cells) -> pl.Series:
        """A column of the user's times; `OPEN` is null."""
        column = pl.Series(self.rounded(times))
        if len(unended := np.flatnonzero(times >= OPEN)):
            column = column.clone().scatter(unended, None)
        return self.clock.decode(column) if self.is_continuous else column

    def time(self, inside: int) -> Time | None:
        time: Time | None = self.decode(np.array([inside]))[0]
        return time

    def length(self, inside: int) -> Span:
        """A length of time as the user would write it."""
        clock = self.clock.refined("us")
        length: Span = clock.decode_lengths(pl.Series([inside * clock.per_unit // self.per_unit]))[0]
        return length

    def numbers(self, times: Cells, symbols: Symbols) -> Cells:
        """Times as rules see them: seconds or the data's own numbers, and inf for an open end."""
        is_open = times >= OPEN
        cells = from_floats(times / self.per_unit) if self.is_continuous else times.copy()
        if not self.is_continuous:
            is_large = ~is_integer(times) & ~is_open
            cells[is_large] = symbols.cells(times[is_large].tolist())
        cells[is_open] = symbols.cell(np.inf)
        return cells

    def delays(self, lengths: NDArray[np.float64]) -> Cells | None:
        """Numbers in rules as lengths of time, in whole steps; None unless all are positive numbers."""
        if not (lengths > 0).all():
            return None
        longest = LONGEST_DELAY // self.per_unit
        fractions, wholes = np.modf(np.minimum(lengths, longest))  # Apart, so that years stay exact to the nanosecond.
        counts = wholes.astype(np.int64) * self.per_unit
        if self.is_continuous:
            counts += np.rint(fractions * self.per_unit).astype(np.int64)
        return np.where(lengths < longest, np.maximum(counts // self.step, 1) * self.step, LONGEST_DELAY)
