"""Sensor signals over time, with episodes shaded."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import altair as alt
import polars as pl

from cerlab.core.columns import Frame, Times, check
from cerlab.core.errors import DataError, LimitError, did_you_mean
from cerlab.core.intervals import Timed
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.ontology.owl.terms import SENSOR_FAULTS, local_name
from cerlab.views import style
from cerlab.views.arguments import as_names, frame_of
from cerlab.views.axis import TimeAxis, in_one_type
from cerlab.views.display import as_png, show
from cerlab.views.gathering import gather
from cerlab.views.style import Spec

MAX_SIGNALS, MAX_EPISODES = 24, 5_000
_HEIGHT = 70


class Panels(alt.VConcatChart):
    """Altair charts, one above another, that draw in a notebook with no network."""

    def _ipython_display_(self) -> None:
        show(self)

    def _repr_mimebundle_(self, *args: Any, **kwargs: Any) -> Any:
        return {"image/png": as_png(self).data, "text/plain": "<chart>"}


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
    table = table.with_columns(at=axis.position("time"))
    first, last = table.select(first=pl.min("at"), last=pl.max("at")).row(0)
    drawn = replace(gather({"": spans}, "barrier", "kind"), axis=axis, domain=(first, last)).only(between=between)
    low, high = drawn.domain
    bands = drawn.placed().with_columns(x2=axis.position("end").fill_null(last))
    bands = bands.select("row", "label", pl.col("x", "x2").clip(low, high), tip=drawn.tip())
    labels = list(dict.fromkeys([*as_names(kinds), *sorted(drawn.colors)]))

    panels = []
    series = table.partition_by("signal", "barrier", "unit", as_dict=True)
    for number, ((name, barrier, unit), own) in enumerate(series.items(), 1):
        x = axis.x("x", (low, high))
        if number < len(series):
            x["axis"] |= {"labels": False, "title": None}
        layers = [_line(_outline(own, low, high, width), x, unit)]
        if labels:
            layers.insert(
                0, _shading(bands.filter(pl.col("row").is_in([barrier, name, ""])) if barrier else bands, x, labels)
            )
        heading = f"{name} at {barrier}" if barrier else str(name)
        title = alt.Title(heading, fontSize=11, fontWeight="normal", offset=2, frame="group")
        panels.append(alt.LayerChart(layer=layers, title=title, width=width, height=_HEIGHT))
    return Panels(vconcat=panels, spacing=6)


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
        is_of_a_sensor = pl.col("fluent").is_in([local_name(iri) for iri in SENSOR_FAULTS])
        barrier = pl.when(is_of_a_sensor).then(pl.col("args").list.last()).otherwise(barrier)
    return spans.with_columns(barrier=barrier.fill_null(""))


def _shading(bands: pl.DataFrame, x: Spec, labels: list[str]) -> Any:
    color = {"field": "label", "type": "nominal", "scale": style.color_scale(labels)}
    fill, stroke = color | {"legend": style.legend(labels)}, color | {"legend": None}
    rectangles = alt.Chart(bands).mark_rect(fillOpacity=0.3, strokeWidth=1, strokeOpacity=0.7)
    return rectangles.encode(x=x, x2="x2", fill=fill, stroke=stroke, tooltip="tip:N")


def _line(points: pl.DataFrame, x: Spec, unit: str | None) -> Any:
    y = alt.Y("y:Q", title=unit, scale=alt.Scale(zero=False), axis=alt.Axis(tickCount=3, minExtent=38, grid=False))
    line = alt.Chart(points).mark_line(color=style.INK, strokeWidth=0.8, strokeJoin="round", strokeCap="round")
    return line.encode(x=x, y=y, detail="part:N", order="n:Q")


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


def _outline(readings: pl.DataFrame, low: float, high: float, width: int) -> pl.DataFrame:
    """The lowest and highest reading of each two pixels, in parts that end where a gap is wide enough to see."""
    at, value = pl.col("at"), pl.col("value")
    pixel = (high - low) / width or 1
    gap = at.diff() > pl.max_horizontal(at.diff().median() * 1.5, pixel)
    parts = readings.sort("at").with_columns(part=gap.fill_null(False).cum_sum()).filter(at.is_between(low, high))
    extremes = pl.concat([value.arg_min(), value.arg_max()]).unique().sort()
    kept = parts.group_by("part", (at - low) // (2 * pixel), maintain_order=True).agg(
        x=at.gather(extremes), y=value.gather(extremes)
    )
    return kept.select("part", "x", "y").explode("x", "y").with_row_index("n")
