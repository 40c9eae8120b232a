"""The six ways to compare two numbers, as both forms of rule write them and as explanations word them."""

import operator
from collections.abc import Callable
from typing import NamedTuple


class Relation(NamedTuple):
    """`sign` is its spelling in the short form and in charts. `of_count` says what it asks of a number of events."""

    sign: str
    prolog: str
    holds: Callable[[float, float], bool]
    words: str
    of_count: str

    @property
    def opposite(self) -> "Relation":
        """The relation that holds wherever this one does not."""
        return RELATIONS[_OPPOSITES[self.sign]]

    @property
    def mirrored(self) -> "Relation":
        """The relation that says the same with the sides swapped."""
        return RELATIONS[_MIRRORED.get(self.sign, self.sign)]

    @property
    def is_limit(self) -> bool:
        """Whether it bounds a number on one side."""
        return self.sign in _MIRRORED


_OPPOSITES = {"<": ">=", "<=": ">", "=": "!=", "!=": "=", ">=": "<", ">": "<="}
_MIRRORED = {"<": ">", "<=": ">=", ">=": "<=", ">": "<"}
_ALL = (
    Relation("<", "<", operator.lt, "below", "fewer than {} allowed"),
    Relation("<=", "=<", operator.le, "at most", "at most {} allowed"),
    Relation("=", "=:=", operator.eq, "equal to", "exactly {} needed"),
    Relation("!=", "=\\=", operator.ne, "different from", "any number but {} needed"),
    Relation(">=", ">=", operator.ge, "at least", "{} needed"),
    Relation(">", ">", operator.gt, "above", "more than {} needed"),
)
RELATIONS = {spelling: relation for relation in _ALL for spelling in (relation.sign, relation.prolog)}
