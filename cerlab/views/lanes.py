"""The timeline."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.intervals import merge
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.views import style
from cerlab.views.arguments import in_natural_order
from cerlab.views.display import Figure
from cerlab.views.episodes import NO_TIMES, Episodes
from cerlab.views.gathering import MAX_LANES, gather
from cerlab.views.stacks import as_layered
from cerlab.views.style import Spec

MAX_ROWS, MAX_BARS = 40, 4000
_STEPS_IN_A_GAP = 1000
_OPEN = "still open"
_IN_LANE: Spec = {"yOffset": {"expr": "datum.lane"}, "aria": False, "clip": True}
_POINT: Spec = _IN_LANE | {"type": "point", "filled": True, "opacity": 1}
_TOOLTIP = {"field": "tip", "type": "nominal"}


class Timeline(Figure):
    """An Altair chart of episodes, whose time axis follows the wheel and drags."""

    zooms = True


def timeline(
    source: BaseResult | Frame | Mapping[str, BaseResult | Frame],
    *,
    row: str | None = None,
    color: str | None = None,
    entities: Iterable[object] | None = None,
    fluents: Iterable[str] | None = None,
    between: Sequence[Time] | None = None,
    baseline: BaseResult | Frame | None = None,
    title: str | None = None,
    width: int = style.WIDTH,
) -> Timeline:
    """Draws episodes as bars over time.

    Args:
        source: A result; a frame with `start` (or `time`) and maybe `end`; or a dict of those, with a row for each.
            Times are integers, decimals, timestamps, dates or durations.
        row, color: The columns that choose each bar's row and color.
        entities, fluents: Draw only these. Each is one name or several.
        between: Draw only the stretch between two times, such as ("2026-01-12 08:00", "2026-01-12 09:00"),
            ("1m", "2m 30s") or (10, 20). Timestamps with no zone are read in that of the data.
        baseline: Another result or frame. What was gained, lost or changed since is marked.
        title: The chart's heading.
        width: The plot's width in pixels.

    Returns:
        An Altair chart.

    Examples:
        >>> import polars as pl
        >>> from cerlab import views
        >>> shifts = pl.DataFrame({"driver": ["Ann", "Bo"], "start": [6, 14], "end": [14, 22]})
        >>> chart = views.timeline(shifts, row="driver")  # As the last line of a cell, it is drawn.
        >>> views.save(chart, "shifts.html").name
        'shifts.html'
    """
    spec = timeline_spec(gather(source, row, color, baseline).only(entities, fluents, between), width)
    return as_layered(spec | ({"title": title} if title else {}), Timeline)


def steady_rows(episodes: Episodes, rows: Iterable[str]) -> Episodes:
    """The `episodes` with these `rows` kept while empty, so that the timeline does not jump as episodes come and go."""
    known = {*rows, *episodes.table["row"].unique()}
    by_entity = episodes.lanes != [""] and len(known) <= MAX_ROWS
    return replace(episodes, rows=in_natural_order(known)) if by_entity else episodes


def timeline_spec(episodes: Episodes, width: int = style.WIDTH) -> Spec:
    """The Vega-Lite spec of the `episodes`, `width` pixels wide, with its data in place."""
    bars, rows, notes = _bars(episodes)
    used_lanes, used_changes = set(bars["lane"].unique()), set(bars["change"].unique())
    lanes = [lane for lane in episodes.lanes if lane in used_lanes] or [""]
    row_height, thickness, offsets = _layout(lanes, len(rows))
    marks = [change for change in episodes.changes or sorted(style.MARKS) if change in used_changes]
    marks += [_OPEN] if bars["open"].any() else []
    x, color = _x_channel(episodes, [episodes.axis.title, *notes]), _color_channel(episodes, rows)
    if color["legend"] and bars.height:
        color["legend"]["values"] = _listed(episodes, bars)
    spec = _layered(episodes, bars, {"x": x, "y": _y_channel(rows)}, color, _shape_channel(marks), thickness, offsets)
    datasets = spec.pop("datasets")
    for part in (spec, *spec["layer"]):
        if "data" in part:
            part["data"] = {"values": datasets[part["data"]["name"]]}
    return spec | {"width": width, "height": max(round(len(rows) * row_height), 36)}


def live_timeline(episodes: Episodes, in_view: Episodes) -> tuple[Spec, Spec]:
    """The spec of the `episodes` with the rows of those `in_view`, and what `linked.js` needs to lay it out.

    A chart is slow to build. So the spec has room for every lane and mark, and the browser sets its `rows`, and how
    far to `squeeze` them, as parameters. Then a slider or a zoom changes only data.
    """
    if episodes.table.height <= MAX_BARS and episodes.table["row"].n_unique() <= MAX_ROWS:
        # The bars on either side are sent too, to be there when the timeline is dragged.
        rows_in_view = episodes.table.filter(pl.col("row").is_in(in_view.table["row"].implode()))
        bars, rows, notes = _bars(replace(episodes, table=rows_in_view), in_view.span)
    else:
        bars, rows, notes = _bars(in_view)
    lanes = list(episodes.lanes) or [""]
    row_height, thickness, offsets = _layout(lanes, row_count=1)
    most_rows = min(MAX_ROWS, len({*episodes.rows, *episodes.table["row"].unique().to_list()}))
    x, y = _x_channel(episodes, None), _y_channel({"expr": "rows"})
    y["axis"]["labelLimit"] = 190
    color, shape = _color_channel(episodes, rows), _shape_channel([*episodes.changes, _OPEN])
    unlisted = {"legend": None}  # The browser writes the legend as text, which wraps.
    spec = _layered(episodes, bars, {"x": x, "y": y}, color | unlisted, shape | unlisted, thickness, offsets)
    for layer in spec["layer"]:
        layer["mark"] |= _squeezed(layer["mark"])

    listed = _listed(episodes, episodes.table) if color["legend"] else []
    entries = [{"label": label, "color": episodes.colors[label]} for label in listed]
    marks = [*episodes.changes, *([_OPEN] if bars["open"].any() else [])]
    entries += [{"label": mark, "symbol": style.MARKS[mark]} for mark in marks]
    picked_row = next((rows.index(row) for row in bars.filter("picked")["row"]), None)
    layout = {"rows": rows, "mostRows": most_rows, "rowHeight": row_height, "leastRowHeight": _least_height(lanes)}
    return spec, layout | {"entries": entries, "notes": notes, "pickedRow": picked_row}


def _listed(episodes: Episodes, bars: pl.DataFrame) -> list[str]:
    """The labels for the legend. Many would crowd out the plot, so of those only the ones with `bars` are listed."""
    used = set(bars["label"].unique())
    return [label for label in episodes.colors if label in used or len(episodes.colors) <= MAX_LANES]


def _squeezed(mark: Spec) -> Spec:
    """The place and the thickness of a `mark`, as they follow the parameter `squeeze`."""
    sizes = {"yOffset": "datum.lane", "height": mark.get("height")}
    return {name: {"expr": f"{size} * squeeze"} for name, size in sizes.items() if name in mark}


def _layered(
    episodes: Episodes,
    bars: pl.DataFrame,
    place: Spec,
    color: Spec,
    shape: Spec,
    thickness: float,
    offsets: dict[str, float],
) -> Spec:
    """The layers and data that draw the `bars`, with the symbols that the channel `shape` lists."""
    bars = bars.with_columns(
        lane=pl.col("lane").replace_strict(offsets, default=0, return_dtype=pl.Float64),
        color=pl.col("label").replace_strict(episodes.colors, default=style.INK, return_dtype=pl.String),
    )
    marks = set(shape["scale"]["domain"])
    layers = [_bar_layer(place, color, thickness)]
    if _OPEN in marks:
        layers.append(_arrow_layer(place, color, shape, thickness))
    if marks - {_OPEN}:
        layers.append(_change_layer(place, shape))
    layers.append(_selection_layer(place, thickness))
    datasets = {"bars": bars.to_dicts()}
    if episodes.window:
        since, now = episodes.axis.positions(episodes.window)
        datasets["window"] = [{"x": since, "x2": now}]
        shade = {"type": "rect", "clip": True, "color": style.INK, "opacity": 0.08}
        encoding = {"x": place["x"], "x2": {"field": "x2"}}
        layers.insert(0, {"data": {"name": "window"}, "mark": shade, "encoding": encoding})
    return {"data": {"name": "bars"}, "datasets": datasets, "layer": layers}


def _least_height(lanes: list[str]) -> float:
    """The pixels that a row needs for its label and its `lanes`."""
    return max(13, 4 * len(lanes))


def _layout(lanes: list[str], row_count: int) -> tuple[float, float, dict[str, float]]:
    """In pixels: the height of a row, the thickness of a bar, and each lane's offset from the middle of its row."""
    thickness, pitch = (11.0, 16.0) if len(lanes) == 1 else (5.0, 7.5)
    natural = pitch * len(lanes) + 6
    # Many rows are drawn thinner, so that the chart fits a screen or a page.
    row_height = min(natural, max(_least_height(lanes), 520 / max(row_count, 1)))
    thickness, pitch = thickness * row_height / natural, pitch * row_height / natural
    middle = (len(lanes) - 1) / 2
    return row_height, thickness, {lane: (number - middle) * pitch for number, lane in enumerate(lanes)}


def _x_channel(episodes: Episodes, title: list[str] | None) -> Spec:
    x = episodes.axis.x("x", episodes.domain)
    x["axis"] |= {"title": title, "grid": True}
    if episodes.domain == NO_TIMES:
        x["axis"] |= {"labels": False, "ticks": False, "grid": False}
    return x


def _y_channel(rows: list[str] | Spec) -> Spec:
    labels = {"title": None, "ticks": False, "domain": False, "labelPadding": 8, "labelLimit": 220}
    scale = {"type": "band", "domain": rows, "paddingInner": 0, "paddingOuter": 0}
    return {"field": "row", "type": "nominal", "scale": scale, "axis": labels | {"grid": True, "tickBand": "extent"}}


def _color_channel(episodes: Episodes, rows: list[str]) -> Spec:
    labels = list(episodes.colors)
    legend = None
    if not set(labels) <= {"", *rows}:  # Otherwise the rows' names say it all.
        legend = style.legend(labels) | {"symbolType": "square", "symbolStrokeWidth": 0}
    scale = {"domain": labels, "range": list(episodes.colors.values())}
    return {"field": "label", "type": "nominal", "scale": scale, "legend": legend}


def _shape_channel(marks: list[str]) -> Spec:
    legend = style.legend(marks) | {"symbolFillColor": style.INK, "symbolSize": 70, "symbolStrokeWidth": 0}
    legend["orient"] = "bottom"  # Beside that of the colors, it would narrow the plot.
    scale = {"domain": marks, "range": [style.MARKS[mark] for mark in marks]}
    return {"field": "mark", "type": "nominal", "scale": scale, "legend": legend}


def _bar_layer(place: Spec, color: Spec, thickness: float) -> Spec:
    # The outline keeps an episode visible that is shorter than a pixel.
    outline = {"expr": "datum.thin ? 2.2 : 1.2"}
    short_of_arrow = {"expr": f"datum.open ? {-thickness / 2} : 0"}
    gone = {"test": f"indexof({style.GONE}, datum.change) >= 0", "value": 0.05}
    faint = {"test": "datum.faint", "value": 0.4}
    channels = {
        "x2": {"field": "x2"},
        "color": color,
        "stroke": {"field": "color", "type": "nominal", "scale": None},
        "fillOpacity": {"condition": [gone, faint], "value": 0.9},
        "tooltip": _TOOLTIP,
    }
    mark = _IN_LANE | {"type": "bar", "height": thickness, "strokeWidth": outline, "x2Offset": short_of_arrow}
    return {"mark": mark, "encoding": place | channels}


def _arrow_layer(place: Spec, color: Spec, shape: Spec, thickness: float) -> Spec:
    return {
        "transform": [{"filter": "datum.open"}, {"calculate": repr(_OPEN), "as": "mark"}],
        "mark": _POINT | {"size": (thickness + 5) ** 2, "xOffset": -thickness / 4 + 2},
        "encoding": place | {"x": place["x"] | {"field": "x2"}, "shape": shape, "color": color},
    }


def _change_layer(place: Spec, shape: Spec) -> Spec:
    return {
        "transform": [{"filter": "datum.change"}, {"calculate": "datum.change", "as": "mark"}],
        "mark": _POINT | {"size": 45, "color": style.INK, "xOffset": -5},
        "encoding": place | {"shape": shape, "tooltip": _TOOLTIP},
    }


def _selection_layer(place: Spec, thickness: float) -> Spec:
    ring = {"type": "bar", "height": thickness + 5, "fill": None, "stroke": style.INK, "strokeWidth": 1.5}
    return {
        "transform": [{"filter": "datum.picked"}],
        "mark": _IN_LANE | ring | {"xOffset": -2.5, "x2Offset": 2.5},
        "encoding": place | {"x2": {"field": "x2"}},
    }


def _bars(episodes: Episodes, span: float | None = None) -> tuple[pl.DataFrame, list[str], list[str]]:
    """The bars to draw, the rows, and notes on what had to be left out or merged. `span` is that of any zoom."""
    notes = ["No episodes."] if episodes.table.is_empty() else []
    bars = episodes.placed().with_columns(picked=pl.col("id") == episodes.picked, open=pl.col("end").is_null(), count=1)
    # Visits to zones are so many that they would crowd out what the rules found.
    counts = bars.group_by("row").agg(pl.col("picked").any(), pl.len(), found=(pl.col("label") != "inZone").sum())
    busiest = counts.sort("picked", "found", "len", "row", descending=[True, True, True, False])["row"].to_list()
    rows = [*episodes.rows, *in_natural_order(set(busiest[:MAX_ROWS]) - set(episodes.rows))]
    if len(rows) > MAX_ROWS or len(busiest) > MAX_ROWS:
        rows = in_natural_order(busiest[:MAX_ROWS])
    if len(busiest) > MAX_ROWS:
        notes.append(f"Showing the {MAX_ROWS} busiest of {len(busiest):,} rows.")
        bars = bars.filter(pl.col("row").is_in(rows))
    if bars.height > MAX_BARS:
        notes.append("Pale bars merge neighboring episodes.")
    gap = episodes.span / 5000
    while bars.height > MAX_BARS and gap < episodes.span:
        bars = _merged(bars, gap)
        gap *= 1.6
    if bars.height > MAX_BARS:
        notes.append(f"Showing {MAX_BARS:,} of {bars.height:,} bars.")
        bars = bars.sort("picked", descending=True, maintain_order=True)
    is_merged = pl.col("count") > 1
    tip = pl.when(is_merged).then(pl.format("{}\n{} episodes", episodes.name, "count")).otherwise(episodes.tip())
    columns = ["id", "row", "lane", "label", "x", "x2", "open", "change", "picked"]
    is_thin = pl.col("x2") - pl.col("x") < (span or episodes.span) / 1500
    return bars.head(MAX_BARS).select(*columns, faint=is_merged | pl.col("open"), thin=is_thin, tip=tip), rows, notes


def _merged(bars: pl.DataFrame, gap: float) -> pl.DataFrame:
    """Joins bars of one row and color that are at most `gap` apart. Each keeps the details of its first."""
    # Positions become whole steps, since those of timestamps are too large for a clock of decimals.
    step = gap / _STEPS_IN_A_GAP
    start, end = (((pl.col(edge) - pl.min("x")) / step).round().cast(pl.Int64) for edge in ("x", "x2"))
    spans = bars.select("row", "label", "picked", "x2", "open", "count", start=start, end=end).with_row_index("first")
    totals = {"first": pl.first("first"), "x2": pl.max("x2"), "open": pl.max("open"), "count": pl.sum("count")}
    runs = merge(spans, ["row", "label", "picked"], bridge=_STEPS_IN_A_GAP, **totals)
    return bars[runs["first"]].with_columns(runs.select("x2", "open", "count")).sort("x", maintain_order=True)
