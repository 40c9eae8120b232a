"""The times of a rule: the event that triggers it, and a column of exact counts for each earlier time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.compile.conditions.comparisons import Compare, Is
from cerlab.calculus.compile.conditions.nested import Aggregate, First, Not
from cerlab.calculus.compile.conditions.timed import Timed, Trigger
from cerlab.calculus.compile.goal import Body, Goal, walk
from cerlab.calculus.compile.plans import Plan
from cerlab.calculus.compile.ranges import Instant
from cerlab.calculus.compile.times.binders import Binders
from cerlab.calculus.compile.times.delays import delayed
from cerlab.calculus.compile.times.linear import Linear
from cerlab.calculus.language.relations import RELATIONS
from cerlab.calculus.language.terms import Term, Var, show, variables

_OF_TIMES = {"min": "earliest", "max": "latest"}


def timed_plan(plan: Plan, time: Term) -> Plan:
    """The plan with its trigger first, and with a column and a goal that binds it for each other time than `time`."""
    place = plan.clause.place
    if not isinstance(time, Var):
        raise place.error(f"The time of this rule would be {show(time)}. To work one out, write T is T0 + 30.")
    timeline = _Timeline(plan, time)
    _check_bounds_are_inside(plan.goals)
    head = variables(*plan.head)
    goals = timeline.exact(plan.goals, Linear(timeline.instants), head)
    trigger = next((goal for goal in goals if isinstance(goal, Trigger) and not goal.is_past), None)
    opening: list[Goal]
    if trigger:
        opening, rest = [trigger], [goal for goal in goals if goal is not trigger]
    else:
        opening, rest = delayed(goals, time, plan)
    return replace(plan, goals=Binders(timeline.instants).finished(opening, rest, head))


def _check_bounds_are_inside(goals: Body) -> None:
    """A time in a negation or a total is its own, so a comparison outside is about some other variable of that name."""
    inside = (inner for goal in goals if not isinstance(goal, First) for branch in goal.branches for inner in branch)
    local = {str(inner.time) for inner in inside if isinstance(inner, Timed)}
    known = {goal.time for goal in walk(goals) if isinstance(goal, Timed)}
    known.update(var for goal in goals for var in goal.binds)
    for goal in goals:
        for var in goal.variables if isinstance(goal, Compare) else ():
            if var.name in local and var not in known:
                raise goal.place.error(
                    f"{var} is unbound here, since it belongs to a negation or a total. Put its bounds inside that, "
                    f"in parentheses: \\+ (happensAt(e(X), {var}), {var} =< T, T - {var} < 300)."
                )


class _Timeline:
    """`instants` has the column for each variable of a plan that stands for a time."""

    def __init__(self, plan: Plan, time: Var) -> None:
        self.instants: dict[Var, Var] = {time: TIME}
        for goal in walk(plan.goals):
            if isinstance(goal, Timed):
                if not isinstance(goal.time, Var):
                    raise goal.place.error(
                        f"The time of a condition is a variable, but this one is at {show(goal.time)}. "
                        f"For an earlier time than {time}, write T0 is {time} - 60 before it, and read it at T0."
                    )
                self.instants.setdefault(goal.time, Instant(goal.time.name))
        self._picking = {goal: picked for goal in walk(plan.goals) if (picked := self._picked(goal, time))}
        for goal in self._picking:
            assert isinstance(goal.result, Var)
            self.instants.setdefault(goal.result, Instant(goal.result.name))

    def _picked(self, goal: Goal, time: Var) -> Var | None:
        """The earlier time of which the goal takes the least or the greatest, if that is what it does."""
        if not isinstance(goal, Aggregate) or goal.name not in _OF_TIMES or not isinstance(goal.result, Var):
            return None
        items = {branch[-1].args[0] for branch in goal.branches}
        picked = items.pop() if len(items) == 1 else None
        if isinstance(picked, Var) and picked in self.instants and time not in (picked, goal.result):
            return picked
        return None

    def exact(self, goals: Body, linear: Linear, kept: Sequence[Var]) -> Body:
        """The goals with their times as columns, and with `Apart` for each comparison of two times.

        `kept` are the variables that are read after them.
        """
        linear = linear.copy()
        for goal in goals:
            linear.learn(goal)
        found: list[Goal] = []
        for goal in (_without_negation(goal, linear) for goal in goals):
            if isinstance(goal, Timed):
                assert isinstance(goal.time, Var)
                found.append(replace(goal, at=self.instants[goal.time]))
            elif goal.branches:
                found.append(self._nested(goal, linear))
            else:
                found += linear.rewritten(goal)
        return _without_spent_aliases(found, goals, set(linear.aliases) - set(kept))

    def _nested(self, goal: Goal, linear: Linear) -> Goal:
        shared = [*goal.args, *linear.rests_on(variables(*goal.args))]
        shared = [*shared, *(self.instants[var] for var in variables(*shared) if var in self.instants)]
        if picked := self._picking.get(goal):
            assert isinstance(goal, Aggregate) and isinstance(goal.result, Var)
            goal = replace(
                goal,
                name=_OF_TIMES[goal.name],
                result=self.instants[goal.result],
                branches=tuple(branch[:-1] for branch in goal.branches),
                at=self.instants[picked],
            )
        kept = [goal.item] if isinstance(goal, Aggregate) else variables(*goal.args)
        branches = tuple(self.exact(branch, linear, kept) for branch in goal.branches)
        inner = [each for branch in branches for each in branch]
        used = {var for each in walk(inner) for var in each.variables}
        if isinstance(goal, First):  # What it binds is known to the goals after it.
            shared += [var for each in inner for var in each.variables]
        if isinstance(goal, Aggregate) and not goal.at:
            goal = replace(goal, at=_solution_time(goal, branches))
        return replace(goal, args=tuple(var for var in variables(*shared) if var in used), branches=branches)


def _without_negation(goal: Goal, linear: Linear) -> Goal:
    """`\\+ T0 >= T` is the bound `T0 < T`."""
    match goal:
        case Not(branches=[[Compare() as denied]]) if RELATIONS[denied.name].is_limit:
            affirmed = replace(denied, name=RELATIONS[denied.name].opposite.prolog)
            return goal if linear.rewritten(affirmed) == [affirmed] else affirmed
    return goal


def _solution_time(goal: Aggregate, branches: Sequence[Body]) -> Var | None:
    """The first earlier time in a total, if all its alternatives have the same."""
    times = {next((each.at for each in body if isinstance(each, Timed) and each.is_past), None) for body in branches}
    at = times.pop() if len(times) == 1 else None
    if at is None and goal.name == "change":
        raise goal.place.error("change(X) needs solutions at earlier times, as in happensAt(e(V, X), T0), T0 =< T.")
    return at


def _without_spent_aliases(goals: list[Goal], written: Body, aliases: set[Var]) -> Body:
    """`Since is T - 300` is not worked out if it only served a comparison of times."""

    def is_read(definition: Goal, among: Iterable[Goal]) -> bool:
        return any(definition.result in other.variables for other in among if other is not definition)

    for goal in goals[::-1]:
        if isinstance(goal, Is) and goal.result in aliases and is_read(goal, written) and not is_read(goal, goals):
            goals.remove(goal)
    return tuple(goals)
