"""The classes, properties and individuals that a graph names, declared or not."""

from collections.abc import Iterable

from rdflib import OWL, RDF, RDFS, Graph, URIRef
from rdflib.term import Node

from cerlab.ontology.owl.terms import BASELINES, RULES, WW, is_built_in

_BETWEEN_CLASSES = (RDFS.subClassOf, OWL.equivalentClass, OWL.disjointWith, OWL.complementOf, OWL.someValuesFrom)
_BETWEEN_PROPERTIES = (
    RDFS.subPropertyOf,
    OWL.equivalentProperty,
    OWL.inverseOf,
    OWL.propertyDisjointWith,
    OWL.onProperty,
)


def classes_of(graph: Graph) -> set[str]:
    nodes = _ends(graph, _BETWEEN_CLASSES)
    for connective in OWL.intersectionOf, OWL.unionOf:
        for members in graph.objects(None, connective):
            nodes += graph.items(members)
    for relation in RDF.type, RDFS.domain, RDFS.range:
        nodes += graph.objects(None, relation)
    for kind in OWL.Class, RDFS.Class:
        nodes += graph.subjects(RDF.type, kind)
    nodes += graph.subjects(URIRef(RULES))
    return _named(nodes)


def properties_of(graph: Graph) -> set[str]:
    nodes = _ends(graph, _BETWEEN_PROPERTIES)
    for relation in RDFS.domain, RDFS.range, *(URIRef(WW + name) for name in BASELINES):
        nodes += graph.subjects(relation)
    for kind in set(graph.objects(None, RDF.type)):
        if is_built_in(kind) and str(kind).endswith("Property"):
            nodes += graph.subjects(RDF.type, kind)
    in_use = {str(predicate) for predicate in set(graph.predicates()) if not str(predicate).startswith(str(OWL))}
    return _named(nodes) | in_use | {str(RDFS.label), str(RDFS.comment)}


def individuals_of(graph: Graph, classes_and_properties: set[str]) -> set[str]:
    return _named(graph.all_nodes()) - _named(graph.subjects(RDF.type, OWL.Ontology)) - classes_and_properties


def _named(nodes: Iterable[Node]) -> set[str]:
    return {str(node) for node in set(nodes) if isinstance(node, URIRef) and not is_built_in(node)}


def _ends(graph: Graph, relations: Iterable[URIRef]) -> list[Node]:
    return [node for relation in relations for pair in graph.subject_objects(relation) for node in pair]
