"""SPARQL text to a `Query`, refusing by name what lies outside the subset."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import Any, NoReturn
from urllib.parse import urljoin

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.visitors import Interpreter
from rdflib import OWL, RDF, RDFS, XSD, Literal, URIRef
from rdflib.compat import decodeUnicodeEscape

from cerlab.core.errors import DataError, LimitError, SourceError, did_you_mean, nearest
from cerlab.ontology.owl.terms import THING, Atom, Names, Role, Term, is_variable, local_name
from cerlab.ontology.sparql import syntax
from cerlab.ontology.sparql.relations import EPISODE_IRI, OBSERVATION_IRI
from cerlab.ontology.sparql.scopes import DIRECTIONS, faults
from cerlab.ontology.sparql.syntax import AGGREGATES, BLANK, Basic, Bind, Call, Group, Part, Query, Values, in_scope

FUNCTIONS = ("BOUND", "ABS", "YEAR", "MONTH", "DAY", "HOURS", "MINUTES")
_REFUSED = {
    r"(SERVICE|GRAPH|MINUS|FROM|CONSTRUCT|DESCRIBE|INSERT|DELETE|LOAD|CLEAR|DROP|(NOT\s+)?EXISTS)\b": "",
    r"SELECT\b": "A subquery",
    r"[*+?|!](?!\w)": "A property path with *, +, ?, | or !",
    r"<<": "A quoted triple",
}
_SCHEMA = {
    str(RDFS[name]) for name in ("subClassOf", "subPropertyOf", "domain", "range", "Class", "Literal", "Resource")
}


class QueryError(SourceError):
    """A fault in a SPARQL query. It prints with its line, and a caret under the spot."""


@dataclass
class Known:
    """The terms that a query may use. With `individuals` None, any individual will do."""

    classes: Collection[str]
    properties: Collection[str]
    individuals: Collection[str] | None


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", propagate_positions=True)


def parse(text: str, names: Names, known: Known) -> Query:
    if not isinstance(text, str):
        raise DataError(f"The query must be SPARQL text, not {type(text).__name__}.")
    builder = _Builder(text, Names(dict(names.prefixes), ()), known)
    try:
        query: Query = builder.visit(_parser().parse(text))
    except UnexpectedInput as error:
        builder.explain(error)
    except RecursionError:
        raise LimitError("The query is nested too deeply.") from None
    return query


def _offset(place: Tree[Token] | Token | int) -> int:
    if isinstance(place, Tree):
        return place.meta.start_pos
    if isinstance(place, Token):
        return place.start_pos or 0
    return place


class _Builder(Interpreter[Token, Any]):
    """Lark calls the method that is named after each rule of the grammar."""

    def __init__(self, text: str, names: Names, known: Known) -> None:
        self.text, self.names, self.known = text, names, known
        self.base_iri, self.numbers = "", count(1)
        self.atoms: list[Atom] = []

    def fail(self, problem: str, at: Tree[Token] | Token | int) -> NoReturn:
        offset = _offset(at)
        line, column = self.text.count("\n", 0, offset), offset - self.text.rfind("\n", 0, offset)
        raise QueryError(problem, "query", line + 1, column, self.text.split("\n")[line]) from None

    def explain(self, error: UnexpectedInput) -> NoReturn:
        at = error.pos_in_stream or 0
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            self.fail("The query ends too early; is a bracket left open?", len(self.text.rstrip()))
        before = re.search(r"(\bNOT\s+)?\bEXISTS\s*$|\bNOT\s+$|(?<=[\w>)])\+\s*$", self.text[:at], re.IGNORECASE)
        at = before.start() if before else at
        for pattern, feature in _REFUSED.items():
            found = re.match(pattern, self.text[at:], re.IGNORECASE)
            if found:
                self.fail(f"{feature or found[0].upper()} is not supported.", at)
        self.fail(f"Unexpected {self.text[at:].split()[0][:40]!r}.", at)

    def __default__(self, tree: Tree[Token]) -> list[Any]:
        return self.visit_children(tree)

    def start(self, tree: Tree[Token]) -> Query:
        nodes = {str(child.data): (child, self.visit(child)) for child in tree.children if isinstance(child, Tree)}
        found = {name: value for name, (_, value) in nodes.items()}
        where = found["group"]
        values = found.get("values") or found.get("one_column")
        if values:
            where = Group((syntax.Union((where,)), values))
        query = Query(where, None, having=found["having"], limit=found.get("limit"), offset=found.get("offset", 0))
        query.group = [self.bound(key) for key in found["grouping"]]
        for key in found["ordering"]:
            if isinstance(key, Call) and key.name in DIRECTIONS:
                query.order.append((key.arguments[0], key.name == "DESC"))
            else:
                query.order.append((key, False))
        if "select" in found:
            modifier, *columns = found["select"]
            query.distinct = bool(modifier)
            query.select = [self.bound(column) for column in columns or in_scope(where)]
        form, _ = nodes["select" if "select" in nodes else "ask"]
        self.check(query, form)
        return query

    def bound(self, column: Any) -> Bind:
        if isinstance(column, Bind):
            return column
        return Bind(column, column if is_variable(column) else self.new_blank())

    def new_blank(self) -> str:
        return f"{BLANK}{next(self.numbers)}"

    def check(self, query: Query, form: Tree[Token]) -> None:
        fault = next(faults(query), None)
        if fault is not None:
            mention = re.search(rf"[?$]{fault.variable[1:]}\b", self.text) if fault.variable else None
            self.fail(fault.problem, mention.start() if mention else form)

    def base(self, tree: Tree[Token]) -> None:
        self.base_iri = str(tree.children[0])[1:-1]

    def prefix(self, tree: Tree[Token]) -> None:
        name, iri = map(str, tree.children)
        self.names.prefixes[name.removesuffix(":")] = self.absolute(iri)

    def absolute(self, bracketed: str) -> str:
        return bracketed[1:-1] if ":" in bracketed else urljoin(self.base_iri, bracketed[1:-1] + "x")[:-1]

    def limit(self, tree: Tree[Token]) -> int:
        if not str(tree.children[0]).isdigit():
            self.fail("LIMIT and OFFSET take a whole number.", tree)
        return min(int(str(tree.children[0])), 2**31)

    offset = limit

    def alias(self, tree: Tree[Token]) -> Bind:
        return Bind(*self.visit_children(tree))

    def group(self, tree: Tree[Token]) -> Group:
        parts: list[Part] = []
        filters = []
        for child in tree.children:
            assert isinstance(child, Tree)
            part = self.visit(child)
            if child.data == "filter":
                filters += part
            elif child.data == "bind":
                if part[0].variable in in_scope(Group(tuple(parts))):
                    self.fail(f"{part[0].variable} is already bound.", child)
                parts += part
            elif isinstance(part, Basic) and parts and isinstance(parts[-1], Basic):
                parts[-1] = Basic(parts[-1].atoms + part.atoms)
            else:
                parts.append(part)
        return Group(tuple(parts), tuple(filters))

    def union(self, tree: Tree[Token]) -> syntax.Union:
        return syntax.Union(tuple(self.visit_children(tree)))

    def optional(self, tree: Tree[Token]) -> Group:
        group: Group = self.visit_children(tree)[0]
        return replace(group, optional=True)

    def one_column(self, tree: Tree[Token]) -> Values:
        variable, *cells = self.visit_children(tree)
        return Values((variable,), tuple((cell,) for cell in cells))

    def values(self, tree: Tree[Token]) -> Values:
        header, *rows = self.visit_children(tree)
        if any(len(row) != len(header) for row in rows):
            self.fail("Each row of VALUES needs one value, or UNDEF, for each variable.", tree)
        return Values(tuple(header), tuple(map(tuple, rows)))

    def undefined(self, tree: Tree[Token]) -> None:
        return None

    def triples(self, tree: Tree[Token]) -> Basic:
        self.atoms = []
        subject, properties = tree.children
        self.describe(self.visit(subject), properties)  # type: ignore[arg-type]
        return Basic(tuple(self.atoms))

    def described(self, tree: Tree[Token]) -> str:
        subject = self.new_blank()
        self.describe(subject, tree.children[0])
        return subject

    def describe(self, subject: Term, properties: Any) -> None:
        if not properties:
            return
        for verb, *values in (child.children for child in properties.children):
            if verb.data == "variable":
                self.fail("A variable predicate is not supported; name the property.", verb)
            for value in values:
                self.follow(subject, self.path(verb), value)

    def follow(self, subject: Term, steps: list[Role], value: Tree[Token]) -> None:
        """Adds an atom for each step of a path, with blank nodes between them."""
        here = subject
        for number, role in enumerate(steps, 1):
            is_last = number == len(steps)
            if role.iri == str(RDF.type):
                if role.inverse or not is_last or value.data != "iri":
                    self.fail("A variable class is not supported; ww:kind gives the class of an episode.", value)
                self.atoms.append(Atom(self.term(value, self.known.classes, "class"), (here,)))
            else:
                there = self.visit(value) if is_last else self.new_blank()
                self.atoms.append(role.between(here, there))
                here = there

    def path(self, tree: Any) -> list[Role]:
        roles = []
        for inverse, inner in (step.children for step in tree.children):
            if inner.data == "path":
                steps = self.path(inner)
            elif inner.data == "is_a" or self.expand(inner) == str(RDF.type):
                steps = [Role(str(RDF.type))]
            else:
                steps = [Role(self.term(inner, self.known.properties, "property"))]
            roles += [role.inverted for role in reversed(steps)] if inverse else steps
        return roles

    def expand(self, tree: Tree[Token]) -> str:
        text = str(tree.children[0])
        if text.startswith("<"):
            return self.absolute(text)
        prefix, _, local = text.partition(":")
        if prefix not in self.names.prefixes:
            self.fail(f"The prefix {prefix!r} is not declared.{did_you_mean(prefix, self.names.prefixes)}", tree)
        return self.names.prefixes[prefix] + re.sub(r"\\(.)", r"\1", local)

    def term(self, tree: Tree[Token], known: Collection[str] | None, what: str) -> str:
        iri = self.expand(tree)
        if what != "individual" and iri != THING and (iri in _SCHEMA or iri.startswith(str(OWL))):
            self.fail(f"A query about the schema ({tree.children[0]}) is not supported; see Ontology.tree().", tree)
        if known is not None and iri not in known and not iri.startswith((OBSERVATION_IRI, EPISODE_IRI)):
            by_name = {local_name(candidate): candidate for candidate in sorted(known)}
            match = nearest(local_name(iri), by_name)
            hint = f" Did you mean {self.names.prefixed(by_name[match])}?" if match else did_you_mean(iri, by_name)
            self.fail(f"The ontology has no {what} {tree.children[0]}.{hint}", tree)
        return iri

    def iri(self, tree: Tree[Token]) -> URIRef:
        return URIRef(self.term(tree, self.known.individuals, "individual"))

    def variable(self, tree: Tree[Token]) -> str:
        return "?" + str(tree.children[0])[1:]

    def blank(self, tree: Tree[Token]) -> str:
        return f"{BLANK}b{str(tree.children[0])[2:]}" if tree.children else self.new_blank()

    def literal(self, tree: Tree[Token]) -> Literal:
        quoted, tag = tree.children
        width = 3 if str(quoted)[:3] in ('"""', "'''") else 1
        text = decodeUnicodeEscape(str(quoted)[width:-width])
        if not isinstance(tag, Tree):
            return Literal(text, lang=tag and tag[1:])
        literal = Literal(text, datatype=URIRef(self.expand(tag)))
        if literal.ill_typed:
            self.fail(f"{quoted} is not a valid {tag.children[0]}.", tree)
        return literal

    def number(self, tree: Tree[Token]) -> Literal:
        text = "".join(map(str, tree.children))
        if "e" in text.lower():
            return Literal(text, datatype=XSD.double)
        return Literal(text, datatype=XSD.decimal if "." in text else XSD.integer)

    signed = number

    def boolean(self, tree: Tree[Token]) -> Literal:
        return Literal(str(tree.children[0]).lower() == "true")

    def infix(self, tree: Tree[Token]) -> Call:
        left, operator, right = self.visit_children(tree)
        return Call(str(operator), (left, right))

    def prefixed(self, tree: Tree[Token]) -> Call:
        operator, operand = self.visit_children(tree)
        return Call("!", (operand,)) if operator == "!" else Call(str(operator), (Literal(0), operand))

    def membership(self, tree: Tree[Token]) -> Call:
        value, negated, *members = self.visit_children(tree)
        test = Call("IN", (value, *members))
        return Call("!", (test,)) if negated else test

    def call(self, tree: Tree[Token]) -> Call:
        name = str(tree.children[0])
        word = name if ":" in name else name.upper()
        if word not in (*FUNCTIONS, *AGGREGATES, *DIRECTIONS):
            self.fail(f"The function {word} is not supported. These are: {', '.join(FUNCTIONS + AGGREGATES)}.", tree)
        _, distinct, *arguments = self.visit_children(tree)
        star = bool(arguments) and isinstance(arguments[0], Token)
        if len(arguments) != 1 or (star and word != "COUNT") or (distinct and word not in AGGREGATES):
            self.fail(f"{word} takes one expression.", tree)
        return Call(word, () if star else tuple(arguments), bool(distinct))
