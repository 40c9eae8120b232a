"""Which argument positions hold the same kind of thing, as shown by the variables that rules share among them.

This gives fluents a domain where they have no grounding, and their columns a name.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cerlab.calculus.compile.plans import LOOKUPS, Plan, walk
from cerlab.calculus.language.terms import Compound, Term, Var, is_ground


class Position(NamedTuple):
    """A column of a table or, by the (name, arity, argument) steps of `inside`, a part of the terms in it."""

    space: str
    name: str
    width: int
    column: int
    inside: tuple[tuple[str, int, int], ...] = ()

    def __str__(self) -> str:
        steps = "".join(f" in {name}/{arity} {at}" for name, arity, at in self.inside)
        return f"{self.space} {self.name}/{self.width} {self.column}{steps}"

    def pattern(self, var: Var) -> tuple[Term, ...]:
        """Patterns for the table's columns that have `var` here and match anything elsewhere."""
        term: Term = var
        for name, arity, at in reversed(self.inside):
            term = Compound(name, [term if other == at else Var() for other in range(arity)])
        return tuple(term if column == self.column else Var() for column in range(self.width))


def leaves(space: str, name: str, patterns: tuple[Term, ...]) -> Iterator[tuple[Position, Term]]:
    """Each variable and constant in the patterns, with its position."""
    pending = [(Position(space, name, len(patterns), column), term) for column, term in enumerate(patterns)][::-1]
    while pending:
        position, term = pending.pop()
        if isinstance(term, Compound) and not term.ground:
            steps = [((term.name, len(term.args), at), arg) for at, arg in enumerate(term.args)]
            pending += [(position._replace(inside=(*position.inside, step)), arg) for step, arg in reversed(steps)]
        else:
            yield position, term


class ArgumentTypes:
    """Positions grouped into sorts."""

    def __init__(self, plans: Iterable[Plan]) -> None:
        self._sort: dict[Position, list[Position]] = {}
        self.constants: dict[Position, list[tuple[Term, Plan]]] = defaultdict(list)
        self.variable_names: dict[Position, str] = {}
        for plan in plans:
            lookups = [(goal.space, goal.name, goal.args) for goal in walk(plan.goals) if goal.op in LOOKUPS]
            first: dict[Term, Position] = {}
            for mention in [(plan.space, plan.name, plan.head), *lookups]:
                for position, term in leaves(*mention):
                    self._sort.setdefault(position, [position])
                    if is_ground(term):
                        self.constants[position].append((term, plan))
                        continue
                    self._join(first.setdefault(term, position), position)
                    if label := str(term).lstrip("_"):
                        self.variable_names.setdefault(position, label)

    def __getitem__(self, position: Position) -> list[Position]:
        return self._sort.get(position, [position])

    def __iter__(self) -> Iterator[list[Position]]:
        return iter({id(sort): sort for sort in self._sort.values()}.values())

    def _join(self, one: Position, other: Position) -> None:
        larger, smaller = sorted((self._sort[one], self._sort[other]), key=len, reverse=True)
        if larger is not smaller:
            larger += smaller
            self._sort.update(dict.fromkeys(smaller, larger))
