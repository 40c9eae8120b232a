"""Event classes: their rules go to the rule engine, with classes of readings as input, and come back as episodes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from urllib.parse import quote

import polars as pl
from rdflib import URIRef

from cerlab.calculus import Rules, recognize
from cerlab.durations import to_timedelta
from cerlab.errors import DataError, SourceError, did_you_mean, warn
from cerlab.ontology.relations import EPISODE_IRI
from cerlab.ontology.rewriting import Branch, fold
from cerlab.ontology.runs import Feed, Runs, members
from cerlab.ontology.site import Site
from cerlab.ontology.store import Store
from cerlab.ontology.tbox import TBox
from cerlab.ontology.terms import EPISODE_PROPERTIES, WW, Atom, local_name

_CALL, _FLUENT = r"\b([a-z]\w*)\(", r"\b([a-z]\w*)\(\s*\w+\s*\)\s*=(?![<:\\=])"
_HEAD = r"(?:^|\.)\s*(?:happensAt\(\s*)?([a-z]\w*)"
_FLUENT_HEAD = r"(?:^|\.)\s*(?:initiatedAt|terminatedAt|holdsFor)\(\s*([a-z]\w*)"


def rule_name(iri: str) -> str:
    """`HeavyRainfall` is `heavyRainfall` to a rule."""
    name = re.sub(r"\W", "_", local_name(iri))
    return name[:1].lower() + name[1:]


class Patterns:
    """The rules of all event classes as one event description, and what each name in it stands for."""

    def __init__(self, site: Site, tbox: TBox, classes: set[str], properties: set[str]) -> None:
        texts: dict[str, str] = {}
        for node, rules in sorted(site.graph.subject_objects(URIRef(WW + "rules"))):
            texts[str(node)] = texts.get(str(node), "") + f"{rules}\n"
        self.site, self.classes = site, {rule_name(iri): iri for iri in texts}
        self.inputs: dict[str, str] = {}  # The classes of readings that the rules ask about.
        self.facts: dict[str, Atom] = {}
        self.reach = {iri: to_timedelta(t, "evidenceWithin") for iri, t in site.links(WW + "evidenceWithin").items()}
        code = _uncommented("".join(texts.values()))
        fluents, defined = set(re.findall(_FLUENT, code)), _defined_fluents(texts, classes)
        unknown = set(re.findall(_CALL, code)) - set(re.findall(_HEAD, code)) - defined
        added = ""
        for iri in sorted(classes | properties - EPISODE_PROPERTIES.keys()):
            if (name := rule_name(iri)) not in unknown:
                continue
            if name in self.inputs | self.facts:
                raise DataError(f"Two terms of the ontology are both {name!r} to the rules; rename one.")
            if name not in fluents:
                self.facts[name] = Atom(iri, ("?a", "?b") if iri in properties else ("?a",))
                added += f":- dynamic {name}/{len(self.facts[name].terms)}.\n"
            elif parts := [part for part, sub in self.classes.items() if sub in tbox.below(iri)]:
                goals = "".join(f"holdsFor({part}(B)=true, I{part}), " for part in parts)
                added += f"holdsFor({name}(B)=true, I) :- {goals}union_all([I{', I'.join(parts)}], I).\n"
            elif iri in classes:
                self.inputs[name] = iri
        try:
            self.rules = Rules("".join(texts.values()) + added)
        except SourceError as error:
            for iri, text in texts.items():  # Lines are counted within the annotation.
                if error.line <= text.count("\n"):
                    error.source = f"the rules of {local_name(iri)}"
                    break
                error.line -= text.count("\n")
            raise
        self.needs = {name: self.rules.needs(name) for name in self.classes}
        for name in set().union(*self.needs.values()) - self.inputs.keys():
            hint = did_you_mean(name, map(rule_name, classes))
            raise DataError(f"The rules use {name!r}, which is no class asked for as {name}(Barrier)=true.{hint}")


def _uncommented(rules: str) -> str:
    return re.sub(r"(?s:/\*.*?\*/)|%.*", "", rules)


def _defined_fluents(texts: dict[str, str], classes: set[str]) -> set[str]:
    """All rules share one set of names, so a clash would mix two classes' episodes."""
    owners: dict[str, str] = {}
    for iri, text in texts.items():
        own = set(re.findall(_FLUENT_HEAD, _uncommented(text)))
        if (name := rule_name(iri)) not in own or not re.search(rf"\b{name}\(\s*\w+\s*\)\s*=\s*true", text):
            raise DataError(f"The rules of {local_name(iri)} must define the fluent {name}(Barrier)=true.")
        others = {rule_name(other): other for other in classes - {iri}} | owners
        for name in own & others.keys():
            raise DataError(f"The rules of {local_name(iri)} define {name}, which belongs to <{others[name]}>.")
        owners |= dict.fromkeys(own, iri)
    return set(owners)


class Recognizer:
    """Follows a feed. It keeps the runs of readings, which are few, and gives all of them to the rules each time."""

    def __init__(self, patterns: Patterns, params: Mapping[str, float], feed: Feed) -> None:
        self.patterns, self.params, self.feed = patterns, params, feed
        self.runs = {name: Runs(feed) for name in patterns.inputs}
        static = replace(feed.store, readings={}, episodes=None)
        self.facts = {name: self._fact_table(static, atom) for name, atom in patterns.facts.items()}

    def _fact_table(self, store: Store, atom: Atom) -> pl.DataFrame:
        table = store.answers(fold(Branch(atom.terms, (atom,)), store.tbox), atom.terms).collect(atom.terms)
        return table.with_columns(pl.col(pl.String).replace(self.patterns.site.names.shortenings))

    def update(self) -> pl.DataFrame:
        """Take in the feed's fresh readings, and give every episode so far."""
        patterns, clock, names = self.patterns, self.feed.clock, self.patterns.site.names
        runs = {name: own.add_class(patterns.inputs[name]).table() for name, own in self.runs.items()}
        episodes = [no_episodes(clock)]
        if any(table.height for table in runs.values()):
            inputs = {
                name: _states(table).with_columns(pl.col("barrier").replace(names.shortenings))
                for name, table in runs.items()
            }
            result = recognize(patterns.rules, inputs, facts=self.facts, params=self.params, end=self.feed.now)
            in_full = {short: iri for iri, short in names.shortenings.items()}
            found = result.intervals.filter(pl.col("value") == "true").select(
                "fluent",
                barrier=pl.col("args").list.first().replace(in_full),
                detected=pl.col("start").cast(clock),
                end=pl.col("end").cast(clock),
            )
            for name, iri in patterns.classes.items():
                if (own := found.filter(fluent=name)).height:
                    evidence = [
                        self.described(runs[need], patterns.inputs[need]) for need in sorted(patterns.needs[name])
                    ]
                    episodes.append(self._episodes(own, iri, pl.concat(evidence)).select(episodes[0].columns))
        return pl.concat(episodes).sort("detected", "kind", "barrier")

    def warn_if_blind(self, ahead: Store | None = None) -> None:
        """An event that the readings cannot show must not pass for calm. `ahead` has the sources of a feed to come."""
        names, patterns = self.patterns.site.names, self.patterns
        if ahead:
            unfed = {name for name, iri in patterns.inputs.items() if members(ahead, iri) is None}
        else:
            unfed = {name for name, runs in self.runs.items() if runs.table().is_empty()}
        if blind := [names.short(iri) for name, iri in patterns.classes.items() if patterns.needs[name] & unfed]:
            lacking = ", ".join(sorted(names.short(patterns.inputs[name]) for name in unfed))
            warn(f"No reading tells {lacking} (no sensor, or no baseline yet), so {', '.join(blind)} may be missed.")

    def described(self, runs: pl.DataFrame, concept: str) -> pl.DataFrame:
        """The runs that hold, each with a line of evidence."""
        site = self.patterns.site
        return describe(runs.filter("holds"), pl.lit(site.names.short(concept)), site)

    def _episodes(self, found: pl.DataFrame, iri: str, runs: pl.DataFrame) -> pl.DataFrame:
        """An episode starts when the last of the runs in force at its detection began, and after the last episode."""
        names, detected = self.patterns.site.names, pl.col("detected")
        found = found.sort("detected").with_columns(earliest=pl.col("end").shift().over("barrier"))
        runs = runs.select("barrier", "line", series=pl.struct("name", "label"), since="start", until="end").sort(
            "since"
        )
        # The latest run of each class and sensor that began by the detection.
        latest = found.join(runs.select("barrier", "series").unique(), on="barrier", how="left", maintain_order="left")
        latest = latest.with_columns(pl.col("series").struct.json_encode()).join_asof(
            runs.with_columns(pl.col("series").struct.json_encode()),
            left_on="detected",
            right_on="since",
            by=["barrier", "series"],
            check_sortedness=False,
        )
        until = pl.col("until").fill_null(detected)
        onset = pl.col("since").filter(until >= detected).max().fill_null(detected.first())
        latest = latest.with_columns(start=pl.max_horizontal(onset.over("barrier", "detected"), "earliest"))
        relevant = until >= pl.col("start") - self.patterns.reach.get(iri, timedelta())
        episodes = latest.group_by("barrier", "detected").agg(
            pl.col("start", "end").first(), evidence=pl.col("line").filter(relevant).drop_nulls().sort()
        )
        places = {barrier: quote(names.short(barrier), safe="") for barrier in episodes["barrier"].unique()}
        name = pl.format(
            "{}:{}",
            pl.col("barrier").replace_strict(places),
            detected.dt.to_string("%Y%m%dT%H%M%S%.f" + "%z" * bool(self.feed.zone)),
        )
        return episodes.with_columns(
            kind=pl.lit(iri), episode=f"{EPISODE_IRI}{quote(names.short(iri), safe='')}:" + name
        )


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
    return runs.with_columns(name=name, line=line)


def _states(runs: pl.DataFrame) -> pl.DataFrame:
    """At each barrier a class is true while any sensor says so, false while all deny it, and else unknown."""
    holds, firsts = pl.col("holds").cast(pl.Int64), pl.struct("barrier", "property", "label").is_first_distinct()
    steps = pl.concat([
        runs.select("barrier", time="start", true=holds, open=firsts.cast(pl.Int64) - (1 - holds)),
        runs.select("barrier", time="end", true=-holds, open=1 - holds).drop_nulls(),
    ]).group_by("barrier", "time").sum().sort("barrier", "time")  # fmt: skip
    true, undenied = pl.col("true").cum_sum().over("barrier"), pl.col("open").cum_sum().over("barrier")
    states = steps.select(
        "barrier", start="time", value=pl.when(true > 0).then(pl.lit("true")).when(undenied == 0).then(pl.lit("false"))
    )
    changes = states.filter(pl.col("value").ne_missing(pl.col("value").shift().over("barrier")))
    return (
        changes.with_columns(end=pl.col("start").shift(-1).over("barrier"))
        .drop_nulls("value")
        .select("barrier", "value", "start", "end")
    )
