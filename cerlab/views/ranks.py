"""Ranked activities: over time against the truth, the evidence for one ranking, and what ranking costs."""

from functools import lru_cache
from typing import Any

import altair as alt
import polars as pl

from cerlab import topk
from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, LimitError
from cerlab.views import style
from cerlab.views.display import Figure, LiveChart, live

MAX_LANES, MAX_BARS = 40, 20_000
_SHADES = {
    "true activity": "#F9DFA8",
    "rank 1": "#08306B",
    "rank 2": "#4292C6",
    "rank 3": "#9ECAE1",
    "lower": "#CFCFCF",
}
_SETTINGS = {
    "window": "Window span (s)",
    "step": "Basic window (s)",
    "rate": "Reads per second",
    "events": "Events in the catalog",
    "depth": "Fetch depth (rows)",
}
_LANE = pl.format("{}: {}", "entity", "event")


def over_time(ranks: Frame, truth: Frame | None = None) -> Figure:
    """A lane for each entity and event, shaded by rank. `truth` has `entity`, `event`, `start` and `end`."""
    ranks = to_frame(ranks, "ranks", ["time", "rank", "entity", "event", "score"])
    axis = style.TimeAxis.of(ranks["time"])
    shade = pl.when(pl.col("rank") <= 3).then(pl.format("rank {}", "rank")).otherwise(pl.lit("lower"))
    cells = ranks.select("score", lane=_LANE, shade=shade, at=axis.position("time"), since=axis.text("time"))
    # A ranking stands until the next one, and equal neighbors make one bar.
    step = cells["at"].unique().sort().diff().min() or 1
    apart = (pl.col("at").diff() > pl.lit(step) * 1.5).fill_null(True)
    bars = (
        cells.sort("at")
        .group_by("lane", "shade", run=apart.cum_sum().over("lane", "shade"), maintain_order=True)
        .agg(pl.col("at", "since").first(), until=pl.col("at").last() + step, score=pl.col("score").max().round(4))
    )
    spans = bars.clear()
    if truth is not None:
        spans = to_frame(truth, "truth", ["entity", "event", "start", "end"]).select(
            lane=_LANE,
            shade=pl.lit("true activity"),
            at=axis.position("start"),
            until=axis.position("end").fill_null(bars["until"].max() or 0),
            since=axis.text("start"),
        )
    often = pl.concat([spans["lane"], cells["lane"]]).alias("lane").value_counts(sort=True)["lane"]
    lanes = sorted(often.head(MAX_LANES))
    bars, spans = (part.filter(pl.col("lane").is_in(lanes)) for part in (bars, spans))
    if len(bars) + len(spans) > MAX_BARS:
        raise LimitError(
            f"The ranks change {len(bars):,} times, and at most {MAX_BARS:,} bars are drawn. Filter on time."
        )
    colors = alt.Scale(domain=list(_SHADES), range=list(_SHADES.values()))
    channels: dict[str, Any] = {
        "x": axis.x("at"),
        "x2": "until",
        "y": alt.Y("lane:N", title=None, scale=alt.Scale(domain=lanes), axis=alt.Axis(labelLimit=220)),
        "color": alt.Color("shade:N", scale=colors, legend=style.legend(list(_SHADES))),
    }
    tooltip = [alt.Tooltip("lane:N", title="event"), alt.Tooltip("shade:N", title="place"), alt.Tooltip("since:N")]
    best = alt.Tooltip("score:Q", title="highest score")
    layers = [
        alt.Chart(spans).mark_bar(size=18).encode(tooltip=tooltip, **channels),
        alt.Chart(bars).mark_bar(size=8).encode(tooltip=[*tooltip, best], **channels),
    ]
    title = f"The {MAX_LANES} most often ranked of {len(often):,}" if len(often) > MAX_LANES else ""
    return Figure(layer=layers, width=style.WIDTH, height=19 * max(1, len(lanes)), title=title)


def evidence(ranks: Frame) -> Figure:
    """The last ranking of a run with `explain=True`: what each read gave, and the stages still to come."""
    ranks = to_frame(ranks, "ranks", ["time", "rank", "entity", "event", "score"])
    if "evidence" not in ranks.columns:
        raise DataError("These ranks hold no evidence. Rank with explain=True.")
    axis = style.TimeAxis.of(ranks["time"])
    answers = ranks.filter(pl.col("time") == pl.col("time").max()).head(MAX_LANES).with_columns(lane=_LANE)
    parts = answers.select("lane", "evidence").explode("evidence").unnest("evidence")
    parts = parts.with_columns(time=axis.text("time"))
    to_come = pl.when(pl.col("to_come").list.len() > 0).then("to come: " + pl.col("to_come").list.join(", "))
    labels = answers.select("lane", "score", text=to_come.otherwise(pl.lit("complete")))
    y = alt.Y("lane:N", title=None, scale=alt.Scale(domain=answers["lane"].to_list()))
    names = parts["primitive"].to_list()
    bars = alt.Chart(parts).mark_bar(stroke="white", size=18)
    color = alt.Color("primitive:N", scale=style.color_scale(names), legend=style.legend(names))
    layers = [
        bars.encode(
            x=alt.X("contribution:Q", title="Score").axis(grid=False),
            y=y,
            color=color,
            order="position",
            tooltip=parts.columns,
        ),
        alt.Chart(labels)
        .mark_text(align="left", dx=6, limit=300, color=style.MUTED)
        .encode(x="score:Q", y=y, text="text"),
    ]
    title = f"Ranking at {answers.select(axis.text('time')).item(0, 0)}" if len(answers) else ""
    return Figure(layer=layers, width=400, height=24 * max(1, len(answers)), title=title)


def explore(stages: Frame, reads: Frame, truth: Frame | None = None, *, step: int = 5, **options: Any) -> LiveChart:
    """`over_time` with sliders for k, the window, and the power to which importance is raised (0 ignores it).

    `step` is in seconds, or in the units of a numeric time. `options` go to `topk.rank`.
    """
    table, reads = to_frame(stages, "stages", ["importance"]), to_frame(reads, "reads", ["time"])

    @lru_cache(maxsize=4)
    def catalog(power: float) -> topk.Catalog:
        return topk.Catalog.build(table.with_columns(pl.col("importance") ** power))

    def draw(k: int, window_s: int, importance: float) -> Figure:
        lengths: dict[str, Any] = {"window": window_s, "step": step}
        if reads["time"].dtype.is_temporal():
            lengths = {name: f"{seconds}s" for name, seconds in lengths.items()}
        return over_time(topk.rank(catalog(importance), reads, k=k, **{"per_entity": True} | lengths | options), truth)

    view = live(draw, k=(1, 8, 1, 3), window_s=(step, 60 * step, step, 18 * step), importance=(0, 3, 0.25, 1))
    view.controls["window_s"].description = "Window (s)"
    return view


def costs(study: Frame, measure: str = "rows") -> Any:
    """The result of `topk.study.sweep`, one panel for each setting. `measure` is "rows", "queries" or "ms"."""
    table = to_frame(study, "study", ["setting", "value", "method", measure])
    methods = table["method"].unique(maintain_order=True).to_list()
    legend = alt.Legend(title=None, orient="top", columns=3, labelLimit=260)
    title = f"{'CPU ms' if measure == 'ms' else measure.capitalize()} a minute"
    panels = [
        alt.Chart(part, width=180, height=170)
        .mark_line(point=True)
        .encode(
            x=alt.X("value:Q", title=_SETTINGS.get(setting, setting))
            .scale(type="log", nice=False, padding=8)
            .axis(values=part["value"].unique().to_list(), format="~f"),
            y=alt.Y(f"{measure}:Q", title=title).scale(type="log").axis(format="~s", tickCount=4),
            color=alt.Color("method:N", scale=style.color_scale(methods), legend=legend),
            tooltip=["method", "value", alt.Tooltip(f"{measure}:Q", format=",.0f")],
        )
        for (setting,), part in table.filter(pl.col(measure) > 0).group_by("setting", maintain_order=True)
    ]
    return alt.concat(*panels, columns=3).resolve_scale(y="shared")
