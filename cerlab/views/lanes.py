"""The timeline."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import altair as alt
import polars as pl

from cerlab.views import style
from cerlab.views.display import Figure
from cerlab.views.episodes import NO_TIMES, Episodes, gather, in_natural_order
from cerlab.views.scene import has_positions
from cerlab.views.style import Spec
from cerlab.views.tuning import against

MAX_ROWS, MAX_BARS = 40, 4000


class Timeline(Figure):
    zooms = True


def timeline(
    source: Any,
    *,
    row: str | None = None,
    color: str | None = None,
    entities: Iterable[object] | None = None,
    fluents: Iterable[str] | None = None,
    between: Sequence[Any] | None = None,
    baseline: Any = None,
    title: str | None = None,
    width: int = style.WIDTH,
) -> Timeline:
    """Episodes as bars over time: an Altair chart.

    Arguments:
        source: A result; a frame with `start` (or `time`) and maybe `end`; or a dict of such frames, a row for each.
        row, color: The columns that choose each bar's row and color.
        entities, fluents: Draw only these.
        between: Draw only this stretch, given as two times.
        baseline: Another result; what was gained, lost or changed since is marked.
    """
    episodes = gather(source, row, color) if baseline is None else against(source, baseline, row, color)
    if has_positions(source) and row is None:
        episodes = steady_rows(episodes, source.fixes["vehicle"].unique().cast(pl.String))
    return as_chart(timeline_spec(episodes.only(entities, fluents, between), width), title)


def steady_rows(episodes: Episodes, rows: Iterable[str]) -> Episodes:
    """Keep these rows on the timeline while they are empty, so that it does not jump as episodes come and go."""
    known = {*rows, *episodes.table["row"].unique()}
    by_entity = episodes.lanes != [""] and len(known) <= MAX_ROWS
    return replace(episodes, rows=in_natural_order(known)) if by_entity else episodes


def as_chart(spec: Spec, title: str | None = None) -> Timeline:
    """A spec from `timeline_spec` as an Altair chart. Inline values are not subject to Altair's limit on rows."""
    layers = [alt.Chart.from_dict(layer | {"data": {"name": "bars"}}, validate=False) for layer in spec["layer"]]
    for layer, given in zip(layers, spec["layer"], strict=True):
        layer.data = {"values": spec["datasets"][given["data"]["name"]]} if "data" in given else alt.Undefined
    chart = Timeline(layer=layers, width=spec["width"], height=spec["height"], title=title or alt.Undefined)
    chart.data = {"values": spec["datasets"]["bars"]}
    return chart


def timeline_spec(episodes: Episodes, width: int = style.WIDTH, live: bool = False) -> Spec:
    """The Vega-Lite spec. A `live` one keeps room for lanes and marks not yet in use, so that only its data changes."""
    bars, rows, notes = _bars(episodes)
    used = {*bars["lane"].unique(), *bars["change"].unique()}
    lanes = [lane for lane in episodes.lanes if live or lane in used] or [""]
    thickness, pitch = (11.0, 16.0) if len(lanes) == 1 else (5.0, 7.5)
    # Many rows are drawn thinner, down to the height of their labels, so that the chart fits a screen or a page.
    natural = pitch * len(lanes) + 6
    step = min(natural, max(13, 4 * len(lanes), 520 / max(len(rows), 1)))
    thickness, pitch = thickness * step / natural, pitch * step / natural
    offsets = {lane: (i - (len(lanes) - 1) / 2) * pitch for i, lane in enumerate(lanes)}
    bars = bars.with_columns(
        lane=pl.col("lane").replace_strict(offsets, default=0, return_dtype=pl.Float64),
        color=pl.col("label").replace_strict(episodes.colors, default=style.INK, return_dtype=pl.String),
    )
    in_lane = {"yOffset": {"expr": "datum.lane"}, "aria": False}
    x = episodes.axis.x("x", episodes.domain)
    x["axis"] |= {"title": [episodes.axis.title, *notes], "grid": True}
    if episodes.domain == NO_TIMES:
        x["axis"] |= {"labels": False, "ticks": False, "grid": False}
    y_axis = {"title": None, "ticks": False, "domain": False, "labelPadding": 8, "labelLimit": 220}
    place: Spec = {
        "y": {
            "field": "row",
            "type": "nominal",
            "scale": {"type": "band", "domain": rows, "paddingInner": 0, "paddingOuter": 0},
            "axis": y_axis | {"grid": True, "tickBand": "extent"},
        },
    }
    labels = list(episodes.colors)
    scale = {"domain": labels, "range": list(episodes.colors.values())}
    color = {"field": "label", "type": "nominal", "scale": scale}
    legend = (
        None if set(labels) <= {"", *rows} else style.legend(labels) | {"symbolType": "square", "symbolStrokeWidth": 0}
    )
    outline = {"expr": f"datum.x2 - datum.x < {(episodes.domain[1] - episodes.domain[0]) / 1500} ? 2.2 : 1.2"}
    short_of_arrow = {"x2Offset": {"expr": f"datum.open ? {-thickness / 2} : 0"}}
    gone = f"indexof({style.GONE}, datum.change) >= 0"
    layers: list[Spec] = [
        {
            # The outline keeps an episode visible that is shorter than a pixel.
            "mark": in_lane
            | {"type": "bar", "clip": True, "height": thickness, "strokeWidth": outline}
            | short_of_arrow,
            "encoding": place
            | {
                "x": x,
                "x2": {"field": "x2"},
                "color": color | {"legend": legend},
                "stroke": {"field": "color", "type": "nominal", "scale": None},
                "fillOpacity": {
                    "condition": [{"test": gone, "value": 0.05}, {"test": "datum.faint", "value": 0.4}],
                    "value": 0.9,
                },
                "tooltip": {"field": "tip", "type": "nominal"},
            },
        }
    ]
    marks = [
        mark for mark in episodes.changes or sorted(set(bars["change"]) & set(style.MARKS)) if live or mark in used
    ]
    marks += ["still open"] * (bars["open"].any() or (live and bool(marks)))
    shape: Spec = {
        "field": "mark",
        "type": "nominal",
        "scale": {"domain": marks, "range": [style.MARKS[mark] for mark in marks]},
        "legend": style.legend(marks) | {"symbolFillColor": style.INK, "symbolSize": 70, "symbolStrokeWidth": 0},
    }
    if len(marks) > 1:
        shape["legend"]["orient"] = "bottom"
    point = in_lane | {"type": "point", "filled": True, "opacity": 1}
    if "still open" in marks:
        layers.append(
            {
                "transform": [{"filter": "datum.open"}, {"calculate": "'still open'", "as": "mark"}],
                "mark": point | {"size": (thickness + 5) ** 2, "xOffset": -thickness / 4 + 2, "clip": True},
                "encoding": place | {"x": x | {"field": "x2"}, "shape": shape, "color": color | {"legend": legend}},
            }
        )
    if set(marks) - {"still open"}:
        layers.append(
            {
                "transform": [{"filter": "datum.change"}, {"calculate": "datum.change", "as": "mark"}],
                "mark": point | {"size": 45, "color": style.INK, "xOffset": -5, "clip": True},
                "encoding": place | {"x": x, "shape": shape, "tooltip": {"field": "tip", "type": "nominal"}},
            }
        )
    ring = {"type": "bar", "clip": True, "height": thickness + 5, "fill": None, "stroke": style.INK, "strokeWidth": 1.5}
    layers.append(
        {
            "transform": [{"filter": "datum.picked"}],
            "mark": in_lane | ring | {"xOffset": -2.5, "x2Offset": 2.5},
            "encoding": place | {"x": x, "x2": {"field": "x2"}},
        }
    )
    datasets = {"bars": bars.to_dicts()}
    if episodes.window:
        datasets["window"] = [dict(zip(("x", "x2"), episodes.axis.positions(episodes.window), strict=True))]
        shade = {"type": "rect", "clip": True, "color": style.INK, "opacity": 0.08}
        layers.insert(0, {"data": {"name": "window"}, "mark": shade, "encoding": {"x": x, "x2": {"field": "x2"}}})
    return {
        "width": width,
        "height": max(round(len(rows) * step), 36),
        "data": {"name": "bars"},
        "datasets": datasets,
        "layer": layers,
    }


def _bars(episodes: Episodes) -> tuple[pl.DataFrame, list[str], list[str]]:
    """The bars to draw, the rows, and what had to be left out or merged."""
    bars, notes = episodes.placed(), ["No episodes."] if episodes.table.is_empty() else []
    bars = bars.with_columns(picked=pl.col("id") == episodes.picked)
    counts = bars.group_by("row").agg(pl.col("picked").any(), pl.len())
    busiest = counts.sort("picked", "len", "row", descending=[True, True, False])["row"].to_list()
    rows = [*episodes.rows, *in_natural_order(set(busiest[:MAX_ROWS]) - set(episodes.rows))]
    if len(rows) > MAX_ROWS or len(busiest) > MAX_ROWS:
        rows = in_natural_order(busiest[:MAX_ROWS])
    if len(busiest) > MAX_ROWS:
        notes.append(f"Showing the {MAX_ROWS} busiest of {len(busiest):,} rows.")
        bars = bars.filter(pl.col("row").is_in(rows))
    bars = bars.with_columns(open=pl.col("end").is_null(), count=1)
    gap = (episodes.domain[1] - episodes.domain[0]) / 5000
    crowded = bars.height > MAX_BARS
    while bars.height > MAX_BARS and gap < episodes.domain[1] - episodes.domain[0]:
        bars, gap = _merged(bars, gap), gap * 1.6
    if crowded:
        notes.append("Pale bars merge neighboring episodes.")
    if bars.height > MAX_BARS:
        notes.append(f"Showing {MAX_BARS:,} of {bars.height:,} bars.")
        bars = bars.sort("picked", descending=True, maintain_order=True)
    several = pl.col("count") > 1
    tip = pl.when(several).then(pl.format("{}\n{} episodes", "name", "count")).otherwise(episodes.tip())
    columns = ["id", "row", "lane", "label", "x", "x2", "open", "change", "picked"]
    return bars.head(MAX_BARS).select(*columns, faint=several | pl.col("open"), tip=tip), rows, notes


def _merged(bars: pl.DataFrame, gap: float) -> pl.DataFrame:
    apart = (pl.col("x") - pl.col("x2").cum_max().shift() > gap).fill_null(True)
    runs = bars.sort("x").with_columns(run=apart.cum_sum().over("row", "label", "picked"))
    rest = pl.exclude("x2", "open", "count").first()
    merged = runs.group_by("row", "label", "picked", "run", maintain_order=True)
    return merged.agg(rest, pl.col("x2", "open").max(), pl.col("count").sum()).drop("run")
