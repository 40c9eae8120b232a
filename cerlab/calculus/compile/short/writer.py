"""The text of the ordinary clauses that short rules expand to."""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from cerlab.calculus.compile.short.names import Meaning, Names, Record
from cerlab.calculus.language.program import HIDDEN
from cerlab.calculus.language.short.syntax import Name, Number, ShortRule
from cerlab.calculus.language.terms import Place, Term, show
from cerlab.core.errors import counted

ENTITY = "Entity"
_LINE = 110  # A longer clause gets a line for each goal.


class Written(NamedTuple):
    """A clause, and the rule and the place in it that it stands for."""

    text: str
    rule: ShortRule
    place: Place


class Writer:
    """Collects the clauses for one `rule` after another. Rules share the helpers that mean the same."""

    rule: ShortRule
    records: tuple[Record, ...]

    def __init__(self, names: Names) -> None:
        self.names = names
        self.written: dict[str, Written] = {}
        self.late_rules: set[str] = set()  # The names of the rules so far that rest on a signal which may be late.
        self._helpers: dict[tuple[str, Hashable], str] = {}
        self._namesakes: Counter[str] = Counter()

    def begin(self, rule: ShortRule) -> None:
        """Turns to the next rule, whose entities are observed by its `records`."""
        self.rule, self.records = rule, tuple(self.names.records(rule))

    def helper(self, words: str, *, of_rule: bool = False) -> str:
        """The name of a helper. One that is `of_rule` rests on when the rule's entities are observed."""
        key = words, self.records if of_rule else None
        if key not in self._helpers:
            self._namesakes[words] += 1
            number = self._namesakes[words]
            self._helpers[key] = f"{HIDDEN}{words}" if number == 1 else f"{HIDDEN}{words} ({number})"
        return self._helpers[key]

    def has_helper(self, words: str) -> bool:
        """Whether a helper that is `of_rule` has been named already."""
        return (words, self.records) in self._helpers

    def add(self, place: Place, head: str, *goals: str) -> None:
        """Adds a clause, unless it is there already."""
        goals = tuple(dict.fromkeys(goals))
        text = f"{head} :- {', '.join(goals)}." if goals else f"{head}."
        if len(text) > _LINE and goals:
            text = f"{head} :-\n    " + ",\n    ".join(goals) + "."
        self.written.setdefault(text, Written(text, self.rule, place))

    def pattern(self, name: Name, meaning: Meaning) -> str:
        """An event, a fluent or a fact about the entity, with the arguments that the rule gives and _ for the rest."""
        arity = 2 if meaning == Meaning("input") else meaning.arity
        if not arity:
            raise name.place.error(f"{name.name} has no argument, but in the short form the first one is the entity.")
        if len(name.args) >= arity:
            raise name.place.error(f"{name.name} has {counted(arity - 1, 'argument')} after the entity. Write no more.")
        return term(name.name, *map(quoted, name.args), *["_"] * (arity - 1 - len(name.args)))

    def length(self, length: Number | Name, variable: str) -> tuple[str, list[str]]:
        """A duration as a number, or as the `variable` with the goal that binds it."""
        if isinstance(length, Number):
            return quoted(length.value), []
        if length.name not in self.names.thresholds:
            advice = f"Write one such as 30m, or add threshold({quoted(length.name)}, 30m)."
            raise length.place.error(f"{length.text} is no duration. {advice}{self.names.hint(length)}")
        return variable, [threshold(length.name, variable)]


def quoted(value: Term) -> str:
    return show(value, quoted=True)


def term(name: str, *args: str) -> str:
    return f"{quoted(name)}({', '.join([ENTITY, *args])})"


def pair(name: str, value: str = "true") -> str:
    return f"{term(name)}={value}"


def happens(event: str, time: str = "T") -> str:
    return f"happensAt({event}, {time})"


def holds_for(fluent_pair: str, intervals: str = "I") -> str:
    return f"holdsFor({fluent_pair}, {intervals})"


def threshold(name: str, variable: str) -> str:
    return f"threshold({quoted(name)}, {variable})"


def within(event: str, length: str, time: str) -> str:
    """The goal that finds an event at a `time` in the window that ends at T."""
    return f"({happens(event, time)}, {time} =< T, T - {time} < {length})"
