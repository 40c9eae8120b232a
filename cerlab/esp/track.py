"""A track: a frame in order of start, with its times as ticks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from cerlab.core.columns import to_frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.intervals import Timed
from cerlab.core.threads import in_parallel
from cerlab.esp.clock import OPEN, Clock, Ints, Mask, stable_order

By: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr] | None
MOMENTS = ("start", "peak", "end")


@dataclass(frozen=True)
class Track:
    name: str
    frame: pl.DataFrame
    times: Mapping[str, Ints]
    clock: Clock

    @classmethod
    def of(cls, frame: pl.DataFrame, name: str, clock: Clock) -> "Track":
        """Check the times and sort by start, keeping the order of ties."""
        if not frame.width:
            frame = pl.DataFrame(schema={"start": clock.dtype or pl.Null()})
        columns = time_columns(frame.columns)
        times = {moment: clock.read(frame[column], name) for moment, column in columns.items()}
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
            return cls.of(frame[stable_order(start)], name, clock)
        return cls(name, frame, {"start": start, "peak": peak, "end": end}, clock)

    def __len__(self) -> int:
        return self.frame.height

    def only(self, keep: Mask) -> "Track":
        return Track.of(self.frame.filter(keep), self.name, self.clock)


def time_columns(columns: Sequence[str]) -> dict[str, str]:
    """The column that holds each moment that a track states."""
    return {"start": "start" if "start" in columns else "time"} | {name: name for name in MOMENTS if name in columns}


def checked(frame: object, name: str, clock: Clock) -> tuple[pl.DataFrame, Clock]:
    """The user's frame, and the clock that takes in its times."""
    frame = to_frame(frame, name)
    if not frame.width:
        return frame, clock
    frame = Timed.of(frame, name).frame
    columns = time_columns(frame.columns).values()
    if not set(columns) <= set(frame.columns):
        raise DataError(f"{name} needs a column 'start' or 'time'.{did_you_mean('start', frame.columns)}")
    for column in frame.select(pl.selectors.object()).columns:
        raise DataError(f"The column {column!r} of {name} holds Python objects. Drop it, or give it a Polars type.")
    frame = frame.with_columns(frame[column].fill_nan(None) for column in columns if frame[column].dtype.is_float())
    return frame, clock.including({f"{column!r} of {name}": frame[column] for column in columns})


def to_tracks(frames: Sequence[object], names: Sequence[str], clock: Clock) -> list[Track]:
    """The frames as tracks on one clock."""
    accepted = []
    for frame, name in zip(frames, names, strict=True):
        frame, clock = checked(frame, name, clock)
        accepted.append(frame)
    # Sorting is most of the cost of an unsorted track.
    return in_parallel(lambda at: Track.of(accepted[at], names[at], clock), range(len(names)))


def stack(frames: Sequence[pl.DataFrame], clock: Clock, names: Sequence[str] = ()) -> pl.DataFrame:
    """The records of all frames in turn, under the union of their columns; with `names`, each names its source."""
    layouts = [time_columns(frame.columns) for frame in frames]
    target = {moment: moment for layout in layouts for moment in layout}
    if {layout["start"] for frame, layout in zip(frames, layouts, strict=True) if frame.shape != (0, 1)} == {"time"}:
        target["start"] = "time"
    label = "track"
    while any(label in frame.columns for frame in frames):
        label += "_"
    types = {frame[name].dtype for frame, layout in zip(frames, layouts, strict=True) for name in layout.values()}
    dtype = types.pop() if len(types) == 1 else clock.dtype or pl.Null()
    nested: dict[str, bool] = {}
    for name, own in (column for frame in frames for column in frame.schema.items() if column[1] != pl.Null):
        if nested.setdefault(name, own.is_nested()) != own.is_nested():
            raise DataError(f"The column {name!r} is nested in one track and plain in another. Rename one of them.")
    aligned = []
    with explained("The columns of the tracks do not fit in one table"):
        for number, (frame, layout) in enumerate(zip(frames, layouts, strict=True)):
            # An absent end is the start; left null, it would read as still open.
            times = {name: pl.col(layout.get(moment, layout["start"])).cast(dtype) for moment, name in target.items()}
            frame = frame.with_columns(**times).drop({layout["start"]} - {target["start"]})
            aligned.append(frame.with_columns(pl.lit(names[number]).alias(label)) if names else frame)
        return pl.concat(aligned, how="diagonal_relaxed")


def field(path: str) -> pl.Expr:
    """A column inside groups, by its dotted path: `field("record1.plate")`."""
    column, *inner = path.split(".")
    expression = pl.col(column)
    for name in inner:
        expression = expression.struct.field(name)
    return expression


def fields(schema: Mapping[str, object], parent: pl.Expr | None = None) -> dict[str, pl.Expr]:
    """Every column by its dotted path. A group's `record0` also lends it the names that it lacks."""
    own = {name: pl.col(name) if parent is None else parent.struct.field(name) for name in schema}
    inner: dict[str, pl.Expr] = {}
    for name, dtype in schema.items():
        if isinstance(dtype, pl.Struct):
            nested = fields(dtype.to_schema(), own[name])
            inner |= {f"{name}.{path}": expression for path, expression in nested.items()}
            if name == "record0":
                inner = nested | inner
    return inner | own


def select(track: Track, columns: By) -> pl.DataFrame:
    """The named columns, paths or expressions, under their numbers."""
    known = fields(track.frame.schema)
    chosen = []
    for column in columns if isinstance(columns, list | tuple) else [columns]:
        if not isinstance(column, pl.Expr) and str(column) not in known:
            raise DataError(f"{track.name} has no column {column!r}.{did_you_mean(str(column), known)}")
        chosen.append(column if isinstance(column, pl.Expr) else known[str(column)])
    with explained(f"by= fails on {track.name}"):
        return pl.DataFrame({str(n): track.frame.with_columns(key=key)["key"] for n, key in enumerate(chosen)})


def key_codes(tracks: Sequence[Track], by: By, *, nulls_equal: bool = False) -> list[Ints]:
    """For each record a small number that stands for its key; -1 if the key is null and so equals no other."""
    if by is None or (isinstance(by, list | tuple) and not by) or not any(map(len, tracks)):
        return [np.zeros(len(track), np.int64) for track in tracks]
    keys = [
        select(track, by).cast({pl.selectors.by_dtype(pl.Categorical) | pl.selectors.enum(): pl.String})
        for track in tracks
        if len(track)
    ]
    for name in keys[0].columns:
        types = {frame[name].dtype for frame in keys if frame[name].null_count() < frame.height}
        if len({dtype == pl.String for dtype in types}) > 1:
            raise DataError(f"The key {by!r} is text in one track and not in another. Cast one of them.")
    with explained(f"The key {by!r} cannot be compared"):
        codes = _numbered(pl.concat(keys, how="vertical_relaxed"), nulls_equal)
    flat = codes.cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
    return np.split(flat, np.cumsum([len(track) for track in tracks[:-1]], dtype=np.int64))


def _numbered(keys: pl.DataFrame, nulls_equal: bool) -> pl.Series:
    first = keys.to_series()
    if keys.width == 1 and first.dtype.is_integer() and first.is_between(0, len(first) - 1).all(ignore_nulls=False):
        return first
    known = keys.unique().with_row_index("code")
    return keys.join(known, on=keys.columns, how="left", nulls_equal=nulls_equal, maintain_order="left")["code"]


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Report a failure of Polars on the user's columns or expressions as the user's."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        problem = str(error).strip().splitlines()[0]
        missing = isinstance(error, pl.exceptions.StructFieldNotFoundError)
        raise DataError(f"{what}: {f'there is no field {problem!r}' if missing else problem}") from error
