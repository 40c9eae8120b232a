"""The times of a rule: the event that triggers it, the earlier times that it reads, and what gives each its value."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.compile.conditions.comparisons import Compare, Is, Now
from cerlab.calculus.compile.conditions.facts import Member
from cerlab.calculus.compile.conditions.nested import Aggregate, First
from cerlab.calculus.compile.conditions.sometime import Sometime
from cerlab.calculus.compile.conditions.timed import Timed, Trigger
from cerlab.calculus.compile.conditions.times import Apart, AsNumber, AsTime, Delay, Shifted
from cerlab.calculus.compile.goal import Body, Goal, order, walk
from cerlab.calculus.compile.linear import Linear
from cerlab.calculus.compile.plans import Lookup, Plan
from cerlab.calculus.compile.ranges import Instant, bounds, negated
from cerlab.calculus.language.terms import Compound, Term, Var, show, variables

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
        opening, rest = _delayed(goals, time, plan)
    return replace(plan, goals=timeline.finished(opening, rest, head))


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


def _delayed(goals: Body, time: Var, plan: Plan) -> tuple[list[Goal], list[Goal]]:
    """An earlier event, the goals that may say how long to wait after it, and `Delay`; and then the other goals."""
    triggers = {goal.at: goal for goal in reversed(goals) if isinstance(goal, Trigger)}
    equations = [goal for goal in goals if isinstance(goal, Apart) and goal.name == "=:="]
    chains = bounds(TIME, [gap for goal in equations for gap in goal.gaps], triggers, upper=True)
    if not chains:
        raise plan.clause.place.error(
            f"Nothing says when this rule applies. Add a happensAt(Event, {time}) to its body, or date it after "
            f"an event: happensAt(Event, T0), {time} is T0 + 30."
        )
    origin, gaps = chains[0]
    trigger, dating = (
        triggers[origin],
        next(goal for goal in equations if {goal.later, goal.earlier} == {TIME, gaps[0].earlier}),
    )
    length = reduce(lambda one, other: Compound("+", [one, other]), [gap.most for gap in gaps])
    delay = Delay(dating.name, (length,), later=TIME, earlier=origin, place=dating.place)
    others = [goal for goal in goals if goal not in (trigger, dating)]
    independent = [goal for goal in others if _times_read(goal, time) <= {origin}]
    early = order(independent, [*trigger.variables, *variables(trigger.time)], plan.head)
    if lacked := delay.needs(early.bound, set()):
        raise delay.place.error(f"{lacked[0]} must be known when the event happens, as the rule's time depends on it.")
    return [trigger, *early.goals, delay], [goal for goal in others if goal not in early.goals]


def _times_read(goal: Goal, time: Var) -> set[Var]:
    found: set[Var] = set()
    for inner in walk([goal]):
        found |= {var for var in inner.variables if isinstance(var, Instant)}
        found |= {end for gap in inner.gaps for end in (gap.later, gap.earlier)}
        if time in inner.variables or (isinstance(inner, Timed) and not inner.is_past):
            found.add(TIME)
    return found


def _solved_for(goal: Goal, time: Var) -> Shifted | None:
    """The goal that binds a time, if this one is an equation between that time and another."""
    if type(goal) is not Apart or goal.name != "=:=" or time not in (goal.later, goal.earlier):
        return None
    if time is goal.later:
        return Shifted(**vars(goal))
    return Shifted(goal.name, (negated(goal.args[0]),), later=time, earlier=goal.later, place=goal.place)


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
        self._numbers = {instant: var for var, instant in self.instants.items()}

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
        for goal in goals:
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
            goal = replace(goal, at=self._solution_time(goal, inner))
        return replace(goal, args=tuple(var for var in variables(*shared) if var in used), branches=branches)

    def _solution_time(self, goal: Aggregate, inner: Sequence[Goal]) -> Var | None:
        at = next((each.at for each in inner if isinstance(each, Timed) and each.is_past), None)
        if at is None and goal.name == "change":
            raise goal.place.error("change(X) needs solutions at earlier times, as in happensAt(e(V, X), T0), T0 =< T.")
        return at

    def finished(self, opening: Sequence[Goal], rest: Sequence[Goal], head: Sequence[Var]) -> Body:
        """The goals of the plan: those that give it its time, and then the others."""
        trigger, *early = opening
        known = {TIME, *(var for goal in opening for var in goal.variables if isinstance(var, Instant))}
        given = [var for goal in opening for var in goal.variables]
        others = self._completed(rest, known, given)
        numbers = self._as_numbers([*opening, *others], head)
        own = [goal for goal in numbers if not goal.args]
        if not early:
            return trigger, *numbers, *others
        return trigger, *(goal for goal in numbers if goal not in own), *early, *own, *others

    def _completed(self, goals: Sequence[Goal], known: set[Var], given: Iterable[Var]) -> list[Goal]:
        """The goals with one to bind each time that no event gives. Their times join the `known` ones."""
        goals, given = list(goals), set(given)
        from_data = given | {var for goal in goals for var in _values_given(goal)}
        known |= {at for at in _event_times(goals) if self._numbers[at] not in from_data}
        for goal in [goal for goal in goals if not isinstance(goal, First)]:
            for instant in goal.variables:
                if isinstance(instant, Instant) and instant not in known:
                    self._bind(instant, goals, known, from_data)
                    known.add(instant)
        return _in_running_order([self._completed_inside(goal, known) for goal in goals], given)

    def _bind(self, instant: Var, goals: list[Goal], known: set[Var], from_data: set[Var]) -> None:
        """Puts among the goals one that binds a time: from a number, by an equation, or to all of a range."""
        first = next(position for position, goal in enumerate(goals) if instant in goal.variables)
        number, place = self._numbers[instant], goals[first].place
        if number in from_data:
            goals.insert(first, AsTime(args=(number,), result=instant, place=place))
            return
        for position, goal in enumerate(goals):
            if (shifted := _solved_for(goal, instant)) and shifted.earlier in known:
                goals[position] = shifted
                return
        goals.insert(first, Sometime(number.name, result=instant, place=place))

    def _completed_inside(self, goal: Goal, known: set[Var]) -> Goal:
        if not goal.branches:
            return goal
        shared = [] if isinstance(goal, First) else variables(*goal.args)
        branches = [self._completed(branch, set(known), shared) for branch in goal.branches]
        return replace(goal, branches=tuple((*self._as_numbers(inner, (), shared), *inner) for inner in branches))

    def _as_numbers(self, goals: Sequence[Goal], head: Iterable[Var], given: Iterable[Var] = ()) -> list[Goal]:
        """A goal for each time that these goals, or the head, use as a number, and that is not `given` as one."""
        used = {*head, *(var for goal in goals for var in goal.variables)}
        used -= {*given, *(goal.args[0] for goal in goals if isinstance(goal, AsTime))}
        found: list[Goal] = []
        for var, instant in self.instants.items():
            if var in used and instant is TIME:
                found.append(Now(result=var, place=goals[0].place))
            elif var in used:
                found.append(AsNumber(args=(instant,), result=var, place=goals[0].place))
        return found


def _without_spent_aliases(goals: list[Goal], written: Body, aliases: set[Var]) -> Body:
    """`Since is T - 300` is not worked out if it only served a comparison of times."""

    def is_read(definition: Goal, among: Iterable[Goal]) -> bool:
        return any(definition.result in other.variables for other in among if other is not definition)

    for goal in goals[::-1]:
        if isinstance(goal, Is) and goal.result in aliases and is_read(goal, written) and not is_read(goal, goals):
            goals.remove(goal)
    return tuple(goals)


def _values_given(goal: Goal) -> list[Var]:
    """The variables to which the goal gives values of its own, from the data or from arithmetic."""
    if isinstance(goal, Lookup | Member):
        return variables(*goal.args)
    if isinstance(goal, First):
        return [var for inner in goal.branches[0] for var in _values_given(inner)]
    return [] if goal.result is None else variables(goal.result)


def _event_times(goals: Iterable[Goal]) -> Iterator[Var]:
    """The times that these goals take from events."""
    for goal in goals:
        if isinstance(goal, Trigger) and goal.is_past:
            yield goal.at
        elif isinstance(goal, Aggregate) and isinstance(goal.result, Instant):
            yield goal.result
        elif isinstance(goal, First):
            yield from _event_times(goal.branches[0])


def _in_running_order(goals: Sequence[Goal], given: set[Var]) -> list[Goal]:
    """What does not depend on a look back comes before it, so that a length of time is known when it is needed.

    Comparisons of times come first of all: each waits for its times, and so is tested as soon as it can be.
    """
    computed = {goal.result for goal in goals if isinstance(goal, AsTime | Aggregate)}
    first: list[Goal] = []
    early: list[Goal] = []
    late: list[Goal] = []
    last: list[Goal] = []
    known, from_past = set(given), set[Var]()
    for goal in goals:
        unknown = set(goal.variables) - known
        searches = isinstance(goal, Sometime) or (isinstance(goal, Trigger) and goal.at in unknown)
        if isinstance(goal, Apart | AsTime):
            first.append(goal)
        elif isinstance(goal, Trigger) and goal.at in computed:
            last.append(goal)
            from_past |= unknown
        elif searches or unknown & from_past:
            (last if last else late).append(goal)
            from_past |= unknown
        else:
            early.append(goal)
            known |= set(goal.binds)
    return [*first, *early, *late, *last]
