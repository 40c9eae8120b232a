"""A rule that is dated later than its event."""

from functools import reduce

from cerlab.calculus.columns.rows import TIME
from cerlab.calculus.compile.conditions.timed import Timed, Trigger
from cerlab.calculus.compile.conditions.times import Apart, Delay
from cerlab.calculus.compile.goal import Body, Goal, order, walk
from cerlab.calculus.compile.plans import Plan
from cerlab.calculus.compile.ranges import Instant, bounds
from cerlab.calculus.language.terms import Compound, Var, variables


def delayed(goals: Body, time: Var, plan: Plan) -> tuple[list[Goal], list[Goal]]:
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
    trigger = triggers[origin]
    dating = next(goal for goal in equations if {goal.later, goal.earlier} == {TIME, gaps[0].earlier})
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
