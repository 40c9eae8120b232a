"""A panel for each signal, with its limits and baselines and with episodes shaded, however many readings it has."""

import textwrap
from collections.abc import Mapping, Sequence

import polars as pl

from cerlab.core.traces import Trace
from cerlab.views import style
from cerlab.views.axis import TimeAxis
from cerlab.views.stacks import field, heading, layer
from cerlab.views.style import Spec

_ALL_HEIGHTS, _LOWEST, _HIGHEST = 280, 62, 150  # In pixels. Few panels share the room of more.
_READING, _LIMIT, _BASELINE = "reading", "limit", "baseline"
_COLORS = {_READING: style.INK, _LIMIT: "#B2182B", _BASELINE: "#4393C3"}
_PIXELS_PER_POINT = 2  # Of each stretch this wide, the lowest and the highest value are drawn.
_PIXELS_PER_LETTER = 6
_DIGITS = 6
_AXIS_ROOM = 52


def trace_panels(
    traces: Sequence[tuple[Trace, pl.DataFrame]],
    axis: TimeAxis,
    domain: tuple[float, float],
    colors: Mapping[str, str],
    width: int,
) -> Spec:
    """A stack of panels `width` pixels wide, over a `domain` of the `axis`.

    Each of the `traces` comes with the episodes that shade it: `id`, `label` (a key of `colors`), `x`, `x2`, `tip` and
    `picked`.
    """
    roles = [_READING]
    roles += [_LIMIT] if any(trace.limits for trace, _ in traces) else []
    roles += [_BASELINE] if any(trace.baselines for trace, _ in traces) else []
    legend = style.legend(roles) | {"orient": "bottom", "symbolType": "stroke"} if len(roles) > 1 else None
    color = field("role", scale={"domain": roles, "range": [_COLORS[role] for role in roles]}, legend=legend)
    height = min(max(_ALL_HEIGHTS // len(traces), _LOWEST), _HIGHEST)
    panels = []
    for number, (trace, bands) in enumerate(traces, 1):
        x = axis.x("x", domain)
        if number < len(traces):
            x["axis"] |= {"title": None, "labels": False}
        layers = [
            _line(_points(values, axis, domain, width), words, x, color)
            | {"transform": [{"calculate": repr(role), "as": "role"}]}
            for role, words, values in _lines(trace)
        ]
        if colors:
            layers.insert(0, _shading(_within(bands, domain, width), x, colors))
        panels.append({"title": _heading(trace, width), "width": width, "height": height, "layer": layers})
    return {"vconcat": panels, "spacing": 6, "usermeta": {"margin": _AXIS_ROOM}}


def _heading(trace: Trace, width: int) -> Spec:
    text = trace.name + (f" at {trace.entity}" if trace.entity else "") + (f" ({trace.unit})" if trace.unit else "")
    # A limit's words stay together on a line.
    limits = ";  ".join(_with_number(*limit).replace(" ", "\N{NO-BREAK SPACE}") for limit in trace.limits.items())
    return heading(text, textwrap.wrap(limits, width // _PIXELS_PER_LETTER))


def _with_number(words: str, limit: pl.DataFrame | float) -> str:
    """A fixed limit that is named after its parameter gets its value too."""
    return words if isinstance(limit, pl.DataFrame) or words.endswith(f" {limit:g}") else f"{words} ({limit:g})"


def _lines(trace: Trace) -> list[tuple[str, str, pl.DataFrame | float]]:
    """The role, the words and the values of each line, with the readings on top."""
    return [
        *((_BASELINE, words, series) for words, series in trace.baselines.items()),
        *((_LIMIT, words, limit) for words, limit in trace.limits.items()),
        (_READING, trace.name, trace.readings),
    ]


def _points(values: pl.DataFrame | float, axis: TimeAxis, domain: tuple[float, float], width: int) -> pl.DataFrame:
    """The `x` and `y` of a line, and the `part` between two gaps that each belongs to."""
    if isinstance(values, pl.DataFrame):
        return _outline(values.select(x=axis.position("time"), y="value"), domain, width)
    return pl.DataFrame({"x": domain, "y": values, "part": 0})


def _outline(series: pl.DataFrame, domain: tuple[float, float], width: int) -> pl.DataFrame:
    """Few enough of a series' points to draw, with every peak, and every gap that is wide enough to see."""
    (low, high), x, y = domain, pl.col("x"), pl.col("y")
    stretch = _PIXELS_PER_POINT * (high - low) / width or 1
    seen = _seen(series, domain).with_columns(y=pl.when(y.is_finite()).then(y))
    ends = pl.when(y.is_null()).then(y.shift()).otherwise(y)  # A value is drawn up to the gap that follows it.
    seen = seen.with_columns(y=ends, was_unknown=y.shift().is_null()).drop_nulls("y")
    if seen.is_empty():
        return seen.select("x", "y", part=0).clear()
    follows_gap = pl.col("was_unknown") & (x.diff() > stretch / _PIXELS_PER_POINT)
    parts = seen.with_columns(part=follows_gap.fill_null(False).cum_sum())
    kept = pl.concat([y.arg_min(), y.arg_max()]).unique().sort()
    inner = parts.group_by("part", ((x - low) // stretch).alias("stretch")).agg(x.gather(kept), y.gather(kept))
    edges = parts.filter(pl.col("part").is_first_distinct() | pl.col("part").is_last_distinct())
    points = pl.concat([inner.select("x", "y", "part").explode("x", "y"), edges.select("x", "y", "part")])
    return points.unique().sort("x", "part", "y").with_columns(y.round_sig_figs(_DIGITS))


def _seen(series: pl.DataFrame, domain: tuple[float, float]) -> pl.DataFrame:
    """A series within the domain, with the values that hold at its two edges. It ends at its last value."""
    (low, high), x = domain, series["x"]
    if series.is_empty() or x[-1] < low:
        return series.clear()
    first, end = max(x.search_sorted(low, "right") - 1, 0), x.search_sorted(high, "right")
    seen = series[first:end].with_columns(pl.col("x").clip(low))
    return pl.concat([seen, seen.tail(1).with_columns(x=pl.lit(high, pl.Float64))]) if end < len(series) else seen


def _line(points: pl.DataFrame, words: str, x: Spec, color: Spec) -> Spec:
    ticks = {"title": None, "tickCount": 3, "minExtent": 38, "grid": False}
    y = field("y", "quantitative", scale={"zero": False}, axis=ticks)
    # Round caps show a lone reading as a dot.
    stroke = {"strokeWidth": 0.9, "strokeCap": "round", "strokeJoin": "round"}
    mark = {"type": "line", "interpolate": "step-after", "clip": True, "aria": False} | stroke
    return layer(points, mark, x=x, y=y, color=color, detail=field("part"), tooltip={"value": words})


def _within(bands: pl.DataFrame, domain: tuple[float, float], width: int) -> pl.DataFrame:
    """The bands in the domain. Of those of one color that begin in the same pixel, one stands for all."""
    low, high = domain
    pixel = (pl.col("x") - low) // ((high - low) / width or 1)
    seen = bands.filter(pl.col("x") <= high, pl.col("x2") >= low).with_columns(pl.col("x", "x2").clip(low, high))
    joined = seen.group_by("label", "picked", pixel.alias("pixel"), maintain_order=True)
    return joined.agg(pl.first("id", "tip"), pl.min("x"), pl.max("x2")).drop("pixel")


def _shading(bands: pl.DataFrame, x: Spec, colors: Mapping[str, str]) -> Spec:
    labels = list(colors)
    fill = field("label", scale={"domain": labels, "range": list(colors.values())}, legend=style.legend(labels))
    own_color = pl.col("label").replace_strict(colors, return_dtype=pl.String)
    # The outline keeps an episode visible that is shorter than a pixel.
    outlined = bands.with_columns(outline=pl.when("picked").then(pl.lit(style.INK)).otherwise(own_color))
    stroke = {
        "stroke": {"expr": "datum.outline"},
        "strokeWidth": 1,
        "strokeOpacity": {"expr": "datum.picked ? 1 : 0.5"},
    }
    mark = {"type": "rect", "fillOpacity": 0.3, "aria": False} | stroke
    return layer(outlined, mark, x=x, x2={"field": "x2"}, fill=fill, tooltip=field("tip"))
