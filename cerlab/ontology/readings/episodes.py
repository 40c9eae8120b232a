"""Episodes of event classes: runs of readings go to the rule engine, and its intervals come back with evidence."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from urllib.parse import quote

import polars as pl

from cerlab.calculus import recognize
from cerlab.core.errors import warn
from cerlab.ontology.owl.rewriting import Branch, fold
from cerlab.ontology.owl.terms import Atom
from cerlab.ontology.readings.mapping import UNNAMED_BARRIER
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.runs import Feed, Runs, members, tabulate
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.store import Store
from cerlab.ontology.sparql.relations import EPISODE_IRI


class Recognizer:
    """Follows a feed. It keeps the runs of readings, which are few, and gives all of them to the rules each time."""

    def __init__(self, patterns: Patterns, params: Mapping[str, float], feed: Feed) -> None:
        self.patterns, self.params, self.feed, self.names = patterns, params, feed, patterns.site.names
        self.runs = {name: Runs(feed) for name in patterns.inputs}
        static = replace(feed.store, readings={}, episodes=None)
        self.facts = {name: self._fact_table(static, atom) for name, atom in patterns.facts.items()}

    def _fact_table(self, store: Store, atom: Atom) -> pl.DataFrame:
        table = store.answers(fold(Branch(atom.terms, (atom,)), store.tbox), atom.terms).collect(atom.terms)
        return table.with_columns(pl.col(pl.String).replace(self.names.shortenings))

    def update(self) -> pl.DataFrame:
        """Take in the feed's fresh readings, and give every episode so far."""
        patterns, clock = self.patterns, self.feed.clock
        runs = tabulate({name: own.add_class(patterns.inputs[name]) for name, own in self.runs.items()}, self.feed)
        if runs.is_empty():
            return no_episodes(clock)
        if self.facts and UNNAMED_BARRIER in runs["barrier"]:
            warn(f"Some readings have no barrier, and the rules ask about {', '.join(self.facts)}; map them to one.")
        states = _states(runs).with_columns(pl.col("barrier").replace(self.names.shortenings))
        given = states.partition_by("name", as_dict=True, include_key=False)
        inputs = {name: given.get((name,), states.clear().drop("name")) for name in self.runs}
        result = recognize(patterns.rules, inputs, facts=self.facts, params=self.params, end=self.feed.now)
        in_full = {short: iri for iri, short in self.names.shortenings.items()}
        found = result.intervals.filter(pl.col("fluent").is_in(list(patterns.classes)), value="true").select(
            "fluent",
            barrier=pl.col("args").list.first().replace(in_full),
            began=pl.col("start").cast(clock),
            end=pl.col("end").cast(clock),
        )
        return self._episodes(found, runs.filter("holds")) if found.height else no_episodes(clock)

    def warn_if_blind(self, ahead: Store | None = None) -> None:
        """An event that the readings cannot show must not pass for calm. `ahead` has the sources of a feed to come."""
        short, patterns = self.names.short, self.patterns
        unfed = {
            name
            for name, iri in patterns.inputs.items()
            if (members(ahead, iri) is None if ahead else not self.runs[name])
        }
        if blind := [short(iri) for name, iri in patterns.classes.items() if patterns.needs[name] & unfed]:
            lacking = ", ".join(sorted(short(patterns.inputs[name]) for name in unfed))
            warn(f"No reading tells {lacking} (no sensor, or no baseline yet), so {', '.join(blind)} may be missed.")

    def _episodes(self, found: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
        """An episode starts when the last of the runs in force as its fluent began did, and after the last episode."""
        patterns, names, began, episode = self.patterns, self.names, pl.col("began"), ["fluent", "barrier", "began"]
        needs = [(fluent, name) for fluent, own in patterns.needs.items() for name in own]
        series = ["barrier", "name", "property", "label"]
        classes = {name: names.short(iri) for name, iri in patterns.inputs.items()}
        runs = describe(runs, pl.col("name").replace(classes), patterns.site)
        evidence = runs.lazy().select(*series, "line", since="start", until="end").sort("since")
        wanted = pl.LazyFrame(needs, {"fluent": pl.String, "name": pl.String}, orient="row")
        # The latest run of each class and sensor that began by then.
        latest = (
            found.lazy()
            .sort("began")
            .with_columns(earliest=pl.col("end").shift().over("fluent", "barrier"))
            .join(
                wanted.join(evidence.select(series).unique(), on="name"),
                on=["fluent", "barrier"],
                how="left",
                maintain_order="left",
            )
            .join_asof(evidence, left_on="began", right_on="since", by=series, check_sortedness=False)
        )

        def by_class(values: Mapping[str, object], dtype: pl.DataType) -> pl.Expr:
            return pl.col("fluent").replace_strict(values, return_dtype=dtype)

        span = pl.Duration("us")
        reach = by_class({name: patterns.reach.get(iri, timedelta()) for name, iri in patterns.classes.items()}, span)
        wait = by_class({name: patterns.wait(name, self.params) for name in patterns.classes}, span)
        until = pl.col("until").fill_null(began)
        onset = pl.when(until >= began).then("since").max().over(episode).fill_null(began)
        lines = pl.col("line").filter(until >= pl.col("start") - pl.col("reach")).drop_nulls().sort()
        episodes = (
            latest.with_columns(start=pl.max_horizontal(onset, "earliest"), reach=reach)
            .group_by(episode)
            .agg(pl.col("start", "end").first(), evidence=lines)
        )
        places = {barrier: quote(names.short(barrier), safe="") for barrier in found["barrier"].unique()}
        stems = {name: EPISODE_IRI + quote(names.short(iri), safe="") for name, iri in patterns.classes.items()}
        stamp = began.dt.to_string("%Y%m%dT%H%M%S%.f" + "%z" * bool(self.feed.zone))
        name = pl.concat_str(by_class(stems, pl.String()), pl.col("barrier").replace(places), stamp, separator=":")
        episodes = episodes.with_columns(
            episode=name, kind=by_class(patterns.classes, pl.String()), detected=began + wait
        )
        return episodes.select(no_episodes(self.feed.clock).columns).sort("detected", "kind", "barrier").collect()


def no_episodes(clock: pl.DataType) -> pl.DataFrame:
    names, times = (
        dict.fromkeys(("episode", "kind", "barrier"), pl.String),
        dict.fromkeys(("start", "detected", "end"), clock),
    )
    return pl.DataFrame(schema={**names, **times, "evidence": pl.List(pl.String)})


def describe(runs: pl.DataFrame, name: pl.Expr, site: Site) -> pl.DataFrame:
    """With a `line` such as "AcidicReading: pH 5.4 from inletPh since 2024-03-01 10:00:00"."""
    observed, label = (pl.col(column).replace(site.names.shortenings) for column in ("property", "label"))
    unit = " " + pl.col("property").replace_strict(site.units, default=None, return_dtype=pl.String)
    since = pl.col("start").dt.to_string("%F %T%.f" + " %Z" * bool(getattr(runs["start"].dtype, "time_zone", None)))
    line = pl.format("{}: {} {}{} from {} since {}", name, observed, "value", unit.fill_null(""), label, since)
    return runs.with_columns(line=line)


def _states(runs: pl.DataFrame) -> pl.DataFrame:
    """At each barrier a class is true while any sensor says so, false while all deny it, and else unknown."""
    place, holds = ["name", "barrier"], pl.col("holds").cast(pl.Int64)
    new_sensor = pl.struct(*place, "property", "label").is_first_distinct().cast(pl.Int64)
    starts = runs.select(*place, time="start", true=holds, undenied=new_sensor - (1 - holds))
    ends = runs.select(*place, time="end", true=-holds, undenied=1 - holds).drop_nulls()
    true, undenied = (pl.col(count).cum_sum().over(place) for count in ("true", "undenied"))
    value = pl.when(true > 0).then(pl.lit("true")).when(undenied == 0).then(pl.lit("false"))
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
