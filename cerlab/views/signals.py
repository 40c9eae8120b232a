"""Sensor signals over time, with episodes shaded."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import altair as alt
import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, LimitError, did_you_mean
from cerlab.views import style
from cerlab.views.display import as_png, show
from cerlab.views.episodes import as_names, gather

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
    episodes: Frame | None = None,
    *,
    signals: Iterable[str] | None = None,
    between: Sequence[Any] | None = None,
    kinds: Iterable[str] = (),
    width: int = style.WIDTH,
) -> Panels:
    """A panel for each signal, shaded by the episodes at its barrier. Every peak is drawn, and gaps stay empty.

    Arguments:
        readings: As from `Ontology.readings`, or a wide table with `time`.
        episodes: A frame with `start` and `end`, and maybe `kind` and `barrier`.
        signals, between: Draw only these signals, and only the stretch between two times.
        kinds: Kinds that keep their place in the legend, and so their color, even with no episode.
    """
    table = _long(to_frame(readings, "readings", ["time"]), signals)
    axis = style.TimeAxis.of(table["time"])
    table = table.with_columns(at=axis.position("time"))
    spans = (
        table.select(start="time", end="time").clear()
        if episodes is None
        else to_frame(episodes, "episodes", ["start"])
    )
    if spans.height > MAX_EPISODES:
        raise LimitError(f"Shading takes at most {MAX_EPISODES:,} episodes; there are {spans.height:,}.")
    absent = {name: pl.lit(default) for name, default in (("kind", "episode"), ("barrier", "")) if name not in spans}
    drawn = gather(spans.with_columns(**absent), "barrier", "kind")
    drawn = replace(drawn, axis=axis, domain=table.select(pl.min("at"), high=pl.max("at")).row(0)).only(
        None, None, between
    )
    low, high = drawn.domain
    if (inside := table.filter(pl.col("at").is_between(low, high))["time"]).len():
        own_axis = style.TimeAxis.of(inside)  # Its title names the first day shown.
        axis = own_axis if own_axis.shift_ms == axis.shift_ms else axis
    bands = drawn.placed().with_columns(x2=axis.position("end").fill_null(table["at"].max()))
    bands = bands.select("row", "label", pl.col("x", "x2").clip(low, high), tip=drawn.tip())
    labels = list(dict.fromkeys([*kinds, *sorted(drawn.colors)]))
    color = {"field": "label", "type": "nominal", "scale": style.color_scale(labels)}
    panels: list[alt.LayerChart] = []
    series = table.partition_by("signal", "barrier", "unit", as_dict=True)
    for (name, barrier, unit), own in series.items():
        x = axis.x("x", (low, high))
        x["axis"] |= {"labels": False, "title": None} if len(panels) < len(series) - 1 else {}
        shown = bands.filter(pl.col("row").is_in([barrier, ""])) if barrier else bands
        shading = alt.Chart(shown).mark_rect(fillOpacity=0.3, strokeWidth=1, strokeOpacity=0.7)
        line = alt.Chart(_outline(own, low, high, width))
        y = alt.Y("y:Q", title=unit, scale=alt.Scale(zero=False), axis=alt.Axis(tickCount=3, minExtent=38, grid=False))
        layers = [
            shading.encode(
                x=x,
                x2="x2",
                fill=color | {"legend": style.legend(labels)},
                stroke=color | {"legend": None},
                tooltip="tip:N",
            ),
            line.mark_line(color=style.INK, strokeWidth=0.8, strokeJoin="round", strokeCap="round").encode(
                x=x, y=y, detail="part:N", order="n:Q"
            ),
        ]
        title = alt.Title(
            f"{name} at {barrier}" if barrier else str(name), fontSize=11, fontWeight="normal", offset=2, frame="group"
        )
        panels.append(alt.LayerChart(layer=layers if labels else layers[1:], title=title, width=width, height=_HEIGHT))
    return Panels(vconcat=panels, spacing=6)


def _long(table: pl.DataFrame, signals: Iterable[str] | None) -> pl.DataFrame:
    if not {"signal", "value"} <= set(table.columns):
        numeric = [name for name, dtype in table.schema.items() if dtype.is_numeric() and name != "time"]
        table = (
            table.select("time", *numeric)
            .unpivot(index="time", variable_name="signal", value_name="|")
            .rename({"|": "value"})
        )
    table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in ("barrier", "unit") if name not in table)
    table = table.with_columns(pl.col("value").cast(pl.Float64, strict=False)).filter(
        pl.col("value").is_finite(), pl.col("time").is_not_null()
    )
    if signals is not None:
        known, names = table["signal"].unique(), as_names(signals)
        for name in set(names) - set(known):
            raise DataError(f"There is no signal {name!r}.{did_you_mean(name, known)}")
        table = pl.concat([table.clear(), *(table.filter(signal=name) for name in names)])
    if table.is_empty():
        raise DataError("There are no readings to draw.")
    if (count := table.n_unique(["signal", "barrier"])) > MAX_SIGNALS:
        raise LimitError(f"At most {MAX_SIGNALS} signals can be drawn, not {count}; choose some with signals=.")
    return table


def _outline(readings: pl.DataFrame, low: float, high: float, width: int) -> pl.DataFrame:
    """The lowest and highest reading of each two pixels, in parts that end where a gap is wide enough to see."""
    at, value, pixel = pl.col("at"), pl.col("value"), (high - low) / width or 1
    gap = at.diff() > pl.max_horizontal(at.diff().median() * 1.5, pixel)
    parts = readings.sort("at").with_columns(part=gap.fill_null(False).cum_sum()).filter(at.is_between(low, high))
    extremes = pl.concat([value.arg_min(), value.arg_max()]).unique().sort()
    kept = parts.group_by("part", (at - low) // (2 * pixel), maintain_order=True).agg(
        x=at.gather(extremes), y=value.gather(extremes)
    )
    return kept.select("part", "x", "y").explode("x", "y").with_row_index("n")
