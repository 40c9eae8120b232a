"""Writes the alert of a new episode: its most specific class, its evidence, and the axioms that make it an answer."""

import hashlib
from functools import cache
from typing import Any

import polars as pl

from cerlab.ontology.alerts.alert import Alert
from cerlab.ontology.alerts.standing import MATCH, Findings, StandingQuery
from cerlab.ontology.owl.terms import WW
from cerlab.ontology.readings.evidence import describe
from cerlab.ontology.readings.health import EPISODE_TIMES
from cerlab.ontology.readings.knowledge import Knowledge
from cerlab.ontology.readings.store import Store


class Author:
    """Writes the alerts of one standing query, which has this `name`."""

    def __init__(self, name: str, query: StandingQuery, knowledge: Knowledge) -> None:
        self._name, self._query = name, query
        self._schema, self._site = knowledge.schema, knowledge.site
        self._of_kind = cache(self._said_of)  # Each takes a search of the ontology.

    def write(self, new: pl.DataFrame, findings: Findings) -> dict[str, Alert]:
        """The alerts of some of the findings' episodes, by episode. Each has the first answer about it."""
        if new.is_empty():
            return {}
        scale = findings.store.scale
        new = new.with_columns(kind=self._kinds(new, findings.store))
        if self._query.about == "observation":
            new = describe(new, pl.col("kind").replace(self._schema.names.shortenings), self._site, scale)
            new = new.with_columns(evidence=pl.concat_list("line"))
        firsts = findings.answers.filter(pl.col(MATCH).is_in(new["match"].implode())).unique(MATCH, keep="first")
        answers = {answer.pop(MATCH): answer for answer in firsts.iter_rows(named=True)}
        episodes = scale.decoded(new, *EPISODE_TIMES).iter_rows(named=True)
        return {episode["episode"]: self._alert(episode, answers[episode["match"]]) for episode in episodes}

    def _kinds(self, episodes: pl.DataFrame, store: Store) -> pl.Series:
        """The most specific class of each episode, which may be a defined one."""
        classes = {match: [kind] for match, kind in episodes.select("match", "kind").iter_rows()}
        for concept in sorted(filter(self._schema.tbox.definitions_of, self._schema.classes)):
            members = store.members(concept, self._query.about)
            if members is not None:
                for match in members.filter(members.is_in(episodes["match"].implode())):
                    classes[match].append(concept)
        return pl.Series([self._most_specific(own) for own in classes.values()])

    def _most_specific(self, classes: list[str]) -> str:
        """Of the classes that answer the query, the one that the fewest others imply."""
        implies = self._schema.tbox.implies
        answering = [own for own in classes if any(implies(own, asked) for asked in self._query.asked_classes)]
        candidates = answering or classes
        return min(candidates, key=lambda own: len([other for other in candidates if implies(other, own)]))

    def _said_of(self, kind: str) -> tuple[str | None, str | None, list[str]]:
        """The severity, recipient and axioms of a class's alerts."""
        site = self._site
        return site.inherited(kind, WW + "severity"), site.inherited(kind, WW + "recipient"), self._axioms(kind)

    def _axioms(self, kind: str) -> list[str]:
        tbox = self._schema.tbox
        axioms = [axiom for asked in self._query.asked_classes for axiom in tbox.below(asked).get(kind, ())]
        direct_subconcepts = {sub for sub, _ in tbox.subconcepts.get(kind, ())}
        axioms += [definition.axiom for definition in tbox.definitions if definition.concept in direct_subconcepts]
        return list(dict.fromkeys(axioms))

    def _alert(self, episode: dict[str, Any], answer: dict[str, Any]) -> Alert:
        site, short, kind = self._site, self._schema.names.short, episode["kind"]
        plant = site.plants.get(episode["barrier"])
        severity, recipient, axioms = self._of_kind(kind)
        return Alert(
            id=hashlib.sha256(f"{self._name}\n{episode['episode']}".encode()).hexdigest()[:16],
            query=self._name,
            kind=short(kind),
            plant=short(plant) if plant else None,
            barrier=short(episode["barrier"]),
            start=episode["start"],
            detected=episode["detected"],
            end=episode["end"],
            severity=severity,
            recipient=recipient,
            evidence=episode["evidence"],
            axioms=list(axioms),
            answer=answer,
        )
