"""Standing queries: one alert for each episode, the same whether the readings come at once or a few at a time."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import polars as pl

from cerlab.durations import Duration, to_timedelta
from cerlab.errors import DataError, warn
from cerlab.frames import Frame
from cerlab.ontology.alerts import Alert, Sink, sender
from cerlab.ontology.episodes import Recognizer, describe, no_episodes
from cerlab.ontology.runs import Feed, Runs, members
from cerlab.ontology.solve import solve
from cerlab.ontology.store import Readings, Store
from cerlab.ontology.syntax import Basic, Bind, Call, Group, Query, variables, walk
from cerlab.ontology.terms import OBSERVATION, WW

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
        self._matched: dict[object, tuple[str, dict[str, Any]]] = {}  # The class and answer of each episode or run.
        self._made: dict[str, Alert] = {}  # By episode.
        self._current: dict[str, Alert] = {}
        self._raised: dict[str, Alert] = {}
        self._cleared: set[str] = set()
        self._over: dict[str, bool] = {}
        self._on_alert, self._on_clear = map(sender, sinks)

    @property
    def alerts(self) -> pl.DataFrame:
        """Every alert so far, in order of detection."""
        schema: dict[str, Any] = dict.fromkeys(("id", "kind", "plant", "barrier"), pl.String)
        schema |= dict.fromkeys(("start", "detected", "end"), self._feed.clock)
        schema |= dict.fromkeys(("severity", "recipient"), pl.String) | dict.fromkeys(
            ("evidence", "axioms"), pl.List(pl.String)
        )
        return pl.DataFrame(
            {name: [getattr(alert, name) for alert in self._current.values()] for name in schema}, schema
        )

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
        return self._announce()

    def _update(self) -> None:
        """Work out the alerts anew from the feed's fresh readings."""
        episodes = self._episodes() if self._recognizer else self._stretches()
        self._current, self._over = {}, {}
        groups: dict[str, Alert] = {}
        hold_off = pl.col("end") + self._hold_off
        ordered = episodes.sort("detected", "episode").with_columns(
            # Times are compared here, in UTC: Python compares two times of one zone by the wall clock.
            joins=(pl.col("detected") < hold_off.shift().over("group")).fill_null(False),
            over=(hold_off <= self._moment(self._feed.now)).fill_null(False),
        )
        for row in ordered.iter_rows(named=True):
            if row["episode"] not in self._made:
                self._made[row["episode"]] = self._alert(row)
            alert = replace(groups[row["group"]] if row["joins"] else self._made[row["episode"]], end=row["end"])
            groups[row["group"]] = self._current[alert.id] = alert
            self._over[alert.id] = row["over"]

    def _alert(self, row: dict[str, Any]) -> Alert:
        ontology, (kind, answer) = self._ontology, self._matched[row["match"]]
        site, tbox, plant = ontology._site, ontology._tbox, ontology._site.plants.get(row["barrier"])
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
        for id_, alert in self._current.items():
            if id_ not in self._raised:
                self._on_alert(raised := replace(alert, end=None))
                new.append(self._raised.setdefault(id_, raised))
            if self._over[id_] and id_ not in self._cleared:
                self._on_clear(alert)
                self._cleared.add(id_)
        for id_ in sorted(self._raised.keys() - self._current.keys()):
            self._on_clear(replace(self._raised[id_], withdrawn=True))
            self._cleared.discard(id_)
            warn(f"The {self._raised.pop(id_).kind} alert {id_} is withdrawn: its rules depend on what comes later.")
        return new

    def _episodes(self) -> pl.DataFrame:
        assert self._recognizer
        episodes = self._recognizer.update()
        store = replace(self._feed.store, readings={}, episodes=lambda: episodes)
        answers = self._answers(store)
        kinds = dict(episodes.select("episode", "kind").iter_rows())
        self._note(store, {episode: kinds[episode] for episode in answers["?"] if episode in kinds}, answers, "episode")
        group = pl.concat_str("kind", "barrier", separator=" ")
        return episodes.filter(pl.col("episode").is_in(answers["?"].implode())).with_columns(
            match="episode", group=group
        )

    def _stretches(self) -> pl.DataFrame:
        """An unbroken run of one sensor's readings that all answer the query is an episode."""
        feed, site = self._feed, self._ontology._site
        answers = self._answers(feed.store)
        for source in feed.store.readings:
            self._runs.add(source, answers["?"])
        runs = self._runs.table().filter("holds")
        self._note(feed.store, dict.fromkeys(runs["key"], OBSERVATION), answers, "observation")
        kinds = pl.Series([site.names.short(self._matched[key][0]) for key in runs["key"]], dtype=pl.String)
        group = pl.concat_str("barrier", "property", "label", separator=" ")
        return describe(runs, pl.lit(kinds), site).with_columns(
            episode=group + pl.col("start").dt.epoch("us").cast(pl.String),
            detected="start", evidence=pl.concat_list("line"), match="key", group=group,
        )  # fmt: skip

    def _answers(self, store: Store) -> pl.DataFrame:
        """The query's columns, with the key of the episode or reading that each row is about as "?"."""
        solutions, kind = solve(self._query, store), "observation" if self._about_readings else "episode"
        keys = [solutions.value(f"?.subject{number}").get(kind) for number in range(len(self._subjects))]
        nothing = pl.lit(None, pl.Int64 if self._about_readings else pl.String)
        key = pl.coalesce(*(key for key in keys if key is not None), nothing)
        keyed = solutions.bind("??", {"number" if self._about_readings else "text": key}).where(key.is_not_null())
        return keyed.collect([*self._selected, "??"])

    def _note(self, store: Store, individuals: dict[Any, str], answers: pl.DataFrame, kind: str) -> None:
        """Find the most specific class and first answer of each new match."""
        if not (new := {key: [own] for key, own in individuals.items() if key not in self._matched}):
            return
        tbox = self._ontology._tbox
        for concept in sorted(name for name in self._ontology._classes if tbox.definitions_of(name)):
            found = members(store, concept, kind)
            for key in found.filter(found.is_in(list(new))) if found is not None else ():
                new[key].append(concept)
        for row in answers.filter(pl.col("?").is_in(list(new))).unique("?", keep="first").iter_rows(named=True):
            classes = new[key := row.pop("?")]
            asked = [own for own in classes if any(tbox.implies(own, name) for name in self._asked)] or classes
            self._matched[key] = min(asked, key=lambda own: sum(tbox.implies(other, own) for other in asked)), row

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
