"""Standing queries: one alert for each episode, the same whether the readings come at once or a few at a time."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, warn
from cerlab.core.time import Duration, to_timedelta
from cerlab.ontology.alerts import Alert, Sink, sender
from cerlab.ontology.owl.terms import OBSERVATION, WW
from cerlab.ontology.readings.episodes import Recognizer, describe, no_episodes
from cerlab.ontology.readings.runs import Feed, Runs, members
from cerlab.ontology.readings.store import Readings, Store
from cerlab.ontology.sparql.solve import solve
from cerlab.ontology.sparql.syntax import Basic, Bind, Call, Group, Query, variables, walk

if TYPE_CHECKING:
    from cerlab.ontology.model import Ontology

_INSTANT = timedelta(microseconds=1)


class Watch:
    """A standing query; see `Ontology.watch`."""

    def __init__(
        self,
        ontology: "Ontology",
        query: Query,
        feed: Feed,
        name: str,
        sinks: tuple[Sink, Sink] = (None, None),
        hold_off: Duration = "0",
        lateness: Duration = "0",
    ) -> None:
        self._ontology, self._feed, self._name = ontology, feed, name
        self._hold_off, self._lateness = to_timedelta(hold_off, "hold_off"), to_timedelta(lateness, "lateness")
        if min(self._hold_off, self._lateness) < timedelta():
            raise DataError("hold_off and lateness cannot be negative.")
        self._selected = [column.variable for column in query.select or ()]
        empty = Readings(pl.DataFrame(schema={"key": pl.Int64, "time": feed.clock, "value": pl.Float64}))
        sources = [source for validator in feed.validators for source in validator.possible_sources()]
        ahead = replace(feed.store, readings=dict.fromkeys(sources, empty), episodes=lambda: no_episodes(feed.clock))
        self._subjects, self._about_readings = self._find_subjects(query, ahead)
        hidden = [Bind(subject, f"?.subject{number}") for number, subject in enumerate(self._subjects)]
        self._query = replace(query, select=[*(query.select or ()), *hidden], distinct=True, named=self._subjects)
        patterns = [node for node in walk(query.where) if isinstance(node, Basic)]
        self._asked = [
            str(a.predicate) for p in patterns for a in p.atoms if len(a.terms) == 1 and a.terms[0] in self._subjects
        ]
        self._recognizer = None if self._about_readings else Recognizer(ontology._patterns, ontology._rule_params, feed)
        if self._recognizer:
            self._recognizer.warn_if_blind(ahead)
        self._runs, self._waiting = Runs(feed), feed.validators[0].stamp(feed.validators[0].table.clear(), feed.zone)
        # An alert goes by the name of its first episode.
        self._states = pl.DataFrame(schema={"episode": pl.String, "end": feed.clock, "over": pl.Boolean})
        self._current: dict[str, Alert] = {}
        self._unsent: dict[str, tuple[Alert, bool]] = {}  # Each alert that has changed, and whether it is over.
        self._sent: dict[str, bool] = {}  # Whether it has been cleared too.
        self._on_alert, self._on_clear = map(sender, sinks)

    @property
    def alerts(self) -> pl.DataFrame:
        """Every alert so far, in order of detection."""
        schema: dict[str, Any] = dict.fromkeys(("id", "kind", "plant", "barrier"), pl.String)
        schema |= dict.fromkeys(("start", "detected", "end"), self._feed.clock)
        schema |= dict.fromkeys(("severity", "recipient"), pl.String) | dict.fromkeys(
            ("evidence", "axioms"), pl.List(pl.String)
        )
        alerts = [self._current[episode] for episode in self._states["episode"]]
        return pl.DataFrame({name: [getattr(alert, name) for alert in alerts] for name in schema}, schema)

    @property
    def rejected(self) -> pl.DataFrame:
        """The readings that were invalid or came too late, with reasons."""
        return self._feed.rejected

    def push(self, rows: Frame | dict[str, Any] | list[dict[str, Any]]) -> list[Alert]:
        """Take more rows, with the columns of the mapping's table, and return the new alerts."""
        validator, time = self._feed.validators[0], pl.col("|time")
        rows = validator.tabulate(rows) if isinstance(rows, dict | list) else rows
        stamped = validator.stamp(rows, self._feed.zone).drop(validator.mapping.time)
        late = time.is_null() | (time <= self._moment(self._feed.now)).fill_null(False)
        self._feed.reject_late(overdue := stamped.filter(late))
        if overdue.height:
            warn("Rows with no valid time, or whose time had passed, are in Watch.rejected. lateness= waits longer.")
        if not (stamped := stamped.filter(~late)).height:
            return self._announce()
        self._waiting = pl.concat([self._waiting, stamped], how="diagonal_relaxed") if self._waiting.height else stamped
        # One wide row is all there is for its time; otherwise more may follow until a later time is seen.
        margin = self._lateness + _INSTANT * bool(validator.mapping.tag or validator.by_barrier or self._lateness)
        return self._advance(self._waiting.select(time.max() - margin).item())

    def advance(self, time: datetime) -> list[Alert]:
        """Declare that all rows up to this time have come, so that timers run on while a feed is silent."""
        if not isinstance(time, datetime) or (time.tzinfo is None) != (self._feed.zone is None):
            raise DataError("advance takes a datetime, with a zone if the readings have one.")
        return self._advance(time)

    def close(self) -> list[Alert]:
        """Take in the rows that were held back for late ones."""
        return self._advance(self._waiting["|time"].max()) if self._waiting.height else self._announce()  # type: ignore[arg-type]

    def replay(self, step: Duration) -> Iterator[Alert]:
        """Push the mapping's own table in time order, a step at a time, and yield each alert as it is raised."""
        validator = self._feed.validators[0]
        if (micros := to_timedelta(step, "step") // _INSTANT) <= 0:
            raise DataError("step must be longer than zero.")
        table = validator.table.with_columns((validator.times(validator.table).dt.epoch("us") // micros).alias("|step"))
        for part in table.sort("|step", maintain_order=True).partition_by("|step", include_key=False):
            yield from self.push(part)
        yield from self.close()

    def _moment(self, time: datetime | None) -> pl.Expr:
        return pl.lit(time).cast(self._feed.clock)

    def _advance(self, now: datetime) -> list[Alert]:
        if self._feed.now is None or pl.select(self._moment(now) > self._moment(self._feed.now)).item():
            ready = pl.col("|time") <= self._moment(now)
            self._feed.extend([self._waiting.filter(ready)], now)
            self._waiting = self._waiting.filter(~ready)
            self._update()
            self._feed.warn_of_strangers()
        return self._announce()

    def _update(self) -> None:
        """Take in the feed's fresh readings. Polars compares all episodes; Python sees only those that changed."""
        store, episodes, answers = self._episodes() if self._recognizer else self._stretches()
        # Times are compared here, in UTC: Python compares two times of one zone by the wall clock.
        quiet_from, first = pl.col("end") + self._hold_off, pl.col("first")
        states = (
            episodes.sort("detected", "episode")
            .with_columns(first=(pl.col("detected") >= quiet_from.shift().over("group")).fill_null(True))
            .with_columns(number=first.cum_sum().over("group"))
            .with_columns(pl.col("end").last().over("group", "number"))
            .filter(first)
            .with_columns(over=(quiet_from <= self._moment(self._feed.now)).fill_null(False))
        )
        before = self._states
        self._add_alerts(states.join(before, on="episode", how="anti"), store, answers)
        for episode in before.join(states, on="episode", how="anti")["episode"].sort():
            self._unsent[episode] = replace(self._current.pop(episode), end=None, withdrawn=True), False
        self._states = states.select(before.columns)
        changed = self._states.join(before, on=before.columns, how="anti", nulls_equal=True, maintain_order="left")
        for episode, end, over in changed.iter_rows():
            self._current[episode] = replace(self._current[episode], end=end)
            self._unsent[episode] = self._current[episode], over

    def _add_alerts(self, new: pl.DataFrame, store: Store, answers: pl.DataFrame) -> None:
        """Make the alerts of new episodes, each with its most specific class and its first answer."""
        if new.is_empty():
            return
        site, tbox, matches = self._ontology._site, self._ontology._tbox, new["match"].implode()
        classes = {match: [kind] for match, kind in new.select("match", "kind").iter_rows()}
        for concept in sorted(name for name in self._ontology._classes if tbox.definitions_of(name)):
            found = members(store, concept, "observation" if self._about_readings else "episode")
            for match in found.filter(found.is_in(matches)) if found is not None else ():
                classes[match].append(concept)
        new = new.with_columns(kind=pl.Series([self._most_specific(own) for own in classes.values()]))
        if self._about_readings:
            new = describe(new, pl.col("kind").replace(site.names.shortenings), site)
            new = new.with_columns(evidence=pl.concat_list("line"))
        firsts = answers.filter(pl.col("?").is_in(matches)).unique("?", keep="first")
        by_match = {answer.pop("?"): answer for answer in firsts.iter_rows(named=True)}
        for row in new.iter_rows(named=True):
            self._current[row["episode"]] = self._alert(row, by_match[row["match"]])

    def _most_specific(self, classes: list[str]) -> str:
        implies = self._ontology._tbox.implies
        asked = [own for own in classes if any(implies(own, name) for name in self._asked)] or classes
        return min(asked, key=lambda own: sum(implies(other, own) for other in asked))

    def _alert(self, row: dict[str, Any], answer: dict[str, Any]) -> Alert:
        site, tbox, kind = self._ontology._site, self._ontology._tbox, row["kind"]
        plant = site.plants.get(row["barrier"])
        chains = [tbox.below(asked).get(kind, ()) for asked in self._asked]
        chains += [
            (d.axiom,) for d in tbox.definitions if any(d.concept == sub for sub, _ in tbox.subconcepts.get(kind, ()))
        ]
        return Alert(
            hashlib.sha256(f"{self._name}\n{row['episode']}".encode()).hexdigest()[:16],
            self._name,
            site.names.short(kind),
            plant and site.names.short(plant),
            site.names.short(row["barrier"]),
            row["start"],
            row["detected"],
            row["end"],
            site.inherited(kind, WW + "severity"),
            site.inherited(kind, WW + "recipient"),
            row["evidence"],
            list(dict.fromkeys(axiom for chain in chains for axiom in chain)),
            answer,
        )

    def _announce(self) -> list[Alert]:
        """An alert counts as sent only once its sink has returned, so a failure is tried again with the next push."""
        new = []
        for episode, (alert, over) in list(self._unsent.items()):
            if alert.withdrawn and episode in self._sent:
                self._on_clear(alert)
                del self._sent[episode]
                warn(f"The {alert.kind} alert {alert.id} is withdrawn: later readings show that it was wrong.")
            if not alert.withdrawn and episode not in self._sent:
                self._on_alert(raised := replace(alert, end=None))
                self._sent[episode] = False
                new.append(raised)
            if over and not self._sent[episode]:
                self._on_clear(alert)
                self._sent[episode] = True
            del self._unsent[episode]
        return new

    def _episodes(self) -> tuple[Store, pl.DataFrame, pl.DataFrame]:
        """The store that was asked, the episodes that answer the query, and the answers."""
        assert self._recognizer
        episodes = self._recognizer.update()
        store = replace(self._feed.store, readings={}, episodes=lambda: episodes)
        answers = self._answers(store)
        found = episodes.filter(pl.col("episode").is_in(answers["?"].implode()))
        return (
            store,
            found.with_columns(match="episode", group=pl.concat_str("kind", "barrier", separator=" ")),
            answers,
        )

    def _stretches(self) -> tuple[Store, pl.DataFrame, pl.DataFrame]:
        """Likewise, where an episode is an unbroken run of one sensor's readings that all answer the query."""
        answers = self._answers(store := self._feed.store)
        for source in store.readings:
            self._runs.add(source, answers["?"])
        group = pl.concat_str("barrier", "property", "label", separator=" ")
        episode = group + pl.col("start").dt.epoch("us").cast(pl.String)
        runs = self._runs.table().filter("holds").with_columns(episode=episode, kind=pl.lit(OBSERVATION), group=group)
        return store, runs.with_columns(detected="start", match="key"), answers

    def _answers(self, store: Store) -> pl.DataFrame:
        """The query's columns, with the key of the episode or reading that each row is about as "?"."""
        solutions, kind = solve(self._query, store), "observation" if self._about_readings else "episode"
        keys = [solutions.value(f"?.subject{number}").get(kind) for number in range(len(self._subjects))]
        nothing = pl.lit(None, pl.Int64 if self._about_readings else pl.String)
        key = pl.coalesce(*(key for key in keys if key is not None), nothing)
        keyed = solutions.bind("??", {"number" if self._about_readings else "text": key}).where(key.is_not_null())
        return keyed.collect([*self._selected, "??"])

    def _find_subjects(self, query: Query, store: Store) -> tuple[list[str], bool]:
        """The variables that stand for episodes or readings, selected ones first, and which of the two."""
        nodes = list(walk(query.where))
        refused = {
            "an aggregate": query.is_grouped,
            "OPTIONAL": any(isinstance(node, Group) and node.optional for node in nodes),
            "BOUND": any(isinstance(node, Call) and node.name == "BOUND" for node in nodes),
            "LIMIT or OFFSET": query.limit is not None or query.offset,
        }
        for feature in (feature for feature, used in refused.items() if used):
            raise DataError(f"A standing query cannot use {feature}: later readings could take an answer back.")
        names = sorted(variables(query.where), key=lambda name: name not in self._selected)
        kinds = {
            name: solve(Query(query.where, [Bind(name, name)], distinct=True, named=[name]), store).value(name)
            for name in names
        }
        readings, episodes = ([name for name in names if kind in kinds[name]] for kind in ("observation", "episode"))
        if not readings and not episodes:
            raise DataError("This standing query can never alert: it is about no event class, and no mapped reading.")
        if readings and (episodes or len(readings) > 1):
            raise DataError(
                "A standing query is about one reading at a time, or about episodes. "
                "To relate readings, write an event class with rules."
            )
        return readings or episodes, bool(readings)
