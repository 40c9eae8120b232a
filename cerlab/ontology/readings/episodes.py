"""Episodes of event classes: runs of readings go to the rule engine, and its intervals come back with evidence."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from cerlab.calculus import Result
from cerlab.core import intervals
from cerlab.core.errors import warn
from cerlab.ontology.owl.rewriting import Branch, fold
from cerlab.ontology.owl.terms import UNNAMED_BARRIER, WW, Atom
from cerlab.ontology.readings.blindness import blind_spots
from cerlab.ontology.readings.evidence import DESCRIBED, INTERVAL, Evidence
from cerlab.ontology.readings.health import EPISODES, Health
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.judging import Judging
from cerlab.ontology.readings.live import LiveReasoner
from cerlab.ontology.readings.micros import NEVER
from cerlab.ontology.readings.onsets import Onsets
from cerlab.ontology.readings.patterns import UNJUDGED, Patterns
from cerlab.ontology.readings.reasoning import STATES, Inputs, Reasoner, states_of
from cerlab.ontology.readings.runs import Runs, tabulate
from cerlab.ontology.readings.signals import Signals
from cerlab.ontology.readings.site import Site
from cerlab.ontology.readings.store import Store


class Recognizer:
    """Follows an intake. If it `is_live`, the rules run on a monitor, and `forget` lets go of what is decided.

    Attributes:
        health: Screens the readings, so that only trusted ones make runs.
        runs: Those of every class that the rules use, as of the last update.
        reasoner: Runs the rules.
        judging: Tells them when an event class cannot be judged.
    """

    SAVED = ("health", "reasoner", "_runs", "_signals", "_episodes", "_decided")

    def __init__(
        self,
        patterns: Patterns,
        params: Mapping[str, float],
        intake: Intake,
        site: Site,
        health: Health,
        *,
        is_live: bool = False,
    ) -> None:
        self.patterns, self.intake, self.site = patterns, intake, site
        self._names = site.names
        self.health = health
        self._runs = {name: Runs(self.health) for name in patterns.inputs}
        self._signals = Signals(patterns.signals, self.health)
        self.runs = tabulate({}, None)
        static = replace(intake.store, readings={}, episodes=None)
        self._facts = {name: self._fact_table(static, atom) for name, atom in patterns.facts.items()}
        said = {name: site.inherited(iri, WW + "needsTwoReadings") for name, iri in patterns.inputs.items()}
        self._needing_two = [name for name, value in said.items() if value == "true"]
        kind = LiveReasoner if is_live else Reasoner
        self.reasoner = kind(patterns, self._facts, params, intake.scale, site.names.shortenings)
        self._evidence, self._onsets = Evidence(patterns, params, intake, site), Onsets(patterns, params, site)
        self.judging = Judging(patterns, intake, site)
        self._episodes = pl.DataFrame(schema=DESCRIBED)  # Of the event classes.
        self._decided = -NEVER  # No episode will begin or end anew before this time.

    @property
    def result(self) -> Result | None:
        """That of the rules, if they ran on all readings at once and there was anything to run them on."""
        return self.reasoner.result

    def update(self) -> pl.DataFrame:
        """Takes in the fresh readings, and gives every episode that is not forgotten. Its times are microseconds."""
        self.health.update()
        for name, own in self._runs.items():
            own.add_class(self.patterns.inputs[name])
        self._signals.update()
        self.runs = tabulate(self._runs, self.intake.now)
        faults = self.health.episodes()
        self._find_events(faults)
        events = self._onsets.postponed(self._episodes, self._episodes).select(EPISODES.names())
        return pl.concat([events, faults]).sort("detected", "kind", "barrier", "sensor")

    def unjudged(self, name: str, barrier: str | None) -> pl.DataFrame:
        """The `start` and `end` of each stretch in which a name in the rules is unknown. It needs a `result`."""
        if self.intake.start is None or self.result is None:
            return pl.DataFrame(schema=STATES)
        given = self.judging.states(self.runs, self.intake.start)
        derived = self.reasoner.states_of_fluent(name + UNJUDGED)
        return pl.concat([given, derived]).filter(name=name + UNJUDGED, barrier=barrier)

    def in_doubt(self) -> list[str]:
        """The episodes that a storm or the like, of which there are the first signs, would undo."""
        return self._onsets.in_doubt(self._episodes, self.runs, self.intake.now or 0)

    def forget(self) -> int:
        """Lets go of the episodes that ended before some time, which it gives. No later reading can change those."""
        reasoner, now = self.reasoner, self.intake.now
        if not isinstance(reasoner, LiveReasoner) or now is None or reasoner.monitor.now is None:
            return self._decided
        settled = self.health.settled(now)
        if self._onsets.read:
            settled = min(settled, self._onsets.earliest(self.runs, reasoner.monitor.decided(settled)))
        decided = reasoner.settle(settled)
        if decided > self._decided:
            self._decided = decided
            ended, lasting = (self._episodes.filter(own) for own in (ends_before(decided), ~ends_before(decided)))
            self._episodes = self._onsets.postponed(lasting, ended)
            for runs in self._runs.values():
                runs.thin_out(decided)
            self._signals.forget(decided)
        self.health.forget(self._decided)
        return self._decided

    def _find_events(self, faults: pl.DataFrame) -> None:
        start, now, runs = self.intake.start, self.intake.now, self._confirmed(self.runs)
        if start is None or now is None:
            return
        barriers = {*self.runs["barrier"].unique(), *(source.barrier for source in self._signals.by_source)}
        if self._facts and UNNAMED_BARRIER in barriers:
            warn(
                f"Some readings have no barrier, so the rules that ask about {', '.join(self._facts)} miss them. "
                "Name their sensors with signals=, or their barrier with barrier=."
            )
        states = [states_of(runs), self.judging.states(self.runs, start), *self._sick(faults)]
        readings = self._signals.table()
        onsets = self._onsets.states(self._episodes)
        for _ in range(len(self._onsets.read) + 1):  # One onset may bring about another.
            self._describe(self.reasoner.run(Inputs(pl.concat([*states, onsets]), readings), start, now), runs)
            given, onsets = onsets, self._onsets.states(self._episodes)
            if onsets.equals(given):
                break

    def _describe(self, found: pl.DataFrame, confirmed: pl.DataFrame) -> None:
        """The runs behind an interval that began before the decided time are gone, and only its end can change."""
        if found.is_empty() and self._episodes.is_empty():
            return
        earlier = self._episodes.filter(pl.col("began") < self._decided).drop("end")
        parts = [earlier.join(found, on=INTERVAL).select(DESCRIBED.names())]
        wanted = found.filter(pl.col("began") >= self._decided)
        if wanted.height:
            parts.append(self._evidence.episodes(wanted, found, self.runs, confirmed))
        self._episodes = pl.concat(parts)

    def _sick(self, faults: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """When each class of sensor faults that the rules ask about holds at a barrier."""
        for name, kinds in self.patterns.faults.items():
            sick = intervals.merge(self.health.once_known(faults.filter(pl.col("kind").is_in(kinds))), ["barrier"])
            yield sick.select(pl.lit(name).alias("name"), "barrier", pl.lit("true").alias("value"), "start", "end")

    def _confirmed(self, runs: pl.DataFrame) -> pl.DataFrame:
        """One reading does not show that something lasts, unless a `max_gap` says for how long it speaks."""
        vouched = [source.label for source, own in self.health.screens.items() if own.trusted.habits.max_gap]
        is_lone = pl.col("holds") & (pl.col("readings") == 1) & pl.col("name").is_in(self._needing_two)
        return runs.filter(~is_lone | pl.col("label").is_in(pl.Series(vouched, dtype=pl.String).implode()))

    def blindness(self, ahead: Store | None = None) -> str | None:
        """An event that the readings cannot show must not pass for calm. `ahead` has the sources of a feed to come."""
        if ahead is None:
            sources = list(self.health.screens)
            untold = {name for name, runs in self._runs.items() if not runs.by_source}
        else:
            sources = list(ahead.readings)
            untold = {name for name, iri in self.patterns.inputs.items() if ahead.members(iri, "observation") is None}
        return blind_spots(self.patterns, self.judging, self.site, sources, untold)

    def warn_if_blind(self, ahead: Store | None = None) -> None:
        if message := self.blindness(ahead):
            warn(message)

    def _fact_table(self, store: Store, atom: Atom) -> pl.DataFrame:
        table = store.answers(fold(Branch(atom.terms, (atom,)), store.tbox), atom.terms).collect(atom.terms)
        return table.with_columns(pl.col(pl.String).replace(self._names.shortenings))


def no_episodes() -> pl.DataFrame:
    return pl.DataFrame(schema=EPISODES)


def ends_before(time: int) -> pl.Expr:
    """Whether an episode's end is known, and lies before a time."""
    return pl.col("end").fill_null(NEVER) < time
