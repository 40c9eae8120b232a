"""Reads the OWL axioms of a graph into a `TBox`, and says of each whether it is used."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, count, product
from typing import NamedTuple, TypeAlias

from rdflib import OWL, RDF, RDFS, XSD, BNode, Graph, Literal, URIRef
from rdflib.term import Node

from cerlab.core.errors import LimitError
from cerlab.ontology.owl.manchester import CONNECTIVES, FACETS, RESTRICTIONS, Manchester, facets_of
from cerlab.ontology.owl.tbox import SELF, Definition, Generator, TBox
from cerlab.ontology.owl.terms import NOTHING, RESULT, RESULT_TIME, THING, Atom, Concept, Facet, Names, Role, local_name

MAX_ALTERNATIVES = 256
_TRAITS = ("Symmetric", "Asymmetric", "Reflexive", "Irreflexive", "Transitive", "Functional", "InverseFunctional")
_RELATIONS = (
    RDFS.subClassOf,
    RDFS.subPropertyOf,
    RDFS.domain,
    RDFS.range,
    OWL.equivalentClass,
    OWL.disjointWith,
    OWL.equivalentProperty,
    OWL.inverseOf,
    OWL.propertyDisjointWith,
    OWL.imports,
    OWL.propertyChainAxiom,
    OWL.hasKey,
    OWL.sameAs,
    OWL.differentFrom,
    OWL.disjointUnionOf,
)
_GROUPS = (OWL.AllDisjointClasses, OWL.AllDisjointProperties, OWL.AllDifferent, OWL.NegativePropertyAssertion)
_SWRL_RULE = URIRef("http://www.w3.org/2003/11/swrl#Imp")

Step: TypeAlias = Callable[[], None]  # Takes in a part of an axiom, and may fail alone.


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
        self.limited: dict[str, str] = {}  # The class of each limit.
        self.hidden_members: dict[str, Node] = {}
        self._text = Manchester(graph, names).text
        self._numbers = count(1)
        self._axiom = ""  # The one that is being read.
        self._lost: list[str] = []  # Why parts of it cannot be used.
        self.tbox.data_properties = {RESULT, RESULT_TIME, *map(str, graph.subjects(RDF.type, OWL.DatatypeProperty))}
        for axiom, parts in sorted(self._axioms(), key=lambda pair: pair[0]):
            self._read(axiom, parts)
        for definition in list(self.tbox.definitions):
            if self.tbox.is_recursive(definition):
                self.tbox.definitions.remove(definition)
                self.report[definition.axiom] = ("partly used", "a recursive definition finds no members")

    def _axioms(self) -> Iterator[tuple[str, list[Step]]]:
        """The text of each axiom, and the steps that take it in."""
        graph, text = self.graph, self._text
        for relation in _RELATIONS:
            name = local_name(relation)
            for left, right in graph.subject_objects(relation):
                if relation != OWL.inverseOf or isinstance(left, URIRef):
                    shown = str(right) if relation == OWL.imports else text(right, nested=False)
                    yield f"{text(left)} {name} {shown}", self._parts(left, name, right)
        for named, expression in self._detach_owl1_definitions():
            axiom = f"{text(named)} equivalentClass {text(expression, nested=False)}"
            yield axiom, self._parts(named, "equivalentClass", expression)
        for trait in _TRAITS:
            for node in graph.subjects(RDF.type, OWL[trait + "Property"]):
                yield f"{text(node)} is {trait.lower()}", self._parts(node, trait, node)
        for group in (*_GROUPS, _SWRL_RULE):
            name = "SWRL" if group == _SWRL_RULE else local_name(group)
            for node in graph.subjects(RDF.type, group):
                members = graph.value(node, OWL.members) or graph.value(node, OWL.distinctMembers)
                pairs = combinations(graph.items(members), 2) if members else [(node, node)]
                parts = [part for left, right in pairs for part in self._parts(left, name, right)]
                yield f"{name} {text(members) if members else next(self._numbers)}", parts
        for node, kind in graph.subject_objects(RDF.type):
            if isinstance(kind, BNode):
                yield f"{text(node)} type {text(kind, nested=False)}", [partial(self._assert, node, kind)]

    def _detach_owl1_definitions(self) -> Iterator[tuple[URIRef, BNode]]:
        """OWL 1 puts a definition on the class itself. Each is moved to an equivalent class with no name."""
        graph, markers = self.graph, (*CONNECTIVES, OWL.complementOf, OWL.onProperty)
        for marker in markers:
            for named in [node for node in graph.subjects(marker) if isinstance(node, URIRef)]:
                expression = BNode()
                for predicate in (*markers, *RESTRICTIONS):
                    for filler in list(graph.objects(named, predicate)):
                        graph.remove((named, predicate, filler))
                        graph.add((expression, predicate, filler))
                graph.add((named, OWL.equivalentClass, expression))
                yield named, expression

    def _parts(self, left: Node, relation: str, right: Node) -> list[Step]:
        """The steps that take in one axiom. Each may fail alone."""
        x, y, role = "?x", "?y", self._role
        steps: list[Step]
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

    def _read(self, axiom: str, parts: list[Step]) -> None:
        self._axiom, self._lost = axiom, []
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
        inverse = self.graph.value(node, OWL.inverseOf) if isinstance(node, BNode) else None
        if inverse:
            return self._role(inverse).inverted
        raise _Unsupported(f"{self._text(node)} is not a property")

    def _is_datatype(self, node: Node) -> bool:
        built_in = str(node).startswith(str(XSD)) or node in (RDFS.Literal, RDF.PlainLiteral, RDF.langString, OWL.real)
        return built_in or (node, RDF.type, RDFS.Datatype) in self.graph or (node, OWL.onDatatype, None) in self.graph

    def _left(self, node: Node, named_after: Node | None = None) -> Concept:
        """A concept for the members of a class expression; outside OWL 2 QL, a hidden class with a definition."""
        if self._is_datatype(node):
            raise _Unsupported("datatype definitions are not supported; write the limits where they are used")
        if isinstance(node, URIRef):
            return str(node)
        if self.graph.value(node, OWL.someValuesFrom) in (OWL.Thing, RDFS.Literal):
            return self._role(self.graph.value(node, OWL.onProperty))
        limits: list[Limit] = []
        bodies = self._bodies(node, SELF, limits)
        hidden = self._new_hidden_class()
        self.tbox.definitions += [Definition(hidden, body, self._axiom) for body in bodies]
        if isinstance(named_after, URIRef):
            self._name_limits(limits, str(named_after))
        return hidden

    def _new_hidden_class(self) -> str:
        return f"_:{next(self._numbers)}"

    def _name_limits(self, limits: list[Limit], iri: str) -> None:
        """A class's only limit has its name. Several are told apart by ".min" and ".max", and then by numbers."""
        class_name = self.names.short(iri)
        for limit in limits:
            side = local_name(str(limit.comparison))[:3]
            stem = class_name if len(limits) == 1 else f"{class_name}.{side}"
            name, number = stem, 1
            while name in self.limits:
                number += 1
                name = f"{stem}{number}"
            self.limits[name], self.limited[name] = limit, iri

    def _bodies(self, node: Node, term: str, limits: list[Limit]) -> list[tuple[Atom, ...]]:
        """The ways for `term` to be a member of a class expression or data range. Its limits are added to `limits`."""
        if node in (OWL.Thing, RDFS.Literal) and term != SELF:
            return [()]
        if isinstance(node, URIRef):
            if (node, RDF.type, RDFS.Datatype) in self.graph and not str(node).startswith(str(XSD)):
                raise _Unsupported("datatype definitions are not supported; write the limits where they are used")
            concept = Facet("is", node) if self._is_datatype(node) else str(node)
            return [(Atom(concept, (term,)),)]
        said = dict(self.graph.predicate_objects(node))
        if OWL.onDatatype in said:
            own = self._limits_of(node)
            limits += own
            return [tuple(Atom(Facet(FACETS[limit.comparison], limit.literal), (term,)) for limit in own)]
        if OWL.unionOf in said:
            return [body for part in self.graph.items(said[OWL.unionOf]) for body in self._bodies(part, term, limits)]
        if OWL.intersectionOf in said:
            bodies: list[tuple[Atom, ...]] = [()]
            for part in self.graph.items(said[OWL.intersectionOf]):
                bodies = [first + second for first, second in product(bodies, self._bodies(part, term, limits))]
                if len(bodies) > MAX_ALTERNATIVES:
                    raise LimitError(f"{self._axiom[:80]}... has more than {MAX_ALTERNATIVES} alternatives.")
            return bodies
        constant = said.get(OWL.hasValue)
        if isinstance(constant, URIRef | Literal):
            return [(self._role(said.get(OWL.onProperty)).between(term, constant),)]
        if OWL.someValuesFrom in said:
            role = self._role(said.get(OWL.onProperty))
            other = f"?{next(self._numbers)}"
            link = role.between(term, other)
            return [(link, *body) for body in self._bodies(said[OWL.someValuesFrom], other, limits)]
        raise _Unsupported(f"members of {self._text(node)} cannot be found: only and, or, some, value and limits can")

    def _limits_of(self, datatype: Node) -> list[Limit]:
        limits = []
        for facet, comparison, limit in facets_of(self.graph, datatype):
            if comparison not in FACETS or not isinstance(limit, Literal) or isinstance(limit.value, str | None):
                raise _Unsupported(
                    f"the facet {self._text(comparison)} {limit} is not a minimum or maximum of numbers or times"
                )
            limits.append(Limit(facet, comparison, limit))
        return limits

    def _right(self, sub: Concept, node: Node) -> None:
        """Record that the members of `sub` belong to a class expression."""
        if str(node) == NOTHING:
            self._forbid(Atom(sub, ("?x",)))
        elif not isinstance(node, URIRef):
            self._right_expression(sub, node)
        elif node != OWL.Thing:
            self.tbox.include(sub, str(node), self._axiom)

    def _right_expression(self, sub: Concept, node: Node) -> None:
        said = dict(self.graph.predicate_objects(node))
        if OWL.intersectionOf in said:
            for part in self.graph.items(said[OWL.intersectionOf]):
                try:
                    self._right(sub, part)
                except _Unsupported as reason:
                    self._lost.append(str(reason))
        elif OWL.complementOf in said:
            self._forbid(Atom(sub, ("?x",)), Atom(self._left(said[OWL.complementOf]), ("?x",)))
        elif OWL.someValuesFrom in said:
            role = self._role(said.get(OWL.onProperty))
            filler = self._filler_class(said[OWL.someValuesFrom])
            self.tbox.include(sub, role, self._axiom)
            self.tbox.generators.append(Generator(sub, role, filler, self._axiom))
        elif OWL.unionOf in said:
            raise _Unsupported("a union as a superclass is outside OWL 2 QL")
        else:
            raise _Unsupported(f"{self._text(node)} as a superclass is outside OWL 2 QL")

    def _filler_class(self, filler: Node) -> str:
        """The class of the value that `some` implies."""
        if self._is_datatype(filler):
            if isinstance(filler, BNode):
                raise _Unsupported("limits select members, and are not inferred of them")
            return THING
        if not isinstance(filler, BNode):
            return str(filler)
        hidden = self._new_hidden_class()
        self._right(hidden, filler)
        return hidden

    def _assert(self, individual: Node, kind: Node) -> None:
        hidden = self._new_hidden_class()
        self._right(hidden, kind)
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
