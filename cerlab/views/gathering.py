"""Results, frames and dicts of frames as `Episodes`: each bar's row, lane, color and name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import polars as pl

from cerlab.core.columns import ANYTHING, check, is_plain
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.intervals import Timed
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.views import style
from cerlab.views.arguments import frame_of, in_natural_order, is_text
from cerlab.views.axis import TimeAxis, in_one_type
from cerlab.views.comparing import CHANGES, compare
from cerlab.views.episodes import NO_TIMES, Episodes

MAX_LANES = 5
_MAX_DETAILS = 6  # How many of a frame's other columns a tooltip shows.
_ENTITY = pl.col("args").list.join(", ")
_LABEL = pl.concat_str("fluent", pl.col("value").replace("true", None), separator="=", ignore_nulls=True)
_TERM = pl.when(pl.col("entity") == "").then("fluent").otherwise(pl.format("{}({})", "fluent", "entity"))
_NAME = pl.when(pl.col("value") == "true").then(_TERM).otherwise(pl.format("{}={}", _TERM, "value"))


def gather(source: object, row: str | None = None, color: str | None = None, baseline: object = None) -> Episodes:
    """The episodes of a `source`, which like `row`, `color` and `baseline` is as for `timeline`."""
    if baseline is not None:
        return replace(_against(source, baseline, row, color), changes=CHANGES)
    if isinstance(source, BaseResult):
        return of_result(source, row=row, color=color)
    if isinstance(source, Mapping):
        return _of_frames({str(name): frame_of(frame, repr(name)) for name, frame in source.items()}, row, color)
    return _of_frame(frame_of(source, "What a timeline draws, if not a dict of frames,"), row, color)


def of_result(
    result: BaseResult, intervals: pl.DataFrame | None = None, row: str | None = None, color: str | None = None
) -> Episodes:
    """A `result`'s episodes and output events, by `row` and `color` as for `timeline`.

    `intervals`, which may have a `change` column, stands in for the result's own.
    """
    table = result.intervals if intervals is None else intervals
    if not result.events.is_empty():
        instants = result.events.select("args", fluent="event", value=pl.lit("true"), start="time", end="time")
        table = pl.concat([table, instants], how="diagonal_relaxed")
    names = list(dict.fromkeys([*result.fluents, *table["fluent"].unique().sort()]))
    return _of_intervals(table, names, [result.start, result.end], row, color)


def _against(source: object, baseline: object, row: str | None, color: str | None) -> Episodes:
    """The source's episodes and those that it lost, marked with their changes."""
    table = compare(baseline, source).drop("baseline_start", "baseline_end")
    table = table.with_columns(pl.col("change").replace("same", None))
    if "args" in table.columns and table["args"].has_nulls():
        raise DataError("To be drawn together, both or neither must have `args`, as a result's .intervals has.")
    if isinstance(source, BaseResult):
        if source.intervals["start"].dtype.is_float():  # Beside a baseline of integers, whole ones became integers.
            table = table.cast({"start": pl.Float64, "end": pl.Float64})
        return of_result(source, table, row, color)
    if row is None and "args" not in table.columns:
        row = _first_text_column(frame_of(source, "source"))
    return _of_frame(table, row, color, is_compared=True)


def _of_frame(frame: pl.DataFrame, row: str | None, color: str | None, is_compared: bool = False) -> Episodes:
    if {"fluent", "value", "start", "end"} <= set(frame.columns) and frame.schema.get("args") == pl.List:
        [frame] = in_one_type({"the frame": frame}, "start", "end")
        frame = frame.cast({"fluent": pl.String, "value": pl.String, "args": pl.List(pl.String)})
        return _of_intervals(frame, frame["fluent"].unique(maintain_order=True).to_list(), [], row, color)
    if not is_compared:
        row = row or _first_text_column(frame)
    return _of_frames({"": frame}, row, color, is_compared)


def _first_text_column(frame: pl.DataFrame) -> str | None:
    return next((name for name, dtype in frame.schema.items() if is_text(dtype)), None)


def _of_intervals(
    table: pl.DataFrame, fluents: list[str], bounds: list[Time | None], row: str | None, color: str | None
) -> Episodes:
    table = table.with_columns(entity=_ENTITY, label=_LABEL)
    check(table, "The table of intervals", **{column: ANYTHING for column in (row, color) if column})
    if color:
        table = table.with_columns(label=_as_text(table, color))
        colors = style.colors(in_natural_order(table["label"].unique()))
    else:
        colors = _fluent_colors(table, fluents)
    if row is None:
        # A few fluents share each entity's row; many would be too thin there, and get rows of their own.
        has_lanes = len(fluents) <= MAX_LANES and (table["entity"] != "").all()
        rows = pl.col("entity") if has_lanes else _TERM
    else:
        has_lanes = row != "fluent"
        rows = _as_text(table, row)
    table = table.with_columns(row=rows, lane=pl.col("fluent") if has_lanes else pl.lit(""))
    return replace(_on_an_axis(table, bounds, colors, fluents if has_lanes else [""]), name=_NAME)


def _fluent_colors(table: pl.DataFrame, fluents: list[str]) -> dict[str, str]:
    """Each fluent has its color before further values get theirs, so a value that comes and goes shifts no other."""
    found = dict(table.group_by("fluent").agg(pl.col("label").unique().sort()).iter_rows())
    by_fluent = [found.get(fluent, [fluent]) for fluent in fluents]
    labels = [label for own in by_fluent for label in own]
    colors = style.colors([own[0] for own in by_fluent] + labels)
    return {label: colors[label] for label in labels}


def _of_frames(
    frames: dict[str, pl.DataFrame], row: str | None, color: str | None, is_compared: bool = False
) -> Episodes:
    known = {name for frame in frames.values() for name in frame.columns}
    for column in (row, color):
        if column and column not in known:
            raise DataError(f"There is no column {column!r} to draw by.{did_you_mean(column, known)}")
    drawn = frames or {"": pl.DataFrame({"time": []})}
    parts = {name or "the frame": _bars_of(name, frame, row, color, is_compared) for name, frame in drawn.items()}
    table = pl.concat(in_one_type(parts, "start", "end")).drop_nulls("start")
    labels = in_natural_order(table["label"].unique()) if color else list(frames)
    frames_share_rows = bool(row) and not color
    has_lanes = 1 < len(labels) <= 2 * MAX_LANES and (frames_share_rows or _colors_overlap(table))
    table = table.with_columns(lane=pl.col("label") if has_lanes else pl.lit(""))
    episodes = _on_an_axis(table, [], style.colors(labels), labels if has_lanes else [""])
    return episodes if row else replace(episodes, rows=list(frames))


def _colors_overlap(table: pl.DataFrame) -> bool:
    """Whether a bar would hide one of another color in its row."""
    begins_inside = pl.col("start") < pl.col("end").cum_max().shift()
    is_other_color = pl.col("label") != pl.col("label").shift()
    return bool(table.select((begins_inside & is_other_color).over("row", order_by="start").any()).item())


def _bars_of(name: str, frame: pl.DataFrame, row: str | None, color: str | None, is_compared: bool) -> pl.DataFrame:
    timed = Timed.of(frame, name or "The frame")
    frame, start, end = timed.frame, timed.start, timed.end or timed.start
    shown_otherwise = {start, end, row, color, "duration"}
    change = pl.lit(None, pl.String)
    if is_compared:
        shown_otherwise.add("change")
        change = pl.col("change")
    rows = _as_text(frame, row) if row and row in frame.columns else pl.lit(name)
    label = _as_text(frame, color) if color and color in frame.columns else pl.lit(name)
    row_and_label = (
        pl.when((label == rows) | (label == ""))
        .then(rows)
        .when(rows == "")
        .then(label)
        .otherwise(pl.format("{}: {}", rows, label))
    )
    detail = details(frame, shown_otherwise)
    bars = frame.with_columns(
        start=start, end=end, row=rows, label=label, name=row_and_label, detail=detail, change=change
    )
    return bars.select("start", "end", "row", "label", "name", "detail", "change")


def details(frame: pl.DataFrame, without: Collection[str | None]) -> pl.Expr:
    """The lines of a tooltip for each row of a `frame`: its first few columns, `without` those shown otherwise."""
    shown = [column for column, dtype in frame.schema.items() if is_plain(dtype) and column not in without]
    lines = [pl.concat_str(pl.lit(f"{column}: "), _as_text(frame, column)) for column in shown[:_MAX_DETAILS]]
    return pl.concat_str(lines, separator="\n") if lines else pl.lit(None, pl.String)


def _as_text(frame: pl.DataFrame, column: str) -> pl.Expr:
    dtype = frame.schema[column]
    values = pl.nth(frame.get_column_index(column))  # pl.col would read a name such as "^a.*$" as a pattern.
    if dtype == pl.List(pl.String):
        values = values.list.join(", ")
    elif dtype.is_nested():
        raise DataError(f"The column {column!r} holds {dtype}; rows and colors need plain values.")
    elif dtype == pl.Duration:
        values = values.dt.to_string("polars")
    elif dtype.is_float():
        values = values.round_sig_figs(6)
    return values.cast(pl.String).fill_null("none")


def _on_an_axis(
    table: pl.DataFrame, bounds: list[Time | None], colors: dict[str, str], lanes: Sequence[str]
) -> Episodes:
    """The episodes on an axis that holds them all, and the bounds of their run."""
    missing = {name: pl.lit(None, pl.String) for name in ("detail", "change") if name not in table.columns}
    table = table.with_columns(**missing, id=pl.int_range(pl.len()))
    run = pl.Series("start", bounds, dtype=table["start"].dtype).drop_nulls()
    times = pl.concat([run, table["start"], table["end"]])
    axis = TimeAxis.of(times)
    at = axis.position("start")
    low, high = times.to_frame().select(low=at.min(), high=at.max()).row(0)
    if low is None:
        return Episodes(table, axis, NO_TIMES, colors, lanes)
    span = high - low
    if not span:
        span = 100 if axis.clock.is_numeric else 60_000
    if table["end"].has_nulls() and (run.is_empty() or table.select(at.max()).item() >= high):
        high += span / 25  # room for what has only just begun
    return Episodes(table, axis, (low - span / 100, high + span / 100), colors, lanes)
