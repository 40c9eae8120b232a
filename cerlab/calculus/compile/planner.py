"""Clauses to plans."""

from dataclasses import replace
from itertools import islice, product

from cerlab.calculus.columns import algebra
from cerlab.calculus.compile.argument_types import ArgumentTypes, Position, leaves
from cerlab.calculus.compile.plans import ALGEBRA, TIMED, TRIGGERS, Body, Goal, Plan, Role, walk
from cerlab.calculus.compile.schedule import attempt, schedule, unbound
from cerlab.calculus.compile.unfold import State, Unfolder, fluent_pattern, split_at_cut
from cerlab.calculus.language.program import Program, is_pair
from cerlab.calculus.language.terms import (
    Clause,
    Compound,
    Signature,
    Term,
    Var,
    arguments,
    conjuncts,
    make,
    overlap,
    renamed,
    resolve,
    show,
    signature,
    variables,
)
from cerlab.core.notes import Note

MAX_PLANS = 20_000
SORT = "sort "  # Begins the names of the domains that stand in for grounding.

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


class Planner:
    """The plans of a program, with those of its grounding and its domains."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.notes: list[Note] = []
        self.used: set[Signature] = set()
        self._groundings = program.helpers.get(("grounding", 1), [])
        self._grounded = {_subject(arguments(clause.head)[0], clause)[:2] for clause in self._groundings}
        self._sort_domains: dict[Position, str | None] = {}
        self._cuts: list[Clause] = []

        drafts: list[Plan] = []
        for clause in program.rules:
            drafts += [plan for draft in self._drafts(clause) for plan in self._with_grounding(draft)]
            if len(drafts) > MAX_PLANS:
                raise clause.place.error(f"The rules have more than {MAX_PLANS:,} alternatives in all.")
        self.defined = {
            _subject(_written_subject(clause), clause)[:2] for clause in program.rules if _role(clause) != "postpones"
        }
        self.argument_types = ArgumentTypes(drafts)
        self.feeds = [plan for clause in self._groundings for plan in self._feeding(clause)]
        self.plans = [plan for draft in drafts if (plan := self._completed(draft))]
        self.grounding = {key: self._grounding(*key) for key in self.defined & self._grounded}

    def _unfold(self, body: Term, state: State, clause: Clause) -> list[State]:
        return Unfolder(self.program, clause.place, self.used).solve(body, [state])

    def _drafts(self, clause: Clause) -> list[Plan]:
        """A plan for each alternative of the body. Variables of the head may still be unbound."""
        role, args, body, place = _role(clause), arguments(clause.head), clause.body, clause.place
        space, (name, _), head = _subject(_written_subject(clause), clause)
        if (space == "event") != (role == "happens"):
            fluent_pattern(_written_subject(clause), place)
            raise place.error("happensAt defines an event, not a fluent. Use initiatedAt for F=V.")
        time = args[-1] if role in ("initiates", "terminates", "happens") else None
        if time is not None and not isinstance(time, Var):
            raise place.error("The time of a rule is a variable, such as T. Events themselves come in as data.")
        if signature(clause.head) in (("initiates", 3), ("terminates", 3)):
            body = Compound(",", [Compound("happensAt", [args[0], args[2]], place), body])
        results = args[1:] if role == "holdsFor" else _deadline(clause, head) if role == "deadline" else ()
        if role == "holdsFor":
            body = self._without_cuts(clause)
        start = State(outer=head, bound=frozenset(variables(*head) if role in ("deadline", "postpones") else ()))
        drafts = []
        for state in self._unfold(body, start, clause):
            plan = Plan(role, name, tuple(map(state.value, head)), state.body, clause, tuple(map(state.value, results)))
            _check_kinds(plan, state)
            if role == "holdsFor":
                drafts += _supported(plan)
            else:
                drafts.append(plan if time is None else _triggered(plan, state.value(time)))
        if not drafts and role != "holdsFor":
            self.notes.append(place.note("never succeeds", "this rule can never succeed."))
        return drafts

    def _without_cuts(self, clause: Clause) -> Term:
        """The body of a holdsFor rule, for the pairs that no earlier rule has claimed by a cut."""
        guard, rest = split_at_cut(clause.body)
        goals, pair = [guard, rest or "true"], _written_subject(clause)
        for earlier in self._cuts:
            if overlap([pair], [_written_subject(earlier)]):
                claimed, claim = renamed(_written_subject(earlier), split_at_cut(earlier.body)[0])
                goals.append(Compound("\\+", [Compound(",", [Compound("=", [claimed, pair]), claim])], clause.place))
        if rest is not None:
            self._cuts.append(clause)
        return Compound(",", goals)

    def _with_grounding(self, plan: Plan) -> list[Plan]:
        """The plan, extended by the grounding if that has to bind some of the head."""
        bound = attempt(plan.goals, (), plan.head).bound
        free = [var for var in variables(*plan.head) if var not in bound]
        tested = {var for goal in plan.goals for var in goal.variables}
        if (
            plan.role in ("deadline", "postpones")
            or (plan.space, plan.signature) not in self._grounded
            or not (tested & set(free) if plan.role == "terminates" else free)
        ):
            return [plan]
        subject = make(plan.name, plan.head[: plan.signature[1]])
        if plan.space == "fluent":
            # A value that is written out acts on the others even where it has no grounding itself.
            subject = Compound("=", [subject, plan.head[-1] if variables(plan.head[-1]) else Var()])
        states = self._unfold(Compound("grounding", [subject]), State(bound=frozenset(bound)), plan.clause)
        alike = {_shape(plan, state): state for state in states}
        return [
            replace(
                plan,
                head=tuple(map(state.value, plan.head)),
                goals=replace(state, goals=plan.goals + state.goals).body,
                support=replace(state, goals=plan.support).body,
            )
            for state in alike.values()
        ]

    def _completed(self, plan: Plan) -> Plan | None:
        """The plan in running order, its last unbound variables ranging over what the data holds."""
        given = variables(*plan.head) if plan.role in ("deadline", "postpones") else []
        goals = list(plan.goals)
        for position, var in leaves(plan.space, plan.name, plan.head):
            if not isinstance(var, Var) or var in (bound := attempt(goals, given, plan.head).bound):
                continue
            mentioned = any(var in goal.variables for goal in goals)
            is_value = plan.space == "fluent" and position.column == position.width - 1
            a_slip = not (mentioned or var.name.startswith("_") or plan.role == "initially")
            if plan.role == "terminates" and not mentioned:
                if a_slip and not is_value and (plan.space, plan.signature) not in self._grounded:
                    raise unbound(var, plan.clause.place, bound)
                if a_slip and not is_value:
                    self.notes.append(
                        plan.clause.place.note("unbound", f"{var} is unbound, so this ends every {plan.name}.")
                    )
            elif needed := next((goal for goal in plan.support if var in goal.variables), None):
                goals.insert(0, needed)
            elif not a_slip and (domain := self._sort_domain(position, plan.clause)):
                goals.append(Goal("fact", domain, (var,), place=plan.clause.place))
            elif var.name.startswith("_"):
                self.notes.append(
                    plan.clause.place.note(
                        "no domain",
                        f"this rule gives nothing, since no grounding or data says what "
                        f"{var} ranges over. Add grounding for {plan.name}.",
                    )
                )
                return None
            else:
                raise unbound(var, plan.clause.place, bound)
        ordered = schedule(goals, given, plan.head)
        bound = {*given, *(var for goal in ordered for var in goal.variables)}
        for var in variables(*plan.results):
            if var not in bound:
                raise unbound(var, plan.clause.place, bound)
        return replace(plan, goals=ordered)

    def _sort_domain(self, position: Position, clause: Clause) -> str | None:
        """The name of a domain of everything that inputs, facts and rules put in the sort of that position."""
        sort = self.argument_types[position]
        if sort[0] not in self._sort_domains:
            # Checkpoints hold the name, so it must not depend on the order of planning.
            name, var, feeds = f"{SORT}{min(sort)}", Var(), []
            for member in sort:
                key = (member.name, member.width - (member.space == "fluent"))
                feeds += [
                    Plan("feeds", name, (term,), (), clause)
                    for term, _ in self.argument_types.constants.get(member, [])
                ]
                if (member.space, key) not in self.defined and not (
                    member.space == "fact" and key in self.program.domains
                ):
                    op = "fact" if member.space == "fact" else "seen"
                    goal = Goal(op, member.name, member.pattern(var), data=member.space, place=clause.place)
                    feeds.append(Plan("feeds", name, (var,), (goal,), clause))
            self.feeds += feeds
            self._sort_domains[sort[0]] = name if feeds else None
        return self._sort_domains[sort[0]]

    def _feeding(self, clause: Clause) -> list[Plan]:
        """The plans by which the records of an input fill the dynamic domains that its grounding names."""
        space, key, patterns = _subject(arguments(clause.head)[0], clause)
        if (space, key) in self.defined:
            return []
        seen = Goal("seen", key[0], patterns, data=space, place=clause.place)
        return [
            Plan("feeds", signature(goal)[0], arguments(goal), (replace(seen),), clause)
            for goal in conjuncts(clause.body)
            if signature(goal) in self.program.domains and set(variables(goal)) <= set(variables(*patterns))
        ]

    def _grounding(self, space: str, key: Signature) -> list[Plan]:
        """Plans that succeed for the grounded instances of an output."""
        head = tuple(Var() for _ in range(key[1] + (space == "fluent")))
        subject = make(key[0], head[: key[1]])
        subject = Compound("=", [subject, head[-1]]) if space == "fluent" else subject
        plans = []
        for clause in self._groundings:
            if _subject(arguments(clause.head)[0], clause)[:2] == (space, key):
                body = Compound(",", [Compound("=", [arguments(clause.head)[0], subject]), clause.body])
                for state in self._unfold(body, State(bound=frozenset(head)), clause):
                    plans.append(Plan("grounding", key[0], head, schedule(state.body, head), clause))
                    _check_kinds(plans[-1], state)
        return plans


def _role(clause: Clause) -> Role:
    return _ROLES[signature(clause.head)[0]]


def _written_subject(clause: Clause) -> Term:
    return arguments(clause.head)[signature(clause.head)[0] in ("initiates", "terminates")]


def _subject(term: Term, clause: Clause) -> tuple[str, Signature, tuple[Term, ...]]:
    """Whether the term is an event or a fluent, its signature, and the patterns of its columns."""
    if is_pair(term):
        name, patterns = fluent_pattern(term, clause.place)
        return "fluent", (name, len(patterns) - 1), patterns
    if not signature(term)[0]:
        raise clause.place.error(f"{show(term)} is no event or fluent. Their names begin with a small letter.")
    return "event", signature(term), arguments(term)


def _shape(plan: Plan, state: State) -> str:
    """Text that is the same for groundings that differ only in a value that the plan ignores."""
    terms = [*map(state.value, plan.head), *(Compound(goal.op + goal.name, goal.args) for goal in walk(state.body))]
    numbered: dict[Var, Term] = {var: Compound("#", [number]) for number, var in enumerate(variables(*terms))}
    return repr([resolve(term, numbered) for term in terms])


def _deadline(clause: Clause, head: tuple[Term, ...]) -> tuple[Term, Term]:
    source, target, delay = arguments(clause.head)
    _, patterns = fluent_pattern(target, clause.place)
    if repr(arguments(source)[0]) != repr(arguments(target)[0]) or repr(patterns[-1]) == repr(head[-1]):
        raise clause.place.error("A deadline leads to another value of the same fluent: fi(f(X)=a, f(X)=b, Delay).")
    if not isinstance(delay, Var) and not (isinstance(delay, int | float) and delay > 0):
        raise clause.place.error("The delay of a deadline is a positive number, or a variable that its body binds.")
    return patterns[-1], delay


def _check_kinds(plan: Plan, state: State) -> None:
    """Time-points belong to rules that have a time, and interval lists to the goals made for them."""
    lists = {goal.result for goal in walk(plan.goals) if goal.op in ALGEBRA or goal.op == "holdsFor"}
    for goal in walk(plan.goals):
        if goal.op in TIMED and plan.role not in ("initiates", "terminates", "happens"):
            advice = "Use holdsFor and the interval predicates" if plan.role == "holdsFor" else "Use facts"
            raise goal.place.error(f"This rule has no time at which to read {goal.name}. {advice}.")
        if goal.result in lists and plan.role != "holdsFor":
            raise goal.place.error("Intervals are read in holdsFor rules only. Write holdsAt(F=V, T) here.")
        if goal.op not in (*ALGEBRA, "empty", "not", "first", "aggregate") and lists & set(variables(*goal.args)):
            raise goal.place.error("A list of intervals is used as a value here. Filter it with findall.")
    if lists & set(variables(*plan.head)):
        raise plan.clause.place.error("A list of intervals cannot be an argument or a value of a fluent.")
    if plan.role == "holdsFor" and plan.results[0] not in state.intervals and signature(plan.results[0]) != ("[]", 0):
        raise plan.clause.place.error(
            f"{show(plan.results[0])} is not a list of intervals that the body computes. "
            "Bind it by holdsFor or an interval predicate; known intervals come in as data."
        )


def _triggered(plan: Plan, time: Term) -> Plan:
    """The plan with an event first, which gives the time at which all else is read."""
    for goal in walk(plan.goals):
        if goal.op in TIMED and (goal.time is not time or not isinstance(time, Var)):
            raise goal.place.error(
                f"All conditions are read at the time of the head, {show(time)}, but this one is at {goal.time}. "
                "Remember the past in a fluent, and wait with fi(F=V, F=W, Delay)."
            )
    trigger = next((goal for goal in plan.goals if goal.op in TRIGGERS), None)
    if trigger is None:
        raise plan.clause.place.error("Nothing says when this rule applies. Add a happensAt(Event, T) to its body.")

    def untimed(goals: Body) -> Body:
        return tuple(
            replace(
                goal,
                args=tuple(arg for arg in goal.args if arg is not time or not goal.branches),
                branches=tuple(map(untimed, goal.branches)),
            )
            for goal in goals
        )

    rest = untimed(tuple(goal for goal in plan.goals if goal is not trigger))
    read = time in variables(*plan.head, *(var for goal in walk([trigger, *rest]) for var in goal.variables))
    return replace(plan, goals=(trigger, *[Goal("now", result=time, place=trigger.place)] * read, *rest))


def _supported(plan: Plan) -> list[Plan]:
    """A holdsFor plan for each set of pairs that can make its result hold; the first of them lists the entities."""
    makers = {goal.result: goal for goal in walk(plan.goals) if goal.op in ALGEBRA or goal.op == "holdsFor"}
    found: dict[Term, list[tuple[Goal, ...]]] = {}
    for result, goal in makers.items():
        assert result is not None
        operands = [found.get(arg, []) for arg in goal.args]
        truth = algebra.MODES[goal.data] if goal.op == "allen" else None
        if goal.op == "holdsFor":
            found[result] = [(goal,)]
        elif goal.op == "complement":
            found[result] = [()]
        elif goal.op == "union" or truth == algebra.UNION:
            found[result] = list(dict.fromkeys(way for operand in operands for way in operand))
        elif goal.op == "intersect" or truth == algebra.INTERSECTION:
            ways = [tuple(dict.fromkeys(sum(way, ()))) for way in islice(product(*operands), 9)] if operands else []
            found[result] = ways if len(ways) < 9 else min(operands, key=len)
        else:
            found[result] = operands[truth is not None and not truth & algebra.DIFFERENCE]
    # A monitor must also see the operands of whole-interval goals for entities whose result is still empty.
    ways = list(dict.fromkeys(way for term in plan.watched for way in found.get(term, [])))
    plans = []
    for way in (way for way in ways if not any(set(other) < set(way) for other in ways)):
        pairs = [Goal("pair", goal.name, goal.args, place=goal.place) for goal in way]
        pairs.sort(key=lambda goal: -len(goal.variables))
        plans.append(replace(plan, goals=(*pairs[:1], *plan.goals), support=tuple(pairs)))
    return plans
