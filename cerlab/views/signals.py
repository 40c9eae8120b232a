"""Sensor signals over time, with episodes shaded."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from cerlab.core.columns import Frame, Times, check
from cerlab.core.errors import DataError, LimitError, did_you_mean
from cerlab.core.intervals import Timed
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.core.traces import Trace
from cerlab.views import style
from cerlab.views.arguments import as_names, frame_of
from cerlab.views.axis import TimeAxis, in_one_type
from cerlab.views.gathering import gather
from cerlab.views.stacks import Panels, as_panels
from cerlab.views.traces import trace_panels

MAX_SIGNALS, MAX_EPISODES = 24, 5_000
_LONGEST_STEP = 1.5  # Times the usual one: a missing reading is a gap, and a little jitter is not.


def shaded(
    readings: Frame,
    episodes: BaseResult | Frame | None = None,
    *,
    signals: Iterable[str] | None = None,
    between: Sequence[Time] | None = None,
    kinds: Iterable[str] = (),
    width: int = style.WIDTH,
) -> Panels:
    """Draws a panel for each signal, shaded by the episodes at its barrier. Every peak is drawn, and gaps stay empty.

    Args:
        readings: As from `Ontology.readings`, or a wide table with `time` and a column of numbers for each signal.
        episodes: A result, or a frame with `start` and `end`, and maybe `kind` (or `fluent`) and `barrier`.
        signals: Draw only these signals. At most 24 are drawn.
        between: Draw only the stretch between two times, as in `timeline`.
        kinds: Kinds that keep their place in the legend, and so their color, even with no episode.
        width: The panels' width in pixels.

    Returns:
        An Altair chart.
    """
    table = _long(check(readings, "readings", time=Times(nullable=True)), signals)
    spans = table.select(start="time", end="time").clear() if episodes is None else frame_of(episodes, "episodes")
    if spans.height > MAX_EPISODES:
        raise LimitError(f"Shading takes at most {MAX_EPISODES:,} episodes; there are {spans.height:,}.")
    spans = _with_kind_and_barrier(Timed.of(spans, "episodes").frame, table)
    table, spans = in_one_type({"readings": table, "episodes": spans}, "time", "start", "end")
    axis = TimeAxis.of(table["time"])
    at = axis.position("time")
    first, last = table.select(first=at.min(), last=at.max()).row(0)
    drawn = replace(gather({"": spans}, "barrier", "kind"), axis=axis, domain=(first, last)).only(between=between)
    bands = drawn.placed().with_columns(x2=axis.position("end").fill_null(last))
    bands = bands.select("id", "row", "label", "x", "x2", tip=drawn.tip(), picked=False)
    traces = []
    for (name, barrier, unit), own in table.partition_by("signal", "barrier", "unit", as_dict=True).items():
        trace = Trace(str(name), str(barrier or ""), str(unit or ""), _with_gaps(own, at))
        traces.append((trace, bands.filter(pl.col("row").is_in([barrier, name, ""])) if barrier else bands))
    colors = style.colors([*as_names(kinds), *sorted(drawn.colors)])
    return as_panels(trace_panels(traces, axis, drawn.domain, colors, width))


def _with_gaps(readings: pl.DataFrame, at: pl.Expr) -> pl.DataFrame:
    """The series of a signal, which is unknown after a reading that the next does not follow in good time."""
    series = readings.select("time", "value").sort("time")
    is_last = at.diff().shift(-1) > at.diff().median() * _LONGEST_STEP
    ends = series.filter(is_last).with_columns(value=pl.lit(None, pl.Float64))
    return pl.concat([series, ends]).sort("time", maintain_order=True)


def _with_kind_and_barrier(spans: pl.DataFrame, readings: pl.DataFrame) -> pl.DataFrame:
    """An episode with no barrier shades every panel, and a fault of a sensor only that sensor's."""
    if "kind" not in spans.columns:
        spans = spans.with_columns(kind=pl.col("fluent") if "fluent" in spans.columns else pl.lit("episode"))
    if "barrier" in spans.columns:
        return spans
    if spans.schema.get("args") != pl.List(pl.String):
        return spans.with_columns(barrier=pl.lit(""))
    known = readings["barrier"].drop_nulls().unique().cast(pl.String).implode()
    barrier = pl.col("args").list.filter(pl.element().is_in(known)).list.first()
    if "fluent" in spans.columns:
        is_of_a_sensor = pl.col("fluent").is_in(style.FAULT_NAMES)
        barrier = pl.when(is_of_a_sensor).then(pl.col("args").list.last()).otherwise(barrier)
    return spans.with_columns(barrier=barrier.fill_null(""))


def _long(table: pl.DataFrame, signals: Iterable[str] | None) -> pl.DataFrame:
    """The readings as `time`, `signal`, `value`, `barrier` and `unit`."""
    if not {"signal", "value"} <= set(table.columns):
        numeric = [name for name, dtype in table.schema.items() if dtype.is_numeric() and name != "time"]
        # A signal may itself be called "value".
        table = table.select("time", *numeric).unpivot(index="time", variable_name="signal", value_name="its value")
        table = table.rename({"its value": "value"})
    table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in ("barrier", "unit") if name not in table)
    table = table.select("time", "signal", pl.col("value").cast(pl.Float64, strict=False), "barrier", "unit")
    table = table.filter(pl.col("value").is_finite(), pl.col("time").is_not_null())
    if signals is not None:
        known, names = table["signal"].unique().to_list(), as_names(signals)
        for name in names:
            if name not in known:
                raise DataError(f"There is no signal {name!r}.{did_you_mean(name, known)}")
        table = pl.concat([table.clear(), *(table.filter(signal=name) for name in names)])
    if table.is_empty():
        raise DataError("There are no readings to draw.")
    count = table.n_unique(["signal", "barrier"])
    if count > MAX_SIGNALS:
        raise LimitError(f"At most {MAX_SIGNALS} signals can be drawn, not {count}; choose some with signals=.")
    return table
