"""Reads the OWL axioms of a graph into a `TBox`, and says of each whether it is used."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, count, product
from typing import NamedTuple

from rdflib import OWL, RDF, RDFS, XSD, BNode, Graph, Literal, URIRef
from rdflib.term import Node

from cerlab.core.errors import LimitError
from cerlab.ontology.owl.tbox import SELF, Definition, Generator, TBox
from cerlab.ontology.owl.terms import NOTHING, RESULT, RESULT_TIME, THING, Atom, Concept, Facet, Names, Role, local_name

FACETS = {XSD.minInclusive: ">=", XSD.minExclusive: ">", XSD.maxInclusive: "<=", XSD.maxExclusive: "<"}
MAX_ALTERNATIVES = 256
_RESTRICTIONS = {OWL.someValuesFrom: "some", OWL.allValuesFrom: "only", OWL.hasValue: "value", OWL.hasSelf: "Self"} | {
    OWL[name + kind if name else kind[0].lower() + kind[1:]]: word
    for name, word in (("min", "min"), ("max", "max"), ("", "exactly"))
    for kind in ("Cardinality", "QualifiedCardinality")
}
_CONNECTIVES = {OWL.intersectionOf: " and ", OWL.unionOf: " or ", OWL.oneOf: ", "}
_TRAITS = ("Symmetric", "Asymmetric", "Reflexive", "Irreflexive", "Transitive", "Functional", "InverseFunctional")
_RELATIONS = [RDFS[name] for name in ("subClassOf", "subPropertyOf", "domain", "range")] + [
    OWL[name]
    for names in (
        ("equivalentClass", "disjointWith", "equivalentProperty", "inverseOf", "propertyDisjointWith", "imports"),
        ("propertyChainAxiom", "hasKey", "sameAs", "differentFrom", "disjointUnionOf"),
    )
    for name in names
]
_GROUPS = (OWL.AllDisjointClasses, OWL.AllDisjointProperties, OWL.AllDifferent, OWL.NegativePropertyAssertion)
_SWRL_RULE = URIRef("http://www.w3.org/2003/11/swrl#Imp")


class _Unsupported(Exception):
    """The reason why a part of an axiom cannot be used."""


class Limit(NamedTuple):
    """The triple that states one limit of a threshold class."""

    facet: Node
    comparison: Node
    literal: Literal


class AxiomReader:
    """`report` has a row of axiom, status and reason for each; `limits` has the triple of each named threshold."""

    def __init__(self, graph: Graph, names: Names) -> None:
        self.graph, self.names, self.tbox = graph, names, TBox()
        self.report: dict[str, tuple[str, str]] = {}
        self.limits: dict[str, Limit] = {}
        self.hidden_members: dict[str, Node] = {}
        self._numbers = count(1)
        self.tbox.data_properties = {RESULT, RESULT_TIME, *map(str, graph.subjects(RDF.type, OWL.DatatypeProperty))}
        for axiom, parts in sorted(self._axioms(), key=lambda pair: pair[0]):
            self._read(axiom, parts)
        for definition in list(self.tbox.definitions):
            if self.tbox.is_recursive(definition):
                self.tbox.definitions.remove(definition)
                self.report[definition.axiom] = ("partly used", "a recursive definition finds no members")

    def text(self, node: Node | None, nested: bool = True) -> str:
        """A class expression in Manchester syntax, as Protege shows it."""
        if not isinstance(node, BNode):
            return self.names.short(node) if isinstance(node, URIRef) else str(node)
        value, items = partial(self.graph.value, node), self.graph.items
        if datatype := value(OWL.onDatatype):
            facets = [f"{FACETS.get(p) or self.text(p)} {limit}" for _, p, limit in self._facets(node)]
            return f"{self.text(datatype)}[{', '.join(facets)}]"
        phrases = [
            word.join(map(self.text, items(head)))
            for p, word in _CONNECTIVES.items()
            for head in self.graph.objects(node, p)
        ]
        phrases += [
            f"{word} {self.text(x)}"
            for p, word in ((OWL.complementOf, "not"), (OWL.inverseOf, "inverse"))
            if (x := value(p))
        ]
        phrases += [
            f"{self.text(value(OWL.onProperty))} {word} {self.text(filler)}"
            for p, word in _RESTRICTIONS.items()
            if (filler := value(p)) is not None
        ]
        phrase = phrases[0] if phrases else ", ".join(map(self.text, items(node))) or "anonymous"
        return f"({phrase})" if nested else phrase

    def _axioms(self) -> Iterator[tuple[str, list[Callable[[], None]]]]:
        graph, text = self.graph, self.text
        for relation in _RELATIONS:
            for left, right in graph.subject_objects(relation):
                if relation != OWL.inverseOf or isinstance(left, URIRef):
                    shown = str(right) if relation == OWL.imports else text(right, False)
                    yield f"{text(left)} {local_name(relation)} {shown}", self._parts(left, local_name(relation), right)
        for connective in (*_CONNECTIVES, OWL.complementOf, OWL.onProperty):  # OWL 1 puts these on the class itself.
            for named in list(graph.subjects(connective)):
                if isinstance(named, URIRef):
                    twin = BNode()
                    for p in (*_CONNECTIVES, *_RESTRICTIONS, OWL.complementOf, OWL.onProperty):
                        for filler in list(graph.objects(named, p)):
                            graph.remove((named, p, filler)).add((twin, p, filler))
                    graph.add((named, OWL.equivalentClass, twin))
                    yield (
                        f"{text(named)} equivalentClass {text(twin, False)}",
                        self._parts(named, "equivalentClass", twin),
                    )
        for trait in _TRAITS:
            for node in graph.subjects(RDF.type, OWL[trait + "Property"]):
                yield f"{text(node)} is {trait.lower()}", self._parts(node, trait, node)
        for group in (*_GROUPS, _SWRL_RULE):
            for node in graph.subjects(RDF.type, group):
                members = graph.value(node, OWL.members) or graph.value(node, OWL.distinctMembers)
                pairs = combinations(graph.items(members), 2) if members else [(node, node)]
                relation_name = "SWRL" if group == _SWRL_RULE else local_name(group)
                parts = [part for left, right in pairs for part in self._parts(left, relation_name, right)]
                yield f"{relation_name} {text(members) if members else next(self._numbers)}", parts
        for node, kind in graph.subject_objects(RDF.type):
            if isinstance(kind, BNode):
                yield f"{text(node)} type {text(kind, False)}", [partial(self._assert, node, kind)]

    def _parts(self, left: Node, relation: str, right: Node) -> list[Callable[[], None]]:
        """The steps that take in one axiom. Each may fail alone."""
        x, y, role = "?x", "?y", self._role
        steps: list[Callable[[], None]]
        match relation:
            case "subClassOf":
                steps = [lambda: self._right(self._left(left, right), right)]
            case "equivalentClass":
                steps = self._parts(left, "subClassOf", right) + self._parts(right, "subClassOf", left)
            case "disjointWith" | "AllDisjointClasses":
                steps = [lambda: self._forbid(Atom(self._left(left), (x,)), Atom(self._left(right), (x,)))]
            case "domain":
                steps = [lambda: self._right(role(left), right)]
            case "range" if self._is_datatype(right):
                steps = [lambda: self._data_range(role(left), right)]
            case "range":
                steps = [lambda: self._right(role(left).inverted, right)]
            case "subPropertyOf":
                steps = [lambda: self.tbox.include_role(role(left), role(right), self._axiom)]
            case "equivalentProperty":
                steps = self._parts(left, "subPropertyOf", right) + self._parts(right, "subPropertyOf", left)
            case "inverseOf" | "Symmetric":
                steps = [
                    lambda: self.tbox.include_role(role(left), role(right).inverted, self._axiom),
                    lambda: self.tbox.include_role(role(right), role(left).inverted, self._axiom),
                ]
            case "propertyDisjointWith" | "AllDisjointProperties":
                steps = [lambda: self._forbid(role(left).between(x, y), role(right).between(x, y))]
            case "Asymmetric":
                steps = [lambda: self._forbid(role(left).between(x, y), role(left).between(y, x))]
            case "Irreflexive":
                steps = [lambda: self._forbid(role(left).between(x, x))]
            case "Reflexive":
                steps = [lambda: self._reflexive(role(left))]
            case "differentFrom" | "AllDifferent":
                steps = [lambda: None]  # Different names are always taken to be different individuals.
            case "imports":
                steps = [partial(_refuse, "imports are never fetched; pass a local copy to Ontology.read")]
            case _:
                steps = [partial(_refuse, f"{relation} is outside OWL 2 QL")]
        return steps

    def _read(self, axiom: str, parts: list[Callable[[], None]]) -> None:
        self._axiom = axiom
        self._lost: list[str] = []
        definitions, failed = len(self.tbox.definitions), 0
        for part in parts:
            try:
                part()
            except _Unsupported as reason:
                self._lost.append(str(reason))
                failed += 1
        reasons = "; ".join(dict.fromkeys(self._lost))
        if parts and failed == len(parts):
            self.report[self._axiom] = ("unsupported", reasons)
        elif len(self.tbox.definitions) > definitions and not failed:
            self.report[self._axiom] = ("compiled", "; ".join(filter(None, ["members are found by a query", reasons])))
        else:
            self.report[self._axiom] = ("partly used" if reasons else "used", reasons)

    def _role(self, node: Node | None) -> Role:
        if isinstance(node, URIRef):
            return Role(str(node))
        if isinstance(node, BNode) and (inverse := self.graph.value(node, OWL.inverseOf)):
            return self._role(inverse).inverted
        raise _Unsupported(f"{self.text(node)} is not a property")

    def _is_datatype(self, node: Node) -> bool:
        built_in = str(node).startswith(str(XSD)) or node in (RDFS.Literal, RDF.PlainLiteral, RDF.langString, OWL.real)
        return built_in or (node, RDF.type, RDFS.Datatype) in self.graph or (node, OWL.onDatatype, None) in self.graph

    def _facets(self, node: Node) -> list[tuple[Node, Node, Node]]:
        facets = self.graph.items(self.graph.value(node, OWL.withRestrictions) or RDF.nil)
        return [(facet, p, limit) for facet in facets for p, limit in self.graph.predicate_objects(facet)]

    def _left(self, node: Node, named_after: Node | None = None) -> Concept:
        """A concept for the members of a class expression; outside OWL 2 QL, a hidden class with a definition."""
        if self._is_datatype(node):
            raise _Unsupported("datatype definitions are not supported; write the limits where they are used")
        if isinstance(node, URIRef):
            return str(node)
        if self.graph.value(node, OWL.someValuesFrom) in (OWL.Thing, RDFS.Literal):
            return self._role(self.graph.value(node, OWL.onProperty))
        self._limits: list[Limit] = []
        bodies, hidden = self._bodies(node, SELF), f"_:{next(self._numbers)}"
        self.tbox.definitions += [Definition(hidden, body, self._axiom) for body in bodies]
        if isinstance(named_after, URIRef):
            for limit in self._limits:
                name = self.names.short(named_after) + ("." + local_name(str(limit[1]))[:3]) * (len(self._limits) > 1)
                free = (f"{name}{number if number > 1 else ''}" for number in count(1))
                self.limits[next(name for name in free if name not in self.limits)] = limit
        return hidden

    def _bodies(self, node: Node, term: str) -> list[tuple[Atom, ...]]:
        """The ways for `term` to be a member of a class expression or data range."""
        value = partial(self.graph.value, node)
        if node in (OWL.Thing, RDFS.Literal) and term != SELF:
            return [()]
        if isinstance(node, URIRef):
            if (node, RDF.type, RDFS.Datatype) in self.graph and not str(node).startswith(str(XSD)):
                raise _Unsupported("datatype definitions are not supported; write the limits where they are used")
            return [(Atom(Facet("is", node) if self._is_datatype(node) else str(node), (term,)),)]
        if value(OWL.onDatatype):
            atoms = []
            for facet, p, limit in self._facets(node):
                if p not in FACETS or not isinstance(limit, Literal) or isinstance(limit.value, str | None):
                    raise _Unsupported(
                        f"the facet {self.text(p)} {limit} is not a minimum or maximum of numbers or times"
                    )
                self._limits.append(Limit(facet, p, limit))
                atoms.append(Atom(Facet(FACETS[p], limit), (term,)))
            return [tuple(atoms)]
        if head := value(OWL.unionOf):
            return [body for part in self.graph.items(head) for body in self._bodies(part, term)]
        if head := value(OWL.intersectionOf):
            bodies: list[tuple[Atom, ...]] = [()]
            for part in self.graph.items(head):
                bodies = [first + second for first, second in product(bodies, self._bodies(part, term))]
                if len(bodies) > MAX_ALTERNATIVES:
                    raise LimitError(f"{self._axiom[:80]}... has more than {MAX_ALTERNATIVES} alternatives.")
            return bodies
        if isinstance(constant := value(OWL.hasValue), URIRef | Literal):
            return [(self._role(value(OWL.onProperty)).between(term, constant),)]
        if filler := value(OWL.someValuesFrom):
            link = self._role(value(OWL.onProperty)).between(term, other := f"?{next(self._numbers)}")
            return [(link, *body) for body in self._bodies(filler, other)]
        raise _Unsupported(f"members of {self.text(node)} cannot be found: only and, or, some, value and limits can")

    def _right(self, sub: Concept, node: Node) -> None:
        """Record that the members of `sub` belong to a class expression."""
        value = partial(self.graph.value, node)
        if str(node) == NOTHING:
            self._forbid(Atom(sub, ("?x",)))
        elif isinstance(node, URIRef):
            if node != OWL.Thing:
                self.tbox.include(sub, str(node), self._axiom)
        elif head := value(OWL.intersectionOf):
            for part in self.graph.items(head):
                try:
                    self._right(sub, part)
                except _Unsupported as reason:
                    self._lost.append(str(reason))
        elif other := value(OWL.complementOf):
            self._forbid(Atom(sub, ("?x",)), Atom(self._left(other), ("?x",)))
        elif filler := value(OWL.someValuesFrom):
            role, target = self._role(value(OWL.onProperty)), str(filler)
            if self._is_datatype(filler):
                if isinstance(filler, BNode):
                    raise _Unsupported("limits select members, and are not inferred of them")
                target = THING
            elif isinstance(filler, BNode):
                self._right(target := f"_:{next(self._numbers)}", filler)
            self.tbox.include(sub, role, self._axiom)
            self.tbox.generators.append(Generator(sub, role, target, self._axiom))
        elif value(OWL.unionOf):
            raise _Unsupported("a union as a superclass is outside OWL 2 QL")
        else:
            raise _Unsupported(f"{self.text(node)} as a superclass is outside OWL 2 QL")

    def _assert(self, individual: Node, kind: Node) -> None:
        self._right(hidden := f"_:{next(self._numbers)}", kind)
        self.hidden_members[hidden] = individual

    def _data_range(self, role: Role, datatype: Node) -> None:
        self.tbox.data_properties.add(role.iri)
        if not str(datatype).startswith(str(XSD)) and datatype != RDFS.Literal:
            raise _Unsupported("only XML Schema's own datatypes are checked")
        if isinstance(datatype, URIRef) and datatype != RDFS.Literal:
            self._forbid(role.between("?x", "?y"), Atom(Facet("is not", datatype), ("?y",)))

    def _reflexive(self, role: Role) -> None:
        self.tbox.reflexive[role.iri] = self._axiom
        for side in role, role.inverted:
            self.tbox.include(THING, side, self._axiom)

    def _forbid(self, *atoms: Atom) -> None:
        self.tbox.forbidden.append((atoms, self._axiom))


def _refuse(reason: str) -> None:
    raise _Unsupported(reason)
