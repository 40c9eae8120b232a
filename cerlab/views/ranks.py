"""Ranked activities: over time against the truth, the evidence for one ranking, and what ranking costs."""

import inspect
from datetime import timedelta
from typing import Any

import altair as alt
import polars as pl

from cerlab import topk
from cerlab.core.columns import ANYTHING, Frame, Times, check, to_frame
from cerlab.core.errors import DataError, LimitError
from cerlab.core.intervals import merge
from cerlab.core.time import DECIMAL_PLACES, Span, to_timedelta
from cerlab.views import style, workbench
from cerlab.views.axis import TimeAxis, in_one_type
from cerlab.views.display import Figure
from cerlab.views.evidence import evidence_panel
from cerlab.views.panes.ranking import SHADE, SHADES
from cerlab.views.stacks import as_layered
from cerlab.views.workbench import Workbench

MAX_LANES, MAX_BARS = 40, 20_000
_EVIDENCE_WIDTH, _STEPS_IN_A_WINDOW = 420, 18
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
    cells = ranks.select("score", lane=_LANE, shade=SHADE, at=axis.position("time"), since=axis.text("time"))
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
    colors = alt.Scale(domain=list(SHADES), range=list(SHADES.values()))
    channels: dict[str, Any] = {
        "x": axis.x("at"),
        "x2": "until",
        "y": alt.Y("lane:N", title=None, scale=alt.Scale(domain=lanes), axis=alt.Axis(labelLimit=220)),
        "color": alt.Color("shade:N", scale=colors, legend=style.legend(list(SHADES))),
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
    title = f"Ranking at {answers.select(axis.text('time')).item(0, 0)}" if len(answers) else "An empty ranking"
    return as_layered(evidence_panel(answers.with_columns(holds=True), title, axis, _EVIDENCE_WIDTH), Figure)


def explore(stages: Frame, reads: Frame, truth: Frame | None = None, *, step: Span = 5, **options: Any) -> Workbench:
    """Opens the workbench on a catalog's table, with a slider for the power to which importance is raised.

    Args:
        stages: The catalog's table, as for `topk.Catalog.build`.
        reads: As for `topk.recognize`.
        truth: What really happened, as for `over_time`. It is drawn behind the ranks, and scored against.
        step: The time between rankings: a duration, seconds, or a number in the unit of numeric times.
        options: Further keywords of `topk.recognize`, such as `k=5` and `ordered=True`. By default `k` is 3, and the
            `window` is 18 steps.

    Returns:
        What `views.explore` gives for the result of `topk.recognize`.
    """
    reads = to_frame(reads, "reads")
    is_temporal = any(reads[name].dtype.is_temporal() for name in ("time", "start") if name in reads.columns)
    length: Any = to_timedelta(step, "step") if isinstance(step, str) else step
    if not isinstance(length, int | float | timedelta):
        raise DataError(f"step must be a duration or a number of seconds; got {step!r}.")
    if is_temporal and not isinstance(length, timedelta):
        length = timedelta(seconds=length)
    window = length * _STEPS_IN_A_WINDOW
    window = round(window, DECIMAL_PLACES) if isinstance(window, float) else window
    settings = {"k": 3, "window": window, "step": length, "importance": 1} | options
    for name in settings.keys() - set(inspect.signature(topk.recognize).parameters):
        raise DataError(f"explore takes the options of topk.recognize, and {name}= is none of them.")
    result = topk.recognize(topk.Catalog.build(stages), reads, **settings)
    if truth is not None:
        truth = check(truth, "truth", event=ANYTHING).rename({"event": "fluent"})
    return workbench.explore(result, labels=truth)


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
