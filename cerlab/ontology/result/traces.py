"""Each sensor's readings, with the limits and baselines of the classes and rules that judge them."""

import numpy as np
import polars as pl

from cerlab.calculus import Result
from cerlab.core.traces import Trace, with_gaps
from cerlab.ontology.readings.criteria import Criterion, criteria
from cerlab.ontology.readings.episodes import Recognizer
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.series import Readings
from cerlab.ontology.readings.signals import gives
from cerlab.ontology.readings.sources import Source


class Tracer:
    """Of a recognizer that took in all its readings at once. Inside, times are microseconds."""

    def __init__(self, knowledge: Knowledge, recognizer: Recognizer) -> None:
        self._knowledge, self._recognizer = knowledge, recognizer
        self._patterns, self._short = recognizer.patterns, knowledge.site.names.short

    def at(self, barrier: str) -> list[Trace]:
        """The sensors at a barrier, and then whatever else its short rules compare, such as a change or a count."""
        readings = self._recognizer.intake.store.readings
        sensors = {source: self._sensor(source) for source in readings if self._short(source.barrier) == barrier}
        others = []
        for read in self._of_short_rules(self._recognizer.result, barrier):
            iri = self._patterns.signals.get(read.name)
            if iri is None:
                others.append(read)
            for trace in (trace for source, trace in sensors.items() if iri and gives(source, iri)):
                trace.limits |= read.limits
                trace.baselines |= read.baselines
                trace.fluents |= read.fluents
        return [*sensors.values(), *others]

    def _sensor(self, source: Source) -> Trace:
        """Its valid readings. Spikes are among them, although the rules never got those."""
        short, valid = self._short, self._recognizer.intake.store.readings[source]
        unit = self._knowledge.site.units.get(source.property, "")
        readings = self._series(valid, valid.frame["value"].to_numpy())
        trace = Trace(short(source.label), short(source.barrier), unit and short(unit), readings)
        judging = self._recognizer.runs.filter(label=source.label, barrier=source.barrier)["name"].unique()
        for name, iri in self._patterns.inputs.items():
            if name in judging:
                trace.fluents |= self._classes_resting_on(name)
                for criterion in criteria(iri, self._knowledge.schema, self._knowledge.site):
                    if criterion.observed in (None, source.property):
                        self._add_limit(trace, source, criterion)
        return trace

    def _classes_resting_on(self, name: str) -> set[str]:
        signs, classes = self._patterns.signs, self._patterns.classes
        return {self._short(classes[event]) for event, own in signs.items() if name in (*own.needed, *own.checks)}

    def _add_limit(self, trace: Trace, source: Source, criterion: Criterion) -> None:
        """A limit that is relative to a baseline is given in the unit of the readings."""
        kind, _, baseline, operator, limit = criterion
        words = f"{self._short(kind)} {operator}"
        if baseline is None:
            trace.limits[f"{words} {limit:g}"] = limit
            return
        trusted = self._recognizer.health.screens[source].trusted
        levels = trusted.levels(baseline)
        name = "baseline" if baseline.is_by_hour else "median"
        trace.baselines[name] = self._series(trusted, levels)
        if baseline.is_ratio:
            trace.limits[f"{words} {limit:g} × {name}"] = self._series(trusted, levels * limit)
        else:
            trace.limits[f"{words} {name} {limit:+g}"] = self._series(trusted, levels + limit)

    def _series(self, readings: Readings, values: np.ndarray) -> pl.DataFrame:
        """A value for each of the `readings`, which is unknown once that reading has gone stale."""
        times, until = readings.times, readings.until
        series = pl.DataFrame({"time": times, "value": pl.Series(values, dtype=pl.Float64, nan_to_null=True)})
        stale = pl.Series(until[:-1][until[:-1] < times[1:]])
        return self._recognizer.intake.scale.decoded(with_gaps(series, stale), "time")

    def _of_short_rules(self, result: Result | None, barrier: str) -> list[Trace]:
        """What the rule engine has traced, with the readings' own kind of time and the names of the classes."""
        classes = self._patterns.classes
        return [
            Trace(
                trace.name,
                barrier,
                "",
                self._retimed(trace.readings),
                {words: own if isinstance(own, float) else self._retimed(own) for words, own in trace.limits.items()},
                {words: self._retimed(own) for words, own in trace.baselines.items()},
                {self._short(classes[name]) for name in trace.fluents if name in classes},
            )
            for trace in (result.traces(barrier) if result else [])
        ]

    def _retimed(self, series: pl.DataFrame) -> pl.DataFrame:
        scale = self._recognizer.intake.scale
        return scale.decoded(series.with_columns(pl.col("time").cast(scale.rules_dtype).to_physical()), "time")
