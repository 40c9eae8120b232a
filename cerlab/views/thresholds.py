"""The numbers behind one episode, drawn against their thresholds."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from cerlab.core.explanation import Signal
from cerlab.views import style
from cerlab.views.display import to_spec
from cerlab.views.episodes import Episodes
from cerlab.views.stacks import field, layer
from cerlab.views.style import Spec

_MAX_PANELS, _MAX_POINTS = 3, 2000
_FEW_POINTS = 25  # Fewer than these are each marked on their line.
_USUAL_MARGIN_MS = 300_000
_Y = {"field": "value", "type": "quantitative", "scale": {"zero": False}, "axis": {"title": None, "tickCount": 3}}


def signals_spec(signals: Sequence[Signal], episode: dict[str, Any], episodes: Episodes) -> Spec:
    """A panel for each of the `signals`, from a while before to a while after one `episode` of the `episodes`."""
    axis, (first, last) = episodes.axis, episodes.domain
    margin = episodes.span / 50
    if not axis.clock.is_numeric:
        margin = min(margin, _USUAL_MARGIN_MS)
    margin = max(margin, (episode["x2"] - episode["x"]) / 2)
    low, high = max(first, episode["x"] - margin), min(last, episode["x2"] + margin)
    shown = signals[:_MAX_PANELS]
    panels = []
    for number, signal in enumerate(shown, 1):
        x = axis.x("at", (low, high))
        if number < len(shown):
            x["axis"] |= {"title": None, "labels": False}
        points = signal.frame.select(at=axis.position("time"), value=pl.col("value").cast(pl.Float64))
        points = points.filter(pl.col("at").is_between(low, high), pl.col("value").is_finite())
        title = signal.label
        if points.height > _MAX_POINTS:
            points, title = _thinned(points), f"{title} (thinned)"
        layers = _layers(points, signal.threshold, episode, x, episodes.colors[episode["label"]])
        heading = {"text": title, "fontSize": 11, "fontWeight": "normal", "frame": "group", "offset": 2}
        panels.append({"height": 64, "title": heading, "layer": layers})
    return to_spec({"vconcat": panels, "spacing": 6})


def _thinned(points: pl.DataFrame) -> pl.DataFrame:
    """Keeping each stretch's extremes keeps every crossing of the threshold."""
    stretch = pl.int_range(pl.len()) * (_MAX_POINTS // 2) // pl.len()
    extremes = pl.concat([pl.col("value").arg_min(), pl.col("value").arg_max()])
    kept = points.with_columns(stretch=stretch).group_by("stretch").agg(pl.all().gather(extremes))
    return kept.explode("at", "value").drop("stretch")


def _layers(points: pl.DataFrame, threshold: float, episode: dict[str, Any], x: Spec, color: str) -> list[Spec]:
    span = pl.DataFrame({"at": [episode["x"]], "to": [episode["x2"]]})
    limit = pl.DataFrame({"value": [threshold], "text": [f"{threshold:g}"]})
    shade = {"type": "rect", "color": color, "fillOpacity": 0.18, "clip": True}
    line = {"type": "line", "color": style.INK, "strokeWidth": 1.2, "point": points.height < _FEW_POINTS}
    label = {"type": "text", "x": "width", "align": "left", "dx": 4, "color": style.INK}
    return [
        layer(span, shade, x=x, x2={"field": "to"}),
        layer(points, line, x=x, y=_Y),
        layer(limit, {"type": "rule", "color": color, "strokeDash": [4, 3]}, y=_Y),
        layer(limit, label, y=_Y, text=field("text")),
    ]
