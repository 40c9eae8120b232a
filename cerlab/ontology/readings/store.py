"""The data that a query runs on, and the Polars plan of a conjunctive query over it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl
from rdflib import OWL, RDF, Graph, Literal, URIRef
from rdflib.term import Node

from cerlab.core.time import to_micros
from cerlab.ontology.owl import terms as vocabulary
from cerlab.ontology.owl.rewriting import Branch
from cerlab.ontology.owl.tbox import TBox
from cerlab.ontology.owl.terms import (
    EPISODE,
    EPISODE_PROPERTIES,
    OBSERVATION,
    THING,
    W3C_BUILT_IN,
    Atom,
    Facet,
    Role,
    Term,
    is_variable,
)
from cerlab.ontology.readings.kernels import Integers, expiries, medians
from cerlab.ontology.readings.mapping import Source
from cerlab.ontology.readings.site import Baseline
from cerlab.ontology.sparql.expressions import within
from cerlab.ontology.sparql.relations import OBSERVATION_IRI, Relation, Value, constant, same_term, to_columns, union

_PLACES = ("?.subject", "?.value")  # The dot keeps them apart from a query's variables.


class Facts:
    """The assertions of a graph, as one small table for each class or property that is asked for."""

    def __init__(self, graph: Graph, hidden_members: dict[str, Node] | None = None) -> None:
        self.graph, self.hidden_members = graph, hidden_members or {}
        self._tables: dict[tuple[str, int, str | None], pl.DataFrame | None] = {}

    def table(self, iri: str, arity: int, zone: str | None) -> pl.DataFrame | None:
        if (key := (iri, arity, zone)) not in self._tables:
            rows: list[tuple[Node, ...]]
            if arity == 2:
                rows = list(self.graph.subject_objects(URIRef(iri)))
            elif iri in self.hidden_members:
                rows = [(self.hidden_members[iri],)]
            else:
                rows = [
                    (node,) for node in (self._things() if iri == THING else self.graph.subjects(RDF.type, URIRef(iri)))
                ]
            columns = [
                c
                for place, own in zip(_PLACES, zip(*rows, strict=True), strict=False)
                for c in to_columns(place, own, zone)
            ]
            self._tables[key] = pl.DataFrame(columns) if rows else None
        return self._tables[key]

    def _things(self) -> set[Node]:
        things = set()
        for subject, predicate, value in self.graph:
            if predicate == RDF.type and (
                value in (OWL.Thing, OWL.NamedIndividual) or not str(value).startswith(W3C_BUILT_IN)
            ):
                things.add(subject)
            elif (
                not str(predicate).startswith(W3C_BUILT_IN)
                and (predicate, RDF.type, OWL.AnnotationProperty) not in self.graph
            ):
                things |= {node for node in (subject, value) if not isinstance(node, Literal)}
        return things


class Readings:
    """One source's readings in time order. The first `past` are there only for the others to look back on."""

    def __init__(self, frame: pl.DataFrame, past: int = 0, max_gap: timedelta | None = None) -> None:
        self.frame, self.past, self.max_gap, self.fresh = frame, past, max_gap, frame.slice(past)
        self._compared: dict[Baseline, pl.Series] = {}

    @cached_property
    def times(self) -> Integers:
        return self.frame["time"].to_physical().to_numpy(writable=True)

    @cached_property
    def until(self) -> Integers:
        """When each fresh reading goes stale."""
        return (self.times + to_micros(self.max_gap) if self.max_gap else expiries(self.times))[self.past :]

    def compared_with(self, baseline: Baseline) -> pl.Series:
        if baseline not in self._compared:
            levels, ranks = np.unique(self.frame["value"].to_numpy(), return_inverse=True)
            median = pl.Series(medians(self.times, ranks, levels, to_micros(baseline.window), self.past))
            compared = self.fresh["value"] / median if baseline.is_ratio else self.fresh["value"] - median
            self._compared[baseline] = compared.set(~compared.is_finite(), None)
        return self._compared[baseline]


@dataclass
class Store:
    """`episodes` is called only if a query asks about them. With `relaxed`, any known value meets any limit."""

    tbox: TBox
    facts: list[Facts]
    zone: str | None = None
    readings: dict[Source, Readings] = field(default_factory=dict)
    baselines: dict[str, Baseline] = field(default_factory=dict)
    episode_classes: frozenset[str] = frozenset()
    episodes: Callable[[], pl.DataFrame] | None = None
    relaxed: bool = False

    def only(self, source: Source) -> "Store":
        return replace(self, readings={source: self.readings[source]}, episodes=None)

    def answers(self, branches: Sequence[Branch], variables: Sequence[str], *, distinct: bool = True) -> Relation:
        """The answers of a folded union."""
        found = []
        for branch in branches:
            named = {t: f"?{t}" for atom in branch.atoms for t in atom.terms if str(t).startswith(OBSERVATION_IRI)}
            for relation in self._matches(
                [atom.renamed({**named}) for atom in branch.atoms], {*branch.head, *named.values()}
            ):
                for term, variable in named.items():
                    relation = relation.where(same_term(relation.value(variable), constant(term, None)))
                for variable, term in zip(variables, branch.head, strict=True):
                    if term != variable:
                        relation = relation.bind(variable, self._value(relation, term), certain=True)
                found.append(relation.project(variables))
        return union(found).project(variables, distinct=distinct) if found else Relation.unit(0)

    def _value(self, relation: Relation, term: Term) -> Value:
        return relation.value(term) if is_variable(term) else constant(term, self.zone)

    def _matches(self, atoms: list[Atom], kept: set[Term]) -> Iterator[Relation]:
        """One plan for each choice of which variables are observations: all atoms on one of those are one scan."""
        facets = [atom for atom in atoms if isinstance(atom.predicate, Facet)]
        atoms = [atom for atom in atoms if atom not in facets]
        variables = sorted({term for atom in atoms for term in atom.terms if is_variable(term)})
        scans = {v: scan for v in variables if (scan := self._scan(v, [atom for atom in atoms if v in atom.terms]))}
        for choice in product(*([[variable], []] for variable in scans)):
            chosen = {variable for part in choice for variable in part}
            pieces = [scans[variable] for variable in sorted(chosen)]
            for atom in (atom for atom in atoms if chosen.isdisjoint(atom.terms)):
                if (piece := self._lookup(atom)) is None:
                    break
                pieces.append(piece)
            else:
                yield self._joined(pieces, facets, kept)

    def _joined(self, pieces: list[Relation], facets: list[Atom], kept: set[Term]) -> Relation:
        pieces.sort(key=lambda piece: len(piece.certain))
        joined = pieces.pop(0) if pieces else Relation.unit()
        while True:
            for facet, (term,) in facets:
                if isinstance(facet, Facet) and (term in joined.certain or not is_variable(term)):
                    joined = joined.where(within(self._value(joined, term), facet, self.zone, relaxed=self.relaxed))
            facets = [atom for atom in facets if atom.terms[0] not in joined.certain]
            if not pieces:
                return joined
            if not joined.certain <= (needed := kept.union(*(piece.certain for piece in pieces))):
                joined = joined.project(sorted(joined.certain & needed), distinct=True)
            bound = joined.certain
            best = min(
                range(len(pieces)), key=lambda i: (bound.isdisjoint(pieces[i].certain), len(pieces[i].certain - bound))
            )
            joined = joined.join(pieces.pop(best))

    def _scan(self, variable: str, atoms: list[Atom]) -> Relation | None:
        """The observations that satisfy the atoms, with their other terms bound."""
        found = []
        for source, readings in self.readings.items():
            fixed = {vocabulary.OBSERVED: source.property, vocabulary.FEATURE: source.barrier}
            fixed |= {vocabulary.SENSOR: source.sensor} if source.sensor else {}
            values: dict[str, Value] = {iri: {"iri": pl.lit(value)} for iri, value in fixed.items()}
            values |= {vocabulary.RESULT: {"number": pl.col("value")}, vocabulary.RESULT_TIME: {"time": pl.col("time")}}
            values |= {iri: {"number": pl.col(iri)} for iri in self.baselines}
            options: list[list[tuple[str, Term | None]]] = []
            for atom in atoms:
                wanted, other = (
                    atom.seen_from(variable)[0],
                    atom.terms[atom.terms[0] == variable] if len(atom.terms) == 2 else None,
                )
                if other is None and not {THING, OBSERVATION}.isdisjoint(self.tbox.below(wanted)):
                    continue
                below = (
                    self.tbox.roles_below(wanted)
                    if isinstance(wanted, Role) and other is not None
                    else self.tbox.below(wanted)
                )
                named = other is not None and not is_variable(other)
                options.append([
                    (iri, None if named and iri in fixed else other)
                    for iri in values
                    if Role(iri) in below and not (named and iri in fixed and URIRef(fixed[iri]) != other)
                ])  # fmt: skip
            for choice in product(*options):
                compared = {
                    iri: readings.compared_with(self.baselines[iri]) for iri, _ in choice if iri in self.baselines
                }
                frame = readings.fresh.hstack([column.alias(iri) for iri, column in compared.items()]).lazy()
                scan = Relation(frame.drop_nulls(list(compared)) if compared else frame)
                scan = scan.bind(variable, {"observation": pl.col("key")}, certain=True)
                for iri, term in choice:
                    if term is not None and is_variable(term) and term not in scan.certain:
                        scan = scan.bind(term, values[iri], certain=True)
                    elif term is not None and not (self.relaxed and isinstance(term, Literal)):
                        scan = scan.where(same_term(values[iri], self._value(scan, term)))
                found.append(scan.project(sorted(scan.certain)))
        return union(found) if found else None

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
                    found += [self._scan("?.other", [link])] if concept.inverse else []
                else:
                    found += self._asserted(str(concept), atom.terms)
        variables = [term for term in atom.terms if is_variable(term)]
        relations = [relation.project(variables) for relation in found if relation]
        return union(relations).project(variables, distinct=True) if relations else None

    def _asserted(self, iri: str, terms: tuple[Term, ...]) -> Iterator[Relation]:
        tables = [facts.table(iri, len(terms), self.zone) for facts in self.facts]
        if self.episodes and len(terms) == 1 and iri in {THING, EPISODE, *self.episode_classes}:
            episodes = self.episodes() if iri in (THING, EPISODE) else self.episodes().filter(pl.col("kind") == iri)
            tables.append(episodes.select(pl.col("episode").alias("?.subject|episode")))
        elif self.episodes and len(terms) == 2 and (column := EPISODE_PROPERTIES.get(iri)):
            kind = {"kind": "iri", "barrier": "iri", "evidence": "text"}.get(column, "time")
            table = self.episodes().select(
                pl.col("episode").alias("?.subject|episode"), pl.col(column).alias(f"?.value|{kind}")
            )
            tables.append((table.explode("?.value|text") if kind == "text" else table).drop_nulls())
        for relation in (Relation(table.lazy()) for table in tables if table is not None):
            for place, term in zip(_PLACES, terms, strict=False):
                own = relation.value(place)
                if is_variable(term) and term not in relation.certain:
                    relation = relation.bind(term, own, certain=True)
                else:
                    relation = relation.where(same_term(own, self._value(relation, term)))
            yield relation
