"""Goals put in an order in which each finds the variables it needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from cerlab.calculus.columns import arithmetic
from cerlab.calculus.compile.plans import LOOKUPS, Body, Goal
from cerlab.calculus.language.advice import suggest
from cerlab.calculus.language.terms import Compound, Place, Term, Var, occurrences, show, signature, variables
from cerlab.core.errors import did_you_mean


@dataclass
class Schedule:
    """`stuck` are the goals that never get their variables."""

    goals: list[Goal]
    stuck: list[Goal]
    bound: set[Var]


def attempt(goals: Iterable[Goal], bound: Iterable[Var], head: Iterable[Term] = ()) -> Schedule:
    """The goals in their written order, except that one waits until its variables are bound."""
    done = Schedule([], list(goals), set(bound))
    # A pair that never holds has intervals too, so holdsFor cannot list the entities that others care about.
    awaited = set(variables(*head)) | {v for g in done.stuck if g.op in ("fact", "member", "is") for v in g.variables}
    while ready := next((goal for goal in done.stuck if not _missing(goal, done.bound, awaited)), None):
        done.stuck.remove(ready)
        done.goals.append(ready)
        done.bound |= set(ready.variables)
    return done


def schedule(goals: Iterable[Goal], bound: Iterable[Var], head: Iterable[Term] = (), times: Iterable[Var] = ()) -> Body:
    """The goals ready to run, with those within them. `times` are variables known to hold a time."""
    known, clocks, head = set(bound), set(times), tuple(head)
    done = attempt(goals, known, head)
    if done.stuck:
        goal = done.stuck[0]
        raise unbound(_missing(goal, done.bound, set(goal.variables))[0], goal.place, done.bound)
    ordered = []
    everywhere = list(occurrences([*head, *(var for goal in done.goals for var in goal.variables)]))
    for goal in done.goals:
        own = set(goal.data) if goal.op == "filter" else set()
        if goal.op in ("now", "queryTime") and isinstance(goal.result, Var):
            clocks.add(goal.result)
        if goal.op in ("is", "compare"):
            goal = replace(goal, args=tuple(_expression(arg, goal.place, clocks) for arg in goal.args))
        if goal.op == "holdsFor":
            goal = replace(goal, data=all(everywhere.count(var) == 1 for var in set(variables(*goal.args)) - known))
        branches = tuple(schedule(branch, known | own, times=clocks | own) for branch in goal.branches)
        ordered.append(replace(goal, branches=branches))
        known |= set(goal.variables)
    return tuple(ordered)


def unbound(var: Var, place: Place, bound: Iterable[Var]) -> Exception:
    hint = suggest(var.name, [other.name for other in bound if other.name != "_"])
    if var.name in ("True", "False"):
        hint = f" For the value, write {var.name.lower()}."
    return place.error(f"The variable {var.name} is unbound. Bind it in an event, a fact or with 'is'.{hint}")


def _missing(goal: Goal, bound: set[Var], awaited: set[Var]) -> list[Var]:
    def lacking(*terms: Term) -> list[Var]:
        return [var for var in variables(*terms) if var not in bound]

    if goal.op == "holdsFor":
        return [var for var in lacking(*goal.args) if var in awaited]
    if goal.op in LOOKUPS or goal.op == "member":
        return []
    if goal.op == "=":
        return lacking(goal.args[1]) and lacking(goal.args[0])
    if goal.op == "first":
        inner = attempt(goal.branches[0], bound)
        return _missing(inner.stuck[0], inner.bound, awaited) if inner.stuck else []
    if goal.op == "filter":
        return lacking(*goal.args) or [
            var
            for branch in goal.branches
            for inner in [attempt(branch, bound | set(goal.data))]
            for stuck in inner.stuck
            for var in _missing(stuck, inner.bound, awaited)
        ]
    return lacking(*goal.args)


def _expression(term: Term, place: Place, times: set[Var]) -> Term:
    """The term, checked as arithmetic."""
    if isinstance(term, str):
        if term not in arithmetic.CONSTANTS:
            raise place.error(
                f"{show(term, quoted=True)} is text, not a number. Compare text with = or \\=; "
                f"a variable begins with a capital, and a parameter is read by threshold({term}, X)."
            )
        return arithmetic.CONSTANTS[term]
    if not isinstance(term, Compound):
        return term
    if signature(term) not in arithmetic.FUNCTIONS:
        known = {name for name, _ in arithmetic.FUNCTIONS if name.isalnum()}
        raise place.error(f"{term.name}/{len(term.args)} is not arithmetic.{did_you_mean(term.name, known)}")
    name = arithmetic.ELAPSED if signature(term) == ("-", 2) and set(term.args) <= times else term.name
    return Compound(name, [_expression(arg, place, times) for arg in term.args], term.place)
