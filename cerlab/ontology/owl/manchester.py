"""Class expressions in Manchester syntax, as Protege shows them."""

from rdflib import OWL, RDF, XSD, BNode, Graph, URIRef
from rdflib.term import Node

from cerlab.ontology.owl.terms import Names

FACETS: dict[Node, str] = {XSD.minInclusive: ">=", XSD.minExclusive: ">", XSD.maxInclusive: "<=", XSD.maxExclusive: "<"}
CONNECTIVES = {OWL.intersectionOf: " and ", OWL.unionOf: " or ", OWL.oneOf: ", "}
RESTRICTIONS = {
    OWL.someValuesFrom: "some",
    OWL.allValuesFrom: "only",
    OWL.hasValue: "value",
    OWL.hasSelf: "Self",
    OWL.minCardinality: "min",
    OWL.minQualifiedCardinality: "min",
    OWL.maxCardinality: "max",
    OWL.maxQualifiedCardinality: "max",
    OWL.cardinality: "exactly",
    OWL.qualifiedCardinality: "exactly",
}
_PREFIX_OPERATORS = {OWL.complementOf: "not", OWL.inverseOf: "inverse"}


def facets_of(graph: Graph, datatype: Node) -> list[tuple[Node, Node, Node]]:
    """The triples that restrict a datatype: each facet's node, its comparison and its limit."""
    facets = graph.items(graph.value(datatype, OWL.withRestrictions) or RDF.nil)
    return [(facet, comparison, limit) for facet in facets for comparison, limit in graph.predicate_objects(facet)]


class Manchester:
    """Writes the nodes of one graph."""

    def __init__(self, graph: Graph, names: Names) -> None:
        self._graph, self._names = graph, names

    def text(self, node: Node | None, *, nested: bool = True) -> str:
        """A `nested` expression is put in brackets."""
        if isinstance(node, URIRef):
            return self._names.short(node)
        if not isinstance(node, BNode):
            return str(node)
        datatype = self._graph.value(node, OWL.onDatatype)
        if datatype:
            limits = [
                f"{FACETS.get(comparison) or self.text(comparison)} {limit}"
                for _, comparison, limit in facets_of(self._graph, node)
            ]
            return f"{self.text(datatype)}[{', '.join(limits)}]"
        return f"({self._phrase(node)})" if nested else self._phrase(node)

    def _phrase(self, node: BNode) -> str:
        graph = self._graph
        for connective, word in CONNECTIVES.items():
            members = graph.value(node, connective)
            if members is not None:
                return word.join(map(self.text, graph.items(members)))
        for operator, word in _PREFIX_OPERATORS.items():
            operand = graph.value(node, operator)
            if operand is not None:
                return f"{word} {self.text(operand)}"
        for restriction, word in RESTRICTIONS.items():
            filler = graph.value(node, restriction)
            if filler is not None:
                return f"{self.text(graph.value(node, OWL.onProperty))} {word} {self.text(filler)}"
        return ", ".join(map(self.text, graph.items(node))) or "anonymous"
