"""What rules compile to: goals, a plan for each way a rule can succeed, and a node for each table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from cerlab.calculus.language.terms import Clause, Place, Signature, Term, Var, resolve, variables

TRIGGERS = frozenset({"event", "start", "end"})
TIMED = TRIGGERS | {"holdsAt"}
ON_FLUENTS = frozenset({"start", "end", "holdsAt", "holdsFor", "pair"})
LOOKUPS = TIMED | ON_FLUENTS | {"fact", "seen"}
ALGEBRA = frozenset({"union", "intersect", "minus", "complement", "allen", "filter"})
WHOLE = frozenset({"allen", "filter"})  # These look at intervals as wholes, not point by point.

Body: TypeAlias = tuple["Goal", ...]


@dataclass(eq=False)
class Goal:
    """One condition, with all helper predicates unfolded.

    A lookup reads the table of `name` with a pattern for each column: the arguments and, for a fluent, the value.
    "pair" asks whether a pair ever holds, and "seen" whether an input ever had such a record.
    A goal with `branches` succeeds by the alternatives in them, and its `args` are the variables it shares with them.
    """

    op: str
    name: str = ""
    args: tuple[Term, ...] = ()
    result: Term | None = None
    time: Term | None = None
    branches: tuple[Body, ...] = ()
    data: Any = None
    place: Place = field(default_factory=Place)
    sources: tuple["Node", ...] = ()

    @property
    def signature(self) -> Signature:
        return self.name, len(self.args) - (self.op in ON_FLUENTS)

    @property
    def space(self) -> str:
        """Events, fluents and facts each have names of their own."""
        return "fluent" if self.op in ON_FLUENTS else "event" if self.op == "event" else "fact"

    @property
    def variables(self) -> list[Var]:
        return variables(*self.args, *([] if self.result is None else [self.result]))

    def resolved(self, bindings: Mapping[Var, Term]) -> "Goal":
        return replace(
            self,
            args=tuple(resolve(arg, bindings) for arg in self.args),
            result=None if self.result is None else resolve(self.result, bindings),
            time=None if self.time is None else resolve(self.time, bindings),
            branches=tuple(tuple(goal.resolved(bindings) for goal in branch) for branch in self.branches),
        )


def walk(goals: Iterable[Goal]) -> Iterator[Goal]:
    """The goals, and all goals within them."""
    for goal in goals:
        yield goal
        for branch in goal.branches:
            yield from walk(branch)


Role: TypeAlias = Literal[
    "initiates", "terminates", "initially", "deadline", "postpones", "happens", "holdsFor", "grounding", "feeds"
]
PRODUCING: tuple[Role, ...] = ("initiates", "initially", "deadline", "happens", "holdsFor")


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
    def space(self) -> str:
        return {"happens": "event", "feeds": "fact"}.get(self.role, "fluent")

    @property
    def signature(self) -> Signature:
        return self.name, len(self.head) - (self.space == "fluent")

    @property
    def product(self) -> tuple[Term, ...]:
        """The pattern of what the plan brings about."""
        return (*self.head[:-1], self.results[0]) if self.role == "deadline" else self.head

    @property
    def watched(self) -> list[Term]:
        """The interval lists of a holdsFor plan that a monitor must see: its result, and operands taken as wholes."""
        return [self.results[0], *(arg for goal in self.goals if goal.op in WHOLE for arg in goal.args)]

    @cached_property
    def outputs(self) -> list[Var]:
        """The head's variables that the body binds. In a termination the others match anything."""
        bound = {var for goal in self.goals if goal.op != "not" for var in goal.variables}
        return [var for var in variables(*self.head) if var in bound]


Kind: TypeAlias = Literal["simple", "static", "event", "domain", "input event", "input fluent"]


@dataclass(eq=False)
class Node:
    """One table and the plans that fill it. A name has several nodes where its heads have no instance in common."""

    kind: Kind
    name: str
    arity: int
    plans: list[Plan] = field(default_factory=list)
    grounding: list[Plan] | None = None

    def __repr__(self) -> str:
        return f"{self.name}/{self.arity}"

    @property
    def signature(self) -> Signature:
        return self.name, self.arity

    @property
    def space(self) -> str:
        return "event" if "event" in self.kind else "fact" if self.kind == "domain" else "fluent"

    @property
    def width(self) -> int:
        """A domain's last column is the time at which each member was first seen."""
        return self.arity + (3 if self.space == "fluent" else 1)

    @property
    def is_input(self) -> bool:
        return self.kind.startswith("input")

    @property
    def is_output(self) -> bool:
        return self.kind in ("simple", "static", "event")

    @cached_property
    def lookups(self) -> list[Goal]:
        plans = [*self.plans, *(self.grounding or [])]
        return [goal for plan in plans for goal in walk(plan.goals) if goal.op in LOOKUPS]

    @cached_property
    def sources(self) -> list["Node"]:
        return list(dict.fromkeys(source for goal in self.lookups for source in goal.sources))

    def playing(self, *roles: Role) -> list[Plan]:
        return [plan for plan in self.plans if plan.role in roles]


@dataclass(frozen=True)
class Stratum:
    """Nodes that are computed together: one, or a cycle in the order in which they act at a time-point."""

    nodes: tuple[Node, ...]
    cyclic: bool

    @property
    def sequential(self) -> bool:
        return self.cyclic or bool(self.nodes[0].playing("deadline"))
