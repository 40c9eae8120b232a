"""Drafts to plans in which every variable is bound, by grounding or by domains that are inferred from the data."""

from dataclasses import replace

from cerlab.calculus.compile.argument_types import ArgumentTypes, Position, leaves
from cerlab.calculus.compile.conditions.facts import Fact, InDomain, Seen
from cerlab.calculus.compile.drafts import Drafter, Subject, check_kinds, role_of, written_subject
from cerlab.calculus.compile.goal import Goal, order, schedule, unbound, walk
from cerlab.calculus.compile.plans import Plan, Space
from cerlab.calculus.compile.times.narrowing import narrowed
from cerlab.calculus.compile.unfold import Branch
from cerlab.calculus.language.program import Program
from cerlab.calculus.language.terms import (
    Clause,
    Compound,
    Signature,
    Term,
    Var,
    arguments,
    conjuncts,
    make,
    resolve,
    signature,
    variables,
)
from cerlab.core.notes import Note

MAX_PLANS = 20_000
SORT = "sort "  # Begins the names of the inferred domains.


class Planner:
    """The `plans` of a program's rules, those of its `grounding`, and the `feeds` that fill its domains."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.notes: list[Note] = []
        self._drafter = Drafter(program)
        self._groundings = program.helpers.get(("grounding", 1), [])
        self._grounded = {Subject.of(clause).key for clause in self._groundings}
        self._domains: dict[Position, str | None] = {}

        drafts = self._all_drafts()
        self.used = self._drafter.used
        self.defined = {Subject.of(clause).key for clause in program.rules if role_of(clause) != "postpones"}
        self.argument_types = ArgumentTypes(drafts)
        self.feeds = [plan for clause in self._groundings for plan in self._feeding(clause)]
        self.plans = [plan for plan in map(self._completed, drafts) if plan]
        self.grounding = {key: self._grounding(*key) for key in self.defined & self._grounded}

    def _all_drafts(self) -> list[Plan]:
        drafts: list[Plan] = []
        for clause in self.program.rules:
            own = self._drafter.drafts(clause)
            if not own and role_of(clause) != "holdsFor":
                self.notes.append(clause.place.note("never succeeds", "this rule can never succeed."))
            drafts += [plan for draft in own for plan in self._with_grounding(draft)]
            if len(drafts) > MAX_PLANS:
                raise clause.place.error(f"The rules have more than {MAX_PLANS:,} alternatives in all.")
        return drafts

    def _with_grounding(self, plan: Plan) -> list[Plan]:
        """The plan, extended by the grounding if that has to bind some of the head."""
        if plan.role in ("deadline", "postpones") or (plan.space, plan.signature) not in self._grounded:
            return [plan]
        bound = order(plan.goals, (), plan.head).bound
        free = set(variables(*plan.head)) - bound
        if plan.role == "terminates":  # Its variables match anything, unless the body tests them.
            free &= {var for goal in plan.goals for var in goal.variables}
        if not free:
            return [plan]
        subject = make(plan.name, plan.arguments)
        if plan.space == "fluent":
            # A value that is written out acts on the others even where it has no grounding itself.
            subject = Compound("=", [subject, plan.value if variables(plan.value) else Var()])
        branches = self._drafter.unfold(Compound("grounding", [subject]), Branch(bound=frozenset(bound)), plan.clause)
        alike = {_shape(plan, branch): branch for branch in branches}
        return [
            replace(
                plan,
                head=tuple(map(branch.value, plan.head)),
                goals=replace(branch, goals=plan.goals + branch.goals).body,
                support=replace(branch, goals=plan.support).body,
            )
            for branch in alike.values()
        ]

    def _completed(self, plan: Plan) -> Plan | None:
        """The plan in running order, its last unbound variables ranging over what the data holds."""
        given = variables(*plan.head) if plan.role in ("deadline", "postpones") else []
        goals, place = list(plan.goals), plan.clause.place
        for position, var in leaves(plan.space, plan.name, plan.head):
            bound = order(goals, given, plan.head).bound
            if not isinstance(var, Var) or var in bound:
                continue
            is_mentioned = any(var in goal.variables for goal in goals)
            is_slip = not (is_mentioned or var.name.startswith("_") or plan.role == "initially")
            needed = next((goal for goal in plan.support if var in goal.variables), None)
            if plan.role == "terminates" and not is_mentioned:
                if is_slip and not position.is_value:
                    self._allow_ending_all(plan, var, bound)
            elif needed:
                goals.insert(0, needed)
            elif not is_slip and (domain := self._domain(position, plan.clause)):
                goals.append(InDomain(domain, (var,), place=place))
            elif var.name.startswith("_"):
                reason = f"no grounding or data says what {var} ranges over. Add grounding for {plan.name}."
                self.notes.append(place.note("no domain", f"this rule gives nothing, since {reason}"))
                return None
            else:
                raise unbound(var, place, bound)
        ordered = schedule(goals, given, plan.head)
        bound = {*given, *(var for goal in ordered for var in goal.variables)}
        for var in variables(*plan.results):
            if var not in bound:
                raise unbound(var, place, bound)
        return replace(plan, goals=narrowed(ordered, plan.head) if plan.reads_past else ordered)

    def _allow_ending_all(self, plan: Plan, var: Var, bound: set[Var]) -> None:
        """A named variable that a termination leaves unbound is a slip, unless the fluent has a grounding."""
        if (plan.space, plan.signature) not in self._grounded:
            raise unbound(var, plan.clause.place, bound)
        self.notes.append(plan.clause.place.note("unbound", f"{var} is unbound, so this ends every {plan.name}."))

    def _domain(self, position: Position, clause: Clause) -> str | None:
        """The name of a domain of everything that inputs, facts and rules put in positions of that one's type."""
        linked = self.argument_types[position]
        # Checkpoints hold the name, so it must not depend on the order of planning.
        first = min(linked)
        if first not in self._domains:
            name = f"{SORT}{first}"
            feeds = [plan for member in linked for plan in self._feeding_from(member, name, clause)]
            self.feeds += feeds
            self._domains[first] = name if feeds else None
        return self._domains[first]

    def _feeding_from(self, position: Position, domain: str, clause: Clause) -> list[Plan]:
        """The plans that put in a domain what the rules write at a position, and what the data holds there."""
        constants = self.argument_types.constants.get(position, [])
        plans = [Plan("feeds", domain, (term,), (), clause) for term, _ in constants]
        is_domain = position.space == "fact" and position.signature in self.program.domains
        if (position.space, position.signature) in self.defined or is_domain:
            return plans
        var = Var()
        patterns = position.pattern(var)
        goal: Goal = Fact(position.name, patterns, place=clause.place)
        if position.space != "fact":
            goal = Seen(position.name, patterns, input_space=position.space, member=(var,), place=clause.place)
        return [*plans, Plan("feeds", domain, (var,), (goal,), clause)]

    def _feeding(self, clause: Clause) -> list[Plan]:
        """The plans by which the records of an input fill the dynamic domains that its grounding names."""
        subject = Subject.of(clause)
        if subject.key in self.defined:
            return []
        seen = Seen(subject.signature[0], subject.patterns, input_space=subject.space, member=(), place=clause.place)
        return [
            Plan("feeds", signature(goal)[0], arguments(goal), (replace(seen, member=arguments(goal)),), clause)
            for goal in conjuncts(clause.body)
            if signature(goal) in self.program.domains and set(variables(goal)) <= set(seen.variables)
        ]

    def _grounding(self, space: Space, key: Signature) -> list[Plan]:
        """Plans that succeed for the grounded instances of an output."""
        name, arity = key
        head = tuple(Var() for _ in range(arity))
        subject = make(name, head)
        if space == "fluent":
            value = Var()
            head, subject = (*head, value), Compound("=", [subject, value])
        plans = []
        for clause in self._groundings:
            if Subject.of(clause).key == (space, key):
                body = Compound(",", [Compound("=", [written_subject(clause), subject]), clause.body])
                for branch in self._drafter.unfold(body, Branch(bound=frozenset(head)), clause):
                    plan = Plan("grounding", name, head, schedule(branch.body, head), clause)
                    check_kinds(plan, branch)
                    plans.append(plan)
        return plans


def _shape(plan: Plan, branch: Branch) -> str:
    """Text that is the same for groundings that differ only in a value that the plan ignores."""
    goals = [Compound(type(goal).__name__ + goal.name, goal.written) for goal in walk(branch.body)]
    terms = [*map(branch.value, plan.head), *goals]
    numbered: dict[Var, Term] = {var: Compound("#", [number]) for number, var in enumerate(variables(*terms))}
    return repr([resolve(term, numbered) for term in terms])
