"""A parsed SPARQL query."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from cerlab.ontology.owl.terms import Atom, Term, is_variable

AGGREGATES = ("COUNT", "SUM", "AVG", "MIN", "MAX")
BLANK = "?_:"  # How the variable for a blank node begins.


@dataclass(frozen=True)
class Call:
    """An operator, function or aggregate."""

    name: str
    arguments: tuple["Expression", ...]
    distinct: bool = False


Expression: TypeAlias = Term | Call


@dataclass(frozen=True)
class Basic:
    atoms: tuple[Atom, ...]


@dataclass(frozen=True)
class Bind:
    expression: Expression
    variable: str


@dataclass(frozen=True)
class Values:
    variables: tuple[str, ...]
    rows: tuple[tuple[Term | None, ...], ...]


@dataclass(frozen=True)
class Union:
    groups: tuple["Group", ...]


@dataclass(frozen=True)
class Group:
    parts: tuple["Part", ...]
    filters: tuple[Expression, ...] = ()
    optional: bool = False


Part: TypeAlias = Basic | Bind | Values | Union | Group


@dataclass
class Query:
    """`select` is None for ASK. Each key of `order` says whether it descends."""

    where: Group
    select: list[Bind] | None
    distinct: bool = False
    group: list[Bind] = field(default_factory=list)
    having: list[Expression] = field(default_factory=list)
    order: list[tuple[Expression, bool]] = field(default_factory=list)
    limit: int | None = None
    offset: int = 0
    named: list[str] = field(default_factory=list)  # Blank nodes that are wanted all the same.

    @property
    def outputs(self) -> list[Expression]:
        """The expressions that are computed after the pattern has matched."""
        return [bind.expression for bind in self.select or ()] + self.having + [key for key, _ in self.order]

    @property
    def aggregates(self) -> list[Call]:
        calls = [call for output in self.outputs for call in walk(output) if isinstance(call, Call)]
        return list(dict.fromkeys(call for call in calls if call.name in AGGREGATES))

    @property
    def is_grouped(self) -> bool:
        return bool(self.group or self.aggregates)

    @property
    def counts_matches(self) -> bool:
        """Whether it makes a difference how often a pattern matches."""
        return self.is_grouped or not (self.distinct or self.select is None)

    def as_set(self) -> "Query":
        """With DISTINCT, unless matches are counted."""
        return replace(self, distinct=self.distinct or not self.is_grouped)

    def answer_variables(self, basic: Basic) -> tuple[str, ...]:
        """The variables of a basic pattern that must have names. The others may match unnamed individuals."""
        own = [variable for variable in variables(basic) if variable in self.named or not variable.startswith(BLANK)]
        if self.counts_matches:
            return tuple(own)  # Each match counts, so each must be known.
        used = {name for output in self.outputs for name in variables(output)}
        for node in walk(self.where):
            if node is not basic and isinstance(node, Basic | Values | Bind):
                used.update(variables(node))
            elif isinstance(node, Group):
                used.update(name for condition in node.filters for name in variables(condition))
        return tuple(variable for variable in own if variable in used)


def walk(node: Part | Expression) -> Iterator[Part | Expression]:
    """The node and all within it."""
    yield node
    children: tuple[Part | Expression, ...] = ()
    match node:
        case Group(parts, filters):
            children = parts + filters
        case Union(children) | Call(_, children) | Values(children, _):
            pass
        case Bind(expression, variable):
            children = (expression, variable)
        case Basic(atoms):
            children = tuple(term for atom in atoms for term in atom.terms)
    for child in children:
        yield from walk(child)


def variables(node: Part | Expression) -> list[str]:
    return list(dict.fromkeys(str(term) for term in walk(node) if is_variable(term)))


def in_scope(node: Part) -> list[str]:
    """The variables that a pattern can bind."""
    binders = [part for part in walk(node) if isinstance(part, Basic | Values | Bind)]
    names = [name for part in binders for name in ([part.variable] if isinstance(part, Bind) else variables(part))]
    return [name for name in dict.fromkeys(names) if not name.startswith(BLANK)]
