"""The assertions of an RDF graph as tables."""

import polars as pl
from rdflib import OWL, RDF, Graph, Literal, URIRef
from rdflib.term import Node

from cerlab.ontology.owl.terms import THING, is_built_in
from cerlab.ontology.sparql.relations import to_columns

SUBJECT, VALUE = "?.subject", "?.value"  # The dot keeps them apart from a query's variables.


class Facts:
    """The assertions of a graph, as one small table for each class or property that is asked for."""

    def __init__(self, graph: Graph, hidden_members: dict[str, Node] | None = None) -> None:
        self._graph, self._hidden_members = graph, hidden_members or {}
        self._tables: dict[tuple[str, int, str | None], pl.DataFrame | None] = {}

    def table(self, iri: str, arity: int, zone: str | None) -> pl.DataFrame | None:
        """The `SUBJECT` of each member of a class, or that and the `VALUE` of a property; None if there is none."""
        key = iri, arity, zone
        if key not in self._tables:
            columns = self._pairs(iri, zone) if arity == 2 else to_columns(SUBJECT, self._members(iri), zone)
            self._tables[key] = pl.DataFrame(columns) if columns else None
        return self._tables[key]

    def _pairs(self, iri: str, zone: str | None) -> list[pl.Series]:
        pairs = list(self._graph.subject_objects(URIRef(iri)))
        subjects = to_columns(SUBJECT, [subject for subject, _ in pairs], zone)
        return subjects + to_columns(VALUE, [value for _, value in pairs], zone)

    def _members(self, iri: str) -> list[Node]:
        if iri in self._hidden_members:
            return [self._hidden_members[iri]]
        return list(self._things() if iri == THING else self._graph.subjects(RDF.type, URIRef(iri)))

    def _things(self) -> set[Node]:
        things = set()
        for subject, predicate, value in self._graph:
            if predicate == RDF.type:
                if value in (OWL.Thing, OWL.NamedIndividual) or not is_built_in(value):
                    things.add(subject)
            elif not is_built_in(predicate) and (predicate, RDF.type, OWL.AnnotationProperty) not in self._graph:
                things |= {node for node in (subject, value) if not isinstance(node, Literal)}
        return things
