"""The rules of the event classes at work: on all inputs at once, or on a monitor. Times are microseconds."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from cerlab.calculus import Result, recognize
from cerlab.core.columns import Frame
from cerlab.core.feeds import SetAside
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.signals import READINGS
from cerlab.ontology.readings.timescale import Timescale

STATES = pl.Schema({**dict.fromkeys(("name", "barrier", "value"), pl.String()), "start": pl.Int64(), "end": pl.Int64()})
FOUND = pl.Schema({"fluent": pl.String(), "barrier": pl.String(), "began": pl.Int64(), "end": pl.Int64()})


class Inputs(NamedTuple):
    """The `STATES` of the input fluents, and the `READINGS` of the signals."""

    states: pl.DataFrame
    readings: pl.DataFrame

    @staticmethod
    def none() -> "Inputs":
        return Inputs(pl.DataFrame(schema=STATES), pl.DataFrame(schema=READINGS))


class Reasoner:
    """Runs the rules afresh each time. They know barriers by their short names, which `shortenings` gives.

    Attributes:
        result: That of the last run.
    """

    def __init__(
        self,
        patterns: Patterns,
        facts: Mapping[str, Frame],
        params: Mapping[str, float],
        scale: Timescale,
        shortenings: Mapping[str, str],
    ) -> None:
        self._patterns, self._facts, self._params, self._scale = patterns, facts, params, scale
        self._shortenings, self._in_full = shortenings, {short: iri for iri, short in shortenings.items()}
        self.result: Result | None = None

    @property
    def set_aside(self) -> pl.DataFrame:
        """The inputs on which a rule failed, as a feed lists them. A run on all inputs at once raises instead."""
        return SetAside().table()

    def run(self, inputs: Inputs, start: int, now: int) -> pl.DataFrame:
        """The intervals that are `FOUND` of the event classes, in a feed that began at `start`."""
        frames, end = self._no_frames() | self._frames(inputs), self._scale.rules_time(now)
        self.result = recognize(self._patterns.rules, frames, facts=self._facts, params=self._params, end=end)
        return self._of_classes(self.result.intervals)

    def states_of_fluent(self, fluent: str) -> pl.DataFrame:
        """The `STATES` in which a fluent of the rules was true in the last run."""
        assert self.result is not None
        found = self._named(self.result.intervals, {fluent: fluent})
        return found.select(name="fluent", barrier="barrier", value=pl.lit("true"), start="began", end="end")

    def _no_frames(self) -> dict[str, pl.DataFrame]:
        """An empty frame for each input, from which the rules learn its form."""
        patterns = self._patterns
        states, readings = (self._for_rules(table).drop("name") for table in Inputs.none())
        fluents = [*patterns.inputs, *patterns.faults, *patterns.onsets.values(), *patterns.unjudged]
        return dict.fromkeys(fluents, states) | dict.fromkeys(patterns.signals, readings)

    def _frames(self, inputs: Inputs) -> dict[str, pl.DataFrame]:
        """A frame for each input that has rows."""
        return {
            str(name): frame
            for table in inputs
            if table.height
            for (name,), frame in self._for_rules(table).partition_by("name", as_dict=True, include_key=False).items()
        }

    def _for_rules(self, table: pl.DataFrame) -> pl.DataFrame:
        times = pl.col(pl.Int64).cast(self._scale.rules_dtype)
        return table.with_columns(pl.col("barrier").replace(self._shortenings), times)

    def _of_classes(self, intervals: pl.DataFrame, *more: str) -> pl.DataFrame:
        """Those of the rules' intervals that are episodes, with `more` of their columns."""
        return self._named(intervals, {fluent: name for name, fluent in self._patterns.fluents.items()}, *more)

    def _named(self, intervals: pl.DataFrame, names: Mapping[str, str], *more: str) -> pl.DataFrame:
        """The intervals in which some fluents are true, as `FOUND` under the `names` that are given for them."""
        return intervals.filter(pl.col("fluent").is_in(list(names)), value="true").select(
            pl.col("fluent").replace(names),
            pl.col("args").list.first().replace(self._in_full).alias("barrier"),
            pl.col("start").cast(self._scale.rules_dtype).to_physical().alias("began"),
            pl.col("end").cast(self._scale.rules_dtype).to_physical(),
            *more,
        )


def states_of(runs: pl.DataFrame) -> pl.DataFrame:
    """At each barrier a class is true while any sensor says so, else false while any denies it, and else unknown.

    The start and end of each run change one of two counts: the sensors that affirm, and those that deny.
    """
    place = ["name", "barrier"]
    affirms = pl.col("holds").cast(pl.Int64)
    denies = (~pl.col("holds")).cast(pl.Int64)
    starts = runs.select(*place, time="start", affirming=affirms, denying=denies)
    ends = runs.select(*place, time="end", affirming=-affirms, denying=-denies).drop_nulls()
    affirming = pl.col("affirming").cum_sum().over(place)
    denying = pl.col("denying").cum_sum().over(place)
    value = pl.when(affirming > 0).then(pl.lit("true")).when(denying > 0).then(pl.lit("false"))
    return (
        pl.concat([starts, ends])
        .lazy()
        .group_by(*place, "time")
        .sum()
        .sort(*place, "time")
        .select(*place, value=value, start="time")
        .filter(pl.col("value").ne_missing(pl.col("value").shift().over(place)))
        .with_columns(end=pl.col("start").shift(-1).over(place))
        .drop_nulls("value")
        .collect()
    )
