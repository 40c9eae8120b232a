"""A track: a frame in order of start, with its times as ticks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, product

import numpy as np
import polars as pl

from cerlab.core.columns import is_pattern, to_frame
from cerlab.core.errors import DataError
from cerlab.core.intervals import Ints, Timed, time_columns
from cerlab.core.threads import in_parallel
from cerlab.esp.fields import explained
from cerlab.esp.kernels import Mask, RowNumbers, stable_order
from cerlab.esp.timebase import OPEN, Timebase

MOMENTS = ("start", "peak", "end")
_MANY_ROWS = 1 << 19  # A column of so many takes 4 MB, from which NumPy asks for large pages.
_PLAIN = (pl.Int64, pl.Int32, pl.Float64, pl.Float32, pl.Datetime, pl.Duration)


@dataclass(frozen=True)
class Track:
    """Records in order of start. `times` has the ticks of all three moments, whichever of them the frame states."""

    name: str
    frame: pl.DataFrame
    times: Mapping[str, Ints]
    timebase: Timebase

    @staticmethod
    def of(frame: pl.DataFrame, name: str, timebase: Timebase) -> "Track":
        """Checks the times and sorts by start, keeping the order of ties."""
        if not frame.width:
            frame = pl.DataFrame(schema={"start": timebase.dtype})
        times = {moment: timebase.encode(frame[column], name) for moment, column in time_columns(frame.columns).items()}
        start = times["start"]
        end = times.get("end", start)
        peak = np.where(times["peak"] == OPEN, start, times["peak"]) if "peak" in times else start
        faults = {"has no start": start == OPEN}
        if len(times) > 1:
            faults["ends before it starts"] = end < start
            faults["has its peak outside its start and end"] = (peak < start) | (peak > end)
        for fault, rows in faults.items():
            if rows.any():
                raise DataError(f"In {name}, row {rows.argmax()} (counting from 0) {fault}.")
        if (start[1:] < start[:-1]).any():
            return Track.of(gathered(frame, [stable_order(start)]), name, timebase)
        return Track(name, frame, {"start": start, "peak": peak, "end": end}, timebase)

    def __len__(self) -> int:
        return self.frame.height

    def only(self, keep: Mask) -> "Track":
        """The records for which `keep` is true."""
        times = {moment: ticks[keep] for moment, ticks in self.times.items()}
        return Track(self.name, self.frame.filter(keep), times, self.timebase)


def gathered(frame: pl.DataFrame, parts: Sequence[RowNumbers]) -> pl.DataFrame:
    """The frame's rows in each of the `parts` in turn.

    NumPy fills the long columns that it can: it asks the system for large pages, and needs no list of all the rows.
    """
    size = sum(map(len, parts))
    if size < _MANY_ROWS or any(map(is_pattern, frame.columns)):
        return frame[np.concatenate(parts)]
    plain = [column for column in frame if column.dtype in _PLAIN and not column.has_nulls()]
    sources = {column.name: column.to_physical().to_numpy() for column in plain}
    targets = {name: np.empty(size, source.dtype) for name, source in sources.items()}
    edges = [0, *accumulate(map(len, parts))]

    def fill(piece: tuple[int, str]) -> None:
        number, name = piece
        target = targets[name][edges[number] : edges[number + 1]]
        sources[name].take(parts[number], out=target, mode="clip")  # In its default mode it would fill a copy first.

    in_parallel(fill, list(product(range(len(parts)), sources)))
    columns = {name: pl.Series(target).cast(frame[name].dtype) for name, target in targets.items()}
    if len(columns) < frame.width:
        columns |= frame.drop(list(columns))[np.concatenate(parts)].to_dict()
    return pl.DataFrame({name: columns[name] for name in frame.columns})


def to_tracks(frames: Sequence[object], names: Sequence[str], timebase: Timebase) -> list[Track]:
    """The user's frames as tracks on one clock."""
    accepted, shared = accept(frames, names, timebase)
    # Sorting is most of the cost of an unsorted track.
    return in_parallel(lambda number: Track.of(accepted[number], names[number], shared), range(len(names)))


def accept(frames: Sequence[object], names: Sequence[str], timebase: Timebase) -> tuple[list[pl.DataFrame], Timebase]:
    """The user's frames in Polars, and the timebase that takes in all their times."""
    accepted = []
    times: dict[str, pl.Series] = {}
    for given, name in zip(frames, names, strict=True):
        frame = to_frame(given, name)
        if frame.width:
            timed = Timed.of(frame, name)
            frame = _cleaned(timed, name)
            times |= {f"The column {column!r} of {name}": frame[column] for column in timed.columns}
        accepted.append(frame)
    return accepted, timebase.including(times)


def _cleaned(timed: Timed, name: str) -> pl.DataFrame:
    frame = timed.frame
    for column, dtype in frame.schema.items():
        if dtype == pl.Object:
            raise DataError(f"The column {column!r} of {name} holds Python objects. Drop it, or give it a Polars type.")
    floats = [frame[column].fill_nan(None) for column in timed.columns if frame[column].dtype.is_float()]
    return frame.with_columns(floats) if floats else frame


def stack(frames: Sequence[pl.DataFrame], timebase: Timebase, names: Sequence[str] = ()) -> pl.DataFrame:
    """The records of all frames in turn, under the union of their columns. With `names`, each names its source."""
    _refuse_mixed_nesting(frames)
    targets = _stacked_time_columns(frames)
    types = {frame[column].dtype for frame in frames for column in time_columns(frame.columns).values()}
    dtype = types.pop() if len(types) == 1 else timebase.dtype
    with explained("The columns of the tracks do not fit in one table"):
        aligned = [_aligned(frame, targets, dtype) for frame in frames]
        if names:
            label = "track"
            while any(label in frame.columns for frame in frames):
                label += "_"
            aligned = [
                frame.with_columns(pl.lit(name).alias(label)) for frame, name in zip(aligned, names, strict=True)
            ]
        return pl.concat(aligned, how="diagonal_relaxed")


def _refuse_mixed_nesting(frames: Sequence[pl.DataFrame]) -> None:
    is_nested: dict[str, bool] = {}
    for frame in frames:
        for name, dtype in frame.schema.items():
            if dtype != pl.Null and is_nested.setdefault(name, dtype.is_nested()) != dtype.is_nested():
                raise DataError(f"The column {name!r} is nested in one track and plain in another. Rename one of them.")


def _stacked_time_columns(frames: Sequence[pl.DataFrame]) -> dict[str, str]:
    """The column for each moment that any frame states. The start is called `time` if all call it so."""
    targets = {moment: moment for frame in frames for moment in time_columns(frame.columns)}
    # An empty frame of one column stands in for a track whose columns are not known yet.
    starts = {time_columns(frame.columns)["start"] for frame in frames if frame.shape != (0, 1)}
    if starts == {"time"}:
        targets["start"] = "time"
    return targets


def _aligned(frame: pl.DataFrame, targets: Mapping[str, str], dtype: pl.DataType) -> pl.DataFrame:
    own = time_columns(frame.columns)
    times = {}
    for moment, target in targets.items():
        source = own.get(moment, own["start"])  # An absent end is the start; left null, it would read as still open.
        column = pl.col(source)
        if dtype == pl.Float64 and frame[source].dtype == pl.Float32:
            column = column.cast(pl.String)  # By way of text, a 32-bit 100.1 stays 100.1.
        times[target] = column.cast(dtype)
    frame = frame.with_columns(**times)
    return frame if own["start"] == targets["start"] else frame.drop(own["start"])
