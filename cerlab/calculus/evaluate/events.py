"""Input frames, encoded and sorted once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.cells import Cells, Symbols
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Clock
from cerlab.core.columns import Frame, to_frame, without_copied_time
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.threads import in_parallel


@dataclass(frozen=True)
class Input:
    """The records of one name: an event table, with `end` before the time if they are `lasting`.

    `arrival`, where it is known, is a column between the arguments and the times.
    """

    schema: dict[str, pl.DataType]
    table: Table
    lasting: bool = False
    has_arrival: bool = False

    @cached_property
    def records(self) -> Table:
        """The table without arrival times."""
        if not self.has_arrival:
            return self.table
        count = len(self.schema)
        columns = [*self.table.columns[:count], *self.table.columns[count + 1 :]]
        return Table(columns, (0, len(columns) - 1) if count else ()).by_time()

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The first and last times. There must be some records."""
        time = self.table[-1]
        last = self.table[-2].max(initial=time.max(), where=self.table[-2] < OPEN) if self.lasting else time.max()
        return int(time.min()), int(last)

    def holding(self, records: Table) -> "Input":
        return Input(self.schema, records, self.lasting)


class Events(Mapping[str, pl.DataFrame]):
    """Frames by event name. Each has `time`; its other columns, in order, are the event's arguments.

    A frame with `start` and `end` in place of `time` gives a fluent by its intervals.
    A column `arrival` is no argument: it tells `replay` when each record came in.
    """

    def __init__(self, frames: Mapping[str, Frame], *, symbols: Symbols | None = None) -> None:
        if not isinstance(frames, Mapping) or not all(isinstance(name, str) for name in frames):
            raise DataError(f"Events are a mapping from names to frames, not {type(frames).__name__}.")
        self.symbols = symbols or Symbols()
        self.clock: Clock | None = None
        checked = {name: _checked(name, frame) for name, frame in frames.items()}
        # An empty frame's type of time counts only where there is nothing else.
        timed = [name for name, (frame, _) in checked.items() if len(frame)]
        for name in timed or [name for name, (frame, times) in checked.items() if frame[times[-1]].dtype.is_temporal()]:
            frame, times = checked[name]
            for column in times:
                if frame[column].null_count() < len(frame) or column == times[-1]:
                    self._keep_time(Clock.of(frame[column], f"Column {column!r} of {name!r}"), repr(name))
        by_size = sorted(checked, key=lambda name: -len(checked[name][0]))
        large = sum(len(frame) for frame, _ in checked.values()) > 50_000
        encoded = in_parallel(lambda name: (name, self._encode(name, *checked[name])), by_size, worthwhile=large)
        self.inputs: dict[str, Input] = dict.fromkeys(checked) | dict(encoded)  # type: ignore[assignment]

    @classmethod
    def of(cls, inputs: Mapping[str, Input], symbols: Symbols, clock: Clock | None) -> "Events":
        events = cls({}, symbols=symbols)
        events.inputs, events.clock = dict(inputs), clock
        return events

    @property
    def names(self) -> list[str]:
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
        given, clock = self.inputs[name], self.clock or Clock()
        labels = ["start", "end"] if given.lasting else ["time"]
        times = zip([*labels, *["arrival"] * given.has_arrival], given.table.columns[::-1], strict=False)
        args = zip(given.schema.items(), given.table.columns, strict=False)
        return pl.DataFrame(
            [clock.decode(column).alias(label) for label, column in times]
            + [typed(self.symbols, column, dtype).alias(label) for (label, dtype), column in args]
        )

    def __repr__(self) -> str:
        return f"Events({', '.join(f'{name}: {given.table.size:,}' for name, given in self.inputs.items())})"

    def replace(self, frames: Mapping[str, Frame]) -> "Events":
        """These events with some frames replaced or added; the rest are shared."""
        fresh = as_events(frames, self.symbols)
        merged = Events.of(self.inputs | fresh.inputs, self.symbols, self.clock)
        if fresh.clock:
            merged._keep_time(fresh.clock, "The replacement")
        return merged

    def _keep_time(self, clock: Clock, what: str) -> None:
        self.clock = self.clock.shared_with(clock, what) if self.clock else clock

    def _encode(self, name: str, frame: pl.DataFrame, times: list[str]) -> Input:
        lasting = times[-1] == "start"
        labels = [label for label in frame.columns if label not in times]
        schema, clock = frame.schema, self.clock or Clock()
        columns = [self.symbols.encode(frame[label]) for label in labels]
        columns += [clock.encode(frame[label], repr(name)) for label in times]
        if lasting and (columns[-2] < columns[-1]).any():
            raise DataError(f"Row {(columns[-2] < columns[-1]).argmax()} of {name!r} ends before it starts.")
        return Input({label: schema[label] for label in labels}, _in_order(columns), lasting, "arrival" in times)


class UnknownNameError(DataError, KeyError):
    """No such event or fluent."""

    __str__ = DataError.__str__


def as_events(events: Mapping[str, Frame], symbols: Symbols | None = None) -> Events:
    """`Events` from `Events` or a plain mapping, in terms of `symbols` if those are given."""
    if not isinstance(events, Events):
        return Events(events, symbols=symbols)
    if symbols is None or symbols is events.symbols:
        return events
    inputs = {}
    for name, given in events.inputs.items():
        args = [symbols.adopt(column, events.symbols) for column in given.table.columns[: len(given.schema)]]
        inputs[name] = replace(given, table=_in_order([*args, *given.table.columns[len(args) :]]))
    return Events.of(inputs, symbols, events.clock)


def typed(symbols: Symbols, cells: Cells, dtype: pl.DataType | None) -> pl.Series:
    """A decoded column, in the type that it came in if its values still fit that."""
    column = symbols.decode(cells)
    if dtype == pl.Boolean and column.dtype == pl.String and column.is_in(["true", "false"]).all():
        return column == "true"
    if dtype is not None and dtype.is_numeric() and (dtype.is_float() or not column.dtype.is_float()):
        cast = column.cast(dtype, strict=False)
        return column if cast.has_nulls() else cast
    return column


def complete(frame: pl.DataFrame, name: str, apart_from: str = "") -> pl.DataFrame:
    """The frame, if it has no missing values."""
    for column in frame.get_columns():
        if column.name != apart_from and (column.has_nulls() or (column.dtype.is_float() and column.is_nan().any())):
            missing = (column.fill_nan(None) if column.dtype.is_float() else column).is_null()
            raise DataError(
                f"Column {column.name!r} of {name!r} has {missing.sum():,} missing values, the first in row "
                f"{missing.arg_max()}. Drop or fill them, as with drop_nulls() and drop_nans()."
            )
    return frame


def _checked(name: str, given: Frame) -> tuple[pl.DataFrame, list[str]]:
    """The frame and its columns of times, in the order that tables keep them."""
    frame = without_copied_time(to_frame(given, f"Event {name!r}"))
    times = ["end", "start"] if "time" not in frame.columns and {"start", "end"} <= set(frame.columns) else ["time"]
    if times == ["time"] and "time" not in frame.columns and "start" in frame.columns:
        frame = frame.rename({"start": "time"})
    to_frame(frame, f"Event {name!r}", times)
    if "arrival" in frame.columns:
        times.insert(0, "arrival")
    if times[-1] == "start":
        return complete(frame.drop("duration", strict=False), name, apart_from="end"), times
    return complete(frame, name), times


def _in_order(columns: list[Cells]) -> Table:
    return Table(columns).by_time()
