"""Episodes of event classes: runs of readings go to the rule engine, and its intervals come back with evidence."""

from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote

import polars as pl

from cerlab.calculus import recognize
from cerlab.core.errors import warn
from cerlab.ontology.owl.rewriting import Branch, fold
from cerlab.ontology.owl.terms import UNNAMED_BARRIER, Atom
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.runs import Runs, tabulate
from cerlab.ontology.readings.signals import Signals
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.store import Store
from cerlab.ontology.readings.timescale import Timescale
from cerlab.ontology.sparql.relations import EPISODE_IRI

EPISODE_TIMES = ("start", "detected", "end")
_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("episode", "kind", "barrier"), pl.String()),
        **dict.fromkeys(EPISODE_TIMES, pl.Int64()),
        "evidence": pl.List(pl.String),
    }
)


class Recognizer:
    """Follows an intake. It keeps the runs of readings, which are few, and gives all of them to the rules each time."""

    def __init__(self, patterns: Patterns, params: Mapping[str, float], intake: Intake) -> None:
        self._patterns, self._params, self._intake = patterns, params, intake
        self._names = patterns.site.names
        self._runs = {name: Runs(intake) for name in patterns.inputs}
        self._signals = Signals(patterns.signals, intake)
        static = replace(intake.store, readings={}, episodes=None)
        self._facts = {name: self._fact_table(static, atom) for name, atom in patterns.facts.items()}

    def update(self) -> pl.DataFrame:
        """Takes in the fresh readings, and gives every episode so far. Its times are microseconds."""
        for name, own in self._runs.items():
            own.add_class(self._patterns.inputs[name])
        self._signals.update()
        now = self._intake.now
        runs = tabulate(self._runs, now)
        if now is None or (runs.is_empty() and not self._signals.by_source):
            return no_episodes()
        barriers = {*runs["barrier"].unique(), *(source.barrier for source in self._signals.by_source)}
        if self._facts and UNNAMED_BARRIER in barriers:
            warn(f"Some readings have no barrier, and the rules ask about {', '.join(self._facts)}; map them to one.")
        found = self._run_rules(runs, now)
        if found.is_empty():
            return no_episodes()
        episodes = self._with_onsets(self._beside_latest_runs(found, runs.filter("holds")))
        return self._named(episodes, found["barrier"].unique()).sort("detected", "kind", "barrier").collect()

    def warn_if_blind(self, ahead: Store | None = None) -> None:
        """An event that the readings cannot show must not pass for calm. `ahead` has the sources of a feed to come."""
        short, patterns = self._names.short, self._patterns
        if ahead is None:
            unfed = {name for name, runs in self._runs.items() if not runs.by_source}
        else:
            unfed = {name for name, iri in patterns.inputs.items() if ahead.members(iri, "observation") is None}
        unfed |= self._signals.unfed(self._signals.by_source if ahead is None else ahead.readings)
        blind = [short(iri) for name, iri in patterns.classes.items() if patterns.needs[name] & unfed]
        if blind:
            lacking = ", ".join(sorted(short((patterns.inputs | patterns.signals)[name]) for name in unfed))
            warn(f"No reading tells {lacking} (no sensor, or no baseline yet), so {', '.join(blind)} may be missed.")

    def _fact_table(self, store: Store, atom: Atom) -> pl.DataFrame:
        table = store.answers(fold(Branch(atom.terms, (atom,)), store.tbox), atom.terms).collect(atom.terms)
        return table.with_columns(pl.col(pl.String).replace(self._names.shortenings))

    def _run_rules(self, runs: pl.DataFrame, now: int) -> pl.DataFrame:
        """The intervals of the event classes: `fluent`, `barrier`, `began` and `end`."""
        patterns, scale, shortenings = self._patterns, self._intake.scale, self._names.shortenings
        states = _states(runs).with_columns(
            pl.col("barrier").replace(shortenings), pl.col("start", "end").cast(scale.rules_dtype)
        )
        given = states.partition_by("name", as_dict=True, include_key=False)
        inputs = {name: given.get((name,), states.clear().drop("name")) for name in self._runs}
        for name, frame in self._signals.frames().items():
            inputs[name] = frame.with_columns(pl.col("barrier").replace(shortenings)).cast({"time": scale.rules_dtype})
        result = recognize(patterns.rules, inputs, facts=self._facts, params=self._params, end=scale.rules_time(now))
        in_full = {short: iri for iri, short in shortenings.items()}
        return result.intervals.filter(pl.col("fluent").is_in(list(patterns.classes)), value="true").select(
            "fluent",
            barrier=pl.col("args").list.first().replace(in_full),
            began=pl.col("start").cast(scale.rules_dtype).to_physical(),
            end=pl.col("end").cast(scale.rules_dtype).to_physical(),
        )

    def _beside_latest_runs(self, found: pl.DataFrame, runs: pl.DataFrame) -> pl.LazyFrame:
        """Each interval beside the last run to begin by then, of each sensor and class that its rules need."""
        patterns = self._patterns
        series = ["barrier", "name", "property", "label"]
        classes = {name: self._names.short(iri) for name, iri in patterns.inputs.items()}
        described = describe(runs, pl.col("name").replace(classes), patterns.site, self._intake.scale)
        evidence = described.lazy().select(*series, "line", since="start", until="end").sort("since")
        needs = [(fluent, name) for fluent, own in patterns.needs.items() for name in own]
        needed = pl.LazyFrame(needs, {"fluent": pl.String, "name": pl.String}, orient="row")
        needed_series = needed.join(evidence.select(series).unique(), on="name")
        return (
            found.lazy()
            .sort("began")
            .with_columns(previous_end=pl.col("end").shift().over("fluent", "barrier"))
            .join(needed_series, on=["fluent", "barrier"], how="left", maintain_order="left")
            .join_asof(evidence, left_on="began", right_on="since", by=series, check_sortedness=False)
        )

    def _with_onsets(self, latest: pl.LazyFrame) -> pl.LazyFrame:
        """An episode starts when the last of the runs in force as its fluent began did, and after the last episode."""
        patterns, episode = self._patterns, ["fluent", "barrier", "began"]
        began = pl.col("began")
        until = pl.col("until").fill_null(began)
        onset = pl.when(until >= began).then("since").max().over(episode).fill_null(began)
        onset = pl.when(pl.col("fluent").is_in(list(patterns.short))).then(began).otherwise(onset)  # It dates itself.
        reach = {name: patterns.reach.get(iri, 0) for name, iri in patterns.classes.items()}
        lines = pl.col("line").filter(until >= pl.col("start") - pl.col("reach")).drop_nulls().sort()
        return (
            latest.with_columns(start=pl.max_horizontal(onset, "previous_end"), reach=_by_fluent(reach, pl.Int64()))
            .group_by(episode)
            .agg(pl.col("start", "end").first(), evidence=lines)
        )

    def _named(self, episodes: pl.LazyFrame, barriers: pl.Series) -> pl.LazyFrame:
        """With each episode's IRI, its class and the time of its detection."""
        patterns, short = self._patterns, self._names.short
        stems = {name: EPISODE_IRI + quote(short(iri), safe="") for name, iri in patterns.classes.items()}
        places = {barrier: quote(short(barrier), safe="") for barrier in barriers}
        waits = {name: patterns.wait(name, self._params) for name in patterns.classes}
        name = pl.concat_str(
            _by_fluent(stems, pl.String()),
            pl.col("barrier").replace(places),
            self._intake.scale.in_iri(pl.col("began")),
            separator=":",
        )
        return episodes.with_columns(
            episode=name,
            kind=_by_fluent(patterns.classes, pl.String()),
            detected=pl.col("began") + _by_fluent(waits, pl.Int64()),
        ).select(_SCHEMA.names())


def no_episodes() -> pl.DataFrame:
    return pl.DataFrame(schema=_SCHEMA)


def describe(runs: pl.DataFrame, name: pl.Expr, site: Site, scale: Timescale) -> pl.DataFrame:
    """With a `line` such as "AcidicReading: pH 5.4 from inletPh since 2024-03-01 10:00:00"."""
    observed = pl.col("property").replace(site.names.shortenings)
    label = pl.col("label").replace(site.names.shortenings)
    unit = " " + pl.col("property").replace_strict(site.units, default=None, return_dtype=pl.String)
    since = scale.in_words(pl.col("start"))
    line = pl.format("{}: {} {}{} from {} since {}", name, observed, "value", unit.fill_null(""), label, since)
    return runs.with_columns(line=line)


def _by_fluent(values: Mapping[str, object], dtype: pl.DataType) -> pl.Expr:
    return pl.col("fluent").replace_strict(values, return_dtype=dtype)


def _states(runs: pl.DataFrame) -> pl.DataFrame:
    """At each barrier a class is true while any sensor says so, false while all deny it, and else unknown.

    The start and end of each run change two counts: the sensors that affirm, and those seen so far that do not deny.
    """
    place = ["name", "barrier"]
    affirms = pl.col("holds").cast(pl.Int64)
    denies = (~pl.col("holds")).cast(pl.Int64)
    new_sensors = pl.struct(*place, "property", "label").is_first_distinct().cast(pl.Int64)
    starts = runs.select(*place, time="start", affirming=affirms, not_denying=new_sensors - denies)
    ends = runs.select(*place, time="end", affirming=-affirms, not_denying=denies).drop_nulls()
    affirming = pl.col("affirming").cum_sum().over(place)
    not_denying = pl.col("not_denying").cum_sum().over(place)
    value = pl.when(affirming > 0).then(pl.lit("true")).when(not_denying == 0).then(pl.lit("false"))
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
