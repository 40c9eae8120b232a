"""Episodes of event classes: runs of readings go to the rule engine, and its intervals come back with evidence."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from urllib.parse import quote

import polars as pl

from cerlab.calculus import Result, recognize
from cerlab.core import intervals
from cerlab.core.errors import warn
from cerlab.ontology.owl.rewriting import Branch, fold
from cerlab.ontology.owl.terms import UNNAMED_BARRIER, WW, Atom
from cerlab.ontology.readings.health import EPISODES, Health
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.patterns import Patterns
from cerlab.ontology.readings.runs import Runs, tabulate
from cerlab.ontology.readings.signals import Signals
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.sources import Source
from cerlab.ontology.readings.store import Store
from cerlab.ontology.readings.timescale import Timescale
from cerlab.ontology.sparql.relations import EPISODE_IRI

NOT_CHECKED = "Not checked: "
_DIGITS = 7  # Of a reading in a line of evidence. A converted one has many more.


class Recognizer:
    """Follows an intake. It keeps the runs of readings, which are few, and gives all of them to the rules each time.

    Attributes:
        health: Screens the readings, so that only trusted ones make runs.
        runs: Those of every class that the rules use, as of the last update.
        result: That of the rules, if there was anything to run them on.
    """

    def __init__(self, patterns: Patterns, params: Mapping[str, float], intake: Intake, site: Site) -> None:
        self.patterns, self._params, self.intake, self.site = patterns, params, intake, site
        self._names = site.names
        self.health = Health(intake, site)
        self._runs = {name: Runs(self.health) for name in patterns.inputs}
        self._signals = Signals(patterns.signals, self.health)
        self.runs = tabulate({}, None)
        self.result: Result | None = None
        static = replace(intake.store, readings={}, episodes=None)
        self._facts = {name: self._fact_table(static, atom) for name, atom in patterns.facts.items()}
        said = {name: site.inherited(iri, WW + "needsTwoReadings") for name, iri in patterns.inputs.items()}
        self._needing_two = [name for name, value in said.items() if value == "true"]

    def update(self) -> pl.DataFrame:
        """Takes in the fresh readings, and gives every episode so far. Its times are microseconds."""
        self.health.update()
        for name, own in self._runs.items():
            own.add_class(self.patterns.inputs[name])
        self._signals.update()
        self.runs = tabulate(self._runs, self.intake.now)
        faults = self.health.episodes()
        return pl.concat([self._events(faults), faults]).sort("detected", "kind", "barrier", "sensor")

    def _events(self, faults: pl.DataFrame) -> pl.DataFrame:
        now, runs = self.intake.now, self._confirmed(self.runs)
        if now is None or (runs.is_empty() and not self._signals.by_source and not self.patterns.faults):
            return no_episodes()
        barriers = {*self.runs["barrier"].unique(), *(source.barrier for source in self._signals.by_source)}
        if self._facts and UNNAMED_BARRIER in barriers:
            warn(f"Some readings have no barrier, and the rules ask about {', '.join(self._facts)}; map them to one.")
        found = self._run_rules(runs, faults, now)
        if found.is_empty():
            return no_episodes()
        episodes = self._with_onsets(self._beside_latest_runs(found, runs.filter("holds")))
        return self._named(self._with_unmade_checks(episodes, found), found["barrier"].unique()).collect()

    def _confirmed(self, runs: pl.DataFrame) -> pl.DataFrame:
        """One reading does not show that something lasts, unless a `max_gap` says for how long it speaks."""
        vouched = [source.label for source, own in self.health.screens.items() if own.trusted.habits.max_gap]
        is_lone = pl.col("holds") & (pl.col("readings") == 1) & pl.col("name").is_in(self._needing_two)
        return runs.filter(~is_lone | pl.col("label").is_in(pl.Series(vouched, dtype=pl.String).implode()))

    def blindness(self, ahead: Store | None = None) -> str | None:
        """An event that the readings cannot show must not pass for calm. `ahead` has the sources of a feed to come."""
        sources = list(self.health.screens if ahead is None else ahead.readings)
        return " ".join(filter(None, [self._unfed(ahead), *self._split_rules(sources)])) or None

    def _split_rules(self, sources: list[Source]) -> Iterator[str]:
        """A short rule is about one barrier, where it would take a storm at another for no storm."""
        patterns = self.patterns
        for rule, names in patterns.named_together():
            places = {name: {own.barrier for own in sources if patterns.can_tell(own, name)} for name in names}
            fed = {name: barriers for name, barriers in places.items() if barriers}
            if fed and not set.intersection(*fed.values()):
                wanted = " and ".join(sorted({self.subject_of(name) for name in fed}))
                yield f"No one barrier has {wanted}, and the rule for {rule} sees only one barrier at a time."

    def _unfed(self, ahead: Store | None) -> str | None:
        short, patterns = self._names.short, self.patterns
        if ahead is None:
            unfed = {name for name, runs in self._runs.items() if not runs.by_source}
        else:
            unfed = {name for name, iri in patterns.inputs.items() if ahead.members(iri, "observation") is None}
        unfed |= self._signals.unfed(self._signals.by_source if ahead is None else ahead.readings)
        blind, unchecked, lacking = [], [], set()
        for name, signs in patterns.signs.items():
            if unfed.intersection(signs.needed):
                blind.append(short(patterns.classes[name]))
                lacking |= unfed.intersection(signs.needed)
            elif unfed.intersection(signs.checks):
                unchecked.append(short(patterns.classes[name]))
                lacking |= unfed.intersection(signs.checks)
        if not lacking:
            return None
        terms = ", ".join(sorted(short((patterns.inputs | patterns.signals)[name]) for name in lacking))
        results = [f"{', '.join(blind)} may be missed"] if blind else []
        results += [f"some checks of {', '.join(unchecked)} are not made"] if unchecked else []
        return f"No reading tells {terms} (no sensor, or no baseline yet), so {' and '.join(results)}."

    def warn_if_blind(self, ahead: Store | None = None) -> None:
        if message := self.blindness(ahead):
            warn(message)

    def _fact_table(self, store: Store, atom: Atom) -> pl.DataFrame:
        table = store.answers(fold(Branch(atom.terms, (atom,)), store.tbox), atom.terms).collect(atom.terms)
        return table.with_columns(pl.col(pl.String).replace(self._names.shortenings))

    def _run_rules(self, runs: pl.DataFrame, faults: pl.DataFrame, now: int) -> pl.DataFrame:
        """The intervals of the event classes: `fluent`, `barrier`, `began` and `end`."""
        patterns, scale, shortenings = self.patterns, self.intake.scale, self._names.shortenings
        states = _states(runs).with_columns(
            pl.col("barrier").replace(shortenings), pl.col("start", "end").cast(scale.rules_dtype)
        )
        given = states.partition_by("name", as_dict=True, include_key=False)
        inputs = {name: given.get((name,), states.clear().drop("name")) for name in self._runs}
        for name, frame in self._signals.frames().items():
            inputs[name] = frame.with_columns(pl.col("barrier").replace(shortenings)).cast({"time": scale.rules_dtype})
        for name, kinds in patterns.faults.items():
            sick = intervals.merge(faults.filter(pl.col("kind").is_in(kinds)), ["barrier"])
            inputs[name] = sick.select(
                pl.col("barrier").replace(shortenings), pl.col("start", "end").cast(scale.rules_dtype)
            )
        result = recognize(patterns.rules, inputs, facts=self._facts, params=self._params, end=scale.rules_time(now))
        self.result = result
        in_full = {short: iri for iri, short in shortenings.items()}
        return result.intervals.filter(pl.col("fluent").is_in(list(patterns.classes)), value="true").select(
            "fluent",
            barrier=pl.col("args").list.first().replace(in_full),
            began=pl.col("start").cast(scale.rules_dtype).to_physical(),
            end=pl.col("end").cast(scale.rules_dtype).to_physical(),
        )

    def _beside_latest_runs(self, found: pl.DataFrame, runs: pl.DataFrame) -> pl.LazyFrame:
        """Each interval beside the last run to begin by then, of each sensor and class that its rules need."""
        patterns = self.patterns
        series = ["barrier", "name", "property", "label"]
        classes = {name: self._names.short(iri) for name, iri in patterns.inputs.items()}
        described = describe(runs, pl.col("name").replace(classes), self.site, self.intake.scale)
        evidence = described.lazy().select(*series, "line", since="start", until="end").sort("since")
        needs = [
            (fluent, name, not signs.opening or name in signs.opening)
            for fluent, signs in patterns.signs.items()
            for name in (*signs.needed, *signs.confirming)
        ]
        needed = pl.LazyFrame(needs, {"fluent": pl.String, "name": pl.String, "opens": pl.Boolean}, orient="row")
        needed_series = needed.join(evidence.select(series).unique(), on="name")
        return (
            self._with_previous_ends(found.lazy().sort("began"))
            .join(needed_series, on=["fluent", "barrier"], how="left", maintain_order="left")
            .join_asof(evidence, left_on="began", right_on="since", by=series, check_sortedness=False)
        )

    def _with_previous_ends(self, found: pl.LazyFrame) -> pl.LazyFrame:
        """With the last end at each interval's barrier of its own fluent, or of one that it takes over from."""
        classes = self.patterns.classes
        pairs = [
            (fluent, earlier)
            for fluent, iri in classes.items()
            for earlier, other in classes.items()
            if other in (iri, *self.site.all_links(iri, "takesOverFrom"))
        ]
        followers = pl.LazyFrame(pairs, {"follower": pl.String, "fluent": pl.String}, orient="row")
        ends = found.join(followers, on="fluent").select("barrier", fluent="follower", previous_end="end")
        ends = ends.drop_nulls().sort("previous_end")
        by = ["fluent", "barrier"]
        return found.join_asof(ends, left_on="began", right_on="previous_end", by=by, check_sortedness=False)

    def _with_unmade_checks(self, episodes: pl.LazyFrame, found: pl.DataFrame) -> pl.LazyFrame:
        """With a line of evidence for each check that no trusted reading could make when an episode was detected."""
        patterns, short = self.patterns, self._names.short
        checks = [
            (
                fluent,
                name,
                f"{NOT_CHECKED}{short(patterns.inputs[name])}, for lack of {self.subject_of(name)} to judge by",
            )
            for fluent, signs in patterns.signs.items()
            for name in signs.checks
        ]
        wanted = pl.LazyFrame(checks, dict.fromkeys(("fluent", "name", "line"), pl.String), orient="row")
        episode, began = ["fluent", "barrier", "began"], pl.col("began")
        known_until = pl.col("end").fill_null(self.intake.now).cum_max().over("name", "barrier")
        known = self.runs.lazy().sort("start").select("name", "barrier", since="start", until=known_until)
        unmade = (
            found.lazy()
            .join(wanted, on="fluent")
            .sort("began")
            .join_asof(known, left_on="began", right_on="since", by=["name", "barrier"], check_sortedness=False)
            .filter((pl.col("until") < began).fill_null(True))
            .group_by(episode)
            .agg(unmade=pl.col("line").sort())
        )
        evidence = pl.concat_list("evidence", pl.col("unmade").fill_null([]))
        return episodes.join(unmade, on=episode, how="left").with_columns(evidence=evidence)

    def subject_of(self, name: str) -> str:
        """What an input of the rules is about, such as "pH readings"."""
        iris = self.patterns.subjects[name] if name in self.patterns.inputs else [self.patterns.signals[name]]
        return " ".join([" or ".join(map(self._names.short, iris)), "readings"]).strip()

    def _with_onsets(self, latest: pl.LazyFrame) -> pl.LazyFrame:
        """An episode starts when the last of the runs in force as its fluent began did, and after the last episode."""
        patterns, episode = self.patterns, ["fluent", "barrier", "began"]
        began = pl.col("began")
        until = pl.col("until").fill_null(began)
        onset = pl.when(pl.col("opens") & (until >= began)).then("since").max().over(episode).fill_null(began)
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
        patterns, short = self.patterns, self._names.short
        stems = {name: EPISODE_IRI + quote(short(iri), safe="") for name, iri in patterns.classes.items()}
        places = {barrier: quote(short(barrier), safe="") for barrier in barriers}
        waits = {name: patterns.wait(name, self._params) for name in patterns.classes}
        name = pl.concat_str(
            _by_fluent(stems, pl.String()),
            pl.col("barrier").replace(places),
            self.intake.scale.in_iri(pl.col("began")),
            separator=":",
        )
        return episodes.with_columns(
            episode=name,
            sensor=pl.lit(None, pl.String),
            kind=_by_fluent(patterns.classes, pl.String()),
            detected=pl.col("began") + _by_fluent(waits, pl.Int64()),
        ).select(EPISODES.names())


def no_episodes() -> pl.DataFrame:
    return pl.DataFrame(schema=EPISODES)


def describe(runs: pl.DataFrame, name: pl.Expr, site: Site, scale: Timescale) -> pl.DataFrame:
    """With a `line` such as "AcidicReading: pH 5.4 from inletPh since 2024-03-01 10:00:00"."""
    observed = pl.col("property").replace(site.names.shortenings)
    label = pl.col("label").replace(site.names.shortenings)
    unit = " " + pl.col("property").replace_strict(site.units, default=None, return_dtype=pl.String)
    value = pl.col("value").round_sig_figs(_DIGITS)
    since = scale.in_words(pl.col("start"))
    line = pl.format("{}: {} {}{} from {} since {}", name, observed, value, unit.fill_null(""), label, since)
    return runs.with_columns(line=line)


def _by_fluent(values: Mapping[str, object], dtype: pl.DataType) -> pl.Expr:
    return pl.col("fluent").replace_strict(values, return_dtype=dtype)


def _states(runs: pl.DataFrame) -> pl.DataFrame:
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
