"""What the arrival of a new member in a domain can do to the past.

Mostly nothing: a rule that reads vehicle(V) also needs an event of V, which has put V in the domain by then.
An initial value or a complement gives a newcomer a past too, but one in which nothing happened.
Anything else, such as an event that initiates a fluent for everybody, needs events that a monitor would forget.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from cerlab.calculus.compile.conditions.intervals import HoldsFor
from cerlab.calculus.compile.conditions.timed import Change
from cerlab.calculus.compile.drafts import Subject
from cerlab.calculus.compile.plans import Lookup, Node, Plan, Stratum, lookups
from cerlab.calculus.language.terms import Bindings, Term, overlap, renamed, unify, variables


class Member(NamedTuple):
    """A domain and the terms of one member."""

    domain: Node
    terms: tuple[Term, ...]


class Gate(NamedTuple):
    """A domain, and the columns of a table that make a member of it."""

    domain: Node
    columns: tuple[int, ...]

    def member(self, patterns: tuple[Term, ...]) -> Member:
        return Member(self.domain, tuple(patterns[column] for column in self.columns))


class NewEntities:
    """`gates` are the domains whose newcomers have a blank past at a node. `trouble` is a plan that needs more."""

    def __init__(self, strata: Iterable[Stratum]) -> None:
        self.gates: dict[Node, set[Gate]] = {}
        self.trouble: Plan | None = None
        self._refuted: set[object] = set()
        self._proven: set[object] = set()
        self._assumed: set[object] = set()
        for stratum in strata:
            for _ in range(2 if stratum.cyclic else 1):  # In a cycle, a node's gates matter to those before it.
                for node in stratum.nodes:
                    if node.is_output:
                        self._examine(node)

    def _examine(self, node: Node) -> None:
        for plan in node.plans:
            for member in self._members_read(node, plan):
                if self._surely(partial(self._implied, plan, member)):
                    continue
                gate = _gate(member, plan.arguments) if plan.role in ("initially", "holdsFor") else None
                if gate and self._surely(partial(self._waits, node, gate, None)):
                    self.gates.setdefault(node, set()).add(gate)
                else:
                    self.trouble = self.trouble or plan

    def _members_read(self, node: Node, plan: Plan) -> Iterator[Member]:
        for goal in [*lookups(plan.goals), *_grounding_lookups(node, plan)]:
            for source in goal.sources:
                if source.kind == "domain":
                    yield Member(source, goal.args)
                if not _needs_change(goal, source):
                    yield from (gate.member(goal.args) for gate in self.gates.get(source, ()))

    def _surely(self, claim: Callable[[], bool]) -> bool:
        """In a cycle a claim may rest on itself, so it is checked until nothing that it assumed is refuted."""
        while True:
            self._assumed, refuted = set(), len(self._refuted)
            holds = claim()
            if len(self._refuted) == refuted:
                self._proven |= self._assumed
                return holds

    def _implied(self, plan: Plan, member: Member) -> bool:
        """Whether the plan can only succeed once the member has been seen."""
        goals = [goal for goal in (*plan.goals, *plan.support) if isinstance(goal, Lookup)]
        return any(self._shows(goal, member) for goal in goals if not isinstance(goal, HoldsFor))

    def _shows(self, goal: Lookup, member: Member, by_change: bool = False) -> bool:
        """Whether the member has been seen once the goal succeeds or, `by_change`, once its answer changes."""
        if goal.space == "fact" or any(source.is_input for source in goal.sources):
            return any(_feeds(feed, goal, member.terms) for feed in member.domain.plans)
        _, arity = goal.signature
        gate = _gate(member, goal.args[:arity])
        return gate is not None and all(
            self._waits(source, gate, None if by_change or _needs_change(goal, source) else goal.args)
            for source in goal.sources
        )

    def _waits(self, node: Node, gate: Gate, pattern: tuple[Term, ...] | None) -> bool:
        """Whether an instance does not change before its member is seen, nor hold if it fits the pattern."""
        if pattern is not None and any(overlap(plan.head, pattern) for plan in node.playing("initially")):
            return False
        only_change = pattern is None
        claim = (node, gate, only_change)
        if claim in self._refuted or claim in self._proven or claim in self._assumed:
            return claim not in self._refuted
        self._assumed.add(claim)
        ending = node.playing("terminates") if only_change and node.playing("initially") else []
        for plan in [*node.playing("initiates", "happens", "holdsFor"), *ending]:
            member = gate.member(plan.head)
            if not (self._implied(plan, member) or (only_change and self._stays_still(plan, member))):
                self._refuted.add(claim)
                return False
        return True

    def _stays_still(self, plan: Plan, member: Member) -> bool:
        """Whether it is a holdsFor plan, none of whose operands changes before the member is seen."""
        operands = [goal for goal in lookups(plan.goals) if isinstance(goal, HoldsFor)]
        return plan.role == "holdsFor" and all(self._shows(goal, member, by_change=True) for goal in operands)


def _grounding_lookups(node: Node, plan: Plan) -> Iterator[Lookup]:
    """What the grounding reads for the instances that a plan brings about."""
    if plan.role in ("terminates", "deadline", "postpones"):
        return
    for grounding in node.grounding or []:
        if overlap(Subject.of(grounding.clause).patterns[: node.arity], plan.arguments):
            instance: Bindings = dict(zip(variables(*grounding.head), plan.head, strict=True))
            yield from (goal.resolved(instance) for goal in lookups(grounding.goals))


def _needs_change(goal: Lookup, source: Node) -> bool:
    """A blank past has no ends, and no starts apart from that of an interval rule at the very beginning."""
    return isinstance(goal, Change) and (goal.edge == "end" or source.kind != "static")


def _gate(member: Member, patterns: tuple[Term, ...]) -> Gate | None:
    """Where the member's terms stand among the patterns, if they all do."""
    # Constants are compared as text, since 1 == 1.0 in Python.
    present = [pattern if variables(pattern) else repr(pattern) for pattern in patterns]
    wanted = [term if variables(term) else repr(term) for term in member.terms]
    return Gate(member.domain, tuple(map(present.index, wanted))) if all(term in present for term in wanted) else None


def _feeds(feed: Plan, goal: Lookup, terms: tuple[Term, ...]) -> bool:
    """Whether every record that the goal finds puts the member in the domain by this plan."""
    general, specific = [*feed.head], [*terms]
    for source in lookups(feed.goals):
        if (source.name, len(source.args), source.sources) != (goal.name, len(goal.args), goal.sources):
            return False
        general += source.args
        specific += goal.args
    return unify(renamed(*general), specific, {}, frozen=variables(*specific)) == []
