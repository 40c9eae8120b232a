"""The ranking beside the timeline: the evidence at one moment, and each activity's rank and score over time."""

from typing import Any

import polars as pl

from cerlab.core.intervals import merge
from cerlab.core.results import BaseResult
from cerlab.topk.result import Activities
from cerlab.views import style
from cerlab.views.arguments import in_natural_order
from cerlab.views.axis import in_one_type
from cerlab.views.episodes import Episodes
from cerlab.views.evidence import LABEL_WIDTH, evidence_panel
from cerlab.views.navigation import bursts
from cerlab.views.pairing import as_text
from cerlab.views.panes.charts import StackedPane
from cerlab.views.panes.pane import Shown
from cerlab.views.stacks import field, heading, layer, note
from cerlab.views.style import Spec

TRUE = "true activity"
SHADES = {TRUE: "#F9DFA8", "rank 1": "#08306B", "rank 2": "#4292C6", "rank 3": "#9ECAE1", "lower": "#CFCFCF"}
SHADE = pl.when(pl.col("rank") <= 3).then(pl.format("rank {}", "rank")).otherwise(pl.lit("lower"))
MAX_ENTITIES, MAX_LANES = 3, 16
_RUNNERS_UP = 2  # They show how close the ranking was.
_LANE_HEIGHT, _THICKEST = 14, 11
_AXIS_ROOM = 8


class RankingPane(StackedPane):
    """The ranks of a `topk.recognize`, over the `labels` of what really happened, if there are any.

    The evidence is that of the selected episode's best moment, or else of the last ranking in view.
    """

    name = "ranking"

    def __init__(self, labels: pl.DataFrame | None = None) -> None:
        self._labels = labels

    def stack(self, shown: Shown, width: int) -> Spec:
        """The ranking that is `shown`, in panels that are `width` pixels wide."""
        result, episodes = shown.result, shown.in_view
        assert isinstance(result, Activities)
        ranks = _ranks(result, shown)
        if ranks.is_empty():
            return {"vconcat": [note("Nothing ranks here, with these parameters and filters.", width)]}
        moment = _moment(ranks, shown.chosen)
        often = ranks["entity"].value_counts().sort("count", "entity", descending=[True, False])["entity"]
        others = [name for name in often if name != moment["entity"]]
        entities = [moment["entity"], *in_natural_order(others[: MAX_ENTITIES - 1])]
        highest = ranks.select(pl.max("score")).item()
        panels = [_evidence(result, moment, episodes, width)]
        for entity in entities:
            bars = _with_ids(_bars(ranks.filter(entity=entity), episodes, width, highest), entity, shown)
            truth = self._truth(result, entity, shown)
            panels.append(_lanes(entity, bars, truth, moment, episodes, width))
        if len(often) > MAX_ENTITIES:
            panels.append(note(f"Showing {MAX_ENTITIES} of {len(often):,} entities.", width))
        return {"vconcat": panels, "spacing": 10, "usermeta": {"margin": LABEL_WIDTH + _AXIS_ROOM}}

    def stretches(self, result: BaseResult, entities: list[str] | None) -> pl.DataFrame:
        """The stretches in which a `result` has rankings of these `entities`."""
        assert isinstance(result, Activities)
        is_wanted = entities is None or pl.col("entity").cast(pl.String).is_in(entities)
        return bursts([result.rankings.filter(is_wanted).select(start="time", end="time")])

    def _truth(self, result: Activities, entity: str, shown: Shown) -> pl.DataFrame:
        """An entity's labeled activities in view: `event`, `x` and `x2`. Labels with no entity are everyone's."""
        labels, axis, (low, high) = self._labels, shown.in_view.axis, shown.in_view.domain
        if labels is None or not {"fluent", "start", "end"} <= set(labels.columns):
            return pl.DataFrame(schema={"event": pl.String, "x": pl.Float64, "x2": pl.Float64})
        if "entity" in labels.columns:
            labels = labels.filter(as_text(pl.col("entity")) == entity)
        elif "args" in labels.columns:
            labels = labels.filter(pl.col("args").list.first().cast(pl.String) == entity)
        _, labels = in_one_type({"the result": result.intervals.clear(), "labels": labels}, "start", "end")
        spans = labels.select(
            event=pl.col("fluent").cast(pl.String), x=axis.position("start"), x2=axis.position("end").fill_null(high)
        )
        return spans.filter(pl.col("event").is_in(shown.fluents), pl.col("x") <= high, pl.col("x2") >= low)


def _ranks(result: Activities, shown: Shown) -> pl.DataFrame:
    """The rows of the rankings that stand within the timeline's span and pass the filters, each from `x` to `x2`."""
    axis, (low, high) = shown.in_view.axis, shown.in_view.domain
    step = result.params["step"] * (1 if axis.clock.is_numeric else 1000)
    x = axis.position("time")
    ranks = result.rankings.filter(x > low - step, x <= high)
    ranks = ranks.with_columns(pl.col("entity", "event").cast(pl.String), x=x, x2=x + step)
    ranks = ranks.filter(pl.col("event").is_in(shown.fluents))
    return ranks if shown.entities is None else ranks.filter(pl.col("entity").is_in(shown.entities))


def _moment(ranks: pl.DataFrame, chosen: dict[str, Any] | None) -> dict[str, Any]:
    """The row whose ranking is explained."""
    if chosen:
        during = pl.col("x").is_between(chosen["x"], chosen["x2"], "both" if chosen["end"] is None else "left")
        own = ranks.filter(during, event=chosen["fluent"], entity=chosen["args"][0])
        if len(own):
            return own.filter(pl.col("score") == pl.max("score")).row(0, named=True)
    return ranks.filter(pl.col("x") == pl.max("x")).row(0, named=True)


def _evidence(result: Activities, moment: dict[str, Any], episodes: Episodes, width: int) -> Spec:
    k, least = int(result.params["k"]), result.params["min_score"]
    answers = result.ranking(moment["entity"], at=moment["time"], k=k + _RUNNERS_UP)
    holds = (pl.col("rank") <= k) & (pl.col("score") >= least)
    answers = answers.with_columns(lane=pl.format("{}. {}", "rank", "event"), holds=holds)
    [when] = episodes.axis.texts([moment["time"]])
    return evidence_panel(answers, f"{moment['entity']} at {when}", episodes.axis, width, least)


def _bars(ranks: pl.DataFrame, episodes: Episodes, width: int, highest: float) -> pl.DataFrame:
    """One entity's ranks, as thick as their score. A pixel shows its best, and equal neighbors make one bar."""
    cell = max(episodes.span / width, ranks.select((pl.col("x2") - pl.col("x")).first()).item())
    number = ((pl.col("x") - pl.min("x")) / cell).round().cast(pl.Int64)
    cells = ranks.group_by("event", start=number).agg(pl.min("x", "rank"), pl.max("x2", "score"))
    size = (pl.col("score") / highest * _THICKEST).ceil().clip(2)
    cells = cells.with_columns(end=pl.col("start") + 1, shade=SHADE, size=size)
    bars = merge(cells, ["event", "shade", "size"], x=pl.min("x"), x2=pl.max("x2"), score=pl.max("score"))
    tip = pl.format("{}: {}, with a score of up to {}", "event", "shade", pl.col("score").round_sig_figs(3))
    return bars.select("event", "shade", "size", "x", "x2", tip=tip)


def _with_ids(bars: pl.DataFrame, entity: str, shown: Shown) -> pl.DataFrame:
    """Each bar with the `id` of the episode that it begins in, so that a click selects that."""
    own = shown.standing.filter(pl.col("args").list.first() == entity)
    starts = own.select("id", "x", event="fluent").sort("x")
    return bars.sort("x", "event").join_asof(starts, on="x", by="event", check_sortedness=False)


def _lanes(
    entity: str, bars: pl.DataFrame, truth: pl.DataFrame, moment: dict[str, Any], episodes: Episodes, width: int
) -> Spec:
    spans = pl.concat([own.select("event", "x", "x2") for own in (bars, truth)])
    lengths = spans.group_by("event").agg(length=(pl.col("x2") - pl.col("x")).sum())
    longest = lengths.sort(pl.col("event") == moment["event"], "length", "event", descending=True)["event"]
    lanes = in_natural_order(longest.head(MAX_LANES))
    visible = pl.max_horizontal("x2", pl.col("x") + episodes.span / width)  # No bar is thinner than a pixel.
    bars, truth = (own.filter(pl.col("event").is_in(lanes)).with_columns(x2=visible) for own in (bars, truth))
    shades = [shade for shade in SHADES if shade in bars["shade"] or (shade == TRUE and len(truth))]
    ticks = {"title": None, "ticks": False, "domain": False, "labelLimit": LABEL_WIDTH}
    x = episodes.axis.x("x", episodes.domain)
    place = {
        "x": x,
        "x2": {"field": "x2"},
        "y": field("event", scale={"domain": lanes, "paddingInner": 0}, axis=ticks),
        "fill": field("shade", scale={"domain": shades, "range": [SHADES[shade] for shade in shades]}),
    }
    place["fill"] |= {"legend": style.legend(shades) | {"orient": "bottom"}}
    bar = {"type": "bar", "clip": True, "aria": False}
    layers = [
        layer(truth.with_columns(shade=pl.lit(TRUE)), bar | {"height": _LANE_HEIGHT - 1}, **place),
        layer(bars, bar | {"height": {"expr": "datum.size"}}, **place, tooltip=field("tip")),
    ]
    if entity == moment["entity"]:
        layers.append(
            layer(pl.DataFrame({"x": [moment["x"]]}), {"type": "rule", "color": "#B2182B", "clip": True}, x=x)
        )
    cut = [f"The {MAX_LANES} longest of {len(longest):,} activities."] if len(longest) > MAX_LANES else []
    title = heading(f"{entity}: rank, as thick as the score", cut)
    return {"title": title, "width": width, "height": _LANE_HEIGHT * len(lanes), "layer": layers}
