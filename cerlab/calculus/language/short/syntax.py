"""The parts of a rule in the short form. Each keeps its words and its place, for errors and explanations."""

from collections.abc import Iterator
from dataclasses import dataclass

from cerlab.calculus.language.advice import suggest
from cerlab.calculus.language.relations import RELATIONS, Relation
from cerlab.calculus.language.terms import Clause, Place, Term

WINDOWS = ("count", "sum", "mean", "median", "min", "max", "std", "change", "usual")
FUNCTIONS = ("abs", "sqrt", "log", "exp", "round", "floor", "ceiling")
CALENDAR = ("hour", "weekday")
_OTHER_WORDS = {"avg": "mean", "average": "mean", "stdev": "std", "stddev": "std", "total": "sum", "diff": "change"}


def function_meant(name: str) -> str:
    """A question to append to a message, if the name is near to that of a function or another word for it."""
    return f" Did you mean {_OTHER_WORDS[name]!r}?" if name in _OTHER_WORDS else suggest(name, WINDOWS + FUNCTIONS)


@dataclass(frozen=True)
class Part:
    """A quantity or a condition."""

    text: str
    place: Place

    @property
    def parts(self) -> tuple["Part", ...]:
        return ()

    def walk(self) -> Iterator["Part"]:
        """This part and all within it."""
        yield self
        for part in self.parts:
            yield from part.walk()


@dataclass(frozen=True)
class Number(Part):
    """A number, or a duration such as 30m, in seconds."""

    value: float


@dataclass(frozen=True)
class Name(Part):
    """A threshold, a signal, an event or a fluent. `args` are those after the entity, as in inZone(depot)."""

    name: str
    args: tuple[Term, ...] = ()
    is_quoted: bool = False


@dataclass(frozen=True)
class Window(Part):
    """One of `WINDOWS`, such as mean(flow, 1h)."""

    function: str
    subject: Name
    length: Number | Name

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.subject, self.length


@dataclass(frozen=True)
class Operation(Part):
    """An operator and its operands."""

    operator: str
    operands: tuple[Part, ...]

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.operands


class Calculation(Operation):
    """Arithmetic, or one of `FUNCTIONS`."""


class Comparison(Operation):
    """Two quantities, compared by < <= = != >= or >."""

    @property
    def relation(self) -> Relation:
        return RELATIONS[self.operator]


class Logic(Operation):
    """Conditions joined by "and" or "or", or one under "not"."""

    def needs_all(self, truth: bool) -> bool:
        """Whether an "and" or an "or" has that `truth` only if all its operands have it. Otherwise one is enough."""
        return (self.operator == "and") == truth


@dataclass(frozen=True)
class Daily(Part):
    """daily('10:00')."""

    time: str


@dataclass(frozen=True)
class Stretch:
    """A condition, and for how long it must last."""

    condition: Part
    least: Number | Name | None

    @property
    def text(self) -> str:
        return f"{self.condition.text} for {self.least.text}" if self.least else self.condition.text


@dataclass(frozen=True, eq=False)
class ShortRule(Clause):
    """A rule in the short form. Its `head` is that of the holdsFor rule which it expands to."""

    name: str
    when: Stretch
    until: Stretch | None

    @property
    def stretches(self) -> list[Stretch]:
        return [self.when, self.until] if self.until else [self.when]

    def walk(self) -> Iterator[Part]:
        """All its parts."""
        for stretch in self.stretches:
            yield from stretch.condition.walk()
            if stretch.least:
                yield stretch.least
