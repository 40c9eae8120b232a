"""A standing query: what it is about, and which episodes answer it as readings come in."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.time import Duration, to_micros
from cerlab.ontology.owl.terms import OBSERVATION
from cerlab.ontology.readings.episodes import Recognizer, ends_before, no_episodes
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.micros import NEVER
from cerlab.ontology.readings.runs import Runs
from cerlab.ontology.readings.series import SETTLED, Readings
from cerlab.ontology.readings.store import Store
from cerlab.ontology.sparql.solve import solve
from cerlab.ontology.sparql.syntax import Basic, Bind, Call, Group, Query, variables, walk

MATCH = "?"  # A column of the answers, whose name no variable can have.


@dataclass(frozen=True)
class Question:
    """What a user asks of a feed, and what its alerts call that. `hold_off` and `lateness` are microseconds."""

    sparql: str
    name: str
    hold_off: int
    lateness: int

    @staticmethod
    def of(sparql: str, name: str | None, hold_off: Duration, lateness: Duration = "0") -> "Question":
        lengths = {"hold_off": to_micros(hold_off, "hold_off"), "lateness": to_micros(lateness, "lateness")}
        for option, length in lengths.items():
            if length < 0:
                raise DataError(f"{option} cannot be negative.")
        return Question(sparql, name or " ".join(str(sparql).split()), **lengths)


class Findings(NamedTuple):
    """What a standing query has found, less the episodes that were final the last time.

    Attributes:
        episodes: Each has its name in `episode`, the key of the episode or first reading that the query matched in
            `match`, and a `group` that it shares with those that could continue its alert. Its `story` changes
            if its alert must be written anew, as when a sensor behind it turns out to have been stuck. It
            `is_final` if nothing can change it, and `is_in_doubt` if it should not be sent yet.
        answers: The query's columns, with the key that each row is about in `MATCH`.
        store: The data that was asked.
        decided: No further episode will be detected before this time.
    """

    episodes: pl.DataFrame
    answers: pl.DataFrame
    store: Store
    decided: int


class _Asked(NamedTuple):
    """The last answers, which stand for as long as the episodes stay the same."""

    episodes: pl.DataFrame
    answers: pl.DataFrame


class StandingQuery:
    """A query that is asked again whenever its intake has fresh readings.

    Attributes:
        about: "episode", or "observation" for a query about readings.
        asked_classes: The classes that the query asks those to be members of.
        recognizer: Finds the episodes, for a query about those.
    """

    SAVED = ("recognizer", "_runs", "_past")

    def __init__(self, query: Query, knowledge: Knowledge, intake: Intake, *, is_live: bool) -> None:
        _refuse_what_cannot_stand(query)
        self._intake = intake
        self._selected = [column.variable for column in query.select or ()]
        unread = dict.fromkeys(intake.possible_sources(), Readings.none())
        ahead = replace(intake.store, readings=unread, episodes=no_episodes)
        self.about, subjects = self._find_subjects(query, ahead)
        self._keys = [Bind(subject, f"?.subject{number}") for number, subject in enumerate(subjects)]
        self._query = replace(query, select=[*(query.select or ()), *self._keys], distinct=True, named=subjects)
        atoms = [atom for node in walk(query.where) if isinstance(node, Basic) for atom in node.atoms]
        self.asked_classes = [str(own.predicate) for own in atoms if len(own.terms) == 1 and own.terms[0] in subjects]
        self._runs = Runs(intake)
        # Such a query may ask about other episodes than the one that answers it, however old they are.
        classes = [atom.predicate for atom in atoms if len(atom.terms) == 1]
        self._relates = len(subjects) > 1 or any(map(knowledge.schema.tbox.definitions_of, classes))
        self._past = no_episodes()
        self._asked: _Asked | None = None
        self.recognizer = knowledge.recognizer(intake, is_live=is_live) if self.about == "episode" else None
        if self.recognizer:
            self.recognizer.warn_if_blind(ahead)

    def update(self) -> Findings:
        """Takes in the intake's fresh readings."""
        return self._find_episodes(self.recognizer) if self.recognizer else self._find_runs()

    def _find_episodes(self, recognizer: Recognizer) -> Findings:
        episodes = recognizer.update()
        doubtful, decided = recognizer.in_doubt(), recognizer.forget()
        if self._relates:
            episodes = pl.concat([self._past, episodes], rechunk=True)
            self._past, decided = episodes.filter(ends_before(decided)), -NEVER
        store = replace(self._intake.store, readings={}, episodes=lambda: episodes)
        if self._asked is None or not episodes.equals(self._asked.episodes):
            self._asked = _Asked(episodes, self._answers(store))
        answers = self._asked.answers
        found = episodes.filter(pl.col("episode").is_in(answers[MATCH].implode()))
        group = pl.concat_str("kind", "barrier", "sensor", separator=" ", ignore_nulls=True)
        story = pl.concat_str("start", "detected", pl.col("evidence").list.join(" "))
        is_in_doubt = pl.col("episode").is_in(pl.Series(doubtful, dtype=pl.String).implode())
        found = found.with_columns(
            match="episode", group=group, story=story, is_final=ends_before(decided), is_in_doubt=is_in_doubt
        )
        return Findings(found, answers, store, decided)

    def _find_runs(self) -> Findings:
        """Here an episode is an unbroken run of one sensor's readings that all answer the query."""
        store, now = self._intake.store, self._intake.now or 0
        answers = self._answers(store)
        for source in store.readings:
            self._runs.add(source, answers[MATCH])
        group = pl.concat_str("barrier", "property", "label", separator=" ")
        name = group + pl.col("start").cast(pl.String)
        runs = self._runs.table(now).filter("holds")
        # A sensor's first few readings are taken in anew.
        settled = [source for source in self._runs.by_source if self._intake.count_kept(source) >= SETTLED]
        for source in settled:
            self._runs.forget(source, now)
        groups = pl.Series([f"{own.barrier} {own.property} {own.label}" for own in settled], dtype=pl.String)
        is_final = ends_before(now) & group.is_in(groups.implode())
        found = runs.with_columns(episode=name, kind=pl.lit(OBSERVATION), group=group, detected="start", match="key")
        found = found.with_columns(story=pl.lit(""), is_final=is_final, is_in_doubt=False)
        return Findings(found, answers, store, now)

    def _answers(self, store: Store) -> pl.DataFrame:
        solutions = solve(self._query, store)
        values = [solutions.value(key.variable) for key in self._keys]
        kind, dtype = ("text", pl.String()) if self.about == "episode" else ("number", pl.Int64())
        key = pl.coalesce(*(value[self.about] for value in values if self.about in value), pl.lit(None, dtype))
        keyed = solutions.bind(f"?{MATCH}", {kind: key}).where(key.is_not_null())
        return keyed.collect([*self._selected, f"?{MATCH}"])

    def _find_subjects(self, query: Query, store: Store) -> tuple[str, list[str]]:
        """What the query is about, and the variables that stand for that, selected ones first."""
        readings, episodes = [], []
        for name in sorted(variables(query.where), key=lambda name: name not in self._selected):
            alone = Query(query.where, [Bind(name, name)], distinct=True, named=[name])
            kinds = solve(alone, store).value(name)
            if "observation" in kinds:
                readings.append(name)
            if "episode" in kinds:
                episodes.append(name)
        if not readings and not episodes:
            raise DataError("This standing query can never alert: it is about no event class, and no mapped reading.")
        if readings and (episodes or len(readings) > 1):
            raise DataError(
                "A standing query is about one reading at a time, or about episodes. "
                "To relate readings, write an event class with rules."
            )
        return ("observation", readings) if readings else ("episode", episodes)


def _refuse_what_cannot_stand(query: Query) -> None:
    nodes = list(walk(query.where))
    features = {
        "an aggregate": query.is_grouped,
        "OPTIONAL": any(isinstance(node, Group) and node.optional for node in nodes),
        "BOUND": any(isinstance(node, Call) and node.name == "BOUND" for node in nodes),
        "LIMIT or OFFSET": query.limit is not None or query.offset > 0,
    }
    for feature, is_used in features.items():
        if is_used:
            raise DataError(f"A standing query cannot use {feature}: later readings could take an answer back.")
