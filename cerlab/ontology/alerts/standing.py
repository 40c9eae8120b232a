"""A standing query: what it is about, and which episodes answer it as readings come in."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from cerlab.core.errors import DataError
from cerlab.ontology.owl.terms import OBSERVATION
from cerlab.ontology.readings.episodes import Recognizer, no_episodes
from cerlab.ontology.readings.intake import Intake
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.runs import Runs
from cerlab.ontology.readings.series import Readings
from cerlab.ontology.readings.store import Store
from cerlab.ontology.sparql.solve import solve
from cerlab.ontology.sparql.syntax import Basic, Bind, Call, Group, Query, variables, walk

MATCH = "?"  # A column of the answers, whose name no variable can have.


class Findings(NamedTuple):
    """What a standing query has found so far.

    Attributes:
        episodes: Each has its name in `episode`, the key of the episode or first reading that the query matched in
            `match`, and a `group` that it shares with those that could continue its alert. Its `story` changes
            if its alert must be written anew, as when a sensor behind it turns out to have been stuck.
        answers: The query's columns, with the key that each row is about in `MATCH`.
        store: The data that was asked.
    """

    episodes: pl.DataFrame
    answers: pl.DataFrame
    store: Store


class StandingQuery:
    """A query that is asked again whenever its intake has fresh readings.

    Attributes:
        about: "episode", or "observation" for a query about readings.
        asked_classes: The classes that the query asks those to be members of.
    """

    def __init__(self, query: Query, knowledge: Knowledge, intake: Intake) -> None:
        _refuse_what_cannot_stand(query)
        self._intake = intake
        self._selected = [column.variable for column in query.select or ()]
        sources = [source for validator in intake.validators for source in validator.sources.possible()]
        ahead = replace(intake.store, readings=dict.fromkeys(sources, Readings.none()), episodes=no_episodes)
        self.about, subjects = self._find_subjects(query, ahead)
        self._keys = [Bind(subject, f"?.subject{number}") for number, subject in enumerate(subjects)]
        self._query = replace(query, select=[*(query.select or ()), *self._keys], distinct=True, named=subjects)
        atoms = [atom for node in walk(query.where) if isinstance(node, Basic) for atom in node.atoms]
        self.asked_classes = [str(own.predicate) for own in atoms if len(own.terms) == 1 and own.terms[0] in subjects]
        self._runs = Runs(intake)
        self._recognizer = knowledge.recognizer(intake) if self.about == "episode" else None
        if self._recognizer:
            self._recognizer.warn_if_blind(ahead)

    def update(self) -> Findings:
        """Takes in the intake's fresh readings."""
        return self._find_episodes(self._recognizer) if self._recognizer else self._find_runs()

    def _find_episodes(self, recognizer: Recognizer) -> Findings:
        episodes = recognizer.update()
        store = replace(self._intake.store, readings={}, episodes=lambda: episodes)
        answers = self._answers(store)
        found = episodes.filter(pl.col("episode").is_in(answers[MATCH].implode()))
        group = pl.concat_str("kind", "barrier", "sensor", separator=" ", ignore_nulls=True)
        story = pl.concat_str("start", pl.col("evidence").list.join(" "))
        found = found.with_columns(match="episode", group=group, story=story)
        return Findings(found, answers, store)

    def _find_runs(self) -> Findings:
        """Here an episode is an unbroken run of one sensor's readings that all answer the query."""
        store = self._intake.store
        answers = self._answers(store)
        for source in store.readings:
            self._runs.add(source, answers[MATCH])
        group = pl.concat_str("barrier", "property", "label", separator=" ")
        name = group + pl.col("start").cast(pl.String)
        runs = self._runs.table(self._intake.now).filter("holds")
        found = runs.with_columns(episode=name, kind=pl.lit(OBSERVATION), group=group, detected="start", match="key")
        found = found.with_columns(story=pl.lit(""))
        return Findings(found, answers, store)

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
