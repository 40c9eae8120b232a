"""The episodes of a replay so far, and how and why late records corrected them."""

from typing import Any

import polars as pl

from cerlab.calculus import Result
from cerlab.core.errors import counted, in_words
from cerlab.views.axis import TimeAxis

CHANGES = ("added", "changed", "withdrawn")
_MOST_NAMED = 2  # More late records than these are counted instead.
_IS_WITHDRAWN = pl.col("change") == "withdrawn"


class Corrections:
    """Follows the changes that a monitor reports while it replays a `result`, whose times the `axis` words.

    Attributes:
        episodes: The monitor's `id` and the columns of `intervals`. One that was corrected has its latest `change`,
            its `former_start` and `former_end` before that, and the `cause` in words. The latest come last.
    """

    def __init__(self, result: Result, axis: TimeAxis) -> None:
        self._axis, self._edges = axis, result.rules.graph().edges
        self._time_type = axis.clock.refined("us").dtype
        # Where times are integers, an effect shows one tick after its cause.
        self._lag: Any = (result.tick or 1) if axis.clock.kind == "integer" else None
        text, time = pl.lit(None, pl.String), pl.lit(None, self._time_type)
        empty = result.intervals.clear().cast({"start": self._time_type, "end": self._time_type})
        self.episodes = empty.select(
            pl.lit(None, pl.Int64).alias("id"),
            text.alias("change"),
            pl.all(),
            former_start=time,
            former_end=time,
            cause=text,
        )

    def apply(self, changes: pl.DataFrame, before: Any, late: pl.DataFrame) -> None:
        """Takes in a query's `changes`. One is a correction if it alters what the query `before` had said.

        `late` has the `name`, `args` and `time` of the records that came too late for that query.
        """
        known = self.episodes
        changes = changes.cast({"id": pl.Int64, "start": self._time_type, "end": self._time_type})
        said_until = before if self._lag is None else before + self._lag
        has_other_start = pl.col("start") != pl.col("former_start")
        has_other_end = pl.col("former_end").is_not_null() | (pl.col("end") <= said_until)
        is_correction = (
            pl.when(pl.col("change") == "added")
            .then(pl.col("start") <= said_until)
            .otherwise(_IS_WITHDRAWN | has_other_start | has_other_end)
        )
        former = known.select("id", former_start="start", former_end="end")
        marked = changes.join(former, on="id", how="left", maintain_order="left")
        marked = marked.with_columns(is_correction=is_correction.fill_null(False))
        news = marked.filter(~pl.col("is_correction")).select("id", "fluent", "args", "value", "start", "end")
        news = news.join(known.select("id", "change", "former_start", "former_end", "cause"), on="id", how="left")
        corrected = marked.filter("is_correction")
        corrected = corrected.with_columns(
            end=pl.when(_IS_WITHDRAWN).then(pl.col("end").fill_null(said_until)).otherwise("end"),
            cause=pl.Series([self._cause(episode, late) for episode in corrected.to_dicts()], dtype=pl.String),
        )
        untouched = known.join(changes, on="id", how="anti", maintain_order="left")
        self.episodes = pl.concat(
            part.select(known.columns).cast(known.schema) for part in (untouched, news, corrected)
        )

    def detail(self) -> pl.Expr:
        """For each of the `episodes` that has a `change`, its former bounds and the cause, a line each."""
        start, end = self._axis.text("former_start"), self._axis.text("former_end")
        former = (
            pl.when(pl.col("former_start").is_null())
            .then(pl.lit("was not there before"))
            .when(pl.col("former_end").is_null())
            .then(pl.format("was from {}, still open", start))
            .otherwise(pl.format("was from {} to {}", start, end))
        )
        return pl.when(pl.col("change").is_not_null()).then(pl.format("{}\nbecause {}", former, "cause"))

    def _cause(self, episode: dict[str, Any], late: pl.DataFrame) -> str:
        """The late records that the episode's rules read: its entity's if any, and of those any at its new bounds."""
        records = late.filter(pl.col("name").is_in(self._inputs_of(episode["fluent"])))
        bounds = [episode[edge] for edge in ("start", "end") if episode[edge] != episode[f"former_{edge}"]]
        times = [time if self._lag is None else time - self._lag for time in bounds if time is not None]
        is_own = pl.col("args").list.first().is_in(episode["args"])
        for narrower in (is_own, pl.col("time").is_in(pl.Series(times, dtype=late.schema["time"]).implode())):
            if (fewer := records.filter(narrower)).height:
                records = fewer
        if records.is_empty():
            return "of what happened since the query before"
        when = self._axis.texts(records["time"])
        if records.height > _MOST_NAMED:
            names = in_words(records["name"].unique(maintain_order=True).to_list())
            return f"{counted(records.height, 'record')} of {names} from {when[0]} to {when[-1]} came late"
        terms = records.select(pl.format("{}({})", "name", pl.col("args").list.join(", "))).to_series()
        return f"{in_words([f'{term} at {time}' for term, time in zip(terms, when, strict=True)])} came late"

    def _inputs_of(self, fluent: str) -> list[str]:
        """The names that a fluent rests on, however indirectly."""
        found = [fluent]
        for name in found:  # It grows on the way.
            found += [source for source, reader in self._edges if reader == name and source not in found]
        return found
