"""What every kind of condition has to say about itself, and what it may ask of the solver and of explanations.

The kinds themselves are in `conditions/`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import IntEnum
from typing import Any, ClassVar, Protocol, Self, TypeAlias, TypeVar

from cerlab.calculus.columns.algebra import IntervalLists
from cerlab.calculus.columns.cells import Cells, Mask, Symbols
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.ranges import Gap, Range
from cerlab.calculus.language.advice import suggest
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.language.terms import Place, RuleError, Signature, Term, Var, occurrences, resolve, variables

Body: TypeAlias = tuple["Goal", ...]
Made = TypeVar("Made")


class LookBack(IntEnum):
    """How far into the past a condition reads, which decides what a monitor retains for it."""

    NOW = 0  # Only the state and the events at each time-point.
    WHOLE_INTERVALS = 1  # Back to the start of the intervals that reach into the window.
    EVERYTHING = 2


@dataclass(eq=False)
class Goal(ABC):
    """One condition of a rule, with all helper predicates unfolded. Each kind is a subclass.

    A kind must say how it is solved. Unless it says otherwise, it needs all variables of its `args`, binds its
    `result`, and looks at the present alone. `branches` are the alternatives of a goal that is nested in it.
    """

    name: str = ""
    args: tuple[Term, ...] = ()
    result: Term | None = None
    _: KW_ONLY
    branches: tuple[Body, ...] = ()
    place: Place = field(default_factory=Place)

    is_test: ClassVar[bool] = False  # It only passes or fails, so some other goal must give its variables their values.
    enumerates: ClassVar[bool] = False  # Its solutions have an order, so that -> and cuts can take the first.
    takes_lists: ClassVar[bool] = False  # Its `args` may be lists of intervals.
    gives_time: ClassVar[bool] = False  # Its `result` is a time.

    @property
    def variables(self) -> list[Var]:
        return variables(*self.written)

    @property
    def written(self) -> tuple[Term, ...]:
        """The terms that tell it from other goals of its kind and name."""
        return self.args if self.result is None else (*self.args, self.result)

    @property
    def binds(self) -> list[Var]:
        """The variables that have values once it has succeeded."""
        return [] if self.is_test else self.variables

    @property
    def supplies(self) -> list[Var]:
        """The variables for which it lists values, and for which `holdsFor` therefore waits."""
        return self.variables if self.enumerates else []

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        """The variables that it still waits for. `awaited` are those that the head or other goals care about."""
        return lacking(self.args, bound)

    @property
    def looks_back(self) -> LookBack:
        return LookBack.NOW

    @property
    def gaps(self) -> list[Gap]:
        """What its success says of how the rule's times lie to each other."""
        return []

    def scheduled(self, scope: "Scope") -> Self:
        """The goal made ready to run, once its place among the others is known."""
        branches = tuple(schedule(branch, scope.bound, times=scope.times) for branch in self.branches)
        return replace(self, branches=branches)

    def resolved(self, bindings: Mapping[Var, Term]) -> Self:
        """The goal with the variables that unfolding has settled replaced."""
        return replace(
            self,
            args=tuple(resolve(arg, bindings) for arg in self.args),
            result=None if self.result is None else resolve(self.result, bindings),
            branches=tuple(tuple(goal.resolved(bindings) for goal in branch) for branch in self.branches),
        )

    @abstractmethod
    def solve(self, rows: Rows, solver: "Solving") -> Rows:
        """The rows that satisfy it, in their order, with what it binds. There is at least one row to begin with."""

    def worded(self, words: "Words", passed: bool) -> str:
        """How it fared for one row, as part of a sentence. Empty if its success says nothing to a reader."""
        return f"{words.subject(self.name, self.args)} {'held' if passed else 'did not hold'}"


class Solving(Protocol):
    """What a goal may ask of the solver. The run covers the times after `start` and up to `end`."""

    symbols: Symbols
    timing: Timing
    predicates: Mapping[str, Predicate]
    start: int
    end: int

    def source(self, lookup: Any) -> tuple[Table, tuple[Term, ...]]:
        """The table that a lookup reads, and the patterns for its columns before the times."""

    def solve(self, goals: Iterable[Goal], rows: Rows) -> Rows:
        """The solutions of a conjunction that extend the rows."""

    def form_of(self, name: str) -> str | None:
        """Whether an input is a "signal", a "fluent" by intervals or another "event". None if it is not given."""

    def covers(self, times: Cells) -> Mask:
        """Whether the run is to evaluate each of these times."""

    def pairs(self, low: Cells, high: Cells) -> tuple[Cells, Cells]:
        """For every row in every range of a look back: the number of the range, and the row."""

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Something that is computed once in a run."""

    def within(self, branches: Iterable[Body], rows: Rows) -> Iterator[tuple[Cells, Rows]]:
        """For each alternative that has solutions: the row that each came from, and the solutions."""

    def satisfied(self, branches: Iterable[Body], rows: Rows) -> Mask:
        """Whether some alternative succeeds for each row."""

    def unless(self, branches: Iterable[Body], rows: Rows) -> Rows:
        """The rows for which no alternative succeeds."""

    def whole(self, goal: Goal, rows: Rows, operand: IntervalLists) -> IntervalLists:
        """The operand of a goal that looks at whole intervals, of which a monitor has to know."""

    def resumed(self, goal: Goal, rows: Rows, seeds: IntervalLists, bridges: IntervalLists) -> list[IntervalLists]:
        """In a monitor, the operands of extend_through with its own result for their settled parts. Otherwise none."""


class Words(Protocol):
    """What a goal may ask in order to word how it fared for one row."""

    def knows(self, term: Term) -> bool:
        """Whether the row binds all of the term."""

    def text(self, term: Term) -> str:
        """The term with the row's values."""

    def subject(self, name: str, args: Iterable[Term], space: str = "fact") -> str:
        """A fact, an event or a fluent's pair with the row's values."""

    def formula(self, expression: Term) -> str:
        """Arithmetic with the row's values: "60*0.5"."""

    def quantity(self, expression: Term, *, named: bool = True) -> str:
        """A side of a comparison: "speed 88", "88", or "60*0.5 = 30"."""

    def name(self, var: Var) -> str:
        """What to call a variable: the name of its input column, if it has one."""

    def unit(self, parameter: str) -> str:
        """The unit of a parameter, or nothing."""

    def number(self, expression: Term) -> float:
        """The value of some arithmetic."""

    def length(self, number: float) -> str:
        """A number that stands for a length of time: "5 min"."""

    def moment(self, at: Var) -> str:
        """One of the rule's times."""

    def when(self, at: Var, within: Range | None = None) -> str:
        """When a condition was read: "then", "at 12:00:05" or, for a range, "in the 5 min before"."""

    def obstacles(self, branches: Iterable[Body]) -> str:
        """What stopped each alternative or, where one succeeded, what it found."""


Reader: TypeAlias = Callable[[str, tuple[Term, ...], Place], Goal]

READERS: dict[Signature, Reader] = {}
FORMS: dict[str, str] = {}  # How to write each condition whose name the language reserves.


def reads(*names: str, arity: int, form: str = "") -> Callable[[Reader], Reader]:
    """Registers the function that makes a goal from a condition's name, arguments and place.

    With a `form`, such as "holdsAt(F=V, T)", a misspelling of the name or a wrong number of arguments gets advice.
    """

    def register(reader: Reader) -> Reader:
        READERS.update({(name, arity): reader for name in names})
        FORMS.update(dict.fromkeys(names if form else (), form))
        return reader

    return register


def walk(goals: Iterable[Goal]) -> Iterator[Goal]:
    """The goals, and all goals within them."""
    for goal in goals:
        yield goal
        for branch in goal.branches:
            yield from walk(branch)


def lacking(terms: Iterable[Term], bound: set[Var]) -> list[Var]:
    return [var for var in variables(*terms) if var not in bound]


@dataclass(frozen=True)
class Scope:
    """What is known where a goal runs: the variables with values, those that hold times, and every use of each."""

    bound: set[Var]
    times: set[Var]
    uses: list[Var]


@dataclass
class Ordering:
    """Goals in an order in which each finds the variables it needs. `stuck` are those that never do."""

    goals: list[Goal]
    stuck: list[Goal]
    bound: set[Var]


def order(goals: Iterable[Goal], bound: Iterable[Var], head: Iterable[Term] = ()) -> Ordering:
    """The goals in their written order, except that one waits until its variables are bound."""
    done = Ordering([], list(goals), set(bound))
    awaited = {*variables(*head), *(var for goal in done.stuck for var in goal.supplies)}
    while ready := next((goal for goal in done.stuck if not goal.needs(done.bound, awaited)), None):
        done.stuck.remove(ready)
        done.goals.append(ready)
        done.bound |= set(ready.variables)
    return done


def schedule(goals: Iterable[Goal], bound: Iterable[Var], head: Iterable[Term] = (), times: Iterable[Var] = ()) -> Body:
    """The goals ready to run, with those within them. `times` are variables known to hold a time."""
    head, bound = tuple(head), set(bound)
    done = order(goals, bound, head)
    if done.stuck:
        goal = done.stuck[0]
        raise unbound(goal.needs(done.bound, set(goal.variables))[0], goal.place, done.bound)
    uses = list(occurrences([*head, *(var for goal in done.goals for var in goal.variables)]))
    scope, ready = Scope(bound, set(times), uses), []
    for goal in done.goals:
        if goal.gives_time and isinstance(goal.result, Var):
            scope.times.add(goal.result)
        ready.append(goal.scheduled(scope))
        scope.bound.update(goal.variables)
    return tuple(ready)


def unbound(var: Var, place: Place, bound: Iterable[Var]) -> RuleError:
    hint = suggest(var.name, [other.name for other in bound if other.name != "_"])
    if var.name in ("True", "False"):
        hint = f" For the value, write {var.name.lower()}."
    return place.error(f"The variable {var.name} is unbound. Bind it in an event, a fact or with 'is'.{hint}")
