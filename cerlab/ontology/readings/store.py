"""The data that a query runs on, and the Polars plan of a conjunctive query over it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import polars as pl
from rdflib import Literal, URIRef

from cerlab.ontology.owl.rewriting import Branch, fold
from cerlab.ontology.owl.tbox import TBox
from cerlab.ontology.owl.terms import (
    EPISODE,
    EPISODE_PROPERTIES,
    FEATURE,
    OBSERVATION,
    OBSERVED,
    RESULT,
    RESULT_TIME,
    SENSOR,
    THING,
    Atom,
    Facet,
    Role,
    Term,
    is_variable,
)
from cerlab.ontology.readings.facts import SUBJECT, VALUE, Facts
from cerlab.ontology.readings.series import Readings
from cerlab.ontology.readings.site import Baseline
from cerlab.ontology.readings.sources import Source
from cerlab.ontology.readings.timescale import IN_UTC, Timescale
from cerlab.ontology.sparql.expressions import within
from cerlab.ontology.sparql.relations import OBSERVATION_IRI, Relation, Value, constant, same_term, union


class _Link(NamedTuple):
    """A property of an observation, and the term that its value must match, if any."""

    iri: str
    term: Term | None


def _fitting(links: list[_Link], fixed: dict[str, str]) -> list[_Link]:
    """The links that a source with these `fixed` properties can have. A constant that it matches needs no test."""
    fitting = []
    for iri, term in links:
        if iri == SENSOR and iri not in fixed:
            continue
        if term is None or is_variable(term) or iri not in fixed:
            fitting.append(_Link(iri, term))
        elif URIRef(fixed[iri]) == term:
            fitting.append(_Link(iri, None))
    return fitting


@dataclass
class Store:
    """Facts, readings and episodes, as the `Dataset` of a query.

    `episodes` is called only if a query asks about them. With `relaxed`, any known value meets any limit.
    """

    tbox: TBox
    facts: list[Facts]
    scale: Timescale = IN_UTC
    readings: dict[Source, Readings] = field(default_factory=dict)
    baselines: dict[str, Baseline] = field(default_factory=dict)
    episode_classes: frozenset[str] = frozenset()
    episodes: Callable[[], pl.DataFrame] | None = None
    relaxed: bool = False

    @property
    def zone(self) -> str | None:
        """The zone of the timestamps in queries and facts: that of the readings, if they have timestamps."""
        return self.scale.clock.zone if self.scale.is_calendar else "UTC"

    def only(self, source: Source) -> "Store":
        return replace(self, readings={source: self.readings[source]}, episodes=None)

    def members(self, concept: str, kind: str) -> pl.Series | None:
        """The keys of a class's members of one kind, "observation" or "episode", maybe repeated.

        It is None where the class can have no such member.
        """
        branches = fold(Branch(("?x",), (Atom(concept, ("?x",)),)), self.tbox)
        relation = self.answers(branches, ["?x"], distinct=False)
        if kind not in relation.value("?x"):
            return None
        return relation.frame.select(f"?x|{kind}").collect().to_series().drop_nulls()

    def answers(self, branches: Sequence[Branch], variables: Sequence[str], *, distinct: bool = True) -> Relation:
        """The answers of a folded union."""
        found = [relation for branch in branches for relation in self._branch_answers(branch, variables)]
        return union(found).project(variables, distinct=distinct) if found else Relation.unit(0)

    def _branch_answers(self, branch: Branch, variables: Sequence[str]) -> Iterator[Relation]:
        # Only a variable is matched against readings, so one stands in for each observation that is named.
        terms = [term for atom in branch.atoms for term in atom.terms]
        stand_ins: dict[Term, Term] = {term: f"?{term}" for term in terms if str(term).startswith(OBSERVATION_IRI)}
        atoms = [atom.renamed(stand_ins) for atom in branch.atoms]
        for relation in self._matches(atoms, {*branch.head, *stand_ins.values()}):
            for term, variable in stand_ins.items():
                relation = relation.where(same_term(relation.value(variable), constant(term, None)))
            for variable, term in zip(variables, branch.head, strict=True):
                if term != variable:
                    relation = relation.bind(variable, self._value(relation, term), certain=True)
            yield relation.project(variables)

    def _value(self, relation: Relation, term: Term) -> Value:
        return relation.value(term) if is_variable(term) else constant(term, self.zone)

    def _unified(self, relation: Relation, term: Term, value: Value) -> Relation:
        """Binds a new variable to the value, or keeps the rows in which any other term equals it."""
        if is_variable(term) and term not in relation.certain:
            return relation.bind(term, value, certain=True)
        return relation.where(same_term(value, self._value(relation, term)))

    def _matches(self, atoms: list[Atom], kept: set[Term]) -> Iterator[Relation]:
        """One plan for each choice of which variables are observations: all atoms on one of those are one scan."""
        facets = [atom for atom in atoms if isinstance(atom.predicate, Facet)]
        atoms = [atom for atom in atoms if atom not in facets]
        scans = {}
        for variable in sorted({term for atom in atoms for term in atom.terms if is_variable(term)}):
            scan = self._scan(variable, [atom for atom in atoms if variable in atom.terms])
            if scan is not None:
                scans[variable] = scan
        for choice in product((True, False), repeat=len(scans)):
            observations = [variable for variable, is_chosen in zip(scans, choice, strict=True) if is_chosen]
            lookups = self._lookups([atom for atom in atoms if set(observations).isdisjoint(atom.terms)])
            if lookups is not None:
                yield self._joined([scans[variable] for variable in observations] + lookups, facets, kept)

    def _joined(self, pieces: list[Relation], facets: list[Atom], kept: set[Term]) -> Relation:
        """Joins the pieces one by one, testing each limit and dropping each variable as early as possible."""
        pieces.sort(key=lambda piece: len(piece.certain))
        joined = pieces.pop(0) if pieces else Relation.unit()
        while True:
            for facet, (term,) in facets:
                if isinstance(facet, Facet) and (term in joined.certain or not is_variable(term)):
                    joined = joined.where(within(self._value(joined, term), facet, self.zone, relaxed=self.relaxed))
            facets = [atom for atom in facets if atom.terms[0] not in joined.certain]
            if not pieces:
                return joined
            needed = kept.union(*(piece.certain for piece in pieces))
            if not joined.certain <= needed:
                joined = joined.project(sorted(joined.certain & needed), distinct=True)
            # The best piece shares a variable with what is joined, and adds the fewest.
            costs = [(joined.certain.isdisjoint(own.certain), len(own.certain - joined.certain)) for own in pieces]
            joined = joined.join(pieces.pop(costs.index(min(costs))))

    def _scan(self, variable: str, atoms: list[Atom]) -> Relation | None:
        """The observations that satisfy the atoms, with their other terms bound."""
        if not self.readings:
            return None
        options = [self._links(atom, variable) for atom in atoms if not self._holds_of_every_observation(atom)]
        found = []
        for source, readings in self.readings.items():
            fixed = {OBSERVED: source.property, FEATURE: source.barrier}
            if source.sensor:
                fixed[SENSOR] = source.sensor
            fitting = [_fitting(links, fixed) for links in options]
            found += [self._scan_source(variable, readings, fixed, links) for links in product(*fitting)]
        return union(found) if found else None

    def _holds_of_every_observation(self, atom: Atom) -> bool:
        return len(atom.terms) == 1 and not {THING, OBSERVATION}.isdisjoint(self.tbox.below(atom.predicate))

    def _links(self, atom: Atom, variable: str) -> list[_Link]:
        """The ways in which an atom can hold of an observation."""
        properties = [OBSERVED, FEATURE, SENSOR, RESULT, RESULT_TIME, *self.baselines]
        if len(atom.terms) == 1:
            concepts = self.tbox.below(atom.predicate)
            return [_Link(iri, None) for iri in properties if Role(iri) in concepts]
        subject, value = atom.terms
        other = value if subject == variable else subject
        roles = self.tbox.roles_below(Role(str(atom.predicate), inverse=subject != variable))
        return [_Link(iri, other) for iri in properties if Role(iri) in roles]

    def _scan_source(
        self, variable: str, readings: Readings, fixed: dict[str, str], links: Sequence[_Link]
    ) -> Relation:
        baselines = list(dict.fromkeys(link.iri for link in links if link.iri in self.baselines))
        compared = [readings.compared_with(self.baselines[iri]).alias(iri) for iri in baselines]
        frame = readings.fresh.hstack(compared).lazy()
        scan = Relation(frame.drop_nulls(baselines) if baselines else frame)
        scan = scan.bind(variable, {"observation": pl.col("key")}, certain=True)
        for iri, term in links:
            is_waived = self.relaxed and isinstance(term, Literal)
            if term is not None and not is_waived:
                scan = self._unified(scan, term, self._observation_value(iri, fixed))
        return scan.project(sorted(scan.certain))

    def _observation_value(self, iri: str, fixed: dict[str, str]) -> Value:
        if iri in fixed:
            return {"iri": pl.lit(fixed[iri])}
        if iri == RESULT_TIME:
            return {self.scale.term_kind: self.scale.decode(pl.col("time"))}
        return {"number": pl.col("value" if iri == RESULT else iri)}

    def _lookups(self, atoms: list[Atom]) -> list[Relation] | None:
        """The matches of each atom, or None as soon as one has none."""
        lookups = []
        for atom in atoms:
            lookup = self._lookup(atom)
            if lookup is None:
                return None
            lookups.append(lookup)
        return lookups

    def _lookup(self, atom: Atom) -> Relation | None:
        """The matches of one atom, with its whole hierarchy, among all that is not a virtual observation."""
        found: list[Relation | None] = []
        if len(atom.terms) == 2:
            for role in self.tbox.roles_below(Role(str(atom.predicate))):
                found += self._asserted(role.iri, role.between(*atom.terms).terms)
        else:
            for concept in self.tbox.below(atom.predicate):
                if isinstance(concept, Role):
                    link = concept.between(atom.terms[0], "?.other")
                    found += self._asserted(concept.iri, link.terms)
                    if concept.inverse:
                        found.append(self._scan("?.other", [link]))
                else:
                    found += self._asserted(str(concept), atom.terms)
        variables = [term for term in atom.terms if is_variable(term)]
        relations = [relation.project(variables) for relation in found if relation]
        return union(relations).project(variables, distinct=True) if relations else None

    def _asserted(self, iri: str, terms: tuple[Term, ...]) -> Iterator[Relation]:
        tables = [facts.table(iri, len(terms), self.zone) for facts in self.facts]
        tables.append(self._episode_members(iri) if len(terms) == 1 else self._episode_values(iri))
        for table in tables:
            if table is not None:
                relation = Relation(table.lazy())
                for place, term in zip((SUBJECT, VALUE), terms, strict=False):
                    relation = self._unified(relation, term, relation.value(place))
                yield relation

    def _episode_members(self, iri: str) -> pl.DataFrame | None:
        if self.episodes is None or iri not in {THING, EPISODE, *self.episode_classes}:
            return None
        episodes = self.episodes() if iri in (THING, EPISODE) else self.episodes().filter(kind=iri)
        return episodes.select(pl.col("episode").alias(f"{SUBJECT}|episode"))

    def _episode_values(self, iri: str) -> pl.DataFrame | None:
        if self.episodes is None or iri not in EPISODE_PROPERTIES:
            return None
        episodes, column = self.episodes(), EPISODE_PROPERTIES[iri]
        if column == "evidence":
            episodes = episodes.explode(column)
            value = pl.col(column).alias(f"{VALUE}|text")
        elif column in ("kind", "barrier", "sensor"):
            value = pl.col(column).alias(f"{VALUE}|iri")
        else:
            value = self.scale.decode(pl.col(column)).alias(f"{VALUE}|{self.scale.term_kind}")
        return episodes.select(pl.col("episode").alias(f"{SUBJECT}|episode"), value).drop_nulls()
