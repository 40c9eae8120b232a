"""The evidence for one ranking: what each read gave to each score, and the stages still to come."""

import polars as pl

from cerlab.views import style
from cerlab.views.axis import TimeAxis
from cerlab.views.stacks import field, heading, layer, note
from cerlab.views.style import Spec

LABEL_WIDTH = 100
_ROUNDING = 1e-9  # Shares and scores are each rounded to 12 decimals.
_BAR, _THIN_BAR, _CAPTION = 12, 5, 16  # In pixels: a stacked bar, one of several side by side, and the words above.


def evidence_panel(answers: pl.DataFrame, title: str, axis: TimeAxis, width: int, least: float = 0) -> Spec:
    """A bar for each of the `answers`, under a `title` and `width` pixels wide, with a line at the `least` score.

    They have a `lane` to name them, their `score`, `evidence` and `to_come`, and whether each `holds`; the others are
    pale. The `axis` words the times of the reads.
    """
    if answers.is_empty():
        return note("No activity has a score.", width) | {"title": heading(title)}
    parts = answers.select("lane", "holds", "evidence").explode("evidence").unnest("evidence")
    parts = parts.with_columns(time=axis.text("time"))
    shares = pl.col("evidence").list.eval(pl.element().struct.field("contribution"))
    is_sum = answers.select(((shares.list.sum() - pl.col("score")).abs() < _ROUNDING).all()).item()
    thickness = _BAR if is_sum else _THIN_BAR * answers.select(shares.list.len().max()).item()
    ticks = {"title": None, "ticks": False, "domain": False, "labelLimit": LABEL_WIDTH}
    y = field("lane", scale={"domain": answers["lane"].to_list(), "paddingInner": 0}, axis=ticks)
    scores = {"title": "Score" + (f" (the dashed line is the least, {least:g})" if least else ""), "grid": False}
    x = field("x", "quantitative", axis=scores | {"tickCount": 5})
    layers = [_shares(parts, x, y, is_sum=is_sum, thickness=thickness), _captions(answers, y, thickness)]
    if not is_sum:
        tick = {"type": "tick", "color": "black", "thickness": 2, "size": thickness + 2, "yOffset": _CAPTION / 4}
        layers.append(layer(answers.select("lane", x="score"), tick, x=x, y=y))
    if least:
        layers.append(
            layer(pl.DataFrame({"x": [least]}), {"type": "rule", "color": style.INK, "strokeDash": [3, 3]}, x=x)
        )
    return {"title": heading(title), "width": width, "height": (thickness + _CAPTION) * len(answers), "layer": layers}


def _shares(parts: pl.DataFrame, x: Spec, y: Spec, *, is_sum: bool, thickness: int) -> Spec:
    """Shares that add up to the score are stacked. Under MIN or MAX they lie side by side."""
    share, size = pl.col("contribution"), _BAR if is_sum else _THIN_BAR
    reach = share.cum_sum().over("lane") if is_sum else share
    place = pl.lit(0) if is_sum else pl.int_range(pl.len()).over("lane")
    tip = pl.format("{} gave {}\nread at {}, with confidence {}", "primitive", share.round(4), "time", "confidence")
    bars = parts.select(
        "lane",
        "primitive",
        x=reach - share,
        x2=reach,
        offset=size * place + (size - thickness) / 2 + _CAPTION / 4,
        opacity=pl.when("holds").then(1).otherwise(0.4),
        tip=tip,
    )
    names = sorted(parts["primitive"].unique())
    color = field("primitive", scale=style.color_scale(names), legend=style.legend(names))
    by_row = {"yOffset": {"expr": "datum.offset"}, "fillOpacity": {"expr": "datum.opacity"}}
    mark = {"type": "bar", "height": size, "stroke": "white", "strokeWidth": 0.5, "aria": False} | by_row
    return layer(bars, mark, x=x, x2={"field": "x2"}, y=y, color=color, tooltip=field("tip"))


def _captions(answers: pl.DataFrame, y: Spec, thickness: int) -> Spec:
    to_come = pl.when(pl.col("to_come").list.len() > 0).then("to come: " + pl.col("to_come").list.join(", "))
    text = pl.format("{}; {}", pl.col("score").round_sig_figs(3), to_come.otherwise(pl.lit("complete")))
    mark = {"type": "text", "x": 1, "align": "left", "dy": -thickness / 2 - 1, "fontSize": 10, "color": style.MUTED}
    captions = answers.select("lane", text=text)
    return layer(captions, mark | {"limit": {"expr": "width"}}, y=y, text=field("text"), tooltip=field("text"))
