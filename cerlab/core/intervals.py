"""Frames of intervals: which columns hold their times, and how they merge, overlap and label points.

An interval runs from `start` up to but not including `end`, and a null `end` is still open.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cerlab.core.columns import to_frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.time import DECIMAL_PLACES, Clock, Span

Ints: TypeAlias = NDArray[np.int64]
Side: TypeAlias = Literal["left", "right"]

_OPEN = 2**63 - 1


def time_columns(names: Collection[str]) -> dict[str, str]:
    """For "start", and for "peak" and "end" if they are there, the column that holds it, among these names."""
    start = "start" if "start" in names else "time"
    return {"start": start} | {moment: moment for moment in ("peak", "end") if moment in names}


@dataclass(frozen=True)
class Timed:
    """A frame of records, and the names of its columns of times. `start` is "start" or "time"."""

    frame: pl.DataFrame
    start: str
    peak: str | None
    end: str | None

    @staticmethod
    def of(frame: object, name: str) -> "Timed":
        """`read_table` gives intervals a `time` that repeats their `start`. That column is dropped here."""
        table = to_frame(frame, name)
        columns = table.columns
        if {"time", "start", "end"} <= set(columns) and table["time"].equals(table["start"], check_dtypes=True):
            table = table.drop("time")
        if "start" not in columns and "time" not in columns:
            raise DataError(f"{name} needs a column 'start' or 'time'.{did_you_mean('time', columns)}")
        times = time_columns(columns)
        return Timed(table, times["start"], times.get("peak"), times.get("end"))

    @property
    def columns(self) -> list[str]:
        """The columns of times."""
        return [column for column in (self.start, self.peak, self.end) if column]


def clock_of(*frames: pl.DataFrame) -> Clock:
    """The clock that the starts and ends of these frames share."""
    clock = None
    for frame in frames:
        clock = Clock.shared({f"The column {edge!r}": frame[edge] for edge in ("start", "end")}, clock)
    starts = frames[0]["start"]
    return clock or (Clock() if starts.dtype == pl.Null else Clock.of(starts, "The column 'start'"))


def with_duration(intervals: pl.DataFrame) -> pl.DataFrame:
    """The intervals with a `duration`, which is null while one is open."""
    length = pl.col("end") - pl.col("start")
    return intervals.with_columns(
        duration=length.round(DECIMAL_PLACES) if intervals["start"].dtype.is_float() else length
    )


def merge(intervals: pl.DataFrame, by: Sequence[str] = (), *, bridge: Span = 0, **totals: pl.Expr) -> pl.DataFrame:
    """Joins the intervals of each key that overlap, touch or lie at most `bridge` apart.

    Gives the keys, `start`, `end` and the `totals`, which are aggregates over the intervals joined. The rows are
    sorted by key and start.
    """
    ordered = intervals.sort(*by, "start", maintain_order=True)
    clock = clock_of(ordered)
    gap = clock.length(bridge, "bridge")
    if gap < 0:
        raise DataError(f"bridge cannot be negative; got {bridge!r}.")
    start, end = _ticks(ordered, clock)
    edges = pl.DataFrame({"key": _key_codes([ordered], by)[0], "start": start, "end": end})
    reached = pl.col("end").cum_max().shift().over("key")
    is_apart = pl.col("start") - min(int(gap), 2**62 - 1) > reached
    runs = edges.select(is_apart.fill_null(True).cum_sum().alias("run of intervals")).to_series()
    last_end = pl.when(~pl.col("end").has_nulls()).then(pl.col("end").max())
    joined = ordered.group_by(runs, maintain_order=True).agg(pl.col(*by, "start").first(), end=last_end, **totals)
    return joined.drop(runs.name)


def lasting(intervals: pl.DataFrame, at_least: Span) -> pl.DataFrame:
    """The intervals that last `at_least` so long, and those that are still open."""
    clock = clock_of(intervals)
    start, end = _ticks(intervals, clock)
    shortest = -(-clock.length(at_least, "at_least") // 1)
    return intervals.filter((end == _OPEN) | (end - start >= shortest))


def overlaps(these: pl.DataFrame, others: pl.DataFrame, by: Sequence[str] = (), *, slack: Span = 0) -> pl.DataFrame:
    """Each `row` of these with each `other` row of the same key that shares some time with it, or comes within `slack`.

    An interval with no length shares its one instant. Pairs are sorted by `row`, and then by the other's start.
    """
    clock = clock_of(these, others)
    (start, end), (other_start, other_end) = _ticks(these, clock), _ticks(others, clock)
    end, other_end = np.maximum(end, start + 1), np.maximum(other_end, other_start + 1)
    margin = min(int(clock.length(slack, "tolerance")), 2**62 - 1)
    start, end = start - margin, np.minimum(end, _OPEN - margin) + margin
    keys, other_keys = _key_codes([these, others], by)
    # Of two intervals that overlap, one starts within the other.
    rows, later = _within((keys, start, end), (other_keys, other_start), "left", "left")
    earlier, other_rows = _within((other_keys, other_start, other_end), (keys, start), "right", "left")
    row, other = np.concatenate([rows, other_rows]), np.concatenate([later, earlier])
    order = np.lexsort((other, other_start[other], row))
    return pl.DataFrame({"row": row[order], "other": other[order]})


def covering(points: pl.DataFrame, intervals: pl.DataFrame, by: Sequence[str] = (), *, ends: bool = False) -> pl.Series:
    """For the `time` of each point, the row of the interval of its key that covers it, or null.

    With `ends`, an interval covers its end too. Of several, the last to start wins, and then the first row.
    """
    clock = Clock.shared({"time": points["time"]}, clock_of(intervals) if len(intervals) else None) or Clock()
    times = clock.encode(points["time"], "time").to_numpy()
    start, end = _ticks(intervals, clock)
    keys, point_keys = _key_codes([intervals, points], by)
    rows, covered = _within((keys, start, end), (point_keys, times), "left", "right" if ends else "left")
    pairs = pl.DataFrame({"point": covered, "row": rows, "start": start[rows]})
    best = pairs.sort("start", "row", descending=[True, False]).unique("point", keep="first")
    found = np.full(len(points), -1)
    found[best["point"].to_numpy()] = best["row"].to_numpy()
    return pl.Series("row", found).replace(-1, None)


def _ticks(intervals: pl.DataFrame, clock: Clock) -> tuple[Ints, Ints]:
    if intervals["start"].has_nulls():
        raise DataError(f"Every interval needs a start, but row {intervals['start'].is_null().arg_max()} has none.")
    start, end = (clock.encode(intervals[edge], edge).fill_null(_OPEN).to_numpy() for edge in ("start", "end"))
    return start, end


def _key_codes(frames: Sequence[pl.DataFrame], by: Sequence[str]) -> list[Ints]:
    """For each row of each frame, a number that rows with equal keys share."""
    filled = [frame.select(by) for frame in frames if len(frame)]
    if not by or not filled:
        return [np.zeros(len(frame), np.int64) for frame in frames]
    keys = pl.concat(filled, how="vertical_relaxed").with_row_index("row of the key")
    codes = keys.select(pl.nth(0).first().over(by)).to_series().cast(pl.Int64).to_numpy()
    return np.split(codes, np.cumsum([len(frame) for frame in frames[:-1]], dtype=np.int64))


def _within(ranges: tuple[Ints, Ints, Ints], points: tuple[Ints, Ints], low: Side, high: Side) -> tuple[Ints, Ints]:
    """The rows of each range (key, start, end) and point (key, time) in it. The sides are those of `searchsorted`."""
    (keys, start, end), (point_keys, times) = ranges, points
    # A time's rank fits into one number with its key, where the time itself would not.
    distinct, ranks = np.unique(times, return_inverse=True)
    stride = len(distinct) + 1
    places = point_keys * stride + ranks
    order = np.argsort(places, kind="stable")
    first = np.searchsorted(places[order], keys * stride + np.searchsorted(distinct, start, low))
    stop = np.searchsorted(places[order], keys * stride + np.searchsorted(distinct, end, high))
    rows, found = spread(first, np.maximum(stop - first, 0))
    return rows, order[found]


def spread(first: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Ranges of whole numbers written out: for each number, the row of its range and the number itself."""
    rows = np.repeat(np.arange(len(first)), counts)
    skipped = np.repeat(first - (np.cumsum(counts) - counts), counts)
    return rows, np.arange(len(rows)) + skipped
