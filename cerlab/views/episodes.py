"""Results, frames and dicts of frames as the one table that the timeline and the map draw."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import polars as pl

from cerlab.core.columns import to_frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.views import style

MAX_LANES = 5
NO_TIMES = (0.0, 0.001)
_ENTITY = pl.col("args").list.join(", ")
_LABEL = pl.when(pl.col("value") == "true").then("fluent").otherwise(pl.format("{}={}", "fluent", "value"))
_TERM = pl.when(_ENTITY == "").then("fluent").otherwise(pl.format("{}({})", "fluent", _ENTITY))


@dataclass(frozen=True)
class Episodes:
    """What is to be drawn.

    `table` has `id`, `row`, `lane` (within the row), `label` (which picks the color), `name`, `detail`, `change`,
    `start` and `end`. Drawn from a result, it also keeps `fluent`, `args` and `value`.
    """

    table: pl.DataFrame
    axis: style.TimeAxis
    domain: tuple[float, float]
    colors: dict[str, str]
    lanes: Sequence[str]
    rows: Sequence[str] = ()  # shown even with nothing in them
    picked: int = -1  # the id of the selected episode, which is never thinned away
    changes: Sequence[str] = ()  # the kinds of change that the legend lists
    window: tuple[Any, Any] | None = None  # in a replay, the window that ends now

    def placed(self) -> pl.DataFrame:
        """The table with the positions `x` and `x2`; an open episode runs until now, or nearly off the axis."""
        until = self.domain[1] - (self.domain[1] - self.domain[0]) / 100
        until = min(until, self.axis.positions(self.window)[1]) if self.window else until
        x, x2 = self.axis.position("start"), self.axis.position("end")
        return self.table.with_columns(x=x, x2=x2.fill_null(pl.max_horizontal(x, until)))

    def tip(self) -> pl.Expr:
        """The tooltip of each row of `placed`."""
        start, end = self.axis.text("start"), self.axis.text("end")
        when = (
            pl.when(pl.col("end").is_null())
            .then(pl.format("from {}, still open", start))
            .when(pl.col("end") == pl.col("start"))
            .then(pl.format("at {}", start))
            .otherwise(
                pl.format("from {}\nto {}\nlasting {}", start, end, self.axis.length(pl.col("x2") - pl.col("x")))
            )
        )
        name = pl.col("name").replace("", None)
        return pl.concat_str(name, when, "detail", "change", separator="\n", ignore_nulls=True)

    def only(
        self, entities: Iterable[object] | None, fluents: Iterable[str] | None, between: Sequence[Any] | None
    ) -> "Episodes":
        """The episodes of these entities and fluents that touch this stretch of time; None keeps all."""
        kept = self
        if entities is not None:
            names = as_names(entities)
            mine = pl.col("row").is_in(names)
            if "args" in self.table.columns:
                mine |= pl.col("args").list.eval(pl.element().is_in(names)).list.any()
            kept = replace(kept, table=kept.table.filter(mine), rows=[row for row in self.rows if row in names])
        if fluents is not None:
            names, known = as_names(fluents), {label: label.partition("=")[0] for label in self.colors}
            for name in set(names) - set(known.values()):
                raise DataError(f"There is no fluent {name!r} to draw.{did_you_mean(name, known.values())}")
            colors = {label: color for label, color in self.colors.items() if known[label] in names}
            lanes = [lane for lane in self.lanes if lane in names or not lane]
            kept = replace(
                kept, table=kept.table.filter(pl.col("label").is_in(list(colors))), colors=colors, lanes=lanes
            )
        if between is not None:
            low, high = self._positions(between)
            x, x2 = self.axis.position("start"), self.axis.position("end").fill_null(high)
            kept = replace(kept, table=kept.table.filter(x <= high, x2 >= low), domain=(low, high))
        return kept

    def _positions(self, between: Sequence[Any]) -> tuple[float, float]:
        try:
            times = pl.Series([self._in_zone(time) for time in between])
            low, high = self.axis.positions(times)
            if low < high and times.dtype.is_numeric() != self.axis.dated:
                return low, high
        except (TypeError, ValueError, pl.exceptions.PolarsError):
            pass
        kind = "timestamps such as '2026-01-12 08:00'" if self.axis.dated else "numbers"
        raise DataError(f"between= needs two {kind}, the earlier first; got {between!r}.")

    def _in_zone(self, time: Any) -> Any:
        """A time with no zone is read on the data's clock."""
        time = datetime.fromisoformat(time) if isinstance(time, str) else time
        zone = getattr(self.axis.dtype, "time_zone", None)
        if not zone or not isinstance(time, datetime):
            return time
        local = pl.Series([time]).dt
        return (local.convert_time_zone(zone) if time.tzinfo else local.replace_time_zone(zone)).item()


def as_names(names: Iterable[object]) -> list[str]:
    """One name or several, as a list of text."""
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorted so that "van 2" comes before "van 10"."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def is_result(source: object) -> bool:
    return hasattr(type(source), "rerun")


def gather(source: Any, row: str | None = None, color: str | None = None) -> Episodes:
    """The episodes of a result, of a frame with `start` (or `time`) and maybe `end`, or of a dict of such frames."""
    if is_result(source):
        return of_result(source, row=row, color=color)
    if isinstance(source, Mapping):
        return _of_frames({str(name): to_frame(frame, repr(name)) for name, frame in source.items()}, row, color)
    frame = to_frame(source, "What a timeline draws, if not a result or a dict of frames,")
    if {"fluent", "args", "value", "start", "end"} <= set(frame.columns):
        return _of_intervals(frame, frame["fluent"].unique(maintain_order=True).to_list(), [], row, color)
    return _of_frames({"": frame}, row or next(iter(frame.select(_text_columns(frame)).columns), None), color)


def of_result(
    result: Any, intervals: pl.DataFrame | None = None, row: str | None = None, color: str | None = None
) -> Episodes:
    """A result's episodes and output events; `intervals`, which may have a `change` column, stands in for its own."""
    table = result.intervals if intervals is None else intervals
    if not result.events.is_empty():
        instants = result.events.select("args", fluent="event", value=pl.lit("true"), start="time", end="time")
        table = pl.concat([table, instants], how="diagonal_relaxed")
    names = list(dict.fromkeys([*result.fluents, *table["fluent"].unique().sort()]))
    return _of_intervals(table, names, [result.start, result.end], row, color)


def _of_intervals(
    table: pl.DataFrame, fluents: list[str], bounds: list[Any], row: str | None, color: str | None
) -> Episodes:
    table = table.with_columns(entity=_ENTITY, label=_LABEL)
    to_frame(table, "The table of intervals", filter(None, [row, color]))
    found = dict(table.group_by("fluent").agg(pl.col("label").unique().sort()).iter_rows())
    labels = [label for fluent in fluents for label in found.get(fluent, [fluent])]
    if color:
        table = table.with_columns(label=_as_text(table, color))
        labels = in_natural_order(table["label"].unique())
    # A few fluents share each entity's row; many would be too thin there, and get rows of their own.
    shared = row != "fluent" and (row is not None or (len(fluents) <= MAX_LANES and (table["entity"] != "").all()))
    rows = _as_text(table, row) if row else pl.col("entity") if shared else _TERM
    name = pl.when(pl.col("value") == "true").then(_TERM).otherwise(pl.format("{}={}", _TERM, "value"))
    table = table.with_columns(row=rows, lane=pl.col("fluent") if shared else pl.lit(""), name=name)
    # Each fluent has its color before further values get theirs, so a value that comes and goes shifts no other.
    firsts = [] if color else [found.get(fluent, [fluent])[0] for fluent in fluents]
    colors = style.colors([*firsts, *labels])
    return _finish(table, bounds, {label: colors[label] for label in labels}, fluents if shared else [""])


def _of_frames(frames: dict[str, pl.DataFrame], row: str | None, color: str | None) -> Episodes:
    for column in filter(None, [row, color]):
        known = {name for frame in frames.values() for name in frame.columns}
        if column not in known:
            raise DataError(f"There is no column {column!r} to draw by.{did_you_mean(column, known)}")
    parts = [_of_frame(name, frame, row, color) for name, frame in frames.items() or [("", pl.DataFrame({"time": []}))]]
    filled = [part for part in parts if not part.is_empty()] or parts[:1]
    _check_one_axis([part["start"] for part in filled])
    if isinstance(first := filled[0]["start"].dtype, pl.Datetime):
        filled = [part.with_columns(pl.col("start", "end").cast(first)) for part in filled]
    table = pl.concat(filled, how="vertical_relaxed")
    labels = in_natural_order(table["label"].unique()) if color else list(frames)
    overlaps = pl.col("start") < pl.col("end").cum_max().shift()
    clash = (overlaps & (pl.col("label") != pl.col("label").shift())).over("row", order_by="start").any()
    stacked = 1 < len(labels) <= 2 * MAX_LANES and ((row and not color) or table.select(clash).item())
    table = table.with_columns(lane=pl.col("label") if stacked else pl.lit(""))
    episodes = _finish(table, [], style.colors(labels), labels if stacked else [""])
    return episodes if row else replace(episodes, rows=list(frames))


def _of_frame(name: str, frame: pl.DataFrame, row: str | None, color: str | None) -> pl.DataFrame:
    start = "start" if "start" in frame.columns else "time"
    if start not in frame.columns:
        raise DataError(f"{name or 'The frame'} needs a column 'start' or 'time'; it has {', '.join(frame.columns)}.")
    end = "end" if "end" in frame.columns else start
    _check_one_axis([frame[start], frame[end]])
    plain = [c for c, dtype in frame.schema.items() if not (dtype.is_nested() or dtype in (pl.Object, pl.Binary))]
    others = [column for column in plain if column not in (start, end, row, color, "duration")][:6]
    lines = [pl.concat_str(pl.lit(f"{column}: "), _as_text(frame, column)) for column in others]
    rows, label = (_as_text(frame, column) if column in frame.columns else pl.lit(name) for column in (row, color))
    both = (
        pl.when((label == rows) | (label == ""))
        .then(rows)
        .when(rows == "")
        .then(label)
        .otherwise(pl.format("{}: {}", rows, label))
    )
    return (
        frame.filter(pl.col(start).is_not_null())
        .with_columns(
            start=start,
            end=pl.col(end).cast(frame[start].dtype),
            row=rows,
            label=label,
            name=both,
            detail=pl.concat_str(lines, separator="\n") if lines else pl.lit(None, pl.String),
        )
        .select("start", "end", "row", "label", "name", "detail")
    )


def _check_one_axis(columns: list[pl.Series]) -> None:
    dtypes = {style.TimeAxis.of(column).dtype for column in columns if column.null_count() < len(column)}
    if len({(dtype.is_numeric(), bool(getattr(dtype, "time_zone", None))) for dtype in dtypes}) > 1:
        raise DataError(f"These times cannot share an axis: {', '.join(sorted(map(str, dtypes)))}.")


def _text_columns(frame: pl.DataFrame) -> list[str]:
    return [name for name, dtype in frame.schema.items() if dtype in (pl.String, pl.Categorical, pl.Enum)]


def _as_text(frame: pl.DataFrame, column: Any) -> pl.Expr:
    dtype, values = frame.schema[column], pl.nth(frame.get_column_index(column))
    if dtype == pl.List(pl.String):
        values = values.list.join(", ")
    elif dtype.is_nested():
        raise DataError(f"The column {column!r} holds {dtype}; rows and colors need plain values.")
    elif dtype == pl.Duration:
        values = values.dt.to_string("polars")
    elif dtype.is_float():
        values = values.round_sig_figs(6)
    return values.cast(pl.String).fill_null("none")


def _finish(table: pl.DataFrame, bounds: list[Any], colors: dict[str, str], lanes: Sequence[str]) -> Episodes:
    missing = {name: pl.lit(None, pl.String) for name in ("detail", "change") if name not in table.columns}
    table = table.with_columns(**missing, id=pl.int_range(pl.len()))
    given = pl.Series("start", bounds, dtype=table["start"].dtype).drop_nulls()
    times = pl.concat([given, table["start"], table["end"]])
    axis = style.TimeAxis.of(times)
    at = axis.position("start")
    low, high = times.to_frame().select(low=at.min(), high=at.max()).row(0)
    if low is None:
        return Episodes(table, axis, NO_TIMES, colors, lanes)
    span = high - low or (60_000 if axis.dated else 100)
    if table["end"].has_nulls() and (given.is_empty() or table.select(at.max()).item() >= high):
        high += span / 25  # room for what has only just begun
    return Episodes(table, axis, (low - span / 100, high + span / 100), colors, lanes)
