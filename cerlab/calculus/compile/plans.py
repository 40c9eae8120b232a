"""What rules compile to: a plan for each way a rule can succeed, a node for each table, and the lookups between."""

from abc import abstractmethod
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, Protocol, TypeAlias

from cerlab.calculus.columns.cells import Cells, Mask, Symbols
from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.goal import Body, Goal, LookBack, walk
from cerlab.calculus.language.program import HIDDEN
from cerlab.calculus.language.terms import Clause, Signature, Term, Var, variables

Space: TypeAlias = Literal["event", "fluent", "fact"]  # Each has names of its own.
Kind: TypeAlias = Literal["simple", "static", "event", "domain", "input event", "input fluent"]
Role: TypeAlias = Literal[
    "initiates", "terminates", "initially", "deadline", "postpones", "happens", "holdsFor", "grounding", "feeds"
]
PRODUCING: tuple[Role, ...] = ("initiates", "initially", "deadline", "happens", "holdsFor")
TIMED_ROLES: tuple[Role, ...] = ("initiates", "terminates", "happens")


def arity_of(space: str, patterns: Collection[object]) -> int:
    """A fluent has a pattern for its value after those for its arguments."""
    return len(patterns) - 1 if space == "fluent" else len(patterns)


class Tables(Protocol):
    """What a lookup makes its table from."""

    start: int
    floor: int
    end: int
    symbols: Symbols
    timing: Timing
    records: dict["Node", Table]
    tables: dict["Node", Table]

    @property
    def facts(self) -> Mapping[Signature, Table]: ...

    def merged(self, nodes: Collection["Node"]) -> Table:
        """The tables of nodes of one name, as one."""

    def recalled(self, nodes: Collection["Node"]) -> Table:
        """The same, with what a monitor keeps from before its window for the rules that look back."""

    def readings(self, nodes: Collection["Node"]) -> Table:
        """The same, of a signal, with one row for each entity and time."""

    def covers(self, times: Cells) -> Mask:
        """Whether the run is to evaluate each of these times."""


@dataclass(eq=False)
class Lookup(Goal):
    """A goal that reads the tables of `name`, with a pattern for each argument and, for a fluent, for the value.

    If it has a time, `at` is the column of that.
    """

    _: KW_ONLY
    sources: tuple["Node", ...] = ()
    at: Var = TIME

    is_built_in: ClassVar[bool] = False  # It has no sources, as the engine makes its table.

    @property
    def is_past(self) -> bool:
        """Whether it is read at an earlier time than the rule's own."""
        return self.at is not TIME

    @property
    def recalls(self) -> bool:
        """Whether earlier records than those of the rule's own time bear on it."""
        return self.is_past

    @property
    def table_key(self) -> Hashable:
        """Lookups with the same key search the same table."""
        return type(self), self.signature, self.sources, self.is_past

    @property
    @abstractmethod
    def space(self) -> Space: ...

    @property
    def signature(self) -> Signature:
        return self.name, arity_of(self.space, self.args)

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return []

    @abstractmethod
    def table(self, run: Tables) -> Table:
        """What it searches."""


def lookups(goals: Iterable[Goal]) -> Iterator[Lookup]:
    """The lookups among the goals and within them."""
    return (goal for goal in walk(goals) if isinstance(goal, Lookup))


def reads_any(goals: Iterable[Goal], nodes: Collection["Node"]) -> bool:
    return any(source in nodes for lookup in lookups(goals) for source in lookup.sources)


@dataclass(eq=False)
class Plan:
    """One way for a clause to succeed: a conjunction of goals, and the head it gives.

    `results` is the interval list of a holdsFor rule, or the new value and the delay of a deadline.
    `support` are pairs that must hold wherever this plan of a holdsFor rule is needed.
    """

    role: Role
    name: str
    head: tuple[Term, ...]
    goals: Body
    clause: Clause
    results: tuple[Term, ...] = ()
    support: Body = ()

    @property
    def space(self) -> Space:
        if self.role == "happens":
            return "event"
        return "fact" if self.role == "feeds" else "fluent"

    @property
    def signature(self) -> Signature:
        return self.name, arity_of(self.space, self.head)

    @property
    def arguments(self) -> tuple[Term, ...]:
        """The head without a fluent's value."""
        return self.head[: arity_of(self.space, self.head)]

    @property
    def value(self) -> Term:
        """Of a fluent."""
        return self.head[-1]

    @property
    def product(self) -> tuple[Term, ...]:
        """The pattern of what the plan brings about."""
        return (*self.arguments, self.results[0]) if self.role == "deadline" else self.head

    @cached_property
    def trigger(self) -> Lookup:
        """In a plan that has a time, the event at whose times it is tried. That is always its first goal."""
        assert isinstance(self.goals[0], Lookup)
        return self.goals[0]

    @property
    def is_delayed(self) -> bool:
        """Whether a plan that has a time takes it from a later goal than its trigger."""
        return self.trigger.is_past

    @cached_property
    def reads_past(self) -> bool:
        return any(goal.recalls for goal in lookups(self.goals))

    @property
    def watched(self) -> list[Term]:
        """The interval lists of a holdsFor plan that a monitor must see: its result, and operands taken as wholes."""
        return [self.results[0], *(arg for goal in self.goals if goal.looks_back > LookBack.NOW for arg in goal.args)]

    @cached_property
    def outputs(self) -> list[Var]:
        """The head's variables that the body binds. In a termination the others match anything."""
        bound = {var for goal in self.goals for var in goal.binds}
        return [var for var in variables(*self.head) if var in bound]


@dataclass(eq=False)
class Node:
    """One table and the plans that fill it. A name has several nodes where its heads have no instance in common."""

    kind: Kind
    name: str
    arity: int
    plans: list[Plan] = field(default_factory=list)
    grounding: list[Plan] | None = None
    takes_any_form: bool = False  # Of an input that the fact anyForm names.

    def __repr__(self) -> str:
        return f"{self.name}/{self.arity}"

    @property
    def signature(self) -> Signature:
        return self.name, self.arity

    @property
    def space(self) -> Space:
        if self.kind in ("event", "input event"):
            return "event"
        return "fact" if self.kind == "domain" else "fluent"

    @property
    def width(self) -> int:
        """A fluent has a value, a start and an end. An event has a time, and so has a domain's member."""
        return self.arity + (3 if self.space == "fluent" else 1)

    @property
    def is_input(self) -> bool:
        return self.kind in ("input event", "input fluent")

    @property
    def is_output(self) -> bool:
        return self.kind in ("simple", "static", "event")

    @property
    def is_hidden(self) -> bool:
        """Whether it is a helper, of which users see nothing."""
        return self.name.startswith(HIDDEN) and not self.is_input

    @property
    def is_shown(self) -> bool:
        return self.is_output and not self.is_hidden

    @cached_property
    def lookups(self) -> list[Lookup]:
        plans = [*self.plans, *(self.grounding or [])]
        return [lookup for plan in plans for lookup in lookups(plan.goals)]

    @cached_property
    def sources(self) -> list["Node"]:
        return list(dict.fromkeys(source for lookup in self.lookups for source in lookup.sources))

    def playing(self, *roles: Role) -> list[Plan]:
        return [plan for plan in self.plans if plan.role in roles]


@dataclass(frozen=True)
class Stratum:
    """Nodes that are computed together: one, or a cycle in the order in which they act at a time-point."""

    nodes: tuple[Node, ...]
    cyclic: bool

    @property
    def sequential(self) -> bool:
        """Whether it must be swept in time order."""
        return self.cyclic or bool(self.nodes[0].playing("deadline"))
