"""Ranked activities: over time against the truth, the evidence for one ranking, and what ranking costs."""

from functools import lru_cache
from typing import Any

import altair as alt
import polars as pl

from cerlab import topk
from cerlab.core.columns import ANYTHING, Frame, Times, check
from cerlab.core.errors import DataError, LimitError
from cerlab.core.intervals import merge
from cerlab.core.time import DECIMAL_PLACES
from cerlab.views import style
from cerlab.views.axis import TimeAxis, in_one_type
from cerlab.views.controls import LiveChart, live
from cerlab.views.display import Figure

MAX_LANES, MAX_BARS = 40, 20_000
_ROUNDING = 1e-9  # Shares and scores are each rounded to 12 decimals.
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
    """Draws a lane for each entity and event, shaded by its rank over time.

    Args:
        ranks: What `topk.rank` returned: `time`, `rank`, `entity`, `event` and `score`.
        truth: What really happened, drawn behind the ranks: `entity`, `event`, `start` and `end`.

    Returns:
        An Altair chart of the 40 lanes that are most often ranked.
    """
    ranks = _checked(ranks)
    if truth is not None:
        truth = check(truth, "truth", entity=ANYTHING, event=ANYTHING, start=Times(), end=Times(nullable=True))
        ranks, truth = in_one_type({"ranks": ranks, "truth": truth}, "time", "start", "end")
    axis = TimeAxis.of(ranks["time"])
    shade = pl.when(pl.col("rank") <= 3).then(pl.format("rank {}", "rank")).otherwise(pl.lit("lower"))
    cells = ranks.select("score", lane=_LANE, shade=shade, at=axis.position("time"), since=axis.text("time"))
    bars = _standing(cells)
    spans = bars.clear()
    if truth is not None:
        spans = truth.select(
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


def _checked(ranks: Frame) -> pl.DataFrame:
    return check(ranks, "ranks", time=Times(), rank=ANYTHING, entity=ANYTHING, event=ANYTHING, score=ANYTHING)


def _standing(cells: pl.DataFrame) -> pl.DataFrame:
    """A ranking stands until the next one, and equal neighbors make one bar."""
    moments = cells["at"].unique().sort()
    step = moments.diff().min() or 1
    # Counted in steps, each ranking is an interval of length one.
    number = ((pl.col("at") - pl.min("at")) / step).round().cast(pl.Int64)
    steps = cells.with_columns(start=number, end=number + 1)
    bars = merge(
        steps,
        ["lane", "shade"],
        at=pl.first("at"),
        since=pl.first("since"),
        until=pl.last("at") + step,
        score=pl.max("score").round(4),
    )
    return bars.drop("start", "end").sort("at", maintain_order=True)


def evidence(ranks: Frame) -> Figure:
    """Draws the last ranking: what each read gave to each score, and the stages still to come.

    Shares that add up to the score are stacked. Under MIN or MAX they lie side by side, and a line marks the score.

    Args:
        ranks: What `topk.rank` returned with `explain=True`. Filter it on `time` to draw an earlier ranking.

    Returns:
        An Altair chart.
    """
    ranks = _checked(ranks)
    if "evidence" not in ranks.columns:
        raise DataError("These ranks hold no evidence. Rank with explain=True.")
    axis = TimeAxis.of(ranks["time"])
    answers = ranks.filter(pl.col("time") == pl.col("time").max()).head(MAX_LANES).with_columns(lane=_LANE)
    parts = answers.select("lane", "evidence").explode("evidence").unnest("evidence")
    parts = parts.with_columns(time=axis.text("time"))
    to_come = pl.when(pl.col("to_come").list.len() > 0).then("to come: " + pl.col("to_come").list.join(", "))
    shares = pl.col("evidence").list.eval(pl.element().struct.field("contribution"))
    is_sum = answers.select(((shares.list.sum() - pl.col("score")).abs() < _ROUNDING).all()).item()
    reach = pl.col("score") if is_sum else shares.list.max()
    labels = answers.select("lane", "score", reach=reach, text=to_come.otherwise(pl.lit("complete")))
    y = alt.Y("lane:N", title=None, scale=alt.Scale(domain=answers["lane"].to_list()))
    names = parts["primitive"].to_list()
    bars = alt.Chart(parts).mark_bar(stroke="white", size=18 if is_sum else alt.Undefined)
    if not is_sum:
        bars = bars.encode(yOffset="position:O")
    most_stages = 1 if is_sum else parts["position"].n_unique()
    lane_height = max(24, 8 * most_stages)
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
        .encode(x="reach:Q", y=y, text="text"),
    ]
    if not is_sum:
        mark = alt.Chart(labels).mark_tick(color="black", thickness=2, size=lane_height - 4)
        layers.append(mark.encode(x="score:Q", y=y, tooltip=["score"]))
    title = f"Ranking at {answers.select(axis.text('time')).item(0, 0)}" if len(answers) else ""
    return Figure(layer=layers, width=400, height=lane_height * max(1, len(answers)), title=title)


def explore(stages: Frame, reads: Frame, truth: Frame | None = None, *, step: float = 5, **options: Any) -> LiveChart:
    """Draws `over_time` with sliders for k, the window, and the power to which importance is raised (0 ignores it).

    Args:
        stages: The catalog's table, as for `topk.Catalog.build`.
        reads: As for `topk.rank`.
        truth: As for `over_time`.
        step: The time between rankings, in seconds or in the unit of numeric times.
        options: Further keywords of `topk.rank`, such as `ordered=True` and `durations=True`.

    Returns:
        A widget, as from `views.live`.
    """
    table = check(stages, "stages", importance=ANYTHING)
    reads = check(reads, "reads", time=Times(nullable=True))
    if not isinstance(step, int | float) or step <= 0:
        raise DataError(f"step must be a positive number of seconds; got {step!r}.")

    @lru_cache(maxsize=4)
    def catalog(power: float) -> topk.Catalog:
        return topk.Catalog.build(table.with_columns(pl.col("importance") ** power))

    def draw(k: int, window_s: float, importance: float) -> Figure:
        lengths: dict[str, Any] = {"window": round(window_s, DECIMAL_PLACES), "step": step}
        if reads["time"].dtype.is_temporal():
            lengths = {name: f"{seconds}s" for name, seconds in lengths.items()}
        settings: dict[str, Any] = {"per_entity": True} | lengths | options
        return over_time(topk.rank(catalog(importance), reads, k=k, **settings), truth)

    view = live(draw, k=(1, 8, 1, 3), window_s=(step, 60 * step, step, 18 * step), importance=(0, 3, 0.25, 1))
    view.controls["window_s"].description = "Window (s)"
    return view


def costs(study: Frame, measure: str = "rows") -> Any:
    """Draws what each method of ranking costs, with a panel for each setting that was varied.

    Args:
        study: What `topk.study.sweep` returned.
        measure: The cost in a minute of reads: "rows", "queries" or "ms".

    Returns:
        An Altair chart.
    """
    table = check(study, "study", **dict.fromkeys(["setting", "value", "method", measure], ANYTHING))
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
