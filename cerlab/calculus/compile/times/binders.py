"""Goals that give a value to each time that no event gives, and to each time that is used as a number."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.compile.conditions.comparisons import Now
from cerlab.calculus.compile.conditions.facts import Member
from cerlab.calculus.compile.conditions.nested import Aggregate, First
from cerlab.calculus.compile.conditions.sometime import Sometime
from cerlab.calculus.compile.conditions.timed import Trigger
from cerlab.calculus.compile.conditions.times import Apart, AsNumber, AsTime, Shifted
from cerlab.calculus.compile.goal import Body, Goal
from cerlab.calculus.compile.plans import Lookup
from cerlab.calculus.compile.ranges import Instant, negated
from cerlab.calculus.language.terms import Var, variables


class Binders:
    """`instants` has the column for each variable of a plan that stands for a time."""

    def __init__(self, instants: Mapping[Var, Var]) -> None:
        self.instants = instants
        self._numbers = {instant: var for var, instant in instants.items()}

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


def _solved_for(goal: Goal, time: Var) -> Shifted | None:
    """The goal that binds a time, if this one is an equation between that time and another."""
    if type(goal) is not Apart or goal.name != "=:=" or time not in (goal.later, goal.earlier):
        return None
    if time is goal.later:
        return Shifted(**vars(goal))
    return Shifted(goal.name, (negated(goal.args[0]),), later=time, earlier=goal.later, place=goal.place)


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
