"""The speed limit that each episode broke, found by solving its initiating rules again at its start."""

import numpy as np

from cerlab.calculus.columns.algebra import in_order
from cerlab.calculus.columns.cells import to_floats
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.searches import first_at_least
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.comparisons import Compare
from cerlab.calculus.compile.conditions.facts import Fact
from cerlab.calculus.compile.conditions.timed import Happens, HoldsAt, Starts, Timed
from cerlab.calculus.compile.goal import Goal, walk
from cerlab.calculus.compile.graph import upstream
from cerlab.calculus.compile.plans import Node, Plan
from cerlab.calculus.evaluate.run import Run
from cerlab.calculus.evaluate.solver import Solver
from cerlab.calculus.language.terms import Term, Var, arguments, signature, variables
from cerlab.geo.sphere import Array

_SPEEDS = ("moving", "speed", "speed_kmh")  # the events whose second argument is the speed


def limits(run: Run, nodes: list[Node], beginnings: Table, callers: frozenset[Node] = frozenset()) -> Array:
    """The limit in km/h for each of the `beginnings` (arguments..., value, time) of these `nodes`, or NaN.

    Of several rules or solutions the lowest counts. `callers` are the nodes that wait for this answer.
    """
    found = np.full(beginnings.size, np.nan)
    for node in set(nodes) - callers:
        for plan in node.playing("initiates", "happens"):
            rows, origin = _solutions(run, plan, beginnings)
            if rows.size:
                np.fmin.at(found, rows[origin], _of_plan(run, plan, rows, callers | {node}))
    return found


def _solutions(run: Run, plan: Plan, beginnings: Table) -> tuple[Rows, Var]:
    """The solutions of a plan that give the beginnings, and the variable that tells which each gives."""
    rows, origin = Rows(beginnings.size, run.symbols).numbered()
    rows = rows.binding({TIME: beginnings.time})
    # To bind more than the trigger does could change which branch an if-then-else takes.
    early = [at for at, term in enumerate(plan.head) if isinstance(term, Var) and term in plan.trigger.args]
    rows = rows.match([plan.head[at] for at in early], [beginnings[at] for at in early])
    rows = Solver(run).solve(plan.goals, rows)
    if rows.size:
        rows = rows.match(plan.head, [column[rows[origin]] for column in beginnings.subject])
    return rows, origin


def _of_plan(run: Run, plan: Plan, rows: Rows, callers: frozenset[Node]) -> Array:
    """What the speed had to exceed or, if the plan asks nothing of the speed, the limit of what it builds on."""
    found = np.full(rows.size, np.nan)
    bounds = _lower_bounds(plan)
    if bounds is None:
        return found
    for bound in bounds:
        found = np.fmax(found, to_floats(rows.number(bound)))
    if not bounds:
        for goal in plan.goals:
            if isinstance(goal, Happens | HoldsAt | Starts):
                found = np.fmax(found, _inherited(run, goal, rows, callers))
    return found


def _lower_bounds(plan: Plan) -> list[Term] | None:
    """What a plan says that the speed is above. None if it also tests the speed in some way that hides a limit."""
    speeds = {goal.args[1] for goal in plan.goals if _is_moving(goal)}
    from_speed = _from_speed(plan)
    bounds = []
    for goal in plan.goals:
        if isinstance(goal, Compare) and goal.name in (">", ">=", "<", "=<"):
            higher, lower = goal.args if goal.name in (">", ">=") else reversed(goal.args)
            if higher in speeds and not from_speed.intersection(variables(lower)):
                bounds.append(_without_tolerance(lower, plan))
                continue
            if lower in speeds and not from_speed.intersection(variables(higher)):
                continue
        tests = [inner for inner in walk([goal]) if inner.result is None and not isinstance(inner, Timed)]
        if any(from_speed.intersection(test.variables) for test in tests):
            return None
    return bounds


def _without_tolerance(bound: Term, plan: Plan) -> Term:
    """The limit in a sum of that and the parameter `speedTolerance`, and any other bound as it is."""
    tolerances = [goal.args[1] for goal in plan.goals if isinstance(goal, Fact) and goal.parameter == "speedTolerance"]
    if signature(bound) != ("+", 2):
        return bound
    others = [term for term in arguments(bound) if term not in tolerances]
    return others[0] if len(others) == 1 else bound


def _from_speed(plan: Plan) -> set[Var]:
    """The variables that may hold the speed, or something computed from it."""
    found: set[Var] = set()
    for goal in walk(plan.goals):
        if _is_moving(goal):
            found.update(variables(goal.args[1]))
        elif isinstance(goal, Timed):
            if any(source.is_output and _reads_speed(source) for source in goal.sources):
                found.update(variables(*goal.args[1:]))
        elif goal.result is not None and found.intersection(variables(*goal.args)):
            found.update(variables(goal.result))
    return found


def _reads_speed(node: Node) -> bool:
    return any(source.name in _SPEEDS for source in upstream([node]))


def _is_moving(goal: Goal) -> bool:
    return isinstance(goal, Happens) and goal.name in _SPEEDS and len(goal.args) == 2


def _inherited(run: Run, goal: Timed, rows: Rows, callers: frozenset[Node]) -> Array:
    """For each row, the limit of the episode or derived event that a goal found."""
    nodes = [source for source in goal.sources if source.is_output]
    if not nodes:
        return np.full(rows.size, np.nan)
    subject, time = [rows.cells(term) for term in goal.args], rows[TIME]
    if isinstance(goal, HoldsAt):
        intervals = in_order(run.source(goal))
        low, high = intervals.seek(subject, rows.size)
        time = intervals.start[first_at_least(intervals.end, low, high, time)]
    return limits(run, nodes, Table([*subject, time]), callers)
