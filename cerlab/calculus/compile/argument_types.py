"""Which argument positions hold the same kind of thing, as shown by the variables that rules share among them.

This gives fluents a domain where they have no grounding, and their columns a name.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cerlab.calculus.compile.plans import Plan, Space, lookups
from cerlab.calculus.language.terms import Compound, Signature, Term, Var, is_ground


class Position(NamedTuple):
    """A column of a table or, by the (name, arity, argument) steps of `inside`, a part of the terms in it."""

    space: Space
    name: str
    width: int
    column: int
    inside: tuple[tuple[str, int, int], ...] = ()

    def __str__(self) -> str:
        steps = "".join(f" in {name}/{arity} {at}" for name, arity, at in self.inside)
        return f"{self.space} {self.name}/{self.width} {self.column}{steps}"

    @property
    def signature(self) -> Signature:
        return self.name, self.width - 1 if self.space == "fluent" else self.width

    @property
    def is_value(self) -> bool:
        return self.space == "fluent" and self.column == self.width - 1

    def pattern(self, var: Var) -> tuple[Term, ...]:
        """Patterns for the table's columns that have `var` here and match anything elsewhere."""
        term: Term = var
        for name, arity, at in reversed(self.inside):
            term = Compound(name, [term if other == at else Var() for other in range(arity)])
        return tuple(term if column == self.column else Var() for column in range(self.width))


def leaves(space: Space, name: str, patterns: tuple[Term, ...]) -> Iterator[tuple[Position, Term]]:
    """Each variable and constant in the patterns, with its position."""
    for column, term in enumerate(patterns):
        yield from _leaves(Position(space, name, len(patterns), column), term)


def _leaves(position: Position, term: Term) -> Iterator[tuple[Position, Term]]:
    if not isinstance(term, Compound) or term.ground:
        yield position, term
        return
    for at, arg in enumerate(term.args):
        yield from _leaves(position._replace(inside=(*position.inside, (term.name, len(term.args), at))), arg)


class ArgumentTypes:
    """Positions grouped by their type. Indexing by a position gives all those of its type."""

    def __init__(self, plans: Iterable[Plan]) -> None:
        self._linked: dict[Position, list[Position]] = {}
        self.constants: dict[Position, list[tuple[Term, Plan]]] = defaultdict(list)
        self.variable_names: dict[Position, str] = {}
        for plan in plans:
            read = [(goal.space, goal.name, goal.args) for goal in lookups(plan.goals)]
            first: dict[Term, Position] = {}
            for mention in [(plan.space, plan.name, plan.head), *read]:
                for position, term in leaves(*mention):
                    self._linked.setdefault(position, [position])
                    if is_ground(term):
                        self.constants[position].append((term, plan))
                        continue
                    self._join(first.setdefault(term, position), position)
                    if label := str(term).lstrip("_"):
                        self.variable_names.setdefault(position, label)

    def __getitem__(self, position: Position) -> list[Position]:
        return self._linked.get(position, [position])

    def __iter__(self) -> Iterator[list[Position]]:
        return iter({id(group): group for group in self._linked.values()}.values())

    def _join(self, one: Position, other: Position) -> None:
        larger, smaller = sorted((self._linked[one], self._linked[other]), key=len, reverse=True)
        if larger is not smaller:
            larger += smaller
            self._linked.update(dict.fromkeys(smaller, larger))
