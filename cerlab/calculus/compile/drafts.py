"""A clause to drafts of plans: one for each alternative of its body, with its head's variables maybe still unbound."""

from dataclasses import replace
from typing import NamedTuple

from cerlab.calculus.compile.conditions.facts import EverHolds
from cerlab.calculus.compile.conditions.intervals import GivesIntervals, Support
from cerlab.calculus.compile.conditions.timed import Timed
from cerlab.calculus.compile.goal import Body, walk
from cerlab.calculus.compile.plans import TIMED_ROLES, Plan, Role, Space
from cerlab.calculus.compile.times.timeline import timed_plan
from cerlab.calculus.compile.unfold import Branch, Unfolder
from cerlab.calculus.language.program import Program, fluent_pattern, is_pair, split_at_cut
from cerlab.calculus.language.terms import (
    Clause,
    Compound,
    Signature,
    Term,
    Var,
    arguments,
    overlap,
    renamed,
    show,
    signature,
    variables,
)

_ROLES: dict[str, Role] = {
    "initiatedAt": "initiates",
    "initiates": "initiates",
    "terminatedAt": "terminates",
    "terminates": "terminates",
    "initially": "initially",
    "happensAt": "happens",
    "holdsFor": "holdsFor",
    "fi": "deadline",
    "p": "postpones",
}
_EVENT_IN_HEAD = ("initiates", "terminates")


class Subject(NamedTuple):
    """The event or fluent that a head is about, and the patterns of its columns."""

    space: Space
    signature: Signature
    patterns: tuple[Term, ...]

    @staticmethod
    def of(clause: Clause) -> "Subject":
        term = written_subject(clause)
        if is_pair(term):
            name, patterns = fluent_pattern(term, clause.place)
            return Subject("fluent", (name, len(patterns) - 1), patterns)
        if not signature(term)[0]:
            raise clause.place.error(f"{show(term)} is no event or fluent. Their names begin with a small letter.")
        return Subject("event", signature(term), arguments(term))

    @property
    def key(self) -> tuple[Space, Signature]:
        return self.space, self.signature


def role_of(clause: Clause) -> Role:
    return _ROLES[signature(clause.head)[0]]


def written_subject(clause: Clause) -> Term:
    args = arguments(clause.head)
    return args[1] if signature(clause.head)[0] in _EVENT_IN_HEAD else args[0]


class Drafter:
    """Drafts a program's rules, in their order. `used` collects the helpers and facts that they call."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.used: set[Signature] = set()
        self._cuts: list[Clause] = []

    def unfold(self, body: Term, start: Branch, clause: Clause) -> list[Branch]:
        return Unfolder(self.program, clause.place, self.used).solve(body, [start])

    def drafts(self, clause: Clause) -> list[Plan]:
        role, subject, last = role_of(clause), Subject.of(clause), arguments(clause.head)[-1]
        if (subject.space == "event") != (role == "happens"):
            fluent_pattern(written_subject(clause), clause.place)
            raise clause.place.error("happensAt defines an event, not a fluent. Use initiatedAt for F=V.")
        if role in TIMED_ROLES and not isinstance(last, Var):
            raise clause.place.error("The time of a rule is a variable, such as T. Events themselves come in as data.")
        results: tuple[Term, ...] = ()
        if role == "holdsFor":
            results = (last,)
        elif role == "deadline":
            results = _deadline(clause, subject.patterns)
        given = variables(*subject.patterns) if role in ("deadline", "postpones") else []
        drafts = []
        outer = (*subject.patterns, last) if role in TIMED_ROLES else subject.patterns
        for branch in self.unfold(self._body(clause), Branch(outer=outer, bound=frozenset(given)), clause):
            head = tuple(map(branch.value, subject.patterns))
            plan = Plan(role, subject.signature[0], head, branch.body, clause, tuple(map(branch.value, results)))
            check_kinds(plan, branch)
            if role == "holdsFor":
                drafts += _supported(plan)
            else:
                drafts.append(timed_plan(plan, branch.value(last)) if role in TIMED_ROLES else plan)
        return drafts

    def _body(self, clause: Clause) -> Term:
        if signature(clause.head)[0] in _EVENT_IN_HEAD:
            event, _, time = arguments(clause.head)
            return Compound(",", [Compound("happensAt", [event, time], clause.place), clause.body])
        return self._without_cuts(clause) if role_of(clause) == "holdsFor" else clause.body

    def _without_cuts(self, clause: Clause) -> Term:
        """The body of a holdsFor rule, for the pairs that no earlier rule has claimed by a cut."""
        guard, rest = split_at_cut(clause.body)
        goals, pair = [guard, rest or "true"], written_subject(clause)
        for earlier in self._cuts:
            if overlap([pair], [written_subject(earlier)]):
                claimed, claim = renamed(written_subject(earlier), split_at_cut(earlier.body)[0])
                goals.append(Compound("\\+", [Compound(",", [Compound("=", [claimed, pair]), claim])], clause.place))
        if rest is not None:
            self._cuts.append(clause)
        return Compound(",", goals)


def _deadline(clause: Clause, head: tuple[Term, ...]) -> tuple[Term, Term]:
    """The value that a deadline leads to, and its delay."""
    source, target, delay = arguments(clause.head)
    *_, old_value = head
    *_, new_value = fluent_pattern(target, clause.place)[1]
    if repr(arguments(source)[0]) != repr(arguments(target)[0]) or repr(new_value) == repr(old_value):
        raise clause.place.error("A deadline leads to another value of the same fluent: fi(f(X)=a, f(X)=b, Delay).")
    if not isinstance(delay, Var) and not (isinstance(delay, int | float) and delay > 0):
        raise clause.place.error("The delay of a deadline is a positive number, or a variable that its body binds.")
    return new_value, delay


def check_kinds(plan: Plan, branch: Branch) -> None:
    """Time-points belong to rules that have a time, and interval lists to the goals made for them."""
    lists = {goal.result for goal in walk(plan.goals) if isinstance(goal, GivesIntervals)}
    for goal in walk(plan.goals):
        if isinstance(goal, Timed) and plan.role not in TIMED_ROLES:
            advice = "Use holdsFor and the interval predicates" if plan.role == "holdsFor" else "Use facts"
            raise goal.place.error(f"This rule has no time at which to read {goal.name}. {advice}.")
        if goal.result in lists and plan.role != "holdsFor":
            raise goal.place.error("Intervals are read in holdsFor rules only. Write holdsAt(F=V, T) here.")
        if not goal.takes_lists and lists & set(variables(*goal.args)):
            raise goal.place.error("A list of intervals is used as a value here. Filter it with findall.")
    if lists & set(variables(*plan.head)):
        raise plan.clause.place.error("A list of intervals cannot be an argument or a value of a fluent.")
    if plan.role == "holdsFor" and plan.results[0] not in branch.intervals and signature(plan.results[0]) != ("[]", 0):
        raise plan.clause.place.error(
            f"{show(plan.results[0])} is not a list of intervals that the body computes. "
            "Bind it by holdsFor or an interval predicate; known intervals come in as data."
        )


def _supported(plan: Plan) -> list[Plan]:
    """A holdsFor plan for each set of pairs that can make its result hold; the first of them lists the entities."""
    found: dict[Term | None, Support] = {}
    for goal in walk(plan.goals):
        if isinstance(goal, GivesIntervals):
            found[goal.result] = goal.support([found.get(operand, []) for operand in goal.operands])
    # A monitor must also see the operands of whole-interval goals for entities whose result is still empty.
    ways = list(dict.fromkeys(way for term in plan.watched for way in found.get(term, [])))
    plans = []
    for way in ways:
        if not any(set(other) < set(way) for other in ways):
            pairs = [EverHolds(goal.name, goal.args, place=goal.place) for goal in way]
            support: Body = tuple(sorted(pairs, key=lambda goal: -len(goal.variables)))
            plans.append(replace(plan, goals=(*support[:1], *plan.goals), support=support))
    return plans
