"""The selected episode: finding it again among others, and explaining it."""

from datetime import timedelta
from typing import Any, TypeAlias

import polars as pl

from cerlab.core.errors import CerlabError
from cerlab.core.results import BaseResult
from cerlab.core.time import DECIMAL_PLACES
from cerlab.views import style
from cerlab.views.display import as_text
from cerlab.views.episodes import Episodes
from cerlab.views.style import Spec
from cerlab.views.thresholds import signals_spec

Episode: TypeAlias = dict[str, Any]  # A row of `Episodes.placed`, with its `tip` and `name`.


def with_id(number: int, episodes: Episodes) -> Episode | None:
    """That of the `episodes` whose id is this `number`, if any."""
    return _first(episodes.placed().filter(id=number), episodes)


def overlapping(wanted: dict[str, Any] | None, episodes: Episodes) -> Episode | None:
    """Of the `episodes` that overlap a `wanted` one of the same fluent and arguments, that with the nearest start."""
    if not wanted:
        return None
    start = episodes.axis.locate(wanted["start"], "start")
    same = episodes.placed().filter(
        pl.col("args") == wanted["args"],
        pl.col("end").is_null() | (pl.col("x2") >= start),
        fluent=wanted["fluent"],
    )
    if "value" in wanted:
        same = same.filter(value=wanted["value"])
    if wanted["end"] is not None:
        same = same.filter(pl.col("x") <= episodes.axis.locate(wanted["end"], "end"))
    return _first(same.sort((pl.col("x") - start).abs()), episodes)


def explained(episode: Episode, episodes: Episodes, result: BaseResult) -> Spec:
    """HTML on "why" an `episode` among the `episodes` of a `result` holds or was lost, and a chart of any "signals"."""
    heading = as_text(episode["tip"])
    if episode["fluent"] not in result.fluents:
        return {"why": heading}
    ask = result.why_not if episode["change"] in style.GONE else result.why
    try:
        explanation = ask(episode["fluent"], *episode["args"], at=_inside(episode, episodes), value=episode["value"])
    except CerlabError as error:
        return {"why": heading + as_text(error, "cerlab-note")}
    signals = signals_spec(explanation.signals, episode, episodes) if explanation.signals else None
    return {"why": explanation._repr_html_(), "signals": signals}


def _inside(episode: Episode, episodes: Episodes) -> Any:
    """A time at which an episode holds. Unless times are integers, it does not yet at the instant of its start."""
    kind, start = episodes.axis.clock.kind, episode["start"]
    if kind == "integer":
        return start
    if kind == "decimal":
        return round(float(start) + 10**-DECIMAL_PLACES, DECIMAL_PLACES)
    return start + timedelta(microseconds=1)


def _first(table: pl.DataFrame, episodes: Episodes) -> Episode | None:
    return (
        table.head(1).with_columns(tip=episodes.tip(), name=episodes.name).row(0, named=True) if table.height else None
    )
