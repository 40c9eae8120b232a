"""Comparisons of times become the ranges that lookups search, and totals over such ranges become sliding ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.compile.conditions.comparisons import Is
from cerlab.calculus.compile.conditions.facts import Fact
from cerlab.calculus.compile.conditions.nested import Aggregate, First, Not
from cerlab.calculus.compile.conditions.sliding import Index, SlidingAggregate, SlidingLatest
from cerlab.calculus.compile.conditions.sometime import Sometime
from cerlab.calculus.compile.conditions.timed import HoldsAt, Timed, Trigger
from cerlab.calculus.compile.conditions.times import Apart, AsTime, Shifted
from cerlab.calculus.compile.goal import Body, Goal, lacking, walk
from cerlab.calculus.compile.ranges import Bound, Gap, Instant, Range, bounds, in_the_future
from cerlab.calculus.language.terms import Term, Var, variables


@dataclass(frozen=True)
class _Around:
    """What is so where a body runs.

    `gaps` and `facts` are of the bodies around it. `from_numbers` are times that only a run can check. `wanted` are the
    variables that are read after it, or None if its solutions are counted.
    """

    bound: frozenset[Var]
    wanted: frozenset[Var] | None
    gaps: tuple[Gap, ...] = ()
    facts: tuple[Fact, ...] = ()
    from_numbers: frozenset[Var] = frozenset()

    def after(self, goals: Sequence[Goal]) -> "_Around":
        bound = self.bound | {var for goal in goals for var in goal.variables}
        return replace(self, bound=bound, facts=(*self.facts, *(goal for goal in goals if isinstance(goal, Fact))))


def narrowed(goals: Body, head: Iterable[Term]) -> Body:
    """The goals of a plan that reads the past, which are in running order."""
    trigger, *rest = goals
    around = _Around(frozenset({TIME, *trigger.variables}), frozenset(variables(*head)))
    if isinstance(trigger, Trigger) and trigger.is_past:
        _check_is_past(trigger, trigger.at, _with_goals(around, rest))
    return trigger, *_narrowed(rest, around)


def _with_goals(around: _Around, goals: Sequence[Goal]) -> _Around:
    from_numbers = variables(*(goal.result for goal in goals if isinstance(goal, AsTime) and goal.result))
    gaps = (gap for goal in goals for gap in goal.gaps)
    return replace(around, gaps=(*around.gaps, *gaps), from_numbers=around.from_numbers | set(from_numbers))


def _narrowed(goals: Sequence[Goal], around: _Around) -> Body:
    around = _with_goals(around, goals)
    pending, done = list(goals), list[Goal]()
    while pending:
        goal = pending.pop(0)
        if isinstance(goal, Trigger) and goal.at not in around.bound:
            _check_is_past(goal, goal.at, around)
            within, pending = _range(goal.at, pending, set(around.bound))
            goal, pending = _searching(replace(goal, within=within), pending, around)
        elif isinstance(goal, Sometime) and isinstance(goal.result, Var):
            _check_is_past(goal, goal.result, around)
            within, pending = _range(goal.result, pending, set(around.bound))
            goal = replace(goal, within=within)
            if pending and isinstance(first := pending[0], HoldsAt) and first.at is goal.result:
                pending[0] = replace(first, within=within)  # If that fails, it has failed for the whole range.
        elif isinstance(goal, Shifted):
            _check_is_past(goal, goal.later, around)
        elif goal.branches:
            goal = _nested(goal, around)
        done.append(goal)
        around = around.after([goal])
    for position, goal in enumerate(done):
        if isinstance(goal, Sometime) and around.wanted is not None and goal.result not in around.wanted:
            goal.fluents = _only_fluents_read(goal.result, done[position + 1 :])
    return tuple(done)


def _check_is_past(goal: Goal, time: Var, around: _Around) -> None:
    """Some chain of comparisons must lead to the rule's time. If its lengths are not written out, a run checks them."""
    origins = {TIME, *around.from_numbers}
    if time not in origins and all(map(_surely_exceeds, bounds(time, around.gaps, origins, upper=True))):
        raise in_the_future(time.name, goal.place)


def _surely_exceeds(bound: Bound) -> bool:
    lengths = [gap.most for gap in bound.gaps if isinstance(gap.most, int | float)]
    return bound.origin is TIME and len(lengths) == len(bound.gaps) and sum(lengths) > 0


def _range(time: Var, pending: Sequence[Goal], bound: set[Var]) -> tuple[Range, list[Goal]]:
    """The range of a time that is about to be bound, and the goals that the range does not make needless."""
    usable = [goal for goal in pending if isinstance(goal, Apart) and not lacking(goal.args, bound)]
    gaps = [gap for goal in usable for gap in goal.gaps]
    spent = [goal for goal in usable if type(goal) is Apart and lacking(goal.variables, bound) == [time]]
    rest = [goal for goal in pending if goal not in spent]
    is_complete = not any(gap.later is time for goal in rest for gap in goal.gaps)
    lower, upper = (bounds(time, gaps, bound, upper=side) for side in (False, True))
    return Range(lower, upper, is_complete), rest


def _latest_will_do(time: Var, binds: set[Var], pending: Sequence[Goal], wanted: frozenset[Var] | None) -> bool:
    """Whether the rest succeeds for the latest of some events if it does for any, as in "A, and no C since"."""
    if wanted is None or binds & wanted:
        return False
    readers = [goal for goal in pending if binds & set(goal.variables)]
    return all(binds & set(goal.variables) == {time} and _gains_by_later(goal, time) for goal in readers)


def _gains_by_later(goal: Goal, time: Var) -> bool:
    """Whether the goal excludes something after that time, and reads the time for nothing else."""
    readers = [inner for branch in goal.branches for inner in branch if time in inner.variables]
    return isinstance(goal, Not) and all(
        type(inner) is Apart and inner.name != "=:=" and inner.later is time for inner in readers
    )


def _only_fluents_read(time: Term | None, goals: Sequence[Goal]) -> tuple[HoldsAt, ...] | None:
    """The tests of fluents at a time, unless some other goal depends on that time."""
    readers = [goal for goal in walk(goals) if _depends_on(goal, time)]
    fluents = tuple(goal for goal in readers if isinstance(goal, HoldsAt))
    return fluents if len(fluents) == len(readers) else None


def _depends_on(goal: Goal, time: Term | None) -> bool:
    in_gaps = any(time in (gap.later, gap.earlier) for gap in goal.gaps)
    return in_gaps or (not goal.branches and time in goal.variables)


def _nested(goal: Goal, around: _Around) -> Goal:
    wanted = frozenset(variables(*goal.args)) if isinstance(goal, First) else frozenset()
    inside = replace(around, wanted=None if isinstance(goal, Aggregate) else wanted)
    goal = replace(goal, branches=tuple(_narrowed(branch, inside) for branch in goal.branches))
    return _sliding(goal, around) if isinstance(goal, Aggregate) and len(goal.branches) == 1 else goal


def _sliding(total: Aggregate, around: _Around) -> Aggregate:
    """The total in a form that slides, if it reads one range and tests each event in that by itself."""
    (branch,) = total.branches
    lengths = tuple(takewhile(lambda goal: isinstance(goal, Fact | Is), branch))
    match branch[len(lengths) :]:
        case [Trigger(within=Range()) as events, *tests] if index := _index(events, tests, around.after(lengths)):
            return SlidingAggregate(**vars(total), lengths=lengths, index=index)
    return total


def _searching(events: Trigger, pending: list[Goal], around: _Around) -> tuple[Goal, list[Goal]]:
    """A lookup in a range, made to find one event if that will do, and the goals that then remain."""
    for count in range(len(pending) + 1):
        tests, rest = pending[:count], pending[count:]
        read = tuple(variables(*(var for goal in (events, *tests) for var in goal.variables)))
        if not _latest_will_do(events.at, set(read) - around.bound, rest, around.wanted):
            continue
        if not tests:
            return replace(events, only_latest=True), rest
        if index := _index(events, tests, around):
            return SlidingLatest(args=read, branches=((events, *tests),), place=events.place, index=index), rest
        break
    return events, pending


def _index(events: Trigger, tests: Sequence[Goal], around: _Around) -> Index | None:
    """None unless the tests can be solved for each event without the row that looks back at it."""
    if not all(_reads_only(goal, events.at) for goal in walk(tests)):
        return None
    read = variables(*(var for goal in (events, *tests) for var in goal.variables))
    keys = tuple(var for var in read if var in around.bound)
    # A threshold, or a fact about the entity, that a test compares with is looked up for each event as well.
    facts, own = [], set(events.variables)
    for key in (key for key in keys if key not in own):
        fact = next((fact for fact in around.facts if set(fact.variables) - own == {key}), None)
        if fact is None:
            return None
        facts.append(fact)
    return Index(events, (*facts, *tests), keys)


def _reads_only(goal: Goal, at: Var) -> bool:
    """Whether the goal depends on no other time than this one."""
    if goal.gaps or (isinstance(goal, Timed) and goal.at is not at):
        return False
    is_present = goal.gives_time and not goal.args
    return not is_present and all(var is at for var in goal.variables if isinstance(var, Instant))
