"""What the arrival of a new member in a domain can do to the past.

Mostly nothing: a rule that reads vehicle(V) also needs an event of V, which has put V in the domain by then.
An initial value or a complement gives a newcomer a past too, but one in which nothing happened.
Anything else, such as an event that initiates a fluent for everybody, needs events that a monitor would forget.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from cerlab.calculus.compile.plans import Goal, Node, Plan, Stratum, walk
from cerlab.calculus.language.terms import Bindings, Term, arguments, overlap, renamed, unify, variables

Member: TypeAlias = tuple[Node, tuple[Term, ...]]  # A domain and the terms of one member.
Gate: TypeAlias = tuple[Node, tuple[int, ...]]  # A domain and the columns of a table that make a member.


class NewEntities:
    """`gates` are the domains whose newcomers have a blank past at a node. `trouble` is a plan that needs more."""

    def __init__(self, strata: Iterable[Stratum]) -> None:
        self.gates: dict[Node, set[Gate]] = {}
        self.trouble: Plan | None = None
        self._refuted: set[object] = set()
        self._proven: set[object] = set()
        self._assumed: set[object] = set()
        for stratum in strata:
            for _ in range(1 + stratum.cyclic):  # In a cycle, a node's gates matter to those before it.
                for node in stratum.nodes:
                    if node.is_output:
                        self._examine(node)

    def _examine(self, node: Node) -> None:
        for plan in node.plans:
            for domain, terms in self._members_read(node, plan):
                if self._surely(lambda: self._implied(plan, (domain, terms))):  # noqa: B023
                    continue
                columns = _columns(terms, plan.head[: node.arity])
                if plan.role in ("initially", "holdsFor") and columns is not None:
                    gate = (domain, columns)
                    if self._surely(lambda: self._waits(node, gate, None)):  # noqa: B023
                        self.gates.setdefault(node, set()).add(gate)
                        continue
                self.trouble = self.trouble or plan

    def _members_read(self, node: Node, plan: Plan) -> Iterator[Member]:
        goals = list(walk(plan.goals))
        for grounding in node.grounding or [] if plan.role not in ("terminates", "deadline", "postpones") else []:
            written = arguments(grounding.clause.head)[0]
            subject = arguments(arguments(written)[0] if node.space == "fluent" else written)
            if overlap(subject, plan.head[: node.arity]):
                instance: Bindings = dict(zip(variables(*grounding.head), plan.head, strict=True))
                goals += [goal.resolved(instance) for goal in walk(grounding.goals)]
        for goal in goals:
            for source in goal.sources:
                if source.kind == "domain":
                    yield source, goal.args
                for domain, columns in () if _needs_change(goal, source) else self.gates.get(source, ()):
                    yield domain, tuple(goal.args[column] for column in columns)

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
        goals = [goal for goal in plan.goals if goal.op != "holdsFor"]
        return any(self._shows(goal, member) for goal in [*goals, *plan.support])

    def _shows(self, goal: Goal, member: Member, by_change: bool = False) -> bool:
        """Whether the member has been seen once the goal succeeds or, `by_change`, once its answer changes."""
        domain, terms = member
        if goal.op == "fact" or any(source.is_input for source in goal.sources):
            return any(_feeds(feed, goal, terms) for feed in domain.plans)
        columns = _columns(terms, goal.args[: goal.signature[1]])
        if goal.op not in ("event", "start", "end", "holdsAt", "holdsFor", "pair") or columns is None:
            return False
        return all(
            self._waits(source, (domain, columns), None if by_change or _needs_change(goal, source) else goal.args)
            for source in goal.sources
        )

    def _waits(self, node: Node, gate: Gate, pattern: tuple[Term, ...] | None) -> bool:
        """Whether an instance does not change before its member is seen, nor hold if it fits the pattern."""
        if pattern is not None and any(overlap(plan.head, pattern) for plan in node.playing("initially")):
            return False
        claim = (node, gate, pattern is None)
        if claim in self._refuted or claim in self._proven or claim in self._assumed:
            return claim not in self._refuted
        self._assumed.add(claim)
        ending = node.playing("terminates") if pattern is None and node.playing("initially") else []
        for plan in [*node.playing("initiates", "happens", "holdsFor"), *ending]:
            member = (gate[0], tuple(plan.head[column] for column in gate[1]))
            operands = [goal for goal in walk(plan.goals) if goal.op == "holdsFor"]
            still = pattern is None and plan.role == "holdsFor"
            if not (self._implied(plan, member) or (still and all(self._shows(g, member, True) for g in operands))):
                self._refuted.add(claim)
                return False
        return True


def _needs_change(goal: Goal, source: Node) -> bool:
    """A blank past has no ends, and no starts apart from that of an interval rule at the very beginning."""
    return goal.op == "end" or (goal.op == "start" and source.kind != "static")


def _columns(terms: tuple[Term, ...], patterns: tuple[Term, ...]) -> tuple[int, ...] | None:
    texts = [pattern if variables(pattern) else repr(pattern) for pattern in patterns]
    wanted = [term if variables(term) else repr(term) for term in terms]
    return tuple(map(texts.index, wanted)) if all(term in texts for term in wanted) else None


def _feeds(feed: Plan, goal: Goal, terms: tuple[Term, ...]) -> bool:
    """Whether every record that the goal finds puts the member in the domain by this plan."""
    source = feed.goals[0] if feed.goals else None
    if source and (source.name, len(source.args), source.sources) != (goal.name, len(goal.args), goal.sources):
        return False
    general = renamed(*feed.head, *(source.args if source else ()))
    specific = [*terms, *(goal.args if source else ())]
    return unify(general, specific, {}, frozen=variables(*specific)) == []
