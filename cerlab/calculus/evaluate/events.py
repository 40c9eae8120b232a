"""Input frames, encoded and sorted once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.cells import Cells, Symbols
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.evaluate.frames import Records
from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.stopping import stoppable
from cerlab.core.threads import in_parallel
from cerlab.core.time import Clock

_MANY_RECORDS = 50_000  # From which a second thread pays.


@dataclass(frozen=True)
class Input:
    """The records of one name: an event table, with their end before the time if they are `lasting`.

    `arrival`, where it is known, is a column between the arguments and the times.
    """

    schema: dict[str, pl.DataType]
    table: Table
    lasting: bool = False
    has_arrival: bool = False

    @property
    def arguments(self) -> tuple[Cells, ...]:
        return self.table.columns[: len(self.schema)]

    @property
    def form(self) -> str:
        """A "fluent" by intervals, a "signal" of an entity and a value, or another "event"."""
        if self.lasting:
            return "fluent"
        return "signal" if len(self.schema) == 2 else "event"

    @property
    def arrivals(self) -> Cells:
        """When each row of `table` came in: by default at its time."""
        return self.table[len(self.schema)] if self.has_arrival else self.table.time

    @property
    def times(self) -> tuple[Cells, ...]:
        """The last columns of `table`: the end if there is one, and the time."""
        return self.table.columns[len(self.schema) + self.has_arrival :]

    @cached_property
    def records(self) -> Table:
        """The table without arrival times."""
        if not self.has_arrival:
            return self.table
        columns = [*self.arguments, *self.times]
        return Table(columns, (0, len(columns) - 1) if self.schema else ()).by_time()

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The first and last times. There must be some records."""
        first, last = self.table.time.min(), self.table.time.max()
        if self.lasting:
            last = self.table.until.max(initial=last, where=self.table.until < OPEN)
        return int(first), int(last)

    def same(self, other: "Input | None") -> bool:
        """Whether an `other` input has the same columns and records."""
        if other is None or (self.lasting, self.has_arrival) != (other.lasting, other.has_arrival):
            return False
        return list(self.schema.items()) == list(other.schema.items()) and self.table.same(other.table)

    def holding(self, records: Table) -> "Input":
        """Other records with the same columns."""
        return Input(self.schema, records, self.lasting)

    def scaled(self, factor: int) -> "Input":
        """The same records, with their times counted so much more finely."""
        times = [np.where(time < OPEN, time * factor, OPEN) for time in self.table.columns[len(self.schema) :]]
        return replace(self, table=Table([*self.arguments, *times], self.table.order))


class Events(Mapping[str, pl.DataFrame]):
    """Frames by event name, encoded once so that several runs can share the work.

    Args:
        frames: Polars or pandas frames. Each has `time`, and its other columns, in order, are the event's arguments.
            A frame with `start` and `end` in place of `time` gives a fluent by its intervals. A column `arrival` is no
            argument: it tells `replay` when each record came in.
        symbols, clock: Those of earlier events that these are to join.
    """

    def __init__(
        self, frames: Mapping[str, Frame], *, symbols: Symbols | None = None, clock: Clock | None = None
    ) -> None:
        if not isinstance(frames, Mapping) or not all(isinstance(name, str) for name in frames):
            is_table = hasattr(frames, "columns")
            hint = " For a table with a signal in each column, write cerlab.signals(table)." if is_table else ""
            raise DataError(f"Events are a mapping from names to frames, not {type(frames).__name__}.{hint}")
        self.symbols = symbols or Symbols()
        checked = {name: Records.of(frame, name) for name, frame in frames.items()}
        self.clock = _shared_clock(checked, clock)
        timing = Timing(self.clock or Clock())
        largest_first = sorted(checked, key=lambda name: -len(checked[name].frame))
        is_large = sum(len(records.frame) for records in checked.values()) > _MANY_RECORDS

        def encode(name: str) -> Input:
            return self._encode(name, checked[name], timing)

        encoded = stoppable(lambda: in_parallel(encode, largest_first)) if is_large else map(encode, largest_first)
        by_name = dict(zip(largest_first, encoded, strict=True))
        self.inputs = {name: by_name[name] for name in checked}

    @classmethod
    def of(cls, inputs: Mapping[str, Input], symbols: Symbols, clock: Clock | None) -> "Events":
        """Events from `inputs` that are encoded already, by these `symbols` and on this `clock`."""
        events = cls.__new__(cls)
        events.inputs, events.symbols, events.clock = dict(inputs), symbols, clock
        return events

    @property
    def names(self) -> list[str]:
        """The names of the frames, in the order given."""
        return list(self.inputs)

    def __iter__(self) -> Iterator[str]:
        return iter(self.inputs)

    def __len__(self) -> int:
        return len(self.inputs)

    def __contains__(self, name: object) -> bool:
        return name in self.inputs

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self.inputs:
            raise UnknownNameError(f"There are no events named {name!r}.{did_you_mean(name, self.inputs)}")
        given, timing = self.inputs[name], Timing(self.clock or Clock())
        times = {"start": given.table.time, "end": given.table.until} if given.lasting else {"time": given.table.time}
        if given.has_arrival:
            times["arrival"] = given.arrivals
        arguments = zip(given.schema.items(), given.arguments, strict=True)
        return pl.DataFrame(
            [timing.decode(column).alias(label) for label, column in times.items()]
            + [typed(self.symbols, column, dtype).alias(label) for (label, dtype), column in arguments]
        )

    def __repr__(self) -> str:
        return f"Events({', '.join(f'{name}: {given.table.size:,}' for name, given in self.inputs.items())})"

    def replace(self, frames: Mapping[str, Frame]) -> "Events":
        """These events with some frames replaced or added. The rest are shared, and not encoded again."""
        fresh = as_events(frames, self.symbols, self.clock if self.clock and self.clock.is_numeric else None)
        clock = self.clock.shared_with(fresh.clock, "The replacement") if self.clock and fresh.clock else None
        clock = clock or self.clock or fresh.clock
        inputs = self.on(clock).inputs
        # Records that are as they were stay the same object, by which a rerun knows what it can keep.
        changed = {name: given for name, given in fresh.on(clock).inputs.items() if not given.same(inputs.get(name))}
        return Events.of(inputs | changed, self.symbols, clock)

    def on(self, clock: Clock | None) -> "Events":
        """These events on a clock that can hold their times. Only integers that become decimals are counted anew."""
        if clock is None or self.clock is None or (self.clock.kind, clock.kind) != ("integer", "decimal"):
            return self
        timing = Timing(clock)
        for name, given in self.inputs.items():
            if given.table.size:
                timing.encode(pl.Series(given.extent), repr(name))  # Refuses what would overflow.
        return Events.of(
            {name: each.scaled(timing.per_unit) for name, each in self.inputs.items()}, self.symbols, clock
        )

    def _encode(self, name: str, records: Records, timing: Timing) -> Input:
        frame, schema = records.frame, records.schema
        columns = [self.symbols.encode(frame[label]) for label in schema]
        columns += [timing.encode(frame[label], repr(name)) for label in records.times]
        table = Table(columns)
        if records.lasting and (backward := table.until < table.time).any():
            raise DataError(f"Row {backward.argmax()} of {name!r} ends before it starts.")
        return Input(schema, table.by_time(), records.lasting, "arrival" in records.times)


class UnknownNameError(DataError, KeyError):
    """No such event or fluent."""

    __str__ = DataError.__str__


def as_events(events: Mapping[str, Frame], symbols: Symbols | None = None, clock: Clock | None = None) -> Events:
    """`Events` from `Events` or a plain mapping, to join those of `symbols` and `clock` if these are given."""
    if not isinstance(events, Events):
        return Events(events, symbols=symbols, clock=clock)
    if symbols is None or symbols is events.symbols:
        return events.on(clock)
    inputs = {}
    for name, given in events.inputs.items():
        arguments = [symbols.adopt(column, events.symbols) for column in given.arguments]
        inputs[name] = replace(given, table=Table([*arguments, *given.table.columns[len(arguments) :]]).by_time())
    return Events.of(inputs, symbols, events.clock).on(clock)


def typed(symbols: Symbols, cells: Cells, dtype: pl.DataType | None) -> pl.Series:
    """A decoded column, in the type that it came in if its values still fit that."""
    column = symbols.decode(cells)
    if dtype == pl.Boolean and column.dtype == pl.String and column.is_in(["true", "false"]).all():
        return column == "true"
    if dtype is not None and dtype.is_numeric() and (dtype.is_float() or not column.dtype.is_float()):
        cast = column.cast(dtype, strict=False)
        return column if cast.has_nulls() else cast
    return column


def _shared_clock(checked: Mapping[str, Records], earlier: Clock | None) -> Clock | None:
    times = {
        f"Column {label!r} of {name!r}": records.frame[label]
        for name, records in checked.items()
        for label in reversed(records.times)
    }
    if clock := Clock.shared(times, earlier):
        return clock
    # An empty frame's type of time counts only where there is nothing else.
    typed_times = (Clock.of(column, what) for what, column in times.items() if column.dtype.is_temporal())
    return next(typed_times, None)
